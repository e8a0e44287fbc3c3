"""Formats `.plan` text. Only the space between tokens changes, and the comma that ends a broken list.

`_Formatter` turns the tree into words and groups, and `_Page` breaks those into lines:

- A group stays on one line if it fits, and otherwise breaks at all its own points.
- Brackets stay broken if a line break follows the opening one.
- Comments keep their order among the tokens.
- Spaces and line breaks are held back until the next word. So no line ends in a space, and a comment that belongs
  at the end of a line can still be put there.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

import attrs

from pacc.diagnostics import Report
from pacc.expressions.lalr import Syntax, end_of, items_of
from pacc.expressions.parser import PRECEDENCE
from pacc.syntax.text.errors import parse_statements
from pacc.syntax.text.reader import read_plan_syntax
from pacc_runtime.text.places import Source

_LINE_BREAK = re.compile(r"\r\n?|\n")
_BRACKETED = frozenset({"parentheses", "brackets", "braces", "object_type", "parameters"})
# Where a long statement may continue on the next line.
_CLAUSES = frozenset({"generate", "option", "as", "message", "expect", "using", "within", "undo"})
_WITH_CLAUSES = frozenset({"generation", "require", "validation", "task", "wait"})
_TIGHT = frozenset({"spread", "list_type", "index", "member", "update", "hole"})
_COMMENT_OR_BREAK = re.compile(r"(?:#|//)[^\n]*|/\*.*?\*/|\n", re.DOTALL)

_WIDTH = 100
_INDENT = 2

_Kind = Literal["word", "space", "point", "blank", "comma", "remark", "comment", "open", "close", "indent"]


def format_source(source: Source) -> str:
    """Raises PlanError if the text cannot be read. Lines end as the source's first one does."""
    read_plan_syntax(source, Report(source))
    formatted = lay_out(Source(_LINE_BREAK.sub("\n", source.text), source.name))
    first_break = _LINE_BREAK.search(source.text)
    return formatted.replace("\n", "\r\n") if first_break and first_break[0] == "\r\n" else formatted


def lay_out(source: Source) -> str:
    """Formats a text whose lines end in line feeds, and whose nesting is known to be within the limit."""
    report = Report(source)
    statements, whole = parse_statements(source.text, 0, report)
    if not whole:
        raise report.rejection()
    return _Formatter(source.text).plan(statements)


class _Formatter:
    def __init__(self, text: str) -> None:
        self._text = text
        self._layout = _Layout()
        # The end of the text that has been laid out.
        self._position = 0

    def plan(self, statements: list[Syntax]) -> str:
        for statement in statements:
            self._part(statement)
            self._layout.point()
        self._gap(len(self._text))
        return self._layout.render()

    def _part(self, syntax: Syntax) -> None:
        if isinstance(syntax, str):
            self._token(syntax)
            return
        kind, parts = syntax.kind, syntax.children
        if kind in _BRACKETED:
            self._brackets(parts[0], items_of(syntax), parts[-1], comma=kind != "parentheses")
        elif kind == "template":
            self._gap(syntax.start)
            self._position = end_of(syntax)
            self._layout.word(self._text[syntax.start : self._position])
        elif kind in ("body", "compound"):
            self._body(parts)
        elif kind == "branch":
            self._branch(parts)
        elif kind in ("test", "each"):
            self._spaced(parts[:2])
            self._spaced(parts[2:-1])
            self._part(parts[-1])
        elif kind in ("new", "function", "definition"):
            named = 2 if parts[1].kind == "NAME" else 1
            self._spaced(parts[:named])
            if named == 1:
                self._layout.space()
            self._spaced(parts[named:])
        elif kind == "operations":
            self._spaced(parts[:1])
            self._layout.space()
            self._brackets(parts[1], parts[2:-1:2], parts[-1], comma=True)
        elif kind == "block":
            self._block(parts)
        elif kind in ("chain", "constrained"):
            self._chain(parts)
        elif kind in ("binary", "conditional", "type"):
            self._operators(parts)
        elif kind in _WITH_CLAUSES or parts[-1].kind == "undo":
            self._clauses(parts)
        elif kind == "unary":
            self._unary(parts[0], parts[1])
        elif kind == "entry" and parts[0].kind == "brackets":
            self._tight([*parts[0].children, parts[1]])
            self._layout.space()
            self._part(parts[2])
        elif kind in _TIGHT:
            self._tight(parts)
        else:
            self._spaced(parts)

    def _tight(self, parts: Iterable[Syntax]) -> None:
        for part in parts:
            self._part(part)

    def _spaced(self, parts: Iterable[Syntax]) -> None:
        for index, part in enumerate(parts):
            if index and part.kind not in ("COMMA", "COLON", "QMARK", "SEMICOLON", "annotation"):
                self._layout.space()
            self._part(part)

    def _unary(self, operator: Syntax, operand: Syntax) -> None:
        self._token(operator)
        if operator == "typeof" or (operator != "!" and self._text[operand.start] == operator):
            self._layout.space()
        self._part(operand)

    def _operators(self, parts: list[Syntax]) -> None:
        """Breaks before the operators that bind least."""
        loosest = min(PRECEDENCE.get(operator, 0) for operator in parts[1::2])
        with self._layout.group():
            self._part(parts[0])
            with self._layout.indented():
                for operator, operand in zip(parts[1::2], parts[2::2], strict=True):
                    if PRECEDENCE.get(operator, 0) == loosest:
                        self._layout.point()
                    self._layout.space()
                    self._token(operator)
                    self._layout.space()
                    self._part(operand)

    def _chain(self, parts: list[Syntax]) -> None:
        """A chain of several calls breaks before each method."""
        calls = {index for index, link in enumerate(parts) if index and link.kind == "parentheses"}
        with self._layout.group():
            self._part(parts[0])
            if parts[0].kind == "NUMBER" and parts[1].kind == "member":
                # Without the space, the dot could become part of the number.
                self._layout.space()
            with self._layout.indented(len(calls) > 1):
                for index, link in enumerate(parts[1:], start=1):
                    if index in calls:
                        self._brackets(link.children[0], items_of(link), link.children[-1], comma=True)
                        continue
                    if len(calls) > 1 and index + 1 in calls:
                        self._layout.point("")
                    self._part(link)

    def _clauses(self, parts: list[Syntax]) -> None:
        if parts[-1].kind == "generate":
            *parts, generate = parts
            instructions = type(generate)("generate", generate.children[:2])
            parts += [instructions, *generate.children[2:]]
        head = 1 + sum(part.kind not in _CLAUSES for part in parts[1:])
        with self._layout.group():
            self._spaced(parts[:head])
            with self._layout.indented():
                for clause in parts[head:]:
                    self._layout.point()
                    self._part(clause)

    def _brackets(self, opener: Syntax, items: list[Syntax], closer: Syntax, comma: bool) -> None:
        layout = self._layout
        inside = self._text[end_of(opener) : (items[0] if items else closer).start]
        if not items and "#" not in inside and "/" not in inside:
            self._tight([opener, closer])
            return
        if opener == "(" and len(items) == 1 and _has_body(items[0]) and not inside.strip(" "):
            # The body breaks, and the parentheses stay around it.
            self._tight([opener, items[0], closer])
            return
        with layout.group():
            self._token(opener)
            if "\n" in inside:
                layout.force_break()
            with layout.indented():
                layout.point("")
                for item in items:
                    self._part(item)
                    if item is not items[-1]:
                        layout.word(",")
                        layout.point()
                    elif comma:
                        layout.comma_if_broken()
                self._before_closer(closer)
            layout.point("")
            self._token(closer)

    def _block(self, parts: list[Syntax]) -> None:
        opener, *steps, closer = parts
        if not steps:
            self._brackets(opener, [], closer, comma=False)
            return
        self._token(opener)
        with self._layout.indented():
            for step in steps:
                self._layout.point()
                self._part(step)
            self._before_closer(closer)
        self._layout.point()
        self._token(closer)

    def _body(self, parts: list[Syntax]) -> None:
        """Each statement gets a line, since a line break may be all that ends it."""
        with self._layout.group():
            self._block(parts)
            if parts[2:]:
                self._layout.force_break()

    def _branch(self, parts: list[Syntax]) -> None:
        self._spaced(parts[:2])
        if parts[2:]:
            self._layout.space() if parts[1].kind == "compound" else self._layout.point()
            self._spaced(parts[2:])

    def _before_closer(self, closer: Syntax) -> None:
        self._layout.point("")
        self._gap(closer.start)

    def _token(self, token: Syntax) -> None:
        if not token:
            # A semicolon that was left out.
            return
        self._gap(token.start)
        self._layout.word(str(token))
        self._position = end_of(token)

    def _gap(self, end: int) -> None:
        """Lays out the comments and blank lines up to `end`. Besides those, a gap holds at most a comma."""
        start, self._position = self._position, end
        # No blank line is kept just inside a bracket.
        keeps_blank = not self._text.endswith(("(", "[", "{"), 0, start)
        blank, own_line, line_start = False, False, start
        for match in _COMMENT_OR_BREAK.finditer(self._text, start, end):
            if match[0] == "\n":
                blank |= own_line and not self._text[line_start : match.start()].strip()
                own_line, line_start = True, match.end()
                continue
            if blank and keeps_blank:
                self._layout.blank_line()
            if match[0].startswith("/*") and self._text.find("\n", match.end(), end) < 0:
                # A line break after it could end a `return`.
                self._layout.word(match[0])
                self._layout.space()
            else:
                self._layout.comment(match[0].rstrip(), own_line=own_line or start == 0)
            blank, keeps_blank = False, keeps_blank or own_line
        if blank and keeps_blank and not self._text.startswith((")", "]", "}"), end):
            self._layout.blank_line()


def _has_body(syntax: Syntax) -> bool:
    return syntax.kind in ("arrow", "function") and syntax.children[-1].kind == "body"


@attrs.define
class _Piece:
    kind: _Kind
    # For a point, what stands there while its group is on one line.
    text: str = ""
    # For an "open", the width of its group on one line; for an "indent", the change.
    width: int = 0
    # For an "open", the index of the piece after its group.
    end: int = 0


class _Layout:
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
        self._width += _WIDTH + 1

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
                broken.append(broken[-1] and not self._fits(piece, _WIDTH - page.next_column()))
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
