"""One request with its redirects, under the policy.

Each hop is checked against the allowlist. Its host is looked up once, and the connection goes to the very address
that was judged. No proxy, cookie or connection is kept or taken from the environment.
"""

import functools
import socket
import ssl
from collections.abc import Mapping
from typing import Any, NamedTuple

import anyio
import httpx2

from pacc_runtime import OutcomeUnknown, ToolError
from pacc_tools.http._policy import Address, HttpPolicy, Origin, address_of, canonical, header_problem

_MAX_REDIRECTS = 10
_PORTS = {"http": 80, "https": 443}
_READ_REDIRECTS = (301, 302, 303, 307, 308)
# Only these say that a write was not carried out, and is to be sent again as it is.
_WRITE_REDIRECTS = (307, 308)
_USUAL_HEADERS = {"user-agent": "pacc", "accept": "*/*", "accept-encoding": "gzip, deflate"}


class Answer(NamedTuple):
    url: httpx2.URL
    status: int
    headers: httpx2.Headers
    # Decompressed. None if it cannot be had, and then `problem` says why.
    content: bytes | None
    problem: str = ""


async def resolve(host: str, port: int) -> list[str]:
    return [found[4][0] for found in await anyio.getaddrinfo(host, port, type=socket.SOCK_STREAM)]


class Exchange:
    def __init__(
        self, policy: HttpPolicy, method: str, content: bytes | None, usual: Mapping[str, str], writes: bool
    ) -> None:
        """`usual` are headers that the plan's and the configured ones may replace."""
        self._policy, self._method, self._content = policy, method, content
        self._writes = writes
        self._usual = {**_USUAL_HEADERS, **usual}
        # Whether a server may be acting on the request.
        self._sent = False

    async def run(self, url: str, query: Mapping[str, Any] | None, headers: Mapping[str, str]) -> Answer:
        target = _with_query(parse_url(url), query)
        origin = origin_of(target)
        self._policy.check_host(origin)
        all_headers = _merge(headers, self._policy.headers_for(origin))
        try:
            with anyio.fail_after(self._policy.timeout):
                return await self._follow(target, all_headers)
        except (TimeoutError, httpx2.TimeoutException):
            reason = f"it timed out after {self._policy.timeout:g} seconds"
        except (httpx2.HTTPError, OSError, UnicodeError) as error:
            reason = str(error).rstrip(".") or "the connection was lost"
        if self._sent and self._writes:
            raise OutcomeUnknown(
                f"The {self._method} to `{origin}` was sent, and its answer was lost: {reason}."
            )
        raise ToolError(f"The {self._method} to `{origin}` failed: {reason}.")

    async def _follow(self, url: httpx2.URL, headers: Mapping[str, str]) -> Answer:
        for _ in range(_MAX_REDIRECTS + 1):
            answer = await self._hop(url, headers)
            if not self._redirects(answer.status, answer.headers):
                return answer
            self._sent = False
            following = self._redirected(url, answer.headers["location"])
            if origin_of(following) != origin_of(url):
                # For good: a stranger's redirect must not lead back to a host with its credentials.
                headers = {name: value for name, value in headers.items() if name == "accept"}
            url = following
        raise ToolError(f"`{origin_of(url)}` redirected more than {_MAX_REDIRECTS} times.")

    def _redirects(self, status: int, headers: httpx2.Headers) -> bool:
        return "location" in headers and status in (_WRITE_REDIRECTS if self._writes else _READ_REDIRECTS)

    def _redirected(self, url: httpx2.URL, location: str) -> httpx2.URL:
        source = origin_of(url)
        try:
            following = parse_url(location, url)
            target = origin_of(following)
            self._policy.check_host(target)
            if source.scheme == "https" and target.scheme == "http":
                raise ToolError(f"`{target}` is not encrypted.")
            if target != source and self._writes:
                raise ToolError(f"A write goes only to the host that the plan names, and not to `{target}`.")
            if target != source and self._policy.scrubber.text(location) != location:
                raise ToolError(f"It would pass a secret to `{target}`.")
        except ToolError as error:
            raise ToolError(f"A redirect from `{source}` was not followed. {error}") from None
        return following

    async def _hop(self, url: httpx2.URL, headers: Mapping[str, str]) -> Answer:
        origin = origin_of(url)
        *earlier, last = self._policy.usable(origin, await _addresses(origin))
        for address in earlier:
            try:
                # An address that never answers must leave time for the next.
                return await self._send(url, address, headers, self._policy.timeout / 4)
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                continue
        return await self._send(url, last, headers, None)

    async def _send(
        self, url: httpx2.URL, address: Address, headers: Mapping[str, str], patience: float | None
    ) -> Answer:
        request = httpx2.Request(
            self._method,
            url.copy_with(host=str(address)),
            headers={"host": url.netloc.decode(), **self._usual, **headers},
            content=self._content,
            extensions={
                "sni_hostname": origin_of(url).host,
                "timeout": {"connect": patience},
                "trace": self._trace,
            },
        )
        async with httpx2.AsyncHTTPTransport(verify=_tls_context(url.scheme)) as transport:
            response = await transport.handle_async_request(request)
            answer = Answer(url, response.status_code, response.headers, b"")
            if self._redirects(answer.status, answer.headers):
                return answer
            return await self._with_content(answer, response)

    async def _trace(self, event: str, details: object) -> None:
        self._sent |= event.endswith("send_request_headers.started")

    async def _with_content(self, answer: Answer, response: httpx2.Response) -> Answer:
        content, limit = bytearray(), self._policy.max_bytes
        chunks: Any = response.aiter_bytes()
        try:
            async for chunk in chunks:
                content += chunk
                if len(content) > limit:
                    return answer._replace(
                        content=None, problem=f"is larger than the limit of {limit:,} bytes"
                    )
        except httpx2.DecodingError:
            return answer._replace(content=None, problem="cannot be decompressed")
        finally:
            await chunks.aclose()
        return answer._replace(content=bytes(content))


@functools.cache
def _tls_context(scheme: str) -> ssl.SSLContext:
    # Loading the certificates takes longer than a local request does.
    return httpx2.create_ssl_context() if scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


async def _addresses(origin: Origin) -> list[Address]:
    if address := address_of(origin.host):
        return [address]
    try:
        found = await resolve(origin.host, origin.port)
    except (OSError, UnicodeError):
        raise ToolError(f"The host `{origin.host}` was not found.") from None
    return [address for text in dict.fromkeys(found) if (address := address_of(text))]


def parse_url(text: str, base: httpx2.URL | None = None) -> httpx2.URL:
    try:
        url = httpx2.URL(text.strip(" ")) if base is None else base.join(text)
    except (httpx2.InvalidURL, ValueError) as error:
        raise ToolError(f"The URL is not valid: {str(error).rstrip('.')}.") from None
    if url.scheme not in _PORTS or not url.raw_host:
        raise ToolError("The URL must start with `https://` or `http://`, and name a host.")
    if url.userinfo:
        raise ToolError("The URL must hold no user or password. Credentials belong in `[http.headers]`.")
    if url.port is not None and not 0 < url.port < 1 << 16:
        raise ToolError("The URL's port must be from 1 to 65535.")
    return url


def _with_query(url: httpx2.URL, query: Mapping[str, Any] | None) -> httpx2.URL:
    """The URL's own query stays as it is written, since it may be signed."""
    if not (added := encode_fields(query or {})):
        return url
    try:
        return url.copy_with(query=url.query + b"&" + added if url.query else added)
    except httpx2.InvalidURL as error:
        raise ToolError(f"The URL is not valid: {str(error).rstrip('.')}.") from None


def encode_fields(fields: Mapping[str, Any]) -> bytes:
    return str(
        httpx2.QueryParams({name: value for name, value in fields.items() if value is not None})
    ).encode()


def origin_of(url: httpx2.URL) -> Origin:
    return Origin(url.scheme, canonical(url.raw_host.decode()), url.port or _PORTS[url.scheme])


def _merge(given: Mapping[str, str], configured: Mapping[str, str]) -> dict[str, str]:
    for name, value in given.items():
        if problem := header_problem(name, value):
            raise ToolError(problem)
        if name.lower() in configured:
            raise ToolError(f"The header `{name}` is configured for this host. Leave it out.")
    return {name.lower(): value.strip() for name, value in given.items()} | dict(configured)
