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
