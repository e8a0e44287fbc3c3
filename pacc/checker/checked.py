"""A plan that passed the checker: every name resolved to a node, every value an operand."""

from typing import TypeAlias

import attrs

from pacc_runtime.ir.operands import Operand, Read
from pacc_runtime.text.places import Place
from pacc_runtime.tools.spec import Effect, ToolSpec
from pacc_runtime.values import Json, Schema

# What `$` reads: the result of the validation being checked, which lowering puts at this suffix of its node's id.
VALIDATION_RESULT = ".result"


@attrs.frozen(kw_only=True)
class Generation:
    instructions: Operand
    context: Operand | None = None
    # The reply has to fit them all, and the model is shown the first. With none, the reply is text.
    schemas: tuple[Schema, ...] = ()
    example: Json = None
    # For a tool: the arguments that the model writes, and those that it may not.
    written: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    model: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None


@attrs.frozen
class Operation:
    tool: ToolSpec | None
    arguments: Operand
    generation: Generation | None
    at: Place


@attrs.frozen
class Operations:
    operations: tuple[Operation, ...]
    parallel: bool


@attrs.frozen
class Compute:
    value: Operand


@attrs.frozen
class Require:
    condition: Operand
    message: Operand


@attrs.frozen
class Branch:
    condition: Operand
    then: "CheckedBlock"
    otherwise: "CheckedBlock"


@attrs.frozen
class Each:
    items: Operand
    limit: int
    concurrency: int
    body: "CheckedBlock"


@attrs.frozen
class Rounds:
    rounds: int
    until: Operand
    body: "CheckedBlock"
    reads_previous: bool


@attrs.frozen
class Group:
    body: "CheckedBlock"


@attrs.frozen
class Task:
    description: str
    tools: tuple[ToolSpec, ...]
    # The steps whose values the model is shown.
    sees: tuple[Read, ...]


CheckedForm: TypeAlias = Operations | Compute | Require | Branch | Each | Rounds | Group | Task


@attrs.frozen(kw_only=True)
class CheckedStep:
    id: str
    node_id: str
    # The node that does the work. It differs from `node_id` where `try` or a judge wraps it.
    work_id: str
    tolerant: bool
    form: CheckedForm
    effect: Effect
    # The positions of the steps of its block that it refers to or depends on.
    needs: tuple[int, ...]
    # It has a `depends_on`, so its author answers for its order.
    freed: bool
    # The steps below it wait for it, because of a `require`.
    guards: bool
    at: Place


@attrs.frozen
class CheckedBlock:
    # As written.
    steps: tuple[CheckedStep, ...]
    # Positions, with each step's needs moved ahead of it.
    order: tuple[int, ...]
    effect: Effect


@attrs.frozen
class Epilogue:
    """A validation or an action."""

    node_id: str
    label: str
    operation: Operation
    condition: Operand | None = None


@attrs.frozen(kw_only=True)
class CheckedPlan:
    name: str | None
    description: str | None
    inputs: dict[str, Schema]
    block: CheckedBlock
    validations: tuple[Epilogue, ...]
    on_success: tuple[Epilogue, ...]
    on_failure: tuple[Epilogue, ...]
    # None stands for the last step's value.
    output: Operand | None
    output_at: Place
    output_type: Schema
