"""The pace of requests to model servers, shared by all the runs, threads and event loops of a process.

A rate limit pauses every request to its server, and halves how many may be in flight. Each reply raises that number
again. Requests that were sent together and refused together are one round. A call gives up after more than `retries`
rounds in which the server served nobody.
"""

import asyncio
import math
import os
import random
import threading
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar
from urllib.parse import urlsplit

import anyio
import attrs

from pacc_runtime.errors import ModelError
from pacc_runtime.models.endpoint import Endpoint
from pacc_runtime.models.failures import Cause, RequestFailure
from pacc_runtime.threads import asyncio_task

FIRST_BACKOFF_SECONDS = 0.5
MAX_RETRY_AFTER_SECONDS = 60.0
_MAX_BACKOFF_SECONDS = 8.0
# Most limits are counted by the minute. A server that names no wait gets this long after its last reply.
_LIMIT_PERIOD_SECONDS = 65.0
# This long after a pause, the server is no longer held back at all.
_RECOVERY_SECONDS = 10.0
_SLOTS_PER_REPLY = 0.5
# A call to a model that is never served would otherwise wait for as long as the server's others are.
_LONGEST_REFUSAL_SECONDS = 600.0

_T = TypeVar("_T")


def backoff(attempt: int) -> float:
    seconds = min(FIRST_BACKOFF_SECONDS * 2.0 ** min(attempt - 1, 32), _MAX_BACKOFF_SECONDS)
    # Calls that were turned away together should not come back together.
    return seconds * random.uniform(0.75, 1)


@attrs.frozen
class Pace:
    """How one model's requests take their turns. Equal models share their `concurrency`."""

    endpoint: Endpoint
    model: str
    retries: int
    concurrency: int | None

    async def send(self, request: Callable[[], Awaitable[_T]]) -> _T:
        """Make the request in its turn, and again after each rate limit. Other failures are the caller's."""
        parts = urlsplit(self.endpoint.public_url)
        with _lock:
            server = _servers[parts.netloc.lower(), self.endpoint.base_path]
            own = server.models[self.model, self.concurrency]
            own.limit = self.concurrency or math.inf
            first_round = server.rounds
        refusal = RequestFailure(Cause.RATE_LIMIT, status=429)
        attempts, deadline = 0, math.inf
        async with own.slot():
            while time.monotonic() < deadline:
                async with server.slot():
                    if server.is_hopeless(self, first_round):
                        break
                    sent_in = server.rounds
                    attempts += 1
                    try:
                        reply = await request()
                    except RequestFailure as failure:
                        is_brief = (failure.retry_after or 0) <= MAX_RETRY_AFTER_SECONDS
                        if failure.cause is not Cause.RATE_LIMIT or not is_brief:
                            raise
                        refusal = failure
                    else:
                        server.speed_up()
                        return reply
                    server.slow_down(self, sent_in, refusal.retry_after)
                    if server.is_hopeless(self, first_round):
                        break
                    deadline = min(deadline, time.monotonic() + _LONGEST_REFUSAL_SECONDS)
        notes = [f"after {attempts} attempts"] if attempts > 1 else []
        raise ModelError(refusal.explain(self.model, self.endpoint, *notes))


class _Waiter:
    """A task that any thread can wake. anyio's own primitives belong to one event loop."""

    def __init__(self) -> None:
        self.has_slot = False
        self.woken = anyio.Event()
        self._call_soon: Callable[[Callable[[], None]], object]
        if asyncio_task() is not None:
            self._call_soon = asyncio.get_running_loop().call_soon_threadsafe
        else:
            import trio

            self._call_soon = trio.lowlevel.current_trio_token().run_sync_soon

    def wake(self) -> bool:
        """False if its loop has ended."""
        try:
            self._call_soon(self.woken.set)
        except RuntimeError:
            return False
        return True


class _Slots:
    """A semaphore that serves in order of arrival, and whose limit can change."""

    def __init__(self) -> None:
        self.limit = math.inf
        self.taken = 0
        self.paused_until = -math.inf
        self._waiters: deque[_Waiter] = deque()

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        waiter = _Waiter()
        try:
            with _lock:
                self._waiters.append(waiter)
            while (seconds := self._seconds_to_wait(waiter)) is not None:
                with anyio.move_on_after(seconds):
                    await waiter.woken.wait()
            yield
        finally:
            with _lock:
                if waiter.has_slot:
                    self.taken -= 1
                elif waiter in self._waiters:
                    self._waiters.remove(waiter)
                self._admit()

    def _seconds_to_wait(self, waiter: _Waiter) -> float | None:
        with _lock:
            # Read first, so that a pause that ends in between is not taken for a wait without end.
            pause = self.paused_until - time.monotonic()
            self._admit()
            if waiter.has_slot:
                return None
            waiter.woken = anyio.Event()
            return pause if pause > 0 else math.inf

    def _admit(self) -> None:
        while self._waiters and self.taken + 1 <= self.limit and time.monotonic() >= self.paused_until:
            waiter = self._waiters.popleft()
            waiter.has_slot = waiter.wake()
            self.taken += waiter.has_slot


class _Server(_Slots):
    def __init__(self) -> None:
        super().__init__()
        self.models: defaultdict[tuple[str, int | None], _Slots] = defaultdict(_Slots)
        self.rounds = 0
        self._served_at = -math.inf
        self._served_in_round = 0
        self._rounds_in_a_row = 0
        # Those refused since the last reply, and whether the server named a wait.
        self._refused: dict[Pace, bool] = {}

    def speed_up(self) -> None:
        with _lock:
            self._served_at, self._served_in_round = time.monotonic(), self.rounds
            self._rounds_in_a_row = 0
            self._refused.clear()
            self.limit += _SLOTS_PER_REPLY

    def slow_down(self, refused: Pace, sent_in: int, retry_after: float | None) -> None:
        with _lock:
            self._refused[refused] = retry_after is not None
            pause = retry_after or 0
            if sent_in == self.rounds:
                self.rounds += 1
                self._rounds_in_a_row += 1
                self.limit = max(min(self.limit, self.taken) / 2, 1)
                # A wait that the server named is lengthened only once it has proved too short.
                if attempt := self._rounds_in_a_row - (retry_after is not None):
                    pause = max(pause, backoff(attempt))
            if self.paused_until <= time.monotonic():
                # They were waiting for a slot, and now have to watch the clock.
                for waiter in self._waiters:
                    waiter.wake()
            self.paused_until = max(self.paused_until, time.monotonic() + pause)

    def is_hopeless(self, caller: Pace, first_round: int) -> bool:
        """Whether a call that holds a slot should give up. Another request in flight may yet be served."""
        with _lock:
            if self.taken > 1 or caller not in self._refused:
                return False
            is_in_period = time.monotonic() < self._served_at + _LIMIT_PERIOD_SECONDS
            if is_in_period and caller.retries and not self._refused[caller]:
                return False
            return self.rounds - max(first_round, self._served_in_round) > caller.retries

    def _admit(self) -> None:
        if time.monotonic() > self.paused_until + _RECOVERY_SECONDS:
            self.limit, self._rounds_in_a_row = math.inf, 0
        super()._admit()


def _forget_servers() -> None:
    """The requests of a process's parent never end in the child."""
    global _lock
    _lock = threading.RLock()
    _servers.clear()


# Never held across an await. It is re-entrant since the garbage collector may end an abandoned call at any point.
_lock = threading.RLock()
_servers: defaultdict[tuple[str, str], _Server] = defaultdict(_Server)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_servers)
