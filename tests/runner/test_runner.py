"""A runner on a journal. What takes real time or another process is in `integration/test_runner_processes.py`."""

import contextvars
import functools
import logging
import re
from pathlib import Path

import anyio
import pytest

import pacc
from pacc import events
from pacc.testing import ScriptedModel

ASK = 'step a = book(kind: "car") undo unbook(id: a)\nstep w = wait "go" as string within "3d"\nstep b = book(kind: w)'
REQUEST = contextvars.ContextVar("request", default=None)


@pytest.fixture
def log():
    return []


@pytest.fixture
def tools(log):
    @pacc.tool
    async def book(kind: str) -> str:
        log.append(f"+{kind}")
        return kind

    @pacc.tool
    async def unbook(id: str) -> None:
        log.append(f"-{id}")

    @pacc.tool(approval=True, editable=["cents"])
    async def refund(cents: int) -> int:
        return cents

    @pacc.tool
    async def lose() -> int:
        raise pacc.OutcomeUnknown("No answer.")

    return [book, unbook, refund, lose]


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def host(tools, journal):
    """Runs a function with a runner."""

    def host(use, backend="asyncio", **options):
        async def main():
            with anyio.fail_after(30):
                async with pacc.Runner(**{"tools": tools, "journal": journal, **options}) as runner:
                    return await use(runner)

        return anyio.run(main, backend=backend)

    return host


async def all_of(stream):
    return [event async for event in stream]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_signal_wakes_a_parked_run(host, log, backend):
    async def use(runner):
        handle = await runner.start(ASK, run_id="r", scope="t")
        (waiting,) = (await handle.settled()).waiting
        assert (waiting.reason, (await handle.summary()).wakes_at) == ("event", waiting.wakes_at)
        assert [run.run_id for run in await runner.runs(scope="t", status="waiting")] == ["r"]
        with pytest.raises(pacc.UsageError):
            await runner.signal("r", "go", 5)
        assert [await runner.signal("r", "go", "van", id="e") for _ in range(2)] == [True, False]
        return await handle.result()

    assert (host(use, backend).output, log) == ("van", ["+car", "+van"])


def test_decisions_and_cancelling_take_effect_by_themselves(host, log):
    async def use(runner):
        async def ended(plan, act):
            handle = await runner.start(plan)
            await handle.settled()
            await act(handle.run_id)
            result = await handle.result()
            assert (await all_of(handle.events()))[-1] == events.RunEnded(result)
            return result.status, result.output

        return [
            await ended(
                "step r = refund(cents: 9)", functools.partial(runner.approve, args={"cents": 3}, by="x")
            ),
            await ended("step r = refund(cents: 9)", runner.deny),
            await ended("step r = lose()", functools.partial(runner.resolve, result=7)),
            await ended(ASK, runner.cancel),
            await ended(ASK, functools.partial(runner.cancel, undo=True)),
        ]

    assert host(use) == [("completed", 3), ("failed", None), ("completed", 7), *[("cancelled", None)] * 2]
    assert log == ["+car", "+car", "-car"]


def test_events_are_the_same_for_every_reader_and_continue_from_any(host):
    async def follow(runner):
        handle, seen = await runner.start(ASK, run_id="r"), []
        async for event in handle.events():
            seen.append(event)
            if isinstance(event, events.CallWaiting):
                assert event.waiting.wakes_at is not None
                await runner.signal("r", "go", "van")
        return seen

    async def read_again(runner):
        handle = await runner.get("r")
        for bad in ("3", -1, True, events.RunStarted("r", None, False)):
            with pytest.raises(pacc.UsageError, match="`after` must be an event"):
                await all_of(handle.events(bad))
        return [await all_of(handle.events(after)) for after in (None, live[3], 7, live[-1])]

    live = host(follow)
    assert [(event.run_id, event.position) for event in live] == [("r", n + 1) for n in range(len(live))]
    kinds = [type(event).__name__ for event in live if "Step" not in type(event).__name__]
    assert kinds == [
        "RunStarted",
        "CallStarted",
        "CallEnded",
        "CallWaiting",
        "CallStarted",
        "CallEnded",
        "RunEnded",
    ]
    assert host(read_again) == [live, live[4:], live[7:], []]


def test_equal_starts_make_one_run(host, log):
    async def use(runner):
        async def start(plan):
            handles.append(await runner.start(plan, run_id="r", values={"a": 1, "b": 2}))

        handles = []
        async with anyio.create_task_group() as group:
            for spaces in range(5):
                group.start_soon(start, "\n" * spaces + 'step a = book(kind: "car")')
        return sorted(handle.is_new for handle in handles), {(await each.result()).output for each in handles}

    assert (host(use), log) == (([False] * 4 + [True], {"car"}), ["+car"])


def test_a_start_that_differs_is_refused(host):
    plan = "input n: integer = 1\nstep m = n"
    same = {"plan": plan, "run_id": "r", "scope": "t", "values": {"v": 1}}
    others = {"plan": plan + " + 1", "inputs": {"n": 2}, "scope": None, "values": {"v": True}}

    async def use(runner):
        await runner.start(**same)
        assert not (await runner.start(**same, inputs={"n": 1})).is_new
        for part, other in others.items():
            with pytest.raises(pacc.RunExists, match=f"in its {part}\\."):
                await runner.start(**same | {part: other})

    host(use)


def test_runs_beyond_the_limit_wait_their_turn_and_borrow_no_context(host):
    seen, inside = [], []

    @pacc.tool
    async def work() -> None:
        inside.append(1)
        seen.append((len(inside), REQUEST.get()))
        await release.wait()
        inside.pop()

    async def use(runner):
        REQUEST.set("first")
        handles = [await runner.start("step w = work()") for _ in range(3)]
        release.set()
        return [(await handle.result()).status for handle in handles]

    release = anyio.Event()
    assert host(use, tools=[work], max_runs=1) == ["completed"] * 3
    assert seen == [(1, "first"), (1, None), (1, None)]


def test_leaving_lets_calls_end_and_the_next_runner_goes_on(host, tools, log):
    @pacc.tool
    async def slow() -> None:
        started.set()
        await anyio.sleep(0.02)
        log.append("slow")

    async def leave(runner):
        handle = await runner.start('step s = slow()\nstep b = book(kind: "car")', run_id="r")
        await started.wait()
        raise KeyError(runner, handle)

    async def finish(runner):
        return await (await runner.get("r")).result()

    started = anyio.Event()
    with pytest.raises(KeyError) as raised:
        host(leave, tools=[*tools, slow])
    runner, handle = raised.value.args
    assert log == ["slow"]
    with pytest.raises(pacc.UsageError, match="runner has stopped"):
        anyio.run(handle.result)
    with pytest.raises(pacc.UsageError, match="is not running"):
        anyio.run(runner.get, "r")
    assert (host(finish, tools=[*tools, slow]).output, log) == ("car", ["slow", "+car"])


def test_a_run_that_cannot_be_taken_up_is_logged_once_and_stops_no_other(host, tools, journal, caplog):
    @pacc.tool
    def gone() -> None: ...

    for run_id, call in (("bad", "gone()"), ("good", 'book(kind: "car")')):
        pacc.run(f'step w = wait "go"\nstep s = {call}', tools=[*tools, gone], journal=journal, run_id=run_id)
        pacc.signal(run_id, "go", journal=journal)

    async def use(runner):
        while not caplog.records:
            await anyio.sleep(0.005)
        await runner.signal("bad", "go")
        await (await runner.start('step a = book(kind: "van")')).result()
        return await (await runner.get("good")).result()

    with caplog.at_level(logging.ERROR, "pacc"):
        assert host(use).output == "car"
    (message,) = caplog.messages
    assert "`bad`" in message and "`gone`" in message


def test_an_agent_keeps_its_own_tools_and_model(host, tools, log):
    def agent():
        plan = 'step w = wait "go"\nstep t = book(kind: "car")'
        return pacc.Agent("desk", tools=tools, model=ScriptedModel(lambda request: plan), verify="off")

    async def begin(runner):
        handles = [await runner.start(agent(), "Book a car.", run_id=run_id) for run_id in ("a", "b", "a")]
        with pytest.raises(pacc.RunExists, match="its goal"):
            await runner.start(agent(), "Book a van.", run_id="a")
        assert [(await handle.settled()).status for handle in handles] == ["waiting"] * 3
        await runner.signal("a", "go")
        return await handles[0].result()

    async def after_restart(runner):
        await runner.signal("b", "go")
        return await all_of((await runner.get("b")).events())

    assert isinstance(host(begin, tools=[]), pacc.AgentResult)
    told = host(after_restart, tools=[], agents=[agent()])
    assert any(isinstance(event, events.PlanAdopted) for event in told)
    assert (told[-1].result.output, log) == ("car", ["+car", "+car"])


def test_mistakes_are_refused_and_store_nothing(host, tools):
    twins = [pacc.Agent(tools=tools) for _ in range(2)]
    for options, complaint in (({"agents": twins}, "Two agents"), ({"max_runs": 0}, "max_runs")):
        with pytest.raises(pacc.UsageError, match=complaint):
            pacc.Runner(**options)

    async def use(runner):
        with pytest.raises(pacc.PlanError):
            await runner.start("step a = bok()")
        with pytest.raises(pacc.UsageError, match="for an agent"):
            await runner.start(ASK, "A goal.")
        with pytest.raises(pacc.UsageError, match="goal is empty"):
            await runner.start(twins[0])
        with pytest.raises(pacc.UsageError, match="no run `r`"):
            await runner.get("r")
        return await runner.runs()

    assert host(use) == []


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_cancelled_service_drains_too(journal, backend):
    async def main():
        @pacc.tool
        async def slow() -> int:
            service.cancel()
            await anyio.sleep(0.02)
            return 1

        with anyio.CancelScope() as service:
            async with pacc.Runner(tools=[slow], journal=journal) as runner:
                await runner.start("step s = slow()", run_id="r")
                await anyio.sleep_forever()
        return service.cancelled_caught

    assert anyio.run(main, backend=backend)
    assert pacc.replay("r", journal=journal).output == 1


def test_the_manuals_example_holds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs/runner.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {"__name__": __name__})
    assert [(run.run_id, run.status) for run in pacc.runs(journal="runs.db")] == [("order-7", "completed")]
