"""The LALR tables and the lexers that Lark computes from `plan.lark`.

Importing Lark and computing them takes longer than all the rest of compiling a plan, so they ship beside the
grammar, as JSON. After changing the grammar, write them anew with `python -m pacc.expressions.tables`.
"""

from __future__ import annotations

import functools
import json
import re
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pacc_grammar

if TYPE_CHECKING:
    import lark

GRAMMAR = Path(pacc_grammar.__file__).with_name("plan.lark")
TABLES = GRAMMAR.with_name("plan.tables.json")
END = "$END"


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
        self.lexers = _Lexers(saved)


class _Lexers(dict[int, re.Pattern[str]]):
    """By state: a pattern that skips spaces and comments, and then matches a token that fits, if there is one."""

    def __init__(self, saved: dict[str, Any]) -> None:
        self._ignored: str = saved["ignored"]
        self._terminals: dict[str, str] = saved["terminals"]
        self._actions: list[dict[str, int]] = saved["actions"]

    def __missing__(self, state: int) -> re.Pattern[str]:
        fitting = (each for each in self._terminals.items() if each[0] in self._actions[state])
        choices = "|".join(f"(?P<{name}>{pattern})" for name, pattern in fitting)
        self[state] = re.compile(f"(?:{self._ignored})?+(?:{choices})?")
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
    (ignored,) = parser.ignore_tokens
    return {
        "grammar": _grammar_checksum(),
        "ignored": terminals.pop(ignored),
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
