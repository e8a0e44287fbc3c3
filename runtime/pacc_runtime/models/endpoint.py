"""Where a model's server is and how to sign in to it. No secret leaves here for a message or a journal."""

import os
import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import attrs

from pacc_runtime.errors import ModelError, UsageError
from pacc_runtime.values import shorten, well_formed

DEFAULT_URL = "https://api.openai.com/v1"
CHAT_PATH = "/chat/completions"
RESPONSES_PATH = "/responses"
# Any other parameter of a URL may be a credential.
_PUBLIC_PARAMETERS = {"api-version"}
_QUOTE_WIDTH = 300
# A secret this long is hidden inside words too, and so is a word that shows only this much of its start.
_TELLING_LENGTH = 8
# Anything shorter among headers and fields is a setting, and hiding it would garble messages.
_SHORTEST_SECRET = 4
_KEY_HEADERS = {"authorization", "api-key", "x-api-key", "x-goog-api-key"}
_ACCOUNT_HEADERS = ("OpenAI-Organization", "OpenAI-Project")


@attrs.frozen
class Endpoint:
    url: str = attrs.field(repr=False)
    key: str = attrs.field(repr=False)
    # Where the key came from, or would: "`OPENAI_API_KEY`".
    key_source: str
    headers: tuple[tuple[str, str], ...] = attrs.field(default=(), repr=False)
    # The text among the headers and the extra fields.
    confidential: tuple[str, ...] = attrs.field(default=(), repr=False)

    def __attrs_post_init__(self) -> None:
        if not is_http_url(self.url):
            raise UsageError(
                "The model's base URL must be an `http://` or `https://` address, such as "
                "`http://127.0.0.1:8080/v1`. Check `--base-url` or `OPENAI_BASE_URL`."
            )

    @property
    def public_url(self) -> str:
        return without_credentials(self.url)

    @property
    def is_default(self) -> bool:
        return urlsplit(self.url).hostname == urlsplit(DEFAULT_URL).hostname

    @property
    def base_path(self) -> str:
        return _base_path(self.url)

    @property
    def has_key(self) -> bool:
        return bool(self.key) or holds_key(name for name, _ in self.headers)

    def origin_of(self, model: str) -> str:
        """Marks a reply's state, which only the server and model that wrote it may get back."""
        return f"{model} at {urlsplit(self.public_url).netloc.lower()}{self.base_path}"

    def request_headers(self) -> dict[str, str | None]:
        """The headers to set on every request, with None for those that the SDK must leave out."""
        # The SDK adds the environment's headers to every client, whatever its server.
        headers: dict[str, str | None] = {}
        if not is_same_server(self.url, environment_url() or DEFAULT_URL):
            headers |= dict.fromkeys(_custom_headers())
            if not self.is_default:
                headers |= dict.fromkeys(_ACCOUNT_HEADERS)
        headers["Authorization"] = f"Bearer {self.key}" if self.key else None
        own = {name.lower() for name, _ in self.headers}
        return {name: value for name, value in headers.items() if name.lower() not in own} | dict(
            self.headers
        )

    def check_key(self) -> None:
        if self.is_default and not self.has_key:
            raise ModelError(
                f"There is no API key for {self.public_url}: set {self.key_source}, or name a local server "
                "with `--base-url` or `OPENAI_BASE_URL`."
            )
        if not (self.key.isascii() and self.key.isprintable()):
            raise ModelError(f"The API key in {self.key_source} holds a character that no key can have.")
        for name, value in self.headers:
            if not is_header_value(value):
                raise ModelError(
                    f"The value of the header `{name}` holds a character that no header can have."
                )

    def quote(self, text: str) -> str:
        """Someone else's words as one short, printable line, without the secrets that servers echo."""
        for secret in self._secrets():
            text = _hide(secret, text)
        line = " ".join(text[: 4 * _QUOTE_WIDTH].split())
        return shorten("".join(filter(str.isprintable, well_formed(line))), _QUOTE_WIDTH)

    def _secrets(self) -> list[str]:
        parts = urlsplit(self.url)
        login = parts.password or parts.username or ""
        parameters = [value for name, value in parse_qsl(parts.query) if name not in _PUBLIC_PARAMETERS]
        added = [*self.confidential, *_custom_headers().values()]
        added += [text.removeprefix("Bearer ").removeprefix("Basic ") for text in added]
        secrets = {self.key, login, unquote(login), *parameters}
        secrets.update(text for text in added if len(text) >= _SHORTEST_SECRET)
        return sorted(filter(None, secrets), key=len, reverse=True)


def environment_url() -> str:
    return os.environ.get("OPENAI_BASE_URL", "").strip()


def is_header_value(text: object) -> bool:
    return isinstance(text, str) and text.isascii() and text.strip().isprintable()


def holds_key(header_names: Iterable[str]) -> bool:
    return any(name.lower() in _KEY_HEADERS for name in header_names)


def is_same_server(one: str, other: str) -> bool:
    """The path counts, since a gateway passes each of its paths on to another provider."""

    def place(url: str) -> object:
        parts = urlsplit(url)
        return (
            parts.scheme,
            parts.hostname,
            parts.port or (443 if parts.scheme == "https" else 80),
            _base_path(url),
        )

    one, other = one.strip(), other.strip()
    return is_http_url(one) and is_http_url(other) and place(one) == place(other)


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return usable and url.isprintable() and " " not in url


def without_credentials(url: str) -> str:
    parts = urlsplit(url)
    query = urlencode([pair for pair in parse_qsl(parts.query) if pair[0] in _PUBLIC_PARAMETERS])
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query, fragment="").geturl()


def _base_path(url: str) -> str:
    # People paste the whole address of the endpoint as often as its base.
    return urlsplit(url).path.rstrip("/").removesuffix(CHAT_PATH).removesuffix(RESPONSES_PATH)


def _custom_headers() -> dict[str, str]:
    lines = (line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n"))
    return {name.strip(): value.strip() for name, colon, value in lines if colon}


def _hide(secret: str, text: str) -> str:
    if len(secret) < _TELLING_LENGTH:
        return re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "[hidden]", text)
    start = re.escape(secret[:_TELLING_LENGTH])
    return re.sub(rf"{start}[^\s\"'`,]*", "[hidden]", text.replace(secret, "[hidden]"))
