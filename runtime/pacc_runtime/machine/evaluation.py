"""Computes operands. References are followed here, in Python, so that values arrive unchanged."""

from collections.abc import Iterable
from typing import Protocol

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
from pacc_runtime.machine.sizes import Sizes
from pacc_runtime.suggest import listed, suggestion
from pacc_runtime.values import Json, kind_of, preview


class Environment(Protocol):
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
    assert isinstance(operand, Text)
    return _render(operand, environment)


def evaluate_all(operands: Iterable[Operand], environment: Environment) -> list[Json]:
    return [evaluate(operand, environment) for operand in operands]


def _render(text: Text, environment: Environment) -> str:
    # Imported on first use, like the script sandbox: most plans need only one of them, or neither.
    from pacc_runtime.sandbox.templates import render_template

    variables = {name: evaluate(read, environment) for name, read in text.variables.items()}
    return render_template(text.template, variables)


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


def _run_script(script: Script, environment: Environment, *, truthiness: bool) -> Json:
    from pacc_runtime.sandbox.scripts import evaluate_script, script_is_truthy

    values = evaluate_all(script.variables.values(), environment)
    try:
        return (script_is_truthy if truthiness else evaluate_script)(script.code, values)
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
