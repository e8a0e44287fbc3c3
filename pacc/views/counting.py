"""The most calls that a run can make, from one pass over the IR.

Sugar has been lowered to loops, so second attempts, judges and task turns need no rule of their own here. A total is
counted as a thing in itself, since the branch with the most calls need not have the most calls of each tool.
A call that is made again after a crash, or because a person said so, is not counted.
"""

from collections.abc import Iterable
from typing import Literal, TypeAlias

import attrs

from pacc.running.work import PlanWork, Work, all_work, real_tools
from pacc_runtime.ir.nodes import Block, Call, ForEach, Generate, Node, Repeat, blocks_of
from pacc_runtime.ir.operands import Constant, ListOf
from pacc_runtime.tools.spec import Effect

# None stands for no bound but the run's budget.
Count: TypeAlias = int | None
_Key: TypeAlias = tuple[Literal["tool", "model", "tools", "models"], str | None]
_Cost: TypeAlias = dict[_Key, Count]

# An agent that verifies each step has it call this. It is no tool, and the verdict is the agent's call, not the plan's.
VERDICT_HOOK = ":judge"

_ALL_TOOLS: _Key = ("tools", None)
_ALL_MODELS: _Key = ("models", None)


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


def bounds_of(work: Work) -> Bounds:
    cost = _Counter(work, {}).total()
    models = (name for each in all_work(work) for name in each.models)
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
    def __init__(self, work: Work, known: dict[int, _Cost]) -> None:
        """`known` is by the identity of nested work, which many plans may share."""
        self._work = work
        for inner in work.nested.values():
            if id(inner) not in known:
                known[id(inner)] = _Counter(inner, known).total()
        self._nested = {name: known[id(inner)] for name, inner in work.nested.items()}

    def total(self) -> _Cost:
        work = self._work
        if not isinstance(work, PlanWork):
            tools: list[_Key] = [("tool", name) for name in real_tools(work)]
            models: list[_Key] = [("model", name) for each in all_work(work) for name in each.models]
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
