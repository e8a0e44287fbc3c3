"""The most calls that a run can make: in total (`bounds_of`), and at each place in the plan (`sites_of`).

Sugar has been lowered to loops, so second attempts, judges and task turns are counted like any other loop. A total is
counted apart from the tools, since the branch with the most calls need not have the most calls of each tool.
A call that is made again after a crash, or because a person said so, is not counted.
"""

import math
import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, TypeAlias, assert_never

import attrs

from pacc.runnable import Runnable, RunnablePlan, all_runnables, real_tools
from pacc_runtime.ir import nodes
from pacc_runtime.ir.nodes import Approval, Block, Call, ForEach, Generate, Node, Repeat, blocks_of
from pacc_runtime.ir.operands import Constant, ListOf, Operand
from pacc_runtime.ir.origins import JUDGE, Origin
from pacc_runtime.tools.spec import Effect

# None stands for no bound but the run's budget.
Count: TypeAlias = int | None
_Key: TypeAlias = tuple[Literal["tool", "model", "tools", "models"], str | None]
_Cost: TypeAlias = dict[_Key, Count]

_ALL_TOOLS: _Key = ("tools", None)
_ALL_MODELS: _Key = ("models", None)

_FactorKind = Literal["max", "items", "rounds", "turns", "calls", "guardrail", "replies", "retries"]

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


def bounds_of(runnable: Runnable) -> Bounds:
    cost = _Counter(runnable, {}).total()
    models = (name for each in all_runnables(runnable) for name in each.models)
    return Bounds(
        tools={
            name: ToolBound(spec.effect, cost.get(("tool", name), 0))
            for name, spec in real_tools(runnable).items()
            if name != JUDGE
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


class _Counter:
    def __init__(self, runnable: Runnable, known: dict[int, _Cost]) -> None:
        """`known` is holds the cost of each nested plan or agent by its identity, since many plans may share one."""
        self._runnable = runnable
        for inner in runnable.nested.values():
            if id(inner) not in known:
                known[id(inner)] = _Counter(inner, known).total()
        self._nested = {name: known[id(inner)] for name, inner in runnable.nested.items()}

    def total(self) -> _Cost:
        runnable = self._runnable
        if not isinstance(runnable, RunnablePlan):
            tools: list[_Key] = [("tool", name) for name in real_tools(runnable)]
            models: list[_Key] = [("model", name) for each in all_runnables(runnable) for name in each.models]
            return dict.fromkeys([*tools, *models, _ALL_TOOLS, _ALL_MODELS])
        actions = _either(map(self._block, (runnable.ir.on_success, runnable.ir.on_failure)))
        return _both((self._block(runnable.ir.main), actions))

    def _block(self, block: Block) -> _Cost:
        return _both(map(self._node, block.nodes))

    def _call(self, name: str) -> _Cost:
        if name in self._nested:
            # It runs in place: once, whatever its `retries`, and as no call of the run's own.
            return _both(({("tool", name): 1}, self._nested[name]))
        if name == JUDGE:
            return {}
        attempts = 1 + self._runnable.specs[name].retries
        return {("tool", name): attempts, _ALL_TOOLS: attempts}

    def _node(self, node: Node) -> _Cost:
        match node:
            case Call(tool=name):
                # Its block guards the arguments again, if a person has changed them.
                return _both((self._call(name), *map(self._block, blocks_of(node))))
            case Generate():
                return {("model", node.model): 1, _ALL_MODELS: 1}
            case ForEach() | Repeat():
                rounds, cost = most_rounds(node), self._block(node.body)
                # An unbounded count stays unbounded, unless the loop never runs.
                return {key: rounds and count and count * rounds for key, count in cost.items()}
            case nodes.Fork() | nodes.Switch() | nodes.Undo():
                return _either(map(self._block, blocks_of(node)))
            case (
                nodes.Join() | nodes.Inline() | nodes.Terminate() | nodes.Check() | nodes.Wait() | Approval()
            ):
                return {}
        assert_never(node)


def _combined(combine: Callable[[int, int], int], costs: Iterable[_Cost]) -> _Cost:
    combined: _Cost = {}
    for cost in costs:
        for key, count in cost.items():
            so_far = combined.get(key, 0)
            combined[key] = None if so_far is None or count is None else combine(so_far, count)
    return combined


_both = partial(_combined, operator.add)
_either = partial(_combined, max)


@attrs.frozen
class Factor:
    """A reason why a call can be made more than once."""

    kind: _FactorKind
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
    # It is reached only if the step is undone.
    is_undo: bool = False


@attrs.frozen
class PlanSite:
    """A place in a plan that calls a tool, a model or a person, or waits for an event or a timer."""

    node: Call | Generate | Approval | nodes.Wait
    where: Where
    # The plan that holds it, which may serve as a tool of the one that was asked about.
    runnable: RunnablePlan
    # For a call, the arguments as the plan wrote them. None where a model writes them all.
    written: Operand | None = None
    # It calls a plan, whose own sites follow.
    opened: bool = False

    @property
    def most(self) -> int:
        return math.prod(factor.count for factor in self.where.factors)

    @property
    def closed(self) -> Runnable | None:
        """What this call starts, if its sites do not follow: an agent, or a plan past `_MOST_SITES`."""
        return (
            self.runnable.nested.get(self.node.tool)
            if isinstance(self.node, Call) and not self.opened
            else None
        )


def sites_of(runnable: Runnable) -> list[PlanSite]:
    """In written order. Those of a plan that serves as a tool follow its call, and have that call's place."""
    found: list[PlanSite] = []
    if isinstance(runnable, RunnablePlan):
        _SiteFinder(runnable, found, nested=False).plan(Where())
    return found


class _SiteFinder:
    def __init__(self, runnable: RunnablePlan, found: list[PlanSite], *, nested: bool) -> None:
        self._found = found
        self._runnable = runnable
        self._nested = nested
        # Behind a generation or a guardrail, a call reads its arguments from a node in front of it.
        self._next_arguments: Operand | None = None

    def plan(self, where: Where) -> None:
        ir = self._runnable.ir
        for block in (ir.main, ir.on_success, ir.on_failure):
            self._block(block, where)

    def _block(self, block: Block, outside: Where) -> None:
        origins = self._runnable.ir.origins
        entered: dict[str, Where] = {}
        for node in block.nodes:
            around = entered[node.of] if isinstance(node, nodes.Undo) else outside
            where = entered[node.id] = self._enter(node, around)
            match node:
                case nodes.Inline():
                    if origins.get(node.id) == "arguments":
                        self._next_arguments = node.operands[-1]
                case Call():
                    self._call(node, where)
                case Generate() | Approval() | nodes.Wait():
                    self._found.append(PlanSite(node, where, self._runnable))
                case ForEach() | Repeat():
                    kind = _loop_kind(node, origins[node.id])
                    where = _multiplied(where, Factor(kind, most_rounds(node), where.path))
                case nodes.Undo():
                    where = attrs.evolve(where, is_undo=True)
                case nodes.Fork() | nodes.Switch() | nodes.Join() | nodes.Terminate() | nodes.Check():
                    pass
                case _:
                    assert_never(node)
            for inner in blocks_of(node):
                self._block(inner, where)
            if isinstance(node, Call):
                self._next_arguments = None

    def _enter(self, node: Node, where: Where) -> Where:
        ir = self._runnable.ir
        if node.label is not None:
            where = attrs.evolve(where, path=f"{where.path}.{node.label}" if where.path else node.label)
        if not self._nested and node.id in ir.places:
            where = attrs.evolve(where, place=ir.places[node.id])
        if not self._nested and node.label is not None and ir.steps.get(node.label) == node.id:
            where = attrs.evolve(where, step=node.label)
        return where

    def _call(self, node: Call, where: Where) -> None:
        inner, retries = self._runnable.nested.get(node.tool), self._runnable.specs[node.tool].retries
        if inner is None and retries:
            where = _multiplied(where, Factor("retries", 1 + retries, where.path))
        opened = inner if isinstance(inner, RunnablePlan) and len(self._found) < _MOST_SITES else None
        written = None if node.role == "task" else self._next_arguments or node.arguments
        self._found.append(PlanSite(node, where, self._runnable, written, opened is not None))
        if opened is not None:
            _SiteFinder(opened, self._found, nested=True).plan(where)


def _multiplied(where: Where, factor: Factor) -> Where:
    return attrs.evolve(where, factors=(*where.factors, factor))


def _loop_kind(loop: ForEach | Repeat, origin: Origin) -> _FactorKind:
    match origin:
        case "for":
            return "items" if isinstance(loop, ForEach) and most_rounds(loop) < loop.limit else "max"
        case "repeat":
            return "rounds"
        case "task":
            return "turns"
        case "task-calls":
            return "calls"
        case "generate" | "judge":
            return "replies"
        case "retry":
            return "guardrail"
        case (
            "call"
            | "parallel"
            | "value"
            | "require"
            | "if"
            | "do"
            | "wait"
            | "sleep"
            | "wrapper"
            | "arguments"
        ):
            raise AssertionError(f"`{origin}` does not lower to a loop.")
    assert_never(origin)
