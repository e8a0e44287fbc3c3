"""What expressions mean: JavaScript's meaning, exact integers, and data that stays data."""

import math
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

from pacc_runtime.errors import EvaluationError
from pacc_runtime.machine.notes import Notes
from pacc_runtime.sandbox.scripts import evaluate_script, script_is_truthy
from pacc_runtime.sandbox.templates import render_template
from support.sandbox import compiled, evaluate

ROWS = [{"name": "pear", "n": 2}, {"name": "Fig", "n": 10}, {"name": "apple", "n": 2}]
BIG = 2**53 + 1


@pytest.mark.parametrize(
    "text, expected",
    [
        ("1 + '1' + [2, [3]] + {} + null", "112,3[object Object]null"),
        ("['3' * '4', 7 % -4, 2 ** -1, 1 / 4, -'2', +true]", [12, 3, 0.5, 0.25, -2, 1]),
        ("[1 == '1', 1 === '1', null == undefined, [] == '', '10' < '9', '10' < 9]", [1, 0, 1, 1, 1, 0]),
        (
            "[typeof rows, typeof rows.x, typeof null, 'n' in rows[0]]",
            ["object", "undefined", "object", True],
        ),
        ("rows[9]?.name.trim()[rows.length] ?? 'none'", "none"),
        ("rows.filter(r => r.n < 5).map(r => r.name).join('+')", "pear+apple"),
        ("[rows.map(r => r.n).sort(), rows[0].n]", [[10, 2, 2], 2]),
        ("[rows.reverse()[0].name, rows[0].name]", ["apple", "pear"]),
        ("rows.map(r => r.name).sort((a, b) => a.localeCompare(b))", ["apple", "Fig", "pear"]),
        ("['f', 'É', 'E', 'e'].sort((a, b) => a.localeCompare(b))", ["e", "E", "É", "f"]),
        ("'a10'.localeCompare('a9', undefined, {numeric: true})", 1),
        ("'É'.localeCompare('e', 'en', {sensitivity: 'base'})", 0),
        (
            "Object.entries(Object.groupBy(rows, r => r.n)).map(([k, v]) => [k, v.length])",
            [["2", 2], ["10", 1]],
        ),
        ("rows.map(({name, ...rest}) => rest)[1]", {"n": 10}),
        ("[[1, 2, 3]].map(([first, ...rest]) => rest)", [[2, 3]]),
        ("({...rows[0], [rows[1].name]: 1, n: 3})", {"name": "pear", "n": 3, "Fig": 1}),
        ("[0, 'a', null, ''].filter(Boolean)", ["a"]),
        ("['1', '2.5'].map(Number)", [1, 2.5]),
        ("Math.max(...rows.map(r => r.n), 3)", 10),
        ("Array.from({length: 3}, (_, i) => i * i)", [0, 1, 4]),
        ("[...Array(2).keys(), ...Array(2).fill('x')]", [0, 1, "x", "x"]),
        ("'a/b/c.txt'.split('/').pop()", "c.txt"),
        ("'FAILED t.py:12'.match(/(?<file>\\S+):(\\d+)/).groups.file", "t.py"),
        ("[...'a1b22'.matchAll(/\\d+/g)].map(m => m.index)", [1, 3]),
        ("'ab'.replace(/(a)(b)/, '$2$1$$$&$3')", "ba$ab$3"),
        ("'aa'.replace(/a/g, m => 'a'.replace(/a/g, 'b'))", "bb"),
        ("['a', 'a'].map(s => /a/g.test(s))", [True, True]),
        ("(' a\\t\\tb\\n'.repeat(50)).split(/\\s+/).slice(-3)", ["a", "b", ""]),
        (
            "[(1.005).toFixed(2), (255).toString(16), parseInt('12px'), parseFloat('1e3x')]",
            ["1.00", "ff", 12, 1000],
        ),
        ("JSON.stringify({a: [undefined], b: undefined, c: NaN})", '{"a":[null],"c":null}'),
        ("JSON.stringify(rows[0], ['n'], 1)", '{\n "n": 2\n}'),
        ("encodeURIComponent('é &')", "%C3%A9%20%26"),
    ],
)
def test_meaning(text, expected):
    assert evaluate(text, rows=ROWS) == expected


@pytest.mark.parametrize(
    "text, hint",
    [
        ("rows.first.name", "field `name` of undefined"),
        ("rows.first[rows[0].name]", "field `pear` of undefined"),
        ("rows.first.trim()", "method `trim` of undefined"),
        ("rows[0].map(x => x)", "no method `map` on an object"),
        ("rows.first", "is `undefined`"),
        ("rows.map(r => ({id: r.id}))", "field `id`"),
        ("[0 / 0]", "`NaN`"),
        ("1 / 0", "`Infinity`"),
        ("/a/", "regular expression"),
        ("'😀'[0]", "lone surrogate"),
        ("({['😀'[0]]: 1})", "lone surrogate"),
        ("Array(300).fill(0).reduce(a => [a], 0)", "250 levels"),
        ("[].reduce((a, b) => a + b)", "starting value"),
        ("rows.map(1)", "A function such as"),
        ("JSON.parse('{')", "not JSON"),
        ("[...rows[0]]", "not an object"),
    ],
)
def test_errors(text, hint):
    with pytest.raises(EvaluationError, match=hint):
        evaluate(text, rows=ROWS)


@pytest.mark.parametrize(
    "text, expected",
    [
        ("[a].map(r => r.id)", [BIG]),
        ("a.small + 1", 2),
        (
            "[a.id === 9007199254740993, a.id === 9007199254740992, a.id > 9007199254740992]",
            [True, False, True],
        ),
        ("[a.id == '9007199254740993', [a.id].includes(a.id), typeof a.id]", [True, True, "number"]),
        (
            "[String(a.id), 'n' + a.id, [a.id].join(), a.id.toFixed(1)]",
            [f"{BIG}", f"n{BIG}", f"{BIG}", f"{BIG}.0"],
        ),
        ("JSON.stringify([a.id])", f"[{BIG}]"),
        ("[JSON.parse('[9007199254740993]')[0], Number('9007199254740993')]", [BIG, BIG]),
        (
            "[parseInt('9007199254740993x'), parseFloat('9007199254740993'), '9007199254740993' * 1]",
            [BIG] * 3,
        ),
        ("[a.id + 1, a.id - a.id, a.id % 10, a.id * 2 / 2, -a.id]", [BIG + 1, 0, 3, BIG, -BIG]),
        ("[9007199254740991 + 2, 94906267 * 94906267, 3 ** 40]", [BIG, 94906267**2, 3**40]),
        ("[Math.max(a.id, 1), Math.abs(-a.id), Math.round(a.id)]", [BIG] * 3),
        ("[a.id, a.id - 1, 1].sort((x, y) => x - y)", [1, BIG - 1, BIG]),
        ("[1.5e300 * 2, 1.2345678901234567e19, a.real]", [3e300, 1.2345678901234567e19, 1e20]),
    ],
)
def test_big_integers_are_exact(text, expected):
    assert repr(evaluate(text, a={"id": BIG, "small": 1, "real": 1e20})) == repr(expected)


# The last is one that a float holds exactly, and whose quotient is nearest to the next integer.
NANOSECONDS = [
    1700000000123456789,
    1700000000123999999,
    1700000000124000001,
    1700000000123499999,
    9000000000123999232,
]


@pytest.mark.parametrize("ns", [*NANOSECONDS, *(-ns for ns in NANOSECONDS)])
@pytest.mark.parametrize(
    "scaling, unit", [("/ 1000000", 10**6), ("/ 1e9", 10**9), ("* 1e-6", 10**6), ("/ -1e18", -(10**18))]
)
def test_a_big_integer_that_is_scaled_down_rounds_as_its_true_value(ns, scaling, unit):
    exact = Fraction(ns, unit)
    near, *rounded = evaluate(
        f"[ns {scaling}].flatMap(q => [q, Math.floor(q), Math.ceil(q), Math.round(q)])", ns=ns
    )
    assert rounded == [math.floor(exact), math.ceil(exact), round(exact)]
    assert abs(near - exact) <= math.ulp(near)
    template = "{% set q = ns " + scaling + " %}{{ q }} {{ q | int }}"
    assert render_template(template, {"ns": ns}) == f"{near} {int(exact)}"


def test_negative_big_integers_are_exact_and_in_order():
    n = -1700000000123456789
    assert repr(evaluate("[n, n - 1, 5 + n, 0 - -n, Number(`${n}`)].slice()", n=n)) == repr(
        [n, n - 1, n + 5, n, n]
    )
    assert evaluate("[n < -1e12, n < -0.5, n > -1e30, -1e12 > n, n <= -Infinity]", n=n) == [True] * 4 + [
        False
    ]
    assert evaluate("[Math.min(n, -1e12), Math.max(n, -1e12), Math.max(n, -1e30)]", n=n) == [n, -(10**12), n]
    assert evaluate("JSON.stringify([n])", n=n) == f"[{n}]"


def test_a_run_of_the_first_format_divides_big_integers_as_it_did():
    with pytest.raises(EvaluationError, match="would round it"):
        evaluate_script("(v0)=>$div(v0,1e6)", NANOSECONDS[:1], notes=Notes(enabled=False))
    with pytest.raises(EvaluationError, match="would round"):
        render_template("{{ ns / 1000000 }}", {"ns": NANOSECONDS[0]}, is_first_format=True)


def test_a_quotient_that_is_too_large_for_its_fraction_is_refused_with_a_way_out():
    with pytest.raises(EvaluationError, match=r"\(a - a % b\) / b"):
        evaluate("Math.floor(a / 3)", a=2**60)
    assert evaluate("(a - a % 3) / 3", a=2**60) == 2**60 // 3
    with pytest.raises(EvaluationError, match="a // b"):
        render_template("{{ a / 3 }}", {"a": 2**60})


@pytest.mark.parametrize(
    "text", ["n / 2", "n + 0.5", "n * 1.5", "Math.sqrt(n)", "n.toPrecision(20)", "n ** 999"]
)
def test_big_integers_are_not_rounded(text):
    with pytest.raises(EvaluationError, match="integer"):
        evaluate(text, n=BIG)


def test_data_is_plain():
    keys = ["__proto__", "constructor", "toString", "toJSON", "valueOf", "map", "$map", "length", "\0", "😀"]
    data = {key: {"text": f"a\0😀\\ud800{key}"} for key in keys}
    assert evaluate("[{...a}, Object.fromEntries(Object.entries(a))]", a=data) == [data, data]
    assert evaluate("keys.map(k => a[k])", a=data, keys=keys) == list(data.values())
    assert evaluate("[a.map, a['constructor'], '' + a]", a=data) == [
        data["map"],
        data["constructor"],
        "[object Object]",
    ]
    assert evaluate("({__proto__: {x: 1}})") == {"__proto__": {"x": 1}}


@pytest.mark.parametrize("value", [{}, [], "a", 1, True, BIG])
def test_nothing_inherited_can_be_read(value):
    names = ["constructor", "__proto__", "toString", "valueOf", "push", "map", "$map", "trim", "isWellFormed"]
    assert set(evaluate("names.map(name => typeof v[name])", v=value, names=names)) == {"undefined"}
    assert {evaluate(f"typeof v['{name}']", v=value) for name in names} == {"undefined"}


@pytest.mark.parametrize("text, truth", [("a.x", False), ("[]", True), ("0 / 0", False), ("'0'", True)])
def test_truthiness(text, truth):
    expression = compiled(text)
    assert script_is_truthy(expression.code, [{} for _ in expression.variables]) is truth


def test_a_kept_input_changes_nothing():
    large = list(range(1000))
    for _ in range(2):
        assert evaluate("[a === b, a.sort((x, y) => y - x)[0], a.fill(7)[0], b[0]]", a=large, b=large) == [
            0,
            999,
            7,
            0,
        ]
    assert [evaluate("a[0]", a=[n] * 1000) for n in range(40)] == list(range(40))


def test_any_thread_can_evaluate():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: evaluate("n * 2", n=n), range(100))) == list(range(0, 200, 2))
