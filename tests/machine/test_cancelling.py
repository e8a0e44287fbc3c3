"""The machine by itself: each test says which commands are answered before the cancel."""

import pytest

import pacc
from pacc.engine.prepare import prepare_plan
from pacc_runtime.drivers.replay import drain
from pacc_runtime.machine.commands import Outcome
from support.bookings import FAIL, Bookings, booked

DONE, NO = Outcome("returned", "x"), Outcome("refused", message="No.")
WAIT = 'step w = wait "go"\n'


def machine_after(plan, *outcomes, bookings=None):
    program = pacc.compile(plan, tools=(bookings or Bookings()).tools)
    machine = prepare_plan(program, None, {"journal": "unused"}).header.machine()
    drain(machine)
    for outcome in outcomes:
        machine.deliver(machine.pending()[0].id, outcome)
    return machine


def finish(machine):
    """Lets every call return, and gives their ids."""
    made = []
    while not machine.finished:
        (command,) = machine.pending()
        made.append(command.id)
        machine.deliver(command.id, DONE)
    assert machine.result().status == "cancelled"
    return made


@pytest.mark.parametrize(("undo", "calls"), [(True, ["t/b.undo.call", "a.undo.call"]), (False, [])])
def test_only_undos_follow_a_cancel_and_the_result_stays_as_it_was(undo, calls):
    plan = f"{booked('a')}step t = try do {{ {booked('b')}{WAIT} }}\n{booked('c')}on_failure tell()"
    machine = machine_after(plan, DONE, DONE)
    before = machine.result().steps
    machine.cancel(undo)
    assert finish(machine) == calls
    result = machine.result()
    assert (result.steps, result.errors, result.warnings) == (before, (), ())


def test_an_undo_that_is_under_way_goes_on_and_on_failure_is_left_out():
    machine = machine_after(booked("a", "b") + FAIL + "on_failure tell()", DONE, DONE, NO)
    (under_way,) = machine.pending()
    assert machine.cancel(True) == [under_way]
    machine.deliver(under_way.id, NO)
    assert finish(machine) == ["a.undo.call"]
    assert [error.code for error in machine.result().errors] == ["tool-failed", "undo-failed"]


def test_the_undos_of_a_plan_that_is_cut_short_take_their_place_among_the_others():
    bookings = Bookings("plan inner\n" + booked("b") + WAIT + "on_failure tell()")
    plan = 'step i = inner() undo tell()\nstep c after none = book(kind: "c") undo unbook(id: c)'
    machine = machine_after(booked("a") + plan, DONE, DONE, DONE, bookings=bookings)
    machine.cancel(True)
    assert finish(machine) == ["c.undo.call", "i/b.undo.call", "a.undo.call"]


def test_a_step_that_has_written_gets_its_result_checked_so_that_it_is_undone():
    bookings = Bookings(book={"guardrails": [pacc.Guardrail(lambda _: True, name="g", on="result")]})
    machine = machine_after(booked("a", "b"), DONE, bookings=bookings)
    (check,) = machine.cancel(True)
    machine.deliver(check.id, Outcome("returned", {"ok": True, "error": ""}))
    assert finish(machine) == ["a.undo.call"]
    assert [step.status for step in machine.result().steps.values()] == ["completed", "blocked"]


def test_an_undo_that_failed_under_try_before_the_cancel_is_still_reported():
    machine = machine_after(f"step t = try do {{ {booked('a', 'b')}{FAIL} }}", DONE, DONE, NO, NO)
    machine.cancel(True)
    assert finish(machine) == ["t/a.undo.call"]
    assert [(error.code, error.path) for error in machine.result().errors] == [("undo-failed", "t.b")]


def test_a_run_that_expires_names_what_it_could_not_undo():
    machine = machine_after(booked("a") + WAIT, DONE)
    machine.expire("The time is up.")
    assert [(warning.code, warning.path) for warning in machine.result().warnings] == [("not-undone", "a")]


def test_a_write_in_doubt_is_named_and_not_undone():
    machine = machine_after(booked("a", "b"), DONE, Outcome("unknown", message="It timed out."))
    machine.cancel(True)
    assert finish(machine) == ["a.undo.call"]
    (warning,) = machine.result().warnings
    assert (warning.code, warning.path) == ("not-undone", "b")
    assert warning.message == "`book` may or may not have happened: It timed out. It is not undone."


def test_a_run_whose_last_call_has_just_ended_is_undone_too():
    machine = machine_after(booked("a"), DONE)
    machine.cancel(True)
    assert (finish(machine), machine.result().output) == (["a.undo.call"], None)


def test_an_undo_that_asks_leaves_the_run_waiting_until_it_is_given_up():
    machine = machine_after(booked("a") + WAIT, DONE, bookings=Bookings(unbook={"approval": True}))
    machine.cancel(True)
    result = machine.result()
    assert (result.status, [each.tool for each in result.waiting]) == ("waiting", ["unbook"])
    assert (machine.cancel(False), finish(machine)) == ([], [])
    assert [error.code for error in machine.result().errors] == ["undo-failed"]
