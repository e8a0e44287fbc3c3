"""Decides which calls may be in flight: a limit for the run, and one for each tool that sets `concurrency`.

Counts the time that a run has used, across its processes. Time spent asking a person is not counted.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import anyio

from pacc_runtime.machine.commands import CallModel, CallTool, CheckGuardrail
from pacc_runtime.result import Waiting

CallCommand: TypeAlias = CallTool | CallModel | CheckGuardrail

# True approves, False denies, and None leaves the call waiting.
Approver: TypeAlias = Callable[[Waiting], bool | Awaitable[bool | None] | None]

DEFAULT_MAX_IN_FLIGHT = 256

# While the clock is paused just short of its limit.
_SHORTEST_SLEEP = 0.01


class Admission:
    def __init__(self, limit: int) -> None:
        self._free = limit
        # Held back by the run's limit alone.
        self._queue: deque[CallCommand] = deque()
        # Held back by their tool's limit. They take no room from other tools.
        self._parked: defaultdict[str, deque[CallCommand]] = defaultdict(deque)
        self._claimed: Counter[str] = Counter()

    def add(self, work: CallCommand) -> None:
        if type(work) is CallTool and (limit := work.tool.concurrency) is not None:
            if self._claimed[work.tool.name] == limit:
                self._parked[work.tool.name].append(work)
                return
            self._claimed[work.tool.name] += 1
        self._queue.append(work)

    def take(self) -> CallCommand | None:
        if not (self._free and self._queue):
            return None
        self._free -= 1
        return self._queue.popleft()

    def release(self, work: CallCommand) -> None:
        self._free += 1
        if type(work) is CallTool and work.tool.concurrency is not None:
            if parked := self._parked[work.tool.name]:
                self._queue.append(parked.popleft())
            else:
                self._claimed[work.tool.name] -= 1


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
