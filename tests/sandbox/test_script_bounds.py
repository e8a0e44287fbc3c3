"""Each way in which an expression tries to hang or to fill memory. A small budget keeps these quick."""

import _quickjs
import pytest

from pacc_runtime.errors import EvaluationError
from pacc_runtime.limits import MAX_VALUE_DEPTH
from pacc_runtime.sandbox import inputs, scripts
from support.sandbox import evaluate

DOUBLED = "Array(60).fill(0).reduce(a => [a, a], [1])"
DATA = {"text": "a" * 200_000, "xs": list(range(5_000))}


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(scripts, "MAX_STEPS", 600_000)
    monkeypatch.setattr(scripts, "_STEPS_PER_ROW", 10)
    monkeypatch.setattr(inputs, "MAX_INPUT_STEPS", 600_000)


@pytest.mark.usefixtures("small_budget")
@pytest.mark.parametrize(
    "text",
    [
        "Array(2 ** 32 - 1).join('')",
        "Array.from({length: 1e9})",
        "'a'.repeat(2e9).length",
        "'a'.padStart(2e9)",
        "7 ** 300000",
        "xs.reduce(n => n * n, 3)",
        "xs.reduce(s => s + s, 'a')",
        "xs.reduce(a => a.concat(a), [1])",
        "xs.reduce((a, x) => [...a, x], [])",
        "xs.reduce((a, x) => ({...a, [x]: 1}), {})",
        "xs.map(x => xs.map(y => 0)).length",
        "xs.some(x => xs.includes(-1))",
        "xs.map(x => (text + x).at(0))",
        "xs.map(x => text + x === text + x)",
        "xs.map(x => ({})[text + x] ?? 0)",
        "xs.map(x => text)",
        "xs.map(x => text).sort().length",
        "xs.sort((a, b) => text).length",
        "xs.join(text)",
        "text.includes(text.slice(1e5) + 'b')",
        "text.lastIndexOf(text.slice(1e5) + 'b')",
        "text.split(text.slice(1e5) + 'b')",
        "text.replaceAll('a', text)",
        "text.replace(/a/g, '$`')",
        "/(a*)\\1b/.test(text)",
        "('a' + '\\u0301\\u0316'.repeat(1e4)).normalize()",
        DOUBLED,
        f"{DOUBLED} + ''",
        f"{DOUBLED} < 1",
        f"{DOUBLED}.flat(Infinity)",
        f"JSON.stringify({DOUBLED})",
        "xs.reduce(a => [a], []).join()",
        "xs.reduce(s => `${s}${s}`, 'a')",
        "(() => { for (const x of xs) for (const y of xs) {} })()",
        "(() => { const a = [1]; for (const x of a) a.push(x) })()",
        "(() => { const s = new Set([1]); for (const x of s) { s.delete(x); s.add(x) } })()",
        "(() => { const a = []; a[4e9] = 1 })()",
        "(() => { const a = []; a.length = 4e9 })()",
        "(() => { const a = [...xs]; for (const x of xs) a.reverse() })()",
        "(() => { const o = {}; o.self = o; return o })()",
        "(() => { const f0 = () => 1;"
        + "".join(f"const f{n + 1} = () => f{n}() + f{n}();" for n in range(30))
        + "return f30() })()",
    ],
)
def test_work_is_bounded_without_the_clock(text):
    with pytest.raises(EvaluationError, match=r"too much work|more than|at most|too many"):
        evaluate(text, **DATA)


@pytest.mark.usefixtures("small_budget")
def test_shared_input_is_refused_before_it_is_copied():
    value = [1]
    for _ in range(60):
        value = [value, value]
    with pytest.raises(EvaluationError, match="too much data"):
        evaluate("JSON.stringify(a)", a=value)


def test_backtracking_is_stopped_and_the_sandbox_recovers(monkeypatch):
    monkeypatch.setattr(scripts, "_REGEX_SECONDS", 0.15)
    with pytest.raises(EvaluationError, match="too much time"):
        evaluate("/(a+)+b/.test('a'.repeat(60))")
    assert evaluate("1 + 1") == 2


def test_deep_json_text_fails_cleanly():
    with pytest.raises(EvaluationError):
        evaluate("JSON.parse('['.repeat(1e5) + ']'.repeat(1e5)).length")


def test_the_deepest_value_and_expression_work():
    value = 1
    for _ in range(MAX_VALUE_DEPTH):
        value = [value]
    assert evaluate("a.slice()", a=value) == value
    assert evaluate("[a + '', a.flat(Infinity), JSON.stringify(a).length]", a=value) == ["1", [1], 501]
    assert evaluate("[1].some(x => " * 30 + "x" + ")" * 30) is True


def test_other_threads_do_not_use_up_an_expressions_time(monkeypatch):
    engine = scripts._engine()
    real, interruptions = engine._run, [_quickjs.JSException("InternalError: interrupted")]

    def run(*arguments):
        if interruptions:
            raise interruptions.pop()
        return real(*arguments)

    monkeypatch.setattr(engine, "_run", run)
    assert (evaluate("1 + 1"), interruptions) == (2, [])
