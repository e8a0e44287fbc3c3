"""The engine's settings, and what a worker takes from a run. Nothing here connects to Temporal."""

import asyncio
import importlib.util
import subprocess
import sys

import pytest

import pacc
from pacc import Temporal
from pacc.engine.prepare import prepare_plan
from pacc.engine.temporal.client import connection_config, needs_of
from pacc.engine.temporal.worker import Owner, WorkerHost
from pacc.toolsources.loader import load_tools
from pacc_runtime.machine.commands import CallModel, CallTool
from support.model_server import ModelServer, says


@pytest.fixture(autouse=True)
def empty_profile(monkeypatch, tmp_path, no_settings_from_the_environment):
    (tmp_path / "temporal.toml").write_text("")
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))


def test_a_setting_beats_the_environment(monkeypatch):
    for name, value in {"ADDRESS": "there:1", "NAMESPACE": "theirs", "API_KEY": "usual"}.items():
        monkeypatch.setenv(f"TEMPORAL_{name}", value)
    monkeypatch.setenv("OWN_KEY", "own")

    inherited = connection_config(Temporal())
    given = connection_config(Temporal(address="here:2", namespace="ours", api_key_env="OWN_KEY", tls=False))

    assert inherited == {"target_host": "there:1", "namespace": "theirs", "api_key": "usual", "tls": True}
    assert given == {"target_host": "here:2", "namespace": "ours", "api_key": "own", "tls": False}


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"address": 7233}, "`address` must be one line of text"),
        ({"address": "https://host:1"}, "not a URL"),
        ({"routes": ["a=b"]}, "`routes` must be a map"),
        ({"store": ""}, "`store` must be a path"),
        ({"api_key_env": "UNSET_KEY"}, "`UNSET_KEY` should hold"),
        ({"tls_ca": "absent.pem"}, "Cannot read absent.pem"),
        ({"tls_cert": __file__}, "takes both"),
        ({"tls": False, "tls_ca": __file__}, "TLS is turned off"),
    ],
)
def test_bad_settings_are_refused(settings, complaint):
    with pytest.raises(pacc.UsageError, match=complaint):
        connection_config(Temporal(**settings))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["show", "a", "--temporal-namespace", "ours"], "Add `--engine temporal`"),
        (["run", "p.plan", "--engine", "temporal", "--temporal-route", "gpu"], "takes TOOL=QUEUE"),
    ],
)
def test_bad_flags_are_refused(cli, arguments, complaint):
    done = cli(*arguments)

    assert done.status == 2
    assert complaint in done.err


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)

    with pytest.raises(pacc.UsageError, match=r"pacc-lang\[temporal\]"):
        Temporal()


def test_a_local_run_imports_nothing_of_temporal():
    script = (
        "import sys, pacc.cli.run; pacc.run('step = 1'); print({'temporalio', 'fsspec'} & {*sys.modules})"
    )

    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def perform(plan, command, run_options, worker_options):
    header = prepare_plan(pacc.compile(plan), {}, run_options).header
    host = WorkerHost(load_tools(["files"]), worker_options, ())

    async def call():
        try:
            return await host.performer(needs_of(header, header.to_dict()), Owner({}, None)).perform(command)
        finally:
            await host.aclose()

    return asyncio.run(call())


def test_a_workers_key_goes_only_to_its_own_server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-workers-key")
    command = CallModel("a", pacc.ModelRequest(messages=[{"role": "user", "content": "Hi"}]))
    with ModelServer() as runs, ModelServer() as workers:
        for server in (runs, workers):
            server.script("writer", says("Hello"))
        for worker_options in ({}, {"base_url": workers.url}):
            perform(
                'step = generate "Hi"', command, {"model": "writer", "base_url": runs.url}, worker_options
            )

    assert ["the-workers-key" in str(request.headers) for request in runs.requests] == [False]
    assert ["the-workers-key" in str(request.headers) for request in workers.requests] == [True]


@pytest.mark.parametrize(
    ("text", "words"), [("${WORKERS_SECRET}", "cannot choose"), ("literal", "not stored")]
)
def test_a_worker_needs_its_own_copy_of_a_model_with_secrets(text, words, monkeypatch):
    monkeypatch.setenv("WORKERS_SECRET", "secret")
    command = CallModel("a", pacc.ModelRequest(messages=[{"role": "user", "content": "Hi"}]))
    with ModelServer() as runs, ModelServer() as workers:
        for server in (runs, workers):
            server.script("writer", says("Hello"))
        model = pacc.OpenAIModel("writer", base_url=runs.url, headers={"X-Key": text}, reasoning_effort="low")
        with pytest.raises(pacc.UsageError, match=words):
            perform('step = generate "Hi"', command, {"model": model}, {})
        for worker_options in ({"models": {"own": model}}, {"base_url": workers.url}):
            perform('step = generate "Hi"', command, {"model": model}, worker_options)

    assert ["X-Key" in request.headers for request in runs.requests + workers.requests] == [True, False]
    assert workers.requests[0].body["reasoning_effort"] == "low"


@pytest.mark.parametrize("whose", ["run", "worker"])
def test_a_workers_own_folder_stands_in_for_the_runs(whose, tmp_path):
    for name in ("run", "worker"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "owner").write_text(name)
    command = CallTool("a", "a", load_tools(["files"]).specs["read_file"], {"path": "owner"})
    worker_options = {"workdir": tmp_path / "worker"} if whose == "worker" else {}

    outcome = perform(
        'step = read_file(path: "owner")', command, {"workdir": tmp_path / "run"}, worker_options
    )

    assert outcome.value == whose
