"""Respells the servers in another MCP client's settings as pacc's own entries.

The file is that client's, so keys that mean nothing here pass. One that looks like a misspelling of ours does not.
"""

import logging
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import attrs

from pacc.config.tables import NAMES, Table
from pacc_runtime.suggest import nearest

# Where each client keeps them: most; VS Code's mcp.json and settings; Zed; OpenCode.
_PLACES = (
    ("mcpServers",),
    ("servers",),
    ("mcp", "servers"),
    ("mcp.servers",),
    ("context_servers",),
    ("mcp",),
)
_PROJECT_FOLDERS = (".vscode", ".cursor", ".zed", ".gemini", ".roo")
_SYNONYMS = {
    "transport": "type",
    "transportType": "type",
    "httpUrl": "url",
    "serverUrl": "url",
    "environment": "env",
    "includeTools": "allow",
    "tools": "allow",
    "excludeTools": "deny",
    "disabledTools": "deny",
}
_FOREIGN = ("alwaysAllow", "alwaysLoad", "autoApprove", "description", "dev", "enabled", "remote", "trust")
# Without these a server may not work, so they do not pass in silence.
_UNREAD = {"envFile": "env", "headersHelper": "headers"}
_GEMINI_KEYS = {"httpUrl", "trust", "includeTools", "excludeTools"}
_WITH_VARIABLES = ("command", "args", "cwd", "env", "url", "headers", "oauth")
_VARIABLE = re.compile(
    r"\$\{(?P<braced>[^{}]+)\}|\{(?P<opencode>(?:env|file):[^{}]+)\}|\$(?P<bare>[A-Za-z_]\w*)"
)
_HOUR, _DAY = 3_600, 86_400


def client_servers(top: Table, our_keys: Collection[str]) -> Iterator[tuple[Table, tuple[str, ...]]] | None:
    """Each server that is on, with the variables that hold its passwords. None if the file has no place for any."""
    for *outer, key in _PLACES:
        holder = top.values.get(outer[0]) if outer else top.values
        if isinstance(holder, dict) and key in holder:
            parent = top.child(outer[0]) if outer else top
            return _servers(parent.child(key), _inputs(parent), _chosen(top, parent.child(key)), our_keys)
    return None


def project_folder(table: Table) -> Path:
    """Where the client starts its servers."""
    return table.folder.parent if table.folder.name in _PROJECT_FOLDERS else table.folder


def _inputs(parent: Table) -> dict[str, dict[str, Any]]:
    """What VS Code asks its user for."""
    listed = parent.values.get("inputs")
    found = listed if isinstance(listed, list) else []
    return {str(each.get("id")): each for each in found if isinstance(each, dict)}


def _chosen(top: Table, servers: Table) -> list[str]:
    """Gemini CLI turns servers off in a table of its own."""
    if servers.keys != ("mcpServers",) or not isinstance(top.values.get("mcp"), dict):
        return list(servers.values)
    choice = top.child("mcp")
    given = {key: choice.values[key] for key in ("allowed", "excluded") if choice.values.get(key)}
    lists = attrs.evolve(choice, values=given).each(NAMES)
    wanted = set(lists.get("allowed", servers.values)) - set(lists.get("excluded", ()))
    return [name for name in servers.values if name in wanted]


def _servers(
    servers: Table, inputs: dict[str, dict[str, Any]], names: list[str], our_keys: Collection[str]
) -> Iterator[tuple[Table, tuple[str, ...]]]:
    passwords = tuple(_input_variable(name) for name, each in inputs.items() if each.get("password"))
    for table in map(servers.child, names):
        if table.values.get("enabled") is False or table.values.get("disabled") is True:
            continue
        if servers.keys == ("context_servers",) and not table.values.keys() & {"command", "url"}:
            _warn(table, None, "is left out, since only its Zed extension can start it.")
            continue
        values = _with_our_keys(table, our_keys)
        values |= _timeouts(table, values.pop("timeout")) if "timeout" in values else {}
        for key in values.keys() & _WITH_VARIABLES:
            values[key] = _filled(values[key], table, inputs)
        yield attrs.evolve(table, values=values), passwords


def _with_our_keys(table: Table, our_keys: Collection[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in table.values.items():
        if value is None or key in _FOREIGN or (key, value) == ("tools", ["*"]):
            continue
        if key in _UNREAD:
            _warn(table, key, f"is not read. Put what the server needs in its `{_UNREAD[key]}`.")
        elif key in _SYNONYMS:
            values.setdefault(_SYNONYMS[key], value)
        elif nearest(key, our_keys):
            values[key] = value
    match values.get("command"):
        case {"path": program, **rest}:
            values |= {key: rest[key] for key in ("args", "env") if rest.get(key)} | {"command": program}
        case [program, *arguments] if not values.get("args"):
            values |= {"command": program, "args": arguments}
    if isinstance(values.get("env"), dict):
        values["env"] = {name: value for name, value in values["env"].items() if value is not None}
    return values


def _timeouts(table: Table, given: Any) -> dict[str, Any]:
    """Cline, Zed and pacc count seconds. Gemini CLI, OpenCode and Copilot count milliseconds, under the same key."""
    if isinstance(given, dict) and _is_opencodes(table):
        ours = {"startup": "startup_timeout", "request": "timeout"}
        return {ours[key]: n / 1000 if type(n) is int else n for key, n in given.items() if key in ours}
    if type(given) not in (int, float) or not 1000 <= given < 1e15:
        return {"timeout": given}
    if (
        _is_geminis(table)
        or _is_opencodes(table)
        or table.values.get("type") == "local"
        or "tools" in table.values
    ):
        return {"timeout": given / 1000}
    is_round = given % 1000 == 0
    seconds = given / 1000 if given > (_HOUR if is_round else _DAY) else given
    if is_round or given > _HOUR:
        unit = "seconds, and not milliseconds" if seconds == given else f"milliseconds: {seconds:g} seconds"
        _warn(table, "timeout", f"is {given}, which is read as {unit}. Clients differ on its unit.")
    return {"timeout": seconds}


def _is_geminis(table: Table) -> bool:
    return table.folder.name == ".gemini" or not _GEMINI_KEYS.isdisjoint(table.values)


def _is_opencodes(table: Table) -> bool:
    return table.keys[0] == "mcp" and table.values.get("type") in ("local", "remote")


def _filled(value: Any, table: Table, inputs: dict[str, dict[str, Any]]) -> Any:
    """Paths are filled in. What comes from the environment becomes `${NAME}`, since it may be a secret."""
    if isinstance(value, dict):
        return {key: _filled(item, table, inputs) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, table, inputs) for item in value]
    return (
        _VARIABLE.sub(lambda found: _meaning(found, table, inputs), value)
        if isinstance(value, str)
        else value
    )


def _meaning(found: re.Match[str], table: Table, inputs: dict[str, dict[str, Any]]) -> str:
    if name := found["bare"]:
        # A dollar sign may also be part of a password.
        is_variable = _is_geminis(table) and (name in os.environ or found[0] == found.string)
        return f"${{{name}}}" if is_variable else found[0]
    if found["opencode"]:
        return f"${found[0]}" if _is_opencodes(table) else found[0]
    name = found["braced"]
    if name in os.environ:
        return found[0]
    if name.startswith("input:"):
        return _input(name.removeprefix("input:"), table, inputs)
    if name in ("workspaceFolder", "workspaceRoot", "workspaceFolderBasename"):
        project = project_folder(table)
        # These are a user's settings for every project. A server must not get their whole home in place of one.
        if table.folder.name == "User" or (project != table.folder and project == Path.home()):
            table.fail(
                None, f"uses `{found[0]}`, but this file belongs to no project. Write the path instead."
            )
        return project.name if name.endswith("Basename") else str(project)
    return {"userHome": os.path.expanduser("~"), "pathSeparator": os.sep, "/": os.sep}.get(name, found[0])


def _input(name: str, table: Table, inputs: dict[str, dict[str, Any]]) -> str:
    variable, default = _input_variable(name), inputs.get(name, {}).get("default")
    if variable in os.environ:
        return f"${{{variable}}}"
    if not isinstance(default, str):
        table.fail(
            None, f"uses `${{input:{name}}}`, which VS Code would ask you for. Set `{variable}` to its value."
        )
    return default


def _input_variable(name: str) -> str:
    return "PACC_INPUT_" + re.sub(r"\W", "_", name).upper()


def _warn(table: Table, key: str | None, complaint: str) -> None:
    logging.getLogger("pacc").warning("%s", table.sentence(key, complaint))
