"""Runs the LALR tables of `plan.lark` over a text, giving the tree that Lark gives, with every token kept.

The driver is our own because a first parse takes 14 to 20 ms, against 38 to 285 ms through Lark. For the same reason
Lark's tables and lexers ship beside the grammar, as JSON. They come from Lark's private attributes, so its minor
version is pinned. After changing the grammar, write them anew with `python -m pacc.expressions.lalr`.

Nesting is bounded token by token, so that a text past the limit is refused before the rest of it is read.
"""

from __future__ import annotations

import functools
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import pacc_grammar
from pacc.expressions.literals import is_identifier
from pacc.expressions.tree import ExpressionError
from pacc_runtime.limits import MAX_DEPTH

if TYPE_CHECKING:
    import lark

# A Tree or a Token.
Syntax: TypeAlias = Any

_OPENERS = frozenset({"LPAR", "LSQB", "LBRACE", "BODY", "SLOT"})
_CLOSERS = frozenset({"RPAR", "RSQB", "RBRACE"})
_OPERATORS = frozenset(
    {"OPERATOR", "PREFIX", "DOT", "OPTIONAL_DOT", "QMARK", "COLON", "ARROW", "EQUAL", "ASSIGN"}
)
_OPERANDS = frozenset({"NAME", "NUMBER", "STRING", "TAGGED", "REGEX"})
# Operators in a row, between commas. The depth of their tree is measured exactly once it is built.
_MAX_OPERATORS = 20 * MAX_DEPTH

GRAMMAR = Path(pacc_grammar.__file__).with_name("plan.lark")
TABLES = GRAMMAR.with_name("plan.tables.json")
END = "$END"


def too_deep(offset: int) -> ExpressionError:
    return ExpressionError(
        f"This is nested more than {MAX_DEPTH} levels deep. Split it into several steps.", offset, "limit"
    )


class Token(str):
    __slots__ = ("kind", "start")

    # The name of its terminal in `plan.lark`.
    kind: str
    start: int


class Tree:
    __slots__ = ("children", "kind", "start")

    def __init__(self, kind: str, children: list[Syntax]) -> None:
        self.kind = kind
        self.children = children
        self.start: int = children[0].start if children else 0


class Parse:
    """One pass over a text. If it gets stuck, its attributes tell where, and in the midst of what."""

    def __init__(self, symbol: Literal["plan", "expression"], text: str, start: int = 0) -> None:
        self.text = text
        self.stuck_at = start
        self.tokens: list[Token] = []
        self.open_brackets: list[Token] = []
        self._tables = load_tables()
        self._end = self._tables.ends[symbol]
        self._states = [self._tables.starts[symbol]]
        self._parts: list[Syntax] = []
        self.open_bodies = 0

    def run(self) -> Syntax | None:
        """The tree, or None if the text does not fit the grammar. Raises ExpressionError past a limit."""
        self.stuck_at = self._feed(self.stuck_at)
        return self.finish() if self.stuck_at == len(self.text) else None

    def finish(self) -> Syntax | None:
        """The tree of the tokens so far, if they are complete."""
        if not self.accepts(END):
            return None
        self._reduce_before(END)
        return self._parts[-1]

    def accepts(self, terminal: str) -> bool:
        """Whether a token of this kind could come next."""
        actions, states = self._tables.actions, list(self._states)
        while (action := actions[states[-1]].get(terminal)) is not None:
            if action >= 0:
                return True
            rule = self._tables.rules[~action]
            del states[len(states) - rule.length :]
            states.append(actions[states[-1]][rule.origin])
        return terminal == END and states[-1] == self._end

    def fragments(self) -> Iterator[Syntax]:
        """The trees that were complete when the pass got stuck."""
        for part in self._parts:
            if not isinstance(part, str):
                yield from part.children if part.kind.startswith("_") else [part]

    def _feed(self, position: int) -> int:
        """Returns where it stopped."""
        text, states, operators = self.text, self._states, [0]
        lexers, body_lexers = self._tables.lexers, self._tables.body_lexers
        while True:
            match = (body_lexers if self.open_bodies else lexers)[states[-1]].match(text, position)
            assert match is not None
            kind = match.lastgroup or ""
            token = Token(match[kind] if kind else "")
            token.kind, token.start = kind, match.end() - len(token)
            if kind == "NAME" and not token.isascii() and (flaw := _bad_character(token)) is not None:
                return token.start + flaw
            state = self._reduce_before(kind)
            if self.open_bodies and self._lacks_semicolon(position, token.start, fits=state is not None):
                token = Token()
                token.kind = kind = "SEMICOLON"
                token.start = position
                state = self._reduce_before(kind)
            if state is None:
                return token.start
            position = token.start + len(token)
            states.append(state)
            self._parts.append(token)
            self.tokens.append(token)
            if kind in _OPERANDS:
                continue
            if kind in _CLOSERS:
                self.open_bodies -= self.open_brackets.pop().kind == "BODY"
                operators.pop()
            elif kind in _OPENERS:
                self.open_brackets.append(token)
                self.open_bodies += kind == "BODY"
                operators[-1] += 1
                operators.append(0)
            else:
                operators[-1] = operators[-1] + 1 if kind in _OPERATORS else 0
            if len(self.open_brackets) > MAX_DEPTH or operators[-1] > _MAX_OPERATORS:
                raise too_deep(token.start)

    def _lacks_semicolon(self, end: int, start: int, fits: bool) -> bool:
        """JavaScript's rule, for the gap between the last token's end and the next one's start."""
        if fits and self.tokens[-1].kind != "RETURN":
            return False
        gap = self.text[end:start]
        ends_here = "\n" in gap or "\r" in gap or (not fits and self.text.startswith("}", start))
        return ends_here and self.accepts("SEMICOLON") and not self.accepts("RETURN")

    def _reduce_before(self, terminal: str) -> int | None:
        """Builds the trees that end before a token of this kind. Returns the state after it, if it fits."""
        actions, rules, states, parts = self._tables.actions, self._tables.rules, self._states, self._parts
        while (action := actions[states[-1]].get(terminal)) is not None and action < 0:
            origin, length, name, collapses, spliced = rules[~action]
            if collapses and length == 1 and not spliced:
                states[-1] = actions[states[-2]][origin]
                continue
            first = len(parts) - length
            children = _splice(parts[first:], spliced) if spliced else parts[first:]
            del parts[first:], states[first + 1 :]
            parts.append(children[0] if collapses and len(children) == 1 else Tree(name, children))
            states.append(actions[states[-1]][origin])
        return action


def _splice(parts: list[Syntax], spliced: list[int]) -> list[Syntax]:
    # A list grows at its end, so taking over that of the first part keeps its cost linear.
    children: list[Syntax] = parts[0].children if spliced[0] == 0 else [parts[0]]
    for index in range(1, len(parts)):
        if index in spliced:
            children += parts[index].children
        else:
            children.append(parts[index])
    return children


def _bad_character(name: str) -> int | None:
    """The index of the first character that cannot be in a name."""
    if name.startswith("`") or is_identifier(name):
        return None
    if not is_identifier(name[0]):
        return 0
    return next(index for index, character in enumerate(name) if not is_identifier("_" + character))


def end_of(syntax: Syntax) -> int:
    while not isinstance(syntax, Token):
        syntax = syntax.children[-1]
    return syntax.start + len(syntax)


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


class Rule(NamedTuple):
    origin: str
    length: int
    # Of the tree that it makes.
    name: str
    # Whether a tree of one child is replaced by that child, as for `?rule`.
    collapses: bool
    # The positions of the parts that are replaced by their children, as for `_rule`.
    spliced: list[int]


class Tables:
    def __init__(self, saved: dict[str, Any]) -> None:
        self.rules = [Rule(*rule) for rule in saved["rules"]]
        # By state and symbol: the next state, or the complement (`~`) of the rule to reduce by.
        self.actions: list[dict[str, int]] = saved["actions"]
        # By start symbol.
        self.starts: dict[str, int] = saved["starts"]
        self.ends: dict[str, int] = saved["ends"]
        space, comment = saved["ignored"]
        self.lexers = _Lexers(saved, space)
        self.body_lexers = _Lexers(saved, f"(?:{space}|{comment})++")


class _Lexers(dict[int, re.Pattern[str]]):
    """By state: a pattern that skips spaces and comments, and then matches a token that fits, if there is one."""

    def __init__(self, saved: dict[str, Any], ignored: str) -> None:
        self._ignored = ignored
        self._terminals: dict[str, str] = saved["terminals"]
        self._actions: list[dict[str, int]] = saved["actions"]

    def __missing__(self, state: int) -> re.Pattern[str]:
        fitting = (each for each in self._terminals.items() if each[0] in self._actions[state])
        choices = "|".join(f"(?P<{name}>{pattern})" for name, pattern in fitting)
        ignored = "" if "TEMPLATE_TEXT" in self._actions[state] else self._ignored
        self[state] = re.compile(f"(?:{ignored})?+(?:{choices})?")
        return self[state]


@functools.cache
def load_tables() -> Tables:
    saved = json.loads(TABLES.read_bytes())
    return Tables(saved if saved["grammar"] == _grammar_checksum() else compute_tables())


def build_parser() -> lark.Lark:
    import lark

    return lark.Lark(
        GRAMMAR.read_text(encoding="utf-8"),
        parser="lalr",
        start=["plan", "expression"],
        keep_all_tokens=True,
        maybe_placeholders=False,
    )


def compute_tables() -> dict[str, Any]:
    from lark.parsers.lalr_analysis import Shift

    parser: Any = build_parser()
    table = parser.parser.parser._parse_table
    states = _in_order_of_reach(table.start_states, table.states)
    rules = {rule: index for index, rule in enumerate(parser.rules)}
    # In the order in which Lark tries them.
    terminals = {each.name: each.pattern.to_regexp() for each in parser.parser.lexer.root_lexer.terminals}
    return {
        "grammar": _grammar_checksum(),
        "ignored": [terminals.pop("SPACE"), terminals.pop("BODY_COMMENT")],
        "terminals": terminals,
        "rules": [list(_rule(rule)) for rule in rules],
        "starts": {symbol: states[state] for symbol, state in sorted(table.start_states.items())},
        "ends": {symbol: states[state] for symbol, state in sorted(table.end_states.items())},
        "actions": [
            {
                str(symbol): states[target] if action is Shift else ~rules[target]
                for symbol, (action, target) in sorted(table.states[state].items())
            }
            for state in states
        ],
    }


def _in_order_of_reach(starts: dict[str, int], actions: dict[int, dict[str, Any]]) -> dict[int, int]:
    """New numbers for Lark's states, whose own differ from one process to the next."""
    reached = [state for _, state in sorted(starts.items())]
    for state in reached:
        for _, (_, target) in sorted(actions[state].items()):
            if isinstance(target, int) and target not in reached:
                reached.append(target)
    return {state: number for number, state in enumerate(reached)}


def _rule(rule: Any) -> Rule:
    parts = enumerate(rule.expansion)
    return Rule(
        str(rule.origin.name),
        len(rule.expansion),
        str(rule.alias or rule.origin.name),
        rule.options.expand1 and not rule.alias,
        [index for index, part in parts if not part.is_term and part.name.startswith("_")],
    )


def _grammar_checksum() -> int:
    return zlib.crc32(GRAMMAR.read_text(encoding="utf-8").encode())


if __name__ == "__main__":
    TABLES.write_text(json.dumps(compute_tables(), separators=(",", ":")) + "\n", encoding="utf-8")
