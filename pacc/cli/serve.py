"""The commands that serve until they are stopped: `pacc worker` and `pacc lsp`."""

import os
import sys
from pathlib import Path
from typing import Any, cast

import click

from pacc.cli import options
from pacc.cli.options import take_engine, temporal_options
from pacc.cli.output import Console
from pacc.engine.options import WorkerOptions, check_options
from pacc.program import catalogue_of
from pacc_runtime.errors import UsageError


@options.command("worker", offers_json=False)
@options.tools_option
@options.model_options
@click.option(
    "--workdir", metavar="DIR", help="Confines the file tools of every run. Default: each run's own."
)
@click.option(
    "--max-in-flight", type=int, metavar="N", help="The most calls at once, of all runs. Default: 256."
)
@click.option(
    "--grace", type=float, metavar="SECONDS", help="For calls in flight, after Ctrl-C. Default: 10."
)
@click.option("--engine", type=click.Choice(["temporal"]), hidden=True)
@temporal_options
def worker_command(console: Console, tools: tuple[str, ...], **given: Any) -> None:
    """Serve runs on Temporal, until Ctrl-C or SIGTERM."""
    given["engine"] = "temporal"
    engine = take_engine(given)
    assert engine is not None
    check_options(given, WorkerOptions.__annotations__)
    from pacc.engine.temporal.worker import run_worker_blocking

    run_worker_blocking(engine, catalogue_of(tools or None), cast(WorkerOptions, given), console.note)


# Not `options.command`, so that no `pacc.toml` applies by default: the current folder may be a stranger's.
@click.command("lsp")
@click.option(
    "--tools",
    multiple=True,
    metavar="SOURCE",
    help="Run this file, module or pack, for the tools of every plan. Repeatable.",
)
@click.option(
    "--trust",
    multiple=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Run the tool code that DIR/pacc.toml names, for the plans under DIR. Repeatable.",
)
@click.option("--stdio", is_flag=True, expose_value=False, help="Changes nothing. Some editors pass it.")
@click.pass_obj
def lsp_command(console: Console, tools: tuple[str, ...], trust: tuple[Path, ...]) -> None:
    """Serve an editor, over standard input and output.

    Without --tools or --trust, only the files, text and math packs are loaded.
    """
    here = os.path.realpath(os.curdir)
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    try:
        from pacc.lsp.server import serve
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("pygls", "lsprotocol"):
            raise
        raise UsageError("The language server needs an extra: `pip install 'pacc-lang[lsp]'`.") from None
    serve(sys.stdin.buffer, console.claim_stdout().buffer, tools, [path.expanduser() for path in trust])
