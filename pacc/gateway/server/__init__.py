"""A gateway as an MCP server, on the official SDK. Only `pacc serve` imports this."""
