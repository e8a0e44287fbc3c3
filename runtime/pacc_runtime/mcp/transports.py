"""The SDK's two transports, set up so that a failure can be explained."""

import contextvars
import os
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

import anyio
import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from pacc_runtime.limits import MAX_SOURCE_BYTES
from pacc_runtime.mcp.address import ANCESTORS, Address, Secrets
from pacc_runtime.mcp.oauth import auth_for
from pacc_runtime.retry_after import retry_after

_KEEPER = str(Path(__file__).with_name("keeper.py"))
_KEPT_BYTES = 64 << 10
_CONNECT_SECONDS = 15.0


class Status(NamedTuple):
    code: int
    retry_after: float | None


_statuses: contextvars.ContextVar[list[Status]] = contextvars.ContextVar("statuses")


def collect_statuses() -> list[Status]:
    """A list that gets the HTTP status of each request that this task makes from now on.

    The SDK does not report a status, but it sends a request in its caller's context.
    """
    seen: list[Status] = []
    _statuses.set(seen)
    return seen


class ErrorStream:
    """The end of a process's standard error. The stream closes when the process is gone."""

    def __init__(self) -> None:
        self.has_closed = False
        self._tail = b""

    def follow(self, descriptor: int) -> None:
        with open(descriptor, "rb", buffering=0) as stream:
            while chunk := stream.read(_KEPT_BYTES):
                self._tail = (self._tail + chunk)[-_KEPT_BYTES:]
        self.has_closed = True

    async def final_output(self) -> str:
        with anyio.move_on_after(1):
            while not self.has_closed:
                await anyio.sleep(0.01)
        return self._tail.decode(errors="replace")


@asynccontextmanager
async def over_stdio(address: Address, errors: ErrorStream) -> AsyncIterator[Any]:
    command = [sys.executable, "-I", "-S", _KEEPER] if os.name == "posix" else []
    command += (os.path.expanduser(word) for word in address.command)
    env = {**dict(address.env), ANCESTORS: f"{os.environ.get(ANCESTORS, '')} {address.fingerprint()}".strip()}
    parameters = StdioServerParameters(command=command[0], args=command[1:], env=env, cwd=address.folder)
    reading, writing = os.pipe()
    threading.Thread(target=errors.follow, args=(reading,), name="pacc MCP errors", daemon=True).start()
    with open(writing, "w") as errlog:
        async with stdio_client(parameters, errlog) as streams:
            errlog.close()
            yield streams


@asynccontextmanager
async def over_http(address: Address, secrets: Secrets) -> AsyncIterator[Any]:
    async with (
        httpx2.AsyncClient(
            headers=list(address.headers),
            auth=auth_for(address, secrets),
            # A call's own timeout bounds the rest, and the run bounds the calls in flight.
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"request": [_forget_refusal], "response": [_note_status]},
        ) as client,
        streamable_http_client(
            address.url,
            http_client=client,
            max_sse_event_size=MAX_SOURCE_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


async def _forget_refusal(request: httpx2.Request) -> None:
    """A refused request is sent again with a new token. If that gets no answer, it must not pass for refused."""
    seen = _statuses.get([])
    if request.method == "POST" and seen and seen[-1].code in (401, 403):
        seen.pop()


async def _note_status(response: httpx2.Response) -> None:
    if response.request.method == "POST":
        _statuses.get([]).append(Status(response.status_code, retry_after(response.headers)))
