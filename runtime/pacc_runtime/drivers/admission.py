"""Decides which calls may be in flight: a limit for the run, and one for each tool that sets `concurrency`."""

from collections import Counter, defaultdict, deque
from typing import TypeAlias

from pacc_runtime.machine.commands import CallModel, CallTool, CheckGuardrail

Work: TypeAlias = CallTool | CallModel | CheckGuardrail

DEFAULT_MAX_IN_FLIGHT = 256


class Admission:
    def __init__(self, limit: int) -> None:
        self._free = limit
        # Held back by the run's limit alone.
        self._queue: deque[Work] = deque()
        # Held back by their tool's limit. They take no room from other tools.
        self._parked: defaultdict[str, deque[Work]] = defaultdict(deque)
        self._claimed: Counter[str] = Counter()

    def add(self, work: Work) -> None:
        if type(work) is CallTool and (limit := work.tool.concurrency) is not None:
            if self._claimed[work.tool.name] == limit:
                self._parked[work.tool.name].append(work)
                return
            self._claimed[work.tool.name] += 1
        self._queue.append(work)

    def take(self) -> Work | None:
        if not (self._free and self._queue):
            return None
        self._free -= 1
        return self._queue.popleft()

    def release(self, work: Work) -> None:
        self._free += 1
        if type(work) is CallTool and work.tool.concurrency is not None:
            if parked := self._parked[work.tool.name]:
                self._queue.append(parked.popleft())
            else:
                self._claimed[work.tool.name] -= 1
