"""What pacc's own functions take of Conductor's: a plan for each run, and its references."""

import asyncio

import pytest

import pacc
from pacc.testing import ScriptedModel

echo = pacc.tool(name="echo", effect="read")(lambda text: text)


def test_a_runs_plan_takes_the_place_of_the_agents_for_that_run_alone():
    agent = pacc.Agent(tools=[echo], plan='step a = echo(text: "own")', verify="off", max_replans=0)
    plan = "input word: string\nstep a = echo(text: word)"
    assert agent.run("Go.", plan=plan, inputs={"word": "hi"}).output == "hi"
    assert asyncio.run(agent.run_async("Go.", plan=pacc.compile("step a = 2"))).output == 2
    assert agent.run("Go.").output == "own"
    with pytest.raises(pacc.PlanError) as rejection:
        agent.run("Go.", plan="step a = 1\nstep b = ecco()")
    assert rejection.value.diagnostics[0].line == 2


def test_a_runs_plan_that_fails_is_replanned():
    agent = pacc.Agent(tools=[echo], model=ScriptedModel(["step b = 2"]), verify="off")
    assert agent.run("Go.", plan='step a = JSON.parse("{")').output == 2


@pytest.mark.parametrize(
    ("text", "ours"),
    [
        ("${s_look_up_0.output.result}", '"look_up"'),
        ("See ${t_look_up_12.output.result.rows[0].id}.", '"look_up.rows[0].id"'),
        ("${s_look_up_1.output.content[0].parsed.result}", "`look_up[0]`"),
        ("${parallel_agg_look_up_5.output.result}", '"look_up"'),
        ("${look_up.output.results}", '"look_up.results"'),
        ("${other.output}", '"STEP"'),
        ("${workflow.input.topic}", '"topic"'),
        ("${HOME} ${a.outputs} ${a.input}", None),
        ({"$literal": "${s_look_up_0.output}"}, None),
    ],
)
def test_a_task_reference_gets_a_warning_with_our_spelling(text, ours):
    steps = [{"id": "look_up", "value": 1}, {"operations": [{"tool": "echo", "args": {"text": text}}]}]
    warnings = pacc.compile({"steps": steps}, tools=[echo]).warnings
    found = [each.message for each in warnings if each.code == "looks-like-reference"]
    assert [ours in message for message in found] == ([True] if ours else [])
