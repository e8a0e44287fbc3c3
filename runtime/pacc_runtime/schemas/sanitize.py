"""Makes a schema from a plan or a catalogue safe to use. Both are untrusted input.

`normalise_schema` rewrites as draft 2020-12 the spellings that have one clear meaning. `schema_problem` then
refuses what is left: a schema that passes is valid, refers only to itself, and costs a bounded amount of time and
stack for each part of a value.
"""

from collections.abc import Iterator

from pacc_runtime.limits import MAX_DEPTH
from pacc_runtime.schemas.structure import (
    IN_PLACE,
    TYPE_NAMES,
    Path,
    map_subschemas,
    resolve,
    spell_path,
    subschemas,
    without,
)
from pacc_runtime.schemas.validate import validator
from pacc_runtime.suggest import suggestion
from pacc_runtime.values import Json, Schema, kind_of, preview, shorten, well_formed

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
_TYPE_ALIASES = {alias: name for name, aliases in _SYNONYMS.items() for alias in (name, *aliases)}

_NULL_IS_A_VALUE = ("const", "default")
# Keywords that can refuse null whatever `type` says.
_COMPOSED = ("$ref", "const", "allOf", "anyOf", "oneOf")
_ANNOTATIONS = ("title", "description", "default", "$defs", "definitions")

_MAX_VALUES = 200_000
# Of references times values. Each part that is lifted out takes along a copy of what it refers to.
_MAX_COPIED = 2_000_000
# Of subschemas that apply to one and the same value: in all, and inside one another.
_MAX_APPLIED = 10_000
_MAX_APPLIED_DEPTH = 20
# Each of these has whatever is inside it evaluated again, so their nesting costs exponential time.
_UNEVALUATED = ("unevaluatedProperties", "unevaluatedItems")
_MAX_UNEVALUATED_DEPTH = 4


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
    names = list(dict.fromkeys(_TYPE_ALIASES.get(name.strip().lower(), name) for name in written))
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


class _Unusable(Exception):
    pass


def schema_problem(schema: Json) -> str | None:
    """Why the schema cannot be used, as whole sentences. None if it can."""
    if not isinstance(schema, dict):
        return f"A schema must be an object, but this is {kind_of(schema)}."
    try:
        size = _size(schema)
        costs: dict[int, tuple[int, int]] = {}
        for path, part in _parts(schema, _MAX_COPIED // size):
            _check_type(part, path)
            _cost(part, schema, costs, ())
        _check_compiles(schema)
    except _Unusable as problem:
        return well_formed(str(problem))
    return None


def _where(path: Path) -> str:
    return f" at `{spell_path(path)}`" if path else ""


def _size(schema: Schema) -> int:
    level: list[Json] = [schema]
    count = 1
    for _ in range(2 * MAX_DEPTH):
        below: list[Json] = []
        for part in level:
            if isinstance(part, dict | list | tuple):
                below.extend(part.values() if isinstance(part, dict) else part)
                count += len(part)
            if count > _MAX_VALUES:
                raise _Unusable(f"The schema is too large: it holds more than {_MAX_VALUES:,} values.")
        if not below:
            return count
        level = below
    raise _Unusable(f"The schema is nested more than {2 * MAX_DEPTH} levels deep.")


def _parts(root: Schema, max_references: int) -> Iterator[tuple[Path, Schema]]:
    """Every subschema, and everything that a reference makes one."""
    references = 0
    pending: list[tuple[Path, Schema, int]] = [((), root, 0)]
    seen: set[tuple[int, int]] = set()
    for path, part, unevaluated in pending:
        if (id(part), unevaluated) in seen:
            continue
        seen.add((id(part), unevaluated))
        unevaluated += any(keyword in part for keyword in _UNEVALUATED)
        if unevaluated > _MAX_UNEVALUATED_DEPTH:
            raise _Unusable(
                f"The schema nests `unevaluatedProperties` or `unevaluatedItems` more than "
                f"{_MAX_UNEVALUATED_DEPTH} deep. Use `additionalProperties` or `items`."
            )
        _check_references(part, path, root)
        yield path, part
        pending.extend(((*path, *step), inner, unevaluated) for step, inner in subschemas(part))
        if isinstance(target := resolve(part.get("$ref"), root), dict):
            references += 1
            pending.append((tuple(part["$ref"].split("/")[1:]), target, 0))
        if references > max_references:
            raise _Unusable(f"The schema has too many `$ref`s: at its size, it may have {max_references:,}.")


def _check_references(part: Schema, path: Path, root: Schema) -> None:
    for keyword in ("$dynamicRef", "$recursiveRef", *(("$id", "$schema") if path else ())):
        if keyword in part:
            raise _Unusable(f"The schema uses `{keyword}`{_where(path)}, which is not supported there.")
    reference = part.get("$ref")
    if "$ref" not in part or resolve(reference, root) is not None:
        return
    start = f"The schema's `$ref` {preview(reference)}{_where(path)}"
    if not isinstance(reference, str) or not reference.startswith("#/"):
        raise _Unusable(f"{start} must point into the schema itself, as `#/$defs/name` does.")
    parent, _, name = reference.rpartition("/")
    siblings = resolve(parent, root)
    hint = suggestion(name, map(str, siblings)) if isinstance(siblings, dict) else ""
    raise _Unusable(f"{start} points at no schema.{hint}")


def _check_type(part: Schema, path: Path) -> None:
    declared = part.get("type", [])
    for name in declared if isinstance(declared, list) else [declared]:
        if name in TYPE_NAMES:
            continue
        if not isinstance(name, str):
            raise _Unusable(f"The schema's `type`{_where(path)} must be a name, but is {preview(name)}.")
        meant = _TYPE_ALIASES.get(name.lower(), name)
        hint = " Leave `type` out to allow any value." if meant == "any" else ""
        hint = hint or suggestion(meant, TYPE_NAMES, "types")
        raise _Unusable(f"The schema has the unknown type `{shorten(name)}`{_where(path)}.{hint}")


def _cost(
    part: Schema, root: Schema, known: dict[int, tuple[int, int]], around: tuple[int, ...]
) -> tuple[int, int]:
    """How many subschemas apply to the very value that `part` does, and how deeply they nest."""
    if id(part) in around:
        raise _Unusable("The schema's `$ref`s form a loop that never reaches a field or an item.")
    if id(part) not in known and len(around) <= _MAX_APPLIED_DEPTH:
        applied = [inner for step, inner in subschemas(part) if step[0] in IN_PLACE]
        if isinstance(target := resolve(part.get("$ref"), root), dict):
            applied.append(target)
        costs = [_cost(inner, root, known, (*around, id(part))) for inner in applied]
        passes = 4 if any(keyword in part for keyword in _UNEVALUATED) else 1
        known[id(part)] = 1 + passes * sum(n for n, _ in costs), 1 + max((d for _, d in costs), default=0)
    if id(part) not in known or known[id(part)][1] > _MAX_APPLIED_DEPTH:
        raise _Unusable(f"The schema nests `$ref`, `allOf` and the like more than {_MAX_APPLIED_DEPTH} deep.")
    if known[id(part)][0] > _MAX_APPLIED:
        raise _Unusable(f"The schema applies more than {_MAX_APPLIED:,} subschemas to one value.")
    return known[id(part)]


def _check_compiles(schema: Schema) -> None:
    from jsonschema_rs import ValidationError

    try:
        validator(schema)
    except ValidationError as error:
        where = _where(tuple(error.instance_path))
        if error.kind.name == "format" and error.kind.value == "regex":
            raise _Unusable(
                f"The schema's pattern {preview(error.instance)}{where} cannot be used. It must be a valid "
                "regular expression of moderate size, without lookahead, lookbehind or backreferences."
            ) from None
        found = preview(error.instance, 60)
        raise _Unusable(
            f"The schema is not valid{where}, with {found}: {shorten(error.message, 160)}."
        ) from None
    except (ValueError, TypeError) as error:
        reason = shorten(str(error).partition("\n")[0], 160)
        raise _Unusable(f"The schema is not valid JSON Schema: {reason}.") from None
