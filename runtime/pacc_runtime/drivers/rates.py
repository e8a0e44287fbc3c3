"""Holds a tool's `rate` across the runs of a process, whichever threads and event loops they are on.

A tool is known by its name. No span of the rate's length holds more turns than it allows. A turn is taken only when it
is due and never booked ahead, so a call that gives up waiting costs the others nothing.
"""

import threading
import time
from collections import defaultdict, deque

import anyio

from pacc_runtime.tools.spec import ToolSpec

_SHORTEST_SLEEP = 0.002


class _Turns:
    def __init__(self) -> None:
        self._taken: deque[float] = deque()
        # In order of arrival, as an ordered set.
        self.waiting: dict[object, None] = {}

    def take(self, waiter: object, calls: int, seconds: float) -> float:
        """Zero if the waiter has its turn, and otherwise the seconds before it can have."""
        now = time.monotonic()
        while self._taken and self._taken[0] <= now - seconds:
            self._taken.popleft()
        self.waiting.setdefault(waiter)
        ahead = list(self.waiting).index(waiter)
        spans, place = divmod(len(self._taken) + ahead, calls)
        if not spans:
            self._taken.append(now)
            return 0.0
        return max((self._taken[0] if self._taken else now) + seconds - now, _SHORTEST_SLEEP)


_lock = threading.Lock()
_turns: defaultdict[tuple[str, int, float], _Turns] = defaultdict(_Turns)


async def wait_for_turn(tool: ToolSpec) -> None:
    """Returns when a call may start. It can be cancelled."""
    if tool.rate is None:
        return
    waiter, name = object(), (tool.name, *tool.rate)
    try:
        while True:
            with _lock:
                pause = _turns[name].take(waiter, *tool.rate)
            if not pause:
                return
            await anyio.sleep(pause)
    finally:
        with _lock:
            _turns[name].waiting.pop(waiter, None)
