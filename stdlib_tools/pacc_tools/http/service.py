"""One server behind the pack's guards, for a source of tools that makes up its own requests."""

from collections.abc import Mapping
from typing import Any

from pacc_runtime import ToolContext, ToolError
from pacc_tools._settings import PackSettings
from pacc_tools.http._exchange import origin_of, parse_url
from pacc_tools.http._policy import (
    KEYS,
    HostPattern,
    HttpPolicy,
    address_of,
    filled,
    filled_headers,
    header_problem,
)
from pacc_tools.http._requests import Response, request

_LIMITS = ("timeout", "max_bytes", "private_networks")


class Service:
    """Its requests, and their redirects, reach one scheme, host and port.

    Attributes:
        headers: The names of the configured headers, in lower case.
        query: The names of the configured query parameters.
    """

    def __init__(
        self, url: str, name: str, own: Mapping[str, Any], shared: Mapping[str, Any], *, is_chosen: bool
    ) -> None:
        """`own` is the table called `name`, and goes before `shared`, which is `[http]`. Raises ValueError.

        Unless the user has chosen `url`, it is a stranger's word. It then opens no private network but loopback,
        and gets no credentials unencrypted.
        """
        self._settings = own, shared
        settings = PackSettings(name, own, ("headers", "query", *_LIMITS))
        try:
            self._origin = origin = origin_of(parse_url(url))
        except ToolError as error:
            raise ValueError(f"Its server cannot be used. {error}") from None
        if "*" in origin.host or HostPattern.parse(str(origin)) is None:
            raise ValueError(f"Its server `{origin.host}` is not a host's name. Set `base_url`.")
        secrets: set[str] = set()
        headers = filled_headers(settings, own.get("headers", {}), secrets)
        self._query = {
            key: filled(settings, "query", key, value, secrets) for key, value in own.get("query", {}).items()
        }
        if (headers or self._query) and origin.scheme == "http" and not (is_chosen or origin.is_local):
            raise ValueError(
                f"Its server `{origin}` is not encrypted. To send it credentials, set `base_url`."
            )
        # Another host's variables need not be set.
        by_host = PackSettings("http", shared, KEYS).tables("headers", '[http.headers."api.example.com"]')
        table = {
            **shared,
            **{key: own[key] for key in _LIMITS if key in own},
            "allow": [str(origin)],
            "headers": {host: each for host, each in by_host.items() if self._may_be(host)},
        }
        self._policy = HttpPolicy(table, secrets)
        self._policy.add_headers(HostPattern(*origin), headers)
        try:
            self.headers, self.query = frozenset(self._policy.headers_for(origin)), frozenset(self._query)
            if (address := address_of(origin.host)) and not (is_chosen or origin.is_local):
                # Listing an address allows it, so it is judged as if it had not been listed.
                HttpPolicy({**table, "allow": ["*"]}).usable(origin, [address])
        except ToolError as error:
            raise ValueError(str(error)) from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Service) and (self._origin, self._settings) == (
            other._origin,
            other._settings,
        )

    def __hash__(self) -> int:
        return hash(self._origin)

    def serves(self, url: str) -> bool:
        try:
            return origin_of(parse_url(url)) == self._origin
        except ToolError:
            return False

    def takes_header(self, name: str) -> bool:
        """Whether a call may set it."""
        return name.lower() not in self.headers and header_problem(name, "") is None

    async def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        content: bytes | None,
        usual: Mapping[str, str],
        write: ToolContext | None,
    ) -> Response:
        """`usual` are headers that the configured ones may replace. `write` is None for a read."""
        return await request(
            self._policy,
            method,
            url,
            query=self._query,
            headers=headers,
            content=content,
            usual=usual,
            write=write,
        )

    def _may_be(self, host: str) -> bool:
        """One that is no host is kept, for the policy to report."""
        pattern = HostPattern.parse(host)
        return pattern is None or pattern.matches(self._origin)
