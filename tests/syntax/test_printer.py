import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pacc.program import compile
from pacc.syntax.sources import read_plan
from pacc.syntax.text.formatter import format_source
from pacc.syntax.text.printer import print_plan
from pacc_runtime.schemas import describe_type
from pacc_runtime.text.places import Source
from support.plan_syntax import EVERY_FORM, wire


def printed(plan):
    model, report = read_plan(plan, "test.plan" if isinstance(plan, str) else None)
    report.raise_errors()
    return print_plan(model)


@pytest.mark.parametrize("written", ["any", "[string | null]", '"a" | "b"', '{a: integer, "b c"?: [object]}'])
def test_messages_describe_a_plain_type_as_a_plan_writes_it(written):
    text = f"input x: {written}\n\nstep a = x\n"
    assert printed(text) == text
    assert describe_type(wire(text)["inputs"]["x"]) == written


def test_every_form_survives():
    text = printed(EVERY_FORM)
    expected = json.dumps(wire(EVERY_FORM)).replace("({key, ", "({key: key, ")
    assert wire(text) == json.loads(expected)
    assert format_source(Source(text)) == text


@pytest.mark.parametrize(
    "name",
    [
        "write-intro",
        "v1.2",
        "output",
        "1",
        "größe",
        "a`b\\",
        "${a}",
        "a\nb",
        "none",
        "after",
        "true",
        "if",
        "Math",
    ],
)
def test_awkward_names_survive(name):
    plan = {
        "name": name,
        "inputs": {name: {}},
        "steps": [
            {
                "id": name,
                "depends_on": [name],
                "operations": [{"tool": name, "args": {name: {"$ref": name}}}],
            },
            {"depends_on": [name], "value": {"$ref": f"{name}.x[0]"}},
            {"for": name, "in": {"$ref": name}, "steps": [{"description": name, "tools": [name]}]},
        ],
    }
    assert wire(printed(plan)) == plan


@pytest.mark.parametrize(
    "value, text",
    [
        ({"$expr": "a+1"}, "a + 1"),
        ({"$expr": "generate+1"}, "(generate + 1)"),
        ({"$expr": "a +"}, 'expr"a +"'),
        ({"$expr": "now()"}, 'expr"now()"'),
        ({"$expr": "square(2)"}, 'expr"square(2)"'),
        ({"$expr": "{a: 1, a: 2}"}, 'expr"{a: 1, a: 2}"'),
        ({"$ref": "a..b"}, 'ref"a..b"'),
        ({"$ref": "a.b.c"}, 'ref"a.b.c"'),
        ({"$ref": "a.first-name"}, 'a["first-name"]'),
        ({"$literal": {"$ref": "a"}}, '{$ref: "a"}'),
        ({"$template": 'say "{{ a }}"'}, r't"say \"{{ a }}\""'),
        ("one\n" + "x" * 60, '"""one\n' + "x" * 60 + '"""'),
    ],
)
def test_values(value, text):
    plan = {"inputs": {"a": {}, "a.b": {}}, "steps": [{"value": value}]}
    assert printed(plan).endswith(f"\nstep = {text}\n")


@pytest.mark.parametrize(
    "value",
    [
        *(
            {"$expr": text}
            for text in ("1.0", "-1", "steps['a'].x", "[a, 1+1]", "{$ref: a}", "{...a}", "`a` + 1")
        ),
        *({"$ref": text} for text in ("a.0", "a.x-y", "steps.a")),
        [{"$literal": {"x": {"$expr": "1"}}}, {"$ref": "a", "other": {"$ref": "a"}}],
    ],
)
def test_printing_keeps_the_ir(value):
    plan = {"inputs": {"a": {}}, "steps": [{"value": value}, {"if": {"$ref": "a.x"}, "then": [], "else": []}]}
    assert compile(printed(plan), tools=[]).to_dict() == compile(plan, tools=[]).to_dict()


def test_blocks_stand_apart():
    plan = {
        "steps": [{"require": "a"}, {"if": "a", "then": [], "else": [{"if": True, "then": [{"value": 1}]}]}]
    }
    assert printed(plan) == "require a\n\nif a {} else if true {\n  step = 1\n}\n"


scalars = st.sampled_from([None, True, 1, 1.0, -1, "a", "string"])
type_names = st.sampled_from(["string", "integer", "null", "object", "array", "dict"])


def schemas_of(inner):
    keys = st.sampled_from(["a", "b c", "$ref"])
    members = {
        "type": type_names | st.lists(type_names, max_size=2),
        "enum": st.lists(scalars, max_size=2),
        "items": inner | st.just(True),
        "properties": st.dictionaries(keys, inner, max_size=2),
        "required": st.lists(keys, max_size=2),
        "anyOf": st.lists(inner, max_size=2),
        "description": scalars,
        "default": scalars,
    }
    orders = st.lists(st.sampled_from(list(members)), unique=True, max_size=3)
    shapes = st.sampled_from(
        [
            {"type": st.just("object"), "properties": members["properties"]},
            {"type": st.just("array"), "items": inner},
            {},
        ]
    )
    return st.tuples(shapes, orders).flatmap(
        lambda pair: st.fixed_dictionaries(
            pair[0] | {key: members[key] for key in pair[1] if key not in pair[0]}
        )
    )


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.recursive(type_names.map(lambda name: {"type": name}), schemas_of, max_leaves=4))
def test_schemas_survive_with_their_keys_in_order(schema):
    generate = {"instructions": "Go.", "schema": schema}
    plan = {"inputs": {"x": schema}, "steps": [{"operations": [{"generate": generate}]}]}
    assert json.dumps(wire(printed(plan))) == json.dumps(plan)
