import json

import pytest

from support.running import called, errors, once, trace

BIG = 2**70 + 1


@pytest.mark.parametrize(
    ("plan", "output"),
    [
        ("step a = sequence [add(a: 1), add(a: 2)]", 3),
        ("step a = parallel [add(a: 1), add(a: 2), add(a: 3)]", [2, 3, 4]),
        ("step a = parallel [add(a: 1)]", [2]),
        ("step a = require true", True),
        ("step a = if 1 > 2 { step = 1 }", None),
        ("step a = if false { step = 1 } else if true { step = 2 } else { step = 3 }", 2),
        ("step a = do {}", None),
        # The last step as written, whichever runs last.
        ("step a = do { step x = y + 1 step y = 1 }", 1),
        ("step a = b + 1 step b = 1", 1),
        ("step a = 1 output null", None),
        ("step a = for x in [] { step = x }", []),
        ("step a = for x in [1, 2] {}", [None, None]),
        ("step a = for x in [1, 2] max 2 { step = add(a: x) }", [2, 3]),
        ("step a = for x in [1, 2] { for y in [10, 20] { step = add(a: x, b: y) } }", [[11, 21], [12, 22]]),
        ("step a = for x in [null, false] { step = x }", [None, False]),
        ("step a = repeat 5 { step n = (previous?.n ?? 0) + 1 } until n == 3", 3),
        ("step a = repeat 3 { step n = (previous?.n ?? 0) + 1 } until n == 3", 3),
        ("step a = repeat 2 { step = previous } until true", None),
        (
            "step a = repeat 2 { step n = 1 step = previous } until previous != null",
            {"n": 1, "a_step_1": None},
        ),
        (
            "step a = repeat 2 { step n = 1 step m = for x in [0] { step = previous?.n ?? 0 } } until m[0] > 0",
            [1],
        ),
        ("step a = try 1", {"ok": True, "value": 1}),
        ("step a = try do { try 1 }", {"ok": True, "value": {"ok": True, "value": 1}}),
        ('step a = try require false else "No."', {"ok": False, "error": "No."}),
        ("step a = try require false else {why: [1]}", {"ok": False, "error": '{"why": [1]}'}),
        ("step a = try require false step b = a.ok", False),
        ("step a = for x in [2, 3] { step h = try halve(n: x) step = h.ok }", [True, False]),
        (f"step a = echo(value: {{n: {BIG}}}) step b = add(a: a.n)", BIG + 1),
        ("step a = echo(value: {length: 7}) step b = a.length", 7),
        ('step a = echo(value: {"0": "x"}) step b = a[0]', "x"),
        ('step a = echo(value: "😀b") step b = [a.length, a.length + 0, a[2], a[2] + ""]', [3, 3, "b", "b"]),
        (
            'step a = [1, true, null, {b: "é"}] step b = t"{{ a }} {{ a[1] }}"',
            '[1, true, null, {"b": "é"}] true',
        ),
        # What is data stays data.
        ('step a = 1 step b = "{{ a }} ${a}"', "{{ a }} ${a}"),
        ('step a = echo(value: {$ref: "a"}) step b = echo(value: a)', {"$ref": "a"}),
        ('step a = "{{ 1 + 1 }}" step b = t"{{ a }}"', "{{ 1 + 1 }}"),
        ('step a = {b: 1} step `a.b` = 2 step c = [ref"a.b", a.b + 0]', [2, 1]),
    ],
)
def test_the_value_of_a_form(plan, output):
    result = trace(plan).result
    assert (result.status, json.dumps(result.output)) == ("completed", json.dumps(output))


@pytest.mark.parametrize(
    ("form", "code", "words"),
    [
        ("a.m", "unknown-field", "Its fields are `n`, `list`, `text`"),
        ("a.list[2]", "unknown-field", "its length is 2"),
        ("a.n.length", "unknown-field", "it is an integer"),
        ("a.text[0]", "unknown-field", "it is a string"),
        ("a.m + 1", "expression-failed", "NaN"),
        ("a?.m", "expression-failed", "undefined"),
        ('t"{{ a.m }}"', "expression-failed", "`m`"),
        ("shout(text: a.n)", "bad-arguments", "`text`"),
        ("add(...a.list)", "bad-arguments", "must be an object"),
        ("require a.n", "type-mismatch", "must be true or false"),
        ("require a.n > 1", "require-failed", "`a.n > 1` does not hold"),
        ("require a.m.x > 1", "expression-failed", "a.m.x > 1"),
        ("require false else a.m", "unknown-field", "`m`"),
        ("if a.list { step = add(a: 1) }", "type-mismatch", "a list"),
        ("for x in a.text { step = add(a: 1) }", "type-mismatch", "needs a list"),
        ("for x in a.list max 1 { step = add(a: 1) }", "too-many-items", "No item ran"),
        ("for x in Array(1001).fill(0) { step = add(a: 1) }", "too-many-items", "1000"),
        ("repeat 2 {} until a.n", "type-mismatch", "must be true or false"),
        ("repeat 2 {} until a.n > 1", "out-of-rounds", "round 2"),
    ],
)
def test_a_form_that_fails_makes_no_call_and_can_be_caught(form, code, words):
    first = 'step a = echo(value: {n: 1, list: [1, 2], text: "😀"})\n'
    run = once(f"{first}step b = {form}")
    (error,) = run.result.errors
    assert (error.code, error.step, error.line, called(run)) == (code, "b", 2, ["a"])
    assert words in error.message
    assert once(f"{first}step b = try {form}").result.output == {"ok": False, "error": error.message}


def most_at_once(run):
    return max(sum(other.started <= call.started < other.ended for other in run.calls) for call in run.calls)


@pytest.mark.parametrize(
    ("loop", "expected"),
    [
        ("{ step = halve(n: 2) }", 8),
        ('{ step = store(key: "k") }', 1),
        ('{ if x == 0 { step = store(key: "k") } else { step = halve(n: 2) } }', 1),
        ('concurrency 3 { step = store(key: "k") }', 3),
        ("concurrency 50 { step = halve(n: 2) }", 12),
    ],
)
def test_the_concurrency_of_a_loop(loop, expected):
    assert most_at_once(once(f"step a = for x in {list(range(12))} {loop}")) == expected


def test_inputs_have_defaults_and_null_makes_one_optional():
    plan = "input a: integer input b: integer = 2 input c: string = null step = [a, b, c]"
    assert once(plan, inputs={"a": 1}).result.output == [1, 2, None]
    assert once(plan, inputs={"a": 1, "b": 3, "c": None}).result.output == [1, 3, None]


def test_an_output_that_cannot_be_computed_fails_the_run():
    run = trace('step output = echo(value: 1) output output.m on_failure store(key: "k")')
    assert (errors(run), called(run)) == ([("unknown-field", "output")], ["on_failure[0]", "output"])
    assert (run.result.errors[0].step, run.result.steps["output"].status) == (None, "completed")
