"""Turns, with a stand-in for the workflow and no server."""

import json

import pytest

import pacc
from pacc.engine.header import Header
from pacc.engine.prepare import prepare_plan
from pacc_runtime.drivers.temporal.codec import Codec
from pacc_runtime.drivers.temporal.machines import MAX_IN_FLIGHT, MachineCache
from pacc_runtime.drivers.temporal.messages import ASKED, EVENT, LogEntry, with_digest


@pacc.tool(effect="read", retries=1)
def look(n: int = 0) -> int: ...


@pacc.tool(effect="read", concurrency=2)
def narrow(n: int) -> int: ...


@pacc.tool(effect="write", approval=True)
def pay() -> int: ...


class Run:
    def __init__(self, plan, *, moves=False, max_in_flight=256):
        launch = prepare_plan(pacc.compile(plan, tools=[look, narrow, pay]), {}, {"journal": "unused"})
        self.past = {
            "header": Codec().pack(launch.header.to_dict()),
            "segments": [],
            "max_in_flight": max_in_flight,
        }
        self.machines = MachineCache(
            lambda run_id, header: Header.from_dict(run_id, header).machine(), Codec()
        )
        self.moves, self.now = moves, 0
        self.log, self.in_flight, self.ticket = [], [], None

    def turn(self, *entries, due=(), spent=None, may_start=True):
        self.log += entries
        self.in_flight = [
            call for call in self.in_flight if call not in {e.call for e in entries if not e.is_decision}
        ]
        request = {"run_id": "r", "ticket": self.ticket, "due": due, "may_start": may_start, "spent": spent}
        request["now"] = self.now
        if self.moves or self.ticket is None:
            turn = self.machines.take_turn(
                request | {"entries": self.log, "past": self.past | {"in_flight": self.in_flight}}
            )
        else:
            turn = self.machines.take_turn(request | {"entries": entries})
        self.ticket = turn["ticket"]
        self.in_flight += [call.id for call in turn["calls"]]
        return turn


def outcome(call, kind="returned", value=1, **fields):
    return LogEntry(call, json.dumps([kind, value, ""]), 0, **fields)


@pytest.mark.parametrize("moves", [False, True])
def test_each_call_starts_once_within_its_limit_on_whichever_worker(moves):
    run = Run(f"step = for n in {list(range(7))} concurrency 7 {{ step = narrow(n: n) }}", moves=moves)
    turn, ended = run.turn(), []
    while run.in_flight:
        assert len(run.in_flight) == min(2, 7 - len(ended))
        ended.append(run.in_flight[-1])
        turn = run.turn(outcome(ended[-1]))

    assert turn["state"] == "completed"
    assert len(set(ended)) == len(ended) == 7


def test_pending_activities_are_bounded_whatever_the_run_allows():
    run = Run(
        f"step = for n in {list(range(900))} max 900 concurrency 900 {{ step = look(n: n) }}",
        max_in_flight=5000,
    )
    while run.turn()["state"] == "more":
        pass

    assert len(run.in_flight) == MAX_IN_FLIGHT


def test_a_cache_key_works_once():
    run = Run("step a = look()\nstep b = look(n: a)")
    run.turn()
    request = {
        "run_id": "r",
        "ticket": run.ticket,
        "entries": [outcome("a")],
        "due": [],
        "may_start": True,
        "spent": None,
        "now": 0,
    }

    assert run.machines.take_turn(request)["calls"][0].id == "b"
    assert run.machines.take_turn(request) is None


def test_a_retry_waits_for_its_back_off_and_nothing_starts_during_a_renewal():
    run = Run("step a = look()")
    run.turn()

    backing_off = run.turn(outcome("a", "raised"))
    held = run.turn(due=["a~2"], may_start=False)

    assert (backing_off["calls"], backing_off["back_offs"], held["calls"]) == ([], {"a~2": 0.1}, [])
    assert [call.id for call in run.turn()["calls"]] == ["a~2"]


def test_once_time_is_up_only_cleanup_starts():
    run = Run("step a = look()\nstep b = look(n: a)\non_failure narrow(n: 1)")
    run.turn()

    late = run.turn(outcome("a"), spent="Too late.")
    cleaning = run.turn(LogEntry("b", late["outcomes"]["b"], 0), spent="Too late.")

    assert late["calls"] == []
    assert [(call.tool, call.cleanup) for call in cleaning["calls"]] == [("narrow", True)]


@pytest.mark.parametrize(
    "decision",
    [
        outcome("other", "approved", is_decision=True),
        outcome("a:approval", "returned", is_decision=True),
        outcome("a:approval", "spent", is_decision=True),
        LogEntry("a:approval", "not JSON", 0, is_decision=True),
        LogEntry("a:approval", "#digest", 0, is_decision=True),
    ],
)
def test_a_decision_counts_only_if_it_answers_an_open_question(decision):
    run = Run("step a = pay()")
    run.turn()

    assert run.turn(decision)["state"] == "waiting"
    first, second = (outcome("a:approval", kind, is_decision=True) for kind in ("approved", "denied"))
    assert [call.id for call in run.turn(first, second)["calls"]] == ["a"]
    assert run.turn(outcome("a", is_decision=True))["state"] == "running"


def test_a_machine_that_makes_other_calls_than_were_started_starts_nothing():
    plan = "step all = for n in {} {{ step e = narrow(n: n) }}"
    digests = Run(plan.format([1, 2, 3])).turn()["digests"]
    first, second = digests
    ended = LogEntry(first, with_digest(digests[first], outcome(first).outcome), 0)

    def rebuilt(items, *entries):
        run = Run(plan.format(items), moves=True)
        run.in_flight, run.past["digests"] = [first, second], digests
        return run.turn(*entries)

    assert len(rebuilt([1, 2, 3], ended)["calls"]) == 1
    for items, call in (([0, 2, 3], first), ([1, 3, 2], second)):
        with pytest.raises(pacc.JournalError, match=f"record of `{call}` is of another call"):
            rebuilt(items, ended)


def test_an_answer_about_other_arguments_leaves_the_question_open():
    run = Run("step a = pay()")
    run.turn()
    answer = with_digest("0" * 16, outcome("a:approval", "approved").outcome)

    assert run.turn(LogEntry("a:approval", answer, 0, is_decision=True))["state"] == "waiting"


def event(name, value, at, event_id=None):
    return LogEntry(EVENT, json.dumps([name, value, event_id, "token"]), at, is_decision=True)


def settle(run, *entries):
    """Takes turns as the workflow does, until one has nothing for the log."""
    while True:
        turn = run.turn(*entries)
        entries = [LogEntry(call, logged, run.now) for call, logged in turn["outcomes"].items()]
        entries += [LogEntry(ASKED, call, run.now) for call in turn.get("asked", ())]
        if not entries and turn["state"] != "more":
            return turn


def started(turn):
    return [Codec().unpack(call.command)["arguments"] for call in turn["calls"]]


@pytest.mark.parametrize("moves", [False, True])
def test_a_dropped_event_does_not_move_the_deadline(moves):
    run = Run('step a = wait "n" as integer within "10s"\nstep b = look(n: a)', moves=moves)
    assert settle(run)["wakes_at"] == 10
    run.now = 5
    assert settle(run, event("n", "text", 5))["wakes_at"] == 10
    run.now = 60
    assert started(settle(run, event("n", 7, 9))) == [{"n": 7}]


@pytest.mark.parametrize("moves", [False, True])
def test_a_late_event_goes_to_the_next_wait_and_a_repeated_one_to_none(moves):
    plan = 'step a = try wait "n" within "10s"\nstep b = wait "n"\nstep c = wait "n"\nstep = look(n: a.ok ? 0 : b * c)'
    run = Run(plan, moves=moves)
    settle(run)
    run.now = 60

    assert settle(run, event("n", 2, 11, "d1"), event("n", 2, 12, "d1"))["state"] == "waiting"
    assert started(settle(run, event("n", 3, 11))) == [{"n": 6}]


def test_more_sleeps_than_a_turn_has_room_for_all_end():
    run = Run(f'step = for n in {list(range(700))} max 700 concurrency 700 {{ step = sleep "1h" }}')
    assert settle(run)["wakes_at"] == 3600
    run.now = 3600

    assert settle(run)["state"] == "completed"
