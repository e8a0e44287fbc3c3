"""Follows data through a checked plan: from untrusted results, to the arguments that must not depend on them.

Whether a guarded argument is trusted is for `PlanMarks` to say, field by field. The other questions are about whole
values: what an error may quote, what a model has read or written. For those the plan is a graph in which a value
points at the values made from it, so loops need no special care and each question is one search.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from typing import TypeAlias, assert_never

import attrs

from pacc.checker import checked, marks
from pacc.checker.checked import CheckedBlock, CheckedPlan, CheckedStep, Operation
from pacc.checker.plan_marks import EVENT, OUTPUT, PlanMarks, operations_by_id
from pacc.diagnostics import Report
from pacc_runtime.ir.nodes import FAILURE_SOURCE, input_source, item_source, previous_source
from pacc_runtime.ir.operands import Constant, ObjectOf, Operand, reads
from pacc_runtime.schemas import parameters
from pacc_runtime.schemas.structure import is_marked_untrusted
from pacc_runtime.tools.spec import ToolSpec

# Each vertex that a search reached, with the one that it was reached from.
Reached: TypeAlias = dict[str, str | None]

_OTHER_WAYS = (
    " A stranger may choose among those, as in `known.find(k => k === value)`."
    ' To ask a person instead, use `--on-untrusted ask` (`on_untrusted="ask"`).'
)


@attrs.frozen
class OperationFlow:
    """An operation, with the vertices that each of its arguments is made from."""

    operation: Operation
    step: str | None
    arguments: dict[str, list[str]]
    result: str

    def marked(self, names: Iterable[str], reached: Reached) -> frozenset[str]:
        """An argument that the plan does not name may be made from anything that the result is made from."""
        return frozenset(
            name for name in names if any(s in reached for s in self.arguments.get(name, [self.result]))
        )

    def guarded(self) -> list[str]:
        tool = self.operation.tool
        return [name for name in (tool.guarded if tool else ()) if name in self.arguments]


@attrs.frozen
class UntrustedArgument:
    """A guarded argument that a stranger may supply, in a step's operation, a validation or an action."""

    # The id of the operation's node, as in `Flow.sites`.
    node_id: str
    step: str | None
    operation: Operation
    tool: ToolSpec
    name: str
    # From the source to the argument: "the untrusted result of `inbox` -> `m` -> `to`".
    path: str


class Flow:
    def __init__(
        self, plan: CheckedPlan, untrusted_inputs: Collection[str] = (), *, coarse: bool = False
    ) -> None:
        """`coarse` is the rule of runs in the first format: values are marked whole, and nothing vouches for one."""
        # The plan to lower: its generated calls leave out the optional guarded arguments that would be untrusted.
        self.plan = plan
        self._coarse = coarse
        # By the id of the operation's node.
        self.sites: dict[str, OperationFlow] = {}
        self._edges: defaultdict[str, list[str]] = defaultdict(list)
        self._names: dict[str, str] = {FAILURE_SOURCE: "`failure`"}
        self._tasks: list[str] = []
        self._guarded_tasks: list[str] = []
        self._generators: list[str] = []
        given = {name: f"`{name}`, kept from an earlier plan" for name in untrusted_inputs}
        for name, schema in () if coarse else plan.inputs.items():
            if is_marked_untrusted(schema):
                given.setdefault(name, f"the untrusted input `{name}`")
        self._origins = [input_source(name) for name in given]
        self._names |= {input_source(name): source for name, source in given.items()}
        if untrusted_inputs:
            # A verdict may quote any kept value, whether or not this plan reads it.
            self._origins.append(FAILURE_SOURCE)
        self._inputs = tuple(plan.inputs)
        self._add_plan(plan)
        self.untrusted = self._search(self._origins)
        self._marks: PlanMarks | None = None
        if self._origins and not coarse:
            inputs = {name: marks.untrusted(source) for name, source in given.items()}
            self._marks = PlanMarks(plan, inputs)
            self.plan = self._marks.plan
            self._add_spelled_values(self._marks)

    def untrusted_arguments(self) -> list[UntrustedArgument]:
        """All of them, also those of tools that always need approval."""
        return [
            UntrustedArgument(node_id, site.step, site.operation, tool, name, f"{_spelled(path)} -> `{name}`")
            for node_id, site in self.sites.items()
            if (tool := site.operation.tool)
            for name in tool.guarded
            if (path := self._path_to_argument(node_id, name))
        ]

    def _path_to_argument(self, node_id: str, name: str) -> marks.Trail:
        """Empty if it is trusted."""
        if self._marks is not None:
            mark = self._marks.guarded[node_id].get(name, marks.TRUSTED)
            return mark.whole.trail if mark.is_untrusted else ()
        sources = self.sites[node_id].arguments.get(name, ())
        return self._path_to(next((source for source in sources if source in self.untrusted), None))

    def check(self, report: Report, *, ask: bool = False) -> None:
        """With `ask`, each such call is to wait for a person, and draws only a warning."""
        for found in self.untrusted_arguments():
            if found.tool.approval is True and not self._coarse:
                continue
            report.step = found.step
            fault = (
                f"The argument `{found.name}` of `{found.tool.name}` is guarded, but strangers can steer it"
            )
            at = found.operation.at.child("args").key(found.name)
            if ask:
                report.warning(
                    "untrusted-flow", f"{fault}: {found.path}. The call will wait for approval.", at
                )
            else:
                advice = "Give it a fixed value, an input or a trusted result."
                if not self._coarse:
                    advice += _OTHER_WAYS
                report.error("untrusted-flow", f"{fault}: {found.path}. {advice}", at)

    def reads(self, source: str) -> bool:
        return source in self._edges

    def is_untrusted(self, node_id: str) -> bool:
        """Whether a step's value is made from untrusted data."""
        return node_id in self.untrusted

    def is_chosen(self, node_id: str) -> bool:
        """Whether strangers have any say in a step's value, if only by the branch that it takes."""
        return self._marks is not None and self._marks.values[node_id].whole.level > marks.Level.TRUSTED

    def touches_untrusted(self, node_id: str) -> bool:
        """Whether anything inside a step, validation or output handles untrusted data, as its errors then may."""
        return _inside(node_id) in self.untrusted

    def exposed_tasks(self) -> frozenset[str]:
        """The tasks whose model is shown an untrusted value from the start."""
        return frozenset(task for task in self._tasks if _prompt(task) in self.untrusted)

    def path_to_task(self, node_id: str) -> str:
        """How untrusted text gets to one of the exposed tasks."""
        return _spelled(self._path_to(_prompt(node_id)))

    def generated(self) -> Reached:
        """What a model wrote, and what is made from that."""
        return self._search(self._generators)

    def guarded_inputs(self) -> tuple[str, ...]:
        """The inputs that reach a guarded argument or a task, which a caller of the plan has to guard in turn."""
        sinks = {
            source
            for site in self.sites.values()
            for name in site.guarded()
            for source in site.arguments[name]
        }
        sinks.update(self._guarded_tasks)
        as_it_is = _untrusted_count(PlanMarks(self.plan, {}, may_leave_out=False))

        def is_guarded(name: str) -> bool:
            if not sinks.isdisjoint(self._search([input_source(name)])):
                return True
            # It may still spell an argument, by the branches that it chooses.
            marked = PlanMarks(self.plan, {name: marks.untrusted(name)}, may_leave_out=False)
            return _untrusted_count(marked) > as_it_is

        return tuple(filter(is_guarded, self._inputs))

    def joins_inputs(self, names: Iterable[str]) -> bool:
        """Whether a caller's choices for these inputs could be put together into a guarded argument."""
        choices = {}
        for name in names:
            is_single = self.plan.inputs[name].get("type") in ("string", "integer", "number", "boolean")
            choices[name] = marks.Mark(marks.Level.CHOSEN if is_single else marks.Level.ARRANGED)
        as_it_is, marked = (PlanMarks(self.plan, each, may_leave_out=False) for each in ({}, choices))
        return _untrusted_count(marked) > _untrusted_count(as_it_is)

    def _add_spelled_values(self, marked: PlanMarks) -> None:
        """The graph has no edge for the choice of a branch, and so misses what is put together from such choices."""
        found: list[str] = []
        for source, mark in marked.values.items():
            if mark.whole.level >= marks.Level.ARRANGED and source not in self.untrusted:
                self._names[source] = _spelled(mark.whole.trail)
                found += (source, _inside(source))
        self.untrusted = self._search(found) | self.untrusted

    def _add_plan(self, plan: CheckedPlan) -> None:
        self._add_block(plan.block, FAILURE_SOURCE)
        if plan.output is not None:
            self._link(_sources(plan.output), OUTPUT, _inside(OUTPUT))
        else:
            self._link(_last(plan.block), OUTPUT)
        for epilogue in (*plan.validations, *plan.on_success, *plan.on_failure):
            inside = _inside(epilogue.node_id)
            self._link([self._add_operation(epilogue.node_id, epilogue.operation, None)], inside)
            self._link(_sources(epilogue.condition), inside)
        self._link((_inside(validation.node_id) for validation in plan.validations), FAILURE_SOURCE)

    def _add_block(self, block: CheckedBlock, around: str) -> None:
        for step in block.steps:
            self._names[step.node_id] = f"`{step.id}`"
            inside = _inside(step.node_id)
            value = self._add_form(step, inside)
            self._link(value, step.node_id, inside)
            if undo := step.undo:
                if undo.own_source != step.node_id:
                    self._names[undo.own_source] = f"`{step.id}`"
                    self._link(value, undo.own_source)
                self._link([self._add_operation(undo.call_id, undo.operation, step.id)], inside)
            self._link([inside], around)
            if step.tolerant:
                # `try` turns an error's text into data.
                self._link([inside], step.node_id)

    def _add_form(self, step: CheckedStep, inside: str) -> list[str]:
        """Returns what the step's value is made from."""
        match form := step.form:
            case checked.Operations(_, parallel):
                results = [
                    self._add_operation(*each, step.id) for each in operations_by_id(step.form_id, form)
                ]
                self._link(results, inside)
                return results if parallel else results[-1:]
            case checked.Compute(value):
                return _sources(value)
            case checked.Require(condition, message):
                self._link(_sources(condition, message), inside)
                return []
            case checked.Branch(condition, then, otherwise):
                self._link(_sources(condition), inside)
                self._add_block(then, inside)
                self._add_block(otherwise, inside)
                return _last(then) + _last(otherwise)
            case checked.Task():
                return [self._add_task(step.form_id, form)]
            case checked.Wait(event, _, duration):
                self._link(_sources(event, duration), inside)
                sent = f"{step.form_id}:event"
                self._names[sent] = EVENT
                self._origins.append(sent)
                return [sent]
            case checked.Sleep(duration):
                self._link(_sources(duration), inside)
                return []
            case checked.Each():
                self._names[item_source(step.form_id)] = f"an item of `{step.id}`"
                self._link(_sources(form.items), item_source(step.form_id), inside)
            case checked.Rounds():
                self._names[previous_source(step.form_id)] = "`previous`"
                self._link((inner.node_id for inner in form.body.steps), previous_source(step.form_id))
                self._link(_sources(form.until), inside)
                if form.collect is not None:
                    self._add_block(form.body, inside)
                    return _sources(form.collect)
            case checked.Group():
                pass
            case _:
                assert_never(form)
        self._add_block(form.body, inside)
        return _last(form.body)

    def _add_operation(self, node_id: str, operation: Operation, step: str | None) -> str:
        """Returns the vertex of its result."""
        tool, generation, result = operation.tool, operation.generation, f"{node_id}:result"
        arguments = _arguments(operation)
        if generation is not None:
            reply = f"{node_id}:reply"
            self._names[reply] = "a model"
            self._generators.append(reply)
            # The model is shown the fixed arguments too.
            self._link(_sources(generation.instructions, generation.context, operation.arguments), reply)
            self._link([reply], result)
            open_names = () if generation.written or tool is None else tool.guarded
            arguments = {name: [reply] for name in (*generation.written, *open_names)} | arguments
        self._link(_sources(operation.arguments), result)
        if tool is not None and tool.untrusted:
            self._names[result] = f"the untrusted result of `{tool.name}`"
            self._origins.append(result)
        self.sites[node_id] = OperationFlow(operation, step, arguments, result)
        return result

    def _add_task(self, node_id: str, task: checked.Task) -> str:
        answer = f"{node_id}:answer"
        self._tasks.append(node_id)
        self._generators.append(answer)
        self._link(_sources(*task.sees), _prompt(node_id))
        self._link([_prompt(node_id)], answer)
        if any(tool.guarded for tool in task.tools):
            self._guarded_tasks.append(_prompt(node_id))
        if untrusted := next((tool for tool in task.tools if tool.untrusted), None):
            self._names[answer] = f"the untrusted result of `{untrusted.name}`"
            self._origins.append(answer)
        return answer

    def _link(self, sources: Iterable[str], *targets: str) -> None:
        for source in sources:
            self._edges[source] += targets

    def _search(self, origins: list[str]) -> Reached:
        reached: Reached = dict.fromkeys(origins)
        frontier = deque(origins)
        while frontier:
            vertex = frontier.popleft()
            for target in self._edges.get(vertex, ()):
                if target not in reached:
                    reached[target] = vertex
                    frontier.append(target)
        return reached

    def _path_to(self, vertex: str | None) -> marks.Trail:
        return tuple(self._names[at] for at in _trail(vertex, self.untrusted) if at in self._names)[::-1]


def _spelled(path: marks.Trail) -> str:
    return " -> ".join(marks.shortened(path))


def _untrusted_count(marked: PlanMarks) -> int:
    return sum(mark.is_untrusted for call in marked.guarded.values() for mark in call.values())


def _trail(vertex: str | None, reached: Reached) -> Iterator[str]:
    while vertex is not None:
        yield vertex
        vertex = reached[vertex]


def _inside(node_id: str) -> str:
    return f"{node_id}:inside"


def _prompt(node_id: str) -> str:
    return f"{node_id}:prompt"


def _sources(*operands: Operand | None) -> list[str]:
    return [read.source for operand in operands if operand is not None for read in reads(operand)]


def _last(block: CheckedBlock) -> list[str]:
    return [step.node_id for step in block.steps[-1:]]


def _arguments(operation: Operation) -> dict[str, list[str]]:
    given, tool = operation.arguments, operation.tool
    if isinstance(given, ObjectOf):
        return {name: _sources(operand) for name, operand in given.fields.items()}
    if isinstance(given, Constant) or tool is None:
        return {name: [] for name in getattr(given, "value", None) or ()}
    # One value stands for all of the arguments.
    return {name: _sources(given) for name in (*parameters(tool.input_schema).types, *tool.guarded)}
