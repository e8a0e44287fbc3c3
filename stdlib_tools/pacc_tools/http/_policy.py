"""The `[http]` settings: where requests may go, and with which headers. No message quotes a header's value."""

import os
import re
from collections.abc import Mapping, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any

from pacc_runtime import ToolError
from pacc_tools._settings import Settings, listed
from pacc_tools.http._addresses import Address, HostPattern, Origin, address_of, is_public
from pacc_tools.http._secrets import SHORTEST_SECRET, Scrubber

_KEYS = ("allow", "private_networks", "headers", "timeout", "max_bytes")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
# They frame or route the message, or turn a read into a write.
_RESERVED_HEADER = re.compile(
    r"host|content-length|transfer-encoding|connection|upgrade|te|trailer|expect|accept-encoding|proxy-.*"
    r"|x-http-method|x-(http-)?method-override"
)
_CREDENTIAL_HEADER = re.compile(r"auth|token|key|secret|cookie|password|signature")
_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


class Policy:
    def __init__(self, table: Mapping[str, Any]) -> None:
        settings = Settings("http", table, _KEYS)
        self.hosts = settings.allowlist("hosts", "api.example.com")
        self.timeout = settings.seconds("timeout", 30)
        self.max_bytes = settings.size("max_bytes", 5 << 20)
        self._allowed = [_pattern(settings, "allow", host) for host in self.hosts]
        self._networks = [_network(settings, text) for text in settings.texts("private_networks")]
        self._headers: list[tuple[HostPattern, dict[str, str]]] = []
        secrets: set[str] = set()
        for host, headers in settings.tables("headers", '[http.headers."api.example.com"]').items():
            pattern = _pattern(settings, "headers", host)
            if pattern.host == "*":
                raise settings.error("headers", "cannot be for `*`, which would send them to any host.")
            filled = {name.lower(): _fill(settings, name, value, secrets) for name, value in headers.items()}
            self._headers.append((pattern, filled))
        self.scrubber = Scrubber(secrets)

    def check_host(self, origin: Origin) -> None:
        if not any(pattern.matches(origin) for pattern in self._allowed):
            raise ToolError(f"`{origin}` is not an allowed host. The allowed hosts are {listed(self.hosts)}.")

    def usable(self, origin: Origin, addresses: Sequence[Address]) -> list[Address]:
        """Those of a host's addresses that may be connected to: one at least."""
        if usable := [address for address in addresses if self._permits(origin, address)]:
            return usable
        raise ToolError(
            f"`{origin}` is at {listed(map(str, addresses))}, which is not a public address. "
            "To use it, list it in `private_networks` under `[http]`."
        )

    def headers_for(self, origin: Origin) -> dict[str, str]:
        headers: dict[str, str] = {}
        for pattern, configured in self._headers:
            if pattern.matches(origin):
                if origin.scheme == "http" and pattern.scheme is None and not origin.is_local:
                    raise ToolError(
                        f"The headers that are configured for `{origin.host}` are not sent unencrypted. "
                        "Use `https://`."
                    )
                headers |= configured
        return headers

    def _permits(self, origin: Origin, address: Address) -> bool:
        if is_public(address) or any(address in network for network in self._networks):
            return True
        # Whoever runs a name's DNS decides where it leads, so only an address or `localhost` lists itself.
        stands_for_itself = (
            address.is_loopback if origin.host == "localhost" else address_of(origin.host) == address
        )
        return stands_for_itself and any(
            pattern.host == origin.host and pattern.matches(origin) for pattern in self._allowed
        )


def header_problem(name: str, value: str) -> str | None:
    if not _HEADER_NAME.fullmatch(name):
        return f"{name[:60]!r} is not a header's name."
    if _RESERVED_HEADER.fullmatch(name.lower().replace("_", "-")):
        return f"The header `{name}` cannot be set."
    if not _HEADER_VALUE.fullmatch(value):
        return f"The header `{name}` holds a line break or another character that is not printable ASCII."
    return None


def _pattern(settings: Settings, key: str, text: str) -> HostPattern:
    if pattern := HostPattern.parse(text):
        return pattern
    raise settings.error(
        key,
        f"has `{text.rpartition('@')[2].partition('?')[0]}`, which is not a host. Write it in ASCII and with no "
        "user or path, as in `api.example.com`, `*.example.com` or `http://localhost:8080`.",
    )


def _network(settings: Settings, text: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(text)
    except ValueError:
        raise settings.error(
            "private_networks", f"has `{text}`, which is not an address or a network such as `10.1.0.0/16`."
        ) from None


def _fill(settings: Settings, name: str, template: str, secrets: set[str]) -> str:
    """A header's value with its variables filled in. What must stay hidden is added to `secrets`."""

    def read(variable: re.Match[str]) -> str:
        secret = os.environ.get(variable[1], "").strip()
        if len(secret) < SHORTEST_SECRET:
            state = "too short to be kept secret: write its value in its place" if secret else "not set"
            raise settings.error(
                "headers", f"needs the environment variable `{variable[1]}`, which is {state}."
            )
        secrets.add(secret)
        return secret

    if "${" in _VARIABLE.sub("", template) or re.search(r"(?:^|\s)\$[A-Z_]+$", template):
        raise settings.error("headers", f"has a misspelt variable in `{name}`. Write it as `${{NAME}}`.")
    value = _VARIABLE.sub(read, template).strip()
    if problem := header_problem(name, value):
        raise settings.error("headers", f"is not usable. {problem}")
    if _CREDENTIAL_HEADER.search(name.lower()):
        # Without its scheme, as in `Bearer TOKEN`.
        credential = value.split(" ", 1)[-1] if name.lower() == "authorization" else value
        if len(credential) >= SHORTEST_SECRET:
            secrets.add(credential)
    return value
