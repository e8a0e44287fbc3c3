"""Compares two versions of a schema, without regard to wording and order.

It answers one question: does every value of one version fit the other? Where it cannot tell, it reports a change.
"""

import json
import math
from collections.abc import Iterator
from typing import NamedTuple

from pacc_runtime.schemas.describing import describe_type
from pacc_runtime.schemas.structure import (
    DEFINITIONS,
    Path,
    as_schema,
    map_subschemas,
    resolve,
    self_contained,
    without,
)
from pacc_runtime.schemas.validate import schema_faults
from pacc_runtime.values import Json, Schema, preview

_WORDING = ("description", "title", "examples", "example", "$comment", "deprecated", "$schema", "$id")
_UNORDERED = ("required", "enum", "type", "anyOf", "oneOf", "allOf")
_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_STRUCTURE = ("type", "properties", "required", "additionalProperties", "items", "default")


class Change(NamedTuple):
    path: Path
    was: str
    now: str


def input_changes(was: Schema, now: Schema) -> list[Change]:
    """Why a value that fitted `was` might not fit `now`, or might mean something else."""
    comparison = _Comparison(was, now, is_result=False)
    return list(comparison.misfits(comparison.given, comparison.expected, ()))


def result_changes(was: Schema, now: Schema, read: Path) -> list[Change]:
    """Why the part `read` of a result of `now` might not be what `was` promised. More fields do no harm."""
    comparison = _Comparison(now, was, is_result=True, read=read)
    return [
        Change(path, b, a) for path, a, b in comparison.misfits(comparison.given, comparison.expected, ())
    ]


def default_of(schema: Schema) -> str:
    return f"`{preview(schema['default'])}` by default" if "default" in schema else "without a stated default"


def has_same_default(one: Schema, other: Schema) -> bool:
    return ("default" in one, one.get("default")) == ("default" in other, other.get("default"))


def bare(schema: Schema) -> Schema:
    """Without wording, and in one order. Only keywords are dropped, never a property that is named like one."""
    copy = map_subschemas(without(schema, _WORDING), bare)
    for keyword in _UNORDERED:
        if isinstance(copy.get(keyword), list):
            copy[keyword] = sorted(copy[keyword], key=_canonical)
    return copy


def _canonical(value: Json) -> str:
    return json.dumps(value, sort_keys=True)


class _Comparison:
    """Its changes have the given side first, and the expected one second."""

    def __init__(self, given: Schema, expected: Schema, *, is_result: bool, read: Path = ()) -> None:
        self.given, self.expected = bare(given), bare(expected)
        self._is_result = is_result
        self._read = read
        # The pairs under comparison. One that comes up again, in a recursive type, has nothing new.
        self._assumed: set[str] = set()

    def misfits(self, given: Schema, expected: Schema, path: Path) -> list[Change]:
        pair = _canonical([given, expected, self._read[len(path) :]])
        if pair in self._assumed:
            return []
        self._assumed.add(pair)
        found = list(self._compare(_followed(given, self.given), _followed(expected, self.expected), path))
        self._assumed.remove(pair)
        return found

    def _compare(self, given: Schema, expected: Schema, path: Path) -> Iterator[Change]:
        whole, wanted = self_contained(given, self.given), self_contained(expected, self.expected)
        if whole == wanted or not without(expected, ("default",)):
            return
        change = Change(path, f"`{describe_type(whole)}`", f"`{describe_type(wanted)}`")
        if change.was == change.now:
            change = Change(path, f"`{preview(whole, 200)}`", f"`{preview(wanted, 200)}`")
        if (values := [given["const"]] if "const" in given else given.get("enum")) is not None:
            if any(schema_faults(wanted, value) for value in values):
                yield change
        elif branches := _branches(given):
            found = [each for branch in branches for each in self.misfits(branch, expected, path)]
            yield from [change] if any(each.path == path for each in found) else found
        elif branches := _branches(expected):
            tried = [self.misfits(given, branch, path) for branch in branches]
            if all(tried):
                yield from next((each for each in tried if each[0].path != path), [change])
        elif (kind := given.get("type")) != expected.get("type", kind) and (
            (kind, expected["type"]) != ("integer", "number")
        ):
            yield change
        else:
            yield from _stricter_keywords(whole, wanted, path)
            if "items" in expected:
                items = as_schema(given.get("items")), as_schema(expected["items"])
                yield from self.misfits(*items, (*path, 0))
            if kind in ("object", None):
                yield from self._compare_fields(given, expected, path)

    def _compare_fields(self, given: Schema, expected: Schema, path: Path) -> Iterator[Change]:
        has, wants = given.get("properties", {}), expected.get("properties", {})
        names = list(dict.fromkeys([*wants, *expected.get("required", ()), *has]))
        step = self._read[len(path)] if len(path) < len(self._read) else None
        if is_one_field := step in wants:
            names = [step]
        extra = expected.get("additionalProperties", True)
        for name in names:
            at, one, other = (*path, name), as_schema(has.get(name)), as_schema(wants.get(name, extra))
            is_required = name in expected.get("required", ())
            if is_required and name not in given.get("required", ()):
                yield Change(at, "optional" if name in has else "absent", "required")
            elif name not in has:
                if self._is_result and name in wants:
                    yield Change(at, "absent", "optional")
            elif name not in wants and extra is False:
                if not self._is_result:
                    yield Change(at, "accepted", "absent")
            else:
                yield from self.misfits(one, other, at)
                is_left_out = not (self._is_result or name in given.get("required", ()))
                if is_left_out and not has_same_default(one, other):
                    yield Change(at, default_of(one), default_of(other))
        others = given.get("additionalProperties", "properties" not in given)
        if others is not False and not is_one_field:
            if extra is not False:
                yield from self.misfits(as_schema(others), as_schema(extra), (*path, "*"))
            elif not self._is_result:
                yield Change(path, "open to any field", "closed")


def _followed(schema: Schema, root: Schema) -> Schema:
    """With what it refers to in its place, so that the name of a definition does not count."""
    seen = set()
    while (reference := schema.get("$ref")) is not None and reference not in seen:
        seen.add(reference)
        schema = as_schema(resolve(reference, root)) | without(schema, ("$ref",))
    return without(schema, DEFINITIONS)


def _branches(schema: Schema) -> list[Schema]:
    if isinstance(schema.get("type"), list):
        return [schema | {"type": kind} for kind in schema["type"]]
    for keyword in ("anyOf", "oneOf"):
        if keyword in schema:
            return [without(schema, (keyword,)) | as_schema(branch) for branch in schema[keyword]]
    return []


def _stricter_keywords(given: Schema, expected: Schema, path: Path) -> Iterator[Change]:
    for keyword, limit in without(expected, (*_STRUCTURE, *DEFINITIONS)).items():
        if keyword in _LOWER_BOUNDS:
            holds = given.get(keyword, -math.inf) >= limit
        elif keyword in _UPPER_BOUNDS:
            holds = given.get(keyword, math.inf) <= limit
        else:
            refers = '"$ref"' in _canonical(limit)
            holds = given.get(keyword) == limit and not (
                refers and given.get("$defs") != expected.get("$defs")
            )
        if not holds:
            had = (
                f"with `{keyword}` {preview(given[keyword])}" if keyword in given else f"without `{keyword}`"
            )
            yield Change(path, had, f"with `{keyword}` {preview(limit)}")
