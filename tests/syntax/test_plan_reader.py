import json
import re
from pathlib import Path

import pytest

from pacc.diagnostics import Report
from pacc.syntax.text.reader import read_plan_syntax
from pacc_runtime.text.places import Source
from support.plan_syntax import EVERY_FORM, read, wire

CALL = {"tool": "f"}


@pytest.mark.parametrize(
    "text, step",
    [
        ("step = f()", {"operations": [CALL]}),
        (
            'step a "Why." after b, `c-d` = 1',
            {"id": "a", "description": "Why.", "depends_on": ["b", "c-d"], "value": 1},
        ),
        ("step after none = 1", {"depends_on": [], "value": 1}),
        ("step after after `none` = 1", {"id": "after", "depends_on": ["none"], "value": 1}),
        ("try f()", {"try": True, "operations": [CALL]}),
        ("sequence [f(), f(),]", {"operations": [CALL, CALL]}),
        ("parallel [f()]", {"parallel": True, "operations": [CALL]}),
        ('step = `a.b`("x-y": 1, if: 2)', {"operations": [{"tool": "a.b", "args": {"x-y": 1, "if": 2}}]}),
        ("step = f(...a)", {"operations": [{"tool": "f", "args": {"$ref": "a"}}]}),
        ("step = f(...a, b: 1)", {"operations": [{"tool": "f", "args": {"$expr": "{...a, b: 1}"}}]}),
        ("step = f($ref: 1)", {"operations": [{"tool": "f", "args": {"$literal": {"$ref": 1}}}]}),
        ("step = Number(a)", {"value": {"$expr": "Number(a)"}}),
        ('require a else "No."', {"require": "a", "message": "No."}),
        (
            "if a {} else if b {} else {}",
            {"if": "a", "then": [], "else": [{"if": "b", "then": [], "else": []}]},
        ),
        (
            "for x in [] concurrency 2 max 3 {}",
            {"for": "x", "in": [], "concurrency": 2, "max": 3, "steps": []},
        ),
        ("repeat 2 {} until a > 1", {"repeat": 2, "until": "a > 1", "steps": []}),
        ("do { step = 1 }", {"steps": [{"value": 1}]}),
        ('task "Do." using a, b', {"description": "Do.", "tools": ["a", "b"]}),
        (
            'step = f() generate "Go." model "m" output_schema {a: "..."}',
            {
                "operations": [
                    CALL | {"generate": {"instructions": "Go.", "model": "m", "output_schema": {"a": "..."}}}
                ]
            },
        ),
    ],
)
def test_steps(text, step):
    assert wire(text) == {"steps": [step]}


@pytest.mark.parametrize(
    "text, value",
    [
        ("[-1, 1.0, 9007199254740993, null, 'x']", [-1, 1.0, 2**53 + 1, None, "x"]),
        ('a.rows[0]["x y"]', {"$ref": 'a.rows[0]["x y"]'}),
        ("`write-intro`.path", {"$ref": "write-intro.path"}),
        ('steps["write-intro"]', {"$ref": "write-intro"}),
        ("{a, b: [(c)]}", {"a": {"$ref": "a"}, "b": [{"$ref": "c"}]}),
        ("(a + b)  *c", {"$expr": "(a + b)  *c"}),
        ('a # why\n+ "#"', {"$expr": 'a      \n+ "#"'}),
        ("Math.PI", {"$expr": "Math.PI"}),
        ("[...a]", {"$expr": "[...a]"}),
        ('{$ref: "a"}', {"$literal": {"$ref": "a"}}),
        ('{$literal: {$ref: "a"}}', {"$literal": {"$literal": {"$ref": "a"}}}),
        ("{$ref: a}", {"$expr": "{$ref: a}"}),
        ('t"""a\r\n"{{ b }}" """', {"$template": 'a\n"{{ b }}" '}),
        ('[ref"a b", expr"a +"]', [{"$ref": "a b"}, {"$expr": "a +"}]),
    ],
)
def test_values(text, value):
    assert json.dumps(wire(f"output {text}")["output"]) == json.dumps(value)


@pytest.mark.parametrize(
    "declarations, text",
    [
        ("input a input `a.b`", "a.b"),
        ("input a input `a.b`", "`a.b`"),
        ("input a", "`a.b`"),
        ("input steps", "steps.a"),
        ("do { step Math = 1 }", "Math.PI"),
        ("step a = 1 step `a.b` = do { step = 1 }", "a.b_step_0"),
    ],
)
def test_a_path_that_a_reference_could_misread_stays_an_expression(declarations, text):
    assert wire(f"{declarations} output {text}")["output"] == {"$expr": text}


@pytest.mark.parametrize(
    "text, schema",
    [
        ("", {}),
        (": any = null", {"default": None}),
        (
            ': integer(minimum: -1) "How many." = 5',
            {"type": "integer", "minimum": -1, "description": "How many.", "default": 5},
        ),
        (': ["a" | "b"]', {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}}),
        (": 1 | null", {"enum": [1, None]}),
        (": string | null", {"type": ["string", "null"]}),
        (": [any] | null", {"anyOf": [{"type": "array", "items": {}}, {"type": "null"}]}),
        (": {}", {"type": "object"}),
        (
            ': {a?: any, "b c": any}',
            {"type": "object", "properties": {"a": {}, "b c": {}}, "required": ["b c"]},
        ),
        (': schema {$ref: "#/x"}', {"$ref": "#/x"}),
    ],
)
def test_types(text, schema):
    assert json.dumps(wire(f"input x{text}")["inputs"]["x"]) == json.dumps(schema)


KEYWORDS = "plan input step output validate expect context model max task do repeat parallel after as in"


@pytest.mark.parametrize("word", KEYWORDS.split())
def test_keywords_are_names_where_that_is_unambiguous(word):
    text = "step @ = f(@: @.@)\nstep = @\nfor @ in @ max 2 {}\noutput @".replace("@", word)
    assert wire(text) == {
        "steps": [
            {"id": word, "operations": [{"tool": "f", "args": {word: {"$ref": f"{word}.{word}"}}}]},
            {"value": {"$ref": word}},
            {"for": word, "in": {"$ref": word}, "max": 2, "steps": []},
        ],
        "output": {"$ref": word},
    }


@pytest.mark.parametrize("name", ["größe", "gro\u0308ße", "步骤", "नमस्ते", "format", "iffy", "try$"])
def test_names(name):
    assert wire(f"step {name} = {name}") == {"steps": [{"id": name, "value": {"$ref": name}}]}


@pytest.mark.parametrize(
    "old, new", [("\n", "\r\n"), ("\n", "\r"), ("\n  ", "\n\t"), ("step ", "step\u00a0")]
)
def test_files_as_people_save_them(old, new):
    assert wire("\ufeff# first\n".replace(old, new) + EVERY_FORM.replace(old, new)) == wire(EVERY_FORM)


def test_places():
    source = Source('step a = f(\n  x: 1 + b,\n  y: t"\\n{{ c }}")')
    step = read(source.text)[1].child("steps").child(0)
    call = step.child("operations").child(0)
    args = call.child("args")
    places = step.child("id"), call.child("tool"), args.key("x"), args.child("x").child("$expr").inside(4)
    assert [source.locate(place) for place in places] == [(1, 6), (1, 10), (2, 3), (2, 10)]
    assert source.locate(args.child("y").child("$template").inside(4)) == (3, 13)


def test_a_plan_within_a_longer_text():
    source = Source("Here:\n```\nstep a = 1\n```\nDone.")
    plan, place = read_plan_syntax(source, Report(source), 10, 21)
    assert plan == {"steps": [{"id": "a", "value": 1}]}
    assert source.locate(place.child("steps").child(0)) == (3, 1)


def test_the_documented_types():
    page = (Path(__file__).parents[2] / "spec/syntax.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([^`]+)` \| `(\{[^`]*)` \|$", page.partition("## Types")[2], re.MULTILINE)
    assert len(rows) >= 8
    for text, schema in rows:
        assert wire("input x: " + text.replace("\\|", "|"))["inputs"]["x"] == json.loads(schema)
