"""Breaks text into lines. A group stays on one line if it fits, and otherwise breaks at all its own points.

Spaces and line breaks are held back until the next word, so no line ends in a space, and a comment that
belongs at the end of a line can still be put there.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import attrs

WIDTH = 100
_INDENT = 2

_Kind = Literal["word", "space", "point", "blank", "comma", "remark", "comment", "open", "close", "indent"]


@attrs.define
class _Piece:
    kind: _Kind
    # For a point, what stands there while its group is on one line.
    text: str = ""
    # For an "open", the width of its group on one line; for an "indent", the change.
    width: int = 0
    # For an "open", the index of the piece after its group.
    end: int = 0


class Layout:
    def __init__(self) -> None:
        self._pieces: list[_Piece] = []
        self._width = 0
        # Groups that begin at the next word. Comments before that word stay outside them.
        self._opening: list[_Piece] = []

    def word(self, text: str) -> None:
        for piece in self._opening:
            self._pieces.append(piece)
            piece.width -= self._width
        self._opening.clear()
        self._add("word", text, _first_line_width(text))

    def space(self) -> None:
        self._add("space", " ", 1)

    def point(self, unbroken: str = " ") -> None:
        """A place where the innermost group may break. Outside any group, it always does."""
        self._add("point", unbroken, len(unbroken))

    def force_break(self) -> None:
        """Keeps every open group from fitting on one line."""
        self._width += WIDTH + 1

    def blank_line(self) -> None:
        """Doubles the line break here, if there is one."""
        self._add("blank")

    def comma_if_broken(self) -> None:
        self._add("comma")

    def comment(self, text: str, own_line: bool) -> None:
        self._add("comment" if own_line else "remark", text)
        self.force_break()

    @contextmanager
    def group(self) -> Iterator[None]:
        """What is added inside must start with a word."""
        piece = _Piece("open")
        self._opening.append(piece)
        yield
        self._add("close")
        piece.width += self._width
        piece.end = len(self._pieces)

    @contextmanager
    def indented(self, deeper: bool = True) -> Iterator[None]:
        self._pieces.append(_Piece("indent", width=_INDENT * deeper))
        yield
        self._pieces.append(_Piece("indent", width=-_INDENT * deeper))

    def render(self) -> str:
        page = _Page()
        broken = [True]
        for piece in self._pieces:
            if piece.kind == "open":
                broken.append(broken[-1] and not self._fits(piece, WIDTH - page.next_column()))
            elif piece.kind == "close":
                broken.pop()
            else:
                page.put(piece, broken[-1])
        return "".join([*page.parts, "\n"]) if page.parts else ""

    def _add(self, kind: _Kind, text: str = "", width: int = 0) -> None:
        self._pieces.append(_Piece(kind, text))
        self._width += width

    def _fits(self, group: _Piece, room: int) -> bool:
        """Whether there is room for the group, and for what follows it up to the next chance to break."""
        room -= group.width
        for index in range(group.end, len(self._pieces)):
            piece = self._pieces[index]
            if room < 0 or piece.kind in ("point", "remark", "comment"):
                break
            room -= 1 if piece.kind == "comma" else _first_line_width(piece.text)
        return room >= 0


class _Page:
    def __init__(self) -> None:
        self.parts: list[str] = []
        self._column = 0
        self._indent = 0
        self._space = False
        self._blank = False
        # The indent of the new line that the next word starts, if it starts one.
        self._new_line: int | None = 0

    def next_column(self) -> int:
        return self._column + self._space if self._new_line is None else self._new_line

    def put(self, piece: _Piece, broken: bool) -> None:
        match piece.kind:
            case "word":
                self._write(piece.text)
            case "point" if broken:
                self._new_line = self._indent
            case "point" | "space":
                self._space = self._space or bool(piece.text)
            case "comma" if broken:
                self._write(",")
            case "blank":
                self._blank = True
            case "indent":
                self._indent += piece.width
            case "remark" | "comment":
                self._comment(piece)

    def _comment(self, piece: _Piece) -> None:
        indent = self._indent + _INDENT if self._new_line is None else self._new_line
        if piece.kind == "remark":
            self.parts.append("  " + piece.text)
        else:
            self._new_line = indent
            self._write(piece.text)
        self._new_line = indent

    def _write(self, text: str) -> None:
        self._column = self.next_column()
        if self._new_line is None:
            self.parts.append(" " * self._space)
        elif self.parts:
            self.parts.append("\n" * (1 + self._blank) + " " * self._new_line)
        self.parts.append(text)
        self._column = len(text) - text.rfind("\n") - 1 + (0 if "\n" in text else self._column)
        self._new_line, self._space, self._blank = None, False, False


def _first_line_width(text: str) -> int:
    return len(text) if (end := text.find("\n")) < 0 else end
