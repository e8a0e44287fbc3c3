"""The most calls that a run can make, from one pass over the IR.

Sugar has been lowered to loops, so second attempts, judges and task turns need no rule of their own here. A total is
counted as a thing in itself, since the branch with the most calls need not have the most calls of each tool.
A call that is made again after a crash, or because a person said so, is not counted.

Each place in a plan that calls a tool, a model or a person, with the loops that multiply it.
"""

from collections.abc import Iterable
from typing import Literal, TypeAlias

import attrs

from pacc.runnable import Runnable, RunnablePlan, all_runnables, real_tools
from pacc_runtime.ir import nodes
from pacc_runtime.ir.nodes import Approval, Block, Call, ForEach, Generate, Node, Repeat, blocks_of
from pacc_runtime.ir.operands import Constant, ListOf, Operand
from pacc_runtime.tools.spec import Effect

# None stands for no bound but the run's budget.
Count: TypeAlias = int | None
_Key: TypeAlias = tuple[Literal["tool", "model", "tools", "models"], str | None]
_Cost: TypeAlias = dict[_Key, Count]

# An agent that verifies each step has it call this. It is no tool, and the verdict is the agent's call, not the plan's.
VERDICT_HOOK = ":judge"

_ALL_TOOLS: _Key = ("tools", None)
_ALL_MODELS: _Key = ("models", None)

FactorKind = Literal["max", "items", "rounds", "turns", "calls", "guardrail", "replies", "retries"]

# Plans that call plans can have exponentially many. Past this, such a call is listed, but not what is inside it.
_MOST_SITES = 10_000


@attrs.frozen
class ToolBound:
    effect: Effect
    max_calls: Count


@attrs.frozen(kw_only=True)
class Bounds:
    """A bound is None where an agent makes the calls, since only the run's budget limits those."""

    # Also those of the plans and agents that serve as tools.
    tools: dict[str, ToolBound]
    # None is the default model.
    models: dict[str | None, Count]
    max_tool_calls: Count
    max_model_calls: Count


def bounds_of(work: Runnable) -> Bounds:
    cost = _Counter(work, {}).total()
    models = (name for each in all_runnables(work) for name in each.models)
    return Bounds(
        tools={
            name: ToolBound(spec.effect, cost.get(("tool", name), 0))
            for name, spec in real_tools(work).items()
            if name != VERDICT_HOOK
        },
        models={name: cost.get(("model", name), 0) for name in models},
        max_tool_calls=cost.get(_ALL_TOOLS, 0),
        max_model_calls=cost.get(_ALL_MODELS, 0),
    )


def most_rounds(loop: ForEach | Repeat) -> int:
    match loop:
        case Repeat():
            return loop.rounds
        case ForEach(items=ListOf(items) | Constant(list(items))):
            return min(len(items), loop.limit)
    return loop.limit


def times(count: Count, factor: int) -> Count:
    return 0 if factor == 0 else None if count is None else count * factor


class _Counter:
    def __init__(self, work: Runnable, known: dict[int, _Cost]) -> None:
        """`known` is by the identity of nested work, which many plans may share."""
        self._work = work
        for inner in work.nested.values():
            if id(inner) not in known:
                known[id(inner)] = _Counter(inner, known).total()
        self._nested = {name: known[id(inner)] for name, inner in work.nested.items()}

    def total(self) -> _Cost:
        work = self._work
        if not isinstance(work, RunnablePlan):
            tools: list[_Key] = [("tool", name) for name in real_tools(work)]
            models: list[_Key] = [("model", name) for each in all_runnables(work) for name in each.models]
            return dict.fromkeys([*tools, *models, _ALL_TOOLS, _ALL_MODELS])
        actions = _either(map(self._block, (work.ir.on_success, work.ir.on_failure)))
        return _both((self._block(work.ir.main), actions))

    def _block(self, block: Block) -> _Cost:
        return _both(map(self._node, block.nodes))

    def _node(self, node: Node) -> _Cost:
        match node:
            case Call(tool=name) if name in self._nested:
                # It runs in place: once, whatever its `retries`, and as no call of the run's own.
                return _both(({("tool", name): 1}, self._nested[name]))
            case Call(tool=name) if name != VERDICT_HOOK:
                attempts = 1 + self._work.specs[name].retries
                return {("tool", name): attempts, _ALL_TOOLS: attempts}
            case Generate():
                return {("model", node.model): 1, _ALL_MODELS: 1}
            case ForEach() | Repeat():
                rounds = most_rounds(node)
                return {key: times(count, rounds) for key, count in self._block(node.body).items()}
        return _either(map(self._block, blocks_of(node)))


def _both(costs: Iterable[_Cost]) -> _Cost:
    total: _Cost = {}
    for cost in costs:
        for key, count in cost.items():
            so_far = total.get(key, 0)
            total[key] = None if so_far is None or count is None else so_far + count
    return total


def _either(costs: Iterable[_Cost]) -> _Cost:
    largest: _Cost = {}
    for cost in costs:
        for key, count in cost.items():
            so_far = largest.get(key, 0)
            largest[key] = None if so_far is None or count is None else max(so_far, count)
    return largest


@attrs.frozen
class Factor:
    """A reason why a call can be made more than once."""

    kind: FactorKind
    count: int
    # The step that it belongs to.
    path: str


@attrs.frozen(kw_only=True)
class Where:
    # The top-level step, and the steps that lead from it to here.
    step: str | None = None
    path: str = ""
    place: tuple[int, int] | None = None
    factors: tuple[Factor, ...] = ()


@attrs.frozen
class Site:
    node: Call | Generate | Approval
    where: Where
    # The plan that holds it, which may serve as a tool of the one that was asked about.
    work: RunnablePlan
    # For a call, the arguments as the plan wrote them. None where a model writes them all.
    written: Operand | None = None
    # It calls a plan, whose own sites follow.
    opened: bool = False

    @property
    def most(self) -> int:
        count = 1
        for factor in self.where.factors:
            count *= factor.count
        return count

    @property
    def closed(self) -> Runnable | None:
        """The work that this call starts, if its sites do not follow: an agent, or a plan past the most."""
        return (
            self.work.nested.get(self.node.tool) if isinstance(self.node, Call) and not self.opened else None
        )


def sites_of(work: Runnable) -> list[Site]:
    """In written order. Those of a plan that serves as a tool follow its call, and have that call's place."""
    found: list[Site] = []
    if isinstance(work, RunnablePlan):
        _Walk(work, found, nested=False).plan(Where())
    return found


def is_task(node: Node) -> bool:
    """Of the loops that a plan writes, only a task's holds a model call that is no step."""
    return (
        isinstance(node, Repeat)
        and node.exhausted is not None
        and any(isinstance(inner, Generate) for inner in node.body.nodes)
    )


class _Walk:
    def __init__(self, work: RunnablePlan, found: list[Site], *, nested: bool) -> None:
        self._found = found
        self._work = work
        self._nested = nested
        self._inlines: dict[str, nodes.Inline] = {}

    def plan(self, where: Where) -> None:
        ir = self._work.ir
        for block in (ir.main, ir.on_success, ir.on_failure):
            self._block(block, where, None)

    def _block(self, block: Block, outside: Where, owner: Node | None) -> None:
        for node in block.nodes:
            where = self._enter(node, outside)
            if isinstance(node, nodes.Inline):
                self._inlines[node.id] = node
            elif isinstance(node, Call):
                self._call(node, where)
            elif isinstance(node, Generate | Approval):
                self._found.append(Site(node, where, self._work))
            elif isinstance(node, ForEach | Repeat):
                where = _multiplied(where, Factor(_loop_kind(node, owner), most_rounds(node), where.path))
            for inner in blocks_of(node):
                self._block(inner, where, node)

    def _enter(self, node: Node, where: Where) -> Where:
        ir = self._work.ir
        if node.label is not None:
            where = attrs.evolve(where, path=f"{where.path}.{node.label}" if where.path else node.label)
        if not self._nested and node.id in ir.places:
            where = attrs.evolve(where, place=ir.places[node.id])
        if not self._nested and node.label is not None and ir.steps.get(node.label) == node.id:
            where = attrs.evolve(where, step=node.label)
        return where

    def _call(self, node: Call, where: Where) -> None:
        inner, retries = self._work.nested.get(node.tool), self._work.specs[node.tool].retries
        if inner is None and retries:
            where = _multiplied(where, Factor("retries", 1 + retries, where.path))
        opened = inner if isinstance(inner, RunnablePlan) and len(self._found) < _MOST_SITES else None
        self._found.append(Site(node, where, self._work, self._written(node), opened is not None))
        if opened is not None:
            _Walk(opened, self._found, nested=True).plan(where)

    def _written(self, node: Call) -> Operand | None:
        if node.role == "task":
            return None
        # Behind a generation or a guardrail, a call reads its arguments from the nodes in front of it.
        stem = node.id.removesuffix(".call")
        gate = self._inlines.get(f"{stem}.fixed") or self._inlines.get(f"{stem}.arguments")
        return gate.operands[-1] if gate else node.arguments


def _multiplied(where: Where, factor: Factor) -> Where:
    return attrs.evolve(where, factors=(*where.factors, factor))


def _loop_kind(loop: ForEach | Repeat, owner: Node | None) -> FactorKind:
    if isinstance(loop, ForEach):
        if owner is not None and is_task(owner):
            return "calls"
        return "items" if most_rounds(loop) < loop.limit else "max"
    if loop.exhausted is not None:
        return "turns" if is_task(loop) else "rounds"
    return "replies" if any(isinstance(node, Generate) for node in loop.body.nodes) else "guardrail"
