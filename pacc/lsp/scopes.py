"""The names that can be seen from each place of a repaired plan, with their types.

Names come from the syntax tree, and their types from the checker. So a statement that the reader refuses loses its
type, and keeps its name.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Literal, TypeAlias, assert_never

import attrs

from pacc.checker.checked import Binding, Scope
from pacc.checker.names import Names
from pacc.checker.plans import failure_type
from pacc.checker.steps import StepChecker
from pacc.checker.types import member, record, union
from pacc.checker.types.forms import UNKNOWN, Type
from pacc.checker.values.built_ins import callback_parameters, iterated
from pacc.checker.values.inference import infer
from pacc.diagnostics import PlanError, Report
from pacc.expressions import subset
from pacc.expressions.lalr import Syntax, end_of, items_of
from pacc.expressions.literals import read_string
from pacc.expressions.parser import parse_expression
from pacc.expressions.tree import ExpressionError
from pacc.lsp.repair import Repaired, blanked
from pacc.model import Form, Plan
from pacc.syntax import keywords
from pacc.syntax.json_form.decoder import decode_plan
from pacc.syntax.text.reader import read_plan_syntax
from pacc_runtime.schemas import schema_problem
from pacc_runtime.text.places import NOWHERE, Place, Source
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Schema

# The nodes of the tree from its root down to one of them.
Trail: TypeAlias = list[Syntax]

_MAX_READINGS = 3
# Typing a local takes time for each name in sight.
_MAX_TYPED_NAMES = 500


@attrs.frozen
class Symbol:
    name: str
    kind: Literal["input", "step", "loop item", "parameter", "local", "built-in"]
    type: Schema
    # The token that declares it.
    token: Syntax | None = None
    description: str = ""


class _ErrorOffsets(Report):
    """Notes only where the errors are, and so never gives up."""

    def __init__(self) -> None:
        super().__init__()
        self.offsets: list[int] = []

    def error(self, code: str, message: str, at: Place = NOWHERE) -> None:
        self.offsets.append(at.offset or 0)


class Scopes:
    """Offsets are those of the repaired text."""

    def __init__(self, repaired: Repaired, tools: Mapping[str, ToolSpec]) -> None:
        self.repaired = repaired
        self.tools = tools

    def trail_to(self, offset: int) -> Trail:
        """It ends in a token, unless the offset is between tokens."""
        trail = [self.repaired.tree]
        while not isinstance(trail[-1], str):
            index = bisect_right(trail[-1].children, offset, key=lambda part: part.start) - 1
            if index < 0 or offset >= end_of(trail[-1].children[index]):
                break
            trail.append(trail[-1].children[index])
        return trail

    def visible(self, trail: Trail) -> dict[str, Symbol]:
        names: dict[str, Symbol] = {}
        for depth in range(len(trail) - 1):
            names |= {name.name: name for name in self._introduced(trail, depth, names)}
        return names

    def declared_by(self, node: Syntax) -> Symbol | None:
        """The name of an input, a step or a `for`."""
        kind, parts = node.kind, node.children
        if kind == "input":
            schema = self._types.get(parts[1].start, {})
            return Symbol(spelled(parts[1]), "input", schema, parts[1], str(schema.get("description", "")))
        if kind == "for":
            return Symbol(spelled(parts[1]), "loop item", self._types.get(parts[1].start, {}), parts[1])
        if kind != "step" or parts[0].kind != "heading":
            return None
        _, token, *rest = parts[0].children
        if token.kind not in ("NAME", "AFTER"):
            return None
        description = spelled(rest[0]) if rest[0].kind == "STRING" else ""
        return Symbol(spelled(token), "step", self._types.get(token.start, {}), token, description)

    def text_of(self, nodes: list[Syntax]) -> str:
        return self.repaired.text[nodes[0].start : end_of(nodes[-1])]

    def _introduced(self, trail: Trail, depth: int, outer: dict[str, Symbol]) -> Iterator[Symbol]:
        """The names that a node of the trail gives to the next one."""
        node, inner = trail[depth], trail[depth + 1].kind
        match node.kind:
            case "plan" | "block":
                yield from self._block(node)
            case kind if kind in keywords.FORM_RULES:
                yield from self._names_of_form(keywords.FORM_RULES[kind], node, inner)
            case "validation" if inner == "expect":
                tool = self.tools.get(called(node.children[1]) or "")
                yield Symbol("$", "built-in", tool.output_schema if tool else {}, None, "The tool's result.")
            case "action" if node.children[0] == "on_failure":
                yield Symbol("failure", "built-in", failure_type(), None, "The errors, and the calls made.")
            case "arrow":
                yield from _parameters(node.children[0], self._callback_types(trail[: depth + 1], outer))
            case "function" | "definition":
                yield from _parameters(node.children[-2], self._callback_types(trail[: depth + 1], outer))
            case "body" | "compound":
                yield from self._locals(before(node, trail[depth + 1]), outer)
            case "loop" if inner != "each":
                *_, pattern, _, items, _ = node.children[0].children
                yield from _bound(pattern, iterated(type_of(self.text_of([items]), outer)), "local")

    def _locals(self, statements: list[Syntax], outer: dict[str, Symbol]) -> Iterator[Symbol]:
        """The names that the statements of a body declare, with the types of their first values."""
        names = dict(outer)
        for statement in statements:
            if statement.kind == "definition":
                yield from _bound(statement.children[1], {}, "local")
            elif (
                statement.kind == "simple" and statement.children and statement.children[0].kind == "DECLARE"
            ):
                for part in statement.children[1:]:
                    pattern, *value = part.children[::2] if part.kind == "assignment" else [part]
                    is_typed = value and len(names) < _MAX_TYPED_NAMES
                    for name in _bound(
                        pattern, type_of(self.text_of(value), names) if is_typed else {}, "local"
                    ):
                        names[name.name] = name
                        yield name

    def _names_of_form(self, form: Form, node: Syntax, inner: str) -> Iterator[Symbol]:
        match form:
            case "for":
                yield from filter(None, [self.declared_by(node)] if inner == "block" else ())
            case "repeat":
                steps = self._block(node.children[2])
                last_round = union(record({step.name: step.type for step in steps}), {"type": "null"})
                yield Symbol("previous", "built-in", last_round, None, "The last round's steps, or `null`.")
                yield from steps if inner in ("until", "collect") else ()
            case "operations" | "value" | "require" | "if" | "do" | "task" | "wait" | "sleep":
                pass
            case _:
                assert_never(form)

    def _block(self, block: Syntax) -> list[Symbol]:
        statements = (part for part in block.children if not isinstance(part, str))
        return list(filter(None, map(self.declared_by, statements)))

    def _callback_types(self, trail: Trail, names: dict[str, Symbol]) -> list[Type]:
        """The types that a method gives to the function at the trail's end."""
        chain, arguments = trail[-3:-1]
        if chain.kind != "chain" or arguments.kind != "parentheses":
            return []
        *target, method = before(chain, arguments) or [arguments]
        if not target or method.kind != "member":
            return []
        name = str(method.children[1])
        if subset.CALLBACK_POSITIONS.get(name) != 0:
            return []
        return callback_parameters(name, type_of(self.text_of(target), names))

    @cached_property
    def _types(self) -> dict[int | None, Schema]:
        """By the offset of the name's declaration."""
        plan, report = self._read(), _ErrorOffsets()
        types: dict[int | None, Schema] = {}
        scope = Scope()
        for name, schema in plan.inputs.items():
            usable = {} if schema_problem(schema) else schema
            types[plan.at.child("inputs").child(name).offset] = usable
            scope.declare(Binding(name, name, usable))
        names = Names(report)
        blocks = [names.declare_block(plan.steps, scope)]
        StepChecker(self.tools, names, report).check_block(blocks[0])
        for block in blocks:
            for declared in block.steps:
                types[declared.step.at.child("id").offset] = declared.binding.type
                if declared.step.form == "for" and declared.variable:
                    types[declared.step.at.child("for").offset] = declared.variable.type
                blocks += declared.blocks
        return types

    def _read(self) -> Plan:
        """The plan, without the statements that fit the grammar and still cannot be read."""
        text = self.repaired.text
        for _ in range(_MAX_READINGS):
            faults = _ErrorOffsets()
            try:
                return decode_plan(*read_plan_syntax(Source(text), faults), faults)
            except PlanError:
                for offset in faults.offsets:
                    for node in [n for n in self.trail_to(offset) if n.kind in keywords.STATEMENT_RULES][-1:]:
                        text = blanked(text, node.start, end_of(node))
        return Plan()


def type_of(expression: str, names: Mapping[str, Symbol]) -> Type:
    scope = Scope(None, {key: Binding(key, key, name.type) for key, name in names.items()})
    try:
        return infer(parse_expression(expression), scope, _ErrorOffsets(), NOWHERE, must_be_json=False)
    except ExpressionError:
        return UNKNOWN


def spelled(token: Syntax) -> str:
    """What a name or a string says."""
    try:
        return str(read_string(token, 0) if token[0] in "`\"'" else token)
    except ExpressionError:
        return str(token)


def called(node: Syntax) -> str | None:
    """The name in `name(...)`."""
    is_call = node.kind == "chain" and [part.kind for part in node.children] == ["NAME", "parentheses"]
    return spelled(node.children[0]) if is_call else None


def before(parent: Syntax, child: Syntax) -> list[Syntax]:
    """A node's earlier siblings. Tokens of the same text are equal, so `index` would not do."""
    return [part for part in parent.children if part.start < child.start]


def _parameters(head: Syntax, types: list[Type]) -> Iterator[Symbol]:
    patterns = items_of(head) if head.kind in ("parentheses", "parameters") else [head]
    for index, pattern in enumerate(patterns):
        yield from _bound(pattern, types[index] if index < len(types) else {}, "parameter")


def _bound(whole: Syntax, whole_type: Schema, kind: Literal["parameter", "local"]) -> Iterator[Symbol]:
    """The names of a pattern."""
    pending = [(whole, whole_type)]
    for pattern, type_ in pending:
        if pattern.kind == "NAME":
            yield Symbol(spelled(pattern), kind, type_, pattern)
        elif pattern.kind == "assignment":
            pending.append((pattern.children[0], type_))
        elif pattern.kind == "brackets":
            pending += [(item, member(type_, n) or {}) for n, item in enumerate(items_of(pattern))]
        elif pattern.kind == "braces":
            for item in items_of(pattern):
                key, value = item.children[::2] if item.kind == "entry" else (item, item)
                key = key.children[0] if key.kind == "assignment" else key
                if isinstance(key, str):
                    pending.append((value, member(type_, spelled(key)) or {}))
