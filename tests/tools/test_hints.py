"""Hints become schemas, and arguments become values of the hinted types."""

from __future__ import annotations

import dataclasses
import datetime
import enum
import subprocess
import sys
import uuid
from decimal import Decimal
from pathlib import Path
from typing import (
    Annotated,
    Any,
    Final,
    Generic,
    Literal,
    NamedTuple,
    NewType,
    NotRequired,
    TypedDict,
    TypeVar,
)

import attrs
import pydantic
import pytest
import typing_extensions

from pacc_runtime import ToolError, tool
from pacc_runtime.errors import UsageError
from pacc_runtime.schemas import schema_faults, schema_problem
from pacc_runtime.tools.results import to_result

T = TypeVar("T")
UserId = NewType("UserId", int)


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Row(TypedDict):
    id: int
    note: NotRequired[Annotated[str, "A remark."]]


class Loose(typing_extensions.TypedDict, total=False):
    rows: list[Row]


@attrs.frozen
class Point:
    x: int = attrs.field(validator=attrs.validators.ge(0))
    _y: int = 0


@dataclasses.dataclass
class Pin:
    at: Point
    colour: Colour = Colour.RED
    tags: list[str] = dataclasses.field(default_factory=list)
    seen: Final[bool] = dataclasses.field(default=False, init=False)


@dataclasses.dataclass
class Tree:
    children: list[Tree]


@dataclasses.dataclass
class Box(Generic[T]):
    item: T


class Pair(NamedTuple):
    name: str
    size: int = 1


class Address(pydantic.BaseModel):
    title: str
    post_code: str = pydantic.Field("", alias="postCode")


class Person(pydantic.BaseModel, strict=True):
    born: datetime.date
    home: Address | None = None
    friends: list[Person] = []


def identity(hint):
    def function(value):
        return value

    function.__annotations__ = {"value": hint, "return": hint}
    return tool(function)


CONVERSIONS = [
    (int, 2.0, 2),
    (int, 2**70 + 1, 2**70 + 1),
    (float, 2**53 + 1, 2**53 + 1),
    (int | float, 2.0, 2.0),
    (int | str | None, 2.0, 2),
    (UserId, 7, 7),
    ("Sequence[int]", [1.0], [1]),
    (Literal[1, True], True, True),
    (Colour, "red", Colour.RED),
    (Path | None, "a/b", Path("a/b")),
    (tuple[int, ...], [1.0, 2], (1, 2)),
    (tuple[str, Colour], ["a", "blue"], ("a", Colour.BLUE)),
    (set[str], ["b", "a", "a"], {"a", "b"}),
    (dict[int, str], {"1": "a"}, {1: "a"}),
    (dict[Colour, int], {"red": 1}, {Colour.RED: 1}),
    (Loose, {"rows": [{"id": 1.0}]}, {"rows": [{"id": 1}]}),
    (Pin, {"at": {"x": 1, "y": 2}}, Pin(Point(1, 2))),
    (Pin | Point, {"x": 1}, Point(1)),
    (Tree, {"children": [{"children": []}]}, Tree([Tree([])])),
    (Box[Box[Colour]], {"item": {"item": "red"}}, Box(Box(Colour.RED))),
    (Pair, ["a"], Pair("a")),
    (datetime.datetime, "2024-01-02T03:04:05", datetime.datetime(2024, 1, 2, 3, 4, 5)),
    (datetime.date | str, "soon", "soon"),
    (datetime.timedelta, "PT90S", datetime.timedelta(seconds=90)),
    (Decimal, "1.10", Decimal("1.10")),
    (uuid.UUID, str(uuid.UUID(int=1)), uuid.UUID(int=1)),
    (list[Address], [{"title": "t", "postCode": "1"}], [Address(title="t", postCode="1")]),
    (Person, {"born": "2000-01-01"}, Person(born=datetime.date(2000, 1, 1))),
    (Annotated[int, pydantic.Field(ge=0)], 2**70 + 1, 2**70 + 1),
    (Annotated[list[Point], pydantic.Field(min_length=1)], [{"x": 1}], [Point(1)]),
    (typing_extensions.TypeAliasType("Rows", list[Row]), [{"id": 1}], [{"id": 1}]),
]


@pytest.mark.parametrize(("hint", "given", "expected"), CONVERSIONS)
def test_schemas_arguments_and_results_agree(hint, given, expected):
    made = identity(hint)
    assert schema_problem(made.spec.input_schema) is None
    assert schema_problem(made.spec.output_schema) is None
    assert not schema_faults(made.spec.input_schema, {"value": given})
    received = made.invoke({"value": given}, None)
    assert (received, type(received)) == (expected, type(expected))
    assert not schema_faults(made.spec.output_schema, to_result(received))


@pytest.mark.parametrize(
    ("hint", "given", "said"),
    [
        (int, 2.5, "`value` must be an integer"),
        (int, True, "is a boolean"),
        (Colour, "green", '["red", "blue"]'),
        (list[Row], [{"id": 1}, {}], "`value[1].id` is missing"),
        (Row, {"id": 1, "nots": ""}, "Did you mean `note`?"),
        (Pin, {"at": {"x": -1}}, "`value.at` is not a valid `Point`: 'x' must be >= 0"),
        (datetime.date, "2024-02-30", "`value` is not valid"),
        (Person, {"born": "never"}, "`value.born`"),
        (dict[int, str], {"one": "a"}, "`value` has the key"),
        (set[Any], [[1]], "unhashable"),
        (Annotated[list[Point], pydantic.Field(min_length=1)], [], "at least 1"),
    ],
)
def test_an_argument_that_cannot_be_converted_is_refused(hint, given, said):
    with pytest.raises(ToolError) as caught:
        identity(hint).invoke({"value": given}, None)
    assert said in str(caught.value)


@pytest.mark.parametrize("hint", [Any, list, list[dict], list[Row], list[Row] | None])
def test_a_tool_gets_its_own_copy(hint):
    given = [{"id": 1}]
    identity(hint).invoke({"value": given}, None)[0].clear()
    assert given == [{"id": 1}]


def test_objects_are_closed_and_inline():
    assert identity(Row).spec.input_schema["properties"]["value"] == {
        "type": "object",
        "properties": {"id": {"type": "integer"}, "note": {"type": "string", "description": "A remark."}},
        "required": ["id"],
        "additionalProperties": False,
    }


def test_titles_go_but_a_field_named_title_stays():
    schema = identity(Person).spec.input_schema
    home = schema["$defs"]["Person"]["properties"]["home"]["anyOf"][0]
    assert home["properties"]["title"] == {"type": "string"}
    assert (home["additionalProperties"], "title" in home, list(schema["$defs"])) == (
        False,
        False,
        ["Person"],
    )


def test_a_result_has_every_field_and_an_argument_only_those_it_is_built_from():
    spec = identity(Pin).spec
    assert list(spec.input_schema["properties"]["value"]["properties"]) == ["at", "colour", "tags"]
    assert spec.output_schema["required"] == ["at", "colour", "tags", "seen"]


def test_local_classes_resolve_under_postponed_annotations():
    class Size(enum.Enum):
        BIG = 1

    @dataclasses.dataclass
    class Order:
        size: Size

    @tool
    def place(order: Order) -> Order:
        return order

    assert place.invoke({"order": {"size": 1}}, None) == Order(Size.BIG)


@tool
def early(later: Later) -> Later:
    return later


@dataclasses.dataclass
class Later:
    n: int


def test_a_hint_may_name_a_class_defined_further_down():
    assert early.invoke({"later": {"n": 1}}, None) == Later(1)
    assert early.spec.output_schema["required"] == ["n"]


def test_a_name_that_is_never_defined_is_reported():
    with pytest.raises(UsageError, match="`Nowhere`"):
        _ = identity("Nowhere").spec


@pytest.mark.parametrize("hint", [bytes, subprocess.Popen, list[type], Literal[b"x"], "1 +"])
def test_a_parameter_with_no_json_form_is_refused_and_such_a_result_is_untyped(hint):
    with pytest.raises(UsageError, match="a plan cannot fill"):
        identity(hint)

    def function(): ...

    function.__annotations__ = {"return": hint}
    assert tool(function).spec.output_schema == {}


def test_defaults():
    @tool
    def find(a, b: int = None, c: Colour = Colour.BLUE, d: int = pydantic.Field(3, le=9)):  # noqa: RUF013
        return a, b, c, d

    assert find.spec.input_schema["required"] == ["a"]
    assert find.spec.input_schema["properties"] == {
        "a": {},
        "b": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": None},
        "c": {"type": "string", "enum": ["red", "blue"], "default": "blue"},
        "d": {"type": "integer", "maximum": 9, "default": 3},
    }
    assert find.invoke({"a": 1, "b": None}, None) == (1, None, Colour.BLUE, 3)


def test_the_standard_packs_import_nothing_heavy():
    code = (
        "import sys, pacc_tools.files, pacc_tools.text, pacc_tools.math;"
        "print(sys.modules.keys() & {'pydantic', 'docstring_parser', 'jsonschema_rs', 'anyio'})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
