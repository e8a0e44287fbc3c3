"""The workflow of a run. It logs outcomes, asks for a turn, starts what the turn says, and waits for news.

A turn is one local activity, which gives the machine the log's new entries and returns the calls to start (see
`machines`). The workflow never runs the machine, and never decodes a value. The rules, with their reasons:

- This is workflow code: it must be deterministic, and may not use anyio. Runs outlive workers, so a change to the
  activities or timers that it starts, or to their order, needs `workflow.patched`. So does one to what it uses of
  `policy`.
- Temporal never retries a call, since it cannot know whether a write happened. A call whose worker was lost starts
  again only if it is repeatable or never began. Otherwise its outcome is unknown.
- A call that a worker turns away is held until one fits, however long that takes, so that a deploy fails no run.
- Every call that starts gets one outcome in the log, even if it is given up: that of a write says whether it may have
  happened.
- A decision is logged as it arrives. The machine's reader ignores one whose question is not open, so the first stands.
- An event is logged as it arrives too, but with the time at which it was sent. The workflow's own time is when a worker
  got round to it, by which an event could be late for no other reason than that the workers were away.
- One timer is kept, for the earliest deadline of the open waits. A turn says which those are, and answers them.
- A cancelled run lets its calls end. If a signal has asked for its undos, it logs that and takes turns again.
- The clock stands still while the run only waits, or while all its calls in flight are held.
- A write with a `rate` queues in an activity of its own, so that a worker's death leaves no waiting write in doubt.
- A history is limited, so a long run continues as new. It first lets its calls end, since activities do not outlive
  their execution, and seals its log into one encoded segment to carry over.
- A turn that fails rejects a new run. Later, calls have been made, so the run waits for a working worker or store.
"""

import asyncio
import contextlib
from collections.abc import Callable
from datetime import timedelta
from typing import Literal

from temporalio import exceptions, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError

from pacc_runtime.drivers.policy import RunClock, after_interruption, must_expire
from pacc_runtime.drivers.temporal import messages
from pacc_runtime.drivers.temporal.codec import MAX_ENCODED, without_value
from pacc_runtime.drivers.temporal.messages import (
    ASKED,
    CALL,
    EVENT,
    UNDOING,
    UNFIT,
    CallStart,
    Carried,
    Encoded,
    Listed,
    LogEntry,
    Page,
    Rebuild,
    Run,
    RunEnd,
    Segment,
    Start,
    Turn,
    TurnRequest,
    with_digest,
)
from pacc_runtime.values import Json

# Temporal ends a workflow at 51,200 events or 50 MiB, and refuses an input of 2 MiB.
_MAX_EVENTS, _MAX_HISTORY_BYTES, _MAX_CARRIED_BYTES = 40_000, 32 << 20, 1700 << 10
_EVENTS_BETWEEN_RENEWALS = 4_000
_WAIT_FOR_WORKER = timedelta(seconds=3)
_SECONDS_AFTER_FAILED_TURN = 5.0
_SECONDS_FOR_CANCEL_TO_FOLLOW = 2.0
_TOO_LARGE = (
    "The run's results have outgrown what Temporal can hold without a shared store. "
    "Give the client and every worker the same `--temporal-store`."
)

_LocalFailure = (ActivityError, ApplicationError)

# The shortest timer. Waiting for one ends the workflow task, which keeps its message of commands small.
_MOMENT = 0.001

# A page may pass this by one value.
_BYTES_PER_PAGE = MAX_ENCODED // 3
_BYTES_PER_ENTRY = 64

_ONE_ATTEMPT = RetryPolicy(maximum_attempts=1)
# Temporal insists on a limit. A tool's own is kept by the worker.
_NO_TIME_LIMIT = timedelta(days=3650)

_HEARTBEAT_TIMEOUT = timedelta(seconds=8)
# The server takes one workflow's heartbeats and results one at a time, so each waits behind the others.
_HEARTBEAT_SLACK_PER_CALL = timedelta(seconds=0.1)
# A call that kills its worker would otherwise go on to kill them all, for ever.
_MAX_WORKERS_TRIED = 4
_SECONDS_BEFORE_ANOTHER_WORKER = 1.0
# The server's own retries add nothing to the history, so a call can be held for days.
_UNTIL_A_WORKER_FITS = RetryPolicy(maximum_interval=timedelta(seconds=10))
_TIME_TO_JUDGE_FIT = timedelta(minutes=2)


@workflow.defn(name=messages.WORKFLOWS[1], sandboxed=False)
class RunWorkflow:
    # Arguments are hinted as Json, since Temporal would convert them field by field to any finer type.
    @workflow.init
    def __init__(self, start: Json) -> None:
        self._run: Run = start["run"]
        self._is_new = "carried" not in start
        carried: Carried = start.get("carried") or Carried(
            segments=[], entries=[], seconds_used=0, ticket=None
        )
        self._log = _Log(carried["segments"], carried["entries"], carried.get("advances", 0))
        self._in_flight = _CallsInFlight(self._run, self._log.entries.append)
        self._cache_key = carried["ticket"]
        # How many of the log's entries the cached machine has been given.
        self._fed = 0
        self._back_offs: dict[str, asyncio.Task[None]] = {}
        # Calls whose back-off has ended since the last turn.
        self._due: list[str] = []
        self._clock = RunClock(self._run["timeout"], carried["seconds_used"])
        self._undo = carried.get("undo")
        # Whether Temporal has asked this execution to end, without which it cannot close as cancelled.
        self._is_cancelled = False
        self._alarm = _Alarm()
        self._trouble: str | None = None
        # The length of history before which no attempt is made to continue as new, after one that failed.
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
        if ending is None and (self._undo or not self._is_cancelled):
            workflow.continue_as_new(Start(run=self._run, carried=self._carried()))
        if ending is None or ending["status"] == "cancelled":
            if self._is_cancelled:
                raise asyncio.CancelledError
            # A client cancels right after it asks for the undos, but an earlier execution may have got that.
            self._list_as(Listed(status="cancelled", wakes_at=None))
            await workflow.sleep(_SECONDS_FOR_CANCEL_TO_FOLLOW)
            raise ApplicationError("The run was cancelled.", ending, type="cancelled", non_retryable=True)
        if ending["status"] != "completed":
            message = ending["fault"][1] if ending["fault"] else "The run failed. `pacc show` says why."
            raise ApplicationError(message, ending, type=ending["status"], non_retryable=True)
        return ending

    @workflow.signal(name=messages.DECIDE)
    def decide(self, call: str, outcome: str) -> None:
        self._log.entries.append(LogEntry(call, outcome, round(workflow.time(), 3), is_decision=True))

    @workflow.signal(name=messages.SEND_EVENT)
    def send_event(self, event: str, sent: float) -> None:
        self._log.entries.append(LogEntry(EVENT, event, min(workflow.time(), sent), is_decision=True))

    @workflow.signal(name=messages.UNDO)
    def undo(self) -> None:
        self._undo = self._undo or "asked"

    @workflow.query(name=messages.READ_LOG)
    def read_log(self, since: int) -> Json:
        return self._log.page(since, self._trouble or next(iter(self._in_flight.held.values()), None))

    @property
    def _must_stop(self) -> bool:
        return self._undo == "asked" or (self._is_cancelled and self._undo is None)

    def _list_as(self, listed: Listed) -> None:
        """The first release kept no such memo, and its histories have to replay."""

    async def _drive(self) -> RunEnd | None:
        """None to continue as new."""
        if self._is_new and (refusal := await self._check_workers()):
            return RunEnd(status="rejected", fault=("usage", refusal), log=None)
        self._clock.set_running(True, workflow.time())
        if self._run["timeout"] is not None:
            self._clock.check(workflow.time())
            self._time_keeper = asyncio.create_task(self._keep_time())
        while True:
            if self._must_stop:
                ending = await self._abort("cancelled", None)
                if self._undo is None:
                    return ending
                self._begin_undoing()
            if self._has_outgrown_history():
                return await self._abort("failed", ("limit", _TOO_LARGE))
            is_renewing, was_idle, spent = self._should_renew(), not self._in_flight.calls, self._clock.spent
            try:
                turn = await self._take_turn(may_start=not is_renewing)
                if ended := await self._ending_after(turn, spent):
                    return ended
                if self._must_stop:
                    continue
                self._follow(turn)
                if not (is_renewing and was_idle and not self._back_offs):
                    await self._wait_for_news(turn, spent)
                elif await self._seal():
                    return None
            except _LocalFailure as error:
                if self._is_new:
                    return RunEnd(status="rejected", fault=("usage", _reason_of(error)), log=None)
                self._trouble = _reason_of(error)
                await _wait_until(lambda: self._must_stop, _SECONDS_AFTER_FAILED_TURN)

    def _begin_undoing(self) -> None:
        self._undo = "begun"
        self._log.entries.append(LogEntry(UNDOING, "", round(workflow.time(), 3)))
        for back_off in self._back_offs.values():
            back_off.cancel()
        self._back_offs.clear()
        # The cached machine may count on calls that were never started.
        self._cache_key, self._due = None, []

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
                    return _reason_of(error)
        return None

    async def _take_turn(self, *, may_start: bool) -> Turn:
        entries = self._log.entries
        turn: Turn | None = None
        while turn is None:
            request = TurnRequest(
                run_id=self._run["id"],
                ticket=self._cache_key,
                entries=entries[self._fed if self._cache_key else 0 :],
                due=self._due,
                may_start=may_start,
                spent=self._clock.spent,
                now=workflow.time(),
            )
            if self._cache_key is None:
                request["past"] = Rebuild(
                    header=self._run["header"],
                    segments=self._log.segments,
                    in_flight=list(self._in_flight.calls),
                    digests=dict(self._in_flight.digests),
                    max_in_flight=self._run["max_in_flight"],
                    advances=self._log.advances,
                )
            self._cache_key, self._fed, self._due = None, len(entries), []
            self._alarm.has_rung = False
            turn = await _local(messages.TURN, request)
        self._is_new, self._cache_key, self._trouble = False, turn["ticket"], None
        entries += (LogEntry("", note, round(workflow.time(), 3)) for note in turn.get("notes", ()))
        self._log.advances = max(self._log.advances, turn.get("advances", 0))
        return turn

    async def _ending_after(self, turn: Turn, spent: str | None) -> RunEnd | None:
        state = turn["state"]
        if self._undo == "asked":
            return None
        if state == "completed" or state == "failed" or state == "cancelled":
            return RunEnd(status=state, fault=None, log=self._log.page(0))
        if self._must_stop or self._undo:
            return None
        if state == "computing" and spent and must_expire(-self._clock.seconds_left(workflow.time())):
            ending = await self._abort("failed", None)
            ending["expiry"] = turn["advances"], spent
            return ending
        return None

    def _follow(self, turn: Turn) -> None:
        self._in_flight.digests |= turn.get("digests", {})
        for call in map(CallStart._make, turn["calls"]):
            self._in_flight.start(call, turn.get("rates", {}).get(call.id))
        for call_id, seconds in turn["back_offs"].items():
            if call_id not in self._back_offs:
                self._back_offs[call_id] = asyncio.create_task(self._back_off(call_id, seconds))
        now = round(workflow.time(), 3)
        self._log.entries += (
            LogEntry(call_id, outcome, now) for call_id, outcome in turn["outcomes"].items()
        )
        self._log.entries += (LogEntry(ASKED, call_id, now) for call_id in turn.get("asked", ()))
        if turn["state"] == "waiting" or turn["state"] == "running":
            self._alarm.set(wakes_at := turn.get("wakes_at"))
            self._list_as(Listed(status=turn["state"], wakes_at=wakes_at))
        if (spent := self._clock.spent) is not None:
            self._in_flight.give_up(spent, even_cleanup=False)

    async def _wait_for_news(self, turn: Turn, spent: str | None) -> None:
        entries, clock = self._log.entries, self._clock
        known = len(entries) if turn["outcomes"] or "asked" in turn else self._fed
        is_held = self._in_flight.are_all_held
        clock.set_running(turn["state"] != "waiting" and not is_held, workflow.time())
        await _wait_until(
            lambda: (
                len(entries) > known
                or bool(self._due)
                or clock.spent != spent
                or self._must_stop
                or self._alarm.has_rung
                or self._in_flight.are_all_held != is_held
            ),
            _MOMENT if turn["state"] in ("more", "computing") else None,
        )
        clock.set_running(True, workflow.time())

    async def _keep_time(self) -> None:
        clock = self._clock
        while clock.spent is None:
            await _wait_until(lambda: not clock.is_running, max(clock.seconds_left(workflow.time()), _MOMENT))
            await _wait_until(lambda: clock.is_running, None)
            clock.check(workflow.time())

    async def _back_off(self, call_id: str, seconds: float) -> None:
        await workflow.sleep(seconds)
        del self._back_offs[call_id]
        self._due.append(call_id)

    async def _abort(self, status: Literal["failed", "cancelled"], fault: tuple[str, str] | None) -> RunEnd:
        calls = self._in_flight.calls
        await _wait_until(lambda: not calls, self._run["grace"] or _MOMENT)
        self._in_flight.give_up("The run was cancelled.", even_cleanup=True)
        await _wait_until(lambda: not calls, None)
        return RunEnd(status=status, fault=fault, log=self._log.page(0))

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
        encoded = await _local(messages.SEAL, entries)
        unsealed = sum(len(entry.outcome) + len(entry.call) for entry in self._log.entries[self._fed :])
        carried = len(self._run["header"]) + self._log.sealed_size() + unsealed
        if encoded is None or carried + len(encoded) > _MAX_CARRIED_BYTES:
            self._renewable_from = workflow.info().get_current_history_length() + _EVENTS_BETWEEN_RENEWALS
            return False
        self._log.seal(len(entries), encoded)
        return True

    def _carried(self) -> Carried:
        return Carried(
            segments=self._log.segments,
            entries=self._log.entries,
            advances=self._log.advances,
            seconds_used=self._clock.seconds_used(workflow.time()),
            # A machine that has not heard of the end of a back-off would wait for it for ever.
            ticket=None if self._due else self._cache_key,
            undo=self._undo,
        )


@workflow.defn(name=messages.WORKFLOWS[2], sandboxed=False)
class SecondFormatWorkflow(RunWorkflow):
    """The same under another type, which a worker that knows only the first format cannot take."""

    @workflow.run
    async def run(self, start: Json) -> Json:
        return await super().run(start)

    def _list_as(self, listed: Listed) -> None:
        if listed != workflow.memo_value("listed", {"status": "running", "wakes_at": None}):
            workflow.upsert_memo({"listed": listed})


WORKFLOWS = [RunWorkflow, SecondFormatWorkflow]


async def _local(name: str, argument: Json) -> Json:
    return await workflow.execute_local_activity(
        name, argument, start_to_close_timeout=_NO_TIME_LIMIT, retry_policy=_ONE_ATTEMPT
    )


async def _wait_until(condition: Callable[[], bool], seconds: float | None) -> None:
    if not condition():
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(condition, timeout=seconds)


class _Alarm:
    """A timer that stays as it is while it is set to the same time, since each change adds to the history."""

    def __init__(self) -> None:
        self.has_rung = False
        self._time: float | None = None
        self._timer: asyncio.Task[None] | None = None

    def set(self, time: float | None) -> None:
        if time != self._time:
            if self._timer is not None:
                self._timer.cancel()
            self._time, self._timer = time, None if time is None else asyncio.create_task(self._ring(time))

    async def _ring(self, time: float) -> None:
        await workflow.sleep(max(time - workflow.time(), 0) + _MOMENT)
        self.has_rung, self._time, self._timer = True, None, None


class _Log:
    """A sealed segment for each earlier execution of the workflow, then the entries of this one."""

    def __init__(self, segments: list[Segment], entries: list[LogEntry], advances: int = 0) -> None:
        # How far a worker's machine has got. An outcome is logged before any machine has had it, so it proves nothing.
        self.advances = advances
        self.segments = list(map(Segment._make, segments))
        self.entries = list(map(LogEntry._make, entries))

    def seal(self, length: int, encoded: Encoded) -> None:
        """Replace the first entries with one segment."""
        self.segments.append(Segment(length, encoded))
        del self.entries[:length]

    def sealed_size(self) -> int:
        return sum(len(segment.entries) + _BYTES_PER_ENTRY for segment in self.segments)

    def page(self, since: int, trouble: str | None = None) -> Page:
        """It begins at the entry `since`, or at the start of that entry's segment."""
        page = Page(first=0, segments=[], entries=[], more=True, trouble=trouble, advances=self.advances)
        position, room = 0, _BYTES_PER_PAGE
        for length, encoded in self.segments:
            position += length
            if position <= since:
                page["first"] = position
            elif room <= 0:
                return page
            else:
                page["segments"].append(encoded)
                room -= len(encoded)
        skipped = max(since - position, 0)
        page["first"] += skipped
        for entry in self.entries[skipped:]:
            if room <= 0:
                return page
            page["entries"].append(entry)
            room -= len(entry.call) + len(entry.outcome) + _BYTES_PER_ENTRY
        page["more"] = False
        return page


class _CallsInFlight:
    """Runs each call as an activity, and reports its outcome."""

    def __init__(self, run: Run, on_outcome: Callable[[LogEntry], None]) -> None:
        self.calls: dict[str, tuple[CallStart, asyncio.Task[None]]] = {}
        self.digests: dict[str, str] = {}
        self._run = run
        self._on_outcome = on_outcome
        # Why calls were given up.
        self._reason = ""
        self._given_up: set[str] = set()
        # The calls that wait for a worker that fits, each with the reason.
        self.held: dict[str, str] = {}
        # Repeatable calls that may have begun, and whose activity gave no outcome.
        self._interrupted: set[str] = set()

    @property
    def are_all_held(self) -> bool:
        return 0 < len(self.held) == len(self.calls)

    def start(self, call: CallStart, rate: tuple[int, float] | None) -> None:
        self.calls[call.id] = call, asyncio.create_task(self._run_call(call, rate))

    def give_up(self, reason: str, *, even_cleanup: bool) -> None:
        self._reason = reason
        for call, task in self.calls.values():
            if (even_cleanup or not call.cleanup) and call.id not in self._given_up:
                self._given_up.add(call.id)
                # Later, since a task that is cancelled before its first step never runs.
                asyncio.get_running_loop().call_soon(task.cancel)

    async def _run_call(self, call: CallStart, rate: tuple[int, float] | None) -> None:
        try:
            if rate is not None:
                await self._pace(call, rate)
            outcome, started = await self._outcome(call)
        except asyncio.CancelledError:
            if call.id not in self._given_up:
                raise
            outcome = without_value("spent", self._reason, interrupted=call.id in self._interrupted)
            started = None
        self._interrupted.discard(call.id)
        self._given_up.discard(call.id)
        del self.calls[call.id]
        outcome = with_digest(self.digests.pop(call.id, ""), outcome)
        self._on_outcome(LogEntry(call.id, outcome, round(workflow.time(), 3), started))

    async def _outcome(self, call: CallStart) -> tuple[Encoded, float | None]:
        tried = 0
        while True:
            try:
                outcome, started = await self._activity(call)
                return outcome, started
            except ActivityError as error:
                if _is_unfit(error) and call.id not in self._given_up and workflow.patched("hold-unfit"):
                    await self._hold(call, _reason_of(error))
                    continue
                tried += 1
                if (
                    failure := self._outcome_of_failure(call, error, may_retry=tried < _MAX_WORKERS_TRIED)
                ) is not None:
                    return failure, None
            await workflow.sleep(_SECONDS_BEFORE_ANOTHER_WORKER)

    async def _pace(self, call: CallStart, rate: tuple[int, float]) -> None:
        with contextlib.suppress(ActivityError):
            await workflow.execute_activity(
                messages.PACE,
                {"tool": call.tool, "rate": rate},
                task_queue=self._queue_of(call),
                start_to_close_timeout=_NO_TIME_LIMIT,
                heartbeat_timeout=self._heartbeat_timeout(),
                retry_policy=_UNTIL_A_WORKER_FITS,
            )
        if call.id in self._given_up:
            raise asyncio.CancelledError

    async def _hold(self, call: CallStart, reason: str) -> None:
        self.held[call.id] = reason
        try:
            await workflow.sleep(_SECONDS_BEFORE_ANOTHER_WORKER)
            await workflow.execute_activity(
                messages.AWAIT_FIT,
                self._request(call),
                task_queue=self._queue_of(call),
                start_to_close_timeout=_TIME_TO_JUDGE_FIT,
                retry_policy=_UNTIL_A_WORKER_FITS,
            )
        except ActivityError:
            if call.id in self._given_up:
                raise asyncio.CancelledError from None
        finally:
            del self.held[call.id]

    def _outcome_of_failure(
        self, call: CallStart, error: ActivityError, *, may_retry: bool
    ) -> Encoded | None:
        """The outcome of a call whose activity failed, or None to start it again."""
        cause = error.cause
        is_unfit = _is_unfit(error)
        never_began = is_unfit or (isinstance(cause, CancelledError) and not error.started_event_id)
        is_given_up = call.id in self._given_up
        fate = after_interruption(never_began or call.repeatable, given_up=is_given_up)
        # A repeatable call's cancellation is not waited for, so nothing says whether it had begun.
        if call.repeatable and not is_unfit:
            self._interrupted.add(call.id)
        interrupted = call.id in self._interrupted
        if is_given_up:
            return without_value(fate, self._reason, interrupted=interrupted)
        if fate == "again" and may_retry:
            return None
        if isinstance(cause, exceptions.TimeoutError):
            return without_value("unknown", "Its worker stopped answering while the call was in flight.")
        if is_unfit:
            return without_value("refused", _reason_of(error), interrupted=interrupted)
        return without_value("unknown", "Its worker was stopped while the call was in flight.")

    def _request(self, call: CallStart) -> Json:
        needs = self._run["needs"]
        return {
            "id": call.id,
            "tool": call.tool,
            "command": call.command,
            "tools": {} if call.tool is None else {call.tool: needs["tools"][call.tool]},
            "context": needs["context"],
        }

    def _queue_of(self, call: CallStart) -> str | None:
        return None if call.tool is None else self._run["routes"].get(call.tool)

    def _heartbeat_timeout(self) -> timedelta:
        return _HEARTBEAT_TIMEOUT + _HEARTBEAT_SLACK_PER_CALL * (len(self.calls) - 1)

    def _activity(self, call: CallStart) -> workflow.ActivityHandle[tuple[Encoded, float]]:
        cancellation = workflow.ActivityCancellationType
        return workflow.start_activity(
            CALL,
            self._request(call),
            task_queue=self._queue_of(call),
            start_to_close_timeout=_NO_TIME_LIMIT,
            heartbeat_timeout=self._heartbeat_timeout(),
            retry_policy=_ONE_ATTEMPT,
            cancellation_type=cancellation.TRY_CANCEL
            if call.repeatable
            else cancellation.WAIT_CANCELLATION_COMPLETED,
        )


def _is_unfit(error: ActivityError) -> bool:
    return isinstance(error.cause, ApplicationError) and error.cause.type == UNFIT


def _reason_of(error: ActivityError | ApplicationError) -> str:
    cause = error.cause if isinstance(error, ActivityError) else error
    # The SDK says only that it failed to decode the arguments, and `ExplainingConverter` says why.
    if cause and isinstance(cause.__cause__, ApplicationError) and cause.__cause__.type == "UsageError":
        cause = cause.__cause__
    return cause.message if isinstance(cause, ApplicationError) else str(cause)
