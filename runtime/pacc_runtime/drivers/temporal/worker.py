"""A worker: it serves the workflow and its activities on one task queue.

Whatever a tool or model does, even raising, is an outcome, and its activity succeeds. An activity fails in one of two
ways. `UNFIT` says that the call has not begun. Any other failure, like the death of the worker, leaves that unknown.

Only the worker that made a write can know that it has stopped, so the write's own activity asks the tool's `reconcile`.
A worker that went silent may still be making its write, which is therefore left to a person.
"""

import asyncio
import contextlib
import contextvars
import time
from collections.abc import Awaitable, Callable, Iterator
from datetime import timedelta
from typing import Any, Protocol

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from pacc_runtime.drivers.performer import Performer
from pacc_runtime.drivers.policy import CallCommand
from pacc_runtime.drivers.rates import wait_for_turn
from pacc_runtime.drivers.temporal import messages
from pacc_runtime.drivers.temporal.codec import (
    Codec,
    StoreError,
    TooLarge,
    in_thread,
    is_stored,
    outcome_to_json,
    plain,
    without_value,
)
from pacc_runtime.drivers.temporal.machines import MachineCache
from pacc_runtime.drivers.temporal.messages import UNFIT, Encoded, Needs, command_from_json
from pacc_runtime.drivers.temporal.workflow import WORKFLOWS
from pacc_runtime.errors import PaccError
from pacc_runtime.machine.commands import CallModel, CallTool, Outcome
from pacc_runtime.machine.machine import Machine
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json

# The SDK sends on the first, and then one for each 0.8 of the timeout. A cancellation arrives in the answer to one.
_SECONDS_BETWEEN_HEARTBEATS = 1.0
_STORE_BACK_OFFS = (0.5, 2.0, 8.0)

# How long a run waits for the worker that has it in memory, before any other may take it.
_STICKY_TIMEOUT = timedelta(seconds=3)


class Host(Protocol):
    """Gives a worker its machines, tools and models, which the runtime cannot load by itself."""

    def machine(self, run_id: str, header: Json) -> Machine: ...

    async def admit(self, needs: Needs, *, is_new: bool) -> Performer:
        """Raises PaccError, with the reason, if this worker lacks something or its tools could not finish the run."""


class _Calls:
    """Performs the calls of every run on this worker."""

    def __init__(self, host: Host, codec: Codec) -> None:
        self._host = host
        self._codec = codec
        # The context of each activity that is running.
        self._running: dict[int, contextvars.Context] = {}

    async def check(self, needs: Needs, *, is_new: bool = False) -> Performer:
        try:
            return await self._host.admit(needs, is_new=is_new)
        except PaccError as error:
            raise _unfit(error) from None

    async def prepare(self, request: Json) -> tuple[CallCommand, Performer]:
        """All that comes before a call begins."""
        call = command_from_json(request["id"], request["tool"], await self._unpack(request["command"]))
        models = [call.request.model] if isinstance(call, CallModel) else []
        return call, await self.check(
            Needs(context=request["context"], tools=request["tools"], models=models)
        )

    async def perform(self, request: Json) -> tuple[Encoded, float]:
        """The outcome, and when the call began."""
        with self._beating(request):
            command = await self._unpack(request["command"])
            call, performer = await self.prepare(request)
            if isinstance(call, CallTool) and call.tool.rate:
                try:
                    await wait_for_turn(call.tool)
                except asyncio.CancelledError:
                    raise _unfit(PaccError("A worker stopped while a call waited for its rate.")) from None
            started = time.time()
            outcome = await performer.perform(call)
            # A tool that is cut short may raise anything, which does not say whether its write happened.
            if outcome.kind == "raised" and activity.is_cancelled():
                raise asyncio.CancelledError
            if request.get("interrupted"):
                outcome = outcome.with_detail("interrupted", True)
            if outcome.kind == "unknown" and command.get("is_last") and isinstance(call, CallTool):
                outcome = await _with_lookup(performer, call, outcome)
            return await self._pack(outcome), round(started, 3)

    async def pace(self, request: Json) -> None:
        """Lets writes go on at their tool's rate, so that they hardly wait in their own activities.

        It has its own count, since the write may go to another worker, which keeps the rate itself.
        """
        with self._beating(request):
            await wait_for_turn(ToolSpec(name=f"{request['tool']} (queued)", rate=tuple(request["rate"])))

    @contextlib.contextmanager
    def _beating(self, request: Json) -> Iterator[None]:
        self._running[id(request)] = contextvars.copy_context()
        try:
            yield
        except asyncio.CancelledError:
            # As a failure that the SDK expects, so that the worker's log gets no traceback.
            raise ApplicationError(
                "The call was cut short.", category=ApplicationErrorCategory.BENIGN
            ) from None
        finally:
            del self._running[id(request)]

    async def send_heartbeats(self) -> None:
        """One task serves all calls, so that a short call costs no heartbeat."""
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_HEARTBEATS)
            for context in self._running.values():
                context.run(activity.heartbeat)

    async def _unpack(self, encoded: Encoded) -> Json:
        if not is_stored(encoded):
            return self._codec.unpack(encoded)
        try:
            return await in_thread(self._codec.unpack, encoded)
        except StoreError as error:
            raise _unfit(error) from None

    async def _pack(self, outcome: Outcome) -> Encoded:
        data = outcome_to_json(outcome)
        if encoded := plain(data):
            return encoded
        back_offs = iter(_STORE_BACK_OFFS)
        while True:
            try:
                return await in_thread(self._codec.compress, data)
            except TooLarge as error:
                return without_value("raised", f"Its result {error}")
            except StoreError as error:
                if (seconds := next(back_offs, None)) is None:
                    return without_value("unknown", f"Its result was lost. {error}")
            await asyncio.sleep(seconds)


async def _with_lookup(performer: Performer, call: CallTool, outcome: Outcome) -> Outcome:
    if not performer.can_look_up(call.tool.name):
        return outcome
    return outcome.with_detail("found", outcome_to_json(await performer.look_up(call)))


def _unfit(error: PaccError) -> ApplicationError:
    return ApplicationError(
        str(error), type=UNFIT, non_retryable=True, category=ApplicationErrorCategory.BENIGN
    )


async def serve(
    client: Client,
    task_queue: str,
    host: Host,
    codec: Codec,
    *,
    max_in_flight: int,
    grace: float,
    on_ready: Callable[[], object],
) -> None:
    """Work until cancelled. Calls in flight then get `grace` seconds to finish."""
    calls = _Calls(host, codec)
    worker = Worker(
        client,
        task_queue=task_queue,
        workflows=WORKFLOWS,
        activities=_activities(calls, MachineCache(host.machine, codec)),
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_activities=max_in_flight,
        sticky_queue_schedule_to_start_timeout=_STICKY_TIMEOUT,
        graceful_shutdown_timeout=timedelta(seconds=grace),
    )
    beating, working = asyncio.create_task(calls.send_heartbeats()), asyncio.create_task(worker.run())
    try:
        while not (worker.is_running or working.done()):
            await asyncio.sleep(0.01)
        if worker.is_running:
            on_ready()
        await asyncio.shield(working)
    except asyncio.CancelledError:
        await worker.shutdown()
        raise
    finally:
        beating.cancel()


def _activities(calls: _Calls, machines: MachineCache) -> list[Callable[[Json], Awaitable[Json]]]:
    @activity.defn(name=messages.CHECK)
    async def check(needs: Json) -> Json:
        await calls.check(needs, is_new=True)

    @activity.defn(name=messages.AWAIT_FIT)
    async def await_fit(request: Json) -> Json:
        try:
            await calls.prepare(request)
        except ApplicationError as error:
            # As a failure that the server retries.
            raise ApplicationError(error.message, category=ApplicationErrorCategory.BENIGN) from None

    @activity.defn(name=messages.TURN)
    async def turn(request: Json) -> Json:
        return await _as_activity(machines.take_turn, request)

    @activity.defn(name=messages.SEAL)
    async def seal(entries: Json) -> Json:
        return await _as_activity(machines.seal, entries)

    @activity.defn(name=messages.CALL)
    async def call(request: Json) -> Json:
        return await calls.perform(request)

    @activity.defn(name=messages.PACE)
    async def pace(request: Json) -> Json:
        await calls.pace(request)

    return [check, await_fit, turn, seal, call, pace]


async def _as_activity(function: Callable[[Any], Json], argument: Json) -> Json:
    """The event loop has heartbeats to send meanwhile."""
    try:
        return await in_thread(function, argument)
    except PaccError as error:
        raise ApplicationError(str(error), type=type(error).__name__) from None
