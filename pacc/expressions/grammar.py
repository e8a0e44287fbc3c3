"""Runs `plan.lark` over a text, giving a tree that keeps every token.

Nesting is bounded token by token, so that a text past the limit is refused before the rest of it is read.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from pacc.expressions.spelling import is_identifier
from pacc.expressions.tree import ExpressionError
from pacc_runtime.limits import MAX_DEPTH

if TYPE_CHECKING:
    from lark import Token

# A Lark tree, or one of its tokens, which are strings.
Syntax: TypeAlias = Any

_OPENERS = frozenset({"LPAR", "LSQB", "LBRACE"})
_CLOSERS = frozenset({"RPAR", "RSQB", "RBRACE"})
_LINKS = frozenset({"OPERATOR", "PREFIX", "DOT", "OPTIONAL_DOT", "QMARK", "COLON", "ARROW"})
_OPERANDS = frozenset({"NAME", "NUMBER", "STRING", "TAGGED", "REGEX"})
# Operators in a row, between commas. The depth of their tree is measured exactly once it is built.
_MAX_LINKS = 20 * MAX_DEPTH


def too_deep(offset: int) -> ExpressionError:
    return ExpressionError(
        f"This is nested more than {MAX_DEPTH} levels deep. Split it into several steps.", offset, "limit"
    )


class Parse:
    """One pass over a text. If it gets stuck, its attributes tell where, and in the midst of what."""

    def __init__(self, symbol: Literal["plan", "expression"], text: str, start: int = 0) -> None:
        from pacc.expressions.tables import load_parser

        self.text = text
        self.stuck_at = len(text)
        self.tokens: list[Token] = []
        self.open_brackets: list[Token] = []
        parser: Any = load_parser().parse_interactive(text, start=symbol)
        # Lark's own slices count the lines before them, which would make each restart cost the whole text.
        parser.lexer_thread.state.line_ctr.char_pos = start
        self._parser = parser

    def run(self) -> Syntax | None:
        """The tree, or None if the text does not fit the grammar. Raises ExpressionError past a limit."""
        from lark import UnexpectedInput

        try:
            self._feed()
        except UnexpectedInput as error:
            self.stuck_at = error.pos_in_stream or 0
        return self.finish() if self.stuck_at == len(self.text) else None

    def finish(self) -> Syntax | None:
        """The tree of the tokens so far, if they are complete."""
        return self._parser.feed_eof() if self.accepts("$END") else None

    def accepts(self, terminal: str) -> bool:
        """Whether a token of this type could come next."""
        from lark.parsers.lalr_analysis import Shift

        state = self._parser.parser_state
        table, stack = state.parse_conf.states, list(state.state_stack)
        while terminal in table[stack[-1]]:
            action, rule = table[stack[-1]][terminal]
            if action is Shift:
                return True
            del stack[len(stack) - len(rule.expansion) :]
            stack.append(table[stack[-1]][rule.origin.name][1])
            if terminal == "$END" and stack[-1] == state.parse_conf.end_state:
                return True
        return False

    def fragments(self) -> Iterator[Syntax]:
        """The trees that were complete when the pass got stuck."""
        for part in self._parser.parser_state.value_stack:
            if not isinstance(part, str):
                yield from part.children if part.data.startswith("_") else [part]

    def _feed(self) -> None:
        state = self._parser.parser_state
        links = [0]
        for token in self._parser.lexer_thread.lex(state):
            kind = token.type
            if kind == "NAME" and not token.isascii() and (flaw := _flaw(token)) is not None:
                self.stuck_at = start_of(token) + flaw
                return
            state.feed_token(token)
            self.tokens.append(token)
            if kind in _OPERANDS:
                continue
            if kind in _CLOSERS:
                self.open_brackets.pop()
                links.pop()
            elif kind in _OPENERS:
                self.open_brackets.append(token)
                links[-1] += 1
                links.append(0)
            else:
                links[-1] = links[-1] + 1 if kind in _LINKS else 0
            if len(self.open_brackets) > MAX_DEPTH or links[-1] > _MAX_LINKS:
                raise too_deep(start_of(token))


def _flaw(name: str) -> int | None:
    """The index of the first character that cannot be in a name."""
    if name.startswith("`") or is_identifier(name):
        return None
    if not is_identifier(name[0]):
        return 0
    return next(index for index, character in enumerate(name) if not is_identifier("_" + character))


def kind_of(syntax: Syntax) -> str:
    """The name of the rule, or of the terminal, in `plan.lark`."""
    kind: str = syntax.type if isinstance(syntax, str) else syntax.data  # type: ignore[attr-defined]
    return kind


def start_of(syntax: Syntax) -> int:
    while not isinstance(syntax, str):
        syntax = syntax.children[0]
    offset: int = syntax.start_pos  # type: ignore[attr-defined]
    return offset


def end_of(syntax: Syntax) -> int:
    while not isinstance(syntax, str):
        syntax = syntax.children[-1]
    return start_of(syntax) + len(syntax)


def items_of(brackets: Syntax) -> list[Syntax]:
    """What stands between a pair of brackets, without the commas."""
    items: list[Syntax] = brackets.children[1:-1:2]
    return items


def tokens_of(syntax: Syntax) -> Iterator[Syntax]:
    pending = [syntax]
    while pending:
        part = pending.pop()
        if isinstance(part, str):
            yield part
        else:
            pending.extend(reversed(part.children))
