"""What a host's name or address stands for. Pure: nothing here looks a name up or opens a connection."""

import re
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple, Self, TypeAlias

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
