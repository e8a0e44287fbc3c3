"""`pacc serve` with the Python SDK's client, over both transports and both generations of the protocol."""

import json
import os
from contextlib import asynccontextmanager, chdir
from pathlib import Path
from urllib.parse import urlsplit

import anyio
import httpx2
import pytest
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitResult

import pacc
from integration.serve.serving import PACC, SERVE, TOKENS, calls, held_plan, http_server
from mcp import Client, StdioServerParameters

pytestmark = pytest.mark.anyio

OLD, NEW = "legacy", "2026-07-28"
ACCEPT = ElicitResult(action="accept", content={"approve": True})


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("http")
    with chdir(folder), http_server() as url:
        yield url, folder


@pytest.fixture
def url(shared_server, monkeypatch):
    monkeypatch.chdir(shared_server[1])
    Path("calls.log").write_text("")
    return shared_server[0]


def over_stdio(*flags, **options):
    return Client(StdioServerParameters(command=PACC, args=[*SERVE[1:], *flags], cwd=os.getcwd()), **options)


@asynccontextmanager
async def over_http(url, who="ANN", **options):
    headers = {"Authorization": f"Bearer {TOKENS[who]}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


async def run(client, plan, **more):
    return (await client.call_tool("run_plan", {"plan": plan, **more})).structured_content


async def get(client, answer):
    return (await client.call_tool("get_run", {"run_id": answer["run_id"]})).structured_content


async def until_called(call):
    with anyio.fail_after(60):
        while call not in calls():
            await anyio.sleep(0.01)


async def until_completed():
    with anyio.fail_after(60):
        while any(each.status == "running" for each in pacc.runs()):
            await anyio.sleep(0.02)


class Person:
    def __init__(self):
        self.replies, self.questions = [], []

    async def __call__(self, context, question):
        self.questions.append(question.message)
        return self.replies.pop(0)


async def check_approvals(client, person):
    person.replies = [ACCEPT, ACCEPT]
    loop = 'step gone = for name in ["a", "b"] max 2 { step d = delete(name: name) }'
    assert (await run(client, loop))["output"] == ["a", "b"]
    assert len(person.questions) == 2 and 'name: "a"' in "".join(person.questions)

    for refusal in (
        ElicitResult(action="decline"),
        ElicitResult(action="accept", content={"approve": False}),
    ):
        person.replies = [refusal]
        assert (await run(client, 'step d = delete(name: "c")'))["status"] == "failed"

    person.replies = [ElicitResult(action="cancel"), ACCEPT]
    dismissed = await run(client, 'step d = delete(name: "d")')
    assert (dismissed["status"], sorted(calls())) == ("waiting", ["delete a", "delete b"])
    assert (await get(client, dismissed))["output"] == "d"


async def check_cancellation(client, order):
    async with anyio.create_task_group() as group:
        group.start_soon(run, client, held_plan(order))
        await until_called(f"hold {order}")
        group.cancel_scope.cancel()
    await client.list_tools()
    Path(str(order)).touch()
    await until_completed()
    attached = await run(client, held_plan(order))
    assert (attached["output"], calls().count(f"refund {order}")) == (f"receipt-{order}", 1)
    # That answer arrived, so the same plan is now a new job.
    assert (await run(client, held_plan(order)))["run_id"] != attached["run_id"]
    assert calls().count(f"refund {order}") == 2


@pytest.mark.parametrize("mode", [OLD, NEW])
async def test_over_stdio(cli, mode):
    person = Person()
    async with over_stdio(mode=mode, elicitation_callback=person) as client:
        await check_approvals(client, person)
        await check_cancellation(client, 1)


@pytest.mark.parametrize(("mode", "order"), [(OLD, 1), (NEW, 2)])
async def test_over_http(url, mode, order):
    person = Person()
    async with over_http(url, mode=mode, elicitation_callback=person) as client:
        await check_approvals(client, person)
        await check_cancellation(client, order)


async def test_more_approvals_in_a_row_than_a_client_has_rounds(url):
    person = Person()
    person.replies = [ACCEPT] * 11
    plan = "\n".join(f'step s{n} {f"after s{n - 1}" if n else ""} = delete(name: "{n}")' for n in range(11))
    async with over_http(url, mode=NEW, elicitation_callback=person) as client:
        paused = await run(client, plan)
        assert (paused["status"], len(calls())) == ("waiting", 8)
        assert ((await get(client, paused))["output"], len(calls())) == ("10", 11)


async def test_replies_count_only_for_the_questions_that_were_asked(url):
    async with over_http(url, mode=NEW) as client:
        waiting = await run(client, 'step d = delete(name: "unasked")')
        arguments, replies = {"run_id": waiting["run_id"]}, {waiting["waiting"][0]["call"]: ACCEPT}
        result = await client.call_tool("get_run", arguments, input_responses=replies)
        assert (result.structured_content["status"], calls()) == ("waiting", [])
        pacc.deny(waiting["run_id"])
        assert (await get(client, waiting))["status"] == "failed"


async def test_results_are_structured_and_bad_calls_are_explained(url):
    async with over_http(url) as client:
        listed = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert "writes" in listed["run_plan"].output_schema["properties"]
        assert listed["run_plan"].input_schema["required"] == ["plan"]
        found = await client.call_tool("find_tools", {"query": "pay back"})
        assert found.structured_content["tools"][0]["name"] == "refund"
        rejected = await client.call_tool("run_plan", {"plan": "step a = refnud(order: 1)"})
        assert not rejected.is_error and rejected.structured_content["status"] == "rejected"
        assert json.loads(rejected.content[0].text) == rejected.structured_content
        for arguments, hint in [({"plan": "output 1", "requestId": "r"}, "`request_id`"), ({}, "`plan`")]:
            result = await client.call_tool("run_plan", arguments)
            assert result.is_error and hint in result.content[0].text


async def test_a_value_nested_deeper_than_the_client_reads_is_cut(url):
    async with over_http(url, read_timeout_seconds=60) as client:
        answer = await run(client, "step a = Array.from({length: 220}).reduce(inner => [inner], 1)")
        assert "nested too deeply" in str(answer["output"]) and "is cut" in answer["notes"][0]


async def test_each_token_has_its_own_session(url):
    async with over_http(url, "ANN") as ann, over_http(url, "BOB") as bob:
        answer = await run(ann, 'step secret = "of Ann"')
        assert (await get(ann, answer))["output"] == "of Ann"
        assert (await get(bob, answer))["status"] == "rejected"
        assert (await run(bob, "step copy = secret"))["status"] == "rejected"
    assert not any(
        TOKENS["ANN"].encode() in file.read_bytes()
        for file in Path(".pacc").glob("runs.db*")
        if file.is_file()
    )


@pytest.mark.parametrize("version", [{}, {"MCP-Protocol-Version": NEW}])
def test_http_refuses_strangers(url, version):
    bearer = {"Authorization": f"Bearer {TOKENS['ANN']}"}
    with httpx2.Client(trust_env=False, headers=version) as http:
        for headers, status in [
            ({}, 401),
            ({"Authorization": "Bearer some-other-0123456789"}, 401),
            (bearer | {"Origin": "https://example.com"}, 403),
            (bearer | {"Origin": "null"}, 403),
            (bearer | {"Host": "example.com"}, 421),
        ]:
            assert http.post(url, json={}, headers=headers).status_code == status, headers
    assert urlsplit(url).hostname == "127.0.0.1"


async def test_a_connection_that_closes_without_a_cancellation_loses_its_answer(url):
    """With the older protocol, where the SDK would let the handler go on."""
    headers = {"Authorization": f"Bearer {TOKENS['BOB']}", "Accept": "application/json, text/event-stream"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    call = {"name": "run_plan", "arguments": {"plan": held_plan(3)}}
    async with httpx2.AsyncClient(trust_env=False, headers=headers) as http:
        opened = await http.post(
            url, json={"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
        )
        http.headers["Mcp-Session-Id"] = opened.headers["Mcp-Session-Id"]
        async with http.stream(
            "POST", url, json={"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}
        ):
            await until_called("hold 3")
    Path("3").touch()
    await until_completed()
    async with over_http(url, "BOB") as client:
        assert ((await run(client, held_plan(3)))["output"], calls().count("refund 3")) == ("receipt-3", 1)


async def test_in_front_of_the_servers_in_a_clients_own_file(cli):
    cli.write("box/a.txt", "one")
    files = Path(__file__).parents[3] / ".cache/mcp-servers/node_modules/.bin/mcp-server-filesystem"
    own = {"command": PACC, "args": ["serve", "--tools", "mcp.json"]}
    cli.write("mcp.json", {"mcpServers": {"pacc": own, "files": {"command": str(files), "args": ["box"]}}})
    async with Client(StdioServerParameters(**own, cwd=cli.folder)) as client:
        answer = await run(client, 'step a = read_text_file(path: "a.txt")')
        assert answer["output"] == {"content": "one"}
        assert (await run(client, 'step a = run_plan(plan: "output 1")'))["status"] == "rejected"


async def test_the_policy_holds_and_2500_tools_take_under_10_kb(cli):
    many = "import pacc\nfor n in range(2500):\n    globals()[f't{n}'] = pacc.tool(name=f't{n}')(lambda: 1)\n"
    cli.write("pacc.toml", "[policy.max_calls]\nrefund = 1\n")
    async with over_stdio("--tools", cli.write("many.py", many)) as client:
        listed = await client.list_tools()
        assert "2,504" in listed.tools[0].description
        assert len(json.dumps(listed.model_dump(by_alias=True, exclude_none=True))) < 10_000
        answer = await run(client, "step a = refund(order: 1)\nstep b = refund(order: 2)")
        assert (answer["status"], calls()) == ("rejected", [])
