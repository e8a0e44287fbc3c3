"""A Program that is given tools again."""

from typing import Literal

import pytest

import pacc

PLAN = "step a = pick(x: 1)"


def pick(x: Literal[1]) -> int:
    return x


@pytest.mark.parametrize("tools", [[pick], [pacc.tool(pick)], [pick, "math"]])
def test_the_same_tools_do_not_compile_it_again(tools, monkeypatch):
    program = pacc.compile(PLAN, tools=tools)
    monkeypatch.delattr("pacc.program.compile_read")
    assert pacc.run(program, tools=list(tools)).output == 1


def test_a_function_with_the_same_signature_is_the_one_that_runs(monkeypatch):
    def other(x: Literal[1]) -> int:
        return 7

    program = pacc.compile(PLAN, tools=[pick])
    monkeypatch.delattr("pacc.program.compile_read")
    assert pacc.run(program, tools=[pacc.tool(name="pick")(other)]).output == 7
    assert pacc.run(program).output == 1


def test_other_schemas_or_options_are_checked():
    def other(x: Literal[True]) -> int:
        return 7

    program = pacc.compile(PLAN, tools=[pick])
    for tools in ([pacc.tool(name="pick")(other)], [pacc.tool(approval=True)(pick)], []):
        with pytest.raises(pacc.PlanError):
            pacc.run(program, tools=tools)
