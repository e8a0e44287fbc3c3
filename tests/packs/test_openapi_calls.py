"""What the tools of an OpenAPI file send, and what they make of answers. Every server is the test's own."""

import json
from email import message_from_bytes

import anyio
import pytest

import pacc
from pacc import ToolContext, ToolError
from pacc.toolsources.loader import load_tools
from pacc_runtime import OutcomeUnknown
from pacc_tools.http._answers import HttpError

JSON = {"Content-Type": "application/json"}
SECRET = "s3cr3t/T0ken+value"
COLOURS, RGB = ["blue", "black"], {"R": 100, "G": 200}


@pytest.fixture
def api(server, tmp_path):
    """Saves a file with the one operation `op`, and gives a function that calls it."""

    def api(route, settings="", **operation):
        method, path = route.split()
        paths = {path: {method.lower(): {"operationId": "op", **operation}}}
        document = {"openapi": "3.1.0", "servers": [{"url": f"{server.url}/v1/"}], "paths": paths}
        (tmp_path / "api.json").write_text(json.dumps(document))
        (tmp_path / "pacc.toml").write_text(f'[openapi.shop]\nfile = "api.json"\n{settings}')
        tool = load_tools([tmp_path / "pacc.toml"]).tools["op"]
        context = ToolContext(workdir=None, idempotency_key="key-1")
        return lambda **arguments: anyio.run(tool.invoke, arguments, context)

    return api


def body(media_type, schema, **media):
    return {"required": True, "content": {media_type: {"schema": schema, **media}}}


@pytest.mark.parametrize(
    ("place", "style", "explode", "value", "sent"),
    [
        ("path", None, None, "a/b?c#d é%2F", "/a%2Fb%3Fc%23d%20%C3%A9%252F"),
        ("path", None, None, 7.0, "/7"),
        ("path", None, None, ["a,b", "c"], "/a%2Cb,c"),
        ("path", "simple", True, RGB, "/R=100,G=200"),
        ("path", "label", False, COLOURS, "/.blue,black"),
        ("path", "label", True, RGB, "/.R=100.G=200"),
        ("path", "matrix", False, RGB, "/;c=R,100,G,200"),
        ("path", "matrix", True, COLOURS, "/;c=blue;c=black"),
        ("query", None, None, "a&b=c+d", "/x?c=a%26b%3Dc%2Bd"),
        ("query", None, None, [False, 0, ""], "/x?c=false&c=0&c="),
        ("query", None, None, None, "/x"),
        ("query", None, None, RGB, "/x?R=100&G=200"),
        ("query", "form", False, COLOURS, "/x?c=blue,black"),
        ("query", "spaceDelimited", False, COLOURS, "/x?c=blue%20black"),
        ("query", "pipeDelimited", False, COLOURS, "/x?c=blue%7Cblack"),
        ("query", "deepObject", True, {"a": {"b": [1]}}, "/x?c%5Ba%5D%5Bb%5D%5B0%5D=1"),
    ],
)
def test_styles(api, server, place, style, explode, value, sent):
    given = {key: each for key, each in {"style": style, "explode": explode}.items() if each is not None}
    api("GET /{c}" if place == "path" else "GET /x", parameters=[{"name": "c", "in": place, **given}])(
        c=value
    )
    assert server.requests[0].path == f"/v1{sent}"


def test_headers_cookies_and_whole_values(api, server):
    parameters = [
        {"name": "X-Tags", "in": "header"},
        {"name": "sid", "in": "cookie"},
        {"name": "to", "in": "query", "allowReserved": True},
        {"name": "filter[by]", "in": "query", "content": {"application/json": {}}},
    ]
    call = api("GET /x?beta=true#list", parameters=parameters)
    call(X_Tags=COLOURS, sid="1; admin=1", to="a/b&c#d", filter_by="x")
    (request,) = server.requests
    assert request.path == "/v1/x?beta=true&to=a/b%26c%23d&filter%5Bby%5D=%22x%22"
    assert (request.headers["x-tags"], request.headers["cookie"]) == ("blue,black", "sid=1%3B%20admin%3D1")
    with pytest.raises(ToolError, match="line break"):
        call(X_Tags="a\r\nHost: b")


@pytest.mark.parametrize("value", ["", ".", "..", "../admin", "a/../..", "..\\admin", [], None])
def test_a_path_argument_stays_in_its_segment(api, server, value):
    with pytest.raises(ToolError, match="`id` is part of the URL's path"):
        api("DELETE /orders/{id}/notes")(id=value)
    assert server.requests == []


def test_the_keys_of_an_object_cannot_set_another_parameter(api, server):
    call = api("GET /x", parameters=[{"name": name, "in": "query"} for name in ("filter", "owner")])
    with pytest.raises(ToolError, match="`filter` cannot set the parameter `owner`"):
        call(filter={"owner": "me"})
    assert server.requests == []


FIELDS = {"properties": {"a-b": {}, "meta": {}, "n": {"type": "integer"}}}
FORM = "application/x-www-form-urlencoded"


@pytest.mark.parametrize(
    ("declared", "arguments", "media_type", "sent"),
    [
        (body("application/json", FIELDS), {"a_b": None, "n": 2.0}, None, {"a-b": None, "n": 2}),
        (body("application/json", FIELDS), {}, None, {}),
        (body("application/merge-patch+json", {"type": "array"}), {"body": [1]}, None, [1]),
        (body("*/*", {}), {"body": "a"}, "application/json", "a"),
        (body(FORM, FIELDS), {"a_b": ["1&", 2], "meta": {"k": 1}}, None, b"a-b=1%26&a-b=2&meta=%7B%22k%22%3A1%7D"),
        (body(FORM, FIELDS, encoding={"meta": {"style": "deepObject"}}), {"meta": {"k": 1}}, None, b"meta%5Bk%5D=1"),
        (body("text/csv", {}), {"body": "a,é"}, "text/csv; charset=utf-8", "a,é".encode()),
    ],
)  # fmt: skip
def test_bodies(api, server, declared, arguments, media_type, sent):
    api("POST /x", requestBody=declared)(**arguments)
    (request,) = server.requests
    assert request.headers["content-type"] == (media_type or next(iter(declared["content"])))
    assert request.headers["idempotency-key"] == "key-1"
    assert request.body == (
        sent if isinstance(sent, bytes) else json.dumps(sent, ensure_ascii=False, separators=",:").encode()
    )


def test_an_optional_body_is_left_out(api, server):
    api("POST /x", requestBody=body("application/json", FIELDS) | {"required": False})()
    assert (server.requests[0].body, server.requests[0].headers["content-type"]) == (b"", None)


def test_multipart(api, server):
    schema = {"properties": {"file": {"type": "string", "format": "binary"}, "meta": {}, "tags": {}}}
    api("POST /x", requestBody=body("multipart/form-data", schema))(
        file="a\r\n--b", meta={"k": 1}, tags=[1, 2]
    )
    (request,) = server.requests
    message = message_from_bytes(
        f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode() + request.body
    )
    assert [
        (part.get_param("name", header="content-disposition"), part.get_filename(), part.get_payload())
        for part in message.get_payload()
    ] == [("file", "file", "a\r\n--b"), ("meta", None, '{"k":1}'), ("tags", None, "1"), ("tags", None, "2")]


def test_results(api, server):
    server.routes |= {"/v1/json": (201, JSON, b'{"n": 1}'), "/v1/none": (204, {"ETag": "v1"}, b"")}
    call = api("POST /{name}", responses={"201": {"content": {"text/xml": {}, "application/json": {}}}})
    assert (call(name="json"), call(name="none")) == ({"n": 1}, None)
    assert server.requests[0].headers["accept"] == "application/json"
    assert api("HEAD /none")()["etag"] == "v1"


@pytest.mark.parametrize(
    ("method", "status", "error"),
    [
        ("POST", 404, ToolError),
        ("PUT", 429, ToolError),
        ("POST", 302, HttpError),
        ("PATCH", 500, HttpError),
        ("DELETE", 504, OutcomeUnknown),
        ("POST", None, OutcomeUnknown),
        ("GET", 504, ToolError),
        ("HEAD", None, ToolError),
    ],
)
def test_only_a_refusal_says_that_nothing_changed(api, server, method, status, error):
    server.routes["/v1/x"] = status and (status, {}, b"")
    with pytest.raises(error):
        api(f"{method} /x")()
    assert len(server.requests) == 1


def test_a_get_that_is_declared_a_write_may_have_happened(api, server):
    server.routes["/v1/x"] = None
    with pytest.raises(OutcomeUnknown):
        api("GET /x", '[overrides.op]\neffect = "write"')()


def test_it_reaches_only_its_own_server(api, server, serve):
    other = serve()
    server.routes["/v1/x"] = 302, {"Location": other.url}, b""
    with pytest.raises(ToolError, match="not an allowed host"):
        api("GET /x", '[http]\nallow = ["127.0.0.1"]')()
    api(f"GET @{other.host}/x")()
    api("GET /y", f'base_url = "{server.url}/v2"', servers=[{"url": other.url}])()
    assert [request.path for request in server.requests[1:]] == [f"/v1/@{other.host}/x", "/v2/y"]
    assert other.requests == []


def test_the_http_packs_settings_apply(api, server):
    shared = f"""
        [http]
        max_bytes = 1
        headers."{server.host}" = {{X-A = "shared", X-B = "shared"}}
        headers."other.test" = {{X-C = "${{PACC_TEST_UNSET}}"}}
    """
    with pytest.raises(ToolError, match="larger than the limit"):
        api("GET /x", f'headers = {{X-A = "own"}}{shared}')()
    assert [server.requests[0].headers[name] for name in ("x-a", "x-b", "x-c")] == ["own", "shared", None]


def test_secrets_are_sent_and_never_stored(api, server, tmp_path, monkeypatch):
    monkeypatch.setenv("PACC_TEST_TOKEN", SECRET)
    monkeypatch.setenv("PACC_TEST_KEY", "k3y/in+query")

    def echo(status):
        return lambda seen: (status, JSON, json.dumps([seen.headers["authorization"], seen.path]).encode())

    server.routes |= {"/v1/ok": echo(200), "/v1/bad": echo(400)}
    api(
        "GET /{id}",
        'headers = {Authorization = "Bearer ${PACC_TEST_TOKEN}"}\nquery = {k = "${PACC_TEST_KEY}"}',
    )
    plan = 'step a = op(id: "ok")\nstep b = try op(id: "bad")\noutput [a, b]'
    result = pacc.run(plan, tools=[tmp_path / "pacc.toml"], journal=tmp_path / "runs.db")
    assert result.output[0] == ["Bearer [secret]", "/v1/ok?k=[secret]"]
    assert "400" in str(result.output[1])
    assert server.requests[0].headers["authorization"] == f"Bearer {SECRET}"
    assert server.requests[0].path.endswith("?k=k3y%2Fin%2Bquery")
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("runs.db*") if file.is_file())
    assert b"[secret]" in stored and b"s3cr3t" not in stored and b"k3y" not in stored


def test_a_resumed_run_loads_the_file_and_its_settings_again(api, server, tmp_path):
    api("POST /x", f'base_url = "{server.url}/v2"\n[overrides.op]\napproval = true')
    config, journal = tmp_path / "pacc.toml", tmp_path / "runs.db"
    waiting = pacc.run("step a = op()", tools=[f"settings:{config}", tmp_path / "api.json"], journal=journal)
    assert (waiting.status, server.requests) == ("waiting", [])
    assert pacc.resume(waiting.run_id, journal=journal, approver=lambda asked: True).output == "ok"
    assert [request.path for request in server.requests] == ["/v2/x"]
