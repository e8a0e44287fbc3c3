"""The commands that tell a run of an event, or to end."""

import time
from typing import Any

import click

from pacc.cli import options
from pacc.cli.options import engine_options, take_engine
from pacc.cli.output import Console
from pacc.engine.signals import cancel, signal
from pacc.engine.store import open_store
from pacc.engine.temporal.settings import Temporal
from pacc.views.commands import command_line
from pacc_runtime.suggest import suggestion


@options.command("signal")
@click.argument("run")
@click.argument("name")
@click.argument("value", required=False)
@click.option("--id", metavar="ID", help="Of this delivery. A second one with the same id is ignored.")
@options.journal_option
@engine_options
def signal_command(
    console: Console, run: str, name: str, value: str | None, id: str | None, journal: str, **given: Any
) -> None:
    """Deliver an event to a run's `wait`.

    VALUE is JSON, and null if it is left out. `-` is standard input.
    """
    engine = take_engine(given)
    text = options.read_text("-") if value == "-" else value
    sent = None if text is None else options.json_argument(text, "VALUE")
    # Before the event, which a process may take at once.
    awaited = [] if console.wants_json else _awaited_names(run, journal, engine)
    is_new = signal(run, name, sent, id=id, journal=journal, engine=engine)
    if console.wants_json:
        console.answer_json({"run_id": run, "name": name, "delivered": is_new})
    elif not is_new:
        console.note(f"Ignored: the run has had an event with the id `{id}`.")
    elif name not in awaited:
        # A misspelt name looks like an early event.
        console.note(f"No step waits for `{name}` now, so the event is kept.{suggestion(name, awaited)}")
    elif engine is not None:
        console.note(f"Delivered `{name}`. The run goes on, and `pacc resume` follows it.")
    else:
        console.note(f"Delivered `{name}`. Continue with: {command_line('resume', run, journal=journal)}")


def _awaited_names(run: str, journal: str, engine: Temporal | None) -> list[str]:
    """Without the waits whose time is up."""
    with open_store(journal, engine) as store:
        history = store.history(run)
    deadlines, now = history.wake_times(), time.time()
    return [
        question["args"]["name"]
        for call, question in history.open_questions().items()
        if question["reason"] == "event" and deadlines.get(call, now) >= now
    ]


@options.command("cancel")
@click.argument("run")
@click.option("--undo", is_flag=True, help="Undo its completed steps first.")
@options.journal_option
@engine_options
def cancel_command(console: Console, run: str, undo: bool, journal: str, **given: Any) -> None:
    """End a run for good."""
    engine = take_engine(given)
    cancel(run, undo=undo, journal=journal, engine=engine)
    if console.wants_json:
        console.answer_json({"run_id": run, "decision": "cancelled"})
        return
    with open_store(journal) as store:
        status = "running" if engine else store.summary(run).status
    if status == "cancelled":
        console.note(f"Cancelled {run}.")
    elif status == "running":
        rest = "undoes its steps" if undo else "ends"
        console.note(f"Cancelled {run}. It lets its calls in flight finish, and then {rest}.")
    else:
        resume = command_line("resume", run, journal=journal)
        console.note(f"Cancelled {run}. It has no process, so its clean-up waits for: {resume}")
