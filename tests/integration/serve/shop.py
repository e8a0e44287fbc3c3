"""Tools that log their calls to a file in the current folder."""

import os
import subprocess
import sys
from pathlib import Path

import anyio

from pacc import tool

print("The shop is loading.", end="")


def log(line):
    with open("calls.log", "a") as file:
        print(line, file=file)


@tool(effect="write", key=["order"])
def refund(order: int) -> str:
    """Pay an order back."""
    log(f"refund {order}")
    return f"receipt-{order}"


@tool(effect="write", approval=True)
def delete(name: str) -> str:
    """Remove an account."""
    log(f"delete {name}")
    return name


@tool(effect="read")
async def hold(gate: str) -> str:
    """Wait until the file `gate` exists."""
    log(f"hold {gate}")
    while not Path(gate).exists():
        await anyio.sleep(0.01)
    return gate


@tool(effect="read")
def noisy() -> str:
    """Print in every way, and read standard input."""
    print("from print", end="")
    os.write(1, b"from the descriptor")
    print("from the first stream", end="", file=sys.__stdout__, flush=True)
    subprocess.run(["sh", "-c", "printf 'from a child'; cat"], check=True)
    return sys.stdin.read()
