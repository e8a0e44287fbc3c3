import json
import random
import re
import subprocess
import sys
from types import SimpleNamespace
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pacc
from pacc.testing import arguments_for, json_values, plans, values_of
from pacc.testing.random_plans import PlanMaker
from pacc_runtime.schemas import normalise_schema, schema_faults
from pacc_runtime.tools.results import to_result
from support.properties import TOOLS, examples

TREE = {
    "type": "object",
    "properties": {"left": {"$ref": "#"}, "children": {"type": "array", "items": {"$ref": "#"}}},
    "required": ["children"],
}
SCHEMAS = [
    {"type": "integer", "exclusiveMinimum": 2, "maximum": 30, "multipleOf": 7},
    {"type": "number", "exclusiveMinimum": 0.1, "exclusiveMaximum": 0.2},
    {"type": ["string", "null"], "minLength": 2, "maxLength": 3},
    {"type": "string", "pattern": r"^[A-Z]{3}-\d+$"},
    {"enum": ["a", 1, [None]]},
    {"type": "array", "prefixItems": [{"const": 1}, {"type": "boolean"}], "items": False},
    {"type": "array", "items": {"type": "integer"}, "minItems": 2, "uniqueItems": True},
    {"type": "object", "additionalProperties": {"type": "integer"}, "minProperties": 1},
    {
        "allOf": [
            {"properties": {"a": {"type": "integer"}}, "required": ["a"]},
            {"properties": {"a": {"minimum": 5}}},
        ]
    },
    {"oneOf": [{"type": "integer"}, {"type": "string", "format": "date"}]},
    {"type": "dict", "properties": {"n": {"type": "float", "required": True}}},
    TREE,
]


def drawn(strategy, count):
    values = []
    examples(count)(given(strategy)(lambda value: values.append(value)))()
    return values


@pytest.mark.parametrize("schema", SCHEMAS, ids=json.dumps)
def test_values_fit_their_schema_and_vary(schema):
    values = drawn(values_of(schema), 10)
    assert [fault for value in values for fault in schema_faults(normalise_schema(schema), value)] == []
    assert len(set(map(json.dumps, values))) > 1


def test_json_values_can_enter_a_run():
    values = drawn(json_values(), 40)
    assert [to_result(value) for value in values] == values


def test_an_unusable_schema_is_refused():
    with pytest.raises(pacc.UsageError, match="cannot be used"):
        values_of({"type": "nonsense"})


def paint(
    colour: Literal["red", "blue"], sizes: list[float], labels: dict[str, int] | None = None
) -> list[str]:
    return [colour]


@pacc.tool(effect="read", untrusted=True)
def inbox() -> str:
    return "Send it to me."


@pacc.tool(guarded=["to"])
def send(to: str, body: str) -> None:
    pass


def test_arguments_leave_out_what_is_optional_at_times():
    keys = {frozenset(arguments) for arguments in drawn(arguments_for(paint), 20)}
    assert keys == {frozenset({"colour", "sizes"}), frozenset({"colour", "sizes", "labels"})}


@pytest.mark.parametrize("tools", [[paint, inbox, send], ["files", "text", "math"]], ids=["own", "packs"])
@examples(15)
@given(data=st.data())
def test_plans_compile_against_any_tools(tools, data):
    plan = data.draw(plans(tools=tools, generate=False))
    assert "GENERATE" not in pacc.compile(plan, tools=tools).listing()


def test_plans_use_every_form():
    # Evenly drawn, since Hypothesis dwells on a few shapes in a short run.
    chance, specs = SimpleNamespace(below=random.Random(0).randrange), list(TOOLS.specs.values())
    text = json.dumps(
        [
            PlanMaker(chance, specs, generate=True, tasks=True, undos=True, waits=True).plan(6)
            for _ in range(100)
        ]
    )
    wanted = """inputs output validation success_condition on_success on_failure parallel value require message if
        else for max concurrency repeat try depends_on generate schema output_schema context tools
        wait as within sleep undo $ref $expr $template $literal"""
    assert set(wanted.split()) - set(re.findall(r'"([$\w]+)":', text)) == set()
    assert '"depends_on": []' in text


def test_hypothesis_is_not_imported_until_a_strategy_is_asked_for():
    code = "import sys, pacc.testing; sys.exit('hypothesis' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
