"""How often the planner's first prompt holds every tool that a question of BFCL needs. It calls no model."""

import json
import zipfile
from collections import Counter

from pacc.agent.shortlist import BUDGET, within_budget
from pacc.agent.tool_search import ToolIndex
from pacc_runtime.tools.spec import ToolSpec

SETS = (
    "simple_python",
    "multiple",
    "parallel",
    "parallel_multiple",
    "live_simple",
    "live_multiple",
    "live_parallel",
    "live_parallel_multiple",
)
TYPES = {"dict": "object", "float": "number", "tuple": "array"}


def as_json_schema(part):
    """BFCL names its types as Python does."""
    if not isinstance(part, dict):
        return part
    schema = {key: as_json_schema(value) for key, value in part.items() if (key, value) != ("type", "any")}
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = TYPES.get(kind, kind)
    return schema


def read_bfcl(wheel):
    """One catalogue of all questions' tools, in which a name keeps its first definition, and the questions."""
    tools, questions = {}, []
    with zipfile.ZipFile(wheel) as archive:
        for name in SETS:
            rows, answers = (
                map(json.loads, archive.read(f"bfcl_eval/data/{folder}BFCL_v4_{name}.json").splitlines())
                for folder in ("", "possible_answer/")
            )
            for number, (row, answer) in enumerate(zip(rows, answers, strict=True)):
                for tool in row["function"]:
                    schema = as_json_schema(tool["parameters"])
                    spec = ToolSpec(name=tool["name"], description=tool["description"], input_schema=schema)
                    tools.setdefault(spec.name, spec)
                goal = "\n".join(turn["content"] for turn in row["question"][0] if turn["role"] == "user")
                needed = {tool for call in answer["ground_truth"] for tool in call}
                questions.append((name, number, goal, needed))
    return tools, questions


def report(wheel, *, tuning, limit):
    """Every fifth question is for tuning, and the others are held out."""
    try:
        tools, questions = read_bfcl(wheel)
    except (zipfile.BadZipFile, KeyError) as error:
        raise SystemExit(f"{wheel} is not the wheel of bfcl-eval 2026.3.23: {error}") from None
    questions = [each for each in questions if (each[1] % 5 == 0) == tuning][:limit]
    index = ToolIndex(tools.values())
    asked, held, shown = Counter(), Counter(), Counter()
    for name, _, goal, needed in questions:
        chosen = within_budget(tools, dict.fromkeys([*index.search(goal), *tools]), BUDGET)
        for row in (name, "all"):
            asked[row] += 1
            held[row] += needed <= set(chosen)
            shown[row] += len(chosen)
    print(f"{len(tools):,} tools\n\n| set | questions | every tool shown | tools shown |\n|---|---|---|---|")
    for row in filter(asked.get, (*SETS, "all")):
        print(f"| {row} | {asked[row]:,} | {held[row] / asked[row]:.1%} | {shown[row] / asked[row]:.0f} |")
