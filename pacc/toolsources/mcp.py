"""The tools of MCP servers, as their entries in `mcpServers` choose, name and override them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from pacc.config.servers import ServerEntry
from pacc_runtime import Tool
from pacc_runtime.errors import ToolError, UsageError
from pacc_runtime.mcp.server import RemoteFunction, Server, server_at
from pacc_runtime.mcp.tools import spec_of
from pacc_runtime.suggest import suggestion
from pacc_runtime.values import Json

_PROGRAM_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".jar")


def server_tools(entries: Sequence[ServerEntry]) -> Iterator[tuple[Tool[..., Any], str]]:
    """Each tool, with its origin for a message. The servers start side by side."""
    servers = [server_at(entry.address) for entry in entries]
    listings = [server.list_tools() for server in servers]
    for entry, server, listing in zip(entries, servers, listings, strict=True):
        try:
            listed = {tool["name"]: tool for tool in listing.result()}
        except ToolError as error:
            raise UsageError(f"Cannot load tools from `{entry.file}`. {error}") from None
        _check_names(entry, listed)
        for name, tool in listed.items():
            if name not in entry.deny and (entry.allow is None or name in entry.allow):
                yield _tool(entry, server, tool), f"the MCP server `{server.name}`"


def server_files(entries: Iterable[ServerEntry]) -> tuple[Path, ...]:
    """The programs that the commands name. A plan that could rewrite one would choose what runs next."""
    named = (
        Path(entry.address.folder, os.path.expanduser(word))
        for entry in entries
        for index, word in enumerate(entry.address.command)
        if index == 0 or word.endswith(_PROGRAM_SUFFIXES)
    )
    return tuple(path for path in named if os.path.isfile(path))


def _check_names(entry: ServerEntry, listed: dict[str, Json]) -> None:
    for key, names in (("allow", entry.allow or ()), ("deny", entry.deny), ("overrides", entry.overrides)):
        for name in names:
            if name not in listed:
                raise UsageError(
                    f"In `{entry.file}`, `{key}` names `{name}`, which the MCP server `{entry.address.name}` "
                    f"does not have.{suggestion(name, listed, 'tools there')}"
                )


def _tool(entry: ServerEntry, server: Server, listed: dict[str, Json]) -> Tool[..., Any]:
    own = spec_of(listed)
    untrusted = own.untrusted if entry.untrusted is None else entry.untrusted
    spec = attrs.evolve(own, name=entry.prefix + own.name, timeout=entry.timeout, untrusted=untrusted)
    made = Tool.from_spec(spec, RemoteFunction(server, own.name))
    try:
        return made.with_options(**entry.overrides[own.name]) if own.name in entry.overrides else made
    except UsageError as error:
        raise UsageError(f"The `overrides` in `{entry.file}` cannot be used. {error}") from None
