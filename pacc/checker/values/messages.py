"""The wording for names and fields that do not exist, with the likeliest thing that was meant."""

import re
from itertools import islice

from pacc.checker.checked import Scope
from pacc.checker.types import field_names, item_type, member
from pacc.checker.types.forms import INSTANCES, Type, as_json, branches, kinds
from pacc.expressions import subset
from pacc_runtime.schemas import describe_type
from pacc_runtime.schemas.structure import Path
from pacc_runtime.suggest import listed, nearest, suggestion
from pacc_runtime.values import dump, shorten

_MAX_SEARCHED = 2_000
_TASK_REFERENCE = re.compile(r"\$\{([\w-]{1,200})\.(output|input)\b([\w.\[\]-]{0,200})\}")
# Conductor names a task by its kind, its step and a counter.
_TASK_NAME = re.compile(r"(s|t|parallel_agg)_(.+)_[0-9]+")
_PLACED_NAMES = {
    "previous": "It exists only inside a `repeat`, where it holds the last round's values.",
    "failure": "It exists only in `on_failure` actions.",
    "$": "It exists only in a validation's condition, where it is the tool's result.",
    "True": "Write `true`.",
    "False": "Write `false`.",
    "None": "Write `null`.",
}
# What other workflow languages put before a name, and after it.
_NAMESPACES = frozenset({"input", "inputs", "step", "steps", "workflow", "context", "state", "results", "$"})
_WRAPPERS = frozenset({"output", "outputs", "result", "results", "value", "data", "response"})
_SIZES = frozenset({"size", "count", "len"})
_WORD = re.compile(r"[\w-]+")


def unknown_name(name: str, path: Path, scope: Scope, *, is_bare_word: bool = False) -> str:
    """`is_bare_word` is for a name that stands alone where text could."""
    hint = _name_hint(name, path, scope, is_bare_word)
    return f"There is no step, input or loop item named `{shorten(name)}` here.{hint}"


def _name_hint(name: str, path: Path, scope: Scope, is_bare_word: bool) -> str:
    if name in _NAMESPACES and path and path[0] in scope:
        return f" Write `{shorten(str(path[0]))}` without `{name}.` before it."
    if name in _PLACED_NAMES:
        return f" {_PLACED_NAMES[name]}"
    if (word := _WORD.search(name)) and word[0] in scope:
        return f" Did you mean `{shorten(word[0])}`? A reference is just the name and a path."
    names = list(islice(scope, _MAX_SEARCHED))
    if awkward := next((each for each in names if "-" in each and name in each.split("-")), None):
        return (
            f" Did you mean `{shorten(awkward)}`? In an expression, write `steps[{dump(shorten(awkward))}]`."
        )
    if match := nearest(name, names):
        return f" Did you mean `{match}`?"
    if name in _NAMESPACES:
        return f" Inputs and steps are read by their own names, without `{name}.` before them."
    hint = f" The names here are {listed(names)}." if names else ""
    if is_bare_word:
        return f"{hint} If you meant text, write it in quotes: {dump(shorten(name))}."
    return f"{hint} A tool's result is read by the id of its step, not by the tool's name."


def unknown_field(owner: str, type_: Type, key: str | int) -> str:
    """`owner` spells the value, which has `type_` and no such field or item."""
    part = f"item {key}" if isinstance(key, int) else f"field `{shorten(key)}`"
    owner = shorten(owner)
    return f"`{owner}` has no {part}: it is `{described(type_)}`.{_field_hint(owner, type_, key)}"


def unknown_method(owner: str, type_: Type, method: str) -> str:
    owner, found, hint = shorten(owner), kinds(type_), ""
    if found <= {"Set", "Map"} and method in subset.ARRAY_METHODS:
        hint = f" Make a list of it first: `[...{owner}]`."
    elif found & {"string", "integer"} and method in subset.DATE_METHODS - subset.NUMBER_METHODS:
        hint = f" Make a date of it first: `new Date({owner})`."
    elif "string" in found and method in subset.NUMBER_METHODS:
        hint = f" Make a number of it first: `Number({owner})`."
    elif "object" in found and method in ("keys", "values", "entries"):
        hint = f" Write `Object.{method}({owner})`."
    elif "object" in found and method in ("get", "has"):
        hint = f" Write `{owner}[key]`." if method == "get" else f" Write `key in {owner}`."
    elif "array" in found and method in ("has", "add"):
        hint = " A list has `includes`." if method == "has" else f" Write `[...{owner}, item]`."
    return f"`{owner}` has no method `{method}`: it is `{described(type_)}`.{hint}"


def not_json(kind: str) -> str:
    advice = {
        "Set": "Make a list of it: `[...set]`.",
        "Map": "Write `Object.fromEntries(map)` or `[...map]`.",
        "RegExp": "Use it where it is written, as in `/a/.test(text)`.",
        "function": "Call it, or give it to a method such as `map`.",
    }[kind]
    return f"A value must be JSON, and this one is or holds a {kind}. {advice}"


def described(type_: Type) -> str:
    if kinds(type_).isdisjoint(INSTANCES):
        return describe_type(as_json(type_))
    return " | ".join(
        each["type"] if each["type"] in INSTANCES else described(each) for each in branches(type_)
    )


def _field_hint(owner: str, type_: Type, key: str | int) -> str:
    if kinds(type_) <= {"Set", "Map"}:
        if key in _SIZES or key == "length":
            return " Did you mean `size`?"
        return (
            " Read it with `get`." if "Map" in kinds(type_) else f" Make a list of it first: `[...{owner}]`."
        )
    if isinstance(key, int):
        return " For the last item, use `.at(-1)`." if key < 0 else ""
    names = field_names(type_)
    if kinds(type_) & {"array", "string"}:
        if key in field_names(item_type(type_)):
            return f" Its items have one: pick an item, as in `{owner}[0]`, or use `map` or `for`."
        if key in _SIZES:
            return " Did you mean `length`?"
        names.append("length")
    if {"ok", "value"} <= set(names) and key in field_names(member(type_, "value") or {}):
        return f" Did you mean `{owner}.value.{shorten(key)}`?"
    if key in _WRAPPERS and not nearest(key, names):
        return f" A result is not wrapped: leave out `.{key}`."
    return suggestion(key, names)


def conductors_reference(text: str, names: Scope) -> str | None:
    """The warning for a `${task.output...}` or `${workflow.input...}` in a plain string, if it has one."""
    found = next(
        (m for m in _TASK_REFERENCE.finditer(text) if (m[1] == "workflow") == (m[2] == "input")), None
    )
    if found is None:
        return None
    written, task, path = found[0], found[1], found[3]
    opening = f"`{written}` is Conductor's spelling of a reference, and is passed as plain text here."
    if task == "workflow":
        name = path.removeprefix(".") or "NAME"
        return f'{opening} Declare the input under `inputs`, and write `{{"$ref": "{name}"}}`.'
    parts = None if task in names else _TASK_NAME.fullmatch(task)
    step = parts[2] if parts else task
    # Conductor wraps results: an MCP tool's in its first block of content, and any other under `result`.
    path = re.sub(r"\A(\.content\[0\]\.parsed)?\.result\b", "", path)
    target = (step if step in names else "STEP") + path
    advice = (
        f'Write `{{"$ref": "{target}"}}`, or `Ref("{target}")` in Python; for text around it, use a template.'
    )
    if parts and parts[1] != "parallel_agg" and step in names:
        advice += f" If the step is parallel, its value is a list, and its first result is `{step}[0]`."
    return f"{opening} {advice}"
