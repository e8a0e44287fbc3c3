"""One run's spans and metrics. This module is imported only once OpenTelemetry is asked for.

There is a span for the run, each step and each call, and none outlives the run's last event.
No metric has a run's or a step's id as an attribute, since their number is unbounded.
"""

import time
from contextlib import suppress
from urllib.parse import urlsplit

from opentelemetry import context, trace
from opentelemetry.metrics import Histogram, Meter
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer
from opentelemetry.util.types import AttributeValue

from pacc.telemetry._runs import judgement, plan_size
from pacc_runtime import events
from pacc_runtime.events import Event
from pacc_runtime.result import Result, Waiting

_OPERATIONS = {"tool": "execute_tool", "model": "chat", "guardrail": "guardrail"}
_NAME_KEYS = {"tool": "gen_ai.tool.name", "model": "gen_ai.request.model", "guardrail": "pacc.guardrail.name"}

# The SDK's own buckets suit milliseconds.
_SECONDS = (0.001, 0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
# These two are as the GenAI conventions advise.
_MODEL_SECONDS = tuple(0.01 * 2**n for n in range(14))
_TOKENS = tuple(4**n for n in range(14))
_STEPS = (1, 2, 3, 5, 10, 20, 50, 100, 1000)
_SCORES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)


def _call_attributes(event: events.CallStarted | events.CallEnded) -> dict[str, AttributeValue]:
    """Those with few distinct values, which therefore also suit metrics."""
    attributes: dict[str, AttributeValue] = {"pacc.call.kind": event.kind}
    if event.kind != "guardrail":
        attributes["gen_ai.operation.name"] = _OPERATIONS[event.kind]
    if event.name is not None:
        attributes[_NAME_KEYS[event.kind]] = event.name
    return attributes | _model_attributes(event)


def _model_attributes(event: events.CallStarted | events.CallEnded) -> dict[str, AttributeValue]:
    if event.kind != "model":
        return {}
    model = event.model or events.ModelInfo()
    attributes: dict[str, AttributeValue] = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": model.provider or "unknown",
    }
    if name := model.name or event.name:
        attributes["gen_ai.request.model"] = name
    with suppress(ValueError):
        if (url := urlsplit(model.base_url or "")).hostname:
            attributes["server.address"] = url.hostname
            attributes["server.port"] = url.port or (443 if url.scheme == "https" else 80)
    return attributes


def _waiting_attributes(waiting: Waiting) -> dict[str, AttributeValue]:
    """Not an event's name, which a template may have made from private values."""
    attributes: dict[str, AttributeValue] = {"pacc.call.id": waiting.call, "pacc.reason": waiting.reason}
    if waiting.reason not in ("event", "timer"):
        attributes["gen_ai.tool.name"] = waiting.tool
    if waiting.wakes_at is not None:
        attributes["pacc.wakes_at"] = waiting.wakes_at.isoformat()
    return attributes


def _span_name(event: events.CallStarted | events.CallEnded) -> str:
    return f"{_OPERATIONS[event.kind]} {(event.model and event.model.name) or event.name or ''}".rstrip()


def _counted(event: events.CallEnded) -> dict[str, int]:
    """Tokens by the conventions' types. It is empty if the model did not tell them apart."""
    usage = event.usage
    if usage is None or not (usage.input_tokens or usage.output_tokens):
        return {}
    return {"input": usage.input_tokens, "output": usage.output_tokens}


class RunSpans:
    def __init__(self, tracer: Tracer, start: events.RunStarted) -> None:
        self._tracer = tracer
        self._callers_context = context.get_current()
        self._steps: dict[str, Span] = {}
        self._calls: dict[str, Span] = {}
        attributes: dict[str, AttributeValue] = {
            "gen_ai.operation.name": "invoke_workflow",
            "pacc.run.id": start.run_id,
            "pacc.run.resumed": start.resumed,
        }
        name = "invoke_workflow"
        if start.steps is not None:
            attributes["pacc.plan.size"] = start.steps
            # Only a plan's title is a name. An agent's is its goal, which may be private.
            if start.title:
                name = f"invoke_workflow {start.title}"
                attributes["gen_ai.workflow.name"] = start.title
        self._run = tracer.start_span(name, attributes=attributes)

    def record(self, event: Event) -> None:
        match event:
            case events.StepStarted():
                self._steps[event.id] = self._start_step(event)
            case events.StepEnded():
                self._end_step(event)
            case events.CallStarted():
                self._start_call(event)
            case events.CallEnded():
                self._end_call(event)
            case events.CallWaiting(waiting):
                self._run.add_event("pacc.call.waiting", _waiting_attributes(waiting))
            case events.PlanAdopted():
                self._adopt(event)
            case events.VerdictGiven():
                self._judge(event)
            case events.RunEnded(result):
                self._end_run(result)

    def _inside(self, step: str | None) -> context.Context:
        """A step that began before a resume has no span yet, so the run stands in for it."""
        return trace.set_span_in_context(self._steps.get(step or "", self._run), self._callers_context)

    def _start_step(self, event: events.StepStarted | events.StepEnded) -> Span:
        # Without a loop's indices, so that its rounds share a name.
        name = ".".join(part.partition("[")[0] for part in event.path.split("."))
        attributes = {"pacc.step.id": event.id, "pacc.step.path": event.path}
        return self._tracer.start_span(f"step {name}", self._inside(event.parent), attributes=attributes)

    def _end_step(self, event: events.StepEnded) -> None:
        span = self._steps.pop(event.id, None) or self._start_step(event)
        span.set_attribute("pacc.status", event.status)
        if event.status == "failed":
            _fail(span, "step-failed")
        span.end()

    def _start_call(self, event: events.CallStarted) -> None:
        if (abandoned := self._calls.pop(event.id, None)) is not None:
            _cut_short(abandoned, "cancelled")
        attributes = {**_call_attributes(event), "pacc.call.id": event.id, "pacc.call.attempt": event.attempt}
        if event.kind == "tool":
            attributes["gen_ai.tool.call.id"] = event.id
        kind = SpanKind.CLIENT if event.kind == "model" else SpanKind.INTERNAL
        span = self._calls[event.id] = self._tracer.start_span(
            _span_name(event), self._inside(event.step), kind, attributes
        )
        # The call runs in this task, so the spans that a tool or an HTTP client starts nest under it.
        context.attach(trace.set_span_in_context(span, self._callers_context))

    def _end_call(self, event: events.CallEnded) -> None:
        # Not `detach`: an interrupted call never ends, and a token is good only in the task that made it.
        context.attach(self._callers_context)
        if (span := self._calls.pop(event.id, None)) is None:
            return
        if event.error is not None:
            _fail(span, f"{event.kind}-failed", event.error)
        elif event.kind == "model":
            # On Temporal, only the reply tells which model it was.
            span.update_name(_span_name(event))
            span.set_attributes({**_model_attributes(event), "pacc.tokens": event.tokens})
            for kind, tokens in _counted(event).items():
                span.set_attribute(f"gen_ai.usage.{kind}_tokens", tokens)
            if event.usage and event.usage.cached_tokens:
                span.set_attribute("gen_ai.usage.cache_read.input_tokens", event.usage.cached_tokens)
        span.end()

    def _adopt(self, event: events.PlanAdopted) -> None:
        attributes = {"pacc.plan.version": event.version, "pacc.plan.size": plan_size(event)}
        self._run.update_name("invoke_agent")
        self._run.set_attributes({"gen_ai.operation.name": "invoke_agent", **attributes})
        self._run.add_event("pacc.plan.adopted", attributes)

    def _judge(self, event: events.VerdictGiven) -> None:
        score, valid = judgement(event)
        attributes: dict[str, AttributeValue] = {
            "pacc.plan.version": event.version,
            "gen_ai.evaluation.name": "verification",
            "gen_ai.evaluation.score.label": "pass" if valid else "fail",
        }
        if score is not None:
            attributes["gen_ai.evaluation.score.value"] = score
        self._run.add_event("gen_ai.evaluation.result", attributes)

    def _end_run(self, result: Result) -> None:
        context.attach(self._callers_context)
        for span in (*self._calls.values(), *reversed(self._steps.values())):
            _cut_short(span, "waiting" if result.status == "waiting" else "cancelled")
        self._calls.clear()
        self._steps.clear()
        usage = result.usage
        self._run.set_attributes(
            {
                "pacc.status": result.status,
                "pacc.tool_calls": usage.tool_calls,
                "pacc.model_calls": usage.model_calls,
                "pacc.tokens": usage.tokens,
            }
        )
        if result.status in ("failed", "rejected"):
            _fail(self._run, result.errors[0].code if result.errors else result.status)
        self._run.end()


def _fail(span: Span, kind: str, message: str | None = None) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR, message)


def _cut_short(span: Span, status: str) -> None:
    span.set_attribute("pacc.status", status)
    span.end()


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
        self.model_duration = histogram(
            "gen_ai.client.operation.duration", "s", "A call to a model.", _MODEL_SECONDS
        )
        self.model_tokens = histogram(
            "gen_ai.client.token.usage", "{token}", "A call's input or output.", _TOKENS
        )
        self.replans = meter.create_counter("pacc.replans", "{plan}", "Plans that follow a failed one.")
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
                instruments.replans.add(1 if event.version > 1 and not event.continued else 0)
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
        attributes = _call_attributes(event)
        if event.tokens:
            self._instruments.tokens.add(event.tokens, attributes)
        failure = {} if event.error is None else {"error.type": f"{event.kind}-failed"}
        # The driver times calls by the wall clock, which can be set back.
        self._instruments.call_duration.record(max(event.seconds, 0), {**attributes, **failure})
        if model := _model_attributes(event):
            self._instruments.model_duration.record(max(event.seconds, 0), {**model, **failure})
            for kind, tokens in _counted(event).items():
                self._instruments.model_tokens.record(tokens, {**model, "gen_ai.token.type": kind})
