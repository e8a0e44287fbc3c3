"""Tools on MCP servers, through the official SDK. It is imported on first use, with `connection`."""
