"""Where a live run stands, kept from its events. Only what is under way is held, and each event costs the same.

A resumed run has steps whose start was never seen, so any event may be the first word of its step.
"""

import time

import attrs

from pacc_runtime import events
from pacc_runtime.result import Waiting


@attrs.define(eq=False)
class ActiveStep:
    path: str
    parent: "ActiveStep | None"
    started: float
    inside: dict[str, "ActiveStep"] = attrs.Factory(dict)
    calls: dict[str, events.CallStarted] = attrs.Factory(dict)
    loop: events.LoopAdvanced | None = None
    # Of its last call, which may be about to be tried again.
    error: str | None = None


class Progress:
    def __init__(self) -> None:
        self.started = time.monotonic()
        # It holds the top-level steps, and the calls that an agent makes between them.
        self.root = ActiveStep("", None, self.started)
        self.waiting: dict[str, Waiting] = {}
        self.version: int | None = None
        # Of top-level steps.
        self.ended = {"completed": 0, "failed": 0, "blocked": 0}
        self.calls = {"tool": 0, "model": 0, "guardrail": 0}
        self.retries = self.tokens = 0
        self._steps: dict[str | None, ActiveStep] = {None: self.root}

    def apply(self, event: events.Event) -> None:
        match event:
            case events.StepStarted():
                self._add(event.id, event.path, self.step(event.parent))
            case events.StepEnded():
                if (step := self._steps.pop(event.id, None)) and step.parent:
                    del step.parent.inside[event.id]
                if event.parent is None:
                    self.ended[event.status] += 1
            case events.CallStarted():
                self.step(event.step).calls[event.id] = event
                self.retries += event.attempt > 1
                if self.waiting:
                    self.waiting.pop(f"{event.id}:approval", None)
                    self.waiting.pop(f"{event.id}:repeat", None)
            case events.CallEnded():
                step = self.step(event.step)
                step.calls.pop(event.id, None)
                step.error = event.error
                self.calls[event.kind] += 1
                self.tokens += event.tokens
            case events.LoopAdvanced():
                self.step(event.id).loop = event
            case events.CallWaiting():
                self.waiting[event.waiting.call] = event.waiting
            case events.PlanAdopted():
                self.version = event.version

    def step(self, step_id: str | None) -> ActiveStep:
        if step_id is None or step_id in self._steps:
            return self._steps[step_id]
        return self._add(step_id, step_id, self.root)

    def _add(self, step_id: str, path: str, parent: ActiveStep) -> ActiveStep:
        step = self._steps[step_id] = parent.inside[step_id] = ActiveStep(path, parent, time.monotonic())
        return step
