"""Rejects waits that can be open at once for one name, since timing would choose which of them gets an event.

Waits order as writes, so only `after` and `concurrency` can put two side by side. Names count as the same if they are
written the same and read the same values. What is inside a plan that serves as a tool is not seen.
"""

from functools import reduce
from operator import or_
from typing import TypeAlias

from pacc.checker import checked
from pacc.checker.checked import CheckedBlock, CheckedStep
from pacc.diagnostics import Report
from pacc.lowering.order import order_block
from pacc_runtime.ir.nodes import item_source
from pacc_runtime.ir.operands import Operand, reads

# For each name that is waited for, its operand and one step that waits for it.
_Waits: TypeAlias = dict[str, tuple[Operand, CheckedStep]]


def check_waits(block: CheckedBlock, report: Report) -> _Waits:
    waits: _Waits = {}
    holders: dict[str, CheckedStep] = {}
    # Two steps of this block, and the two waits in them.
    pairs: list[tuple[CheckedStep, CheckedStep, CheckedStep, CheckedStep]] = []
    for position in block.order if block.effect == "write" else ():
        step = block.steps[position]
        for name, (event, wait) in _waits_in(step, report).items():
            if step.freed and name in waits:
                pairs.append((holders[name], step, waits[name][1], wait))
            waits[name], holders[name] = (event, wait), step
    if pairs:
        bits = {first.node_id: 1 << index for index, (first, *_) in enumerate(pairs)}
        followed = _followed(block, bits)
        for first, second, rival, wait in pairs:
            if not followed[second.node_id] & bits[first.node_id]:
                advice = f"Put `{first.id}` in the `after` of `{second.id}`, or use two names."
                _reject(wait, f"`{rival.id}` and `{wait.id}` can wait for this event at once", advice, report)
    return waits


def _waits_in(step: CheckedStep, report: Report) -> _Waits:
    match form := step.form:
        case checked.Wait(event):
            return {repr(event): (event, step)}
        case checked.Branch():
            return check_waits(form.then, report) | check_waits(form.otherwise, report)
        case checked.Rounds() | checked.Group():
            return check_waits(form.body, report)
        case checked.Each():
            waits = check_waits(form.body, report)
            own = (item_source(step.form_id), f"{step.node_id}/")
            for event, wait in waits.values() if min(form.concurrency, form.limit) > 1 else ():
                if not any(read.source.startswith(own) for read in reads(event)):
                    advice = "Put the item in the event's name, with a template, or remove `concurrency`."
                    _reject(
                        wait, f"Several items of `{step.id}` can wait for this event at once", advice, report
                    )
            return waits
    return {}


def _followed(block: CheckedBlock, bits: dict[str, int]) -> dict[str, int]:
    """For each node: the bits of itself and of all that it waits for, directly or not."""
    ordering = order_block(block)
    followed: dict[str, int] = {}
    for position in block.order:
        nodes = [(join.id, join.after)] if (join := ordering.joins.get(position)) else []
        for node_id, after in (*nodes, (block.steps[position].node_id, ordering.after[position])):
            # A cycle has been reported, and leaves an awaited step without an entry.
            followed[node_id] = reduce(or_, (followed.get(each, 0) for each in after), bits.get(node_id, 0))
    return followed


def _reject(wait: CheckedStep, fault: str, advice: str, report: Report) -> None:
    report.step = wait.id
    report.error(
        "rival-waits", f"{fault}, so timing would choose which gets it. {advice}", wait.at.child("wait")
    )
