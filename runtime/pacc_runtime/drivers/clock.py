"""Counts the time that a run has used, across its processes. Time spent asking a person is not counted."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

# While the clock is paused just short of its limit.
_SHORTEST_SLEEP = 0.01


class RunClock:
    def __init__(self, limit: float | None, used_before: float) -> None:
        self._allowed = math.inf if limit is None else limit - used_before
        self._began = anyio.current_time()
        self._paused_at: float | None = None

    def used(self) -> float:
        """By this process."""
        return (anyio.current_time() if self._paused_at is None else self._paused_at) - self._began

    def left(self) -> float:
        return self._allowed - self.used()

    async def run_out(self) -> None:
        while (left := self.left()) > 0:
            await anyio.sleep(max(left, _SHORTEST_SLEEP))

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._paused_at = paused_at = anyio.current_time()
        try:
            yield
        finally:
            self._began += anyio.current_time() - paused_at
            self._paused_at = None
