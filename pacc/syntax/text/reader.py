"""Reads `.plan` text into the JSON form of its plan, with the place of every part.

The grammar is wider than the language, so this also decides which bodies are tool calls, and refuses the rest.
"""

import re
from contextlib import suppress
from typing import assert_never

from pacc.diagnostics import Report
from pacc.expressions.lalr import Parse, Syntax, end_of, items_of
from pacc.expressions.literals import read_name
from pacc.expressions.parser import misplaced_equals
from pacc.expressions.references import BUILT_IN_NAMES
from pacc.expressions.tree import ExpressionError, OutsideSubset
from pacc.syntax import keywords
from pacc.syntax.text.types import TypeReader
from pacc.syntax.text.values import (
    Located,
    LocatedObject,
    ValueReader,
    called_name,
    located_list,
    located_string,
)
from pacc_runtime.limits import MAX_DEPTH
from pacc_runtime.text.places import Place, Source
from pacc_runtime.values import Json, shorten

# A block takes two levels of the JSON form.
_MAX_BLOCK_DEPTH = MAX_DEPTH // 2
# Up to this length, parsing a text twice costs about as much as loading the recovery from mistakes.
_SHORT = 2_000
_KEY_ORDER = (
    *("name", "description", "inputs", "steps"),
    *("validation", "on_success", "on_failure", "output", "continue"),
)

_CALL_OF_ODD_NAME = re.compile(r"""([\w$]++(?:[-./][\w$]++)++)\s*+\(\s*+(?:[\w$]++|"[^"]*+")\s*+:""")


def read_plan_syntax(
    source: Source, report: Report, start: int = 0, end: int | None = None
) -> tuple[Json, Place]:
    """Reads `source.text[start:end]`.

    Raises PlanError, with every mistake, if the text cannot be read. Something given twice is only reported.
    """
    text = source.text[:end]
    statements, whole = _parse(text, start, report)
    reader = _PlanReader(text, statements[0].start if statements else start, report)
    plan = reader.read(statements)
    if not whole or reader.failed:
        raise report.rejection()
    return plan


def _parse(text: str, start: int, report: Report) -> tuple[list[Syntax], bool]:
    if len(text) <= _SHORT and text.isascii():
        with suppress(ExpressionError):
            if (plan := Parse("plan", text, start).run()) is not None:
                return plan.children, True
    from pacc.syntax.text.errors import parse_statements

    return parse_statements(text, start, report)


class _PlanReader:
    def __init__(self, text: str, offset: int, report: Report) -> None:
        self.failed = False
        self._report = report
        self._values = ValueReader(text, report)
        self._types = TypeReader(self._values, report)
        self._operations = _OperationReader(text, self._values, self._types, report)
        self._plan = LocatedObject(offset)
        self._inputs = LocatedObject(offset)
        self._lists: dict[str, list[Located]] = {"steps": []}
        self._declared: set[str] = set()
        self._depth = 0

    def read(self, statements: list[Syntax]) -> Located:
        for statement in statements:
            try:
                self._statement(statement)
            except ExpressionError as error:
                self._fail(error)
        self._values.settle_references(self._declared)
        plan = self._plan
        if self._inputs.wire:
            plan.put("inputs", self._inputs.located())
        for key, items in self._lists.items():
            plan.put(key, located_list(items, plan.offset))
        plan.wire = {key: plan.wire[key] for key in _KEY_ORDER if key in plan.wire}
        return plan.located()

    def _fail(self, error: ExpressionError) -> None:
        self.failed = True
        keeps_code = error.code == "limit" or isinstance(error, OutsideSubset)
        self._report.error(error.code if keeps_code else "syntax", str(error), Place(error.offset))

    def _statement(self, syntax: Syntax) -> None:
        keyword, *parts = syntax.children
        match syntax.kind:
            case "step":
                if "continue" in self._plan.wire:
                    # Its author may expect it to wait for the next round, and it would run in this one.
                    message = (
                        "`continue` ends the plan. Move this step above it, or leave it to the next plan."
                    )
                    self._report.error("invalid-plan", message, Place(syntax.start))
                steps = self._lists["steps"]
                steps.append(self._step(syntax.children, f"step_{len(steps)}"))
            case "header":
                self._header(keyword, parts)
            case "input":
                self._input(parts[0], parts[1:])
            case "output":
                self._plan.put_once("output", self._values.value(parts[0]), keyword.start, self._report)
            case "continue":
                self._plan.put_once("continue", self._given(parts[0]), keyword.start, self._report)
            case _:
                call = self._operations.call(parts[0])
                for expect in parts[1:]:
                    call.put("success_condition", self._values.condition(expect.children[1]), expect.start)
                key = "validation" if keyword == "validate" else str(keyword)
                self._lists.setdefault(key, []).append(call.located())

    def _given(self, syntax: Syntax) -> Located:
        """The value of a key that the JSON form takes for absent when it is null."""
        value, place = self._values.value(syntax)
        return {"$literal": None} if value is None else value, place

    def _header(self, keyword: Syntax, parts: list[Syntax]) -> None:
        if "name" in self._plan.wire or "description" in self._plan.wire:
            self._report.error("invalid-plan", "`plan` is given twice. Keep one.", Place(keyword.start))
        for part in parts:
            if part.kind == "NAME":
                self._plan.put("name", _name(part))
            else:
                self._plan.put("description", located_string(part))

    def _input(self, token: Syntax, clauses: list[Syntax]) -> None:
        name, place = _name(token)
        schema: dict[str, Json] = {}
        places = {}
        for clause in clauses:
            if clause.kind == "annotation":
                schema = self._types.annotation(clause)
            else:
                default, places["default"] = self._values.constant(clause.children[1])
                self._types.extend(schema, "default", default, clause)
        if name in self._inputs.wire:
            self._report.error("duplicate-name", f"The input `{shorten(name)}` is declared twice.", place)
            return
        self._declared.add(name)
        self._inputs.put(name, (schema, Place(place.offset, children=places)), place.offset)

    def _step(self, parts: list[Syntax], default_id: str) -> Located:
        step = LocatedObject(parts[0].start)
        if parts[0].kind == "heading":
            _read_heading(parts[0], step)
        step_id = step.wire.get("id", default_id)
        self._declared.add(step_id)
        body, *clauses = parts[parts[0].kind == "heading" :]
        if body.kind == "attempt":
            step.put("try", (True, Place(body.start)))
            body = body.children[1]
        self._body(body, step, step_id)
        for undo in clauses:
            step.put("undo", self._operations.call(undo.children[1]).located(), undo.start)
        return step.located()

    def _body(self, body: Syntax, step: LocatedObject, step_id: str) -> None:
        offset, parts = body.start, [] if isinstance(body, str) else body.children[1:]
        match form := keywords.FORM_RULES.get(body.kind, "value"):
            case "value":
                # The grammar takes a single operation for a value.
                if self._operations.is_operation(body):
                    step.put("operations", located_list([self._operations.operation(body)], offset))
                else:
                    step.put("value", self._values.value(body))
            case "operations":
                if body.children[0] == "parallel":
                    step.put("parallel", (True, Place(offset)))
                step.put("operations", located_list(map(self._operations.operation, parts[1:-1:2]), offset))
            case "require":
                step.put("require", self._values.condition(parts[0]), offset)
                for message in parts[1:]:
                    step.put("message", self._values.value(message.children[1]), message.start)
            case "task":
                step.put_once("description", located_string(parts[0]), offset, self._report)
                step.put("tools", _names(parts[1]) if parts[1:] else ([], Place(offset)))
            case "if":
                step.put("if", self._values.condition(parts[0]), offset)
                step.put("then", self._block(parts[1], step_id))
                if parts[2:]:
                    step.put("else", self._block(parts[3], step_id), parts[2].start)
            case "for":
                step.put("for", _name(parts[0]), offset)
                self._declared.add(step.wire["for"])
                step.put("in", self._values.value(parts[2]), parts[1].start)
                for word, bound in (clause.children for clause in parts[3:-1]):
                    step.put_once(str(word), self._values.constant(bound), word.start, self._report)
                step.put("steps", self._block(parts[-1], step_id))
            case "repeat":
                step.put("repeat", self._values.constant(parts[0]), offset)
                for until in parts[2:3]:
                    step.put("until", self._values.condition(until.children[1]), until.start)
                for collect in parts[3:]:
                    step.put("collect", self._given(collect.children[1]), collect.start)
                step.put("steps", self._block(parts[1], step_id))
            case "do":
                step.put("steps", self._block(parts[0], step_id))
            case "wait":
                step.put("wait", self._values.value(parts[0]), offset)
                for word, operand in (clause.children for clause in parts[1:]):
                    read = self._schema if word == "as" else self._values.value
                    step.put_once(str(word), read(operand), word.start, self._report)
            case "sleep":
                step.put("sleep", self._values.value(parts[0]), offset)
            case _:
                assert_never(form)

    def _schema(self, syntax: Syntax) -> Located:
        return self._types.type(syntax), Place(syntax.start)

    def _block(self, block: Syntax, parent_id: str) -> Located:
        """`else if` is a block of one step."""
        if self._depth == _MAX_BLOCK_DEPTH:
            message = f"Blocks are nested more than {_MAX_BLOCK_DEPTH} deep, counting each `else if` as one."
            raise ExpressionError(message, block.start, "limit")
        self._depth += 1
        steps = []
        written = [[block]] if block.kind == "if" else [step.children for step in block.children[1:-1]]
        for index, parts in enumerate(written):
            try:
                steps.append(self._step(parts, f"{parent_id}_step_{index}"))
            except ExpressionError as error:
                self._fail(error)
        self._depth -= 1
        return located_list(steps, block.start)


def _read_heading(heading: Syntax, step: LocatedObject) -> None:
    for part in heading.children[1:-1]:
        if part.kind == "after":
            step.put("depends_on", _names(part), part.start)
        elif part.kind == "STRING":
            step.put("description", located_string(part))
        else:
            step.put("id", _name(part))


def _name(token: Syntax) -> Located:
    return read_name(token, token.start), Place(token.start)


def _names(clause: Syntax) -> Located:
    """The names after `after` or `using`."""
    tokens = clause.children[1::2]
    return located_list([] if tokens == ["none"] else map(_name, tokens), clause.start)


class _OperationReader:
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
        operation = self.call(call[0]) if call else LocatedObject(syntax.start)
        operation.put("generate", self._generate(generate), generate.start)
        return operation.located()

    def call(self, syntax: Syntax) -> LocatedObject:
        offset = syntax.start
        if not self.is_operation(syntax):
            raise ExpressionError("Expected a tool call here, such as `tool(name: value)`.", offset)
        name, arguments = syntax.children
        tool = read_name(name, offset)
        if (positional := _first_positional(arguments)) is not None:
            if positional.kind == "assignment":
                raise misplaced_equals(positional)
            raise OutsideSubset(
                f"`{shorten(tool)}` is not a built-in function, and a tool's arguments have names: "
                f"`{shorten(tool)}(name: value)`.",
                positional.start,
            )
        call = LocatedObject(offset)
        call.put("tool", (tool, Place(offset)))
        items = items_of(arguments)
        if len(items) == 1 and items[0].kind == "spread":
            call.put("args", self._values.value(items[0].children[1]))
        elif items:
            call.put("args", self._values.object(arguments))
        return call

    def _generate(self, syntax: Syntax) -> Located:
        keyword, instructions, *clauses = syntax.children
        generate = LocatedObject(keyword.start)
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
