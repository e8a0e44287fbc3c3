import pytest

import pacc
from support.agents import Shop

COUNT = "step r = repeat 5 { step n = (previous?.n ?? 0) + 1 } until n == 3 collect "


@pytest.mark.parametrize(
    ("value", "expected"),
    [("{n, last: previous?.n ?? 0}", [{"n": n, "last": n - 1} for n in (1, 2, 3)]), ("null", [None] * 3)],
)
def test_it_gives_a_value_for_each_round(value, expected):
    assert pacc.run(COUNT + value, tools=[]).output == expected


def test_it_waits_for_a_later_step_that_it_names():
    assert pacc.run(f"{COUNT} n * k\nstep k = 2\noutput r", tools=[]).output == [2, 4, 6]


def test_no_round_runs_once_the_list_is_too_large(monkeypatch):
    monkeypatch.setattr("pacc_runtime.machine.control.MAX_VALUE_SIZE", 250)
    shop = Shop()
    plan = 'step r = repeat 9 { step p = post(to: "a") } until false collect "x".repeat(100)'
    result = pacc.run(plan, tools=shop.tools)
    assert (result.status, len(shop.calls)) == ("failed", 3) and "large" in result.errors[0].message


@pytest.mark.parametrize(
    ("plan", "code"),
    [
        (f"{COUNT} n\nstep p = post(to: r)", "type-mismatch"),
        (
            "step r = repeat 1 { step m = inbox()\nstep k = 1 } until true collect m.sender\n"
            'step s = mail(to: r[0], body: "")',
            "untrusted-flow",
        ),
        ("step r = for x in [1] { step a = x } collect a", "syntax"),
        ("step r = for x in [1] {\n continue\n}", "syntax"),
    ],
)
def test_a_wrong_use_is_rejected(plan, code):
    with pytest.raises(pacc.PlanError) as caught:
        pacc.compile(plan, tools=Shop().tools)
    assert caught.value.diagnostics[0].code == code
