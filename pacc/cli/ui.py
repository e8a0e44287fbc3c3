"""`pacc ui`."""

import os
from pathlib import Path
from typing import Any

import anyio
import click

from pacc.cli import options
from pacc.cli.options import engine_options, take_engine
from pacc.cli.output import Console
from pacc.cli.serving import listen, run_until_signal
from pacc.engine.options import RunOptions, check_options
from pacc.runner.equipment import Equipment
from pacc.telemetry import from_environment
from pacc_runtime.errors import UsageError


@options.command("ui", offers_json=False)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="PORT",
    help="Of 127.0.0.1. Default: a free one.",
)
@click.option("--tools", multiple=True, metavar="SOURCE", help="Default: those that each run began with.")
@click.option("--answer-only", is_flag=True, help="Execute no run here. Your own runner goes on with them.")
@click.option(
    "--grace", type=float, metavar="SECONDS", help="For calls in flight, after Ctrl-C. Default: 10."
)
@options.journal_option
@engine_options
def ui_command(
    console: Console,
    port: int,
    tools: tuple[str, ...],
    answer_only: bool,
    grace: float | None,
    journal: str,
    **given: Any,
) -> None:
    """Serve a page on which people see runs and answer them.

    It prints the address to open, and serves until Ctrl-C or SIGTERM.
    """
    try:
        from pacc.ui.server import serving
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("starlette", "uvicorn"):
            raise
        raise UsageError("`pacc ui` needs an extra: `pip install 'pacc-lang[ui]'`.") from None
    engine, path = take_engine(given), Path(os.path.abspath(journal))
    executes = engine is None and not answer_only
    if tools and not executes:
        raise UsageError("With `--answer-only`, and on Temporal, no run executes here. Drop `--tools`.")
    settings = RunOptions(journal=journal, grace=grace, on_event=from_environment())
    check_options(settings, RunOptions.__annotations__)
    equipment = Equipment(tools or None, (), settings | {"journal": path}) if executes else None
    if engine is None and not path.exists():
        console.note(f"There is no journal at {path} yet, so the page starts empty.", "yellow")

    async def serve(stopped: anyio.CancelScope) -> None:
        with listen(port) as listener:
            async with serving(listener, path, engine, equipment, console.note) as address:
                console.answer(address)
                console.note("Open that address. Whoever has it can answer for these runs. Ctrl-C stops.")
                with stopped:
                    await anyio.sleep_forever()

    run_until_signal(serve)
