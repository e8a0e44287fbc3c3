"""Lowers steps. Each becomes exactly one node of its block, so a step's state is its node's."""

from collections.abc import Callable
from typing import assert_never

import attrs

from pacc.checker import checked
from pacc.checker.checked import CheckedBlock, CheckedStep
from pacc.lowering.calls import lower_operation
from pacc.lowering.chain import Chain, failing
from pacc.lowering.ordering import order_block
from pacc.lowering.tasks import DEFAULT_TURNS, lower_task
from pacc_runtime.ir.nodes import Block, ForEach, Fork, Inline, Join, Node, Repeat, Switch
from pacc_runtime.ir.operands import NULL, Constant, ObjectOf, Read, quoted
from pacc_runtime.text.places import Place, Source
from pacc_runtime.tools.spec import ToolSpec


@attrs.frozen(kw_only=True)
class Options:
    """What an agent changes about the programs that it compiles."""

    # Shown to task steps, in place of the plan's description.
    goal: str | None = None
    task_turns: int = DEFAULT_TURNS
    task_model: str | None = None
    # The tasks whose model has seen untrusted text before its first turn: these, or all of them.
    exposed_tasks: frozenset[str] = frozenset()
    all_tasks_exposed: bool = False
    # Adds nodes to a chain that judge a top-level step's value, and fail the step if it is not good enough.
    judge_step: Callable[[Chain, CheckedStep, Read], None] | None = None
    # What those nodes call, and the plan cannot.
    own_tools: dict[str, ToolSpec] = attrs.Factory(dict)


class StepLowering:
    def __init__(self, source: Source | None, options: Options) -> None:
        self.places: dict[str, tuple[int, int]] = {}
        self._source = source
        self._options = options

    def locate(self, node_id: str, at: Place) -> None:
        if place := self._source and self._source.locate(at):
            self.places[node_id] = place

    def lower_steps(
        self, block: CheckedBlock, *, top_level: bool = False
    ) -> tuple[list[Node], tuple[str, ...]]:
        """The nodes, and the ids that stand for all of them."""
        ordering = order_block(block)
        nodes: list[Node] = []
        for position, step in enumerate(block.steps):
            if position in ordering.joins:
                nodes.append(ordering.joins[position])
            node = self._step(step, top_level)
            nodes.append(attrs.evolve(node, after=ordering.after[position], label=step.id))
            self.locate(step.node_id, step.at)
        return nodes, ordering.ends

    def _block(self, block: CheckedBlock) -> Block:
        nodes, _ = self.lower_steps(block)
        return Block(tuple(nodes), Read(block.steps[-1].node_id) if nodes else NULL)

    def _step(self, step: CheckedStep, top_level: bool) -> Node:
        node = self._work(step.work_id, step.form)
        if step.work_id == step.node_id:
            return node
        chain, judge = Chain(step.node_id), self._options.judge_step
        value = chain.add(node)
        if judge and top_level and not isinstance(step.form, checked.Compute | checked.Require):
            judge(chain, step, value)
        return Fork(id=step.node_id, body=chain.block(value), catch="failure" if step.tolerant else None)

    def _work(self, node_id: str, form: checked.CheckedForm) -> Node:
        match form:
            case checked.Operations():
                return self._operations(node_id, form)
            case checked.Compute(value):
                return Inline(id=node_id, operands=(value,))
            case checked.Require(condition, message):
                cases = {
                    "true": Block((), Constant(True)),
                    "false": failing(node_id, "require-failed", message),
                }
                return Switch(id=node_id, on=condition, cases=cases)
            case checked.Branch(condition, then, otherwise):
                cases = {"true": self._block(then), "false": self._block(otherwise)}
                return Switch(id=node_id, on=condition, cases=cases)
            case checked.Each(items, limit, concurrency, body):
                return ForEach(
                    id=node_id, items=items, limit=limit, concurrency=concurrency, body=self._block(body)
                )
            case checked.Rounds(rounds, until, body, reads_previous):
                carry = (
                    ObjectOf({step.id: Read(step.node_id) for step in body.steps}) if reads_previous else NULL
                )
                exhausted = f"{quoted(until)} was still false after round {rounds}, the last."
                return Repeat(
                    id=node_id,
                    rounds=rounds,
                    body=self._block(body),
                    until=until,
                    carry=carry,
                    exhausted=exhausted,
                )
            case checked.Group(body):
                return Fork(id=node_id, body=self._block(body))
            case checked.Task():
                options = self._options
                exposed = options.all_tasks_exposed or node_id in options.exposed_tasks
                return lower_task(
                    node_id, form, options.goal, options.task_turns, options.task_model, exposed
                )
        assert_never(form)

    def _operations(self, node_id: str, form: checked.Operations) -> Node:
        if len(form.operations) == 1 and not form.parallel:
            return lower_operation(node_id, form.operations[0])
        nodes = [lower_operation(f"{node_id}.{index}", op) for index, op in enumerate(form.operations)]
        for node, operation in zip(nodes, form.operations, strict=True):
            self.locate(node.id, operation.at)
        if form.parallel:
            join = Join(id=f"{node_id}.join", mode="collect", after=tuple(node.id for node in nodes))
            return Fork(id=node_id, body=Block((*nodes, join), Read(join.id)))
        chain = Chain(node_id)
        values = [chain.add(node) for node in nodes]
        return Fork(id=node_id, body=chain.block(values[-1]))
