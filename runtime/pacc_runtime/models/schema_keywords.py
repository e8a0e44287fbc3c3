"""The constraints on single values that servers can enforce. The rest are left to the caller's validation."""

import re

from pacc_runtime.values import Json, Schema

# llama.cpp unrolls counts into grammar rules, and refuses a grammar with too many.
_MAX_COUNT = 1000
_MAX_BOUND = 2**31 - 1
_FORMATS = ("date", "time", "date-time", "uuid")
# llama.cpp refuses unanchored patterns, most escapes and lookarounds. It also matches against the JSON text,
# where `.` or a negated class would let an unescaped quote through.
_ATOM = r"[A-Za-z0-9 _@:/,=#-]|\\[.+]|\[(?:[a-z]-[a-z]|[A-Z]-[A-Z]|[0-9]-[0-9]|[A-Za-z0-9 _.@:/+])++-?\]"
_PLAIN_PATTERN = re.compile(rf"\^(?:(?:{_ATOM})(?:[?*+]|\{{[0-9]{{1,2}}(?:,[0-9]{{0,2}})?\}})?)+\$")
_PATTERN_LENGTH = 60

_TYPE_NAMES: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


def type_of(value: Json) -> str:
    return _TYPE_NAMES[type(value)]


def declared_types(schema: Schema) -> list[str]:
    """The types that a schema allows, where it says or implies any."""
    declared = schema.get("type")
    names: list[Json] = declared if isinstance(declared, list) else [declared]
    if all(name in _TYPE_NAMES.values() for name in names):
        return list(dict.fromkeys(names))
    if "properties" in schema:
        return ["object"]
    return ["array"] if "items" in schema or "prefixItems" in schema else []


def enforceable(schema: Schema, kind: str) -> Schema:
    """The schema's constraints on a value of this type, other than those on its members."""
    if kind == "array":
        return _counts(schema, "minItems", "maxItems")
    if kind == "string":
        return _counts(schema, "minLength", "maxLength") | _text_shape(schema)
    if kind in ("integer", "number"):
        bounds = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
        usable = (int,) if kind == "integer" else (int, float)
        return {
            key: schema[key]
            for key in bounds
            if type(schema.get(key)) in usable and abs(schema[key]) <= _MAX_BOUND
        }
    return {}


def _counts(schema: Schema, *keys: str) -> Schema:
    return {key: schema[key] for key in keys if type(schema.get(key)) is int and schema[key] <= _MAX_COUNT}


def _text_shape(schema: Schema) -> Schema:
    pattern = schema.get("pattern")
    if isinstance(pattern, str) and len(pattern) <= _PATTERN_LENGTH:
        pattern = pattern.replace(r"\d", "[0-9]")
        if _PLAIN_PATTERN.fullmatch(pattern):
            return {"pattern": pattern}
    return {"format": schema["format"]} if schema.get("format") in _FORMATS else {}
