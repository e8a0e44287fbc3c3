"""The tools of MCP servers, as their entries in `mcpServers` choose, name and override them."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import attrs

from pacc.config import load_config
from pacc.config.servers import ServerEntry
from pacc_runtime import Tool
from pacc_runtime.errors import ToolError, UsageError
from pacc_runtime.mcp.address import Address, resolve
from pacc_runtime.mcp.server import RemoteFunction, Server, server_at
from pacc_runtime.mcp.tools import Listing, spec_of
from pacc_runtime.schemas import normalise_schema
from pacc_runtime.suggest import suggestion
from pacc_runtime.values import Json, shorten

_PACC = re.compile(r"pacc\b")
_PROGRAM_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".jar")


def server_tools(
    entries: Sequence[ServerEntry], overrides: Mapping[str, Mapping[str, Any]]
) -> Iterator[tuple[Tool[..., Any], str]]:
    """Each tool, with its origin for a message. The servers start side by side.

    The caller applies `overrides`, which are the configuration's. Here they only shape results.
    """
    entries = [entry for entry in entries if not _leave_out_gateway(entry)]
    servers = [server_at(entry.address) for entry in entries]
    listings = [server.list_tools() for server in servers]
    for entry, server, listing in zip(entries, servers, listings, strict=True):
        try:
            listed = listing.result()
        except ToolError as error:
            raise UsageError(f"Cannot load tools from `{entry.file}`. {error}") from None
        _check_names(entry, listed)
        for name, reason in listed.left_out.items():
            _leave_out(entry, name, reason)
        for name, tool in listed.tools.items():
            if _is_chosen(entry, name):
                yield _tool(entry, server, tool, overrides), f"the MCP server `{server.name}`"


def server_files(entries: Iterable[ServerEntry]) -> tuple[Path, ...]:
    """The programs that the commands name. A plan that could rewrite one would choose what runs next."""
    named = (
        Path(entry.address.folder, os.path.expanduser(word))
        for entry in entries
        for index, word in enumerate(entry.address.command)
        if index == 0 or word.endswith(_PROGRAM_SUFFIXES)
    )
    return tuple(path for path in named if os.path.isfile(path))


def _leave_out_gateway(entry: ServerEntry) -> bool:
    """True for a `pacc serve` that loads the file in which it stands, as in a client's own list of servers."""
    if os.path.realpath(entry.file) not in map(os.path.realpath, _served_files(entry.address)):
        return False
    logging.getLogger("pacc").warning(
        "In `%s`, the server `%s` is left out, since it is pacc serving that same file. A client that reads the file "
        "can also call the other servers without pacc. To prevent that, move them to a file of their own.",
        entry.file,
        entry.address.name,
    )
    return True


def _served_files(address: Address) -> Iterator[str]:
    """If its command is a `pacc serve`, the files that this may load, among other words."""
    launcher = takewhile(lambda word: word != "serve", address.command)
    if "serve" not in address.command or not any(_PACC.match(os.path.basename(word)) for word in launcher):
        return
    words = resolve(attrs.evolve(address, env=()))[0].command
    named = [word.partition("=")[2] if word.startswith("--") else word for word in words]
    flags = {word.partition("=")[0] for word in words}
    for word in named if flags & {"--tools", "--config"} else ["pacc.toml"]:
        file = os.path.join(address.folder, os.path.expanduser(word))
        yield file
        if file.endswith(".toml") and os.path.isfile(file):
            yield from load_config(file).tools or ()


def _is_chosen(entry: ServerEntry, name: str) -> bool:
    return name not in entry.deny and (entry.allow is None or name in entry.allow)


def _leave_out(entry: ServerEntry, name: str, reason: str) -> None:
    if not _is_chosen(entry, name):
        return
    subject = f"tool `{shorten(name)}` of the MCP server `{entry.address.name}`"
    if entry.allow is not None:
        raise UsageError(f"In `{entry.file}`, `allow` names the {subject}, which cannot be used. {reason}")
    logging.getLogger("pacc").warning("The %s is left out. %s", subject, reason)


def _check_names(entry: ServerEntry, listed: Listing) -> None:
    for key, names in (("allow", entry.allow or ()), ("deny", entry.deny), ("overrides", entry.overrides)):
        for name in names:
            if name not in listed.tools and name not in listed.left_out:
                raise UsageError(
                    f"In `{entry.file}`, `{key}` names `{name}`, which the MCP server `{entry.address.name}` "
                    f"does not have.{suggestion(name, listed.tools, 'tools there')}"
                )


def _tool(
    entry: ServerEntry, server: Server, listed: dict[str, Json], overrides: Mapping[str, Mapping[str, Any]]
) -> Tool[..., Any]:
    own = spec_of(listed)
    untrusted = own.untrusted if entry.untrusted is None else entry.untrusted
    spec = attrs.evolve(own, name=entry.prefix + own.name, timeout=entry.timeout, untrusted=untrusted)
    options = entry.overrides.get(own.name, {})
    wanted = {**options, **overrides.get(options.get("name", spec.name), {})}.get("output_schema")
    made = Tool.from_spec(spec, RemoteFunction(server, own.name, wanted and normalise_schema(wanted)))
    try:
        return made.with_options(**options) if options else made
    except UsageError as error:
        raise UsageError(f"The `overrides` in `{entry.file}` cannot be used. {error}") from None
