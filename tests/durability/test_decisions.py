import anyio
import pytest

import pacc
from pacc import PlanError, UsageError, tool
from pacc_runtime.drivers import live
from pacc_runtime.errors import OutcomeUnknown
from support.durability import PATIENCE, codes, events, until

TWO = "step both = parallel [pay(amount: 1), pay(amount: 2)]"


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(live, "_SECONDS_PER_POLL", 0.002)


@pytest.fixture
def pay(pay):
    return pay.with_options(approval=True)


async def question_stored(journal, call):
    await until(lambda: ("question", call) in events(journal))


def test_each_call_is_decided_on_its_own(journal, pay, paid):
    first, second = pacc.run(TWO, tools=[pay], journal=journal, run_id="r").waiting
    pacc.approve("r", second.call, journal=journal)
    assert pacc.resume("r", tools=[pay], journal=journal).waiting == (first,)
    pacc.deny("r", first.call, reason="Too much.", journal=journal)
    result = pacc.resume("r", tools=[pay], journal=journal)
    assert (codes(result), paid) == (["denied"], [2])
    assert "Too much." in result.errors[0].message


def test_waiting_is_not_caught_and_holds_back_on_failure(journal, pay, paid):
    note = tool(lambda: paid.append("cleaned"), name="note")
    plan = "step a = try pay(amount: 1) step b after none = require false on_failure note()"
    assert pacc.run(plan, tools=[pay, note], journal=journal).status == "waiting"
    assert paid == []


def test_misuse_is_refused_and_changes_nothing(journal, pay, paid):
    first, second = pacc.run(TWO, tools=[pay], journal=journal, run_id="r").waiting
    pacc.deny("r", first.call, journal=journal)
    for decide, run, call, options, complaint in [
        (pacc.approve, "r", first.call, {}, "decided already"),
        (pacc.approve, "r", second.call + "l", {}, f"Did you mean `{second.call}`"),
        (pacc.approve, "r", "\udcff", {}, "No call"),
        (pacc.deny, "s", second.call, {}, "no run `s`"),
        (pacc.resolve, "r", second.call, {"retry": True}, "`approve` or `deny`"),
        (pacc.resolve, "r", second.call, {}, "exactly one"),
        (pacc.resolve, "r", second.call, {"retry": True, "fail": True}, "exactly one"),
    ]:
        with pytest.raises(UsageError, match=complaint):
            decide(run, call, journal=journal, **options)
    assert pacc.resume("r", tools=[pay], journal=journal).waiting == (second,)
    assert paid == []


@pytest.mark.parametrize(
    "decision, output, attempts",
    [({"result": 41}, 42, 1), ({"retry": True}, 8, 2), ({"fail": True}, None, 1)],
)
def test_an_unknown_outcome_takes_resolve(journal, decision, output, attempts):
    made = []

    @tool(retries=3)
    def wire() -> int:
        made.append(True)
        if len(made) == 1:
            raise OutcomeUnknown("The line went dead.")
        return 7

    options = {"tools": [wire], "journal": journal, "approver": lambda waiting: True}
    (waiting,) = pacc.run("step w = wire() output w + 1", run_id="r", **options).waiting
    with pytest.raises(UsageError, match="`resolve`"):
        pacc.approve("r", waiting.call, journal=journal)
    for unfit in ("text", float("nan")):
        with pytest.raises(UsageError):
            pacc.resolve("r", waiting.call, result=unfit, journal=journal)
    pacc.resolve("r", waiting.call, journal=journal, **decision)
    assert (pacc.resume("r", **options).output, len(made)) == (output, attempts)


def test_a_decision_takes_effect_while_the_owner_runs(run, journal, pay, paid):
    @tool(effect="pure")
    async def other_terminal() -> None:
        await question_stored(journal, "a:approval")
        pacc.approve("r", "a:approval", journal=journal)
        await until(lambda: paid)

    plan = "step a = pay(amount: 1) step b = other_terminal()"
    assert run(plan, tools=[pay, other_terminal], journal=journal, run_id="r").status == "completed"


def test_an_approver_cannot_overrule_an_earlier_denial(run, journal, pay, paid, monkeypatch):
    monkeypatch.setattr(live, "_SECONDS_PER_POLL", PATIENCE)

    async def approver(waiting):
        await question_stored(journal, waiting.call)
        pacc.deny("r", waiting.call, journal=journal)
        return True

    result = run("step a = pay(amount: 1)", tools=[pay], journal=journal, run_id="r", approver=approver)
    assert (codes(result), paid) == (["denied"], [])


def test_a_denial_after_the_approvers_answer_is_refused(journal):
    @tool(approval=True)
    def pay() -> None:
        with pytest.raises(UsageError, match="decided already"):
            pacc.deny("r", "a:approval", journal=journal)

    result = pacc.run("step a = pay()", tools=[pay], journal=journal, run_id="r", approver=lambda _: True)
    assert result.status == "completed"


def test_a_run_does_not_wait_for_a_prompt_that_was_answered_elsewhere(run, journal, pay, paid):
    async def approver(waiting):
        await question_stored(journal, waiting.call)
        pacc.approve("r", waiting.call, journal=journal)
        await anyio.sleep(PATIENCE)
        raise AssertionError

    result = run("step a = pay(amount: 1)", tools=[pay], journal=journal, run_id="r", approver=approver)
    assert (result.status, paid) == ("completed", [1])


@pytest.mark.parametrize("journaled", [False, True])
def test_an_approver_approves_denies_or_puts_off(run, journal, pay, paid, journaled):
    plan = "step all = parallel [pay(amount: 1), pay(amount: 2), pay(amount: 3)]"
    answers = {1: False, 2: True, 3: None}
    result = run(
        plan,
        tools=[pay],
        journal=journal if journaled else None,
        approver=lambda w: answers.pop(w.args["amount"]),
    )
    assert ([each.args for each in result.waiting], paid) == ([{"amount": 3}], [2])


@pytest.mark.parametrize(
    "approver, error", [(lambda _: "yes", UsageError), (lambda _: 1 / 0, ZeroDivisionError)]
)
def test_a_faulty_approver_approves_nothing(run, journal, pay, paid, approver, error):
    with pytest.raises(error):
        run(TWO, tools=[pay], journal=journal, approver=approver)
    assert (paid, pacc.runs(journal=journal)[0].status) == ([], "waiting")


def test_an_approver_cannot_change_the_arguments(pay, paid):
    pacc.run(TWO, tools=[pay], approver=lambda waiting: waiting.args.update(amount=99) or True)
    assert sorted(paid) == [1, 2]


def test_an_approval_function_chooses_the_calls(journal, pay, paid):
    result = pacc.run(TWO, tools=[pay.with_options(approval=lambda amount: amount > 1)], journal=journal)
    assert ([each.args for each in result.waiting], paid) == ([{"amount": 2}], [1])


def test_an_approval_function_that_raises_lets_nothing_through(journal, pay, paid):
    result = pacc.run(TWO, tools=[pay.with_options(approval=lambda amount: amount / 0)], journal=journal)
    assert (result.status, paid) == ("failed", [])


def test_a_plan_that_nobody_could_approve_is_refused(pay):
    with pytest.raises(PlanError, match="approver"):
        pacc.run(TWO, tools=[pay])
