"""The job that every side does, and the trouble that it meets: refund five orders in turn, then report by mail.

Each side wraps these functions as its own tools. They keep their state in the working directory, which outlives a kill.
Nothing here takes an idempotency key or notices a repeat, so the log shows exactly what a side did.
"""

import os
import signal
from pathlib import Path

ORDERS = [1, 2, 3, 4, 5]
TROUBLED_ORDER = 4
ADDRESS = "accounts@example.com"
MISTYPED_ADDRESS = "acounts@example.com"
WRITES = Path("writes.log")
KILLED = Path("killed")
QUESTIONS = Path("questions.log")

SCENARIOS = {
    "none": "Nothing goes wrong",
    "resend": "The mail fails, and the corrected script is sent",
    "crash": "A kill between two refunds",
    "crash-in-write": "A kill after a refund, before its result is recorded",
    "approval": "An approval in the loop, answered at once",
    "late-approval": "An approval in the loop, answered after a restart",
}


class UnknownAddress(Exception):
    pass


def scenario() -> str:
    return os.environ["SCENARIO"]


def amount_due(order: int) -> int:
    if order == TROUBLED_ORDER:
        _kill_once_in("crash")
    return order * 100


def refund(order: int, cents: int) -> str:
    _append(WRITES, f"refund {order} {cents}")
    if order == TROUBLED_ORDER:
        _kill_once_in("crash-in-write")
    return receipt(order)


def receipt(order: int) -> str:
    return f"receipt-{order}"


def mail(to: str, receipts: list[str]) -> str:
    if to != ADDRESS:
        raise UnknownAddress(f"There is no mailbox {to}. Did you mean {ADDRESS}?")
    _append(WRITES, f"mail {' '.join(receipts)}")
    return "sent"


def needs_approval(order: int) -> bool:
    return scenario() in ("approval", "late-approval") and order == TROUBLED_ORDER


def ask_person() -> bool:
    _append(QUESTIONS, "asked")
    _kill_once_in("late-approval")
    return True


def address_written(failures_seen: int) -> str:
    """The model's one mistake, which it corrects once it has seen an error."""
    return MISTYPED_ADDRESS if scenario() == "resend" and not failures_seen else ADDRESS


def leave() -> None:
    """Skips the interpreter's shutdown, which a thread of the peers' sandbox sometimes aborts."""
    os._exit(0)


def _append(log: Path, line: str) -> None:
    with log.open("a") as file:
        print(line, file=file)


def _kill_once_in(name: str) -> None:
    if scenario() == name and not KILLED.exists():
        KILLED.touch()
        os.kill(os.getpid(), signal.SIGKILL)
