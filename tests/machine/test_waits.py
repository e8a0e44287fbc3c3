import pytest

import pacc
from support.running import errors, once, trace


def test_waits_take_the_events_of_their_name_in_order():
    plan = """input order = 7
        step got = for n in [1, 2] { step e = wait `paid ${order}` as integer }
        step nap = sleep "3d"
        output [got, nap]"""
    run = trace(plan, events={"paid 7": [10, 20, 30], "paid": [0]})
    assert run.result.output == [[10, 20], None]
    assert [(wait.path, wait.args["seconds"]) for wait in run.waits] == [
        ("got[0].e", None),
        ("got[1].e", None),
        ("nap", 259_200),
    ]


def test_a_wait_with_no_event_and_no_limit_stays_open():
    (waiting,) = once('step e = wait "paid" as integer').result.waiting
    assert (waiting.call, waiting.reason, waiting.tool) == ("e", "event", "wait")
    assert waiting.args == {"name": "paid", "type": {"type": "integer"}, "seconds": None}


def test_a_wait_that_times_out_fails_and_can_be_caught():
    assert errors(once('step e = wait "paid" within "1h"')) == [("timed-out", "e")]
    caught = once('step e = try wait "paid" within "1h"').result.output
    assert caught == {"ok": False, "error": 'No event "paid" came within 1h.'}


def test_an_early_event_that_does_not_fit_is_dropped_with_a_warning():
    result = once('step e = wait "paid" as integer', events={"paid": ["ten", 10]}).result
    assert (result.output, [(w.code, w.path) for w in result.warnings]) == (10, [("event-dropped", "e")])


@pytest.mark.parametrize(
    ("step", "value", "code"),
    [
        ({"sleep": {"$ref": "given"}}, "soon", "bad-duration"),
        ({"sleep": {"$ref": "given"}}, None, "type-mismatch"),
        ({"wait": "e", "within": {"$ref": "given"}}, None, "type-mismatch"),
        ({"wait": {"$ref": "given"}, "within": "1s"}, None, "type-mismatch"),
        ({"wait": {"$template": "{{ given }}"}}, " ", "type-mismatch"),
    ],
)
def test_a_computed_name_or_duration_that_is_none_fails_its_step(step, value, code):
    plan = {"inputs": {"given": {}}, "steps": [{"id": "s"} | step]}
    assert errors(once(plan, inputs={"given": value})) == [(code, "s")]


def test_one_event_is_given_as_a_list_too():
    with pytest.raises(pacc.UsageError, match="needs a list of values"):
        once('step e = wait "paid"', events={"paid": {"cents": 5}})
