"""A stored run in full, for people to look at: its result, and each call with its arguments and its times."""

from pathlib import Path
from typing import Literal

import attrs

from pacc.engine.header import Header
from pacc.engine.options import StrPath
from pacc_runtime.drivers.replay import RecordedCall, recorded_calls
from pacc_runtime.drivers.reporter import describe
from pacc_runtime.journal.journal import Journal, RunSummary
from pacc_runtime.machine.commands import AskPerson, OutcomeKind
from pacc_runtime.result import Result
from pacc_runtime.values import Json


@attrs.frozen(kw_only=True)
class CallRecord:
    id: str
    step: str | None
    kind: Literal["tool", "model", "guardrail", "person"]
    name: str | None
    # For a model, its messages.
    arguments: Json
    outcome: OutcomeKind | None
    result: Json
    message: str
    # Seconds since the epoch.
    started: float | None
    ended: float | None

    @property
    def seconds(self) -> float | None:
        return None if self.started is None or self.ended is None else self.ended - self.started

    def to_dict(self) -> dict[str, Json]:
        return attrs.asdict(self, recurse=False)


@attrs.frozen
class RunRecord:
    summary: RunSummary
    header: Header
    result: Result
    # In the order of their issue.
    calls: list[CallRecord]


def inspect_run(run_id: str, journal: StrPath) -> RunRecord:
    with Journal(Path(journal)) as opened:
        summary, history = opened.summary(run_id), opened.history(run_id)
    header = Header.of(history)
    machine = header.machine()
    calls = list(map(call_record, recorded_calls(machine, history)))
    return RunRecord(summary, header, header.present(machine.result()), calls)


def call_record(call: RecordedCall) -> CallRecord:
    command, entry, outcome = call.command, call.entry, call.outcome
    kind, name, arguments = (
        ("person", command.tool, command.arguments) if isinstance(command, AskPerson) else describe(command)
    )
    return CallRecord(
        id=command.id,
        step=call.step,
        kind=kind,  # type: ignore[arg-type]
        name=name,
        arguments=arguments,
        outcome=outcome.kind if outcome else None,
        result=outcome.value if outcome else None,
        message=outcome.message if outcome else "",
        started=entry.started if entry else None,
        ended=entry.at if entry else None,
    )
