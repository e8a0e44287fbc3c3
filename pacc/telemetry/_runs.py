"""Tells which run an event belongs to, since only the first and the last name it.

A run reports from its caller's task and from tasks that this starts, so what is put in the context at its start is
there for all its events and for no other run's. A run that a tool awaits hides the outer run until it ends.
"""

from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from pacc_runtime.events import PlanAdopted, VerdictGiven

State = TypeVar("State")

_OPEN: ContextVar[tuple[tuple[object, Any], ...]] = ContextVar("pacc.telemetry", default=())


class Runs(Generic[State]):
    """One observer's state for each run."""

    def begin(self, state: State) -> None:
        _OPEN.set((*_OPEN.get(), (self, state)))

    def current(self) -> State | None:
        return next((state for owner, state in reversed(_OPEN.get()) if owner is self), None)

    def end(self, state: State) -> None:
        _OPEN.set(tuple(entry for entry in _OPEN.get() if entry[0] is not self or entry[1] is not state))


def plan_size(event: PlanAdopted) -> int:
    return len(event.plan.get("steps") or ())


def judgement(event: VerdictGiven) -> tuple[float | None, bool]:
    """The score, and whether the verdict is `is_valid`."""
    score = event.verdict.get("score")
    return float(score) if type(score) in (int, float) else None, event.verdict.get("is_valid") is True
