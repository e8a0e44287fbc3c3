import asyncio
import contextvars
import itertools
import threading

import anyio
import pytest
import trio.testing

import pacc
from pacc import ToolContext, ToolError, tool
from support.durability import PATIENCE, codes, crash_image, events, until

pytestmark = pytest.mark.usefixtures("short_back_off")

READ, WRITE, IDEMPOTENT = {"effect": "read"}, {}, {"idempotent": True}


@pytest.mark.parametrize(
    "options, error, attempts",
    [(READ, OSError, 3), (IDEMPOTENT, OSError, 3), (WRITE, ToolError, 3), (WRITE, OSError, 1)],
)
def test_only_what_is_safe_is_retried(run, options, error, attempts):
    seen = []

    @tool(retries=2, **options)
    def flaky(context: ToolContext) -> None:
        seen.append(context.attempt)
        raise error("No luck.")

    result = run("step a = flaky()", tools=[flaky])
    assert (seen, result.usage.tool_calls) == (list(range(1, attempts + 1)), attempts)
    assert codes(result) == ["tool-failed"] and "No luck." in result.errors[0].message


def test_back_off_doubles_up_to_a_limit(monkeypatch):
    monkeypatch.undo()
    times = []

    @tool(effect="read", retries=11)
    async def flaky() -> None:
        times.append(trio.current_time())
        raise OSError

    clock = trio.testing.MockClock(autojump_threshold=0)
    trio.run(lambda: pacc.run_async("step a = flaky()", tools=[flaky]), clock=clock)
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert gaps == pytest.approx([0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 30, 30])


@pytest.fixture(params=["sync", "async", "raises when cut short"])
def stuck(request):
    release = threading.Event()

    async def stuck_async() -> None:
        await anyio.sleep(PATIENCE)

    async def stuck_badly() -> None:
        try:
            await anyio.sleep(PATIENCE)
        finally:
            raise OSError("Connection closed.")

    functions = {"sync": lambda: release.wait(PATIENCE), "async": stuck_async}
    yield tool(functions.get(request.param, stuck_badly), name="stuck", timeout=0.005, retries=1)
    release.set()


def test_a_read_that_times_out_is_retried(run, stuck):
    result = run("step a = stuck()", tools=[stuck.with_options(effect="read")])
    assert result.errors[0].message == "`stuck` failed after 2 attempts: It timed out after 0.005 seconds."


def test_a_write_that_times_out_waits_for_a_person(run, stuck):
    result = run("step a = try stuck()", tools=[stuck])
    assert ([each.reason for each in result.waiting], result.usage.tool_calls) == (["unknown-outcome"], 1)


def test_a_tools_concurrency_holds_and_takes_no_room_from_others(run):
    inside, most, other_ran = [], [], []

    @tool(effect="read", concurrency=2, timeout=PATIENCE)
    async def gauge() -> None:
        inside.append(True)
        await until(lambda: other_ran)
        most.append(len(inside))
        inside.pop()

    @tool(effect="read")
    async def other() -> None:
        await until(lambda: len(inside) >= 2)
        other_ran.append(True)

    plan = "step a = parallel [gauge(), gauge(), gauge(), gauge(), gauge(), other()]"
    assert run(plan, tools=[gauge, other], max_in_flight=3).status == "completed"
    assert max(most) == 2


def test_256_sync_writes_are_in_flight_at_once(run, journal):
    barrier = threading.Barrier(256)
    meet = tool(lambda: barrier.wait(PATIENCE), name="meet")
    plan = f"step all = for n in {list(range(256))} concurrency 256 {{ step m = meet() }}"
    assert sorted(run(plan, tools=[meet], journal=journal).output) == list(range(256))


def test_no_more_than_256_are(run):
    inside, most, full = [], [], anyio.Event()

    @tool(effect="read")
    async def gauge() -> None:
        inside.append(True)
        if len(inside) == 256 and not most:
            await anyio.wait_all_tasks_blocked()
            full.set()
        await full.wait()
        most.append(len(inside))
        inside.pop()

    run(f"step all = for n in {list(range(300))} concurrency 300 {{ step g = gauge() }}", tools=[gauge])
    assert (max(most), len(most)) == (256, 300)


def test_an_idempotency_key_names_one_call_of_one_run(tmp_path, journal):
    keys, images = [], []

    @tool(idempotent=True, retries=1)
    def pay(context: ToolContext) -> None:
        keys.append(context.idempotency_key)
        images.append(images or crash_image(journal))
        if context.attempt == 1:
            raise OSError

    plan = "step all = for n in [1, 1] { step p = pay() }"
    pacc.run(plan, tools=[pay], journal=journal, run_id="r")
    pacc.resume("r", tools=[pay], journal=images[0])
    pacc.run(plan, tools=[pay], journal=tmp_path / "other.db", run_id="r")
    first, second = keys[0], keys[2]
    assert keys[:8] == [first, first, second, second] * 2
    assert len(set(keys)) == 4


class Unprintable(Exception):
    def __str__(self):
        raise ValueError


@pytest.mark.parametrize(
    "error, shown",
    [
        (SystemExit(3), "SystemExit: 3"),
        (asyncio.CancelledError(), "CancelledError"),
        (BaseException("odd"), "BaseException: odd"),
        (StopIteration(), "StopIteration"),
        (ExceptionGroup("", [ValueError("one"), KeyError("two")]), "ValueError: one; KeyError: 'two'"),
        (BaseExceptionGroup("", [SystemExit(1), ToolError("no")]), "SystemExit: 1; no"),
        (Unprintable(), "Unprintable"),
        (ValueError("\udcff" + "x" * 100_000), "\\udcffxxx"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_whatever_a_write_raises_fails_its_step_alone(run, journal, error, shown):
    def odd() -> None:
        raise error

    async def odd_async() -> None:
        odd()

    tools = [tool(odd, retries=2), tool(odd_async, retries=2)]
    plan = "step a = odd() step b after none = odd_async() step c = 1"
    result = run(plan, tools=tools, journal=journal)
    assert (codes(result), result.usage.tool_calls) == (["tool-failed"] * 2, 2)
    assert all(shown in each.message and len(each.message) < 5000 for each in result.errors)
    assert result.steps["c"].status == "completed"


@pytest.mark.parametrize("value", [float("nan"), b"bytes", object(), {"deep": ["\udcff"]}], ids=range(4))
def test_a_write_whose_result_is_not_json_is_not_repeated(journal, value):
    result = pacc.run("step a = odd()", tools=[tool(lambda: value, name="odd", retries=2)], journal=journal)
    assert (codes(result), result.usage.tool_calls) == (["tool-failed"], 1)


def test_a_keyboard_interrupt_in_a_tool_stops_the_run(journal):
    @tool
    def pay() -> None:
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pacc.run("step a = try pay()", tools=[pay], journal=journal, run_id="r")
    assert pacc.resume("r", tools=[pay], journal=journal).waiting[0].reason == "unknown-outcome"


def test_a_sync_tool_sees_its_callers_context_and_can_start_a_loop(run):
    user = contextvars.ContextVar("user")
    user.set("ada")

    @tool
    def whoami() -> str:
        anyio.run(anyio.sleep, 0)
        return user.get()

    assert run("step a = whoami()", tools=[whoami]).output == "ada"


def test_calls_that_wait_for_a_rate_leave_room_for_others_and_have_no_intent(journal):
    seen = []
    rare = tool(lambda n: seen.append(n), name="rare", rate="1/h")

    @tool(effect="pure")
    def last() -> None:
        seen.append("last")
        pacc.cancel("r", journal=journal)

    plan = "step all = parallel [rare(n: 1), rare(n: 2), rare(n: 3), rare(n: 4), last()]"
    result = pacc.run(plan, tools=[rare, last], max_in_flight=2, journal=journal, run_id="r")
    assert (result.status, result.warnings, set(seen) - {1}) == ("cancelled", (), {"last"})
    assert [kind for kind, _ in events(journal)].count("intent") == 1
