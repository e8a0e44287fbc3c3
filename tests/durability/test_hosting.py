"""A run inside someone's process: on their event loop, beside their other work, and with their observers."""

import asyncio
import contextlib
import multiprocessing
import os
import signal
import threading

import anyio
import pytest

import pacc
from pacc import events, tool
from pacc.telemetry import combine
from pacc.testing import ScriptedModel
from pacc_runtime.journal.journal import Journal
from pacc_runtime.journal.sqlite import Database

SUM = "step total = add(a: 1, b: 2)"
REFUND = "step r = refund(cents: 5)"


@tool(effect="write", approval=True)
async def refund(cents: int) -> int:
    return cents


class BusyJournal:
    """Fails a use of the journal on the event loop, and lets a test hold up any other, as a lock would."""

    def __init__(self, monkeypatch):
        self.uses = 0
        self.on_use = lambda: None
        self.loop_thread = threading.get_ident()
        for owner, name in ((Database, "transaction"), (Database, "explained"), (Journal, "close")):
            monkeypatch.setattr(owner, name, self._held(getattr(owner, name)))

    def _held(self, method):
        def held(*arguments, **options):
            if self.loop_thread is not None:
                assert threading.get_ident() != self.loop_thread, (
                    f"`{method.__name__}` ran on the event loop."
                )
                self.uses += 1
                self.on_use()
            return method(*arguments, **options)

        return held

    def end(self):
        self.loop_thread = None


def test_no_async_entry_point_uses_the_journal_on_the_event_loop(journal, backend, monkeypatch):
    BusyJournal(monkeypatch)
    model = ScriptedModel(lambda request: REFUND)
    agent = pacc.Agent(tools=[refund], model=model, form="plan", verify="off")

    async def main():
        for start, resume in (
            (
                lambda **o: pacc.run_async(REFUND, tools=[refund], **o),
                lambda r, **o: pacc.resume_async(r, tools=[refund], **o),
            ),
            (lambda **o: agent.run_async("Refund five cents.", **o), agent.resume_async),
        ):
            first = await start(journal=journal)
            await anyio.to_thread.run_sync(
                lambda first=first: pacc.approve(first.run_id, first.waiting[0].call, journal=journal)
            )
            assert (await resume(first.run_id, journal=journal)).status == "completed"

    anyio.run(main, backend=backend)


@pytest.mark.parametrize("how", ["task", "asyncio", "trio"])
@pytest.mark.parametrize("entry", ["run", "resume"])
def test_cancelling_during_any_use_of_the_journal_leaks_no_lock_and_loses_no_outcome(
    tmp_path, monkeypatch, entry, how
):
    busy, paid = BusyJournal(monkeypatch), []

    @tool(effect="write", approval=entry == "resume")
    async def pay() -> int:
        paid.append(1)
        return 7

    program = pacc.compile("step a = pay()", tools=[pay])

    async def cancel_at(use, journal):
        reached, cancelled = threading.Event(), threading.Event()
        busy.uses, busy.loop_thread = 0, threading.get_ident()
        busy.on_use = lambda: busy.uses == use and (reached.set(), cancelled.wait(10))

        async def work():
            try:
                if entry == "run":
                    await pacc.run_async(program, journal=journal, run_id="r")
                else:
                    await pacc.resume_async("r", tools=[pay], journal=journal)
            finally:
                reached.set()

        if how == "task":
            task = asyncio.create_task(work())
            await asyncio.to_thread(reached.wait)
            for _ in range(3):
                task.cancel()
                await asyncio.sleep(0)
            cancelled.set()
            await asyncio.wait([task])
            assert task.cancelled() or (task.result() is None and busy.uses < use)
        else:
            async with anyio.create_task_group() as group:
                group.start_soon(work)
                await anyio.to_thread.run_sync(reached.wait)
                group.cancel_scope.cancel()
                cancelled.set()

    for use in range(1, 50):
        journal = tmp_path / f"{use}.db"
        paid.clear()
        busy.end()
        if entry == "resume":
            pacc.run(program, journal=journal, run_id="r")
            pacc.approve("r", "a:approval", journal=journal)
        anyio.run(cancel_at, use, journal, backend="trio" if how == "trio" else "asyncio")
        busy.end()
        assert (pacc.resume("r", tools=[pay], journal=journal).output, paid) == (7, [1]), use
        if busy.uses < use:
            break
    assert 4 < use < 49


def test_an_agent_that_is_cancelled_as_it_ends_still_stores_its_plan(journal):
    agent = pacc.Agent(model=ScriptedModel([SUM]), form="plan", verify="off")

    async def main():
        def cancel_at_the_end(event):
            if isinstance(event, events.StepEnded) and event.path == "total":
                task.cancel()

        task = asyncio.create_task(agent.run_async("Add.", journal=journal, on_event=cancel_at_the_end))
        await asyncio.wait([task])
        assert task.cancelled()

    asyncio.run(main())
    with contextlib.closing(Journal(journal)) as stored:
        assert [plan.status for plan in stored.plans.plans()] == ["completed"]


def test_an_async_observer_gets_what_a_sync_one_does_before_the_run_returns(run, journal):
    direct, awaited = [], []

    async def slow_and_failing(event):
        await anyio.sleep(0.002 if isinstance(event, events.RunStarted) else 0)
        awaited.append(event)
        raise ValueError("Not today.")

    plan = "step all = for n in [1, 2] { step sum = add(a: n, b: 1) }"
    result = run(plan, journal=journal, run_id="r", on_event=combine(direct.append, slow_and_failing))

    assert result.output == [2, 3]
    assert awaited == direct and awaited[-1] == events.RunEnded(result)
    assert {event.run_id for event in awaited} == {"r"}


def test_an_async_observer_holds_up_no_call(run):
    called = []

    @tool(effect="read")
    async def look() -> int:
        called.append(1)
        return 1

    async def observer(event):
        with anyio.fail_after(10):
            while not called:
                await anyio.sleep(0)
        called.append(type(event))

    assert run("step a = look()", tools=[look], on_event=lambda event: observer(event)).output == 1
    assert called[:2] == [1, events.RunStarted]


def test_an_observer_that_awaits_a_cancelled_future_still_gets_the_rest():
    seen = []

    async def observer(event):
        seen.append(event)
        future = asyncio.Future()
        future.cancel()
        await future

    result = pacc.run(SUM, on_event=observer)
    assert (result.output, seen[-1]) == (3, events.RunEnded(result))


def test_a_stuck_observer_defeats_neither_cancelling_nor_ctrl_c(backend, monkeypatch):
    monkeypatch.setattr("pacc_runtime.drivers.reporter._SECONDS_FOR_LAST_EVENTS", 0.01)

    async def stuck_after(interrupt):
        interrupt()
        await anyio.sleep_forever()

    async def main():
        with anyio.CancelScope() as scope:
            await pacc.run_async(SUM, on_event=lambda event: stuck_after(scope.cancel))
        return scope.cancelled_caught

    assert anyio.run(main, backend=backend)
    with pytest.raises(KeyboardInterrupt):
        pacc.run(SUM, on_event=lambda event: stuck_after(lambda: signal.raise_signal(signal.SIGINT)))


@pytest.mark.parametrize("is_async", [False, True])
def test_a_decision_from_inside_the_observer_is_acted_on(run, journal, is_async):
    def decide(event):
        if isinstance(event, events.CallWaiting):
            pacc.approve(event.run_id, event.waiting.call, journal=journal)

    async def decide_later(event):
        await anyio.to_thread.run_sync(decide, event)

    plan = "step a = refund(cents: 5) step b = refund(cents: a + 1)"
    result = run(plan, tools=[refund], journal=journal, on_event=decide_later if is_async else decide)
    assert (result.status, result.output) == ("completed", 6)


def test_the_id_of_the_run_leaves_patterns_and_equality_as_they_were():
    seen = []
    pacc.run(SUM, run_id="r", on_event=seen.append)
    assert seen[1] == events.StepStarted("total", "total", None)
    assert hash(seen[1]) == hash(events.StepStarted("total", "total", None))
    assert events.StepStarted.__match_args__ == ("id", "path", "parent")
    assert {event.run_id for event in seen} == {"r"}


@pytest.fixture
def small_disk(monkeypatch):
    def prepare_small(database, prepare=Database._prepare):
        prepare(database)
        database.connection.execute("PRAGMA max_page_count = 24")

    monkeypatch.setattr(Database, "_prepare", prepare_small)


FILLING = "step all = for n in Array(60).keys() { step w = pay(n: n) }"
PAY = """
import pacc
@pacc.tool
async def pay(n: int, context: pacc.ToolContext) -> str:
    with open(context.workdir / "paid", "a") as paid:
        paid.write("x")
    return f"{n:>800}"
"""


def test_a_full_disk_raises_with_the_calls_made_and_how_to_resume(run, journal, tmp_path, small_disk):
    (tools := tmp_path / "paying.py").write_text(PAY)
    with pytest.raises(pacc.JournalError) as raised:
        run(
            FILLING, tools=[tools], journal=journal, run_id="r", workdir=tmp_path, on_event=lambda event: None
        )
    result, made = raised.value.result, (tmp_path / "paid").stat().st_size
    assert (result.run_id, result.status, result.usage.tool_calls) == ("r", "failed", made)
    assert f"after {made} tool calls. Continue it with `pacc.resume('r', journal={str(journal)!r})`" in str(
        raised.value
    )


@pytest.mark.parametrize("as_json", [False, True])
def test_a_full_disk_on_the_command_line(cli, small_disk, as_json):
    arguments = "run", cli.write("p.plan", FILLING), "--tools", cli.write("paying.py", PAY), "--run-id", "r"
    if as_json:
        result = cli.json(*arguments)
        text = f"{result['errors'][0]['message']}\n({result['usage']['tool_calls']} tool calls)"
    else:
        text = cli(*arguments).err
    assert f"({(cli.folder / 'paid').stat().st_size} tool calls)" in text
    assert "Continue the run with: pacc resume r\n" in text
    assert "--retry-failed" not in text


def _signal_state():
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    return (
        signal.getsignal(signal.SIGINT),
        signal.getsignal(signal.SIGTERM),
        signal.set_wakeup_fd(-1),
        blocked,
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork.")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_has_the_signal_handlers_of_the_host():
    found = []

    @tool(effect="read")
    def fork() -> None:
        with multiprocessing.get_context("fork").Pool(1) as pool:
            found.append(pool.apply(_signal_state))

    assert pacc.run("step a = fork()", tools=[fork]).status == "completed"
    assert found == [(signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), -1, set())]


def test_the_kinds_of_usage_error(journal):
    @tool(effect="read")
    def resume_myself() -> None:
        with pytest.raises(pacc.RunOwned):
            pacc.resume("r", journal=journal)

    plan, options = f"step a = resume_myself() {REFUND}", {"journal": journal, "run_id": "r"}
    first = pacc.run(plan, tools=[resume_myself, refund], **options)
    assert first.steps["a"].status == "completed"
    with pytest.raises(pacc.RunExists):
        pacc.run(SUM, **options)
    pacc.approve("r", "r:approval", journal=journal)
    with pytest.raises(pacc.AlreadyDecided):
        pacc.deny("r", "r:approval", journal=journal)
