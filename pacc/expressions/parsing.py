"""Reads the text of one expression."""

import functools

from pacc.expressions.building import build_expression
from pacc.expressions.grammar import Parse
from pacc.expressions.mistakes import explain, refuse_surrogates
from pacc.expressions.tree import Node

# With the cache's size, this bounds what a long-lived process holds on to.
_MAX_CACHED_LENGTH = 1_000


def parse_expression(text: str) -> Node:
    """Raises ExpressionError, with an offset into `text`."""
    return _parse_cached(text) if len(text) <= _MAX_CACHED_LENGTH else _parse(text)


def _parse(text: str) -> Node:
    refuse_surrogates(text)
    parse = Parse("expression", text)
    syntax = parse.run()
    if syntax is None:
        raise explain(parse)
    return build_expression(syntax.children[0])


_parse_cached = functools.lru_cache(maxsize=1_024)(_parse)
