"""Which event answers which wait, and when a wait's time is over. It is pure, so both engines use it.

- Events of one name are taken in the order of their delivery. Each goes to the first open wait, in written order, for
  which it came in time and whose type it fits.
- An event came in time if it was delivered by the wait's deadline, however late anyone looks. A late one is kept for
  the next wait of its name.
- An event that fits none of the waits for which it is in time is refused as it is delivered. If they opened only
  later, it is dropped: the first of them is answered `refused`, and the machine asks again.
- No two events of a run have the same delivery time. An answer has that time in its attribution, so a run's history
  says which events it has taken.
"""

import math
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from pacc_runtime.errors import UsageError
from pacc_runtime.machine.commands import Attribution, Outcome
from pacc_runtime.schemas import schema_faults
from pacc_runtime.values import Json, preview

# A run with nothing else to do stays in its process for a sleep that has at most this many seconds left.
LONGEST_SLEEP = 60.0


class Delivery(NamedTuple):
    """An event, when it was delivered, in seconds since the epoch, and by whom, if a person gave it."""

    name: str
    value: Json
    at: float
    by: str | None = None


class _Wait(NamedTuple):
    order: tuple[int, ...]
    call: str
    # None for a sleep.
    name: str | None
    schema: Json
    deadline: float


class Mailbox:
    """The open waits and sleeps of one run, and the events that none has taken yet."""

    def __init__(self) -> None:
        self._waits: dict[str, _Wait] = {}
        self._events: dict[str, deque[Delivery]] = {}
        # By name, a wait that has dropped an event. It keeps its turn until it has been opened again.
        self._dropping: dict[str, _Wait] = {}

    def open(self, call: str, arguments: Json, asked: float, order: tuple[int, ...] = ()) -> None:
        """`arguments` are those of the machine's question, and `asked` is when that was first recorded."""
        name, seconds = arguments.get("name"), arguments.get("seconds")
        deadline = math.inf if seconds is None else asked + seconds
        self._waits[call] = _Wait(order, call, name, arguments.get("type"), deadline)
        if name in self._dropping and self._dropping[name].call == call:
            del self._dropping[name]

    def close_all(self) -> None:
        """For a run that is cancelled."""
        self._waits.clear()
        self._dropping.clear()

    def add(self, event: Delivery) -> None:
        self._events.setdefault(event.name, deque()).append(event)

    def answers(self, now: float) -> list[tuple[str, Outcome]]:
        """Takes out each wait that has its answer. Every event that was delivered by `now` must have been added.

        Open all the waits that the machine has issued first, and ask again once it has had these answers.
        """
        answers: list[tuple[str, Outcome]] = []
        by_name: dict[str, list[_Wait]] = {}
        for wait in sorted(self._waits.values(), key=lambda wait: wait[:2]):
            if wait.name in self._events:
                by_name.setdefault(wait.name, []).append(wait)
        for name, waits in by_name.items():
            answers += self._hand_out(name, waits)
        over = [wait for wait in self._waits.values() if wait.deadline <= now]
        for wait in sorted(over, key=lambda wait: (wait.deadline, wait.order, wait.call)):
            if wait.name not in self._dropping:
                del self._waits[wait.call]
                answers.append((wait.call, Outcome("elapsed")))
        return answers

    def would_answer(self, event: Delivery) -> bool:
        """Whether an open wait would take this event, after those that came before it. It changes nothing.

        Raises UsageError if the event is refused.
        """
        asked = [*self._waits.values(), *self._dropping.values()]
        waits = sorted((wait for wait in asked if wait.name == event.name), key=lambda wait: wait[:2])
        for earlier in self._events.get(event.name, ()):
            if taker := _taker(waits, earlier)[0]:
                waits.remove(taker)
        taker, misfit = _taker(waits, event)
        if taker is None and misfit is not None:
            raise UsageError(f"{_complaint(misfit, event)} It was not delivered.")
        return taker is not None

    def names(self) -> set[str]:
        """Of the events that are waited for."""
        return {wait.name for wait in self._waits.values() if wait.name is not None}

    def next_deadline(self) -> float | None:
        return _earliest(self._waits.values())

    def sits_out(self, now: float, longest: float = LONGEST_SLEEP) -> bool:
        """Whether a run that has nothing else to do stays for a sleep, and does not end as `waiting`."""
        deadline = _earliest(wait for wait in self._waits.values() if wait.name is None)
        return deadline is not None and deadline - now <= longest

    def _hand_out(self, name: str, waits: list[_Wait]) -> list[tuple[str, Outcome]]:
        answers, events = [], self._events[name]
        while events and name not in self._dropping:
            taker, misfit = _taker(waits, events[0])
            if (wait := taker or misfit) is None:
                break
            event = events.popleft()
            if taker is not None:
                outcome = Outcome("returned", event.value)
            else:
                outcome = Outcome("refused", message=f"{_complaint(wait, event)} It was dropped.")
                self._dropping[name] = wait
            outcome.attribution = Attribution(event.at, event.by)
            waits.remove(wait)
            del self._waits[wait.call]
            answers.append((wait.call, outcome))
        if not events:
            del self._events[name]
        return answers


def delivery_time(now: float, previous: float) -> float:
    """For a run's next event. It is after that of the `previous` one, even if the clock stands still or is set back."""
    return max(now, math.nextafter(previous, math.inf))


def has_ended(run_id: str, status: str, consequence: str = "it takes no more events") -> UsageError:
    return UsageError(f"The run `{run_id}` has ended as `{status}`, so {consequence}.")


def _taker(waits: list[_Wait], event: Delivery) -> tuple[_Wait | None, _Wait | None]:
    """Of the waits for which the event is in time: the first that it fits, and the first that it does not."""
    misfit = None
    for wait in waits:
        if event.at <= wait.deadline:
            if not schema_faults(wait.schema or {}, event.value):
                return wait, misfit
            misfit = misfit or wait
    return None, misfit


def _complaint(wait: _Wait, event: Delivery) -> str:
    faults = " ".join(schema_faults(wait.schema, event.value))
    return f"The event {preview(event.name)} does not fit the type that `{wait.call}` waits for. {faults}"


def _earliest(waits: Iterable[_Wait]) -> float | None:
    deadline = min((wait.deadline for wait in waits), default=math.inf)
    return None if deadline == math.inf else deadline
