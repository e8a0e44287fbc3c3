"""Schemas as real catalogues write them, rewritten as draft 2020-12.

Only spellings with one clear meaning are rewritten. Anything else is left for `schema_problem` to report.
"""

from pacc_runtime.limits import MAX_DEPTH
from pacc_runtime.schemas.structure import TYPE_NAMES, map_subschemas, without
from pacc_runtime.values import Json, Schema

_SYNONYMS = {
    "string": ("str", "text", "char"),
    "integer": ("int", "long", "short", "byte", "bigint", "int32", "int64"),
    "number": ("float", "double", "decimal", "float32", "float64"),
    "boolean": ("bool",),
    "array": ("list", "tuple", "set", "arraylist"),
    "object": ("dict", "dictionary", "map", "hashmap"),
    "null": ("none", "nonetype"),
    "any": ("",),
}
TYPE_ALIASES = {alias: name for name, aliases in _SYNONYMS.items() for alias in (name, *aliases)}

_NULL_IS_A_VALUE = ("const", "default")
# Keywords that can refuse null whatever `type` says.
_COMPOSED = ("$ref", "const", "allOf", "anyOf", "oneOf")
_ANNOTATIONS = ("title", "description", "default", "$defs", "definitions")


def normalise_schema(schema: Schema) -> Schema:
    """A new schema with the same meaning. Normalising it again changes nothing."""
    identifier = schema.get("$id") if isinstance(schema, dict) else None
    base = identifier.removesuffix("#") if isinstance(identifier, str) else ""
    # Python code can share one object among many places, exponentially many if it nests them.
    done: dict[int, tuple[Schema, Schema]] = {}

    def normalised(part: Schema, depth: int) -> Schema:
        if depth > MAX_DEPTH:
            return part
        if id(part) not in done:
            rewritten = map_subschemas(_rewritten(part, base), lambda inner: normalised(inner, depth + 1))
            done[id(part)] = part, _with_null(_with_required(rewritten, part))
        return done[id(part)][1]

    return normalised(schema, 0) if isinstance(schema, dict) else schema


def _rewritten(original: Schema, base: str) -> Schema:
    schema = {key: held for key, held in original.items() if held is not None or key in _NULL_IS_A_VALUE}
    schema = without(schema, ("$schema", "$id"))
    if base and isinstance(reference := schema.get("$ref"), str) and reference.partition("#")[0] == base:
        schema["$ref"] = "#" + reference.partition("#")[2]
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    if isinstance(schema.get("items"), list):
        _rewrite_tuple(schema)
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if "examples" in schema and not isinstance(schema["examples"], list):
        schema["examples"] = [schema["examples"]]
    if "type" in schema:
        _rewrite_type(schema)
    return schema


def _rewrite_tuple(schema: Schema) -> None:
    if prefix := schema.pop("items"):
        schema["prefixItems"] = prefix
    if "additionalItems" in schema:
        schema["items"] = schema.pop("additionalItems")


def _rewrite_type(schema: Schema) -> None:
    written = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    if not all(isinstance(name, str) for name in written):
        return
    names = list(dict.fromkeys(TYPE_ALIASES.get(name.strip().lower(), name) for name in written))
    if "any" in names:
        del schema["type"]
    else:
        schema["type"] = names[0] if len(names) == 1 else names


def _with_required(schema: Schema, original: Schema) -> Schema:
    """Gathers draft 3's `required: true` from the properties, and drops repeated names."""
    fields, names = original.get("properties"), schema.get("required", [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        return schema
    if isinstance(fields, dict):
        names = names + [name for name, field in fields.items() if _is_flagged_required(field)]
    return schema | {"required": list(dict.fromkeys(names))} if names else schema


def _is_flagged_required(field: Json) -> bool:
    return isinstance(field, dict) and field.get("required") is True


def _with_null(schema: Schema) -> Schema:
    """OpenAPI's `nullable`."""
    if schema.pop("nullable", None) is not True:
        return schema
    if any(keyword in schema for keyword in _COMPOSED):
        annotations = {key: schema[key] for key in _ANNOTATIONS if key in schema}
        return {"anyOf": [without(schema, _ANNOTATIONS), {"type": "null"}]} | annotations
    if (declared := schema.get("type")) in TYPE_NAMES[:-1]:
        schema["type"] = [declared, "null"]
    elif isinstance(declared, list) and "null" not in declared:
        schema["type"] = [*declared, "null"]
    if isinstance(schema.get("enum"), list) and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema
