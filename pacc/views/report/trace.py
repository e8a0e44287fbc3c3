"""What a replay tells of a run besides its calls: how each step ended, and which outcome set off each call."""

import re
from collections import Counter, defaultdict
from collections.abc import Container

import attrs

from pacc.running.header import Header
from pacc_runtime.drivers.replay import recorded_calls
from pacc_runtime.events import Event, StepEnded, StepStarted
from pacc_runtime.journal.entries import History

_LOOP_INDICES = re.compile(r"(@\d+)+$")


@attrs.frozen
class Trace:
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


def trace_of(header: Header, history: History) -> Trace:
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
    return Trace(causes, dict(endings), steps)
