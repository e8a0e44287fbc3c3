"""Tools on MCP servers, through the official SDK. Only `connection` imports it, on first use."""
