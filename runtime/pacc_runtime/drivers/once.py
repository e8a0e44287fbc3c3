"""Performs what the calls of a `once` tool need of the journal's keys.

An attempt records its own result, before the machine hears of it. So a run that is cancelled or killed a moment later
leaves no twin in doubt, and the machine has no command left to issue for a write that has returned.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import assert_never

import anyio

from pacc_runtime.journal.keys import KeyedWrite, Keys
from pacc_runtime.machine.commands import Outcome, UseKey
from pacc_runtime.threads import finish_in_thread

# The twin may be in another process, so it is polled for.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.2


async def use_key(keys: Keys, write: KeyedWrite, command: UseKey) -> Outcome:
    match command.action:
        case "claim" | "seize":
            despite = command.result if command.action == "seize" else None
            claim, pause = partial(keys.claim, write, despite=despite), _FIRST_PAUSE
            while (answer := await finish_in_thread(claim)) is None:
                await anyio.sleep(pause)
                pause = min(pause * 1.5, _LONGEST_PAUSE)
            return answer
        case "doubt":
            return await finish_in_thread(keys.doubt, write)
        case "record":
            await finish_in_thread(keys.record, write, command.result)
        case "release" | "free":
            await finish_in_thread(partial(keys.free, write, is_undone=command.action == "free"))
        case _:
            assert_never(command.action)
    return Outcome("approved")


async def attempt_under_key(
    keys: Keys, write: KeyedWrite, attempt: Callable[[], Awaitable[Outcome]]
) -> Outcome:
    before = await finish_in_thread(keys.begin, write)
    if isinstance(before, Outcome):
        return before
    outcome = await attempt()
    if outcome.kind == "returned":
        await finish_in_thread(keys.record, write, outcome.value)
    elif outcome.kind == "refused" and before == "claimed":
        await finish_in_thread(keys.take_back, write)
    return outcome
