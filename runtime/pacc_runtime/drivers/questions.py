"""Gets a person's answer to a waiting call: from the journal, or from the run's approver."""

import time

import anyio
import anyio.to_thread

from pacc_runtime.drivers.performer import Performer
from pacc_runtime.drivers.policy import Approver, RunClock
from pacc_runtime.drivers.reporter import Reporter
from pacc_runtime.errors import UsageError
from pacc_runtime.events import CallWaiting
from pacc_runtime.journal.entries import Entry, History
from pacc_runtime.journal.journal import RunLog
from pacc_runtime.machine.commands import AskPerson, Outcome


class Questions:
    """Each answer is handed out once. With a journal, the first one to reach it stands."""

    def __init__(
        self,
        approver: Approver | None,
        performer: Performer,
        clock: RunClock,
        log: RunLog | None,
        history: History | None,
        reporter: Reporter | None,
    ) -> None:
        self._approver = approver
        self._performer = performer
        self._clock = clock
        self._log = log
        self._reporter = reporter
        self._stored = set(history.open_questions() if history else ())
        self._decisions = log.decisions() if log and self._stored else {}
        self._open: dict[str, AskPerson] = {}
        self._left_waiting: set[str] = set()
        self._one_at_a_time = anyio.Lock() if approver else None

    def register(self, question: AskPerson) -> Outcome | None:
        """Make the question known, and return its answer if it has one."""
        if question.id not in self._stored:
            self._stored.add(question.id)
            if self._log is not None:
                self._log.append(
                    Entry("question", time.time(), question.id, question.subject(), question.message)
                )
        decision = self._decisions.get(question.id)
        if decision is None and question.id not in self._open:
            self._open[question.id] = question
            if self._reporter is not None:
                self._reporter.emit(CallWaiting(question.waiting()))
        return decision

    async def answers_from_elsewhere(self) -> list[tuple[AskPerson, Outcome]]:
        if self._log is None or not self._open:
            return []
        decisions = await anyio.to_thread.run_sync(self._log.decisions)
        return [
            (self._open.pop(call), decision) for call, decision in decisions.items() if call in self._open
        ]

    def suits_approver(self, question: AskPerson) -> bool:
        """A yes or a no does not say whether a write happened, so an unknown outcome is left to `resolve`."""
        unasked = question.id not in self._left_waiting
        return self._approver is not None and question.reason != "unknown-outcome" and unasked

    async def ask_approver(self, question: AskPerson) -> Outcome | None:
        assert self._approver is not None and self._one_at_a_time is not None
        async with self._one_at_a_time:
            if question.id not in self._open:
                return None
            with self._clock.paused():
                answer = await self._performer.call(self._approver, question.waiting())
        if answer is None:
            self._left_waiting.add(question.id)
            return None
        if not isinstance(answer, bool):
            raise UsageError(f"The approver returned a {type(answer).__name__}, and not True, False or None.")
        decision = Outcome("approved" if answer else "denied")
        if self._log is not None:
            decision = await anyio.to_thread.run_sync(self._log.decide, question.id, decision)
        return decision if self._open.pop(question.id, None) else None
