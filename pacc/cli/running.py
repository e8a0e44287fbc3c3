"""`pacc run` and `pacc resume`."""

import os
from typing import Any, cast

import click

from pacc.cli import options
from pacc.cli.console import Console
from pacc.cli.engine import engine_options, note_engine, take_engine
from pacc.cli.inputs import read_inputs
from pacc.cli.results import INTERRUPTED, command_line, show_result
from pacc.cli.watching import Watcher
from pacc.program import parts_of
from pacc.running.blocking import drive_blocking
from pacc.running.launch import prepare_plan
from pacc.running.options import DEFAULT_JOURNAL, RunOptions, check_options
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
@engine_options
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
    inputs = read_inputs(inputs_file, assignments, compiled.ir.inputs, is_closed=True)
    with begin(prepare_plan(program, inputs, settings), settings) as session:
        return finish(console, session, watcher, compiled.source)


@options.command("resume")
@click.argument("run")
@click.option("--tools", multiple=True, metavar="SOURCE", help="Default: those that the run began with.")
@options.model_options
@options.session_options
@engine_options
def resume_command(console: Console, run: str, tools: tuple[str, ...], **given: Any) -> int:
    """Continue a run from its journal, or follow one that is on Temporal."""
    watcher, settings = watched(console, given)
    with take_over(run, tools or None, settings) as session:
        return finish(console, session, watcher)


def watched(console: Console, given: dict[str, Any]) -> tuple[Watcher, RunOptions]:
    """A run's options, with the console's view of it and its way to ask."""
    watcher = Watcher(console, quiet=given.pop("quiet"))
    engine = take_engine(given)
    observer = watcher.observer
    if os.environ.get("PACC_LOG") or os.environ.get("PACC_OTEL"):
        from pacc.telemetry import combine, from_environment

        observer = combine(observer, from_environment())
    settings = given | {"engine": engine, "on_event": observer, "approver": watcher.approver}
    check_options(settings, RunOptions.__annotations__)
    return watcher, cast(RunOptions, settings)


def finish(console: Console, session: Session, watcher: Watcher, source: Source | None = None) -> int:
    is_local, signals = session.options.get("engine") is None, list[int]()
    try:
        with watcher:
            result, signals = drive_blocking(session, watcher.on_signal if is_local else None)
    except JournalError as error:
        # Something may have run, so this is no rejection.
        result = Result(run_id=session.run_id, status="failed", errors=(Fault("journal", str(error)),))
    if is_local:
        return show_result(console, result, str(session.options["journal"]), source)
    return _show_remote_result(console, result, source, is_detached=bool(signals))


def _show_remote_result(console: Console, result: Result, source: Source | None, *, is_detached: bool) -> int:
    run_id = result.run_id or ""
    if result.status != "cancelled":
        status = show_result(console, result, DEFAULT_JOURNAL, source)
    else:
        status = INTERRUPTED
        if console.wants_json:
            console.answer_json(result.to_dict())
        follow, cancel = (
            command_line(verb, run_id, journal=DEFAULT_JOURNAL) for verb in ("resume", "cancel")
        )
        console.note(
            f"Detached from the run {run_id}, which goes on.\n  Follow it: {follow}\n  End it: {cancel}"
            if is_detached
            else f"Run {run_id} was cancelled."
        )
    if is_detached or result.status == "waiting":
        note_engine(console)
    return status
