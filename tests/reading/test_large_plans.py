import gc
import json

import pytest

from pacc import Plan, PlanError, Step
from pacc.syntax.json_form import limits
from pacc.syntax.sources import read_plan
from pacc_runtime.collector import collector_paused


def steps(count):
    return [{"value": 1}] * count


SPELLINGS = {
    "list": steps,
    "dict": lambda count: {"steps": steps(count)},
    "builders": lambda count: Plan([Step(value=1)] * count),
    "text": lambda count: json.dumps({"steps": steps(count)}),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_too_many_steps_are_refused_before_they_are_decoded(spell, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS", 3)
    assert len(read_plan(spell(3))[0].steps) == 3
    with pytest.raises(PlanError) as refusal:
        read_plan(spell(4))
    assert [(each.code, each.message) for each in refusal.value.diagnostics] == [
        ("limit", "The plan has more than 3 steps.")
    ]


def test_data_that_looks_like_steps_is_not_counted(monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS", 3)
    assert len(read_plan(json.dumps({"steps": [{"value": steps(9)}]}))[0].steps) == 1


def test_the_collector_is_left_as_it_was_found():
    with pytest.raises(PlanError):
        read_plan("no plan")
    assert gc.isenabled()
    with collector_paused():
        read_plan(steps(1))
        assert not gc.isenabled()
    assert gc.isenabled()
