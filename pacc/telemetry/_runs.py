"""Keeps an observer's state for each run. An event's `run_id` is not enough, since runs in two journals can share it.

A run reports from its caller's task and from that task's children. So a context variable that is set when it starts is
seen by all of its events, and by no other run's. A run that a tool awaits hides the outer run until it ends.
"""

from contextvars import ContextVar
from typing import Any, Generic, NamedTuple, TypeVar

from pacc_runtime.events import PlanAdopted, VerdictGiven

State = TypeVar("State")


class _Open(NamedTuple):
    owner: object
    run_id: str
    state: Any


_OPEN: ContextVar[tuple[_Open, ...]] = ContextVar("pacc.telemetry", default=())


class Runs(Generic[State]):
    """One observer's state for each run."""

    def __init__(self) -> None:
        # For a run that starts in a task of its own and ends outside it, as one on Temporal does.
        self._by_id: dict[str | None, _Open] = {}

    def begin(self, run_id: str, state: State) -> None:
        self._by_id[run_id] = entry = _Open(self, run_id, state)
        _OPEN.set((*_OPEN.get(), entry))

    def current(self) -> State | None:
        return next((entry.state for entry in reversed(_OPEN.get()) if entry.owner is self), None)

    def end(self, run_id: str | None) -> State | None:
        # The context comes first, since runs in different journals can share an id.
        here = [entry for entry in _OPEN.get() if entry.owner is self and entry.run_id == run_id]
        named = self._by_id.pop(run_id, None)
        ended = here[-1] if here else named
        _OPEN.set(tuple(entry for entry in _OPEN.get() if entry is not ended))
        return ended.state if ended else None


def plan_size(event: PlanAdopted) -> int:
    return len(event.plan.get("steps") or ())


def judgement(event: VerdictGiven) -> tuple[float | None, bool]:
    """The score, and whether the verdict is `is_valid`."""
    score = event.verdict.get("score")
    return float(score) if type(score) in (int, float) else None, event.verdict.get("is_valid") is True
