import runpy

import pytest

from pacc.testing import ScriptedModel
from support.agents import prompt, verdict
from support.examples import EXAMPLES, copy_example
from support.model_server import ModelServer, says


@pytest.fixture
def server(monkeypatch):
    with ModelServer() as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server


def test_the_refund_run_replans_and_pays_no_one_twice(cli, server):
    example = EXAMPLES / "agent_refunds"
    by_text = (example / "first_try.plan").read_text().replace("send_email", "send_text")
    server.script("worker", says(by_text), says(verdict(1)))
    result = cli.json("ask", "Refund.", "--plan", example / "first_try.plan", "--tools", example / "shop.py")
    assert [plan["status"] for plan in result["plans"]] == ["failed", "completed"]
    lines = (cli.folder / "out/ledger.txt").read_text().splitlines()
    assert lines[0::2] == ["refund 7 20", "refund 8 35", "refund 9 12"]
    assert lines[1] == "text 7 Refunded: receipt-7"


def test_the_coder_cannot_stop_until_the_tests_pass(tmp_path):
    project = copy_example("fix_test", tmp_path) / "project"
    rewrite = """
    step old = read_file(path: "stats.py")
    step new = write_file(path: "stats.py") generate "Fix it." context old
    """
    model = ScriptedModel(
        ['step done = "All fixed!"', rewrite, {"content": "from statistics import median\n"}]
    )
    result = runpy.run_path(str(EXAMPLES / "agent_coder/coder.py"))["fix"](project, model=model)
    assert [plan.status for plan in result.plans] == ["failed", "failed", "completed"]
    assert "AssertionError" in prompt(model, 0) and "test_stats.py" in prompt(model, 0)


def test_the_research_agent_writes_a_report_and_keeps_its_plan(cli, server):
    plan = """
    step hits = search(query: "how honeybees survive winter")
    step pages = for hit in hits { step page = try fetch(id: hit.id) }
    step saved = write_file(path: "out/bees.md") generate "Write the report." context pages.filter(p => p.ok)
    """
    server.script("worker", says(plan), says({"content": "They cluster [cluster]."}), says(verdict(0.9)))
    tools = "--tools", "files", "--tools", EXAMPLES / "research/library.py"
    context = f"@{EXAMPLES / 'agent_research/house_style.txt'}"
    result = cli.json("ask", "Report on bees.", *tools, "--context", context, "--save-plan", "bees.plan")
    assert (result["status"], (cli.folder / "out/bees.md").read_text()) == (
        "completed",
        "They cluster [cluster].",
    )
    assert "fetch with `try`" in server.requests[0].prompt and '"id": "cluster"' in server.requests[1].prompt
    assert cli("check", "bees.plan", *tools).status == 0
