"""Turns the text of an expression into its tree, refusing what the grammar is too wide to refuse."""

import functools
from collections.abc import Iterable
from typing import assert_never

from pacc.expressions import tree
from pacc.expressions.lalr import Parse, Syntax, end_of, items_of, too_deep
from pacc.expressions.literals import CONSTANTS, read_name, read_number, read_string, spell_scalar
from pacc.expressions.syntax_errors import FUNCTION_BODY, explain, refuse_surrogates
from pacc.expressions.tree import ExpressionError, Node
from pacc_runtime.limits import MAX_DEPTH

# With the cache's size, this bounds what a long-lived process holds on to.
_MAX_CACHED_LENGTH = 1_000

PRECEDENCE = {
    operator: level
    for level, operators in enumerate(
        ("?? ||", "&&", "== != === !==", "< <= > >= in", "+ -", "* / %", "**"), start=1
    )
    for operator in operators.split()
}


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


def build_expression(syntax: Syntax) -> Node:
    node = _build(syntax, 1)
    level: list[Node] = [node]
    for _ in range(MAX_DEPTH):
        level = [child for parent in level for child in _children(parent)]
        if not level:
            return node
    raise too_deep(syntax.start)


def ungrouped(syntax: Syntax) -> Syntax:
    """The value without the parentheses around it."""
    while syntax.kind == "parentheses":
        items = items_of(syntax)
        if len(syntax.children) != 3 or items[0].kind in ("entry", "spread"):
            raise ExpressionError(
                "Parentheses hold one value. A list is written `[a, b]`, and an object `{a: 1}`.",
                syntax.start,
            )
        syntax = items[0]
    return syntax


def plain_key(syntax: Syntax) -> str | None:
    """The text of a key, or None for a computed one."""
    kind, offset = syntax.kind, syntax.start
    if kind == "NAME":
        return read_name(syntax, offset)
    if kind == "STRING":
        return read_string(syntax, offset)
    if kind == "NUMBER" and isinstance(number := read_number(syntax, offset), int):
        return spell_scalar(number)
    if kind == "brackets" and len(syntax.children) == 3:
        return None
    raise ExpressionError('A key that is not a plain name needs quotes: `"first-name": value`.', offset)


def key_and_value(item: Syntax) -> tuple[Syntax, Syntax]:
    """The sides of an object's entry. In `{a}` they are the same."""
    if item.kind == "entry":
        return item.children[0], item.children[2]
    if item.kind == "NAME" and item not in CONSTANTS:
        return item, item
    raise ExpressionError("An object's entries are written `key: value`.", item.start)


def _build(syntax: Syntax, depth: int) -> Node:
    syntax = ungrouped(syntax)
    kind, offset = syntax.kind, syntax.start
    if depth > MAX_DEPTH:
        raise too_deep(offset)
    if isinstance(syntax, str):
        return _leaf(syntax, kind, offset)
    parts, depth = syntax.children, depth + 1
    match kind:
        case "chain":
            return _chain(parts, depth)
        case "binary":
            return _binary(parts, depth)
        case "unary":
            return tree.Unary(str(parts[0]), _build(parts[1], depth), offset=offset)
        case "conditional":
            test, then, otherwise = (_build(part, depth) for part in parts[::2])
            return tree.Conditional(test, then, otherwise, offset=offset)
        case "arrow":
            return _arrow(parts[0], parts[2], depth)
        case "spread":
            return tree.Spread(_build(parts[1], depth), offset=offset)
        case "brackets":
            return tree.ArrayLiteral(tuple([_build(item, depth) for item in items_of(syntax)]), offset=offset)
        case "braces":
            return tree.ObjectLiteral(
                tuple([_entry(item, depth) for item in items_of(syntax)]), offset=offset
            )
    raise ExpressionError(
        "`key: value` belongs in an object or in a tool call, and a tool call is a step of its own.", offset
    )


def _leaf(written: str, kind: str, offset: int) -> Node:
    if kind == "NUMBER":
        return tree.Scalar(read_number(written, offset), offset=offset)
    if kind == "STRING":
        return tree.Scalar(read_string(written, offset), offset=offset)
    if kind == "REGEX":
        pattern, _, flags = written[1:].rpartition("/")
        return tree.Regex(pattern, flags, offset=offset)
    if kind == "TAGGED":
        raise ExpressionError(
            'A tagged string such as `t"..."` cannot be part of an expression. '
            "Give it a step of its own and use that step's name, or join plain text with `+`.",
            offset,
        )
    if written.startswith("`"):
        return tree.Declared(read_name(written, offset), offset=offset)
    if written in CONSTANTS:
        return tree.Scalar(CONSTANTS[str(written)], offset=offset)
    return tree.Name(str(written), offset=offset)


def _chain(parts: list[Syntax], depth: int) -> Node:
    node, offset = _build(parts[0], depth), parts[0].start
    for link in parts[1:]:
        optional = link.children[0] == "?."
        if link.kind == "member":
            at = link.children[1].start
            node = tree.Member(node, read_name(link.children[1], at), optional, offset=offset, key_offset=at)
        elif link.kind == "index":
            node = tree.Index(node, _build(link.children[-2], depth), optional, offset=offset)
        else:
            node = tree.Invocation(
                node, tuple([_build(item, depth) for item in items_of(link)]), offset=offset
            )
    return node


def _binary(parts: list[Syntax], depth: int) -> Node:
    _check_grouping(parts)
    operands = [(_build(parts[0], depth), parts[0].start)]
    operators: list[str] = []

    def combine() -> None:
        (right, _), (left, offset) = operands.pop(), operands.pop()
        operands.append((tree.Binary(operators.pop(), left, right, offset=offset), offset))

    for operator, operand in zip(parts[1::2], parts[2::2], strict=True):
        while operators and operator != "**" and PRECEDENCE[operators[-1]] >= PRECEDENCE[operator]:
            combine()
        operators.append(str(operator))
        operands.append((_build(operand, depth), operand.start))
    while operators:
        combine()
    return operands[0][0]


def _check_grouping(parts: list[Syntax]) -> None:
    """Refuses the two mixtures of operators that JavaScript gives no precedence."""
    operators = parts[1::2]
    if "??" in operators and ("||" in operators or "&&" in operators):
        raise ExpressionError(
            "`??` cannot be mixed with `||` or `&&`. Add parentheses: `(a ?? b) || c`.",
            operators[operators.index("??")].start,
        )
    for operand, operator in zip(parts[::2], operators, strict=False):
        if operator == "**" and operand.kind == "unary":
            raise ExpressionError(
                "A sign before `**` needs parentheses: `(-a) ** b` or `-(a ** b)`.", operand.start
            )


def _entry(item: Syntax, depth: int) -> tree.Property | tree.Spread:
    offset = item.start
    if item.kind == "spread":
        return tree.Spread(_build(item.children[1], depth + 1), offset=offset)
    key, value = key_and_value(item)
    text = plain_key(key)
    if text is not None:
        return tree.Property(text, _build(value, depth), offset=offset)
    computed = _build(key.children[1], depth)
    if isinstance(computed, tree.Spread):
        raise ExpressionError("A computed key is one value: `[key]: value`.", offset)
    return tree.Property(computed, _build(value, depth), offset=offset)


def _arrow(head: Syntax, body: Syntax, depth: int) -> Node:
    if head.kind not in ("NAME", "parentheses"):
        raise ExpressionError("These parameters need parentheses: `([a, b]) => a + b`.", end_of(head))
    first = body
    while not isinstance(first, str):
        first = first.children[0]
    if first == "{":
        raise ExpressionError(FUNCTION_BODY, body.start)
    parameters = tuple(
        [_build(item, depth) for item in ([head] if isinstance(head, str) else items_of(head))]
    )
    _check_parameters(parameters)
    return tree.Arrow(parameters, _build(body, depth), offset=head.start)


def _check_parameters(parameters: Iterable[Node]) -> None:
    pending: list[Node] = list(parameters)
    while pending:
        node = pending.pop()
        if isinstance(node, tree.ArrayLiteral | tree.ObjectLiteral | tree.Spread):
            pending.extend(_children(node))
        elif not isinstance(node, tree.Name):
            raise ExpressionError(
                "A parameter is a name, or a list or object of names: `(a, [b, c], {d}) => ...`.", node.offset
            )


def _children(node: Node) -> Iterable[Node]:
    match node:
        case tree.Member():
            return (node.target,)
        case tree.Index():
            return node.target, node.index
        case tree.Invocation():
            return node.callee, *node.arguments
        case tree.Unary() | tree.Spread():
            return (node.operand,)
        case tree.Binary():
            return node.left, node.right
        case tree.Conditional():
            return node.test, node.then, node.otherwise
        case tree.Arrow():
            return *node.parameters, node.body
        case tree.ArrayLiteral():
            return node.items
        case tree.ObjectLiteral():
            return [child for entry in node.entries for child in _entry_children(entry)]
        case tree.Scalar() | tree.Regex() | tree.Name() | tree.Declared():
            return ()
        case _:
            assert_never(node)


def _entry_children(entry: tree.Property | tree.Spread) -> Iterable[Node]:
    if isinstance(entry, tree.Spread):
        return (entry,)
    return (entry.value,) if isinstance(entry.key, str) else (entry.key, entry.value)
