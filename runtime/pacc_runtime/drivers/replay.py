"""The replay driver: it feeds a machine a run's recorded outcomes, and calls nothing."""

from collections.abc import Callable

import attrs

from pacc_runtime.errors import JournalError
from pacc_runtime.journal.entries import Entry, History
from pacc_runtime.machine.commands import AskPerson, Command, Outcome
from pacc_runtime.machine.machine import Machine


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
        if entry.call:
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
        if entry.call:
            _replay_entry(machine, entry, history, note)
    drain(machine, note)
    return list(calls.values())


def drain(machine: Machine, on_issue: Callable[[Command], None] | None = None) -> None:
    while machine.busy:
        _notify(machine.advance(), on_issue)


def _replay_entry(
    machine: Machine, entry: Entry, history: History, on_issue: Callable[[Command], None] | None
) -> None:
    outcome = entry.outcome()
    # Outcomes reach only a machine that is at rest, while an intent or a question may be made by a busy one.
    while machine.busy and (outcome is not None or machine.command(entry.call) is None):
        _notify(machine.advance(), on_issue)
    command = machine.command(entry.call)
    if command is None or (entry.kind == "question" and not _asks(command, entry)):
        raise JournalError(
            f"The record of the run `{history.run_id}` does not fit its program at the call `{entry.call}`, "
            "so the run cannot safely go on."
        )
    if outcome is not None:
        _notify(machine.deliver(entry.call, outcome), on_issue)


def _asks(command: Command, entry: Entry) -> bool:
    return isinstance(command, AskPerson) and command.subject() == entry.value


def _notify(commands: list[Command], on_issue: Callable[[Command], None] | None) -> None:
    if on_issue is not None:
        for command in commands:
            on_issue(command)
