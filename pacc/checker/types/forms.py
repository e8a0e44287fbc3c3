"""The simple form of schema that the checker computes with.

A `Type` is empty (unknown), a branch, or an `anyOf` of branches. A branch has one `type`, and then `enum`
for a scalar, `prefixItems`, `items`, `minItems` and `maxItems` for a list, or `properties`, `required` and
`additionalProperties` for an object. There are no references. A type that would grow past a fixed size or
depth is widened, so any walk over one is short.

Inside an expression a branch can also be an instance, such as a Set, which JSON cannot hold. `as_json` drops those.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pacc_runtime.values import Json

_MAX_SIZE = 2_000
_MAX_DEPTH = 24
_MAX_OPTIONS = 64
_MAX_PREFIX = 64
# Of lists, and of objects, in one union.
_MAX_BRANCHES = 12


class Type(dict[str, Any]):
    """Never changed once it is made."""

    __slots__ = ("depth", "size")
    depth: int
    size: int


def _made(keywords: Mapping[str, Any], parts: Sequence[Type] = ()) -> Type:
    made = Type(keywords)
    made.size = 1 + sum(part.size for part in parts) if parts else 1
    made.depth = 1 + max(part.depth for part in parts) if parts else 1
    return made


UNKNOWN = _made({})
BARE = {
    kind: _made({"type": kind})
    for kind in ("string", "integer", "number", "boolean", "null", "array", "object")
}
STRING, INTEGER, NUMBER, BOOLEAN, NULL, LIST, OBJECT = BARE.values()
KINDS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
KINDS |= {list: "array", dict: "object"}
INSTANCES = {kind: _made({"type": kind}) for kind in ("Set", "Map", "Date", "RegExp", "function")}
_BARE_KINDS = BARE | INSTANCES


def branches(type_: Type) -> Sequence[Type]:
    """The unknown type has none."""
    found: Sequence[Type] = type_.get("anyOf") or ((type_,) if type_ else ())
    return found


def kinds(type_: Type) -> set[str]:
    return {branch["type"] for branch in branches(type_)} or set(BARE)


def scalar(kind: str, options: Sequence[Json]) -> Type:
    if kind == "null" or len(options) > _MAX_OPTIONS or (kind == "boolean" and len(options) > 1):
        return BARE[kind]
    return _made({"type": kind, "enum": list(options)})


def array(prefix: Sequence[Type] = (), rest: Type = UNKNOWN, least: int = 0, most: int | None = None) -> Type:
    if most is not None and most <= len(prefix):
        prefix, rest = prefix[:most], UNKNOWN
    if len(prefix) > _MAX_PREFIX:
        prefix, rest = (), either(prefix if most == len(prefix) else [*prefix, rest])
    if _is_too_much([*prefix, rest]):
        prefix, rest = [_outline(item) for item in prefix], _outline(rest)
    keywords = {"type": "array", "prefixItems": list(prefix), "items": rest, "minItems": least}
    keywords = {keyword: held for keyword, held in keywords.items() if held}
    return _made(keywords if most is None else keywords | {"maxItems": most}, [*prefix, rest])


def exact_list(items: Sequence[Type]) -> Type:
    return array(items, least=len(items), most=len(items))


def object_(fields: Mapping[str, Type], required: Iterable[str], extra: Type | bool | None) -> Type:
    """`extra` is False for no other fields, and None where the schema does not say."""
    parts = [*fields.values(), *([extra] if isinstance(extra, Type) else [])]
    if _is_too_much(parts):
        fields = {name: _outline(field) for name, field in fields.items()}
        extra = _outline(extra) if isinstance(extra, Type) else extra
        parts = [*fields.values(), *([extra] if isinstance(extra, Type) else [])]
        if _is_too_much(parts):
            return OBJECT
    keywords = {"type": "object", "properties": dict(fields), "required": list(required)[:_MAX_SIZE]}
    keywords = {keyword: held for keyword, held in keywords.items() if held}
    return _made(keywords if extra is None else keywords | {"additionalProperties": extra}, parts)


def exact_object(fields: Mapping[str, Type]) -> Type:
    return object_(fields, fields, False)


def instance(kind: str, held: Type = UNKNOWN) -> Type:
    """`held` is the type of a Set's items, a Map's pairs or a function's result."""
    return (
        _made({"type": kind, "items": held}, [held]) if held and not _is_too_much([held]) else INSTANCES[kind]
    )


def as_json(type_: Type) -> Type:
    """The type, with a text in place of each Date, and unknown in place of any other instance."""
    if "anyOf" in type_:
        return either(as_json(branch) for branch in branches(type_))
    if type_.get("type") in INSTANCES:
        return STRING if type_["type"] == "Date" else UNKNOWN
    if type_.depth == 1:
        return type_
    if type_["type"] == "array":
        prefix, rest = [as_json(each) for each in type_.get("prefixItems", ())], type_.get("items", UNKNOWN)
        return array(prefix, as_json(rest), type_.get("minItems", 0), type_.get("maxItems"))
    fields = {name: as_json(each) for name, each in type_.get("properties", {}).items()}
    extra = type_.get("additionalProperties")
    return object_(fields, type_.get("required", ()), as_json(extra) if extra else extra)


def type_of(value: Json) -> Type:
    if type(value) is list:
        return exact_list([type_of(item) for item in value])
    if type(value) is dict:
        return exact_object({name: type_of(field) for name, field in value.items()})
    return scalar(KINDS[type(value)], (value,))


def items(branch: Type) -> list[Type]:
    """The types that the items of a list can have."""
    prefix = branch.get("prefixItems", [])
    return prefix if branch.get("maxItems") == len(prefix) else [*prefix, branch.get("items", UNKNOWN)]


def item(branch: Type, index: int) -> Type | None:
    """None if the list is never that long."""
    if index >= branch.get("maxItems", index + 1):
        return None
    prefix = branch.get("prefixItems", ())
    found: Type = prefix[index] if index < len(prefix) else branch.get("items", UNKNOWN)
    return found


def other_fields(branch: Type) -> Type | None:
    """The type of an object's undeclared fields. One with `properties` has none, unless it says otherwise."""
    extra = branch.get("additionalProperties", False if "properties" in branch else UNKNOWN)
    return None if extra is False else extra


def field(branch: Type, name: str) -> Type | None:
    """None if the object never has it."""
    found: Type | None = branch.get("properties", {}).get(name, other_fields(branch))
    return UNKNOWN if found is None and name in branch.get("required", ()) else found


def either(types: Iterable[Type]) -> Type:
    distinct = list({id(each): each for each in types}.values())
    if len(distinct) == 1:
        return distinct[0]
    if not distinct or not all(distinct):
        return UNKNOWN
    by_kind: dict[str, list[Type]] = {}
    for each in distinct:
        for branch in branches(each):
            by_kind.setdefault(branch["type"], []).append(branch)
    if NUMBER in by_kind.get("number", ()):
        by_kind.pop("integer", None)
    joined = [branch for kind, alike in by_kind.items() for branch in _joined(kind, alike)]
    if len(joined) == 1:
        return joined[0]
    made = _made({"anyOf": joined}, joined)
    return _outline(made) if made.size > 2 * _MAX_SIZE else made


def _joined(kind: str, alike: list[Type]) -> list[Type]:
    if kind in INSTANCES:
        return [instance(kind, either(branch.get("items", UNKNOWN) for branch in alike))]
    if BARE[kind] in alike:
        return [BARE[kind]]
    if kind not in ("array", "object"):
        return [scalar(kind, list(dict.fromkeys(option for branch in alike for option in branch["enum"])))]
    distinct: list[Type] = []
    for branch in alike:
        if branch not in distinct:
            distinct.append(branch)
        if len(distinct) > _MAX_BRANCHES:
            return [_merged_lists(alike) if kind == "array" else _merged_objects(alike)]
    return distinct


def _merged_lists(lists: list[Type]) -> Type:
    return array(rest=either(each for branch in lists for each in items(branch)))


def _merged_objects(objects: list[Type]) -> Type:
    declared: dict[str, list[Type]] = {}
    for branch in objects:
        for name, each in (
            dict.fromkeys(branch.get("required", ()), UNKNOWN) | branch.get("properties", {})
        ).items():
            declared.setdefault(name, []).append(each)
    others = [extra for branch in objects if (extra := other_fields(branch)) is not None]
    if others or len(declared) > _MAX_SIZE:
        return OBJECT
    always = set(declared).intersection(*(branch.get("required", ()) for branch in objects))
    is_strict = all(branch.get("additionalProperties") is False for branch in objects)
    if not is_strict:
        # Validation lets such an object hold another branch's field, with any value.
        declared = {
            name: types if len(types) == len(objects) else [UNKNOWN] for name, types in declared.items()
        }
    fields = {name: either(types) for name, types in declared.items()}
    return object_(fields, (name for name in declared if name in always), False if is_strict else None)


def _is_too_much(parts: Sequence[Type]) -> bool:
    return sum(part.size for part in parts) > _MAX_SIZE or any(part.depth >= _MAX_DEPTH for part in parts)


def _outline(type_: Type) -> Type:
    """Only the kinds."""
    return either(_BARE_KINDS[branch["type"]] for branch in branches(type_))
