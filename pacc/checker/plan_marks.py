"""Marks every value of a checked plan, in the order of its steps, and so each guarded argument."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias, assert_never

import attrs

from pacc.checker import checked, marks
from pacc.checker.checked import CheckedBlock, CheckedForm, CheckedPlan, CheckedStep, Generation, Operation
from pacc.checker.marks import TRUSTED, Mark, answered, chosen, computed, either, list_of, member, through
from pacc.expressions.references import Path
from pacc_runtime.ir.nodes import FAILURE_SOURCE, input_source, item_source, previous_source
from pacc_runtime.ir.operands import Constant, ListOf, ObjectOf, Operand, Read, Script, Text, reads
from pacc_runtime.schemas import arguments_schema, parameters
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Schema

# What a true condition shows: a source, a path into its value, and the mark of that part.
_Facts: TypeAlias = Sequence[tuple[str, Path, Mark]]

OUTPUT = ".output"
EVENT = "the untrusted value of an event"

# After this many changes, `previous` is marked whole, so that it settles soon.
_MAX_CHANGES = 6
_INSERTED_PATH = re.compile(r"\{\{ *+([A-Za-z_]\w*+(?:\.[A-Za-z_]\w*+|\[(?:0|[1-9][0-9]*+)\])*+) *+\}\}")
_TEMPLATE_SYNTAX = re.compile(r"\{[{%#]")


class PlanMarks:
    def __init__(self, plan: CheckedPlan, inputs: Mapping[str, Mark], *, may_leave_out: bool = True) -> None:
        # By source.
        self.values = {input_source(name): mark for name, mark in inputs.items()}
        # By the id of an operation's node: the guarded arguments that it passes.
        self.guarded: dict[str, dict[str, Mark]] = {}
        self._may_leave_out = may_leave_out
        self._types = {input_source(name): schema for name, schema in {**plan.kept, **plan.inputs}.items()}
        self._changes: dict[str, int] = {}
        self._results: dict[int, Mark] = {}
        self._is_under_try = False
        # The worst that has been handled, and that an error may therefore quote. A verdict may quote any input.
        self._handled = marks.worst(inputs.values())
        # Its generated calls leave out the optional guarded arguments that would be untrusted.
        self.plan = plan._replace(block=self._block(plan.block))
        if plan.output is not None:
            self.values[OUTPUT] = self._mark(plan.output)
        for epilogue in (*plan.validations, *plan.on_success):
            self._operation(epilogue.node_id, epilogue.operation)
            self._mark(epilogue.condition)
        self.values[FAILURE_SOURCE] = through(computed(self._handled), "`failure`")
        for epilogue in plan.on_failure:
            self._operation(epilogue.node_id, epilogue.operation)

    def _block(self, block: CheckedBlock) -> CheckedBlock:
        steps = list(block.steps)
        # Each `require` by its position: those in force with the marks that they replaced, and those that are not.
        in_force: list[tuple[int, _Facts, dict[str, Mark]]] = []
        waiting: list[tuple[int, _Facts]] = []
        for position in block.order:
            # A step that is written above a `require` does not wait for it, even if it is ordered after it.
            while in_force and in_force[-1][0] > position:
                at, facts, replaced = in_force.pop()
                self.values.update(replaced)
                waiting.append((at, facts))
            while waiting and waiting[-1][0] < position:
                at, facts = waiting.pop()
                in_force.append((at, facts, self._vouch(facts)))
            step = steps[position] = self._step(steps[position])
            if isinstance(step.form, checked.Require) and not (step.tolerant or self._is_under_try):
                waiting.append((position, self._facts(step.form.condition)))
        for _, _, replaced in reversed(in_force):
            self.values.update(replaced)
        return block._replace(steps=tuple(steps))

    def _vouch(self, facts: _Facts) -> dict[str, Mark]:
        """Returns the marks that it replaced."""
        replaced = {source: self.values.get(source, TRUSTED) for source, _, _ in facts}
        for source, path, known in facts:
            self.values[source] = marks.vouched(self.values.get(source, TRUSTED), path, known)
        return replaced

    def _step(self, step: CheckedStep) -> CheckedStep:
        outside, was_under_try = self._handled, self._is_under_try
        self._handled, self._is_under_try = TRUSTED, was_under_try or step.tolerant
        form, value = self._form(step)
        inside = marks.worst((self._handled, value))
        if undo := step.undo:
            own = marks.container({"value": value}) if step.tolerant else value
            self.values[undo.own_source] = through(own, f"`{step.id}`")
            self._types[undo.own_source] = step.value_type
            self._operation(undo.call_id, undo.operation)
            # Its errors are not the step's own, but are those of what is around the step.
            outside = marks.worst((outside, self._handled))
        if step.tolerant:
            value = chosen(marks.container({"value": value, "error": computed(inside)}), inside)
        self._handled, self._is_under_try = marks.worst((outside, inside)), was_under_try
        self.values[step.node_id] = through(value, f"`{step.id}`")
        self._types[step.node_id] = step.value_type
        return step._replace(form=form)

    def _form(self, step: CheckedStep) -> tuple[CheckedForm, Mark]:
        match form := step.form:
            case checked.Operations(_, parallel):
                done = [self._operation(*each) for each in operations_by_id(step.form_id, form)]
                results = [result for _, result in done]
                value = marks.tuple_of(results) if parallel or not results else results[-1]
                return form._replace(operations=tuple(operation for operation, _ in done)), value
            case checked.Compute(operand):
                return form, self._mark(operand)
            case checked.Require(condition, message):
                self._handle(condition, message)
                return form, TRUSTED
            case checked.Branch(condition, then, otherwise):
                chooser = self._mark(condition)
                replaced = self._vouch(self._facts(condition))
                then = self._block(then)
                self.values.update(replaced)
                form = checked.Branch(condition, then, self._block(otherwise))
                return form, chosen(either(self._last(then), self._last(otherwise)), chooser)
            case checked.Each():
                items, source = self._mark(form.items), item_source(step.form_id)
                self.values[source] = through(marks.any_part(items), f"an item of `{step.id}`")
                self._types[source] = form.item_type
                return form._replace(body=self._block(form.body)), list_of(self._last(form.body), items.own)
            case checked.Rounds():
                return self._rounds(previous_source(step.form_id), form)
            case checked.Group(body):
                return checked.Group(self._block(body)), self._last(body)
            case checked.Task():
                read = next((_result_of(tool) for tool in form.tools if tool.untrusted), TRUSTED)
                return form, answered(read, *map(self._mark, form.sees))
            case checked.Wait(event, _, duration):
                self._handle(event, duration)
                return form, marks.untrusted(EVENT)
            case checked.Sleep(duration):
                self._handle(duration)
                return form, TRUSTED
        assert_never(form)

    def _rounds(self, source: str, form: checked.Rounds) -> tuple[CheckedForm, Mark]:
        """The mark of `previous` only grows, and is kept between visits, so nested loops do not multiply the work."""
        while True:
            body, until = self._block(form.body), self._mark(form.until)
            if not form.reads_previous:
                break
            before = self.values.get(source, TRUSTED)
            last_round = marks.container({step.id: self.values[step.node_id] for step in body.steps})
            # Whoever ends the loop decides how much it accumulates.
            after = either(before, through(chosen(last_round, until), "`previous`"))
            if self._changes.get(source, 0) >= _MAX_CHANGES:
                after = computed(after)
            if after == before:
                break
            self.values[source] = after
            self._changes[source] = self._changes.get(source, 0) + 1
        if form.collect is None:
            return form._replace(body=body), chosen(self._last(body), until)
        return form._replace(body=body), list_of(self._mark(form.collect), until)

    def _last(self, block: CheckedBlock) -> Mark:
        return self.values[block.steps[-1].node_id] if block.steps else TRUSTED

    def _operation(self, node_id: str, operation: Operation) -> tuple[Operation, Mark]:
        tool, generation, given = operation.tool, operation.generation, operation.arguments
        guarded = tool.guarded if tool else ()
        if isinstance(given, ObjectOf):
            arguments = {name: self._mark(operand) for name, operand in given.fields.items()}
            passed = list(arguments.values())
        else:
            passed = [self._mark(given)]
            arguments = {} if isinstance(given, Constant) else {n: member(passed[0], n) for n in guarded}
        if generation is not None:
            # The model is shown the fixed arguments too.
            shown = self._mark(generation.instructions), self._mark(generation.context), *passed
            writer = through(answered(*shown), "a model")
            if tool is None:
                return operation, marks.written(
                    generation.schemas[0], writer
                ) if generation.schemas else writer
            replies = [marks.written(schema, writer) for schema in generation.schemas]
            names = generation.written or [name for name in guarded if name not in generation.fixed]
            written = {
                name: min((member(reply, name) for reply in replies), key=lambda mark: mark.whole.level)
                for name in names
            }
            tainted = [name for name in guarded if name in written and written[name].is_untrusted]
            if self._may_leave_out and (left_out := _unasked(tainted, tool, generation)):
                operation = operation._replace(generation=_without(left_out, tool, generation))
                written = {name: mark for name, mark in written.items() if name not in left_out}
            arguments |= written
            passed = list(arguments.values()) if writer.is_untrusted and generation.written else [writer]
        joins = tool is not None and tool.joins_guarded
        self.guarded[node_id] = {
            name: computed(arguments[name]) if joins else arguments[name]
            for name in guarded
            if name in arguments
        }
        result = answered(*passed)
        if tool is not None and tool.untrusted:
            result = either(self._own_result(tool), result)
        self._handled = marks.worst((self._handled, result))
        return operation, result

    def _own_result(self, tool: ToolSpec) -> Mark:
        if id(tool) not in self._results:
            source = _result_of(tool)
            if not isinstance(tool.untrusted, bool):
                source = marks.with_fields(tool.output_schema, tool.untrusted, source)
            self._results[id(tool)] = source
        # Its errors may quote a marked field even if its result has none.
        self._handled = marks.worst((self._handled, _result_of(tool)))
        return self._results[id(tool)]

    def _handle(self, *operands: Operand) -> None:
        """An error about a part of a value may show the rest of it."""
        sources = (read.source for operand in operands for read in reads(operand))
        self._handled = marks.worst((self._handled, *(self.values.get(each, TRUSTED) for each in sources)))

    def _mark(self, operand: Operand | None) -> Mark:
        match operand:
            case None | Constant():
                return TRUSTED
            case ListOf(items):
                return marks.tuple_of(map(self._mark, items))
            case ObjectOf(fields):
                return marks.container({name: self._mark(field) for name, field in fields.items()})
        self._handle(operand)
        match operand:
            case Read(source, path):
                return member(self.values.get(source, TRUSTED), *path)
            case Script():
                return self._script(operand)[0]
            case Text(template):
                return computed(*_inserted(template, self._variables(operand)))
        assert_never(operand)

    def _facts(self, condition: Operand) -> _Facts:
        return self._script(condition)[1] if isinstance(condition, Script) else ()

    def _script(self, script: Script) -> tuple[Mark, _Facts]:
        from pacc.checker.expression_marks import mark_expression

        sources = {name: read.source for name, read in script.variables.items()}
        schemas = {name: self._types.get(source, {}) for name, source in sources.items()}
        mark, facts = mark_expression(script.text, self._variables(script), schemas)
        return mark, [(sources[name], path, known) for name, path, known in facts if name in sources]

    def _variables(self, operand: Script | Text) -> dict[str, Mark]:
        return {name: self.values.get(read.source, TRUSTED) for name, read in operand.variables.items()}


def operations_by_id(form_id: str, form: checked.Operations) -> list[tuple[str, Operation]]:
    """Each with the id of the node that it becomes."""
    if len(form.operations) == 1 and not form.parallel:
        return [(form_id, form.operations[0])]
    return [(f"{form_id}.{index}", operation) for index, operation in enumerate(form.operations)]


def _result_of(tool: ToolSpec) -> Mark:
    return marks.untrusted(f"the untrusted result of `{tool.name}`")


def _inserted(template: str, variables: Mapping[str, Mark]) -> Iterable[Mark]:
    """What a template shows: the parts that it names if it only inserts paths, and otherwise its variables whole."""
    pieces = _INSERTED_PATH.split(template)
    paths = [re.findall(r"\w+", piece) for piece in pieces[1::2]]
    is_plain = not any(_TEMPLATE_SYNTAX.search(text) or text.endswith("{") for text in pieces[::2])
    if is_plain and {name for name, *_ in paths} == variables.keys():
        return [member(variables[name], *path) for name, *path in paths]
    return variables.values()


def _unasked(names: Sequence[str], tool: ToolSpec, generation: Generation) -> list[str]:
    """Those that the tool can do without, and that the plan's own schema or example does not name."""
    asked = {*parameters(tool.input_schema).required, *(generation.example or ())}
    if len(generation.schemas) > 1:
        asked.update(parameters(generation.schemas[0]).types)
    return [name for name in names if name not in asked]


def _without(names: Sequence[str], tool: ToolSpec, generation: Generation) -> Generation | None:
    written = tuple(name for name in generation.written if name not in names)
    if generation.written and not written:
        return None
    schemas: tuple[Schema, ...] = generation.schemas
    if written:
        schemas = (*schemas[:-1], arguments_schema(tool.input_schema, written))
    return attrs.evolve(generation, schemas=schemas, written=written, fixed=(*generation.fixed, *names))
