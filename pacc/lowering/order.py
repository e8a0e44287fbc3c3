"""The rules of order in spec/language.md, as `after` edges of linear size.

Waiting for a step is waiting for all that it waits for, since a failure blocks whatever follows it. So "every earlier
step" is the last step that waited for them all, plus the steps since; and the last guard stands for those above it.
"""

import attrs

from pacc.checker.checked import CheckedBlock, Task
from pacc_runtime.ir.nodes import Join


@attrs.frozen
class Ordering:
    # By position: what each step waits for, and the JOIN that is first needed by it.
    after: dict[int, tuple[str, ...]]
    joins: dict[int, Join]
    # Waiting for these is waiting for the whole block.
    ends: tuple[str, ...]


def order_block(block: CheckedBlock) -> Ordering:
    steps, guard_above = block.steps, _guards_above(block)
    after: dict[int, tuple[str, ...]] = {}
    joins: dict[int, Join] = {}
    earlier: list[str] = []
    earlier_writes: list[str] = []
    for position in block.order:
        step = steps[position]
        awaited = [*(steps[need].node_id for need in step.needs), *guard_above[position]]
        if not step.freed and (step.effect == "write" or isinstance(step.form, Task)):
            awaited += earlier
            earlier = []
            if step.effect == "write":
                earlier_writes = []
        elif not step.freed and step.effect == "read":
            if len(earlier_writes) > 1:
                # Many reads after many writes would otherwise need an edge for each pair.
                joins[position] = Join(id=f"{step.node_id}.writes", after=tuple(earlier_writes))
                earlier_writes = [joins[position].id]
            awaited += earlier_writes
        after[position] = tuple(dict.fromkeys(awaited))
        earlier.append(step.node_id)
        if step.effect == "write":
            earlier_writes.append(step.node_id)
    return Ordering(after, joins, tuple(earlier))


def _guards_above(block: CheckedBlock) -> list[tuple[str, ...]]:
    nearest = []
    guard: tuple[str, ...] = ()
    for step in block.steps:
        nearest.append(guard)
        if step.guards:
            guard = (step.node_id,)
    return nearest
