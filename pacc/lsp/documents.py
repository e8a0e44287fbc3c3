"""An open text, and the editor's positions in it.

Lines end at LF, CR LF or CR and nowhere else. pygls also ends them at form feeds and the like, so its positions are
not used. Everywhere else in the server, a place is an offset into the text.
"""

import re
from bisect import bisect_right
from functools import cached_property
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path

from pacc_runtime.text.lenient import skip_trivia

LANGUAGE_ID = "pacc"

_LINE_BREAK = re.compile(r"\r\n?|\n")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Document:
    """One version of a text. `encoding` is the unit of columns that was agreed with the editor."""

    def __init__(
        self, uri: str, text: str, language: str = LANGUAGE_ID, encoding: str = "utf-16", version: int = 0
    ) -> None:
        self.uri = uri
        self.text = text
        self.language = language
        self.version = version
        self._codec, self._unit = _CODECS[encoding]

    @cached_property
    def path(self) -> Path | None:
        path = to_fs_path(self.uri) if self.uri.startswith("file:") else None
        return Path(path) if path and "\0" not in path else None

    @cached_property
    def start(self) -> int:
        """Past any byte order mark."""
        return len(self.text) - len(self.text.lstrip("\ufeff"))

    @cached_property
    def is_plan_syntax(self) -> bool:
        """Whether it is spelled as `.plan`, and not as JSON."""
        claims_to_be = self.language == LANGUAGE_ID or self.uri.lower().endswith(".plan")
        return claims_to_be and not self.text.startswith(("{", "["), skip_trivia(self.text, self.start))

    @cached_property
    def readable_text(self) -> str:
        """With each half of a surrogate pair replaced by a character of the same width."""
        return _SURROGATE.sub("\ufffd", self.text)

    def line_span(self, line: int) -> tuple[int, int]:
        """Without its line break. Lines count from 0, and one past the last is empty."""
        if line >= len(self._line_starts):
            return len(self.text), len(self.text)
        start = self._line_starts[line]
        line_break = _LINE_BREAK.search(self.text, start)
        return start, line_break.start() if line_break else len(self.text)

    def offset(self, position: types.Position) -> int:
        start, end = self.line_span(position.line)
        before = self.readable_text[start:end].encode(self._codec)[: position.character * self._unit]
        return start + len(before.decode(self._codec, "ignore"))

    def range(self, start: int, end: int) -> types.Range:
        return types.Range(self._position(start), self._position(end))

    def _position(self, offset: int) -> types.Position:
        line = bisect_right(self._line_starts, offset) - 1
        before = self.readable_text[self._line_starts[line] : offset]
        return types.Position(line, len(before.encode(self._codec)) // self._unit)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in _LINE_BREAK.finditer(self.text))]
