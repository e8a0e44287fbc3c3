"""Frames: the scheduling of one block, run once.

A node is looked at only when everything that it waits for has ended, and a frame ends only when all of its nodes
have. So what runs, and what is reported, does not depend on the order in which outcomes arrive.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import attrs

from pacc_runtime.errors import EvaluationError
from pacc_runtime.events import LoopAdvanced, StepEnded, StepStarted
from pacc_runtime.ir.nodes import Block, Grade, Join, Node
from pacc_runtime.ir.origins import STEP_LOOPS
from pacc_runtime.machine.commands import Failed
from pacc_runtime.result import Fault
from pacc_runtime.values import Json

if TYPE_CHECKING:
    from pacc_runtime.machine.execution import Execution


@attrs.frozen
class Failure:
    fault: Fault
    grade: Grade
    order: tuple[int, ...]


def in_written_order(failures: list[Failure]) -> list[Failure]:
    return sorted(failures, key=lambda failure: failure.order)


class Frame:
    __slots__ = (
        "_blocked",
        "_on_end",
        "_open",
        "_waits",
        "block",
        "execution",
        "failures",
        "index",
        "outer",
        "owner",
        "sizes",
        "suffix",
        "values",
    )

    def __init__(
        self,
        execution: "Execution",
        block: Block,
        on_end: Callable[["Frame"], None],
        *,
        owner: "Activation | None" = None,
        outer: "Frame | None" = None,
        index: int | None = None,
        values: dict[str, Json] | None = None,
    ) -> None:
        self.execution = execution
        self.sizes = execution.sizes
        self.block = block
        # The node that this block belongs to, and the frame whose values it can read.
        self.owner = owner
        self.outer = owner.frame if owner else outer
        # The item or round, in a loop.
        self.index = index
        outer_suffix = self.outer.suffix if self.outer else ""
        self.suffix: str = outer_suffix if index is None else f"{outer_suffix}@{index}"
        self.values = {} if values is None else values
        self.failures: list[Failure] = []
        self._on_end = on_end
        self._waits = block.edges.waits.copy()
        self._blocked: set[int] = set()
        self._open = len(block.nodes)

    def start(self) -> None:
        later = self.execution.machine.later
        for position in self.block.edges.roots:
            later(self._begin, position)
        if not self._open:
            later(self._on_end, self)

    def lookup(self, source: str) -> Json:
        frame = self
        while source not in frame.values:
            if frame.outer is None:
                raise KeyError(source)
            frame = frame.outer
        return frame.values[source]

    def has_value(self, source: str) -> bool:
        return source in self.values or (self.outer is not None and self.outer.has_value(source))

    def has_begun(self, position: int) -> bool:
        return not self._waits[position] and position not in self._blocked

    def settle(self, position: int, *, completed: bool) -> None:
        later, waits = self.execution.machine.later, self._waits
        for successor in self.block.edges.successors[position]:
            if not completed:
                self._blocked.add(successor)
            waits[successor] -= 1
            if not waits[successor]:
                later(self._begin, successor)
        self._open -= 1
        if not self._open:
            later(self._on_end, self)

    def _begin(self, position: int) -> None:
        node = self.block.nodes[position]
        activation = Activation(self, position, node)
        if position in self._blocked and not (type(node) is Join and node.mode == "settle"):
            activation.end("blocked")
            return
        if (events := self.execution.machine.events) is not None and node.label is not None:
            events.append(StepStarted(activation.id, activation.path or "", activation.parent_id))
        try:
            self.execution.begin(activation)
        except EvaluationError as error:
            activation.fail_with(error)


@attrs.define(eq=False)
class Activation:
    """A node of a frame, from its start to its end."""

    frame: Frame
    position: int
    node: Node

    @property
    def id(self) -> str:
        return self.frame.execution.prefix + self.node.id + self.frame.suffix

    @property
    def step_id(self) -> str | None:
        return self.parent_id if self.node.label is None else self.id

    @property
    def parent_id(self) -> str | None:
        return self.frame.owner.step_id if self.frame.owner else self.frame.execution.parent_id

    def complete(self, value: Json) -> None:
        self.frame.values[self.node.id] = value
        self.end("completed")

    def end(self, status: Literal["completed", "failed", "blocked"]) -> None:
        if (events := self.frame.execution.machine.events) is not None and self.node.label is not None:
            events.append(StepEnded(self.id, self.path or "", self.parent_id, status))
        self.frame.settle(self.position, completed=status == "completed")

    def progress(self, done: int, total: int) -> None:
        """Only for a loop that the plan wrote, and not for one that sugar lowered to."""
        events = self.frame.execution.machine.events
        if events is not None and self.frame.execution.ir.origins.get(self.node.id) in STEP_LOOPS:
            events.append(LoopAdvanced(self.step_id or self.id, done, total))

    def fail(self, failure: Failed) -> None:
        self.pass_on([Failure(self.fault(failure.code, str(failure)), failure.grade, self.order)])

    def fail_with(self, error: EvaluationError) -> None:
        self.fail(Failed(error.code, str(error), "harmless"))

    def pass_on(self, failures: list[Failure]) -> None:
        """Fail because of what happened inside this node."""
        self.frame.failures += failures
        self.end("failed")

    def warn(self, code: str, message: str) -> None:
        self.frame.execution.warnings.append(Failure(self.fault(code, message), "harmless", self.order))

    def fault(self, code: str, message: str) -> Fault:
        ir = self.frame.execution.ir
        chain = self._chain()
        places = (ir.places.get(link.node.id) for link in reversed(chain))
        line, column = next(filter(None, places), (None, None))
        top = chain[0].node
        step = top.label if top.label is not None and ir.steps.get(top.label) == top.id else None
        return Fault(code, message, step, self.path, line, column)

    @property
    def order(self) -> tuple[int, ...]:
        return tuple(number for link in self._chain() for number in (link.frame.index or 0, link.position))

    @property
    def path(self) -> str | None:
        """The steps that lead here, with the index of each loop between them."""
        path, index = "", None
        for link in self._chain():
            index = index if link.frame.index is None else link.frame.index
            if link.node.label is not None:
                path += ("" if index is None else f"[{index}]") + ("." if path else "") + link.node.label
                index = None
        return path or None

    def _chain(self) -> list["Activation"]:
        """From the top-level node down to this one."""
        chain = [self]
        while owner := chain[-1].frame.owner:
            chain.append(owner)
        return chain[::-1]
