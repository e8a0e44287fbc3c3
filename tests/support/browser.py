"""Headless Chromium, for the tests of pages."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright


def aside(function, *arguments, **options):
    """Playwright keeps an event loop running in this thread, and a run needs one of its own."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments, **options).result()


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert executable, "Run tests/integration/setup/views.sh first."
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)
