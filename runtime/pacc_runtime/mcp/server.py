"""A server, across its connections: one opens when it is needed, and again after one is lost.

Equal addresses share a server. It is closed when the last of its tools is collected, or when the process exits.
"""

import importlib.util
import os
import threading
import weakref
from concurrent.futures import Future
from typing import TYPE_CHECKING

import attrs

from pacc_runtime.errors import ToolError, UsageError
from pacc_runtime.mcp import background
from pacc_runtime.mcp.address import ANCESTORS, Address, Secrets, resolve
from pacc_runtime.mcp.tools import Listing, value_of
from pacc_runtime.tools.spec import ToolContext
from pacc_runtime.values import Json, Schema

if TYPE_CHECKING:
    from pacc_runtime.mcp.connection import Connection

_lock = threading.Lock()
_servers: "weakref.WeakValueDictionary[Address, Server]" = weakref.WeakValueDictionary()


def require_sdk(name: str) -> None:
    if importlib.util.find_spec("mcp") is None:
        raise UsageError(
            f"The MCP server `{name}` needs the MCP SDK. Install it: pip install 'pacc-lang[mcp]'"
        )
    try:
        importlib.import_module("pacc_runtime.mcp.connection")
    except ImportError as error:
        raise UsageError(
            f"The installed MCP SDK cannot be used ({error.msg}). Upgrade it: pip install -U 'mcp>=2.4,<3'"
        ) from None


def server_at(written: Address) -> "Server":
    require_sdk(written.name)
    if written.command and not os.path.isdir(written.folder):
        raise UsageError(f"The `cwd` of the MCP server `{written.name}` is no folder: `{written.folder}`.")
    address, secrets = resolve(written)
    if address.fingerprint() in os.environ.get(ANCESTORS, "").split():
        raise UsageError(
            f"The MCP server `{written.name}` runs pacc on a file that names that same server, so it would start "
            "itself without end. Move the other servers to a file of their own, and give that to `--tools`."
        )
    with _lock:
        return _servers.get(address) or _servers.setdefault(address, Server(address, secrets))


class Server:
    def __init__(self, address: Address, secrets: Secrets) -> None:
        self.name = address.name
        self._address, self._secrets = address, secrets
        self._connection: Connection | None = None
        self._closer: weakref.finalize[[], Server] | None = None

    def list_tools(self) -> Future[Listing]:
        """All pages of them, as the protocol spells them. Several servers can start at once."""
        return background.submit(self._list_tools())

    async def call(self, tool: str, arguments: dict[str, Json], wanted: Schema | None = None) -> Json:
        return value_of(await background.perform(self._call(tool, arguments)), self._secrets, wanted)

    async def _list_tools(self) -> Listing:
        known = self._connection
        connection = await self._connected()
        try:
            return await connection.list_tools()
        except ToolError:
            if connection is not known:
                raise
            # It was opened for an earlier catalogue, and may have gone stale since.
            return await (await self._connected()).list_tools()

    async def _call(self, tool: str, arguments: dict[str, Json]) -> Json:
        from pacc_runtime.mcp.connection import SessionLost

        try:
            return await (await self._connected()).call(tool, arguments)
        except SessionLost:
            return await (await self._connected()).call(tool, arguments)

    async def _connected(self) -> "Connection":
        from pacc_runtime.mcp.connection import Connection

        known = self._connection
        # While this call waited, another may have replaced it.
        if known is None or (not await known.is_usable() and self._connection is known):
            if self._closer is not None:
                self._closer.detach()
            self._connection = Connection(self._address, self._secrets)
            self._closer = weakref.finalize(self, self._connection.close)
        assert self._connection is not None
        return self._connection


@attrs.frozen
class RemoteFunction:
    """The function of a tool that an MCP server runs."""

    server: Server
    tool: str
    # The `output_schema` that the user gave it.
    wanted: Schema | None = attrs.field(default=None, hash=False)

    async def __call__(self, arguments: dict[str, Json], context: ToolContext | None = None) -> Json:
        return await self.server.call(self.tool, arguments, self.wanted)
