"""One request to a Chat Completions server, through the openai SDK. Only this module imports the SDK.

Connections belong to an event loop, so each loop has one pool, which all models share. It is closed on
request once no call is using it, and at the latest when its loop ends.
"""

import json
import logging
import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlsplit

import anyio
import attrs
from anyio.lowlevel import RunVar

from pacc_runtime.errors import ModelError
from pacc_runtime.models.endpoint import CHAT_PATH, Endpoint
from pacc_runtime.models.protocol import TextStream
from pacc_runtime.models.streams import Assembly, ChatAssembly, ResponsesAssembly
from pacc_runtime.values import Json

if TYPE_CHECKING:
    import httpx2
    import openai

_CONNECT_SECONDS = 10.0
_STREAM_OPTION = re.compile(r"(?<![a-z])stream", re.IGNORECASE)
_DONE = re.compile(rb"[\r\n]data: ?\[DONE\]")


@attrs.frozen
class RawResponse:
    status: int
    headers: Mapping[str, str]
    text: str


class Unreachable(Exception):
    """No connection could be made."""


class Dropped(Exception):
    """The connection broke before the whole response had arrived."""


async def post(
    endpoint: Endpoint,
    body: dict[str, Json],
    timeout: float,
    *,
    path: str = CHAT_PATH,
    stream: TextStream | None = None,
) -> RawResponse:
    """The server's response, whatever its status. Raises Unreachable, Dropped or TimeoutError.

    With `stream`, the text is written there as it comes, and the response is still the whole one.
    """
    pool = _POOL.get(None)
    if pool is None:
        pool = _Pool()
        _POOL.set(pool)
    pool.calls += 1
    try:
        client = await pool.client(endpoint)
        with anyio.fail_after(timeout):
            if stream is not None:
                stream.restart()
                options = {"stream_options": {"include_usage": True}} if path == CHAT_PATH else {}
                response = await _send(client, endpoint, path, {**body, "stream": True, **options}, stream)
                # Some servers do not stream, or not for this model, this account or these options.
                if response.status not in (400, 422, 500, 501) or not _STREAM_OPTION.search(response.text):
                    return response
                stream.restart()
            return await _send(client, endpoint, path, body)
    finally:
        pool.calls -= 1
        await pool.close_if_released()


async def release_connections() -> None:
    """Close this loop's connections, once the calls in flight have ended. Later calls open new ones."""
    if pool := _POOL.get(None):
        _POOL.set(None)
        pool.released = True
        await pool.close_if_released()


class _Pool:
    def __init__(self) -> None:
        self.calls = 0
        self.released = False
        self._opening = anyio.Lock()
        self._lifetime: AsyncGenerator[httpx2.AsyncClient, None] | None = None
        self._http: httpx2.AsyncClient | None = None
        self._clients: dict[Endpoint, openai.AsyncOpenAI] = {}

    async def client(self, endpoint: Endpoint) -> "openai.AsyncOpenAI":
        if endpoint not in self._clients:
            async with self._opening:
                if endpoint not in self._clients:
                    self._clients[endpoint] = await self._open(endpoint)
        return self._clients[endpoint]

    async def _open(self, endpoint: Endpoint) -> "openai.AsyncOpenAI":
        # Importing the SDK and loading certificates take most of a second, and other steps are running.
        try:
            if self._http is None:
                http = await anyio.to_thread.run_sync(_http_client, abandon_on_cancel=True)
                self._lifetime = self._until_the_loop_ends(http)
                self._http = await anext(self._lifetime)
            return await anyio.to_thread.run_sync(_sdk_client, endpoint, self._http, abandon_on_cancel=True)
        except Exception as error:  # The SDK reads proxies, certificates and headers from the environment.
            reason = endpoint.quote(str(error))
            raise ModelError(f"A client for {endpoint.public_url} could not be set up: {reason}") from None

    async def _until_the_loop_ends(
        self, http: "httpx2.AsyncClient"
    ) -> "AsyncGenerator[httpx2.AsyncClient, None]":
        """asyncio and trio both close unfinished generators as a loop ends: the one such hook they share."""
        try:
            yield http
        finally:
            # The connections refer to the loop, so a pool left in its variables would keep it alive.
            if _POOL.get(None) is self:
                _POOL.set(None)
            with anyio.CancelScope(shield=True), suppress(OSError):
                await http.aclose()

    async def close_if_released(self) -> None:
        if self.released and not self.calls and self._lifetime:
            await self._lifetime.aclose()


_POOL = RunVar[_Pool | None]("pacc_model_connections")


def _http_client() -> "httpx2.AsyncClient":
    import openai

    # In openai 2, the default client is not that of httpx2.
    return openai.DefaultAsyncHttpx2Client(event_hooks={"response": [_stay_on_the_server]})


class _Redirected(BaseException):
    """Not an `Exception`, which the SDK would take for a failure to connect."""


async def _stay_on_the_server(response: "httpx2.Response") -> None:
    """A redirect would take the headers and the body along, all but `Authorization`."""
    if response.has_redirect_location:
        here = response.request.url
        there = here.join(response.headers["location"])
        is_upgrade = (here.scheme, here.port, there.scheme, there.port) == ("http", None, "https", None)
        if there.host != here.host or not (
            is_upgrade or (there.scheme, there.port) == (here.scheme, here.port)
        ):
            raise _Redirected(f"{there.scheme}://{there.netloc.decode()}")


def _sdk_client(endpoint: Endpoint, http: "httpx2.AsyncClient") -> "openai.AsyncOpenAI":
    import openai

    parts = urlsplit(endpoint.url)
    return openai.AsyncOpenAI(
        base_url=parts._replace(path=endpoint.base_path, query="", fragment="").geturl(),
        default_query=dict(parse_qsl(parts.query)),
        # The SDK insists on a key. `_send` leaves the header out when there is none.
        api_key=endpoint.key or "none",
        timeout=openai.Timeout(None, connect=_CONNECT_SECONDS),
        # Its own retries cannot tell a spent quota or a refused schema from a busy server.
        max_retries=0,
        http_client=http,
    )


# Older SDKs log a request's headers and body, which may hold secrets. Other users of the SDK keep that log.
_IS_SENDING = ContextVar("pacc_is_sending", default=False)
logging.getLogger("openai._base_client").addFilter(
    lambda record: not (_IS_SENDING.get() and str(record.msg).startswith("Request options"))
)


async def _send(
    client: "openai.AsyncOpenAI",
    endpoint: Endpoint,
    path: str,
    body: dict[str, Json],
    stream: TextStream | None = None,
) -> RawResponse:
    import httpx2
    import openai

    headers = {
        name: openai.Omit() if value is None else value for name, value in endpoint.request_headers().items()
    }
    sending = _IS_SENDING.set(True)
    try:
        # The SDK's typed replies are not validated, so they would add only import time and CPU.
        response = await client.post(
            path, cast_to=httpx2.Response, body=body, options={"headers": headers}, stream=stream is not None
        )
        if stream is not None:
            # openai 2 wraps a streamed response.
            response = getattr(response, "response", response)
            try:
                if "text/event-stream" in response.headers.get("content-type", "").lower():
                    assembly = ChatAssembly() if path == CHAT_PATH else ResponsesAssembly()
                    return await _read_events(client, response, assembly, stream)
                await response.aread()
            finally:
                with anyio.CancelScope(shield=True):
                    await response.aclose()
    except openai.APIStatusError as error:
        response = error.response
    except _Redirected as error:
        raise ModelError(
            f"The model server at {endpoint.public_url} redirects to another, {endpoint.quote(str(error))}, "
            "which was sent nothing. If you trust that one, make it the base URL."
        ) from None
    except openai.APIConnectionError as error:
        cause = error.__cause__
        dropped = isinstance(cause, httpx2.ReadError | httpx2.WriteError | httpx2.RemoteProtocolError)
        raise (Dropped if dropped else Unreachable)(_root_cause(error)) from None
    except (OSError, httpx2.RequestError) as error:  # Errors in mid-stream may arrive unwrapped.
        raise Dropped(_root_cause(error)) from None
    except ValueError as error:
        raise ModelError(f"The request cannot be sent to a model: {endpoint.quote(str(error))}.") from None
    finally:
        _IS_SENDING.reset(sending)
    text = response.content.decode(json.detect_encoding(response.content), "replace")
    return RawResponse(response.status_code, response.headers, text)


async def _read_events(
    client: "openai.AsyncOpenAI", response: "httpx2.Response", assembly: Assembly, stream: TextStream
) -> RawResponse:
    import httpx2
    import openai

    saw_done = False

    async def watched() -> AsyncGenerator[bytes, None]:
        """The SDK ends alike at `[DONE]` and where a stream just stops."""
        nonlocal saw_done
        tail = b"\n"
        async for data in response.aiter_bytes():
            saw_done = saw_done or bool(_DONE.search(tail + data))
            tail = (tail + data)[-16:]
            yield data

    def failed(error: Json) -> RawResponse:
        code: Json = error.get("code") if isinstance(error, dict) else None
        status = 429 if code == "rate_limit_exceeded" else code if code in range(400, 600) else 500
        return RawResponse(status, response.headers, json.dumps({"error": error}))

    async with aclosing(watched()) as content:
        source = httpx2.Response(200, content=content, request=response.request)
        try:
            async with openai.AsyncStream(cast_to=object, response=source, client=client) as events:
                async for event in events:
                    if isinstance(event, dict):
                        if event.get("type") == "error":
                            return failed(event)
                        stream.write(assembly.add(event))
        except openai.APIConnectionError as error:
            raise Dropped(_root_cause(error)) from None
        except openai.APIError as error:
            return failed(error.body)
        except (ValueError, RecursionError):
            raise Dropped("a part of the reply is not JSON") from None
    if (body := assembly.body(saw_done=saw_done)) is None:
        raise Dropped("the reply broke off before its end")
    return RawResponse(response.status_code, response.headers, json.dumps(body))


def _root_cause(error: BaseException) -> str:
    """The operating system's reason, which the layers above it each replace with a vaguer one."""
    reason = "no reason was given"
    link: BaseException | None = error
    while link is not None:
        if isinstance(link, BaseExceptionGroup):
            link = link.exceptions[0]
        if isinstance(link, ConnectionRefusedError):
            return "the connection was refused"
        if isinstance(link, TimeoutError):
            return "connecting took too long"
        reason = str(link) or reason
        link = link.__cause__ or link.__context__
    return reason.rstrip(".")
