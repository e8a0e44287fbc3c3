"""The functions that look at stored runs and decide their waiting calls. None of them calls a tool or a model."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import attrs

from pacc.compiler import compile_read
from pacc.diagnostics import Report
from pacc.engine.header import Header
from pacc.engine.options import DEFAULT_JOURNAL, StrPath
from pacc.engine.prepare import as_fault, check_inputs
from pacc.engine.records import RunRecord, inspect_run
from pacc.engine.temporal.settings import Temporal
from pacc.model import ABSENT
from pacc.program import PlanSource, Program, Tools, catalogue_of
from pacc.runnable import RunnablePlan, real_tools
from pacc.syntax.reading import read_plan
from pacc.toolsources.catalogue import parts_of
from pacc_runtime.drivers.replay import drain, first_difference, recorded_calls, restore
from pacc_runtime.errors import UsageError
from pacc_runtime.journal.entries import History
from pacc_runtime.journal.journal import Journal, RunSummary
from pacc_runtime.journal.recordings import read_recording, write_recording
from pacc_runtime.machine.commands import Outcome
from pacc_runtime.result import Fault, Result
from pacc_runtime.schemas import schema_faults
from pacc_runtime.tools.results import ResultError, to_result
from pacc_runtime.values import Json, well_formed

_APPROVABLE = ("approval", "repeat")
_RESOLVABLE = ("unknown-outcome", "repeat")


def runs(*, journal: StrPath = DEFAULT_JOURNAL, engine: Temporal | None = None) -> list[RunSummary]:
    """The runs of a journal, or of an engine's namespace, newest first."""
    if engine is not None:
        from pacc.engine.temporal import client

        return client.runs(_checked(engine))
    if not os.path.exists(journal):
        return []
    with Journal(Path(journal)) as opened:
        return opened.runs()


def replay(
    run: str | os.PathLike[str],
    *,
    journal: StrPath = DEFAULT_JOURNAL,
    engine: Temporal | None = None,
    plan: PlanSource | Program | None = None,
    tools: Tools = None,
) -> Result:
    """Derive a run's result again from its record. `run` is an id, or the Path of a file that `export` wrote.

    With `plan`, that plan runs against the recorded results. If its calls differ, the result has failed with the
    error `diverged`, which names the first difference. It is checked against the tools as they were recorded,
    unless `tools` is given.
    """
    history = load_history(run, journal, engine)
    header = Header.of(history)
    machine = header.machine()
    if plan is None:
        restore(machine, history)
        drain(machine)
        return header.present(machine.result())
    recorded = recorded_calls(machine, history)
    edited = _with_plan(header, plan, tools)
    machine = edited.machine()
    difference = first_difference(machine, recorded)
    result = edited.present(machine.result())
    if difference is None:
        return result
    return attrs.evolve(
        result, status="failed", output=None, waiting=(), errors=(Fault("diverged", difference),)
    )


def export(
    run_id: str, path: StrPath, *, journal: StrPath = DEFAULT_JOURNAL, engine: Temporal | None = None
) -> None:
    """Write a run to a file that `replay` reads. It holds the run's inputs and every result."""
    if engine is not None:
        write_recording(load_history(run_id, journal, engine), Path(path))
        return
    with Journal(Path(journal)) as opened:
        if Path(os.path.realpath(path)) in opened.files:
            raise UsageError(f"`{os.fspath(path)}` is the journal itself. Name another file.")
        write_recording(opened.history(run_id), Path(path))


def approve(
    run_id: str, call: str, *, journal: StrPath = DEFAULT_JOURNAL, engine: Temporal | None = None
) -> None:
    """Let a waiting call run. `resume` then continues a local run; one on Temporal goes on by itself."""
    _decide(run_id, call, Outcome("approved"), _APPROVABLE, journal, engine)


def deny(
    run_id: str,
    call: str,
    *,
    reason: str = "",
    journal: StrPath = DEFAULT_JOURNAL,
    engine: Temporal | None = None,
) -> None:
    """Fail a waiting call without running it. `resume` then continues a local run."""
    _decide(run_id, call, Outcome("denied", message=well_formed(reason)), _APPROVABLE, journal, engine)


def resolve(
    run_id: str,
    call: str,
    *,
    result: object = ABSENT,
    retry: bool = False,
    fail: bool = False,
    journal: StrPath = DEFAULT_JOURNAL,
    engine: Temporal | None = None,
) -> None:
    """Settle a write whose outcome is unknown: give the `result` that it had, `retry` it, or `fail` it."""
    if (result is not ABSENT) + retry + fail != 1:
        raise UsageError("Give exactly one of `result`, `retry` and `fail`.")
    if result is ABSENT:
        decision = Outcome("approved" if retry else "denied")
    else:
        decision = Outcome("returned", _checked_result(load_history(run_id, journal, engine), call, result))
    _decide(run_id, call, decision, _RESOLVABLE, journal, engine)


def cancel(run_id: str, *, engine: Temporal) -> None:
    """End a run on Temporal for good. Calls in flight get its grace period, and `on_failure` does not run."""
    engine = _checked(engine)
    from pacc.engine.temporal import client

    client.cancel(engine, run_id)


def delete_runs(
    *run_ids: str, older_than: timedelta | None = None, journal: StrPath = DEFAULT_JOURNAL
) -> list[str]:
    """Delete the named runs, and the finished ones that began more than `older_than` ago. Returns their ids.

    An unfinished run has to be named, since its record is what keeps its writes from repeating.
    """
    with Journal(Path(journal)) as opened:
        named = [opened.summary(run_id) for run_id in run_ids]
        if running := next((run for run in named if run.status == "running"), None):
            raise UsageError(f"The run `{running.run_id}` is still running, so nothing was deleted.")
        doomed = dict.fromkeys(run_ids)
        if older_than is not None:
            now = datetime.now(UTC)
            finished = (run for run in opened.runs() if run.status in ("completed", "failed"))
            doomed |= dict.fromkeys(run.run_id for run in finished if now - run.created > older_than)
        for run_id in doomed:
            opened.delete(run_id)
    return list(doomed)


def load_history(run: str | os.PathLike[str], journal: StrPath, engine: Temporal | None = None) -> History:
    if isinstance(run, os.PathLike):
        return read_recording(Path(run))
    if engine is not None:
        from pacc.engine.temporal import client

        return client.history(_checked(engine), run)
    with Journal(Path(journal)) as opened:
        return opened.history(run)


def load_record(run_id: str, journal: StrPath, engine: Temporal | None) -> RunRecord:
    if engine is None:
        return inspect_run(run_id, journal)
    from pacc.engine.temporal import client

    return client.inspect_run(engine, run_id)


def _decide(
    run_id: str,
    call: str,
    decision: Outcome,
    reasons: tuple[str, ...],
    journal: StrPath,
    engine: Temporal | None,
) -> None:
    if engine is not None:
        from pacc.engine.temporal import client

        client.decide(_checked(engine), run_id, call, decision, reasons)
        return
    with Journal(Path(journal)) as opened:
        opened.decide(run_id, call, decision, reasons)


def _checked(engine: object) -> Temporal:
    if not isinstance(engine, Temporal):
        raise UsageError(f"`engine` must be a `pacc.Temporal(...)`, not {engine!r}.")
    return engine


def _with_plan(header: Header, plan: PlanSource | Program, tools: Tools) -> Header:
    if not isinstance(header.work, RunnablePlan):
        raise UsageError("An agent's run has no one plan to edit. Replay it without a plan.")
    if isinstance(plan, Program):
        compiled, _ = parts_of(plan)
    else:
        specs = {spec.name: spec for spec in header.catalogue} if tools is None else catalogue_of(tools).specs
        compiled = compile_read(*read_plan(plan), specs)
    report = Report(compiled.source)
    inputs = {name: value for name, value in header.inputs.items() if name in compiled.ir.inputs}
    check_inputs(compiled.ir.inputs, inputs, report, compiled.plan.at.child("inputs"))
    report.raise_errors()
    warnings = tuple(map(as_fault, compiled.warnings))
    return attrs.evolve(
        header, work=RunnablePlan(compiled.ir, header.work.nested), inputs=inputs, warnings=warnings
    )


def _checked_result(history: History, call: str, result: object) -> Json:
    """Later steps were checked against the tool's result type, so a person's stand-in has to fit it too."""
    try:
        value = to_result(result)
    except ResultError as error:
        raise UsageError(str(error)) from None
    if (question := history.open_questions().get(call)) and question["reason"] in _RESOLVABLE:
        tool = real_tools(Header.of(history).work)[question["tool"]]
        if faults := schema_faults(tool.output_schema, value):
            raise UsageError(f"That is not a result that `{tool.name}` could have given. {' '.join(faults)}")
    return value
