"""`pacc login` and `pacc logout`, for MCP servers that use OAuth. Neither starts a server or runs tool code."""

import sys

import click

from pacc.cli import options
from pacc.cli.output import Console
from pacc.toolsources.loader import server_entries
from pacc_runtime.errors import UsageError
from pacc_runtime.mcp.address import Address, Secrets, resolve
from pacc_runtime.mcp.server import require_sdk
from pacc_runtime.suggest import suggestion


@options.command("login", offers_json=False)
@click.argument("server")
@options.tools_option
@click.option(
    "--no-browser", is_flag=True, help="Print an address to open anywhere, and read the one that it leads to."
)
@click.option("--scope", multiple=True, metavar="NAME", help="Ask for this scope too. Repeatable.")
def login_command(
    console: Console, server: str, tools: tuple[str, ...], no_browser: bool, scope: tuple[str, ...]
) -> None:
    """Log in to an MCP server, by its name in `mcpServers`."""
    address, secrets = _find(server, tools)
    from pacc_runtime.mcp.oauth import log_in

    def ask(url: str) -> str:
        console.note(
            f"Open this address in a browser, on any machine:\n\n{url}\n\n"
            "It ends at a page that does not load. Paste that page's address here:"
        )
        if not (pasted := sys.stdin.readline().strip().strip("\"'")):
            raise UsageError("No address was pasted, so nothing has changed.")
        return pasted

    if not no_browser:
        console.note("If this machine has no browser, press Ctrl-C and add `--no-browser`.")
    granted = log_in(address, secrets, " ".join(scope).split(), ask if no_browser else None)
    console.answer(f"Logged in to `{server}`{', with the scopes: ' if granted else ''}{' '.join(granted)}.")


@options.command("logout", offers_json=False)
@click.argument("server")
@options.tools_option
def logout_command(console: Console, server: str, tools: tuple[str, ...]) -> None:
    """Delete the tokens for an MCP server, and ask it to revoke them."""
    address, secrets = _find(server, tools)
    from pacc_runtime.mcp.oauth import log_out

    revoked = log_out(address, secrets)
    if revoked is None:
        console.answer(f"There was no login to `{server}`.")
    else:
        rest = "" if revoked else " The tokens are deleted here, but the server did not revoke them."
        console.answer(f"Logged out of `{server}`.{rest}")


def _find(name: str, tools: tuple[str, ...]) -> tuple[Address, Secrets]:
    entries = server_entries(tools)
    found = {entry.address.url: entry for entry in entries if entry.address.name == name}
    if not found:
        names = [entry.address.name for entry in entries]
        hint = suggestion(name, names, "servers") if names else " Name its file with `--tools`."
        raise UsageError(f"There is no MCP server `{name}`.{hint}")
    first, *others = found.values()
    if others:
        raise UsageError(
            f"Both `{first.file}` and `{others[0].file}` have an MCP server `{name}`. Choose one with `--tools`."
        )
    require_sdk(name)
    return resolve(first.address)
