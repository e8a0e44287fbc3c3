"""What every driver does with a command, and when a run's time is up.

It is pure: it waits for nothing, and is told the time. So the live driver, Temporal's activities and Temporal's
workflow code can all use it, and a driver only carries out what it says. For a command, the first row that fits:

    a question                                      Ask
    an interrupted call that may not be repeated    Answer: unknown
    any call but clean-up, once the time is spent   Answer: spent
    a retry with a back-off                         Wait, and then it is queued
    any other call                                  it is queued

A queued call starts when the run's limit, and its tool's `concurrency`, leave room. Calls start in the order in which
they were queued, but one that its tool holds back takes no room from other tools. The use of a `once` key takes
no room at all, since a claim may wait for a call that needs it.

Once the time is spent, calls in flight are given up, except clean-up. The machine then fails their steps and reaches
`on_failure`. A run that is stopped starts nothing more, and its calls in flight get a grace period. It still tells
other runs what came of its `once` writes.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable, Container
from typing import Literal, NamedTuple, TypeAlias, assert_never

import attrs

from pacc_runtime.decisions import APPROVABLE
from pacc_runtime.errors import UsageError
from pacc_runtime.machine.commands import (
    AskPerson,
    CallModel,
    CallTool,
    CheckGuardrail,
    Command,
    Outcome,
    UseKey,
)
from pacc_runtime.result import Waiting

CallCommand: TypeAlias = CallTool | CallModel | CheckGuardrail | UseKey
# True approves, False denies, and None leaves the call waiting.
Approver: TypeAlias = Callable[[Waiting], bool | Awaitable[bool | None] | None]

DEFAULT_MAX_IN_FLIGHT = 256
# Seconds that calls in flight get to finish, once their run or worker is stopped.
DEFAULT_GRACE = 10.0
_SECONDS_TO_WIND_UP = 2.0
INTERRUPTED = Outcome("unknown", message="The run was interrupted while this call was in flight.")


class Ask(NamedTuple):
    """Make the question known, and deliver a person's decision when there is one."""

    question: AskPerson


class Answer(NamedTuple):
    """Deliver this outcome, and do not make the call."""

    call: CallCommand
    outcome: Outcome


class Wait(NamedTuple):
    """Enqueue the call after this long."""

    call: CallCommand
    seconds: float


Action: TypeAlias = Ask | Answer | Wait


class Dispatcher:
    """It holds nothing that cannot be derived, so a driver may make a new one from the machine's pending commands.

    `interrupted` has the ids of calls that started, and whose outcome was never seen. `spent` is the clock's.
    """

    def __init__(self, max_in_flight: int, spent: str | None, interrupted: Container[str] = ()) -> None:
        self.spent = spent
        self._interrupted = interrupted
        self._free = max_in_flight
        # Held back by the run's limit alone.
        self._queue: deque[CallCommand] = deque()
        self._keys: deque[UseKey] = deque()
        # By tool: the calls that its own limit holds back, and how many are queued or in flight.
        self._parked: defaultdict[str, deque[CallCommand]] = defaultdict(deque)
        self._claimed: Counter[str] = Counter()
        # By tool: the calls that wait for a turn under its `rate`. Only the first takes room.
        self._lines: defaultdict[str, deque[CallTool]] = defaultdict(deque)

    def dispatch(self, command: Command) -> Action | None:
        """None if the call has been queued."""
        if isinstance(command, AskPerson):
            return Ask(command)
        if command.id in self._interrupted and after_interruption(is_repeatable(command)) == "unknown":
            return Answer(command, INTERRUPTED)
        if self.spent is not None and not is_cleanup(command):
            return Answer(command, self.noting_interruption(command, Outcome("spent", message=self.spent)))
        if type(command) is CallTool and command.delay:
            return Wait(command, command.delay)
        self.enqueue(command)
        return None

    def noting_interruption(self, call: CallCommand, outcome: Outcome) -> Outcome:
        """An idempotent write that was interrupted may have happened, however it ends now."""
        if call.id in self._interrupted and type(call) is CallTool and call.tool.effect == "write":
            return outcome.with_detail("interrupted", True)
        return outcome

    def enqueue(self, call: CallCommand) -> None:
        if type(call) is UseKey:
            self._keys.append(call)
            return
        if type(call) is CallTool and (limit := call.tool.concurrency) is not None:
            if self._claimed[call.tool.name] == limit:
                self._parked[call.tool.name].append(call)
                return
            self._claimed[call.tool.name] += 1
        self._queue.append(call)

    def take(self) -> CallCommand | None:
        """The next call that may start. It counts as in flight until it is released."""
        if self._keys:
            return self._keys.popleft()
        if not (self._free and self._queue):
            return None
        self._free -= 1
        return self._queue.popleft()

    def is_first_in_line(self, call: CallTool) -> bool:
        """For a call that was taken, and whose tool has a `rate`. If not, it gives up its room, and is taken again."""
        line = self._lines[call.tool.name]
        if not line or line[0] is not call:
            line.append(call)
        if line[0] is not call:
            self._free += 1
        return line[0] is call

    def had_turn(self, call: CallTool) -> None:
        line = self._lines[call.tool.name]
        line.popleft()
        if line:
            self._queue.appendleft(line[0])

    def release(self, call: CallCommand) -> None:
        if type(call) is not UseKey:
            self._free += 1
        if type(call) is CallTool and call.tool.concurrency is not None:
            if parked := self._parked[call.tool.name]:
                self._queue.append(parked.popleft())
            else:
                self._claimed[call.tool.name] -= 1


def after_interruption(may_repeat: bool, *, given_up: bool = False) -> Literal["unknown", "spent", "again"]:
    """What becomes of a call that ended with no outcome. One that never began may be repeated."""
    if not may_repeat:
        return "unknown"
    return "spent" if given_up else "again"


def is_repeatable(call: CallCommand) -> bool:
    match call:
        case CallTool():
            return call.tool.repeatable
        case CallModel() | CheckGuardrail() | UseKey():
            return True
        case _:
            assert_never(call)


def settles_key(call: CallCommand) -> bool:
    """Other runs may be waiting for it, so it is made even by a run that is stopping."""
    return type(call) is UseKey and call.action not in ("claim", "seize")


def is_cleanup(call: CallCommand) -> bool:
    match call:
        case CallTool() | CheckGuardrail():
            return call.cleanup
        case CallModel():
            return False
        case UseKey():
            return call.cleanup or settles_key(call)
        case _:
            assert_never(call)


class RunClock:
    """Counts a run's seconds, across its processes. It starts paused, and a driver pauses it to wait for people."""

    def __init__(self, limit: float | None, seconds_used: float) -> None:
        # Why no more calls are made, once `check` has found the time to be up.
        self.spent: str | None = None
        self.is_running = False
        self._limit = math.inf if limit is None else limit
        self._seconds_before = seconds_used
        self._since = 0.0

    def set_running(self, is_running: bool, now: float) -> None:
        self._seconds_before = self.seconds_used(now)
        self.is_running, self._since = is_running, now

    def seconds_used(self, now: float) -> float:
        return self._seconds_before + (now - self._since if self.is_running else 0)

    def seconds_left(self, now: float) -> float:
        return self._limit - self.seconds_used(now)

    def check(self, now: float) -> bool:
        """Returns True once: when it first finds the time to be up."""
        if self.spent is not None or self.seconds_left(now) > 0:
            return False
        self.spent = f"The run's time limit of {self._limit:g} seconds is spent."
        return True


def must_expire(seconds_past_limit: float) -> bool:
    """Whether a machine that is still computing fails where it stands. It has no call for the time limit to fail."""
    return seconds_past_limit > _SECONDS_TO_WIND_UP


def lookup_for(question: AskPerson) -> CallTool | None:
    """What could answer the question in a person's stead. It is queued as a read, within its tool's `concurrency`."""
    if (write := question.write) is None:
        return None
    as_read = attrs.evolve(write.tool, declared_effect="read")
    return CallTool(question.id, write.identity, as_read, write.arguments, write.attempt, is_lookup=True)


def suits_approver(question: AskPerson) -> bool:
    return question.reason in APPROVABLE


def approver_decision(answer: object) -> Outcome | None:
    if not isinstance(answer, bool | None):
        raise UsageError(f"The approver returned a {type(answer).__name__}, and not True, False or None.")
    return None if answer is None else Outcome("approved" if answer else "denied")
