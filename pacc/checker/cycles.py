"""Puts a block's steps in the order that defines its meaning, and reports what makes that impossible."""

from pacc.checker.names import DeclaredBlock, DeclaredStep
from pacc.diagnostics import Report

_MAX_SHOWN = 20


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
