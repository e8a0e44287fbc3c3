"""Spells the values of a plan, each on one line. What has no plain spelling is kept in a tagged string."""

import re
from collections.abc import Callable, Mapping

from pacc.diagnostics import PlanError, Report
from pacc.expressions.grammar import Parse
from pacc.expressions.parsing import parse_expression
from pacc.expressions.printing import print_expression
from pacc.expressions.references import BUILT_IN_NAMES, possible_names, resolve_reference, spell_path
from pacc.expressions.spelling import (
    CONSTANTS,
    backquote,
    is_identifier,
    quote,
    quote_lines,
    spell_key,
    spell_scalar,
)
from pacc.expressions.tree import ExpressionError
from pacc.model import Expr, Literal, Ref, Template, Value
from pacc.syntax.plan_operations import is_tool_call
from pacc.syntax.plan_values import ValueReader
from pacc_runtime.limits import MAX_DEPTH
from pacc_runtime.values import Json

_STARTS_FORM = re.compile(r"(?:try|require|if|for|generate)(?![\w$])|(?:parallel|sequence)\[")
_NEEDS_BACKQUOTES = BUILT_IN_NAMES | {*CONSTANTS, "typeof", "after", "none"}
_NEEDS_BACKQUOTES |= {"try", "require", "if", "for", "generate", "parallel", "sequence"}
# Shorter text is easier to read with `\n` in it than over several lines.
_LONG_TEXT = 60


def spell_name(name: str) -> str:
    return name if is_identifier(name) and name not in _NEEDS_BACKQUOTES else backquote(name)


def spell_text(text: str) -> str:
    return quote_lines(text) if len(text) > _LONG_TEXT and "\n" in text.strip() else quote(text)


def spell_members(members: Mapping[str, Value], spell: Callable[[Value], str]) -> str:
    return ", ".join([f"{spell_key(key)}: {spell(value)}" for key, value in members.items()])


def spell_data(value: Json) -> str:
    return _spell_json(value, spell_data)


def _spell_json(value: Value, spell: Callable[[Value], str]) -> str:
    if isinstance(value, list | tuple):
        return "[" + ", ".join([spell(item) for item in value]) + "]"
    if isinstance(value, Mapping):
        return "{" + spell_members(value, spell) + "}"
    return spell_text(value) if isinstance(value, str) else spell_scalar(value)


class ValuePrinter:
    def __init__(self, declared: set[str]) -> None:
        """`declared` holds every name in the plan, of whichever block."""
        self._declared = declared

    def value(self, value: Value) -> str:
        match value:
            case Ref():
                return self._reference(value.step_id) or "ref" + quote(value.step_id)
            case Expr():
                return _expression(value.text) or "expr" + quote(value.text)
            case Template():
                return "t" + spell_text(value.text)
            case Literal():
                return spell_data(value.value)
        return _spell_json(value, self.value)

    def body(self, value: Value) -> str:
        """The value of a value step, where a keyword would start another form."""
        text = self.value(value)
        return f"({text})" if _STARTS_FORM.match(text) else text

    def arguments(self, args: Value) -> str:
        if isinstance(args, Literal):
            return spell_members(args.value, spell_data)
        if isinstance(args, Mapping):
            return spell_members(args, self.value)
        return "" if args is None else "..." + self.value(args)

    def _reference(self, text: str) -> str | None:
        names = list(possible_names(text))
        readings = sum(name in self._declared for name in names) + (names[0] == "steps")
        try:
            name, path = resolve_reference(text, self._declared)
        except ExpressionError:
            return None
        # With several readings, the meaning depends on which names are visible here.
        return spell_name(name) + spell_path(path) if readings <= 1 and len(path) < MAX_DEPTH else None


def _expression(text: str) -> str | None:
    """The canonical text, unless a plan would read it as something else, or not at all."""
    report = Report()
    try:
        canonical = print_expression(parse_expression(text))
        tree = Parse("expression", canonical).run()
        if tree is None or is_tool_call(tree.children[0]):
            return None
        ValueReader(canonical, report).value(tree.children[0])
    except (ExpressionError, PlanError):
        return None
    return None if report.errors else canonical
