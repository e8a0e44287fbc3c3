"""What a run's log says of its events, and of the waits that take them. The rules of who gets what are `mailbox`'s.

The log has each event as it was sent, the time at which each wait was first asked, and each wait's answer. Only a turn
makes answers, so a client never has to agree with a worker about the time. An answer names its event by the delivery
time, and does not repeat the value.
"""

from collections.abc import Iterable
from typing import TypeGuard

import attrs

from pacc_runtime.decisions import TIMED
from pacc_runtime.drivers.mailbox import Delivery, Mailbox, delivery_time
from pacc_runtime.drivers.temporal.codec import unpack_signal
from pacc_runtime.drivers.temporal.messages import LogEntry
from pacc_runtime.machine.commands import AskPerson, Command, Outcome


def is_timed(command: Command | None) -> TypeGuard[AskPerson]:
    return isinstance(command, AskPerson) and command.reason in TIMED


class Waits:
    def __init__(self) -> None:
        # By an event's id, the token of the request that sent it first.
        self.senders: dict[str, str] = {}
        # When each open wait was first asked.
        self.asked: dict[str, float] = {}
        self._untaken: dict[float, Delivery] = {}
        self._latest = 0.0

    def receive(self, entry: LogEntry) -> Delivery | None:
        """None for a repeated id, and for a signal that holds no event."""
        match unpack_signal(entry.outcome):
            case [str(name), value, str() | None as event_id, str(token), *rest] if (
                event_id not in self.senders
            ):
                if event_id is not None:
                    self.senders[event_id] = token
                by = rest[0] if rest and isinstance(rest[0], str) else None
                event = self.next_event(name, value, entry.at)._replace(by=by)
                self._untaken[event.at], self._latest = event, event.at
                return event
        return None

    def next_event(self, name: str, value: object, now: float) -> Delivery:
        return Delivery(name, value, delivery_time(now, self._latest))

    def settle(self, call: str, answer: Outcome) -> Outcome:
        """The answer, with the value of the event that it takes."""
        event = answer.attribution and self._untaken.pop(answer.attribution.at)
        if answer.kind != "refused":
            del self.asked[call]
        return attrs.evolve(answer, value=event.value) if event and answer.kind == "returned" else answer

    def kept(self) -> list[Delivery]:
        return list(self._untaken.values())

    def mailbox(self, questions: Iterable[AskPerson] = (), now: float = 0.0) -> Mailbox:
        """A new one. A wait that the log does not have yet counts as asked `now`."""
        mailbox = Mailbox()
        for event in self._untaken.values():
            mailbox.add(event)
        for question in filter(is_timed, questions):
            mailbox.open(question.id, question.arguments, self.asked.get(question.id, now), question.order)
        return mailbox

    def wake_time(self, question: AskPerson) -> float | None:
        if question.id not in self.asked or question.arguments["seconds"] is None:
            return None
        seconds: float = question.arguments["seconds"]
        return self.asked[question.id] + seconds
