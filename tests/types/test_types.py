import json
import random

import pytest

from pacc.checker.types import item_type, list_of, member, mismatch, record, tuple_of, union
from pacc.checker.types.forms import type_of
from pacc_runtime.schemas import describe_type, schema_faults, schema_problem
from support.binding import BOOLEAN, INTEGER, NULL, NUMBER, STRING, any_of, array, obj, ref

TREE = {"$defs": {"T": obj(name=STRING, kids=array(ref("#/$defs/T")))}, "$ref": "#/$defs/T"}


@pytest.mark.parametrize(
    "actual, expected",
    [
        ({}, INTEGER),
        (NUMBER, INTEGER),
        ({"const": 2.0}, INTEGER),
        (any_of(STRING, NULL), STRING),
        (STRING, {"enum": ["a"]}),
        (tuple_of([]), array(STRING)),
        (obj(a=STRING, b=STRING), obj(a=STRING)),
        (obj(a=STRING, optional=["a"]), obj(a=STRING)),
        ({"type": "object"}, obj(a=STRING)),
        (STRING, {"properties": {"a": STRING}}),
        (TREE, TREE),
    ],
)
def test_what_may_fit_passes(actual, expected):
    assert mismatch(actual, expected) is None


@pytest.mark.parametrize(
    "actual, expected, hint",
    [
        (STRING, INTEGER, "It must be `integer`, but is `string`."),
        (BOOLEAN, NUMBER, "`boolean`"),
        ({"const": 1.5}, INTEGER, "`1.5`"),
        ({"const": True}, {"enum": [1]}, "`true`"),
        ({"const": "biling"}, {"enum": ["billing"]}, "Did you mean `billing`?"),
        (array(obj(a=STRING)), array(obj(a=INTEGER)), "Its `[0].a` is `string`, not `integer`."),
        (tuple_of([INTEGER, STRING]), array(INTEGER), "Its `[1]`"),
        (tuple_of([INTEGER]), array({}, minItems=2), "too few items"),
        (obj(a=STRING), obj(b=STRING), "lacks the field `b`"),
        (obj(a={}, b={}), obj(a={}) | {"additionalProperties": False}, "may not have the field `b`"),
        (TREE, {"allOf": [obj(name=INTEGER)]}, "Its `name`"),
    ],
)
def test_what_cannot_fit_is_explained(actual, expected, hint):
    assert hint in mismatch(actual, expected)


@pytest.mark.parametrize(
    "schema, path, text",
    [
        ({}, ["a", 0], "any"),
        (obj(a=STRING), ["a", "length"], "integer"),
        (obj(a=STRING), ["b"], None),
        (obj(a=STRING), ["length"], None),
        (obj(a=STRING) | {"additionalProperties": True}, ["b"], "any"),
        (obj(a=STRING) | {"patternProperties": {"^x": {}}}, ["x1"], "any"),
        ({"type": "object", "properties": {}}, ["b"], "any"),
        (record({}), ["b"], None),
        ({"type": "object", "additionalProperties": INTEGER}, ["b"], "integer"),
        (any_of(obj(a=STRING), obj(a=INTEGER), obj(b={}), NULL), ["a"], "string | integer"),
        ({"allOf": [obj(a=STRING), obj(b=INTEGER)]}, ["b"], "integer"),
        (obj(a=STRING) | {"oneOf": [obj(b=INTEGER), obj(c={})]}, ["b"], "integer"),
        (obj(a=STRING) | {"allOf": [{"if": {}, "then": obj(b={})}]}, ["b"], "any"),
        (tuple_of([STRING, INTEGER]), [1], "integer"),
        (tuple_of([STRING, INTEGER]), [2], None),
        (list_of(TREE), [5, "kids", 0, "name"], "string"),
        (list_of(TREE), [5, "kids", 0, "nme"], None),
        (TREE, ["kids", 0] * 9, "any"),
        (INTEGER, ["length"], None),
    ],
)
def test_members(schema, path, text):
    for key in path:
        schema = member(schema, key)
    assert (schema if schema is None else describe_type(schema)) == text


def test_unions_and_items():
    assert union(STRING, {"const": "a"}, STRING) == STRING
    assert union(STRING, {}) == {}
    assert describe_type(item_type(union(tuple_of([]), list_of(STRING), tuple_of([NULL])))) == "string | null"
    assert item_type(STRING) == {}


def test_many_records_merge_and_keep_their_fields():
    rows = item_type(type_of([{"id": number, f"k{number % 3}": ""} for number in range(500)]))
    assert (member(rows, "id"), member(rows, "k3")) == (INTEGER, None)


@pytest.mark.parametrize(
    "grow", [list_of, lambda t: tuple_of([t, t]), lambda t: union(record({"a": t, "b": t}), list_of(t))]
)
def test_types_stay_small_however_they_are_built(grow):
    type_ = STRING
    for _ in range(1_100):
        type_ = grow(type_)
    assert len(json.dumps(type_)) < 300_000
    assert mismatch(type_, INTEGER) is not None


SCALARS = [None, True, False, 0, 1, 1.0, 1.5, "", "a"]
KINDS = ["null", "boolean", "integer", "number", "string", "array", "object"]


def some_value(chance, depth=2):
    """Lists are never empty: that a list might be does not excuse the wrong kind of items."""
    match chance.randrange(4) if depth else 0:
        case 2:
            return [some_value(chance, depth - 1) for _ in range(chance.randint(1, 2))]
        case 3:
            return {key: some_value(chance, depth - 1) for key in chance.sample("ab", chance.randint(0, 2))}
    return chance.choice(SCALARS)


def some_schema(chance, depth=3):
    def inner():
        return some_schema(chance, depth - 1) if depth else chance.choice([True, False, ref("#/$defs/d")])

    makers = [
        lambda: {"type": chance.choice(KINDS)},
        lambda: {"type": chance.sample(KINDS, 3)},
        lambda: {"enum": [some_value(chance) for _ in range(4)]},
        lambda: {chance.choice(["anyOf", "oneOf", "allOf"]): [inner(), inner()]},
        lambda: {"items": inner()},
        lambda: {"prefixItems": [inner()], chance.choice(["minItems", "maxItems"]): chance.randrange(3)},
        lambda: {"properties": {chance.choice("ab"): inner()}, "additionalProperties": inner()},
        lambda: {"required": [chance.choice("ab")]},
        lambda: {"not": inner()},
    ]
    return {
        key: held for maker in chance.sample(makers, chance.randint(1, 2)) for key, held in maker().items()
    }


def test_types_that_share_a_value_never_mismatch():
    chance = random.Random(1)
    values = [some_value(chance) for _ in range(80)]
    definitions = {"$defs": {"d": any_of(INTEGER, array(ref("#/$defs/d")))}}
    schemas = [some_schema(chance) | definitions for _ in range(60)]
    assert [schema_problem(schema) for schema in schemas] == [None] * len(schemas)
    fitting = [
        {i for i, value in enumerate(values) if not schema_faults(schema, value)} for schema in schemas
    ]
    typed = [*zip(schemas, fitting, strict=True), *((type_of(value), {i}) for i, value in enumerate(values))]
    typed.append((union(*map(type_of, values)), set(range(len(values)))))
    rejected = 0
    for actual, its_values in typed:
        for expected, accepted in zip(schemas, fitting, strict=True):
            if mismatch(actual, expected) is not None:
                rejected += 1
                assert not its_values & accepted, (actual, expected)
    assert rejected > 500
