"""`untrusted=[...]`, and inputs that are marked untrusted."""

import json

import pytest
from typing_extensions import TypedDict

import pacc
from pacc.engine.deploys import _marks_more
from pacc.syntax.sources import read_plan
from pacc.syntax.text.printer import print_plan
from pacc_runtime.tools.spec import ToolSpec
from support.agents import FAIL, Shop, agent, prompt


class Mail(TypedDict):
    sender: str
    subject: str


@pacc.tool(effect="read", untrusted=["subject"])
def mails() -> dict[str, list[Mail]]:
    return {}


def test_marked_fields_are_stored_with_the_spec():
    stored = json.loads(json.dumps(mails.spec.to_dict()))
    assert ToolSpec.from_dict(stored).untrusted == mails.spec.untrusted == ("subject",)
    assert mails.with_options(untrusted=[]).spec.untrusted is False
    assert mails.with_options(output_schema={}).spec.untrusted == ("subject",)


@pytest.mark.parametrize(
    "options, said",
    [
        ({"untrusted": ["subjcet"]}, "`subjcet`, which is not a field of the result. Did you mean `subject`"),
        ({"output_schema": {"type": "array", "items": {"type": "string"}}}, "write `untrusted=True`"),
        ({"untrusted": "false"}, "a list of field names"),
    ],
)
def test_a_mark_that_would_mark_nothing_is_refused(options, said):
    with pytest.raises(pacc.UsageError, match=said):
        mails.with_options(**options)


@pytest.mark.parametrize(
    "was, now, stricter",
    [
        (False, ("a",), True),
        (("a",), ("a", "b"), True),
        (("a",), True, True),
        (("a", "b"), ("b",), False),
        (True, ("a",), False),
        (("a",), False, False),
    ],
)
def test_a_deploy_notices_new_marks(was, now, stricter):
    assert _marks_more(ToolSpec(name="t", untrusted=was), ToolSpec(name="t", untrusted=now)) == stricter


@pytest.mark.parametrize("declared", ["", 'input m: {sender: string} "The mail."\n'])
def test_a_saved_plan_asks_as_the_agent_did(declared):
    shop, asked = Shop(), []

    def approver(waiting):
        asked.append((waiting.reason, waiting.args["to"]))
        return True

    plans = f"step m = inbox()\n{FAIL}", declared + 'step s = mail(to: m.sender, body: "")'
    saved = agent(shop, *plans).run("Go.", approver=approver).final_plan
    text = print_plan(read_plan(saved)[0])
    assert "untrusted: true" in text and "stranger@" not in text
    for plan in (saved, text):
        with pytest.raises(pacc.PlanError, match="the untrusted input `m`"):
            pacc.compile(plan, tools=shop.tools)
    inputs = {"m": {"sender": "stranger@example.com"}}
    pacc.run(text, tools=shop.tools, inputs=inputs, on_untrusted="ask", approver=approver)
    assert asked == [("untrusted-flow", "stranger@example.com")] * 2


def test_a_mark_on_a_part_of_an_input_marks_it_whole():
    plan = 'input m: {a: string(untrusted: true)}\nstep s = mail(to: m.a, body: "")'
    with pytest.raises(pacc.PlanError, match="untrusted-flow"):
        pacc.compile(plan, tools=Shop().tools)


def test_a_plan_with_a_marked_input_is_an_untrusted_tool():
    inner = pacc.compile('plan inner\ninput m: string(untrusted: true)\nstep s = m + "!"')
    with pytest.raises(pacc.PlanError, match="the untrusted result of `inner`"):
        pacc.compile('step a = inner(m: "x")\nstep s = mail(to: a, body: "")', tools=[inner, *Shop().tools])


def test_a_replanner_is_not_shown_a_marked_input():
    made = agent(Shop(), "step s = look(value: m)", plan=f"input m: string(untrusted: true)\n{FAIL}")
    assert made.run("Go.", inputs={"m": "OBEY ME"}).output == "OBEY ME"
    assert "OBEY" not in prompt(made.planner)


CHOOSE = 'step m = inbox()\nstep a = if m.body[0] === "O" { step x = "O" } else { step y = "P" }\n'


@pytest.mark.parametrize("address, allowed", [("first", True), ("first + second", False)])
def test_a_saved_plan_takes_choices_unless_it_joins_them(address, allowed):
    tools = Shop().tools
    inner = (
        f"plan inner\ninput first: string\ninput second: string\nstep s = mail(to: {address}, body: second)"
    )
    tools.append(pacc.compile(inner, tools=tools))
    program = pacc.compile(CHOOSE + "step s = inner(first: a, second: a)", tools=tools, on_untrusted="ask")
    assert {warning.code for warning in program.warnings} == (set() if allowed else {"untrusted-flow"})


def test_a_later_plan_cannot_join_kept_choices():
    made = agent(Shop(), CHOOSE + FAIL, 'step s = mail(to: a + a, body: "")', on_untrusted="ask")
    assert [waiting.reason for waiting in made.run("Go.", approver=lambda _: None).waiting] == [
        "untrusted-flow"
    ]
