"""Operands: how a node computes a value from constants and the values of other nodes."""

from collections.abc import Iterator
from typing import TypeAlias, assert_never, final

import attrs

from pacc_runtime.values import Json, dump, preview, shorten


@final
@attrs.frozen
class Constant:
    value: Json


@final
@attrs.frozen
class Read:
    """A node's value, an input or a loop variable, or a part of it."""

    source: str
    path: tuple[str | int, ...] = ()
    # What the plan calls the source, for messages.
    name: str = ""


@final
@attrs.frozen
class ListOf:
    items: tuple["Operand", ...]


@final
@attrs.frozen
class ObjectOf:
    fields: dict[str, "Operand"]


@final
@attrs.frozen
class Script:
    """An expression of the JavaScript subset, which sees `variables` and nothing else."""

    # As a person reads it, in one canonical spelling.
    text: str
    # As the sandbox runs it.
    code: str
    variables: dict[str, Read]


@final
@attrs.frozen
class Text:
    """A Jinja template, which sees `variables` and nothing else."""

    template: str
    variables: dict[str, Read]


Operand: TypeAlias = Constant | Read | ListOf | ObjectOf | Script | Text

NULL = Constant(None)


def reads(operand: Operand) -> Iterator[Read]:
    match operand:
        case Read():
            yield operand
        case ListOf(items):
            for item in items:
                yield from reads(item)
        case ObjectOf(fields):
            for item in fields.values():
                yield from reads(item)
        case Script() | Text():
            yield from operand.variables.values()
        case Constant():
            pass
        case _:
            assert_never(operand)


def path_text(path: tuple[str | int, ...]) -> str:
    return "".join(
        f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{dump(key)}]" for key in path
    )


def quoted(operand: Operand) -> str:
    """As a message names it, close to how the plan wrote it."""
    match operand:
        case Read(_, path, name):
            return f"`{name}{path_text(path)}`"
        case Script(text) | Text(text):
            return f"`{shorten(text)}`"
        case Constant(value):
            return f"`{preview(value)}`"
        case ListOf():
            return "`[...]`"
        case ObjectOf():
            return "`{...}`"
    assert_never(operand)
