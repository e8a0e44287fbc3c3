"""`pacc approve`, `deny`, `resolve` and `cancel`."""

from typing import Any

import click

from pacc.cli import options
from pacc.cli.console import Console
from pacc.cli.engine import engine_options, take_engine
from pacc.cli.results import command_line
from pacc.model import ABSENT
from pacc.running.stored import approve, cancel, deny, resolve
from pacc_runtime.errors import UsageError
from pacc_runtime.text.lenient import ReadError, read_json

_waiting_call = options.together(
    click.argument("run"), click.argument("call"), options.journal_option, engine_options
)


@options.command("approve")
@_waiting_call
def approve_command(console: Console, run: str, call: str, journal: str, **given: Any) -> None:
    """Let a waiting call run."""
    engine = take_engine(given)
    approve(run, call, journal=journal, engine=engine)
    _confirm(console, "approved", run, call, None if engine else journal)


@options.command("deny")
@_waiting_call
@click.option("--reason", default="", metavar="TEXT", help="Becomes part of the step's error.")
def deny_command(console: Console, run: str, call: str, journal: str, reason: str, **given: Any) -> None:
    """Fail a waiting call without running it."""
    engine = take_engine(given)
    deny(run, call, reason=reason, journal=journal, engine=engine)
    _confirm(console, "denied", run, call, None if engine else journal)


@options.command("resolve")
@_waiting_call
@click.option("--result", metavar="JSON", help="It happened, and this was its result.")
@click.option("--retry", is_flag=True, help="It did not happen: call it again.")
@click.option("--fail", is_flag=True, help="Fail its step.")
def resolve_command(
    console: Console,
    run: str,
    call: str,
    journal: str,
    result: str | None,
    retry: bool,
    fail: bool,
    **given: Any,
) -> None:
    """Settle a write whose outcome is unknown."""
    if (result is not None) + retry + fail != 1:
        raise UsageError("Give exactly one of `--result`, `--retry` and `--fail`.")
    try:
        value = ABSENT if result is None else read_json(result)
    except ReadError as error:
        raise UsageError(f"`--result` takes JSON, in which text has quotes: '\"done\"'. {error}") from None
    engine = take_engine(given)
    resolve(run, call, result=value, retry=retry, fail=fail, journal=journal, engine=engine)
    _confirm(console, "resolved", run, call, None if engine else journal)


@options.command("cancel")
@click.argument("run")
@engine_options
def cancel_command(console: Console, run: str, **given: Any) -> None:
    """End a run on Temporal for good."""
    if (engine := take_engine(given)) is None:
        raise UsageError(
            "`cancel` is for runs on Temporal, and needs `--engine temporal`. "
            "A local run stops with Ctrl-C or SIGTERM, and stays stopped until it is resumed."
        )
    cancel(run, engine=engine)
    if console.wants_json:
        console.answer_json({"run_id": run, "decision": "cancelled"})
    else:
        console.note(f"Cancelled {run}. It starts no more calls, and ends once those in flight have.")


def _confirm(console: Console, decision: str, run: str, call: str, journal: str | None) -> None:
    """A run on Temporal has no journal."""
    if console.wants_json:
        console.answer_json({"run_id": run, "call": call, "decision": decision})
    elif journal is None:
        console.note(f"{decision.capitalize()} {call}. The run goes on, and `pacc resume` follows it.")
    else:
        console.note(
            f"{decision.capitalize()} {call}. Continue with: {command_line('resume', run, journal=journal)}"
        )
