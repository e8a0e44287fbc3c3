"""Checks a tool's result, and copies it as JSON, before it enters a run.

What comes out shares nothing with what went in, holds the invariants of `values.py`, and matches the schema
that `hints.py` derives from the same type. What has no faithful JSON form is refused, never approximated.
"""

import dataclasses
import enum
import math
import sys
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Collection,
    Coroutine,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
    Set,
    ValuesView,
)
from itertools import chain, filterfalse
from pathlib import PurePath
from types import NoneType
from typing import Any

import attrs

from pacc_runtime.errors import PaccError
from pacc_runtime.limits import MAX_INTEGER_DIGITS, MAX_VALUE_DEPTH, MAX_VALUE_SIZE
from pacc_runtime.tools.converters import ConversionError, spell_path
from pacc_runtime.values import MANY, Json, copy_value, dump, preview

_INTEGER_BOUND = 10**MAX_INTEGER_DIGITS
_MAX_VALUES = MAX_VALUE_SIZE // 8
# Values that nest deeper than this are checked one by one, which is how a cycle is found.
_TABLE_DEPTH = 4
# Pydantic writes the types of these modules, as it also writes their schemas.
_PYDANTIC_LEAVES = frozenset(
    {"datetime", "decimal", "fractions", "uuid", "ipaddress", "zoneinfo", "pydantic", "pydantic_core"}
)


class ResultError(PaccError):
    """A tool or a guardrail returned something that cannot enter a run."""


def to_result(value: Any) -> Json:
    """A deep copy of the value as JSON. If it has none, `ResultError` names the place and the type."""
    kind = type(value)
    if (kind is str and value.isascii()) or (kind is int and abs(value) < _INTEGER_BOUND):
        return value
    if value is None or kind is bool or (kind is float and math.isfinite(value)):
        return value
    try:
        return _Copier().copy(value)
    except ConversionError as fault:
        where = f"`{spell_path(fault.path)}` in the result" if fault.path else "The result"
        raise ResultError(f"{where} {fault.problem}.") from None
    except RecursionError:
        raise ResultError("The result contains itself, or is nested too deeply.") from None
    except ResultError:
        raise
    except Exception as error:
        # Reading a user's own container or record runs their code.
        raise ResultError(f"The result, of the type `{kind.__name__}`, cannot be read: {error!r}.") from error


class _Copier:
    """Takes one stack frame for each level, so the deepest value allowed fits Python's stack."""

    __slots__ = ("ancestors", "room")

    def __init__(self) -> None:
        self.ancestors: set[int] = set()
        # A list that holds another twice, 100 times over, is small in memory and endless as JSON.
        self.room = _MAX_VALUES

    def copy(self, value: Any) -> Json:
        kind = type(value)
        if kind is str:
            return value if value.isascii() else _text(value)
        if kind is int:
            if abs(value) >= _INTEGER_BOUND:
                raise ConversionError(f"is an integer of more than {MAX_INTEGER_DIGITS:,} digits")
            return value
        if kind is float:
            if not math.isfinite(value):
                raise ConversionError(f"is the float `{value}`, which JSON cannot hold")
            return value
        if value is None or kind is bool:
            return value
        plain: Any = value if kind is dict or kind is list else _simplify(value)
        if type(plain) not in (dict, list):
            return self.copy(plain)
        self._enter(value, len(plain))
        key: Any = None
        copied: Json
        try:
            if len(plain) >= MANY and self._is_json_table(plain):
                copied = copy_value(plain)
            elif type(plain) is list:
                copied = []
                for key, item in enumerate(plain):  # noqa: B007 (the handler reads it)
                    copied.append(self.copy(item))
            else:
                copied = {}
                for key, item in (plain if _has_plain_keys(plain) else self._rekeyed(plain)).items():
                    copied[key] = self.copy(item)
        except ConversionError as fault:
            raise (fault if key is None else fault.under(key)) from None
        self.ancestors.remove(id(value))
        return _in_order(copied) if plain is not value and isinstance(value, Set) else copied

    def _is_json_table(self, container: Any) -> bool:
        """Whether a wide and shallow value is JSON as it stands. If not, going through it finds what to change."""
        if len(self.ancestors) + _TABLE_DEPTH >= MAX_VALUE_DEPTH:
            return False
        if type(container) is dict:
            if not _are_texts(container):
                return False
            container = list(container.values())
        room = self.room
        for kind, batch, depth in _batches(container):
            if kind is dict or kind is list:
                room -= 8 * len(batch) + sum(map(len, batch))
                is_json = room >= 0 and depth < _TABLE_DEPTH
                is_json = is_json and (kind is list or _are_texts(list(chain.from_iterable(batch))))
            elif kind is str:
                is_json = _are_whole(batch)
            elif kind is int:
                is_json = max(map(abs, batch)) < _INTEGER_BOUND
            else:
                is_json = (
                    all(map(math.isfinite, batch)) if kind is float else kind is bool or kind is NoneType
                )
            if not is_json:
                return False
        self.room = room
        return True

    def _enter(self, value: object, length: int) -> None:
        if id(value) in self.ancestors:
            raise ConversionError(f"is a `{type(value).__name__}` that contains itself")
        if len(self.ancestors) >= MAX_VALUE_DEPTH:
            raise ConversionError(f"is nested more than {MAX_VALUE_DEPTH} levels deep")
        self.room -= length + 8
        if self.room < 0:
            raise ResultError("The result holds too many values.")
        self.ancestors.add(id(value))

    def _rekeyed(self, mapping: dict[Any, Any]) -> dict[str, Any]:
        rekeyed = {}
        for key, item in mapping.items():
            try:
                name = self.copy(key)
            except ConversionError as fault:
                raise ConversionError(f"has a key that {fault.problem}") from None
            if isinstance(name, list | dict):
                raise ConversionError(
                    f"has a key of the type `{type(key).__name__}`, and JSON's keys are text"
                )
            name = name if type(name) is str else dump(name)
            if name in rekeyed:
                raise ConversionError(f"has two keys that are both {preview(name)} as text")
            rekeyed[name] = item
        return rekeyed


def _has_plain_keys(mapping: Iterable[object]) -> bool:
    for key in mapping:  # noqa: SIM110 (several times faster than `all` on a small object)
        if type(key) is not str or not key.isascii():
            return False
    return True


def _batches(values: list[Any]) -> Iterator[tuple[type, list[Any], int]]:
    """The values and all that they hold, as lists of one type each, with the depth of each list.

    A built-in such as `sum` goes through such a list many times faster than a loop goes through a table. Members are
    gathered only after their containers were given, so a caller can stop before there are too many.
    """
    pending = [(values, 0)]
    batch: list[Any]
    while pending:
        mixed, depth = pending.pop()
        kinds = set(map(type, mixed))
        for kind in kinds:
            batch = mixed if len(kinds) == 1 else [value for value in mixed if type(value) is kind]
            yield kind, batch, depth
            if kind is list:
                pending.append((list(chain.from_iterable(batch)), depth + 1))
            elif kind is dict:
                members = list(chain.from_iterable(map(dict.values, batch)))
                # Many rows of one width are split into columns, each of which is likely to have one type.
                width = len(batch[0])
                if len(batch) < MANY or len(members) != width * len(batch):
                    width = 1
                pending += [(members[column::width], depth + 1) for column in range(width)]


def _are_texts(keys: Collection[Any]) -> bool:
    return set(map(type, keys)) <= {str} and _are_whole(set(keys))


def _are_whole(texts: Iterable[str]) -> bool:
    """Whether no text holds a lone surrogate."""
    try:
        return all(map(str.encode, filterfalse(str.isascii, texts)))
    except UnicodeEncodeError:
        return False


def _text(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ConversionError(f"is a string with a lone surrogate at character {error.start}") from None
    return text


def _in_order(items: list[Json]) -> list[Json]:
    """A set's own order changes from one process to the next."""
    try:
        return sorted(items)
    except TypeError:
        return sorted(items, key=dump)


def _simplify(value: Any) -> Any:
    """The value with its outermost layer made of JSON's types."""
    kind = type(value)
    if isinstance(value, enum.Enum):
        return to_result(value.value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, bytes | bytearray | memoryview):
        raise ConversionError(
            f"is of the type `{kind.__name__}`, which is not JSON: decode it, or encode it as base64"
        )
    if (pydantic := sys.modules.get("pydantic.main")) and isinstance(value, pydantic.BaseModel):
        return _dump_model(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: _attribute(value, field.name) for field in dataclasses.fields(value)}
    if attrs.has(kind):
        return {field.alias: _attribute(value, field.name) for field in attrs.fields(kind)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range) and value[_MAX_VALUES:]:
        raise ConversionError("is a `range` of too many values")
    if isinstance(value, Sequence | Set | ValuesView):
        return list(value)
    return _simplify_foreign(value)


def _attribute(record: object, name: str) -> object:
    try:
        return getattr(record, name)
    except AttributeError:
        raise ConversionError("was never set").under(name) from None


def _simplify_foreign(value: Any) -> Any:
    kind = type(value)
    homes = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if homes & _PYDANTIC_LEAVES:
        from pydantic_core import to_jsonable_python

        try:
            return to_jsonable_python(value)
        except ValueError:
            pass
    if "numpy" in homes and hasattr(value, "tolist") and type(listed := value.tolist()) is not kind:
        return listed
    if isinstance(value, Awaitable):
        if isinstance(value, Coroutine):
            value.close()
        raise ConversionError(
            f"is a `{kind.__name__}` that was never awaited: make the tool `async def`, and await it"
        )
    if isinstance(value, Iterator | AsyncIterator):
        raise ConversionError(f"is a `{kind.__name__}`, which is not JSON: collect its items in a list")
    raise ConversionError(f"is of the type `{kind.__name__}`, which is not JSON")


def _dump_model(model: Any) -> Any:
    try:
        return _restore(model.model_dump(mode="json", by_alias=True), model.model_dump(by_alias=True))
    except (ValueError, TypeError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise ConversionError(
            f"is a `{type(model).__name__}` that cannot be written as JSON: {reason}"
        ) from None


def _restore(written: Any, held: Any) -> Any:
    """Undo two things that pydantic's JSON does: it writes a set in any order, and NaN as null."""
    if isinstance(held, float) and written is None:
        return held
    if isinstance(written, list):
        if isinstance(held, Set):
            return _in_order(written)
        if isinstance(held, Sequence) and len(held) == len(written):
            return list(map(_restore, written, held))
    if isinstance(written, dict) and isinstance(held, dict) and len(held) == len(written):
        return dict(zip(written, map(_restore, written.values(), held.values()), strict=True))
    return written
