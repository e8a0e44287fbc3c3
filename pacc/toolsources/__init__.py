"""Where tools come from: Python, the standard packs, MCP servers, OpenAPI files and saved plans."""
