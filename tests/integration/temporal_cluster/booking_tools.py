"""Tools that book, undo and refund. Their calls leave a line in the run's working folder."""

import asyncio
import os
import time

from pacc import ToolContext, ToolError, tool


def _note(context, line):
    with (context.workdir / "calls.log").open("a") as log:
        log.write(f"{line} {os.getpid()} {context.idempotency_key}\n")


@tool(effect="write")
async def book(kind: str, context: ToolContext) -> str:
    if kind == "full":
        raise ToolError("No room.")
    _note(context, f"+{kind}")
    while kind == "slow" and not (context.workdir / "go").exists():
        await asyncio.sleep(0.02)
    return kind


@tool(effect="write")
async def unbook(id: str, context: ToolContext) -> None:
    _note(context, f"-{id}")


@tool(effect="write", approval=True)
async def ask_to_unbook(id: str, context: ToolContext) -> None:
    _note(context, f"-{id}")


@tool(effect="write", approval=True, editable=["cents"])
async def pay_back(order: int, cents: int, context: ToolContext) -> list:
    return [order, cents, context.values.get("user")]


@tool(effect="write", rate="2/s")
async def stamp() -> float:
    return time.monotonic()


@tool(effect="write", rate="1/h")
async def hourly(context: ToolContext) -> None:
    _note(context, "hourly")
