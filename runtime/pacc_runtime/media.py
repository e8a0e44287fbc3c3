"""Images and PDFs inside values: how they are recognised, shown in text, and sent to a model.

A medium is an object with a `mimeType` and base64 text, as MCP spells it: in `data` beside a `type`, or in the `blob`
of a resource. A content part's data URL is one too. Text never holds that base64: it has a placeholder there, and the
medium follows as a content part.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from pacc_runtime.values import Json, shorten

MAX_SENT = 20
# Of one request's media, as base64.
MAX_SENT_LENGTH = 28 << 20

_PDF = "application/pdf"
_SENDABLE = ("image/png", "image/jpeg", "image/gif", "image/webp", _PDF)
_TYPES_WITH_DATA = ("image", "document", "audio", "blob")
_BASE64 = re.compile(r"[A-Za-z0-9+/]++={0,2}")
_DATA_URL = re.compile(r"data:([\w.+/-]{1,100});base64,")
_DROPPED = {"type": "text", "text": "[no longer shown, to make room for later attachments]"}


class Medium(NamedTuple):
    mime_type: str
    data: str

    def __str__(self) -> str:
        size = len(self.data) * 3 // 4 - self.data[-2:].count("=")
        return f"{shorten(self.mime_type)}, {size:,} bytes"

    def part(self, number: int) -> Json:
        """As Chat Completions spells it."""
        url = f"data:{self.mime_type};base64,{self.data}"
        if self.mime_type == _PDF:
            return {"type": "file", "file": {"filename": f"attachment-{number}.pdf", "file_data": url}}
        return {"type": "image_url", "image_url": {"url": url}}


def with_placeholders(value: Json) -> Json:
    """The value with a short description in the place of each medium's base64."""
    return _replaced(value, lambda medium: f"[{medium}]", {})


class Attachments:
    """Collects the media of one message, numbered after those of the `earlier` messages."""

    def __init__(self, warn: Callable[[str, str], None], earlier: list[Json] | None = None) -> None:
        self.warn = warn
        self._earlier = earlier or []
        # Each attachment is two parts, its label and itself.
        self._first = 1 + sum(len(m["content"]) // 2 for m in self._earlier if isinstance(m["content"], list))
        self._numbers: dict[Medium, int] = {}
        self._length = 0
        self._has_warned = False

    def take_from(self, value: Json) -> Json:
        """The value with placeholders, which say which attachment each medium is, or why it is none."""
        return _replaced(value, self._attach, {})

    def __bool__(self) -> bool:
        return bool(self._numbers)

    def after(self, text: str) -> Json:
        """The content of a user's message."""
        parts = [{"type": "text", "text": text}]
        for medium, number in self._numbers.items():
            parts += [{"type": "text", "text": f"Attachment {number}:"}, medium.part(number)]
        return parts if self else text

    def earlier_with_room(self) -> list[Json]:
        """The earlier messages, less their oldest media if the request would otherwise be past its bounds."""
        count, length = len(self._numbers), self._length
        messages = list(self._earlier)
        for index, message in reversed(list(enumerate(messages))):
            if not isinstance(message["content"], list):
                continue
            parts = list(message["content"])
            for position, part in reversed(list(enumerate(parts))):
                if part["type"] != "text":
                    url = part["file"]["file_data"] if part["type"] == "file" else part["image_url"]["url"]
                    count, length = count + 1, length + len(url)
                    if count > MAX_SENT or length > MAX_SENT_LENGTH:
                        parts[position] = _DROPPED
            messages[index] = message | {"content": parts}
        return messages

    def _attach(self, medium: Medium) -> str:
        if medium not in self._numbers:
            if reason := self._obstacle(medium):
                if not self._has_warned:
                    self.warn("media-not-sent", f"The model was not sent [{medium}]: {reason}.")
                self._has_warned = True
                return f"[{medium}; not attached: {reason}]"
            self._numbers[medium] = self._first + len(self._numbers)
            self._length += len(medium.data)
        return f"[attachment {self._numbers[medium]}: {medium}]"

    def _obstacle(self, medium: Medium) -> str | None:
        if medium.mime_type not in _SENDABLE:
            return "only PNG, JPEG, GIF, WebP and PDF can be sent"
        if len(self._numbers) == MAX_SENT or self._length + len(medium.data) > MAX_SENT_LENGTH:
            return f"a request holds at most {MAX_SENT} media, of {MAX_SENT_LENGTH * 3 // 4 >> 20} MiB in all"
        return None if _BASE64.fullmatch(medium.data) else "its data is not base64"


def _replaced(value: Json, replace: Callable[[Medium], str], seen: dict[int, Json]) -> Json:
    """Values share their parts, so `seen` has each walked once."""
    if not isinstance(value, dict | list):
        return value
    if id(value) not in seen:
        if isinstance(value, list):
            seen[id(value)] = [_replaced(item, replace, seen) for item in value]
        elif found := _medium_in(value):
            key, mime_type, data = found
            medium = Medium(mime_type.partition(";")[0].lower().replace("image/jpg", "image/jpeg"), data)
            seen[id(value)] = value | {key: replace(medium)}
        else:
            seen[id(value)] = {name: _replaced(item, replace, seen) for name, item in value.items()}
    return seen[id(value)]


def _medium_in(value: dict[str, Json]) -> tuple[str, str, str] | None:
    """The key that holds it, its MIME type and its base64."""
    mime_type = str(value.get("mimeType") or "unknown type")
    if isinstance(value.get("blob"), str) and ("mimeType" in value or "uri" in value):
        return "blob", mime_type, value["blob"]
    if isinstance(value.get("data"), str) and "mimeType" in value and value.get("type") in _TYPES_WITH_DATA:
        return "data", mime_type, value["data"]
    for key in ("url", "file_data"):
        if isinstance(url := value.get(key), str) and (start := _DATA_URL.match(url)):
            return key, start[1], url[start.end() :]
    return None
