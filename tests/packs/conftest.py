"""Servers on loopback, and a resolver that knows of nothing else."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


class Server(ThreadingHTTPServer):
    """`routes` maps a path to (status, headers, body), or to a function of the handler."""

    def __init__(self, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.routes, self.requests, self.closing = {}, [], threading.Event()
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"

    def handle_error(self, request, address):
        """Clients hang up on purpose."""


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append(
            SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body)
        )
        route = self.server.routes.get(self.path.partition("?")[0], (200, {}, b"ok"))
        if reply := route(self) if callable(route) else route:
            status, headers, content = reply
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *arguments):
        pass


@pytest.fixture
def lookups(monkeypatch):
    """The names that were looked up. Those under `.test` are at 127.0.0.1."""
    asked = []

    async def resolve(host, port):
        asked.append(host)
        if not host.endswith(".test"):
            raise socket.gaierror
        return ["127.0.0.1"]

    monkeypatch.setattr("pacc_tools.http._exchange.resolve", resolve)
    return asked


@pytest.fixture
def serve(lookups):
    started = []

    def serve(tls=None):
        started.append(server := Server(tls))
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        return server

    yield serve
    for server in started:
        server.closing.set()
        server.shutdown()
        server.server_close()


@pytest.fixture
def server(serve):
    return serve()
