import subprocess
import sys
from pathlib import Path

import pytest

from pacc.checker.values import bind_condition, bind_value, mentions
from pacc.diagnostics import Report
from pacc.model import Expr
from pacc_runtime.ir.operands import Constant, ListOf, ObjectOf, Read, Script, Text
from pacc_runtime.schemas import describe_type
from pacc_runtime.text.places import NOWHERE, Place, Source
from support.binding import (
    INTEGER,
    NAMES,
    NULL,
    any_of,
    bound,
    codes,
    decoded,
    expr,
    obj,
    ref,
    scope_of,
    template,
)

N = Read("@n", (), "n")


@pytest.mark.parametrize(
    "spellings, operand",
    [
        (
            [[1, {"a": -2.5}], expr("[1, {a: -2.5}]"), [expr("1"), {"$literal": {"a": -2.5}}]],
            Constant([1, {"a": -2.5}]),
        ),
        ([ref("rows[0].id"), ref("rows.0.id"), expr('(rows[0])["id"]')], Read("@rows", (0, "id"), "rows")),
        ([ref("write-intro"), expr('steps["write-intro"]')], Read("@write-intro", (), "write-intro")),
        ([{"a": [ref("n"), 1]}, expr("{a: [n, 1]}")], ObjectOf({"a": ListOf((N, Constant(1)))})),
        ([{"$literal": ref("n")}], Constant(ref("n"))),
        ([template("{{ n }}{{ n }}")], Text("{{ n }}{{ n }}", {"n": N})),
    ],
)
def test_every_spelling_gives_one_operand(spellings, operand):
    assert [bound(wire)[0].operand for wire in spellings] == [operand] * len(spellings)


def test_a_script_has_canonical_text_and_its_variables_in_order():
    script = bound(expr("( s.length+n )"))[0].operand
    assert (script.text, list(script.variables), script.variables["n"]) == ("s.length + n", ["s", "n"], N)


@pytest.mark.parametrize(
    "text, type_",
    [
        ("n + 1", "integer"),
        ("n / 2", "number"),
        ("s + n", "string"),
        ("loose + 1", "string | number"),
        ("n > 1 && !loose", "boolean"),
        ("n > 1 ? 'a' : 'b'", '"a" | "b"'),
        ("maybe ?? 0", "string | 0"),
        ("maybe?.length", "integer | null"),
        ("tried.ok ? tried.value.temp : tried.error", "integer | string"),
        ("rows.filter(r => r.id > 1).map(r => r.name)", "[string]"),
        ("rows.map(({id}, i) => ({id, i}))", "[{id: integer, i: integer}]"),
        ("rows.map(n => n.id).join()", "string"),
        ("rows.find(r => r.id === n)?.name", "string | null"),
        ("rows.reduce((sum, r) => sum.x + r.id, loose)", "any"),
        ("rows[n].id", "integer"),
        ("rows.slice(1).at(-1).id", "integer"),
        ("{...w, hot: true}", "{temp: integer, sky: string, hot: true}"),
        ("{...loose, hot: true}", "object"),
        ("Math.round(w.temp / 2)", "integer"),
        ("JSON.parse(s).a", "any"),
        ('steps["write-intro"].length + 0', "integer"),
        ("/a/.test(s)", "boolean"),
    ],
)
def test_expression_types(text, type_):
    result, report = bound(expr(text))
    assert (describe_type(result.type), report.errors) == (type_, [])
    lacks_default = "?." in text and "??" not in text
    assert [warning.code for warning in report.warnings] == ["may-be-undefined"] * lacks_default


@pytest.mark.parametrize(
    "wire, code, hint",
    [
        (ref("row"), "unknown-name", "Did you mean `rows`?"),
        (expr("previous?.n ?? 1"), "unknown-name", "`repeat`"),
        (ref("failure.errors"), "unknown-name", "`on_failure`"),
        (expr("$.ok === 1"), "unknown-name", "validation"),
        (ref("inputs.n"), "unknown-name", "Write `n`"),
        (ref("${n}"), "unknown-name", "Did you mean `n`?"),
        (expr("Oslo"), "unknown-name", '"Oslo"'),
        (expr("True"), "unknown-name", "`true`"),
        (ref("weather.temp"), "unknown-name", "tool's name"),
        (expr("write + 1"), "unknown-name", 'steps["write-intro"]'),
        (template("{{ zzz.a }} {{ zzz.b }}"), "unknown-name", "`zzz`"),
        (ref("w.tmp.x"), "unknown-field", "Did you mean `temp`?"),
        (ref("w.output"), "unknown-field", "not wrapped"),
        (ref("rows.name"), "unknown-field", "`rows[0]`"),
        (ref("rows.size"), "unknown-field", "`length`"),
        (ref("tried.temp"), "unknown-field", "`tried.value.temp`"),
        (expr("rows[-1]"), "unknown-field", ".at(-1)"),
        (expr("w?.tmp"), "unknown-field", "`temp`"),
        (expr("n > 0 && w.tmp > 3"), "unknown-field", "`temp`"),
        (expr("rows.map(r => r.nme)"), "unknown-field", "`name`"),
        (expr("rows.toSorted((a, b) => a.id - b.idd)"), "unknown-field", "`id`"),
        (template("{{ rows[0].nme | upper }}"), "unknown-field", "`name`"),
        (expr("w.map(x => x)"), "type-mismatch", "no method `map`"),
        (expr("n +"), "bad-expression", ""),
        (expr("Math.random()"), "bad-expression", "random"),
        (ref("rows[n]"), "bad-expression", "$expr"),
        (template("{{ n"), "bad-expression", ""),
        (expr("s.trim()"), "type-mismatch", "The value must be `integer`, but is `string`."),
    ],
)
def test_one_mistake_gives_one_error(wire, code, hint):
    is_text = "$template" in wire
    result, report = bound(wire, None if is_text else INTEGER)
    assert codes(report.errors) == [code]
    assert hint in report.errors[0].message
    assert is_text or result.type == {}


@pytest.mark.parametrize(
    "text",
    [
        "w.wind ?? 0",
        "!w.wind",
        "w.wind?.speed",
        "w.wind && w.wind.speed > 1",
        "w.wind !== undefined ? w.wind : 0",
        "'wind' in w ? w.wind : 0",
        "w.hasOwnProperty('wind') && w.wind",
        "typeof n === 'string' ? n.trim().length + n.length : n",
        "Array.isArray(w) ? w.map(x => x) : [w]",
    ],
)
def test_testing_for_a_field_is_no_error(text):
    assert bound(expr(text))[1].errors == []


def test_a_tested_field_that_cannot_exist_is_a_warning_but_not_on_previous():
    assert codes(bound(expr("w.tmp ?? 0"))[1].warnings) == ["unknown-field"]
    _, report = bound(expr("previous?.nn ?? 2"), names={"previous": any_of(obj(n={}), NULL)})
    assert codes(report.errors) == ["unknown-field"]


def test_a_fault_points_at_its_character():
    text = "n + w.tmp + zzz"
    report = Report(Source(f'"{text}"'))
    bind_value(Expr(text, at=Place(0, quoted=True)), NOWHERE, scope_of(), report)
    assert [(error.code, error.column) for error in report.errors] == [
        ("unknown-field", 8),
        ("unknown-name", 14),
    ]


@pytest.mark.parametrize(
    "wire, warns",
    [
        ("${w.output}", True),
        ("It is {{ n }}.", True),
        ("$w.temp", True),
        ("{w.temp}", True),
        ("${HOME} {{ other }} costs $5", False),
        ("def f(): return {n} | x", False),
        ({"$literal": "{{ n }}"}, False),
    ],
)
def test_text_that_looks_like_a_reference_stays_text(wire, warns):
    result, report = bound(wire)
    assert isinstance(result.operand, Constant)
    assert codes(report.warnings) == ["looks-like-reference"] * warns


def test_mentions():
    wire = [
        ref("w.temp"),
        {"a": expr("rows.map(s => s + n + zzz)")},
        template("{{ maybe }}"),
        expr("loose +"),
    ]
    found = mentions(decoded([*wire, {"$literal": ref("s")}]), NAMES)
    assert [name for name, _ in found] == ["w", "rows", "n", "maybe"]


def condition(wire, boolean):
    report = Report()
    return bind_condition(decoded(wire), NOWHERE, scope_of(), report, what="It", boolean=boolean), report


@pytest.mark.parametrize(
    "wire, fits", [(expr("n > 1"), True), (ref("loose.a"), True), (True, True), (expr("rows.length"), False)]
)
def test_a_boolean_condition(wire, fits):
    assert codes(condition(wire, True)[1].errors) == ([] if fits else ["type-mismatch"])


def test_a_path_judged_by_truthiness_is_a_script():
    operand, report = condition(ref("loose.a[0]"), False)
    assert isinstance(operand, Script) and not report.errors
    assert operand == condition(expr("loose.a[0]"), False)[0]
    assert condition(True, False)[0] == Constant(True)
    assert codes(condition(template("{{ n > 1 }}"), False)[1].errors) == ["type-mismatch"]


def test_plain_values_load_no_parser():
    code = (
        "import sys; from support.binding import *; called(obj(a=INTEGER, b={}), {'a': ref('n'), 'b': 1});"
        "assert not {'pacc.expressions.lalr', 'jinja2', 'quickjs'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[1])
