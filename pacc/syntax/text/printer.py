"""Prints a plan as `.plan` text that compiles to the same IR.

Each statement is spelled on one line, and the formatter then wraps it, so printed text is already formatted. A value
that has no plain spelling is kept in a tagged string.

A type is printed exactly: reading it back gives the same schema, with its keys in order. Messages and prompts use
`describe_type` instead, which writes the same notation but drops constraints, follows references and fits a width.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, assert_never

from pacc.diagnostics import Diagnostic, PlanError, Report
from pacc.expressions.lalr import Parse
from pacc.expressions.literals import (
    CONSTANTS,
    backquote,
    is_identifier,
    quote,
    quote_lines,
    spell_key,
    spell_scalar,
)
from pacc.expressions.parser import parse_expression
from pacc.expressions.printer import print_expression
from pacc.expressions.references import BUILT_IN_NAMES, possible_names, resolve_reference, spell_path
from pacc.expressions.tree import ExpressionError
from pacc.model import (
    ABSENT,
    Action,
    Expr,
    Generate,
    Literal,
    Op,
    Plan,
    Ref,
    Step,
    Template,
    Validation,
    Value,
    walk_steps,
)
from pacc.syntax import keywords
from pacc.syntax.text.formatter import lay_out
from pacc.syntax.text.reader import is_tool_call
from pacc.syntax.text.types import TYPE_NAMES, enumeration, union
from pacc.syntax.text.values import ValueReader
from pacc_runtime.limits import MAX_DEPTH
from pacc_runtime.text.places import Source
from pacc_runtime.values import Json, Schema

_STARTS_FORM = re.compile(rf"(?:{'|'.join(keywords.RESERVED)})(?![\w$])|(?:{'|'.join(keywords.LISTS)})\[")
_STARTS_TEXT = re.compile(r"""(?:t|expr)?["']|`(?:[^`\\]|\\.)*?\$\{""", re.DOTALL)
_NEEDS_BACKQUOTES = BUILT_IN_NAMES | {
    *CONSTANTS,
    *keywords.RESERVED,
    *keywords.LISTS,
    "typeof",
    "after",
    "none",
}
# Shorter text is easier to read with `\n` in it than over several lines.
_LONG_TEXT = 60


def print_plan(plan: Plan) -> str:
    """`plan` is one that was decoded without errors. Its names and expressions need not be valid."""
    printer = _Printer(_ValuePrinter(set(_declared(plan))))
    text = "\n\n".join(filter(None, printer.sections(plan)))
    return lay_out(Source(text, "<converted plan>"))


def _declared(plan: Plan) -> Iterator[str]:
    yield from plan.inputs
    for name, step in walk_steps(plan.steps):
        yield name
        if step.for_ is not None:
            yield step.for_


class _Printer:
    def __init__(self, values: "_ValuePrinter") -> None:
        self._values = values

    def sections(self, plan: Plan) -> Iterator[str]:
        if plan.name is not None or plan.description is not None:
            yield _words("plan", _optional(spell_name, plan.name), _optional(_spell_text, plan.description))
        inputs = plan.inputs.items()
        yield "\n".join(f"input {spell_name(name)}{_spell_input_type(schema)}" for name, schema in inputs)
        yield self._steps(plan.steps)
        endings = [self._validation(validation) for validation in plan.validation]
        endings += [f"on_success {self._call(action)}" for action in plan.on_success]
        endings += [f"on_failure {self._call(action)}" for action in plan.on_failure]
        yield "\n".join(endings)
        keyword, result = plan.ending
        if result is not ABSENT:
            yield f"{keyword} {self._values.value(result)}"

    def _validation(self, validation: Validation) -> str:
        condition = validation.success_condition
        # The IR keeps this condition's text, and a reference's is not the same as an expression's.
        expect = f"expect ref{quote(condition.step_id)}" if isinstance(condition, Ref) else ""
        return _words("validate", self._call(validation), expect or self._clause("expect", condition))

    def _steps(self, steps: tuple[Step, ...]) -> str:
        """A step with a block stands between blank lines."""
        lines = []
        for step in steps:
            margin = "\n" if step.blocks else ""
            lines.append(margin + self._step(step) + margin)
        return "\n".join(lines)

    def _block(self, steps: tuple[Step, ...] | None) -> str:
        return "{" + self._steps(steps or ()) + "}"

    def _step(self, step: Step) -> str:
        heading = _heading(step)
        needs_heading = heading or step.form in ("operations", "value")
        return _words(
            f"step {heading} =" if needs_heading else "",
            "try" if step.try_ else "",
            self._form(step),
            "" if step.undo is None else f"undo {self._call(step.undo)}",
        )

    def _form(self, step: Step) -> str:
        value = self._values.value
        match form := step.form:
            case "operations":
                return self._operations(step.operations or (), step.parallel)
            case "value":
                return self._values.body(step.value)
            case "require":
                return _words("require", value(step.require), self._clause("else", step.message))
            case "if":
                return _words("if", value(step.if_), self._block(step.then), self._otherwise(step.else_))
            case "for":
                bounds = self._clause("max", step.max), self._clause("concurrency", step.concurrency)
                head = f"for {spell_name(step.for_ or '')} in {value(step.in_)}"
                return _words(head, *bounds, self._block(step.steps))
            case "repeat":
                clauses = self._clause("until", step.until), self._clause("collect", step.collect)
                return _words(f"repeat {step.repeat}", self._block(step.steps), *clauses)
            case "do":
                return f"do {self._block(step.steps)}"
            case "task":
                using = f"using {_names(step.tools)}" if step.tools else ""
                return _words("task", _spell_text(step.description or ""), using)
            case "wait":
                schema = "" if step.as_ is None else f"as {_spell_type(step.as_)}"
                within = "" if step.within is None else f"within {self._values.text(step.within)}"
                return _words("wait", self._values.text(step.wait), schema, within)
            case "sleep":
                return f"sleep {self._values.text(step.sleep)}"
            case None:
                message = "A step that does nothing cannot be printed."
                raise PlanError([Diagnostic("invalid-plan", message, step=step.id)])
            case _:
                assert_never(form)

    def _otherwise(self, steps: tuple[Step, ...] | None) -> str:
        if steps is None:
            return ""
        if len(steps) == 1 and steps[0].form == "if" and not steps[0].try_ and not _heading(steps[0]):
            return f"else {self._form(steps[0])}"
        return f"else {self._block(steps)}"

    def _operations(self, operations: tuple[Op, ...], parallel: bool) -> str:
        texts = [self._operation(operation) for operation in operations]
        if len(texts) == 1 and not parallel:
            return texts[0]
        return f"{'parallel' if parallel else 'sequence'} [\n{', '.join(texts)}]"

    def _operation(self, operation: Op) -> str:
        call = "" if operation.tool is None else self._call(operation)
        return call if operation.generate is None else _words(call, self._generate(operation.generate))

    def _call(self, call: Op | Validation | Action) -> str:
        return f"{spell_name(call.tool or '')}({self._values.arguments(call.args)})"

    def _generate(self, generate: Generate) -> str:
        options = ("output_schema", "model", "temperature", "max_tokens")
        return _words(
            self._clause("generate", generate.instructions),
            self._clause("context", generate.context),
            "" if generate.schema is None else f"as {_spell_type(generate.schema)}",
            *(
                f"{key} {_spell_data(given)}"
                for key in options
                if (given := getattr(generate, key)) is not None
            ),
        )

    def _clause(self, keyword: str, value: Value) -> str:
        return "" if value is None else f"{keyword} {self._values.value(value)}"


def _heading(step: Step) -> str:
    return _words(
        _optional(spell_name, step.id),
        _optional(_spell_text, None if step.form == "task" else step.description),
        "" if step.depends_on is None else f"after {_names(step.depends_on) or 'none'}",
    )


def _words(*words: str) -> str:
    return " ".join(filter(None, words))


def _optional(spell: Callable[[str], str], text: str | None) -> str:
    return "" if text is None else spell(text)


def _names(names: tuple[str, ...]) -> str:
    return ", ".join(map(spell_name, names))


def spell_name(name: str) -> str:
    return name if is_identifier(name) and name not in _NEEDS_BACKQUOTES else backquote(name)


def _spell_text(text: str) -> str:
    return quote_lines(text) if len(text) > _LONG_TEXT and "\n" in text.strip() else quote(text)


def _spell_members(members: Mapping[str, Value], spell: Callable[[Value], str]) -> str:
    return ", ".join([f"{spell_key(key)}: {spell(value)}" for key, value in members.items()])


def _spell_data(value: Json) -> str:
    return _spell_json(value, _spell_data)


def _spell_json(value: Value, spell: Callable[[Value], str]) -> str:
    if isinstance(value, list | tuple):
        return "[" + ", ".join([spell(item) for item in value]) + "]"
    if isinstance(value, Mapping):
        return "{" + _spell_members(value, spell) + "}"
    return _spell_text(value) if isinstance(value, str) else spell_scalar(value)


class _ValuePrinter:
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
                return "t" + _spell_text(value.text)
            case Literal():
                return _spell_data(value.value)
        return _spell_json(value, self.value)

    def body(self, value: Value) -> str:
        """The value of a value step, where a keyword would start another form."""
        text = self.value(value)
        return f"({text})" if _STARTS_FORM.match(text) else text

    def text(self, value: Value) -> str:
        """A value after a word that is a keyword only before a string or a template."""
        if isinstance(value, Ref):
            return "ref" + quote(value.step_id)
        text = self.value(value)
        if _STARTS_TEXT.match(text):
            return text
        return "expr" + quote(value.text if isinstance(value, Expr) else text)

    def arguments(self, args: Value) -> str:
        if isinstance(args, Literal):
            return _spell_members(args.value, _spell_data)
        if isinstance(args, Mapping):
            return _spell_members(args, self.value)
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


class _Type(NamedTuple):
    text: str
    # Values such as `"a"`, and unions, read differently inside a union.
    is_value: bool = False
    is_union: bool = False


def _spell_type(schema: Schema) -> str:
    return _spell(schema).text


def _spell_input_type(schema: Schema) -> str:
    """What follows an input's name."""
    if _last_key(schema) != "default":
        return _annotation(schema)
    return f"{_annotation(_without_last(schema))} = {_spell_data(schema['default'])}"


def _annotation(schema: Schema) -> str:
    if _last_key(schema) == "description" and isinstance(schema["description"], str):
        return f": {_spell_type(_without_last(schema))} {quote(schema['description'])}"
    return f": {_spell_type(schema)}"


def _spell(schema: Schema) -> _Type:
    if not schema:
        return _Type("any")
    if whole := _enumeration(schema) or _union(schema):
        return whole
    text, spelled_keys = _shape(schema)
    if not spelled_keys:
        return _Type(f"schema {_spell_data(schema)}")
    constraints = dict(list(schema.items())[spelled_keys:])
    if not constraints:
        return _Type(text, is_value=text == "null")
    return _Type(f"{text}({_spell_members(constraints, _spell_data)})")


def _enumeration(schema: Schema) -> _Type | None:
    values = schema.get("enum")
    if not isinstance(values, list) or values in ([], [None]) or not all(map(_can_be_type, values)):
        return None
    if list(schema.items()) != list(enumeration(values).items()):
        return None
    return _Type(" | ".join(map(spell_scalar, values)), is_value=True, is_union=len(values) > 1)


def _can_be_type(value: Json) -> bool:
    return not isinstance(value, list | dict) and not spell_scalar(value).startswith("-")


def _union(schema: Schema) -> _Type | None:
    names = schema.get("type")
    options = [{"type": name} for name in names] if isinstance(names, list) else schema.get("anyOf")
    if (
        not isinstance(options, list)
        or len(options) < 2
        or not all(type(option) is dict for option in options)
    ):
        return None
    if union(options) != schema:
        return None
    types = [_spell(option) for option in options]
    if any(option.is_union for option in types) or all(option.is_value for option in types):
        return None
    return _Type(" | ".join(option.text for option in types), is_union=True)


def _shape(schema: Schema) -> tuple[str, int]:
    """The short type for the schema's first keys, and how many those are."""
    keys, name = list(schema), schema.get("type")
    if keys[0] != "type" or name not in TYPE_NAMES:
        return "", 0
    if name == "array" and keys[1:2] == ["items"] and isinstance(schema["items"], dict):
        return f"[{_spell_type(schema['items'])}]", 2
    if name == "object" and "properties" in schema:
        return _object(schema) if keys[1] == "properties" else ("", 0)
    return name, 1


def _object(schema: Schema) -> tuple[str, int]:
    properties, required = schema["properties"], schema.get("required", [])
    if not (isinstance(properties, dict) and properties and isinstance(required, list)):
        return "", 0
    needed = {name for name in required if isinstance(name, str)}
    in_order = (
        required and list(schema)[2] == "required" and required == [k for k in properties if k in needed]
    )
    if ("required" in schema and not in_order) or not all(
        type(field) is dict for field in properties.values()
    ):
        return "", 0
    fields = [
        spell_key(name) + ("" if name in needed else "?") + _annotation(field)
        for name, field in properties.items()
    ]
    return "{" + ", ".join(fields) + "}", 3 if required else 2


def _last_key(schema: Schema) -> str | None:
    return next(reversed(schema), None)


def _without_last(schema: Schema) -> Schema:
    return dict(list(schema.items())[:-1])
