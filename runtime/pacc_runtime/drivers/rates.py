"""Holds a tool's `rate` across the runs of a process, whichever threads and event loops they are on.

A tool is known by its name. No span of the rate's length holds more starts than the rate allows.

A call first books a turn and waits for it, before its intent is stored, so a crash in a long queue leaves no write in
doubt. Storing takes a varying time, which could bunch the calls, so each is checked once more just as it starts.
"""

import contextlib
import threading
import time
from collections import defaultdict, deque

import anyio

from pacc_runtime.tools.spec import ToolSpec

_lock = threading.Lock()
# By tool and rate, in order of time. Turns may lie ahead.
_turns: defaultdict[object, deque[float]] = defaultdict(deque)
_starts: defaultdict[object, deque[float]] = defaultdict(deque)


async def wait_for_turn(tool: ToolSpec) -> None:
    """Turns go in order of arrival. A call that is cancelled gives its own back."""
    if tool.rate is None:
        return
    with _lock:
        turns, now = _turns[tool.name, tool.rate], time.monotonic()
        turns.append(turn := _earliest(turns, now, *tool.rate))
    if turn > now:
        try:
            await anyio.sleep(turn - now)
        except BaseException:
            with _lock, contextlib.suppress(ValueError):
                turns.remove(turn)
            raise


async def wait_to_start(tool: ToolSpec) -> None:
    while tool.rate is not None:
        with _lock:
            starts, now = _starts[tool.name, tool.rate], time.monotonic()
            if (start := _earliest(starts, now, *tool.rate)) <= now:
                starts.append(now)
                return
        await anyio.sleep(start - now)


def _earliest(times: deque[float], now: float, calls: int, seconds: float) -> float:
    """The first time that can follow `times`. Those that no longer matter are dropped."""
    while times and times[0] + seconds <= now:
        times.popleft()
    return max(now, times[-1] if times else now, times[-calls] + seconds if len(times) >= calls else now)
