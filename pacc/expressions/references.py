"""References: a name and a path into its value, as the text of a `$ref` or as an expression."""

import re
from collections.abc import Container, Iterator
from itertools import islice
from typing import TypeAlias

from pacc.expressions import tree
from pacc.expressions.literals import is_identifier, quote, read_string
from pacc.expressions.tree import ExpressionError, Node
from pacc_runtime.limits import MAX_DEPTH
from pacc_runtime.values import shorten

Path: TypeAlias = tuple[str | int, ...]

# JavaScript's own names. One of them is a reference only where the plan declares it.
BUILT_IN_NAMES = frozenset(
    {"undefined", "NaN", "Infinity", "Math", "Object", "JSON", "Array", "String", "Number", "Boolean"}
    | {"parseInt", "parseFloat", "isNaN", "isFinite", "encodeURIComponent", "decodeURIComponent", "encodeURI"}
    | {"decodeURI", "Date", "RegExp", "Set", "Map", "BigInt", "Symbol", "Function", "Promise", "Reflect"}
    | {"eval", "globalThis", "this", "steps"}
)

# Each possible name is a copy, so a huge reference must not have many.
_LONGEST_DOTTED_NAME = 1_000
_PATH_START = re.compile(r"[.\[]")
_PART = re.compile(
    r"\.(?P<key>[^.\[\]]+)"
    r"""|\[\s*(?:(?P<index>[0-9]{1,18})|(?P<quoted>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'))\s*\]"""
)


def resolve_reference(text: str, visible: Container[str]) -> tuple[str, Path]:
    """The name and path that a `$ref` means. The longest visible name wins, so an id may hold dots.

    If no visible name fits, the name is the text before the first dot or bracket.
    """
    if text in visible:
        return text, ()
    heads = list(possible_names(text))
    for head in reversed(heads):
        if head in visible:
            return head, _read_path(text, len(head))
    head = heads[0]
    if not head:
        raise ExpressionError("A reference starts with the name of a step, an input or a loop item.", 0)
    path = _read_path(text, len(head))
    if head == "steps" and path and isinstance(path[0], str):
        return path[0], path[1:]
    return head, path


def possible_names(text: str) -> Iterator[str]:
    """Each start of a `$ref` that could be its name, shortest first."""
    for count, mark in enumerate(islice(_PATH_START.finditer(text), MAX_DEPTH)):
        if count and mark.start() > _LONGEST_DOTTED_NAME:
            break
        yield text[: mark.start()]
    yield text


def as_path(node: Node, visible: Container[str]) -> tuple[str, Path] | None:
    """The name and path of an expression that is nothing but a path."""
    path: list[str | int] = []
    while isinstance(node, tree.Member | tree.Index):
        part = node.key if isinstance(node, tree.Member) else _constant_index(node.index)
        if part is None or node.optional:
            return None
        path.append(part)
        node = node.target
    path.reverse()
    if isinstance(node, tree.Declared):
        return node.id, tuple(path)
    if not isinstance(node, tree.Name):
        return None
    if node.id not in BUILT_IN_NAMES or node.id in visible:
        return node.id, tuple(path)
    if node.id == "steps" and path and isinstance(path[0], str):
        return path[0], tuple(path[1:])
    return None


def spell_path(path: Path) -> str:
    """The path as it follows a name, in a `$ref` and in an expression alike."""
    return "".join(_spell_part(part) for part in path)


def _spell_part(part: str | int) -> str:
    if isinstance(part, int):
        return f"[{part}]"
    return f".{part}" if is_identifier(part) else f"[{quote(part)}]"


def _constant_index(node: Node) -> str | int | None:
    if (
        isinstance(node, tree.Scalar)
        and isinstance(node.value, str | int)
        and not isinstance(node.value, bool)
    ):
        return node.value if isinstance(node.value, str) or node.value < 10**18 else None
    return None


def _read_path(text: str, offset: int) -> Path:
    path: list[str | int] = []
    while offset < len(text):
        match = _PART.match(text, offset)
        if match is None:
            raise ExpressionError(
                f"`{shorten(text[offset:], 40)}` is not a path. "
                'A path is made of `.key`, `[0]` and `["key"]`; for anything more, use `$expr`.',
                offset,
            )
        if len(path) == MAX_DEPTH:
            raise ExpressionError(f"A path can have at most {MAX_DEPTH} parts.", offset, "limit")
        if match["quoted"]:
            path.append(read_string(match["quoted"], match.start("quoted")))
        else:
            path.append(match["key"] or int(match["index"]))
        offset = match.end()
    return tuple(path)
