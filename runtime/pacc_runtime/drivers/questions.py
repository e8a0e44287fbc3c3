"""The open questions of a live run, and their answers: from the journal, the approver, a lookup, an event or the clock.

Each answer is handed out once, and the first decision that was stored stands. A question is announced once the journal
has it, so that whoever hears of it can answer.
"""

from __future__ import annotations

import functools
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import anyio
import attrs

from pacc_runtime.decisions import TIMED
from pacc_runtime.drivers import policy
from pacc_runtime.drivers.mailbox import Mailbox
from pacc_runtime.drivers.performer import ask_approver
from pacc_runtime.drivers.policy import Approver, RunClock
from pacc_runtime.journal.entries import Entry, History
from pacc_runtime.machine.commands import AskPerson, Outcome
from pacc_runtime.threads import finish_in_thread

if TYPE_CHECKING:
    from pacc_runtime.drivers.reporter import Reporter
    from pacc_runtime.journal.journal import RunLog


class Questions:
    def __init__(
        self,
        approver: Approver | None,
        clock: RunClock,
        log: RunLog | None,
        history: History | None,
        reporter: Reporter | None,
    ) -> None:
        self._approver = approver
        self._clock = clock
        self._log = log
        self._reporter = reporter
        self._stored = set(history.open_questions() if history else ())
        self.decisions: dict[str, Outcome] = {}
        # Each with the number of entries that have to be durable first.
        self._unannounced: deque[tuple[int, AskPerson]] = deque()
        self.open: dict[str, AskPerson] = {}
        self._left_waiting: set[str] = set()
        self._one_at_a_time = anyio.Lock() if approver else None
        self.mailbox = Mailbox()
        self._asked = history.asked_times() if history else {}
        self._taken = history.events_taken() if history else set()
        # The delivery time of the last event that was read, and a time up to which all have been.
        self._last_event = self._read_until = 0.0
        self._waits_opened = 0

    async def load_decisions(self) -> None:
        if self._log is not None and self._stored:
            self.decisions = await finish_in_thread(self._log.decisions)

    def register(self, question: AskPerson, *, announce: bool) -> Outcome | None:
        """Make the question known, and return its answer if it has one."""
        now = time.time()
        if question.id not in self._stored:
            self._stored.add(question.id)
            if self._log is not None:
                self._log.append(Entry("question", now, question.id, question.subject(), question.message))
        decision = self.decisions.get(question.id)
        if decision is None and question.id not in self.open:
            self.open[question.id] = question
            if question.reason in TIMED:
                asked = self._asked.setdefault(question.id, now)
                self.mailbox.open(question.id, question.arguments, asked, question.order)
                self._waits_opened += 1
            if announce and self._reporter is not None:
                self._unannounced.append((self._log.appended if self._log else 0, question))
        return decision

    def is_stored(self, question_id: str) -> bool:
        return question_id in self._stored

    def forget(self) -> None:
        """A cancellation closes them all. Those that the machine still has are then asked again."""
        self._stored.clear()
        self._unannounced.clear()
        self.open.clear()
        self.mailbox.close_all()

    def wake_times(self) -> dict[str, float]:
        times = {call: self._wake_time(question) for call, question in self.open.items()}
        return {call: at for call, at in times.items() if at is not None}

    def _wake_time(self, question: AskPerson) -> float | None:
        seconds: float | None = question.arguments.get("seconds") if question.reason in TIMED else None
        return None if seconds is None else self._asked[question.id] + seconds

    def announce(self) -> None:
        while self._unannounced and self._unannounced[0][0] <= (self._log.stored if self._log else 0):
            assert self._reporter is not None
            question = self._unannounced.popleft()[1]
            from pacc_runtime.events import CallWaiting

            waiting = question.waiting()
            if (at := self._wake_time(question)) is not None:
                waiting = attrs.evolve(waiting, wakes_at=datetime.fromtimestamp(at, UTC))
            self._reporter.emit(CallWaiting(waiting))

    async def let_observer_answer(self) -> None:
        if self._log is not None and self._reporter is not None and self.open:
            with self.clock_paused():
                await self._reporter.caught_up()

    @contextmanager
    def clock_paused(self) -> Iterator[None]:
        self._clock.set_running(False, anyio.current_time())
        try:
            yield
        finally:
            self._clock.set_running(True, anyio.current_time())

    async def read_mail(self) -> None:
        """One at a time, so that events reach the mailbox in order. It also refreshes the log's `cancel_request`."""
        now, awaits_events = time.time(), bool(self.mailbox.names())
        if self._log is not None:
            deadline = self.mailbox.next_deadline()
            look = functools.partial(
                self._log.look,
                decisions=any(question.reason not in TIMED for question in self.open.values()),
                events_after=self._last_event if awaits_events else None,
                taken=self._taken,
                settle=awaits_events and deadline is not None and deadline <= now,
            )
            opened = self._waits_opened
            decisions, events = await finish_in_thread(look)
            self.decisions |= decisions
            for event in events:
                self.mailbox.add(event)
                self._last_event = event.at
            # A wait that has opened meanwhile may be long overdue, and its event unread.
            if self._waits_opened != opened:
                now = 0.0
        self._read_until = now

    def take_answers(self) -> list[tuple[AskPerson, Outcome]]:
        """Straight after `read_mail`."""
        decided = [(call, self.decisions[call]) for call in self.decisions if call in self.open]
        answers = [*decided, *self.mailbox.answers(self._read_until)]
        # A wait that has dropped an event is asked again.
        self._stored.difference_update(call for call, outcome in answers if outcome.kind == "refused")
        return [(self.open.pop(call), outcome) for call, outcome in answers]

    def is_for_approver(self, question: AskPerson) -> bool:
        return (
            self._approver is not None
            and policy.suits_approver(question)
            and question.id not in self._left_waiting
        )

    async def ask_approver(self, question: AskPerson) -> Outcome | None:
        assert self._one_at_a_time is not None
        async with self._one_at_a_time:
            # The observer hears of a question before the approver does.
            if self._unannounced and self._log is not None:
                await finish_in_thread(self._log.commit)
            self.announce()
            if question.id not in self.open:
                return None
            with self.clock_paused():
                decision = await ask_approver(self._approver, question)
        if decision is None:
            self._left_waiting.add(question.id)
            return None
        answered = await self.answer(question.id, decision)
        return answered[1] if answered else None

    async def answer(self, question_id: str, decision: Outcome) -> tuple[AskPerson, Outcome] | None:
        """The question with the answer that stands. None if that has been handed out already."""
        if question_id not in self.open:
            return None
        if decision.kind == "unknown":
            # It decides nothing, and the machine will ask again.
            self._stored.discard(question_id)
        elif self._log is not None:
            decision = await finish_in_thread(self._log.decide, question_id, decision)
        question = self.open.pop(question_id, None)
        return (question, decision) if question else None
