"""The types of a value's parts. A part that exists in some branch of a union exists."""

from pacc.checker.types import forms
from pacc.checker.types.forms import INTEGER, STRING, UNKNOWN, Type, branches, either
from pacc.checker.types.reading import read_type
from pacc_runtime.values import Schema


def member(schema: Schema, key: str | int) -> Type | None:
    """The type of a field, an item or `length`. None if no value of the type has it."""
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
    if kind not in ("array", "string"):
        return None
    if isinstance(key, str):
        return INTEGER if key == "length" else UNKNOWN if key.isdecimal() else None
    if key < 0:
        return None
    return STRING if kind == "string" else forms.item(branch, key)
