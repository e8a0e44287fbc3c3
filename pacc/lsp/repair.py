"""Makes a half-typed `.plan` text fit the grammar, so that the real parser and checker can read it.

Where the parser gets stuck, what it lacks is inserted, or what it cannot take is overwritten with spaces. Nothing is
removed, so each offset of the text has one in the repaired text. The work is bounded: a text that is too far from a
plan is given up.
"""

import re

import attrs

from pacc.expressions.lalr import Parse, Syntax
from pacc.expressions.tree import ExpressionError
from pacc.syntax import keywords

# Stands for a missing name or value. No plan declares it, so its type is unknown.
HOLE = "$_$"

_MAX_PARSES = 1_000
_MAX_CHARACTERS_PARSED = 1_000_000
_CLOSERS = {"(": ("RPAR", ")"), "[": ("RSQB", "]"), "{": ("RBRACE", "}")}
_OPENERS = {closer: opener for opener, (_, closer) in _CLOSERS.items()}
# The first that the parser accepts brings a statement nearer to its end.
_FILLERS = (
    ("EQUAL", "="),
    ("IN", "in"),
    ("COLON", ":"),
    ("NAME", HOLE),
    ("LBRACE", "{"),
    ("STRING", '""'),
    ("OF", "of"),
    ("BODY", "{"),
    ("SEMICOLON", ";"),
)
_STEP_KEYWORDS = "|".join(keywords.STEP_STARTS)
_STATEMENT = re.compile(
    rf"(?:(?P<top>{'|'.join(keywords.TOP_LEVEL)})|{_STEP_KEYWORDS})(?![\w$])(?![ \t]*[:.,)\]])"
)
_STATEMENT_STARTS = frozenset(keywords.TERMINALS[word] for word in ("step", *keywords.TOP_LEVEL))
_QUOTED = re.compile(r"""(?P<quote>["'`])(?:(?!(?P=quote))[^\\\r\n]|\\[^\r\n])*+(?P<closed>(?P=quote))?""")
_WORD = re.compile(r"[\w$]+")


@attrs.frozen
class Repaired:
    text: str
    tree: Syntax
    # The offset and length of each insertion, in the text as it then was.
    insertions: tuple[tuple[int, int], ...]

    def from_original(self, offset: int) -> int:
        for at, length in self.insertions:
            offset += length if at <= offset else 0
        return offset

    def to_original(self, offset: int) -> int:
        for at, length in reversed(self.insertions):
            offset -= min(length, max(offset - at, 0))
        return offset


def repair(text: str) -> Repaired | None:
    try:
        return _Repairer(text).repair()
    except (ExpressionError, _GivenUp):
        return None


def blanked(text: str, start: int, end: int) -> str:
    return text[:start] + " " * (end - start) + text[end:]


class _GivenUp(Exception):
    pass


class _Repairer:
    def __init__(self, text: str) -> None:
        self._text = text
        self._insertions: list[tuple[int, int]] = []
        # The statements before this offset are sound, and are not parsed again until the end.
        self._start = 0
        self._parses = 0
        self._characters = 0

    def repair(self) -> Repaired:
        while True:
            parse, tree = self._parse(self._text)
            if tree is None:
                self._start = max(self._start, _last_statement(parse))
                self._repair_at(parse)
            elif self._start:
                self._start = 0
            else:
                return Repaired(self._text, tree, tuple(self._insertions))

    def _parse(self, text: str) -> tuple[Parse, Syntax | None]:
        if self._parses > _MAX_PARSES or self._characters > _MAX_CHARACTERS_PARSED:
            raise _GivenUp
        parse = Parse("plan", text, self._start)
        tree = parse.run()
        self._parses += 1
        self._characters += parse.stuck_at - self._start
        return parse, tree

    def _repair_at(self, parse: Parse) -> None:
        text, stuck = self._text, parse.stuck_at
        quoted = _QUOTED.match(text, stuck)
        if quoted and not quoted["closed"]:
            self._insert(stuck + len(quoted[0].rstrip(" ,)]}\\")), quoted["quote"])
            return
        for offset, terminal in self._goals(parse):
            if missing := self._missing(offset, terminal):
                self._insert(offset, missing)
                return
        if stuck == len(text):
            raise _GivenUp
        operand = quoted or _WORD.match(text, stuck)
        if operand and parse.open_brackets and parse.accepts("COMMA") and not parse.accepts("STEP"):
            self._insert(stuck, ",")
        elif text[stuck] in ",:=" and parse.accepts("NAME"):
            self._insert(stuck, f" {HOLE} ")
        else:
            self._text = blanked(text, stuck, operand.end() if operand else stuck + 1)

    def _goals(self, parse: Parse) -> list[tuple[int, str]]:
        """Places at which the text before may be unfinished, each with the terminal that should fit there."""
        text, stuck = self._text, parse.stuck_at
        goals = []
        # After an unfinished line, the next statement's keyword is read as a name.
        for offset in (*(token.start for token in parse.tokens[-4:] if token.kind == "NAME"), stuck):
            keyword = _STATEMENT.match(text, offset)
            if keyword and offset > self._start and (offset == stuck or _starts_line(text, offset)):
                goals.append((offset, "$END" if keyword["top"] else "STEP"))
        mark = text[stuck : stuck + 1]
        if any(bracket[-1] == _OPENERS.get(mark) for bracket in parse.open_brackets):
            goals.append((stuck, _CLOSERS[_OPENERS[mark]][0]))
        elif mark in ("{", ""):
            goals.append((stuck, "LBRACE" if mark else "$END"))
        return goals

    def _missing(self, offset: int, terminal: str) -> str | None:
        """What has to stand at `offset` for the terminal to fit after it."""
        # The line break ends a comment.
        before, added = self._text[:offset] + "\n", ""
        while True:
            parse, tree = self._parse(before + added)
            if tree is not None and terminal not in ("STEP", "$END"):
                return None
            if tree is not None or parse.accepts(terminal):
                return added and f"\n{added}"
            filler = _filler(parse)
            if filler is None or parse.stuck_at < len(parse.text):
                return None
            added += f"{filler} "

    def _insert(self, offset: int, added: str) -> None:
        self._text = self._text[:offset] + added + self._text[offset:]
        self._insertions.append((offset, len(added)))


def _filler(parse: Parse) -> str | None:
    choices = [
        ("BACKQUOTE", "`"),
        *(_CLOSERS[bracket[-1]] for bracket in parse.open_brackets[-1:]),
        *_FILLERS,
    ]
    # Any operand can be assigned to, which would bring the end no nearer.
    useless = "EQUAL" if parse.accepts("ASSIGN") else None
    return next((written for kind, written in choices if kind != useless and parse.accepts(kind)), None)


def _last_statement(parse: Parse) -> int:
    """The start of the last top-level statement that the parser began."""
    start = depth = 0
    for token in parse.tokens:
        kind = token.kind
        depth += (kind in ("LBRACE", "BODY", "SLOT")) - (kind == "RBRACE")
        if depth == 0 and kind in _STATEMENT_STARTS:
            start = token.start
    return start


def _starts_line(text: str, offset: int) -> bool:
    while offset and text[offset - 1] in " \t":
        offset -= 1
    return offset == 0 or text[offset - 1] in "\r\n"
