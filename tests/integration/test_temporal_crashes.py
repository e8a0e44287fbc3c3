"""Workers and the server are killed, and nothing is lost or written twice."""

import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import pacc
from integration.temporal_cluster.cluster import kill, wait_for
from integration.temporal_cluster.fixtures import TOOLS, engine_of, module_cluster, noted

cluster = module_cluster(durable=True)


@pytest.fixture
def background():
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)


def test_a_write_whose_worker_dies_waits_for_a_person(cluster, background, tmp_path):
    cluster.start_workers(2, "write", "--tools", TOOLS)
    engine = engine_of(cluster, "write")
    plan = "step a = held_write()\nstep b = refund(ticket: 1)"
    running = background(pacc.run, plan, tools=[TOOLS], workdir=tmp_path, engine=engine)
    (call,) = wait_for(lambda: noted(tmp_path), "the write")

    os.kill(int(call.pid), signal.SIGKILL)

    result = running.result(120)
    (waiting,) = result.waiting
    assert waiting.reason == "unknown-outcome"
    with pytest.raises(pacc.UsageError, match="not a result that `held_write` could have given"):
        pacc.resolve(result.run_id, waiting.call, result=5, engine=engine)
    pacc.resolve(result.run_id, waiting.call, result="found", engine=engine)
    result = pacc.resume(result.run_id, engine=engine)
    assert (result.status, result.steps["a"].output) == ("completed", "found")
    assert [call.what for call in noted(tmp_path)] == ["held_write", "refund:1"]


def test_a_read_whose_worker_dies_runs_on_another(cluster, background, tmp_path):
    cluster.start_workers(2, "read", "--tools", TOOLS)
    engine = engine_of(cluster, "read")
    running = background(pacc.run, "step = held_read()", tools=[TOOLS], workdir=tmp_path, engine=engine)
    (call,) = wait_for(lambda: noted(tmp_path), "the read")

    os.kill(int(call.pid), signal.SIGKILL)
    (tmp_path / "go").touch()

    result = running.result(120)
    assert (result.output, result.usage.tool_calls) == ("read", 1)
    assert len({call.pid for call in noted(tmp_path)}) == 2


def test_a_worker_that_is_told_to_stop_finishes_its_write(cluster, background, tmp_path):
    workers = cluster.start_workers(2, "stop", "--tools", TOOLS, "--grace", 60)
    engine = engine_of(cluster, "stop")
    running = background(pacc.run, "step = held_write()", tools=[TOOLS], workdir=tmp_path, engine=engine)
    (call,) = wait_for(lambda: noted(tmp_path), "the write")
    (busy,) = (worker for worker in workers if worker.pid == int(call.pid))

    busy.terminate()
    wait_for(lambda: "Stopping" in cluster.logs[busy].read_text(), "the worker to take notice")
    (tmp_path / "go").touch()

    assert running.result(120).output == "written"
    assert busy.wait(60) == 0


def test_refunds_and_an_approval_outlive_workers_and_the_server(cluster, background, tmp_path):
    tickets = list(range(80))
    plan = f"""
    step allowed = publish(name: "before")
    step all = for ticket in {tickets} concurrency 4 {{ step = refund(ticket: ticket, seconds: 0.2) }}
    """
    workers = cluster.start_workers(2, "refunds", "--tools", TOOLS)
    engine = engine_of(cluster, "refunds")
    result = pacc.run(plan, tools=[TOOLS], workdir=tmp_path, engine=engine, run_id="refunds")

    for worker in workers:
        kill(worker)
    cluster.kill_server()
    cluster.start_server()
    workers = cluster.start_workers(2, "refunds", "--tools", TOOLS)
    pacc.approve("refunds", result.waiting[0].call, engine=engine)
    settling = background(settle, engine, tmp_path)
    wait_for(lambda: len(noted(tmp_path)) > 15, "some refunds")
    kill(workers[0])
    cluster.start_workers(1, "refunds", "--tools", TOOLS)
    wait_for(lambda: len(noted(tmp_path)) > 45, "more refunds")
    cluster.kill_server()
    cluster.start_server()

    assert settling.result(240).output == tickets
    assert Counter(call.what for call in noted(tmp_path)) == Counter(
        ["publish:before", *(f"refund:{ticket}" for ticket in tickets)]
    )


def settle(engine, folder):
    """Follow the run, and look up each refund whose outcome is unknown, as a person would."""
    while True:
        try:
            if (result := pacc.resume("refunds", engine=engine)).status != "waiting":
                return result
            for waiting in result.waiting:
                ticket = waiting.args["ticket"]
                finding = {"result": ticket} if noted(folder, f"refund:{ticket}") else {"retry": True}
                pacc.resolve("refunds", waiting.call, engine=engine, **finding)
        except pacc.UsageError as error:
            if "Temporal server" not in str(error):
                raise
