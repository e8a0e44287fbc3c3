"""What pacc keeps for a user, outside any project."""

import os
from pathlib import Path


def logins_folder() -> Path:
    """Where the tokens of MCP servers are. It need not exist."""
    base = os.environ.get("APPDATA" if os.name == "nt" else "XDG_CONFIG_HOME", "")
    # A relative folder would put tokens into whichever project is current.
    return Path(base if os.path.isabs(base) else os.path.expanduser("~/.config"), "pacc", "logins")
