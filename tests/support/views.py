"""Tools and runs for the tests of explanations, graphs, reports and progress."""

import json

import pacc
from pacc.runnable import RunnablePlan
from pacc.testing import ScriptedModel
from pacc.toolsources.catalogue import nested_in, parts_of, runnable_tool
from pacc_runtime.tools.spec import ToolSpec

# It means something in HTML, in Mermaid, in DOT, in a template, and to a terminal.
AWKWARD = '</script><img src=x onerror=alert(1)> "]; a --> b \\N `**x**` &lt; #quot; $data \x1b[31m\x9b\nend'


@pacc.tool(effect="read")
def read(value: object = None) -> object:
    return value


@pacc.tool(effect="write")
def write(to: str = "", value: object = None) -> object:
    return value


@pacc.tool(effect="read", retries=2)
def flaky(reason: str = "It is down.") -> int:
    raise pacc.ToolError(reason)


@pacc.tool(effect="write", approval=True)
def pay(amount: int) -> int:
    return amount


@pacc.tool(
    effect="read", guardrails=[pacc.ModelGuardrail("Be kind.", on="result", on_fail="retry", retries=2)]
)
def judged(text: str = "") -> str:
    return text


TOOLS = [read, write, flaky, pay, judged]
__all__ = ["flaky", "judged", "pay", "read", "write"]


def work_of(plan, *more_tools):
    compiled, catalogue = parts_of(pacc.compile(plan, tools=[*TOOLS, *more_tools]))
    return RunnablePlan(compiled.ir, nested_in(catalogue, compiled.ir.tools))


def as_tool(name, plan, *more_tools):
    compiled, catalogue = parts_of(pacc.compile(plan, tools=[*TOOLS, *more_tools]))
    work = RunnablePlan(compiled.ir, nested_in(catalogue, compiled.ir.tools))
    return runnable_tool(ToolSpec(name=name), work, catalogue)


def step(name, tool, **arguments):
    return {"id": name, "operations": [{"tool": tool, "args": arguments}]}


def awkward_plan():
    """AWKWARD stands in its name, an id, a condition, an argument, a result and an error."""
    branch = {
        "id": "end",
        "if": f"{json.dumps(AWKWARD)} !== ''",
        "then": [step("graph", "read", value=AWKWARD)],
    }
    failing = step("node", "flaky", reason=AWKWARD)
    return {"name": AWKWARD, "steps": [step(AWKWARD, "write", to=AWKWARD, value=AWKWARD), branch, failing]}


def run_an_agent_that_replans(journal, run_id):
    """Its first plan is failed by the verifier, and its second passed."""
    plans = [
        {"steps": [step("a", "read", value=1), step("b", "read", value=text)]} for text in ("draft", "final")
    ]
    verdicts = [
        {"is_valid": False, "score": 0.2, "issues": ["It is only a draft."], "reasoning": AWKWARD},
        {"is_valid": True, "score": 0.9, "reasoning": "It is final."},
    ]
    model = ScriptedModel([plans[0], verdicts[0], plans[1], verdicts[1]])
    return pacc.Agent(tools=TOOLS, model=model).run("Finish the text.", journal=journal, run_id=run_id)
