"""The workflow. It logs outcomes, asks for a turn, and starts what the turn says.

This is workflow code: it must be deterministic, and may not use anyio. Runs outlive workers, so a change to the
activities or timers that it starts needs `workflow.patched`.
"""

import asyncio
from datetime import timedelta

from temporalio import exceptions, workflow
from temporalio.exceptions import ActivityError, ApplicationError

from pacc_runtime.drivers.temporal import messages
from pacc_runtime.drivers.temporal.clock import MOMENT, Clock, wait_until
from pacc_runtime.drivers.temporal.flights import NO_TIME_LIMIT, ONE_ATTEMPT, Flights, reason_of
from pacc_runtime.drivers.temporal.log import Log
from pacc_runtime.drivers.temporal.messages import (
    Call,
    Carried,
    Ending,
    Logged,
    Past,
    Start,
    Turn,
    TurnRequest,
)
from pacc_runtime.values import Json

# Temporal ends a workflow at 51,200 events or 50 MiB, and refuses an input of 2 MiB.
_MAX_EVENTS, _MAX_HISTORY_BYTES, _MAX_CARRIED_BYTES = 40_000, 32 << 20, 1700 << 10
_EVENTS_BETWEEN_RENEWALS = 4_000
_WAIT_FOR_WORKER = timedelta(seconds=3)
_SECONDS_AFTER_TROUBLE = 5.0
_SECONDS_TO_WIND_UP = 2.0
_OUTGROWN = (
    "The run's results have outgrown what Temporal can hold without a shared store. "
    "Give the client and every worker the same `--temporal-store`."
)

_LocalFailure = (ActivityError, ApplicationError)


@workflow.defn(name=messages.WORKFLOW, sandboxed=False)
class RunWorkflow:
    # Arguments are hinted as Json, since Temporal would convert them field by field to any finer type.
    @workflow.init
    def __init__(self, start: Json) -> None:
        self._run: messages.Run = start["run"]
        self._is_new = "carried" not in start
        carried: Carried = start.get("carried") or Carried(
            segments=[], entries=[], seconds_used=0, ticket=None
        )
        self._log = Log(carried["segments"], carried["entries"])
        self._flights = Flights(self._run, self._log.entries.append)
        self._ticket = carried["ticket"]
        # How many of the log's entries the ticket's machine has been given.
        self._fed = 0
        self._back_offs: dict[str, asyncio.Task[None]] = {}
        self._due: list[str] = []
        self._clock = Clock(self._run["timeout"], carried["seconds_used"])
        self._is_cancelled = False
        self._trouble: str | None = None
        self._renewable_from = 0

    @workflow.run
    async def run(self, start: Json) -> Json:
        # A task of its own, so that a cancellation cannot land in the middle of a turn.
        driving = asyncio.create_task(self._drive())
        try:
            ending = await asyncio.shield(driving)
        except asyncio.CancelledError:
            self._is_cancelled = True
            ending = await driving
        if ending is None and not self._is_cancelled:
            workflow.continue_as_new(Start(run=self._run, carried=self._carried()))
        if ending is None or ending["status"] == "cancelled":
            raise asyncio.CancelledError
        if ending["status"] != "completed":
            message = ending["fault"][1] if ending["fault"] else "The run failed. `pacc show` says why."
            raise ApplicationError(message, ending, type=ending["status"], non_retryable=True)
        return ending

    @workflow.signal(name=messages.DECIDE)
    def decide(self, call: str, outcome: str) -> None:
        self._log.entries.append(Logged(call, outcome, round(workflow.time(), 3), is_decision=True))

    @workflow.query(name=messages.READ_LOG)
    def read_log(self, since: int) -> Json:
        return self._log.page(since, self._trouble)

    async def _drive(self) -> Ending | None:
        """None to continue as new."""
        if self._is_new and (refusal := await self._check_workers()):
            return Ending(status="rejected", fault=("usage", refusal), log=None)
        self._clock.start()
        while not self._is_cancelled:
            if self._has_outgrown_history():
                return await self._abort("failed", ("limit", _OUTGROWN))
            # Activities do not outlive their execution, so a renewal starts none, and waits for the others.
            is_renewing, was_idle, spent = self._should_renew(), not self._flights.calls, self._clock.spent
            try:
                turn = await self._take_turn(may_start=not is_renewing)
                if ending := await self._ending_after(turn, spent):
                    return ending
                self._follow(turn)
                if not (is_renewing and was_idle and not self._back_offs):
                    await self._wait_for_news(turn, spent)
                elif await self._seal():
                    return None
            except _LocalFailure as error:
                if self._is_new:
                    return Ending(status="rejected", fault=("usage", reason_of(error)), log=None)
                # Calls have been made, so the run is kept until the worker or the store is mended.
                self._trouble = reason_of(error)
                await wait_until(lambda: self._is_cancelled, _SECONDS_AFTER_TROUBLE)
        return await self._abort("cancelled", None)

    async def _check_workers(self) -> str | None:
        """Why the run cannot begin, if a worker of one of its task queues lacks something."""
        needs, routes = self._run["needs"], self._run["routes"]
        for queue in (None, *sorted(set(routes.values()))):
            tools = {name: mark for name, mark in needs["tools"].items() if routes.get(name) == queue}
            try:
                if queue is None:
                    await _local(messages.CHECK, needs | {"tools": tools})
                    continue
                await workflow.execute_activity(
                    messages.CHECK,
                    needs | {"tools": tools, "models": []},
                    task_queue=queue,
                    schedule_to_close_timeout=_WAIT_FOR_WORKER,
                )
            except _LocalFailure as error:
                # Workers that are too busy to be asked still check each call.
                if not isinstance(error.cause, exceptions.TimeoutError):
                    return reason_of(error)
        return None

    async def _take_turn(self, *, may_start: bool) -> Turn:
        entries = self._log.entries
        turn: Turn | None = None
        while turn is None:
            request = TurnRequest(
                run_id=self._run["id"],
                ticket=self._ticket,
                entries=entries[self._fed if self._ticket else 0 :],
                due=self._due,
                may_start=may_start,
                spent=self._clock.spent,
            )
            if self._ticket is None:
                request["past"] = Past(
                    header=self._run["header"],
                    segments=self._log.segments,
                    in_flight=list(self._flights.calls),
                    max_in_flight=self._run["max_in_flight"],
                )
            self._ticket, self._fed, self._due = None, len(entries), []
            turn = await _local(messages.TURN, request)
        self._is_new, self._ticket, self._trouble = False, turn["ticket"], None
        return turn

    async def _ending_after(self, turn: Turn, spent: str | None) -> Ending | None:
        state = turn["state"]
        if state == "completed" or state == "failed":
            return Ending(status=state, fault=None, log=self._log.page(0))
        if self._is_cancelled:
            return await self._abort("cancelled", None)
        if state == "computing" and spent and self._clock.seconds_left() < -_SECONDS_TO_WIND_UP:
            # A plan that computes without making a call has nothing else for the time limit to fail.
            ending = await self._abort("failed", None)
            ending["expiry"] = turn["advances"], spent
            return ending
        return None

    def _follow(self, turn: Turn) -> None:
        for call in turn["calls"]:
            self._flights.start(Call._make(call))
        for call_id, seconds in turn["back_offs"].items():
            if call_id not in self._back_offs:
                self._back_offs[call_id] = asyncio.create_task(self._back_off(call_id, seconds))
        now = round(workflow.time(), 3)
        self._log.entries += (Logged(call_id, outcome, now) for call_id, outcome in turn["outcomes"].items())
        if (spent := self._clock.spent) is not None:
            self._flights.give_up(spent, even_cleanup=False)

    async def _wait_for_news(self, turn: Turn, spent: str | None) -> None:
        entries, clock = self._log.entries, self._clock
        known = len(entries) if turn["outcomes"] else self._fed
        clock.set_running(turn["state"] != "waiting")
        await wait_until(
            lambda: len(entries) > known or bool(self._due) or clock.spent != spent or self._is_cancelled,
            MOMENT if turn["state"] in ("more", "computing") else None,
        )
        clock.set_running(True)

    async def _back_off(self, call_id: str, seconds: float) -> None:
        await workflow.sleep(seconds)
        del self._back_offs[call_id]
        self._due.append(call_id)

    async def _abort(self, status: Json, fault: tuple[str, str] | None) -> Ending:
        calls = self._flights.calls
        await wait_until(lambda: not calls, self._run["grace"] or MOMENT)
        self._flights.give_up("The run was cancelled.", even_cleanup=True)
        await wait_until(lambda: not calls, None)
        return Ending(status=status, fault=fault, log=self._log.page(0))

    # The size of the history.

    def _should_renew(self) -> bool:
        info = workflow.info()
        return (
            info.is_continue_as_new_suggested() and info.get_current_history_length() >= self._renewable_from
        )

    def _has_outgrown_history(self) -> bool:
        info = workflow.info()
        is_full = (
            info.get_current_history_length() > _MAX_EVENTS
            or info.get_current_history_size() > _MAX_HISTORY_BYTES
        )
        return is_full and self._renewable_from > 0

    async def _seal(self) -> bool:
        """Returns whether the log can be carried to a new execution. If not, the run goes on in this one."""
        entries = self._log.entries[: self._fed]
        parcel = await _local(messages.SEAL, entries)
        unsealed = sum(len(entry.outcome) + len(entry.call) for entry in self._log.entries[self._fed :])
        carried = len(self._run["header"]) + self._log.sealed_size() + unsealed
        if parcel is None or carried + len(parcel) > _MAX_CARRIED_BYTES:
            self._renewable_from = workflow.info().get_current_history_length() + _EVENTS_BETWEEN_RENEWALS
            return False
        self._log.seal(len(entries), parcel)
        return True

    def _carried(self) -> Carried:
        return Carried(
            segments=self._log.segments,
            entries=self._log.entries,
            seconds_used=self._clock.seconds_used(),
            # A machine that has not heard of the end of a back-off would wait for it for ever.
            ticket=None if self._due else self._ticket,
        )


async def _local(name: str, argument: Json) -> Json:
    return await workflow.execute_local_activity(
        name, argument, start_to_close_timeout=NO_TIME_LIMIT, retry_policy=ONE_ATTEMPT
    )
