"""Machines that are fed a run's log. Workers and clients read a log with the same code, and so agree.

A worker does so in a turn: a local activity that delivers the newest outcomes, and tells the workflow what to start.
It is not workflow code, because that has to yield every two seconds, while one expression may take longer; and because
a history then replays without the machine, whatever has changed in it.

A worker caches a run's machine between turns. Any other worker builds it again from the log.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import assert_never

import attrs

from pacc_runtime.decisions import is_answer
from pacc_runtime.drivers import policy
from pacc_runtime.drivers.mailbox import Delivery, Mailbox
from pacc_runtime.drivers.policy import Answer, Ask, CallCommand, Dispatcher, Wait
from pacc_runtime.drivers.replay import other_call_error
from pacc_runtime.drivers.temporal.codec import (
    Codec,
    TooLarge,
    outcome_from_json,
    outcome_to_json,
    unpack_signal,
    without_value,
)
from pacc_runtime.drivers.temporal.messages import (
    ASKED,
    EVENT,
    UNDOING,
    CallStart,
    Encoded,
    LogEntry,
    Rebuild,
    State,
    Turn,
    TurnRequest,
    command_to_json,
    split_digest,
    with_digest,
)
from pacc_runtime.drivers.temporal.waits import Waits, is_timed
from pacc_runtime.errors import JournalError
from pacc_runtime.journal.digests import CallDigests
from pacc_runtime.machine.commands import (
    AskPerson,
    Attribution,
    CallModel,
    CallTool,
    CheckGuardrail,
    Command,
    Outcome,
    UseKey,
)
from pacc_runtime.machine.machine import Machine
from pacc_runtime.values import Json

# Temporal allows a workflow 2,000 pending activities.
MAX_IN_FLIGHT = 500
# A turn may pass this by one command. All that a workflow does at once has to fit a message of 4 MiB.
_BYTES_PER_TURN = 256 << 10
_BYTES_PER_ITEM = 400
_SECONDS_PER_TURN = 2.0
_MAX_CACHED_MACHINES = 200


class LogReader:
    """Delivers log entries to a machine, for a limited time at once."""

    def __init__(
        self,
        machine: Machine,
        codec: Codec,
        on_issue: Callable[[Command], None],
        on_outcome: Callable[[Command, Outcome, LogEntry], None] | None = None,
        on_mark: Callable[[LogEntry], None] = lambda entry: None,
    ) -> None:
        self.machine = machine
        self.digests = CallDigests(machine.format)
        self.backlog: deque[LogEntry] = deque()
        self.waits = Waits()
        # After how many advances the machine expires, and why.
        self.expiry: tuple[int, str] | None = None
        # What a worker's lookup said of the write whose outcome was delivered last.
        self._found: tuple[Outcome, LogEntry] | None = None
        # Up to this many advances, a worker has done the machine's work, and the log has its notes.
        self.proven_advances = 0
        # Whether to stop there, as a mirror does, so that the worker's clock alone cuts expressions off.
        self.stays_behind = False
        self._codec = codec
        self._on_issue = on_issue
        self._on_outcome = on_outcome
        self._on_mark = on_mark

    def unseal(self, segments: Iterable[Encoded]) -> list[LogEntry]:
        return [LogEntry(*entry) for segment in segments for entry in self._codec.unpack(segment)]

    def add(self, entries: Iterable[LogEntry]) -> list[Delivery]:
        """Returns the new events, which the machine never sees.

        A note follows the outcome that led to it, so it skips the backlog too.
        """
        events = []
        for entry in entries:
            if entry.is_note:
                self.machine.notes.load(*self._codec.unpack(entry.outcome))
            elif entry.call != EVENT:
                self.backlog.append(entry)
            elif event := self.waits.receive(entry):
                events.append(event)
        return events

    @property
    def is_held(self) -> bool:
        """Whether it has to wait for a worker's next turn."""
        machine = self.machine
        if not self.stays_behind or machine.advances < self.proven_advances:
            return False
        return machine.busy or (bool(self.backlog) and not self._is_ignored(self.backlog[0]))

    def _is_ignored(self, entry: LogEntry) -> bool:
        if not entry.is_decision:
            return entry.call == ASKED
        return self._decision(entry) is None

    def _decision(self, entry: LogEntry) -> Outcome | None:
        """None unless it answers an open question. An answer about other arguments leaves the question open."""
        question = self.machine.command(entry.call) if isinstance(entry.call, str) else None
        digest, encoded = split_digest(entry.outcome)
        if (
            not isinstance(question, AskPerson)
            or is_timed(question)
            or not self.digests.matches(question, digest)
        ):
            return None
        match unpack_signal(encoded):
            case [kind, value, str(message)]:
                attribution = Attribution(entry.at)
            case [kind, value, str(message), [_, str() | None as by, str() | None as note]]:
                attribution = Attribution(entry.at, by, note)
            case _:
                return None
        outcome = Outcome(kind, value, message, attribution=attribution)
        return outcome if is_answer(kind, question.reason) else None

    def feed(self, seconds: float) -> bool:
        """Returns whether the machine has had the whole backlog, and is at rest."""
        machine, deadline = self.machine, time.monotonic() + seconds
        while (machine.busy or self._found or self.backlog) and not self.is_held:
            machine.notes.is_proven = machine.advances < self.proven_advances
            if self.expiry is not None and machine.busy and machine.advances >= self.expiry[0]:
                machine.expire(self.expiry[1])
                continue
            for command in self._next():
                self._on_issue(command)
            if time.monotonic() > deadline and (machine.busy or not self._found):
                break
        return not (machine.busy or self.backlog)

    def _deliver_found(self, answer: Outcome, entry: LogEntry) -> list[Command]:
        self._found = None
        if (question := self.machine.command(f"{entry.call}:outcome")) is None:
            return []
        if self._on_outcome is not None:
            self._on_outcome(question, answer, entry._replace(started=None))
        return self.machine.deliver(question.id, answer)

    def _next(self) -> list[Command]:
        if self.machine.busy:
            return self.machine.advance()
        return self._deliver_found(*self._found) if self._found else self._deliver(self.backlog.popleft())

    def only_waits(self) -> bool:
        pending = self.machine.pending()
        return bool(pending) and all(type(command) is AskPerson for command in pending)

    def cancel(self, *, undo: bool) -> list[Command]:
        """Returns the commands that this issues."""
        before = {command.id for command in self.machine.pending()}
        return [command for command in self.machine.cancel(undo) if command.id not in before]

    def _deliver(self, entry: LogEntry) -> list[Command]:
        decision = self._decision(entry) if entry.is_decision else None
        if entry.is_decision and decision is None:
            return []
        if entry.call == ASKED:
            self.waits.asked[entry.outcome] = entry.at
            self._on_mark(entry)
            return []
        if entry.call == UNDOING:
            self._on_mark(entry)
            return self.cancel(undo=True)
        command = self.machine.command(entry.call)
        digest, encoded = split_digest(entry.outcome)
        if command is None:
            raise _misfit(entry.call)
        if not self.digests.matches(command, digest):
            raise other_call_error(command)
        outcome = decision or outcome_from_json(self._codec.unpack(encoded))
        if is_timed(command):
            outcome = self.waits.settle(entry.call, outcome)
        if found := outcome.detail("found"):
            outcome = Outcome(outcome.kind, None, outcome.message)
            self._found = Outcome(*found), entry
        if self._on_outcome is not None:
            self._on_outcome(command, outcome, entry)
        return self.machine.deliver(entry.call, outcome)


def _misfit(call_id: str) -> JournalError:
    return JournalError(
        f"The record of the run does not fit its program at the call `{call_id}`, so it cannot safely "
        "go on. Use the version of pacc that the run began with."
    )


class MachineCache:
    """One worker's machines. Turns of different runs may be taken on different threads."""

    def __init__(self, open_machine: Callable[[str, Json], Machine], codec: Codec) -> None:
        self._open_machine = open_machine
        self._codec = codec
        # By run, with its cache key, least recently used first.
        self._cached: dict[str, tuple[str, _CachedRun]] = {}
        self._lock = threading.Lock()

    def take_turn(self, request: TurnRequest) -> Turn | None:
        """None if the machine that the request names is not here.

        A cache key works once. Temporal may discard a turn, and the machine is then ahead of the log.
        """
        run_id = request["run_id"]
        with self._lock:
            cache_key, cached = self._cached.pop(run_id, (None, None))
        if past := request.get("past"):
            machine = self._open_machine(run_id, self._codec.unpack(past["header"]))
            cached = _CachedRun(machine, self._codec, past)
        elif cached is None or cache_key != request["ticket"]:
            return None
        turn = cached.turn(request)
        if turn["state"] not in ("completed", "failed", "cancelled"):
            with self._lock:
                self._cached[run_id] = turn["ticket"], cached
                if len(self._cached) > _MAX_CACHED_MACHINES:
                    del self._cached[next(iter(self._cached))]
        return turn

    def seal(self, entries: list[LogEntry]) -> Encoded | None:
        """None if they need a store, and there is none."""
        try:
            return self._codec.compress(entries, store_above=0)
        except TooLarge:
            return None


class _CachedRun:
    """A machine, with the calls that it has issued and the workflow has yet to start or end."""

    def __init__(self, machine: Machine, codec: Codec, past: Rebuild) -> None:
        self._codec = codec
        self._reader = LogReader(machine, codec, self._on_issue)
        self._reader.add(self._reader.unseal(entries for _, entries in past["segments"]))
        self._reader.proven_advances = past.get("advances", 0)
        self._notes: list[Encoded] = []
        machine.notes.store_with(self._on_note)
        self._limit = min(past["max_in_flight"], MAX_IN_FLIGHT)
        # By id. A command is None until a rebuilt machine has caught up with the log.
        self._in_flight: dict[str, CallCommand | None] = dict.fromkeys(past["in_flight"])
        # The digests of calls that an earlier machine started, until this one has been compared with them.
        self._started_as = dict(past.get("digests", {}))
        self._dispatcher = Dispatcher(self._limit, None)
        self._issued: deque[Command] = deque()
        self._backing_off: dict[str, CallCommand] = {}
        self._mailbox = Mailbox()
        # The waits that the last turn asked the workflow to log, and the answers that it had no room for.
        self._just_asked: list[AskPerson] = []
        self._answers: deque[tuple[str, Outcome]] = deque()
        # Whether the fields above are to be derived afresh from what the machine waits for.
        self._is_stale = True

    def turn(self, request: TurnRequest) -> Turn:
        for entry in map(LogEntry._make, request["entries"]):
            for event in self._reader.add([entry]):
                self._mailbox.add(event)
            if not entry.is_decision and (call := self._in_flight.pop(entry.call, None)):
                self._dispatcher.release(call)
        for call_id in request["due"]:
            if call := self._backing_off.pop(call_id, None):
                self._dispatcher.enqueue(call)
        self._is_stale |= request["spent"] != self._dispatcher.spent
        self._dispatcher.spent = request["spent"]
        turn = Turn(ticket=os.urandom(6).hex(), state="more", calls=[], back_offs={}, outcomes={})
        if not self._reader.feed(_SECONDS_PER_TURN):
            turn["state"] = "more" if self._reader.backlog else "computing"
        elif self._dispatch(turn, request) and not turn["outcomes"] and "asked" not in turn:
            turn["state"] = self._state()
        if (deadline := self._mailbox.next_deadline()) is not None:
            turn["wakes_at"] = deadline
        turn["advances"] = self._reader.machine.advances
        if self._notes:
            turn["notes"], self._notes = self._notes, []
        return turn

    def _on_note(self, key: str, value: Json) -> None:
        try:
            self._notes.append(self._codec.pack([key, value]))
        except TooLarge as error:
            raise JournalError(f"A compiled plan of the agent {error}") from None

    def _on_issue(self, command: Command) -> None:
        if not self._is_stale:
            self._issued.append(command)

    def _dispatch(self, turn: Turn, request: TurnRequest) -> bool:
        """Returns whether the turn had room for everything."""
        if self._is_stale:
            self._refresh()
        self._issued += self._just_asked
        self._just_asked.clear()
        room = _BYTES_PER_TURN
        while self._issued and room > 0:
            match action := self._dispatcher.dispatch(self._issued.popleft()):
                case Ask(question) if is_timed(question):
                    self._open(question, turn)
                case None | Ask():
                    # A client finds the questions with a machine of its own, and answers by a signal.
                    continue
                case Answer(call, outcome):
                    self._answer(call, without_value(outcome.kind, outcome.message), turn)
                case Wait(call, seconds):
                    self._backing_off[call.id] = call
                    turn["back_offs"][call.id] = seconds
                case _:
                    assert_never(action)
            room -= _BYTES_PER_ITEM
        # Written order decides among waits, so all of them have to be open first.
        if room > 0 and not (self._just_asked or self._answers):
            self._answers += self._mailbox.answers(request["now"])
        while self._answers and room > 0:
            room -= _BYTES_PER_ITEM + self._answer_wait(*self._answers.popleft(), turn)
        while request["may_start"] and room > 0 and (admitted := self._dispatcher.take()) is not None:
            room -= _BYTES_PER_ITEM + self._start(admitted, turn)
        return room > 0

    def _open(self, wait: AskPerson, turn: Turn) -> None:
        if (asked := self._reader.waits.asked.get(wait.id)) is not None:
            self._mailbox.open(wait.id, wait.arguments, asked, wait.order)
        else:
            self._just_asked.append(wait)
            turn.setdefault("asked", []).append(wait.id)

    def _answer_wait(self, call_id: str, answer: Outcome, turn: Turn) -> int:
        """Returns the bytes that it takes."""
        wait = self._reader.machine.command(call_id)
        assert wait is not None
        encoded = self._codec.pack(outcome_to_json(attrs.evolve(answer, value=None)))
        self._answer(wait, encoded, turn)
        return len(encoded)

    def _answer(self, call: Command, outcome: Encoded, turn: Turn) -> None:
        turn["outcomes"][call.id] = with_digest(self._reader.digests.of(call), outcome)

    def _start(self, call: CallCommand, turn: Turn) -> int:
        """Returns the bytes that it takes."""
        self._in_flight[call.id] = call
        try:
            command = self._codec.pack(command_to_json(call))
        except TooLarge as error:
            self._answer(call, without_value("refused", f"Its input {error}"), turn)
            return 0
        turn["calls"].append(
            CallStart(call.id, _tool_of(call), policy.is_repeatable(call), policy.is_cleanup(call), command)
        )
        if digest := self._reader.digests.of(call):
            turn.setdefault("digests", {})[call.id] = digest
        if isinstance(call, CallTool) and call.tool.rate and not call.tool.repeatable:
            turn.setdefault("rates", {})[call.id] = call.tool.rate
        return len(command)

    def _check_calls_in_flight(self) -> None:
        """Before anything starts: a write that is in flight under one id must not start again under another."""
        while self._started_as:
            call_id, digest = self._started_as.popitem()
            if call_id in self._in_flight:
                if (command := self._reader.machine.command(call_id)) is None:
                    raise _misfit(call_id)
                if not self._reader.digests.matches(command, digest):
                    raise other_call_error(command)

    def _refresh(self) -> None:
        self._check_calls_in_flight()
        self._dispatcher, self._is_stale = Dispatcher(self._limit, self._dispatcher.spent), False
        self._issued.clear()
        self._backing_off.clear()
        self._mailbox = self._reader.waits.mailbox()
        self._just_asked.clear()
        self._answers.clear()
        for command in self._reader.machine.pending():
            if command.id in self._in_flight and not isinstance(command, AskPerson):
                self._dispatcher.enqueue(command)
                self._in_flight[command.id] = self._dispatcher.take()
            else:
                self._issued.append(command)

    def _state(self) -> State:
        machine = self._reader.machine
        if machine.finished:
            status = machine.result().status
            return status if status == "completed" or status == "cancelled" else "failed"
        return "waiting" if not self._in_flight and self._reader.only_waits() else "running"


def _tool_of(call: CallCommand) -> str | None:
    match call:
        case CallTool() | UseKey():
            return call.tool.name
        case CheckGuardrail():
            return call.tool
        case CallModel():
            return None
        case _:
            assert_never(call)
