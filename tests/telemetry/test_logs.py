import logging
import subprocess
import sys

import anyio
import pytest

import pacc
from pacc import tool
from pacc.telemetry import OpenTelemetry, combine, from_environment, log_events

PLAN = 'step a = echo(text: "private")'


@tool(effect="pure")
async def echo(text: str) -> str:
    await anyio.lowlevel.checkpoint()
    return text


@pytest.fixture
def logged(caplog):
    caplog.set_level(logging.DEBUG, "pacc")
    return lambda: [record for record in caplog.records if hasattr(record, "pacc")]


@pytest.mark.parametrize("values", [False, True])
def test_values_are_logged_only_when_asked_for(logged, caplog, values):
    pacc.run(PLAN, tools=[echo], run_id="r1", on_event=log_events(values=values))
    assert [(record.levelname, record.pacc["event"]) for record in logged()] == [
        ("INFO", "run started"),
        ("DEBUG", "step started"),
        ("DEBUG", "call started"),
        ("INFO", "call returned"),
        ("INFO", "step completed"),
        ("INFO", "run completed"),
    ]
    assert logged()[4].getMessage() == "step completed run=r1 step=a"
    assert ("private" in caplog.text) is values


def test_no_text_can_forge_a_record(logged):
    @tool(name="a b=%s")
    def fail() -> None:
        raise pacc.ToolError('x"\nERROR forged \x1b[2J \u2028 \x85 %s')

    pacc.run("step a = `a b=%s`()", tools=[fail], on_event=log_events())
    assert all(record.getMessage().isprintable() for record in logged())
    assert [record.levelname for record in logged()[-3:]] == ["WARNING", "WARNING", "ERROR"]
    assert 'tool="a b=%s"' in logged()[-3].getMessage()
    assert 'error="x\\"\\nERROR' in logged()[-3].getMessage()


def test_concurrent_runs_keep_their_ids(logged):
    observer = log_events()

    async def one(name):
        await pacc.run_async(f'step {name} = echo(text: "")', tools=[echo], run_id=name, on_event=observer)

    async def main():
        async with anyio.create_task_group() as tasks:
            for name in "xyz":
                tasks.start_soon(one, name)

    anyio.run(main)
    steps = {(record.pacc["run"], record.pacc["step"]) for record in logged() if "step" in record.pacc}
    assert steps == {("x", "x"), ("y", "y"), ("z", "z")}


def test_one_observers_error_does_not_silence_the_next():
    seen = []
    pacc.run(PLAN, tools=[echo], on_event=combine(lambda event: 1 / 0, None, seen.append))
    assert len(seen) == 6
    assert combine(None) is None


def test_the_environment_chooses(monkeypatch, logged):
    assert from_environment() is None
    monkeypatch.setenv("PACC_OTEL", "1")
    assert isinstance(from_environment(), OpenTelemetry)
    monkeypatch.setenv("PACC_LOG", "INFO")
    pacc.run(PLAN, tools=[echo], on_event=from_environment())
    assert [record.levelname for record in logged()] == ["INFO"] * 4
    monkeypatch.setenv("PACC_LOG", "loud")
    with pytest.raises(pacc.UsageError, match="`PACC_LOG` is 'loud'"):
        from_environment()


def test_logging_alone_goes_to_standard_error_and_imports_no_opentelemetry(monkeypatch):
    monkeypatch.setenv("PACC_LOG", "info")
    code = (
        "import sys, pacc.events, pacc.telemetry as t\n"
        "t.from_environment()(pacc.events.RunStarted('r1', None, False))\n"
        "print('opentelemetry' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == "False\n"
    assert done.stderr.endswith("INFO run started run=r1\n")
