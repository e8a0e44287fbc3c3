"""Lowers an operation. A plain call is one CALL; generated arguments and guardrails put a FORK around it:

    generate -> gates on the arguments -> CALL -> gates on the result

A guardrail that retries wraps a LOOP around as much of that as it makes sense to do again, which never includes a
write that cannot be repeated.
"""

from collections.abc import Callable
from typing import Literal

import attrs

from pacc.checker.checked import Generation, Operation
from pacc.lowering.chain import Chain, failing, field
from pacc.lowering.generation import lower_generation
from pacc.lowering.guardrails import Guarded, lower_gate
from pacc_runtime.ir.nodes import Call, Fork, Node, Repeat, previous_source
from pacc_runtime.ir.operands import NULL, Constant, Operand, Read
from pacc_runtime.machine.commands import result_retries
from pacc_runtime.tools.spec import ToolSpec

Role = Literal["step", "task", "validation", "action"]


def lower_operation(node_id: str, operation: Operation, role: Role = "step") -> Node:
    tool, generation = operation.tool, operation.generation
    if tool is not None and generation is None and not tool.guardrails:
        return Call(id=node_id, tool=tool.name, arguments=operation.arguments, role=role)
    chain = Chain(node_id)
    if tool is None:
        assert generation is not None
        value = lower_generation(chain, generation)
    else:
        value = _GatedCall(tool, operation.arguments, generation, role).lower(chain)
    return Fork(id=node_id, body=chain.block(value))


@attrs.frozen
class _GatedCall:
    tool: ToolSpec
    arguments: Operand
    generation: Generation | None
    role: Role

    def lower(self, chain: Chain) -> Read:
        argument_retries = self._argument_retries() if self.generation else 0
        if call_retries := result_retries(self.tool):
            return _retrying(
                chain,
                max(call_retries, argument_retries),
                lambda attempt, rejected: self._call(attempt, self._arguments(attempt, rejected)),
            )
        if argument_retries:
            return self._call(chain, _retrying(chain, argument_retries, self._arguments))
        return self._call(chain, self._arguments(chain, NULL))

    def _arguments(self, chain: Chain, rejected: Operand) -> Operand:
        tool, arguments = self.tool, self.arguments
        if self.generation is not None:
            # Evaluated first, so that a fault in a fixed argument costs no model call.
            fixed = chain.inline("fixed", "value", arguments)
            written = lower_generation(chain, self.generation, tool=tool, fixed=fixed, rejected=rejected)
            arguments = chain.inline("merged", "merge", written, fixed)
        if tool.guardrails:
            schema = Constant(tool.input_schema)
            arguments = chain.inline("arguments", "check_arguments", Constant(tool.name), schema, arguments)
        # In a task, the model is told of a rejection and chooses its next call.
        retryable = self.generation is not None or self.role == "task"
        no_retry = None if retryable else "they are fixed, so there is nothing to generate again"
        return self._gates(chain, arguments, Guarded(tool.name, "arguments", no_retry=no_retry))

    def _call(self, chain: Chain, arguments: Operand) -> Read:
        tool = self.tool
        written = self.generation.written if self.generation else ()
        result = chain.add(
            Call(id=chain.id("call"), tool=tool.name, arguments=arguments, generated=written, role=self.role)
        )
        no_retry = None if tool.repeatable else "it is a write, so it is not called again"
        gated = self._gates(chain, result, Guarded(tool.name, "result", arguments, no_retry))
        assert isinstance(gated, Read)
        return gated

    def _gates(self, chain: Chain, subject: Operand, guarded: Guarded) -> Operand:
        for index, guardrail in enumerate(self.tool.guardrails):
            if guardrail.on == guarded.noun:
                subject = lower_gate(chain, f"guard{index}", guardrail, subject, guarded)
        return subject

    def _argument_retries(self) -> int:
        retrying = (g.retries for g in self.tool.guardrails if g.on == "arguments" and g.on_fail == "retry")
        return max(retrying, default=0)


def _retrying(chain: Chain, retries: int, lower_attempt: Callable[[Chain, Operand], Operand]) -> Read:
    loop_id, attempt, round_ = chain.id("retry"), Chain(chain.stem), Chain(chain.stem)
    value = lower_attempt(attempt, Read(previous_source(loop_id)))
    tried = round_.add(Fork(id=chain.id("attempt"), body=attempt.block(value), catch="rejection"))
    last = chain.add(
        Repeat(
            id=loop_id, rounds=1 + retries, body=round_.block(tried), until=field(tried, "ok"), carry=tried
        )
    )
    rejected = failing(
        loop_id, "guardrail", f"All {1 + retries} attempts were rejected. ", field(last, "error")
    )
    return chain.gate("retry.gate", field(last, "ok"), field(last, "value"), rejected)
