"""Declaring `once`, `rate` and `editable`; the turns of a rate; and a run's values."""

import re
from types import SimpleNamespace

import anyio
import pytest

import pacc
from pacc_runtime.drivers import rates
from pacc_runtime.tools.spec import ToolSpec


def refund(order: int, cents: int) -> None: ...


@pytest.mark.parametrize(
    ("text", "rate"),
    [("5/s", (5, 1)), (" 100 / min ", (100, 60)), ("1/200ms", (1, 0.2)), ("9/day", (9, 86400))],
)
def test_the_options_are_stored(text, rate):
    tool = pacc.tool(refund, key="order", once="1h 30m", rate=text, editable="cents")
    assert (tool.spec.rate, tool.spec.once, tool.spec.editable) == (rate, 5400, ("cents",))
    assert ToolSpec.from_dict(tool.spec.to_dict()) == tool.spec
    assert tool.with_options(once=False, rate=None, editable=[]).spec == pacc.tool(refund, key="order").spec


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"once": True}, "`once` needs a `key`"),
        ({"once": True, "key": ["order"], "effect": "read"}, "its `effect` is `read`"),
        ({"once": 1}, 'or a duration, such as "24h", and is 1'),
        ({"once": "true"}, '"true" is not a duration'),
        ({"once": "0s"}, "longer than zero"),
        ({"editable": ["cent"]}, "`editable` names `cent`, which is not a parameter. Did you mean `cents`?"),
        ({"rate": 5}, 'must be text, such as "5/s"'),
        *(({"rate": text}, "is not a rate") for text in ("", "5", "0/s", "0.5/s", "5/0s", "5/month", "-1/s")),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(pacc.UsageError, match=re.escape(message)):
        pacc.tool(refund, **options)


@pytest.mark.parametrize("setting", ['rate = "5/s"', 'once = true\nkey = ["n"]'])
def test_a_plan_has_no_rate_or_key_of_its_own(tmp_path, setting):
    (tmp_path / "inner.plan").write_text('input n: integer\nstep s = sleep "1s"')
    (tmp_path / "pacc.toml").write_text(f'tools = ["inner.plan"]\n[overrides.inner]\n{setting}')
    with pytest.raises(pacc.UsageError, match="cannot apply to it"):
        pacc.compile("step r = inner(n: 1)", tools=[tmp_path / "pacc.toml"])


def test_an_event_stays_untrusted_through_a_plan():
    inner = pacc.compile('plan ask\nstep reply = wait "customer" as integer', tools=[])
    tools = [inner, pacc.tool(refund, guarded=["cents"])]
    with pytest.raises(pacc.PlanError, match="untrusted"):
        pacc.compile("step a = ask()\nstep r = refund(order: 1, cents: a)", tools=tools)


@pytest.fixture
def clock(monkeypatch):
    """It stands still. A sleep is noted, and ends at once, or is cancelled if `gives_up`."""
    clock = SimpleNamespace(now=0.0, sleeps=[], gives_up=False, moves=False)

    async def sleep(seconds):
        clock.sleeps.append(seconds)
        clock.now += seconds * clock.moves
        if clock.gives_up:
            raise TimeoutError

    monkeypatch.setattr(rates, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(rates, "anyio", SimpleNamespace(sleep=sleep))
    return clock


def test_turns_go_in_order_and_one_that_is_given_up_is_free(clock):
    tool = ToolSpec(name="turns", rate=(2, 10.0))
    for _ in range(4):
        anyio.run(rates.wait_for_turn, tool)
    clock.gives_up = True
    for _ in range(3):
        with pytest.raises(TimeoutError):
            anyio.run(rates.wait_for_turn, tool)
    clock.now, clock.gives_up = 20, False
    anyio.run(rates.wait_for_turn, tool)
    assert clock.sleeps == [10, 10, 20, 20, 20]


def test_calls_that_were_held_up_do_not_start_in_a_bunch(clock):
    tool, starts, clock.moves = ToolSpec(name="starts", rate=(2, 10.0)), [], True
    for _ in range(5):
        anyio.run(rates.wait_to_start, tool)
        starts.append(clock.now)
    assert starts == [0, 0, 10, 10, 20]


def test_each_call_has_its_own_copy_of_the_values():
    def roles(context: pacc.ToolContext) -> list:
        context.values["roles"].append("admin")
        return context.values["roles"]

    result = pacc.run("step a = roles()\nstep b = roles()", tools=[roles], values={"roles": ["clerk"]})
    assert result.output == ["clerk", "admin"]
