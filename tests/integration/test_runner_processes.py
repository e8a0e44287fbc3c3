"""Runners in several processes on one journal, with kills and real timers."""

import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import pacc

TOOLS = """
import os, pathlib, time
import pacc

@pacc.tool(effect="write")
def note(text: str, context: pacc.ToolContext) -> str:
    with open(context.workdir / "notes", "a") as file:
        print(text, file=file)
    return text

@pacc.tool(effect="read")
def hang(context: pacc.ToolContext) -> int:
    mark = context.workdir / "hung"
    if not mark.exists():
        mark.touch()
        time.sleep(60)
    return os.getpid()
"""


@contextmanager
def watching(folder):
    command = [
        sys.executable,
        "-c",
        "from pacc.cli import main; main()",
        "resume",
        "--all",
        "--watch",
        "--json",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "--journal", "runs.db"], cwd=folder, text=True, **pipes) as process:
        try:
            assert process.stderr.readline().startswith("Watching")
            yield process
        finally:
            process.kill()


def options(folder):
    (folder / "desk.py").write_text(TOOLS)
    return {"tools": [folder / "desk.py"], "journal": folder / "runs.db", "workdir": folder}


def until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_runners_share_timers_and_events_and_repeat_nothing(tmp_path):
    plan = """
        input n: string
        step a = note(text: "a" + n)
        step s = sleep "1200ms"
        step b = note(text: "b" + n)
        step w = wait "go"
        step c = note(text: "c" + n)
    """
    given, ids = options(tmp_path), [str(n) for n in range(20)]

    async def one(runner, run_id):
        handle, seen = await runner.start(plan, inputs={"n": run_id}, run_id=run_id), []
        async for event in handle.events():
            seen.append(event)
            if isinstance(event, pacc.events.CallWaiting) and event.waiting.reason == "event":
                await asyncio.to_thread(pacc.signal, run_id, "go", journal=given["journal"])
        assert seen == [event async for event in handle.events()]
        return (await handle.result()).output

    async def main():
        async with pacc.Runner(**given, max_runs=2) as runner, asyncio.timeout(60):
            return await asyncio.gather(*(one(runner, run_id) for run_id in ids))

    with watching(tmp_path) as other:
        assert asyncio.run(main()) == [f"c{n}" for n in ids]
        other.terminate()
        assert other.wait(30) == 0
        assert {json.loads(line)["status"] for line in other.stdout} <= {"waiting", "completed"}
    assert sorted((tmp_path / "notes").read_text().split()) == sorted(step + n for step in "abc" for n in ids)


def test_a_runner_takes_over_from_one_that_is_killed(tmp_path):
    given = options(tmp_path)
    pacc.run('step w = wait "go"\nstep a = note(text: "a")\nstep h = hang()', **given, run_id="r")
    pacc.signal("r", "go", journal=given["journal"])

    async def main():
        async with pacc.Runner(**given) as runner, asyncio.timeout(60):
            handle = await runner.get("r")
            assert (await handle.summary()).status == "running"
            other.kill()
            return await handle.result()

    with watching(tmp_path) as other:
        until((tmp_path / "hung").exists)
        assert asyncio.run(main()).output == os.getpid()
    assert (tmp_path / "notes").read_text() == "a\n"
