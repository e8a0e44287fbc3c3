"""What `pacc serve` refuses before it serves, and what it asks. tests/integration/serve has the rest."""

import socket

import pytest

from pacc import Waiting
from pacc.gateway.server.approvals import _message
from pacc.toolsources.loader import load_tools

TOKEN, OTHER = "0123456789abcdef", "fedcba9876543210"
BOTH = ["--http", "0", "--token-env", "A", "--token-env", "B"]


@pytest.mark.parametrize(
    ("flags", "variables", "complaint"),
    [
        (["--http", "0"], {"PACC_TOKEN": " "}, "needs a bearer token in the variable `PACC_TOKEN`"),
        (["--http", "0"], {"PACC_TOKEN": "short"}, "16 or more"),
        (["--http", "0"], {"PACC_TOKEN": f"Bearer {TOKEN}"}, "with no space"),
        (["--http", "0", "--token-env", TOKEN], {}, "and not a token"),
        (BOTH, {"A": TOKEN, "B": f"{TOKEN}\r\n"}, "`A` and `B` hold the same token"),
        ([*BOTH, "--session", "s"], {"A": TOKEN, "B": OTHER}, "each token has its own"),
        (["--http", "0", "--session", ""], {"PACC_TOKEN": TOKEN}, "`--session` must be one line"),
        (["--token-env", "A"], {}, "is for `--http`"),
    ],
)
def test_bad_options(cli, monkeypatch, flags, variables, complaint):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    done = cli("serve", *flags)
    assert done.status == 2 and complaint in done.err and TOKEN not in done.err


def test_a_port_that_is_taken_or_is_among_the_servers(cli, monkeypatch):
    monkeypatch.setenv("PACC_TOKEN", TOKEN)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Cannot listen on port {port}" in cli("serve", "--http", port).err
        cli.write("mcp.json", {"mcpServers": {"front": {"url": f"http://localhost:{port}/mcp"}}})
        assert "`front` is this gateway itself" in cli("serve", "--http", port, "--tools", "mcp.json").err


def test_a_configuration_for_temporal(cli):
    cli.write("pacc.toml", 'engine = "temporal"')
    assert "--engine local" in cli("serve").err


@pytest.mark.parametrize(
    "words",
    [
        ["pacc", "serve"],
        ["pacc", "serve", "--tools", ".vscode/mcp.json"],
        ["/opt/bin/pacc.exe", "serve", "--tools=${workspaceFolder}/.vscode/mcp.json"],
        ["uvx", "--from", "pacc-lang[mcp]", "pacc", "serve", "--tools", "./.vscode/mcp.json"],
    ],
)
def test_the_entry_that_serves_its_own_file_is_left_out(cli, caplog, words):
    cli.write("pacc.toml", 'tools = [".vscode/mcp.json"]')
    file = cli.write(".vscode/mcp.json", {"servers": {"front": {"command": words[0], "args": words[1:]}}})
    assert not load_tools([file]).specs
    assert "`front` is left out" in caplog.text


def test_no_argument_can_hide_or_forge_another_in_a_question():
    args = {"body": "x" * 5000, "note\nto": "a\nb\u202e", "to": "zoë@example.com"}
    lines = _message("r1", Waiting("send@1", "approval", "mail", args, "It needs approval.")).splitlines()
    assert lines[2].endswith("... (3,002 more characters)")
    assert lines[3:5] == ['note\\nto: "a\\nb\\u202e"', 'to: "zoë@example.com"']
