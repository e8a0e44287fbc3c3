"""Whether a schema is safe to validate with. A plan's schemas are untrusted input.

A schema that passes is valid, refers only to itself, and costs a bounded amount of time and stack for each
part of a value.
"""

from collections.abc import Iterator

from pacc_runtime.limits import MAX_DEPTH
from pacc_runtime.schemas.normalising import TYPE_ALIASES
from pacc_runtime.schemas.structure import IN_PLACE, TYPE_NAMES, Path, resolve, spell_path, subschemas
from pacc_runtime.schemas.validate import validator
from pacc_runtime.suggest import suggestion
from pacc_runtime.values import Json, Schema, kind_of, preview, shorten, well_formed

_MAX_VALUES = 200_000
# Of references times values. Each part that is lifted out takes along a copy of what it refers to.
_MAX_COPIED = 2_000_000
# Of subschemas that apply to one and the same value: in all, and inside one another.
_MAX_APPLIED = 10_000
_MAX_APPLIED_DEPTH = 20
# Each of these has whatever is inside it evaluated again, so their nesting costs exponential time.
_UNEVALUATED = ("unevaluatedProperties", "unevaluatedItems")
_MAX_UNEVALUATED_DEPTH = 4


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
        meant = TYPE_ALIASES.get(name.lower(), name)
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
