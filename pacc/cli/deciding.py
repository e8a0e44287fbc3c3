"""`pacc approve`, `pacc deny` and `pacc resolve`."""

import click

from pacc.cli import options
from pacc.cli.console import Console
from pacc.cli.results import command_line
from pacc.model import ABSENT
from pacc.running.stored import approve, deny, resolve
from pacc_runtime.errors import UsageError
from pacc_runtime.text.lenient import ReadError, read_json

_waiting_call = options.together(click.argument("run"), click.argument("call"), options.journal_option)


@options.command("approve")
@_waiting_call
def approve_command(console: Console, run: str, call: str, journal: str) -> None:
    """Let a waiting call run."""
    approve(run, call, journal=journal)
    _confirm(console, "approved", run, call, journal)


@options.command("deny")
@_waiting_call
@click.option("--reason", default="", metavar="TEXT", help="Becomes part of the step's error.")
def deny_command(console: Console, run: str, call: str, journal: str, reason: str) -> None:
    """Fail a waiting call without running it."""
    deny(run, call, reason=reason, journal=journal)
    _confirm(console, "denied", run, call, journal)


@options.command("resolve")
@_waiting_call
@click.option("--result", metavar="JSON", help="It happened, and this was its result.")
@click.option("--retry", is_flag=True, help="It did not happen: call it again.")
@click.option("--fail", is_flag=True, help="Fail its step.")
def resolve_command(
    console: Console, run: str, call: str, journal: str, result: str | None, retry: bool, fail: bool
) -> None:
    """Settle a write whose outcome is unknown."""
    try:
        value = ABSENT if result is None else read_json(result)
    except ReadError as error:
        raise UsageError(f"`--result` takes JSON, in which text has quotes: '\"done\"'. {error}") from None
    resolve(run, call, result=value, retry=retry, fail=fail, journal=journal)
    _confirm(console, "resolved", run, call, journal)


def _confirm(console: Console, decision: str, run: str, call: str, journal: str) -> None:
    if console.wants_json:
        console.answer_json({"run_id": run, "call": call, "decision": decision})
    else:
        console.note(
            f"{decision.capitalize()} {call}. Continue with: {command_line('resume', run, journal=journal)}"
        )
