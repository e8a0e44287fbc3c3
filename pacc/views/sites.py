"""Each place in a plan that calls a tool, a model or a person, with the loops that multiply it."""

from typing import Literal

import attrs

from pacc.running.work import PlanWork, Work
from pacc.views.counting import most_rounds
from pacc_runtime.ir import nodes
from pacc_runtime.ir.nodes import Approval, Block, Call, ForEach, Generate, Node, Repeat, blocks_of
from pacc_runtime.ir.operands import Operand

FactorKind = Literal["max", "items", "rounds", "turns", "calls", "guardrail", "replies", "retries"]

# Plans that call plans can have exponentially many. Past this, such a call is listed, but not what is inside it.
_MOST_SITES = 10_000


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
    work: PlanWork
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
    def closed(self) -> Work | None:
        """The work that this call starts, if its sites do not follow: an agent, or a plan past the most."""
        return (
            self.work.nested.get(self.node.tool) if isinstance(self.node, Call) and not self.opened else None
        )


def sites_of(work: Work) -> list[Site]:
    """In written order. Those of a plan that serves as a tool follow its call, and have that call's place."""
    found: list[Site] = []
    if isinstance(work, PlanWork):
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
    def __init__(self, work: PlanWork, found: list[Site], *, nested: bool) -> None:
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
        opened = inner if isinstance(inner, PlanWork) and len(self._found) < _MOST_SITES else None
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
