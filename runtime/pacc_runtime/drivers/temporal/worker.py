"""A worker: it serves the workflow and its activities on one task queue."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from pacc_runtime.drivers.temporal import messages
from pacc_runtime.drivers.temporal.calls import SECONDS_BETWEEN_HEARTBEATS, Calls, Host
from pacc_runtime.drivers.temporal.parcels import Parcels
from pacc_runtime.drivers.temporal.turns import Turns
from pacc_runtime.drivers.temporal.workflow import RunWorkflow
from pacc_runtime.errors import PaccError
from pacc_runtime.values import Json

# How long a run waits for the worker that has it in memory, before any other may take it.
_STICKINESS = timedelta(seconds=3)


async def serve(
    client: Client,
    task_queue: str,
    host: Host,
    parcels: Parcels,
    *,
    max_in_flight: int,
    grace: float,
    on_ready: Callable[[], object],
) -> None:
    """Work until cancelled. Calls in flight then get `grace` seconds to finish."""
    calls = Calls(host, parcels)
    worker = Worker(
        client,
        task_queue=task_queue,
        workflows=[RunWorkflow],
        activities=_activities(calls, Turns(host.machine, parcels)),
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_activities=max_in_flight,
        max_heartbeat_throttle_interval=timedelta(seconds=SECONDS_BETWEEN_HEARTBEATS),
        sticky_queue_schedule_to_start_timeout=_STICKINESS,
        graceful_shutdown_timeout=timedelta(seconds=grace),
    )
    beating, working = asyncio.create_task(calls.keep_beating()), asyncio.create_task(worker.run())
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


def _activities(calls: Calls, turns: Turns) -> list[Callable[[Json], Awaitable[Json]]]:
    @activity.defn(name=messages.CHECK)
    async def check(needs: Json) -> Json:
        calls.check(needs)

    @activity.defn(name=messages.TURN)
    async def turn(request: Json) -> Json:
        return await _in_thread(turns.take, request)

    @activity.defn(name=messages.SEAL)
    async def seal(entries: Json) -> Json:
        return await _in_thread(turns.seal, entries)

    @activity.defn(name=messages.CALL)
    async def call(request: Json) -> Json:
        return await calls.perform(request)

    return [check, turn, seal, call]


async def _in_thread(function: Callable[[Any], Json], argument: Json) -> Json:
    """The event loop has heartbeats to send meanwhile."""
    try:
        return await asyncio.to_thread(function, argument)
    except PaccError as error:
        raise ApplicationError(str(error), type=type(error).__name__) from None
