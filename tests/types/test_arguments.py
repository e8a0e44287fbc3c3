import pytest

from pacc_runtime.ir.operands import Constant
from support.binding import (
    BOOLEAN,
    INTEGER,
    NULL,
    NUMBER,
    STRING,
    any_of,
    array,
    called,
    codes,
    expr,
    obj,
    ref,
    template,
)

FIELDS = {
    "city": STRING,
    "days": INTEGER | {"minimum": 1},
    "scale": NUMBER,
    "exact": BOOLEAN,
    "unit": {"enum": ["celsius", "kelvin"]},
    "label": any_of(STRING, INTEGER, NULL),
    "stops": any_of(array(ref("#/$defs/Stop"), maxItems=2), NULL),
    "pet": {"oneOf": [obj(kind={"const": "cat"}, lives=INTEGER), obj(kind={"const": "dog"}, name=STRING)]},
    "meta": {"type": "object", "properties": {}},
}
STOP = obj(id=INTEGER | {"minimum": 0}, name=STRING, optional=["name"])
TOOL = obj(**FIELDS) | {"required": ["city"], "$defs": {"Stop": STOP}}


@pytest.mark.parametrize(
    "args",
    [
        {
            "city": ref("maybe"),
            "days": expr("n / 2"),
            "scale": ref("n"),
            "unit": ref("s"),
            "exact": ref("loose"),
        },
        {"city": template("{{ n }}"), "stops": ref("rows"), "meta": {"any": ref("n")}},
        {"city": "", "stops": [{"id": ref("n")}, {"id": 1}], "pet": {"kind": ref("s"), "name": "Rex"}},
        ref("loose"),
        expr("{...loose, city: s}"),
        {"$literal": {"city": "Oslo"}},
    ],
)
def test_what_may_be_right_passes(args):
    _, report = called(TOOL, args)
    assert (report.errors, report.warnings) == ([], [])


@pytest.mark.parametrize(
    "args, code, hint",
    [
        (None, "missing-argument", "`send` needs the argument `city`, of type `string`."),
        ({"cty": "Oslo"}, "unknown-argument", "Did you mean `city`?"),
        ({"city": "", "zzz": None}, "unknown-argument", "The arguments are `city`, `days`"),
        (
            {"city": [1]},
            "type-mismatch",
            "The argument `city` of `send` must be `string`, but is a list: [1].",
        ),
        ({"city": None}, "type-mismatch", "but is null"),
        ({"city": 5}, "type-mismatch", "`city`"),
        ({"city": ref("w")}, "type-mismatch", "but is `{temp: integer, sky: string}`"),
        ({"city": ref("zzz")}, "unknown-name", "`zzz`"),
        (ref("zzz"), "unknown-name", "`zzz`"),
        (ref("s"), "type-mismatch", "must be `object`"),
        ([1], "type-mismatch", "must be `object`"),
        (expr("n > 1 ? {days: 1} : {days: 1}"), "missing-argument", "`city`"),
        (expr("n > 1 ? {city: n} : {city: n}"), "type-mismatch", "`city`"),
    ],
)
def test_a_wrong_call(args, code, hint):
    _, report = called(TOOL, args)
    assert codes(report.errors) == [code]
    assert hint in report.errors[0].message


@pytest.mark.parametrize(
    "args, hint",
    [
        ({"days": 0}, "must be at least 1"),
        ({"days": "0"}, "must be at least 1"),
        ({"days": True}, "a boolean"),
        ({"days": template("{{ n }}")}, "template"),
        ({"unit": "celcius"}, "Did you mean `celsius`?"),
        ({"stops": [{"id": -1, "name": ref("s")}]}, "`stops[0].id` of `send` must be at least 0"),
        ({"stops": [{"id": ref("s")}]}, "`stops[0].id`"),
        ({"stops": [{"name": ref("s")}]}, "lacks the required field `id`"),
        ({"stops": [{"id": 1, "nme": ""}]}, "Did you mean `name`?"),
        ({"stops": [{"id": 1}] * 3}, "at most 2 items"),
        ({"stops": [{"id": ref("n")}] * 3}, "too many items"),
        ({"pet": {"kind": "dog", "name": 1}}, "`pet.name`"),
        *(({"days": text}, "a string") for text in ["1.5", "007", "1e999", "", "1_0", "١", "9" * 5_000]),
    ],
)
def test_a_wrong_argument(args, hint):
    _, report = called(TOOL, {"city": ""} | args)
    assert codes(report.errors) == ["type-mismatch"]
    assert hint in report.errors[0].message


@pytest.mark.parametrize(
    "given, passed, converted",
    [
        ({"days": str(2**70 + 1)}, {"days": 2**70 + 1}, True),
        ({"days": "9007199254740993.0"}, {"days": 2**53 + 1}, True),
        ({"scale": "-1.5e3"}, {"scale": -1500.0}, True),
        ({"exact": "False"}, {"exact": False}, True),
        ({"stops": [{"id": "0", "name": None}]}, {"stops": [{"id": 0}]}, True),
        ({"label": "12"}, {"label": "12"}, False),
        ({"days": None, "label": None}, {"label": None}, False),
    ],
)
def test_slips_with_one_meaning_are_mended(given, passed, converted):
    operand, report = called(TOOL, {"city": ""} | given)
    assert repr(operand) == repr(Constant({"city": ""} | passed))
    assert (report.errors, codes(report.warnings)) == ([], ["converted"] * converted)


def test_an_argument_that_looks_like_a_reference_gets_a_warning():
    assert codes(called(TOOL, {"city": "${w.sky}"})[1].warnings) == ["looks-like-reference"]


def test_what_a_model_supplies_is_not_missing():
    operand, report = called(TOOL, None, supplied=["city"])
    assert (operand, report.errors) == (Constant({}), [])


def test_rules_across_arguments_apply_to_a_constant_call():
    schema = {"properties": {"a": {}, "b": {}}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}
    assert codes(called(schema, {})[1].errors) == ["type-mismatch"]
    assert called(schema, {"b": 1})[1].errors == []


def test_an_open_tool_takes_any_argument_of_its_extra_type():
    schema = {"type": "object", "additionalProperties": INTEGER}
    assert codes(called(schema, {"a": 1, "b": []})[1].errors) == ["type-mismatch"]
