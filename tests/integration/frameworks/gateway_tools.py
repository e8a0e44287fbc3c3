"""The tools behind the gateway. They keep their state in the working directory, which outlives a server."""

import os
import signal
from pathlib import Path

import pacc

WRITES = Path("writes.log")


def record(line):
    with WRITES.open("a") as log:
        print(line, file=log)


@pacc.tool(effect="write")
def refund(order: int) -> str:
    """Pay an order back, and give the receipt."""
    record(f"refund {order}")
    return f"receipt-{order}"


@pacc.tool(effect="write", approval=True)
def close_account(name: str) -> str:
    """Close a customer's account."""
    record(f"close {name}")
    return f"closed-{name}"


@pacc.tool(effect="read")
def balance(account: str) -> int:
    """What an account holds."""
    return {"main": 40}[account]


@pacc.tool(effect="read")
def pull_the_plug() -> bool:
    """Kill the server, the first time."""
    if not Path("killed").exists():
        Path("killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return True
