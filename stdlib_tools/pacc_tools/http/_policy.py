"""The `[http]` settings: where requests may go, with which headers, and which secrets are hidden in what comes back.

Nothing here looks a name up or opens a connection. No message quotes a header's value.
"""

import base64
import html
import os
import re
import socket
from collections.abc import Iterable, Iterator, Mapping, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Any, NamedTuple, Self, TypeAlias

from pacc_runtime import ToolError
from pacc_runtime.suggest import listed
from pacc_tools._settings import PackSettings

Address: TypeAlias = IPv4Address | IPv6Address

_NUMERIC = re.compile(r"(?:(?:0x[0-9a-f]*|[0-9]+)\.){0,3}(?:0x[0-9a-f]*|[0-9]+)")
_PATTERN = re.compile(
    r"(?:(?P<scheme>https?)://)?"
    r"(?P<host>\*|(?:\*\.)?[\w-]+(?:\.[\w-]+)*\.?|\[[0-9a-f:.]+\])"
    r"(?::(?P<port>[0-9]{1,5}))?/?",
    re.ASCII,
)
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Some versions of Python take these for public. The last is Azure's address for a machine's own host.
_ALSO_PRIVATE = tuple(
    map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "2002::/16", "3fff::/20", "168.63.129.16/32"))
)

KEYS = ("allow", "private_networks", "headers", "timeout", "max_bytes")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
# They frame or route the message, or turn a read into a write.
_RESERVED_HEADER = re.compile(
    r"host|content-length|transfer-encoding|connection|upgrade|te|trailer|expect|accept-encoding|proxy-.*"
    r"|x-http-method|x-(http-)?method-override"
)
_CREDENTIAL_NAME = re.compile(r"auth|token|key|secret|cookie|password|signature")
_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")

_HIDDEN = "[secret]"
# Shorter text turns up by chance, and hiding it would garble results.
_SHORTEST_SECRET = 4
_SHORTEST_ENCODED = 8


def address_of(host: str) -> Address | None:
    """The address that a host spells, in any form that a resolver takes (`127.1`, `0x7f000001`). None for a name."""
    try:
        address = ip_address(socket.inet_aton(host) if _NUMERIC.fullmatch(host) else host)
    except (OSError, ValueError):
        return None
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address


def canonical(host: str) -> str:
    host = host.lower().strip("[]").removesuffix(".")
    return str(address_of(host) or host)


def is_public(address: Address) -> bool:
    if address in _NAT64:
        return is_public(IPv4Address(address.packed[-4:]))
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in net for net in _ALSO_PRIVATE)


class Origin(NamedTuple):
    scheme: str
    # Canonical.
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"

    @property
    def is_local(self) -> bool:
        address = address_of(self.host)
        return self.host == "localhost" or (address is not None and address.is_loopback)


class HostPattern(NamedTuple):
    """`[scheme://]host[:port]`. What is left out matches anything."""

    scheme: str | None
    host: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> Self | None:
        text = text.lower()
        match = _PATTERN.fullmatch(f"[{text}]" if ":" in text and address_of(text) else text)
        if match is None or (match["port"] and not 0 < int(match["port"]) < 1 << 16):
            return None
        return cls(match["scheme"], canonical(match["host"]), int(match["port"]) if match["port"] else None)

    def matches(self, origin: Origin) -> bool:
        if self.scheme not in (None, origin.scheme) or self.port not in (None, origin.port):
            return False
        if self.host.startswith("*."):
            return origin.host.endswith(self.host[1:]) and address_of(origin.host) is None
        return self.host in ("*", origin.host)


class HttpPolicy:
    def __init__(self, table: Mapping[str, Any], secrets: Iterable[str] = ()) -> None:
        """`secrets` are hidden along with those of the table's headers."""
        settings = PackSettings("http", table, KEYS)
        self.hosts = settings.allowlist("hosts", "api.example.com")
        self.timeout = settings.seconds("timeout", 30)
        self.max_bytes = settings.size("max_bytes", 5 << 20)
        self._allowed = [_pattern(settings, "allow", host) for host in self.hosts]
        self._networks = [_network(settings, text) for text in settings.texts("private_networks")]
        self._headers: list[tuple[HostPattern, dict[str, str]]] = []
        hidden = set(secrets)
        for host, headers in settings.tables("headers", '[http.headers."api.example.com"]').items():
            pattern = _pattern(settings, "headers", host)
            if pattern.host == "*":
                raise settings.error("headers", "cannot be for `*`, which would send them to any host.")
            self.add_headers(pattern, filled_headers(settings, headers, hidden))
        self.scrubber = Scrubber(hidden)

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

    def add_headers(self, pattern: HostPattern, headers: dict[str, str]) -> None:
        """They replace earlier ones of the same names."""
        self._headers.append((pattern, headers))

    def _permits(self, origin: Origin, address: Address) -> bool:
        if is_public(address) or any(address in network for network in self._networks):
            return True
        # Whoever runs a name's DNS decides where it leads, so listing a host allows a private address only
        # if the host is that address, or `localhost`.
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


def _pattern(settings: PackSettings, key: str, text: str) -> HostPattern:
    if pattern := HostPattern.parse(text):
        return pattern
    raise settings.error(
        key,
        f"has `{text.rpartition('@')[2].partition('?')[0]}`, which is not a host. Write it in ASCII and with no "
        "user or path, as in `api.example.com`, `*.example.com` or `http://localhost:8080`.",
    )


def _network(settings: PackSettings, text: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(text)
    except ValueError:
        raise settings.error(
            "private_networks", f"has `{text}`, which is not an address or a network such as `10.1.0.0/16`."
        ) from None


def filled_headers(settings: PackSettings, headers: Mapping[str, str], secrets: set[str]) -> dict[str, str]:
    values = {name: filled(settings, "headers", name, value, secrets) for name, value in headers.items()}
    for name, value in values.items():
        if problem := header_problem(name, value):
            raise settings.error("headers", f"is not usable. {problem}")
    return {name.lower(): value for name, value in values.items()}


def filled(settings: PackSettings, key: str, name: str, template: str, secrets: set[str]) -> str:
    """A value with its variables filled in. What must stay hidden is added to `secrets`."""

    def read(variable: re.Match[str]) -> str:
        secret = os.environ.get(variable[1], "").strip()
        if len(secret) < _SHORTEST_SECRET:
            state = "too short to be kept secret: write its value in its place" if secret else "not set"
            raise settings.error(key, f"needs the environment variable `{variable[1]}`, which is {state}.")
        secrets.add(secret)
        return secret

    if "${" in _VARIABLE.sub("", template) or re.search(r"(?:^|\s)\$[A-Z_]+$", template):
        raise settings.error(key, f"has a misspelt variable in `{name}`. Write it as `${{NAME}}`.")
    value = _VARIABLE.sub(read, template).strip()
    if _CREDENTIAL_NAME.search(name.lower()):
        # Without its scheme, as in `Bearer TOKEN`.
        credential = value.split(" ", 1)[-1] if name.lower() == "authorization" else value
        if len(credential) >= _SHORTEST_SECRET:
            secrets.add(credential)
    return value


class Scrubber:
    """Takes secrets out of whatever a server sends back, in the spellings in which servers echo them."""

    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {form for secret in secrets for form in (secret, *_in_base64(secret))}
        # The longest first, since one secret may hold another.
        patterns = ["".join(map(_spellings, form)) for form in sorted(forms, key=len, reverse=True)]
        self._pattern = re.compile("|".join(patterns), re.IGNORECASE) if patterns else None

    def text(self, text: str) -> str:
        return self._pattern.sub(_HIDDEN, text) if self._pattern else text

    def value(self, value: Any) -> Any:
        if self._pattern is None:
            return value
        if isinstance(value, dict):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        return _HIDDEN if type(value) in (int, float) and self._pattern.search(str(value)) else value


def _spellings(character: str) -> str:
    """A character as itself, or escaped for a URL, JSON or HTML."""
    if character.isalnum():
        return character
    code = ord(character)
    plain = {character, f"\\{character}", html.escape(character), "+" if character == " " else character}
    escaped = f"%(?:25)?{code:02x}", rf"\\u{code:04x}", f"&#0*{code};", f"&#x0*{code:x};"
    return f"(?:{'|'.join((*escaped, *map(re.escape, sorted(plain, key=len, reverse=True))))})"


def _in_base64(secret: str) -> Iterator[str]:
    """For each of the three places where it can start in a longer text, the characters that it alone decides."""
    for before in range(3):
        encoded = base64.b64encode(bytes(before) + secret.encode()).decode()
        core = encoded[(before * 8 + 5) // 6 : (before + len(secret)) * 8 // 6]
        if len(core) >= _SHORTEST_ENCODED:
            yield core
            yield core.replace("+", "-").replace("/", "_")
