"""Tests of real servers. A skip here would hide a part that was never tried, so it counts as a failure."""

import pytest

from integration.local_model.serve import serve


@pytest.fixture(scope="session")
def local_model():
    """SmolLM2 on llama.cpp, with its `name` and `base_url`. It answers one request at a time."""
    with serve() as model:
        yield model


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


def _fail_if_skipped(report):
    if report.skipped:
        # pytest does not count a failure that still carries this mark.
        expected = vars(report).pop("wasxfail", None)
        reason = report.longrepr[2] if expected is None else f"Expected to fail: {expected}"
        report.outcome = "failed"
        report.longrepr = f"An integration test may not be skipped. {reason}"
    return report
