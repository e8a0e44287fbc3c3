"""Tells a run's events from its record, by replaying it on a machine of its own.

The events are a function of the entries alone, however those are split into batches. So every reader, in any process
and at any time, gets the same events at the same positions, and none has to be stored.

A call counts as started once the machine has issued it. A question is told once the record has it, so that whoever
hears of it can answer.
"""

from datetime import UTC, datetime

import attrs

from pacc.engine.header import Header
from pacc_runtime.decisions import TIMED
from pacc_runtime.drivers.replay import drain, replay_entry
from pacc_runtime.drivers.reporter import EventQueue, Reporter
from pacc_runtime.events import CallWaiting, Event
from pacc_runtime.journal.digests import CallDigests
from pacc_runtime.journal.entries import ENDINGS, Entry, History
from pacc_runtime.machine.commands import AskPerson, Command
from pacc_runtime.result import Result


class Narrator:
    def __init__(self, header: Header) -> None:
        # Set once the run has ended.
        self.result: Result | None = None
        self._header = header
        self._machine = header.machine()
        self._digests = CallDigests(header.format)
        self._events: list[Event] = [header.started(resumed=False)]
        self._reporter = Reporter(EventQueue(self._events.append, header.run_id), self._machine)
        # When each open question was first asked.
        self._asked: dict[str, float] = {}

    def tell(self, entries: list[Entry]) -> list[Event]:
        """The events that these further entries add."""
        machine, batch = self._machine, History(self._header.run_id, {}, entries)
        proven = batch.proven_length()
        for entry in entries:
            if entry.kind == "note":
                machine.notes.load(entry.message, entry.value)
        for index, entry in enumerate(entries):
            machine.notes.is_proven = index < proven
            self._before(entry)
            replay_entry(machine, entry, batch, self._digests, self._on_issue, index + 1 < proven)
            self._reporter.pass_on_machine_events()
            if entry.kind == "question":
                self._on_question(entry)
            elif entry.kind == "closed" and entry.value in ENDINGS:
                # A failed run may be retried later, which is no part of this telling.
                self.result = self._header.present(machine.result())
                break
        told = self._events[:]
        self._events.clear()
        return told

    def _before(self, entry: Entry) -> None:
        machine, outcome = self._machine, entry.outcome()
        # One advance is bounded, and a run whose first calls are reads has no entry for them until they end.
        if not machine.advances:
            for issued in machine.advance():
                self._on_issue(issued)
        if (
            outcome is not None
            or entry.kind == "cancel"
            or (entry.kind == "closed" and entry.value != "cancelled")
        ):
            drain(machine, self._on_issue)
        self._reporter.pass_on_machine_events()
        if outcome is None or (command := machine.command(entry.call)) is None:
            return
        if not isinstance(command, AskPerson):
            self._reporter.call_ended(command, outcome, max(entry.at - (entry.started or entry.at), 0))
        elif outcome.kind != "refused":
            self._asked.pop(entry.call, None)

    def _on_issue(self, command: Command) -> None:
        self._reporter.pass_on_machine_events()
        if not isinstance(command, AskPerson):
            self._reporter.call_started(command)

    def _on_question(self, entry: Entry) -> None:
        question = self._machine.command(entry.call)
        assert isinstance(question, AskPerson)
        waiting, asked = question.waiting(), self._asked.setdefault(entry.call, entry.at)
        if question.reason in TIMED and (seconds := question.arguments["seconds"]) is not None:
            waiting = attrs.evolve(waiting, wakes_at=datetime.fromtimestamp(asked + seconds, UTC))
        self._reporter.emit(CallWaiting(waiting))
