"""Lowers a task step: a LOOP of turns, in each of which a model answers or asks for calls."""

import attrs

from pacc.checker.checked import Operation, Task
from pacc.lowering.calls import lower_operation
from pacc.lowering.chain import Chain, field, object_of
from pacc_runtime.ir.nodes import (
    Approval,
    Block,
    ForEach,
    Fork,
    Generate,
    Repeat,
    Switch,
    item_source,
    previous_source,
)
from pacc_runtime.ir.operands import NULL, Constant, ObjectOf, Operand, Read
from pacc_runtime.ir.origins import Origins
from pacc_runtime.suggest import listed
from pacc_runtime.text.places import NOWHERE
from pacc_runtime.tools.spec import ToolSpec

DEFAULT_TURNS = 8
_MAX_CALLS_PER_TURN = 8


@attrs.frozen
class Exposure:
    """What a task's model is shown of untrusted text before its first turn, and how a person is then asked."""

    from_start: bool
    # How the text gets to the model. None in a run of the first format, whose questions do not say.
    path: str | None = None
    asks: bool = False


def lower_task(
    node_id: str,
    task: Task,
    origins: Origins,
    goal: str | None,
    turns: int,
    model: str | None,
    exposure: Exposure,
) -> Repeat:
    names = [tool.name for tool in task.tools]
    untrusted = [tool.name for tool in task.tools if tool.untrusted]
    values = ObjectOf({read.name: read for read in task.sees})
    request = object_of(description=task.description, goal=goal or "", values=values)
    turn = Chain(node_id, origins)
    messages = turn.inline("messages", "task_messages", request, Read(previous_source(node_id)))
    reply = turn.add(Generate(id=turn.id("ask"), messages=messages, tools=tuple(names), model=model))
    limit = Constant(_MAX_CALLS_PER_TURN)
    reading = turn.inline("read", "read_turn", reply, Constant(names), limit, messages, Constant(untrusted))
    exposed = Constant(True) if exposure.from_start else field(reading, "exposed") if untrusted else None
    calls_id = turn.id("calls")
    origins[calls_id] = "task-calls"
    if exposure.path == "":
        exposure = attrs.evolve(exposure, path=f"the untrusted result of {listed(untrusted)}")
    body = _dispatch(calls_id, task, exposed, exposure, origins)
    results = turn.add(
        ForEach(
            id=calls_id, items=field(reading, "calls"), limit=_MAX_CALLS_PER_TURN, concurrency=1, body=body
        )
    )
    next_messages = turn.inline("next", "next_messages", messages, reply, results)
    return Repeat(
        id=node_id,
        rounds=turns,
        body=turn.block(field(reading, "text")),
        until=field(reading, "done"),
        carry=next_messages,
        exhausted=f"The model had no answer after {turns} turns.",
    )


def exposure_message(tool: ToolSpec) -> str:
    return f"The model that chose {listed(tool.guarded)} for `{tool.name}` has read text that strangers can write."


def _dispatch(
    calls_id: str, task: Task, exposed: Operand | None, exposure: Exposure, origins: Origins
) -> Block:
    requested = Read(item_source(calls_id))
    cases = {
        tool.name: _requested_call(
            Chain(f"{calls_id}.{index}", origins), tool, field(requested, "arguments"), exposed, exposure
        )
        for index, tool in enumerate(task.tools)
    }
    refused = Block((), object_of(ok=False, error=field(requested, "error")))
    switch = Switch(
        id=f"{calls_id}.tool", on=field(requested, "tool"), test="key", cases=cases, default=refused
    )
    return Block((switch,), Read(switch.id))


def _requested_call(
    chain: Chain, tool: ToolSpec, arguments: Operand, exposed: Operand | None, exposure: Exposure
) -> Block:
    """The model is told of a harmless failure. Any other fails the step, so no write or denied call is retried."""
    concern: Operand = NULL
    if exposed is not None and tool.guarded and exposure.path and (exposure.asks or tool.approval):
        told = f"{exposure_message(tool)} The path is: {exposure.path} -> a model -> {listed(tool.guarded)}."
        concern = Constant(told)
        if not exposure.from_start:
            concern = chain.gate("concern", exposed, concern, Block())
    elif exposed is not None and tool.guarded and not tool.approval:
        checked = chain.inline(
            "checked", "check_arguments", Constant(tool.name), Constant(tool.input_schema), arguments
        )
        message = Constant(exposure_message(tool))
        approval = Approval(id=chain.id("approval"), tool=tool.name, arguments=checked, message=message)
        chain.add(
            Switch(id=chain.id("exposed"), on=exposed, cases={"true": Block((approval,)), "false": Block()})
        )
    operation = Operation(tool, arguments, None, NOWHERE)
    result = chain.add(lower_operation(chain.id("call"), operation, chain.origins, "task", concern))
    return Block((Fork(id=chain.stem, body=chain.block(result), catch="harmless"),), Read(chain.stem))
