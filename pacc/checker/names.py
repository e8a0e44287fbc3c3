"""The first pass: declares every name, finds which steps of each block need which, and orders them.

A reference from inside a block to a step outside it counts as a need of the enclosing step that stands beside that
one. So each block can be ordered on its own. That order defines the block's meaning: it is the written order, with
each step's needs moved ahead of it. A cycle is an error, and so is a move past a `require`.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import assert_never

import attrs

from pacc.checker.checked import Binding, Scope
from pacc.checker.types import record, union
from pacc.checker.values import mentions
from pacc.diagnostics import Report
from pacc.model import ABSENT, Step, Value, step_id
from pacc_runtime.ir.nodes import item_source, previous_source
from pacc_runtime.suggest import suggestion
from pacc_runtime.text.places import Place

# Node ids are typed into shells, and `/`, `.`, `@`, `~` and `:` give them their structure.
_UNSAFE_IN_ID = re.compile(r"^-|[^\w-]")

_MAX_SHOWN = 20


@attrs.define(eq=False)
class DeclaredBlock:
    scope: Scope
    owner: "DeclaredStep | None"
    steps: list["DeclaredStep"] = attrs.Factory(list)


@attrs.define(eq=False)
class DeclaredStep:
    step: Step
    binding: Binding
    block: DeclaredBlock
    position: int
    # Lowering puts a node around it.
    wrapped: bool
    blocks: list[DeclaredBlock] = attrs.Factory(list)
    # The loop's item, or `previous`.
    variable: Binding | None = None
    # By position, with the place that first says so.
    needs: dict[int, Place] = attrs.Factory(dict)
    # The steps that its own `depends_on` names, in whichever block.
    named: list[Binding] = attrs.Factory(list)
    holds_require: bool = False

    @property
    def id(self) -> str:
        return self.binding.name

    @property
    def form_id(self) -> str:
        return f"{self.binding.source}.try" if self.wrapped else self.binding.source

    @cached_property
    def undo_scope(self) -> Scope:
        """There the step's own name is no need of the step, and stands for a call that succeeded."""
        source = f"{self.binding.source}.undo.tried" if self.step.try_ else self.form_id
        return Scope(self.block.scope, {self.id: Binding(self.id, source)})

    @property
    def guards(self) -> bool:
        return self.step.form == "require" or self.holds_require


class Names:
    def __init__(self, report: Report, *, judged: bool = False) -> None:
        self._judged = judged
        self.used: set[Binding] = set()
        # Names that the plan did not declare, and may therefore declare again.
        self.implicit: set[Binding] = set()
        self._report = report
        self._steps: dict[Binding, DeclaredStep] = {}
        self._last_rounds: set[Binding] = set()

    def declare_block(
        self, steps: tuple[Step, ...], scope: Scope, owner: DeclaredStep | None = None, prefix: str = ""
    ) -> DeclaredBlock:
        block = DeclaredBlock(scope, owner)
        # All of them first, since a step may refer to a later one.
        for position, step in enumerate(steps):
            name = self._report.step = step_id(step, position, owner.id if owner else None)
            binding = Binding(name, prefix + _UNSAFE_IN_ID.sub(_escape, name))
            self._declare(binding, scope, step.at.child("id"))
            wrapped = step.try_ or (self._judged and owner is None)
            self._steps[binding] = DeclaredStep(step, binding, block, position, wrapped)
            block.steps.append(self._steps[binding])
        for declared in block.steps:
            self._resolve_step(declared)
        return block

    def note_uses(self, value: Value, scope: Scope, user: DeclaredStep | None = None) -> None:
        for name, at in mentions(value, scope):
            if binding := scope.lookup(name):
                self._note_use(binding, user, at)

    def _declare(self, binding: Binding, scope: Scope, at: Place) -> None:
        existing = scope.lookup(binding.name)
        if existing is None or existing in self.implicit:
            scope.declare(binding)
            return
        other = self._steps.get(existing)
        place = other and self._report.source and self._report.source.locate(other.step.at)
        owner = "an input or a loop variable" if other is None else "another step"
        where = f" (line {place[0]})" if place else ""
        message = f"`{binding.name}` already names {owner}{where}. Choose another name."
        self._report.error("duplicate-name", message, at)

    def _resolve_step(self, declared: DeclaredStep) -> None:
        step, scope = declared.step, declared.block.scope
        self._report.step = declared.id
        for index, name in enumerate(step.depends_on or ()):
            at = step.at.child("depends_on").child(index)
            if binding := scope.lookup(name):
                declared.named.append(binding)
                self._note_use(binding, declared, at)
            else:
                others = (other for other in scope if other != declared.id)
                message = f"`{declared.id}` depends on `{name}`, but no step has that id."
                self._report.error("unknown-name", message + suggestion(name, others, "other ids"), at)
        for value in _values(step):
            self.note_uses(value, scope, declared)
        if step.undo is not None:
            self.note_uses(step.undo.args, declared.undo_scope, declared)
        self._declare_inner_blocks(declared)
        inner_steps = (inner for block in declared.blocks for inner in block.steps)
        holds = step.form == "require" or any(inner.holds_require for inner in inner_steps)
        declared.holds_require = holds and not step.try_

    def _declare_inner_blocks(self, declared: DeclaredStep) -> None:
        step, node_id, scope = declared.step, declared.binding.source, Scope(declared.block.scope)
        match form := step.form:
            case "operations" | "value" | "require" | "task" | "wait" | "sleep" | None:
                return
            case "if":
                for steps, prefix in zip(step.blocks, (f"{node_id}/", f"{node_id}.else/"), strict=True):
                    inner = Scope(declared.block.scope)
                    declared.blocks.append(self.declare_block(steps, inner, declared, prefix))
                return
            case "for":
                assert step.for_ is not None
                declared.variable = Binding(step.for_, item_source(declared.form_id))
                self._declare(declared.variable, scope, step.at.child("for"))
            case "repeat":
                ids = (
                    step_id(inner, position, declared.id) for position, inner in enumerate(step.steps or ())
                )
                last_round = union(record({name: {} for name in ids}), {"type": "null"})
                declared.variable = Binding("previous", previous_source(declared.form_id), last_round)
                scope.declare(declared.variable)
                self._last_rounds.add(declared.variable)
            case "do":
                pass
            case _:
                assert_never(form)
        declared.blocks.append(self.declare_block(step.steps or (), scope, declared, f"{node_id}/"))
        if form == "repeat":
            self.note_uses([step.until, step.collect], scope, declared)
            self._warn_of_hidden_previous(declared)

    def _warn_of_hidden_previous(self, loop: DeclaredStep) -> None:
        outer = loop.block.scope.lookup("previous")
        if outer is not None and outer not in self._last_rounds and loop.variable in self.used:
            self._report.step = loop.id
            message = "Inside this `repeat`, `previous` is its last round, and not the plan's own `previous`."
            self._report.warning("duplicate-name", f"{message} Rename that to reach it.", loop.step.at)

    def _note_use(self, binding: Binding, user: DeclaredStep | None, at: Place) -> None:
        self.used.add(binding)
        if (target := self._steps.get(binding)) is None:
            return
        while user is not None and user.block is not target.block:
            user = user.block.owner
        # There is no such step for `until` and `collect`, which read their own round once that has ended.
        if user is not None:
            user.needs.setdefault(target.position, at)


def _values(step: Step) -> Iterator[Value]:
    """What a step evaluates in the scope around it."""
    for operation in step.operations or ():
        yield operation.args
        if operation.generate is not None:
            yield from (operation.generate.instructions, operation.generate.context)
    for value in (
        step.value,
        step.require,
        step.message,
        step.if_,
        step.in_,
        step.wait,
        step.within,
        step.sleep,
    ):
        if value is not None and value is not ABSENT:
            yield value


def _escape(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match.group().encode())


def order_steps(block: DeclaredBlock, report: Report) -> tuple[int, ...]:
    """Written order, with each step's needs moved ahead of it. The search keeps its own stack."""
    steps = block.steps
    guard_above = _guards_above(steps)
    placed: dict[int, None] = {}
    for first in range(len(steps)):
        if first in placed:
            continue
        # Each step on the path, with the needs that are left to visit.
        path = {first: iter(sorted(steps[first].needs))}
        while path:
            current = next(reversed(path))
            need = next(path[current], None)
            if need is None:
                path.popitem()
                placed[current] = None
                guard = guard_above[current]
                if path and guard is not None and guard not in placed:
                    _report_crossing(steps[next(reversed(path))], steps[current], steps[guard], report)
            elif need in path:
                positions = list(path)
                _report_cycle([steps[position] for position in positions[positions.index(need) :]], report)
            elif need not in placed:
                path[need] = iter(sorted(steps[need].needs))
    return tuple(placed)


def _guards_above(steps: list[DeclaredStep]) -> list[int | None]:
    nearest: list[int | None] = []
    guard = None
    for declared in steps:
        nearest.append(guard)
        if declared.guards:
            guard = declared.position
    return nearest


def _report_cycle(cycle: list[DeclaredStep], report: Report) -> None:
    first = cycle[0]
    report.step = first.id
    ids = [declared.id for declared in cycle]
    shown = ids if len(ids) <= _MAX_SHOWN else [*ids[: _MAX_SHOWN - 1], "...", ids[-1]]
    path = " -> ".join([*shown, first.id])
    if len(cycle) == 1:
        message = f"`{first.id}` waits for itself: {path}. A step cannot use its own value."
    else:
        message = f"These steps wait for each other: {path}. Remove one of the references or dependencies."
    report.error("cycle", message, first.needs[cycle[1 % len(cycle)].position])


def _report_crossing(user: DeclaredStep, pulled: DeclaredStep, guard: DeclaredStep, report: Report) -> None:
    report.step = user.id
    path = f"{user.id} -> {pulled.id} -> {guard.id}"
    advice = "" if user is guard else f", or `{user.id}` below `{pulled.id}`"
    report.error(
        "cycle",
        f"`{user.id}` needs `{pulled.id}`, which would pull that step above the `require` of `{guard.id}` that "
        f"guards it: {path}. Write `{pulled.id}` above `{guard.id}`{advice}.",
        user.needs[pulled.position],
    )
