"""The budget of one rendering, and the operations on values that every part of a template shares.

A step is about 200 ns, or 16 characters of new text. Work is paid for before it starts, unless it is linear
in something that is paid for already.
"""

import json
from collections.abc import Mapping
from itertools import islice
from typing import Any

from pacc_runtime.errors import EvaluationError
from pacc_runtime.limits import MAX_VALUE_DEPTH
from pacc_runtime.suggest import suggestion
from pacc_runtime.values import Json, kind_of, shorten

MAX_STEPS = 5_000_000
MAX_LENGTH = 1 << 25
# Work on each row is linear, so rows bring steps of their own.
_STEPS_PER_ROW = 400
_MAX_ROWS = 60_000

_encode = json.JSONEncoder(ensure_ascii=False).encode


class Undefined(Exception):
    """A name, field or item is not there. `default` often catches this, so its message is made late."""

    def __init__(self, target: Any, key: str | int, owner: str) -> None:
        self.target = target
        self.key = key
        self.owner = owner

    def message(self) -> str:
        target, key = self.target, shorten(str(self.key))
        if not self.owner:
            return f"The template's name `{key}` is not defined.{suggestion(key, target)}"
        if isinstance(target, Record):
            target = target.fields()
        if isinstance(target, dict):
            shown = suggestion(key, target)
            return f"{self.owner} has no field `{key}`.{shown}{_fields(target)}"
        if isinstance(self.key, int) and isinstance(target, list | str):
            return f"{self.owner} has no item {key}: its length is {len(target)}."
        return f"{self.owner} has no field `{key}`: it is {describe(target)}."


def _fields(target: dict[str, Any]) -> str:
    names = [f"`{shorten(name)}`" for name, _ in zip(target, range(20), strict=False)]
    more = f" and {len(target) - len(names)} more" if len(target) > len(names) else ""
    return f" Its fields are {', '.join(names)}{more}." if names else " It has no fields."


class Record:
    """Something with fields that is not JSON: `loop`, or a namespace."""

    __slots__ = ()
    description = ""

    def fields(self) -> dict[str, Any]:
        raise NotImplementedError

    def field(self, name: str) -> Any:
        return self.fields()[name]


class GroupbyPair(list[Any]):
    """A pair from `groupby`, which also has the fields `grouper` and `list`."""


class Meter:
    __slots__ = ("is_first_format", "left", "reserve", "variables")

    def __init__(self, variables: Mapping[str, Json], is_first_format: bool = False) -> None:
        self.is_first_format = is_first_format
        self.reserve = 0 if is_first_format else None
        self.left: float = MAX_STEPS
        self.variables = variables

    def spend(self, steps: float) -> None:
        self.left -= steps
        if self.left < 0 and self.left + self._reserve() < 0:
            raise EvaluationError(
                "The template does too much work. Give it less data, or move the work into a tool."
            )

    def _reserve(self) -> int:
        """The steps that the variables' rows bring. Few templates get this far, so they are counted only now."""
        if self.reserve is None:
            self.reserve = _STEPS_PER_ROW * min(_rows_in(self.variables), _MAX_ROWS)
        return self.reserve

    def spend_on_text(self, length: int) -> None:
        if length > MAX_LENGTH:
            raise EvaluationError(f"The template makes a text of more than {MAX_LENGTH:,} characters.")
        self.spend(1 + max(length, 0) / 16)

    def spend_on_search(self, text: str, needle: str) -> None:
        self.spend(1 + len(text) * (4 + len(needle)) / 256)

    def weigh(self, value: Any) -> int:
        """Pays for printing or comparing a value, whose shared parts count each time. Returns its depth."""
        level, depth = [value], 0
        while level:
            below: list[Any] = []
            for item in level:
                kind = type(item)
                if kind is str:
                    self.left -= 1.5 + len(item) / 8
                elif kind is dict:
                    self.spend(4 + len(item) * 1.5)
                    self.left -= sum(map(len, item)) / 16
                    below += item.values()
                elif kind is list or kind is GroupbyPair:
                    self.spend(3 + len(item) / 2)
                    below += item
                elif kind is int:
                    self.left -= 1.5 + item.bit_length() // 64 * 8
                elif isinstance(item, Record):
                    raise EvaluationError(
                        f"The template uses {item.description} as a value. Use one of its fields."
                    )
                else:
                    self.left -= 8 if kind is float else 2
            self.spend(2)
            level, depth = below, depth + 1
            if depth > MAX_VALUE_DEPTH + 1:
                raise EvaluationError(
                    f"The template makes a value nested more than {MAX_VALUE_DEPTH} levels deep."
                )
        return depth

    def text(self, value: Any) -> str:
        """Text as it is, and anything else as JSON."""
        if type(value) is str:
            return value
        if type(value) is int and -(1 << 63) < value < 1 << 63:
            self.left -= 1
            return str(value)
        if value is None or type(value) is bool:
            self.left -= 1
            return "null" if value is None else "true" if value else "false"
        if type(value) is float:
            self.left -= 8
            return repr(value)
        return self.json(value)

    def json(self, value: Any) -> str:
        self.left -= 10
        self.weigh(value)
        text = _encode(value)
        self.spend_on_text(len(text))
        return text

    def join(self, pieces: list[str], separator: str = "") -> str:
        self.spend(4 + len(pieces) / 4)
        self.spend_on_text(sum(map(len, pieces)) + len(separator) * (len(pieces) - 1))
        return separator.join(pieces)

    def items(self, value: Any, steps_each: float = 1) -> list[Any]:
        """What a loop goes over: a list's items, an object's keys or a text's characters."""
        if not isinstance(value, list | dict | str):
            raise EvaluationError(
                f"The template needs a list, an object or a text, and got {describe(value)}."
            )
        self.spend(5 + len(value) * steps_each)
        return value if isinstance(value, list) else list(value)

    def lookup(self, target: Any, key: Any, owner: str) -> Any:
        """A field or an item. `owner` is how a message names the target."""
        if type(key) is str:
            self.left -= len(key) >> 6
            if type(target) is dict:
                if key in target:
                    return target[key]
            elif isinstance(target, Record):
                self.left -= 2
                try:
                    return target.field(key)
                except KeyError:
                    pass
            elif key == "length" and isinstance(target, str) and not target.isascii():
                # As `.length` counts everywhere else in a plan. The `length` filter counts characters.
                self.left -= len(target) >> 6
                return len(target.encode("utf-16-le")) // 2
            elif key == "length" and isinstance(target, list | str):
                return len(target)
            elif type(target) is GroupbyPair and key in ("grouper", "list"):
                return target[key == "list"]
        elif type(key) is not int:
            raise EvaluationError(
                f"A field's name is a text or an integer, and the template gave {describe(key)}."
            )
        elif type(target) is dict:
            return self.lookup(target, self.text(key), owner)
        elif isinstance(target, list | str) and -len(target) <= key < len(target):
            return target[key]
        self.spend(8)
        raise Undefined(target, key, owner)


def _rows_in(variables: Mapping[str, Json]) -> int:
    """The members of the long lists and objects, and one for each 100 characters of text, as far as they matter."""
    rows = 0
    pending = list(variables.values())
    for value in islice(pending, _MAX_ROWS):
        if type(value) is str:
            rows += len(value) // 100
        elif isinstance(value, list | dict) and len(value) >= 64:
            rows += len(value)
        elif isinstance(value, list | dict):
            pending += value.values() if isinstance(value, dict) else value
    return rows


def describe(value: Any) -> str:
    if isinstance(value, Record):
        return value.description
    return "a list" if isinstance(value, list) else kind_of(value)
