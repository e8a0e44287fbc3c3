"""Reads the tool calls and generated values of a `.plan` into their JSON form."""

import re

from pacc.diagnostics import Report
from pacc.expressions.grammar import Syntax, end_of, items_of
from pacc.expressions.references import BUILT_IN_NAMES
from pacc.expressions.spelling import read_name
from pacc.expressions.tree import ExpressionError
from pacc.syntax.plan_types import TypeReader
from pacc.syntax.plan_values import Located, Members, ValueReader, called_name
from pacc_runtime.text.places import Place
from pacc_runtime.values import shorten

_CALL_OF_ODD_NAME = re.compile(r"""([\w$]++(?:[-./][\w$]++)++)\s*+\(\s*+(?:[\w$]++|"[^"]*+")\s*+:""")


class PositionalArgument(ExpressionError):
    """`name(value)` is an expression, and `name` is no built-in function."""


class OperationReader:
    def __init__(self, text: str, values: ValueReader, types: TypeReader, report: Report) -> None:
        self._text = text
        self._values = values
        self._types = types
        self._report = report

    def is_operation(self, syntax: Syntax) -> bool:
        """Whether a step's body is an operation, rather than a value."""
        if syntax.kind == "generation":
            return True
        if match := _CALL_OF_ODD_NAME.match(self._text, syntax.start, end_of(syntax)):
            message = f"A tool whose name is not a plain word needs backquotes: `{shorten(match[1])}`(...)."
            raise ExpressionError(message, match.start())
        return is_tool_call(syntax)

    def operation(self, syntax: Syntax) -> Located:
        if syntax.kind != "generation":
            return self.call(syntax).located()
        *call, generate = syntax.children
        operation = self.call(call[0]) if call else Members(syntax.start)
        operation.put("generate", self._generate(generate), generate.start)
        return operation.located()

    def call(self, syntax: Syntax) -> Members:
        offset = syntax.start
        if not self.is_operation(syntax):
            raise ExpressionError("Expected a tool call here, such as `tool(name: value)`.", offset)
        name, arguments = syntax.children
        tool = read_name(name, offset)
        if (positional := _first_positional(arguments)) is not None:
            raise PositionalArgument(
                f"`{shorten(tool)}` is not a built-in function, and a tool's arguments have names: "
                f"`{shorten(tool)}(name: value)`.",
                positional.start,
            )
        call = Members(offset)
        call.put("tool", (tool, Place(offset)))
        items = items_of(arguments)
        if len(items) == 1 and items[0].kind == "spread":
            call.put("args", self._values.value(items[0].children[1]))
        elif items:
            call.put("args", self._values.object(arguments))
        return call

    def _generate(self, syntax: Syntax) -> Located:
        keyword, instructions, *clauses = syntax.children
        generate = Members(keyword.start)
        generate.put("instructions", self._values.value(instructions))
        for clause in clauses:
            word, operand = clause.children
            if word == "as":
                key, member = "schema", (self._types.type(operand), Place(operand.start))
            else:
                read = self._values.value if word == "context" else self._values.constant
                key, member = str(word), read(operand)
            generate.put_once(key, member, word.start, self._report)
        return generate.located()


def is_tool_call(syntax: Syntax) -> bool:
    """Whether a value is all of the form `name(...)`, and is not a built-in function's call."""
    name = called_name(syntax)
    if name is None or len(syntax.children) > 2:
        return False
    return name not in BUILT_IN_NAMES or _first_positional(syntax.children[1]) is None


def _first_positional(arguments: Syntax) -> Syntax | None:
    return next((item for item in items_of(arguments) if item.kind not in ("entry", "spread")), None)
