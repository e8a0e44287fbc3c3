"""`pacc explain`."""

import pytest

from pacc.analysis.explanation import explain_text
from support.views import awkward_plan, step, work_of

TOOLS = ("--tools", "support.views")


@pytest.fixture
def explain(cli):
    return lambda plan: cli.json(
        "explain", cli.write("p.plan" if isinstance(plan, str) else "p.json", plan), *TOOLS
    )


def test_it_says_what_a_plan_can_do(cli):
    plan = """plan refunds "Pay them back."
input ids: [integer]
step rows = for id in ids max 50 concurrency 4 { step row = read(value: id) }
step rate = read()
step paid = pay(amount: rows.length)
step told = write(to: "ann") generate "Say so."
"""
    assert (
        cli("explain", cli.write("p.plan", plan), *TOOLS).out
        == """\
refunds: Pay them back.

Calls
  read               read   at most 51 calls
  pay                write  at most 1 call
  write              write  at most 1 call
  the default model  model  at most 2 calls

Writes
  `pay` in `paid` (line 5), at most 1 call
      amount from rows.length
  `write` in `told` (line 6), at most 1 call
      to = "ann"
      value written by a model

Approvals
  `pay` in `paid` (line 5): every call waits for a person.

At the same time
  `rows`, `rate`
  up to 4 items of `rows`

Why steps wait
  `paid`: it uses the value of `rows`; it can write, so it follows `rate`.
  `told`: it can write, so it follows `paid`.
"""
    )


def test_the_json_has_the_bounds_and_whole_arguments(explain):
    long = "x" * 5000
    found = explain({"steps": [step("a", "write", to=long, value=2**70)]})
    assert (found["max_model_calls"], found["tools"]) == (0, {"write": {"effect": "write", "max_calls": 1}})
    assert found["writes"][0]["fixed"] == {"to": long, "value": 2**70}


@pytest.mark.parametrize(
    ("plan", "waits"),
    [
        ("step a = read()\nstep z = read(value: a)", {"a": "reference"}),
        ("step a = read()\nstep z = do { step y = a }", {"a": "reference"}),
        ("step a = read()\nstep z after a = write()", {"a": "depends_on"}),
        ("step a = read()\nstep z = do { step y after a = read() }", {"a": "depends_on"}),
        ("step a = write()\nstep z = read()", {"a": "earlier-write"}),
        ("step a = read()\nstep z = write()", {"a": "earlier-step"}),
        ("step a = require true\nstep z after none = read()", {"a": "require"}),
        ("step a = do { require true }\nstep z = read()", {"a": "require"}),
        ("step a = try do { require true }\nstep z = write()", {"a": "earlier-step"}),
        (
            "step a after none = write()\nstep b after none = write()\nstep z = read()",
            {"a": "earlier-write", "b": "earlier-write"},
        ),
        ("step a = write()\nstep z after none = write()", {}),
    ],
)
def test_why_a_step_waits(explain, plan, waits):
    (last,) = (each for each in explain(plan)["steps"] if each["step"] == "z")
    assert {wait["step"]: wait["reason"] for wait in last["waits"]} == waits


def test_without_the_plan_it_does_not_guess_at_a_reason():
    assert "`b`: the plan orders it after `a`." in explain_text(
        work_of("step a = read()\nstep b after a = write()")
    )


def test_in_a_task_a_model_writes_every_argument(explain):
    (write,) = explain('step a = task "Go." using write')["writes"]
    assert (write["fixed"], write["generated"], write["max_calls"]) == ({}, ["to", "value"], 64)


def test_a_plans_text_cannot_add_a_line_or_steer_a_terminal(cli):
    lines = cli("explain", cli.write("p.json", awkward_plan()), *TOOLS).out.split("\n")
    assert all(line.isprintable() and not line.startswith("end") for line in lines)


def test_every_write_of_a_long_plan_is_listed():
    text = explain_text(work_of({"steps": [step(f"s{n}", "write") for n in range(1100)]}))
    assert text.count("`write` in") == 1100
    assert "... and 899 more" in text


def test_a_faulty_plan_is_rejected(cli):
    assert cli("explain", cli.write("p.plan", "step a = nothing()"), *TOOLS).status == 2


def test_it_lists_undos_events_and_timers():
    plan = """input ids: [integer]
step rows = for id in ids max 3 {
  step paid = try write(value: id) undo pay(amount: id)
  step reply = wait `reply-${id}` within "3d"
}
step pause = sleep "1h"
step go = wait "go"
step last = write() undo read(value: last)
"""
    work = work_of(plan)
    assert (
        explain_text(work).partition("Writes")[2]
        == """
  `write` in `rows.paid` (line 3), at most 3 calls
      value from id
  `pay` to undo `rows.paid` (line 3), at most 3 calls
      amount from id
  `write` in `last` (line 8), at most 1 call
  `read` to undo `last` (line 8), at most 1 call
      value from last

Approvals
  `pay` to undo `rows.paid` (line 3): every call waits for a person.

Events and timers
  `wait` in `rows.reply` (line 4): the event `reply-${id}`, for at most "3d", up to 3 times.
  `sleep` in `pause` (line 6): "1h".
  `wait` in `go` (line 7): the event "go", with no time limit.

Why steps wait
  `rows.reply`: the plan orders it after `rows.paid`.
  `pause`: the plan orders it after `rows`.
  `go`: the plan orders it after `pause`.
  `last`: the plan orders it after `go`."""
    )
