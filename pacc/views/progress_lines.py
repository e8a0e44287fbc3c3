"""The lines that a run leaves behind. However large it is, they are few: past a cap, it is summed up now and then."""

import time
from collections import Counter
from itertools import islice
from typing import NamedTuple

from pacc.views.progress import Progress
from pacc.views.wording import counted, duration, one_line
from pacc_runtime import events
from pacc_runtime.values import Json

_MOST_LINES = {"completed": 50, "failed": 20, "blocked": 20, "retrying": 20, "waiting": 20, "verdict": 20}
_COLORS = {"failed": "red", "retrying": "yellow", "waiting": "yellow"}
_SECONDS_BETWEEN_SUMMARIES = 15.0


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
        """Ask before the event is applied to the progress."""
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
                return Line(
                    f"Plan version {event.version}: {counted(len(event.plan['steps']), 'step')}", "cyan"
                )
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
