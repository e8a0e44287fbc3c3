"""Feeds a run's log to a machine, a slice of time at once. Workers and clients do it alike, and so agree."""

import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable

from pacc_runtime.decisions import is_answer
from pacc_runtime.drivers.temporal.codec import Codec
from pacc_runtime.drivers.temporal.messages import Encoded, Logged
from pacc_runtime.errors import JournalError
from pacc_runtime.machine.commands import AskPerson, Command, Outcome
from pacc_runtime.machine.machine import Machine
from pacc_runtime.tools.results import ResultError, to_result


class Feeder:
    def __init__(
        self,
        machine: Machine,
        codec: Codec,
        on_issue: Callable[[Command], None],
        on_outcome: Callable[[Command, Outcome, Logged], None] | None = None,
    ) -> None:
        self.machine = machine
        self.backlog: deque[Logged] = deque()
        # After how many advances the machine expires, and why.
        self.expiry: tuple[int, str] | None = None
        self._codec = codec
        self._on_issue = on_issue
        self._on_outcome = on_outcome

    def unseal(self, segments: Iterable[Encoded]) -> list[Logged]:
        return [Logged(*entry) for segment in segments for entry in self._codec.unpack(segment)]

    def feed(self, seconds: float) -> bool:
        """Returns whether the machine has had the whole backlog, and is at rest."""
        machine, deadline = self.machine, time.monotonic() + seconds
        while machine.busy or self.backlog:
            if self.expiry is not None and machine.busy and machine.advances >= self.expiry[0]:
                machine.expire(self.expiry[1])
                continue
            for command in machine.advance() if machine.busy else self._deliver(self.backlog.popleft()):
                self._on_issue(command)
            if time.monotonic() > deadline:
                break
        return not (machine.busy or self.backlog)

    def waits_for_people(self) -> bool:
        pending = self.machine.pending()
        return bool(pending) and all(type(command) is AskPerson for command in pending)

    def _deliver(self, entry: Logged) -> list[Command]:
        command = self.machine.command(entry.call)
        if entry.is_decision:
            outcome = _decision(entry.outcome, command) if isinstance(command, AskPerson) else None
            if command is None or outcome is None:
                return []
        elif command is None:
            raise JournalError(
                f"The record of the run does not fit its program at the call `{entry.call}`, so it cannot safely "
                "go on. Use the version of pacc that the run began with."
            )
        else:
            outcome = Outcome(*self._codec.unpack(entry.outcome))
        if self._on_outcome is not None:
            self._on_outcome(command, outcome, entry)
        return self.machine.deliver(entry.call, outcome)


def _decision(encoded: Encoded, question: AskPerson) -> Outcome | None:
    """A signal can hold anything. It is never read from the store, so that it means the same everywhere."""
    try:
        kind, value, message = to_result(Codec().unpack(encoded))
    except (ValueError, TypeError, RecursionError, zlib.error, JournalError, ResultError):
        return None
    fits = is_answer(kind, question.reason) and isinstance(message, str)
    return Outcome(kind, value, message) if fits else None
