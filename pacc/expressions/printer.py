"""The one canonical spelling of an expression. Parsing it gives the same tree.

Stored programs hold this text, so a change to the spelling changes the IR.
"""

from collections.abc import Iterable
from typing import assert_never

from pacc.expressions import tree
from pacc.expressions.literals import backquote, is_identifier, spell_key, spell_scalar
from pacc.expressions.parser import PRECEDENCE
from pacc.expressions.tree import Node

_LOOSEST = 0
_UNARY = max(PRECEDENCE.values()) + 1
_TIGHTEST = _UNARY + 1


def print_expression(node: Node) -> str:
    match node:
        case tree.Scalar():
            return spell_scalar(node.value)
        case tree.Regex():
            return f"/{node.pattern}/{node.flags}"
        case tree.Name():
            return node.id
        case tree.Declared():
            return backquote(node.id)
        case tree.Member():
            key = node.key if is_identifier(node.key) else backquote(node.key)
            return f"{_target(node.target)}{'?.' if node.optional else '.'}{key}"
        case tree.Index():
            return f"{_target(node.target)}{'?.' if node.optional else ''}[{print_expression(node.index)}]"
        case tree.Invocation():
            return f"{_target(node.callee)}({_list(node.arguments)})"
        case tree.Unary():
            return _unary(node)
        case tree.Binary():
            return _binary(node)
        case tree.Conditional():
            test = _operand(node.test, _LOOSEST + 1)
            return f"{test} ? {print_expression(node.then)} : {print_expression(node.otherwise)}"
        case tree.Arrow():
            return _arrow(node)
        case tree.Spread():
            return f"...{print_expression(node.operand)}"
        case tree.ArrayLiteral():
            return f"[{_list(node.items)}]"
        case tree.ObjectLiteral():
            return "{" + ", ".join([_entry(entry) for entry in node.entries]) + "}"
        case _:
            assert_never(node)


def _level(node: Node) -> int:
    if isinstance(node, tree.Binary):
        return PRECEDENCE[node.operator]
    if isinstance(node, tree.Conditional | tree.Arrow):
        return _LOOSEST
    return _UNARY if isinstance(node, tree.Unary) else _TIGHTEST


def _operand(node: Node, least_level: int) -> str:
    text = print_expression(node)
    return text if _level(node) >= least_level else f"({text})"


def _target(node: Node) -> str:
    # The dot of `1.toFixed()` would belong to the number.
    if isinstance(node, tree.Scalar) and type(node.value) is int:
        return f"({node.value})"
    return _operand(node, _TIGHTEST)


def _list(nodes: Iterable[Node]) -> str:
    return ", ".join([print_expression(node) for node in nodes])


def _unary(node: tree.Unary) -> str:
    operand = _operand(node.operand, _UNARY)
    spaced = node.operator == "typeof" or (node.operator != "!" and operand.startswith(node.operator))
    return f"{node.operator}{' ' if spaced else ''}{operand}"


def _binary(node: tree.Binary) -> str:
    level = PRECEDENCE[node.operator]
    left, right = (_TIGHTEST, level) if node.operator == "**" else (level, level + 1)
    if _mixes_nullish(node, node.left):
        left = _TIGHTEST
    if _mixes_nullish(node, node.right):
        right = _TIGHTEST
    return f"{_operand(node.left, left)} {node.operator} {_operand(node.right, right)}"


def _mixes_nullish(node: tree.Binary, operand: Node) -> bool:
    return isinstance(operand, tree.Binary) and {node.operator, operand.operator} in (
        {"??", "||"},
        {"??", "&&"},
    )


def _arrow(node: tree.Arrow) -> str:
    parameters, body = _list(node.parameters), print_expression(node.body)
    if len(node.parameters) != 1 or not isinstance(node.parameters[0], tree.Name):
        parameters = f"({parameters})"
    return f"{parameters} => ({body})" if body.startswith("{") else f"{parameters} => {body}"


def _entry(entry: tree.Property | tree.Spread) -> str:
    if isinstance(entry, tree.Spread):
        return print_expression(entry)
    key = spell_key(entry.key) if isinstance(entry.key, str) else f"[{print_expression(entry.key)}]"
    return f"{key}: {print_expression(entry.value)}"
