import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import pacc
from support.mcp_server import answer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, body = 202, b""
        if self.headers.get("mcp-session-id", self.server.session) != self.server.session:
            status = 404
        elif "id" in request:
            reply = answer(request["method"], request.get("params") or {})
            status, body = 200, json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}).encode()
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
        server.session = "first"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_call_that_met_a_lost_session_is_sent_once_on_a_new_one(cli, server):
    tools = [cli.write("mcp.json", {"mcpServers": {"s": {"url": f"http://127.0.0.1:{server.server_port}"}}})]
    program = pacc.compile("step a = charge()", tools=tools)
    server.session = "second"
    assert pacc.run(program).output == "done"
    server.session = "third"
    assert pacc.run("step a = charge()", tools=tools).output == "done"
    assert len((cli.folder / "calls.log").read_text().splitlines()) == 2
