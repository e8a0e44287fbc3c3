"""What the commands that serve on a port share."""

import asyncio
import os
import socket
import sys
from collections.abc import Awaitable, Callable

import anyio

from pacc.cli.output import INTERRUPTED
from pacc_runtime.errors import UsageError
from pacc_runtime.threads import handling_signals, use_daemon_threads

LOOPBACK = "127.0.0.1"


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise UsageError(f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}.") from None
    # Connections inherit it. Without it, a reply's body waits some 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_until_signal(serve: Callable[[anyio.CancelScope], Awaitable[None]]) -> None:
    """The first signal cancels the scope, and calls in flight have their grace. A second does not wait for them."""

    async def main() -> None:
        loop, stopped = asyncio.get_running_loop(), anyio.CancelScope()
        use_daemon_threads(loop)

        def on_signal(number: int, frame: object) -> None:
            if stopped.cancel_called:
                sys.stderr.flush()
                os._exit(INTERRUPTED)
            loop.call_soon_threadsafe(stopped.cancel)

        with handling_signals(on_signal):
            await serve(stopped)

    asyncio.run(main())
