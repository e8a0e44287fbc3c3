"""Lowers a checked plan: its steps, then its output and validations, and the two lists of actions.

Each step becomes one node of its block, so a step's state is its node's. An `undo` is a node of its own, straight after
the call that it takes back. Stored runs name their calls by these nodes' ids, so the ids may not change.
"""

from collections.abc import Callable, Mapping
from typing import assert_never

import attrs

from pacc.checker import checked
from pacc.checker.checked import VALIDATION_RESULT, CheckedBlock, CheckedPlan, CheckedStep, Epilogue
from pacc.lowering.calls import lower_operation
from pacc.lowering.chain import Chain, failing, object_of
from pacc.lowering.order import order_block
from pacc.lowering.tasks import DEFAULT_TURNS, Exposure, lower_task
from pacc_runtime.ir.nodes import (
    FAILURE_SOURCE,
    Block,
    Call,
    ForEach,
    Fork,
    Inline,
    Ir,
    Join,
    Node,
    Repeat,
    Switch,
    Undo,
    Wait,
    walk,
)
from pacc_runtime.ir.operands import NULL, Constant, ObjectOf, Operand, Read, quoted, reads
from pacc_runtime.ir.origins import Form, Origins
from pacc_runtime.text.places import Place, Source
from pacc_runtime.tools.spec import ToolSpec

_ALL_STEPS = ".steps"
_OUTPUT = ".output"
# Another plan could not make the value of these any better.
_NOT_JUDGED = (checked.Compute, checked.Require, checked.Wait, checked.Sleep)


@attrs.frozen(kw_only=True)
class Options:
    """What an agent, or the flow check, changes about a program."""

    # Shown to task steps, in place of the plan's description.
    goal: str | None = None
    task_turns: int = DEFAULT_TURNS
    task_model: str | None = None
    # The tasks whose model has seen untrusted text before its first turn: these, or all of them.
    exposed_tasks: frozenset[str] = frozenset()
    all_tasks_exposed: bool = False
    # By the node of an operation that is to wait for a person: what they are told.
    concerns: Mapping[str, str] = attrs.Factory(dict)
    # By the node of an exposed task: how untrusted text gets to it. None in a run of the first format.
    task_paths: Mapping[str, str] | None = None
    # Whether an exposed task's guarded calls wait for the reason `untrusted-flow`, and not for a plain approval.
    asks: bool = False
    # Adds nodes to a chain that judge a top-level step's value, and fail the step if it is not good enough.
    judge_step: Callable[[Chain, CheckedStep, Read], None] | None = None
    # The tools that those nodes call, which the plan itself cannot.
    own_tools: dict[str, ToolSpec] = attrs.Factory(dict)

    def concern(self, node_id: str) -> Operand:
        return Constant(self.concerns[node_id]) if node_id in self.concerns else NULL

    def exposure(self, task_id: str) -> Exposure:
        from_start = self.all_tasks_exposed or task_id in self.exposed_tasks
        if self.task_paths is None:
            return Exposure(from_start)
        otherwise = "what the planner has read" if from_start else ""
        return Exposure(from_start, self.task_paths.get(task_id, otherwise), self.asks)


def lower_plan(
    plan: CheckedPlan, tools: Mapping[str, ToolSpec], source: Source | None, options: Options | None = None
) -> Ir:
    options = options or Options()
    lowering = _StepLowering(source, attrs.evolve(options, goal=options.goal or plan.description))
    main, ends = lowering.lower_steps(plan.block, top_level=True)
    if plan.validations or plan.output is not None:
        main.append(Join(id=_ALL_STEPS, after=ends))
    if plan.output is not None:
        main.append(Inline(id=_OUTPUT, after=(_ALL_STEPS,), label=plan.output_key, operands=(plan.output,)))
        lowering.locate(_OUTPUT, plan.output_at)
    origins = lowering.origins
    main += (_validation(validation, origins, options) for validation in plan.validations)
    for epilogue in (*plan.validations, *plan.on_success, *plan.on_failure):
        lowering.locate(epilogue.node_id, epilogue.operation.at)
    blocks = (
        Block(tuple(main)),
        _on_success(plan.on_success, origins, options),
        _on_failure(plan.on_failure, origins, options),
    )
    called = (node.tool for block in blocks for node in walk(block) if isinstance(node, Call))
    failure_reads = (read for action in plan.on_failure for read in reads(action.operation.arguments))
    return Ir(
        name=plan.name,
        description=plan.description,
        inputs=plan.inputs,
        tools={name: tools[name] for name in called},
        main=blocks[0],
        on_success=blocks[1],
        on_failure=blocks[2],
        output=plan.block.steps[-1].node_id if plan.output is None else _OUTPUT,
        steps={step.id: step.node_id for step in plan.block.steps},
        reads_failure=any(read.source == FAILURE_SOURCE for read in failure_reads),
        places=lowering.places,
        origins=origins,
    )


class _StepLowering:
    def __init__(self, source: Source | None, options: Options) -> None:
        self.places: dict[str, tuple[int, int]] = {}
        self.origins: Origins = {}
        self._source = source
        self._options = options

    def locate(self, node_id: str, at: Place) -> None:
        if place := self._source and self._source.locate(at):
            self.places[node_id] = place

    def lower_steps(
        self, block: CheckedBlock, *, top_level: bool = False
    ) -> tuple[list[Node], tuple[str, ...]]:
        """The nodes, and the ids to wait for in order to wait for them all."""
        ordering = order_block(block)
        nodes: list[Node] = []
        for position, step in enumerate(block.steps):
            if position in ordering.joins:
                nodes.append(ordering.joins[position])
            node = self._step(step, top_level)
            nodes.append(attrs.evolve(node, after=ordering.after[position], label=step.id))
            self.locate(step.node_id, step.at)
            if step.undo and step.form_id == step.node_id:
                nodes.append(self._undo(step, step.undo))
        return nodes, ordering.ends

    def _block(self, block: CheckedBlock) -> Block:
        nodes, _ = self.lower_steps(block)
        return Block(tuple(nodes), Read(block.steps[-1].node_id) if nodes else NULL)

    def _step(self, step: CheckedStep, top_level: bool) -> Node:
        form, node = self._form(step.form_id, step.form)
        _record(self.origins, node, form)
        if step.form_id == step.node_id:
            return node
        self.origins[step.node_id] = "wrapper"
        chain, judge = Chain(step.node_id, self.origins), self._options.judge_step
        value = chain.add(node)
        if step.undo:
            chain.add(self._undo(step, step.undo))
        if judge and top_level and not isinstance(step.form, _NOT_JUDGED):
            judge(chain, step, value)
        return Fork(id=step.node_id, body=chain.block(value), catch="failure" if step.tolerant else None)

    def _undo(self, step: CheckedStep, undo: checked.Undo) -> Undo:
        chain, concern = Chain(undo.node_id), self._options.concern(undo.call_id)
        if step.tolerant:
            chain.add(Inline(id=undo.own_source, operands=(object_of(ok=True, value=Read(step.form_id)),)))
        result = chain.add(lower_operation(undo.call_id, undo.operation, self.origins, "undo", concern))
        self.locate(undo.node_id, undo.operation.at)
        return Undo(id=undo.node_id, after=(step.form_id,), of=step.form_id, body=chain.block(result))

    def _form(self, node_id: str, form: checked.CheckedForm) -> tuple[Form, Node]:
        match form:
            case checked.Operations():
                return "parallel" if form.parallel else "call", self._operations(node_id, form)
            case checked.Compute(value):
                return "value", Inline(id=node_id, operands=(value,))
            case checked.Require(condition, message):
                failed = failing(node_id, "require-failed", message)
                cases = {"true": Block((), Constant(True)), "false": failed}
                return "require", Switch(id=node_id, on=condition, cases=cases)
            case checked.Branch(condition, then, otherwise):
                cases = {"true": self._block(then), "false": self._block(otherwise)}
                return "if", Switch(id=node_id, on=condition, cases=cases)
            case checked.Each(items, limit, concurrency, body, _):
                return "for", ForEach(
                    id=node_id, items=items, limit=limit, concurrency=concurrency, body=self._block(body)
                )
            case checked.Rounds(rounds, until, body, reads_previous, collect):
                values: dict[str, Operand] = {step.id: Read(step.node_id) for step in body.steps}
                block, carry = self._block(body), ObjectOf(values) if reads_previous else NULL
                exhausted = f"{quoted(until)} was still false after round {rounds}, the last."
                return "repeat", Repeat(
                    id=node_id,
                    rounds=rounds,
                    body=block,
                    until=until,
                    carry=carry,
                    exhausted=exhausted,
                    collect=collect,
                )
            case checked.Group(body):
                return "do", Fork(id=node_id, body=self._block(body))
            case checked.Task():
                options = self._options
                exposure = options.exposure(node_id)
                return "task", lower_task(
                    node_id,
                    form,
                    self.origins,
                    options.goal,
                    options.task_turns,
                    options.task_model,
                    exposure,
                )
            case checked.Wait(event, schema, duration):
                return "wait", Wait(id=node_id, event=event, schema=schema, duration=duration)
            case checked.Sleep(duration):
                return "sleep", Wait(id=node_id, duration=duration)
        assert_never(form)

    def _operation(self, node_id: str, operation: checked.Operation) -> Node:
        return lower_operation(node_id, operation, self.origins, concern=self._options.concern(node_id))

    def _operations(self, node_id: str, form: checked.Operations) -> Node:
        if len(form.operations) == 1 and not form.parallel:
            return self._operation(node_id, form.operations[0])
        nodes = [self._operation(f"{node_id}.{index}", op) for index, op in enumerate(form.operations)]
        for node, operation in zip(nodes, form.operations, strict=True):
            self.locate(node.id, operation.at)
        if form.parallel:
            join = Join(id=f"{node_id}.join", mode="collect", after=tuple(node.id for node in nodes))
            return Fork(id=node_id, body=Block((*nodes, join), Read(join.id)))
        chain = Chain(node_id)
        values = [chain.add(node) for node in nodes]
        return Fork(id=node_id, body=chain.block(values[-1]))


def _record(origins: Origins, node: Node, form: Form) -> None:
    if not isinstance(node, (Call, Inline)):
        origins[node.id] = form


def _validation(validation: Epilogue, origins: Origins, options: Options) -> Node:
    assert validation.operation.tool is not None
    origins[validation.node_id] = "call"
    chain = Chain(validation.node_id)
    concern = options.concern(validation.node_id)
    returned = chain.add(
        lower_operation(chain.id("call"), validation.operation, origins, "validation", concern)
    )
    result = chain.add(
        Inline(id=chain.stem + VALIDATION_RESULT, function="parse_if_json", operands=(returned,))
    )
    condition: Operand = validation.condition or chain.inline("passes", "passes", result)
    expected = "" if validation.condition is None else f" {quoted(validation.condition)} does not hold."
    complaint = Chain(chain.id("gate"))
    shown = complaint.inline("preview", "preview", result)
    message = f"The validation with `{validation.operation.tool.name}` failed.{expected} Its result is "
    for node in failing(complaint.stem, "validation-failed", message, shown).nodes:
        complaint.add(node)
    cases = {"true": Block((), Constant(True)), "false": complaint.block(NULL)}
    passed = chain.add(Switch(id=complaint.stem, on=condition, test="truthy", cases=cases))
    return Fork(id=validation.node_id, after=(_ALL_STEPS,), label=validation.label, body=chain.block(passed))


def _on_success(actions: tuple[Epilogue, ...], origins: Origins, options: Options) -> Block:
    chain = Chain("")
    for action in actions:
        concern = options.concern(action.node_id)
        call = lower_operation(action.node_id, action.operation, origins, "action", concern)
        _record(origins, call, "call")
        chain.add(attrs.evolve(call, label=action.label))
    return chain.block(NULL)


def _on_failure(actions: tuple[Epilogue, ...], origins: Origins, options: Options) -> Block:
    chain = Chain("")
    for index, action in enumerate(actions):
        if index:
            chain.add(Join(id=f"{action.node_id}.turn", mode="settle"))
        concern = options.concern(action.node_id)
        call = lower_operation(f"{action.node_id}.call", action.operation, origins, "action", concern)
        origins[action.node_id] = "call"
        body = Block((call,), Read(call.id))
        needs = dict.fromkeys(Read(read.source, (), read.name) for read in reads(action.operation.arguments))
        chain.add(Fork(id=action.node_id, label=action.label, body=body, needs=tuple(needs)))
    return chain.block(NULL)
