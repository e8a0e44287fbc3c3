"""The plan model. The readers produce these classes, and Python programs build plans from them.

`to_dict()` gives the JSON form. A built plan is compiled through that form, so every spelling meets the same
checks. `at` is where a part stands in its file; it takes no part in equality.
"""

import enum
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import attrs

from pacc_runtime.text.places import NOWHERE, Place
from pacc_runtime.values import Json, Schema

FORMAT = 1

# JSON in which any part may be a Ref, Expr, Template or Literal.
Value: TypeAlias = Any
# Every form of step. Each `match` on one ends in `assert_never`, so mypy lists what a new form needs.
Form: TypeAlias = typing.Literal[
    "operations", "value", "require", "if", "for", "repeat", "do", "task", "wait", "sleep"
]


class _Absent(enum.Enum):
    """Stands for a value that was not given, where None would mean JSON's null."""

    ABSENT = enum.auto()

    def __repr__(self) -> str:
        return "ABSENT"


ABSENT = _Absent.ABSENT


@attrs.frozen(init=False)
class _Part:
    at: Place = attrs.field(default=NOWHERE, eq=False, repr=False, kw_only=True)

    def to_dict(self) -> dict[str, Json]:
        raise NotImplementedError


@attrs.frozen
class Ref(_Part):
    """The value of a step, an input or a loop item, or a part of it: `Ref("a.rows[0].id")`."""

    step_id: str

    def to_dict(self) -> dict[str, Json]:
        return {"$ref": self.step_id}


@attrs.frozen
class Expr(_Part):
    """A JavaScript expression: `Expr("a.n + 1")`."""

    text: str

    def to_dict(self) -> dict[str, Json]:
        return {"$expr": self.text}


@attrs.frozen
class Template(_Part):
    """Jinja text: `Template("Hi {{ a.name }}")`."""

    text: str

    def to_dict(self) -> dict[str, Json]:
        return {"$template": self.text}


@attrs.frozen
class Literal(_Part):
    """JSON that is passed on as it is, even where it looks like one of the other forms."""

    value: Json

    def to_dict(self) -> dict[str, Json]:
        return {"$literal": self.value}


def _tuple(items: Iterable[Any] | None) -> tuple[Any, ...]:
    return _optional_tuple(items) or ()


def _optional_tuple(items: Iterable[Any] | None) -> tuple[Any, ...] | None:
    if items is None:
        return None
    if isinstance(items, str | Mapping):
        raise TypeError(f"Expected a list, but got {items!r}.")
    return tuple(items)


def _condition(condition: Value) -> Value:
    return Expr(condition) if isinstance(condition, str) else condition


@attrs.frozen
class Generate(_Part):
    """Has a model write an operation's arguments or, without a tool, its value."""

    instructions: Value
    # An example object (or its JSON text) whose keys are the arguments to write, or a JSON Schema.
    output_schema: Json = None
    max_tokens: int | None = None
    context: Value = None
    schema: Schema | None = attrs.field(default=None, kw_only=True)
    model: str | None = attrs.field(default=None, kw_only=True)
    temperature: float | None = attrs.field(default=None, kw_only=True)

    def to_dict(self) -> dict[str, Json]:
        return _members(self, "instructions", "output_schema", "max_tokens", "context") | _members(
            self, "schema", "model", "temperature"
        )


@attrs.frozen
class Op(_Part):
    """A tool call, a call whose remaining arguments a model writes, or a generated value."""

    tool: str | None = None
    args: Value = None
    generate: Generate | None = None

    def to_dict(self) -> dict[str, Json]:
        return _members(self, "tool", "args", "generate")


@attrs.frozen
class Step(_Part):
    """A step of any form. Arguments have the names of the JSON keys, with `_` after a Python keyword.

    Conditions (`require`, `if_`, `until`) are JavaScript text. An empty `depends_on` frees the step's order,
    where None leaves it to the compiler. `undo` is the call that takes back the step's one tool call.
    """

    id: str | None = None
    operations: tuple[Op, ...] | None = attrs.field(default=None, converter=_optional_tuple)
    depends_on: tuple[str, ...] | None = attrs.field(default=None, converter=_optional_tuple)
    parallel: bool = False
    description: str | None = attrs.field(default=None, kw_only=True)
    try_: bool = attrs.field(default=False, kw_only=True)
    value: Value = attrs.field(default=ABSENT, kw_only=True)
    require: Value = attrs.field(default=None, converter=_condition, kw_only=True)
    message: Value = attrs.field(default=None, kw_only=True)
    if_: Value = attrs.field(default=None, converter=_condition, kw_only=True)
    then: tuple["Step", ...] | None = attrs.field(default=None, converter=_optional_tuple, kw_only=True)
    else_: tuple["Step", ...] | None = attrs.field(default=None, converter=_optional_tuple, kw_only=True)
    for_: str | None = attrs.field(default=None, kw_only=True)
    in_: Value = attrs.field(default=None, kw_only=True)
    max: int | None = attrs.field(default=None, kw_only=True)
    concurrency: int | None = attrs.field(default=None, kw_only=True)
    repeat: int | None = attrs.field(default=None, kw_only=True)
    until: Value = attrs.field(default=None, converter=_condition, kw_only=True)
    collect: Value = attrs.field(default=None, kw_only=True)
    steps: tuple["Step", ...] | None = attrs.field(default=None, converter=_optional_tuple, kw_only=True)
    tools: tuple[str, ...] | None = attrs.field(default=None, converter=_optional_tuple, kw_only=True)
    wait: Value = attrs.field(default=None, kw_only=True)
    as_: Schema | None = attrs.field(default=None, kw_only=True)
    within: Value = attrs.field(default=None, kw_only=True)
    sleep: Value = attrs.field(default=None, kw_only=True)
    undo: Op | None = attrs.field(default=None, kw_only=True)

    @property
    def form(self) -> Form | None:
        """None for a step that has no form, which a reader has then reported."""
        if self.operations is not None:
            return "operations"
        if self.value is not ABSENT:
            return "value"
        if self.require is not None:
            return "require"
        if self.if_ is not None:
            return "if"
        if self.for_ is not None:
            return "for"
        if self.repeat is not None:
            return "repeat"
        if self.steps is not None:
            return "do"
        if self.wait is not None:
            return "wait"
        if self.sleep is not None:
            return "sleep"
        return "task" if self.tools is not None else None

    @property
    def blocks(self) -> tuple[tuple["Step", ...], ...]:
        """The lists of steps inside it. An `if` has two, even without `else`."""
        match form := self.form:
            case "if":
                return self.then or (), self.else_ or ()
            case "for" | "repeat" | "do":
                return (self.steps or (),)
            case "operations" | "value" | "require" | "task" | "wait" | "sleep" | None:
                return ()
            case _:
                typing.assert_never(form)

    def to_dict(self) -> dict[str, Json]:
        members = _members(self, "id", "description", "depends_on")
        members |= {key: True for key, flag in (("try", self.try_), ("parallel", self.parallel)) if flag}
        if self.value is not ABSENT:
            members["value"] = to_json(self.value)
        members |= _members(self, "operations", "require", "message", "if_", "then", "else_", "for_", "in_")
        members |= _members(self, "max", "concurrency", "repeat", "until", "collect", "steps", "tools")
        return members | _members(self, "wait", "as_", "within", "sleep", "undo")


@attrs.frozen
class Validation(_Part):
    """A check after the last step. In `success_condition`, `$` is the tool's result."""

    tool: str
    args: Value = None
    success_condition: Value = attrs.field(default=None, converter=_condition)

    def to_dict(self) -> dict[str, Json]:
        return _members(self, "tool", "args", "success_condition")


@attrs.frozen
class Action(_Part):
    """A call made once the run has succeeded, or once it has failed."""

    tool: str
    args: Value = None

    def to_dict(self) -> dict[str, Json]:
        return _members(self, "tool", "args")


@attrs.frozen
class Plan(_Part):
    steps: tuple[Step, ...] = attrs.field(default=(), converter=_tuple)
    validation: tuple[Validation, ...] = attrs.field(default=(), converter=_tuple)
    on_success: tuple[Action, ...] = attrs.field(default=(), converter=_tuple)
    on_failure: tuple[Action, ...] = attrs.field(default=(), converter=_tuple)
    name: str | None = attrs.field(default=None, kw_only=True)
    description: str | None = attrs.field(default=None, kw_only=True)
    inputs: Mapping[str, Schema] = attrs.field(factory=dict, kw_only=True)
    output: Value = attrs.field(default=ABSENT, kw_only=True)
    # In place of `output`: an agent's planner is shown this value, and writes the next plan.
    continue_: Value = attrs.field(default=None, kw_only=True)

    @property
    def ending(self) -> tuple[str, Value]:
        """The key that gives its result, and the value there, which may be ABSENT."""
        return ("output", self.output) if self.continue_ is None else ("continue", self.continue_)

    def to_dict(self) -> dict[str, Json]:
        members = _members(self, "name", "description")
        if self.inputs:
            members["inputs"] = dict(self.inputs)
        members |= _members(self, "steps")
        lists = _members(self, "validation", "on_success", "on_failure")
        members |= {key: items for key, items in lists.items() if items}
        if self.output is not ABSENT:
            members["output"] = to_json(self.output)
        return members | _members(self, "continue_")


def step_id(step: Step, index: int, parent_id: str | None) -> str:
    """A step's id, given or by default. `index` is its position in its block."""
    if step.id is not None:
        return step.id
    return f"step_{index}" if parent_id is None else f"{parent_id}_step_{index}"


def walk_steps(steps: Iterable[Step] | None, parent_id: str | None = None) -> Iterator[tuple[str, Step]]:
    """Every step at any depth with its id, in written order."""
    for index, step in enumerate(steps or ()):
        name = step_id(step, index, parent_id)
        yield name, step
        for block in step.blocks:
            yield from walk_steps(block, name)


def to_json(value: Value) -> Json:
    if isinstance(value, _Part):
        return value.to_dict()
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    return value


_CONDITIONS = {"require", "if_", "until", "success_condition"}


def _members(part: _Part, *names: str) -> dict[str, Json]:
    members = {}
    for name in names:
        value = getattr(part, name)
        if value is not None:
            is_text = name in _CONDITIONS and isinstance(value, Expr)
            members[name.rstrip("_")] = value.text if is_text else to_json(value)
    return members
