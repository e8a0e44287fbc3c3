"""`pacc worker`."""

from typing import Any, cast

import click

from pacc.cli import options
from pacc.cli.console import Console
from pacc.cli.engine import take_engine, temporal_options
from pacc.program import catalogue_of
from pacc.running.options import WorkerOptions, check_options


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
    from pacc.temporal.serving import work_blocking

    work_blocking(engine, catalogue_of(tools or None), cast(WorkerOptions, given), console.note)
