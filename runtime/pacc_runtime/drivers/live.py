"""The live driver, on anyio.

Workers take turns at everything: they feed the machine, start calls and commit the journal. A task costs more than
a step does, so a worker goes straight on to its next call, and starts another worker only when it leaves work behind.

A run proceeds in stretches. One ends when no work is left, or when it is cancelled by the run's timeout or by the
end of a grace period. Between two stretches, whatever the machine still waits for is dispatched afresh.
"""

import contextlib
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
import anyio.abc
import anyio.lowlevel
import attrs

from pacc_runtime.drivers.performer import Performer
from pacc_runtime.drivers.policy import DEFAULT_MAX_IN_FLIGHT, Admission, Approver, CallCommand, RunClock
from pacc_runtime.drivers.questions import Questions
from pacc_runtime.drivers.reporter import Reporter
from pacc_runtime.drivers.write_ahead import WriteAhead, is_write
from pacc_runtime.errors import JournalError
from pacc_runtime.events import Observer
from pacc_runtime.journal.entries import Entry, History
from pacc_runtime.journal.journal import RunLog
from pacc_runtime.machine.commands import AskPerson, CallTool, CheckGuardrail, Command, Outcome
from pacc_runtime.machine.machine import Machine
from pacc_runtime.result import Result

# Calls that never wait would otherwise keep signals and other tasks from being served.
_CALLS_PER_CHECKPOINT = 64
_SECONDS_PER_CHECKPOINT = 0.001
# Of computing after the time limit, in which a run fails its steps and reaches `on_failure`.
_SECONDS_TO_WIND_UP = 2.0
# For decisions from other processes, while a question is open.
_SECONDS_PER_POLL = 0.2
_CRASHED = Outcome("unknown", message="The run was interrupted while this call was in flight.")

_C = TypeVar("_C")


@attrs.frozen(kw_only=True)
class LiveOptions:
    timeout: float | None = None
    max_in_flight: int = DEFAULT_MAX_IN_FLIGHT
    # Seconds that calls in flight get to finish, once the run is stopped.
    grace: float = 10.0
    approver: Approver | None = None
    observer: Observer | None = None
    # Nothing else runs on the event loop, so a commit may block it.
    owns_loop: bool = False


class LiveDriver:
    _workers: anyio.abc.TaskGroup
    _admission: Admission

    def __init__(
        self,
        machine: Machine,
        performer: Performer,
        options: LiveOptions,
        log: RunLog | None,
        history: History | None,
    ) -> None:
        self._machine = machine
        self._performer = performer
        self._options = options
        self._reporter = Reporter(options.observer, machine) if options.observer else None
        self._ahead = WriteAhead(log)
        self._clock = RunClock(options.timeout, history.seconds_running() if history else 0.0)
        self._questions = Questions(options.approver, performer, self._clock, log, history, self._reporter)
        self._inbox: deque[tuple[Command, Outcome, float | None]] = deque()
        self._in_flight: dict[str, CallCommand] = {}
        # Calls that started, and whose outcome was never seen.
        self._abandoned = history.unfinished_writes() if history else set()
        # Of back-offs and questions. They have nothing in flight, so they get no grace.
        self._idle_scopes: set[anyio.CancelScope] = set()
        self._timed_out: Outcome | None = None
        self._seconds_to_wind_up = _SECONDS_TO_WIND_UP
        self._stopping = self._has_spare = self._in_stretch = False
        self._stopped = anyio.Event()
        self._error: BaseException | None = None

    async def run(self) -> Result:
        """Drive the machine until it finishes, waits for people, or is stopped."""
        try:
            async with anyio.create_task_group() as watchers:
                watchers.start_soon(self._watch_grace)
                if self._options.timeout is not None:
                    watchers.start_soon(self._watch_time)
                if self._ahead.log is not None:
                    watchers.start_soon(self._watch_decisions)
                while not (self._stopping or self._machine.finished) and await self._stretch():
                    pass
                watchers.cancel_scope.cancel()
        finally:
            result = self._close()
        if self._error is not None:
            raise self._error
        return result

    def stop(self) -> None:
        """Start no more calls, and give those in flight a grace period. Asked again, it ends that period.

        It may be called from a callback of the event loop, where there is no task and so no anyio clock.
        """
        if self._stopping:
            self._cut_short()
        self._stopping = True
        self._stopped.set()
        self._ahead.withdraw()
        self._end_idling()

    def _cut_short(self) -> None:
        if self._in_stretch:
            self._workers.cancel_scope.cancel()

    async def _stretch(self) -> bool:
        """Returns whether another one is needed."""
        self._admission, self._has_spare = Admission(self._options.max_in_flight), False
        self._check_time()
        answered, timed_out = {command.id for command, _, _ in self._inbox}, self._timed_out
        try:
            async with anyio.create_task_group() as self._workers:
                self._in_stretch = True
                for command in self._machine.pending():
                    if command.id not in answered:
                        self._dispatch(command)
                # Never in the caller's own task, which asyncio can cancel through any shield.
                self._workers.start_soon(self._work)
        finally:
            self._in_stretch = False
        self._ahead.withdraw()
        self._abandoned.update(self._in_flight)
        self._in_flight.clear()
        if self._machine.finished or self._stopping:
            return False
        await self._collect_decisions()
        return bool(self._inbox) or self._timed_out is not timed_out

    async def _work(self) -> None:
        ahead, calls, scope = self._ahead, 0, self._workers.cancel_scope
        # anyio's own functions look for the backend at each call, which costs a tenth of a step.
        backend = anyio.lowlevel.current_token().backend_class
        while True:
            self._feed()
            if ahead.ready:
                # A write that began only to be cancelled would have an unknown outcome.
                if scope.cancel_called or is_write(ahead.ready[0]):
                    await backend.checkpoint_if_cancelled()
                work = ahead.ready.popleft()
                if not self._has_spare and (ahead.ready or ahead.owes_commit or self._machine.busy):
                    self._has_spare = True
                    self._workers.start_soon(self._work_as_spare)
                seconds = await self._perform(work)
                calls += 1
                if seconds > _SECONDS_PER_CHECKPOINT or not calls % _CALLS_PER_CHECKPOINT:
                    await backend.checkpoint()
            elif ahead.owes_commit and self._error is None:
                try:
                    await ahead.commit(may_block=self._options.owns_loop and not self._in_flight)
                except JournalError as error:
                    self._abort(error)
                await backend.checkpoint()
            elif self._machine.busy and not self._stopping:
                await backend.checkpoint()
            else:
                return

    async def _work_as_spare(self) -> None:
        self._has_spare = False
        await self._work()

    def _feed(self) -> None:
        """Give the machine what has arrived, in the order in which the journal gets it."""
        machine = self._machine
        if self._options.timeout is not None:
            self._check_time()
        if machine.busy:
            self._advance()
        while self._inbox and not machine.busy:
            answered, outcome, started = self._inbox.popleft()
            self._ahead.record(answered, outcome, started)
            for command in machine.deliver(answered.id, outcome):
                self._dispatch(command)
        if self._reporter is not None:
            self._reporter.pass_on_machine_events()
        while not self._stopping and (work := self._admission.take()) is not None:
            self._ahead.add(work)
        self._ahead.release()
        if machine.finished:
            self._end_idling()

    def _advance(self) -> None:
        began = time.monotonic()
        for command in self._machine.advance():
            self._dispatch(command)
        if self._timed_out is not None:
            self._seconds_to_wind_up -= time.monotonic() - began
            if self._seconds_to_wind_up < 0 and self._machine.busy:
                self._expire(self._timed_out.message)

    def _dispatch(self, command: Command) -> None:
        if isinstance(command, AskPerson):
            if decision := self._questions.register(command):
                self._inbox.append((command, decision, None))
            elif self._questions.suits_approver(command):
                self._workers.start_soon(self._idle, self._ask, command)
        elif command.id in self._abandoned and isinstance(command, CallTool) and not command.tool.repeatable:
            self._inbox.append((command, _CRASHED, None))
        elif self._timed_out is not None and not _is_cleanup(command):
            self._inbox.append((command, self._timed_out, None))
        elif isinstance(command, CallTool) and command.delay:
            self._workers.start_soon(self._idle, self._back_off, command)
        else:
            self._admission.add(command)

    async def _perform(self, work: CallCommand) -> float:
        """Returns the seconds that it took."""
        self._in_flight[work.id] = work
        if self._reporter is not None:
            self._reporter.call_started(work)
        started = time.time()
        try:
            outcome = await self._performer.perform(work)
        except KeyboardInterrupt as interrupt:
            self._abort(interrupt)
            self.stop()
            return 0.0
        seconds = time.time() - started
        del self._in_flight[work.id]
        if self._reporter is not None:
            self._reporter.call_ended(work, outcome, seconds)
        self._admission.release(work)
        self._inbox.append((work, outcome, started))
        return seconds

    async def _idle(self, wait: Callable[[_C], Awaitable[None]], command: _C) -> None:
        with anyio.CancelScope() as scope:
            self._idle_scopes.add(scope)
            try:
                if not self._stopping:
                    await wait(command)
            finally:
                self._idle_scopes.discard(scope)
        await self._work()

    def _end_idling(self) -> None:
        for scope in self._idle_scopes:
            scope.cancel()

    async def _back_off(self, command: CallTool) -> None:
        await anyio.sleep(command.delay)
        self._admission.add(command)

    async def _ask(self, question: AskPerson) -> None:
        try:
            if decision := await self._questions.ask_approver(question):
                self._inbox.append((question, decision, None))
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            self._abort(error)

    async def _watch_decisions(self) -> None:
        while True:
            await anyio.sleep(_SECONDS_PER_POLL)
            await self._collect_decisions()
            if self._inbox and self._in_stretch:
                # If the last worker has just left, the next stretch finds the answers.
                with contextlib.suppress(RuntimeError):
                    self._workers.start_soon(self._work)

    async def _collect_decisions(self) -> None:
        try:
            for question, decision in await self._questions.answers_from_elsewhere():
                self._inbox.append((question, decision, None))
        except JournalError as error:
            self._abort(error)

    async def _watch_grace(self) -> None:
        await self._stopped.wait()
        await anyio.sleep(self._options.grace)
        self._cut_short()

    async def _watch_time(self) -> None:
        await self._clock.run_out()
        self._check_time()

    def _check_time(self) -> None:
        if self._timed_out is None and self._clock.left() <= 0:
            message = f"The run's time limit of {self._options.timeout:g} seconds is spent."
            self._timed_out = Outcome("spent", message=message)
            if not any(map(_is_cleanup, self._in_flight.values())):
                self._cut_short()

    def _expire(self, message: str) -> None:
        if (log := self._ahead.log) is not None:
            log.append(Entry("expired", time.time(), value=self._machine.advances, message=message))
        self._machine.expire(message)
        if not self._stopping:
            self.stop()

    def _abort(self, error: BaseException) -> None:
        self._error = self._error or error
        if not self._stopping:
            self.stop()

    def _close(self) -> Result:
        self._ahead.withdraw()
        # Results that arrived while the machine was busy. A replay drains it before each, as the driver would have.
        while self._inbox:
            self._ahead.record(*self._inbox.popleft())
        result = self._machine.result()
        if (log := self._ahead.log) is not None:
            now = time.time()
            log.append(Entry("closed", now, value=result.status, started=now - self._clock.used()))
            try:
                log.commit()
            except JournalError as error:
                self._error = self._error or error
        stopped_at_a_question = self._stopping and result.status == "waiting"
        return attrs.evolve(result, status="cancelled") if stopped_at_a_question else result


def _is_cleanup(work: CallCommand) -> bool:
    return isinstance(work, CallTool | CheckGuardrail) and work.cleanup
