"""What the compiler makes of names, and what it refuses."""

import re
from pathlib import Path

import pytest

from pacc.expressions import subset
from pacc_runtime.errors import EvaluationError
from pacc_runtime.sandbox.jinja import calls
from pacc_runtime.sandbox.jinja.filters import FILTERS
from pacc_runtime.sandbox.jinja.operators import TESTS
from pacc_runtime.sandbox.scripts import evaluate_script
from support.sandbox import compiled, evaluate


@pytest.mark.parametrize(
    "text, declared, variables",
    [
        ("b + a + b", "ab", [("b", 0), ("a", 4)]),
        ('steps["my-id"].n + steps.other + `v1.2`', "", [("my-id", 0), ("other", 19), ("v1.2", 33)]),
        ("steps.length", ["steps"], [("steps", 0)]),
        ("$.n ?? previous ?? failure", "", [("$", 0), ("previous", 7), ("failure", 19)]),
        ("Math.PI", "", []),
        ("Math.PI + Date", ["Math", "Date"], [("Math", 0), ("Date", 10)]),
        ("xs.map(x => x + y).concat(x)", ["xs"], [("xs", 0), ("y", 16), ("x", 26)]),
        ("xs.map((Math, steps) => Math.PI + steps.a)", ["xs"], [("xs", 0)]),
        ("xs.map(x => `x`)", ["xs", "x"], [("xs", 0), ("x", 12)]),
    ],
)
def test_variables(text, declared, variables):
    expression = compiled(text, *declared)
    assert (list(expression.variables), expression.faults) == (variables, ())


@pytest.mark.parametrize(
    "text, at, hint",
    [
        ("a.toUppercase()", "toUppercase", "`toUpperCase`"),
        ("a.contains(1)", "contains", "`includes`"),
        ("a.padLeft(1)", "padLeft", "`padStart`"),
        ("a.fitler(1)", "fitler", "`filter`"),
        ("a.starts_with(1)", "starts_with", "`startsWith`"),
        ("a.length()", "length", "without brackets"),
        ("Date.now()", "Date", "`clock` pack"),
        ("1 + Math.random()", "Math", "random"),
        ("Math.flor(1)", "Math", "`floor`"),
        ("eval('1')", "eval", "other code"),
        ("globalThis.x", "globalThis", "only the plan's values"),
        ("a.constructor", "constructor", '["constructor"]'),
        ("a.__proto__", "__proto__", '["__proto__"]'),
        ("a.push(1)", "push", "[...list, item]"),
        ("a.pop()", "pop", "at(-1)"),
        ("Object.assign(a, {})", "Object", "{...a, ...b}"),
        ("[x => x]", "x", "callback"),
        ("a.concat(x => x)", "x", "callback"),
        ("a.map(f => f(1))", "f(1)", "cannot be called"),
        ("a.map((x, x) => x)", "x)", "twice"),
        ("a[a](1)", "a[", "by its name"),
        ("[Math]", "Math", "not a value"),
        ("[Number]", "Number", "is a function"),
        ("steps[a]", "steps", "written out"),
        ('weather("Oslo")', "weather", "named arguments"),
        ("/(/.test(a)", "/(", "not valid"),
    ],
)
def test_faults(text, at, hint):
    (fault,) = compiled(text, "a").faults
    assert (fault.code, fault.offset) == ("bad-expression", text.index(at))
    assert hint in str(fault)


@pytest.mark.parametrize(
    "text", ["a.isSet()", "a.toDate()", "a.setAll()", "a.title()", "Math.asinh(1)", "print(1)"]
)
def test_a_name_that_is_merely_alike_is_not_suggested(text):
    (fault,) = compiled(text, "a").faults
    assert "Did you mean" not in str(fault)


def test_all_faults_and_names_are_reported():
    expression = compiled("a.foo(b, x => Date.now()) + eval(c)")
    assert len(expression.faults) == 3
    assert [name for name, _ in expression.variables] == ["a", "b", "c"]


def test_code_does_not_depend_on_layout_or_names():
    assert compiled("a.map(x=>x+1)").code == compiled("  rows . map( (row) => (row + 1) )").code


@pytest.mark.parametrize(
    "code, expected",
    [
        ("(v0)=>v0.$map($fn(3,(p0)=>$add(p0.n,(1))))", [3, 2]),
        ('(v0)=>v0.$sort($keyed($fn(3,(p0,p1)=>$gap(p0.n,p1.n)),[["-",1,$fn(2,(p0)=>p0.n)]]))[0].n', 1),
        ('(v0)=>(($t=v0[5])==null?void 0:$get($t,"x"))??$call("Math.max",[...$items([$big("7")])])', 7),
    ],
)
def test_stored_code_keeps_running(code, expected):
    assert evaluate_script(code, [[{"n": 2}, {"n": 1}]]) == expected


@pytest.mark.parametrize(
    "receiver, names",
    [
        ("'a'", subset.STRING_METHODS),
        ("[1]", subset.ARRAY_METHODS),
        ("(1)", subset.NUMBER_METHODS),
        ("/a/", subset.REGEX_METHODS),
        ("new Set()", subset.SET_METHODS),
        ("new Map()", subset.MAP_METHODS),
        ("new Date(0)", subset.DATE_METHODS),
        ("({})", subset.OBJECT_METHODS),
    ],
)
def test_the_sandbox_has_every_listed_method(receiver, names):
    for name in names:
        try:
            evaluate(f"typeof {receiver}.{name}()")
        except EvaluationError as error:
            assert "no method" not in str(error) and "not a function" not in str(error), name


def test_the_sandbox_has_every_listed_function_and_constant():
    for name in subset.FUNCTIONS:
        argument = {"Object.fromEntries": "[]", "Object.assign": "{}", "Object.groupBy": "[], x => x"}
        argument["Map.groupBy"] = argument["Object.groupBy"]
        assert evaluate(f"typeof {name}({argument.get(name, '`one`')})", one="1") != "undefined", name
    assert {evaluate(f"typeof {name}") for name in subset.CONSTANTS - {"undefined"}} == {"number"}


def test_the_reference_lists_everything_that_is_allowed():
    words = set(re.findall(r"\w+", (Path(__file__).parents[2] / "spec/expressions.md").read_text("utf-8")))
    functions = {name.rpartition(".")[2] for name in subset.FUNCTIONS}
    methods = {name.replace("etUTC", "et") for name in subset.METHODS}
    names = {*methods, *functions, *FILTERS, *TESTS, *calls.FUNCTIONS, *calls.METHODS}
    assert {name for name in names if name.isidentifier()} <= words
