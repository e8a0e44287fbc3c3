"""Converters, which turn JSON into a fresh value of a hinted type.

Each raises `ConversionError` for a value that is not of its type, which is also how a union finds its member.
"""

import contextlib
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

from pacc_runtime.suggest import suggestion
from pacc_runtime.values import Json, Schema, kind_of, preview, shorten

_MAX_SHOWN = 10

Converter: TypeAlias = Callable[[Json], Any]


class Shape(NamedTuple):
    """What a hint means: the JSON that it takes, and how that becomes its value."""

    schema: Schema
    convert: Converter


class ConversionError(Exception):
    """Its path is gathered as it propagates, so a valid value pays nothing for it."""

    def __init__(self, problem: str) -> None:
        # The end of a sentence whose subject is the path.
        self.problem = problem
        self.path: list[str | int] = []

    def under(self, key: str | int) -> Self:
        self.path.insert(0, key)
        return self


def spell_path(path: list[str | int]) -> str:
    """As in `rows[0].id`."""
    text = "".join(
        f".{key}"
        if isinstance(key, str) and key.isidentifier() and len(key) < 60
        else f"[{preview(key, 40)}]"
        for key in path[:_MAX_SHOWN]
    )
    return text.removeprefix(".") + ("..." if len(path) > _MAX_SHOWN else "")


def _mismatch(expected: str, value: Json) -> ConversionError:
    return ConversionError(f"must be {expected}, and is {kind_of(value)}")


def exactly(expected: str, *kinds: type) -> Converter:
    def convert(value: Json) -> Any:
        if type(value) in kinds:
            return value
        raise _mismatch(expected, value)

    return convert


def integer(value: Json) -> int:
    if type(value) is int:
        return value
    if type(value) is float and value.is_integer():
        return int(value)
    raise _mismatch("an integer", value)


def choice(choices: Sequence[tuple[Json, object]]) -> Converter:
    """From pairs of a spelling and what it stands for."""

    def convert(value: Json) -> Any:
        for spelling, meaning in choices:
            if spelling == value and (type(spelling) is bool) == (type(value) is bool):
                return meaning
        raise ConversionError(f"must be one of {preview([spelling for spelling, _ in choices])}")

    return convert


def first_of(members: Sequence[Converter]) -> Converter:
    def convert(value: Json) -> Any:
        faults = []
        for member in members:
            try:
                return member(value)
            except ConversionError as fault:
                faults.append(fault)
        raise max(faults, key=lambda fault: len(fault.path))

    return convert


def nullable(member: Converter) -> Converter:
    return lambda value: None if value is None else member(value)


def items(item: Converter) -> Converter:
    def convert(value: Json) -> Any:
        if type(value) is not list:
            raise _mismatch("a list", value)
        converted = []
        try:
            for each in value:
                converted.append(item(each))
        except ConversionError as fault:
            raise fault.under(len(converted)) from None
        return converted

    return convert


def positions(members: Sequence[Converter], required: int) -> Converter:
    def convert(value: Json) -> Any:
        if type(value) is not list or not required <= len(value) <= len(members):
            raise ConversionError(f"must be a list of {len(members)} items")
        converted = []
        try:
            for member, each in zip(members, value, strict=False):
                converted.append(member(each))
        except ConversionError as fault:
            raise fault.under(len(converted)) from None
        return tuple(converted)

    return convert


def fields(known: Mapping[str, Converter], required: Collection[str], other: Converter | None) -> Converter:
    """For an object. `other` converts the fields that are not known; without it they are refused."""

    def convert(value: Json) -> Any:
        if type(value) is not dict:
            raise _mismatch("an object", value)
        converted = {}
        for name, each in value.items():
            member = known.get(name, other)
            if member is None:
                raise ConversionError(f"is not expected.{suggestion(name, known)}").under(name)
            try:
                converted[name] = member(each)
            except ConversionError as fault:
                raise fault.under(name) from None
        for name in required:
            if name not in converted:
                raise ConversionError("is missing").under(name)
        return converted

    return convert


def keys(first: Converter, key: Converter) -> Converter:
    """Follow an object's converter by converting its keys. A key is text, so the integer 1 arrives as "1"."""

    def convert_key(name: str) -> Any:
        with contextlib.suppress(ConversionError):
            return key(name)
        try:
            return key(json.loads(name))
        except (ConversionError, ValueError):
            raise ConversionError(f"has the key {preview(name)}, which is not of the keys' type") from None

    return lambda value: {convert_key(name): each for name, each in first(value).items()}


def building(first: Converter, build: Callable[[Any], Any], name: str) -> Converter:
    """Follow a converter with a constructor, which is the user's code and may refuse in any way."""

    def convert(value: Json) -> Any:
        converted = first(value)
        try:
            return build(converted)
        except ConversionError:
            raise
        except Exception as error:
            # attrs puts its message first among several arguments.
            said = error.args[0] if error.args and isinstance(error.args[0], str) else str(error)
            reason = shorten(" ".join(said.split()), 300) or type(error).__name__
            raise ConversionError(f"is not a valid `{name}`: {reason}") from error

    return convert
