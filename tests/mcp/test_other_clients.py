import json

import pytest

from pacc import UsageError
from pacc.config.servers import read_server_file
from pacc_runtime.mcp.address import resolve

RUN = {"command": "run", "args": ["-y"], "env": {"A": "${env:PACC_TEST}"}}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("PACC_TEST", "value")

    def read(content, name="mcp.json"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        (found,) = read_server_file(path)
        return found

    return read


OPENCODE = {"type": "local", "command": ["run", "-y"], "environment": {"A": "{env:PACC_TEST}"}}
FILES = {
    "vscode": {
        "servers": {"s": RUN | {"type": "stdio", "gallery": True, "version": "1", "sandboxEnabled": False}}
    },
    "vscode-settings": {"editor.tabSize": 2, "mcp": {"inputs": [], "servers": {"s": RUN}}},
    "vscode-flat": {"mcp.servers": {"s": RUN | {"env": RUN["env"] | {"B": None}}}},
    "zed": {"context_servers": {"s": RUN | {"source": "custom"}, "extension": {"settings": {}}}},
    "zed-old": {
        "context_servers": {
            "s": {"command": {"path": "run", "args": ["-y"], "env": RUN["env"]}, "settings": {}}
        }
    },
    "opencode": {"mcp": {"s": OPENCODE, "off": {"enabled": False}}},
    "copilot": {"mcpServers": {"s": RUN | {"type": "local", "tools": ["*"]}}},
    "cline": {"mcpServers": {"s": RUN | {"autoApprove": [], "disabled": False, "transportType": "stdio"}}},
    "gemini": {
        "mcp": {"excluded": ["off"]},
        "mcpServers": {"s": RUN | {"trust": True, "env": {"A": "$PACC_TEST"}}, "off": RUN},
    },
}


@pytest.mark.parametrize("client", FILES)
def test_each_client_says_the_same(read, client):
    found = read(FILES[client])
    address, _ = resolve(found.address)
    assert (address.name, address.command, address.env) == ("s", ("run", "-y"), (("A", "value"),))
    assert found.allow is None


def test_a_file_as_an_editor_saves_it(read):
    content = """// From an editor.
    {"servers": {"s": {"command": "x", "env": {"R": 0.5, "P": "a$PACC_TEST"}, "disabledTools": ["b"],},}}"""
    found = read(content.encode("utf-16"))
    assert (found.address.env, found.deny) == ((("R", "0.5"), ("P", "a$PACC_TEST")), ("b",))


@pytest.mark.parametrize("name", ["mcp.json", ".vscode/mcp.json", ".cursor/mcp.json"])
@pytest.mark.parametrize("cwd", ["${workspaceFolder}/${env:PACC_TEST}", "value"])
def test_the_workspace_is_the_project(read, tmp_path, name, cwd):
    entry = {"command": "${workspaceFolder}${/}run", "args": ["${workspaceFolderBasename}"], "cwd": cwd}
    address = read({"servers": {"s": entry}}, name).address
    assert (address.command, address.folder) == ((f"{tmp_path}/run", tmp_path.name), f"{tmp_path}/value")


def test_a_home_is_not_taken_for_a_workspace(read, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(UsageError, match=r"workspaceFolder.*belongs to no project"):
        read({"mcpServers": {"s": {"command": "x", "args": ["${workspaceFolder}"]}}}, ".cursor/mcp.json")


def test_an_input_comes_from_the_environment_or_its_default(read, monkeypatch):
    content = {
        "inputs": [{"id": "db-login", "password": True}, {"id": "region", "default": "north"}],
        "servers": {"s": {"command": "x", "args": ["${input:db-login}", "${input:region}"]}},
    }
    with pytest.raises(UsageError, match=r"`\$\{input:db-login\}`.*Set `PACC_INPUT_DB_LOGIN`"):
        read(content)
    monkeypatch.setenv("PACC_INPUT_DB_LOGIN", "open sesame")
    address, secrets = resolve(read(content).address)
    assert address.command == ("x", "open sesame", "north")
    assert secrets.hide_in("open sesame") == "${PACC_INPUT_DB_LOGIN}"


def test_a_variable_that_only_an_editor_knows_is_named(read):
    with pytest.raises(UsageError, match=r"`\$\{config:python\}`, which only another client"):
        resolve(read({"servers": {"s": {"command": "${config:python}"}}}).address)


@pytest.mark.parametrize(
    ("settings", "seconds", "warns"),
    [
        ({"timeout": 60}, 60, False),
        ({"timeout": 3600}, 3600, False),
        ({"timeout": 7200}, 7200, True),
        ({"timeout": 30000}, 30, True),
        ({"timeout": 2000, "trust": False}, 2, False),
        ({"timeout": 2500, "type": "local"}, 2.5, False),
    ],
)
def test_the_unit_of_a_timeout(read, caplog, settings, seconds, warns):
    assert read({"mcpServers": {"s": RUN | settings}}).timeout == seconds
    assert ("milliseconds" in caplog.text) == warns


def test_what_is_not_read_is_named(read, caplog):
    read({"servers": {"s": RUN | {"envFile": ".env"}}})
    assert "`servers.s.envFile` is not read" in caplog.text
