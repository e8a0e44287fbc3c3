"""A client's own machine, fed with a run's log. It gives the run's events, its result and its record."""

from pacc_runtime.drivers.reporting import Reporter
from pacc_runtime.drivers.temporal.feeding import Feeder
from pacc_runtime.drivers.temporal.messages import Logged, Page
from pacc_runtime.drivers.temporal.parcels import Parcels
from pacc_runtime.events import CallWaiting, Observer
from pacc_runtime.journal.entries import Entry
from pacc_runtime.machine.commands import AskPerson, Command, Outcome
from pacc_runtime.machine.machine import Machine


class Mirror:
    def __init__(self, machine: Machine, parcels: Parcels) -> None:
        self.machine = machine
        self.feeder = Feeder(machine, parcels, self._on_issue, self._on_outcome)
        # How many entries of the log it has been given.
        self.length = 0
        # By call. The first one counts.
        self.decisions: dict[str, Outcome] = {}
        self._entries: list[Entry] = []
        self._before_expiry = 0
        self._reporter: Reporter | None = None

    @property
    def is_watched(self) -> bool:
        return self._reporter is not None

    def report_to(self, observer: Observer) -> None:
        """From now on. A call counts as started once it is issued, since only its worker knows more."""
        self._reporter = Reporter(observer, self.machine)
        for command in self.machine.pending():
            self._on_issue(command)

    def add(self, page: Page) -> None:
        entries = [*self.feeder.unseal(page["segments"]), *map(Logged._make, page["entries"])]
        new = entries[self.length - page["first"] :]
        self.feeder.backlog += new
        self.length += len(new)

    def feed(self, seconds: float) -> bool:
        is_at_rest = self.feeder.feed(seconds)
        if self._reporter is not None:
            self._reporter.pass_on_machine_events()
        return is_at_rest

    def questions(self) -> dict[str, AskPerson]:
        return {command.id: command for command in self.machine.pending() if isinstance(command, AskPerson)}

    def journal_entries(self) -> list[Entry]:
        """What a journal would hold of the run."""
        at = self._entries[-1].at if self._entries else 0.0
        if (expiry := self.feeder.expiry) is not None:
            expired = Entry("expired", at, value=expiry[0], message=expiry[1])
            return [*self._entries[: self._before_expiry], expired, *self._entries[self._before_expiry :]]
        questions = self.questions().values()
        return [*self._entries, *(Entry("question", at, q.id, q.subject(), q.message) for q in questions)]

    def _on_issue(self, command: Command) -> None:
        if (reporter := self._reporter) is not None:
            reporter.pass_on_machine_events()
            if isinstance(command, AskPerson):
                reporter.emit(CallWaiting(command.waiting()))
            else:
                reporter.call_started(command)

    def _on_outcome(self, command: Command, outcome: Outcome, logged: Logged) -> None:
        self._before_expiry += not self.machine.finished
        self._entries.append(
            Entry(outcome.kind, logged.at, command.id, outcome.value, outcome.message, logged.started)
        )
        if isinstance(command, AskPerson):
            self.decisions[command.id] = outcome
        elif self._reporter is not None:
            self._reporter.pass_on_machine_events()
            self._reporter.call_ended(command, outcome, max(logged.at - (logged.started or logged.at), 0))
