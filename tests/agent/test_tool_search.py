import json

import pytest

import pacc
from pacc.agent import shortlist
from pacc.agent.planner import plan_schema
from pacc.agent.tool_search import ToolIndex
from pacc.testing import ScriptedModel
from pacc.toolsources.loader import load_tools
from pacc_runtime.schemas import schema_faults
from pacc_runtime.tools.spec import ToolSpec
from support.agents import Shop, agent, codes, prompt

GOAL = "When is high water?"
LUNAR = {"find_tools": "lunar"}


@pacc.tool(effect="read")
async def blank() -> str:
    return "done"


def named(name, description, **options):
    return blank.with_options(name=name, description=description, **options)


TOOLS = [named(f"report{n}", "Sales figures. " * 6) for n in range(12)]
TOOLS += [named("tides", "High and low water. " * 4), named("moon", "Lunar fullness. " * 6)]
LAUNCH = named("launch", "Sets sail. " * 9, approval=True)


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setattr(shortlist, "BUDGET", 500)


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("listing invoice", ["billing.listInvoices"]),
        ("github", ["GitHub_star"]),
        ("celsius", ["weather"]),
        ("明天的天气怎么样", ["weather"]),
        ('name: NOT "star* NEAR( \x00 \ud800', ["GitHub_star"]),
        ("the ... of", []),
    ],
)
def test_search_takes_any_text_as_words(words, found):
    unit = {"properties": {"unit": {"enum": ["celsius"]}}}
    weather = ToolSpec(name="weather", description="查询天气", input_schema=unit)
    index = ToolIndex([ToolSpec(name="billing.listInvoices"), ToolSpec(name="GitHub_star"), weather])
    assert index.search(words) == found


def test_a_search_adds_tools_and_is_no_repair():
    made = agent(Shop(), LUNAR, "step a = moon()", tools=TOOLS, max_repairs=0, form="plan")
    assert made.run(GOAL).output == "done"
    first, second = prompt(made.planner, 0), prompt(made.planner, 1)
    assert ("tides(" in first, "find_tools" in first, "moon" in first) == (True, True, False)
    assert "tides(" in second
    assert "moon(" in second


def test_searches_are_bounded():
    made = agent(Shop(), *[LUNAR] * 9, tools=TOOLS, max_repairs=0, form="plan")
    assert codes(made.run(GOAL)) == ["no-valid-plan", "no-plan"]
    assert len(made.planner.requests) == 4
    assert "find_tools" not in prompt(made.planner)


def test_a_small_catalogue_has_no_search():
    made = agent(Shop(), "step a = moon()", tools=TOOLS[-2:])
    made.run(GOAL)
    assert "find_tools" not in prompt(made.planner)


def test_the_schema_and_the_fallback_have_the_same_tools_and_those_that_a_plan_called():
    fallback = ScriptedModel(["Noon."])
    replies = {"steps": [LUNAR]}, "step a = report11()\nrequire false"
    made = agent(Shop(), *replies, tools=TOOLS, form="constrained", fallback=fallback, max_replans=0)
    assert made.run(GOAL).output == "Noon."
    first, second = (json.dumps(request.schema) for request in made.planner.requests)
    assert ("find_tools" in first, "moon" in first, "moon" in second) == (True, False, True)
    assert "report11" not in second
    offered = {tool["name"] for tool in fallback.requests[0].tools}
    assert offered == {"report0", "report1", "report11", "tides", "moon"}


def test_a_resume_does_not_rank_again_and_a_later_run_is_shown_what_worked(tmp_path, monkeypatch):
    journal = tmp_path / "journal"
    made = agent(Shop(), LUNAR, "step a = launch()", "step a = tides()", tools=[*TOOLS, LAUNCH])
    (waiting,) = made.run(GOAL, journal=journal, run_id="r").waiting
    assert "launch" not in prompt(made.planner)
    monkeypatch.setattr(ToolIndex, "search", lambda self, text: ["report9"])
    pacc.approve("r", waiting.call, journal=journal)
    assert made.resume("r", journal=journal).output == "done"
    made.run(GOAL, journal=journal)
    assert "- launch(" in prompt(made.planner)


def test_a_long_schema_shares_the_spelling_of_its_calls():
    schema = plan_schema(load_tools(["files", "data", "math", "text"]).specs, [], can_generate=True)
    assert "calls" in schema["$defs"]
    assert len(json.dumps(schema, separators=(",", ":"))) < 40_000

    def reads(name, path):
        return {"id": name, "operations": [{"tool": "read_file", "args": {"path": path}}]}

    assert not schema_faults(schema, {"steps": [reads("s1", "a"), reads("s2", {"$ref": "s1"})]})
    assert schema_faults(schema, {"steps": [reads("s1", {"$ref": "s1"})]})
