"""What is known of a value before the plan runs, as a JSON Schema. The empty schema means nothing is known.

A type may allow more than the value can be, never less, so a fault found with it is a sure one. Every
function takes any usable schema, and does bounded work.
"""

from collections.abc import Iterable

from pacc.checker.types import forms
from pacc.checker.types.forms import INTEGER, STRING, UNKNOWN, Type, branches, either
from pacc.checker.types.overlap import mismatch
from pacc.checker.types.reader import read_type
from pacc_runtime.values import Schema

__all__ = ["field_names", "item_type", "list_of", "member", "mismatch", "record", "tuple_of", "union"]


def list_of(item: Schema) -> Schema:
    return forms.array(rest=read_type(item))


def tuple_of(items: Iterable[Schema]) -> Schema:
    """A list of exactly these items."""
    return forms.exact_list([read_type(item) for item in items])


def record(fields: dict[str, Schema]) -> Schema:
    """An object of exactly these fields."""
    return forms.exact_object({name: read_type(field) for name, field in fields.items()})


def union(*types: Schema) -> Schema:
    return forms.either(read_type(each) for each in types)


def member(schema: Schema, key: str | int) -> Type | None:
    """The type of a field, an item or `length`. None if no branch of the type has it."""
    type_ = read_type(schema)
    found = [part for branch in branches(type_) if (part := _member(branch, key)) is not None]
    return either(found) if found or not type_ else None


def item_type(list_type: Schema) -> Type:
    """Unknown for what is no list, or an empty one."""
    lists = (branch for branch in branches(read_type(list_type)) if branch["type"] == "array")
    return either(item for branch in lists for item in forms.items(branch))


def field_names(schema: Schema) -> list[str]:
    """The fields that some branch declares."""
    return list(
        {name: None for branch in branches(read_type(schema)) for name in branch.get("properties", ())}
    )


def _member(branch: Type, key: str | int) -> Type | None:
    kind = branch["type"]
    if kind == "object":
        return forms.field(branch, str(key))
    if kind in ("Set", "Map"):
        return INTEGER if key == "size" else None
    if kind in ("RegExp", "function"):
        return UNKNOWN
    if kind not in ("array", "string"):
        return None
    if isinstance(key, str):
        return INTEGER if key == "length" else UNKNOWN if key.isdecimal() else None
    if key < 0:
        return None
    return STRING if kind == "string" else forms.item(branch, key)
