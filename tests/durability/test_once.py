"""One write for a key, whichever run asks."""

import time

import anyio
import pytest

import pacc
from pacc_runtime.journal import keys
from support.durability import codes, crash_image, outcome, query, until

PLAN = "input cents: integer = 5\nstep r = refund(order: 1, cents: cents)"


class Bank:
    """Each refund first does the next thing in `script`: it raises it, or awaits it."""

    def __init__(self, journal):
        self.journal, self.paid, self.script = journal, [], []
        self.declare()

    def declare(self, **options):
        async def refund(order: int, cents: float, note: str = "none") -> str:
            action = self.script.pop(0) if self.script else None
            if isinstance(action, Exception):
                raise action
            if action is not None:
                await action()
            self.paid.append(cents)
            return f"re{len(self.paid)}"

        def recall(id: str) -> None:
            self.paid.append(f"-{id}")

        self.tools = [pacc.tool(refund, **{"key": ["order"], "once": True} | options), recall]

    def options(self, run_id, cents=None, **options):
        inputs = {} if cents is None else {"cents": cents}
        return {"tools": self.tools, "journal": self.journal, "run_id": run_id, "inputs": inputs} | options

    def run(self, run_id, cents=None, plan=PLAN, **options):
        return pacc.run(plan, **self.options(run_id, cents, **options))

    def resume(self, run_id, **options):
        return pacc.resume(run_id, tools=self.tools, journal=self.journal, **options)

    def decide(self, verb, result, /, **options):
        (question,) = result.waiting
        verb(result.run_id, question.call, journal=self.journal, **options)
        return self.resume(result.run_id)

    def crash_in_flight(self, run_id):
        """Go on with the journal as a kill would have left it."""

        async def crash():
            self.journal = crash_image(self.journal)
            raise pacc.ToolError("Killed.")

        self.script.append(crash)
        self.run(run_id)


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path / "runs.db")


def reasons(result):
    return [question.reason for question in result.waiting]


def test_an_approval_does_not_cover_a_later_attempt_in_doubt(bank):
    bank.script += [pacc.OutcomeUnknown("Lost."), pacc.OutcomeUnknown("Lost again.")]
    first, twin = bank.run("a"), bank.run("b")
    pacc.approve("b", twin.waiting[0].call, journal=bank.journal)
    assert reasons(bank.decide(pacc.resolve, first, retry=True)) == ["unknown-outcome"]
    asked_again = bank.resume("b")
    assert (reasons(asked_again), bank.paid) == (["repeat"], [])
    assert (bank.decide(pacc.approve, asked_again).output, bank.paid) == ("re1", [5])


def test_an_equal_call_gets_the_result_even_of_a_deleted_run(bank):
    bank.run("a")
    pacc.delete_runs("a", journal=bank.journal)
    again = bank.run("a", plan='step r = refund(note: "none", cents: 5.0, order: 1.0)')
    assert (again.output, bank.paid) == ("re1", [5])
    assert [warning.code for warning in again.warnings] == ["not-repeated"]
    assert outcome(pacc.replay("a", journal=bank.journal)) == outcome(again)


def test_a_key_holds_within_a_run_and_not_across_scopes(bank):
    plan = "step all = for order in [1, 2, 1, 1] concurrency 4 { step r = refund(order: order, cents: 5) }"
    for scope in (None, "one", "null", "one", None):
        first, second, *repeats = bank.run(None, plan=plan, scope=scope, max_in_flight=1).output
        assert repeats == [first, first] != [second, second]
    assert len(bank.paid) == 6


def test_other_arguments_wait_for_a_person(bank):
    bank.run("a")
    asked = bank.run("b", 7)
    assert reasons(asked) == ["repeat"]
    assert (
        'The run `a` called `refund` with the same key, and {"order": 1, "cents": 5}'
        in asked.waiting[0].message
    )
    assert codes(bank.decide(pacc.deny, bank.run("c", 8))) == ["denied"]
    twin = bank.run("d", 7)
    assert [bank.decide(pacc.approve, each).output for each in (asked, twin)] == ["re2", "re2"]
    assert (bank.run("e").output, bank.paid) == ("re1", [5, 7])


def test_a_refused_second_write_leaves_the_first_on_record(bank):
    bank.run("a")
    bank.script.append(pacc.ToolError("No."))
    assert codes(bank.decide(pacc.approve, bank.run("b", 7))) == ["tool-failed"]
    assert (bank.run("c").output, bank.paid) == ("re1", [5])


@pytest.mark.parametrize(
    ("error", "ending"), [(None, "re1"), (pacc.ToolError("No."), "re1"), (pacc.OutcomeUnknown("Lost."), None)]
)
def test_a_call_waits_for_its_twin(bank, monkeypatch, error, ending):
    answers, claim, results = [], keys.Keys.claim, {}

    def noted(*arguments, **options):
        answers.append(claim(*arguments, **options))
        return answers[-1]

    async def run(run_id):
        results[run_id] = await pacc.run_async(PLAN, **bank.options(run_id))

    async def main():
        async def let_the_twin_wait():
            runs.start_soon(run, "b")
            await until(lambda: None in answers)
            if error:
                raise error

        bank.script.append(let_the_twin_wait)
        async with anyio.create_task_group() as runs:
            runs.start_soon(run, "a")

    monkeypatch.setattr(keys.Keys, "claim", noted)
    anyio.run(main)
    assert results["b"].output == ending
    assert (bank.paid, reasons(results["b"])) == (([5], []) if ending else ([], ["repeat"]))


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_write_that_raised_is_in_doubt(bank, idempotent):
    bank.declare(idempotent=idempotent)
    bank.script.append(OSError("Reset."))
    assert codes(bank.run("a")) == ["tool-failed"]
    asked = bank.run("b")
    assert "may or may not have happened" in asked.waiting[0].message
    assert bank.decide(pacc.resolve, asked, result="found").output == "found"
    assert (bank.run("c").output, bank.paid) == ("found", [])


def test_a_settled_outcome_is_what_twins_get(bank):
    bank.script.append(pacc.OutcomeUnknown("Lost."))
    unknown, asked = bank.run("a"), bank.run("b")
    bank.decide(pacc.resolve, unknown, result="found")
    assert (bank.run("c").output, bank.decide(pacc.approve, asked).output, bank.paid) == (
        "found",
        "found",
        [],
    )


def test_a_lookup_settles_the_key(bank):
    bank.declare(reconcile=lambda order: pacc.Done("found"))
    bank.script.append(pacc.OutcomeUnknown("Lost."))
    assert [bank.run(name).output for name in "ab"] == ["found", "found"]


def test_a_write_that_did_not_happen_and_is_then_refused_frees_its_key(bank):
    bank.script += [pacc.OutcomeUnknown("Lost."), pacc.ToolError("No.")]
    assert codes(bank.decide(pacc.resolve, bank.run("a"), retry=True)) == ["tool-failed"]
    assert bank.run("b").output == "re1"


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_run_whose_key_was_seized_does_not_write(bank, idempotent):
    bank.declare(idempotent=idempotent)
    bank.crash_in_flight("a")
    assert bank.decide(pacc.approve, bank.run("b")).output == "re1"
    result = bank.resume("a")
    if not idempotent:
        result = bank.decide(pacc.resolve, result, retry=True)
    assert (result.output, bank.paid) == ("re1", [5])


def test_a_result_that_only_the_key_has_needs_no_person(bank, monkeypatch):
    record = keys.Keys.record

    def record_and_crash(*arguments):
        record(*arguments)
        bank.journal = crash_image(bank.journal)

    monkeypatch.setattr(keys.Keys, "record", record_and_crash)
    bank.run("a")
    assert (bank.resume("a").output, bank.paid) == ("re1", [5])


def test_a_retried_run_takes_what_another_has_written_since(bank):
    bank.script.append(pacc.ToolError("Down."))
    assert [bank.run(name).status for name in "ab"] == ["failed", "completed"]
    assert (bank.resume("a", retry_failed=True).output, bank.paid) == ("re1", [5])


def test_a_spent_budget_frees_the_key(bank):
    assert codes(bank.run("a", max_tool_calls=0)) == ["budget"]
    assert query(bank.journal, "SELECT * FROM keys") == []


def test_a_guardrail_may_have_an_idempotent_write_made_again(bank):
    second = pacc.Guardrail(lambda result: result == "re2", on="result", on_fail="retry")
    bank.declare(idempotent=True, guardrails=[second])
    assert ([bank.run(name).output for name in "ab"], bank.paid) == (["re2", "re2"], [5, 5])


def test_only_the_run_that_wrote_undoes_and_that_frees_the_key(bank):
    plan = f'{PLAN} undo recall(id: r)\nstep w = wait "go"'
    for name in "ab":
        bank.run(name, plan=plan)
    for name, paid in (("b", [5]), ("a", [5, "-re1"])):
        pacc.cancel(name, undo=True, journal=bank.journal)
        assert (bank.resume(name).status, bank.paid) == ("cancelled", paid)
    assert bank.run("c", 7).output == "re3"


def test_an_undo_that_only_gets_an_earlier_result_frees_no_key(bank):
    @pacc.tool(key=["order"], once=True)
    def take_back(order: int) -> None:
        bank.paid.append("back")

    bank.tools.append(take_back)
    plan = f'{PLAN} undo take_back(order: 1)\nrequire r == "" else "No."'
    first, second = (bank.run(name, plan=plan) for name in "ab")
    assert not first.warnings
    assert {warning.code for warning in second.warnings} == {"not-repeated", "not-undone"}
    assert (bank.run("c").output, bank.paid) == ("re3", [5, "back", 5])


def test_clean_up_claims_its_key_when_the_time_is_spent(bank):
    async def stall() -> None:
        await anyio.sleep_forever()

    bank.tools.append(pacc.tool(stall, effect="read"))
    plan = "step s = stall()\non_failure refund(order: 1, cents: 5)"
    assert (codes(bank.run("a", plan=plan, timeout=0.01)), bank.paid) == (["budget"], [5])


def test_an_edited_call_is_keyed_as_it_was_made(bank):
    bank.declare(approval=True, editable=["cents"])
    bank.decide(pacc.approve, bank.run("a", 900), args={"cents": 5})
    assert (bank.decide(pacc.approve, bank.run("b")).output, bank.paid) == ("re1", [5])


def test_a_key_with_a_duration_is_forgotten(bank, monkeypatch):
    bank.declare(once="1h")
    now = time.time
    for minutes, output in ((0, "re1"), (59, "re1"), (61, "re2"), (62, "re2")):
        monkeypatch.setattr(time, "time", lambda minutes=minutes: now() + 60 * minutes)
        assert bank.run(None).output == output


def test_a_damaged_key_stops_the_run(bank):
    bank.run("a")
    query(bank.journal, "UPDATE keys SET record = replace(record, 're1', 're7')")
    with pytest.raises(pacc.JournalError, match="a key of `refund` is altered"):
        bank.run("b")
    assert bank.paid == [5]


def test_once_needs_a_journal(bank):
    with pytest.raises(pacc.PlanError, match="`once`, which needs"):
        bank.run("a", journal=None)
