"""Deriving a schema for a server, and restoring its replies."""

import copy
import json

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pacc_runtime.models.strict_schema import derive, simplify

TEXT, INTEGER, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}


def record(required="", **properties):
    return {"type": "object", "properties": properties, "required": required.split()}


def list_of(items):
    return {"type": "array", "items": items}


def nested(depth):
    return record("a", a=nested(depth - 1)) if depth else TEXT


def assert_strict(node):
    assert {"type", "anyOf", "$ref"} & set(node)
    assert not {"allOf", "oneOf", "not", "if", "const", "default", "prefixItems"} & set(node)
    if node.get("type") == "object":
        assert (node["required"], node["additionalProperties"]) == (list(node["properties"]), False)
    children = [*node.get("properties", {}).values(), *node.get("$defs", {}).values(), *node.get("anyOf", ())]
    for child in [node["items"]] if node.get("type") == "array" else children:
        assert_strict(child)


TREE = record("n", n=INTEGER, kids=list_of({"$ref": "#"}))
PETS = {"oneOf": [record("is", **{"is": {"const": k}}, x=x) for k, x in (("cat", TEXT), ("dog", NULL))]}
# The original schema, a reply in the derived one, and what that stands for.
STRICT = {
    "string": (TEXT, {"value": "é"}, "é"),
    "enum": ({"enum": ["a", 1, None]}, {"value": None}, None),
    "big-integer": (INTEGER, {"value": 10**30 + 1}, 10**30 + 1),
    "optional": (record("a", a=TEXT, b=TEXT), {"a": "", "b": None}, {"a": ""}),
    "nullable": (record(a={"type": ["string", "null"]}), {"a": None}, {"a": None}),
    "optional-enum": (record(a={"type": ["string", "null"], "enum": ["x"]}), {"a": None}, {}),
    "own-value-key": (record("value", value=INTEGER), {"value": 1}, {"value": 1}),
    "recursive": (TREE, {"n": 1, "kids": [{"n": 2, "kids": None}]}, {"n": 1, "kids": [{"n": 2}]}),
    "union": (
        list_of(PETS),
        {"value": [{"is": "cat", "x": None}, {"is": "dog", "x": None}]},
        [{"is": "cat"}, {"is": "dog", "x": None}],
    ),
    "all-of": ({"allOf": [record("a", a=TEXT), record(b=TEXT)]}, {"a": "x", "b": None}, {"a": "x"}),
    "one-required": (
        record(a=TEXT, b=TEXT) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"wrapped_value": {"a": None, "b": "x"}},
        {"b": "x"},
    ),
    "draft-07": (
        {
            "$ref": "#/definitions/a~1b",
            "definitions": {"a/b": record(x={"$ref": "#/definitions/t"}), "t": TEXT},
        },
        {"x": None},
        {},
    ),
    "ref-property": (record("$ref", **{"$ref": TEXT}), {"$reference": "a"}, {"$ref": "a"}),
    "ref-beside-ref": (
        record(ref=TEXT, **{"$ref": TEXT}),
        {"ref": "a", "$reference": "b"},
        {"ref": "a", "$ref": "b"},
    ),
    "constant-object": ({"const": {"$ref": "a"}}, {"$reference": "a"}, {"$ref": "a"}),
    "keyword-names": (record(type=TEXT, items=TEXT), {"type": "t", "items": None}, {"type": "t"}),
}
LOOSE = {
    "any": ({}, {"wrapped_value": {"value": None}}, {"value": None}),
    "any-field": (record(a={}, b=TEXT), {"a": None}, {"a": None}),
    "open": ({"type": "object"}, {"k": None}, {"k": None}),
    "map": ({"type": "object", "additionalProperties": record(a=TEXT)}, {"k": {}}, {"k": {}}),
    "undescribed-required": (record("a"), {"a": [1]}, {"a": [1]}),
    "untyped-list": ({"type": "array"}, {"value": [None]}, [None]),
    "tuple": ({"type": "array", "prefixItems": [TEXT, INTEGER]}, {"value": ["a", 1]}, ["a", 1]),
    "short-tuple": ({"prefixItems": [TEXT, INTEGER], "minItems": 1}, {"value": ["a"]}, ["a"]),
    "tuple-and-more": ({"prefixItems": [TEXT], "items": INTEGER}, {"value": ["a", 1, 2]}, ["a", 1, 2]),
}


@pytest.mark.parametrize("name", STRICT | LOOSE)
def test_a_reply_that_fits_the_derived_schema_is_restored(name):
    schema, reply, meant = (STRICT | LOOSE)[name]
    before = copy.deepcopy(schema)
    derived = derive(schema)
    assert (derived.schema["type"], derived.strict, schema) == ("object", name in STRICT, before)
    if derived.strict:
        assert_strict(derived.schema)
    jsonschema_rs.validate(derived.schema, reply)
    assert json.loads(derived.restore(json.dumps(reply))) == meant
    jsonschema_rs.validate(schema, meant)


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        (TEXT, "Just words."),
        (TEXT, ' "Quoted." '),
        (list_of(INTEGER), "```json\n[1, 2]\n```"),
        (list_of(INTEGER), '{"value": [1, '),
        (record("a", a=INTEGER), '{ "a": null, "extra": null }'),
        (record(a=INTEGER), '{"a": 1, "a": null}'),
        (record(**{"$ref": TEXT}), '{"$ref": "a"}'),
        ({"anyOf": [record(value=INTEGER), INTEGER]}, '{"value": 1}'),
        ({"type": "number"}, '{"value": NaN}'),
        pytest.param(list_of(INTEGER), "[" * 100_000, id="deep"),
    ],
)
def test_text_with_nothing_to_undo_is_untouched(schema, text):
    assert derive(schema).restore(text) == text


@pytest.mark.parametrize("text", ['```json\n{"value": [1]}\n```', '<think>Hm.</think>\n{"value": [1]}'])
def test_a_dressed_reply_in_the_derived_shape_is_restored(text):
    assert derive(list_of(INTEGER)).restore(text) == "[1]"


def test_a_wrong_reply_is_restored_so_that_only_its_real_fault_is_reported():
    derived = derive(list_of(record("a", a=INTEGER, b=TEXT)))
    assert derived.restore('{"value": [{"a": "one", "b": null}]}') == '[{"a":"one"}]'


@pytest.mark.parametrize(
    ("original", "kept"),
    [
        ({"pattern": r"^\d{4}-[a-z_]+\.md$"}, {"pattern": r"^[0-9]{4}-[a-z_]+\.md$"}),
        *(({"pattern": p}, {}) for p in ("abc", r"^\w+$", "^.*$", "^[^a]$", "^(?!a)b$", r"^[\d]$", "^a|b$")),
        ({"format": "date", "description": "When."}, {"format": "date", "description": "When."}),
        ({"format": "uri", "default": "x", "title": "T", "not": {"const": ""}}, {}),
        ({"minLength": 1, "maxLength": 10**6}, {"minLength": 1}),
        (INTEGER | {"minimum": 0, "maximum": 2**64, "exclusiveMinimum": True}, INTEGER | {"minimum": 0}),
    ],
)
def test_only_enforceable_keywords_are_kept(original, kept):
    assert derive(TEXT | original).schema["properties"]["value"] == TEXT | kept


def doubling(levels):
    """Each level is merged into the one above twice."""
    down = [{"$ref": f"#/$defs/{n + 1}", "type": "object"} for n in range(levels)]
    return {"$ref": "#/$defs/0", "$defs": {str(n): record(a=ref, b=ref) for n, ref in enumerate(down)}}


@pytest.mark.parametrize(
    "schema",
    [
        nested(11),
        nested(200),
        doubling(50),
        {"$ref": "#"},
        {"$ref": "other.json"},
        {"$ref": "#/nowhere"},
        {"type": "dict", "properties": {"a": {"type": "any", "required": True}}},
        {"anyOf": [], "enum": 3, "properties": None},
    ],
)
def test_awkward_schemas_give_a_loose_one(schema):
    derived = derive(schema)
    assert not derived.strict and derived.schema["type"] == "object"
    assert "other.json" not in json.dumps(derived.schema)


def test_simplified_parameters_need_no_restoring():
    assert simplify(record("a", a=TEXT, b=TEXT))["required"] == ["a"]
    jsonschema_rs.validate(simplify(record("$ref", **{"$ref": TEXT})), {"$ref": "a"})


def records(members):
    fields = st.dictionaries(
        st.sampled_from(["a", "value", "$ref", "ref"]), st.tuples(members, st.booleans())
    )
    return fields.map(
        lambda f: record(" ".join(k for k in f if f[k][1]), **{k: schema for k, (schema, _) in f.items()})
    )


SCHEMAS = st.recursive(
    st.sampled_from([TEXT, INTEGER, NULL, {"enum": ["x", None]}, {"const": {"a": 1}}, {}]),
    lambda inner: st.one_of(
        records(inner),
        inner.map(list_of),
        st.lists(inner, min_size=1, max_size=3).map(lambda b: {"anyOf": b}),
    ),
    max_leaves=8,
)


def instance(schema, random):
    """What a server that enforces the schema might write."""
    if "anyOf" in schema:
        return instance(random.choice(schema["anyOf"]), random)
    if "enum" in schema:
        return random.choice(schema["enum"])
    if schema.get("type") == "object":
        members = schema["properties"].items()
        return {
            k: instance(s, random) for k, s in members if k in schema["required"] or random.random() < 0.5
        }
    if schema.get("type") == "array":
        return [instance(schema["items"], random) for _ in range(random.randrange(3))]
    return {"string": "text", "integer": 2**60 + 1}.get(schema.get("type"))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(SCHEMAS, st.randoms(use_true_random=False))
def test_whatever_fits_the_derived_schema_fits_the_original_once_restored(schema, random):
    derived = derive(schema)
    if derived.strict:
        assert_strict(derived.schema)
    restored = derived.restore(json.dumps(instance(derived.schema, random)))
    jsonschema_rs.validate(schema, json.loads(restored))


@pytest.mark.parametrize(
    ("reply", "restored"),
    [
        ('{"stray": [{"$reference": "a"}]}', '{"stray": [{"$ref": "a"}]}'),
        ("Here: {'x': {'$reference': 'a'},}", """Here: {'x': {"$ref": 'a'},}"""),
        ('{"x": {"ref": "main"}, "y": "$reference"}', '{"x": {"ref": "main"}, "y": "$reference"}'),
    ],
)
def test_a_respelt_reference_is_changed_back_outside_the_schema_too(reply, restored):
    schema = record(x={"anyOf": [{"type": "object"}, record("$ref", **{"$ref": TEXT})]})
    assert derive(schema).restore(reply) == restored
