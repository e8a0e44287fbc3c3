"""Spells a JSON Schema as a `.plan` type. Reading it back gives the same schema, with its keys in order."""

from typing import NamedTuple

from pacc.expressions.spelling import quote, spell_key, spell_scalar
from pacc.syntax.plan_types import TYPE_NAMES, enumeration, union
from pacc.syntax.value_printer import spell_data, spell_members
from pacc_runtime.values import Json, Schema


class _Type(NamedTuple):
    text: str
    # Values such as `"a"`, and unions, read differently inside a union.
    is_value: bool = False
    is_union: bool = False


def spell_type(schema: Schema) -> str:
    return _spell(schema).text


def spell_input_type(schema: Schema) -> str:
    """What follows an input's name."""
    if _last_key(schema) != "default":
        return _annotation(schema)
    return f"{_annotation(_without_last(schema))} = {spell_data(schema['default'])}"


def _annotation(schema: Schema) -> str:
    if _last_key(schema) == "description" and isinstance(schema["description"], str):
        return f": {spell_type(_without_last(schema))} {quote(schema['description'])}"
    return f": {spell_type(schema)}"


def _spell(schema: Schema) -> _Type:
    if not schema:
        return _Type("any")
    if whole := _enumeration(schema) or _union(schema):
        return whole
    text, spelled_keys = _shape(schema)
    if not spelled_keys:
        return _Type(f"schema {spell_data(schema)}")
    constraints = dict(list(schema.items())[spelled_keys:])
    if not constraints:
        return _Type(text, is_value=text == "null")
    return _Type(f"{text}({spell_members(constraints, spell_data)})")


def _enumeration(schema: Schema) -> _Type | None:
    values = schema.get("enum")
    if not isinstance(values, list) or values in ([], [None]) or not all(map(_can_be_type, values)):
        return None
    if list(schema.items()) != list(enumeration(values).items()):
        return None
    return _Type(" | ".join(map(spell_scalar, values)), is_value=True, is_union=len(values) > 1)


def _can_be_type(value: Json) -> bool:
    return not isinstance(value, list | dict) and not spell_scalar(value).startswith("-")


def _union(schema: Schema) -> _Type | None:
    names = schema.get("type")
    options = [{"type": name} for name in names] if isinstance(names, list) else schema.get("anyOf")
    if (
        not isinstance(options, list)
        or len(options) < 2
        or not all(type(option) is dict for option in options)
    ):
        return None
    if union(options) != schema:
        return None
    types = [_spell(option) for option in options]
    if any(option.is_union for option in types) or all(option.is_value for option in types):
        return None
    return _Type(" | ".join(option.text for option in types), is_union=True)


def _shape(schema: Schema) -> tuple[str, int]:
    """The short type for the schema's first keys, and how many those are."""
    keys, name = list(schema), schema.get("type")
    if keys[0] != "type" or name not in TYPE_NAMES:
        return "", 0
    if name == "array" and keys[1:2] == ["items"] and isinstance(schema["items"], dict):
        return f"[{spell_type(schema['items'])}]", 2
    if name == "object" and "properties" in schema:
        return _object(schema) if keys[1] == "properties" else ("", 0)
    return name, 1


def _object(schema: Schema) -> tuple[str, int]:
    properties, required = schema["properties"], schema.get("required", [])
    if not (isinstance(properties, dict) and properties and isinstance(required, list)):
        return "", 0
    needed = {name for name in required if isinstance(name, str)}
    in_order = (
        required and list(schema)[2] == "required" and required == [k for k in properties if k in needed]
    )
    if ("required" in schema and not in_order) or not all(
        type(field) is dict for field in properties.values()
    ):
        return "", 0
    fields = [
        spell_key(name) + ("" if name in needed else "?") + _annotation(field)
        for name, field in properties.items()
    ]
    return "{" + ", ".join(fields) + "}", 3 if required else 2


def _last_key(schema: Schema) -> str | None:
    return next(reversed(schema), None)


def _without_last(schema: Schema) -> Schema:
    return dict(list(schema.items())[:-1])
