import copy
import json
from importlib.resources import files

import jsonschema_rs
import pytest

from pacc.syntax.json_form import keys
from pacc.syntax.sources import read_plan
from support.json_plans import EVERY_FORM, INVALID, VALID

SCHEMA = json.loads(files("pacc_grammar").joinpath("plan.schema.json").read_text(encoding="utf-8"))
VALIDATOR = jsonschema_rs.Draft202012Validator(SCHEMA)
PARTS = {
    "plan": (*keys.PLAN, "plan"),
    "step": (*keys.STEP, *keys.STEP_ALIASES),
    "operation": keys.OPERATION,
    "generate": keys.GENERATE,
    "validation": keys.VALIDATION,
    "action": keys.ACTION,
}


def test_the_schema_judges_the_sample_plans_as_the_decoder_does():
    assert [wire for wire in VALID if not VALIDATOR.is_valid(wire)] == []
    assert [wire for wire, _ in INVALID if VALIDATOR.is_valid(wire)] == []


@pytest.mark.parametrize("part", PARTS)
def test_the_schema_describes_every_key(part):
    properties = SCHEMA["$defs"][part]["properties"]
    assert set(properties) == set(PARTS[part])
    assert all("description" in schema for key, schema in properties.items() if key != "generate")


def test_the_schema_lets_commentary_through():
    assert VALIDATOR.is_valid(dict.fromkeys(keys.COMMENTARY, ".") | {"steps": EVERY_FORM["steps"]})


def containers(wire):
    if isinstance(wire, dict | list):
        yield wire
        for item in wire.values() if isinstance(wire, dict) else wire:
            yield from containers(item)


def edits_of(plan):
    """The plan with one member removed, replaced or added. It is edited in place, and put back."""
    for container in list(containers(plan)):
        if isinstance(container, list):
            continue
        saved = dict(container)
        added = [key for key in (*keys.FORMS, *keys.OWNERS, "tool", "zzz") if key not in saved]
        changes = [(key, value) for key in saved for value in (None, False, 0, 2, "", "a", [], [1], {})]
        for key, value in changes + [(key, "a") for key in added]:
            container[key] = value
            yield plan
            del container[key]
            if value is None:
                yield plan
            container.clear()
            container.update(saved)


def test_the_schema_and_the_decoder_agree_on_every_small_edit():
    for wire in edits_of(copy.deepcopy(EVERY_FORM)):
        errors = read_plan(wire)[1].errors
        assert VALIDATOR.is_valid(wire) == (not errors), (json.dumps(wire), errors)
