import gc
import json

import anyio
import pytest

import pacc
from pacc.toolsources.loader import load_tools
from pacc_runtime.mcp.address import Secrets
from pacc_runtime.mcp.tools import value_of
from support.mcp_server import entry, is_running, text, wait_until

TOKEN = "tok-0123456789"


def plan(tool, **args):
    return {"steps": [{"id": "a", "operations": [{"tool": tool, "args": args}]}]}


def save(folder, **settings):
    path = folder / "mcp.json"
    path.write_text(json.dumps({"mcpServers": {"shop": entry(**settings)}}))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shop")


@pytest.fixture(scope="module")
def tools(folder):
    env = {"API_TOKEN": "${SHOP_TOKEN}", "REGION": "${SHOP_REGION:-north}", "PORT": 80}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_TOKEN", TOKEN)
        return load_tools([save(folder, env=env, overrides={"charge": {"retries": 3}})])


@pytest.fixture
def calls(folder):
    log = folder / "calls.log"
    log.write_text("")
    return lambda: len(log.read_text().splitlines())


def test_every_page_is_listed_and_a_missing_hint_means_the_worst(tools):
    assert {name: (s.declared_effect, s.idempotent, s.untrusted) for name, s in tools.specs.items()} == {
        "reply": ("read", False, False),
        "pid": ("read", False, False),
        "getenv": ("read", False, True),
        "put": ("write", True, True),
        "charge": (None, False, True),
    }
    assert {spec.timeout for spec in tools.specs.values()} == {120}


IMAGE = {"type": "image", "data": "AA==", "mimeType": "image/png"}


@pytest.mark.parametrize(
    ("result", "value"),
    [
        (text("ignored") | {"structuredContent": {"result": 3, "none": None}}, {"result": 3, "none": None}),
        (text('{"n": 12345678901234567890123}'), {"n": 12345678901234567890123}),
        (text("42"), 42),
        *((text(plain), plain) for plain in ("hello", "", "NaN", "1e999", "007", "{a: 1}", '{"a":1,"a":2}')),
        (text("[" * 5000 + "]" * 5000), "[" * 5000 + "]" * 5000),
        *((text(plain), plain) for plain in ("3.10", "3.0", "1e-07", "1234567e1", "-0", "42\n")),
        (text("0.5"), 0.5),
        ({"content": []}, None),
        ({"content": [*text("[1]")["content"], IMAGE]}, [[1], IMAGE]),
    ],
    ids=range(20),
)
def test_values(tools, result, value):
    assert pacc.run(plan("reply", result=result), tools=tools).output == value


def texts(*items):
    return {"content": [{"type": "text", "text": item} for item in items]}


STRINGS = {"type": "array", "items": {"type": "string"}}


@pytest.mark.parametrize(
    ("wanted", "result", "value"),
    [
        (STRINGS, texts(), []),
        (STRINGS, texts("a"), ["a"]),
        (STRINGS, texts("7"), ["7"]),
        (STRINGS, texts("7", "a"), ["7", "a"]),
        (STRINGS, texts('["a", "b"]'), ["a", "b"]),
        (STRINGS, texts("a") | {"structuredContent": {"result": ["a"]}}, ["a"]),
        ({"type": "array"}, texts('{"a": 1}'), [{"a": 1}]),
        ({"type": "array", "items": {"type": "array"}}, texts("[1]"), [[1]]),
        ({"type": "string"}, texts('{"a": 1}'), '{"a": 1}'),
        ({"type": "string"}, texts("a", "1"), "a\n1"),
        ({"type": "number"}, texts("3.10"), 3.1),
    ],
)
def test_an_output_schema_says_how_to_read_a_result(wanted, result, value):
    assert value_of(result, Secrets(), wanted) == value


def test_an_override_in_pacc_toml_shapes_and_checks_the_result(cli):
    lines = [f"{key} = {json.dumps(value)}" for key, value in entry(prefix="s_").items()]
    typed = "[overrides.s_charge]\nretries = 2\noutput_schema = {type = 'array', items = {type = 'int'}}"
    tools = load_tools([cli.write("pacc.toml", "\n".join(["[mcpServers.shop]", *lines, typed]))])
    assert pacc.run(plan("s_charge", result=texts("7")), tools=tools).output == [7]
    (error,) = pacc.run(plan("s_charge", result=texts("7", "x")), tools=tools).errors
    assert "does not fit its `output_schema`. `[1]` must be" in error.message
    assert len((cli.folder / "calls.log").read_text().splitlines()) == 2


def test_an_error_fails_a_write_which_is_not_tried_again(tools, calls):
    result = pacc.run(plan("charge", result=text("Card declined") | {"isError": True}), tools=tools)
    assert (result.status, calls()) == ("failed", 1)
    assert "Card declined" in result.errors[0].message


def test_a_protocol_error_fails_the_step(tools):
    result = pacc.run(plan("charge", error={"code": -32602, "message": "No such card"}), tools=tools)
    assert (result.status, result.usage.tool_calls) == ("failed", 1)
    assert "No such card" in result.errors[0].message


def test_an_unreadable_answer_to_a_write_waits_for_a_person(tools):
    (waiting,) = pacc.run(plan("charge", result={"content": 5}), tools=tools).waiting
    assert waiting.reason == "unknown-outcome"


def test_a_death_leaves_a_write_unknown_and_the_next_call_starts_the_server_again(tools, calls):
    before = pacc.run(plan("pid"), tools=tools).output
    (waiting,) = pacc.run(plan("charge", then="die"), tools=tools).waiting
    assert (waiting.reason, calls()) == ("unknown-outcome", 1)
    assert "Out of luck with ${SHOP_TOKEN} (It exited with status 1.)" in waiting.message
    assert pacc.run(plan("put", then="die"), tools=tools).status == "waiting"
    assert pacc.run(plan("pid"), tools=tools).output not in (before, None)


def test_the_environment_is_filled_in_and_a_credential_is_never_stored(tools, tmp_path):
    def getenv(name):
        return pacc.run(plan("getenv", name=name), tools=tools, journal=tmp_path / "runs.db").output

    assert [*map(getenv, ("API_TOKEN", "REGION", "PORT", "SHOP_TOKEN"))] == [
        "${SHOP_TOKEN}",
        "north",
        80,
        "unset",
    ]
    assert not any(TOKEN.encode() in file.read_bytes() for file in tmp_path.iterdir() if file.is_file())


def test_one_program_serves_runs_on_any_loop(tools):
    program = pacc.compile(plan("pid"), tools=tools)
    outputs = [pacc.run(program).output]

    async def run():
        outputs.append((await pacc.run_async(program)).output)

    async def several():
        async with anyio.create_task_group() as group:
            for _ in range(3):
                group.start_soon(run)

    anyio.run(several, backend="trio")
    anyio.run(several, backend="asyncio")
    assert isinstance(outputs[0], int)
    assert outputs == outputs[:1] * 7


def test_a_server_starts_under_trio_is_quiet_and_ends_with_its_tools(tmp_path, capfd):
    async def run():
        return (await pacc.run_async(plan("pid"), tools=[str(save(tmp_path))])).output

    pid = anyio.run(run, backend="trio")
    assert isinstance(pid, int)
    gc.collect()
    wait_until(lambda: not is_running(pid))
    assert capfd.readouterr() == ("", "")


def test_resume_loads_the_server_again_from_any_folder(cli, monkeypatch, tmp_path_factory):
    save(cli.folder, prefix="shop.", overrides={"charge": {"approval": True}})
    first = cli.json("run", cli.write("p.json", plan("shop.charge")), "--tools", "mcp.json")
    journal = ("--journal", cli.folder / ".pacc/runs.db")
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    cli("approve", first["run_id"], first["waiting"][0]["call"], *journal)
    assert cli.json("resume", first["run_id"], *journal)["output"] == "done"
