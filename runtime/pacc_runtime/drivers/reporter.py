"""Tells an observer what a live run is doing."""

import asyncio
import inspect
import logging
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import assert_never

import anyio
import attrs

from pacc_runtime.drivers.policy import CallCommand
from pacc_runtime.events import (
    CallEnded,
    CallKind,
    CallStarted,
    Event,
    ModelInfo,
    Observer,
    RunEvent,
    TextDelta,
    TextObserver,
)
from pacc_runtime.machine.commands import CallModel, CallTool, CheckGuardrail, Outcome, UseKey
from pacc_runtime.machine.machine import Machine
from pacc_runtime.machine.usage import ESTIMATED, usage_of, warnings_of
from pacc_runtime.media import with_placeholders
from pacc_runtime.models.protocol import StreamedRequest
from pacc_runtime.threads import asyncio_task
from pacc_runtime.values import Json, well_formed

# For an async observer to catch up, once its run has been cancelled or stopped.
_SECONDS_FOR_LAST_EVENTS = 1.0

_log = logging.getLogger("pacc")


def notify(observer: Observer | None, event: Event) -> Awaitable[object] | None:
    """Returns what an async observer leaves to await. A failure is only logged: watching must not change a run."""
    try:
        returned = None if observer is None else observer(event)
    except Exception:
        _log.exception("The event callback failed.")
        return None
    # A task that a sync observer has started runs by itself, and may be meant to outlive the run.
    if returned is not None and inspect.isawaitable(returned) and not asyncio.isfuture(returned):
        return returned
    return None


async def await_observer(delivery: Awaitable[object]) -> None:
    try:
        await delivery
    except Exception:
        _log.exception("The event callback failed.")
    except asyncio.CancelledError:
        if (task := asyncio_task()) is None or task.cancelling():
            raise
        _log.exception("The event callback awaited something that was cancelled.")


class EventQueue:
    """Stands between a run and the user's observer, and gives each event the run's id.

    A sync observer is called at once. An async one is awaited in a task of its own, one event after another, so that
    it holds up no call and uses none of the run's time.
    """

    def __init__(self, observer: Observer, run_id: str) -> None:
        self._observer = observer
        self.wants_text = isinstance(observer, TextObserver)
        self._run_id = run_id
        # The first one is being awaited.
        self._backlog: deque[Awaitable[object]] = deque()
        self._arrived = anyio.Event()
        self._emptied = anyio.Event()
        self._is_stopped = self._is_closed = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, RunEvent):
            # Nobody has seen the event yet, and a copy would cost more than it did.
            object.__setattr__(event, "run_id", self._run_id)
        if (delivery := notify(self._observer, event)) is not None:
            self._backlog.append(delivery)
            self._arrived.set()

    @asynccontextmanager
    async def delivering(self) -> AsyncIterator[None]:
        """It ends once the observer has had every event."""
        # Raised outside the task group, which would wrap it.
        error: BaseException | None = None
        scope = anyio.CancelScope(shield=True)
        async with anyio.create_task_group() as group:
            group.start_soon(self._deliver, scope)
            try:
                try:
                    yield
                except Exception as failure:
                    error = failure
                await self.caught_up()
            except BaseException as interruption:
                error = interruption
            self._is_closed = True
            self._arrived.set()
            scope.deadline = anyio.current_time() + _SECONDS_FOR_LAST_EVENTS
        if error is not None:
            raise error

    async def caught_up(self) -> None:
        while self._backlog and not self._is_stopped:
            self._emptied = anyio.Event()
            await self._emptied.wait()

    def stop(self) -> None:
        """Nothing waits for the observer any more, so that a stuck one cannot defeat Ctrl-C."""
        self._is_stopped = True
        self._emptied.set()

    async def _deliver(self, scope: anyio.CancelScope) -> None:
        try:
            with scope:
                while self._backlog or not self._is_closed:
                    if self._backlog:
                        await await_observer(self._backlog[0])
                        self._backlog.popleft()
                    else:
                        self._emptied.set()
                        self._arrived = anyio.Event()
                        await self._arrived.wait()
        finally:
            self.stop()
            for dropped in self._backlog:
                if inspect.iscoroutine(dropped):
                    dropped.close()


class Reporter:
    def __init__(
        self,
        observer: EventQueue,
        machine: Machine,
        model_info: Callable[[str | None], ModelInfo] = lambda name: ModelInfo(),
    ) -> None:
        self._model_info = model_info
        self._streams: dict[str, _Deltas] = {}
        self.emit = observer
        self.caught_up = observer.caught_up
        self._machine = machine
        self._events: list[Event] = []
        machine.events = self._events

    def pass_on_machine_events(self) -> None:
        for event in self._events:
            self.emit(event)
        self._events.clear()

    def call_started(self, call: CallCommand) -> CallCommand:
        """Returns the call to perform, which asks for a stream if the observer does."""
        if isinstance(call, UseKey):
            return call
        kind, name, arguments = describe(call)
        step = self._machine.step_of(call.id)
        attempt = call.attempt if isinstance(call, CallTool) else 1
        model = self._model_info(name) if kind == "model" else None
        self.emit(CallStarted(call.id, step, kind, name, attempt, arguments, model=model))
        if not (isinstance(call, CallModel) and self.emit.wants_text):
            return call
        stream = self._streams[call.id] = _Deltas(self.emit, call.id, step)
        return CallModel(call.id, StreamedRequest(**attrs.asdict(call.request, recurse=False), stream=stream))

    def call_ended(self, call: CallCommand, outcome: Outcome, seconds: float) -> None:
        if isinstance(call, UseKey):
            return
        kind, name, _ = describe(call)
        step = self._machine.step_of(call.id)
        error = None if outcome.kind == "returned" else outcome.message
        reply = outcome.value if error is None and kind == "model" else None
        if stream := self._streams.pop(call.id, None):
            stream.close(reply["text"] if reply else None)
        model = self._model_info(name) if kind == "model" else None
        tokens, usage = 0, None
        if reply and model:
            tokens = reply["tokens"]
            usage = None if ESTIMATED in warnings_of(reply) else usage_of(reply)
            model = ModelInfo(
                model.name or reply.get("model"), model.provider or reply.get("provider"), model.base_url
            )
        self.emit(CallEnded(call.id, step, kind, name, seconds, error, tokens, model=model, usage=usage))


class _Deltas:
    """One call's TextStream. Whatever the model writes, the last attempt's deltas add up to its reply's text."""

    def __init__(self, emit: EventQueue, call: str, step: str | None) -> None:
        self._emit = emit
        self._call = call
        self._step = step
        self._attempt = 1
        self._written: list[str] = []
        self._is_closed = False

    def write(self, text: str) -> None:
        if text and not self._is_closed:
            self._written.append(well_formed(text))
            self._emit(TextDelta(self._call, self._step, self._written[-1], self._attempt))

    def restart(self) -> None:
        if self._written and not self._is_closed:
            self._written.clear()
            self._attempt += 1
            # At once, since the next attempt may be long in coming, or have no text.
            self._emit(TextDelta(self._call, self._step, "", self._attempt))

    def close(self, whole: str | None) -> None:
        if isinstance(whole, str):
            if not whole.startswith("".join(self._written)):
                self.restart()
            self.write(whole[sum(map(len, self._written)) :])
        self._is_closed = True


def describe(call: CallTool | CallModel | CheckGuardrail) -> tuple[CallKind, str | None, Json]:
    match call:
        case CallTool():
            return "tool", call.tool.name, call.arguments
        case CallModel():
            return "model", call.request.model, with_placeholders(call.request.messages)
        case CheckGuardrail():
            return "guardrail", call.guardrail, call.subject
        case _:
            assert_never(call)
