"""Reads `mcpServers`, from `pacc.toml` or from the JSON file that other MCP clients share."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from pacc.config.clients import client_servers, project_folder
from pacc.config.tables import (
    FLAG,
    NAME,
    NAMES,
    PATH,
    TABLE,
    TEXT,
    Table,
    absolute,
    read_overrides,
    read_text,
)
from pacc_runtime.errors import UsageError
from pacc_runtime.mcp.address import Address, OAuth
from pacc_runtime.options import ANYTHING, SECONDS, Kind, one_of
from pacc_runtime.suggest import nearest
from pacc_runtime.text.lenient import ReadError, read_json
from pacc_runtime.text.places import Place, Source

_DEFAULT_CALL_TIMEOUT = 120.0

_WORD = Kind("text in quotes", lambda value: TEXT.holds(value) or type(value) in (int, float, bool))
_WORDS = Kind('a list, as in `["a", "b"]`', lambda v: isinstance(v, list) and all(map(_WORD.holds, v)))
_TRANSPORTS = one_of(
    "stdio", "local", "http", "remote", "streamable-http", "streamable_http", "streamableHttp"
)
_LOCAL = {"command": NAME, "args": _WORDS, "env": TABLE, "cwd": PATH}
_REMOTE = {"url": NAME, "headers": TABLE, "oauth": ANYTHING}
_OAUTH = {
    **dict.fromkeys(("client_id", "client_secret", "issuer", "redirect_uri"), NAME),
    "scopes": Kind(NAMES.expected, lambda value: TEXT.holds(value) or NAMES.holds(value)),
}
_OAUTH_SYNONYMS = {
    "clientId": "client_id",
    "clientSecret": "client_secret",
    "redirectUri": "redirect_uri",
    "scope": "scopes",
}
_KINDS = {
    **_LOCAL,
    **_REMOTE,
    "type": _TRANSPORTS,
    "prefix": TEXT,
    "allow": NAMES,
    "deny": NAMES,
    "overrides": ANYTHING,
    "untrusted": FLAG,
    "timeout": SECONDS,
    "startup_timeout": SECONDS,
    "disabled": FLAG,
}


@attrs.frozen(kw_only=True)
class ServerEntry:
    address: Address
    # Where it is written.
    file: Path
    prefix: str = ""
    # These three go by the server's own names for its tools.
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    overrides: Mapping[str, Mapping[str, Any]] = attrs.Factory(dict)
    # None leaves it to each tool's annotations.
    untrusted: bool | None = None
    timeout: float = _DEFAULT_CALL_TIMEOUT


def read_server_file(path: Path) -> tuple[ServerEntry, ...] | None:
    """None if the JSON file holds a plan instead."""
    text = read_text(path)
    try:
        content = read_json(text)
    except ReadError as error:
        if "steps" in text and "mcpServers" not in text:
            return None
        line, column = Source(text).locate(Place(error.offset)) or (1, 1)
        raise UsageError(f"`{path}` is not valid JSON, at line {line}, column {column}. {error}") from None
    if not isinstance(content, dict) or "steps" in content or "plan" in content:
        return None
    top = Table(content, path)
    if (found := client_servers(top, _KINDS)) is not None:
        return tuple(_entry(table, project_folder(top), passwords) for table, passwords in found)
    near = nearest("mcpServers", content)
    hint = f" Is `{near}` meant to be `mcpServers`?" if near else ""
    raise UsageError(
        f"Cannot load tools from `{path}`: it has neither `mcpServers` nor a plan's `steps`.{hint}"
    )


def read_servers(table: Table) -> tuple[ServerEntry, ...]:
    tables = table.children().values()
    return tuple(_entry(each, table.folder) for each in tables if each.values.get("disabled") is not True)


def _entry(table: Table, folder: Path, passwords: tuple[str, ...] = ()) -> ServerEntry:
    if table.values.get("type") == "sse":
        table.fail("type", "is the old `sse` transport. Use the server's streamable HTTP address.")
    values = table.checked(_KINDS)
    return ServerEntry(
        address=attrs.evolve(_address(table, values, folder), passwords=passwords),
        file=table.file,
        allow=tuple(values["allow"]) if "allow" in values else None,
        deny=tuple(values.get("deny", ())),
        overrides=read_overrides(table.child("overrides")),
        **{key: values[key] for key in ("prefix", "untrusted", "timeout") if key in values},
    )


def _address(table: Table, values: dict[str, Any], folder: Path) -> Address:
    if ("command" in values) == ("url" in values):
        table.fail(None, "needs either a `command` to start or a `url` to connect to.")
    own, others = ("command", _REMOTE) if "command" in values else ("url", _LOCAL)
    for key in others:
        if values.get(key):
            table.fail(key, f"does not apply to a server with a `{own}`.")
    cwd = os.path.expandvars(table.values.get("cwd", "").replace("${env:", "${"))
    return Address(
        name=table.keys[-1],
        command=tuple(map(_word, (values["command"], *values.get("args", ())))) if own == "command" else (),
        folder=os.path.normpath(folder / os.path.expanduser(cwd)),
        env=_pairs(table.child("env")),
        url=values.get("url", ""),
        headers=_pairs(table.child("headers")),
        # Some clients switch logins on or off here. pacc uses one when it has one.
        oauth=OAuth() if isinstance(values.get("oauth"), bool) else _oauth(table.child("oauth")),
        found_with=("--tools" if _is_shared(table) else "--config", str(absolute(table.file))),
        **({"startup_timeout": values["startup_timeout"]} if "startup_timeout" in values else {}),
    )


def _oauth(table: Table) -> OAuth:
    if _is_shared(table):
        given = {_OAUTH_SYNONYMS.get(key, key): value for key, value in table.values.items() if value}
        if port := given.pop("callbackPort", None):
            given.setdefault("redirect_uri", f"http://localhost:{port}/callback")
        table = attrs.evolve(table, values={key: given[key] for key in given if nearest(key, _OAUTH)})
    values = table.checked(_OAUTH)
    if "client_secret" in values and "client_id" not in values:
        table.fail("client_secret", "needs a `client_id` beside it.")
    if (scopes := values.get("scopes")) is not None:
        values["scopes"] = tuple((scopes if isinstance(scopes, str) else " ".join(scopes)).split())
    return OAuth(**values)


def _is_shared(table: Table) -> bool:
    return table.file.suffix.lower() in (".json", ".jsonc")


def _pairs(table: Table) -> tuple[tuple[str, str], ...]:
    return tuple((key, _word(value)) for key, value in table.each(_WORD).items())


def _word(value: str | float) -> str:
    return value if isinstance(value, str) else str(value).lower()
