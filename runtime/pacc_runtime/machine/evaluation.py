"""Computes operands, and bounds the size of the values that they assemble.

References are followed here, in Python, so that values arrive unchanged. Values are shared, so thirty steps of
`[a, a]` take no memory until something copies or prints the last one: a size counts a shared part each time.
"""

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Protocol, assert_never

from pacc_runtime.errors import EvaluationError
from pacc_runtime.ir.operands import (
    Constant,
    ListOf,
    ObjectOf,
    Operand,
    Read,
    Script,
    Text,
    path_text,
    quoted,
)
from pacc_runtime.limits import MAX_VALUE_DEPTH, MAX_VALUE_SIZE
from pacc_runtime.machine.notes import Notes, Site
from pacc_runtime.suggest import listed, suggestion
from pacc_runtime.values import Json, kind_of, preview

_SCALAR_SIZE = 16
_CONTAINER_SIZE = 80
# Smaller values are quicker to measure again than to remember.
_REMEMBERED_SIZE = 1024
_MAX_REMEMBERED = 4096
_TABLE_ROWS = 256
_MAX_REMEMBERED_SIZE = 4 * MAX_VALUE_SIZE


def too_large() -> EvaluationError:
    return EvaluationError(f"The value would be larger than {MAX_VALUE_SIZE >> 20} MB.", "limit")


class Sizes:
    """Measures lists and objects, and remembers the large ones, so that a shared part is walked once."""

    def __init__(self) -> None:
        # Each entry holds its value, so that no other object can take its id.
        self._known: dict[int, tuple[int, int, Json]] = {}
        self._known_size = 0

    def bounded(self, container: Json) -> Json:
        if self._known:
            self._trim()
        size, depth = self._measure(container)
        if size > MAX_VALUE_SIZE:
            raise too_large()
        if depth > MAX_VALUE_DEPTH:
            raise EvaluationError(f"The value would be nested more than {MAX_VALUE_DEPTH} deep.", "limit")
        return container

    def as_item(self, value: Json) -> int:
        """What a value adds to the size of a list."""
        self._trim()
        return self._measure([value])[0] - _CONTAINER_SIZE

    def _trim(self) -> None:
        """Entries keep their values alive, so they are dropped once they could amount to much."""
        if len(self._known) > _MAX_REMEMBERED:
            # The rows of a table can be too many to keep. The table is what a loop will use again.
            self._known = {key: known for key, known in self._known.items() if len(known[2]) >= _TABLE_ROWS}
        if len(self._known) > _MAX_REMEMBERED or self._known_size > _MAX_REMEMBERED_SIZE:
            self._known.clear()
            self._known_size = 0

    def _measure(self, container: Json) -> tuple[int, int]:
        if self._known and (known := self._known.get(id(container))):
            return known[0], known[1]
        size, depth, counted = _CONTAINER_SIZE + _SCALAR_SIZE * len(container), 0, 0
        items = container
        if type(container) is dict:
            for key in container:
                size += len(key)
            items = container.values()
        for item in items:
            kind = type(item)
            if kind is str:
                size += len(item)
            elif kind is dict or kind is list:
                item_size, item_depth = self._measure(item)
                size += item_size
                if item_depth > depth:
                    depth = item_depth
                if item_size >= _REMEMBERED_SIZE:
                    counted += item_size
            elif kind is int:
                size += item.bit_length() >> 2
        if size >= _REMEMBERED_SIZE:
            self._known[id(container)] = size, depth + 1, container
            # A part that is remembered has been counted, and takes no more memory for being shared.
            self._known_size += size - counted
        return size, depth + 1


class Environment(Site, Protocol):
    @property
    def notes(self) -> Notes: ...

    @property
    def sizes(self) -> Sizes: ...

    def lookup(self, source: str) -> Json: ...


def evaluate(operand: Operand, environment: Environment) -> Json:
    if type(operand) is Constant:
        return operand.value
    if type(operand) is Read:
        value = environment.lookup(operand.source)
        return _follow(operand, value) if operand.path else value
    if type(operand) is ObjectOf:
        # A comprehension would make `environment` a cell, which every call of this function would pay for.
        fields = {}
        for key, field in operand.fields.items():
            fields[key] = evaluate(field, environment)
        return environment.sizes.bounded(fields)
    if type(operand) is ListOf:
        return environment.sizes.bounded(evaluate_all(operand.items, environment))
    if type(operand) is Script:
        return _run_script(operand, environment, truthiness=False)
    if type(operand) is Text:
        return _render(operand, environment)
    assert_never(operand)


def evaluate_all(operands: Iterable[Operand], environment: Environment) -> list[Json]:
    return [evaluate(operand, environment) for operand in operands]


def _render(text: Text, environment: Environment) -> str:
    # Imported on first use, like the script sandbox: most plans need only one of them, or neither.
    from pacc_runtime.sandbox.templates import render_template

    variables = {name: evaluate(read, environment) for name, read in text.variables.items()}
    return render_template(text.template, variables, is_first_format=not environment.notes.enabled)


def evaluate_boolean(operand: Operand, environment: Environment) -> bool:
    value = evaluate(operand, environment)
    if type(value) is not bool:
        raise EvaluationError(
            f"The condition {quoted(operand)} must be true or false, but it is {kind_of(value)}: {preview(value)}.",
            "type-mismatch",
        )
    return value


def is_truthy(operand: Operand, environment: Environment) -> bool:
    """By JavaScript's rules, in which an empty list or object is truthy."""
    if type(operand) is Script:
        return bool(_run_script(operand, environment, truthiness=True))
    value = evaluate(operand, environment)
    return isinstance(value, list | dict) or bool(value)


@cache
def _scripts() -> ModuleType:
    """Imported on first use. An `import` statement would be paid for by every expression."""
    return import_module("pacc_runtime.sandbox.scripts")


def _run_script(script: Script, environment: Environment, *, truthiness: bool) -> Json:
    run = _scripts().script_is_truthy if truthiness else _scripts().evaluate_script
    values, notes = evaluate_all(script.variables.values(), environment), environment.notes
    try:
        return notes.run_script(script, values, environment, lambda *given: run(*given, notes))
    except EvaluationError as error:
        raise EvaluationError(f"The expression {quoted(script)} failed: {error}", error.code) from None


def _follow(read: Read, value: Json) -> Json:
    for taken, key in enumerate(read.path):
        if type(value) is dict and str(key) in value:
            value = value[str(key)]
        elif type(value) is list and type(key) is int and 0 <= key < len(value):
            value = value[key]
        elif key == "length" and type(value) is list:
            value = len(value)
        elif type(value) is str and key == "length":
            value = _utf16_length(value)
        elif (
            type(value) is str
            and type(key) is int
            and key >= 0
            and (character := _utf16_character(value, key))
        ):
            value = character
        else:
            raise EvaluationError(
                _absence(read.name + path_text(read.path[:taken]), value, key), "unknown-field"
            )
    return value


def _utf16_length(text: str) -> int:
    # As JavaScript counts, so that `s.length` is the same number inside and outside an expression.
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2


def _utf16_character(text: str, index: int) -> str:
    """Empty past the end, and for half of a surrogate pair."""
    if text.isascii():
        return text[index : index + 1]
    return text.encode("utf-16-le")[2 * index : 2 * index + 2].decode("utf-16-le", "ignore")


def _absence(owner: str, value: Json, key: str | int) -> str:
    if type(value) is dict:
        fields = f"Its fields are {listed(value)}." if value else "It has no fields."
        return f"`{owner}` has no field `{key}`. {fields}{suggestion(str(key), value)}"
    if type(value) is list and type(key) is int:
        return f"`{owner}` has no item {key}: its length is {len(value)}."
    return f"`{owner}` has no field `{key}`: it is {kind_of(value)}, {preview(value, 60)}."
