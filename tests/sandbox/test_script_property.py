"""The metered evaluation agrees with plain QuickJS on random safe expressions."""

import json
import random

import _quickjs
import pytest

from pacc_runtime.errors import EvaluationError
from support.sandbox import evaluate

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


def expression(rng, kind, depth):
    if kind == "A" and rng.random() < 0.6:
        kind = rng.choice("TNLO")
    if kind == "R" or depth == 0:
        return rng.choice(LEAVES[kind])

    class Parts(dict):
        def __missing__(self, part):
            return expression(rng, part, rng.randrange(depth))

    return rng.choice(FORMS[kind].split()).format_map(Parts())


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


@pytest.mark.parametrize("kind", FORMS)
def test_random_expressions(kind):
    rng = random.Random(kind)
    for _ in range(100):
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


def test_collation_by_keys_is_that_of_the_comparator():
    texts = random.Random(1).choices(["a", "A", "á", "Á", "ab", "aB", "b", "a\u0301", ""], k=60)
    by_keys = evaluate("texts.sort((a, b) => a.localeCompare(b))", texts=texts)
    assert by_keys == evaluate("texts.sort((a, b) => 1 * a.localeCompare(b))", texts=texts)
