"""JSON Schema takes 3.0 as an integer, and a template would print it with its point."""

from pacc_runtime.schemas.structure import resolve
from pacc_runtime.values import Json, Schema


def with_integers(value: Json, schema: Schema) -> Json:
    """The value, with each whole float that the schema types as an integer made one."""

    def convert(part: Json, described: list[Json]) -> Json:
        if not isinstance(part, float | list | dict) or not (options := _options(described, schema)):
            return part
        if isinstance(part, list):
            leading, rest = (
                [each.get("prefixItems", ()) for each in options],
                [o.get("items") for o in options],
            )
            return [
                convert(item, [own[index] for own in leading if index < len(own)] or rest)
                for index, item in enumerate(part)
            ]
        if isinstance(part, dict):
            return {
                key: convert(
                    item, [o.get("properties", {}).get(key, o.get("additionalProperties")) for o in options]
                )
                for key, item in part.items()
            }
        return int(part) if part.is_integer() and _are_integers(options) else part

    # Most values have none, and looking costs far less than following the schema.
    return convert(value, [schema]) if _has_whole_float(value) else value


def _has_whole_float(value: Json) -> bool:
    if isinstance(value, list | dict):
        return any(map(_has_whole_float, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float) and value.is_integer()


def _options(described: list[Json], root: Schema) -> list[Schema]:
    """These schemas, and all that they refer to or combine."""
    found: dict[int, Schema] = {}
    pending = list(described)
    while pending:
        if isinstance(each := pending.pop(), dict) and id(each) not in found:
            found[id(each)] = each
            pending.append(resolve(each.get("$ref"), root))
            pending += (part for keyword in ("allOf", "anyOf", "oneOf") for part in each.get(keyword, ()))
    return list(found.values())


def _are_integers(options: list[Schema]) -> bool:
    types: set[str] = set()
    for option in options:
        named = option.get("type", [])
        types.update([named] if isinstance(named, str) else named)
        if (choices := option.get("enum", [option.get("const")])) and any(type(c) is int for c in choices):
            types.add("integer")
    return "integer" in types and "number" not in types
