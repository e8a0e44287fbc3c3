"""Serves one client, over the streams that were the process's standard input and output."""

import json
from typing import TextIO

import anyio
from mcp.server.context import ServerRequestContext
from mcp.server.stdio import stdio_server

from pacc.gateway.api import Gateway
from pacc.gateway.server.delivery import Delivery
from pacc.gateway.server.tools import Caller, server_for
from pacc.gateway.session import Session
from pacc_runtime.threads import run_in_thread


async def serve_stdio(gateway: Gateway, session: Session, reading: TextIO, writing: TextIO) -> None:
    """Until the client closes either stream."""
    output = _Output(writing)

    def caller_of(context: ServerRequestContext) -> Caller:
        delivery = Delivery()
        if context.request_id is not None:
            output.expected[context.request_id] = delivery
        return Caller(session, "stdio", delivery)

    server = server_for(gateway, caller_of)
    try:
        async with stdio_server(_Input(reading), output) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
    except* (BrokenPipeError, anyio.BrokenResourceError):
        pass
    finally:
        for delivery in output.expected.values():
            await delivery.close()


class _Input(anyio.AsyncFile[str]):
    """anyio's own read cannot be cancelled, so a signal would wait for the client's next line."""

    async def readline(self) -> str:
        line: str = await run_in_thread(self.wrapped.readline)
        return line


class _Output(anyio.AsyncFile[str]):
    """The SDK writes one whole message at a time."""

    def __init__(self, file: TextIO) -> None:
        super().__init__(file)
        self.expected: dict[str | int, Delivery] = {}

    async def write(self, line: str) -> int:
        await run_in_thread(lambda: print(line, end="", file=self.wrapped, flush=True))
        message = json.loads(line)
        if "method" not in message and (delivery := self.expected.pop(message.get("id"), None)):
            await (delivery.written() if "result" in message else delivery.lose())
        return len(line)
