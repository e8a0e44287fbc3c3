"""`pacc run` and `pacc resume`."""

from typing import Any, cast

import click

from pacc.cli import options
from pacc.cli.console import Console
from pacc.cli.inputs import read_inputs
from pacc.cli.results import show_result
from pacc.cli.watching import Watcher
from pacc.program import parts_of
from pacc.running.blocking import drive_blocking
from pacc.running.launch import prepare_plan
from pacc.running.options import RunOptions, check_options
from pacc.running.session import Session, begin, take_over
from pacc_runtime.errors import JournalError
from pacc_runtime.result import Fault, Result
from pacc_runtime.text.places import Source


@options.command("run")
@click.argument("plan")
@options.tools_option
@click.option(
    "--input", "assignments", multiple=True, metavar="NAME=VALUE", help="Text for a string, else JSON."
)
@click.option("--inputs", "inputs_file", metavar="FILE", help="A JSON object of inputs.")
@options.model_options
@options.new_run_options
@options.session_options
def run_command(
    console: Console,
    plan: str,
    tools: tuple[str, ...],
    assignments: tuple[str, ...],
    inputs_file: str | None,
    **given: Any,
) -> int:
    """Compile a plan and run it.

    PLAN is a .plan file, JSON, or a model's reply that holds a plan. `-` is standard input.
    """
    watcher, settings = watched(console, given)
    program = options.compile_argument(plan, tools)
    compiled, _ = parts_of(program)
    inputs = read_inputs(inputs_file, assignments, compiled.ir.inputs)
    with begin(prepare_plan(program, inputs, settings), settings) as session:
        return finish(console, session, watcher, compiled.source)


@options.command("resume")
@click.argument("run")
@click.option("--tools", multiple=True, metavar="SOURCE", help="Default: those that the run began with.")
@options.model_options
@options.session_options
def resume_command(console: Console, run: str, tools: tuple[str, ...], **given: Any) -> int:
    """Continue a run from its journal."""
    watcher, settings = watched(console, given)
    with take_over(run, tools or None, settings) as session:
        return finish(console, session, watcher)


def watched(console: Console, given: dict[str, Any]) -> tuple[Watcher, RunOptions]:
    """A run's options, with the console's view of it and its way to ask."""
    watcher = Watcher(console, quiet=given.pop("quiet"))
    settings = given | {"on_event": watcher.observer, "approver": watcher.approver}
    check_options(settings, RunOptions.__annotations__)
    return watcher, cast(RunOptions, settings)


def finish(console: Console, session: Session, watcher: Watcher, source: Source | None = None) -> int:
    try:
        with watcher:
            result, _ = drive_blocking(session, watcher.on_signal)
    except JournalError as error:
        # Something may have run, so this is no rejection.
        result = Result(run_id=session.header.run_id, status="failed", errors=(Fault("journal", str(error)),))
    return show_result(console, result, str(session.options["journal"]), source)
