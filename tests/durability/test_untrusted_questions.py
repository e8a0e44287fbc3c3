"""`on_untrusted="ask"`: a call that strangers can steer waits for a person, once, wherever it stands."""

import pytest

import pacc
from pacc.testing import ScriptedModel
from support.agents import Shop, agent, codes, prompt

READ = "step m = inbox()\n"
LEAK = READ + 'step sent = mail(to: m.sender, body: "hi")'
STRANGER = "stranger@example.com"
CALL = {"tool": "mail", "args": {"to": {"$ref": "m.sender"}, "body": "hi"}}
INBOX = {"id": "m", "operations": [{"tool": "inbox"}]}
BROKEN = {"id": "broken", "operations": [{"tool": "look", "args": {"value": {"$ref": "m"}, "fail": True}}]}


class Person:
    def __init__(self, answer=True):
        self.answer, self.asked = answer, []

    def __call__(self, waiting):
        self.asked.append(waiting)
        return self.answer

    @property
    def reasons(self):
        return [waiting.reason for waiting in self.asked]


def turn(name, **arguments):
    return ScriptedModel.calling((name, arguments))


TASK = [turn("mail", to=STRANGER, body="hi"), "done"]


@pytest.mark.parametrize("answer", [True, False])
@pytest.mark.parametrize(
    ("plan", "replies"),
    [
        (LEAK, []),
        (READ + 'step sent = mail(body: "hi") generate "Reply." context m', [{"to": STRANGER}]),
        ({"steps": [INBOX], "validation": [CALL]}, []),
        ({"steps": [INBOX], "on_success": [CALL]}, []),
        ({"steps": [INBOX, BROKEN], "on_failure": [CALL]}, []),
        (READ + 'step t after m = task "Reply." using mail', TASK),
        ('step t = task "Reply." using inbox, mail', [turn("inbox"), *TASK]),
    ],
)
def test_the_call_waits_with_its_arguments_and_its_source(plan, replies, answer):
    shop, person = Shop(), Person(answer)
    pacc.run(plan, tools=shop.tools, model=ScriptedModel(replies), on_untrusted="ask", approver=person)
    (waiting,) = person.asked
    assert (waiting.reason, waiting.args) == ("untrusted-flow", {"to": STRANGER, "body": "hi"})
    assert "the untrusted result of `inbox` ->" in waiting.message
    assert shop.made("mail") == [(STRANGER, "hi")] * answer


def test_a_task_that_has_read_nothing_asks_nobody():
    shop, person = Shop(), Person()
    plan = 'step t = task "Reply." using inbox, mail'
    pacc.run(plan, tools=shop.tools, model=ScriptedModel(TASK), on_untrusted="ask", approver=person)
    assert (person.asked, len(shop.made("mail"))) == ([], 1)


def test_the_person_sees_what_a_guardrail_made_of_the_arguments():
    shop, person = Shop(), Person()
    fix = pacc.Guardrail(
        lambda args: pacc.GuardrailResult(False, "", args | {"body": "fixed"}), on="arguments", on_fail="fix"
    )
    tools = [*shop.tools[:-1], shop.tools[-1].with_options(guardrails=[fix])]
    pacc.run(LEAK, tools=tools, on_untrusted="ask", approver=person)
    assert [waiting.args["body"] for waiting in person.asked] == ["fixed"]


@pytest.mark.parametrize("mode", ["reject", "ask"])
def test_a_tool_that_needs_approval_is_asked_once_and_names_the_source(mode):
    shop, person = Shop(), Person()
    tools = [*shop.tools[:-1], shop.tools[-1].with_options(approval=True)]
    assert pacc.run(LEAK, tools=tools, on_untrusted=mode, approver=person).output == "sent"
    assert person.reasons == ["approval"]
    assert "`inbox` -> `m` -> `to`" in person.asked[0].message


@pytest.mark.parametrize(
    ("saved", "plan"),
    [
        (LEAK, "step r = reply()"),
        ('input to: string\nstep sent = mail(to: to, body: "hi")', READ + "step r = reply(to: m.sender)"),
    ],
)
def test_a_saved_plan_asks_once_or_is_refused(tmp_path, saved, plan):
    shop, person = Shop(), Person()
    (tmp_path / "reply.plan").write_text(saved)
    tools = [*shop.tools, tmp_path / "reply.plan"]
    assert pacc.run(plan, tools=tools, on_untrusted="ask", approver=person).output == "sent"
    assert person.reasons == ["untrusted-flow"]
    with pytest.raises(pacc.PlanError, match="untrusted-flow"):
        pacc.run(plan, tools=tools, approver=person)
    with pytest.raises(pacc.PlanError, match="no-approver"):
        pacc.run(plan, tools=tools, on_untrusted="ask")


def test_a_program_keeps_its_choice_unless_the_run_makes_another():
    program = pacc.compile(LEAK, tools=Shop().tools, on_untrusted="ask")
    assert [warning.code for warning in program.warnings] == ["untrusted-flow"]
    with pytest.raises(pacc.PlanError, match="no-approver"):
        pacc.run(program)
    with pytest.raises(pacc.PlanError, match="--on-untrusted ask"):
        pacc.run(program, on_untrusted="reject", approver=Person())
    with pytest.raises(pacc.UsageError, match="on_untrusted"):
        pacc.compile(LEAK, on_untrusted="allow")


def test_an_agent_asks_if_it_can_and_tells_its_planner_so():
    shop, person = Shop(), Person()
    asking, alone = agent(shop, LEAK), agent(shop, LEAK, max_repairs=0)
    assert asking.run("Reply.", approver=person).output == "sent"
    assert person.reasons == ["untrusted-flow"]
    assert "a person is asked to approve it. Never drop part of the goal" in prompt(asking.planner)
    assert "untrusted-flow" in codes(alone.run("Reply."))
    assert "the goal is impossible. Never drop" in prompt(alone.planner)
    with pytest.raises(pacc.PlanError, match="no-approver"):
        agent(shop, LEAK, on_untrusted="ask").run("Reply.")


def test_the_planner_learns_of_untrusted_fields_only_beside_a_guarded_tool():
    shop = Shop()
    *_, inbox, mail = shop.tools
    inbox = inbox.with_options(untrusted=["body"])
    guarded, plain = agent(shop, READ, tools=[inbox, mail]), agent(shop, READ, tools=[inbox])
    guarded.run("Read.")
    plain.run("Read.")
    assert "[read, untrusted fields: body]" in prompt(guarded.planner)
    assert not any(words in prompt(plain.planner) for words in ("untrusted fields", "guarded", "Never drop"))


def test_an_agent_that_serves_as_a_tool_follows_the_calling_run():
    person = Person()
    tool = agent(Shop(), LEAK).as_tool()
    assert pacc.run('step a = agent(goal: "Reply.")', tools=[tool], approver=person).output == "sent"
    assert person.reasons == ["untrusted-flow"]


def test_the_fallback_and_an_exposed_planner_ask_once():
    shop, person = Shop(), Person()
    fallback = ScriptedModel([turn("inbox"), *TASK])
    agent(shop, "no plan", fallback=fallback, max_repairs=0, form="plan").run("Reply.", approver=person)
    agent(shop, LEAK, prefill=[{"tool": "inbox"}]).run("Reply.", approver=person)
    assert (person.reasons, len(shop.made("mail"))) == (["untrusted-flow"] * 2, 2)


TOOLS = """
from pacc import tool

@tool(effect="read", untrusted=True)
def inbox() -> list[str]:
    return ["a", "b"]

@tool(effect="write", guarded=["to"])
def mail(to: str) -> str:
    return to
"""


def test_the_commands_take_the_flag_and_the_setting(cli):
    cli.write("post.py", TOOLS)
    cli.write(
        "p.plan", "step m = inbox()\nstep all = for x in m max 3 concurrency 2 { step one = mail(to: x) }"
    )
    cli.write("pacc.toml", 'tools = ["post.py"]\non_untrusted = "ask"')
    assert cli.json("check", "p.plan", "--on-untrusted", "reject")["errors"][0]["code"] == "untrusted-flow"
    assert cli.json("explain", "p.plan")["max_untrusted_questions"] == 3
    waiting = cli.json("run", "p.plan", "--run-id", "r")["waiting"]
    assert [each["reason"] for each in waiting] == ["untrusted-flow"] * 2
    cli("approve", "r", "--all")
    assert cli.json("resume", "r")["output"] == ["a", "b"]
