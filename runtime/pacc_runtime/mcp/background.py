"""The event loop that holds every connection, on a thread of its own.

A connection outlives the runs that use it, and those may be on any loop, asyncio's or trio's, or on none.
"""

import asyncio
import atexit
import contextlib
import contextvars
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

import anyio
import anyio.lowlevel

_T = TypeVar("_T")

_SECONDS_TO_CLOSE = 8.0

_lock = threading.Lock()
# By process, since a forked child has none of its parent's threads.
_loops: dict[int, asyncio.AbstractEventLoop] = {}
# Long-lived tasks, each with the event that asks it to end.
_tasks: dict[asyncio.Task[None], asyncio.Event] = {}


def submit(coroutine: Coroutine[Any, Any, _T]) -> Future[_T]:
    # An empty context, since the caller's may say that trio is running.
    return contextvars.Context().run(asyncio.run_coroutine_threadsafe, coroutine, _loop())


async def perform(coroutine: Coroutine[Any, Any, _T]) -> _T:
    """Await a coroutine from another loop. Cancelling the caller cancels it."""
    finished = anyio.Event()
    native: Any = anyio.lowlevel.current_token().native_token
    call_soon = getattr(native, "call_soon_threadsafe", None) or native.run_sync_soon

    def wake(_: object) -> None:
        # After a cancellation, the caller's loop may have ended.
        with contextlib.suppress(RuntimeError):
            call_soon(finished.set)

    future = submit(coroutine)
    future.add_done_callback(wake)
    try:
        await finished.wait()
    finally:
        future.cancel()
    return future.result()


def start_task(coroutine: Coroutine[Any, Any, None], stop: asyncio.Event) -> asyncio.Task[None]:
    """From the loop itself: start a task that lasts until `stop` is set, as it is when the process exits."""
    task = asyncio.create_task(coroutine, context=contextvars.Context())
    _tasks[task] = stop
    task.add_done_callback(_tasks.pop)
    return task


def _loop() -> asyncio.AbstractEventLoop:
    with _lock:
        if (loop := _loops.get(os.getpid())) is None:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="pacc MCP", daemon=True).start()
            atexit.register(_close, loop)
        return loop


def _close(loop: asyncio.AbstractEventLoop) -> None:
    async def stop_all() -> None:
        if tasks := [task for task in _tasks if task.get_loop() is loop]:
            for task in tasks:
                _tasks[task].set()
            await asyncio.wait(tasks)

    if _loops.get(os.getpid()) is loop:
        with contextlib.suppress(TimeoutError, KeyboardInterrupt):
            submit(stop_all()).result(_SECONDS_TO_CLOSE)
