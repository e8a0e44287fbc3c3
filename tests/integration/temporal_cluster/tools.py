"""Tools whose calls leave a line in the run's working folder, and which a test can hold in flight."""

import asyncio
import os
import random
import time

from pacc import ToolContext, ToolError, tool


def _note(context, line):
    with (context.workdir / "calls.log").open("a") as log:
        log.write(f"{line} {os.getpid()} {context.idempotency_key}\n")


def _hold(context):
    while not (context.workdir / "go").exists():
        time.sleep(0.02)


@tool(effect="write")
async def refund(ticket: int, context: ToolContext, seconds: float = 0) -> int:
    _note(context, f"refund:{ticket}")
    await asyncio.sleep(seconds)
    return ticket


@tool(effect="write", approval=True)
def publish(name: str, context: ToolContext) -> str:
    _note(context, f"publish:{name}")
    return name


@tool(effect="write")
def held_write(context: ToolContext) -> str:
    _note(context, "held_write")
    _hold(context)
    return "written"


@tool(effect="read")
def held_read(context: ToolContext) -> str:
    _note(context, "held_read")
    _hold(context)
    return "read"


@tool(effect="read", retries=2)
def third_time_lucky(context: ToolContext) -> int:
    _note(context, "third_time_lucky")
    if context.attempt < 3:
        raise ToolError("Not yet.")
    return context.attempt


@tool(effect="read", concurrency=1)
async def alone(context: ToolContext) -> None:
    _note(context, "in")
    await asyncio.sleep(0.05)
    _note(context, "out")


@tool(effect="pure")
async def double(n: int) -> int:
    return 2 * n


@tool(effect="pure")
def noise(size: int) -> str:
    """Text that hardly compresses."""
    return random.Random(size).randbytes(size // 2).hex()


@tool(effect="pure")
def measure(text: str) -> int:
    return len(text)


@tool(effect="read")
def process_id() -> int:
    return os.getpid()
