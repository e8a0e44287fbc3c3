"""An expression ends on every replay as it did the first time, whatever the clock and the memory are like then."""

import sys

import pytest

import pacc
from pacc_runtime.errors import JournalError
from pacc_runtime.journal.entries import UNDELIVERED, Entry, History
from pacc_runtime.sandbox.templates import render_template
from support.sandbox import cutting_off

PLAN = """step found = for mail in ["slow a", "x b", "x c"] { step to = try mail.split(" ")[1] }
step sent = for to in found.filter(f => f.ok).map(f => f.value) { step one = send(to: to) }
step last = sent.join("")"""


def slow(values):
    return values == ["slow a"]


def never(values):
    return False


def always(values):
    return True


@pytest.fixture
def mail():
    sent = []

    @pacc.tool(effect="write", approval=lambda to: to == "c")
    def send(to: str) -> str:
        sent.append(to)
        return to

    return send, sent


@pytest.mark.parametrize(("first", "later", "output"), [(slow, never, "bc"), (never, slow, "abc")])
def test_every_reader_of_a_record_sees_what_the_first_process_saw(tmp_path, mail, first, later, output):
    (send, sent), journal = mail, tmp_path / "runs.db"
    with cutting_off(first):
        (waiting,) = pacc.run(PLAN, tools=[send], journal=journal, run_id="r").waiting
    with cutting_off(later):
        pacc.approve("r", waiting.call, journal=journal)
        assert pacc.resume("r", tools=[send], journal=journal).output == output
        pacc.export("r", tmp_path / "r.json", journal=journal)
        assert pacc.replay("r", journal=journal).output == output
        assert pacc.replay(tmp_path / "r.json").output == output
        assert pacc.replay("r", journal=journal, plan=PLAN.replace("found", "seen")).output == output
    assert "".join(sent) == output


def test_limits_apply_again_past_the_end_of_the_record(tmp_path, mail):
    (send, _), journal = mail, tmp_path / "runs.db"
    (waiting,) = pacc.run(PLAN, tools=[send], journal=journal, run_id="r").waiting
    pacc.approve("r", waiting.call, journal=journal)
    with cutting_off(always):
        resumed = pacc.resume("r", tools=[send], journal=journal)

    assert [error.step for error in resumed.errors] == ["last"]
    assert pacc.replay("r", journal=journal).errors == resumed.errors


def test_a_replay_that_runs_out_of_memory_decides_nothing(tmp_path, mail):
    (send, sent), journal = mail, tmp_path / "runs.db"
    (waiting,) = pacc.run(PLAN, tools=[send], journal=journal, run_id="r").waiting
    pacc.approve("r", waiting.call, journal=journal)
    with cutting_off(slow, even_untimed=True), pytest.raises(JournalError, match="runs out of memory here"):
        pacc.resume("r", tools=[send], journal=journal)

    assert pacc.resume("r", tools=[send], journal=journal).output == "".join(sent) == "abc"


def test_equal_expressions_of_two_steps_may_end_differently(tmp_path):
    journal, cuts = tmp_path / "runs.db", iter([False, True])
    plan = 'step s = "x"\nstep a = try s.trim()\nstep b = try s.trim()\noutput [a.ok, b.ok]'
    with cutting_off(lambda values: next(cuts)):
        assert pacc.run(plan, journal=journal, run_id="r").output == [True, False]

    assert pacc.replay("r", journal=journal).output == [True, False]
    assert pacc.replay("r", journal=journal, plan=plan).output == [True, False]


def test_outcomes_that_never_reached_the_machine_prove_nothing_until_the_next_opening():
    entries = [
        Entry("opened", 0),
        Entry("note", 0, message=UNDELIVERED),
        Entry("returned", 0, "a"),
        Entry("closed", 0, value="cancelled"),
        Entry("note", 0, message="cut-off:b"),
    ]

    assert History("r", {}, entries).proven_length() == 2
    assert History("r", {}, [*entries, Entry("opened", 0)]).proven_length() == 6


def test_a_note_that_a_resume_makes_does_not_count_the_pause_as_running():
    entries = [Entry("opened", 0), Entry("intent", 2, "a"), Entry("note", 900), Entry("opened", 900)]

    assert History("r", {}, entries).seconds_running() == 2


def test_the_depth_of_the_callers_stack_does_not_fail_a_template():
    render_template("{{ 1 + 1 }}", {})

    def at_depth(frames):
        return (
            at_depth(frames - 1) if frames else render_template("{{ " + "(" * 15 + "7" + ")" * 15 + " }}", {})
        )

    assert at_depth(sys.getrecursionlimit() - 200) == "7"
