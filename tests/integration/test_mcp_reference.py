"""Plans against npm's reference servers, which tests/integration/setup/mcp_servers.sh installs."""

from pathlib import Path

import pytest

import pacc
from pacc.toolsources.loader import load_tools
from support.examples import copy_example

MODULES = Path(__file__).parents[2] / ".cache/mcp-servers/node_modules"
# Some of its other tools fetch URLs.
ALLOWED = ["echo", "get-env", "get-structured-content", "get-tiny-image", "trigger-long-running-operation"]


def load(cli, name, **settings):
    entry = {"command": str(MODULES / f".bin/mcp-server-{name}"), **settings}
    return load_tools([cli.write("mcp.json", {"mcpServers": {name: entry}})])


def test_the_filesystem_server(cli):
    cli.write("box/a.txt", "one")
    tools = load(cli, "filesystem", args=["box"])
    traits = {name: (spec.effect, spec.idempotent) for name, spec in tools.specs.items()}
    assert [traits[name] for name in ("read_text_file", "write_file", "move_file")] == [
        ("read", False),
        ("write", True),
        ("write", False),
    ]
    plan = """
    step a = read_text_file(path: "a.txt")
    step b = write_file(path: "b.txt", content: a.content + " twö")
    step c = move_file(source: "b.txt", destination: "c.txt")
    step d = read_text_file(path: "c.txt")
    """
    assert pacc.run(plan, tools=tools).output == {"content": "one twö"}
    assert "ENOENT" in pacc.run('step a = read_text_file(path: "none")', tools=tools).errors[0].message
    with pytest.raises(pacc.PlanError, match="missing-argument"):
        pacc.compile('step a = write_file(path: "a")', tools=tools)


def test_the_filesystem_server_clashes_with_the_files_pack(cli):
    load(cli, "filesystem", args=["."])
    assert "`prefix`" in cli("tools", "--tools", "files", "--tools", "mcp.json").err


def test_the_everything_server(cli, monkeypatch):
    monkeypatch.setenv("DEMO_TOKEN", "demo-token-123")
    monkeypatch.setenv("UNRELATED", "private")
    tools = load(cli, "everything", allow=ALLOWED, env={"TOKEN": "${DEMO_TOKEN}"})
    plan = """
    step weather = `get-structured-content`(location: "Chicago")
    step echoes = for n in [1, 2, 3] { step e = echo(message: t"{{ n }}") }
    step env = `get-env`()
    step image = `get-tiny-image`()
    output [typeof weather.temperature, echoes, env.TOKEN, env?.UNRELATED ?? null, image[1].mimeType]
    """
    expected = ["number", ["Echo: 1", "Echo: 2", "Echo: 3"], "${DEMO_TOKEN}", None, "image/png"]
    assert pacc.run(plan, tools=tools).output == expected


def test_a_slow_call_times_out_and_the_server_goes_on(cli):
    tools = load(cli, "everything", allow=ALLOWED, overrides={ALLOWED[-1]: {"timeout": 0.5}})
    slow = pacc.run(f"step a = `{ALLOWED[-1]}`(duration: 60, steps: 1)", tools=tools)
    assert "timed out" in slow.errors[0].message
    assert pacc.run("step a = echo(message: 'on')", tools=tools).output == "Echo: on"


def test_the_example(cli, monkeypatch):
    example = copy_example("mcp", cli.folder)
    # npx takes a package that is installed here before it asks a registry.
    (example / "node_modules").symlink_to(MODULES)
    (example / ".npmrc").write_text("offline=true")
    monkeypatch.chdir(example)
    (waiting,) = cli.json("run", "agenda.plan", "--run-id", "r")["waiting"]
    cli("approve", "r", waiting["call"])
    agenda = cli.json("resume", "r")["output"]
    assert agenda == (example / "notes/agenda.txt").read_text()
    assert f"```\n{agenda}```" in (example / "README.md").read_text()
