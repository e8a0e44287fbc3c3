"""Plans that end with `continue`."""

import pytest

import pacc
from pacc.testing import ScriptedModel
from support.agents import FAIL, agent, codes, prompt, verdict

LOOK = 'step a = look(value: {sky: "sleet"})\ncontinue a'
POST = 'step p = post(to: "ann")\n'


def statuses(result):
    return [plan.status for plan in result.plans]


def test_a_round_is_no_replan_and_is_not_verified(shop):
    verifier, events = ScriptedModel([verdict(1)]), []
    first = f"step later = look(value: 2)\n{LOOK}"
    made = agent(shop, first, "output [a.sky, later]", verifier=verifier, max_replans=0)
    result = made.run("Go.", on_event=events.append)
    assert (result.output, result.warnings) == (["sleet", 2], ())
    assert (statuses(result), len(result.verdicts)) == (["continued", "completed"], 1)
    assert [each.continued for each in events if isinstance(each, pacc.events.PlanAdopted)] == [False, True]
    assert pacc.run(result.final_plan, tools=[]).output == ["sleet", 2]


def test_the_last_round_is_told_so_and_a_plan_past_it_does_not_run(shop):
    made = agent(shop, LOOK, LOOK, *[f"{POST}continue p"] * 2, max_rounds=2, max_repairs=0)
    result = made.run("Go.")
    assert (codes(result), result.warnings, shop.calls) == (["out-of-rounds"], (), [])
    assert ["last round" in prompt(made.planner, index) for index in range(3)] == [False, False, True]


@pytest.mark.parametrize(
    ("form", "shown"), [("auto", 'step a = look(value: {sky: "sleet"})'), ("json", '{"steps":')]
)
def test_the_last_plan_is_shown_in_the_form_that_is_asked_for(shop, form, shown):
    made = agent(shop, LOOK, "output a.sky", form=form)
    assert made.run("Go.").output == "sleet"
    assert f"The last plan was:\n{shown}" in prompt(made.planner)


def test_a_large_value_is_cut_with_a_note(shop):
    made = agent(shop, 'step a = "x".repeat(50000)\ncontinue [a]', "Now:\n```plan\noutput a.length\n```")
    assert made.run("Go.").output == 50_000
    assert "cut short" in prompt(made.planner) and len(prompt(made.planner)) < 30_000


def test_no_write_repeats_in_a_later_round_or_its_replan(shop):
    result = agent(shop, f"{POST}continue p", POST + FAIL, POST, max_replans=1).run("Go.")
    assert (statuses(result), len(shop.made("post"))) == (["continued", "failed", "completed"], 1)


@pytest.mark.parametrize(("shown", "status"), [("m.body", "waiting"), ("1", "completed")])
def test_a_planner_that_is_shown_untrusted_text_has_read_it(shop, shown, status):
    made = agent(shop, f"step m = inbox()\ncontinue {shown}", 'step s = mail(to: "me", body: "hi")')
    result = made.run("Go.")
    assert result.status == status
    assert ("OBEY ME" in prompt(made.planner)) == result.plans[1].untrusted == (status == "waiting")


@pytest.mark.parametrize(("last", "posts"), [("step a = 2", ["sleet"]), (FAIL, ["undo"])])
def test_a_rounds_actions_wait_for_the_end_and_read_its_own_values(shop, last, posts):
    first = f'{LOOK}\non_success post(to: a.sky)\non_failure post(to: "undo")'
    agent(shop, first, last, max_replans=0).run("Go.")
    assert [to for to, _ in shop.made("post")] == posts


def test_a_rounds_action_does_not_repeat_a_later_write(shop):
    agent(shop, f'{LOOK}\non_success post(to: "ann")', POST).run("Go.")
    assert len(shop.made("post")) == 1


def test_the_users_validations_bind_only_what_finishes_the_work(shop):
    users = f"{LOOK}\nvalidate inspect() expect $ > 1"
    result = agent(shop, LOOK, POST, plan=users, max_replans=0).run("Go.")
    assert (result.status, [call[0] for call in shop.calls]) == ("completed", ["post", "inspect"])
    shop.calls.clear()
    made = agent(shop, "step x = nope()", "No.", plan=users, max_repairs=0, fallback=ScriptedModel(["Done."]))
    assert codes(made.run("Go."))[-1] == "validation-failed"


def test_a_dry_run_stops_at_the_first_plan(shop):
    result = agent(shop, LOOK, dry_run=True).run("Go.")
    assert (statuses(result), result.output["continue"]) == (["planned"], {"$ref": "a"})


def test_a_later_goal_recalls_the_round_that_began_a_success(shop, tmp_path):
    made = agent(shop, LOOK, 'output "it was " + a.sky', "step b = 1")
    for _ in range(2):
        made.run("Tell the sky.", journal=tmp_path / "runs.db")
    assert "sleet" in prompt(made.planner) and "it was" not in prompt(made.planner)


def test_outside_an_agent_it_means_output():
    assert pacc.run("step continue = 1\nstep collect = 2\ncontinue continue + collect", tools=[]).output == 3
    assert pacc.run("step a = 1\ncontinue null", tools=[]).output is None
    assert pacc.run(pacc.Plan([pacc.Step("a", value=1)], continue_=[pacc.Ref("a")]), tools=[]).output == [1]
    with pytest.raises(pacc.PlanError, match="not with both"):
        pacc.compile("step a = 1\noutput a\ncontinue a", tools=[])
    with pytest.raises(pacc.PlanError, match="ends the plan"):
        pacc.compile("step a = 1\ncontinue a\nstep b = 2", tools=[])
