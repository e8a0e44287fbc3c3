"""Lowers `generate`: ask, read the reply, ask once more if it does not fit, then go on or fail."""

from pacc.checker.checked import Generation
from pacc.lowering.chain import Chain, failing, field, object_of
from pacc_runtime.ir.nodes import Generate, Repeat, previous_source
from pacc_runtime.ir.operands import NULL, Constant, Operand, Read
from pacc_runtime.tools.spec import ToolSpec

ATTEMPTS = 2


def lower_generation(
    chain: Chain,
    generation: Generation,
    *,
    name: str = "generate",
    tool: ToolSpec | None = None,
    fixed: Operand | None = None,
    rejected: Operand = NULL,
) -> Read:
    """Add the nodes to `chain`, and return the value. `rejected` is why a guardrail refused the last one."""
    schema = generation.schemas[0] if generation.schemas else None
    request = object_of(
        instructions=generation.instructions,
        context=generation.context,
        tool=tool and {"name": tool.name, "description": tool.description},
        fixed=fixed,
        example=generation.example,
        schema=schema,
    )
    attempt = Chain(chain.id(name))
    messages = attempt.inline("prompt", "prompt", request, rejected, Read(previous_source(attempt.stem)))
    reply = attempt.add(
        Generate(
            id=attempt.id("ask"),
            messages=messages,
            schema=schema,
            model=generation.model,
            temperature=generation.temperature,
            max_tokens=generation.max_tokens,
        )
    )
    schemas, ignored = Constant(list(generation.schemas)), Constant(list(generation.fixed))
    reading = attempt.inline("read", "read_reply", reply, schemas, ignored)
    body = attempt.block(reading)
    last = chain.add(
        Repeat(id=attempt.stem, rounds=ATTEMPTS, body=body, until=field(reading, "ok"), carry=reading)
    )
    complaint = f"The model gave no usable reply in {ATTEMPTS} attempts. "
    unusable = failing(attempt.stem, "generate-failed", complaint, field(last, "error"))
    return chain.gate(f"{name}.gate", field(last, "ok"), field(last, "value"), unusable)
