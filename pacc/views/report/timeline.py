"""When each call ran, and the critical path: the chain of calls that the run's end had to wait for.

A run can stand still for days, waiting for a person, an event or a resume. Such pauses are cut out of the time axis.
A call that a crash cut off gets its outcome only at the resume. It has no known length, and the gap is a pause.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence

import attrs

from pacc.engine.runs import CallRecord

# In seconds. While a process has the run, a gap is a pause only if it outlasts this, and all the run's calls.
_SHORTEST_PAUSE = 2.0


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
    calls: Sequence[CallRecord],
    causes: Mapping[str, str],
    limits: Mapping[str, int],
    began: float,
    resumes: Sequence[float] = (),
) -> Timeline:
    """`limits` has each `concurrency` by its tool, and `resumes` the times at which a process took the run on."""
    spans = _spans(calls, causes, began)
    origin = min((start for start, _ in spans.values()), default=began)
    # On Temporal, only a call that was cut off tells that a worker died.
    restarts = sorted([*resumes, *(call.ended for call in calls if call.is_cut_off and call.ended)])
    pauses = _pauses([spans[call.id] for call in calls if not call.is_wait], spans, origin, restarts)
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
        _critical_path(calls, {**causes, **_queue_causes(calls, causes, spans, limits)}),
        max((end for _, end in placed.values()), default=0.0),
    )


def _spans(
    calls: Sequence[CallRecord], causes: Mapping[str, str], began: float
) -> dict[str, tuple[float, float]]:
    """Without a recorded start, a call starts where its cause ended. Unless it is a wait, it has no length then."""
    spans: dict[str, tuple[float, float]] = {}
    ends: dict[str, float] = {}
    for call in calls:
        start = ends.get(causes.get(call.id, ""), began) if call.started is None else call.started
        ends[call.id] = max(start, call.ended or start)
        spans[call.id] = start, ends[call.id] if call.is_wait or call.started is not None else start
    return spans


def _pauses(
    busy: list[tuple[float, float]],
    spans: Mapping[str, tuple[float, float]],
    origin: float,
    restarts: list[float],
) -> list[tuple[float, float]]:
    last = max((end for _, end in spans.values()), default=origin)
    gaps, reached = [], origin
    for start, end in sorted([*busy, (last, last)]):
        if start > reached:
            gaps.append((reached, start))
        reached = max(reached, end)
    working = last - origin - sum(end - start for start, end in gaps)
    return [
        (start, end)
        for start, end in gaps
        if end - start > max(_SHORTEST_PAUSE, working)
        or bisect_right(restarts, start) < bisect_right(restarts, end)
    ]


def _queue_causes(
    calls: Sequence[CallRecord],
    causes: Mapping[str, str],
    spans: Mapping[str, tuple[float, float]],
    limits: Mapping[str, int],
) -> dict[str, str]:
    """For each call that queued, the call that made room for it."""
    waiting = [call for call in calls if call.kind == "tool" and call.name in limits and call.started]
    ends = sorted((call.name, spans[call.id][1], call.id) for call in waiting)
    starts = sorted((call.name, spans[call.id][0]) for call in waiting)
    made_room = {}
    for call in waiting:
        if position := bisect_left(ends, (call.name, spans[call.id][0], "")):
            name, end, other = ends[position - 1]
            # Both lists have as many calls of the tools that sort earlier.
            in_flight = bisect_right(starts, (name, end)) - (position - 1)
            was_full = name == call.name and in_flight >= limits[name or ""]
            if was_full and end > spans.get(causes.get(call.id, ""), (0.0, 0.0))[1]:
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
