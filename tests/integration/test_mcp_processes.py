"""However pacc ends, no server outlives it, even one that hangs and ignores SIGTERM. And a crash repeats no write."""

import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import pacc
from pacc.toolsources.loader import load_tools
from support.mcp_server import entry, is_running, wait_until


def calls():
    log = Path("calls.log")
    return [line.split() for line in log.read_text().splitlines()] if log.exists() else []


def serve(cli, **settings):
    """Through a shell that stays, as launchers such as npx do."""
    direct = entry()
    script = f"{shlex.join([direct['command'], *direct['args']])}; true"
    return cli.write(
        "mcp.json", {"mcpServers": {"shop": {"command": "sh", "args": ["-c", script], **settings}}}
    )


@contextmanager
def running(*arguments, until_calls=1):
    with subprocess.Popen(
        [Path(sys.executable).with_name("pacc"), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        # A shell's background job ignores Ctrl-C, and its children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_until(lambda: len(calls()) == until_calls or process.poll() is not None)
            assert len(calls()) == until_calls, process.stderr.read()
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("then", "flags", "number", "status"),
    [
        ("", (), None, 0),
        ("hang", ("--timeout", "2"), None, None),
        ("hang", ("--grace", "0"), signal.SIGINT, 130),
        ("hang", (), signal.SIGKILL, -9),
    ],
)
def test_no_server_is_left(cli, then, flags, number, status):
    plan = cli.write("p.plan", f"step a = charge(then: '{then}')")
    with running("run", plan, "--tools", serve(cli), *flags) as process:
        if number:
            process.send_signal(number)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert status in (None, process.returncode)
    wait_until(lambda: not is_running(calls()[0][1]))


def test_a_hung_server_is_replaced(cli):
    tools = load_tools([serve(cli, overrides={"charge": {"timeout": 1}})])
    (waiting,) = pacc.run("step a = charge(then: 'hang')", tools=tools).waiting
    assert waiting.reason == "unknown-outcome"
    hung = int(calls()[0][1])
    assert pacc.run("step a = pid()", tools=tools).output not in (hung, None)
    wait_until(lambda: not is_running(hung))


def test_a_crash_inside_a_saved_plan_resumes_there(cli):
    cli.write(
        "pay.plan", "step a = charge()\nstep b = charge(then: 'hang')\nstep c = put()\noutput [a, b, c]"
    )
    plan = cli.write("p.plan", "step paid = pay()")
    with running(
        "run", plan, "--tools", serve(cli), "--tools", "pay.plan", "--run-id", "r", until_calls=2
    ) as process:
        process.kill()
    resumed = cli.json("resume", "r")
    assert resumed["errors"] == []
    (waiting,) = resumed["waiting"]
    assert (waiting["reason"], waiting["args"]) == ("unknown-outcome", {"then": "hang"})
    cli("resolve", "r", waiting["call"], "--result", '"by hand"')
    assert cli.json("resume", "r")["output"] == ["done", "by hand", "done"]
    assert [name for name, _ in calls()] == ["charge", "charge", "put"]
    assert cli("replay", "r").status == 0
