"""Runs sync functions in daemon threads, and borrows the process's signals.

It is not anyio's pool, because a thread cannot be cancelled, so one that times out is left behind, and Python waits at
exit for the threads of anyio's and asyncio's pools: one stuck tool would hold the process. Trio's are daemons already.
"""

import asyncio
import contextlib
import contextvars
import math
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

import anyio
import anyio.to_thread

_T = TypeVar("_T")
# What a function returned, or what it raised.
_Result: TypeAlias = tuple[Any, BaseException | None]
_Job: TypeAlias = tuple[Callable[[], Any], Callable[[_Result], object]]

_IDLE_SECONDS = 5.0

# The mailboxes of the threads that have no job. Whoever removes one must put a job in it, or its thread waits for ever.
_idle: list[queue.SimpleQueue[_Job]] = []
# The host's handlers of the signals that pacc has taken.
_borrowed: dict[signal.Signals, Any] = {}
# `mask` is the signal mask of a thread that is in the middle of a fork.
_forking = threading.local()


async def run_in_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """There is no limit on threads, since the driver limits the calls in flight."""
    if (task := asyncio_task()) is None:
        returned, error = await anyio.to_thread.run_sync(
            _capture,
            lambda: function(*arguments),
            abandon_on_cancel=True,
            limiter=anyio.CapacityLimiter(math.inf),
        )
    else:
        returned, error = await _start_for(task.get_loop(), function, arguments)
    if error is not None:
        raise error
    return returned


async def finish_in_thread(function: Callable[..., _T], *arguments: Any) -> _T:
    """For work on a journal, which must not be left behind: a cancellation takes effect once it has ended."""
    returned: _T
    with anyio.CancelScope(shield=True):
        if (task := asyncio_task()) is None:
            returned = await run_in_thread(function, *arguments)
            return returned
        ended = _start_for(task.get_loop(), function, arguments)
        cancellation: BaseException | None = None
        while not ended.done():
            try:
                await asyncio.shield(ended)
            except asyncio.CancelledError as cancelled:
                # `Task.cancel` goes through anyio's shield.
                cancellation = cancelled
    returned, error = ended.result()
    if (error := cancellation or error) is not None:
        raise error
    return returned


def _start_for(
    loop: asyncio.AbstractEventLoop, function: Callable[..., Any], arguments: tuple[Any, ...]
) -> asyncio.Future[_Result]:
    context = contextvars.copy_context()
    if sniffio := sys.modules.get("sniffio"):
        # Or the function could not start an event loop of its own.
        context.run(sniffio.current_async_library_cvar.set, None)
    ended: asyncio.Future[_Result] = loop.create_future()

    def report(result: _Result) -> None:
        # The loop may have closed by now.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(lambda: None if ended.done() else ended.set_result(result))

    _start((lambda: context.run(function, *arguments), report))
    return ended


def asyncio_task() -> asyncio.Task[Any] | None:
    """None under trio."""
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None


class DaemonExecutor(ThreadPoolExecutor):
    """For `asyncio.to_thread` in an async tool. asyncio accepts no other kind of default executor."""

    def submit(self, fn: Callable[..., _T], /, *args: Any, **kwargs: Any) -> Future[_T]:
        future: Future[_T] = Future()
        future.set_running_or_notify_cancel()

        def report(result: _Result) -> None:
            returned, error = result
            if error is None:
                future.set_result(returned)
            else:
                future.set_exception(error)

        _start((lambda: fn(*args, **kwargs), report))
        return future


def use_daemon_threads(loop: asyncio.AbstractEventLoop) -> None:
    """Give a loop of our own a `DaemonExecutor`."""
    loop.set_default_executor(DaemonExecutor())
    # It has nothing to shut down, and asyncio would start a thread for that, which takes as long as a short run.
    loop.shutdown_default_executor = _do_nothing  # type: ignore[method-assign]


async def _do_nothing(timeout: float | None = None) -> None:
    pass


def _start(job: _Job) -> None:
    try:
        mailbox = _idle.pop()
    except IndexError:
        mailbox = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(mailbox,), name="pacc tool", daemon=True).start()
    mailbox.put(job)


def _serve(mailbox: queue.SimpleQueue[_Job]) -> None:
    _run_job(mailbox.get(), mailbox)
    while True:
        try:
            _run_job(mailbox.get(timeout=_IDLE_SECONDS), mailbox)
        except queue.Empty:
            with contextlib.suppress(ValueError):
                _idle.remove(mailbox)
                return


def _run_job(job: _Job, mailbox: queue.SimpleQueue[_Job]) -> None:
    function, report = job
    result = _capture(function)
    # Before the report, so that the next call of a sequence finds this thread.
    _idle.append(mailbox)
    report(result)


def _capture(function: Callable[[], Any]) -> _Result:
    try:
        return function(), None
    except BaseException as error:
        return None, error


@contextmanager
def handling_signals(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Give Ctrl-C and SIGTERM to the handler. Only the main thread can."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.getsignal(number) for number in numbers}
    # One that is ignored, or handled outside Python, is left alone.
    taken = {number: old for number, old in previous.items() if old not in (None, signal.SIG_IGN)}
    _borrowed.update(taken)
    for number in taken:
        signal.signal(number, handler)
    try:
        yield
    finally:
        for number, old in taken.items():
            signal.signal(number, old)
            _borrowed.pop(number, None)


def _before_fork() -> None:
    # Python drops a signal that reaches a child before its handlers are reset, which hangs `Pool.terminate`.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, list(_borrowed))


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _after_fork_in_child() -> None:
    """The child has neither the threads nor the event loop, so it must not hand them jobs or signals."""
    _idle.clear()
    if _borrowed:
        signal.set_wakeup_fd(-1)
    while _borrowed:
        number, old = _borrowed.popitem()
        # `asyncio.run` had replaced Python's own handler of Ctrl-C, before pacc replaced that.
        is_asyncios = isinstance(getattr(getattr(old, "func", None), "__self__", None), asyncio.Runner)
        signal.signal(number, signal.default_int_handler if is_asyncios else old)
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
