"""Plans that are long, deep or explosive. Python's stack holds 1,000 frames, so these lengths would show recursion."""

import json

import pytest

import pacc
from pacc.runnable import RunnablePlan
from pacc.toolsources.catalogue import parts_of
from pacc_runtime.ir import codec
from pacc_runtime.machine import control, evaluation
from pacc_runtime.machine.execution import Embedding
from pacc_runtime.machine.machine import Machine
from support.running import TOOLS, errors, once, statuses

LONG = 1_200
# The most blocks that fit around a call within the limit on depth.
DEEPEST = 47


def chain(first, link, length):
    """Step `s0` is `first`, and `link` makes each later step from a reference to the one before."""
    return [{"id": "s0", **first}, *({"id": f"s{n + 1}", **link({"$ref": f"s{n}"})} for n in range(length))]


def call(tool, **args):
    return {"operations": [{"tool": tool, "args": args}]}


@pytest.mark.parametrize("order", [list, reversed])
def test_a_long_chain_of_references(order):
    steps = chain({"value": 7}, lambda last: {"value": last}, LONG)
    assert once({"steps": list(order(steps))}).result.output == 7


def test_a_failure_blocks_a_long_chain():
    run = once({"steps": chain(call("halve", n=3), lambda last: call("add", a=last), LONG)})
    assert (errors(run), statuses(run)[f"s{LONG}"]) == ([("tool-failed", "s0")], "blocked")


def test_long_loops_that_never_wait():
    steps = [
        {"id": "each", "for": "x", "in": [0] * LONG, "max": LONG, "concurrency": 1, "steps": []},
        {"id": "rounds", "repeat": LONG, "until": False, "steps": []},
    ]
    run = once({"steps": steps})
    assert (len(run.result.steps["each"].output), errors(run)) == (LONG, [("out-of-rounds", "rounds")])


def nested(opening, closing, inside, depth=DEEPEST):
    return "".join(opening.replace("@", str(level)) for level in range(depth)) + inside + closing * depth


@pytest.mark.parametrize(
    "plan",
    [
        nested("try do {", "}", "step = add(a: 1)"),
        nested("try if true {", "}", "step = add(a: 1)"),
        nested("try for x@ in [1] {", "}", "step = add(a: 1)"),
        nested("try repeat 1 {", "} until true", "step = add(a: 1)"),
        "step a = 1 " + nested("try do {", "}", f'step = expr"{nested("[", "]", "a + 1", 97)}"'),
        "step a = 1 " + nested("try do {", "}", f'step = expr"{nested("Math.abs(", ")", "a", 97)}"'),
        "step a = 1 step b = " + nested("{k: ", "}", f'expr"{nested("{k: ", "}", "a", 97)}"', 95),
    ],
    ids=["do", "if", "for", "repeat", "lists", "calls", "objects"],
)
def test_the_deepest_plans_are_listed_stored_and_run(plan):
    program = pacc.compile(plan, tools=TOOLS)
    stored = json.dumps(program.to_dict())
    assert json.dumps(codec.encode(codec.decode(json.loads(stored)), places=False)) == stored
    assert program.listing()
    result = pacc.run(program, on_event=lambda event: None)
    assert result.status == "completed"
    assert '"ok": false' not in json.dumps(result.to_dict())


def test_one_level_more_is_refused():
    with pytest.raises(pacc.PlanError) as caught:
        pacc.compile(nested("do {", "}", "step = add(a: 1)", DEEPEST + 1), tools=TOOLS)
    assert [each.code for each in caught.value.diagnostics] == ["limit"]


@pytest.mark.parametrize(
    ("link", "words"),
    [
        (lambda last: {"value": [last, last]}, "larger than"),
        (lambda last: {"value": {"a": last, "b": last}}, "larger than"),
        (lambda last: {"for": "x", "in": [1, 2], "steps": [{"value": last}]}, "larger than"),
        (lambda last: {"value": [last]}, "nested more than"),
        (lambda last: {"for": "x", "in": [1], "steps": [{"value": last}]}, "nested more than"),
    ],
)
def test_a_value_that_grows_at_each_step_meets_a_limit(link, words):
    (error,) = once({"steps": chain({"value": 1}, link, 260)}).result.errors
    assert error.code == "limit"
    assert words in error.message


def test_try_cannot_nest_a_value_past_the_limit():
    result = once({"steps": chain({"value": 1}, lambda last: {"try": True, "value": last}, 251)}).result
    assert result.output == {"ok": False, "error": "The value would be nested more than 250 deep."}


def test_messages_cannot_multiply_through_try():
    def link(last):
        failing = {"require": False, "message": {"$ref": f"{last['$ref']}.error"}}
        return {"try": True, "for": "x", "in": [0] * 10, "steps": [failing]}

    result = once({"steps": chain({"value": {"error": "x"}}, link, 7)}).result
    assert len(result.output["error"]) < 250_000


def test_a_loop_whose_values_are_too_large_still_runs_every_item(monkeypatch):
    for module in (control, evaluation):
        monkeypatch.setattr(module, "MAX_VALUE_SIZE", 5_000)
    run = once(f'step a = for x in {[0] * 20} {{ step = shout(text: "{"x" * 1000}") }}')
    assert (errors(run), len(run.calls)) == ([("limit", "a")], 20)


def test_nested_loops_do_not_open_every_item_at_once(monkeypatch):
    monkeypatch.setattr(control, "_MAX_OPEN_ITEMS", 20)
    loop = f"for x@ in {[0] * 8} {{"
    ir = parts_of(pacc.compile(nested(loop, "}", "step = add(a: 1)", 5), tools=TOOLS))[0].ir
    machine = Machine(RunnablePlan(ir).job({}, Embedding()))
    while machine.busy:
        machine.advance()
    assert 0 < len(machine.pending()) <= 20
    assert once(nested(loop, "}", "step = 1", 3)).result.output == [[[1] * 8] * 8] * 8
