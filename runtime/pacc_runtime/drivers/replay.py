"""The replay driver: it feeds a machine a run's recorded outcomes, and calls nothing."""

from collections.abc import Callable

import attrs

from pacc_runtime.errors import JournalError
from pacc_runtime.journal.entries import Entry, History
from pacc_runtime.machine.commands import AskPerson, CallModel, CheckGuardrail, Command, Outcome
from pacc_runtime.machine.machine import Machine

_SHAPES: dict[type, dict[str, type]] = {
    CallModel: {"text": str, "tool_calls": list, "cut_off": bool, "tokens": int},
    CheckGuardrail: {"ok": bool, "error": str},
}


@attrs.define
class RecordedCall:
    """`issued` and `ended` count the outcomes that came before. A call that has no outcome has not ended."""

    command: Command
    step: str | None
    issued: int
    ended: int | None = None
    entry: Entry | None = None

    @property
    def outcome(self) -> Outcome | None:
        return self.entry.outcome() if self.entry else None


def restore(machine: Machine, history: History) -> None:
    """Bring a new machine to where the run stopped. It may be left busy."""
    for entry in history.entries:
        _replay_entry(machine, entry, history, None)


def recorded_calls(machine: Machine, history: History) -> list[RecordedCall]:
    """Restore the machine to the end, and return every call of the run, in the order of their issue."""
    calls: dict[str, RecordedCall] = {}
    ended = 0

    def note(command: Command) -> None:
        calls[command.id] = RecordedCall(command, machine.step_of(command.id), ended)

    for entry in history.entries:
        if entry.outcome() is not None:
            drain(machine, note)
            if call := calls.get(entry.call):
                call.ended, call.entry = ended, entry
            ended += 1
        _replay_entry(machine, entry, history, note)
    drain(machine, note)
    return list(calls.values())


def drain(machine: Machine, on_issue: Callable[[Command], None] | None = None) -> None:
    while machine.busy:
        _notify(machine.advance(), on_issue)


def _replay_entry(
    machine: Machine, entry: Entry, history: History, on_issue: Callable[[Command], None] | None
) -> None:
    if entry.kind == "expired" and isinstance(entry.value, int):
        while machine.busy and machine.advances < entry.value:
            _notify(machine.advance(), on_issue)
        machine.expire(entry.message)
    if not entry.call:
        return
    outcome = entry.outcome()
    # Outcomes reach only a machine that is at rest, while an intent or a question may be made by a busy one.
    while machine.busy and (outcome is not None or machine.command(entry.call) is None):
        _notify(machine.advance(), on_issue)
    command = machine.command(entry.call)
    if command is None or not _fits(command, entry):
        raise JournalError(
            f"The record of the run `{history.run_id}` does not fit its program at the call `{entry.call}`, "
            "so the run cannot safely go on."
        )
    if outcome is not None:
        _notify(machine.deliver(entry.call, outcome), on_issue)


def _fits(command: Command, entry: Entry) -> bool:
    """The machine trusts what it is given, and a recording may have been edited."""
    if isinstance(command, AskPerson):
        if entry.kind == "question":
            return bool(command.subject() == entry.value)
        return entry.kind in ("approved", "denied", "returned")
    if entry.kind == "returned" and (shape := _SHAPES.get(type(command))):
        value = entry.value
        return isinstance(value, dict) and all(
            isinstance(value.get(key), kind) for key, kind in shape.items()
        )
    return entry.kind not in ("question", "approved", "denied")


def _notify(commands: list[Command], on_issue: Callable[[Command], None] | None) -> None:
    if on_issue is not None:
        for command in commands:
            on_issue(command)
