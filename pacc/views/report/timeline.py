"""When each call ran, and the critical path: the chain of calls that the run's end had to wait for.

A journal does not store which outcome set off each call, or how each step ended, so `trace_of` replays the run.
A run can stand still for days, waiting for a person, an event or a resume. Such pauses are cut out of the time axis.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence

import attrs

from pacc.engine.header import Header
from pacc.engine.runs import CallRecord
from pacc_runtime.drivers.replay import recorded_calls
from pacc_runtime.events import Event, StepEnded, StepStarted
from pacc_runtime.journal.entries import History

# In seconds. A shorter pause is never cut, and a longer one only if it outlasts all the run's calls.
_SHORTEST_PAUSE = 2.0

_LOOP_INDICES = re.compile(r"(@\d+)+$")


@attrs.frozen
class Timeline:
    # By call: its start and end on the axis, in seconds.
    spans: dict[str, tuple[float, float]]
    # The place of each pause on the axis, and how long it was.
    pauses: list[tuple[float, float]]
    critical: set[str]
    # From the first call's start to the last one's end, without the pauses.
    seconds: float


def timeline_of(
    calls: Sequence[CallRecord], causes: Mapping[str, str], queued: Container[str], began: float
) -> Timeline:
    """`queued` are the tools whose `concurrency` can make a call queue."""
    spans = _spans(calls, causes, began)
    origin = min((start for start, _ in spans.values()), default=began)
    pauses = _pauses([spans[call.id] for call in calls if not call.is_wait], spans, origin)
    starts, removed = [start for start, _ in pauses], [0.0]
    for start, end in pauses:
        removed.append(removed[-1] + end - start)

    def on_axis(moment: float) -> float:
        before = bisect_left(starts, moment)
        unreached = max(pauses[before - 1][1] - moment, 0.0) if before else 0.0
        return round(moment - origin - removed[before] + unreached, 6)

    placed = {call: (on_axis(start), on_axis(end)) for call, (start, end) in spans.items()}
    return Timeline(
        placed,
        [(on_axis(start), end - start) for start, end in pauses],
        _critical_path(calls, {**causes, **_queue_causes(calls, causes, spans, queued)}),
        max((end for _, end in placed.values()), default=0.0),
    )


def _spans(
    calls: Sequence[CallRecord], causes: Mapping[str, str], began: float
) -> dict[str, tuple[float, float]]:
    """A question, and a call that never ended, have no recorded start: they start where their cause ended."""
    spans: dict[str, tuple[float, float]] = {}
    for call in calls:
        _, issued = spans.get(causes.get(call.id, ""), (began, began))
        start = issued if call.started is None else call.started
        spans[call.id] = start, max(start, call.ended or start)
    return spans


def _pauses(
    busy: list[tuple[float, float]], spans: Mapping[str, tuple[float, float]], origin: float
) -> list[tuple[float, float]]:
    last = max((end for _, end in spans.values()), default=origin)
    gaps, reached = [], origin
    for start, end in sorted([*busy, (last, last)]):
        if start > reached:
            gaps.append((reached, start))
        reached = max(reached, end)
    working = last - origin - sum(end - start for start, end in gaps)
    return [(start, end) for start, end in gaps if end - start > max(_SHORTEST_PAUSE, working)]


def _queue_causes(
    calls: Sequence[CallRecord],
    causes: Mapping[str, str],
    spans: Mapping[str, tuple[float, float]],
    queued: Container[str],
) -> dict[str, str]:
    """For each call that queued, the call that made room for it."""
    waiting = [call for call in calls if call.kind == "tool" and call.name in queued and call.started]
    ends = sorted((call.name, spans[call.id][1], call.id) for call in waiting)
    made_room = {}
    for call in waiting:
        if position := bisect_left(ends, (call.name, spans[call.id][0], "")):
            name, end, other = ends[position - 1]
            if name == call.name and end > spans.get(causes.get(call.id, ""), (0.0, 0.0))[1]:
                made_room[call.id] = other
    return made_room


def _critical_path(calls: Sequence[CallRecord], causes: Mapping[str, str]) -> set[str]:
    last = max(((call.ended, position) for position, call in enumerate(calls) if call.ended), default=None)
    path: set[str] = set()
    link = calls[last[1]].id if last else None
    # A clock that was set back could make two calls each other's cause.
    while link is not None and link not in path:
        path.add(link)
        link = causes.get(link)
    return path


@attrs.frozen
class RunTrace:
    # By call: the call whose outcome was the last thing that it waited for.
    causes: dict[str, str]
    # By step id without its loop indices: how often it ended in each way, or is `unfinished`.
    endings: dict[str, Counter[str]]
    steps: dict[str, StepStarted]

    def nearest(self, step_id: str | None, among: Container[str]) -> str | None:
        """The step itself, or the closest around it, whose id without loop indices is one of these."""
        while step_id is not None:
            if (bare := _LOOP_INDICES.sub("", step_id)) in among:
                return bare
            step_id = self.steps[step_id].parent if step_id in self.steps else None
        return None


def trace_of(header: Header, history: History) -> RunTrace:
    machine = header.machine()
    events: list[Event] = []
    machine.events = events
    calls = recorded_calls(machine, history)
    by_ending = {call.ended: call.command.id for call in calls}
    steps = {event.id: event for event in events if isinstance(event, StepStarted)}
    states = dict.fromkeys(steps, "unfinished")
    states |= {event.id: event.status for event in events if isinstance(event, StepEnded)}
    endings: dict[str, Counter[str]] = defaultdict(Counter)
    for step_id, state in states.items():
        endings[_LOOP_INDICES.sub("", step_id)][state] += 1
    causes = {call.command.id: by_ending[call.issued - 1] for call in calls if call.issued}
    return RunTrace(causes, dict(endings), steps)
