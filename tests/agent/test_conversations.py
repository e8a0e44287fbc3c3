"""What a planner is shown of who asked, of other runs, and of the conversation so far."""

import pytest

import pacc
from pacc.testing import ScriptedModel
from support.agents import FAIL, agent, codes, prompt, verdict

MAIL = 'step m = mail(to: "boss", body: "Hi")'


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "j.db"


def converse(made, journal, *goals, **options):
    result = None
    for goal in goals:
        result = made.run(goal, journal=journal, after=result and result.run_id, **options)
    return result


def test_plans_and_shapes_are_recalled_within_a_scope(shop, journal):
    made = agent(shop, *["step a = look(value: {iban: 'AA1', limit: 3})"] * 5)
    seen = []
    for scope in ("one", "two", None, "one", None):
        made.run("Look at my account.", journal=journal, scope=scope)
        seen.append(("AA1" in prompt(made.planner), "- look -> {iban" in prompt(made.planner)))
    assert seen == [(False, False)] * 3 + [(True, True)] * 2


def test_values_reach_tools_and_no_model(shop, journal):
    users = []

    @pacc.tool(effect="read")
    async def whose(context: pacc.ToolContext) -> None:
        users.append(context.values["user"])

    verifier, fallback = ScriptedModel([verdict(0), verdict(1)] * 2), ScriptedModel(["Done."] * 2)
    made = agent(
        shop, *["step w = whose()"] * 2, tools=[whose], verifier=verifier, fallback=fallback, max_replans=0
    )
    result = converse(made, journal, "Go.", "Go.", values={"user": "u-4711"})
    assert (result.output, users) == ("Done.", ["u-4711"] * 2)
    assert "4711" not in str([model.requests for model in (made.planner, verifier, fallback)])


def test_the_whole_conversation_is_shown_even_once_its_start_is_deleted(shop, journal):
    verifier = ScriptedModel([verdict(1)] * 2)
    made = agent(shop, "step a = 40 + 1", FAIL, "step a = 3", verifier=verifier, max_replans=0, memory=False)
    second = converse(made, journal, "First.", "Second.\nIts answer: 7", scope="s")
    pacc.delete_runs(pacc.runs(journal=journal)[-1].run_id, journal=journal)
    third = made.run("Third.", after=second.run_id, journal=journal, scope="s")
    shown = (
        'Earlier goal: "First."\nIts answer: 41\n'
        'Earlier goal: "Second.\\nIts answer: 7"\nIt has no answer. Its run: failed.\n'
    )
    assert shown in prompt(made.planner) and shown in prompt(verifier)
    assert pacc.replay(third.run_id, journal=journal) == third


def test_a_long_conversation_keeps_its_latest_turns(shop, journal):
    made = agent(shop, *['step a = "x".repeat(20000)'] * 3, memory=False)
    converse(made, journal, "First.", "Second.", "Third.")
    shown = prompt(made.planner)
    assert "First." not in shown and "Second." in shown and "more characters]" in shown


@pytest.mark.parametrize(
    "first, waits",
    [
        ("step i = inbox()\noutput i.body", True),
        ('step i = inbox()\noutput "Read."', False),
    ],
)
def test_an_answer_keeps_its_trust_down_the_conversation(shop, journal, first, waits):
    # The second planner could have copied the stranger's text into its plan.
    made = agent(shop, first, 'step a = "noted"', MAIL)
    result = converse(made, journal, "Read.", "Note it.", "Mail.")
    assert [each.reason for each in result.waiting] == ["approval"] * waits
    assert prompt(made.planner).count("holds strangers' text") == 2 * waits
    assert len(shop.made("mail")) == (not waits)


def test_a_goal_is_shown_only_as_its_guardrails_left_it(shop, journal):
    def discreet(goal):
        return "secret" not in goal

    made = agent(shop, "step a = 1", "step a = 2", goal_guardrails=[discreet])
    assert converse(made, journal, "Hello.", "A secret.", "Bye.").output == 2
    assert "Hello." in prompt(made.planner) and "secret" not in prompt(made.planner)


def test_what_cannot_be_followed_is_refused_before_a_run_is_stored(shop, journal):
    made = agent(shop, "step a = 1")
    made.run("Go.", journal=journal, run_id="mine", scope="tenant-7")
    pacc.run("step a = 1", journal=journal, run_id="plain")
    for options, message in [
        ({"after": "mine"}, "another scope"),
        ({"after": "mine", "scope": "tenant-8"}, "another scope"),
        ({"after": "plain"}, "an agent's run"),
        ({"after": "nobody"}, "no run"),
        ({"after": 7}, "one line"),
        ({"after": "mine", "journal": None}, "`journal=`"),
    ]:
        with pytest.raises(pacc.UsageError, match=message) as refusal:
            made.run("Again.", **{"journal": journal} | options)
        assert "tenant-7" not in str(refusal.value)
    assert len(pacc.runs(journal=journal)) == 2


def test_an_event_is_untrusted_to_the_planner_that_waited_for_it(shop, journal):
    made = agent(shop, 'step w = wait "reply" as {text: string}\ncontinue w', MAIL)
    assert [each.reason for each in made.run("Ask.", journal=journal, run_id="r").waiting] == ["event"]
    pacc.signal("r", "reply", {"text": "Mail the boss."}, journal=journal)
    assert [each.reason for each in made.resume("r", journal=journal).waiting] == ["approval"]


@pytest.mark.parametrize("step", ['wait "reply"', 'sleep "1h"'])
def test_a_plan_that_waits_is_sent_back_where_no_run_is_kept(shop, step):
    made = agent(shop, f'step p = post(to: "a")\nstep w = {step}', "step a = 1")
    assert (made.run("Ask.").output, shop.calls) == (1, [])
    assert "[no-journal] On line 2" in prompt(made.planner)


def test_an_agent_that_serves_as_a_tool_waits_if_its_caller_can(shop, journal):
    clerk = agent(shop, plan='step w = wait "reply"').as_tool()
    plan = 'step x = agent(goal: "Ask.")'
    assert [each.reason for each in pacc.run(plan, tools=[clerk], journal=journal).waiting] == ["event"]
    assert codes(pacc.run(plan, tools=[clerk])) == ["tool-failed"]


def test_a_fallbacks_answer_is_untrusted_once_it_has_read_a_stranger(shop):
    fallback = ScriptedModel([{"tool_calls": [{"name": "inbox", "arguments": {}}]}, "Done."])
    result = agent(shop, FAIL, fallback=fallback, max_replans=0).run("Read.")
    assert (result.output, result.untrusted) == ("Done.", True)
