"""One session with a server. All of it runs on the background loop, and all that leaves it is plain JSON.

| What became of a call | It raises | So a write that is not idempotent |
|---|---|---|
| It never went out, or was refused before it ran | ToolError | may be retried |
| The server answered with an error | ServerError | fails, and is not retried |
| It went out, and no readable answer came | OutcomeUnknown | waits for a person |
| One of its requests was answered, and a later one refused | OutcomeUnknown | waits for a person |
"""

import asyncio
import logging
import re
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import anyio
import httpx2
import mcp_types
from mcp.client import MCPMessage, SendNext
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from mcp import Client
from pacc_runtime.errors import OutcomeUnknown, ToolError
from pacc_runtime.mcp import background, oauth
from pacc_runtime.mcp.address import Address, Secrets
from pacc_runtime.mcp.tools import Listing, ServerError
from pacc_runtime.mcp.transports import ErrorStream, Status, collect_statuses, over_http, over_stdio
from pacc_runtime.values import Json, shorten

_MAX_PAGES = 1_000
_HEALTH_CHECK_SECONDS = 3.0
_SHOWN_OF_STDERR = 600
_TURNED_AWAY = (401, 403, 429)
_UNANSWERED = (mcp_types.CONNECTION_CLOSED, mcp_types.REQUEST_TIMEOUT, mcp_types.PARSE_ERROR)
_NOISE = re.compile(r"\x1b\[[0-9;]*m|^\s+at .*$", re.MULTILINE)

_answers: ContextVar[list[tuple[str, dict[str, Any]]]] = ContextVar("answers")

# Without a handler, Python prints the SDK's tracebacks, for instance at each line that a server prints by mistake.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class SessionLost(ToolError):
    """The server has forgotten the session, and so did not take the call."""


class Connection:
    def __init__(self, address: Address, secrets: Secrets) -> None:
        self._address, self._secrets = address, secrets
        self._errors = ErrorStream() if address.command else None
        self._stop = asyncio.Event()
        self._settled = asyncio.Event()
        self._client: Client | None = None
        self._failure = "was closed."
        self._is_lost = False
        self._calls = 0
        self._health_check: asyncio.Task[None] | None = None
        self._task = background.start_task(self._run(), self._stop)

    async def is_usable(self) -> bool:
        """True also while it is still opening."""
        if self._task.get_loop() is not asyncio.get_running_loop():
            return False
        if self._health_check is not None:
            await asyncio.shield(self._health_check)
        if self._is_lost or (self._errors and self._errors.has_closed):
            self._retire()
        if self._stop.is_set():
            # Two processes of one server may not be able to share its files.
            await asyncio.wait([self._task])
        return not (self._is_lost or self._task.done())

    def close(self) -> None:
        """From any thread."""
        self._task.get_loop().call_soon_threadsafe(self._stop.set)

    async def list_tools(self) -> Listing:
        client = await self._opened()
        listing = Listing()
        if client.server_capabilities.tools is None:
            return listing
        cursor = None
        followed: set[str | None] = {None}
        seen = collect_statuses()
        try:
            with anyio.fail_after(self._address.startup_timeout):
                for _ in range(_MAX_PAGES):
                    cursor = await self._add_page(client, cursor, listing)
                    if cursor in followed:
                        return listing
                    followed.add(cursor)
        except Exception as error:
            self._retire()
            raise ToolError(
                self._sentence(f"did not list its tools: {await self._why(error, seen)}")
            ) from None
        raise ToolError(self._sentence(f"lists more than {_MAX_PAGES:,} pages of tools."))

    async def _add_page(self, client: Client, cursor: str | None, listing: Listing) -> str | None:
        """Returns the next page's cursor."""
        answers = _collect_answers()
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            # An empty cursor is a cursor, but some servers end their list with one, and then refuse it.
            if cursor == "" and not isinstance(error, ConnectionClosedError):
                return None
            raise
        accepted = {tool.name for tool in page.tools}
        for tool in answers[-1][1]["tools"]:
            listing.add(self._secrets.hide_in(tool), has_valid_headers=_name_of(tool) in accepted)
        return page.next_cursor

    async def call(self, tool: str, arguments: dict[str, Json]) -> Json:
        client = await self._opened()
        seen = collect_statuses()
        answers = _collect_answers()
        self._calls += 1
        try:
            return _as_json(await client.call_tool(tool, arguments))
        except asyncio.CancelledError:
            if self._calls == 1:
                self._health_check = asyncio.create_task(self._check_health(client))
            raise
        except Exception as error:
            has_begun = any(method == "tools/call" for method, _ in answers)
            is_lost = seen and seen[-1].code == 400 and await self._refuses_everything(client)
            failure = self._session_lost() if is_lost else await self._error_for(error, seen)
            if has_begun and isinstance(failure, ToolError):
                unknown = OutcomeUnknown(f"{failure} It had already begun the call.")
                unknown.retry_after = failure.retry_after
                raise unknown from None
            raise failure from None
        finally:
            self._calls -= 1
            if self._is_lost:
                self._retire()

    async def _opened(self) -> Client:
        await self._settled.wait()
        if self._client is None:
            raise ToolError(self._sentence(self._failure))
        return self._client

    async def _run(self) -> None:
        address = self._address
        transport = over_stdio(address, self._errors) if self._errors else over_http(address, self._secrets)
        seen = collect_statuses()
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(self._limit_opening, group.cancel_scope)
                async with Client(
                    transport, cache=None, validate_tool_results=False, middleware=[_keep_answer]
                ) as self._client:
                    self._settled.set()
                    await self._stop.wait()
                group.cancel_scope.cancel()
            if not self._settled.is_set():
                raise TimeoutError
        except Exception as error:
            verb = "started" if address.command else "reached"
            self._failure = f"could not be {verb}: {await self._why(error, seen)}"
        finally:
            self._client = None
            self._settled.set()

    async def _limit_opening(self, scope: anyio.CancelScope) -> None:
        with anyio.move_on_after(self._address.startup_timeout):
            await self._stop.wait()
        if not self._settled.is_set():
            scope.cancel()

    async def _check_health(self, client: Client) -> None:
        """After the last call in flight was given up: a server that answers nothing at all is replaced."""
        try:
            with anyio.fail_after(_HEALTH_CHECK_SECONDS):
                await client.list_tools()
        except Exception:
            self._retire()

    async def _refuses_everything(self, client: Client) -> bool:
        """A 400 may mean a lost session, in any words, or only a bad call. A harmless request tells which."""
        if client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            return False
        seen = collect_statuses()
        with anyio.move_on_after(_HEALTH_CHECK_SECONDS), suppress(Exception):
            await client.list_tools()
        return bool(seen) and seen[-1].code in (400, 404)

    def _session_lost(self) -> SessionLost:
        self._is_lost = True
        return SessionLost(self._sentence("has lost the session."))

    def _retire(self) -> None:
        """Take no more calls, and close once those in flight have ended."""
        self._is_lost = True
        if not self._calls:
            self._stop.set()

    async def _error_for(self, error: Exception, seen: list[Status]) -> Exception:
        if isinstance(error, SessionNotFoundError):
            return self._session_lost()
        if isinstance(error, ConnectionClosedError):
            self._is_lost = True
        reason = await self._why(error, seen)
        status = seen[-1].code if seen else 0
        # With a status, the request did arrive, and the failure to connect was in resuming its reply.
        if not seen and isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
            return ToolError(self._sentence(f"could not be reached: {reason}"))
        if isinstance(error, OAuthError) and all(each.code >= 300 for each in seen):
            return ToolError(
                self._sentence(f"did not take the call: {reason}"), retry_after=error.retry_after
            )
        if status in _TURNED_AWAY:
            return ToolError(
                self._sentence(f"turned the call away: {reason}"), retry_after=seen[-1].retry_after
            )
        # Servers also use the code of a closed connection for their own refusals. A 202 has no answer in it.
        is_answer = isinstance(error, MCPError) and (error.code not in _UNANSWERED or status == 400)
        if is_answer and status < 500 and status != 202:
            return ServerError(reason)
        unknown = OutcomeUnknown(self._sentence(f"gave no usable answer: {reason}"))
        unknown.retry_after = seen[-1].retry_after if seen else None
        return unknown

    async def _why(self, error: BaseException, seen: list[Status]) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, OAuthError):
            return self._line(oauth.explain(error, self._address))
        if isinstance(error, TimeoutError):
            seconds = self._address.startup_timeout
            return f"it did not answer within {seconds:g} seconds (`startup_timeout`).{await self._stderr()}"
        if isinstance(error, ConnectionClosedError):
            if (cause := error.__cause__) is None:
                return f"the connection closed.{await self._stderr()}"
            return self._line(f"{type(cause).__name__}: {cause}".removesuffix(": "))
        if seen and seen[-1].code >= 400:
            advice = " Check its `headers`." if seen[-1].code in (401, 403) else ""
            return f"HTTP {seen[-1].code}. {self._line(str(error))}{advice}"
        if isinstance(error, ValidationError):
            fault = error.errors(include_input=False)[0]
            place = ".".join(map(str, fault["loc"]))
            return self._line(f"its reply breaks the protocol at `{place}`: {fault['msg']}")
        return self._line(str(error) or type(error).__name__)

    async def _stderr(self) -> str:
        if self._errors is None:
            return ""
        # Hidden before it is cut, so that no part of a secret is left.
        text = " ".join(_NOISE.sub("", self._secrets.hide(await self._errors.final_output())).split())
        shown = text if len(text) <= _SHOWN_OF_STDERR else f"...{text[-_SHOWN_OF_STDERR:]}"
        return f" Its standard error ends with: {shown}" if shown else ""

    def _line(self, text: str) -> str:
        return shorten(" ".join(self._secrets.hide(text).split()), 1_000).removesuffix(".") + "."

    def _sentence(self, predicate: str) -> str:
        return f"The MCP server `{self._address.name}` {predicate}"


def _collect_answers() -> list[tuple[str, dict[str, Any]]]:
    """A list that gets the method and the untouched result of each request that this task makes from now on."""
    _answers.set([])
    return _answers.get()


async def _keep_answer(message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
    """The SDK refuses a whole page for one odd tool, so it is shown only what it needs of each."""
    answer = await send(message)
    _answers.get([]).append((message.method, answer))
    if message.method != "tools/list" or not isinstance(answer.get("tools"), list):
        return answer
    # It copies some arguments into headers, as their schemas ask.
    needs_schemas = message.context.protocol_version in MODERN_PROTOCOL_VERSIONS
    outlines = []
    for tool in filter(_name_of, answer["tools"]):
        schema = tool.get("inputSchema") if needs_schemas else None
        properties = schema.get("properties") if isinstance(schema, dict) else None
        outline = {"type": "object", "properties": properties if isinstance(properties, dict) else {}}
        outlines.append({"name": tool["name"], "inputSchema": outline})
    return answer | {"tools": outlines}


def _name_of(tool: Json) -> str:
    name = tool.get("name") if isinstance(tool, dict) else None
    return name if isinstance(name, str) else ""


def _as_json(model: Any) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_unset=True)
