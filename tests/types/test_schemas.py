import pytest

from pacc_runtime.schemas import (
    arguments_schema,
    describe_type,
    normalise_schema,
    parameters,
    schema_faults,
    schema_problem,
)
from pacc_runtime.schemas.validate import validator
from support.binding import INTEGER, NULL, NUMBER, STRING, any_of, array, obj, ref

CAT, DOG = obj(kind={"const": "cat"}, lives=INTEGER), obj(kind={"const": "dog"}, tricks=array(STRING))
TREE = {"$defs": {"Tree": obj(name=STRING, kids=array(ref("#/$defs/Tree")))}, "$ref": "#/$defs/Tree"}
CLOSED = obj(city=STRING) | {"additionalProperties": False}


@pytest.mark.parametrize(
    "schema, value, faults",
    [
        ({}, object(), []),
        ({"type": "string", "format": "email"}, "no address", []),
        (INTEGER, "1", ['The value must be `integer`, but is a string: "1".']),
        (array(obj(id=INTEGER)), [{"id": 1}, {"id": None}], ["`[1].id` must be `integer`, but is null."]),
        (obj(a=STRING), {}, ["The value lacks the required field `a`."]),
        (CLOSED, {"city": "", "x": 1}, ["The value has the unknown field `x`. The fields are `city`."]),
        ({"maximum": 2**70}, 2**70 + 1, [f"The value must be at most {2**70}, but is {2**70 + 1}."]),
        ({"minItems": 1}, [], ["The value must have at least 1 item, but has 0."]),
        ({"uniqueItems": True}, [1, 1], ["The value must not hold the same item twice."]),
        ({"pattern": "^(a+)+$"}, "aaab", ['The value must match the pattern "^(a+)+$", but is "aaab".']),
        (any_of(STRING, NULL), 1, ["The value must be `string | null`, but is an integer: 1."]),
        (any_of(obj(a=STRING), NULL), {"a": None}, ["`a` must be `string`, but is null."]),
        (
            {"oneOf": [CAT, DOG]},
            {"kind": "dog", "lives": 9},
            ["The value lacks the required field `tricks`."],
        ),
        (
            {"oneOf": [INTEGER, NUMBER]},
            1,
            ["The value must fit exactly one of its alternatives, but fits 2."],
        ),
        (TREE, {"name": "", "kids": [{"name": ""}]}, ["`kids[0]` lacks the required field `kids`."]),
        (
            {"patternProperties": {"^x-": NULL}},
            {"x-a": 1},
            ['`["x-a"]` must be `null`, but is an integer: 1.'],
        ),
        ({"prefixItems": [{}], "items": False}, [1, 2], ["`[1]` is not allowed."]),
        ({"not": STRING}, "a", ['The value must fit {"not": {"type": "string"}}, but is "a".']),
        ({"if": INTEGER, "then": {"minimum": 1}}, 0, ["The value must be at least 1, but is 0."]),
    ],
)
def test_faults(schema, value, faults):
    assert schema_faults(schema, value) == faults


def test_a_wrong_option_gets_the_nearest():
    (fault,) = schema_faults(any_of({"enum": ["billing", "outage"]}, NULL), "biling")
    assert fault.endswith("Did you mean `billing`?")


def test_faults_stay_few_and_short_on_a_huge_value():
    faults = schema_faults(any_of(array(INTEGER), NULL), ["x" * 1_000] * 100_000)
    assert len(faults) == 5 and max(map(len, faults)) < 200


def test_a_deep_fault_is_reported():
    value = 1
    for _ in range(240):
        value = [value]
    (fault,) = schema_faults(array(ref("#")), value)
    assert len(fault) < 400


@pytest.mark.parametrize("schema, value", [(STRING, "\ud800"), ({"type": "nope"}, 1)])
def test_what_cannot_be_checked_does_not_fit(schema, value):
    assert "cannot be checked" in schema_faults(schema, value)[0]


def chain(length, link):
    links = {f"d{i + 1}": link(ref(f"#/$defs/d{i}")) for i in range(length)}
    return {"$defs": {"d0": {}} | links, "$ref": f"#/$defs/d{length}"}


def nested(depth, wrap):
    schema = {}
    for _ in range(depth):
        schema = wrap(schema)
    return schema


@pytest.mark.parametrize(
    "schema, hint",
    [
        ("string", "must be an object"),
        (obj(a={"type": "strng"}), "`strng` at `properties.a`. Did you mean `string`?"),
        ({"type": "dict"}, "Did you mean `object`?"),
        ({"type": "any"}, "Leave `type` out"),
        ({"type": {"type": "string"}}, "must be a name"),
        ({"minimum": "1"}, "at `minimum`"),
        ({"properties": {"a": "string"}}, "at `properties.a`"),
        (ref("other.json#/a"), "into the schema itself"),
        ({"$defs": {"Row": {}}, "$ref": "#/$defs/row"}, "Did you mean `Row`?"),
        ({"items": {"$id": "inner"}}, "`$id`"),
        ({"$dynamicRef": "#a"}, "`$dynamicRef`"),
        ({"pattern": "^(?!a)"}, "lookahead"),
        ({"patternProperties": {r"(a)\1": {}}}, "backreferences"),
        ({"const": "\ud800"}, "not valid"),
        (ref("#"), "loop"),
        ({"x": any_of(ref("#/x")), "items": ref("#/x")}, "loop"),
        (chain(8, lambda inner: {"allOf": [inner] * 5}), "subschemas to one value"),
        (chain(500, lambda inner: inner), "deep"),
        (chain(2_000, array), "too many `$ref`s"),
        (nested(9, lambda inner: {"items": inner, "unevaluatedItems": False}), "unevaluated"),
        (nested(5_000, array), "levels deep"),
        (nested(40, lambda inner: obj(a=inner, b=inner)), "too large"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_unusable_schemas(schema, hint):
    assert hint in schema_problem(schema)


@pytest.mark.parametrize("schema", [{}, TREE, obj(type=STRING, pattern=STRING), {"const": ref("elsewhere")}])
def test_usable_schemas(schema):
    assert schema_problem(schema) is None


@pytest.mark.parametrize(
    "given, normal",
    [
        ({"type": "dict", "properties": {"type": {"type": "Float"}}}, obj(type=NUMBER, optional=["type"])),
        ({"type": "list", "items": {"type": "any"}}, array({})),
        ({"type": ["int", "None", "integer"]}, {"type": ["integer", "null"]}),
        ({"type": "str", "enum": ["a"], "nullable": True}, {"type": ["string", "null"], "enum": ["a", None]}),
        ({"const": 1, "nullable": True, "title": "t"}, any_of({"const": 1}, NULL) | {"title": "t"}),
        ({"items": [STRING], "additionalItems": False}, {"prefixItems": [STRING], "items": False}),
        ({"minimum": 0, "exclusiveMinimum": True, "exclusiveMaximum": False}, {"exclusiveMinimum": 0}),
        ({"type": "object", "properties": {"a": STRING | {"required": True}}}, obj(a=STRING)),
        ({"$schema": "draft-07", "$id": "urn:a", "items": ref("urn:a#")}, {"items": ref("#")}),
        ({"description": None, "default": None}, {"default": None}),
        ({"default": {"type": "dict"}}, {"default": {"type": "dict"}}),
    ],
)
def test_normalising(given, normal):
    normal = {key: held for key, held in normal.items() if held != []}
    assert normalise_schema(given) == normal == normalise_schema(normal)
    assert schema_problem(normal) is None


@pytest.mark.parametrize(
    "schema, text",
    [
        ({}, "any"),
        (array(obj(a=INTEGER, b=STRING, optional=["b"])), "[{a: integer, b?: string}]"),
        ({"enum": ["x", 1, None]}, '"x" | 1 | null'),
        ({"type": ["string", "null"]}, "string | null"),
        ({"type": "object"}, "object"),
        ({"type": "object", "additionalProperties": INTEGER}, "{...: integer}"),
        (obj(**{"a b": {}}), '{"a b": any}'),
        ({"prefixItems": [STRING, INTEGER], "maxItems": 2}, "[string, integer]"),
        (TREE, "{name: string, kids: [Tree]}"),
    ],
)
def test_describing(schema, text):
    assert describe_type(schema) == text


@pytest.mark.parametrize(
    "schema",
    [nested(60, lambda inner: obj(a=inner, b=inner)), {"enum": list(range(9_999))}, chain(900, array)],
    ids=["shared", "wide", "deep"],
)
def test_descriptions_are_bounded(schema):
    assert 0 < len(describe_type(schema)) <= 200


def test_each_parameter_stands_alone():
    schema = obj(tree=ref("#/$defs/Tree"), again=ref("#/properties/tree"), n=INTEGER, optional=["n"])
    found = parameters(schema | {"$defs": TREE["$defs"]})
    assert (found.required, found.extra, found.types["n"]) == (("tree", "again"), None, INTEGER)
    assert schema_faults(found.types["again"], {"name": 1, "kids": []}) == [
        "`name` must be `string`, but is an integer: 1."
    ]


@pytest.mark.parametrize(
    "schema, names, required, extra",
    [
        ({"type": "object"}, [], (), {}),
        ({"properties": {}}, [], (), None),
        (obj(a={}) | {"additionalProperties": STRING}, ["a"], ("a",), STRING),
        ({"allOf": [obj(a={}), obj(b={})]}, ["a", "b"], ("a", "b"), None),
        ({"oneOf": [obj(a={}), obj(b={})]}, ["a", "b"], (), None),
        (any_of(obj(a={}), NULL), ["a"], (), None),
        (any_of(obj(a={}), {"type": "object"}), ["a"], (), {}),
        ({"patternProperties": {"^x": STRING}}, [], (), {}),
        (TREE, ["name", "kids"], ("name", "kids"), None),
    ],
)
def test_parameters(schema, names, required, extra):
    found = parameters(schema)
    assert (list(found.types), found.required, found.extra) == (names, required, extra)


def test_a_model_gets_just_the_parameters_asked_for():
    schema = arguments_schema(TREE, ["kids"])
    assert schema_problem(schema) is None
    assert schema_faults(schema, {"kids": [{"name": "a", "kids": []}]}) == []
    assert len(schema_faults(schema, {"name": "a"})) == 2


def test_equal_schemas_share_a_validator_and_lookalikes_do_not():
    assert validator({"const": 1}) is validator({"const": 1})
    assert schema_faults({"const": 1}, 1) == []
    assert schema_faults({"const": True}, 1) != []
