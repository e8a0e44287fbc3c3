"""Validates a value against a schema, and says in a few short sentences why it does not fit.

Validators fetch nothing, match patterns in linear time and do not assert `format`. The library decides whether a
value is valid. Asked why not, it builds every error at once, which takes seconds on a long list and says nothing
useful about a union. So this module walks down to the first faults itself, and asks the library only about
keywords that look at a single value.
"""

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING

import attrs

from pacc_runtime.schemas.describing import describe_type
from pacc_runtime.schemas.structure import (
    DEFINITIONS,
    IN_PLACE,
    Path,
    as_schema,
    cached_by_identity,
    resolve,
    self_contained,
    spell_path,
    without,
)
from pacc_runtime.suggest import nearest, suggestion
from pacc_runtime.values import Json, Schema, dump, kind_of, preview, shorten, well_formed

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

_MAX_FAULTS = 5
# Of subschemas entered for one explanation. Past it, a fault is stated for the whole of the value at hand.
_MAX_VISITS = 100
_WALKED = (
    *IN_PLACE,
    *DEFINITIONS,
    *("$ref", "$id", "properties", "patternProperties", "additionalProperties", "required", "propertyNames"),
    *("items", "prefixItems", "contains", "unevaluatedItems", "unevaluatedProperties"),
)
_BOUNDS = {
    "minimum": "be at least {}",
    "maximum": "be at most {}",
    "exclusiveMinimum": "be more than {}",
    "exclusiveMaximum": "be less than {}",
    "multipleOf": "be a multiple of {}",
    "pattern": "match the pattern {}",
}
_SIZES = {"Length": "character", "Items": "item", "Properties": "field"}


def _compile_validator(schema: Schema) -> "Validator":
    """Raises ValueError for a schema that is not valid."""
    import jsonschema_rs

    return jsonschema_rs.Draft202012Validator(
        schema,
        offline=True,
        validate_formats=False,
        pattern_options=jsonschema_rs.RegexOptions(),
        # Stands for the value in the library's messages, which would otherwise print all of it.
        mask="it",
    )


@cached_by_identity
def validator(schema: Schema) -> "Validator":
    """Each run of a plan has its own copies of the schemas, and equal ones share a validator."""
    return _validator_of_text(dump(schema))


@lru_cache(maxsize=256)
def _validator_of_text(text: str) -> "Validator":
    return _compile_validator(json.loads(text))


def matches(pattern: str, text: str) -> bool:
    """Whether a schema's regular expression matches, by the validator's own engine."""
    return _pattern_validator(pattern).is_valid(text)


@lru_cache(maxsize=256)
def _pattern_validator(pattern: str) -> "Validator":
    return _compile_validator({"pattern": pattern})


@attrs.frozen
class SchemaFault:
    path: Path
    # What is wrong, as the rest of a sentence about the part at `path`: "must be at least 1, but is 0."
    complaint: str


def schema_faults(schema: Schema, value: Json) -> list[str]:
    """The first few reasons why the value does not fit. What cannot be checked does not fit."""
    try:
        if not schema or validator(schema).is_valid(value):
            return []
    except ValueError:
        pass
    return [
        well_formed(f"{f'`{spell_path(fault.path)}`' if fault.path else 'The value'} {fault.complaint}")
        for fault in find_faults(schema, value)
    ]


def find_faults(schema: Schema, value: Json) -> list[SchemaFault]:
    try:
        if validator(schema).is_valid(value):
            return []
        return list(dict.fromkeys(islice(_Walk(schema).faults(schema, value, ()), _MAX_FAULTS)))
    except ValueError as error:
        reason = shorten(str(error).partition("\n")[0], 200)
        return [SchemaFault((), f"cannot be checked against its schema: {reason}.")]


@cached_by_identity
def _kind_validator(schema: Schema) -> "Validator":
    return _compile_validator({key: schema[key] for key in ("type", "enum", "const") if key in schema})


@cached_by_identity
def _shallow_validator(schema: Schema) -> "Validator":
    return _compile_validator(without(schema, _WALKED))


@cached_by_identity
def _part_validators(root: Schema) -> "dict[int, Validator]":
    """By the id of a part, which its root keeps alive."""
    return {}


class _Walk:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._validators = _part_validators(root)
        self._visits = 0

    def faults(self, schema: Json, value: Json, path: Path) -> Iterator[SchemaFault]:
        """At least one fault of a value that is known not to fit."""
        self._visits += 1
        found = False
        if isinstance(schema, dict) and self._visits <= _MAX_VISITS:
            for fault in self._reasons(schema, value, path):
                found = True
                yield fault
        if schema is False or schema == {"not": {}}:
            yield SchemaFault(path, "is not allowed.")
        elif not found:
            rules = {key: rule for key, rule in schema.items() if key in _WALKED and key not in DEFINITIONS}
            rules = without(rules, ("properties", "items", "required")) or rules
            yield SchemaFault(path, f"must fit {preview(rules, 160)}, but is {preview(value, 60)}.")

    def _fits(self, schema: Json, value: Json) -> bool:
        if not isinstance(schema, dict):
            return schema is not False
        if id(schema) not in self._validators:
            self._validators[id(schema)] = _compile_validator(self_contained(schema, self._root))
        return self._validators[id(schema)].is_valid(value)

    def _check(self, schema: Json, value: Json, path: Path) -> Iterator[SchemaFault]:
        if not self._fits(schema, value):
            yield from self.faults(schema, value, path)

    def _reasons(self, schema: Schema, value: Json, path: Path) -> Iterator[SchemaFault]:
        if not _kind_validator(schema).is_valid(value):
            yield self._wrong_type(schema, value, path)
            return
        errors = _shallow_validator(schema).iter_errors(value)
        yield from (SchemaFault(path, _complaint(error, schema, value)) for error in errors)
        if isinstance(value, dict):
            yield from self._fields(schema, value, path)
        elif isinstance(value, list):
            prefix, rest = schema.get("prefixItems", ()), schema.get("items")
            for index, item in enumerate(value):
                yield from self._check(prefix[index] if index < len(prefix) else rest, item, (*path, index))
        for part in self._conjuncts(schema, value):
            yield from self._check(part, value, path)
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema:
                yield from self._choice(schema, keyword, value, path)

    def _conjuncts(self, schema: Schema, value: Json) -> Iterator[Json]:
        yield resolve(schema.get("$ref"), self._root)
        yield from schema.get("allOf", ())
        if "if" in schema:
            yield schema.get("then" if self._fits(schema["if"], value) else "else")

    def _wrong_type(self, schema: Schema, value: Json, path: Path) -> SchemaFault:
        wanted = describe_type(self_contained(schema, self._root))
        options = [
            option for part in self._branches(schema) for option in _options(part) if type(option) is str
        ]
        hint = suggestion(value, options) if isinstance(value, str) else ""
        got = "null" if value is None else f"{kind_of(value)}: {preview(value, 60)}"
        return SchemaFault(path, f"must be `{wanted}`, but is {got}.{hint}")

    def _fields(self, schema: Schema, value: dict[str, Json], path: Path) -> Iterator[SchemaFault]:
        declared = schema.get("properties", {})
        patterns = schema.get("patternProperties", {})
        missing = [name for name in schema.get("required", ()) if name not in value]
        for name, item in value.items():
            parts = [part for pattern, part in patterns.items() if matches(pattern, name)]
            parts += [declared[name]] if name in declared else []
            if not parts and schema.get("additionalProperties") is False:
                absent = [other for other in declared if other not in value]
                hint = suggestion(name, absent if nearest(name, absent) else declared, "fields")
                yield SchemaFault(path, f"has the unknown field `{shorten(name)}`.{hint}")
                continue
            for part in parts or [schema.get("additionalProperties")]:
                yield from self._check(part, item, (*path, name))
        yield from (SchemaFault(path, f"lacks the required field `{shorten(name)}`.") for name in missing)

    def _choice(self, schema: Schema, keyword: str, value: Json, path: Path) -> Iterator[SchemaFault]:
        branches = schema[keyword]
        fitting = sum(self._fits(branch, value) for branch in branches)
        if fitting > 1 and keyword == "oneOf":
            yield SchemaFault(path, f"must fit exactly one of its alternatives, but fits {fitting}.")
        if fitting:
            return
        plausible = [branch for branch in branches if self._is_of_kind(branch, value)]
        if plausible:
            yield from self.faults(max(plausible, key=lambda b: self._likeness(b, value)), value, path)
        else:
            yield self._wrong_type({keyword: branches}, value, path)

    def _branches(self, schema: Schema) -> list[Schema]:
        parts = [schema, *schema.get("anyOf", ()), *schema.get("oneOf", ())]
        return [self._followed(part) for part in parts]

    def _followed(self, part: Json) -> Schema:
        schema = as_schema(part)
        return as_schema(resolve(schema["$ref"], self._root)) if "$ref" in schema else schema

    def _is_of_kind(self, branch: Json, value: Json) -> bool:
        return branch is not False and _kind_validator(self._followed(branch)).is_valid(value)

    def _likeness(self, branch: Json, value: Json) -> tuple[int, int]:
        """How much an object looks meant for a branch: first by its tags, then by its keys."""
        if not isinstance(value, dict):
            return 0, 0
        declared = self._followed(branch).get("properties", {})
        shared = [name for name in declared if name in value]
        tags = [(name, _options(self._followed(declared[name]))) for name in shared]
        return sum(1 if value[name] in only else -1 for name, only in tags if len(only) == 1), len(shared)


def _options(schema: Schema) -> list[Json]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def _complaint(error: "ValidationError", schema: Schema, value: Json) -> str:
    keyword = error.kind.name
    if keyword in _BOUNDS:
        return f"must {_BOUNDS[keyword].format(preview(schema[keyword]))}, but is {preview(value, 60)}."
    if unit := _SIZES.get(keyword[3:]):
        side, limit = "least" if keyword.startswith("min") else "most", schema[keyword]
        return f"must have at {side} {preview(limit)} {unit}{'s' * (limit != 1)}, but has {len(value)}."
    if keyword == "uniqueItems":
        return "must not hold the same item twice."
    if keyword == "required":
        return f"lacks the required field `{shorten(error.kind.value)}`."
    return f"does not fit its schema: {shorten(error.message, 160)}."


def with_integers(value: Json, schema: Schema) -> Json:
    """The value, with each whole float that the schema types as an integer made one.

    JSON Schema takes 3.0 as an integer, and a template would print it with its point.
    """

    def convert(part: Json, described: list[Json]) -> Json:
        if not isinstance(part, float | list | dict) or not (options := _alternatives(described, schema)):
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


def _alternatives(described: list[Json], root: Schema) -> list[Schema]:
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
