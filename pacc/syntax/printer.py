"""Prints a plan as `.plan` text that compiles to the same IR.

Each statement is spelled on one line, and the formatter then wraps it, so printed text is already formatted.
"""

from collections.abc import Callable, Iterator

from pacc.diagnostics import Diagnostic, PlanError
from pacc.expressions.spelling import quote
from pacc.model import ABSENT, Action, Generate, Op, Plan, Ref, Step, Validation, Value, step_id
from pacc.syntax.formatter import lay_out
from pacc.syntax.type_printer import spell_input_type, spell_type
from pacc.syntax.value_printer import ValuePrinter, spell_data, spell_name, spell_text
from pacc_runtime.text.places import Source


def print_plan(plan: Plan) -> str:
    """`plan` is one that was decoded without errors. Its names and expressions need not be valid."""
    printer = _Printer(ValuePrinter({*plan.inputs, *_declared(plan.steps, None)}))
    text = "\n\n".join(filter(None, printer.sections(plan)))
    return lay_out(Source(text, "<converted plan>"))


def _declared(steps: tuple[Step, ...] | None, parent_id: str | None) -> Iterator[str]:
    for index, step in enumerate(steps or ()):
        yield (name := step_id(step, index, parent_id))
        if step.for_ is not None:
            yield step.for_
        for block in (step.steps, step.then, step.else_):
            yield from _declared(block, name)


class _Printer:
    def __init__(self, values: ValuePrinter) -> None:
        self._values = values

    def sections(self, plan: Plan) -> Iterator[str]:
        if plan.name is not None or plan.description is not None:
            yield _words("plan", _optional(spell_name, plan.name), _optional(spell_text, plan.description))
        inputs = plan.inputs.items()
        yield "\n".join(f"input {spell_name(name)}{spell_input_type(schema)}" for name, schema in inputs)
        yield self._steps(plan.steps)
        endings = [self._validation(validation) for validation in plan.validation]
        endings += [f"on_success {self._call(action)}" for action in plan.on_success]
        endings += [f"on_failure {self._call(action)}" for action in plan.on_failure]
        yield "\n".join(endings)
        if plan.output is not ABSENT:
            yield f"output {self._values.value(plan.output)}"

    def _validation(self, validation: Validation) -> str:
        condition = validation.success_condition
        # The IR keeps this condition's text, and a reference's is not the same as an expression's.
        expect = f"expect ref{quote(condition.step_id)}" if isinstance(condition, Ref) else ""
        return _words("validate", self._call(validation), expect or self._clause("expect", condition))

    def _steps(self, steps: tuple[Step, ...]) -> str:
        """A step with a block stands between blank lines."""
        lines = []
        for step in steps:
            margin = "\n" if step.form in ("if", "for", "repeat", "do") else ""
            lines.append(margin + self._step(step) + margin)
        return "\n".join(lines)

    def _block(self, steps: tuple[Step, ...] | None) -> str:
        return "{" + self._steps(steps or ()) + "}"

    def _step(self, step: Step) -> str:
        heading = _heading(step)
        needs_heading = heading or step.form in ("operations", "value")
        return _words(
            f"step {heading} =" if needs_heading else "", "try" if step.try_ else "", self._form(step)
        )

    def _form(self, step: Step) -> str:
        value = self._values.value
        match step.form:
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
                return _words(
                    f"repeat {step.repeat}", self._block(step.steps), self._clause("until", step.until)
                )
            case "do":
                return f"do {self._block(step.steps)}"
            case "task":
                using = f"using {_names(step.tools)}" if step.tools else ""
                return _words("task", spell_text(step.description or ""), using)
        raise PlanError(
            [Diagnostic("invalid-plan", "A step that does nothing cannot be printed.", step=step.id)]
        )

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
            "" if generate.schema is None else f"as {spell_type(generate.schema)}",
            *(
                f"{key} {spell_data(given)}"
                for key in options
                if (given := getattr(generate, key)) is not None
            ),
        )

    def _clause(self, keyword: str, value: Value) -> str:
        return "" if value is None else f"{keyword} {self._values.value(value)}"


def _heading(step: Step) -> str:
    return _words(
        _optional(spell_name, step.id),
        _optional(spell_text, None if step.form == "task" else step.description),
        "" if step.depends_on is None else f"after {_names(step.depends_on) or 'none'}",
    )


def _words(*words: str) -> str:
    return " ".join(filter(None, words))


def _optional(spell: Callable[[str], str], text: str | None) -> str:
    return "" if text is None else spell(text)


def _names(names: tuple[str, ...]) -> str:
    return ", ".join(map(spell_name, names))
