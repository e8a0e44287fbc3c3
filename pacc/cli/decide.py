"""The commands that decide a run's waiting calls."""

import io
from typing import Any

import click

from pacc.analysis.phrases import counted
from pacc.cli import options
from pacc.cli.options import engine_options, take_engine
from pacc.cli.output import Console
from pacc.engine.decisions import approve, deny, resolution, resolve, resolve_each
from pacc.engine.store import open_store
from pacc.model import ABSENT
from pacc.views.commands import command_line
from pacc_runtime.errors import UsageError
from pacc_runtime.machine.commands import Outcome
from pacc_runtime.suggest import suggestion
from pacc_runtime.text.lenient import ReadError, read_json
from pacc_runtime.values import Json

_ROW_KEYS = ("call", "result", "retry", "fail")

_waiting_calls = options.together(
    click.argument("run"),
    click.argument("call", required=False),
    click.option("--all", is_flag=True, help="Decide all the waiting calls alike."),
    click.option("--tool", metavar="NAME", help="With --all: only the calls of this tool."),
    click.option("--by", metavar="NAME", help="Who decides. It is kept with the decision."),
    click.option("--note", metavar="TEXT", help="Why. It is kept with the decision, and no model reads it."),
    options.journal_option,
    engine_options,
)


@options.command("approve")
@_waiting_calls
@click.option("--args", metavar="JSON", help="An object with new values for `editable` arguments.")
def approve_command(console: Console, run: str, call: str | None, args: str | None, **given: Any) -> None:
    """Let a waiting call run. CALL may be left out when only one waits."""
    engine = take_engine(given)
    edits = None if args is None else options.json_argument(args, "`--args`")
    if args is not None and edits is None:
        raise UsageError("`--args` must be a mapping from names to values, not null.")
    calls = approve(run, call, args=edits, engine=engine, **given)
    _confirm(console, "approved", run, calls, None if engine else given["journal"])


@options.command("deny")
@_waiting_calls
@click.option("--reason", default="", metavar="TEXT", help="Becomes part of the step's error.")
def deny_command(console: Console, run: str, call: str | None, **given: Any) -> None:
    """Fail a waiting call without running it. CALL may be left out when only one waits."""
    engine = take_engine(given)
    calls = deny(run, call, engine=engine, **given)
    _confirm(console, "denied", run, calls, None if engine else given["journal"])


@options.command("resolve")
@_waiting_calls
@click.option("--result", metavar="JSON", help="It happened, and this was its result.")
@click.option("--retry", is_flag=True, help="It did not happen: call it again.")
@click.option("--fail", is_flag=True, help="Fail its step.")
@click.option(
    "--from",
    "file",
    metavar="FILE",
    help="JSON Lines of `call` with `result`, `retry` or `fail`.",
)
def resolve_command(
    console: Console,
    run: str,
    call: str | None,
    all: bool,
    tool: str | None,
    by: str | None,
    note: str | None,
    journal: str,
    result: str | None,
    retry: bool,
    fail: bool,
    file: str | None,
    **given: Any,
) -> None:
    """Settle a write whose outcome is unknown. CALL may be left out when only one waits."""
    if (result is not None) + retry + fail + (file is not None) != 1:
        raise UsageError("Give exactly one of `--result`, `--retry`, `--fail` and `--from`.")
    engine = take_engine(given)
    if file is None:
        value = ABSENT if result is None else options.json_argument(result, "`--result`")
        calls = resolve(
            run,
            call,
            result=value,
            retry=retry,
            fail=fail,
            all=all,
            tool=tool,
            by=by,
            note=note,
            journal=journal,
            engine=engine,
        )
    elif call is not None or all or tool is not None:
        raise UsageError("The file of `--from` names the calls, so it takes no CALL, `--all` or `--tool`.")
    else:
        decisions = _read_decisions(file)
        with open_store(journal, engine) as store:
            resolve_each(store, run, decisions, by, note)
        calls = list(decisions)
    _confirm(console, "resolved", run, calls, None if engine else journal)


def _read_decisions(file: str) -> dict[str, Outcome]:
    decisions: dict[str, Outcome] = {}
    # Not `splitlines`, which also splits at characters that a JSON string may hold.
    for number, line in enumerate(io.StringIO(options.read_text(file), newline=None), 1):
        if not line.strip():
            continue
        try:
            call, decision = _read_row(read_json(line))
            if decisions.setdefault(call, decision) != decision:
                raise UsageError(f"An earlier line settles `{call}` in another way.")
        except (ReadError, UsageError) as error:
            raise UsageError(
                f"Line {number} of `{file}` cannot be used, so nothing was settled. {error}"
            ) from None
    return decisions


def _read_row(row: Json) -> tuple[str, Outcome]:
    if not (isinstance(row, dict) and isinstance(row.get("call"), str)):
        raise UsageError('Each line is one object, such as {"call": "pay@3:outcome", "retry": true}.')
    for key, value in row.items():
        if key not in _ROW_KEYS:
            raise UsageError(f"There is no key `{key}`.{suggestion(key, _ROW_KEYS, 'keys')}")
        if key in ("retry", "fail") and not isinstance(value, bool):
            raise UsageError(f"`{key}` is true or false.")
    return row["call"], resolution(row.get("result", ABSENT), row.get("retry", False), row.get("fail", False))


def _confirm(console: Console, decision: str, run: str, calls: list[str], journal: str | None) -> None:
    """`journal` is None for a run on Temporal."""
    only = calls[0] if len(calls) == 1 else None
    done = f"{decision.capitalize()} {only or counted(len(calls), 'call')}."
    if console.wants_json:
        console.answer_json({"run_id": run, "call": only, "calls": calls, "decision": decision})
    elif not calls:
        console.note(f"{done} `pacc show` lists what the run waits for.")
    elif journal is None:
        console.note(f"{done} The run goes on, and `pacc resume` follows it.")
    else:
        console.note(f"{done} Continue with: {command_line('resume', run, journal=journal)}")
