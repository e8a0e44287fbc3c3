"""The commands that decide a run's waiting calls."""

import io
from typing import Any

import click

from pacc.analysis.phrases import counted
from pacc.cli import options
from pacc.cli.options import engine_options, take_engine
from pacc.cli.output import Console, command_line
from pacc.engine.decisions import approve, deny, resolution, resolve, resolve_each
from pacc.engine.store import open_store
from pacc.model import ABSENT
from pacc_runtime.errors import UsageError
from pacc_runtime.limits import MAX_SOURCE_BYTES
from pacc_runtime.machine.commands import Outcome
from pacc_runtime.suggest import suggestion
from pacc_runtime.text.lenient import ReadError, read_json
from pacc_runtime.text.places import decode_bytes
from pacc_runtime.values import Json

_ROW_KEYS = ("call", "result", "retry", "fail")

_waiting_calls = options.together(
    click.argument("run"),
    click.argument("call", required=False),
    click.option("--all", is_flag=True, help="Decide all the waiting calls alike."),
    click.option("--tool", metavar="NAME", help="With --all: only the calls of this tool."),
    options.journal_option,
    engine_options,
)


@options.command("approve")
@_waiting_calls
def approve_command(
    console: Console, run: str, call: str | None, all: bool, tool: str | None, journal: str, **given: Any
) -> None:
    """Let a waiting call run. CALL may be left out when only one waits."""
    engine = take_engine(given)
    calls = approve(run, call, all=all, tool=tool, journal=journal, engine=engine)
    _confirm(console, "approved", run, calls, None if engine else journal)


@options.command("deny")
@_waiting_calls
@click.option("--reason", default="", metavar="TEXT", help="Becomes part of the step's error.")
def deny_command(
    console: Console,
    run: str,
    call: str | None,
    all: bool,
    tool: str | None,
    journal: str,
    reason: str,
    **given: Any,
) -> None:
    """Fail a waiting call without running it. CALL may be left out when only one waits."""
    engine = take_engine(given)
    calls = deny(run, call, reason=reason, all=all, tool=tool, journal=journal, engine=engine)
    _confirm(console, "denied", run, calls, None if engine else journal)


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
        value = _given_result(result)
        calls = resolve(
            run,
            call,
            result=value,
            retry=retry,
            fail=fail,
            all=all,
            tool=tool,
            journal=journal,
            engine=engine,
        )
    elif call is not None or all or tool is not None:
        raise UsageError("The file of `--from` names the calls, so it takes no CALL, `--all` or `--tool`.")
    else:
        decisions = _read_decisions(file)
        with open_store(journal, engine) as store:
            resolve_each(store, run, decisions)
        calls = list(decisions)
    _confirm(console, "resolved", run, calls, None if engine else journal)


def _given_result(text: str | None) -> object:
    try:
        return ABSENT if text is None else read_json(text)
    except ReadError as error:
        raise UsageError(f"`--result` takes JSON, in which text has quotes: '\"done\"'. {error}") from None


def _read_decisions(file: str) -> dict[str, Outcome]:
    try:
        with click.open_file(file, "rb") as opened:
            data = opened.read(MAX_SOURCE_BYTES + 1)
        if len(data) > MAX_SOURCE_BYTES:
            raise UsageError(f"`{file}` is larger than {MAX_SOURCE_BYTES >> 20} MB. Split it.")
        text = decode_bytes(data)
    except OSError as error:
        raise UsageError(f"Cannot read `{file}`: {error.strerror}.") from None
    except ReadError as error:
        raise UsageError(f"Cannot read `{file}`. {error}") from None
    decisions: dict[str, Outcome] = {}
    # Not `splitlines`, which also splits at characters that a JSON string may hold.
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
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
