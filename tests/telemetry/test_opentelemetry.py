import contextvars
from types import SimpleNamespace

import anyio
import pytest
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import pacc
from pacc import events, tool
from pacc.telemetry import OpenTelemetry


@tool(effect="pure")
async def double(n: int) -> int:
    await anyio.lowlevel.checkpoint()
    if n < 0:
        raise pacc.ToolError("It is negative.")
    return 2 * n


class Writer:
    async def complete(self, request):
        return pacc.ModelReply("private reply", tokens=7)


@pytest.fixture
def otel():
    exporter, reader = InMemorySpanExporter(), InMemoryMetricReader()
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))

    def lineages():
        """Each ended span, as the names from its root down. A parent that has not ended is a KeyError."""
        spans = {span.context.span_id: span for span in exporter.get_finished_spans()}

        def lineage(span):
            name = "run" if "pacc.run.id" in span.attributes else span.name
            return f"{lineage(spans[span.parent.span_id])} > {name}" if span.parent else name

        return sorted(map(lineage, spans.values()))

    def points(name):
        (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
        return [point for metric in scope.metrics if metric.name == name for point in metric.data.data_points]

    return SimpleNamespace(
        observer=OpenTelemetry(provider, MeterProvider([reader], shutdown_on_exit=False)),
        tracer=provider.get_tracer("test"),
        spans=exporter.get_finished_spans,
        named=lambda name: next(span for span in exporter.get_finished_spans() if span.name.startswith(name)),
        lineages=lineages,
        points=points,
    )


def test_spans_nest_from_the_caller_down_to_a_tools_own(otel):
    @tool(effect="pure")
    def traced(n: int) -> None:
        otel.tracer.start_span("inside").end()

    with otel.tracer.start_as_current_span("caller") as caller:
        pacc.run(
            "step all = for n in [1, 2] { step one = traced(n: n) }", tools=[traced], on_event=otel.observer
        )
        assert trace.get_current_span() is caller
    step = "caller > run > step all > step all.one"
    inner = [step, f"{step} > execute_tool traced", f"{step} > execute_tool traced > inside"]
    assert otel.lineages() == sorted(["caller", "caller > run", "caller > run > step all", *inner * 2])
    attributes = otel.named("execute_tool").attributes
    assert (attributes["gen_ai.operation.name"], attributes["gen_ai.tool.name"]) == ("execute_tool", "traced")


def test_failures(otel):
    plan = "step a = double(n: -1)\nstep b = double(n: a)"
    pacc.run(plan, tools=[double], on_event=otel.observer)
    assert otel.named("execute_tool").status.description == "It is negative."
    assert not otel.named("step a").status.is_ok
    assert otel.named("step b").attributes["pacc.status"] == "blocked"
    assert otel.named("invoke_workflow").attributes["error.type"] == "tool-failed"
    assert [point.value for point in otel.points("pacc.step.failures")] == [1]
    assert [point.attributes["error.type"] for point in otel.points("pacc.call.duration")] == ["tool-failed"]
    for name in ("pacc.run.duration", "pacc.step.duration"):
        assert [(point.count, point.attributes["pacc.status"]) for point in otel.points(name)] == [
            (1, "failed")
        ]


def test_a_model_call_has_its_tokens_and_none_of_its_text(otel):
    pacc.run('step a = generate "private prompt"', model=Writer(), on_event=otel.observer)
    chat = otel.named("chat")
    assert (chat.kind, chat.attributes["pacc.tokens"]) == (trace.SpanKind.CLIENT, 7)
    assert [point.value for point in otel.points("pacc.tokens")] == [7]
    assert "private" not in "".join(span.to_json() for span in otel.spans())


def test_spans_end_when_a_run_waits_and_start_anew_when_it_resumes(otel, tmp_path):
    options = {"tools": [double.with_options(approval=True)], "journal": tmp_path / "runs.db"}
    result = pacc.run("step a = double(n: 1)", **options, on_event=otel.observer)
    assert [span.attributes["pacc.status"] for span in otel.spans()] == ["waiting", "waiting"]
    assert [event.name for event in otel.spans()[-1].events] == ["pacc.call.waiting"]
    pacc.approve(result.run_id, result.waiting[0].call, journal=options["journal"])
    pacc.resume(result.run_id, **options, on_event=otel.observer)
    assert otel.lineages() == ["run", "run", "run > execute_tool double", "run > step a", "run > step a"]
    assert otel.spans()[-1].attributes["pacc.run.resumed"] is True


def test_a_call_that_is_cut_short_still_ends_its_span(otel):
    @tool(effect="read")
    async def hang() -> None:
        await anyio.sleep_forever()

    pacc.run("step a = hang()", tools=[hang], timeout=0.3, on_event=otel.observer)
    assert otel.named("execute_tool").attributes["pacc.status"] == "cancelled"
    assert not trace.get_current_span().get_span_context().is_valid


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_concurrent_and_nested_runs_share_an_observer(otel, backend):
    @tool(effect="pure")
    async def nested() -> None:
        await pacc.run_async("step a = double(n: 1)", tools=[double], on_event=otel.observer)

    async def one(name):
        with otel.tracer.start_as_current_span(name):
            await pacc.run_async("step a = nested()", tools=[nested], on_event=otel.observer)

    async def main():
        async with anyio.create_task_group() as tasks:
            for name in "xyz":
                tasks.start_soon(one, name)

    anyio.run(main, backend=backend)
    chain = ["run", "step a", "execute_tool nested", "run", "step a", "execute_tool double"]
    assert otel.lineages() == sorted(
        " > ".join([name, *chain[:depth]]) for name in "xyz" for depth in range(7)
    )


def test_a_plans_size_is_counted_once(otel):
    for resumed in (False, True):
        otel.observer(events.RunStarted("r", "triage", resumed, steps=3))
        otel.observer(events.RunEnded(pacc.Result(run_id="r", status="waiting")))
    assert [(point.count, point.sum) for point in otel.points("pacc.plan.size")] == [(1, 3)]
    assert otel.spans()[0].name == "invoke_workflow triage"


def test_a_run_may_end_outside_the_task_that_started_it(otel):
    task = contextvars.copy_context()
    task.run(otel.observer, events.RunStarted("r", None, resumed=False))
    task.run(otel.observer, events.StepStarted("a", "a", None))
    otel.observer(events.RunEnded(pacc.Result(run_id="r", status="cancelled")))
    assert otel.lineages() == ["run", "run > step a"]


def test_an_agents_plans_and_verdicts(otel):
    otel.observer(events.RunStarted("r", "private goal", resumed=False))
    for version, score in ((1, 0.25), (2, 1)):
        otel.observer(events.PlanAdopted(version, {"steps": [{}] * version}))
        otel.observer(events.VerdictGiven(version, {"score": score, "is_valid": score == 1}))
    otel.observer(events.RunEnded(pacc.Result(run_id="r", status="completed")))
    (span,) = otel.spans()
    assert (span.name, span.attributes["pacc.plan.version"], len(span.events)) == ("invoke_agent", 2, 4)
    assert "private" not in span.to_json()
    assert [(point.count, point.sum) for point in otel.points("pacc.plan.size")] == [(2, 3)]
    assert [point.value for point in otel.points("pacc.replans")] == [1]
    assert [point.sum for point in otel.points("pacc.verification.score")] == [0.25, 1]


def test_a_model_call_follows_the_genai_conventions(otel):
    class Named:
        name, provider, base_url = "small", "deepseek", "https://models.test/v1"

        async def complete(self, request):
            return pacc.ModelReply("Hi.", input_tokens=7, cached_tokens=2, output_tokens=3)

    pacc.run('step a = generate "Hi."', model=Named(), on_event=otel.observer)
    model = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "deepseek",
        "gen_ai.request.model": "small",
        "server.address": "models.test",
        "server.port": 443,
    }
    counts = {"input_tokens": 7, "cache_read.input_tokens": 2, "output_tokens": 3}
    wanted = model | {f"gen_ai.usage.{name}": count for name, count in counts.items()}
    assert wanted.items() <= dict(otel.named("chat small").attributes).items()
    assert [dict(point.attributes) for point in otel.points("gen_ai.client.operation.duration")] == [model]
    used = otel.points("gen_ai.client.token.usage")
    assert {point.attributes["gen_ai.token.type"]: point.sum for point in used} == {"input": 7, "output": 3}
