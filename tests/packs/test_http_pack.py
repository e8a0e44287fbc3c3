"""Every request here is aimed at a server that the test started on loopback."""

import gzip
import json
import socket
import ssl
import subprocess

import anyio
import pytest

import pacc
from pacc import ToolContext, ToolError
from pacc_runtime import OutcomeUnknown
from pacc_tools import http
from pacc_tools.http import _exchange
from pacc_tools.http._answers import HttpError

JSON = {"Content-Type": "application/json"}
SECRET = "s3cr3t/T0ken+value"


def call(settings, method, url, backend="asyncio", **arguments):
    if not isinstance(settings, dict):
        settings = {"allow": [settings.host]}
    (tool,) = (tool for tool in http.tools(settings) if tool.spec.name == f"http_{method}")
    context = ToolContext(workdir=None, idempotency_key="key-1")
    return anyio.run(tool.invoke, {"url": url, **arguments}, context, backend=backend)


def redirect(location, status=302):
    return status, {"Location": location}, b""


@pytest.fixture
def with_secret(server, monkeypatch):
    monkeypatch.setenv("PACC_TEST_TOKEN", SECRET)
    return {"allow": ["127.0.0.1"], "headers": {server.host: {"Authorization": "Bearer ${PACC_TEST_TOKEN}"}}}


def test_effects():
    get, *writes = (tool.spec for tool in http.tools({"allow": ["a.test"]}))
    assert (get.effect, get.untrusted) == ("read", True)
    assert {(spec.effect, spec.guarded, spec.idempotent, spec.untrusted) for spec in writes} == {
        ("write", ("url",), False, True)
    }


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_get(server, backend):
    server.routes["/a"] = 200, {**JSON, "Set-Cookie": "id=1", "ETag": "v1"}, b'{"n": 1}'
    query = {"q": "a&b=é", "n": [1, True], "none": None}
    result = call(server, "get", f"{server.url}/a?x=%2f", backend, query=query)
    assert (result["status"], result["body"], result["headers"]["etag"]) == (200, {"n": 1}, "v1")
    assert "set-cookie" not in result["headers"]
    assert server.requests[0].path == "/a?x=%2f&q=a%26b%3D%C3%A9&n=1&n=true"


@pytest.mark.parametrize(
    ("headers", "content", "body"),
    [
        ({"Content-Type": "text/plain"}, b"[1]", "[1]"),
        ({"Content-Type": "text/plain; charset=ISO-8859-1"}, b"\xe9", "é"),
        ({"Content-Type": "text/html"}, b"<meta charset=cp1252>\xe9", "<meta charset=cp1252>é"),
        ({"Content-Type": "text/plain; charset=rot13"}, b"a\xff", "a\ufffd"),
        ({"Content-Type": "application/problem+json"}, "[1]".encode("utf-16"), [1]),
        ({**JSON, "Content-Encoding": "gzip"}, gzip.compress(b"[1]", mtime=0), [1]),
        (JSON, b"", None),
    ],
)
def test_bodies(server, headers, content, body):
    server.routes["/"] = 200, headers, content
    assert call(server, "get", server.url)["body"] == body


@pytest.mark.parametrize(
    ("headers", "content", "message"),
    [
        ({}, b"x" * 5_001, "larger than the limit of 5,000 bytes"),
        ({"Content-Encoding": "gzip"}, gzip.compress(b"x" * 2_000_000), "larger than the limit"),
        ({"Content-Encoding": "gzip"}, b"not gzip", "cannot be decompressed"),
        ({"Content-Encoding": "gzip"}, gzip.compress(bytes(range(32, 127)))[:-30], "cannot be decompressed"),
        ({"Content-Type": "image/png"}, b"\x89PNG\0", "its type is `image/png`"),
        (JSON, b"<html>", "not the JSON"),
        (JSON, b"[" * 4_000, "nested too deeply"),
    ],
    ids=range(7),
)
def test_unusable_bodies_fail_without_denying_a_write(server, headers, content, message):
    server.routes["/"] = 200, headers, content
    for method, error in (("get", ToolError), ("post", HttpError)):
        with pytest.raises(error, match=message):
            call({"allow": [server.host], "max_bytes": 5_000}, method, server.url)


@pytest.mark.parametrize(
    ("method", "arguments", "media_type", "body"),
    [
        ("post", {"json": {"a": "é"}}, "application/json", '{"a": "é"}'),
        ("put", {"text": "a,b", "headers": {"Content-Type": "text/csv"}}, "text/csv", "a,b"),
        ("patch", {"form": {"a": "1&b=2"}}, "application/x-www-form-urlencoded", "a=1%26b%3D2"),
        ("delete", {}, None, ""),
    ],
)
def test_writes(server, method, arguments, media_type, body):
    call(server, method, server.url, **arguments)
    (request,) = server.requests
    assert (request.method, request.headers["content-type"], request.body) == (
        method.upper(),
        media_type,
        body.encode(),
    )
    assert request.headers["idempotency-key"] == "key-1"


@pytest.mark.parametrize(
    ("method", "status", "error"),
    [
        ("get", 500, ToolError),
        ("post", 422, ToolError),
        ("post", 500, HttpError),
        ("post", 504, OutcomeUnknown),
    ],
)
def test_a_status_says_what_became_of_the_request(server, method, status, error):
    server.routes["/"] = status, {}, b"No\nway"
    with pytest.raises(error, match=f'{status}. The server said: "No way"'):
        call(server, method, server.url)
    assert call(server, method, server.url, accept_status=[status])["status"] == status


@pytest.mark.parametrize(
    ("url", "arguments", "message"),
    [
        ("ftp://{host}/", {}, "must start with"),
        ("http://me:pw@{host}/", {}, "no user or password"),
        ("http://{host}/a\r\nX: 1", {}, "not valid"),
        ("http://{host}/", {"headers": {"X-A": "1\r\nX-B: 2"}}, "line break"),
        ("http://{host}/", {"headers": {"X-A: 1\r\nX-B": "2"}}, "not a header's name"),
        ("http://{host}/", {"headers": {"Host": "a.test"}}, "cannot be set"),
        ("http://{host}/", {"headers": {"X-HTTP-Method-Override": "DELETE"}}, "cannot be set"),
        ("http://{host}/", {"headers": {"authorization": "x"}}, "is configured"),
        ("http://{host}/", {"json": 1, "text": "1"}, "only one of"),
        ("http://a.test:{port}/", {}, "not an allowed host"),
    ],
)
def test_refusals_send_nothing(server, with_secret, lookups, url, arguments, message):
    with pytest.raises(ToolError, match=message):
        call(with_secret, "post", url.format(host=server.host, port=server.server_port), **arguments)
    assert server.requests == lookups == []


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "127.1", "2130706433", "0x7f000001", "[::ffff:127.0.0.1]", "a.test"]
)
def test_loopback_is_refused_unless_listed(server, host):
    url = f"http://{host}:{server.server_port}/"
    with pytest.raises(ToolError, match="not a public address"):
        call({"allow": ["*"]}, "get", url)
    assert server.requests == []
    assert call({"allow": ["*"], "private_networks": ["127.0.0.1"]}, "get", url)["body"] == "ok"


def test_a_name_is_looked_up_once_and_proxies_are_ignored(server, serve, lookups, monkeypatch):
    proxy = serve()
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    host = f"a.test:{server.server_port}"
    result = call({"allow": ["a.test"], "private_networks": ["127.0.0.1"]}, "get", f"http://{host}/")
    assert (result["url"], server.requests[0].headers["host"]) == (f"http://{host}/", host)
    assert (lookups, proxy.requests) == (["a.test"], [])


def test_tls_is_verified_against_the_name_and_never_downgraded(server, serve, tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=a.test"
    subprocess.run(
        [*make.split(), "-addext", "subjectAltName=DNS:a.test"], cwd=tmp_path, check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    monkeypatch.setattr(_exchange, "_tls_context", _exchange._tls_context.__wrapped__)
    secure, settings = serve(tls), {"allow": ["*"], "private_networks": ["127.0.0.1"]}
    secure.routes["/down"] = redirect(server.url)
    assert call(settings, "get", f"https://a.test:{secure.server_port}/")["body"] == "ok"
    with pytest.raises(ToolError, match="certificate"):
        call(settings, "post", f"https://b.test:{secure.server_port}/")
    with pytest.raises(ToolError, match="not encrypted"):
        call(settings, "get", f"https://a.test:{secure.server_port}/down")


def test_the_guards_hold_across_redirects(server, serve):
    other = serve()
    server.routes = {"/a": redirect("/b"), "/b": redirect(other.url), "/loop": redirect("/loop")}
    server.routes["/bad"] = redirect(f"{server.url}x/")
    with pytest.raises(ToolError, match=r"redirect .* not an allowed host"):
        call(server, "get", f"{server.url}/a")
    with pytest.raises(ToolError, match="not a public address"):
        call({"allow": ["*", server.host]}, "get", f"{server.url}/a")
    with pytest.raises(ToolError, match="more than 10 times"):
        call(server, "get", f"{server.url}/loop")
    with pytest.raises(ToolError, match="not valid"):
        call(server, "get", f"{server.url}/bad")
    assert other.requests == []


def test_a_write_follows_only_its_own_hosts_307(server, serve):
    other, settings = serve(), {"allow": ["127.0.0.1"]}
    server.routes = {
        "/moved": redirect("/new", 307),
        "/away": redirect(other.url, 307),
        "/done": redirect("/x", 303),
    }
    call(settings, "post", f"{server.url}/moved", text="hi")
    assert [(request.path, request.body) for request in server.requests] == [
        ("/moved", b"hi"),
        ("/new", b"hi"),
    ]
    assert call(settings, "post", f"{server.url}/done")["headers"]["location"] == "/x"
    with pytest.raises(ToolError, match="only to the host that the plan names"):
        call(settings, "post", f"{server.url}/away")
    assert other.requests == []


def test_headers_stay_with_their_host(server, serve, with_secret):
    other = serve()
    server.routes = {
        "/a": redirect("/b"),
        "/b": redirect(other.url),
        "/echo": redirect(f"{other.url}/?t={SECRET}"),
    }
    other.routes["/"] = redirect(f"{server.url}/back")
    call(with_secret, "get", f"{server.url}/a", headers={"X-Mine": "1"})
    assert [request.headers["authorization"] for request in server.requests] == [f"Bearer {SECRET}"] * 2 + [
        None
    ]
    with pytest.raises(ToolError, match="would pass a secret"):
        call(with_secret, "get", f"{server.url}/echo")
    (request,) = other.requests
    assert request.headers["authorization"] is request.headers["x-mine"] is None


def test_an_echoed_secret_reaches_no_result_error_or_journal(server, with_secret, tmp_path):
    def echo(handler):
        sent = handler.headers["authorization"]
        return 200, {**JSON, "X-Echo": sent}, json.dumps({sent: sent}).replace("/", "\\/").encode()

    server.routes["/echo"] = echo
    server.routes["/error"] = 401, {}, f"{'x' * 490}{SECRET}".encode()
    server.routes["/garbage"] = lambda handler: handler.wfile.write(f"{SECRET}\r\n\r\n".encode()) and None
    plan = "\n".join(
        f'step {name} = try http_get(url: "{server.url}/{name}")' for name in ("echo", "error", "garbage")
    )
    result = pacc.run(plan, tools=http.tools(with_secret), journal=tmp_path / "runs.db", workdir=tmp_path)
    assert result.steps["echo"].output["value"]["body"] == {"Bearer [secret]": "Bearer [secret]"}
    assert all("[secret]" in result.steps[name].output["error"] for name in ("error", "garbage"))
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"[secret]" in stored
    assert b"s3cr3t" not in stored + repr(result).encode()


def test_the_timeout_is_for_the_whole_request(server):
    def drip(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while not server.closing.wait(0.01):
            handler.wfile.write(b".")

    server.routes["/"] = drip
    with pytest.raises(ToolError, match=r"timed out after 0\.1 seconds"):
        call({"allow": [server.host], "timeout": 0.1}, "get", server.url)


def test_a_write_that_never_left_is_refused(lookups):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ToolError, match="failed"):
            call({"allow": ["127.0.0.1"], "timeout": 2}, "post", f"http://127.0.0.1:{deaf.getsockname()[1]}/")


def test_a_write_whose_answer_is_lost_waits_for_a_person(server, tmp_path):
    server.routes["/"] = lambda handler: None
    tools = http.tools({"allow": [server.host]})
    result = pacc.run(
        f'step a = http_post(url: "{server.url}", json: 1)', tools=tools, journal=tmp_path / "runs.db"
    )
    assert [waiting.reason for waiting in result.waiting] == ["unknown-outcome"]
    (request,) = server.requests
    assert len(request.headers["idempotency-key"]) == 32


@pytest.mark.parametrize(
    "method, status, error, header, seconds",
    [
        ("get", 503, ToolError, "12", 12),
        ("post", 429, ToolError, "Wed, 21 Oct 2015 07:28:00 GMT", 0),
        ("put", 503, HttpError, "3", 3),
        ("get", 429, ToolError, "soon", None),
    ],
)
def test_retry_after_is_passed_on(server, method, status, error, header, seconds):
    server.routes["/busy"] = status, {"Retry-After": header}, b""
    with pytest.raises(error) as caught:
        call(server, method, f"{server.url}/busy")
    assert caught.value.retry_after == seconds
