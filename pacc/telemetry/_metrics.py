"""One run's metrics. No attribute holds a run's or a step's id, of which there is no end."""

import time

from opentelemetry.metrics import Histogram, Meter

from pacc.telemetry._runs import judgement, plan_size
from pacc.telemetry._spans import call_attributes
from pacc_runtime import events
from pacc_runtime.events import Event

# The SDK's own buckets suit milliseconds.
_SECONDS = (0.001, 0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
_STEPS = (1, 2, 3, 5, 10, 20, 50, 100, 1000)
_SCORES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)


class Instruments:
    def __init__(self, meter: Meter) -> None:
        def histogram(name: str, unit: str, description: str, buckets: tuple[float, ...]) -> Histogram:
            return meter.create_histogram(
                name, unit, description, explicit_bucket_boundaries_advisory=buckets
            )

        self.plan_size = histogram("pacc.plan.size", "{step}", "A plan's top-level steps.", _STEPS)
        self.score = histogram("pacc.verification.score", "1", "A verdict's score.", _SCORES)
        self.run_duration = histogram("pacc.run.duration", "s", "Until a run ends or waits.", _SECONDS)
        self.step_duration = histogram("pacc.step.duration", "s", "A step, at any depth.", _SECONDS)
        self.call_duration = histogram("pacc.call.duration", "s", "One attempt at a call.", _SECONDS)
        self.replans = meter.create_counter("pacc.replans", "{plan}", "Plans after an agent's first.")
        self.step_failures = meter.create_counter("pacc.step.failures", "{step}", "Steps that failed.")
        self.tokens = meter.create_counter("pacc.tokens", "{token}", "Tokens of prompts and replies.")


class RunMetrics:
    def __init__(self, instruments: Instruments, start: events.RunStarted) -> None:
        self._instruments = instruments
        self._started = time.monotonic()
        self._steps_started: dict[str, float] = {}
        if start.steps is not None and not start.resumed:
            instruments.plan_size.record(start.steps)

    def record(self, event: Event) -> None:
        instruments = self._instruments
        match event:
            case events.StepStarted():
                self._steps_started[event.id] = time.monotonic()
            case events.StepEnded():
                self._end_step(event)
            case events.CallEnded():
                self._end_call(event)
            case events.PlanAdopted():
                instruments.plan_size.record(plan_size(event))
                instruments.replans.add(1 if event.version > 1 else 0)
            case events.VerdictGiven():
                score, valid = judgement(event)
                if score is not None:
                    instruments.score.record(score, {"pacc.verdict.is_valid": valid})
            case events.RunEnded(result):
                instruments.run_duration.record(
                    time.monotonic() - self._started, {"pacc.status": result.status}
                )

    def _end_step(self, event: events.StepEnded) -> None:
        # A failure also fails the steps around it, so counting once takes this attribute.
        depth = {"pacc.step.top_level": event.parent is None}
        if event.status == "failed":
            self._instruments.step_failures.add(1, depth)
        if (started := self._steps_started.pop(event.id, None)) is not None:
            self._instruments.step_duration.record(
                time.monotonic() - started, {"pacc.status": event.status, **depth}
            )

    def _end_call(self, event: events.CallEnded) -> None:
        attributes = call_attributes(event)
        if event.tokens:
            self._instruments.tokens.add(event.tokens, attributes)
        failure = {} if event.error is None else {"error.type": f"{event.kind}-failed"}
        # The driver times calls by the wall clock, which can be set back.
        self._instruments.call_duration.record(max(event.seconds, 0), {**attributes, **failure})
