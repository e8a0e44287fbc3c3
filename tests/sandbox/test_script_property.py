"""The metered evaluation agrees with plain QuickJS on random safe expressions."""

import json
import os
import random

import _quickjs
import pytest

from pacc_runtime.errors import EvaluationError
from support.sandbox import evaluate

EXAMPLES = int(os.environ.get("PACC_TEST_EXAMPLES", "60"))

# By kind: Text, Number, List, Regex, Any, and Object. A capital in braces stands for an expression of that kind.
LEAVES = {
    "T": [
        "''",
        "'a'",
        "'ab, ba'",
        "' 12 '",
        "'A b\\nc'",
        "'abababababab!'",
        "'ababababab'",
        "'$&-$1$`$01$10$<x>'",
    ],
    "N": ["(0)", "(1)", "(2)", "(3)", "(-1)", "(-2.5)", "(10)", "NaN"],
    "L": ["[]", "[3, 1, 2, 10]", "['b', 'a', 'b']", "[[1], [2, [3]]]", "[null, 0, undefined, 'x']"],
    "R": ["/a/", "/b*/g", "/(a)(x)?/g", "/\\s+/", "/(?<x>[AB])/gi", "/^|,/gm", "/(?=b)/", "/$/"],
    "O": ["({})", "({a: 1, b: 'x'})", "({1: [2], a: null})"],
    "A": ["null", "undefined", "true", "false"],
}
FORMS = {
    "T": """{T}.concat({A}) ({T}+{A}) String({A}) {L}.join({T}) {T}.slice({N},{A}) {T}.substring({A},{N})
        {T}.substr({N}) {T}.trim() {T}.toUpperCase() {T}.padStart({N},{T}) {T}.charAt({A}) {T}.replace({R},{T})
        {T}.replace({T},{A}) {T}.replaceAll({T},{T}) {T}.replace({R},(m,a)=>m+a) {T}.replaceAll({T},(m,i)=>i)
        {N}.toFixed(2) (typeof({A})) JSON.stringify([{A}]) JSON.stringify({O},null,{N}) encodeURIComponent({A})""",
    "N": """({N}+{N}) ({A}-{A}) ({A}*{N}) ({A}/{N}) ({A}%{N}) (-{A}) Number({A}) parseInt({A}) parseFloat({A})
        {T}.length {L}.length {T}.indexOf({T},{A}) {T}.lastIndexOf({T},{A}) {T}.search({R}) {L}.indexOf({A},{N})
        {L}.lastIndexOf({A}) Math.max({A},{N}) Math.min(...{L}) Math.round({A}) Math.abs({A})
        {L}.findIndex(x=>x=={A})""",
    "L": """[{A},{A}] [...{L},...{T}] {T}.split({T}) {T}.split({R}) {T}.split({R},{N}) {L}.slice({A},{N})
        {L}.concat({A}) {L}.flat({N}) {L}.flatMap(x=>{A}) {L}.map((x,i)=>x+i) {L}.filter(x=>x>{A}) {L}.toSorted()
        {L}.toReversed() {L}.toSpliced({N},{N},{A}) Object.keys({O}) Object.values({L}) Object.entries({O})
        Array.from({T}) ({T}.match({R})??[])""",
    "O": """({{...{O},a:{A}}}) ({{[{T}]:{A}}}) Object.fromEntries({L}.map(x=>[x,1])) Object.assign({{}},{O},{A})""",
    "A": """({A}=={A}) ({A}!={A}) ({A}==={A}) ({A}<{A}) ({A}>={A}) (!{A}) ({A}&&{A}) ({A}||{A}) ({A}??{A})
        ({A}?{A}:{A}) ({A}+{A}) {O}.a {A}?.[{N}] {A}?.a?.b {L}.at({A}) {L}.includes({A}) {T}.includes({T},{N})
        {T}.startsWith({T},{A}) {T}.endsWith({T},{A}) {R}.test({A}) {L}.some(x=>x) {L}.find(x=>x=={A})
        {L}.reduce((a,x)=>a+x,{A})""",
}


FORMS = {kind: text.split() for kind, text in FORMS.items()}

# The kinds that have spaces are written one to a line: Unique (a Set), Map, Date, Body and Statement.
LEAVES |= {
    "U": ["new Set()", "new Set([2, 1, 2, '1', NaN])", "new Set('abba')"],
    "M": ["new Map()", "new Map([['a', 1], [1, [2]], [null, 'x']])"],
    "D": ["new Date(0)", "new Date('2024-02-29T23:59:59.5Z')", "new Date('2023-12-31T10:00:00+02:00')"],
    "S": ["v++;", "l.push(1);", "s.add(v);", "o.a = 2;"],
}
LEAVES["R"] += ["new RegExp('a|b', 'g')", "new RegExp(/B/, 'i')"]
# What a body declares. Each is used only inside one.
LOCALS = {"L": "l", "O": "o", "U": "s", "M": "m", "A": "v"}
BODY = (
    "const l = [...{l}], o = {{...{o}}}, s = new Set({u}), m = new Map({m}); let v = {a};\n"
    "{S}\n{S}\n{S}\nreturn [l, o, [...s], [...m], v]"
)
LINES = """
    T `a${{{A}}}\\n${{{A}}}`
    T {D}.toISOString()
    T {D}.toUTCString()
    T JSON.stringify([{D}, {U}])
    N {U}.size
    N {M}.size
    N ({D} - {D})
    N {D}.getUTCDay()
    N {D}.getUTCMonth()
    N {D}.setUTCDate({N})
    N Date.parse({D}.toISOString())
    N Date.UTC(2024, {N}, {N})
    N Math.max({D}, {D})
    L [...{U}]
    L [...{M}]
    L [...{M}.values()]
    L Array.from({U}.entries())
    L Array.from({M}, ([k, x]) => k + x)
    L {L}.map(function (x, i) {{ if (i > {N}) return x; else return {A} }})
    L (([a = {A}, , b, ...c]) => [a, b, c])({L})
    L (([a, b = {A}]) => [a, b])({U})
    L (({{a = {A}, b: c, ...d}}, e = {A}) => [a, c, d, e])({O})
    O Object.fromEntries({M})
    O {L}.reduce((all, x) => {{ (all[x] ??= []).push(x); return all }}, {{}})
    A {U}.has({A})
    A {M}.get({A})
    A {U}.isSubsetOf({U})
    A ({D} < {D})
    A {B}
    U new Set({L})
    U {U}.add({A})
    U {U}.union({U})
    U {U}.intersection({U})
    U {U}.difference({U})
    U {U}.symmetricDifference({U})
    M new Map(Object.entries({O}))
    M {M}.set({A}, {A})
    M Map.groupBy({L}, x => x > {N})
    D new Date({N} * 1e10)
    D new Date({D})
    B (() => {{ BODY }})()
    B (function () {{ BODY }})()
    S v = {A};
    S v += {A};
    S v ||= {A};
    S v = l.push({A}, {T});
    S v = l.unshift({A});
    S v = l.pop();
    S v = l.shift();
    S v = [l].at(0).pop();
    S v = l.splice({N}, {N}, {A});
    S l.sort();
    S l.sort((a, b) => String(b).length - String(a).length);
    S l.reverse();
    S l.fill({T}, {N});
    S l[0] = {A};
    S o[{T}] = {A};
    S o.n = (o.n ?? 0) + {N};
    S Object.assign(o, {O});
    S s.add({A});
    S v = s.delete({A});
    S m.set({A}, {A});
    S m.delete({A});
    S m.forEach((x, k) => {{ l.push(k, x) }});
    S {L}.forEach(x => {{ s.add(x) }});
    S if ({A}) {{ {S} }} else {{ {S} }}
    S if ({A}) return {A};
    S {{ const v = {a}; l.push(v); }}
    S for (const x of [...{L}]) {{ v = x; {S} }}
    S for (const [k, x] of m) {{ if (k == {A}) continue; o[k] = x; }}
    S for (const x of {T}) {{ if (x == {T}) break; s.add(x); }}
    S for (const x of s) {{ if (s.size < 9) s.add(x + 'a'); }}
    S for (const x of l) {{ if (l.length < 9) l.push(x); }}
"""
for line in LINES.strip().splitlines():
    FORMS.setdefault(line.split()[0], []).append(line.strip()[2:].replace("BODY", BODY))


def expression(rng, kind, depth, in_body=False):
    """A small letter in braces stands for an expression that uses none of a body's names."""
    if kind == "A" and rng.random() < 0.6:
        kind = rng.choice("TNLO")
    if in_body and kind in LOCALS and rng.random() < 0.3:
        return LOCALS[kind]
    if kind == "R" or (depth == 0 and kind != "B"):
        return rng.choice(LEAVES[kind])

    class Parts(dict):
        def __missing__(self, part):
            if part == "S":
                return expression(rng, part, max(depth - 1, 0), in_body=True)
            return expression(rng, part.upper(), rng.randrange(depth or 1), in_body and part.isupper())

    return rng.choice(FORMS[kind]).format_map(Parts())


def assert_agrees(text, **values):
    # This spells out what JSON would hide: `undefined`, `NaN` and the difference between them and null.
    shown = f"[{text}].map(v => JSON.stringify([typeof v, String(v), v]))[0]"
    plain = f"(({', '.join(values)}) => {shown})(...{json.dumps(list(values.values()))})"
    try:
        expected = _quickjs.Context().eval(plain)
    except _quickjs.JSException:
        with pytest.raises(EvaluationError):
            evaluate(shown, **values)
    else:
        assert evaluate(shown, **values) == expected, text


@pytest.mark.parametrize("kind", "TNLOAB")
def test_random_expressions(kind):
    rng = random.Random(kind)
    for _ in range(EXAMPLES // 2 if kind == "B" else EXAMPLES):
        assert_agrees(expression(rng, kind, 3))


@pytest.mark.parametrize(
    "comparator",
    [
        "a.n - b.n",
        "b.n - a.n",
        "b.ok - a.ok || a.s.length - b.s.length",
        "a.s < b.s ? -1 : a.s > b.s ? 1 : 0",
        "a.s < b.s ? 1 : a.s > b.s ? -1 : 0",
        "b.n > a.n ? 1 : b.n < a.n ? -1 : 0",
        "b.s.localeCompare(a.s) || a.n - b.n",
        "a.id - b.id || a.missing.n - b.missing.n",
        "a.missing.n - b.missing.n",
        "String(a.n) - String(b.n)",
    ],
)
def test_sorting_by_keys(comparator):
    rng = random.Random(1)
    texts = ["", "a", "ab", "b", "10", "9"]
    rows = [
        {"id": n, "n": rng.randrange(5), "s": rng.choice(texts), "ok": rng.random() < 0.5} for n in range(60)
    ]
    assert_agrees(f"rows.toSorted((a, b) => {comparator}).map(r => r.id)", rows=rows)


@pytest.mark.parametrize(
    "key",
    [
        "new Date(X * 1e9)",
        "`${X}`",
        "X * 2 ** 60 + 1",
        "-(2 ** 60) * X - 1",
        "(X ? new Date(X) : 'x')",
        "(X ? 2 ** 60 : 0.5)",
    ],
)
def test_sorting_by_dates_numerals_and_big_integers_is_that_of_the_comparator(key):
    rows = [{"id": id, "n": n} for id, n in enumerate(random.Random(1).choices(range(12), k=40))]
    gap = f"({key.replace('X', 'b.n')}) - ({key.replace('X', 'a.n')})"
    comparators = [f"(a, b) => {gap}", f"function (a, b) {{ return {gap} }}", f"(a, b) => [{gap}][0]"]
    *by_keys, plain = (evaluate(f"rows.toSorted({each})", rows=rows) for each in comparators)
    assert by_keys == [plain, plain]


def test_a_date_in_the_usual_form_is_read_as_any_other():
    days = [f"2023-{month}-{day}" for month in ("00", "02", "12", "13") for day in ("00", "01", "31", "32")]
    times = ["", "T23:59:59Z", "T24:00:00Z", "T10:00:60Z", "T10:00:00.123999-02:30", "T00:00:00.500+19:59"]
    texts = [day + time for day in days for time in times]
    assert evaluate("texts.filter(t => !Object.is(Date.parse(t), Date.parse(t + ' ')))", texts=texts) == []


def test_collation_by_keys_is_that_of_the_comparator():
    texts = random.Random(1).choices(["a", "A", "á", "Á", "ab", "aB", "b", "a\u0301", ""], k=60)
    by_keys = evaluate("texts.sort((a, b) => a.localeCompare(b))", texts=texts)
    assert by_keys == evaluate("texts.sort((a, b) => 1 * a.localeCompare(b))", texts=texts)
