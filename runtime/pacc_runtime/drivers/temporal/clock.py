"""A run's time limit, in the workflow's own time. It stands still while the run waits for people alone."""

import asyncio
import contextlib
from collections.abc import Callable

from temporalio import workflow

# Any timer ends a workflow task, and so the message that holds its commands.
MOMENT = 0.001


class Clock:
    def __init__(self, limit: float | None, seconds_used: float) -> None:
        # Why no more calls are made, once the time is up.
        self.spent: str | None = None
        self._limit = limit
        self._seconds_before = seconds_used
        self._running_since: float | None = None

    def start(self) -> None:
        self.set_running(True)
        if self._limit is not None:
            self._check()
            self._keeping = asyncio.create_task(self._keep())

    def set_running(self, is_running: bool) -> None:
        self._seconds_before = self.seconds_used()
        self._running_since = workflow.time() if is_running else None

    def seconds_used(self) -> float:
        since = self._running_since
        return self._seconds_before + (0 if since is None else workflow.time() - since)

    def seconds_left(self) -> float:
        return (self._limit or 0) - self.seconds_used()

    async def _keep(self) -> None:
        while self.spent is None:
            await wait_until(lambda: self._running_since is None, max(self.seconds_left(), MOMENT))
            await wait_until(lambda: self._running_since is not None, None)
            self._check()

    def _check(self) -> None:
        if self.seconds_left() <= 0:
            self.spent = f"The run's time limit of {self._limit:g} seconds is spent."


async def wait_until(condition: Callable[[], bool], seconds: float | None) -> None:
    if not condition():
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(condition, timeout=seconds)
