"""Who may use the page. Every request passes here first.

- The `Host` must be this server's own, so that another site cannot point its name at loopback and read the page.
- A request that another origin has made is refused, but for a link that the person follows.
- The printed address has the token. Opening it sets a cookie, so that later addresses are safe to pass on.
- A browser sends a cookie to every port of its host. So the cookie is only derived from the token, and only reads. A
  change needs the token itself in a header, which the page's script keeps in its own origin's storage.
"""

import hashlib
import hmac

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pacc.views.report.page import security_policy

_READING = ("GET", "HEAD")
_NO_TOKEN = "This page needs its token. Open the whole address that `pacc ui` printed when it last started."


class Guard:
    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app = app
        self._token = token
        self._hosts = [host if port == 80 else f"{host}:{port}" for host in ("127.0.0.1", "localhost")]
        self._cookie_name = f"pacc-ui-{port}"
        self._cookie = hashlib.sha256(token.encode()).hexdigest()
        self._headers = {
            "Content-Security-Policy": f"{security_policy(is_served=True)}; frame-ancestors 'none'",
            "Cache-Control": "no-store",
            "Cross-Origin-Opener-Policy": "same-origin",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "strict-origin",
            "X-Content-Type-Options": "nosniff",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        refusal, headers = self._refusal(request), self._headers
        if refusal is None and _same(request.query_params.get("token"), self._token):
            headers = headers | {
                "Set-Cookie": f"{self._cookie_name}={self._cookie}; Path=/; HttpOnly; SameSite=Lax"
            }

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(headers)
            await send(message)

        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> PlainTextResponse | None:
        headers, only_reads = request.headers, request.method in _READING
        if (host := headers.get("host", "").lower()) not in self._hosts:
            return PlainTextResponse(f"This page is served only as {' or '.join(self._hosts)}.", 403)
        is_link = only_reads and headers.get("sec-fetch-dest") == "document"
        is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_link
        if is_foreign or headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("Another site cannot use this page.", 403)
        has_token = _same(headers.get("authorization"), f"Bearer {self._token}")
        may_read = _same(request.query_params.get("token"), self._token) or _same(
            request.cookies.get(self._cookie_name), self._cookie
        )
        return None if has_token or (only_reads and may_read) else PlainTextResponse(_NO_TOKEN, 403)


def _same(given: str | None, secret: str) -> bool:
    return given is not None and hmac.compare_digest(given.encode(errors="replace"), secret.encode())
