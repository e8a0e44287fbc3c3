"""The first release's runs open whole and keep their meaning. If these fail, mend the code, and not the fixtures."""

import json
import re
import shutil
from contextlib import closing
from pathlib import Path

import pytest

import pacc
from fixtures.release_1 import runs, tools, views
from pacc.engine.runs import load_history
from pacc_runtime.journal.entries import Entry
from pacc_runtime.journal.journal import Journal
from released.stored import FOLDER, differences, load
from support.durability import query

RUNS = load("runs.json")
ENDED = [run_id for run_id, run in RUNS.items() if run["status"] in ("completed", "failed")]


@pytest.fixture
def journal(tmp_path):
    return shutil.copy(FOLDER / "journal.db", tmp_path)


@pytest.fixture
def writes():
    tools.writes.clear()
    return tools.writes


@pytest.fixture
def resume(journal, tmp_path):
    return lambda run_id: runs.resume(run_id, journal=journal, workdir=tmp_path)


def test_they_are_listed(journal):
    listed = [(run.run_id, run.status, run.title) for run in pacc.runs(journal=journal)]
    assert listed[::-1] == [(run_id, run["status"], run["title"]) for run_id, run in RUNS.items()]


@pytest.mark.parametrize("run_id", RUNS)
def test_a_run_replays_from_the_journal_and_from_its_recording(run_id, journal):
    for result in (pacc.replay(run_id, journal=journal), pacc.replay(FOLDER / f"recordings/{run_id}.json")):
        assert differences(RUNS[run_id]["result"], result.to_dict()) == []


@pytest.mark.parametrize("run_id", RUNS)
def test_a_run_is_shown_and_reported(run_id, journal, cli):
    assert RUNS[run_id]["status"] in cli("show", run_id, "--journal", journal).out
    today = views.of_run(lambda *words: cli(*words).out, run_id, journal)
    assert differences(RUNS[run_id]["views"], today) == []


@pytest.mark.parametrize("run_id", ENDED)
def test_resuming_an_ended_run_writes_nothing(run_id, resume, writes):
    assert differences(RUNS[run_id]["result"], resume(run_id).to_dict()) == []
    assert writes == []


@pytest.mark.parametrize(
    ("run_id", "output", "remaining"),
    [
        ("waiting", "told", ["publish receipt-1", "note told"]),
        ("replan-waiting", "receipt-2", ["publish receipt-1", "refund 2"]),
        (
            "plan-tool-waiting",
            [{"receipt": f"receipt-{order}"} for order in (2, 3, 1)],
            ["publish receipt-3", "refund 1"],
        ),
        # The idempotent write timed out on its last attempt, which failed its step. It stays failed.
        ("timed-out-then-waiting", False, ["publish not synced"]),
    ],
)
def test_a_waiting_run_makes_only_the_remaining_writes(run_id, output, remaining, journal, resume, writes):
    still_waiting = resume(run_id)
    assert (differences(RUNS[run_id]["result"], still_waiting.to_dict()), writes) == ([], [])
    pacc.approve(run_id, still_waiting.waiting[0].call, journal=journal)
    result = resume(run_id)
    assert (result.status, result.output, writes) == ("completed", output, remaining)
    assert pacc.replay(run_id, journal=journal).to_dict() == result.to_dict()


def test_the_write_that_was_cut_short_in_a_loop_is_not_repeated(journal, resume, writes):
    (waiting,) = resume("interrupted").waiting
    assert (waiting.reason, waiting.args, writes) == ("unknown-outcome", {"order": 2}, [])
    pacc.resolve("interrupted", waiting.call, result="found", journal=journal)
    assert (resume("interrupted").output, writes) == (["receipt-1", "found", "receipt-3"], ["refund 3"])


def test_reading_leaves_the_file_as_it_was(journal, cli, tmp_path):
    for words in (
        ["runs"],
        ["show", "waiting"],
        ["replay", "waiting"],
        ["export", "waiting", "-o", "w.json"],
    ):
        cli(*words, "--journal", journal)
    assert Path(journal).read_bytes() == (FOLDER / "journal.db").read_bytes()
    exported = json.loads((cli.folder / "w.json").read_text())
    assert exported == load("recordings/waiting.json")


def test_the_file_is_of_format_1_until_a_new_run_joins_it(journal, resume):
    tables = query(journal, "SELECT sql FROM sqlite_master")
    pacc.approve("waiting", resume("waiting").waiting[0].call, journal=journal)
    old = resume("waiting")
    assert query(journal, "PRAGMA user_version") == [(1,)]
    assert query(journal, "SELECT sql FROM sqlite_master") == tables
    assert query(journal, "SELECT * FROM events WHERE value LIKE '&%'") == []
    assert query(journal, "SELECT * FROM events WHERE value LIKE '@%'") == []

    new = pacc.run("step a = one()", tools=[pacc.tool(lambda: 1, name="one")], journal=journal, run_id="new")
    assert query(journal, "PRAGMA user_version") == [(2,)]
    assert query(journal, "SELECT kind FROM events WHERE value LIKE '@%'") == [("intent",), ("returned",)]
    # A process of the first release that has the file open goes on adding to these, and names no columns.
    whole = [(sql,) for (sql,) in tables if re.match(r"CREATE TABLE (events|blobs|decisions)", sql or "")]
    assert len(whole) == 3
    assert set(whole) <= set(query(journal, "SELECT sql FROM sqlite_master"))
    assert [pacc.replay(run_id, journal=journal) for run_id in ("waiting", "new")] == [old, new]
    assert resume("interrupted").status == "waiting"
    # It looks for a run's program under this key, so it cannot take a new run for one of its own.
    assert "work" not in load_history("new", journal).header


def test_a_retry_shuts_the_first_release_out_of_the_file(journal):
    with closing(Journal(journal)) as opened:
        log, _ = opened.take("waiting")
        log.begin_retry(Entry("retry", 0.0, value={"from": 1, "kept": {}, "unknown": []}), [])
        log.release(finished=False)
    assert query(journal, "PRAGMA user_version") == [(2,)]
