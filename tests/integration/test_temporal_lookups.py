"""Writes that may have happened, and refusals that pace their retries, on a real server."""

import pytest

import pacc
from integration.temporal_cluster.fixtures import TOOLS, engine_of, module_cluster

cluster = module_cluster()
DOUBTFUL = TOOLS.with_name("doubtful_tools.py")


@pytest.fixture(scope="module")
def engine(cluster):
    cluster.start_workers(1, "lookups", "--tools", DOUBTFUL)
    return engine_of(cluster, "lookups")


@pytest.fixture
def run(engine, tmp_path):
    return lambda plan, **options: pacc.run(
        plan, tools=[DOUBTFUL], workdir=tmp_path, engine=engine, **options
    )


def test_a_worker_looks_up_its_write_once_that_has_stopped(run, cli, cluster, tmp_path):
    result = run("step a = slow()\nstep b = lost_once()")
    assert [step.output for step in result.steps.values()] == ["found", 2]
    assert (tmp_path / "paid").read_text() == "x"
    shown = cli("show", result.run_id, "--engine", "temporal", "--temporal-address", cluster.address).out
    assert "looked up: done" in shown and "looked up: not done" in shown


def test_a_failed_lookup_leaves_it_to_a_person(run, engine):
    result = run("step a = untraceable()")
    (waiting,) = result.waiting
    assert "ZeroDivisionError" in waiting.message
    pacc.resolve(result.run_id, waiting.call, result=4, engine=engine)
    assert pacc.resume(result.run_id, engine=engine).output == 4


def test_an_idempotent_write_that_the_time_limit_cuts_short_waits(run):
    (waiting,) = run("step a = endless()", timeout=3).waiting
    assert waiting.reason == "unknown-outcome" and "time limit" in waiting.message


def test_a_refusal_sets_the_pause_and_may_be_final(run, tmp_path):
    assert run("step a = busy()").status == "failed"
    first, second = map(float, (tmp_path / "times").read_text().split())
    assert second - first >= 1.5
