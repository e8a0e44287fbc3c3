import json
import sys
from pathlib import Path

import pytest

from pacc import UsageError
from pacc.toolsources.loader import load_tools
from pacc_runtime.mcp.tools import usable
from pacc_runtime.schemas import schema_faults, schema_problem
from support import mcp_server
from support.mcp_server import entry


def servers(cli, **entries):
    return cli.write("mcp.json", {"mcpServers": entries})


def test_a_clash_names_both_servers_and_a_prefix_or_an_allowlist_settles_it(cli):
    with pytest.raises(UsageError, match=r"`reply`: one from the MCP server `a`.* server `b`.*`prefix`"):
        load_tools([servers(cli, a=entry(), b=entry())])
    a, b = (
        entry(allow=["pid", "put"], deny=["put"]),
        entry(prefix="b_", allow=["pid"], untrusted=True, timeout=5),
    )
    catalogue = load_tools([servers(cli, a=a, b=b, off={"disabled": True})] * 2)
    assert {name: (s.untrusted, s.timeout) for name, s in catalogue.specs.items()} == {
        "pid": (False, 120),
        "b_pid": (True, 5),
    }
    assert {cli.folder / "mcp.json", Path(mcp_server.__file__)} <= set(catalogue.files)


def test_pacc_toml_takes_servers_and_overrides_their_tools(cli):
    lines = [f"{key} = {json.dumps(value)}" for key, value in entry(prefix="s_", allow=["charge"]).items()]
    cli.write(
        "pacc.toml", "\n".join(["[mcpServers.shop]", *lines, "[overrides.s_charge]", "effect = 'read'"])
    )
    assert [(tool["name"], tool["effect"]) for tool in cli.json("tools")["tools"]] == [("s_charge", "read")]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "`mcpServers.s` needs either a `command`"),
        ({"comand": "x"}, "`mcpServers.s.comand` is not a setting. Did you mean `command`?"),
        ({"command": "x", "alow": []}, "Did you mean `allow`?"),
        ({"command": "x", "args": "-y"}, "`mcpServers.s.args` must be a list"),
        ({"command": "x", "env": {"A": []}}, "`mcpServers.s.env.A` must be text"),
        ({"command": "x", "headers": {"A": "b"}}, "does not apply"),
        ({"command": "x", "cwd": "nowhere"}, "is no folder"),
        ({"command": "x", "env": {"A": "${PACC_UNSET}"}}, "variable `PACC_UNSET`, which is not set"),
        ({"url": "file:///x"}, "http or https URL"),
        ({"url": "x", "type": "sse"}, "old `sse` transport"),
        ({"command": "pacc-no-such-program"}, "`pacc-no-such-program` cannot be started"),
        (
            {"command": "sh", "args": ["-c", "echo No licence >&2; exit 7"]},
            "No licence (It exited with status 7.)",
        ),
        ({"command": "sh", "args": ["-c", "cat >&2"], "startup_timeout": 0.1}, "could not be started"),
        (entry(allow=["charg"]), "Did you mean `charge`?"),
        (entry(overrides={"put": {"efect": "read"}}), "Did you mean `effect`?"),
    ],
)
def test_a_bad_entry_is_one_clear_line(cli, settings, said):
    with pytest.raises(UsageError) as caught:
        load_tools([servers(cli, s=settings)])
    assert said in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('{"mcpServers": {\n"a" 1}}', "not valid JSON, at line 2"),
        ({"mcp_servers": {}}, "Is `mcp_servers` meant to be `mcpServers`?"),
        ({"mcpServers": []}, "`mcpServers` must be a table"),
    ],
)
def test_a_bad_file(cli, content, said):
    assert said in cli("tools", "--tools", cli.write("mcp.json", content)).err


def test_without_the_sdk_the_message_says_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert "pacc-lang[mcp]" in cli("tools", "--tools", servers(cli, s=entry())).err


@pytest.mark.parametrize(
    "broken",
    [
        {"type": "string", "pattern": "("},
        {"type": "text-ish"},
        {"$ref": "other.json#/x"},
        {"$ref": "#/$defs/missing"},
        {"oneOf": [{"$ref": "a.json"}, {"$ref": "b.json"}]},
        {"not": {"pattern": "("}},
        {"minLength": "1"},
    ],
)
def test_only_what_cannot_be_checked_is_dropped_from_a_schema(broken):
    schema = usable({"type": "dict", "properties": {"a": broken, "n": {"type": "int"}}, "required": ["n"]})
    assert schema_problem(schema) is None
    assert not schema_faults(schema, {"a": "x", "n": 1})
    assert schema_faults(schema, {"n": "x"})
    assert schema_faults(schema, {})


def test_a_schema_that_refers_to_itself_for_ever_keeps_its_names():
    schema = usable({"properties": {"a": {"$ref": "#/properties/a"}}, "required": ["a"]})
    assert (schema_problem(schema), list(schema["properties"])) == (None, ["a"])
