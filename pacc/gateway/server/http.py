"""Serves any number of clients over streamable HTTP, each in the session of its bearer token."""

import hashlib
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import anyio
import uvicorn
from mcp.server.auth.middleware.bearer_auth import BearerAuthBackend, RequireAuthMiddleware
from mcp.server.auth.provider import AccessToken
from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pacc.gateway.api import Gateway
from pacc.gateway.server.delivery import Delivery
from pacc.gateway.server.tools import Caller, server_for
from pacc.gateway.session import Session
from pacc_runtime.limits import MAX_SOURCE_BYTES

_DELIVERY = "pacc.delivery"
_SECONDS_TO_CLOSE = 2


def session_name(token: str) -> str:
    """The journal stores it, so it must not give the token away."""
    return f"token-{hashlib.sha256(token.encode()).hexdigest()[:32]}"


async def serve_http(gateway: Gateway, sessions: Mapping[str, Session], listener: socket.socket) -> None:
    """Until it is cancelled. `sessions` are by token."""
    tokens = _Tokens(sessions)

    def caller_of(context: ServerRequestContext) -> Caller:
        request = context.request
        assert isinstance(request, Request)
        name, opened = request.user.username, request.headers.get(MCP_SESSION_ID_HEADER)
        return Caller(tokens.sessions[name], (name, opened) if opened else None, request.scope[_DELIVERY])

    server = server_for(gateway, caller_of)
    # Given a loopback host, the SDK refuses every other `Host` and `Origin`.
    app = server.streamable_http_app(host=listener.getsockname()[0], max_request_body_size=MAX_SOURCE_BYTES)
    requests = _Requests(AuthenticationMiddleware(RequireAuthMiddleware(app, []), BearerAuthBackend(tokens)))
    web = _WebServer(
        uvicorn.Config(
            requests, lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=_SECONDS_TO_CLOSE
        )
    )

    async def serve() -> None:
        with anyio.CancelScope(shield=True):
            await web.serve([listener])

    async with server.session_manager.run(), anyio.create_task_group() as group:
        group.start_soon(serve)
        try:
            await anyio.sleep_forever()
        finally:
            web.should_exit = True
            requests.end_all()


class _WebServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are the command's."""
        yield


class _Tokens:
    """A token is looked up by its hash, so the time that takes tells nothing of the right one."""

    def __init__(self, sessions: Mapping[str, Session]) -> None:
        self.sessions = {session_name(token): session for token, session in sessions.items()}

    async def verify_token(self, token: str) -> AccessToken | None:
        name = session_name(token.strip())
        return AccessToken(token=token, client_id=name, scopes=[]) if name in self.sessions else None


class _Requests:
    """Gives each request a delivery, and watches its response.

    Before the protocol of 2026-07-28, the SDK lets a handler go on when its connection closes, and drops the result.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._open: set[anyio.CancelScope] = set()

    def end_all(self) -> None:
        for each in self._open:
            each.cancel()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope[_DELIVERY] = delivery = Delivery()
        has_started = has_ended = False

        async def watch_receive() -> Message:
            message = await receive()
            if message["type"] == "http.disconnect":
                await delivery.close()
            return message

        async def watch_send(message: Message) -> None:
            nonlocal has_started, has_ended
            await send(message)
            has_started, has_ended = True, "body" in message and not message.get("more_body")
            # Not the end of the response, since a client may hang up as soon as it has the result.
            if b'"structuredContent":' in message.get("body", b""):
                await delivery.written()

        with anyio.CancelScope() as serving:
            self._open.add(serving)
            try:
                await self._app(scope, watch_receive, watch_send)
            finally:
                self._open.remove(serving)
                await delivery.close()
        if not has_started:
            await Response("The server is stopping.", 503)(scope, receive, send)
        elif not has_ended:
            await send({"type": "http.response.body"})
