"""Events, timers, decisions and scopes, as the journal keeps them and lists their runs."""

import json
import shutil
import time
from contextlib import closing
from pathlib import Path

import pytest

import pacc
from pacc_runtime.decisions import APPROVABLE
from pacc_runtime.journal import listing
from pacc_runtime.journal.journal import Journal, RunLog
from pacc_runtime.journal.recordings import read_recording, write_recording
from pacc_runtime.machine.commands import Attribution, Outcome
from support.durability import codes, crash_image, query

DAY = 86_400
ASK = 'step a = try wait "x" as string within "1d"\noutput a.ok ? a.value : "silence"'
GATE = "step g = gate()\n"
gate = pacc.tool(lambda: 1, name="gate", approval=True)


@pytest.fixture
def store(journal):
    with closing(Journal(journal, create=True)) as opened:
        yield opened


@pytest.fixture
def start(journal):
    return lambda plan, run_id="r", tools=(gate,), **options: pacc.run(
        plan, tools=list(tools), journal=journal, run_id=run_id, **options
    )


@pytest.fixture
def resume(journal):
    return lambda run_id="r", tools=(gate,), **options: pacc.resume(
        run_id, tools=list(tools), journal=journal, **options
    )


@pytest.fixture
def pass_time(monkeypatch):
    def pass_time(seconds):
        monkeypatch.setattr(time, "time", lambda before=time.time: before() + seconds)

    return pass_time


def approve(store, run_id="r", **attribution):
    (call,) = store.history(run_id).open_questions()
    decision = Outcome("approved", attribution=Attribution(**attribution) if attribution else None)
    store.decide(run_id, {call: decision}, APPROVABLE)


@pytest.mark.parametrize(("delay", "output"), [(DAY - 60, "yes"), (DAY + 60, "silence")])
def test_the_delivery_time_decides(delay, output, store, start, resume, pass_time, journal):
    start(ASK)
    pass_time(delay)
    assert store.signal("r", "x", "yes")
    pass_time(DAY)
    assert resume().output == pacc.replay("r", journal=journal).output == output


def test_a_deadline_stays_across_resumes_and_dropped_events(store, start, resume, pass_time):
    start(GATE + ASK)
    for value in (1, 2):
        store.signal("r", "x", value)
    approve(store)
    first = resume()
    assert "event-dropped" in [warning.code for warning in first.warnings]
    assert [entry.kind for entry in store.history("r").entries].count("refused") == 2
    pass_time(DAY / 2)
    assert resume().waiting == first.waiting
    assert store.summary("r").wakes_at == first.waiting[0].wakes_at
    assert not store.summary("r").ready
    store.signal("r", "x", "yes")
    assert resume().output == "yes"


def test_each_event_is_taken_once_across_resumes(store, start, resume):
    start('step all = for n in [1, 2, 3] { step e = wait "x" }\noutput all')
    store.signal("r", "x", "a")
    assert resume().status == "waiting"
    for value in "bcd":
        store.signal("r", "x", value)
    assert resume().output == ["a", "b", "c"]


def test_a_retry_neither_loses_an_event_nor_takes_it_again(store, start, resume):
    attempts = []

    @pacc.tool
    def flaky(text: str) -> str:
        attempts.append(text)
        if len(attempts) == 1:
            raise pacc.ToolError("Not now.", retry=False)
        return text

    start('step a = wait "x" as string\nstep f = flaky(text: a)\nstep b = wait "x"', tools=[flaky])
    store.signal("r", "x", "first")
    assert resume(tools=[flaky]).status == "failed"
    assert [each.reason for each in resume(tools=[flaky], retry_failed=True).waiting] == ["event"]
    assert (attempts, store.due(time.time())) == (["first", "first"], [])
    store.signal("r", "x", "second")
    assert store.due(time.time()) == ["r"]
    assert resume(tools=[flaky]).output == "second"


def test_a_refused_event_leaves_its_id_free_and_a_repeat_is_ignored_for_good(store, start, resume):
    start(ASK)
    with pytest.raises(pacc.UsageError, match="must be `string`"):
        store.signal("r", "x", 5, "d1")
    assert [store.signal("r", "x", value, "d1") for value in ("yes", "no", 5)] == [True, False, False]
    assert resume().output == "yes"
    assert store.signal("r", "x", "yes", "d1") is False
    with pytest.raises(pacc.UsageError, match="has ended as `completed`"):
        store.signal("r", "x", "yes", "d2")


def test_a_wait_takes_no_decision(store, start):
    start(ASK)
    with pytest.raises(pacc.UsageError, match=r"takes no decision\. Send the event with `signal`"):
        approve(store)


def test_an_altered_event_is_damage(store, start, resume, journal):
    start(ASK)
    store.signal("r", "x", "yes")
    query(journal, """UPDATE signals SET value = '"no"'""")
    with pytest.raises(pacc.JournalError, match="a delivered event is altered"):
        resume()


def test_deleting_a_run_deletes_its_events(store, start, journal):
    start(ASK)
    store.signal("r", "x", "yes")
    store.delete("r")
    assert (query(journal, "SELECT * FROM signals"), store.due(time.time())) == ([], [])


def test_waiting_and_sleeping_are_not_running_time(store, start, resume, pass_time):
    start(ASK + '\nstep s = sleep "1d"\n' + GATE, timeout=60)
    for _ in range(2):
        pass_time(DAY + 1)
        waiting = resume().waiting
    assert [each.reason for each in waiting] == ["approval"]
    assert store.history("r").seconds_running() < 60


def test_a_sleep_is_sat_out_for_its_last_minute(start, resume, pass_time):
    (timer,) = start('step s = sleep "1d"\noutput 7').waiting
    pass_time(timer.wakes_at.timestamp() - time.time() - 0.05)
    assert resume().output == 7
    assert time.time() >= timer.wakes_at.timestamp()


def test_a_short_sleep_needs_no_journal(run):
    one = pacc.tool(lambda: 1, name="one")
    assert run('step s = sleep "20ms"\nstep a = one()', tools=[one]).output == 1


def test_only_runs_that_can_go_on_are_due(store, start):
    for run_id in ("quiet", "other-event", "event", "cancel"):
        start('step a = wait "x"', run_id)
    start(GATE, "decided")
    start("step a = 1", "done")
    (timer,) = start(ASK, "timer").waiting
    store.signal("other-event", "y", 1)
    store.signal("event", "x", 1)
    store.request_cancel("cancel", undo=True)
    approve(store, "decided")
    ready = ["event", "cancel", "decided"]
    assert store.due(time.time()) == ready == [run.run_id for run in store.runs()[::-1] if run.ready]
    assert store.next_wake() == pytest.approx(timer.wakes_at.timestamp(), abs=1e-5)
    assert store.due(store.next_wake(), skip={"event"}) == ["cancel", "decided", "timer"]
    assert store.next_wake(after=store.next_wake()) is None


def test_a_run_is_due_once_its_owner_is_gone(store, start, resume, journal):
    seen = []

    @pacc.tool
    def look() -> None:
        seen.append((store.due(time.time()), [run.run_id for run in store.runs(status="running")]))
        with closing(Journal(crash_image(journal))) as crashed:
            seen.append((crashed.due(time.time()), len(crashed.runs(status="interrupted"))))

    start('step a = wait "x"\nstep b = look()', tools=[look])
    store.signal("r", "x", 1)
    resume(tools=[look])
    assert (seen, store.due(time.time())) == ([([], ["r"]), (["r"], 1)], [])


@pytest.mark.parametrize(
    ("plan", "send"),
    [
        (ASK, lambda store: store.signal("r", "x", "yes")),
        (GATE, approve),
        (ASK, lambda store: store.request_cancel("r", undo=False)),
    ],
)
def test_mail_between_the_last_look_and_the_close_wakes_the_run(plan, send, store, start, monkeypatch):
    append_close = RunLog.append_close

    def close_late(log, entry, **options):
        send(store)
        append_close(log, entry, **options)

    monkeypatch.setattr(RunLog, "append_close", close_late)
    assert start(plan).status == "waiting"
    assert store.due(time.time()) == ["r"]


def test_a_change_by_anyone_is_noticed(store, start):
    assert [store.has_changed(), store.has_changed()] == [True, False]
    start(ASK)
    assert [store.has_changed(), store.has_changed()] == [True, False]
    store.signal("r", "x", "yes")
    assert [store.has_changed(), store.has_changed()] == [True, False]


def test_entries_are_read_from_any_point(store, start):
    start(ASK)
    assert store.lengths(["r", "unknown"]) == {"r": 4}
    assert [entry.kind for entry in store.entries_from("r", 2)] == ["question", "closed"]
    assert store.entries_from("r", 4) == store.entries_from("r", 9) == []


def test_runs_are_filtered_and_paged(store, monkeypatch):
    monkeypatch.setattr(listing, "_ROWS_PER_READ", 2)
    rows = [
        ("a", "Überweisung", "t1"),
        ("b", None, None),
        ("c", "100%", "t1"),
        ("d", "x", "T1"),
        ("e", "", "t1"),
    ]
    logs = [store.begin(run_id, title, "{}", scope) for run_id, title, scope in rows]
    for log in logs[1:]:
        log.release(finished=False)

    def ids(**filters):
        return "".join(run.run_id for run in store.runs(**filters))

    assert [ids(), ids(scope="t1"), ids(scope=None), ids(scope="")] == ["edcba", "eca", "b", ""]
    assert [ids(status="running"), ids(status="interrupted"), ids(status="waiting")] == ["a", "edcb", ""]
    assert [ids(search="üBER"), ids(search="%"), ids(search="D"), ids(search="_")] == ["a", "c", "d", ""]
    assert [ids(limit=2, offset=1), ids(scope="t1", offset=2), ids(limit=0)] == ["dc", "a", ""]
    logs[0].release(finished=False)


def test_a_decision_keeps_who_made_it_and_when(store, start, resume, tmp_path):
    start(GATE)
    signed = {"at": 1234.5, "by": "lead 7", "note": 'Two\nlines, "quoted" & ünusual'}
    approve(store, **signed)
    assert [each.attribution for each in store.decisions("r").values()] == [Attribution(**signed)]
    resume()
    write_recording(store.history("r"), path := tmp_path / "r.json")
    for history in (store.history("r"), read_recording(path)):
        assert [each.attribution for each in history.entries if each.attribution] == [Attribution(**signed)]
    recording = json.loads(path.read_text())
    recording["events"][0]["attribution"] = {"at": "noon"}
    path.write_text(json.dumps(recording))
    with pytest.raises(pacc.JournalError, match="damaged"):
        read_recording(path)


@pytest.mark.parametrize(
    ("act", "format"),
    [
        (lambda store: approve(store, "waiting"), 1),
        (lambda store: approve(store, "waiting", at=1.0, by="lead"), 2),
        (lambda store: store.request_cancel("waiting", undo=False), 2),
    ],
)
def test_a_file_of_the_first_format_grows_only_when_it_must(act, format, journal):
    shutil.copy(Path(__file__).parents[1] / "fixtures/release_1/journal.db", journal)
    with closing(Journal(journal)) as store, closing(Journal(journal)) as opened_before:
        due = set(store.due(time.time()))
        assert "interrupted" in due
        assert "waiting" not in due
        act(store)
        assert set(opened_before.due(time.time())) == due | {"waiting"}
        assert opened_before.runs(scope=None) == store.runs()
        assert (store.runs(scope="t1"), store.next_wake()) == ([], None)
    assert query(journal, "PRAGMA user_version") == [(format,)]


def test_samples_stay_within_their_scope(store, start):
    shaped = pacc.tool(lambda key: {key: 1}, name="shaped", effect="read")
    for scope in ("t1", "t2", None):
        start(f'step a = shaped(key: "{scope}")', str(scope), [shaped], scope=scope)
    for scope in ("t1", None):
        (sample,) = store.plans.samples(lambda name: True, scope)["shaped"]
        assert sample.value == {str(scope): 1}


def test_a_wait_that_times_out_fails_the_run(start, resume, pass_time):
    start('step a = wait "x" within "1d"')
    pass_time(DAY + 1)
    assert codes(resume()) == ["timed-out"]


def test_no_run_of_a_scope_is_suggested_for_a_wrong_id(store):
    store.begin("order-17", None, "{}", "t1").release(finished=False)
    with pytest.raises(pacc.UsageError, match=r"There is no run `order-18` in \S+$"):
        store.summary("order-18")
