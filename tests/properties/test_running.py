import json
import random
from collections import defaultdict
from unittest import mock

import anyio
import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pacc
from pacc.testing import ScriptedModel, plans, run_in_order
from support.properties import PLANS, TOOLS, compiled, essence, events_for, examples, model
from support.reference import CAUGHT, Reference

SEEDS = st.integers(0, 1000)
REFERENCE_TOOLS = {
    name: (tool.spec.effect, tool.function, list(tool.spec.input_schema["properties"]))
    for name, tool in TOOLS.tools.items()
}
ARGUMENTS = {
    "a": 2,
    "b": 3,
    "n": 5,
    "amount": 6,
    "text": "hi",
    "key": "k",
    "note": "n",
    "value": [1],
    "why": "so",
}


def written_value(schema):
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {key: ARGUMENTS[key] for key in schema["properties"]}
    return {"integer": 4, "array": ["x", "y"], "string": "some text"}[schema["type"]]


def reply_to(request):
    """The model of a real run. It is cut off wherever the plan limits its tokens."""
    if request.max_tokens:
        return pacc.ModelReply("So", cut_off=True)
    return written_value(request.schema or {"type": "string"})


def write(generate, keys):
    """The same model, as the reference asks it."""
    if "max_tokens" in generate:
        return None
    return (
        {key: ARGUMENTS[key] for key in keys}
        if keys
        else written_value(generate.get("schema", {"type": "string"}))
    )


class Timetable:
    """The calls of a real run. The reference has to claim each one, at the very time that it started."""

    def __init__(self, trace):
        calls = [*trace.calls, *(attrs.evolve(wait, args=None) for wait in trace.waits)]
        self.unclaimed = defaultdict(list)
        # Equal calls that start together are told apart by their ids, which are in written order.
        for call in sorted(calls, key=lambda call: call.id):
            self.unclaimed[self.key(call.path, call.tool, call.args, call.started)].append(call.ended)

    def key(self, path, tool, arguments, start):
        return path, tool, tool and json.dumps(arguments, sort_keys=True), start

    def end_of(self, *call):
        key = self.key(*call)
        assert key in self.unclaimed, f"The run did not make {key}, but made {list(self.unclaimed)}."
        ended = self.unclaimed[key].pop(0)
        if not self.unclaimed[key]:
            del self.unclaimed[key]
        return ended


@examples(150)
@given(plans(tasks=True, undos=True, waits=True, max_steps=9), SEEDS)
def test_a_run_has_the_references_result_and_starts_each_call_as_early_as_the_rules_allow(plan, seed):
    with mock.patch("pacc_runtime.machine.control._summary", lambda failures: CAUGHT):
        trace = run_in_order(
            compiled(plan), order=seed, model=ScriptedModel(reply_to), events=events_for(plan)
        )
    timetable = Timetable(trace)
    expected = Reference(REFERENCE_TOOLS, write, timetable.end_of, events_for(plan)).run(plan)
    result = trace.result.to_dict() | {"errors": [error.path for error in trace.result.errors]}
    assert json.dumps({key: result[key] for key in expected}, indent=1) == json.dumps(expected, indent=1)
    assert not timetable.unclaimed


class Newest(random.Random):
    def randrange(self, count):
        return count - 1


class Oldest(random.Random):
    def randrange(self, count):
        return 0


@examples(50)
@given(PLANS, SEEDS)
def test_the_order_of_completion_changes_neither_calls_nor_result(plan, seed):
    program = compiled(json.dumps(plan, indent=1))
    first, *others = (
        run_in_order(program, order=order, model=model(), events=events_for(plan))
        for order in (Oldest(), Newest(), seed)
    )

    def calls(trace):
        return {call.id: (call.path, call.tool, json.dumps(call.args)) for call in trace.calls}

    assert len(calls(first)) == len(first.calls)
    for other in others:
        assert essence(other.result) == essence(first.result)
        assert calls(other) == calls(first)
        assert other.result.usage == first.result.usage


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@examples(25)
@given(plans(tasks=True, undos=True))
def test_the_live_driver_gives_the_same_result(backend, plan):
    program = compiled(plan)
    live = anyio.run(lambda: pacc.run_async(program, model=model()), backend=backend)
    expected = run_in_order(program, order=0, model=model()).result
    assert (essence(live), live.usage) == (essence(expected), expected.usage)
