"""Arguments that a person changes while approving."""

from typing import Annotated

import pydantic
import pytest

import pacc
from pacc_runtime.journal.journal import Journal
from pacc_runtime.machine.commands import Outcome
from support.durability import Script, codes, outcome

PLAN = 'step r = refund(order: 1, cents: 900, note: "sorry")'
EDITABLE = ["cents", "note"]


def whole_euros(cents):
    if cents % 100:
        raise ValueError("Only whole euros.")
    return cents


def refund(order: int, cents: int, note: str) -> list:
    return [cents, note]


@pydantic.dataclasses.dataclass
class Amount:
    cents: Annotated[int, pydantic.AfterValidator(whole_euros)]


class Desk:
    def __init__(self, journal):
        self.journal = journal

    def start(self, *tools, plan=PLAN, **options):
        self.options = {"tools": tools, "journal": self.journal} | options
        self.result = pacc.run(plan, run_id="r", **self.options)
        return self.result

    def approve(self, **edits):
        pacc.approve("r", self.result.waiting[0].call, args=edits, journal=self.journal)
        self.result = pacc.resume("r", **self.options)
        assert outcome(pacc.replay("r", journal=self.journal)) == outcome(self.result)
        return self.result


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "runs.db")


@pytest.mark.parametrize("approval", [True, lambda cents: cents > 100])
@pytest.mark.parametrize(
    ("edits", "output", "errors"),
    [
        ({}, [900, "sorry"], []),
        ({"cents": 300}, [300, "sorry"], []),
        ({"note": "card 1234"}, [900, "card #"], []),
        ({"cents": 5000}, None, ["guardrail"]),
        ({"note": "idiot"}, None, ["guardrail"]),
    ],
)
def test_an_edit_is_guarded_again(desk, approval, edits, output, errors):
    guardrails = [
        pacc.RegexGuardrail(r"\d{4}", fields=["note"], on_fail="fix", replacement="#"),
        pacc.RegexGuardrail("idiot", on_fail="retry"),
        lambda arguments: arguments["cents"] < 1000,
    ]
    first = desk.start(pacc.tool(refund, approval=approval, editable=EDITABLE, guardrails=guardrails))
    assert first.waiting[0].editable == ("cents", "note")
    result = desk.approve(**edits)
    assert (result.output, codes(result), result.usage.tool_calls) == (output, errors, 0 if errors else 1)


def test_a_model_judges_an_edit(desk):
    judge = Script({"reason": "Fine.", "passed": True}, {"reason": "Rude.", "passed": False})
    tool = pacc.tool(refund, approval=True, editable=EDITABLE, guardrails=[pacc.ModelGuardrail("Be kind.")])
    desk.start(tool, model=judge)
    assert "Rude." in desk.approve(note="go away").errors[0].message
    assert "go away" in judge.prompts[1]


def test_another_human_guardrail_asks_about_the_edit_and_takes_none(desk):
    large = pacc.Guardrail(lambda arguments: arguments["cents"] < 1000, on_fail="human")
    desk.start(pacc.tool(refund, approval=True, editable=EDITABLE, guardrails=[large]))
    (second,) = desk.approve(cents=5000).waiting
    assert (second.args["cents"], second.editable) == (5000, ())
    assert desk.approve().output == [5000, "sorry"]


def test_validators_see_an_edit(desk):
    @pacc.tool(approval=True, editable="amount", retries=3)
    def pay(amount: Amount) -> int:
        return amount.cents

    desk.start(pay, plan="step p = pay(amount: {cents: 900})")
    result = desk.approve(amount={"cents": 950})
    assert (codes(result), result.usage.tool_calls) == (["bad-arguments"], 0)
    assert "Only whole euros." in result.errors[0].message


def test_an_untrusted_argument_can_be_replaced(desk):
    inbox = pacc.tool(lambda: "stranger", name="inbox", effect="read", untrusted=True)
    tool = pacc.tool(refund, guarded=["note"], editable=["note"], guardrails=[pacc.RegexGuardrail("idiot")])
    plan = "step m = inbox()\nstep r = refund(order: 1, cents: 5, note: m)"
    options = {"tools": [inbox, tool], "journal": desk.journal}
    desk.options, desk.result = options, pacc.run(plan, run_id="r", on_untrusted="ask", **options)
    assert desk.result.waiting[0].reason == "untrusted-flow"
    assert desk.approve(note="ours").output == [5, "ours"]


def test_each_item_of_a_loop_has_its_own_edit(desk):
    tool = pacc.tool(refund, approval=True, editable=EDITABLE, guardrails=[lambda arguments: True])
    desk.start(tool, plan='step all = for n in [1, 2] { step r = refund(order: n, cents: 9, note: "") }')
    desk.approve(cents=1)
    assert desk.approve(cents=2).output == [[1, ""], [2, ""]]


def test_a_plan_that_is_a_tool_runs_on_the_edit(desk, tmp_path):
    (tmp_path / "inner.plan").write_text("input n: integer\nstep twice = n * 2")
    (tmp_path / "pacc.toml").write_text(
        'tools = ["inner.plan"]\n[overrides.inner]\napproval = true\neditable = ["n"]\n'
        'guardrails = [{patterns = ["7"], fields = ["n"]}]'
    )
    desk.start(tmp_path / "pacc.toml", plan="step r = inner(n: 1)")
    assert desk.approve(n=4).output == 8


@pytest.mark.parametrize("edits", [{"order": 2}, {"cents": "many"}, ["cents"]])
def test_the_run_checks_an_edit_that_did_not_come_through_approve(desk, edits):
    (question,) = desk.start(pacc.tool(refund, approval=True, editable=EDITABLE)).waiting
    journal = Journal(desk.journal)
    journal.decide("r", {question.call: Outcome("approved", {"args": edits})}, ("approval",))
    journal.close()
    assert codes(pacc.resume("r", **desk.options)) == ["bad-arguments"]
