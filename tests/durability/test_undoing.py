"""Undos meet retries, deploys, replays and `once` keys."""

import pytest

import pacc
from pacc_runtime.drivers.retry import NotRetried
from support.bookings import FAIL, Bookings, booked
from support.durability import codes

WAIT = 'step w = wait "go"\n'
ONCE = {"key": ["kind"], "once": True}


def start(plan, bookings, journal, run_id="r"):
    return pacc.run(plan, tools=bookings.tools, journal=journal, run_id=run_id)


def retry(bookings, journal):
    return pacc.resume("r", tools=bookings.tools, journal=journal, retry_failed=True)


@pytest.mark.parametrize("effect", ["write", "read"])
def test_a_completed_undo_is_clean_up_so_the_steps_are_not_retried(journal, effect):
    bookings = Bookings(unbook={"effect": effect})
    start(booked("a") + FAIL, bookings, journal)
    bookings.full.clear()
    with pytest.raises(NotRetried, match=r"clean-up \(`undo`\) has already written, with `unbook`"):
        retry(bookings, journal)


def test_only_the_undo_that_failed_is_tried_again(journal):
    bookings = Bookings(stuck=["b"])
    start(booked("a", "b", "c") + FAIL, bookings, journal)
    bookings.full.clear()
    bookings.stuck.clear()
    result = retry(bookings, journal)
    assert (codes(result), bookings.log[3:]) == (["tool-failed"], ["-c", "-a", "-b"])


def test_undos_that_were_refused_or_followed_a_caught_failure_do_not_stop_a_retry(journal):
    bookings = Bookings(full=["full", "late"], stuck=["two"])
    plan = """step rooms = for pair in [["one", "full"], ["two", "more"]] {
            step t = try do { step b = book(kind: pair[0]) undo unbook(id: b)  step c = book(kind: pair[1]) }
        }
        step last = book(kind: "late")"""
    assert codes(start(plan, bookings, journal)) == ["tool-failed", "undo-failed"]
    bookings.full.clear()
    assert retry(bookings, journal).status == "completed"
    assert bookings.log == ["+one", "-one", "+two", "+more", "+late"]


def test_a_retried_call_claims_its_key_again(journal):
    bookings = Bookings(book=ONCE)
    start(FAIL, bookings, journal)
    bookings.full.clear()
    start(FAIL, bookings, journal, "other")
    assert (retry(bookings, journal).output, bookings.log) == ("full", ["+full"])


def test_an_undo_frees_its_key_but_leaves_another_runs_write(journal):
    bookings = Bookings(book=ONCE)
    start(booked("a") + FAIL, bookings, journal, "undone")
    start(booked("a"), bookings, journal, "owner")
    borrower = start(booked("a") + FAIL, bookings, journal)
    assert bookings.log == ["+a", "-a", "+a"]
    assert "not-undone" in [warning.code for warning in borrower.warnings]


@pytest.mark.parametrize("plan", [booked("a") + WAIT, "step t = trip()\n" + WAIT])
def test_a_deploy_keeps_the_tools_that_noted_undos_call(journal, plan):
    bookings = Bookings("plan trip\n" + booked("a"))
    start(plan, bookings, journal)
    with pytest.raises(pacc.ToolChanged, match="needs the tool `unbook`"):
        pacc.resume("r", tools=[bookings.book], journal=journal)
    assert pacc.resume("r", tools=[bookings.unbook], journal=journal).status == "waiting"


def test_a_run_that_is_undoing_needs_only_what_is_left(journal):
    bookings = Bookings(unbook={"approval": True})
    _, unbook, tell = bookings.tools
    start(booked("a") + FAIL + "on_failure tell()", bookings, journal)
    for tools, missing in (([unbook], "tell"), ([tell], "unbook")):
        with pytest.raises(pacc.ToolChanged, match=f"needs the tool `{missing}`"):
            pacc.resume("r", tools=tools, journal=journal)
    assert pacc.resume("r", tools=[unbook, tell], journal=journal).status == "waiting"


def test_a_cancelled_run_needs_only_its_undos_and_replays_against_an_edited_plan(journal):
    bookings, plan = Bookings(), booked("a") + WAIT + booked("b") + "on_failure tell()"
    start(plan, bookings, journal)
    pacc.cancel("r", undo=True, journal=journal)
    result = pacc.resume("r", tools=[bookings.unbook], journal=journal)
    assert (result.status, bookings.log) == ("cancelled", ["+a", "-a"])
    assert pacc.replay("r", journal=journal) == result
    assert pacc.replay("r", journal=journal, plan=plan.replace("step w", "step v")).status == "cancelled"
    assert codes(pacc.replay("r", journal=journal, plan=plan.replace("id: a", 'id: "z"'))) == ["diverged"]


@pytest.mark.parametrize(
    ("was", "now", "option"),
    [
        ({"key": ["kind"]}, ONCE, "once"),
        (ONCE, {}, "key"),
        ({"approval": True, "editable": ["kind"]}, {"approval": True}, "editable"),
    ],
)
def test_a_deploy_may_not_ask_for_more_care_than_the_run_takes(journal, was, now, option):
    start(WAIT + booked("a"), Bookings(book=was), journal)
    with pytest.raises(pacc.ToolChanged, match=f"`{option}` was"):
        pacc.resume("r", tools=Bookings(book=now).tools, journal=journal)
