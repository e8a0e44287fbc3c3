"""A frame schedules one run of one block, and an activation is one run of one of its nodes.

| Rule                                                | Reason                                                  |
|-----------------------------------------------------|---------------------------------------------------------|
| A node is looked at once all that it awaits ended.  | Whether it runs cannot depend on which ended first.     |
| It is blocked if one of them has no value.          | A failure stops what depends on it, and nothing else.   |
| A frame ends only when all of its nodes have.       | Stopping at a failure would let timing choose what ran. |
| An id is the node's id and the loop indices.        | A replay finds a call's outcome by its id.              |
| Failures are reported in written order.             | The order in which they happen depends on timing.       |
| Nodes begin, and frames end, through the agenda.    | The call stack does not grow with the plan.             |

A journal stores the number of advances at which a run expired, so the tasks on the agenda and their order are fixed.
"""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol

import attrs

from pacc_runtime.errors import EvaluationError
from pacc_runtime.ir.nodes import Block, Grade, Ir, Join, Node
from pacc_runtime.ir.origins import STEP_LOOPS
from pacc_runtime.machine.commands import Cause, Failed
from pacc_runtime.machine.evaluation import Sizes
from pacc_runtime.machine.machine import Machine
from pacc_runtime.machine.notes import Notes
from pacc_runtime.result import Fault
from pacc_runtime.values import Json


@attrs.frozen
class NodeFailure:
    fault: Fault
    grade: Grade
    order: tuple[int, ...]
    causes: Sequence[Cause] = ()


def in_written_order(failures: list[NodeFailure]) -> list[NodeFailure]:
    return sorted(failures, key=lambda failure: failure.order)


class Watcher(Protocol):
    """Follows an execution from inside the machine. Unlike an event's observer, it is told at once, and on replay."""

    def frame_started(self, frame: "Frame") -> None: ...

    def node_ended(self, activation: "Activation") -> None: ...


class SharedState(Protocol):
    """What the frames of one Execution need of it."""

    machine: Machine
    ir: Ir
    prefix: str
    parent_id: str | None
    site: object
    sizes: Sizes
    open_items: int
    warnings: list[NodeFailure]
    watcher: Watcher | None

    def begin(self, activation: "Activation") -> None: ...


class Frame:
    __slots__ = (
        "_latest",
        "_nodes",
        "_on_end",
        "_open",
        "_successors",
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
        execution: SharedState,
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
        self.failures: list[NodeFailure] = []
        self._on_end = on_end
        # For each node, how many of those that it awaits have not ended.
        edges = block.edges
        self._waits = edges.waits.copy()
        self._nodes, self._successors = block.nodes, edges.successors
        self._open = len(self._nodes)
        # The node that began last.
        self._latest: Node

    def start(self) -> None:
        if self.execution.watcher is not None:
            self.execution.watcher.frame_started(self)
        agenda = self.execution.machine.agenda
        for position in self.block.edges.roots:
            agenda.append((self._begin, position))
        if not self._open:
            agenda.append((self._on_end, self))

    @property
    def notes(self) -> Notes:
        return self.execution.machine.notes

    @property
    def site(self) -> str:
        """A frame's operands are evaluated as one of its nodes begins, or by its owner once all have ended."""
        node_id = self._latest.id if self._open else f"{self.owner.node.id if self.owner else ''}:end"
        return self.execution.prefix + node_id + self.suffix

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
        return not self._waits[position] and not self.is_blocked(position)

    def is_blocked(self, position: int) -> bool:
        """Whether a node will never begin. Ask only once each node that it awaits has ended, or is blocked."""
        node = self.block.nodes[position]
        if type(node) is Join and node.mode == "settle":
            return False
        return not all(awaited in self.values for awaited in node.after)

    def settle(self, position: int) -> None:
        """A node has ended: begin those that waited only for it, and end the frame if it was the last."""
        agenda, waits = self.execution.machine.agenda, self._waits
        for successor in self._successors[position]:
            waits[successor] -= 1
            if not waits[successor]:
                agenda.append((self._begin, successor))
        self._open -= 1
        if not self._open:
            agenda.append((self._on_end, self))

    def _begin(self, position: int) -> None:
        node = self._latest = self._nodes[position]
        activation = Activation(self, position, node)
        # Without a failure nothing is blocked, which spares most nodes the check.
        if self.failures and self.is_blocked(position):
            activation.end("blocked")
            return
        machine = self.execution.machine
        if (events := machine.events) is not None and node.label is not None and not machine.cancellation:
            from pacc_runtime.events import StepStarted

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

    def end(
        self, status: Literal["completed", "failed", "blocked"], failures: Sequence[NodeFailure] = ()
    ) -> None:
        execution = self.frame.execution
        events = execution.machine.events
        # The steps of a cancelled run fail only so that they end.
        if (
            events is not None
            and self.node.label is not None
            and (status == "completed" or not execution.machine.cancellation)
        ):
            from pacc_runtime.events import StepEnded

            path = self.path or ""
            error = next((failure.fault for failure in failures if failure.fault.path == path), None)
            events.append(StepEnded(self.id, path, self.parent_id, status, error=error))
        self.frame.settle(self.position)
        if execution.watcher is not None:
            execution.watcher.node_ended(self)

    def progress(self, done: int, total: int) -> None:
        """Only for a loop that the plan wrote, and not for one that sugar lowered to."""
        events = self.frame.execution.machine.events
        if events is not None and self.frame.execution.ir.origins.get(self.node.id) in STEP_LOOPS:
            from pacc_runtime.events import LoopAdvanced

            events.append(LoopAdvanced(self.step_id or self.id, done, total))

    def fail(self, failure: Failed) -> None:
        causes = failure.causes or [Cause(failure.code, self.id)]
        self.pass_on([NodeFailure(self.fault(failure.code, str(failure)), failure.grade, self.order, causes)])

    def fail_with(self, error: EvaluationError) -> None:
        self.fail(Failed(error.code, str(error), "harmless"))

    def pass_on(self, failures: list[NodeFailure]) -> None:
        """Fail because of what happened inside this node."""
        self.frame.failures += failures
        self.end("failed", failures)

    def warn(self, code: str, message: str) -> None:
        self.frame.execution.warnings.append(NodeFailure(self.fault(code, message), "harmless", self.order))

    def fault(self, code: str, message: str) -> Fault:
        ir = self.frame.execution.ir
        chain = self.chain()
        places = (ir.places.get(link.node.id) for link in reversed(chain))
        line, column = next(filter(None, places), (None, None))
        top = chain[0].node
        step = top.label if top.label is not None and ir.steps.get(top.label) == top.id else None
        return Fault(code, message, step, self.path, line, column)

    @property
    def order(self) -> tuple[int, ...]:
        """A key that sorts activations into written order."""
        return tuple(number for link in self.chain() for number in (link.frame.index or 0, link.position))

    @property
    def path(self) -> str | None:
        """The steps that lead here, with the index of each loop between them."""
        path, index = "", None
        for link in self.chain():
            index = index if link.frame.index is None else link.frame.index
            if link.node.label is not None:
                path += ("" if index is None else f"[{index}]") + ("." if path else "") + link.node.label
                index = None
        return path or None

    def outermost(self) -> "Activation":
        """Itself, or in a plan that serves as a tool, the call in the run's own plan."""
        return self.calls_down_to_it()[0]

    def calls_down_to_it(self) -> list["Activation"]:
        """The calls of plans that lead here from the run's own plan, and then itself."""
        site = self.frame.execution.site
        return [*site.calls_down_to_it(), self] if isinstance(site, Activation) else [self]

    def chain(self) -> list["Activation"]:
        """From the top-level node down to this one."""
        chain = [self]
        while owner := chain[-1].frame.owner:
            chain.append(owner)
        return chain[::-1]
