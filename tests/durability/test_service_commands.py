"""What a service does to a stored run, and what the commands say of it."""

import io
import logging
import shlex
import sys
from datetime import UTC, datetime, timedelta

import pytest

import pacc
from pacc.engine.runs import load_record
from pacc.telemetry import log_events
from pacc.views.progress import Progress
from pacc.views.report.content import content_of

TOOLS = """
from pacc import ToolContext, tool

@tool
def book(kind: str) -> str:
    return kind

@tool
def unbook(id: str) -> None:
    print("gave back", id)

@tool(approval=True, editable=["cents"])
def refund(order: int, cents: int, context: ToolContext) -> list:
    return [order, cents, dict(context.values)]
"""
STAY = 'step a = book(kind: "car") undo unbook(id: a)\nstep w = wait "guest" as {ok: boolean} within "3d"'
REFUND = "step r = refund(order: 1, cents: 900)"


@pytest.fixture
def start(cli):
    def start(plan, *flags, run_id="r"):
        tools = cli.write("desk.py", TOOLS)
        return cli("run", cli.write("p.plan", plan), "--tools", tools, "--run-id", run_id, *flags)

    return start


@pytest.mark.parametrize("name", ["guest", "a guest's $reply", "--json"])
def test_a_waiting_run_prints_a_command_that_works(cli, start, name):
    done = start(f'step w = wait "{name}" as {{ok: boolean}} within "3d"', "--journal", "my runs.db")
    assert done.status == 3 and "{ok: boolean}" in done.err and "Its time is up at" in done.err
    (line,) = (line for line in done.err.splitlines() if "pacc signal" in line)
    _, *words, placeholder = shlex.split(line)
    assert (placeholder, cli(*words, '{"ok": true}').status) == ("JSON", 0)
    assert cli.json("resume", "r", "--journal", "my runs.db")["output"] == {"ok": True}


def test_show_lists_the_events_that_no_step_has_taken(cli, start):
    start(STAY)
    assert "EVENT NOT TAKEN" not in cli("show", "r").out
    cli("signal", "r", "gest", "7")
    cli("signal", "r", "guest", '{"ok": true}')
    cli("resume", "r")
    assert [(each["name"], each["value"]) for each in cli.json("show", "r")["kept_events"]] == [("gest", 7)]
    assert cli("show", "r").out.split("EVENT NOT TAKEN")[1].splitlines()[1].startswith("gest ")


def test_signal_says_what_became_of_the_event(cli, start, monkeypatch):
    start(STAY)
    assert "is kept. Did you mean `guest`?" in cli("signal", "r", "gest").err
    assert "not empty" in cli("signal", "r", "").err
    assert "takes JSON" in cli("signal", "r", "guest", "yes").err
    assert "does not fit" in cli("signal", "r", "guest", '{"ok": 1}', "--id", "d1").err
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO('{"ok": true}\r\n'.encode("utf-16"))))
    assert "pacc resume r" in cli("signal", "r", "guest", "-", "--id", "d1").err
    assert cli.json("resume", "r")["output"] == {"ok": True}
    assert cli.json("signal", "r", "guest", "--id", "d1")["delivered"] is False
    assert "has ended" in cli("signal", "r", "guest").err


def test_every_view_has_the_same_wake_time(cli, start):
    assert "Continue it then with" in start('step s = sleep "3d"').err
    (listed,) = cli.json("runs")["runs"]
    times = {cli.json(verb, "r")["waiting"][0]["wakes_at"] for verb in ("show", "replay", "resume")}
    assert times == {listed["wakes_at"]}
    left = datetime.fromisoformat(listed["wakes_at"]) - datetime.now(UTC)
    assert timedelta(days=2, hours=23) < left <= timedelta(days=3)
    assert "WAKES" in cli("runs").out


def test_a_wait_is_no_call_to_decide(cli, start):
    start(f'{REFUND}\nstep w after none = wait "go"')
    assert cli("approve", "r", "w").status == 2
    assert cli.json("approve", "r")["calls"] == ["r:approval"]
    assert cli.json("deny", "r", "--all")["calls"] == []


@pytest.mark.parametrize(("plan", "flags"), [(STAY, []), (REFUND, ["--undo"])])
def test_with_nothing_to_undo_a_run_is_cancelled_at_once(cli, start, plan, flags):
    start(plan)
    (cli.folder / "desk.py").unlink()
    assert cli("cancel", "r", *flags).err == "Cancelled r.\n"
    assert [run["status"] for run in cli.json("runs")["runs"]] == ["cancelled"]
    for verb in ("resume", "replay"):
        done = cli(verb, "r")
        assert done.status == 130 and "was cancelled" in done.err and "Continue" not in done.err
    assert cli("approve", "r").status == cli("signal", "r", "guest").status == 2
    assert cli.json("delete", "--older-than", "0s")["deleted"] == ["r"]


def test_no_step_of_a_cancelled_run_is_shown_as_waiting(cli, start):
    start('step guest = wait "guest"')
    assert ["guest", "waiting"] in map(str.split, cli("show", "r").out.splitlines())
    cli("cancel", "r")
    assert ["guest", "given", "up"] in map(str.split, cli("show", "r").out.splitlines())


def test_the_next_resume_undoes_a_cancelled_run(cli, start):
    start(STAY)
    assert "waits for: pacc resume r" in cli("cancel", "r", "--undo").err
    shown = cli("show", "r").out
    assert "told to cancel" in shown and "pacc signal" not in shown
    done = cli("resume", "r")
    assert "gave back car" in done.out and "was cancelled" in done.err
    assert all(text in cli("show", "r").out for text in ("unbook (undo)", "given up"))
    assert "gave back" not in cli("resume", "r").out


def test_a_run_that_has_ended_is_not_cancelled(cli, start):
    start('step a = book(kind: "car") undo unbook(id: a)')
    assert "has ended" in cli("cancel", "r", "--undo").err
    assert cli.json("resume", "r")["output"] == "car"


def test_a_decision_is_shown_the_same_before_and_after_the_run_takes_it(cli, start):
    done = start(REFUND, "--value", "user=7", "--value", "roles:=[1]", "--scope", "t1")
    assert "--args JSON" in done.err
    cli("approve", "r", "--args", '{"cents": 300}', "--by", "dana", "--note", "A third is fair.")
    before = cli.json("show", "r")["calls"][0]["decision"]
    assert cli.json("resume", "r")["output"] == [1, 300, {"user": "7", "roles": [1]}]
    assert cli.json("show", "r")["calls"][0]["decision"] == before
    assert before | {"at": None} == {
        "verb": "approved",
        "by": "dana",
        "note": "A third is fair.",
        "args": {"cents": 300},
        "at": None,
    }
    assert all(text in cli("show", "r").out for text in ("dana", "A third is fair.", "Scope: t1"))
    record = load_record("r", ".pacc/runs.db")
    (reported,) = content_of(record)["decisions"]
    assert all(reported[key] == before[key] for key in ("by", "note", "at"))


def test_a_note_stays_out_of_the_steps_error(cli, start):
    start(REFUND)
    cli("deny", "r", "--reason", "Too much.", "--note", "Looks like fraud.")
    (error,) = cli.json("resume", "r")["errors"]
    assert "Too much." in error["message"] and "fraud" not in error["message"]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--args", '{"order": 2}'], "Only `cents` can"),
        (["--args", '{"cents": "many"}'], "do not fit `refund`"),
        (["--args", "[300]"], "`--args` must be a mapping"),
        (["--args", "null"], "`--args` must be a mapping"),
        (["--args", "cents=300"], "takes JSON"),
        (["--by", ""], "`--by` must be one line"),
    ],
)
def test_a_bad_approval_leaves_the_call_waiting(cli, start, flags, complaint):
    start(REFUND)
    assert complaint in cli("approve", "r", *flags).err
    assert [each["call"] for each in cli.json("show", "r")["waiting"]] == ["r:approval"]


def test_tools_lists_what_holds_across_runs(cli):
    options = 'approval=True, editable=["n"], key=["id"], once="1d", rate="5/s"'
    source = f"from pacc import tool\n@tool({options})\ndef pay(id: int, n: int) -> int: ..."
    listing = cli("tools", "--tools", cli.write("paying.py", source)).out
    assert "editable: n, once for a key in 86,400 s, at most 5 in 1 s" in listing


def test_runs_are_filtered(cli, journal):
    for run_id, scope in (("a", "t1"), ("b", "t2"), ("c", None), ("d", "t1")):
        plan = 'step w = wait "x"' if run_id == "d" else "step v = 1"
        pacc.run(plan, tools=[], journal=journal, run_id=run_id, scope=scope)

    def listed(**filters):
        return "".join(run.run_id for run in pacc.runs(journal=journal, **filters))

    assert [listed(), listed(scope="t1"), listed(scope=None), listed(scope="t3")] == ["dcba", "da", "c", ""]
    assert [listed(status="waiting"), listed(limit=2, offset=1), listed(search="B")] == ["d", "cb", "b"]
    with pytest.raises(pacc.RunNotFound):
        pacc.signal("e", "x", journal=journal)
    found = cli.json("runs", "--journal", journal, "--scope", "t1", "--status", "completed")["runs"]
    assert [(run["run_id"], run["scope"]) for run in found] == [("a", "t1")]


@pytest.mark.parametrize(
    "options",
    [{"scope": ""}, {"scope": 7}, {"values": ["u"]}, {"values": {1: 2}}, {"values": {"db": object()}}],
)
def test_bad_values_and_scopes_are_refused_before_anything_is_stored(journal, options):
    with pytest.raises(pacc.UsageError, match=r"scope|values"):
        pacc.run("step v = 1", tools=[], journal=journal, **options)
    assert not journal.exists()


def test_what_a_run_cannot_keep_is_refused_before_it_starts(pay, paid):
    once = pay.with_options(key=["amount"], once=True)
    for step, tool, options, code in [
        ('wait "x" within "1s"', pay, {}, "no-journal"),
        ('try sleep "61s"', pay, {}, "no-journal"),
        ("1", once, {}, "no-journal"),
        ("1", once, {"engine": pacc.Temporal()}, "unsupported"),
    ]:
        with pytest.raises(pacc.PlanError) as refusal:
            pacc.run(f"step p = pay(amount: 1)\nstep s = {step}", tools=[tool], **options)
        assert ([each.code for each in refusal.value.diagnostics], paid) == ([code], [])


def test_progress_forgets_a_wait_that_is_over_and_logs_leave_values_out(journal, caplog):
    progress, log = Progress(), log_events(values=True)
    plan = 'step l = for x in [1] { step a = try sleep "1ms" }\nstep b = sleep "1ms"\nstep c = sleep "1d"'
    with caplog.at_level(logging.DEBUG, "pacc"):
        pacc.run(
            plan,
            tools=[],
            journal=journal,
            values={"user": "u-81"},
            on_event=lambda event: (progress.apply(event), log(event)),
        )
    assert list(progress.waiting) == ["c"]
    assert "reason=timer wakes_at=" in caplog.text and "u-81" not in caplog.text
