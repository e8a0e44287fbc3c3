"""Conversations between a framework's agent and the gateway: `python -m ... FRAMEWORK CONVERSATION PACC`."""

import ast
import asyncio
import importlib
import json
import subprocess
import sys
from pathlib import Path

import pacc
from integration.frameworks import gateway_tools
from integration.frameworks.scripted import Script

JOURNAL = "runs.db"
# The command, which is installed in another environment than the frameworks.
PACC = sys.argv[3]
SERVER = {
    "command": PACC,
    "args": ["serve", "--tools", gateway_tools.__file__, "--journal", JOURNAL, "--session", "chat"],
}
REFUND_AND_REPORT = """
input order: integer
step paid = refund(order: order)
step left after paid = balance(account: "{account}")
output [paid, left]
"""
APPROVAL_IN_A_LOOP = """
step done = for name in ["ann", "bob"] {
  step paid = refund(order: name == "ann" ? 1 : 2)
  step closed after paid = close_account(name: name)
}
"""
CUT_SHORT = """
step first = refund(order: 1)
step cut after first = pull_the_plug()
step second after cut = refund(order: 2)
output [first, second]
"""


def writes():
    return gateway_tools.WRITES.read_text().splitlines() if gateway_tools.WRITES.exists() else []


def call(name, **arguments):
    text = yield name, arguments
    try:
        return json.loads(text)
    except ValueError:
        # The OpenAI Agents SDK shows a function's result as Python prints it.
        return ast.literal_eval(text)


def search_repair_and_resend():
    found = yield from call("find_tools", query="pay an order back")
    assert "refund(" in json.dumps(found), found

    answer = yield from call("run_plan", plan="step a = refund(order: 7)\nstep b = balence(account: 'main')")
    assert (answer["status"], writes()) == ("rejected", []), answer
    assert "`balance`" in json.dumps(answer["errors"]), answer

    answer = yield from call("run_plan", plan=REFUND_AND_REPORT.format(account="mian"), inputs={"order": 7})
    assert answer["status"] == "failed", answer
    assert [(write["tool"], write["status"]) for write in answer["writes"]] == [("refund", "made")], answer

    answer = yield from call("run_plan", plan=REFUND_AND_REPORT.format(account="main"), inputs={"order": 7})
    assert (answer["output"], writes()) == (["receipt-7", 40], ["refund 7"]), answer

    as_object = {"steps": [{"id": "a", "operations": [{"tool": "close_account", "args": {"name": "ann"}}]}]}
    answer = yield from call("run_plan", plan=as_object)
    assert (answer["status"], writes()) == ("waiting", ["refund 7"]), answer

    approve = ["approve", answer["run_id"], answer["waiting"][0]["call"], "--journal", JOURNAL]
    subprocess.run([PACC, *approve], check=True, capture_output=True)
    answer = yield from call("get_run", run_id=answer["run_id"])
    assert (answer["output"], writes()) == ("closed-ann", ["refund 7", "close ann"]), answer


async def functions(framework):
    script = Script(search_repair_and_resend())
    async with pacc.Gateway(tools=[gateway_tools.__file__], journal=JOURNAL) as gateway:
        await framework.over_functions(script, gateway.functions(session="chat"))
    assert script.finished


async def mcp(framework):
    script = Script(search_repair_and_resend())
    await framework.over_mcp(script, SERVER)
    assert script.finished


async def killed_server(framework):
    def send():
        yield "run_plan", {"plan": CUT_SHORT}

    def send_again():
        answer = yield from call("run_plan", plan=CUT_SHORT)
        assert (answer["status"], answer["output"]) == ("completed", ["receipt-1", "receipt-2"]), answer

    try:
        await framework.over_mcp(Script(send()), SERVER)
    except Exception as error:
        # Some frameworks raise when a server dies, and others tell the model.
        print(f"The first conversation ended with {error!r}")
    assert Path("killed").exists() and writes() == ["refund 1"], writes()

    script = Script(send_again())
    await framework.over_mcp(script, SERVER)
    assert script.finished and writes() == ["refund 1", "refund 2"], writes()
    assert len(pacc.runs(journal=JOURNAL)) == 1


async def elicitation(framework):
    questions = []

    def person(message):
        questions.append(message)
        return {"approve": True}

    def send():
        answer = yield from call("run_plan", plan=APPROVAL_IN_A_LOOP)
        if framework.__name__.endswith("langchain"):
            # LangChain starts a call again for each reply, so it is asked once in a call.
            answer = yield from call("get_run", run_id=answer["run_id"])
        assert answer["output"] == ["closed-ann", "closed-bob"], answer

    script = Script(send())
    await framework.over_mcp(script, SERVER, person)
    assert script.finished and writes() == ["refund 1", "close ann", "refund 2", "close bob"], writes()
    assert len(questions) == 2 and "ann" in questions[0] and "bob" in questions[1], questions


if __name__ == "__main__":
    framework, conversation = sys.argv[1:3]
    asyncio.run(globals()[conversation](importlib.import_module(f"integration.frameworks.with_{framework}")))
    print("Every answer was right.")
