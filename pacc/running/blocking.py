"""Drives a session from ordinary code, on an event loop of its own."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import anyio.lowlevel

from pacc.running.session import Session
from pacc_runtime.errors import UsageError
from pacc_runtime.result import Result
from pacc_runtime.threads import DaemonExecutor


def refuse_running_loop(name: str) -> None:
    for find_loop in (asyncio.get_running_loop, anyio.lowlevel.current_token):
        with suppress(RuntimeError):
            find_loop()
            raise UsageError(
                f"`{name}` would block the event loop that is running. Use `await {name}_async(...)`."
            )


def drive_blocking(session: Session, on_stop: Callable[[], None] | None = None) -> tuple[Result, list[int]]:
    """The result, and the signals that stopped the run: Ctrl-C and SIGTERM give calls in flight a grace period."""
    received: list[int] = []

    # Not returned by the task: on closing, asyncio renders a task's result as text, however large it is.
    results: list[Result] = []

    async def drive() -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(DaemonExecutor())

        def on_signal(number: int, frame: object) -> None:
            received.append(number)
            if len(received) > 2 and number == signal.SIGINT:
                # Two would have ended the run, unless an async tool is blocking the loop.
                raise KeyboardInterrupt
            loop.call_soon_threadsafe(session.stop)
            if on_stop is not None and len(received) == 1:
                loop.call_soon_threadsafe(on_stop)

        with _handling_signals(on_signal):
            results.append(await session.drive(owns_loop=True))

    asyncio.run(drive())
    return results[0], received


def run_blocking(session_manager: AbstractContextManager[Session]) -> Result:
    """As a library does it: once the run is safely stopped, the signal takes its usual course."""
    with session_manager as session:
        result, received = drive_blocking(session)
    for number in received[:1]:
        signal.raise_signal(number)
    return result


@contextmanager
def _handling_signals(handler: Callable[[int, object], None]) -> Iterator[None]:
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.getsignal(number) for number in numbers}
    # One that is ignored, or handled outside Python, is left alone.
    taken = {number: old for number, old in previous.items() if old not in (None, signal.SIG_IGN)}
    for number in taken:
        signal.signal(number, handler)
    try:
        yield
    finally:
        for number, old in taken.items():
            signal.signal(number, old)
