"""Strategies for the values of a JSON Schema.

Values are built from types, choices, bounds and patterns, and then filtered by the validator that a run uses. So each
one fits, though a schema that rests on `not` or `if` may leave Hypothesis too few.
"""

import functools
import math
import re
from fractions import Fraction

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from pacc_runtime.schemas import schema_faults
from pacc_runtime.schemas.structure import TYPE_NAMES, as_schema, cached_by_identity, resolve, without
from pacc_runtime.values import Json, Schema, copy_value

_CHARACTERS = st.characters(codec="utf-8")
_SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(_CHARACTERS)
)
_ANY: SearchStrategy[Json] = st.recursive(
    _SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(_CHARACTERS), inner), max_leaves=10
)
# What a schema without `type` is about.
_IMPLIED = {"properties": "object", "required": "object", "items": "array", "pattern": "string"}
# How often a reference is followed inside itself.
_MAX_UNROLLED = 3
_FORMATS: dict[str, SearchStrategy[str]] = {
    "date": st.dates().map(lambda date: date.isoformat()),
    "date-time": st.datetimes().map(lambda moment: f"{moment.isoformat()}+00:00"),
    "time": st.times().map(lambda time: time.isoformat()),
    "uuid": st.uuids().map(str),
}


@cached_by_identity
def fitting(schema: Schema) -> SearchStrategy[Json]:
    return _Builder(schema).values(schema).filter(lambda value: not schema_faults(schema, value))


class Drawing:
    """Makes a random plan's choices through Hypothesis, so that they shrink."""

    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def below(self, limit: int) -> int:
        return self._draw(_below(limit))

    def value_of(self, schema: Schema) -> Json:
        return self._draw(fitting(schema))


@functools.cache
def _below(limit: int) -> SearchStrategy[int]:
    return st.integers(0, limit - 1)


class _Builder:
    def __init__(self, root: Schema, followed: tuple[str, ...] = ()) -> None:
        self._root = root
        self._followed = followed

    def values(self, part: Json) -> SearchStrategy[Json]:
        schema = as_schema(part)
        if schema.get("not") == {}:
            return st.nothing()
        if "const" in schema or "enum" in schema:
            choices = [schema["const"]] if "const" in schema else schema["enum"]
            return st.sampled_from(choices).map(copy_value) if choices else st.nothing()
        if "$ref" in schema:
            return self._referred(schema)
        if "allOf" in schema:
            return self.values(functools.reduce(_merged, schema["allOf"], without(schema, ["allOf"])))
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema:
                rest = without(schema, [keyword])
                return st.one_of([self.values(_merged(rest, branch)) for branch in schema[keyword]])
        kinds = schema.get("type") or [kind for keyword, kind in _IMPLIED.items() if keyword in schema][:1]
        if not kinds:
            return _ANY
        return st.one_of([self._of_kind(kind, schema) for kind in TYPE_NAMES if kind in _listed(kinds)])

    def _referred(self, schema: Schema) -> SearchStrategy[Json]:
        reference = schema["$ref"]
        if self._followed.count(reference) == _MAX_UNROLLED:
            return st.nothing()
        target = _merged(without(schema, ["$ref"]), resolve(reference, self._root))
        return st.deferred(lambda: _Builder(self._root, (*self._followed, reference)).values(target))

    def _of_kind(self, kind: str, schema: Schema) -> SearchStrategy[Json]:
        match kind:
            case "object":
                return self._objects(schema)
            case "array":
                return self._lists(schema)
            case "string":
                return _texts(schema)
            case "integer" | "number":
                return _numbers(schema, whole=kind == "integer")
        return st.booleans() if kind == "boolean" else st.none()

    def _objects(self, schema: Schema) -> SearchStrategy[Json]:
        fields = {name: self.values(part) for name, part in schema.get("properties", {}).items()}
        # As for the compiler, an object that lists its fields is closed unless it says otherwise.
        other = schema.get("additionalProperties", "properties" not in schema)
        required = {name: fields.pop(name, self.values(other or {})) for name in schema.get("required", ())}
        optional = {name: values for name, values in fields.items() if not values.is_empty}
        listed = st.fixed_dictionaries(required, optional=optional)
        extras = [
            st.tuples(_texts({"pattern": pattern}), self.values(part))
            for pattern, part in schema.get("patternProperties", {}).items()
        ]
        if other is not False:
            names = self.values(_merged({"type": "string"}, schema.get("propertyNames", {})))
            extras.append(st.tuples(names, self.values(other)))
        if not extras:
            return listed
        pairs = st.lists(st.one_of(extras), min_size=max(schema.get("minProperties", 0) - len(required), 0))
        return st.builds(lambda known, more: dict(more) | known, listed, pairs)

    def _lists(self, schema: Schema) -> SearchStrategy[Json]:
        first = [self.values(part) for part in schema.get("prefixItems", ())[: schema.get("maxItems")]]
        rest = self.values(schema.get("items", schema.get("contains", True)))
        fewest = max(schema.get("minItems", 0) - len(first), 0)
        most = schema["maxItems"] - len(first) if "maxItems" in schema else None
        if rest.is_empty or (most is not None and most < fewest):
            return st.nothing() if fewest else st.tuples(*first).map(list)
        unique_by = repr if schema.get("uniqueItems") else None
        others = st.lists(rest, min_size=fewest, max_size=most, unique_by=unique_by)
        return st.builds(lambda head, tail: [*head, *tail], st.tuples(*first), others)


def _texts(schema: Schema) -> SearchStrategy[str]:
    if "pattern" in schema:
        try:
            # Python's dialect is near enough to propose values, since the validator has the last word.
            return st.from_regex(re.compile(schema["pattern"], re.ASCII), alphabet=_CHARACTERS)
        except re.error:
            pass
    if schema.get("format") in _FORMATS:
        return _FORMATS[schema["format"]]
    shortest, longest = schema.get("minLength", 0), schema.get("maxLength")
    if longest is not None and longest < shortest:
        return st.nothing()
    return st.text(_CHARACTERS, min_size=shortest, max_size=longest)


def _numbers(schema: Schema, *, whole: bool) -> SearchStrategy[Json]:
    low = max((schema[key] for key in ("minimum", "exclusiveMinimum") if key in schema), default=None)
    high = min((schema[key] for key in ("maximum", "exclusiveMaximum") if key in schema), default=None)
    step = Fraction(str(schema.get("multipleOf", 1)))
    first = None if low is None else math.ceil(Fraction(low) / step)
    last = None if high is None else math.floor(Fraction(high) / step)
    counts = (
        st.nothing() if first is not None and last is not None and first > last else st.integers(first, last)
    )
    multiples = counts.map(lambda count: int(count * step) if step.denominator == 1 else float(count * step))
    if whole or "multipleOf" in schema or (low is not None and high is not None and low > high):
        return multiples
    bounds = (None if bound is None else float(bound) for bound in (low, high))
    return multiples | st.floats(next(bounds), next(bounds), allow_nan=False, allow_infinity=False)


def _merged(schema: Schema, part: Json) -> Schema:
    """Roughly both at once."""
    other = as_schema(part)
    merged = schema | other
    if "properties" in schema and "properties" in other:
        mine, theirs = schema["properties"], other["properties"]
        both = {name: {"allOf": [mine[name], theirs[name]]} for name in mine if name in theirs}
        merged["properties"] = mine | theirs | both
    for keyword in ("required", "allOf"):
        if keyword in schema and keyword in other:
            merged[keyword] = [
                *schema[keyword],
                *(each for each in other[keyword] if each not in schema[keyword]),
            ]
    return merged


def _listed(kinds: str | list[str]) -> list[str]:
    return [kinds] if isinstance(kinds, str) else kinds
