"""Guardrails on an agent's goal and on its answer, as the same gates that stand over a tool's result."""

from collections.abc import Iterable
from typing import Any

from pacc.lowering.chain import Chain
from pacc.lowering.guardrails import Guarded, lower_gate
from pacc_runtime import Tool
from pacc_runtime.ir.nodes import Block, Fork, input_source
from pacc_runtime.ir.operands import ObjectOf, Operand, Read
from pacc_runtime.ir.program import Ir
from pacc_runtime.machine.commands import Failed, Routine
from pacc_runtime.machine.execution import Embedding, Execution
from pacc_runtime.tools.guardrails import GuardrailLike
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json


def carrier(name: str, guardrails: Iterable[GuardrailLike]) -> Tool[..., Any]:
    """A tool that is never called. Drivers find a function guardrail by its tool, so these need one."""
    spec = ToolSpec(name=name, declared_effect="pure")
    return Tool.from_spec(spec, _nothing).with_options(guardrails=list(guardrails))


def guard_program(spec: ToolSpec, noun: str) -> Ir:
    chain = Chain(noun)
    subject: Operand = Read(input_source(noun), (), noun)
    no_retry = "it is the user's, so there is nothing to generate again" if noun == "goal" else None
    for index, guardrail in enumerate(spec.guardrails):
        guarded = Guarded(spec.name, noun, ObjectOf({noun: subject}), no_retry)
        subject = lower_gate(chain, f"guard{index}", guardrail, subject, guarded)
    main = Block((Fork(id=noun, label=noun, body=chain.block(subject)),))
    return Ir(
        tools={spec.name: spec}, main=main, on_success=Block(), on_failure=Block(), output=noun, steps={}
    )


def pass_guards(spec: ToolSpec, noun: str, subject: Json, embedding: Embedding) -> Routine[Json]:
    """The subject as it comes out. A guardrail that asks for another attempt fails with the grade `rejection`."""
    execution = Execution(guard_program(spec, noun), {noun: subject}, embedding)
    yield from execution.run_steps()
    for failure in execution.failures:
        raise Failed(failure.fault.code, failure.fault.message, failure.grade)
    return execution.result().output


def _nothing(arguments: Json, context: object) -> None:
    return None
