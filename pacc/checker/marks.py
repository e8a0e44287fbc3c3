"""What strangers can do to a value, part by part: nothing, choose it among trusted values, or supply it.

A choice is trusted only whole, since enough chosen characters spell anything. So choices are marked too, and what is
computed from one is untrusted. Marks are bounded in size, which keeps each operation on them cheap.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import TypeAlias

import attrs

from pacc.checker.types import forms
from pacc.checker.types.forms import Type
from pacc.checker.types.reader import read_type
from pacc_runtime.schemas.structure import resolve
from pacc_runtime.values import Json, Schema

# The places that a value passed, from its source onwards.
Trail: TypeAlias = tuple[str, ...]

_MAX_SHOWN = 12
# Past these, a value is marked whole.
_MAX_SIZE = 200
_MAX_DEPTH = 12


class Level(IntEnum):
    TRUSTED = 0
    # One of some trusted values.
    CHOSEN = 1
    # What a tool or a model made of one choice.
    LOOKED_UP = 2
    # Several choices, or a list whose length and order are chosen. A tool could join them into any text.
    ARRANGED = 3
    UNTRUSTED = 4


@attrs.frozen
class Mark:
    """Without `rest`, the level holds for every part. With it, for the keys, the order, and which value this is."""

    level: Level
    trail: Trail = attrs.field(default=(), eq=False)
    # A list's positions are keys too.
    fields: Mapping[str, "Mark"] = attrs.Factory(dict)
    rest: "Mark | None" = None
    is_list: bool = False
    _whole: "Mark | None" = attrs.field(default=None, eq=False)
    size: int = attrs.field(default=1, eq=False)
    depth: int = attrs.field(default=0, eq=False)

    @property
    def whole(self) -> "Mark":
        """One mark for the value with all that it holds."""
        return self._whole or self

    @property
    def own(self) -> "Mark":
        return self if self.rest is None else Mark(self.level, self.trail)

    @property
    def is_untrusted(self) -> bool:
        return self.whole.level is Level.UNTRUSTED

    def part(self, key: str) -> "Mark":
        return self.fields.get(key) or self.rest or self


TRUSTED = Mark(Level.TRUSTED)


def untrusted(source: str) -> Mark:
    return Mark(Level.UNTRUSTED, (source,))


def worst(marks: Iterable[Mark]) -> Mark:
    return max((mark.whole for mark in marks), key=lambda mark: mark.level, default=TRUSTED)


def container(
    fields: Mapping[str, Mark], rest: Mark = TRUSTED, own: Mark = TRUSTED, *, is_list: bool = False
) -> Mark:
    parts = [*fields.values(), rest]
    steered = [mark for mark in (*parts, own) if mark.whole.level]
    if not steered:
        return TRUSTED
    whole = worst(steered)
    if whole.level < Level.ARRANGED and (len(steered) > 1 or rest.whole.level):
        whole = Mark(Level.ARRANGED, whole.trail)
    fields = {key: mark for key, mark in fields.items() if mark is not rest}
    size = 1 + rest.size + sum(mark.size for mark in fields.values())
    depth = 1 + max(mark.depth for mark in parts)
    if size > _MAX_SIZE or depth > _MAX_DEPTH:
        return whole
    return Mark(own.level, own.trail, fields, rest, is_list, whole, size, depth)


def tuple_of(items: Iterable[Mark]) -> Mark:
    return container({str(index): item for index, item in enumerate(items)}, is_list=True)


def list_of(item: Mark, *arrangers: Mark) -> Mark:
    """The `arrangers` decide its length and its order."""
    by = worst(arrangers)
    return container({}, item, Mark(Level.ARRANGED, by.trail) if by.level else TRUSTED, is_list=True)


def either(*marks: Mark) -> Mark:
    """For a value that may be any of these. Who decides which is for `chosen` to add."""
    result = marks[0]
    for mark in marks[1:]:
        result = _either(result, mark)
    return result


def _either(one: Mark, other: Mark) -> Mark:
    if one is other or (one.rest is None and other.rest is None):
        return one if one.level >= other.level else other
    return container(
        {key: _either(one.part(key), other.part(key)) for key in {**one.fields, **other.fields}},
        _either(one.rest or one, other.rest or other),
        worst((one.own, other.own)),
        is_list=one.is_list and other.is_list,
    )


def chosen(mark: Mark, *choosers: Mark) -> Mark:
    by = worst(choosers)
    if not by.level:
        return mark
    if mark.rest is None and mark.level is Level.LOOKED_UP:
        # Otherwise a tool that appends one chosen character at a time could spell anything.
        return Mark(Level.ARRANGED, by.trail)
    if mark.level:
        return mark
    choice = Mark(Level.CHOSEN, by.trail)
    return choice if mark.rest is None else container(mark.fields, mark.rest, choice, is_list=mark.is_list)


def computed(*sources: Mark) -> Mark:
    """For text or a number that is joined, cut or otherwise worked out from these."""
    source = worst(sources)
    if source.level in (Level.TRUSTED, Level.UNTRUSTED):
        return source
    return Mark(Level.UNTRUSTED, shortened((*source.trail, "a value computed from a choice")))


def answered(*given: Mark) -> Mark:
    """For the answer of a tool or a model. It may look one choice up, but it may also join several."""
    whole = tuple_of(given).whole
    if whole.level in (Level.CHOSEN, Level.LOOKED_UP):
        return Mark(Level.LOOKED_UP, whole.trail)
    return computed(whole)


def member(mark: Mark, *path: str | int) -> Mark:
    for key in map(str, path):
        part = mark if mark.rest is None else chosen(mark.part(key), mark.own)
        if key == "length":
            part = length(mark) if mark.is_list else either(part, length(mark))
        mark = part
    return mark


def length(mark: Mark) -> Mark:
    return computed(mark.own) if mark.level is Level.ARRANGED else mark.own


def any_part(mark: Mark) -> Mark:
    return mark if mark.rest is None else chosen(either(mark.rest, *mark.fields.values()), mark.own)


def vouched(mark: Mark, path: Sequence[str | int], known: Mark) -> Mark:
    """The mark, once the part at `path` has been found to be as `known` says."""
    if not mark.is_untrusted or len(path) > _MAX_DEPTH:
        return mark
    if not path:
        return known
    key = str(path[0])
    fields = {**mark.fields, key: vouched(mark.part(key), path[1:], known)}
    return container(fields, mark.rest or mark, mark.own, is_list=mark.is_list)


def through(mark: Mark, place: str) -> Mark:
    """The same mark, with one more place on its trails."""
    own = Mark(mark.level, shortened((*mark.trail, place))) if mark.level else TRUSTED
    if mark.rest is None:
        return own
    fields = {key: through(part, place) for key, part in mark.fields.items()}
    return container(fields, through(mark.rest, place), own, is_list=mark.is_list)


def shortened(trail: Trail) -> Trail:
    return trail if len(trail) <= _MAX_SHOWN else (*trail[: _MAX_SHOWN - 2], "...", trail[-1])


def with_fields(schema: Schema, names: Sequence[str], source: Mark) -> Mark:
    """For a value whose fields of these names are untrusted at any depth. A part of unknown type may hold one."""
    done: dict[int, Mark] = {}

    def of_type(type_: Type) -> Mark:
        if id(type_) not in done:
            done[id(type_)] = either(*map(of_branch, forms.branches(type_))) if type_ else source
        return done[id(type_)]

    def of_branch(branch: Type) -> Mark:
        if branch.get("type") == "array":
            return list_of(either(TRUSTED, *map(of_type, forms.items(branch))))
        if branch.get("type") != "object":
            return TRUSTED if "type" in branch else source
        declared, others = branch.get("properties", {}), forms.other_fields(branch)
        fields = {name: of_type(field) for name, field in declared.items()}
        fields |= {name: source for name in names if name in declared or others is not None}
        return container(fields, TRUSTED if others is None else of_type(others))

    return of_type(read_type(schema))


def written(schema: Schema, writer: Mark) -> Mark:
    """For a reply that has to fit the schema. Where that lists the values, even an untrusted writer only chooses."""
    done: dict[int, Mark] = {}

    def of_schema(part: Json, depth: int) -> Mark:
        if not isinstance(part, dict) or depth > _MAX_DEPTH:
            return TRUSTED if part is False else writer
        if id(part) not in done:
            done[id(part)] = of_keywords(part, depth + 1)
        return done[id(part)]

    def of_keywords(part: Schema, depth: int) -> Mark:
        if "$ref" in part:
            return of_schema(resolve(part["$ref"], schema), depth)
        if "enum" in part or "const" in part or part.get("type") in ("boolean", "null"):
            return chosen(TRUSTED, writer)
        if options := part.get("anyOf") or part.get("oneOf"):
            return either(*(of_schema(option, depth) for option in options))
        if part.get("type") == "array":
            items = (*part.get("prefixItems", ()), part.get("items"))
            return list_of(either(*(of_schema(item, depth) for item in items)), writer)
        if part.get("type") != "object":
            return writer
        fields = {name: of_schema(field, depth) for name, field in part.get("properties", {}).items()}
        if part.get("additionalProperties") is False and "patternProperties" not in part:
            return container(fields, own=chosen(TRUSTED, writer))
        return container(fields, writer, writer)

    return of_schema(schema, 0) if writer.is_untrusted else writer
