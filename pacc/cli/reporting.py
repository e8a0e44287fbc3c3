"""`pacc report`."""

from typing import Any

import click

from pacc.cli import options
from pacc.cli.console import Console
from pacc.cli.engine import engine_options, take_engine


@options.command("report", offers_json=False)
@click.argument("run")
@click.option("--output", "-o", required=True, metavar="FILE", help="The .html file to write.")
@options.journal_option
@engine_options
def report_command(console: Console, run: str, output: str, journal: str, **given: Any) -> None:
    """Write a run's page: one HTML file that works offline."""
    from pacc.views.report.page import write_report

    write_report(run, output, journal, take_engine(given))
    console.note(f"Wrote {output}. It holds the run's inputs, arguments and results.")
