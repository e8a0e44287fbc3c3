"""`once` among real processes, some of them killed, and `rate` among threads. The ledger is the bank's own record."""

import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pacc
from support.durability import PACC, PATIENCE, events, finished, lines, query, started, wait_until

ORDERS = 24
TOOLS = """
import os, time
from pacc import tool

@tool(effect="write", key=["order"], once=True)
def refund(order: int) -> str:
    time.sleep(0.003)
    with open("ledger", "a") as ledger:
        ledger.write(f"{order}/{os.getpid()}\\n")
    while os.path.exists("hang"):
        time.sleep(0.01)
    time.sleep(0.003)
    return f"{order}/{os.getpid()}"
"""


def prepare(folder, orders):
    (folder / "bank.py").write_text(TOOLS)
    loop = f"step all = for order in {list(range(orders))} concurrency 3 {{ step r = refund(order: order) }}"
    (folder / "refunds.plan").write_text(loop)
    return folder / "ledger", folder / ".pacc/runs.db"


def run(run_id):
    return [*PACC, "run", "refunds.plan", "--tools", "bank.py", "--run-id", run_id, "--quiet"]


def resume(run_id):
    return [*PACC, "resume", run_id, "--quiet"]


def test_processes_share_one_write_for_each_key(tmp_path):
    ledger, journal = prepare(tmp_path, ORDERS)
    with ExitStack() as stack:
        for process in [stack.enter_context(started(run(name), tmp_path)) for name in "abcd"]:
            _, errors = process.communicate(timeout=PATIENCE)
            assert process.returncode == 0, errors
    made = sorted(lines(ledger), key=lambda line: int(line.split("/")[0]))
    assert len(made) == ORDERS
    assert [pacc.replay(name, journal=journal).output for name in "abcd"] == [made] * 4


def test_a_twin_asks_a_person_once_the_writer_is_killed(tmp_path):
    ledger, journal = prepare(tmp_path, 1)
    (tmp_path / "hang").touch()
    with started(run("a"), tmp_path) as writer:
        wait_until(lambda: lines(ledger))
        with started(run("b"), tmp_path) as twin:
            wait_until(lambda: len(query(journal, "SELECT id FROM runs")) == 2)
            time.sleep(0.3)
            assert twin.poll() is None
            writer.kill()
            twin.communicate(timeout=PATIENCE)
    (question,) = pacc.replay("b", journal=journal).waiting
    assert (twin.returncode, question.reason) == (3, "repeat")
    pacc.resolve("b", question.call, result=lines(ledger)[0], journal=journal)
    for name in "ba":
        assert finished(resume(name), tmp_path).returncode == 0
        assert pacc.replay(name, journal=journal).output == lines(ledger)


def test_no_key_is_written_twice_under_fire(tmp_path):
    """A person settles each question from the ledger, while no process runs."""
    ledger, journal = prepare(tmp_path, ORDERS)
    chance, kills, unfinished, begun = random.Random(0), 0, list("abc"), set()
    while unfinished:
        target = len(lines(ledger)) + chance.randint(1, 14)
        with ExitStack() as stack:
            commands = (resume(name) if name in begun else run(name) for name in unfinished)
            processes = [stack.enter_context(started(command, tmp_path)) for command in commands]
            wait_until(lambda: len(lines(ledger)) >= target or None not in [p.poll() for p in processes])  # noqa: B023
            for process in chance.sample(processes, len(processes)):
                time.sleep(chance.uniform(0, 0.01))
                process.kill()
                _, errors = process.communicate(timeout=PATIENCE)
                assert process.returncode in (0, 3, -signal.SIGKILL), errors
                kills += process.returncode == -signal.SIGKILL
        begun = {summary.run_id for summary in pacc.runs(journal=journal)}
        done = {summary.run_id for summary in pacc.runs(journal=journal) if summary.status == "completed"}
        unfinished = [name for name in unfinished if name not in done]
        for name in begun - done:
            settle(name, lines(ledger), journal)
    assert kills
    assert Counter(line.split("/")[0] for line in lines(ledger)) == Counter(map(str, range(ORDERS)))
    for name in "abc":
        assert sorted(pacc.replay(name, journal=journal).output) == sorted(lines(ledger))


def settle(run_id, entries, journal):
    made = {int(entry.split("/")[0]): entry for entry in entries}
    for question in pacc.replay(run_id, journal=journal).waiting:
        order = question.args["order"]
        decision = {"result": made[order]} if order in made else {"retry": True}
        try:
            pacc.resolve(run_id, question.call, journal=journal, **decision)
        except pacc.UsageError as error:
            # The process that should have acted on the decision was killed first.
            assert "decided already" in str(error)


def test_a_rate_holds_across_threads_and_outside_the_timeout(tmp_path):
    starts = []

    @pacc.tool(effect="write", rate="4/500ms", timeout=0.4)
    async def paced(n: int) -> None:
        starts.append(time.monotonic())

    plan = "step all = for n in [1, 2, 3, 4] concurrency 4 { step p = paced(n: n) }"
    with ThreadPoolExecutor() as threads:
        results = threads.map(lambda _: pacc.run(plan, tools=[paced], journal=tmp_path / "runs.db"), range(3))
        assert [result.status for result in results] == ["completed"] * 3
    # The tool reads the clock a moment after the rate does.
    assert min(later - earlier for earlier, later in zip(starts, starts[4:], strict=False)) > 0.4


def test_a_write_that_waits_for_its_turn_is_not_in_doubt(tmp_path):
    slow = pacc.tool(lambda n: n, name="hourly", effect="write", rate="1/h")
    journal = tmp_path / "runs.db"
    result = pacc.run(
        "step a = hourly(n: 1)\nstep b = hourly(n: 2)", tools=[slow], journal=journal, timeout=0.5
    )
    assert [error.code for error in result.errors] == ["budget"]
    assert ("intent", "b") not in events(journal)
