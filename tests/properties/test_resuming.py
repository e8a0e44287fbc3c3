"""A journal is cut after each of its events, as a crash would leave it, and every cut is resumed."""

import hashlib
import json
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from hypothesis import assume, given
from hypothesis import strategies as st

import pacc
from pacc.engine.runs import load_record
from pacc.events import CallStarted
from pacc.testing import plans, sample_tools
from pacc_runtime.drivers.retry import NotRetried
from pacc_runtime.journal.entries import History
from pacc_runtime.journal.journal import Journal
from support.properties import essence, examples, model
from support.sandbox import cutting_off


@pacc.tool(name="bank.pay")
def pay(amount: int) -> dict:
    return {"amount": amount}


# Few enough that most plans pay.
TOOLS = [pay, sample_tools.store, sample_tools.halve]


@pacc.tool(name="bank.pay")
def wider_pay(memo: str = "", amount: float = 0) -> dict:
    """A later version.

    Args:
        amount: In cents.
    """
    return {"amount": amount}


def deploy(chance):
    """Tools with a compatible change. One may be gone too, which a resume accepts only if it cannot be called."""
    tools = [chance.choice([pay, wider_pay]), *TOOLS[1:]]
    gone = chance.choice(tools)
    return [each for each in tools if each is not gone], tools


def store_cuts(journal, history):
    with closing(Journal(journal)) as opened:
        for length in range(1, len(history.entries) + 1):
            log = opened.begin(f"cut-{length}", None, json.dumps(history.header))
            # `begin` has stored the first.
            for entry in history.entries[1:length]:
                log.append(entry)
            log.commit()
            log.release(finished=False)


def send_event(run_id, waiting, journal):
    """The same for a wait in every cut. One that has no time at all gets none."""
    if waiting.args["seconds"] != 0:
        value = waiting.call if waiting.args["type"] == {"type": "string"} else len(waiting.call)
        pacc.signal(run_id, waiting.args["name"], value, journal=journal)


def run_whole(plan, journal):
    whole = pacc.run(plan, tools=TOOLS, journal=journal, run_id="whole", model=model())
    return resume_truthfully("whole", journal, {})[0] if whole.waiting else whole


def resume_truthfully(run_id, journal, happened, deploys=lambda: (TOOLS, TOOLS)):
    """`happened` has the result of each payment that the bank made. Returns the result, and the payments started."""
    started = []

    def note(event):
        if isinstance(event, CallStarted) and event.name == "bank.pay":
            started.append(event.id.partition("~")[0])

    def resume():
        fewer, tools = deploys()
        options = {"journal": journal, "model": model(), "on_event": note}
        with suppress(pacc.ToolChanged):
            return pacc.resume(run_id, tools=fewer, **options)
        return pacc.resume(run_id, tools=tools, **options)

    while (result := resume()).waiting:
        for waiting in result.waiting:
            if waiting.reason == "event":
                send_event(run_id, waiting, journal)
                continue
            assert waiting.reason == "unknown-outcome"
            call = waiting.call.removesuffix(":outcome")
            answer = {"result": happened[call]} if call in happened else {"retry": True}
            pacc.resolve(run_id, waiting.call, journal=journal, **answer)
    return result, started


@examples(8)
@given(plans(tools=TOOLS, undos=True, waits=True, max_steps=4), st.randoms(use_true_random=True))
def test_a_run_resumed_from_any_cut_ends_the_same_and_pays_once(plan, chance):
    assume("bank.pay" in str(plan))
    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder, "runs.db")
        whole = run_whole(plan, journal)
        assume(whole.usage.tool_calls <= 15)
        with closing(Journal(journal)) as opened:
            history = opened.history("whole")
        store_cuts(journal, history)
        payments = [call for call in load_record("whole", journal).calls if call.name == "bank.pay"]
        paid = {call.id: call.result for call in payments}
        for length in range(1, len(history.entries) + 1):
            kinds = {entry.call: entry.kind for entry in history.entries[:length]}
            # A payment with an intent and no outcome may have reached the bank, or not.
            happened = {
                call: value
                for call, value in paid.items()
                if kinds.get(call) == "returned" or (kinds.get(call) == "intent" and chance.random() < 0.5)
            }
            result, started = resume_truthfully(f"cut-{length}", journal, happened, lambda: deploy(chance))
            assert sorted([*happened, *started]) == sorted(paid)
            assert essence(result) == essence(whole)


@examples(4)
@given(plans(tools=TOOLS, undos=True, waits=True, max_steps=4))
def test_a_run_cancelled_at_any_cut_undoes_each_completed_step_once_and_does_nothing_else(plan):
    assume('"undo"' in json.dumps(plan))
    undoable = pacc.program.parts_of(pacc.compile(plan, tools=TOOLS))[0].ir.undoable
    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder, "runs.db")
        whole = run_whole(plan, journal)
        history = load_record("whole", journal).history
        assume(whole.usage.tool_calls <= 10)
        store_cuts(journal, history)
        for length in range(1, len(history.entries)):
            run_id, before = f"cut-{length}", history.entries[:length]
            pacc.cancel(run_id, undo=True, journal=journal)
            result = pacc.resume(run_id, tools=TOOLS, journal=journal, model=model())
            while result.waiting:
                pacc.resolve(run_id, result.waiting[0].call, retry=True, journal=journal)
                result = pacc.resume(run_id, tools=TOOLS, journal=journal, model=model())
            after = load_record(run_id, journal).history.entries
            # A run that had made its last call may have ended by itself.
            assert result.status == "cancelled" or essence(result) == essence(whole)
            assert essence(pacc.replay(run_id, journal=journal)) == essence(result)
            assert all(".undo." in entry.call for entry in after[length:] if entry.kind == "intent")
            due = set()
            for entry in before:
                node, at, indices = entry.call.partition("@")
                if entry.kind == "returned" and (undo := undoable.get(node.removesuffix(".call"))):
                    due.add(f"{undo.id}.call{at}{indices}")
            made = [e.call.partition("~")[0] for e in after if e.kind == "returned" and ".undo." in e.call]
            assert len(made) == len(set(made)) and set(made) <= due
            if result.status == "cancelled":
                failed = [
                    fault for fault in (*result.errors, *result.warnings) if fault.code == "undo-failed"
                ]
                assert len(made) + len(failed) == len(due)


@examples(5)
@given(plans(tools=TOOLS, undos=True, max_steps=4), st.randoms(use_true_random=True))
def test_a_retried_run_resumed_from_any_cut_pays_once(plan, chance):
    assume("bank.pay" in str(plan))
    payments, is_down = [], True

    @pacc.tool(name="bank.pay")
    def pay(amount: int, context: pacc.ToolContext) -> dict:
        if is_down and chance.random() < 0.6:
            raise pacc.ToolError("The bank is down.")
        payments.append(context.idempotency_key)
        return {"amount": amount}

    def retry(run_id, happened=()):
        # A run may fail in a way that no retry can mend.
        with suppress(NotRetried):
            while waiting := pacc.resume(run_id, retry_failed=True, **options).waiting:
                for each in waiting:
                    answer = (
                        {"result": each.args}
                        if each.call.removesuffix(":outcome") in happened
                        else {"retry": True}
                    )
                    pacc.resolve(run_id, each.call, journal=journal, **answer)

    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder, "runs.db")
        options = {"tools": [pay, *TOOLS[1:]], "journal": journal, "model": model()}
        first = pacc.run(plan, run_id="whole", **options)
        assume(first.status == "failed" and first.usage.tool_calls <= 10)
        retry("whole")
        is_down = False
        retry("whole")
        assert len(payments) == len(set(payments))
        with closing(Journal(journal)) as opened:
            history = opened.history("whole")
        stored = history.stored
        retries = [index for index, entry in enumerate(stored) if entry.kind == "retry"]
        assume(retries and len(stored) <= 50)
        store_cuts(journal, History("whole", history.header, stored))
        whole, all_payments = load_record("whole", journal), set(payments)
        paid = {call.id for call in whole.calls if call.name == "bank.pay" and call.outcome == "returned"}
        for length in range(retries[0], len(stored) + 1):
            returned = {entry.call for entry in stored[:length] if entry.kind == "returned"}
            begun = {entry.call for entry in stored[retries[-1] : length] if entry.kind == "intent"}
            is_last_retry = length > retries[-1]
            in_doubt = (begun & paid) - returned
            happened = returned | {call for call in sorted(in_doubt) if chance.random() < 0.5}
            payments.clear()
            retry(f"cut-{length}", happened)
            nonce = history.header["nonce"]
            earlier = {
                hashlib.sha256(f"{nonce}/{call}".encode()).hexdigest()[:32] for call in happened
            } & all_payments
            assert len({*earlier, *payments}) == len(earlier) + len(payments)
            if is_last_retry:
                assert {*earlier, *payments} == all_payments
                assert essence(pacc.replay(f"cut-{length}", journal=journal)) == essence(whole.result)


SHIFTING = """step parsed = for text in ["1", "2", "3", "4"] { step amount = try Number(text) }
step paid = for amount in parsed.filter(p => p.ok).map(p => p.value) {
  step fee = try Math.abs(amount)
  step one = `bank.pay`(amount: fee.ok ? amount : -amount)
}"""


@examples(4)
@given(st.randoms(use_true_random=True))
def test_a_run_resumed_from_any_cut_pays_once_whichever_expressions_time_out(chance):
    with tempfile.TemporaryDirectory() as folder, cutting_off(lambda values: chance.random() < 0.2):
        journal = Path(folder, "runs.db")
        whole = pacc.run(SHIFTING, tools=TOOLS, journal=journal, run_id="whole")
        record = load_record("whole", journal)
        store_cuts(journal, record.history)
        paid = {call.id: call.result for call in record.calls}
        for length in range(1, len(record.history.entries) + 1):
            begun = {entry.call for entry in record.history.entries[:length] if entry.kind == "intent"}
            result, started = resume_truthfully(
                f"cut-{length}", journal, {call: paid[call] for call in begun}
            )
            resumed = load_record(f"cut-{length}", journal)
            payments = {call.id: call.arguments for call in resumed.calls if call.kind == "tool"}
            assert sorted([*begun, *started]) == sorted(payments)
            assert all(payments[call] == paid[call] for call in begun)
            assert essence(resumed.result) == essence(result)
        assert essence(result) == essence(whole)
