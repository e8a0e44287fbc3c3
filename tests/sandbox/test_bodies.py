"""Function bodies, held to what plain QuickJS gives for the same text."""

import json

import _quickjs
import pytest

from pacc.expressions.parser import parse_expression
from pacc.expressions.printer import print_expression
from pacc.syntax.text.formatter import lay_out
from pacc_runtime.errors import EvaluationError
from pacc_runtime.text.places import Source
from support.sandbox import compiled, evaluate

DATA = {"xs": [10, 9, 1], "rows": [{"k": "a", "n": 1}, {"k": "b", "n": 2}, {"k": "a", "n": 4}]}


def called(body):
    return f"(() => {{ {body} }})()"


@pytest.mark.parametrize(
    "body",
    [
        "return `${xs}: ${ {a: `#${xs[0]}`}.a } // $ \\${x} \\`\n ${null}${1}`",
        "let a = 1, b // two\n b = a++ + ++a /* c */\n a **= 2\n --a\n return [a, b]",
        "let s = '4'; s++; let t = 'a'; t += 1; let u; u ??= 2; u ||= 3; u &&= u + 1; return [s, t, u]",
        "const o = {}; for (const {k, n} of rows) (o[k] ??= []).push(n); o.c = 0; o.c--; delete o.b; return o",
        "return rows.reduce((o, r) => (o[r.k] = (o[r.k] || 0) + r.n, o), {})",
        "let n = 0\nfor (const x of xs) { if (x == 10) continue\n else if (x == 1) break\n n += x }\nreturn n",
        "if (xs[0]) if (xs[9]) return 1; else return 2; return 3",
        "const out = []\nxs.forEach(x => {\n if (x > 9) return\n out.push(x)\n})\nreturn out",
        "const queue = [1]; for (const n of queue) if (n < 4) queue.push(n + 1); return queue",
        "const seen = new Set([1]); for (const n of seen) if (n < 4) seen.add(n + 1); return [...seen]",
        "const a = [...xs], b = a; a.sort((x, y) => { return x - y }); b.reverse().fill(0, 2); return a",
        "const m = new Map([[1, [3, 2, 1]]]); m.get(1).pop(); m.get(1).sort(); return [...m]",
        "const a = [1, 2]; [a[0], a[1]] = [a[1], a[0]]; a[3] = 5; a[2] = 4; a.length = 3; return a",
        "const [, b, , d = b, ...e] = xs, {k: f, z = 2, ['n']: g, ...h} = rows[0]; return [b, d, e, f, z, g, h]",
        "return [[1]].map(([a], i, all) => { all[i][0] = 2; return a })",
        "return xs.map(twice).sort(by); function twice(x) { return 2 * x } function by(a, b) { return a - b }",
        "const f = (a, b = a + 1, ...c) => [a, b, c], one = function () { return 1 }; return [f(one()), f(1, 5, 6)]",
        "if (xs.length) { var r = 1 } else { var r = 2 } var q = r; var q = q + 1; return [r, q]",
        "const xs = 1; { const xs = 2 } return xs",
        "const of = 1, step = 2\nlet max = 3, output = 4\nmax = of\noutput = step\nreturn [max, output]",
        "const o = {}; o.map = 1; const {map, filter = 2} = o; return [map, filter]",
    ],
)
def test_a_body_means_what_it_means_in_javascript_however_it_is_spelled(body):
    text = called(body)
    expected = _quickjs.Context().eval(f"JSON.stringify((({{xs, rows}}) => {text})({json.dumps(DATA)}))")
    assert evaluate(text, **DATA) == json.loads(expected)
    node = parse_expression(text)
    assert parse_expression(print_expression(node)) == node
    formatted = lay_out(Source(f"output {text}"))
    assert parse_expression(formatted.removeprefix("output")) == node
    assert lay_out(Source(formatted)) == formatted


@pytest.mark.parametrize(
    "body, words",
    [
        ("rows[0].n = 1", "cannot change"),
        ("rows.filter(r => r.n).map(r => { r.n++ })", "cannot change"),
        ("for (const r of rows) delete r.n", "cannot change"),
        ("const a = xs; a.push(1)", "would change"),
        ("xs = []", "not a variable"),
        ("const a = 1; a = 2", "with `let`"),
        ("const a = 1; let a", "twice"),
        ("const xs = xs.slice()", "before its declaration"),
        ("xs.sort(); return xs", "use its result"),
        ("const a = xs; a.reverse(); return a", "use its result"),
        ("[[2, 1]].forEach(a => a.sort())", "use its result"),
        ("const f = n => n && f(n - 1); return f(3)", "calls itself"),
        ("function f() { return xs.map(g) } function g() { return f() }", "calls itself"),
        ("const f = g => g(g); return f(f)", "cannot be called"),
        ("return [x => x]", "no value"),
        ("for (const x of xs) xs.map(y => { break })", "only in a `for`"),
        ("while (true);", "only loop"),
        ("return new Date()", "`clock`"),
        ("return new RegExp('(')", "not valid"),
    ],
)
def test_what_is_seen_to_be_wrong_is_refused(body, words):
    assert words in str(compiled(called(body), *DATA).faults[0])


@pytest.mark.parametrize("change", ["a[0].n = 9", "a[0] = 9", "a.length = 0", "delete a[0].n", "a.reverse()"])
def test_a_steps_value_cannot_be_changed_even_when_the_engine_keeps_it(change):
    rows = [{"n": n} for n in range(100)]
    with pytest.raises(EvaluationError, match="would change a value of the plan"):
        evaluate(called(f"let a = rows; {change}; return 1"), rows=rows)
    assert evaluate("rows.slice()", rows=rows) == rows


def test_sort_copies_what_is_not_the_expressions_own_variable():
    assert evaluate(called("let a = xs; return [a.sort(), a]"), xs=[2, 1]) == [[1, 2], [2, 1]]
    assert evaluate("[[2, 1]].map(a => [a.sort(), a])") == [[[1, 2], [2, 1]]]


def test_the_new_words_are_still_names():
    names = {"new": 1, "function": 2, "const": 3, "return": 4, "delete": 5, "a b": 6}
    assert evaluate("new + function + const + return + delete + `a b`", **names) == 21
