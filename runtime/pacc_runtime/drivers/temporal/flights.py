"""The workflow's calls in flight. This is workflow code: it must be deterministic, and may not use anyio.

Temporal itself never retries a call. One whose worker was lost starts again only if it is repeatable.
"""

import asyncio
from collections.abc import Callable
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError, TimeoutError

from pacc_runtime.drivers.temporal.messages import CALL, UNFIT, Call, Logged, Parcel, Run
from pacc_runtime.drivers.temporal.parcels import without_value

ONE_ATTEMPT = RetryPolicy(maximum_attempts=1)
# Temporal insists on a limit. A tool's own is kept by the worker.
NO_TIME_LIMIT = timedelta(days=3650)

_HEARTBEAT_TIMEOUT = timedelta(seconds=8)
# The server takes one workflow's heartbeats and results one at a time, so each waits behind the others.
_PATIENCE_PER_CALL = timedelta(seconds=0.1)
# A call that kills its worker would otherwise go on to kill them all, for ever.
_MAX_WORKERS_TRIED = 4
_SECONDS_BEFORE_ANOTHER_WORKER = 1.0


class Flights:
    def __init__(self, run: Run, on_outcome: Callable[[Logged], None]) -> None:
        self.calls: dict[str, tuple[Call, asyncio.Task[None]]] = {}
        self._run = run
        self._on_outcome = on_outcome
        # Why calls were given up.
        self._reason = ""
        self._given_up: set[str] = set()

    def start(self, call: Call) -> None:
        self.calls[call.id] = call, asyncio.create_task(self._fly(call))

    def give_up(self, reason: str, *, even_cleanup: bool) -> None:
        """Each still gets an outcome, which for a write tells whether it may have happened."""
        self._reason = reason
        for call, task in self.calls.values():
            if (even_cleanup or not call.cleanup) and call.id not in self._given_up:
                self._given_up.add(call.id)
                # Later, since a task that is cancelled before its first step never runs.
                asyncio.get_running_loop().call_soon(task.cancel)

    async def _fly(self, call: Call) -> None:
        try:
            outcome, started = await self._outcome(call)
        except asyncio.CancelledError:
            if call.id not in self._given_up:
                raise
            outcome, started = without_value("spent", self._reason), None
        del self.calls[call.id]
        self._on_outcome(Logged(call.id, outcome, round(workflow.time(), 3), started))

    async def _outcome(self, call: Call) -> tuple[Parcel, float | None]:
        tried = 0
        while True:
            try:
                outcome, started = await self._activity(call)
                return outcome, started
            except ActivityError as error:
                tried += 1
                if (verdict := self._verdict(call, error, may_retry=tried < _MAX_WORKERS_TRIED)) is not None:
                    return verdict, None
            await workflow.sleep(_SECONDS_BEFORE_ANOTHER_WORKER)

    def _verdict(self, call: Call, error: ActivityError, *, may_retry: bool) -> Parcel | None:
        """The outcome of a call whose activity failed, or None to start it again."""
        cause = error.cause
        is_unfit = isinstance(cause, ApplicationError) and cause.type == UNFIT
        never_began = is_unfit or (isinstance(cause, CancelledError) and not error.started_event_id)
        is_safe = never_began or call.repeatable
        if call.id in self._given_up:
            return without_value("spent" if is_safe else "unknown", self._reason)
        if is_safe and may_retry:
            return None
        if isinstance(cause, TimeoutError):
            return without_value("unknown", "Its worker stopped answering while the call was in flight.")
        if is_unfit:
            return without_value("refused", reason_of(error))
        return without_value("unknown", "Its worker was stopped while the call was in flight.")

    def _activity(self, call: Call) -> workflow.ActivityHandle[tuple[Parcel, float]]:
        needs, cancellation = self._run["needs"], workflow.ActivityCancellationType
        tools = {} if call.tool is None else {call.tool: needs["tools"][call.tool]}
        return workflow.start_activity(
            CALL,
            {
                "id": call.id,
                "tool": call.tool,
                "command": call.command,
                "tools": tools,
                "context": needs["context"],
            },
            task_queue=None if call.tool is None else self._run["routes"].get(call.tool),
            start_to_close_timeout=NO_TIME_LIMIT,
            heartbeat_timeout=_HEARTBEAT_TIMEOUT + _PATIENCE_PER_CALL * (len(self.calls) - 1),
            retry_policy=ONE_ATTEMPT,
            cancellation_type=cancellation.TRY_CANCEL
            if call.repeatable
            else cancellation.WAIT_CANCELLATION_COMPLETED,
        )


def reason_of(error: ActivityError | ApplicationError) -> str:
    cause = error.cause if isinstance(error, ActivityError) else error
    return cause.message if isinstance(cause, ApplicationError) else str(cause)
