"""`pacc run` and `pacc resume`, and how a run gets its inputs from `--inputs FILE` and `--input NAME=VALUE`."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import attrs
import click

from pacc.cli import options
from pacc.cli.live_view import Watcher
from pacc.cli.options import engine_options, note_engine, take_engine
from pacc.cli.output import INTERRUPTED, Console, show_faults, show_result
from pacc.diagnostics import Diagnostic, PlanError, Report
from pacc.engine.api import drive_blocking
from pacc.engine.local import LocalSession
from pacc.engine.options import DEFAULT_JOURNAL, RunOptions, check_options
from pacc.engine.prepare import check_inputs, input_faults, prepare_plan
from pacc.engine.store import Session, begin, take_over
from pacc.toolsources.catalogue import parts_of
from pacc.views.commands import command_line
from pacc_runtime.errors import JournalError, UsageError
from pacc_runtime.limits import MAX_SOURCE_BYTES
from pacc_runtime.result import Result, cut_short
from pacc_runtime.schemas import describe_type
from pacc_runtime.schemas.structure import spell_path
from pacc_runtime.schemas.validate import find_faults
from pacc_runtime.suggest import suggestion
from pacc_runtime.text.lenient import ReadError, read_json, read_located
from pacc_runtime.text.places import EncodingError, Place, Source, decode_bytes
from pacc_runtime.values import Json, Schema, kind_of, shorten


@options.command("run")
@click.argument("plan")
@options.tools_option
@options.untrusted_option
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
    program = options.compile_argument(plan, tools, settings.get("on_untrusted"))
    compiled, _ = parts_of(program)
    inputs = read_inputs(inputs_file, assignments, compiled.ir.inputs, is_closed=True)
    with begin(prepare_plan(program, inputs, settings), settings) as session:
        return finish(console, session, watcher, compiled.source)[0]


@options.command("resume")
@click.argument("run", required=False)
@click.option("--all", "every", is_flag=True, help="Every run that is ready, in place of RUN.")
@click.option("--watch", is_flag=True, help="With --all: take up runs as they become ready, until Ctrl-C.")
@click.option("--tools", multiple=True, metavar="SOURCE", help="Default: those that the run began with.")
@click.option("--retry-failed", is_flag=True, help="Take a failed run on from the calls that failed it.")
@options.model_options
@options.session_options
@engine_options
def resume_command(
    console: Console,
    run: str | None,
    every: bool,
    watch: bool,
    tools: tuple[str, ...],
    retry_failed: bool,
    **given: Any,
) -> int:
    """Continue a run from its journal, or follow one that is on Temporal."""
    if run is None or every or watch:
        from pacc.cli.resume_all import check_choice, resume_all

        check_choice(run, retry_failed, every, watch)
        return resume_all(console, tools, watch, given)
    watcher, settings = watched(console, given)
    with take_over(run, tools or None, settings, retry_failed) as session:
        return finish(console, session, watcher)[0]


def watched(console: Console, given: dict[str, Any]) -> tuple[Watcher, RunOptions]:
    """A run's options, with a watcher that shows its progress and asks for its approvals."""
    watcher = Watcher(console, quiet=given.pop("quiet"))
    engine = take_engine(given)
    observer = watcher.observer
    if os.environ.get("PACC_LOG") or os.environ.get("PACC_OTEL"):
        from pacc.telemetry import combine, from_environment

        observer = combine(observer, from_environment())
    settings = given | {"engine": engine, "on_event": observer, "approver": watcher.approver}
    check_options(settings, RunOptions.__annotations__)
    return watcher, cast(RunOptions, settings)


def finish(
    console: Console, session: Session, watcher: Watcher, source: Source | None = None
) -> tuple[int, Result]:
    """Drives the run and shows its result. Returns the exit status too."""
    is_local, signals = session.options.get("engine") is None, list[int]()
    try:
        with watcher:
            result, signals = drive_blocking(session, watcher.on_signal if is_local else None)
    except JournalError as error:
        # Something may have run, so this is no rejection.
        result = error.result or cut_short(Result(run_id=session.run_id, status="failed"), error)
        if is_local:
            result = _with_way_on(result, str(session.options["journal"]))
    if is_local:
        journal = str(session.options["journal"])
        is_over = isinstance(session, LocalSession) and session.machine.finished
        status = show_result(console, result, journal, source, is_over=is_over)
        _offer_retry(console, session, result, journal)
        return status, result
    return _show_remote_result(console, result, source, is_detached=bool(signals)), result


def _with_way_on(result: Result, journal: str) -> Result:
    """The command goes into the journal's error, so that `--json` has it too."""
    cause, *others = result.errors
    command = command_line("resume", result.run_id or "", journal=journal)
    cause = attrs.evolve(cause, message=f"{cause.message} Continue the run with: {command}")
    return attrs.evolve(result, errors=(cause, *others))


def _offer_retry(console: Console, session: Session, result: Result, journal: str) -> None:
    if (
        result.status == "failed"
        and not console.wants_json
        and isinstance(session, LocalSession)
        and session.can_retry()
    ):
        command = command_line("resume", session.run_id, "--retry-failed", journal=journal)
        console.note(f"Once the cause is mended, try its failed calls again with: {command}")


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
        if not (is_detached or console.wants_json):
            show_faults(console, result, source)
        console.note(
            f"Detached from the run {run_id}, which goes on.\n  Follow it: {follow}\n  End it: {cancel}"
            if is_detached
            else f"Run {run_id} was cancelled."
        )
    if is_detached or result.status == "waiting":
        note_engine(console)
    return status


def read_inputs(
    file: str | None, assignments: tuple[str, ...], declared: Mapping[str, Schema], *, is_closed: bool = False
) -> dict[str, Json]:
    """An assignment overrides the file. With `is_closed`, the file may hold only what is declared."""
    inputs: dict[str, Json] = {}
    faults = []
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            faults.append(f"`--input {shorten(assignment)}` needs the form NAME=VALUE.")
        elif name in inputs:
            faults.append(f"The input `{name}` is given twice.")
        elif name not in declared or _is_text(declared[name]):
            inputs[name] = text
        else:
            try:
                inputs[name] = read_json(text)
            except ReadError as error:
                kind = describe_type(declared[name])
                faults.append(
                    f"The input `{name}` has the type `{kind}`, so its value is read as JSON. {error}"
                )
    if faults:
        raise PlanError(Diagnostic("bad-input", fault) for fault in faults)
    if file is None:
        return inputs
    source, saved = _read_file(file)
    misfits = [
        name
        for name, value in saved.items()
        if name not in inputs and (input_faults(declared[name], value) if name in declared else is_closed)
    ]
    if misfits:
        raise _rejection(source, misfits, saved | inputs, declared)
    return saved | inputs


def _rejection(
    source: Source, misfits: list[str], inputs: dict[str, Json], declared: Mapping[str, Schema]
) -> PlanError:
    """Points into the file, and lists the faults of the other inputs too."""
    report, root = Report(source), read_located(source.text)[1]
    for name in misfits:
        if name not in declared:
            hint = suggestion(name, declared, "inputs")
            message = f"`{source.name}` gives `{shorten(name)}`, and the plan has no such input.{hint}"
            report.error("bad-input", message, root.key(name))
            continue
        for fault in find_faults(declared[name], inputs[name]):
            path = (name, *fault.path)
            message = f"In `{source.name}`, the input `{spell_path(path)}` {fault.complaint}"
            report.error("bad-input", message, functools.reduce(Place.child, path, root))
    shown = set(misfits)
    check_inputs(
        {name: schema for name, schema in declared.items() if name not in shown},
        {name: value for name, value in inputs.items() if name not in shown},
        report,
    )
    return report.rejection()


def _is_text(schema: Schema) -> bool:
    """Whether it is a string, or an optional one."""
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return all(isinstance(b, dict) and (_is_text(b) or b.get("type") == "null") for b in branches)
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return all(isinstance(choice, str | None) for choice in choices)
    return schema.get("type") in ("string", ["string"], ["string", "null"], ["null", "string"])


def _read_file(file: str) -> tuple[Source, dict[str, Json]]:
    try:
        with Path(file).open("rb") as opened:
            data = opened.read(MAX_SOURCE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the inputs `{file}`: {error.strerror}.") from None
    if len(data) > MAX_SOURCE_BYTES:
        raise PlanError(
            [Diagnostic("limit", f"The inputs `{file}` are larger than {MAX_SOURCE_BYTES >> 20} MB.")]
        )
    text = ""
    try:
        text = decode_bytes(data)
        inputs = read_json(text)
        if not isinstance(inputs, dict):
            raise ReadError(
                f"It must hold an object with a key for each input, and holds {kind_of(inputs)}.", 0, "syntax"
            )
    except ReadError as error:
        report = Report(Source(error.text if isinstance(error, EncodingError) else text, file))
        code = "limit" if error.code == "limit" else "bad-input"
        report.error(code, f"The inputs `{file}` cannot be read. {error}", Place(error.offset))
        raise report.rejection() from None
    return Source(text, file), inputs
