"""Where a model's server is and how to sign in to it. No secret leaves here for a message or a journal."""

import re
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


@attrs.frozen
class Endpoint:
    url: str = attrs.field(repr=False)
    key: str = attrs.field(repr=False)
    # Where the key came from, or would: "`OPENAI_API_KEY`".
    key_source: str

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
        # People paste the whole address of the endpoint as often as its base.
        return urlsplit(self.url).path.rstrip("/").removesuffix(CHAT_PATH).removesuffix(RESPONSES_PATH)

    def request_headers(self) -> dict[str, str | None]:
        """The headers to set on every request, with None for those that the SDK must leave out."""
        return {"Authorization": f"Bearer {self.key}" if self.key else None}

    def check_key(self) -> None:
        if self.is_default and not self.key:
            raise ModelError(
                f"There is no API key for {self.public_url}: set {self.key_source}, or name a local server "
                "with `--base-url` or `OPENAI_BASE_URL`."
            )
        if not (self.key.isascii() and self.key.isprintable()):
            raise ModelError(f"The API key in {self.key_source} holds a character that no key can have.")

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
        return sorted(filter(None, {self.key, login, unquote(login), *parameters}), key=len, reverse=True)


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


def _hide(secret: str, text: str) -> str:
    if len(secret) < _TELLING_LENGTH:
        return re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "[hidden]", text)
    start = re.escape(secret[:_TELLING_LENGTH])
    return re.sub(rf"{start}[^\s\"'`,]*", "[hidden]", text.replace(secret, "[hidden]"))
