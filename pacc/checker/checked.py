"""A plan that passed the checker: every name resolved to a node, every value an operand.

Its parts are named tuples, since an attrs class takes five times as long to define, at every start-up.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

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


class Operation(NamedTuple):
    tool: ToolSpec | None
    arguments: Operand
    generation: Generation | None
    at: Place


class Operations(NamedTuple):
    operations: tuple[Operation, ...]
    parallel: bool


class Compute(NamedTuple):
    value: Operand


class Require(NamedTuple):
    condition: Operand
    message: Operand


class Branch(NamedTuple):
    condition: Operand
    then: "CheckedBlock"
    otherwise: "CheckedBlock"


class Each(NamedTuple):
    items: Operand
    limit: int
    concurrency: int
    body: "CheckedBlock"
    item_type: Schema


class Rounds(NamedTuple):
    rounds: int
    until: Operand
    body: "CheckedBlock"
    reads_previous: bool
    collect: Operand | None


class Group(NamedTuple):
    body: "CheckedBlock"


class Task(NamedTuple):
    description: str
    tools: tuple[ToolSpec, ...]
    # The steps whose values the model is shown.
    sees: tuple[Read, ...]


class Wait(NamedTuple):
    event: Operand
    schema: Schema | None
    # Null for no limit.
    duration: Operand


class Sleep(NamedTuple):
    duration: Operand


CheckedForm: TypeAlias = Operations | Compute | Require | Branch | Each | Rounds | Group | Task | Wait | Sleep


class Undo(NamedTuple):
    node_id: str
    # The node that its operation becomes.
    call_id: str
    operation: Operation
    # What the step's own name reads there. It has a value once the call is made, even if a judge fails the step.
    own_source: str


class CheckedStep(NamedTuple):
    id: str
    node_id: str
    # The node that its form becomes. It differs from `node_id` where `try` or a judge wraps it.
    form_id: str
    tolerant: bool
    form: CheckedForm
    effect: Effect
    value_type: Schema
    # The positions of the steps of its block that it refers to or depends on.
    needs: tuple[int, ...]
    # It has a `depends_on`, so it waits only for what it names.
    freed: bool
    # The steps below it wait for it, because of a `require`.
    guards: bool
    at: Place
    undo: Undo | None = None


class CheckedBlock(NamedTuple):
    # As written.
    steps: tuple[CheckedStep, ...]
    # Positions, with each step's needs moved ahead of it.
    order: tuple[int, ...]
    effect: Effect


class Epilogue(NamedTuple):
    """A validation or an action."""

    node_id: str
    label: str
    operation: Operation
    condition: Operand | None = None


class CheckedPlan(NamedTuple):
    name: str | None
    description: str | None
    inputs: dict[str, Schema]
    # The types of the values from an agent's earlier plans.
    kept: Mapping[str, Schema]
    block: CheckedBlock
    validations: tuple[Epilogue, ...]
    on_success: tuple[Epilogue, ...]
    on_failure: tuple[Epilogue, ...]
    # None stands for the last step's value.
    output: Operand | None
    output_at: Place
    output_type: Schema
    # The keyword before the output: `output` or `continue`.
    output_key: str


@attrs.define(eq=False)
class Binding:
    name: str
    # What an IR operand reads to get the value.
    source: str
    # Empty while nothing is known.
    type: Schema = attrs.Factory(dict)


@attrs.define(eq=False)
class Scope:
    """The names that a part of a plan can see."""

    parent: "Scope | None" = None
    bindings: dict[str, Binding] = attrs.Factory(dict)

    def lookup(self, name: str) -> Binding | None:
        scope: Scope | None = self
        while scope is not None:
            if name in scope.bindings:
                return scope.bindings[name]
            scope = scope.parent
        return None

    def declare(self, binding: Binding) -> None:
        self.bindings[binding.name] = binding

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.lookup(name) is not None

    def __iter__(self) -> Iterator[str]:
        """The visible names, innermost first."""
        yield from self.bindings
        if self.parent is not None:
            yield from self.parent
