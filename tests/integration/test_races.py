"""Processes that share one journal."""

import json
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack

import pytest

import pacc
from support.durability import PATIENCE, lines, query, started, wait_until

PAYMENTS = 25
TOOLS = """
import os, time
from pacc import ToolContext, tool

@tool
def pay(n: int, context: ToolContext) -> int:
    with open("ledger", "a") as ledger:
        ledger.write(f"{context.run_id} {n}\\n")
    return n

@tool(effect="read")
def hold() -> None:
    while not os.path.exists("released"):
        time.sleep(0.005)

@tool(approval=True)
def sign() -> None: ...
"""
PAYING = f"step all = for n in {list(range(PAYMENTS))} {{ step p = pay(n: n) }} step h = hold()"
# Each process loads its code first, so that they all reach the journal together.
RACER = """
import sys
import pacc.cli.runs, pacc.cli.run
from pacc.cli import main
print(file=sys.stderr, flush=True)
sys.stdin.read()
main()
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "bank.py").write_text(TOOLS)
    (tmp_path / "paying.plan").write_text(PAYING)
    return tmp_path


def race(folder, commands, losers):
    """No run can end until `losers` processes have. Returns each one's exit status and answer."""
    with ExitStack() as stack:
        racers = [
            stack.enter_context(
                started([sys.executable, "-c", RACER, *command, "--json"], folder, stdin=subprocess.PIPE)
            )
            for command in commands
        ]
        for racer in racers:
            racer.stderr.readline()
        for racer in racers:
            racer.stdin.close()
        wait_until(lambda: sum(racer.poll() is not None for racer in racers) >= losers)
        (folder / "released").touch()
        return [(racer.wait(PATIENCE), json.loads(racer.stdout.read())) for racer in racers]


def new_run(run_id):
    return ["run", "paying.plan", "--tools", "bank.py", "--quiet", "--run-id", run_id]


def wait_for_signature(folder, run_id):
    journal = folder / ".pacc/runs.db"
    pacc.run(f"step s = sign() {PAYING}", tools=[folder / "bank.py"], journal=journal, run_id=run_id)
    return journal


def assert_each_paid_once(folder, run_ids):
    journal = folder / ".pacc/runs.db"
    assert Counter(lines(folder / "ledger")) == {f"{run} {n}": 1 for run in run_ids for n in range(PAYMENTS)}
    assert {run.run_id: run.status for run in pacc.runs(journal=journal)} == dict.fromkeys(
        run_ids, "completed"
    )
    assert query(journal, "PRAGMA integrity_check") == [("ok",)]


def test_eight_processes_create_one_journal_and_two_claim_one_id(folder):
    ended = race(folder, map(new_run, "abcdefgg"), losers=1)
    assert sorted(status for status, _ in ended) == [0] * 7 + [2], ended
    assert "already a run `g`" in max(ended, key=lambda each: each[0])[1]["errors"][0]["message"]
    assert_each_paid_once(folder, "abcdefg")


def test_two_of_eight_processes_resume_the_same_run(folder):
    pacc.approve("g", "s:approval", journal=wait_for_signature(folder, "g"))
    ended = race(folder, [*map(new_run, "abcdef"), ["resume", "g"], ["resume", "g"]], losers=1)
    assert sorted(status for status, _ in ended) == [0] * 7 + [2], ended
    assert "still running" in max(ended, key=lambda each: each[0])[1]["errors"][0]["message"]
    assert_each_paid_once(folder, "abcdefg")


def test_one_of_many_decisions_stands(folder):
    journal = wait_for_signature(folder, "r")
    ended = race(folder, [[verb, "r", "s:approval"] for verb in ["approve", "deny"] * 2], losers=4)
    (winner,) = (answer["decision"] for status, answer in ended if status == 0)
    assert query(journal, "SELECT kind FROM decisions") == [(winner,)]
