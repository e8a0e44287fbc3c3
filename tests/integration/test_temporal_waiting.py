"""Waits, undos and who asked, on Temporal."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.worker import Replayer

import pacc
from integration.temporal_cluster.cluster import kill, wait_for
from integration.temporal_cluster.fixtures import (
    TOOLS,
    engine_of,
    essence,
    histories,
    module_cluster,
    noted,
    with_client,
)
from pacc.engine.runs import load_history
from pacc.events import CallWaiting
from pacc.testing import ScriptedModel
from pacc_runtime.drivers.temporal import follower
from pacc_runtime.drivers.temporal.workflow import WORKFLOWS

BOOKING = TOOLS.with_name("booking_tools.py")
ASK = (
    'step answer = try wait "customer" as {text: string} within "%s"\n'
    'output answer.ok ? answer.value.text : "silence"'
)
BOOKINGS = """
step a = book(kind: "car") undo unbook(id: a)
step rooms = for k in ["r1", "r2"] concurrency 1 { step b = book(kind: k) undo unbook(id: b) }
"""

# So that a run continues as new after a few steps.
cluster = module_cluster(settings={"limit.historyCount.suggestContinueAsNew": 60})


@pytest.fixture(scope="module")
def engine(cluster):
    cluster.start_workers(1, "waits", "--tools", BOOKING)
    return engine_of(cluster, "waits")


@pytest.fixture
def run(engine, tmp_path):
    return lambda plan, **options: pacc.run(
        plan, tools=[BOOKING], **{"workdir": tmp_path, "engine": engine} | options
    )


def calls(folder):
    return [call.what for call in noted(folder)]


def ended(run_id, engine):
    return wait_for(
        lambda: (result := pacc.resume(run_id, engine=engine)).status != "waiting" and result, "the end"
    )


def listed(engine, **filters):
    return [each.run_id for each in pacc.runs(engine=engine, **filters)]


def assert_replays(cluster, run_id):
    for history in (found := histories(cluster, run_id)):
        asyncio.run(Replayer(workflows=WORKFLOWS).replay_workflow(history))
    return found


def test_a_run_waits_for_a_typed_event(cluster, engine, run):
    events = []
    first = run(ASK % "3d", run_id="typed", on_event=events.append)
    (waiting,) = first.waiting
    assert waiting.reason == "event"
    assert abs(waiting.wakes_at - datetime.now(UTC) - timedelta(days=3)) < timedelta(minutes=2)
    assert [event.waiting for event in events if isinstance(event, CallWaiting)] == [waiting]
    assert pacc.replay("typed", engine=engine).waiting == first.waiting
    (summary,) = wait_for(lambda: pacc.runs(engine=engine, status="waiting", search="TYPED"), "the list")
    assert summary.wakes_at == waiting.wakes_at

    with pytest.raises(pacc.UsageError, match="does not fit"):
        pacc.signal("typed", "customer", {"text": 5}, id="d1", engine=engine)
    with pytest.raises(pacc.UsageError, match="takes no decision"):
        pacc.approve("typed", waiting.call, engine=engine)
    assert pacc.signal("typed", "customer", {"text": "yes"}, id="d1", engine=engine)

    result = pacc.resume("typed", engine=engine)
    assert (result.output, result.warnings) == ("yes", ())
    assert pacc.replay("typed", engine=engine).output == "yes"
    assert pacc.signal("typed", "customer", {"text": "yes"}, id="d1", engine=engine) is False
    with pytest.raises(pacc.UsageError, match="has ended as `completed`"):
        pacc.signal("typed", "customer", {"text": "more"}, engine=engine)
    with pytest.raises(pacc.RunNotFound):
        pacc.signal("mistyped", "customer", engine=engine)
    assert_replays(cluster, "typed")


def test_early_events_and_deadlines_outlive_continue_as_new(cluster, engine, run):
    plan = """
    step go = wait "go"
    step many = for n in [1, 2, 3, 4, 5, 6, 7, 8, 9, 10] concurrency 1 { step = book(kind: "room") }
    step a = wait "paid" as integer
    step b = wait "paid" within "3d"
    """
    run(plan, run_id="early", scope="patient")
    pacc.signal("early", "paid", "not a number", engine=engine)
    with ThreadPoolExecutor() as pool:
        twins = list(pool.map(lambda _: pacc.signal("early", "paid", 1, id="d1", engine=engine), range(4)))
    pacc.signal("early", "go", engine=engine)

    result = pacc.resume("early", engine=engine)

    assert sorted(twins) == [False, False, False, True]
    assert (result.steps["a"].output, result.steps["b"].status) == (1, "waiting")
    assert [warning.code for warning in result.warnings] == ["event-dropped"]
    assert pacc.signal("early", "paid", 1, id="d1", engine=engine) is False
    before = len(histories(cluster, "early"))
    for _ in range(16):
        pacc.signal("early", "other", engine=engine)
    assert pacc.resume("early", engine=engine).waiting == result.waiting
    assert len(assert_replays(cluster, "early")) > before > 1
    wait_for(lambda: listed(engine, status="waiting", scope="patient") == ["early"], "the list")
    pacc.signal("early", "paid", 2, engine=engine)
    assert pacc.resume("early", engine=engine).output == 2


def test_timers_fire_and_are_not_running_time(engine, run):
    began = time.monotonic()
    assert run('step s = sleep "4s"\nstep b = book(kind: "late")', timeout=3.5).output == "late"
    assert time.monotonic() - began > 4
    assert [waiting.reason for waiting in run('step s = sleep "3d"').waiting] == ["timer"]
    assert ended(run(ASK % "500ms").run_id, engine).output == "silence"


def test_the_time_of_sending_decides_while_no_worker_is_there(cluster, run, monkeypatch, caplog):
    (worker,) = cluster.start_workers(1, "away", "--tools", BOOKING)
    engine = engine_of(cluster, "away")
    with ThreadPoolExecutor() as pool:
        prompt, late = pool.map(lambda _: run(ASK % "8s", engine=engine), range(2))
    kill(worker)
    monkeypatch.setattr(follower, "_SECONDS_TO_CHECK_AN_EVENT", 0.1)

    assert pacc.signal(prompt.run_id, "customer", {"text": "in time"}, engine=engine)
    wait_for(lambda: datetime.now(UTC) > max(each.waiting[0].wakes_at for each in (prompt, late)), "the time")
    assert pacc.signal(late.run_id, "customer", {"text": "late"}, engine=engine)
    monkeypatch.undo()
    cluster.start_workers(1, "away", "--tools", BOOKING)

    assert [ended(each.run_id, engine).output for each in (prompt, late)] == ["in time", "silence"]
    assert "The event is kept" in caplog.text


def test_a_signal_that_holds_no_event_changes_nothing(cluster, engine, run):
    (waiting,) = run(ASK % "3d", run_id="junk").waiting

    async def send(client):
        handle = client.get_workflow_handle("pacc-junk")
        for event in ("not JSON", "#stored", '["customer"]', "[1, 2, 3, 4]"):
            await handle.signal("pacc.event", args=[event, 0])
        for call in (waiting.call, ":asked", ":undoing"):
            await handle.signal("pacc.decide", args=[call, '["elapsed", null, ""]'])

    with_client(cluster, send)
    assert pacc.resume("junk", engine=engine).waiting == (waiting,)


def test_a_failure_undoes_as_it_does_locally(run, tmp_path):
    plan = BOOKINGS + 'step c = book(kind: "full") undo unbook(id: c)'

    assert essence(run(plan)) == essence(run(plan, engine=None))
    assert calls(tmp_path) == ["+car", "+r1", "+r2", "-r2", "-r1", "-car"] * 2


@pytest.mark.parametrize("undo", [False, True])
def test_cancelling_is_as_it_is_locally(cluster, engine, run, tmp_path, undo):
    plan, results = BOOKINGS + 'step w = wait "go" within "3d"\non_failure book(kind: "never")', []
    for where in ({"engine": None, "journal": tmp_path / "j.db"}, {"engine": engine}):
        run_id = run(plan, **where).run_id
        pacc.cancel(run_id, undo=undo, **where)
        wait_for(lambda: pacc.resume(run_id, tools=[BOOKING], **where).status == "cancelled", "the end")  # noqa: B023
        results += [pacc.resume(run_id, tools=[BOOKING], **where), pacc.replay(run_id, **where)]

    assert len({essence(result) for result in results}) == 1
    assert calls(tmp_path) == (["+car", "+r1", "+r2"] + ["-r2", "-r1", "-car"] * undo) * 2
    wait_for(lambda: run_id in listed(engine, status="cancelled"), "the list")
    pacc.cancel(run_id, undo=undo, engine=engine)
    if not undo:
        with pytest.raises(pacc.UsageError, match="cancelled without `undo`"):
            pacc.cancel(run_id, undo=True, engine=engine)
    assert_replays(cluster, run_id)


def test_a_write_that_ends_in_the_grace_is_undone_and_an_undo_can_wait(engine, run, tmp_path):
    plan = (
        'step a = book(kind: "car") undo ask_to_unbook(id: a)\nstep b = book(kind: "slow") undo unbook(id: b)'
    )
    with ThreadPoolExecutor() as pool:
        following = pool.submit(run, plan, run_id="grace", grace=60)
        wait_for(lambda: noted(tmp_path, "+slow"), "the write")
        pacc.cancel("grace", undo=True, engine=engine)
        (tmp_path / "go").touch()
        assert [waiting.tool for waiting in following.result().waiting] == ["ask_to_unbook"]

    pacc.approve("grace", engine=engine)

    assert pacc.resume("grace", engine=engine).status == "cancelled"
    assert calls(tmp_path) == ["+car", "+slow", "-slow", "-car"]


def test_a_write_that_outlasts_the_grace_is_named_and_not_undone(engine, run, tmp_path):
    plan = 'step a = book(kind: "car") undo unbook(id: a)\nstep b = book(kind: "slow") undo unbook(id: b)'
    with ThreadPoolExecutor() as pool:
        following = pool.submit(run, plan, run_id="cut", grace=0)
        wait_for(lambda: noted(tmp_path, "+slow"), "the write")
        pacc.cancel("cut", undo=True, engine=engine)
        result = following.result()

    assert (result.status, [warning.code for warning in result.warnings]) == ("cancelled", ["not-undone"])
    assert calls(tmp_path) == ["+car", "+slow", "-car"]


def test_undos_go_on_across_continue_as_new(cluster, engine, run, tmp_path):
    kinds = [f"r{n}" for n in range(12)]
    plan = f'step = for k in {kinds} {{ step b = book(kind: k) undo unbook(id: b) }}\nstep = wait "go"'
    run(plan, run_id="long")
    before = len(histories(cluster, "long"))

    pacc.cancel("long", undo=True, engine=engine)

    assert ended("long", engine).status == "cancelled"
    assert calls(tmp_path)[12:] == [f"-{kind}" for kind in reversed(kinds)]
    assert len(assert_replays(cluster, "long")) > before
    wait_for(lambda: "long" in listed(engine, status="cancelled"), "the list")


def test_values_scope_and_an_edited_approval(engine, run):
    run("step r = pay_back(order: 1, cents: 900)", run_id="who", values={"user": "u1"}, scope="tenant-7")
    with pytest.raises(pacc.UsageError, match="cannot be changed"):
        pacc.approve("who", args={"order": 2}, engine=engine)

    pacc.approve("who", args={"cents": 300}, by="lead-7", note="Half.", engine=engine)

    assert pacc.resume("who", engine=engine).output == [1, 300, "u1"]
    (who,) = (
        entry.attribution for entry in load_history("who", "unused", engine).entries if entry.attribution
    )
    assert (who.by, who.note, abs(who.at - time.time()) < 120) == ("lead-7", "Half.", True)
    assert wait_for(lambda: listed(engine, scope="tenant-7"), "the list") == ["who"]
    assert "who" not in listed(engine, scope=None) + listed(engine, scope="tenant-8")
    assert listed(engine, limit=1, offset=1) == listed(engine)[1:2]


def test_a_rate_holds_across_the_runs_of_a_worker(run):
    with ThreadPoolExecutor() as pool:
        results = pool.map(run, ["step = for n in [1, 2, 3] concurrency 3 { step = stamp() }"] * 2)
    times = sorted(stamp for result in results for stamp in result.output)

    assert len(times) == 6
    assert all(later - earlier > 0.9 for earlier, later in zip(times, times[2:], strict=False))


def test_a_write_that_waits_for_its_rate_is_not_in_doubt_when_its_worker_dies(cluster, run, tmp_path):
    (worker,) = cluster.start_workers(1, "paced", "--tools", BOOKING)
    engine = engine_of(cluster, "paced")

    async def is_queued(client):
        pending = (
            await client.get_workflow_handle("pacc-paced").describe()
        ).raw_description.pending_activities
        return any(
            each.HasField("last_heartbeat_time") and each.activity_type.name == "pacc.pace"
            for each in pending
        )

    with ThreadPoolExecutor() as pool:
        following = pool.submit(run, "step a = hourly()\nstep b = hourly()", run_id="paced", engine=engine)
        wait_for(lambda: noted(tmp_path) and with_client(cluster, is_queued), "the second call")
        kill(worker)
        cluster.start_workers(1, "paced", "--tools", BOOKING)

        assert following.result().status == "completed"
    assert calls(tmp_path) == ["hourly"] * 2


def test_a_runner_attaches_and_follows_an_agent_that_waits_and_gives_up(cluster, tmp_path):
    plan = BOOKINGS + 'step go = wait "go"\nstep c = book(kind: "full")'
    agent = pacc.Agent(tools=[BOOKING], model=ScriptedModel([plan]), verify="off", max_replans=0)

    async def serve():
        async with pacc.Runner(
            tools=[BOOKING], engine=engine_of(cluster, "hosted"), workdir=tmp_path
        ) as runner:
            first, second = [await runner.start(agent, "Book.", run_id="hook") for _ in range(2)]
            async for event in first.events():
                if isinstance(event, CallWaiting):
                    await runner.signal("hook", "go")
            return await second.result()

    assert asyncio.run(asyncio.wait_for(serve(), 120)).status == "failed"
    assert calls(tmp_path) == ["+car", "+r1", "+r2", "-r2", "-r1", "-car"]
    assert len(assert_replays(cluster, "hook")) > 1


def test_once_is_refused(engine):
    once = pacc.tool(name="pay", effect="write", key=["order"], once=True)(lambda order: order)

    with pytest.raises(pacc.PlanError, match="workers share none"):
        pacc.run("step = pay(order: 1)", tools=[once], engine=engine)
