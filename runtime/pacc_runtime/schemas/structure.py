"""The parts of a schema: its subschemas, what its references point at, and how to lift a part out."""

from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from typing import TypeAlias, TypeVar
from urllib.parse import unquote

from pacc_runtime.values import Json, Schema, dump, shorten

Path: TypeAlias = tuple[str | int, ...]

TYPE_NAMES = ("string", "integer", "number", "boolean", "array", "object", "null")
DEFINITIONS = ("$defs", "definitions")
# Keywords whose subschemas apply to the value itself, and not to a part of it.
IN_PLACE = frozenset(
    {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies"}
)

_HOLD_ONE = frozenset(
    {
        "items",
        "contains",
        "additionalItems",
        "additionalProperties",
        "propertyNames",
        "not",
        "if",
        "then",
        "else",
    }
    | {"unevaluatedItems", "unevaluatedProperties", "contentSchema"}
)
_HOLD_LIST = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_HOLD_NAMED = frozenset({"properties", "patternProperties", "dependentSchemas", "dependencies", *DEFINITIONS})
_MAX_CACHED = 4_096

_T = TypeVar("_T")


def cached_by_identity(function: Callable[[Schema], _T]) -> Callable[[Schema], _T]:
    """Remembers results per schema object. An entry holds its schema, so that its id is not reused."""
    entries: dict[int, tuple[Schema, _T]] = {}

    @wraps(function)
    def cached(schema: Schema) -> _T:
        entry = entries.get(id(schema))
        if entry is None:
            entry = schema, function(schema)
            if len(entries) >= _MAX_CACHED:
                entries.clear()
            entries[id(schema)] = entry
        return entry[1]

    return cached


def subschemas(schema: Schema) -> Iterator[tuple[Path, Schema]]:
    """The subschemas directly inside a schema, with their paths. Booleans and malformed ones are left out."""
    for keyword, held in schema.items():
        if keyword in _HOLD_ONE and isinstance(held, dict):
            yield (keyword,), held
        elif keyword in _HOLD_LIST and isinstance(held, list):
            yield from (((keyword, i), part) for i, part in enumerate(held) if isinstance(part, dict))
        elif keyword in _HOLD_NAMED and isinstance(held, dict):
            yield from (((keyword, name), part) for name, part in held.items() if isinstance(part, dict))


def field_names(schema: Schema) -> list[str] | None:
    """The fields that it names at any depth. None if it names none, and yet a value may hold an object."""
    names: dict[str, None] = {}
    is_open = False
    parts = [schema]
    for part in parts:
        names |= dict.fromkeys(part.get("properties", ()))
        inner = [each for _, each in subschemas(part)]
        parts.extend(inner)
        declared = part.get("type", () if inner or part.keys() & {"$ref", "enum", "const"} else "object")
        is_open |= "object" in declared or ("array" in declared and not inner)
    return None if is_open and not names else list(names)


def is_marked_untrusted(schema: Schema) -> bool:
    """Whether an input's type has the keyword `untrusted`. On any part of it, that marks the input whole."""
    return bool(schema.get("untrusted")) or any(is_marked_untrusted(part) for _, part in subschemas(schema))


def map_subschemas(schema: Schema, change: Callable[[Schema], Json]) -> Schema:
    """A copy of the schema in which each direct subschema is replaced."""

    def changed(part: Json) -> Json:
        return change(part) if isinstance(part, dict) else part

    copy = dict(schema)
    for keyword, held in schema.items():
        if keyword in _HOLD_ONE:
            copy[keyword] = changed(held)
        elif keyword in _HOLD_LIST and isinstance(held, list):
            copy[keyword] = [changed(part) for part in held]
        elif keyword in _HOLD_NAMED and isinstance(held, dict):
            copy[keyword] = {name: changed(part) for name, part in held.items()}
    return copy


def resolve(reference: Json, root: Schema) -> Schema | bool | None:
    """What a `$ref` such as `#/$defs/name` points at. None if that is no part of `root`, or no schema."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    target: Json = root
    for token in unquote(reference).split("/")[1:]:
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        if not isinstance(target, dict):
            return None
        target = target.get(token.replace("~1", "/").replace("~0", "~"))
    return target if isinstance(target, dict | bool) else None


def rebased(schema: Schema, pointer: str) -> Schema:
    """A copy whose references into itself still hold once it stands at `pointer` in a larger schema."""
    copy = map_subschemas(schema, lambda inner: rebased(inner, pointer))
    if isinstance(reference := copy.get("$ref"), str) and reference.startswith("#"):
        copy["$ref"] = pointer + reference[1:]
    return copy


def as_schema(part: Json) -> Schema:
    """A subschema as an object, for it may also be a boolean."""
    if isinstance(part, dict):
        return part
    return {"not": {}} if part is False else {}


def self_contained(part: Schema, root: Schema) -> Schema:
    """A part of `root` that stands alone: whatever it refers to is copied into its own `$defs`."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    pending: list[str] = []

    def relocated(schema: Schema) -> Schema:
        copy = map_subschemas(without(schema, (*DEFINITIONS, "$id", "$schema")), relocated)
        reference = copy.get("$ref")
        if isinstance(reference, str):
            if reference not in names:
                names[reference] = _unused_name(reference, taken)
                pending.append(reference)
            copy["$ref"] = f"#/$defs/{names[reference]}"
        return copy

    lifted = relocated(part)
    # The list grows while it is walked, so a long chain of references needs no recursion.
    definitions = {names[reference]: relocated(as_schema(resolve(reference, root))) for reference in pending}
    return lifted | {"$defs": definitions} if definitions else lifted


def without(schema: Schema, keywords: Iterable[str]) -> Schema:
    copy = dict(schema)
    for keyword in keywords:
        copy.pop(keyword, None)
    return copy


def spell_path(path: Iterable[str | int], start: str = "") -> str:
    """As in `rows[0].id`, cut short where it is long."""
    text = start
    for key in path:
        if isinstance(key, int):
            text += f"[{key}]"
        elif key.replace("$", "_").isidentifier():
            text += f".{shorten(key, 40)}" if text else shorten(key, 40)
        else:
            text += f"[{dump(shorten(key, 40))}]"
    return text if len(text) <= 120 else f"{text[:40]}...{text[-77:]}"


def _unused_name(reference: str, taken: set[str]) -> str:
    last = reference.rpartition("/")[2]
    name = last if last.isascii() and last.isidentifier() else "part"
    while name in taken:
        name += f"_{len(taken)}"
    taken.add(name)
    return name
