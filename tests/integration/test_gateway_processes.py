"""A gateway with other processes: the shell pack's programs, the `pacc` command, and a killed gateway."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pacc
from docs.test_manual import ROOT, follow
from pacc_tools import shell

PACC = str(Path(sys.executable).with_name("pacc"))
SERVICE = """
import asyncio, json, os, sys
import pacc

@pacc.tool(effect="write")
def pay(order: int) -> int:
    with open("paid", "a") as file:
        file.write(str(order))
    if order == 2:
        os._exit(9)
    return order

async def main():
    async with pacc.Gateway(tools=[pay]) as gateway:
        print(json.dumps(await gateway.functions("chat")[1](sys.argv[1])))

if __name__ == "__main__":
    asyncio.run(main())
"""


def test_a_plan_cannot_approve_through_the_shell(tmp_path):
    (tmp_path / "alias").symlink_to(PACC)
    delete = pacc.tool(name="delete", approval=True)(lambda: "gone")
    tools = [delete, *shell.tools({"allow": [PACC, "env", sys.executable, str(tmp_path / "alias")]})]
    journal = str(tmp_path / "runs.db")

    async def main():
        async with pacc.Gateway(tools=tools, journal=journal, workdir=tmp_path) as gateway:
            _, run_plan, get_run = gateway.functions()
            run_id = (await run_plan("step d = delete()"))["run_id"]
            words = ["approve", run_id, "--journal", journal]
            script = f"import pacc; pacc.approve({run_id!r}, journal={journal!r})"
            for command in (
                ["pacc", *words],
                ["alias", *words],
                ["env", PACC, *words],
                [sys.executable, "-c", script],
            ):
                answer = await run_plan(f"step c = run_command(command: {json.dumps(command)})")
                assert "a gateway's plan" in json.dumps(answer).lower()
                assert (await get_run(run_id))["status"] == "waiting"
            await asyncio.to_thread(subprocess.run, [PACC, *words], check=True, capture_output=True)
            assert (await get_run(run_id))["output"] == "gone"

    asyncio.run(main())


def test_a_gateway_that_dies_in_a_write_and_a_person_who_finishes_the_run(tmp_path):
    (tmp_path / "service.py").write_text(SERVICE)
    plan = "step a = pay(order: 1)\nstep b = pay(order: a + 1)\nstep c = pay(order: b + 1)"

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)

    def send(plan):
        return json.loads(run(sys.executable, "service.py", plan).stdout)

    assert run(sys.executable, "service.py", plan).returncode == 9
    changed = send("step a = pay(order: 1)\nstep b = pay(order: 2)")
    assert [each["reason"] for each in changed["waiting"]] == ["repeat"]
    again = send(plan)
    assert [each["status"] for each in again["writes"]] == ["made", "unknown"]
    assert run(PACC, "resolve", again["run_id"], "--result", "2").returncode == 0
    assert run(PACC, "resume", again["run_id"], "--tools", "service.py").stdout.strip() == "3"
    assert run(PACC, "show", again["run_id"]).returncode == 0
    assert (send(plan)["output"], (tmp_path / "paid").read_text()) == (3, "123")


def test_a_request_sits_out_a_short_sleep(tmp_path):
    async def main():
        async with pacc.Gateway(tools=[], journal=tmp_path / "runs.db") as gateway:
            _, run_plan, _ = gateway.functions()
            return [await run_plan(f'step s = sleep "{each}"') for each in ("1.2s", "1h")]

    short, long = asyncio.run(main())
    assert (short["status"], long["status"], "wakes_at" in long["waiting"][0]) == (
        "completed",
        "waiting",
        True,
    )


def test_the_manuals_example(tmp_path):
    assert follow(ROOT / "docs/gateway.md", tmp_path) == 1
