import os
import signal
import subprocess
from contextlib import suppress
from datetime import timedelta

import pytest

import pacc
from pacc import RegexGuardrail, UsageError, tool
from support.durability import PACC, Script, crash_image, lines, outcome, started, wait_until

PLAN = "step a = pay(amount: 1) step b = pay(amount: a + 1)"


@pytest.fixture
def asking(pay):
    return pay.with_options(approval=True)


def test_a_run_outlives_its_plan_file(tmp_path, journal, asking, paid):
    plan = tmp_path / "p.plan"
    plan.write_text("input n: integer step a = pay(amount: n)")
    (waiting,) = pacc.run(plan, tools=[asking], inputs={"n": 4}, journal=journal, run_id="r").waiting
    plan.write_text("step a = pay(amount: 1000)")
    pacc.approve("r", waiting.call, journal=journal)
    assert pacc.resume("r", tools=[asking], journal=journal).output == 4
    assert paid == [4]


def test_a_finished_run_needs_no_tools_and_calls_nothing(journal, pay, paid):
    first = pacc.run(PLAN, tools=[pay], journal=journal, run_id="r")
    assert outcome(pacc.resume("r", journal=journal)) == outcome(first)
    with pytest.raises(UsageError, match="already a run `r`"):
        pacc.run(PLAN, tools=[pay], journal=journal, run_id="r")
    assert paid == [1, 2]


def test_what_was_approved_is_not_generated_again(journal, asking, paid):
    options = {"tools": [asking], "journal": journal, "model": Script({"amount": 5}, {"amount": 5000})}
    (waiting,) = pacc.run('step a = pay() generate "How much?"', run_id="r", **options).waiting
    pacc.approve("r", waiting.call, journal=journal)
    pacc.resume("r", **options)
    assert (waiting.args, paid) == ({"amount": 5}, [5])


@pytest.mark.parametrize(
    "change, named",
    [
        ({"effect": "read"}, "effect"),
        ({"output_schema": {"type": "string"}}, "the result"),
        ({"guardrails": [RegexGuardrail("x")]}, "guardrail"),
        ({"name": "other"}, "is not loaded"),
    ],
)
def test_a_changed_tool_is_refused(journal, asking, paid, change, named):
    (waiting,) = pacc.run(PLAN, tools=[asking], journal=journal, run_id="r").waiting
    pacc.approve("r", waiting.call, journal=journal)
    with pytest.raises(UsageError, match=named):
        pacc.resume("r", tools=[asking.with_options(**change)], journal=journal)
    assert paid == []
    pacc.resume("r", tools=[asking.with_options(description="Reworded.")], journal=journal)
    assert paid == [1]


def test_a_run_has_one_owner_within_a_process_too(journal):
    @tool
    def meddle() -> str:
        for attempt in (pacc.resume, pacc.delete_runs):
            with pytest.raises(UsageError, match="still running"):
                attempt("r", journal=journal)
        return pacc.runs(journal=journal)[0].status

    assert pacc.run("step m = meddle()", tools=[meddle], journal=journal, run_id="r").output == "running"


def test_an_owner_that_lost_its_lock_starts_no_more_writes(journal, pay, paid):
    @tool
    def tidy() -> None:
        (journal.parent / "runs.db-locks/1").unlink()
        pacc.resume("r", tools=[tidy, pay], journal=journal)

    with pytest.raises(pacc.JournalError, match="taken over"):
        pacc.run("step t = tidy() step p = pay(amount: 1)", tools=[tidy, pay], journal=journal, run_id="r")
    assert paid == []


LEAVES_CHILDREN = """
import os, pathlib, subprocess, time
from pacc import tool

@tool(idempotent=True)
def serve() -> str:
    if os.path.exists("children"):
        return "again"
    spawned = subprocess.Popen(["sleep", "120"], close_fds=False).pid
    if not (forked := os.fork()):
        time.sleep(120)
        os._exit(0)
    pathlib.Path("children").write_text(f"{spawned}\\n{forked}\\n")
    time.sleep(120)
"""


def test_ownership_ends_with_its_process_whatever_children_it_leaves(cli):
    cli.write("serving.py", LEAVES_CHILDREN)
    command = [
        *PACC,
        "run",
        cli.write("p.plan", "step s = serve()"),
        "--tools",
        "serving.py",
        "--run-id",
        "r",
    ]
    with started(command, cli.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as owner:
        try:
            wait_until(lambda: len(lines(cli.folder / "children")) == 2)
            refused = cli("resume", "r")
            assert (refused.status, "still running" in refused.err) == (2, True)
            owner.kill()
            owner.wait()
            assert cli.json("runs")["runs"][0]["status"] == "interrupted"
            assert cli.json("resume", "r")["output"] == "again"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(owner.pid, signal.SIGKILL)


def test_a_write_that_crashes_again_is_asked_about_again(journal):
    journals = [journal]

    @tool
    def pay() -> None:
        journals.append(crash_image(journals[-1], f"{len(journals)}.db"))

    pacc.run("step a = pay()", tools=[pay], journal=journal, run_id="r")
    (first,) = pacc.resume("r", tools=[pay], journal=journals[1]).waiting
    pacc.resolve("r", first.call, retry=True, journal=journals[1])
    pacc.resume("r", tools=[pay], journal=journals[1])
    (second,) = pacc.resume("r", tools=[pay], journal=journals[2]).waiting
    assert (second.reason, len(journals)) == ("unknown-outcome", 3)
    assert second.call != first.call


def test_old_runs_are_deleted_only_when_finished_or_named(journal, pay, asking):
    secret = tool(lambda: "a-secret-" * 200, name="secret")
    pacc.run("step s = secret()", tools=[secret], journal=journal, run_id="done")
    pacc.run(PLAN, tools=[asking], journal=journal, run_id="waits")
    assert [(each.run_id, each.status) for each in pacc.runs(journal=journal)] == [
        ("waits", "waiting"),
        ("done", "completed"),
    ]
    assert pacc.delete_runs(older_than=timedelta(days=1), journal=journal) == []
    with pytest.raises(UsageError, match="no run `nope`"):
        pacc.delete_runs("done", "nope", journal=journal)
    assert pacc.delete_runs(older_than=timedelta(0), journal=journal) == ["done"]
    assert b"a-secret-" not in journal.read_bytes()
    assert pacc.delete_runs("waits", journal=journal) == ["waits"]
    assert pacc.run(PLAN, tools=[pay], journal=journal, run_id="waits").output == 2
    assert list((journal.parent / "runs.db-locks").iterdir()) == []
