"""Lowers a task step: a LOOP of turns, in each of which a model answers or asks for calls."""

from pacc.checker.checked import Operation, Task
from pacc.lowering.calls import lower_operation
from pacc.lowering.chain import Chain, field, object_of
from pacc_runtime.ir.nodes import Block, ForEach, Fork, Generate, Repeat, Switch, item_source, previous_source
from pacc_runtime.ir.operands import Constant, ObjectOf, Read
from pacc_runtime.text.places import NOWHERE

DEFAULT_TURNS = 8
MAX_CALLS_PER_TURN = 8


def lower_task(node_id: str, task: Task, goal: str | None, turns: int, model: str | None) -> Repeat:
    names = [tool.name for tool in task.tools]
    values = ObjectOf({read.name: read for read in task.sees})
    briefing = object_of(description=task.description, goal=goal or "", values=values)
    turn = Chain(node_id)
    messages = turn.inline("messages", "task_messages", briefing, Read(previous_source(node_id)))
    reply = turn.add(Generate(id=turn.id("ask"), messages=messages, tools=tuple(names), model=model))
    reading = turn.inline("read", "read_turn", reply, Constant(names), Constant(MAX_CALLS_PER_TURN))
    calls_id = turn.id("calls")
    body = _dispatch(calls_id, task)
    results = turn.add(
        ForEach(
            id=calls_id, items=field(reading, "calls"), limit=MAX_CALLS_PER_TURN, concurrency=1, body=body
        )
    )
    following = turn.inline("next", "next_messages", messages, reply, results)
    return Repeat(
        id=node_id,
        rounds=turns,
        body=turn.block(field(reading, "text")),
        until=field(reading, "done"),
        carry=following,
        exhausted=f"The model had no answer after {turns} turns.",
    )


def _dispatch(calls_id: str, task: Task) -> Block:
    """One requested call. The model hears of a harmless failure; any other fails the step."""
    requested, cases = Read(item_source(calls_id)), {}
    for index, tool in enumerate(task.tools):
        case_id = f"{calls_id}.{index}"
        call = lower_operation(
            f"{case_id}.call", Operation(tool, field(requested, "arguments"), None, NOWHERE), "task"
        )
        cases[tool.name] = Block(
            (Fork(id=case_id, body=Block((call,), Read(call.id)), catch="harmless"),), Read(case_id)
        )
    refused = Block((), object_of(ok=False, error=field(requested, "error")))
    switch = Switch(
        id=f"{calls_id}.tool", on=field(requested, "tool"), test="key", cases=cases, default=refused
    )
    return Block((switch,), Read(switch.id))
