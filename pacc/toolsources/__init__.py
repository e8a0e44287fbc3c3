"""Where tools come from: Python, the standard packs, MCP servers and saved plans."""
