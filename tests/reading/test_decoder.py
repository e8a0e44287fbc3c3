import enum
import json
from types import MappingProxyType

import pytest

from pacc.diagnostics import PlanError
from pacc.model import ABSENT, Expr, Literal, Op, Plan, Ref, Step
from pacc.syntax.json_form import decoder
from pacc.syntax.sources import read_plan
from support.json_plans import CALL, EVERY_FORM, INVALID, STEP, VALID, with_operation, with_step


def decoded(wire):
    plan, report = read_plan(wire)
    assert report.errors == []
    return plan


def rejection(wire):
    with pytest.raises(PlanError) as caught:
        read_plan(wire)
    return caught.value.diagnostics[-1]


@pytest.mark.parametrize("wire", VALID)
def test_a_valid_plan_reads_alike_as_objects_text_and_builders(wire):
    plan = decoded(wire)
    assert all(step.form for step in plan.steps)
    assert decoded(json.dumps(wire)) == decoded(plan) == decoded(plan.to_dict()) == plan


def test_nothing_is_lost():
    assert decoded(EVERY_FORM).to_dict() == EVERY_FORM


@pytest.mark.parametrize(("wire", "words"), INVALID)
def test_one_fault_gives_one_located_error(wire, words):
    (error,) = read_plan(json.dumps(wire))[1].errors
    assert words in error.message
    assert (error.code, error.line) == ("limit" if "at most" in words else "invalid-plan", 1)


def test_all_faults_are_reported_with_their_steps_and_broken_steps_are_kept():
    plan, report = read_plan("""{"steps": [
        {"id": "a", "operations": []},
        {"id": "b", "steps": [{"value": 1, "valu": 2}], "try": 1},
        {"value": 1, "value": 2}],
      "outptu": 1}""")
    assert [(error.line, error.step) for error in report.errors] == [
        (2, "a"), (3, "b_step_0"), (3, "b"), (4, None), (5, None),
    ]  # fmt: skip
    assert [(step.id, step.form) for step in plan.steps] == [("a", None), ("b", "do"), (None, "value")]
    assert report.step is None


def test_places_point_into_the_text():
    text = (
        '[{"dependencies": ["x", 7], "if": "a > 1", "then": [{"value": [{"$ref": "r"}, {"$literal": 5}]}]}]'
    )
    plan = decoded(text)
    step = plan.steps[0]
    reference, literal = step.then[0].value
    parts = (
        plan.at.child("steps").child(0),
        step.at.child("depends_on").child(1),
        step.if_.at,
        reference.at,
        literal.at,
    )
    assert [text[at.offset :][:3] for at in parts] == ['{"d', "7],", '"a ', '"r"', "5}]"]
    assert step.depends_on == ("x", "7")


def test_null_is_a_value_only_where_it_has_a_meaning():
    assert decoded({"steps": [{"value": None}], "output": None}) == Plan([Step(value=None)], output=None)
    plan = decoded(with_step(**STEP, value=None))
    assert (plan.steps[0].value, plan.output) == (ABSENT, ABSENT)


def test_a_description_is_a_task_unless_a_key_is_misspelled():
    assert decoded(with_step(description="Go.")).steps[0].tools == ()
    assert read_plan(with_step(description="Go.", tols=["t"]))[0].steps[0].form is None


def test_both_spellings_of_depends_on_must_agree():
    assert decoded(with_step(**STEP, depends_on=["a"], dependencies=["a"])).steps[0].depends_on == ("a",)
    assert (
        "another spelling"
        in read_plan(with_step(**STEP, depends_on=[], dependencies=["a"]))[1].errors[0].message
    )


def test_a_value_form_with_other_keys_is_data_with_a_warning():
    plan, report = read_plan(with_step(value={"$ref": "a", "path": "b"}))
    assert plan.steps[0].value == {"$ref": "a", "path": "b"}
    assert "plain data" in report.warnings[0].message


def test_a_quoted_bound_or_flag_is_converted_with_a_warning():
    plan, report = read_plan(with_step(for_="x", in_=[], steps=[], max="50", try_="false"))
    assert (plan.steps[0].max, plan.steps[0].try_, report.errors, len(report.warnings)) == (50, False, [], 2)


def test_conductors_empty_id_and_condition_are_absent():
    plan = decoded({"steps": [{"id": "", **STEP}], "validation": [{**CALL, "success_condition": ""}]})
    assert (plan.steps[0].id, plan.validation[0].success_condition) == (None, None)


def test_a_plan_saved_by_xraph_is_read():
    saved = {
        "id": "s",
        "index": 0,
        "description": "Go.",
        "tools_needed": ["t"],
        "status": "completed",
        "retries": 0,
    }
    plan, report = read_plan({"id": "p", "agent_id": "a", "goal": ".", "version": 1, "steps": [saved]})
    assert (plan.steps, report.errors) == ((Step("s", description="Go.", tools=["t"]),), [])
    assert "will run" in report.warnings[0].message


def test_steps_are_counted_over_all_blocks(monkeypatch):
    monkeypatch.setattr(decoder, "MAX_STEPS", 4)
    assert decoded([{"steps": [STEP] * 3}])
    assert rejection([{"steps": [STEP] * 3}, STEP]).code == "limit"


class Colour(enum.StrEnum):
    RED = "red"


def test_python_objects_become_plain_json():
    args = MappingProxyType({Colour.RED: (Colour.RED, Ref("a"), Literal((1,)))})
    plan = decoded({"steps": (Step(require=Expr("a")), {"operations": [Op("t", args)]})})
    assert plan.steps[0].require == Expr("a")
    assert repr(plan.steps[1].operations[0].args) == repr({"red": ["red", Ref("a"), Literal([1])]})


def circular():
    items = []
    items.append(Op("t", {"again": items}))
    return items


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({1}, "of type `set`"),
        (b"a", "of type `bytes`"),
        (float("nan"), "`nan`"),
        ({1: 2}, "key of type `int`"),
        ("\ud800", "surrogate"),
        ({"\ud800": 1}, "surrogate"),
        (circular(), "contains itself"),
    ],
    ids=range(7),
)
def test_what_json_cannot_hold_is_named_by_its_path(value, words):
    (error,) = read_plan(with_operation(tool="t", args={"x": value}))[1].errors
    assert words in error.message and "steps[0].operations[0].args.x" in error.message


@pytest.mark.parametrize("wire", [None, 5, object()], ids=range(3))
def test_what_is_no_plan_at_all_is_reported(wire):
    assert read_plan(wire)[1].errors[0].code == "invalid-plan"


def nested(depth, width=1, core=0):
    for _ in range(depth):
        core = [core] * width
    return core


def test_python_objects_meet_the_limits_of_a_file():
    assert decoded(with_step(value=nested(97))) == decoded(json.dumps(with_step(value=nested(97))))
    shared = nested(60)
    for value in (nested(98), nested(5000), nested(60, width=2), [shared, nested(60, core=shared)], 10**4000):
        assert rejection(with_step(value=value)).code == "limit"
