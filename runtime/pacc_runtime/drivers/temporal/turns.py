"""A turn: the machine is given the newest outcomes, and the workflow is told what to start.

Turns are local activities. Workflow code has to yield every two seconds, while one expression may take longer than
that; and a history then replays without the machine, whatever has changed in it. A worker keeps a run's machine
between turns. Any other worker builds it again from the log.
"""

import os
import threading
from collections import deque
from collections.abc import Callable
from typing import assert_never

from pacc_runtime.drivers.policy import (
    Answer,
    Ask,
    CallCommand,
    Dispatcher,
    Wait,
    is_cleanup,
    is_repeatable,
)
from pacc_runtime.drivers.temporal.codec import Codec, TooLarge, without_value
from pacc_runtime.drivers.temporal.feeding import Feeder
from pacc_runtime.drivers.temporal.messages import (
    Call,
    Encoded,
    Logged,
    Past,
    State,
    Turn,
    TurnRequest,
    spell_command,
)
from pacc_runtime.machine.commands import AskPerson, CallModel, CallTool, CheckGuardrail, Command
from pacc_runtime.machine.machine import Machine
from pacc_runtime.values import Json

# Temporal allows a workflow 2,000 pending activities.
MAX_IN_FLIGHT = 500
# A turn may pass this by one encoded. All that a workflow does at once has to fit a message of 4 MiB.
_BYTES_PER_TURN = 256 << 10
_BYTES_PER_ITEM = 400
_SECONDS_PER_TURN = 2.0
_MAX_KEPT_MACHINES = 200


class Turns:
    """One worker's machines. Turns of different runs may be taken on different threads."""

    def __init__(self, open_machine: Callable[[str, Json], Machine], codec: Codec) -> None:
        self._open_machine = open_machine
        self._codec = codec
        # By run, least recently used first.
        self._kept: dict[str, tuple[str, _CachedRun]] = {}
        self._lock = threading.Lock()

    def take(self, request: TurnRequest) -> Turn | None:
        """None if the ticket's machine is not here.

        A ticket is good once. Temporal may discard a turn, and the machine is then ahead of the log.
        """
        run_id = request["run_id"]
        with self._lock:
            ticket, dispatcher = self._kept.pop(run_id, (None, None))
        if past := request.get("past"):
            machine = self._open_machine(run_id, self._codec.unpack(past["header"]))
            dispatcher = _CachedRun(machine, self._codec, past)
        elif dispatcher is None or ticket != request["ticket"]:
            return None
        turn = dispatcher.turn(request)
        if turn["state"] not in ("completed", "failed"):
            with self._lock:
                self._kept[run_id] = turn["ticket"], dispatcher
                if len(self._kept) > _MAX_KEPT_MACHINES:
                    del self._kept[next(iter(self._kept))]
        return turn

    def seal(self, entries: list[Logged]) -> Encoded | None:
        """None if they need a store, and there is none."""
        try:
            return self._codec.compress(entries, store_above=0)
        except TooLarge:
            return None


class _CachedRun:
    def __init__(self, machine: Machine, codec: Codec, past: Past) -> None:
        self._codec = codec
        self._feeder = Feeder(machine, codec, self._on_issue)
        self._feeder.backlog += self._feeder.unseal(entries for _, entries in past["segments"])
        self._limit = min(past["max_in_flight"], MAX_IN_FLIGHT)
        # The work of each is None until the machine has caught up.
        self._in_flight: dict[str, CallCommand | None] = dict.fromkeys(past["in_flight"])
        self._dispatcher = Dispatcher(self._limit, None)
        self._issued: deque[Command] = deque()
        self._backing_off: dict[str, CallCommand] = {}
        # Whether the fields above are to be derived afresh from what the machine waits for.
        self._is_stale = True

    def turn(self, request: TurnRequest) -> Turn:
        for entry in map(Logged._make, request["entries"]):
            self._feeder.backlog.append(entry)
            if not entry.is_decision and (work := self._in_flight.pop(entry.call, None)):
                self._dispatcher.release(work)
        for call in request["due"]:
            if command := self._backing_off.pop(call, None):
                self._dispatcher.enqueue(command)
        self._is_stale |= request["spent"] != self._dispatcher.spent
        self._dispatcher.spent = request["spent"]
        turn = Turn(ticket=os.urandom(6).hex(), state="more", calls=[], back_offs={}, outcomes={})
        if not self._feeder.feed(_SECONDS_PER_TURN):
            turn["state"] = "more" if self._feeder.backlog else "computing"
            turn["advances"] = self._feeder.machine.advances
        elif self._dispatch(turn, request["may_start"]) and not turn["outcomes"]:
            turn["state"] = self._state()
        return turn

    def _on_issue(self, command: Command) -> None:
        if not self._is_stale:
            self._issued.append(command)

    def _dispatch(self, turn: Turn, may_start: bool) -> bool:
        """Returns whether the turn had room for everything."""
        if self._is_stale:
            self._refresh()
        room = _BYTES_PER_TURN
        while self._issued and room > 0:
            match action := self._dispatcher.dispatch(self._issued.popleft()):
                case None | Ask():
                    # A client finds the questions with a machine of its own, and answers by a signal.
                    continue
                case Answer(call, outcome):
                    turn["outcomes"][call.id] = without_value(outcome.kind, outcome.message)
                case Wait(call, seconds):
                    self._backing_off[call.id] = call
                    turn["back_offs"][call.id] = seconds
                case _:
                    assert_never(action)
            room -= _BYTES_PER_ITEM
        while may_start and room > 0 and (work := self._dispatcher.take()) is not None:
            room -= _BYTES_PER_ITEM + self._start(work, turn)
        return room > 0

    def _start(self, work: CallCommand, turn: Turn) -> int:
        """Returns the bytes that it takes."""
        self._in_flight[work.id] = work
        try:
            command = self._codec.pack(spell_command(work))
        except TooLarge as error:
            turn["outcomes"][work.id] = without_value("refused", f"Its input {error}")
            return 0
        turn["calls"].append(Call(work.id, _tool_of(work), is_repeatable(work), is_cleanup(work), command))
        return len(command)

    def _refresh(self) -> None:
        self._dispatcher, self._is_stale = Dispatcher(self._limit, self._dispatcher.spent), False
        self._issued.clear()
        self._backing_off.clear()
        for command in self._feeder.machine.pending():
            if command.id in self._in_flight and not isinstance(command, AskPerson):
                self._dispatcher.enqueue(command)
                self._in_flight[command.id] = self._dispatcher.take()
            else:
                self._issued.append(command)

    def _state(self) -> State:
        machine = self._feeder.machine
        if machine.finished:
            return "completed" if machine.result().status == "completed" else "failed"
        return "waiting" if not self._in_flight and self._feeder.waits_for_people() else "running"


def _tool_of(call: CallCommand) -> str | None:
    match call:
        case CallTool():
            return call.tool.name
        case CheckGuardrail():
            return call.tool
        case CallModel():
            return None
        case _:
            assert_never(call)
