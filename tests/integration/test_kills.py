"""Refunds under repeated SIGKILL. The ledger is the bank's own record, which the run cannot see."""

import random
import signal
import time
from collections import Counter

import pacc
from support.durability import PACC, PATIENCE, lines, started, wait_until

TICKETS = 200
TOOLS = f"""
import os, time
from pacc import ToolContext, tool

def enter(line):
    ledger = os.open("ledger", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(ledger, f"{{line}}\\n".encode())
    os.close(ledger)

@tool(effect="read")
def tickets() -> list[int]:
    return list(range({TICKETS}))

@tool(effect="read")
async def amount_of(ticket: int) -> int:
    return ticket * 3

@tool
def refund(ticket: int, amount: int, context: ToolContext) -> int:
    time.sleep(0.004)
    enter(f"{{ticket}} {{amount}} {{context.idempotency_key}}")
    time.sleep(0.004)
    return amount

keyed_refund = refund.with_options(name="keyed_refund", idempotent=True)
"""
PLAN = """
step open = tickets()
step refunded = for ticket in open concurrency 3 {{
  step amount = amount_of(ticket: ticket)
  step paid = {refund}(ticket: ticket, amount: amount)
}}
"""


def refund_under_fire(folder, refund, seed):
    """Kill each process at a random moment, and settle doubts from the ledger, until one completes the run."""
    chance, ledger, journal = random.Random(seed), folder / "ledger", folder / ".pacc/runs.db"
    (folder / "bank.py").write_text(TOOLS)
    (folder / "refunds.plan").write_text(PLAN.format(refund=refund))
    kills = doubts = 0
    command = ["run", "refunds.plan", "--tools", "bank.py", "--run-id", "r"]
    while True:
        target = len(lines(ledger)) + chance.randint(0 if kills else 1, 32)
        with started([*PACC, *command, "--quiet"], folder) as process:
            wait_until(lambda: process.poll() is not None or len(lines(ledger)) >= target)  # noqa: B023
            time.sleep(chance.uniform(0, 0.01))
            process.kill()
            _, errors = process.communicate(timeout=PATIENCE)
        assert process.returncode in (0, 3, -signal.SIGKILL), errors
        kills += process.returncode == -signal.SIGKILL
        command = ["resume", "r"]
        result = pacc.replay("r", journal=journal)
        if result.status == "completed":
            return result, kills, doubts
        doubts += settle(result.waiting, lines(ledger), journal)


def settle(waiting, entries, journal):
    paid, settled = {int(entry.split()[0]) for entry in entries}, 0
    for call in waiting:
        assert call.reason == "unknown-outcome"
        decision = {"result": call.args["amount"]} if call.args["ticket"] in paid else {"retry": True}
        try:
            pacc.resolve("r", call.call, journal=journal, **decision)
            settled += 1
        except pacc.UsageError as error:
            # The process that should have acted on the decision was killed first.
            assert "decided already" in str(error)
    return settled


def test_no_refund_is_lost_or_repeated(tmp_path):
    result, kills, doubts = refund_under_fire(tmp_path, "refund", seed=1)
    entries = Counter(tuple(map(int, entry.split()[:2])) for entry in lines(tmp_path / "ledger"))
    assert entries == {(ticket, ticket * 3): 1 for ticket in range(TICKETS)}
    assert result.output == [ticket * 3 for ticket in range(TICKETS)]
    assert kills >= 3 and doubts >= 1


def test_idempotent_refunds_need_no_person_and_keep_their_keys(tmp_path):
    result, kills, doubts = refund_under_fire(tmp_path, "keyed_refund", seed=3)
    entries = {tuple(entry.split()) for entry in lines(tmp_path / "ledger")}
    assert len(entries) == len({ticket for ticket, _, _ in entries}) == TICKETS
    assert len({key for _, _, key in entries}) == TICKETS
    assert (len(result.output), doubts) == (TICKETS, 0)
    assert kills >= 3
