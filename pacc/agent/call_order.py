"""Lets a call wait until every node before it has ended, or is blocked.

Steps that run side by side reach their calls in no fixed order. Where the write ledger has one answer for the first to
ask and another for the second, a call waits here, so that timing does not choose. "Before" is written order, with what
a node waits for moved ahead of it, so no call waits for one that waits for it.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple, TypeAlias

import attrs

from pacc_runtime.ir.nodes import Block
from pacc_runtime.machine.calls import ToolCall
from pacc_runtime.machine.frames import Activation, Frame
from pacc_runtime.machine.machine import Activity, Machine

Order: TypeAlias = tuple[int, ...]
_Resume: TypeAlias = Callable[[Any], None]


@attrs.frozen
class CallPosition(Activity):
    """Where a call stands in the order. A routine yields it to wait for all that is before."""

    order: Order
    _wait: Callable[[_Resume], None]

    def begin(self, machine: Machine, resume: _Resume) -> None:
        self._wait(resume)

    def without_waiting(self) -> "CallPosition":
        """For a call of an undo. It runs after its place in the order has passed, so its turn would never come."""
        return CallPosition(self.order, lambda resume: resume(None))


class _Waiter(NamedTuple):
    order: Order
    # Breaks ties: the calls inside one nested plan all have the position of that plan's call.
    arrival: int
    site: Activation
    resume: _Resume


@attrs.define
class _Progress:
    """How far a frame has come: its first `passed` nodes, by rank, have ended or are blocked."""

    passed: int = 0
    ended: set[int] = attrs.Factory(set)


class CallOrder:
    """The Watcher of one execution."""

    def __init__(self) -> None:
        self._rankings: dict[int, tuple[list[int], dict[int, int]]] = {}
        # The frames with nodes still to run, by the node that they belong to, oldest first.
        self._open: defaultdict[Activation | None, dict[Frame, _Progress]] = defaultdict(dict)
        self._top_frames = 0
        self._waiters: list[_Waiter] = []
        self._arrivals = count()

    def position_of(self, call: ToolCall) -> CallPosition:
        site = call.site
        assert isinstance(site, Activation)
        # The actions have a top-level frame of their own, which comes after that of the steps.
        order: Order = (self._top_frames,)
        for link in site.chain():
            order += link.frame.index or 0, self._rank(link)

        def wait(resume: _Resume) -> None:
            heapq.heappush(self._waiters, _Waiter(order, next(self._arrivals), site, resume))
            self._release()

        return CallPosition(order, wait)

    def frame_started(self, frame: Frame) -> None:
        self._top_frames += frame.owner is None
        if frame.block.nodes:
            self._open[frame.owner][frame] = _Progress()

    def node_ended(self, activation: Activation) -> None:
        frame, siblings = activation.frame, self._open[activation.frame.owner]
        if (progress := siblings.get(frame)) is None:
            # Only blocked nodes were left.
            return
        progress.ended.add(activation.position)
        positions, _ = self._ranking(frame.block)
        while progress.passed < len(positions):
            position = positions[progress.passed]
            if not (position in progress.ended or frame.is_blocked(position)):
                break
            progress.passed += 1
        else:
            del siblings[frame]
        self._open.pop(activation, None)
        self._release()

    def _release(self) -> None:
        while self._waiters and all(map(self._is_next, self._waiters[0].site.chain())):
            heapq.heappop(self._waiters).resume(None)

    def _is_next(self, link: Activation) -> bool:
        oldest, progress = next(iter(self._open[link.frame.owner].items()))
        return oldest is link.frame and progress.passed == self._rank(link)

    def _rank(self, activation: Activation) -> int:
        _, ranks = self._ranking(activation.frame.block)
        return ranks[activation.position]

    def _ranking(self, block: Block) -> tuple[list[int], dict[int, int]]:
        """The position at each rank, and the rank of each position."""
        if id(block) not in self._rankings:
            positions = _topological_order(block)
            self._rankings[id(block)] = positions, {position: rank for rank, position in enumerate(positions)}
        return self._rankings[id(block)]


def _topological_order(block: Block) -> list[int]:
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
