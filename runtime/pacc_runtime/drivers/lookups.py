"""Asks a tool's `reconcile` whether a write happened, and turns its reply into an answer to the write's question.

    The lookup says   The answer   So the machine
    Done(result)      returned     takes that result
    NotDone()         approved     makes the call again
    anything else     unknown      asks a person, and says why

A lookup that overtook its write would say `NotDone` of a write that is about to happen. A thread cannot be cancelled,
so those of writes are counted here, for the whole process: a run may be resumed while its old threads still run.
"""

from collections.abc import Awaitable, Callable, Hashable
from typing import Any

import anyio

from pacc_runtime.decisions import LOOKED_UP
from pacc_runtime.machine.commands import CallTool, Outcome
from pacc_runtime.schemas import schema_faults
from pacc_runtime.tools.results import to_result
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.tools.user_functions import Done, NotDone
from pacc_runtime.values import shorten

_MAX_REPEATS = 3
_USUAL_SECONDS, _FEWEST_SECONDS = 30.0, 5.0
_SECONDS_PER_POLL = 0.02

# For each thread that is making a write, which write that is.
_in_threads: dict[object, Hashable] = {}


def counted(write: Hashable, function: Callable[..., Any]) -> Callable[..., Any]:
    """The write counts as running from now until the returned function has ended."""
    token = object()
    _in_threads[token] = write

    def run(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        finally:
            del _in_threads[token]

    return run


async def look_up(
    call: CallTool, tool: ToolSpec, write: Hashable, reconcile: Callable[[], Awaitable[object]]
) -> Outcome:
    """`tool` is the present spec. Raises whatever `reconcile` does."""
    seconds = max(call.tool.timeout or _USUAL_SECONDS, _FEWEST_SECONDS)
    with anyio.move_on_after(seconds) as waiting:
        while write in list(_in_threads.values()):
            await anyio.sleep(_SECONDS_PER_POLL)
    if waiting.cancelled_caught:
        return undecided(f"was not asked, since the call was still running {seconds:g} seconds later.")
    with anyio.move_on_after(seconds):
        return _answer(await reconcile(), call, tool)
    return undecided(f"did not answer within {seconds:g} seconds.")


def undecided(why: str) -> Outcome:
    return Outcome("unknown", message=f"Its `reconcile` {why}")


def _answer(reply: object, call: CallTool, tool: ToolSpec) -> Outcome:
    if isinstance(reply, Done):
        result = to_result(reply.result)
        # Later steps were checked against the stored result type. A Temporal worker has only the present one.
        if faults := schema_faults(call.tool.output_schema or tool.output_schema, result):
            problem = shorten(" ".join(faults), 1_000)
            return undecided(f"says that it happened, with a result that it could not have given. {problem}")
        return Outcome("returned", result, LOOKED_UP)
    if not isinstance(reply, NotDone):
        shown = f"the class `{reply.__name__}`" if isinstance(reply, type) else f"a `{type(reply).__name__}`"
        return undecided(f"returned {shown}, and not `Done(result)` or `NotDone()`.")
    if call.attempt > tool.retries + _MAX_REPEATS:
        return undecided(f"says that it did not happen, but it has had {call.attempt} attempts already.")
    return Outcome("approved", message=LOOKED_UP)
