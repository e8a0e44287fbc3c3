"""The one canonical spelling of an expression. Parsing it gives the same tree.

Stored programs hold this text, so a change to the spelling changes the IR.
"""

import re
from collections.abc import Iterable
from typing import assert_never

from pacc.expressions import tree
from pacc.expressions.literals import backquote, is_identifier, spell_key, spell_scalar
from pacc.expressions.parser import PRECEDENCE
from pacc.expressions.tree import Node, Statement

_LOOSEST = 0
_UNARY = max(PRECEDENCE.values()) + 1
_TIGHTEST = _UNARY + 1
# A statement that starts like this would not be read as a value.
_STATEMENT_START = re.compile(r"\{|(?:const|let|var|if|else|for|return|break|continue|delete)(?![\w$])")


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
        case tree.TemplateLiteral(texts, values):
            slots = ["${" + print_expression(value) + "}" for value in values]
            pieces = [backquote(text)[1:-1] + slot for text, slot in zip(texts, [*slots, ""], strict=True)]
            return f"`{''.join(pieces)}`"
        case tree.New():
            return f"new {node.kind}({_list(node.arguments)})"
        case tree.Assignment():
            return f"{print_expression(node.target)} {node.operator} {print_expression(node.value)}"
        case tree.Default():
            return f"{print_expression(node.target)} = {print_expression(node.value)}"
        case tree.Update():
            target = print_expression(node.target)
            return node.operator + target if node.prefix else target + node.operator
        case tree.Comma():
            return f"({_list(node.items)})"
        case tree.Hole():
            return ""
        case _:
            assert_never(node)


def _statement(node: Statement) -> str:
    match node:
        case tree.Block(statements):
            return f"{{ {' '.join([_statement(each) for each in statements])} }}" if statements else "{}"
        case tree.Declaration("function", name, tree.Arrow(parameters, tree.Block() as body)):
            return f"function {print_expression(name)}({_list(parameters)}) {_statement(body)}"
        case tree.Declaration(keyword, pattern, value):
            return (
                f"{keyword} {print_expression(pattern if value is None else tree.Default(pattern, value))};"
            )
        case tree.If(test, then, otherwise):
            text = f"if ({print_expression(test)}) {_statement(then)}"
            match otherwise:
                case None:
                    return text
                case tree.Block((tree.If() as following,)):
                    return f"{text} else {_statement(following)}"
            return f"{text} else {_statement(otherwise)}"
        case tree.ForOf(keyword, pattern, items, body):
            return (
                f"for ({keyword} {print_expression(pattern)} of {print_expression(items)}) {_statement(body)}"
            )
        case tree.Return(value):
            return "return;" if value is None else f"return {print_expression(value)};"
        case tree.Jump(keyword):
            return f"{keyword};"
        case tree.Unary("delete", operand):
            return f"delete {print_expression(operand)};"
    text = print_expression(node)
    return f"({text});" if _STATEMENT_START.match(text) else f"{text};"


def _level(node: Node) -> int:
    if isinstance(node, tree.Binary):
        return PRECEDENCE[node.operator]
    if isinstance(node, tree.Conditional | tree.Arrow | tree.Assignment):
        return _LOOSEST
    return _UNARY if isinstance(node, tree.Unary | tree.Update) else _TIGHTEST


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
    parameters = _list(node.parameters)
    if len(node.parameters) != 1 or not isinstance(node.parameters[0], tree.Name):
        parameters = f"({parameters})"
    if isinstance(node.body, tree.Block):
        return f"{parameters} => {_statement(node.body)}"
    body = print_expression(node.body)
    return f"{parameters} => ({body})" if body.startswith("{") else f"{parameters} => {body}"


def _entry(entry: tree.Property | tree.Spread) -> str:
    if isinstance(entry, tree.Spread):
        return print_expression(entry)
    key = spell_key(entry.key) if isinstance(entry.key, str) else f"[{print_expression(entry.key)}]"
    return f"{key}: {print_expression(entry.value)}"
