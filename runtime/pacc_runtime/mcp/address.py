"""Where an MCP server is, and the secrets that reaching it takes."""

import hashlib
import os
import re
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

import attrs

from pacc_runtime.errors import UsageError
from pacc_runtime.models.endpoint import is_http_url
from pacc_runtime.values import Json, dump

_VARIABLE = re.compile(r"\$\{(?:env:)?(?P<name>[^{}]+?)(?::-(?P<default>[^{}]*))?\}")
_SECRET_NAME = re.compile(
    r"KEY|TOKEN|SECRET|PASS|AUTH|CREDENTIAL|COOKIE|(?<![A-Z])PAT(?![A-Z])", re.IGNORECASE
)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# Shorter values turn up in ordinary text by chance.
_SHORTEST_IN_MESSAGES = 4
_SHORTEST_IN_RESULTS = 8
# The fingerprints of the servers that this process runs inside.
ANCESTORS = "PACC_MCP_ANCESTORS"


@attrs.frozen(kw_only=True)
class OAuth:
    """What a login cannot find out from the server. Most need none of it."""

    client_id: str = ""
    client_secret: str = attrs.field(default="", repr=False)
    issuer: str = ""
    redirect_uri: str = ""
    # None leaves them to the server.
    scopes: tuple[str, ...] | None = None


@attrs.frozen(kw_only=True)
class Address:
    """Either a command or a URL. Any of its text may hold `${NAME}` or `${NAME:-default}`."""

    name: str
    command: tuple[str, ...] = attrs.field(default=(), repr=False)
    folder: str
    env: tuple[tuple[str, str], ...] = attrs.field(default=(), repr=False)
    url: str = attrs.field(default="", repr=False)
    headers: tuple[tuple[str, str], ...] = attrs.field(default=(), repr=False)
    oauth: OAuth = OAuth()
    startup_timeout: float = 60.0
    # The options with which `pacc login` finds this entry.
    found_with: tuple[str, ...] = attrs.field(default=(), eq=False)
    # Variables that hold a credential, whatever their names.
    passwords: tuple[str, ...] = ()

    def fingerprint(self) -> str:
        """Without `env`, whose values may grow with each process that passes them on."""
        return hashlib.sha256(ascii((self.name, self.command, self.folder)).encode()).hexdigest()[:12]


class Secrets:
    """Puts a placeholder wherever a server, or a library, repeats what it was given in confidence."""

    def __init__(self) -> None:
        self._in_messages: dict[str, str] = {}
        self._in_results: dict[str, str] = {}

    def add(self, value: str, placeholder: str, *, is_credential: bool) -> None:
        """Only credentials are hidden in results, where a value such as `${HOME}` may be part of the data."""
        value = value.strip()
        for spelling in (value, quote(os.fsencode(value), safe=""), dump(value)[1:-1]):
            if len(value) >= _SHORTEST_IN_MESSAGES:
                self._in_messages.setdefault(spelling, placeholder)
            if is_credential and len(value) >= _SHORTEST_IN_RESULTS:
                self._in_results.setdefault(spelling, placeholder)

    def hide(self, message: str) -> str:
        return _replaced(message, self._in_messages)

    def hide_in(self, value: Json) -> Json:
        if not self._in_results:
            return value
        if isinstance(value, dict):
            return {self.hide_in(key): self.hide_in(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide_in(item) for item in value]
        return _replaced(value, self._in_results) if isinstance(value, str) else value


def resolve(written: Address) -> tuple[Address, Secrets]:
    """The address with the environment's values in it. It must never be shown or stored."""
    secrets = Secrets()

    def filled(text: str, *, is_credential: bool = False) -> str:
        def value_of(match: re.Match[str]) -> str:
            name, default = match["name"], match["default"]
            value = os.environ.get(name)
            if not value and default is not None:
                return default
            if value is None and ":" in name:
                raise UsageError(
                    f"The MCP server `{written.name}` uses `{match[0]}`, which only another client can fill in. "
                    "Write the value, or `${NAME}` for an environment variable."
                )
            if value is None:
                raise UsageError(
                    f"The MCP server `{written.name}` needs the environment variable `{name}`, which is not set."
                )
            is_secret = is_credential or name in written.passwords or bool(_SECRET_NAME.search(name))
            secrets.add(value, f"${{{name}}}", is_credential=is_secret)
            return value

        return _VARIABLE.sub(value_of, text)

    def pairs(given: Iterable[tuple[str, str]]) -> Iterable[tuple[str, str]]:
        for key, text in given:
            is_credential = bool(_SECRET_NAME.search(key))
            value = filled(text, is_credential=is_credential)
            if is_credential and value == text and not os.path.isabs(value):
                secrets.add(value.removeprefix("Bearer "), f"<{key}>", is_credential=True)
            yield key, value

    address = attrs.evolve(
        written,
        command=tuple(map(filled, written.command)),
        env=tuple(pairs(written.env)),
        url=filled(written.url).strip(),
        headers=tuple((key, value.strip()) for key, value in pairs(written.headers)),
        oauth=attrs.evolve(
            written.oauth,
            client_id=filled(written.oauth.client_id).strip(),
            client_secret=filled(written.oauth.client_secret, is_credential=True).strip(),
            issuer=filled(written.oauth.issuer).strip(),
            redirect_uri=filled(written.oauth.redirect_uri).strip(),
        ),
    )
    secrets.add(address.oauth.client_secret, "<client_secret>", is_credential=True)
    if not address.command:
        _check_remote(address)
        parts = urlsplit(address.url)
        for hidden in (parts.password, parts.query):
            secrets.add(hidden or "", "...", is_credential=False)
    return address, secrets


def _check_remote(address: Address) -> None:
    if not is_http_url(address.url):
        raise UsageError(f"The `url` of the MCP server `{address.name}` must be an http or https URL.")
    for key, url in (("issuer", address.oauth.issuer), ("redirect_uri", address.oauth.redirect_uri)):
        if url and not is_http_url(url):
            raise UsageError(
                f"The `oauth.{key}` of the MCP server `{address.name}` must be an http or https URL."
            )
    for key, value in address.headers:
        if not (_HEADER_NAME.fullmatch(key) and value.isascii() and value.isprintable()):
            raise UsageError(
                f"The header `{key}` of the MCP server `{address.name}` holds a character that HTTP does not allow."
            )


def _replaced(text: str, placeholders: dict[str, str]) -> str:
    for value in sorted(placeholders, key=len, reverse=True):
        text = text.replace(value, placeholders[value])
    return text
