"""A live run's progress: its state, kept from its events, and the lines that it prints.

Only what is under way is held, and each event costs the same. A resumed run has steps whose start was never seen, so
any event may be the first of its step. The lines are capped by kind, and a long silence is broken by a summary.
"""

import re
import time
from collections import Counter
from itertools import islice
from typing import NamedTuple, assert_never

import attrs

from pacc.analysis.phrases import counted, duration, one_line
from pacc_runtime import events
from pacc_runtime.decisions import APPROVABLE
from pacc_runtime.result import Waiting
from pacc_runtime.values import Json

_MOST_LINES = {"completed": 50, "failed": 20, "blocked": 20, "retrying": 20, "waiting": 20, "verdict": 20}
_COLORS = {"failed": "red", "retrying": "yellow", "waiting": "yellow"}
_SECONDS_BETWEEN_SUMMARIES = 15.0
# Without this, the id of a wait under `try` is that of its step.
_WRAPPED = re.compile(r"(\.\w+)+(?=(@\d+)*$)")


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
                self.waiting.pop(event.id, None)
                if event.parent is None:
                    self.ended[event.status] += 1
            case events.CallStarted():
                self.step(event.step).calls[event.id] = event
                self.retries += event.attempt > 1
                if self.waiting:
                    for reason in APPROVABLE:
                        self.waiting.pop(f"{event.id}:{reason}", None)
            case events.CallEnded():
                step = self.step(event.step)
                step.calls.pop(event.id, None)
                step.error = event.error
                self.calls[event.kind] += 1
                self.tokens += event.tokens
            case events.LoopAdvanced():
                self.step(event.id).loop = event
            case events.CallWaiting(waiting) if waiting.reason in ("event", "timer"):
                self.waiting[_WRAPPED.sub("", waiting.call)] = waiting
            case events.CallWaiting():
                self.waiting[event.waiting.call] = event.waiting
            case events.PlanAdopted():
                self.version = event.version
            case events.RunStarted() | events.RunEnded() | events.VerdictGiven() | events.TextDelta():
                pass
            case _:
                assert_never(event)

    def step(self, step_id: str | None) -> ActiveStep:
        if step_id is None or step_id in self._steps:
            return self._steps[step_id]
        return self._add(step_id, step_id, self.root)

    def _add(self, step_id: str, path: str, parent: ActiveStep) -> ActiveStep:
        step = self._steps[step_id] = parent.inside[step_id] = ActiveStep(path, parent, time.monotonic())
        return step


class Line(NamedTuple):
    text: str
    color: str | None = None


class ProgressLines:
    def __init__(self, progress: Progress, *, beside_frame: bool) -> None:
        """A live frame already shows the totals and what waits."""
        self._progress = progress
        self._beside_frame = beside_frame
        self._seen: Counter[str] = Counter()
        self._last_line_at = time.monotonic()

    def line_for(self, event: events.Event) -> Line | None:
        """Call this before `Progress.apply` sees the event."""
        line, now = self._own_line(event), time.monotonic()
        if line is None and not self._beside_frame and now - self._last_line_at > _SECONDS_BETWEEN_SUMMARIES:
            line = self._summary(now)
        if line is not None:
            self._last_line_at = now
        return line

    def _own_line(self, event: events.Event) -> Line | None:
        match event:
            case events.StepEnded(parent=None):
                return self._capped(event.status, event.path)
            case events.CallStarted(attempt=attempt) if attempt > 1:
                step = self._progress.step(event.step)
                reason = f", after: {step.error}" if step.error else ""
                return self._capped("retrying", f"{step.path} ({event.name}, attempt {attempt}){reason}")
            case events.CallWaiting(waiting) if not self._beside_frame:
                return self._capped("waiting", f"{waiting.call} ({waiting.tool}, {waiting.reason})")
            case events.RunStarted():
                return Line(f"{'Resuming' if event.resumed else 'Starting'} run {one_line(event.run_id)}")
            case events.PlanAdopted():
                steps = counted(len(event.plan["steps"]), "step")
                then = ", then the planner continues" if "continue" in event.plan else ""
                return Line(f"Plan version {event.version}: {steps}{then}", "cyan")
            case events.VerdictGiven(verdict=verdict) if not (verdict["step"] and verdict["passed"]):
                return self._capped("verdict", _verdict(verdict))
        return None

    def _capped(self, kind: str, text: str) -> Line | None:
        self._seen[kind] += 1
        if self._seen[kind] > _MOST_LINES[kind] + 1:
            return None
        shown = (
            one_line(text) if self._seen[kind] <= _MOST_LINES[kind] else "... and more, which are not listed"
        )
        return Line(f"  {kind:9}  {shown}", _COLORS.get(kind))

    def _summary(self, now: float) -> Line:
        progress = self._progress
        loops = (
            f"{one_line(step.path, 40)} {step.loop.done:,}/{step.loop.total:,}"
            for step in islice(progress.root.inside.values(), 3)
            if step.loop
        )
        return Line(
            f"  {'running':9}  {', '.join([duration(now - progress.started), *loops, *totals(progress)])}"
        )


def totals(progress: Progress) -> list[str]:
    ended, calls, retries = progress.ended, progress.calls, progress.retries
    facts = [
        (ended["completed"], f"{counted(ended['completed'], 'step')} done"),
        (ended["failed"], f"{ended['failed']:,} failed"),
        (calls["tool"], counted(calls["tool"], "tool call")),
        (retries, f"{retries:,} {'retry' if retries == 1 else 'retries'}"),
        (calls["model"], counted(calls["model"], "model call")),
        (progress.tokens, counted(progress.tokens, "token")),
    ]
    return [text for count, text in facts if count]


def _verdict(verdict: Json) -> str:
    subject = f"step {verdict['step']}" if verdict["step"] else f"the {verdict['subject']}"
    opinion = f"{subject} {'passed' if verdict['passed'] else 'failed'}, score {verdict['score']:g}"
    return ": ".join(filter(None, (opinion, "; ".join(verdict["issues"]))))
