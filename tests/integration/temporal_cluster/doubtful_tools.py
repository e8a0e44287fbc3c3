"""Tools whose writes end in doubt, or are refused."""

import time

import anyio

from pacc import Done, NotDone, OutcomeUnknown, ToolContext, ToolError, tool


def find(context):
    return Done("found") if (context.workdir / "paid").exists() else NotDone()


@tool(timeout=0.2, reconcile=find)
def slow(context: ToolContext) -> str:
    time.sleep(1)
    with (context.workdir / "paid").open("a") as file:
        file.write("x")
    return "paid"


@tool(reconcile=lambda: NotDone())
def lost_once(context: ToolContext) -> int:
    if context.attempt == 1:
        raise OutcomeUnknown("No answer.")
    return context.attempt


@tool(reconcile=lambda: 1 / 0)
def untraceable() -> int:
    raise OutcomeUnknown("No answer.")


@tool(idempotent=True)
async def endless() -> None:
    await anyio.sleep_forever()


@tool(retries=5)
def busy(context: ToolContext) -> None:
    with (context.workdir / "times").open("a") as file:
        print(time.time(), file=file)
    raise ToolError("Busy.", retry=context.attempt == 1, retry_after=1.5)
