"""Formats `.plan` text. Only the space between tokens changes, and the comma that ends a broken list.

Comments keep their order among the tokens. Brackets stay broken if a line break follows the opening one.
"""

import re
from collections.abc import Iterable

from pacc.diagnostics import Report
from pacc.expressions.building import PRECEDENCE
from pacc.expressions.grammar import Syntax, end_of, items_of
from pacc.syntax.layout import Layout
from pacc.syntax.plan_reader import read_plan_syntax
from pacc.syntax.plan_recovery import parse_statements
from pacc_runtime.text.places import Source

_LINE_BREAK = re.compile(r"\r\n?|\n")
_BRACKETED = frozenset({"parentheses", "brackets", "braces", "object_type"})
# Where a long statement may continue on the next line.
_CLAUSES = frozenset({"generate", "option", "as", "message", "expect", "using"})
_WITH_CLAUSES = frozenset({"generation", "require", "validation", "task"})
_TIGHT = frozenset({"spread", "list_type", "index", "member"})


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
        self._layout = Layout()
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
        elif kind in _WITH_CLAUSES:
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
            if index and part.kind not in ("COMMA", "COLON", "QMARK", "annotation"):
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
        if not items and "#" not in inside:
            self._tight([opener, closer])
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

    def _before_closer(self, closer: Syntax) -> None:
        self._layout.point("")
        self._gap(closer.start)

    def _token(self, token: Syntax) -> None:
        self._gap(token.start)
        self._layout.word(str(token))
        self._position = end_of(token)

    def _gap(self, end: int) -> None:
        """Lays out the comments and blank lines up to `end`. Besides those, a gap holds at most a comma."""
        start, self._position = self._position, end
        lines = self._text[start:end].split("\n")
        # No blank line is kept just inside a bracket.
        keeps_blank = not self._text.endswith(("(", "[", "{"), 0, start)
        blank = False
        for number, line in enumerate(lines):
            _, mark, comment = line.partition("#")
            if mark:
                if blank and keeps_blank:
                    self._layout.blank_line()
                self._layout.comment(mark + comment.rstrip(), own_line=number > 0 or start == 0)
                blank, keeps_blank = False, keeps_blank or number > 0
            elif 0 < number < len(lines) - 1 and not line.strip():
                blank = True
        if blank and keeps_blank and not self._text.startswith((")", "]", "}"), end):
            self._layout.blank_line()
