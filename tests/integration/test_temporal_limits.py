"""Long runs and large values, and histories that Temporal's Replayer accepts."""

import asyncio
from pathlib import Path

import attrs
import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

import pacc
from integration.temporal_cluster.fixtures import TOOLS, engine_of, histories, module_cluster, noted
from pacc_runtime.drivers.temporal.workflow import WORKFLOWS

# Written by the first release, and never again: runs that were begun then must go on under any later one.
STORED_HISTORY = Path(__file__).with_name("temporal_cluster") / "history.json"
LARGE = "step text = noise(size: 5000000)\nstep = measure(text: text)"

cluster = module_cluster()


@pytest.fixture(scope="module")
def bare(cluster):
    cluster.start_workers(2, "bare", "--tools", TOOLS)
    return engine_of(cluster, "bare")


@pytest.fixture(scope="module")
def with_store(cluster):
    store = cluster.folder / "store"
    cluster.start_workers(2, "stored", "--tools", TOOLS, "--temporal-store", store)
    return engine_of(cluster, "stored", store=store)


def replay(history):
    asyncio.run(Replayer(workflows=WORKFLOWS).replay_workflow(history))


def test_5000_items_complete_across_continue_as_new(cluster, bare, tmp_path):
    plan = (
        "input items: [integer]\nstep = for n in items max 5000 concurrency 200 { step = refund(ticket: n) }"
    )
    items = list(range(5000))

    result = pacc.run(plan, tools=[TOOLS], inputs={"items": items}, workdir=tmp_path, engine=bare)

    assert result.output == items
    assert sorted(call.what for call in noted(tmp_path)) == sorted(f"refund:{n}" for n in items)
    executions = histories(cluster, result.run_id)
    assert len(executions) > 2
    assert max(len(history.events) for history in executions) < 10_000
    replay(executions[1])


def test_5_mb_pass_between_steps_through_the_store(with_store):
    result = pacc.run(LARGE, tools=[TOOLS], engine=with_store)

    assert result.output == len(result.steps["text"].output) == 5_000_000


def test_5_mb_can_be_an_input(with_store):
    text = pacc.run("step = noise(size: 5000000)", tools=[TOOLS]).output
    plan = "input text: string\nstep = measure(text: text)"

    assert pacc.run(plan, tools=[TOOLS], inputs={"text": text}, engine=with_store).output == 5_000_000
    with pytest.raises(pacc.UsageError, match=r"too large for Temporal.*--temporal-store"):
        pacc.run(plan, tools=[TOOLS], inputs={"text": text}, engine=attrs.evolve(with_store, store=None))


def test_without_a_store_a_large_result_fails_its_step(bare):
    (error,) = pacc.run(LARGE, tools=[TOOLS], engine=bare).errors

    assert error.step == "text"
    assert "too large for Temporal" in error.message
    assert "--temporal-store" in error.message


def test_many_large_arguments_are_sent_a_few_at_a_time(bare):
    plan = (
        "step text = noise(size: 1200000)\nstep = for n in [1, 2, 3, 4, 5, 6] { step = measure(text: text) }"
    )

    assert pacc.run(plan, tools=[TOOLS], engine=bare).output == [1_200_000] * 6


def test_without_a_store_results_that_outgrow_the_history_end_the_run(bare):
    plan = "step = repeat 70 { step text = noise(size: 1200000) } until false"

    result = pacc.run(plan, tools=[TOOLS], engine=bare)

    assert result.status == "failed"
    assert result.errors[-1].code == "limit"
    assert "--temporal-store" in result.errors[-1].message


def test_a_run_that_the_server_ends_for_its_size_says_so(bare):
    plan = f"step = for n in {list(range(70))} concurrency 70 {{ step = noise(size: 1200000 + n) }}"

    result = pacc.run(plan, tools=[TOOLS], engine=bare)

    assert result.status == "failed"
    assert "--temporal-store" in result.errors[-1].message


def test_with_a_store_a_long_run_carries_its_log_in_it(cluster, with_store):
    plan = "input items: [integer]\nstep = for n in items max 1500 concurrency 200 { step = noise(size: 3000 + n) }"

    result = pacc.run(plan, tools=[TOOLS], inputs={"items": list(range(0, 3000, 2))}, engine=with_store)

    assert list(map(len, result.output)) == list(range(3000, 6000, 2))
    assert len(histories(cluster, result.run_id)) > 1


def test_histories_replay(cluster, bare, tmp_path):
    plan = 'step a = third_time_lucky()\nstep b = publish(name: "b")\nstep c = parallel [double(n: a), double(n: 1)]'
    where = {"workdir": tmp_path, "engine": bare, "timeout": 600}
    result = pacc.run(plan, tools=[TOOLS], approver=lambda waiting: True, **where)

    (fresh,) = histories(cluster, result.run_id)

    assert result.output == [6, 2]
    replay(fresh)
    replay(WorkflowHistory.from_json("pacc-stored", STORED_HISTORY.read_text()))
