"""An expression pays for what it reads of a large value, and gives what it would give with all of it."""

import weakref

import pytest

from pacc_runtime.errors import EvaluationError
from pacc_runtime.limits import MAX_VALUE_DEPTH
from pacc_runtime.machine.notes import Notes
from pacc_runtime.sandbox import inputs, scripts
from support.sandbox import compiled, evaluate

ROWS = [
    {
        "id": n,
        "team": f"t{n % 3}",
        "price": n / 2,
        "tags": ["a", {"7": 1.0, "b": 2, "3": n}],
        "big": 2**60 + n,
    }
    | ({"rare": n, "toJSON": "x", "$map": 1, "__proto__": 2, "length": 1} if n % 50 == 49 else {})
    for n in range(70)
]
DATA = {
    "rows": ROWS,
    "byId": {f"k{row['id']}": row for row in ROWS},
    "data": {
        "rows": ROWS,
        "again": ROWS,
        "count": 2.0,
        "text": "é" * 9_000,
        "numeric": True,
        "0": "a",
        "1": 1,
    },
    "mixed": [*ROWS, None, 5],
    "numbers": list(range(900)),
    "field": "team",
    "i": 49,
}
EXPRESSIONS = """
    rows.filter(r => r.team == "t1")
    Object.groupBy(rows, r => r[field])
    rows.map(r => r.rare ?? r["ra" + "re"] ?? r.none ?? null)
    rows.map(r => ["rare" in r, r.hasOwnProperty("big"), Object.hasOwn(r, "pri" + "ce"), "x" in r, r["$" + "map"] ?? 0])
    rows.map(r => [r.toJSON ?? 0, r["__proto__"] ?? 0, r.length ?? 0, r.toString(), typeof r, r.big + 1])
    rows.map(r => Object.keys(r).map(k => r[k]))
    rows.map(r => "id team price tags big rare a b c".split(" ").map(k => r[k] ?? null))
    rows.map(({id, ...rest}) => rest)
    rows.map(({[field]: t, ["pri" + "ce"]: p, rare = 0}) => [t, p, rare])
    rows.map(r => ({...r, id: 0}))
    rows.map(r => Object.assign({}, r))
    rows.filter(r => r.id % 30 == 19).map(r => [{...r}, r, rows.indexOf(r), r === rows[r.id], rows[0]])
    [Object.values(byId).filter(r => r.id > 67).map(r => ({...r})), byId, Object.keys(byId)]
    [3, 5, 7, 49].map(n => Object.keys(rows.find(r => r.id == n)))
    rows.slice(0, 2).flat().map(r => { const keys = Object.keys(r); r.id = keys })
    rows.map(r => Array.from(r).length)
    JSON.stringify(rows.slice(48, 51), null, 1)
    JSON.stringify(byId, ["k1", "id"])
    rows.toSorted((a, b) => b.price - a.price).slice(0, 2)
    [rows[i], rows[3].id, rows.at(-1), rows.at(500) ?? 0, rows[-1] ?? 0, rows["01"] ?? 0, rows.length, rows.x ?? 0]
    [rows[i] === rows[i], rows.includes(rows[5]), data.rows === data.again, data.rows[0] === rows[0]]
    [new Set([...rows, ...rows]).size, Array.isArray(rows), 69 in rows, 70 in rows, "map" in rows]
    [[].concat(numbers).length, [numbers].flat().length, `${numbers}`, numbers == 0, Math.max(...numbers)]
    [numbers[i + 1], numbers.at(i * 2), Object.keys(numbers).length, (([a, , b]) => a + b)(numbers)]
    numbers.map(n => byId["k" + n]?.id ?? null)
    [byId["k" + i], "k70" in byId, "k69" in byId, byId.k1.tags, Object.keys(byId)]
    Object.values(byId).filter(r => r.id > 67)
    [data.count, data.text.length, data.rows[i].rare, data.none ?? 0, Object.keys(data)]
    [i ? data : 0, i ? rows : 0, {byId}]
    ["a10".localeCompare("a9", "en", data), Object.fromEntries([data]), [...new Map([data])]]
    Object.entries(data).map(([k, v]) => [k, v.length ?? null, v[5] ?? null])
    mixed.map(r => r?.id ?? r)
    (() => { const out = []; for (const r of rows) if (r.id < 2) out.push(r); return [out, numbers[3]] })()
    rows.flat().map(r => { r.id = 1 })
    [numbers].flat(0).map(list => list.push(1))
    [data].flat().map(d => { delete d.count })
    rows.map(r => r.trim())
    byId.map(r => r)
    [rows.find(r => r.id), "é😀".slice(0, 2), String.fromCharCode(0xd800)]
    [rows.find(r => r.id), String.fromCharCode(0xd800)]
    [rows.find(r => r.id), 1e300, 2 ** 60, new Date(0), "NaN"]
"""


def outcome(text, notes):
    expression = compiled(text, *DATA)
    assert not expression.faults
    values = [DATA[name] for name, _ in expression.variables]
    try:
        return repr(scripts.evaluate_script(expression.code, values, True, notes))
    except EvaluationError as error:
        return str(error)


@pytest.mark.parametrize("text", [line.strip() for line in EXPRESSIONS.strip().splitlines()])
def test_an_excerpt_gives_what_the_whole_value_gives(text):
    notes = Notes(enabled=True)
    whole = outcome(text, Notes(enabled=False))
    assert [outcome(text, notes), outcome(text, notes)] == [whole, whole]


@pytest.fixture
def handed_over(monkeypatch):
    """The texts that were written for the engine."""
    texts, encode = [], inputs.encode
    monkeypatch.setattr(inputs, "encode", lambda value: texts.append(encode(value)) or texts[-1])
    return texts


WIDE = [{"id": n, "body": "x" * 200} for n in range(500)]


@pytest.mark.parametrize(
    "text, expected, most_characters",
    [
        ("table[key].id", 7, 1_000),
        ("table['k' + (i + 1)].id + rows[i].id + rows.at(-1).id + rows.length", 1014, 6_000),
        ("all.table[key].id + all.rows[i].id", 14, 2_000),
        ("key in table && !('other' in table)", True, 2_000),
        ("rows.filter(r => r.id == i)", [WIDE[7]], 4_000),
        ("({...rows.find(r => r.id == i)})", WIDE[7], 5_000),
        ("rows.filter(r => r.id < 9).map(r => ({...r}))", WIDE[:9], 8_000),
        ("JSON.parse(JSON.stringify(rows.slice(i, i + 9)))", WIDE[7:16], 8_000),
        ("rows.map(r => table['k' + r.id].id).length", 500, 30_000),
    ],
)
def test_only_what_is_read_is_handed_over(handed_over, text, expected, most_characters):
    table = {f"k{row['id']}": row for row in WIDE}
    assert (
        evaluate(text, table=table, rows=list(WIDE), all={"table": table, "rows": WIDE}, key="k7", i=7)
        == expected
    )
    assert sum(map(len, handed_over)) < most_characters


def test_tables_that_are_too_much_together_can_be_looked_up_together(monkeypatch):
    monkeypatch.setattr(inputs, "MAX_INPUT_STEPS", 30_000)
    tables = {f"t{n}": list(WIDE) for n in range(12)}
    assert evaluate(" + ".join(f"{name}[i + 1].id" for name in tables), i=1, **tables) == 24


def test_a_loop_hands_a_column_over_once(handed_over):
    rows = list(WIDE)
    assert [evaluate("rows.find(r => r.id == i).id", rows=rows, i=i) for i in range(5)] == [0, 1, 2, 3, 4]
    assert sum(len(text) > 1_000 for text in handed_over) == 1


def test_the_engine_holds_no_value_of_a_run_that_is_over():
    class Text(str):
        pass

    notes, rows = Notes(enabled=True), [{"id": 1, "body": Text("x")}, *WIDE]
    body = weakref.ref(rows[0]["body"])
    assert scripts.evaluate_script(compiled("rows.some(r => r.id)", "rows").code, [rows], True, notes) is True
    del notes, rows
    assert body() is None


def test_rows_that_are_passed_on_count_towards_the_limits():
    with pytest.raises(EvaluationError, match="too much work"):
        evaluate("Array(2000).fill(a)", a={"text": "x" * 50_000})
    deep = [1] * 1_000
    for _ in range(MAX_VALUE_DEPTH - 2):
        deep = [deep]
    assert evaluate("[a].slice()", a=deep) == [deep]
    with pytest.raises(EvaluationError, match="nested more than"):
        evaluate("[[a]].slice()", a=deep)


def test_rows_bring_steps_of_their_own_except_in_a_run_of_the_first_format(monkeypatch):
    monkeypatch.setattr(scripts, "MAX_STEPS", 30_000)
    code = compiled(r'rows.map(r => r.note.replace(/\s+/g, " ")).at(-1)', "rows").code
    rows = [{"note": "Please  deliver to the back door"}] * 300
    assert scripts.evaluate_script(code, [rows], False) == "Please deliver to the back door"
    with pytest.raises(EvaluationError, match="too much work"):
        scripts.evaluate_script(code, [rows], False, Notes(enabled=False))
