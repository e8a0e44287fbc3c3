"""Runs an edited plan against the results of a recorded run, and finds the first call that differs.

A call is matched by what it asks, and by its id only to choose among equal ones, so renaming a step changes nothing.
"""

import heapq
import json
from collections import defaultdict

import attrs

from pacc_runtime.drivers.replay import RecordedCall, drain
from pacc_runtime.machine.commands import AskPerson, CallModel, CallTool, Command
from pacc_runtime.machine.machine import Machine
from pacc_runtime.values import Json, preview

_SHOWN = 200
# The effects whose order matters to a call with this one.
_CONFLICTS = {"pure": (), "read": ("write",), "write": ("read", "write")}


def first_difference(machine: Machine, recorded: list[RecordedCall]) -> str | None:
    """Drive a new machine as far as the recording can answer it. Returns what differs, as a message."""
    return _Comparison(machine, recorded).run()


class _Comparison:
    def __init__(self, machine: Machine, recorded: list[RecordedCall]) -> None:
        self._machine = machine
        self._unmatched = {call.command.id: call for call in recorded}
        self._by_request: defaultdict[str, dict[str, RecordedCall]] = defaultdict(dict)
        for call in recorded:
            self._by_request[_request(call.command)][call.command.id] = call
        # Outcomes are delivered in their recorded order.
        self._answerable: list[tuple[int, str, RecordedCall]] = []
        # Of the calls that have been answered, the read and the write that the recording issued last.
        self._latest: dict[str, RecordedCall] = {}
        self._difference: str | None = None

    def run(self) -> str | None:
        drain(self._machine, self._match)
        while self._answerable and self._difference is None:
            _, command_id, call = heapq.heappop(self._answerable)
            assert call.outcome is not None
            effect = _effect(call.command)
            if call.issued > self._latest.setdefault(effect, call).issued:
                self._latest[effect] = call
            for command in self._machine.deliver(command_id, call.outcome):
                self._match(command)
            drain(self._machine, self._match)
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
                return inner, *(
                    preview(side[key], _SHOWN) if key in side else "absent" for side in (new, old)
                )  # type: ignore[return-value]
            if _canonical(new[key]) != _canonical(old[key]):
                return _first_change(new[key], old[key], inner)
    if isinstance(new, str) and isinstance(old, str):
        # Long texts usually share a long beginning.
        start = next(
            (i for i, (a, b) in enumerate(zip(new, old, strict=False)) if a != b), min(len(new), len(old))
        )
        if start > _SHOWN // 2:
            new, old = "..." + new[start - 20 :], "..." + old[start - 20 :]
    return path, preview(new, _SHOWN), preview(old, _SHOWN)


def _target(command: Command) -> str:
    if isinstance(command, CallTool):
        return f"`{command.tool.name}`"
    if isinstance(command, CallModel):
        return "the model"
    if isinstance(command, AskPerson):
        return f"a person ({command.reason} of `{command.tool}`)"
    return f"the guardrail `{command.guardrail}` of `{command.tool}`"


def _payload(command: Command) -> Json:
    if isinstance(command, CallTool | AskPerson):
        return command.arguments
    return attrs.asdict(command.request, recurse=False) if isinstance(command, CallModel) else command.subject


def _request(command: Command) -> str:
    return _canonical([_target(command), _payload(command)])


def _canonical(value: Json) -> str:
    return json.dumps(value, sort_keys=True)


def _shown(command: Command) -> str:
    return f"`{command.id}`, to {_target(command)} with {preview(_payload(command), _SHOWN)}"


def _effect(command: Command) -> str:
    return command.tool.effect if isinstance(command, CallTool) else "pure"
