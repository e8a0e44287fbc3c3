"""Writes that may have happened: when they wait, and how a tool's `reconcile` settles them."""

import threading

import anyio
import pytest
import trio.testing

import pacc
from pacc import Done, NotDone, OutcomeUnknown, ToolContext, ToolError, tool
from pacc_runtime.machine.calls import ToolCall, call_tool
from pacc_runtime.machine.commands import Failed, Outcome
from support.durability import PATIENCE, codes, crash_image

pytestmark = pytest.mark.usefixtures("short_back_off")

PLAN = "step a = pay(order: 7)"


def paying(*fates, **options):
    """A tool whose attempts raise or return each fate in turn, and then the last. Also the keys that it saw."""
    keys = []

    @tool(**options)
    async def pay(order: int, context: ToolContext, note: str = "none") -> int:
        fate = fates[min(len(keys), len(fates) - 1)]
        keys.append(context.idempotency_key)
        if fate == "hang":
            await anyio.sleep(PATIENCE)
        if isinstance(fate, Exception):
            raise fate
        return fate

    return pay, keys


def on_a_mock_clock(*arguments, **options):
    """The result, and the seconds that the run took."""

    async def timed():
        return await pacc.run_async(*arguments, **options), trio.current_time()

    return trio.run(timed, clock=trio.testing.MockClock(autojump_threshold=0))


LOST = OutcomeUnknown("No answer.")


@pytest.mark.parametrize(
    "fates, limits, said",
    [
        ([LOST], {}, "No answer."),
        ([LOST, ToolError("Busy.")], {}, "No answer. Then: Busy."),
        ([LOST, ToolError("Never.", retry=False)], {}, "Then: Never."),
        ([LOST, OSError("Down.")], {}, "Then: OSError: Down."),
        ([LOST], {"max_tool_calls": 1}, "budget of 1 tool calls"),
        (["hang"], {"timeout": 5}, "interrupted while it was in flight. Then: The run's time limit"),
    ],
)
def test_an_idempotent_write_that_may_have_happened_waits(fates, limits, said):
    pay, _ = paying(*fates, idempotent=True, retries=2)
    result, _ = on_a_mock_clock(PLAN, tools=[pay], **limits)
    (waiting,) = result.waiting
    assert waiting.reason == "unknown-outcome" and said in waiting.message


def test_an_idempotent_write_that_a_crash_cut_short_stays_in_doubt(tmp_path):
    images = []

    @tool(idempotent=True)
    def pay(order: int) -> None:
        if images:
            raise ToolError("Busy.")
        images.append(crash_image(tmp_path / "j.db"))

    pacc.run(PLAN, tools=[pay], journal=tmp_path / "j.db", run_id="r")
    (waiting,) = pacc.resume("r", tools=[pay], journal=images[0]).waiting
    assert "interrupted" in waiting.message
    pacc.resolve("r", waiting.call, retry=True, journal=images[0])
    assert codes(pacc.resume("r", tools=[pay], journal=images[0])) == ["tool-failed"]


@pytest.mark.parametrize(
    "error, attempts, seconds",
    [
        (ToolError("No.", retry=False), 1, 0),
        (ToolError("No.", retry_after=90), 3, 180),
        (ToolError("No.", retry_after=0), 3, 0),
        (ToolError("No.", retry_after=float("inf")), 1, 0),
    ],
)
def test_a_refusal_may_be_final_or_set_the_pause(error, attempts, seconds):
    pay, keys = paying(error, retries=2)
    result, took = on_a_mock_clock(PLAN, tools=[pay])
    assert (codes(result), len(keys), took) == (["tool-failed"], attempts, seconds)


def test_a_final_refusal_replays(tmp_path):
    pay, _ = paying(ToolError("No.", retry=False), retries=2)
    result = pacc.run(PLAN, tools=[pay], journal=tmp_path / "j.db", run_id="r")
    assert pacc.replay("r", journal=tmp_path / "j.db").errors == result.errors


@pytest.mark.parametrize("pause", [-1, float("nan"), "5", True])
def test_a_pause_is_checked(pause):
    with pytest.raises(pacc.UsageError, match="must be a number of seconds"):
        ToolError("No.", retry_after=pause)


async def find_async(note, given: ToolContext):
    return Done(len(note + given.idempotency_key))


@pytest.mark.parametrize(
    "find, result",
    [
        (lambda order: Done(order), 7),
        (lambda call: Done(call["order"]), 7),
        (lambda context, call: Done(call["order"] + context.attempt), 8),
        (find_async, 36),
    ],
)
def test_a_lookup_takes_the_arguments_and_the_context(find, result):
    pay, keys = paying(LOST, reconcile=find)
    events = []
    assert (pacc.run(PLAN, tools=[pay], on_event=events.append).output, len(keys)) == (result, 1)
    assert "CallWaiting" not in [type(event).__name__ for event in events]


def test_a_method_is_looked_up_by_a_method():
    class Bank:
        def find(self, order):
            return Done(self.receipt)

        @tool(reconcile=find)
        def pay(self, order: int) -> int:
            self.receipt = 3
            raise LOST

    assert pacc.run(PLAN, tools=[Bank().pay.with_options(retries=1)]).output == 3


def test_a_write_that_is_never_found_is_repeated_a_few_times_with_one_key():
    asked = []
    pay, keys = paying(LOST, reconcile=lambda context: asked.append(context.idempotency_key) or NotDone())
    (waiting,) = pacc.run(PLAN, tools=[pay]).waiting
    assert asked == keys == keys[:1] * 4 and "4 attempts already" in waiting.message


@pytest.mark.parametrize(
    "find, why",
    [
        (lambda: None, "returned a `NoneType`"),
        (lambda: NotDone, "returned the class `NotDone`"),
        (lambda: 1 / 0, "failed: ZeroDivisionError"),
        (lambda: Done("seven"), "a result that it could not have given"),
    ],
)
def test_a_lookup_that_cannot_tell_leaves_it_to_a_person(tmp_path, find, why):
    pay, keys = paying(LOST, reconcile=find)
    stored = {"journal": tmp_path / "j.db"}
    (waiting,) = pacc.run(PLAN, tools=[pay], run_id="r", **stored).waiting
    assert why in waiting.message
    assert pacc.resume("r", tools=[pay], **stored).waiting == pacc.replay("r", **stored).waiting == (waiting,)
    pacc.resolve("r", waiting.call, result=1, **stored)
    assert (pacc.resume("r", tools=[pay], **stored).output, len(keys)) == (1, 1)


def test_a_lookup_that_hangs_leaves_it_to_a_person():
    async def find():
        await anyio.sleep_forever()

    result, _ = on_a_mock_clock(PLAN, tools=[paying(LOST, reconcile=find)[0]])
    assert "did not answer within 30 seconds" in result.waiting[0].message


def test_a_run_that_already_waits_is_served_and_its_record_says_by_what(cli, tmp_path):
    pay, _ = paying(LOST)
    stored = {"journal": tmp_path / "j.db"}
    assert pacc.run(PLAN, tools=[pay], run_id="r", **stored).status == "waiting"
    assert pacc.resume("r", tools=[pay.with_options(reconcile=lambda: Done(2))], **stored).output == 2
    assert "looked up: done" in cli("show", "r", "--journal", str(stored["journal"])).out


def test_a_lookup_waits_for_the_thread_of_its_write_even_in_a_later_resume(tmp_path, monkeypatch):
    monkeypatch.setattr("pacc_runtime.drivers.lookups._FEWEST_SECONDS", 0)
    release, paid, stored = threading.Event(), [], {"journal": tmp_path / "j.db"}

    @tool(timeout=0.03, reconcile=lambda: Done(1) if paid else NotDone())
    def pay(order: int) -> int:
        release.wait(PATIENCE)
        paid.append(order)
        return 1

    pacc.run(PLAN, tools=[pay], run_id="r", **stored)
    assert "still running" in pacc.resume("r", tools=[pay], **stored).waiting[0].message
    monkeypatch.undo()
    release.set()
    assert (pacc.resume("r", tools=[pay], **stored).output, paid) == (1, [7])


@pytest.mark.parametrize("options, limits", [({"concurrency": 3}, {}), ({}, {"max_in_flight": 3})])
def test_lookups_keep_to_the_limits_on_calls(options, limits):
    async def find(order):
        await anyio.sleep(1)
        return Done(order)

    pay, _ = paying(LOST, reconcile=find, **options)
    plan = "step all = for n in Array(30).keys() concurrency 30 { step p = pay(order: n) }"
    result, seconds = on_a_mock_clock(plan, tools=[pay], **limits)
    assert (result.output, seconds) == (list(range(30)), 10)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"reconcile": True}, "must be a function"),
        ({"reconcile": lambda ordre, note: None}, "`reconcile` takes `ordre`"),
        ({"reconcile": lambda: None, "effect": "read"}, "looks up a write"),
    ],
)
def test_a_bad_lookup_is_refused_where_it_is_defined(options, message):
    with pytest.raises(pacc.UsageError, match=message):
        paying(1, **options)


def test_a_retried_run_looks_up_the_write_that_raised(tmp_path):
    pay, keys = paying(OSError("Reset."), reconcile=lambda: Done(5))
    stored = {"tools": [pay], "journal": tmp_path / "j.db"}
    assert pacc.run(PLAN, run_id="r", **stored).status == "failed"
    assert (pacc.resume("r", retry_failed=True, **stored).output, len(keys)) == (5, 1)


def test_a_retried_run_keeps_what_was_settled_after_a_lookup_failed(tmp_path):
    pay, keys = paying(ToolError("Down."), LOST, 2, reconcile=lambda: None)
    plan = "step all = for n in [0, 1] concurrency 2 { step p = pay(order: n) }"
    stored = {"journal": tmp_path / "j.db"}
    (waiting,) = pacc.run(plan, tools=[pay], run_id="r", **stored).waiting
    pacc.resolve("r", waiting.call, result=1, **stored)
    assert pacc.resume("r", tools=[pay], **stored).status == "failed"
    retried = pacc.resume("r", tools=[pay], retry_failed=True, **stored)
    assert (sorted(retried.output), len(keys)) == ([1, 2], 3)
    assert pacc.replay("r", **stored).output == retried.output


@pytest.mark.parametrize("outcome", [Outcome("unknown"), Outcome("refused", {"retry": False})])
def test_format_1_retries_an_idempotent_write_and_then_fails_it(outcome):
    spec = paying(1, idempotent=True, retries=1)[0].spec
    routine = call_tool(ToolCall("a", spec, {}, None, None, format=1))
    assert [routine.send(None).id, routine.send(outcome).id] == ["a", "a~2"]
    with pytest.raises(Failed, match="failed after 2 attempts"):
        routine.send(outcome)
