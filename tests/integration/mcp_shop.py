"""An MCP server on the official SDK, over HTTP on loopback. Arguments: a listening socket's descriptor, and a log."""

import os
import socket
import sys

import anyio
import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations
from starlette.responses import PlainTextResponse
from typing_extensions import TypedDict

server = MCPServer("shop", log_level="ERROR")


class Stock(TypedDict):
    item: str
    count: int


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def stock(item: str) -> Stock:
    return {"item": item, "count": len(item)}


@server.tool()
async def order(count: int, seconds: float = 0) -> int:
    with open(sys.argv[2], "a") as log:
        print(count, file=log)
    await anyio.sleep(seconds)
    return count


def behind_a_gateway(app):
    """It wants a token, and a file beside the log makes it answer with another status."""

    async def gateway(scope, receive, send):
        status = None
        if scope["type"] == "http":
            if dict(scope["headers"]).get(b"authorization") != b"Bearer shop-token-123":
                status = 401
            elif os.path.exists(f"{sys.argv[2]}.status"):
                with open(f"{sys.argv[2]}.status") as file:
                    status = int(file.read())
        await (PlainTextResponse("No.", status, {"Retry-After": "7200"}) if status else app)(
            scope, receive, send
        )

    return gateway


if __name__ == "__main__":
    config = uvicorn.Config(behind_a_gateway(server.streamable_http_app()), log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
