"""What a journal does not store, and a replay tells: which outcome set off each call, and how each step ended."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import attrs

from pacc.engine.runs import RunRecord
from pacc_runtime.drivers.replay import recorded_calls
from pacc_runtime.events import Event, StepEnded, StepStarted
from pacc_runtime.result import Fault

_LOOP_INDICES = re.compile(r"(@\d+)+$")


@attrs.frozen
class RunTrace:
    # By call: the call whose outcome was the last thing that it waited for.
    causes: dict[str, str]
    # By step id without its loop indices: how often it ended in each way, is `unfinished`, or was `abandoned`.
    endings: dict[str, Counter[str]]
    steps: dict[str, StepStarted]
    # By step: why it failed, also where a `try` caught that, or an agent planned again.
    errors: dict[str, Fault]

    def around(self, step_id: str | None) -> Iterator[str]:
        """The ids, without loop indices, of a step and of those around it, from the inside out."""
        while step_id is not None:
            yield _LOOP_INDICES.sub("", step_id)
            step_id = self.steps[step_id].parent if step_id in self.steps else None

    def path(self, step_id: str | None) -> str | None:
        """From the run's own plan down, also where the step is inside a plan that serves as a tool."""
        step = self.steps.get(step_id or "")
        if step is None:
            return None
        path = step.path
        while step.parent is not None and (outer := self.steps.get(step.parent)):
            if not step.path.startswith((f"{outer.path}.", f"{outer.path}[")):
                path = f"{outer.path}.{path}"
            step = outer
        return path


def trace_of(record: RunRecord) -> RunTrace:
    machine = record.header.machine()
    events: list[Event] = []
    machine.events = events
    calls = recorded_calls(machine, record.history)
    by_ending = {call.ended: call.command.id for call in calls}
    causes = {call.command.id: by_ending[call.issued - 1] for call in calls if call.issued}
    steps = {event.id: event for event in events if isinstance(event, StepStarted)}
    ended = [event for event in events if isinstance(event, StepEnded)]
    is_over = record.is_cancelling or record.summary.status in ("cancelled", "failed")
    states = dict.fromkeys(steps, "abandoned" if is_over else "unfinished")
    states |= {event.id: event.status for event in ended}
    endings: dict[str, Counter[str]] = defaultdict(Counter)
    for step_id, state in states.items():
        endings[_LOOP_INDICES.sub("", step_id)][state] += 1
    return RunTrace(causes, dict(endings), steps, {event.id: event.error for event in ended if event.error})
