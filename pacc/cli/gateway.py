"""`pacc serve`."""

import importlib
import os
import re
from collections.abc import Awaitable, Callable
from typing import Any, TextIO
from urllib.parse import urlsplit

import anyio
import attrs
import click

from pacc.cli import options
from pacc.cli.output import Console
from pacc.cli.serving import LOOPBACK, listen, run_until_signal
from pacc.gateway.api import Gateway
from pacc.program import catalogue_of
from pacc.telemetry import from_environment
from pacc.toolsources.loader import server_entries
from pacc_runtime.errors import UsageError
from pacc_runtime.mcp.address import resolve

_TOKEN_VARIABLE = "PACC_TOKEN"
_SHORTEST_TOKEN = 16
_MAKE_TOKEN = "Make one with: python -c 'import secrets; print(secrets.token_urlsafe())'"


@options.command("serve", offers_json=False)
@options.tools_option
@click.option(
    "--session", metavar="NAME", help="The client's session. Default: `default`, or over HTTP its token's."
)
@click.option(
    "--http",
    "port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="Serve streamable HTTP on this port of 127.0.0.1. 0 takes a free one.",
)
@click.option(
    "--token-env",
    "token_variables",
    multiple=True,
    metavar="VARIABLE",
    help=f"Holds a bearer token for HTTP. Repeatable. Default: {_TOKEN_VARIABLE}.",
)
@options.untrusted_option
@options.model_options
@options.each_run_options
@options.hosting_options
@click.option("--engine", type=click.Choice(["local"]), hidden=True)
def serve_command(
    console: Console,
    tools: tuple[str, ...],
    session: str | None,
    port: int | None,
    token_variables: tuple[str, ...],
    scope: str | None,
    values: dict[str, Any],
    engine: str | None,
    **given: Any,
) -> None:
    """Be an MCP server, whose clients call the tools through plans.

    It serves one client over standard input and output, or several with --http.
    """
    if engine == "temporal":
        raise UsageError(
            "The configuration chooses Temporal, and a gateway needs a journal. Add `--engine local`."
        )
    _require_sdk()
    if port is None:
        if token_variables:
            raise UsageError("`--token-env` is for `--http`. Add that, or drop it.")
        serve = _over_stdio(console, "default" if session is None else session, scope, values)
    else:
        tokens = _read_tokens(token_variables or (_TOKEN_VARIABLE,))
        if session is not None and len(tokens) > 1:
            raise UsageError(
                "`--session` names one session, and each token has its own. Drop it, or give one token."
            )
        _refuse_own_address(tools, port)
        serve = _over_http(console, port, tokens, session, scope, values)
    catalogue = catalogue_of(tools or None, given["on_untrusted"] or "ask")
    policy = options.current_policy(catalogue)
    gateway = Gateway(
        tools=catalogue, policy=attrs.asdict(policy) if policy else None, on_event=from_environment(), **given
    )

    async def host(stopped: anyio.CancelScope) -> None:
        async with gateway:
            with stopped:
                await serve(gateway)
            console.note("Stopping once the calls in flight have ended.")

    run_until_signal(host)


def _require_sdk() -> None:
    try:
        importlib.import_module("pacc.gateway.server.tools")
    except ImportError as error:
        if (error.name or "").partition(".")[0] not in ("mcp", "mcp_types"):
            raise
        raise UsageError(
            "`pacc serve` needs version 2 of the MCP SDK: pip install -U 'mcp>=2.4,<3'"
        ) from None


def _over_stdio(
    console: Console, name: str, scope: str | None, values: dict[str, Any]
) -> Callable[[Gateway], Awaitable[None]]:
    from pacc.gateway.server.stdio import serve_stdio

    reading, writing = _claim_stdin(), console.claim_stdout()

    async def serve(gateway: Gateway) -> None:
        session = gateway.session(name, scope=scope, values=values)
        if reading.isatty():
            console.note("Waiting for an MCP client on standard input. Ctrl-C stops.")
        await serve_stdio(gateway, session, reading, writing)

    return serve


def _claim_stdin() -> TextIO:
    """From here on, a tool or its child process that reads standard input finds it empty."""
    claimed = open(os.dup(0), encoding="utf-8", errors="replace", newline="\n")  # noqa: SIM115
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    return claimed


def _over_http(
    console: Console,
    port: int,
    tokens: list[str],
    name: str | None,
    scope: str | None,
    values: dict[str, Any],
) -> Callable[[Gateway], Awaitable[None]]:
    from pacc.gateway.server.http import serve_http, session_name

    async def serve(gateway: Gateway) -> None:
        sessions = {
            token: gateway.session(session_name(token) if name is None else name, scope=scope, values=values)
            for token in tokens
        }
        with listen(port) as listener:
            console.answer(f"http://{LOOPBACK}:{listener.getsockname()[1]}/mcp")
            await serve_http(gateway, sessions, listener)

    return serve


def _read_tokens(variables: tuple[str, ...]) -> list[str]:
    holders: dict[str, str] = {}
    for variable in dict.fromkeys(variables):
        if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable) and variable not in os.environ:
            # It may be the token itself, so it is not repeated.
            raise UsageError("`--token-env` takes the name of a variable that is set, and not a token.")
        token = os.environ.get(variable, "").strip()
        if not token:
            raise UsageError(f"`--http` needs a bearer token in the variable `{variable}`. {_MAKE_TOKEN}")
        if not re.fullmatch(f"[!-~]{{{_SHORTEST_TOKEN},}}", token):
            raise UsageError(
                f"The token in `{variable}` must be {_SHORTEST_TOKEN} or more ASCII characters, with no space. "
                + _MAKE_TOKEN
            )
        if holders.setdefault(token, variable) != variable:
            raise UsageError(
                f"`{holders[token]}` and `{variable}` hold the same token, so they would share a session."
            )
    return list(holders)


def _refuse_own_address(tools: tuple[str, ...], port: int) -> None:
    """Leaving it out would not do, since `pacc resume` loads the same file and does not know the port."""
    for entry in server_entries(tools):
        url = urlsplit(entry.address.url and resolve(entry.address)[0].url)
        if url.hostname in (LOOPBACK, "localhost") and url.port == port:
            raise UsageError(
                f"In `{entry.file}`, the server `{entry.address.name}` is this gateway itself. "
                "Move the other servers to a file of their own, and give that to `--tools`."
            )
