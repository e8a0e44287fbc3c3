"""Events and cancel requests from one process race with a run's owner in another."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager

import pytest

import pacc
from pacc_runtime.journal.journal import Journal
from support.durability import PATIENCE, lines, query, started, wait_until

RUNS = [f"r{number}" for number in range(24)]
OWNER = """
import asyncio, os, sys
import pacc

@pacc.tool
async def book(n: int, context: pacc.ToolContext) -> int:
    with open("ledger", "a") as ledger:
        ledger.write(f"{context.run_id} {n}\\n")
    return n

@pacc.tool(effect="pure")
async def hold() -> None:
    while not os.path.exists("released"):
        await asyncio.sleep(0.02)

TOOLS = [book, hold]

async def main(plan, manner, *run_ids):
    runs = [pacc.run_async(plan, tools=TOOLS, journal="j.db", run_id=each) for each in run_ids]
    if manner == "together":
        await asyncio.gather(*runs)
    else:
        for run in runs:
            await run

if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
"""
SENDER = """
import sys
import pacc
send = pacc.signal
print(flush=True)
sys.stdin.read()
print(*(n for n in range(20) if send("r", "x", n, id=f"delivery-{n}", journal="j.db")))
"""


@pytest.fixture
def store(tmp_path):
    with closing(Journal(tmp_path / "j.db", create=True)) as opened:
        yield opened


@contextmanager
def owning(folder, plan, manner, run_ids, *, ends=True):
    (folder / "owner.py").write_text(OWNER)
    with started([sys.executable, "owner.py", plan, manner, *run_ids], folder) as process:
        yield process
        if ends:
            _, errors = process.communicate(timeout=PATIENCE)
            assert (process.returncode, errors) == (0, "")


def as_they_begin(store):
    """Each run's id, a random moment after it has begun."""
    chance = random.Random(17)
    for run_id in RUNS:
        wait_until(lambda: store.lengths([run_id]))  # noqa: B023
        time.sleep(chance.random() * 0.008)
        yield run_id


def test_an_event_is_taken_exactly_if_it_was_delivered_by_the_deadline(tmp_path, store):
    # `hold` keeps the owner alive, so that it times the wait out itself.
    plan = 'step a = try wait "x" within "1s"\nstep h = hold()\noutput a.ok'
    with owning(tmp_path, plan, "together", RUNS):
        wait_until(lambda: len(store.lengths(RUNS)) == len(RUNS))
        wait_until(lambda: all(store.history(run_id).asked_times() for run_id in RUNS))
        deadlines = {run_id: min(store.history(run_id).asked_times().values()) + 1 for run_id in RUNS}
        for index, run_id in enumerate(sorted(RUNS, key=deadlines.get)):
            time.sleep(max(0, deadlines[run_id] + (index - 16) * 0.003 - time.time()))
            store.signal(run_id, "x", index)
        (tmp_path / "released").touch()
    for run_id, at in query(store.database.path, "SELECT runs.id, at FROM signals JOIN runs USING (run)"):
        result = pacc.resume(run_id, tools=[], journal=store.database.path)
        assert result.output == (at <= deadlines[run_id])


def test_no_event_is_lost_as_its_run_parks(tmp_path, store):
    with owning(tmp_path, 'step a = wait "x"', "in turn", RUNS):
        for run_id in as_they_begin(store):
            store.signal(run_id, "x", run_id)
    completed = [run.run_id for run in store.runs(status="completed")]
    assert sorted(completed + store.due(time.time())) == sorted(RUNS)
    assert [pacc.resume(run_id, journal=store.database.path).output for run_id in RUNS] == RUNS


def test_a_cancel_request_is_either_refused_or_undoes_every_write(tmp_path, store):
    plan = "step all = for n in [1, 2, 3] { step b = book(n: n) undo book(n: -n) }"
    accepted = set()
    with owning(tmp_path, plan, "in turn", RUNS):
        for run_id in as_they_begin(store):
            try:
                store.request_cancel(run_id, undo=True)
            except pacc.UsageError:
                continue
            accepted.add(run_id)
    ledger = [line.split() for line in lines(tmp_path / "ledger")]
    for run in store.runs():
        written = [int(n) for run_id, n in ledger if run_id == run.run_id]
        if run.run_id in accepted:
            made = [1, 2, 3][: len(written) // 2]
            assert (run.status, written) == ("cancelled", made + [-n for n in reversed(made)])
        else:
            assert (run.status, written) == ("completed", [1, 2, 3])


def test_each_id_is_delivered_by_one_of_the_processes_that_send_it(tmp_path, store):
    plan = f'step all = for n in {list(range(20))} {{ step a = wait "x" }}'
    pacc.run(plan, journal=store.database.path, run_id="r")
    with ExitStack() as stack:
        command = [sys.executable, "-c", SENDER]
        senders = [stack.enter_context(started(command, tmp_path, stdin=subprocess.PIPE)) for _ in range(3)]
        for sender in senders:
            sender.stdout.readline()
        for sender in senders:
            sender.stdin.close()
        delivered = [int(n) for sender in senders for n in sender.stdout.read().split()]
    assert sorted(delivered) == pacc.resume("r", journal=store.database.path).output == list(range(20))


def test_a_killed_sleeper_is_due_and_keeps_its_deadline(tmp_path, store):
    with owning(tmp_path, 'step s = sleep "59s"', "in turn", ["r"], ends=False) as owner:
        wait_until(lambda: store.lengths(["r"]).get("r") == 3)
        deadlines = store.history("r").wake_times()
        assert store.due(time.time()) == []
        os.kill(owner.pid, signal.SIGKILL)
        owner.wait(PATIENCE)
    assert (store.due(time.time()), store.history("r").wake_times()) == (["r"], deadlines)
    pacc.cancel("r", journal=store.database.path)
    assert store.summary("r").status == "cancelled"


def test_a_sleep_uses_none_of_the_time_limit(store):
    one = pacc.tool(lambda: 1, name="one")
    plan = 'step s = sleep "1500ms"\nstep a = one()'
    assert pacc.run(plan, tools=[one], timeout=1.4, journal=store.database.path, run_id="r").output == 1
    assert store.history("r").seconds_running() < 1.4
