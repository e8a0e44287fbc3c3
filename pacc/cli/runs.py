"""The commands on stored runs: those that list, show, replay or delete them."""

import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, get_args

import attrs
import click

from pacc.analysis.phrases import counted
from pacc.cli import options
from pacc.cli.options import engine_options, note_engine, take_engine
from pacc.cli.output import (
    Console,
    describe_waiting,
    local_time,
    show_faults,
    show_result,
    table,
)
from pacc.engine.runs import (
    CallRecord,
    delete_runs,
    export,
    kept_events,
    load_history,
    load_record,
    replay,
    replayed,
    runs,
)
from pacc.views.commands import command_line
from pacc_runtime.errors import UsageError
from pacc_runtime.journal.journal import RunStatus, RunSummary
from pacc_runtime.media import with_placeholders
from pacc_runtime.values import Json, preview, shorten

_AGE = re.compile(r"(\d{1,6})([smhdw])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_MAX_ROWS = 200
_LONGEST_NOTE = 300

_store_options = options.together(options.journal_option, engine_options)


@options.command("runs")
@click.option("--scope", metavar="NAME", help="Only the runs of this scope.")
@click.option("--status", type=click.Choice(get_args(RunStatus)), help="Only the runs with this status.")
@click.option("--search", metavar="TEXT", help="Only the runs with this in their id or title.")
@click.option("--limit", type=int, metavar="N", help="Only the newest N.")
@_store_options
def runs_command(console: Console, journal: str, **given: Any) -> None:
    """List the runs of a journal, newest first."""
    engine = take_engine(given)
    filters = {name: value for name, value in given.items() if value is not None}
    found = runs(journal=journal, engine=engine, **filters)
    if console.wants_json:
        console.answer_json({"runs": list(map(_summary, found))})
    elif found:
        columns = {
            "RUN": [run.run_id for run in found],
            "STATUS": list(map(_status, found)),
            "BEGAN": [local_time(run.created) for run in found],
            "WAKES": [local_time(run.wakes_at) if run.wakes_at else "" for run in found],
            "SCOPE": [run.scope or "" for run in found],
            "TITLE": [shorten(run.title or "") for run in found],
        }
        shown = [(name, *cells) for name, cells in columns.items() if any(cells) or name == "TITLE"]
        console.answer(table(list(zip(*shown, strict=True))))
    else:
        where = f"in {journal}" if engine is None else "on Temporal"
        console.note(f"There are no {'such ' if filters else ''}runs {where}.")


@options.command("show")
@click.argument("run")
@_store_options
def show_command(console: Console, run: str, journal: str, **given: Any) -> None:
    """Show a run: its steps, its calls, who decided what, and what it waits for."""
    engine = take_engine(given)
    record = load_record(run, journal, engine)
    result, summary, values = record.result, record.summary, record.header.values
    kept = [
        (event.name, datetime.fromtimestamp(event.at, UTC), event.value)
        for event in kept_events(record.history, journal, engine)
    ]
    if console.wants_json:
        calls = [call.to_dict() for call in record.calls]
        events = [{"name": name, "at": at.isoformat(), "value": value} for name, at, value in kept]
        console.answer_json(
            _summary(summary)
            | {"state": summary.status, "values": values}
            | result.to_dict()
            | {"calls": calls, "kept_events": events}
        )
        return
    # A step that was open when its run ended waits for nothing.
    words = {"waiting": "given up"} if summary.status in ("cancelled", "failed") else {}
    steps = [
        (
            name,
            words.get(step.status, step.status),
            preview(with_placeholders(step.output)) if step.status == "completed" else "",
        )
        for name, step in result.steps.items()
    ]
    models = [(name, *map(str, attrs.astuple(used))) for name, used in result.usage.models.items()]
    decisions = [
        (
            call.id,
            made.verb,
            made.by or "",
            local_time(made.at),
            preview(made.args) if made.args else "",
            shorten(made.note or "", _LONGEST_NOTE),
        )
        for call in record.calls
        if (made := call.decision)
    ]
    untaken = [(shorten(name), local_time(at), preview(value)) for name, at, value in kept]
    heading = [
        f"Run {run}: {_status(summary)}, begun {local_time(summary.created)}",
        "It was told to cancel, and has not ended yet." if record.is_cancelling else "",
        f"Scope: {summary.scope}" if summary.scope else "",
        f"Values: {preview(values, 1000)}" if values else "",
    ]
    sections = [
        "\n".join(filter(None, heading)),
        _section(("STEP", "STATUS", "VALUE"), steps),
        _section(("CALL", "OF", "OUTCOME", "SECONDS", "ARGUMENTS"), list(map(_call_row, record.calls))),
        _section(("CALL", "DECISION", "BY", "AT", "CHANGED", "NOTE"), decisions),
        _section(("EVENT NOT TAKEN", "DELIVERED", "VALUE"), untaken),
        _section(("MODEL", "REPLIES", "TOKENS", "INPUT", "CACHED", "OUTPUT"), models),
        *(describe_waiting(waiting, run, journal) for waiting in result.waiting),
        f"Continue it with: {command_line('resume', run, journal=journal)}" if summary.ready else "",
        f"Output: {preview(with_placeholders(result.output), 1000)}" if result.status == "completed" else "",
    ]
    console.answer("\n\n".join(filter(None, sections)))
    show_faults(console, result, None)
    if engine is not None and result.waiting:
        note_engine(console)


@options.command("replay")
@click.argument("run")
@click.option(
    "--plan", metavar="FILE", help="Run this plan against the record, and report the first call that differs."
)
@click.option(
    "--tools", multiple=True, metavar="SOURCE", help="For --plan. Default: the tools as they were recorded."
)
@_store_options
def replay_command(
    console: Console, run: str, plan: str | None, tools: tuple[str, ...], journal: str, **given: Any
) -> int:
    """Derive a run's result again, calling no tool or model.

    RUN is a run's id, or a .json file that `pacc export` wrote.
    """
    recording = Path(run) if run.endswith(".json") and os.path.isfile(run) else run
    edited = None if plan is None else options.plan_source(plan)[0]
    engine = take_engine(given)
    result = replay(recording, journal=journal, engine=engine, plan=edited, tools=tools or None)
    is_over = result.status == "cancelled" and replayed(load_history(recording, journal, engine)).finished
    return show_result(console, result, journal, is_over=is_over)


@options.command("export", offers_json=False)
@click.argument("run")
@click.option("--output", "-o", required=True, metavar="FILE", help="The .json file to write.")
@_store_options
def export_command(console: Console, run: str, output: str, journal: str, **given: Any) -> None:
    """Write a run to a file, to replay it in a test."""
    export(run, output, journal=journal, engine=take_engine(given))
    console.note(f"Wrote {output}. It holds the run's inputs, its values and every result.")


@options.command("delete")
@click.argument("run_ids", nargs=-1, metavar="[RUNS]...")
@click.option(
    "--older-than", metavar="AGE", help="Also the finished runs older than this, such as 12h or 30d."
)
@options.journal_option
def delete_command(console: Console, run_ids: tuple[str, ...], older_than: str | None, journal: str) -> None:
    """Delete runs from a journal."""
    if not run_ids and older_than is None:
        raise UsageError("Name the runs to delete, or pass `--older-than`.")
    age = None if older_than is None else _age(older_than)
    deleted = delete_runs(*run_ids, older_than=age, journal=journal)
    if console.wants_json:
        console.answer_json({"deleted": deleted})
    else:
        console.note(f"Deleted {counted(len(deleted), 'run')}.")


def _age(text: str) -> timedelta:
    if not (match := _AGE.fullmatch(text)):
        raise UsageError(
            f"`--older-than` takes a number and a unit (s, m, h, d or w), such as `30d`, not `{text}`."
        )
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


def _summary(run: RunSummary) -> dict[str, Json]:
    return {
        "run_id": run.run_id,
        "status": run.status,
        "created": run.created.isoformat(),
        "title": run.title,
        "ready": run.ready,
        "scope": run.scope,
        "wakes_at": run.wakes_at and run.wakes_at.isoformat(),
    }


def _status(run: RunSummary) -> str:
    return "ready" if run.ready and run.status == "waiting" else run.status


def _call_row(call: CallRecord) -> tuple[str, ...]:
    seconds = "" if call.seconds is None else f"{call.seconds:.3f}"
    name = f"{call.name} (undo)" if call.is_undo else call.name or call.kind
    arguments = call.arguments["name"] if call.kind == "event" else with_placeholders(call.arguments)
    return call.id, name, call.ending or "none yet", seconds, preview(arguments, 60)


def _section(heading: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    more = f"\n... and {len(rows) - _MAX_ROWS:,} more, which `--json` lists." if len(rows) > _MAX_ROWS else ""
    return table([heading, *rows[:_MAX_ROWS]]) + more if rows else ""


@options.command("report", offers_json=False)
@click.argument("run")
@click.option("--output", "-o", required=True, metavar="FILE", help="The .html file to write.")
@_store_options
def report_command(console: Console, run: str, output: str, journal: str, **given: Any) -> None:
    """Write a run's page: one HTML file that works offline."""
    from pacc.views.report.page import write_report

    write_report(run, output, journal, take_engine(given))
    console.note(f"Wrote {output}. It holds the run's inputs, arguments and results.")
