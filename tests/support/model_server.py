"""A scripted Chat Completions server on loopback.

    with ModelServer() as server:
        server.script("worker", error(429, retry_after=0), says({"kind": "billing"}))
        model = OpenAIModel("worker", base_url=server.url)     # or a subprocess with `server.environment()`
        ...
        server.asked("worker")[0].body["messages"]

A model's replies are given in order, and the last one repeats. A reply may also be a function from the
`Request` to a reply. It runs in the request's own thread, so it can wait.
"""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}


@dataclass(frozen=True)
class Reply:
    # Text and bytes are sent as they are, and anything else as JSON.
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    path: str
    headers: Message
    body: dict

    @property
    def prompt(self):
        """The text of all its messages."""
        return "\n".join(str(message.get("content") or "") for message in self.body["messages"])


# Closes the connection without a response.
DROP = Reply(None, status=0)
# Gives no response for as long as the server runs.
HANG = Reply(None, status=-1)


def completion(message, finish="stop", usage=USAGE):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    return Reply({"object": "chat.completion", "choices": [choice], "usage": usage})


def says(content, finish="stop"):
    """A reply of this text, or of any other value as JSON."""
    return completion({"content": content if isinstance(content, str) else json.dumps(content)}, finish)


def calls(*pairs):
    """A reply that calls tools, each given as its name and its arguments."""
    functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in pairs]
    written = [{"id": f"id{n}", "type": "function", "function": f} for n, f in enumerate(functions)]
    return completion({"content": None, "tool_calls": written}, "tool_calls")


def error(status, message="Something went wrong.", *, retry_after=None, **fields):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Reply({"error": {"message": message, **fields}}, status, headers)


def echo_together(count):
    """Repeats each request's prompt, but only once `count` requests are waiting."""
    barrier = threading.Barrier(count)

    def reply(request):
        barrier.wait(timeout=30)
        return says(request.prompt)

    return reply


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.paths = {"/v1/chat/completions"}
        self.requests = []
        self.connections = set()
        self.closing = threading.Event()
        self._replies = {}
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def script(self, model, *replies):
        with self._lock:
            self._replies[model] = list(replies)

    def asked(self, model):
        return [request for request in self.requests if request.body.get("model") == model]

    def environment(self, model="worker"):
        """The variables that point the `pacc` command here."""
        return {
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": "",
            "PACC_MODEL": model,
            "NO_PROXY": "127.0.0.1",
        }

    def answer(self, request):
        model = request.body.get("model")
        with self._lock:
            self.requests.append(request)
            if request.path.partition("?")[0] not in self.paths:
                return Reply({"detail": "Not Found"}, 404)
            replies = self._replies.get(model)
            if not replies:
                return error(404, f"The model `{model}` does not exist.", code="model_not_found")
            reply = replies.pop(0) if len(replies) > 1 else replies[0]
        return reply(request) if callable(reply) else reply


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        # A client that was cancelled or timed out is gone by the time its reply is written.
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        data = self.rfile.read(length)
        reply = DROP
        if len(data) == length:
            reply = self.server.answer(Request(self.path, self.headers, json.loads(data)))
        if reply is HANG:
            self.server.closing.wait()
        if reply is HANG or reply is DROP:
            self.close_connection = True
        else:
            self._send(reply)

    def _send(self, reply):
        body = reply.body if isinstance(reply.body, str | bytes) else json.dumps(reply.body)
        data = body if isinstance(body, bytes) else body.encode()
        self.send_response(reply.status)
        for name, value in {"Content-Type": "application/json", **reply.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass
