"""The process behind standard input and output, driven line by line so that it can be cut off at exact moments."""

import json
import shlex
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from integration.serve.serving import PACC, SERVE, calls, held_plan, process_of
from support.mcp_server import wait_until

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def send(process, **message):
    print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)


def start_plan(process, id, plan):
    send(process, id=id, method="tools/call", params={"name": "run_plan", "arguments": {"plan": plan}})


def run(process, id, plan):
    start_plan(process, id, plan)
    return json.loads(process.stdout.readline())["result"]["structuredContent"]


@contextmanager
def server(*flags):
    with process_of([*SERVE, *flags]) as process:
        send(process, id=0, method="initialize", params=HELLO)
        assert json.loads(process.stdout.readline())["id"] == 0
        send(process, method="notifications/initialized")
        yield process


def test_tools_cannot_touch_the_streams_and_no_value_breaks_them(cli):
    with server() as process:
        assert run(process, 1, "step a = noisy()")["output"] == ""
        print("not JSON", file=process.stdin)
        assert run(process, 2, 'step a = "é\\u2028\\n😀"')["output"] == "é\u2028\n😀"
        rest, errors = process.communicate(timeout=30)
    assert (process.returncode, rest) == (0, "")
    for words in ("is loading", "from print", "from the descriptor", "from the first stream", "from a child"):
        assert words in errors


def test_a_cancellation_that_crosses_its_answer_loses_it(cli):
    with server() as process:
        first = run(process, 1, "step a = refund(order: 1)")
        send(process, method="notifications/cancelled", params={"requestId": 1})
        assert run(process, 2, "step a = refund(order: 1)")["run_id"] == first["run_id"]
        process.communicate(timeout=30)
    assert calls() == ["refund 1"]
    with server() as process:
        assert run(process, 1, "step a = refund(order: 1)")["run_id"] != first["run_id"]


@pytest.mark.parametrize("ending", ["stdin", "stdout", "signal"])
def test_a_server_that_ends_before_its_answer_leaves_it_for_the_next(cli, ending):
    with server("--session", "desk") as process:
        start_plan(process, 1, held_plan(1))
        wait_until(lambda: "hold 1" in calls())
        if ending == "signal":
            process.terminate()
        else:
            getattr(process, ending).close()
        if ending != "stdout":
            assert any("Stopping" in line for line in process.stderr)
        Path("1").touch()
        assert process.wait(30) == 0 and "Traceback" not in process.stderr.read()
    with server("--session", "desk") as process:
        assert run(process, 1, held_plan(1))["output"] == "receipt-1"
    assert calls() == ["refund 1", "hold 1"]


def test_a_script_that_serves_the_file_that_names_it_is_refused(cli):
    command = shlex.join([PACC, "serve", "--tools", "mcp.json"])
    cli.write("mcp.json", {"mcpServers": {"front": {"command": "sh", "args": ["-c", command]}}})
    done = subprocess.run(["sh", "-c", command], input="", capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "would start itself without end" in done.stderr
