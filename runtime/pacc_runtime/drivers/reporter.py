"""Tells an observer what a live run is doing."""

import logging
from typing import assert_never

from pacc_runtime.drivers.policy import CallCommand
from pacc_runtime.events import CallEnded, CallKind, CallStarted, Event, Observer
from pacc_runtime.machine.commands import CallModel, CallTool, CheckGuardrail, Outcome
from pacc_runtime.machine.machine import Machine
from pacc_runtime.values import Json

_log = logging.getLogger("pacc")


def notify(observer: Observer | None, event: Event) -> None:
    # Watching a run must not change it.
    try:
        if observer is not None:
            observer(event)
    except Exception:
        _log.exception("The event callback failed.")


class Reporter:
    def __init__(self, observer: Observer, machine: Machine) -> None:
        self._observer = observer
        self._machine = machine
        self._events: list[Event] = []
        machine.events = self._events

    def emit(self, event: Event) -> None:
        notify(self._observer, event)

    def pass_on_machine_events(self) -> None:
        for event in self._events:
            self.emit(event)
        self._events.clear()

    def call_started(self, call: CallCommand) -> None:
        kind, name, arguments = describe(call)
        attempt = call.attempt if isinstance(call, CallTool) else 1
        self.emit(CallStarted(call.id, self._machine.step_of(call.id), kind, name, attempt, arguments))

    def call_ended(self, call: CallCommand, outcome: Outcome, seconds: float) -> None:
        kind, name, _ = describe(call)
        returned = outcome.kind == "returned"
        tokens = outcome.value["tokens"] if returned and kind == "model" else 0
        error = None if returned else outcome.message
        self.emit(CallEnded(call.id, self._machine.step_of(call.id), kind, name, seconds, error, tokens))


def describe(call: CallCommand) -> tuple[CallKind, str | None, Json]:
    match call:
        case CallTool():
            return "tool", call.tool.name, call.arguments
        case CallModel():
            return "model", call.request.model, call.request.messages
        case CheckGuardrail():
            return "guardrail", call.guardrail, call.subject
        case _:
            assert_never(call)
