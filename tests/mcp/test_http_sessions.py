import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import pacc
from pacc.toolsources.loader import load_tools
from support.mcp_server import answer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, body = 202, b""
        if self.headers.get("mcp-session-id", self.server.session) != self.server.session:
            status = self.server.lost
        elif "id" in request:
            method, parameters = request["method"], request.get("params") or {}
            script = self.server.scripts.get(method)
            status, reply = script(parameters) if script else (200, answer(method, parameters))
            body = json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("mcp-session-id", self.server.session)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.session, server.lost, server.scripts = "first", 404, {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def tools_at(cli, server, **settings):
    entry = {"url": f"http://127.0.0.1:{server.server_port}", **settings}
    return [cli.write("mcp.json", {"mcpServers": {"s": entry}})]


def listing(*tools, **more):
    """As a server of 2026-07-28 spells it. Older ones have fewer keys."""
    whole = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    return 200, {"result": whole | {"tools": list(tools), **more}}


def make_modern(server):
    hello = listing(supportedVersions=["2026-07-28"], capabilities={"tools": {}})
    server.scripts |= {
        "server/discover": lambda _: hello,
        "tools/list": lambda _: listing({"name": "charge"}),
    }


REFUSAL = {"error": {"code": -32000, "message": "No such session of the browser"}}


@pytest.mark.parametrize("status", [404, 400])
def test_a_call_that_met_a_lost_session_is_sent_once_on_a_new_one(cli, server, status):
    server.lost, tools = status, tools_at(cli, server)
    program = pacc.compile("step a = charge()", tools=tools)
    server.session = "second"
    assert pacc.run(program).output == "done"
    server.session = "third"
    assert pacc.run("step a = charge()", tools=tools).output == "done"
    assert len((cli.folder / "calls.log").read_text().splitlines()) == 2


def test_a_call_that_alone_is_refused_with_400_is_not_sent_again(cli, server):
    calls = []
    server.scripts["tools/call"] = lambda parameters: (calls.append(parameters), (400, REFUSAL))[1]
    assert (pacc.run("step a = charge()", tools=tools_at(cli, server)).status, len(calls)) == ("failed", 1)


@pytest.mark.parametrize("status", [401, 429])
def test_a_write_that_is_turned_away_midway_is_not_begun_again(cli, server, status):
    begun = []

    def charge(parameters):
        if "requestState" in parameters:
            return status, REFUSAL
        begun.append(parameters)
        return 200, {"result": {"resultType": "input_required", "requestState": "charged"}}

    make_modern(server)
    server.scripts["tools/call"] = charge
    tools = tools_at(cli, server, overrides={"charge": {"retries": 1}})
    (waiting,) = pacc.run("step a = charge()", tools=tools).waiting
    assert (waiting.reason, len(begun)) == ("unknown-outcome", 1)


A, B = {"name": "a"}, {"name": "b"}


@pytest.mark.parametrize(
    "pages",
    [
        {None: listing(A, nextCursor=""), "": listing(B)},
        {None: listing(A, B, nextCursor=""), "": listing(A, B, nextCursor="")},
        {None: listing(A, B, nextCursor=""), "": (200, REFUSAL)},
        {None: listing(A, nextCursor="1"), "1": listing(nextCursor="2"), "2": listing(B, nextCursor="1")},
    ],
    ids=["empty", "empty-at-the-end", "empty-and-refused", "circle"],
)
def test_paging(cli, server, pages):
    server.scripts["tools/list"] = lambda parameters: pages[parameters.get("cursor")]
    assert list(load_tools(tools_at(cli, server)).specs) == ["a", "b"]


def test_odd_tools_are_kept_if_they_can_be_called_and_named_if_not(cli, server, caplog):
    header = {"properties": {"x": {"type": "object", "x-mcp-header": "no spaces"}}}
    kept = [
        {"name": "a", "description": 5, "annotations": {"readOnlyHint": "false"}, "outputSchema": "text"},
        {"name": "b", "inputSchema": {"type": "dict", "properties": [], "required": None}, "annotations": []},
        {"name": "c", "inputSchema": {"anyOf": [{"type": "object"}]}, "icons": 1},
        {"name": "d", "inputSchema": {"type": {}, "properties": {"x": 1}}, "outputSchema": {"type": 1}},
    ]
    odd = [
        None,
        {"name": 5},
        {"name": "list", "inputSchema": {"type": "array"}},
        {"name": "h", "inputSchema": header},
    ]
    make_modern(server)
    server.scripts["tools/list"] = lambda _: listing(*odd, *kept)
    specs = load_tools(tools_at(cli, server)).specs
    assert {name: spec.effect for name, spec in specs.items()} == dict.fromkeys("abcd", "write")
    warnings = [record.getMessage() for record in caplog.records if record.name == "pacc"]
    assert len(warnings) == 4
    assert "`list` of the MCP server `s` is left out. Its `inputSchema` does not describe" in warnings[2]
    with pytest.raises(pacc.UsageError, match=r"`allow` names the tool `h`.*x-mcp-header"):
        load_tools(tools_at(cli, server, allow=["h"]))
