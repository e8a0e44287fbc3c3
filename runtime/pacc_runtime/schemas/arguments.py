"""A tool's input schema, seen as a list of parameters."""

from collections.abc import Sequence

import attrs

from pacc_runtime.schemas.structure import as_schema, cached_by_identity, resolve, self_contained
from pacc_runtime.values import Json, Schema


@attrs.frozen
class Parameters:
    """Each schema stands alone. Rules that relate several parameters are left to the input schema itself."""

    types: dict[str, Schema]
    required: tuple[str, ...]
    # The type of an argument that `types` does not name. None if there may be none.
    extra: Schema | None


@cached_by_identity
def parameters(input_schema: Schema) -> Parameters:
    """A schema with `properties` is closed unless it says otherwise, and one without is open."""
    found = _gathered(input_schema)
    types = {name: self_contained(part, input_schema) for name, part in found.types.items()}
    extra = None if found.extra is None else self_contained(found.extra, input_schema)
    return Parameters(types, found.required, extra)


def arguments_schema(input_schema: Schema, names: Sequence[str]) -> Schema:
    """A closed object of just these parameters. One that the tool does not declare is required."""
    found = _gathered(input_schema)
    schema = {
        "type": "object",
        "properties": {name: found.types.get(name, found.extra or {}) for name in names},
        "required": [
            name for name in dict.fromkeys(names) if name in found.required or name not in found.types
        ],
        "additionalProperties": False,
    }
    return self_contained(schema, input_schema)


@cached_by_identity
def _gathered(root: Schema) -> Parameters:
    """The parameters, with schemas that still refer into `root`."""
    always = _applied(root, root, conditional=False)
    required = tuple(dict.fromkeys(name for part in always for name in part.get("required", ())))
    possible = _applied(root, root, conditional=True)
    declared = _declarations(always)
    types = {name: _combined("allOf", parts) for name, parts in declared.items()}
    types |= {
        name: _combined("anyOf", parts)
        for name, parts in _declarations(possible).items()
        if name not in types
    }
    extra = _extra(root, always, possible)
    if extra is not None:
        # Where its branch does not apply, such a parameter is just another extra one.
        types |= {name: {"anyOf": [part, extra]} for name, part in types.items() if name not in declared}
    types |= {
        name: extra or {} for part in possible for name in part.get("required", ()) if name not in types
    }
    return Parameters(types, required, extra)


def _applied(start: Schema, root: Schema, *, conditional: bool) -> list[Schema]:
    """The subschemas that apply to the same value as `start`; with `conditional`, also those that may."""
    parts, seen = [start], {id(start)}
    for part in parts:
        inner: list[Json] = [resolve(part.get("$ref"), root), *part.get("allOf", ())]
        if conditional:
            inner += [*part.get("anyOf", ()), *part.get("oneOf", ()), part.get("then"), part.get("else")]
            inner += [*part.get("dependentSchemas", {}).values(), *part.get("dependencies", {}).values()]
        for schema in inner:
            if isinstance(schema, dict) and id(schema) not in seen:
                seen.add(id(schema))
                parts.append(schema)
    return parts


def _declarations(parts: list[Schema]) -> dict[str, list[Schema]]:
    declared: dict[str, list[Schema]] = {}
    for part in parts:
        for name, field in part.get("properties", {}).items():
            declared.setdefault(name, []).append(as_schema(field))
    return declared


def _combined(keyword: str, parts: list[Schema]) -> Schema:
    return parts[0] if len(parts) == 1 else {keyword: parts}


def _extra(root: Schema, always: list[Schema], possible: list[Schema]) -> Schema | None:
    patterns = [as_schema(each) for part in possible for each in part.get("patternProperties", {}).values()]
    if stated := _stated_extras(always):
        allowed = [as_schema(each) for each in stated if each is not False] + patterns
        return _combined("anyOf", allowed) if allowed else None
    if patterns or any(each is not False for each in _stated_extras(possible)):
        return {}
    unions = [part[keyword] for part in always for keyword in ("anyOf", "oneOf") if keyword in part]
    is_closed = any("properties" in part for part in always) or any(
        all(_is_closed(as_schema(branch), root) for branch in branches) for branches in unions
    )
    return None if is_closed else {}


def _stated_extras(parts: list[Schema]) -> list[Json]:
    return [
        part[key]
        for part in parts
        for key in ("additionalProperties", "unevaluatedProperties")
        if key in part
    ]


def _is_closed(branch: Schema, root: Schema) -> bool:
    """Whether an alternative lists its fields, or is no object at all."""
    parts = _applied(branch, root, conditional=False)
    return any("properties" in part or "object" not in part.get("type", "object") for part in parts)
