"""Finds the keys by which a comparator orders, so that the sandbox can compute each of them once."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import attrs

from pacc.expressions.tree import (
    Arrow,
    Binary,
    Block,
    Conditional,
    Invocation,
    Member,
    Name,
    Node,
    Return,
    Scalar,
    Unary,
)

Kind = Literal["-", "<", "localeCompare"]


class SortKey(NamedTuple):
    kind: Kind
    # 1 for ascending, -1 for descending.
    direction: int
    key: Arrow


def sort_keys(comparator: Arrow) -> list[SortKey]:
    """The keys of a comparator such as `(a, b) => b.score - a.score`. Empty if it does not compare by keys.

    A key is computed once for each item, where a comparator is called some 17 times for each of 100,000.
    """
    body = comparator.body
    match body:
        case Block((Return(value),)) if value is not None:
            body = value
    match comparator.parameters:
        case (Name() as first, Name() as second) if first != second and not isinstance(body, Block):
            keys = [_sort_key(term, first, second) for term in _terms(body)]
            return [key for key in keys if key] if all(keys) else []
    return []


def _terms(node: Node) -> list[Node]:
    if isinstance(node, Binary) and node.operator == "||":
        return _terms(node.left) + _terms(node.right)
    return [node]


def _sort_key(term: Node, first: Name, second: Name) -> SortKey | None:
    kind: Kind
    match term:
        case Binary("-", left, right):
            kind, sign = "-", 1
        case Invocation(Member(left, "localeCompare", False), (right,)):
            kind, sign = "localeCompare", 1
        case Conditional(Binary("<" | ">" as operator, left, right), then, otherwise):
            opposite = Binary("<" if operator == ">" else ">", left, right)
            match otherwise:
                case Conditional(test, last, Scalar(0)) if test == opposite:
                    otherwise = last
                case _:
                    return None
            if _sign(then) * _sign(otherwise) != -1:
                return None
            kind, sign = "<", _sign(then) if operator == ">" else -_sign(then)
        case _:
            return None
    parts = list(_parts(left))
    for own, other, direction in ((first, second, sign), (second, first, -sign)):
        mirrored = [other if part == own else part for part in parts]
        if other not in parts and Arrow not in parts and mirrored == list(_parts(right)):
            return SortKey(kind, direction, Arrow((own,), left))
    return None


def _sign(node: Node) -> int:
    return 1 if node == Scalar(1) else -1 if node == Unary("-", Scalar(1)) else 0


def _parts(part: object) -> Iterator[object]:
    """A tree, flattened so that equal trees give equal parts. A name stays whole."""
    if isinstance(part, tuple):
        yield len(part)
        for item in part:
            yield from _parts(item)
    elif isinstance(part, Name):
        yield part
    elif attrs.has(kind := type(part)):
        yield kind
        for field in attrs.fields(kind):
            if field.eq:
                yield from _parts(getattr(part, field.name))
    else:
        yield repr(part)
