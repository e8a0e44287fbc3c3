"""The replay driver: it feeds a machine a run's recorded outcomes, and calls nothing.

`restore` and `recorded_calls` replay the program that was recorded, and match outcomes to calls by id. A call
whose digest is not the recorded one stops the replay.

`first_difference` replays an edited plan. It matches a call by what it asks, and by its id only to choose among equal
ones, so renaming a step changes nothing.
"""

import heapq
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import assert_never

import attrs

from pacc_runtime.decisions import TIMED, is_answer
from pacc_runtime.errors import JournalError
from pacc_runtime.journal.digests import CallDigests
from pacc_runtime.journal.entries import Entry, History
from pacc_runtime.machine.commands import (
    AskPerson,
    CallModel,
    CallTool,
    CheckGuardrail,
    Command,
    Outcome,
    UseKey,
)
from pacc_runtime.machine.machine import Machine
from pacc_runtime.machine.undos import undos_around
from pacc_runtime.values import Json, preview

_REPLY_FIELDS = {"text": str, "tool_calls": list, "cut_off": bool, "tokens": int}
_VERDICT_FIELDS = {"ok": bool, "error": str}

_PREVIEW_LENGTH = 200
# The effects whose order matters to a call with this one.
_CONFLICTS = {"pure": (), "read": ("write",), "write": ("read", "write")}


@attrs.define
class RecordedCall:
    """`issued` and `ended` count the outcomes that came before. A call that has no outcome has not ended."""

    command: Command
    step: str | None
    issued: int
    ended: int | None = None
    entry: Entry | None = None
    # The ids of the undos that it is part of.
    undos: tuple[str, ...] = ()

    @property
    def outcome(self) -> Outcome | None:
        return self.entry.outcome() if self.entry else None


def restore(machine: Machine, history: History) -> None:
    """Bring a new machine to where the run stopped. It may be left busy."""
    digests = CallDigests(machine.format)
    for entry, is_followed in _with_notes(machine, history, None):
        replay_entry(machine, entry, history, digests, None, is_followed)


def recorded_calls(machine: Machine, history: History) -> list[RecordedCall]:
    """Restore the machine to the end, and return every call of the run, in the order of their issue."""
    calls: dict[str, RecordedCall] = {}
    ended, digests = 0, CallDigests(machine.format)

    def note(command: Command) -> None:
        undos = undos_around(machine.listener_of(command.id)) if machine.undos else ()
        calls[command.id] = RecordedCall(command, machine.step_of(command.id), ended, undos=undos)

    for entry, is_followed in _with_notes(machine, history, note):
        if entry.outcome() is not None:
            drain(machine, note)
            if call := calls.get(entry.call):
                call.ended, call.entry = ended, entry
            ended += 1
        replay_entry(machine, entry, history, digests, note, is_followed)
    drain(machine, note)
    return list(calls.values())


def _with_notes(
    machine: Machine, history: History, on_issue: Callable[[Command], None] | None
) -> Iterator[tuple[Entry, bool]]:
    """Hands the machine its notes, and keeps it told of whether the record proves that its work ended.

    Yields each entry, and whether a later one proves that delivering it ended too.
    """
    notes, proven = machine.notes, history.proven_length()
    for entry in history.entries:
        if entry.kind == "note":
            notes.load(entry.message, entry.value)
    for index, entry in enumerate(history.entries):
        notes.is_proven = index < proven
        yield entry, index + 1 < proven
    if notes.enabled and notes.is_proven and history.has_come_to_rest():
        drain(machine, on_issue)
    notes.is_proven = False


def drain(machine: Machine, on_issue: Callable[[Command], None] | None = None) -> None:
    while machine.busy:
        _notify(machine.advance(), on_issue)


def other_call_error(command: Command) -> JournalError:
    """For a call that differs from the one that was recorded under its id."""
    return JournalError(
        f"The run cannot safely go on. It now makes the call {_shown(command)}, but its record of `{command.id}` is "
        "of another call, so a write could be repeated or skipped. The record is unchanged. Go on with the versions "
        "of pacc and its dependencies that began the run. Before you start a new run instead, check which writes "
        "this one has made."
    )


def replay_entry(
    machine: Machine,
    entry: Entry,
    history: History,
    digests: CallDigests,
    on_issue: Callable[[Command], None] | None,
    is_followed: bool,
) -> None:
    if entry.kind == "expired" and isinstance(entry.value, int):
        while machine.busy and machine.advances < entry.value:
            _notify(machine.advance(), on_issue)
        machine.expire(entry.message)
    if entry.kind == "cancel":
        drain(machine, on_issue)
        machine.notes.is_proven = is_followed
        _cancel(machine, entry.value["undo"], on_issue)
    if not entry.call:
        return
    outcome = entry.outcome()
    # Outcomes reach only a machine that is at rest, while an intent or a question may be made by a busy one.
    while machine.busy and (outcome is not None or machine.command(entry.call) is None):
        _notify(machine.advance(), on_issue)
    command = machine.command(entry.call)
    if command is None or not _fits(command, entry):
        raise JournalError(
            f"The record of the run `{history.run_id}` does not fit its program at the call `{entry.call}`, "
            "so the run cannot safely go on."
        )
    if entry.kind == "question" and isinstance(command, AskPerson):
        if not history.is_recording and command.subject() != entry.value:
            raise other_call_error(command)
    elif not digests.matches(command, entry.digest):
        raise other_call_error(command)
    if outcome is not None:
        machine.notes.is_proven = is_followed
        _notify(machine.deliver(entry.call, outcome), on_issue)


def _cancel(machine: Machine, undo: bool, on_issue: Callable[[Command], None] | None) -> None:
    before = {command.id for command in machine.pending()}
    _notify([command for command in machine.cancel(undo) if command.id not in before], on_issue)


def _fits(command: Command, entry: Entry) -> bool:
    """The machine trusts what it is given, and a recording may have been edited."""
    fields: dict[str, type]
    match command:
        case AskPerson() if entry.kind == "question":
            return isinstance(entry.value, dict) and entry.value.keys() == command.subject().keys()
        case AskPerson():
            is_undecided_lookup = entry.kind == "unknown" and command.write is not None
            return is_undecided_lookup or is_answer(entry.kind, command.reason)
        case CallTool():
            fields = {}
        case UseKey():
            return entry.outcome() is not None and entry.kind not in ("denied", "elapsed")
        case CallModel():
            fields = _REPLY_FIELDS
        case CheckGuardrail():
            fields = _VERDICT_FIELDS
        case _:
            assert_never(command)
    if entry.kind == "returned":
        value = entry.value if isinstance(entry.value, dict) else {}
        return all(isinstance(value.get(key), kind) for key, kind in fields.items())
    return entry.kind not in ("question", "approved", "denied", "elapsed")


def _notify(commands: list[Command], on_issue: Callable[[Command], None] | None) -> None:
    if on_issue is not None:
        for command in commands:
            on_issue(command)


def first_difference(
    machine: Machine, recorded: list[RecordedCall], history: History | None = None
) -> str | None:
    """Drive a new machine as far as the recording can answer it. Returns what differs, as a message.

    If the `history` has a cancel, the machine is cancelled once it has had the outcomes from before that.
    """
    comparison, outcomes = _Comparison(machine, recorded), 0
    for entry in history.entries if history else ():
        outcomes += entry.outcome() is not None
        if entry.kind == "cancel":
            comparison.answer(before=outcomes)
            comparison.cancel(entry.value["undo"])
    comparison.answer()
    return comparison.difference()


class _Comparison:
    def __init__(self, machine: Machine, recorded: list[RecordedCall]) -> None:
        self._machine = machine
        self._unmatched = {call.command.id: call for call in recorded}
        self._by_request: defaultdict[str, dict[str, RecordedCall]] = defaultdict(dict)
        for call in recorded:
            self._by_request[_request(call.command)][call.command.id] = call
        # A heap, so that outcomes are delivered in their recorded order.
        self._answerable: list[tuple[int, str, RecordedCall]] = []
        # Of the calls that have been answered, the read and the write that the recording issued last.
        self._latest: dict[str, RecordedCall] = {}
        self._difference: str | None = None

    def answer(self, before: float = math.inf) -> None:
        drain(self._machine, self._match)
        while self._answerable and self._answerable[0][0] < before and self._difference is None:
            _, command_id, call = heapq.heappop(self._answerable)
            assert call.outcome is not None
            if self._machine.command(command_id) is None:
                continue
            effect = _effect(call.command)
            if call.issued > self._latest.setdefault(effect, call).issued:
                self._latest[effect] = call
            for command in self._machine.deliver(command_id, call.outcome):
                self._match(command)
            drain(self._machine, self._match)

    def cancel(self, undo: bool) -> None:
        if self._difference is None:
            _cancel(self._machine, undo, self._match)

    def difference(self) -> str | None:
        if self._difference is None and (dropped := next(iter(self._unmatched.values()), None)):
            return f"The recording has a call that the plan no longer makes: {_shown(dropped.command)}."
        return self._difference

    def _match(self, command: Command) -> None:
        if self._difference is not None:
            return
        equal = self._by_request[_request(command)]
        if not equal:
            self._difference = self._describe_new(command)
            return
        call = equal.pop(command.id if command.id in equal else next(iter(equal)))
        del self._unmatched[call.command.id]
        if call.ended is None:
            return
        for effect in _CONFLICTS[_effect(command)]:
            if (latest := self._latest.get(effect)) and call.ended < latest.issued:
                self._difference = (
                    f"The plan makes {_shown(command)} after {_shown(latest.command)}. "
                    "The recording has them the other way round."
                )
        heapq.heappush(self._answerable, (call.ended, command.id, call))

    def _describe_new(self, command: Command) -> str:
        similar = (call for call in self._unmatched.values() if _target(call.command) == _target(command))
        old = self._unmatched.get(command.id) or next(similar, None)
        if old is None:
            return f"The plan makes a call that the recording does not have: {_shown(command)}."
        if _target(old.command) != _target(command):
            return f"The plan makes {_shown(command)}, where the recording has {_shown(old.command)}."
        path, now, before = _first_change(_payload(command), _payload(old.command))
        call = f"The call `{command.id}` of {_target(command)}"
        return f"{call} differs at `{path}`: it is {now}, and the recording has {before}."


def _first_change(new: Json, old: Json, path: str = "") -> tuple[str, str, str]:
    if isinstance(new, list) and isinstance(old, list):
        new, old = dict(enumerate(new)), dict(enumerate(old))
    if isinstance(new, dict) and isinstance(old, dict):
        for key in new | old:
            inner = f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key}".lstrip(".")
            if key not in new or key not in old:
                now, before = (
                    preview(side[key], _PREVIEW_LENGTH) if key in side else "absent" for side in (new, old)
                )
                return inner, now, before
            if _canonical(new[key]) != _canonical(old[key]):
                return _first_change(new[key], old[key], inner)
    if isinstance(new, str) and isinstance(old, str):
        # Long texts usually share a long beginning.
        start = next(
            (i for i, (a, b) in enumerate(zip(new, old, strict=False)) if a != b), min(len(new), len(old))
        )
        if start > _PREVIEW_LENGTH // 2:
            new, old = "..." + new[start - 20 :], "..." + old[start - 20 :]
    return path, preview(new, _PREVIEW_LENGTH), preview(old, _PREVIEW_LENGTH)


def _target(command: Command) -> str:
    match command:
        case CallTool():
            return f"`{command.tool.name}`"
        case CallModel():
            return "the model"
        case CheckGuardrail():
            return f"the guardrail `{command.guardrail}` of `{command.tool}`"
        case UseKey():
            return f"the `once` key of `{command.tool.name}` ({command.action})"
        case AskPerson(reason="event" | "timer"):
            return f"a `{command.tool}`"
        case AskPerson():
            return f"a person ({command.reason} of `{command.tool}`)"
        case _:
            assert_never(command)


def _payload(command: Command) -> Json:
    match command:
        case CallTool() | UseKey() | AskPerson():
            return command.arguments
        case CallModel():
            return attrs.asdict(command.request, recurse=False)
        case CheckGuardrail():
            return command.subject
        case _:
            assert_never(command)


def _request(command: Command) -> str:
    return _canonical([_target(command), _payload(command)])


def _canonical(value: Json) -> str:
    return json.dumps(value, sort_keys=True)


def _shown(command: Command) -> str:
    return f"`{command.id}`, to {_target(command)} with {preview(_payload(command), _PREVIEW_LENGTH)}"


def _effect(command: Command) -> str:
    if isinstance(command, AskPerson) and command.reason in TIMED:
        return "write"
    return command.tool.effect if isinstance(command, CallTool) else "pure"
