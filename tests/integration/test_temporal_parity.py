"""A plan comes to the same on Temporal as on the local engine."""

import json
import re
import shutil
import sys
import uuid

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import pacc
from integration.temporal_cluster.cluster import wait_for
from integration.temporal_cluster.fixtures import TOOLS, engine_of, essence, module_cluster, noted
from pacc.events import TextDelta, with_text
from pacc.testing import ScriptedModel, plans, sample_reply, sample_tools
from support.examples import EXAMPLES
from support.model_server import ModelServer, says
from support.properties import waits_in

SAMPLE_WORKER = """
import logging, sys
from pacc import Temporal, worker
from pacc.testing import ScriptedModel, sample_reply, sample_tools

logging.basicConfig(level="INFO")
worker(Temporal(address=sys.argv[1], task_queue="samples"), tools=[sample_tools], model=ScriptedModel(sample_reply))
"""
# Each example's own tools, and its working folder.
EXAMPLE_SETTINGS = {
    "demo/todo_report.plan": ([], "../.."),
    "fix_test/fix_test.plan": (["runner.py"], "project"),
    "pipeline/pipeline.plan": (["stages.py"], "."),
    "report/report.plan": ([], "."),
    "research/research.plan": (["library.py"], "."),
    "triage/triage.plan": (["helpdesk.py"], "."),
}

cluster = module_cluster()


@pytest.fixture(scope="module")
def samples(cluster):
    cluster.start_serving(2, [sys.executable, "-c", SAMPLE_WORKER, cluster.address])
    return engine_of(cluster, "samples")


@pytest.fixture(scope="module")
def examples(cluster):
    files = [
        (EXAMPLES / plan).with_name(name) for plan, (names, _) in EXAMPLE_SETTINGS.items() for name in names
    ]
    cluster.start_workers(2, "examples", *(f"--tools={each}" for each in ("files", "text", TOOLS, *files)))
    return engine_of(cluster, "examples")


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


@seeded(50)
@given(plans(tasks=True, undos=True))
def test_random_plans(samples, plan):
    program = pacc.compile(plan, tools=[sample_tools])

    here = pacc.run(program, model=ScriptedModel(sample_reply))
    there = pacc.run(program, model=ScriptedModel(sample_reply), engine=samples)

    assert essence(there) == essence(here)
    assert there.usage.to_dict() == here.usage.to_dict()


def live_through(plan, **where):
    """The results once a few early events have been taken, and once what still waits has been cancelled."""
    run_id, options = (
        uuid.uuid4().hex,
        {"tools": [sample_tools], "model": ScriptedModel(sample_reply), **where},
    )
    pacc.run(plan | {"steps": [{"id": "gate", "wait": "gate"}, *plan["steps"]]}, run_id=run_id, **options)
    for name in sorted(waits_in(plan).keys() - {"last"}):
        for value in (1, "text"):
            pacc.signal(run_id, name, value, **where)
    pacc.signal(run_id, "gate", **where)
    results = [pacc.resume(run_id, **options)]
    if results[0].status == "waiting":
        pacc.cancel(run_id, undo=True, **where)
        wait_for(lambda: pacc.resume(run_id, **options).status != "waiting", "the undos")
        results.append(pacc.replay(run_id, **where))
    return [(essence(each), each.warnings, each.usage.tool_calls) for each in results]


@seeded(12)
@given(
    plans(undos=True, waits=True).filter(waits_in), st.sampled_from([[{"id": "last", "wait": "last"}], []])
)
def test_random_plans_that_wait(cluster, samples, plan, last):
    plan = plan | {"steps": plan["steps"] + last}

    assert live_through(plan, engine=samples) == live_through(plan, journal=cluster.folder / "local.db")


def test_an_observer_gets_a_replys_text_in_one_piece(samples):
    seen, model = [], ScriptedModel(sample_reply)
    result = pacc.run('step a = generate "Hi."', model=model, engine=samples, on_event=with_text(seen.append))
    texts = [event.text for event in seen if isinstance(event, TextDelta)]
    assert (len(texts), texts[-1]) == (result.usage.model_calls, result.output)


def answer(request):
    prompt = request.prompt
    if "Classify this support ticket" in prompt:
        return says({"category": "bug" if "CSV" in prompt else "billing", "urgent": "error 500" in prompt})
    if "median" in prompt:
        return says({"content": "from statistics import median\n"})
    if "Outline" in prompt:
        return says({"title": "Bees in winter", "headings": ["Warmth", "Food"]})
    text = "Bees keep going. " * 15 + "[cluster]"
    return says({"content": text} if "response_format" in request.body else text)


@pytest.mark.parametrize("plan", EXAMPLE_SETTINGS)
def test_examples(examples, plan, tmp_path):
    names, workdir = EXAMPLE_SETTINGS[plan]
    copy, results = tmp_path / "examples" / plan, []
    with ModelServer() as server:
        server.script("writer", answer)
        for engine in (None, examples):
            shutil.rmtree(tmp_path)
            shutil.copytree((EXAMPLES / plan).parent, copy.parent)
            tools = ["files", "text", *((EXAMPLES / plan).with_name(name) for name in names)]
            where = {"workdir": copy.parent / workdir, "engine": engine}
            results.append(pacc.run(copy, tools=tools, model="writer", base_url=server.url, **where))

    here, there = results
    assert there.status == "completed", there.errors
    # One example runs tests, which print how long they took.
    assert re.sub(r"in [\d.]+s", "", essence(there)) == re.sub(r"in [\d.]+s", "", essence(here))


def test_values_arrive_unchanged(samples):
    value = {"z": 1.0, "a": [2**70, -0.0, "é\x00😀"], "": {"b": None, "a": True}}
    plan = "input v\nstep back = echo(value: v)\noutput [back, Object.keys(back)]"

    result = pacc.run(plan, tools=[sample_tools], inputs={"v": value}, engine=samples)

    assert repr(result.output[1]) == repr(list(value))
    assert repr(result.steps["back"].output) == repr(value)


def test_an_agent_plans_and_runs_there(cluster, examples, cli):
    with ModelServer() as server:
        server.script("planner", says("step a = double(n: 4)\nstep b = double(n: a)"))
        model = ("--model", "planner", "--base-url", server.url, "--verify", "off", "--tools", TOOLS)
        here = cli.json("ask", "Double 4 twice.", *model)
        there = cli.json("ask", "Double 4 twice.", *model, *cluster.flags("examples"))

    assert (there["status"], there["output"]) == ("completed", 16)
    assert essence(there) == essence(here)
    assert there["plans"] == here["plans"]
    stored = cli.json("plans")["plans"]
    assert [(plan["run_id"], plan["status"]) for plan in stored] == [
        (run["run_id"], "completed") for run in (there, here)
    ]


def test_retries_keep_their_key_and_concurrency_holds_across_workers(examples, tmp_path):
    plan = "step lucky = third_time_lucky()\nstep = for n in [1, 2, 3, 4] concurrency 4 { step = alone() }"

    result = pacc.run(plan, tools=[TOOLS], workdir=tmp_path, engine=examples)

    assert (result.status, result.steps["lucky"].output) == ("completed", 3)
    assert len({call.key for call in noted(tmp_path, "third_time_lucky")}) == 1
    assert [call.what for call in noted(tmp_path) if call.what in ("in", "out")] == ["in", "out"] * 4


def test_it_reports_the_same_events(examples):
    plan, seen = "step a = double(n: 1)\nstep b = for n in [a, a] { step = double(n: n) }", []
    for engine in (None, examples):
        events = []
        pacc.run(plan, tools=[TOOLS], engine=engine, on_event=events.append)
        seen.append(sorted((type(event).__name__, getattr(event, "id", "")) for event in events))

    assert seen[0] == seen[1]


def test_a_slow_expression_does_not_stall_the_workflow(examples):
    # Together they take longer than Temporal lets workflow code go without yielding.
    plan = """
    step text = noise(size: 2)
    step = for n in [1, 2, 3, 4, 5] { step = try ("a".repeat(40) + text + "!").match(/^(a+)+$/) }
    """

    here, there = (pacc.run(plan, tools=[TOOLS], engine=engine) for engine in (None, examples))

    assert "too much time" in json.dumps(there.output)
    assert essence(there) == essence(here)
