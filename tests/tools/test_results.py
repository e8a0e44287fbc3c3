"""Results enter a run as plain JSON, or not at all."""

import collections
import dataclasses
import datetime
import enum
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Any

import pydantic
import pytest

from pacc_runtime.limits import MAX_INTEGER_DIGITS, MAX_VALUE_DEPTH
from pacc_runtime.tools.results import ResultError, to_result


class Level(enum.IntEnum):
    HIGH = 2


class Name(str):
    pass


@dataclasses.dataclass
class Holder:
    held: Any


class Model(pydantic.BaseModel):
    held: Any


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


def looped():
    holder = Holder([])
    holder.held.append(holder)
    return holder


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ((1, 2.0, True, None, "é"), [1, 2.0, True, None, "é"]),
        (Level.HIGH, 2),
        (Name("x"), "x"),
        (Holder(PurePosixPath("a/b")), {"held": "a/b"}),
        ({"b", "c", "a"}, ["a", "b", "c"]),
        ({10, 9}, [9, 10]),
        ({1, "a", None}, ["a", 1, None]),
        (Model(held=[set("qwertyuiop")]), {"held": [sorted("qwertyuiop")]}),
        ({1: 1, None: 2, datetime.date(2024, 1, 2): 3}, {"1": 1, "null": 2, "2024-01-02": 3}),
        (collections.Counter("aa"), {"a": 2}),
        (Decimal("1.10"), "1.10"),
        (range(2), [0, 1]),
        ([[1]] * 2, [[1], [1]]),
        (nested(MAX_VALUE_DEPTH), nested(MAX_VALUE_DEPTH)),
    ],
)
def test_converted(value, expected):
    result = to_result(value)
    assert (repr(result), type(result)) == (repr(expected), type(expected))


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: {"rows": [1, float("nan")]}, "`rows[1]` in the result is the float `nan`"),
        (lambda: Model(held=[float("inf")]), "`held[0]` in the result is the float `inf`"),
        (lambda: Model(held=object()), "`Model` that cannot be written"),
        (lambda: {"a b": b"x"}, '`["a b"]` in the result is of the type `bytes`'),
        (lambda: Holder(object()), "`held` in the result is of the type `object`"),
        (lambda: Holder, "`type`"),
        (lambda: {1: "a", "1": "b"}, 'two keys that are both "1"'),
        (lambda: {(1, 2): "a"}, "key of the type `tuple`"),
        (lambda: "a\ud800", "lone surrogate"),
        (lambda: {"\ud800": 1}, "has a key that"),
        (lambda: -(10**MAX_INTEGER_DIGITS), "digits"),
        (lambda: nested(MAX_VALUE_DEPTH + 1), "levels deep"),
        (looped, "`held[0]` in the result is a `Holder` that contains itself"),
        (lambda: (n for n in "ab"), "`generator`"),
        (lambda: range(10**12), "too many values"),
    ],
)
def test_refused(make, said):
    with pytest.raises(ResultError) as caught:
        to_result(make())
    assert said in str(caught.value)


def test_a_forgotten_await_is_explained():
    async def fetch(): ...

    with pytest.raises(ResultError, match="never awaited"):
        to_result({"page": fetch()})


def test_the_tool_keeps_no_hold_on_its_result():
    kept = {"rows": [1]}
    result = to_result(kept)
    kept["rows"].clear()
    assert result == {"rows": [1]}
