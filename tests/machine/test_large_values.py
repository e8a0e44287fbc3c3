"""A large value is walked and copied only where something needs that."""

import copy
import enum
import pickle

import attrs
import pytest

import pacc
from pacc_runtime.machine import evaluation
from pacc_runtime.tools.results import ResultError, to_result


class Key(enum.StrEnum):
    ID = "id"


def table(**last):
    return [
        *({"id": n, "tags": ["é"], "price": 0.5} for n in range(20)),
        {"id": 0, "tags": [], "price": 1.5} | last,
    ]


def test_a_table_from_a_tool_is_copied_in_full():
    given = table()
    taken = to_result(given)
    assert taken == given
    assert not any(a is b or a["tags"] is b["tags"] for a, b in zip(taken, given, strict=True))


def test_one_odd_cell_in_a_table_is_converted():
    taken = to_result([*table(tags=("a",), id=Key.ID), {Key.ID: 1}, {2: 1}])
    assert repr(taken[-3:]) == repr([{"id": "id", "tags": ["a"], "price": 1.5}, {"id": 1}, {"2": 1}])
    assert type(next(iter(to_result([*table(), {Key.ID: 1}])[-1]))) is str


@pytest.mark.parametrize("cell", [float("nan"), "\ud800", {"\ud800": 1}, -(10**4000), b"a"], ids=range(5))
def test_one_bad_cell_in_a_table_is_named(cell):
    with pytest.raises(ResultError, match=r"\[20\]\.price"):
        to_result(table(price=cell))


def test_a_table_that_holds_itself_is_refused():
    rows = table()
    rows[3]["tags"] = rows
    with pytest.raises(ResultError, match="contains itself"):
        to_result(rows)


@pytest.mark.parametrize("limit", ["_MAX_REMEMBERED", "_MAX_REMEMBERED_SIZE"])
def test_a_table_that_a_loop_wraps_again_and_again_is_measured_once(monkeypatch, limit):
    monkeypatch.setattr(evaluation, limit, 100 if limit == "_MAX_REMEMBERED" else 1_000_000)
    rows, sizes, measured = [{"text": "x" * 1_024} for _ in range(300)], evaluation.Sizes(), []
    measure = sizes._measure
    monkeypatch.setattr(sizes, "_measure", lambda value: measured.append(value) or measure(value))
    for n in range(10):
        sizes.bounded({"n": n, "rows": rows})
    assert sum(value is rows[0] for value in measured) == 1


@pytest.mark.parametrize(
    "use", [lambda step: step, copy.deepcopy, attrs.evolve, lambda step: pickle.loads(pickle.dumps(step))]
)
def test_a_steps_output_is_the_callers_own_whenever_it_is_read(use):
    program = pacc.compile({"steps": [{"id": "a", "value": [{"n": 1}]}, {"id": "b", "value": [2]}]})
    for _ in range(2):
        step = use(pacc.run(program).steps["a"])
        assert step == pacc.StepResult("completed", [{"n": 1}])
        step.output[0]["n"] = 2
        assert step.output == [{"n": 2}]
