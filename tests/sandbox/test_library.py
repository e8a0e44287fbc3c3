"""Sets, maps, dates, locale texts and changes in place. Dates and locale texts are Node's, in UTC."""

import time
from datetime import UTC, datetime

import pytest

import pacc
from pacc_runtime.errors import EvaluationError
from pacc_runtime.sandbox import scripts
from pacc_tools import clock
from support.sandbox import compiled, evaluate


@pytest.fixture
def far_from_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "XXX-9")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    "text, expected",
    [
        ("2024-03", "2024-03-01T00:00:00.000Z"),
        ("2024-03-05T10:00", "2024-03-05T10:00:00.000Z"),
        ("2024-03-05 10:00:01.123456", "2024-03-05T10:00:01.123Z"),
        ("2024-03-05T10:00:00-0530", "2024-03-05T15:30:00.000Z"),
        ("March 5, 2024 12:00 AM", "2024-03-05T00:00:00.000Z"),
        ("3/5/2024, 1:02:03 PM", "2024-03-05T13:02:03.000Z"),
        ("Tue, 5 Mar 2024 10:00:00 -0800 (PST)", "2024-03-05T18:00:00.000Z"),
        ("Tue Mar 05 10:00:00 +0000 2024", "2024-03-05T10:00:00.000Z"),
        ("13/5/2024", None),
        ("soon", None),
    ],
)
def test_a_date_is_read_in_utc(far_from_utc, text, expected):
    assert evaluate("new Date(text).toJSON()", text=text) == expected


@pytest.mark.parametrize(
    "text, expected",
    [
        ("new Date(2024, 1, 30, 1).getHours()", 1),
        ("[new Date(0)]", ["1970-01-01T00:00:00.000Z"]),
        ("new Date(0) + ''", "Thu Jan 01 1970 00:00:00 GMT+0000 (Coordinated Universal Time)"),
        ("(d => { d.setDate(d.getDate() + 31); return d.toDateString() })(new Date(0))", "Sun Feb 01 1970"),
        ("new Date(0).toLocaleString('en-US')", "1/1/1970, 12:00:00 AM"),
        ("new Date(0).toLocaleDateString('en-US', {dateStyle: 'full'})", "Thursday, January 1, 1970"),
        ("new Date(0).toLocaleDateString('en-US', {month: 'short', day: 'numeric'})", "Jan 1"),
        ("(1234567.8915).toLocaleString()", "1,234,567.892"),
        ("(-1.005).toLocaleString('en-US', {style: 'currency', currency: 'USD'})", "-$1.01"),
        ("(0.256).toLocaleString('en-US', {style: 'percent'})", "26%"),
        ("(2 ** 64 + 1).toLocaleString('en-US')", "18,446,744,073,709,551,617"),
        ("new Set([2 ** 64, 2 ** 64, 2 ** 64 + 1, 1, '1', '\\u00001', 0, -0]).size", 6),
        ("[new Set()['constructor'], new Date(0).toJSON, [].splice].join()", ",,"),
    ],
)
def test_values(far_from_utc, text, expected):
    assert evaluate(text) == expected


@pytest.mark.parametrize(
    "text, message",
    [
        ("[new Set()].at(0)", "`[...set]` makes it a list"),
        ("[new Map()]", "`Object.fromEntries(map)`"),
        ("new Date(x)", "The date is not valid"),
        ("new Date(...[])", "`clock` pack"),
        ("x.getTime()", "`new Date(text)` reads it"),
        ("(1).toLocaleString(x)", '"en-US" only'),
        ("(1).toLocaleString('en-US', {[x]: 1})", "The option `(` is not available"),
        ("new Date(0).toLocaleString('en-US', {timeZone: x})", 'takes "UTC"'),
        ("new RegExp(x)", "The expression failed"),
        ("(s => s.forEach(n => s.add(n + 1)))(new Set([0]))", "too much work"),
        ("(a => { a.push(a); return a })([])", "levels deep"),
    ],
)
def test_failures(monkeypatch, text, message):
    monkeypatch.setattr(scripts, "MAX_STEPS", 100_000)
    with pytest.raises(EvaluationError) as raised:
        evaluate(text, x="(")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "change",
    [
        "r.ns.push(1)",
        "r.ns.pop()",
        "r.ns.shift()",
        "r.ns.unshift(1)",
        "r.ns.splice(0)",
        "Object.assign(r, {a: 1})",
    ],
)
def test_a_steps_value_is_never_changed(change):
    # Enough rows to stay in the engine between expressions.
    rows = [{"ns": [1, 2]} for _ in range(50)]
    with pytest.raises(EvaluationError, match="would change a value of the plan"):
        evaluate(f"rows.flat().map(r => {change})", rows=rows)
    assert evaluate("rows", rows=rows) == rows


def test_a_regular_expression_made_while_running_has_the_time_limit(monkeypatch):
    monkeypatch.setattr(scripts, "_REGEX_SECONDS", 0.03)
    monkeypatch.setattr(scripts, "_SECONDS", 1e6)
    with pytest.raises(scripts.CutOff):
        evaluate("new RegExp(pattern).test(text)", pattern="(a+)+$", text="a" * 28 + "!")


@pytest.mark.parametrize(
    "text, hint",
    [
        ("new Date()", "`clock` pack"),
        ("a.toLocaleString('de-DE')", '"en-US" only'),
        ("a.toLocaleString('en-US', {notation: 'compact'})", "`notation` is not available"),
        ("a.toLocaleString('en-US', {timeZone: 'Europe/Oslo'})", 'takes "UTC"'),
        ("a.toLocaleDateString('en-US', {era: 'long'})", "`era` is not available"),
    ],
)
def test_what_is_written_out_is_refused_before_running(text, hint):
    (fault,) = compiled(text, "a").faults
    assert hint in str(fault)


def test_the_clock_gives_a_text_that_a_date_reads():
    before = datetime.now(UTC).timestamp()
    seconds = evaluate("Date.parse(time) / 1000", time=clock.now())
    assert before - 0.002 <= seconds <= datetime.now(UTC).timestamp()


def test_a_date_in_a_step_is_known_to_be_its_text():
    with pytest.raises(pacc.PlanError, match=r"`new Date\(d\)`"):
        pacc.compile("step d = new Date(0)\noutput d.getTime()", tools=[])
