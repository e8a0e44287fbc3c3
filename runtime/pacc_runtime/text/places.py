"""Source text: how it is decoded from bytes, the places in it, and the error that points at one.

Readers record offsets. A line and a column are worked out only when a message needs them.
"""

import json
import re
from bisect import bisect_right
from functools import cached_property
from typing import Literal, TypeAlias

import attrs

from pacc_runtime.errors import PaccError

_LINE_BREAK = re.compile(r"\r\n?|\n")
_NOT_ONE_TO_ONE = re.compile(r"[\\\r]")
_WRITTEN_CHARACTER = re.compile(
    r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\{\w+\}|\\u\w{4}|\\U\w{8}|\\x\w\w|\\?(?:\r\n|.)", re.DOTALL
)
_SHOWN_BYTES = 4096

Code: TypeAlias = Literal["syntax", "truncated", "limit", "no-plan", "invalid-plan"]


@attrs.define(eq=False, repr=False)
class Place:
    """A tree with the shape of its value. Asking for a part that has no place gives the whole's."""

    offset: int | None = None
    # Where the key stands, for an object's member.
    key_offset: int | None = None
    children: "dict[str, Place] | list[Place] | None" = None
    # `offset` is that of a string literal's opening quote, so the value's characters may be escaped.
    quoted: bool = False
    # An index into that string's value.
    index: int | None = None

    def child(self, key: str | int) -> "Place":
        children = self.children
        if isinstance(children, dict):
            return children.get(str(key), self)
        if children is not None and isinstance(key, int) and key < len(children):
            return children[key]
        return self

    def key(self, key: str) -> "Place":
        """The place of a member's key."""
        member = self.child(key)
        return member if member is self or member.key_offset is None else Place(member.key_offset)

    def inside(self, index: int) -> "Place":
        """The place of a character of the expression or template that starts here."""
        if self.offset is None:
            return self
        return Place(self.offset, quoted=True, index=index) if self.quoted else Place(self.offset + index)


NOWHERE = Place()


class Source:
    """A named text. Lines and columns count from 1."""

    def __init__(self, text: str, name: str = "<plan>") -> None:
        self.text = text
        self.name = name

    def locate(self, place: Place) -> tuple[int, int] | None:
        if place.offset is None:
            return None
        offset = place.offset if place.index is None else self._within_string(place.offset, place.index)
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def line(self, number: int) -> str:
        starts = self._line_starts
        end = starts[number] if number < len(starts) else len(self.text)
        return self.text[starts[number - 1] : end].rstrip("\r\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in _LINE_BREAK.finditer(self.text))]

    def _within_string(self, quote: int, index: int) -> int:
        start = quote + (3 if self.text.startswith(('"""', "'''"), quote) else 1)
        if not _NOT_ONE_TO_ONE.search(self.text, start, start + index):
            return min(start + index, len(self.text))
        for count, match in enumerate(_WRITTEN_CHARACTER.finditer(self.text, start)):
            if count == index:
                return match.start()
        return quote


class ReadError(PaccError):
    """Text could not be read. `offset` counts characters from its start; the message names no place."""

    def __init__(self, message: str, offset: int = 0, code: Code = "syntax") -> None:
        super().__init__(message, offset, code)
        self.message = message
        self.offset = offset
        self.code = code

    def __str__(self) -> str:
        return self.message


class EncodingError(ReadError):
    """`text` is the file as far as it can be shown, which `offset` points into."""

    text = ""


def decode_bytes(data: bytes, charset: str | None = None) -> str:
    """The text, without its byte order mark. Line ends stay as they are.

    With no declared `charset` it is UTF-8, UTF-16 or UTF-32. A legacy code page is refused, never guessed.
    """
    encoding = charset or json.detect_encoding(data)
    try:
        return data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        raise _undecodable(error, encoding) from None


def _undecodable(error: UnicodeDecodeError, encoding: str) -> EncodingError:
    before, shown = (
        error.object[:end].decode(encoding, "replace").lstrip("\ufeff")
        for end in (error.start, error.start + _SHOWN_BYTES)
    )
    name, line = encoding.upper().removesuffix("-SIG"), len(_LINE_BREAK.findall(before)) + 1
    if error.reason == "truncated data":
        message = f"The {name} text is cut off in the middle of a character, on line {line}."
        fault = EncodingError(message, len(before), "truncated")
    else:
        fault = EncodingError(
            f"The text is not valid {name}: byte 0x{error.object[error.start]:02X} on line {line} starts no "
            "character. It may be in a legacy encoding such as Windows-1252; save the file as UTF-8.",
            len(before),
        )
    fault.text = shown
    return fault
