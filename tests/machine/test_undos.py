import pytest

import pacc
from pacc.testing import run_in_order
from support.bookings import FAIL, Bookings, booked
from support.running import errors

TRIP = "plan trip\n" + booked("out", "back")
DOOMED = "plan doomed\n" + booked("inner") + FAIL + 'on_failure tell(about: "sorry")'


def run(plan, bookings, order=0, **options):
    return run_in_order(plan, tools=bookings.tools, order=order, **options)


def warnings(trace):
    return [(warning.code, warning.path) for warning in trace.result.warnings]


@pytest.mark.parametrize("order", range(3))
def test_undos_go_in_reverse_written_order_whichever_step_ended_first(order):
    plan = """step a after none = book(kind: "a") undo unbook(id: a)
        step rooms after none = for k in ["r1", "r2"] concurrency 2 { step b = book(kind: k) undo unbook(id: b) }
        step t after none = trip()
        step c after none = book(kind: "full") undo unbook(id: c)
        step d after none = try book(kind: "d") undo unbook(id: d.value)
        on_failure tell(about: "sorry")"""
    trace = run(plan, bookings := Bookings(TRIP), order)
    assert bookings.log[6:] == ["-d", "-back", "-out", "-r2", "-r1", "-a", "sorry"]
    assert (errors(trace), warnings(trace)) == ([("tool-failed", "c")], [])


def test_an_undo_that_fails_stops_no_other_and_on_failure_sees_what_is_left():
    report = "on_failure tell(about: [failure.errors.map(e => e.code), failure.calls.map(c => c.step)])"
    trace = run(booked("a", "b", "c") + FAIL + report, bookings := Bookings(stuck=["b"]))
    assert bookings.log[3:] == ["-c", "-a", [["tool-failed", "undo-failed"], ["b"]]]
    error = trace.result.errors[1]
    assert (error.step, error.line) == ("b", 2)
    assert error.message == "`b` could not be undone: `unbook` failed: Too late."


def test_a_caught_failure_undoes_its_own_block_and_only_once():
    plan = f"{booked('a')}step t = try do {{ {booked('b', 'c')}{FAIL} }}\n{booked('d')}require false"
    trace = run(plan, bookings := Bookings(stuck=["c"]))
    assert bookings.log == ["+a", "+b", "+c", "-b", "+d", "-d", "-a"]
    assert warnings(trace) == [("undo-failed", "t.c")]


def test_a_block_that_succeeds_under_try_is_undone_with_the_run():
    run(f"step t = try do {{ {booked('a')} }}\n{FAIL}", bookings := Bookings())
    assert bookings.log == ["+a", "-a"]


def test_a_plan_that_fails_undoes_its_own_before_its_on_failure():
    run(booked("a") + "step t = try doomed()", bookings := Bookings(DOOMED))
    assert bookings.log == ["+a", "+inner", "-inner", "sorry"]


def test_an_undo_that_fails_inside_a_plan_is_reported_by_its_caller():
    bookings = Bookings(TRIP, DOOMED, stuck=["inner", "out"])
    trace = run("step t = trip()\nstep d = doomed()", bookings)
    assert errors(trace) == [("tool-failed", "d"), ("undo-failed", "d"), ("undo-failed", "t")]
    assert trace.result.errors[2].message.startswith("`out` in `t` could not be undone")
    caught = run("step d = try doomed()", bookings)
    assert (errors(caught), warnings(caught)) == ([], [("undo-failed", "d")])


def test_a_steps_undo_replaces_those_of_the_plan_that_it_calls():
    run('step t = trip() undo unbook(id: "all")\n' + FAIL, bookings := Bookings(TRIP))
    assert bookings.log == ["+out", "+back", "-all"]


@pytest.mark.parametrize(
    "plan", ["step a = tell() undo trip()\n" + FAIL, "step a = tell()\n" + FAIL + "on_failure trip()"]
)
def test_what_clean_up_did_is_not_undone(plan):
    run(booked("z") + "step o = outer()", bookings := Bookings(TRIP, "plan outer\n" + plan))
    assert bookings.log == ["+z", None, "+out", "+back", "-z"]


def test_a_failed_on_success_undoes_nothing():
    trace = run(booked("a") + 'on_success book(kind: "full")', bookings := Bookings())
    assert (trace.result.status, bookings.log) == ("failed", ["+a"])


def test_undos_and_their_guardrails_run_when_the_budget_is_spent():
    bookings = Bookings(unbook={"guardrails": [pacc.Guardrail(lambda _: True, name="g", on="arguments")]})
    trace = run(f"step t = try do {{ {booked('a', 'b', 'c')} }}", bookings, max_tool_calls=2)
    assert (errors(trace), bookings.log) == ([("budget", "t.c")], ["+a", "+b", "-b", "-a"])


def test_a_write_whose_result_is_rejected_is_named_as_not_undone():
    bookings = Bookings(book={"guardrails": [pacc.Guardrail(lambda _: False, name="g", on="result")]})
    trace = run(booked("a"), bookings)
    assert (bookings.log, warnings(trace)) == (["+a"], [("not-undone", "a")])


def test_an_undo_waits_for_its_approval_and_a_denial_stops_no_other():
    bookings = Bookings(unbook={"approval": True})
    waiting = run(booked("a", "b") + FAIL, bookings, approver=lambda _: None).result
    assert (waiting.status, [each.args for each in waiting.waiting]) == ("waiting", [{"id": "b"}])
    trace = run(booked("a", "b") + FAIL, bookings, approver=lambda each: each.args["id"] == "a")
    assert (errors(trace)[1:], bookings.log[4:]) == ([("undo-failed", "b")], ["-a"])
