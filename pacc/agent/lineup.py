"""An execution whose calls can wait until all that is written above them has ended.

Steps that run side by side ask in no fixed order. Where the record of effects has one answer for the first to ask and
another for the second, they line up. "Above" is written order with what a step waits for moved ahead of it, so no
call waits for one that waits for it.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, TypeAlias

import attrs

from pacc_runtime.errors import EvaluationError
from pacc_runtime.ir.nodes import Block, Ir, Join
from pacc_runtime.machine.calls import ToolCall
from pacc_runtime.machine.execution import Embedding, Execution
from pacc_runtime.machine.frames import Activation, Frame
from pacc_runtime.machine.machine import Activity, Machine
from pacc_runtime.values import Json

Order: TypeAlias = tuple[int, ...]
_Resume: TypeAlias = Callable[[Any], None]


@attrs.frozen
class Place(Activity):
    """Where a call stands in line. A routine yields it to wait for all that is above."""

    order: Order
    _join: Callable[[_Resume], None]

    def begin(self, machine: Machine, resume: _Resume) -> None:
        self._join(resume)


@attrs.define
class _Progress:
    """Of a frame. The nodes of its first `passed` ranks have ended, or will never begin."""

    positions: list[int]
    ranks: dict[int, int]
    passed: int = 0
    ended: set[int] = attrs.Factory(set)
    blocked: set[int] = attrs.Factory(set)


class LinedUp(Execution):
    def __init__(self, ir: Ir, inputs: dict[str, Json], embedding: Embedding) -> None:
        super().__init__(ir, inputs, embedding)
        self._rankings: dict[int, tuple[list[int], dict[int, int]]] = {}
        # The frames that have not ended, by the node that they belong to, oldest first.
        self._open: defaultdict[Activation | None, dict[Frame, _Progress]] = defaultdict(dict)
        self._line: list[tuple[Order, int, Activation, _Resume]] = []
        self._arrivals = count()

    def place_of(self, call: ToolCall) -> Place:
        site = call.site
        assert isinstance(site, Activation)
        ranks = [
            (link.frame.index or 0, self._ranking(link.frame.block)[1][link.position])
            for link in _outwards(site)
        ]
        # The actions come after the steps.
        order = (len(self._frames), *(number for pair in reversed(ranks) for number in pair))

        def join(resume: _Resume) -> None:
            heapq.heappush(self._line, (order, next(self._arrivals), site, resume))
            self._release()

        return Place(order, join)

    def begin(self, activation: Activation) -> None:
        frame = activation.frame
        if frame not in self._open[frame.owner]:
            self._open[frame.owner][frame] = _Progress(*self._ranking(frame.block))
        watched = _Watched(frame, activation.position, activation.node, self._note_end)
        try:
            super().begin(watched)
        except EvaluationError as error:
            watched.fail_with(error)

    def _note_end(self, activation: Activation) -> None:
        frame, siblings = activation.frame, self._open[activation.frame.owner]
        progress = siblings[frame]
        progress.ended.add(activation.position)
        while progress.passed < len(progress.positions):
            position = progress.positions[progress.passed]
            node = frame.block.nodes[position]
            never_begins = position in progress.blocked and not (type(node) is Join and node.mode == "settle")
            if not (position in progress.ended or never_begins):
                break
            if node.id not in frame.values:
                progress.blocked.update(frame.block.edges.successors[position])
            progress.passed += 1
        else:
            del siblings[frame]
        self._open.pop(activation, None)
        self._release()

    def _release(self) -> None:
        while self._line and all(map(self._is_next, _outwards(self._line[0][2]))):
            heapq.heappop(self._line)[3](None)

    def _is_next(self, link: Activation) -> bool:
        frame, progress = next(iter(self._open[link.frame.owner].items()))
        return frame is link.frame and progress.passed == progress.ranks[link.position]

    def _ranking(self, block: Block) -> tuple[list[int], dict[int, int]]:
        if id(block) not in self._rankings:
            positions = _in_line(block)
            self._rankings[id(block)] = positions, {position: rank for rank, position in enumerate(positions)}
        return self._rankings[id(block)]


@attrs.define(eq=False)
class _Watched(Activation):
    _on_end: Callable[[Activation], None]

    def end(self, status: Any) -> None:
        super().end(status)
        self._on_end(self)


def _outwards(activation: Activation | None) -> Iterator[Activation]:
    while activation is not None:
        yield activation
        activation = activation.frame.owner


def _in_line(block: Block) -> list[int]:
    """Its positions as written, with what each node waits for moved ahead of it."""
    positions = {node.id: position for position, node in enumerate(block.nodes)}
    placed: dict[int, None] = {}
    unplaced = list(reversed(positions.values()))
    while unplaced:
        awaited = (positions[name] for name in block.nodes[unplaced[-1]].after)
        if ahead := [position for position in awaited if position not in placed]:
            unplaced += sorted(ahead, reverse=True)
        else:
            placed.setdefault(unplaced.pop())
    return list(placed)
