import re

import pytest

import pacc
from pacc.testing import ScriptedModel
from support.agents import FAIL, agent, codes

FAN_OUT = 'step all = for n in [1, 2] { step one = clerk(goal: t"Refund order {{ n }}.") }'


def plan_refund(request):
    order = re.search(r"Refund order (\d)", request.messages[1]["content"])[1]
    return f"step pay = refund(order: {order}, amount: 5)"


def clerk(tools, script=plan_refund):
    return pacc.Agent("clerk", tools=tools, model=ScriptedModel(script), verify="off").as_tool()


def test_a_plan_fans_out_over_an_agent_within_one_budget(shop):
    result = pacc.run(FAN_OUT, tools=[clerk(shop.tools)])
    assert (result.output, result.usage.model_calls, result.usage.tool_calls) == (
        ["receipt-1", "receipt-2"],
        2,
        2,
    )
    assert codes(pacc.run(FAN_OUT, tools=[clerk(shop.tools)], max_model_calls=1)) == ["budget"]


def test_its_approvals_wait_in_the_parents_journal(shop, tmp_path):
    tools, journal = [clerk([shop.tools[0].with_options(approval=True)])], tmp_path / "j.db"
    result = pacc.run(FAN_OUT, tools=tools, journal=journal, run_id="r")
    while result.status == "waiting":
        pacc.approve("r", result.waiting[0].call, journal=journal)
        result = pacc.resume("r", tools=tools, journal=journal)
    assert (shop.made("refund"), result.usage.model_calls) == ([(1, 5), (2, 5)], 2)
    assert pacc.replay("r", journal=journal) == result


def test_its_generate_steps_use_its_own_model(shop):
    tool = clerk(shop.tools, ['step g = generate "Greet."', "Hello."])
    assert (
        pacc.run('step a = clerk(goal: "Greet.")', tools=[tool], model=ScriptedModel([])).output == "Hello."
    )


def test_the_parent_cannot_reach_its_tools_or_steer_its_guarded_ones(shop):
    with pytest.raises(pacc.PlanError, match="unknown-tool"):
        pacc.compile("step a = refund(order: 1, amount: 1)", tools=[clerk(shop.tools)])
    with pytest.raises(pacc.PlanError, match="untrusted-flow"):
        pacc.compile("step m = inbox()\nstep a = clerk(goal: m.body)", tools=[clerk(shop.tools), *shop.tools])


def test_an_outer_replan_does_not_repeat_an_inner_agents_write(shop):
    ask = 'step a = clerk(goal: "Refund order 1.")'
    result = agent(shop, f"{ask}\n{FAIL}", ask, tools=[clerk(shop.tools[:1]), *shop.tools]).run("Go.")
    assert (result.output, shop.made("refund")) == ("receipt-1", [(1, 5)])


@pytest.mark.parametrize("goal, posts", [("Tell Ada.", 1), ("Tell Ada more.", 2)])
def test_an_inner_agent_that_rewords_its_write_for_the_same_goal_waits(shop, goal, posts):
    inner = clerk(shop.tools[:2], [f'step p = post(to: "ada", body: "{body}")' for body in ("Hi", "Hello")])
    plans = f'step a = clerk(goal: "Tell Ada.")\n{FAIL}', f'step a = clerk(goal: "{goal}")'
    result = agent(shop, *plans, tools=[inner, *shop.tools]).run("Go.")
    assert (len(shop.calls), [waiting.reason for waiting in result.waiting]) == (
        posts,
        ["repeat"] * (2 - posts),
    )


def test_equal_clean_ups_by_an_inner_agent_run_once(shop):
    inner = clerk(shop.tools[:5], ['step a = look(value: "undone")\nstep l = label(text: a)'])
    plans = [f'{FAIL}\noutput {n}\non_failure clerk(goal: "Undo.")' for n in (1, 2)]
    result = agent(shop, *plans, tools=[inner, *shop.tools], max_replans=1).run("Go.")
    assert (codes(result), shop.calls) == (["tool-failed"], [("label", "undone")])


def test_an_exposed_planner_needs_approval_for_a_guarded_goal(shop):
    inner = clerk(shop.tools[:1]).with_options(guarded=["goal"])
    made = agent(
        shop, 'step a = clerk(goal: "Refund order 1.")', tools=[inner, *shop.tools], prefill=pacc.Op("inbox")
    )
    assert ([waiting.tool for waiting in made.run("Go.").waiting], shop.calls) == (["clerk"], [])
