"""Bounds, and the policy that is checked against them."""

import itertools
from collections import Counter

import pytest
from hypothesis import HealthCheck, Phase, given, settings

import pacc
from pacc.analysis.bounds import bounds_of
from pacc.analysis.explanation import explain_text
from pacc.analysis.policy import policy_faults
from pacc.runnable import RunnablePlan
from pacc.testing import ScriptedModel, plans, run_in_order, sample_reply, sample_tools
from support.properties import events_for
from support.views import TOOLS, as_tool, work_of

LOOP = "input xs: [integer]\nstep l = for x in xs"


@pytest.mark.parametrize(
    ("plan", "tools", "model_calls"),
    [
        ("step a = read()\nstep b = parallel [read(), write()]", {"read": 2, "write": 1}, 0),
        ("step a = flaky()", {"flaky": 3}, 0),
        (LOOP + " max 2 { step a = try write() undo flaky() }", {"write": 2, "flaky": 6}, 0),
        ('step a = write() undo judged()\nwait "e"\nsleep "1h"', {"write": 1, "judged": 3}, 6),
        (LOOP + " { step a = read() }", {"read": 1000}, 0),
        (LOOP + " max 7 { step r = repeat 5 { step a = flaky() } until true }", {"flaky": 105}, 0),
        ("step l = for x in [1, 2, 3] { step a = read() }", {"read": 3}, 0),
        ("step n = 1\nstep l = for x in [n, n] { step a = read() }", {"read": 2}, 0),
        ("step l = for x in [] { step a = read() }", {"read": 0}, 0),
        ("step c = if true { step a = parallel [read(), read()] } else { step b = read() }", {"read": 2}, 0),
        (
            "step a = write()\nvalidate read()\non_success write()\non_failure write()",
            {"write": 2, "read": 1},
            0,
        ),
        ('step a = generate "Hi."', {}, 2),
        ('step a = write() generate "Hi."', {"write": 1}, 2),
        ('step a = task "Go." using read, flaky', {"read": 64, "flaky": 192}, 8),
        # Three attempts at the guardrail, each with a judge that may be asked twice.
        ("step a = judged()", {"judged": 3}, 6),
        ('step a = judged() generate "Hi."', {"judged": 3}, 12),
    ],
)
def test_bounds(plan, tools, model_calls):
    bounds = bounds_of(work_of(plan))
    assert {name: tool.max_calls for name, tool in bounds.tools.items()} == tools
    assert bounds.max_model_calls == model_calls


def test_a_total_takes_one_branch():
    bounds = bounds_of(work_of("step c = if true { step a = read() } else { step b = write() }"))
    assert bounds.max_tool_calls == 1


def test_a_run_can_reach_its_bound():
    plan = 'step l = for x in [1, 2] { step a = try flaky()\nstep b = try generate "Hi." as integer }'
    bounds = bounds_of(work_of(plan))
    usage = run_in_order(plan, order=0, tools=TOOLS, model=ScriptedModel(lambda _: "no")).result.usage
    assert (usage.tool_calls, usage.model_calls) == (bounds.max_tool_calls, bounds.max_model_calls) == (6, 4)


def test_a_plan_that_serves_as_a_tool_is_multiplied_through():
    inner = as_tool("inner", 'step l = for x in [1, 2, 3] { step w = write() }\nstep g = generate "Hi."')
    work = work_of("step l = for x in [1, 2] { step a = inner() }", inner)
    bounds = bounds_of(work)
    assert {name: tool.max_calls for name, tool in bounds.tools.items()} == {"inner": 2, "write": 6}
    assert (bounds.max_tool_calls, bounds.max_model_calls) == (6, 4)
    assert "`write` in `l.a.l.w` (line 1), at most 6 calls" in explain_text(work)


def test_plans_that_share_plans_are_counted_once():
    inner = as_tool("p0", "step a = write()")
    for level in range(1, 40):
        inner = as_tool(f"p{level}", f"step a = parallel [p{level - 1}(), p{level - 1}()]", inner)
    (fault,) = policy_faults(work_of("step a = p39()", inner), {"write": 1}, None)
    assert f"{2**39:,} times" in fault.message


def test_an_agent_has_no_bound():
    agent = pacc.Agent("helper", tools=TOOLS, model=ScriptedModel([])).as_tool()
    work = work_of('step a = helper(goal: "Go.")', agent)
    bounds = bounds_of(work)
    assert bounds.tools["helper"].max_calls == 1
    assert bounds.tools["write"].max_calls is bounds.max_model_calls is None
    assert "limited only by the run's budget" in explain_text(work)
    (fault,) = policy_faults(work, {"write": 10**9}, None)
    assert (fault.step, fault.message[:21]) == ("a", "`helper` is an agent,")


@pytest.mark.parametrize(
    ("plan", "max_calls", "max_model_calls", "line", "advice"),
    [
        (LOOP + " {\nstep w = write() }", {"write": 50}, None, 3, "Lower the `max` of `l` to 50."),
        (LOOP + " {\nstep w = flaky() }\nstep v = flaky()", {"flaky": 50}, None, 3, "`max` of `l` to 15."),
        ("step r = repeat 9 { step w = write() } until true", {"write": 4}, None, 1, "rounds of `r` to 4."),
        ("step a = read()\nstep b = flaky()", {"flaky": 2}, None, 2, "Lower the tool's `retries`."),
        ("step a = write()\nstep b = write()", {"write": 1}, None, 1, "It has 2 such calls"),
        (
            "step a = read()\non_failure write()",
            {"write": 0},
            None,
            2,
            "Do without the call in `on_failure[0]`",
        ),
        ('step a = task "Go." using write', {"write": 5}, None, 1, "Write the task as plain steps"),
        (LOOP + ' { step g = generate "Hi." }', {}, 10, 2, "Lower the `max` of `l` to 5."),
    ],
)
def test_a_policy_says_what_to_lower(plan, max_calls, max_model_calls, line, advice):
    (fault,) = policy_faults(work_of(plan), max_calls, max_model_calls)
    assert (fault.code, fault.line) == ("policy", line)
    assert advice in fault.message


def test_a_plan_at_its_limit_passes():
    assert policy_faults(work_of(LOOP + " max 50 { step w = write() }"), {"write": 50, "other": 0}, 0) == []


def _troubled_tools():
    """The sample tools, with retries and guardrails that ask for more."""
    turns = itertools.count()
    again = pacc.Guardrail(
        lambda _: next(turns) % 3 == 2, name="again", on="result", on_fail="retry", retries=2
    )
    judge = pacc.ModelGuardrail("Be kind.", on="arguments", on_fail="retry")
    changes = {"halve": {"retries": 2}, "lookup": {"guardrails": [again]}, "shout": {"guardrails": [judge]}}
    return [
        getattr(sample_tools, name).with_options(**changes.get(name, {})) for name in sample_tools.__all__
    ]


@settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(plans(tasks=True, undos=True, waits=True, max_steps=4))
def test_no_run_exceeds_its_bounds(plan):
    program = pacc.compile(plan, tools=_troubled_tools())
    work = RunnablePlan(pacc.program.parts_of(program)[0].ir)
    bounds = bounds_of(work)
    trace = run_in_order(program, order=0, model=ScriptedModel(sample_reply), events=events_for(plan))
    for tool, count in Counter(call.tool for call in trace.calls if call.tool).items():
        assert count <= bounds.tools[tool].max_calls
    assert trace.result.usage.tool_calls <= bounds.max_tool_calls
    assert trace.result.usage.model_calls <= bounds.max_model_calls
    assert explain_text(work, program.plan)


def test_a_policy_counts_undos():
    (fault,) = policy_faults(work_of("step a = write()\n  undo pay(amount: 1)"), {"pay": 0}, None)
    assert (fault.step, fault.line) == ("a", 2)
    assert "Do without the call in `a`" in fault.message


def test_edited_arguments_may_be_judged_again():
    guardrail = pacc.ModelGuardrail("Be fair.", on="arguments", on_fail="human")

    @pacc.tool(approval=True, editable=["cents"], guardrails=[guardrail])
    def refund(cents: int) -> None: ...

    work = work_of("step a = refund(cents: 1)\nstep b = write(value: 2)", refund)
    assert bounds_of(work).max_model_calls > 2
    text = explain_text(work)
    assert text.count("a call may wait for a person") == 2
    assert "every call waits for a person, who may change `cents`." in text
    assert "cents = 1" in text
    assert "value = 2" in text
