"""The operations on stored runs, each written once for both engines. None of them calls a tool or a model."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, Unpack

import attrs

from pacc.compiler import compile_read
from pacc.diagnostics import Report
from pacc.engine.header import Header
from pacc.engine.options import DEFAULT_JOURNAL, RunFilters, StrPath, check_options
from pacc.engine.prepare import as_fault, check_inputs
from pacc.engine.store import open_store
from pacc.engine.temporal.settings import Temporal
from pacc.program import PlanSource, Program, Tools, catalogue_of
from pacc.runnable import RunnablePlan
from pacc.syntax.sources import read_plan
from pacc.toolsources.catalogue import parts_of
from pacc_runtime.decisions import LOOKED_UP
from pacc_runtime.drivers.mailbox import Delivery
from pacc_runtime.drivers.replay import RecordedCall, drain, first_difference, recorded_calls, restore
from pacc_runtime.drivers.reporter import describe
from pacc_runtime.errors import RunOwned, UsageError
from pacc_runtime.journal.entries import History
from pacc_runtime.journal.journal import RunSummary, journal_files
from pacc_runtime.journal.recordings import read_recording, write_recording
from pacc_runtime.machine.commands import AskPerson, Attribution, Outcome, OutcomeKind, UseKey
from pacc_runtime.machine.machine import Machine
from pacc_runtime.machine.notes import ComparedNotes
from pacc_runtime.result import Fault, Result, with_wake_times
from pacc_runtime.values import Json

_ENDINGS = {
    ("lookup", "returned"): "looked up: done",
    ("lookup", "approved"): "looked up: not done",
    ("event", "returned"): "received",
    ("event", "refused"): "dropped",
    ("event", "elapsed"): "timed out",
    ("key", "approved"): "key claimed",
    ("key", "returned"): "made by another call",
    ("key", "refused"): "key taken",
}


@attrs.frozen(kw_only=True)
class Decision:
    """A person's answer to a waiting call."""

    verb: Literal["approved", "denied", "resolved", "answered"]
    at: datetime
    by: str | None
    note: str | None
    # The arguments that they changed.
    args: dict[str, Json] | None

    def to_dict(self) -> dict[str, Json]:
        return attrs.asdict(self, recurse=False) | {"at": self.at.isoformat()}


@attrs.frozen(kw_only=True)
class CallRecord:
    id: str
    step: str | None
    kind: Literal["tool", "model", "guardrail", "person", "lookup", "event", "timer", "key"]
    name: str | None
    # For a model, its messages.
    arguments: Json
    outcome: OutcomeKind | None
    result: Json
    message: str
    # Seconds since the epoch.
    started: float | None
    ended: float | None
    decision: Decision | None = None
    is_undo: bool = False
    # Whether the run can still take an outcome for it. A cancelled one has given its calls up.
    is_pending: bool = False

    @property
    def is_wait(self) -> bool:
        """Whether the run did no work while it lasted."""
        return self.kind in ("person", "event", "timer")

    @property
    def is_cut_off(self) -> bool:
        """Whether its process stopped while it was in flight. Then `ended` is only when that was found out."""
        return self.kind == "tool" and self.outcome == "unknown" and self.started is None

    @property
    def ending(self) -> str | None:
        """The outcome, in words that suit the kind of call."""
        if self.outcome is None:
            return None if self.is_pending else "given up"
        return _ENDINGS.get((self.kind, self.outcome), self.outcome)

    @property
    def seconds(self) -> float | None:
        return None if self.started is None or self.ended is None else self.ended - self.started

    def to_dict(self) -> dict[str, Json]:
        return attrs.asdict(self, recurse=False) | {"decision": self.decision and self.decision.to_dict()}


@attrs.frozen
class RunRecord:
    """A stored run in full, for people to look at."""

    summary: RunSummary
    header: Header
    history: History
    result: Result
    # In the order in which they were issued.
    calls: list[CallRecord]
    # It was told to cancel, and has not ended yet.
    is_cancelling: bool = False


def runs(
    *, journal: StrPath = DEFAULT_JOURNAL, engine: Temporal | None = None, **filters: Unpack[RunFilters]
) -> list[RunSummary]:
    """The runs of a journal, or of an engine's namespace, newest first.

    Args:
        scope: Only the runs of this scope. None gives those that have none.
        status: Only the runs that have this status.
        search: Only the runs that have this text in their id or title.
        limit: At most so many, after the first `offset`.
    """
    check_options(filters, RunFilters.__annotations__)
    with open_store(journal, engine) as store:
        return store.runs(**filters)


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
        return header.present(with_wake_times(machine.result(), history.wake_times()))
    notes = machine.notes = ComparedNotes(enabled=machine.notes.enabled)
    recorded = recorded_calls(machine, history)
    edited = _with_plan(header, plan, tools)
    machine = edited.machine()
    machine.notes = ComparedNotes(enabled=notes.enabled, recorded=notes)
    difference = first_difference(machine, recorded, history)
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
    check_output_path(path, journal)
    write_recording(load_history(run_id, journal, engine), Path(path))


def delete_runs(
    *run_ids: str, older_than: timedelta | None = None, journal: StrPath = DEFAULT_JOURNAL
) -> list[str]:
    """Delete the named runs, and the finished ones that began more than `older_than` ago. Returns their ids.

    An unfinished run has to be named, since its record is what keeps its writes from repeating.
    """
    with open_store(journal) as store:
        named = [store.summary(run_id) for run_id in run_ids]
        if running := next((run for run in named if run.status == "running"), None):
            raise RunOwned(f"The run `{running.run_id}` is still running, so nothing was deleted.")
        deleted = dict.fromkeys(run_ids)
        if older_than is not None:
            now = datetime.now(UTC)
            finished = (run for run in store.runs() if run.status in ("completed", "failed", "cancelled"))
            deleted |= dict.fromkeys(run.run_id for run in finished if now - run.created > older_than)
        for run_id in deleted:
            store.delete(run_id)
    return list(deleted)


def load_history(run: str | os.PathLike[str], journal: StrPath, engine: Temporal | None = None) -> History:
    if isinstance(run, os.PathLike):
        return read_recording(Path(run))
    with open_store(journal, engine) as store:
        return store.history(run)


def replayed(history: History) -> Machine:
    """The run's machine, as far as its record takes it."""
    machine = Header.of(history).machine()
    restore(machine, history)
    drain(machine)
    return machine


def load_record(run_id: str, journal: StrPath, engine: Temporal | None = None) -> RunRecord:
    with open_store(journal, engine) as store:
        summary, history, result = store.snapshot(run_id)
        decisions, cancel = store.decisions(run_id), store.cancel_request(run_id)
    header = Header.of(history)
    machine = header.machine()
    recorded = filter(_is_worth_showing, recorded_calls(machine, history))
    calls = [_call_record(call, decisions.get(call.command.id), machine) for call in recorded]
    result = header.present(with_wake_times(result or machine.result(), history.wake_times()))
    undecided = tuple(waiting for waiting in result.waiting if waiting.call not in decisions)
    if cancel is not None and machine.cancellation is None:
        # The request ends every wait that the run had before it.
        undecided = ()
    is_cancelling = (cancel is not None or machine.cancellation is not None) and not machine.finished
    return RunRecord(summary, header, history, attrs.evolve(result, waiting=undecided), calls, is_cancelling)


def kept_events(history: History, journal: StrPath, engine: Temporal | None = None) -> list[Delivery]:
    with open_store(journal, engine) as store:
        return store.kept_events(history.run_id, history)


def check_output_path(path: StrPath, journal: StrPath) -> None:
    if journal and Path(os.path.realpath(path)) in journal_files(Path(journal)):
        raise UsageError(f"`{os.fspath(path)}` is the journal itself. Name another file.")


def _is_worth_showing(call: RecordedCall) -> bool:
    """Once a key is claimed, what becomes of it follows from its call's outcome."""
    return not isinstance(call.command, UseKey) or call.command.action == "claim"


def _call_record(call: RecordedCall, decision: Outcome | None, machine: Machine) -> CallRecord:
    command, entry, outcome = call.command, call.entry, call.outcome or decision
    kind: str
    name: str | None
    if isinstance(command, AskPerson):
        kind = command.reason if command.reason in ("event", "timer") else "person"
        name, arguments = command.tool, command.arguments
    elif isinstance(command, UseKey):
        kind, name, arguments = "key", command.tool.name, command.arguments
    else:
        kind, name, arguments = describe(command)
    if kind == "person" and outcome and outcome.kind != "denied" and outcome.message == LOOKED_UP:
        kind = "lookup"
    return CallRecord(
        id=command.id,
        step=call.step,
        kind=kind,  # type: ignore[arg-type]
        name=name,
        arguments=arguments,
        outcome=outcome.kind if outcome else None,
        result=outcome.value if outcome and outcome.kind == "returned" else None,
        message=outcome.message if outcome else "",
        started=entry.started if entry else None,
        ended=entry.at if entry else None,
        decision=_decision(call, kind, outcome) if outcome else None,
        is_undo=bool(call.undos),
        is_pending=machine.command(command.id) is not None,
    )


def _decision(call: RecordedCall, kind: str, outcome: Outcome) -> Decision | None:
    """The first release kept no attribution, but its entry has the time at which the run took the answer."""
    given = outcome.attribution or (call.entry and Attribution(call.entry.at))
    if given is None:
        return None
    if kind == "event" and outcome.kind == "returned" and given.by:
        # An event is a decision only if someone put their name to it.
        at = datetime.fromtimestamp(given.at, UTC)
        return Decision(verb="answered", at=at, by=given.by, note=given.note, args=None)
    if kind != "person" or outcome.kind not in ("approved", "denied", "returned"):
        return None
    is_resolved = outcome.kind == "returned" or getattr(call.command, "reason", None) == "unknown-outcome"
    return Decision(
        verb="resolved" if is_resolved else "approved" if outcome.kind == "approved" else "denied",
        at=datetime.fromtimestamp(given.at, UTC),
        by=given.by,
        note=given.note,
        args=outcome.detail("args"),
    )


def _with_plan(header: Header, plan: PlanSource | Program, tools: Tools) -> Header:
    if not isinstance(header.runnable, RunnablePlan):
        raise UsageError("An agent's run has no one plan to edit. Replay it without a plan.")
    if isinstance(plan, Program):
        compiled, _ = parts_of(plan)
    else:
        specs = {spec.name: spec for spec in header.catalogue} if tools is None else catalogue_of(tools).specs
        asked = bool(header.runnable.ir.untrusted_flows)
        compiled = compile_read(*read_plan(plan), specs, on_untrusted="ask" if asked else "reject")
    report = Report(compiled.source)
    inputs = {name: value for name, value in header.inputs.items() if name in compiled.ir.inputs}
    check_inputs(compiled.ir.inputs, inputs, report, compiled.plan.at.child("inputs"))
    report.raise_errors()
    warnings = tuple(map(as_fault, compiled.warnings))
    return attrs.evolve(
        header, runnable=RunnablePlan(compiled.ir, header.runnable.nested), inputs=inputs, warnings=warnings
    )
