"""One run's spans: the run, its steps and their calls. None outlives the run's last event."""

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer
from opentelemetry.util.types import AttributeValue

from pacc.telemetry._runs import judgement, plan_size
from pacc_runtime import events
from pacc_runtime.events import Event
from pacc_runtime.result import Result

_OPERATIONS = {"tool": "execute_tool", "model": "chat", "guardrail": "guardrail"}
_NAME_KEYS = {"tool": "gen_ai.tool.name", "model": "gen_ai.request.model", "guardrail": "pacc.guardrail.name"}


def call_attributes(event: events.CallStarted | events.CallEnded) -> dict[str, AttributeValue]:
    """Those with few distinct values, which therefore also suit metrics."""
    attributes: dict[str, AttributeValue] = {"pacc.call.kind": event.kind}
    if event.kind != "guardrail":
        attributes["gen_ai.operation.name"] = _OPERATIONS[event.kind]
    if event.name is not None:
        attributes[_NAME_KEYS[event.kind]] = event.name
    return attributes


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
                self._run.add_event(
                    "pacc.call.waiting",
                    {
                        "pacc.call.id": waiting.call,
                        "gen_ai.tool.name": waiting.tool,
                        "pacc.reason": waiting.reason,
                    },
                )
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
        attributes = {**call_attributes(event), "pacc.call.id": event.id, "pacc.call.attempt": event.attempt}
        if event.kind == "tool":
            attributes["gen_ai.tool.call.id"] = event.id
        name = f"{_OPERATIONS[event.kind]} {event.name or ''}".rstrip()
        kind = SpanKind.CLIENT if event.kind == "model" else SpanKind.INTERNAL
        span = self._calls[event.id] = self._tracer.start_span(
            name, self._inside(event.step), kind, attributes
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
            span.set_attribute("pacc.tokens", event.tokens)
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
