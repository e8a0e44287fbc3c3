"""`pacc.conductor` beside Conductor's real SDK, and with the servers that its declarations name."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import pacc
from integration.frameworks.environment import run_script
from integration.test_mcp_http import TOKEN, Shop
from pacc.agent.references import read_reference
from pacc.conductor import AgentRuntime, Context, Op, Plan, Step, ToolDef, plan_execute


@pytest.fixture(scope="module")
def seen():
    return json.loads(run_script(Path(__file__).with_name("beside_conductor.py")))


def test_every_argument_of_the_sdks_is_taken_with_its_default_or_refused_by_name(seen):
    assert seen["differences"] == []


def test_the_builders_give_the_sdks_json(seen):
    assert seen["ours"]["json"] == seen["theirs"]["json"]


@pytest.mark.parametrize("whose", ["ours", "theirs"])
def test_the_same_declarations_run_from_either_import(seen, whose):
    assert seen[whose]["plain"] == "sent tea"
    assert seen[whose]["guarded"] == ["FAILED", "guardrail"]
    assert seen[whose]["denied"] == ["FAILED", "rejected"]
    assert seen[whose]["sent"] == ["tea"]
    assert seen[whose]["planner_saw"] == [True, True]


def test_a_tool_of_an_mcp_server_is_declared_by_name(tmp_path):
    shop = Shop(tmp_path / "orders")
    try:
        config = {
            "server_url": f"http://127.0.0.1:{shop.port}/mcp",
            "headers": {"Authorization": f"Bearer {TOKEN}"},
        }
        tools = [ToolDef(name, tool_type="mcp", config=config) for name in ("stock", "order")]
        tools[1].approval_required = True
        plan = Plan([Step("both", [Op("stock", {"item": "tea"}), Op("order", {"count": 2})], parallel=True)])
        asked = []
        runtime = AgentRuntime(approver=lambda call: asked.append(call.tool) or True)
        result = runtime.run(plan_execute("shop", tools=tools), "Go.", plan=plan)
    finally:
        shop.kill()
    assert (result.output["result"], asked) == ([{"item": "tea", "count": 3}, {"result": 2}], ["order"])


@pytest.fixture(scope="module")
def wiki():
    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.headers["Authorization"] == "Bearer s3cret" else 401)
            self.end_headers()
            self.wfile.write("héé".encode())

        def log_message(self, *details):
            pass

    with HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/rules"
        server.shutdown()


def test_a_contexts_page(wiki, monkeypatch):
    headers = {"Authorization": "Bearer ${WIKI_TOKEN}"}
    with pytest.raises(pacc.UsageError, match="WIKI_TOKEN"):
        read_reference(Context(url=wiki, headers=headers))
    monkeypatch.setenv("WIKI_TOKEN", "s3cret")
    page = read_reference(Context(url=wiki, headers=headers, max_bytes=5))
    assert page == {"name": f"the page {wiki}", "text": "héé", "untrusted": True}
    assert (
        read_reference(Context(url=wiki, headers=headers, max_bytes=4))["text"]
        == "hé\n[The rest is cut off.]"
    )
    with pytest.raises(pacc.UsageError, match="401"):
        read_reference(Context(url=wiki))
    assert "could not be fetched" in read_reference(Context(url=wiki, required=False))["text"]
