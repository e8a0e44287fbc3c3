"""A small MCP server on standard input and output, written out by hand so that it starts at once and can misbehave."""

import json
import os
import subprocess
import sys
import time

READ = {"readOnlyHint": True, "openWorldHint": False}
TOOLS = [
    {"name": "reply", "annotations": READ, "description": "Answers with its argument `result`."},
    {"name": "pid", "annotations": READ},
    {"name": "getenv", "annotations": {"readOnlyHint": True}},
    {"name": "put", "annotations": {"idempotentHint": True}},
    {"name": "charge"},
]


def entry(**settings):
    """Its entry in `mcpServers`."""
    return {"command": sys.executable, "args": ["-S", __file__], **settings}


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.02)


def text(value):
    return {"content": [{"type": "text", "text": str(value)}]}


def call(name, arguments):
    if name == "pid":
        return text(os.getpid())
    if name == "getenv":
        return text(os.environ.get(arguments["name"], "unset"))
    if name != "reply":
        with open("calls.log", "a") as log:
            print(name, os.getpid(), file=log)
    if arguments.get("then") == "die":
        sys.exit(f"Out of luck with {os.environ.get('API_TOKEN')}")
    if arguments.get("then") == "hang":
        import signal

        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(300)
    return arguments.get("result", text("done"))


def answer(method, parameters):
    if method == "initialize":
        identity = {"name": "scripted", "version": "1"}
        return {
            "result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": identity}
        }
    if method == "tools/list":
        start = int(parameters.get("cursor") or 0)
        page = [{"inputSchema": {"type": "object"}, **tool} for tool in TOOLS[start : start + 2]]
        return {"result": {"tools": page} | ({"nextCursor": str(start + 2)} if TOOLS[start + 2 :] else {})}
    if method == "tools/call":
        arguments = parameters.get("arguments") or {}
        if "error" in arguments:
            return {"error": arguments["error"]}
        return {"result": call(parameters["name"], arguments)}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    print("A banner, where only messages belong.", flush=True)
    print("A log line.", file=sys.stderr, flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            body = answer(request["method"], request.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
