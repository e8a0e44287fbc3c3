"""The live driver, on anyio.

Workers take turns at everything: they feed the machine, start calls and commit the journal. A task costs more than
a step does, so a worker goes straight on to its next call, and starts another worker only when it leaves work behind.

A run proceeds in stretches. One ends when no work is left, or when it is cancelled by the run's timeout or by the
end of a grace period. Between two stretches, whatever the machine still waits for is dispatched afresh.
"""

import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
import anyio.abc
import anyio.lowlevel
import attrs

from pacc_runtime.drivers.admission import DEFAULT_MAX_IN_FLIGHT, Admission, Work
from pacc_runtime.drivers.performer import Performer
from pacc_runtime.drivers.questions import Approver, Questions
from pacc_runtime.drivers.reporting import Reporter
from pacc_runtime.drivers.write_ahead import WriteAhead
from pacc_runtime.errors import JournalError
from pacc_runtime.events import Observer
from pacc_runtime.journal.entries import Entry, History
from pacc_runtime.journal.run_log import RunLog
from pacc_runtime.machine.commands import AskPerson, CallTool, CheckGuardrail, Command, Outcome
from pacc_runtime.machine.machine import Machine
from pacc_runtime.result import Fault, Result

# Calls that never wait would otherwise keep signals and other tasks from being served.
_CALLS_PER_CHECKPOINT = 64
_SECONDS_TO_WIND_UP = 2.0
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
        self._questions = Questions(options.approver, performer, log, history, self._reporter)
        self._inbox: deque[tuple[Command, Outcome, float | None]] = deque()
        self._in_flight: dict[str, Work] = {}
        # Calls that started, and whose outcome was never seen.
        self._abandoned = history.unfinished_writes() if history else set()
        # Of back-offs and questions. They have nothing in flight, so they get no grace.
        self._idle_scopes: set[anyio.CancelScope] = set()
        self._seconds_used = history.seconds_running() if history else 0.0
        self._timed_out: Outcome | None = None
        self._stopping = self._has_spare = self._in_stretch = False
        self._error: Exception | None = None

    async def run(self) -> Result:
        """Drive the machine until it finishes, waits for people, or is stopped."""
        try:
            async with anyio.create_task_group() as clock:
                if (timeout := self._options.timeout) is not None:
                    await clock.start(self._keep_time, timeout)
                while not self._stopping and await self._stretch():
                    pass
                clock.cancel_scope.cancel()
        finally:
            result = self._close()
        if self._error is not None:
            raise self._error
        return result

    def stop(self) -> None:
        """Start no more calls, and give those in flight a grace period. Asked again, it ends that period."""
        grace = 0.0 if self._stopping else self._options.grace
        self._stopping = True
        self._ahead.withdraw()
        for scope in self._idle_scopes:
            scope.cancel()
        if self._in_stretch:
            self._workers.cancel_scope.deadline = anyio.current_time() + grace

    async def _stretch(self) -> bool:
        """Returns whether another one is needed."""
        self._admission, self._has_spare = Admission(self._options.max_in_flight), False
        answered = {command.id for command, _, _ in self._inbox}
        async with anyio.create_task_group() as self._workers:
            self._in_stretch = True
            for command in self._machine.pending():
                if command.id not in answered:
                    self._dispatch(command)
            await self._work()
        self._in_stretch = False
        self._ahead.withdraw()
        self._abandoned.update(self._in_flight)
        self._in_flight.clear()
        if self._machine.finished or self._stopping:
            return False
        return self._workers.cancel_scope.cancel_called or self._questions.has_new_answer(self._machine)

    async def _work(self) -> None:
        ahead, calls = self._ahead, 0
        while True:
            self._feed()
            if ahead.ready:
                work = ahead.ready.popleft()
                if (ahead.ready or ahead.owes_commit or self._machine.busy) and not self._has_spare:
                    self._has_spare = True
                    self._workers.start_soon(self._work_as_spare)
                await self._perform(work)
                calls += 1
                if not calls % _CALLS_PER_CHECKPOINT:
                    self._feed()
                    await anyio.lowlevel.checkpoint()
            elif ahead.owes_commit and self._error is None:
                try:
                    await ahead.commit(may_block=self._options.owns_loop and not self._in_flight)
                except JournalError as error:
                    self._abort(error)
                await anyio.lowlevel.checkpoint_if_cancelled()
            elif self._machine.busy and not self._stopping:
                await anyio.lowlevel.checkpoint()
            else:
                return

    async def _work_as_spare(self) -> None:
        self._has_spare = False
        await self._work()

    def _feed(self) -> None:
        """Give the machine what has arrived, in the order in which the journal gets it."""
        machine = self._machine
        if machine.busy:
            for command in machine.advance():
                self._dispatch(command)
        while self._inbox and not machine.busy:
            answered, outcome, started = self._inbox.popleft()
            self._ahead.record(answered, outcome, started)
            for command in machine.deliver(answered.id, outcome):
                self._dispatch(command)
        if self._reporter is not None:
            self._reporter.pass_on_machine_events()
        while not self._stopping and (work := self._admission.take()) is not None:
            self._ahead.add(work)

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

    async def _perform(self, work: Work) -> None:
        self._in_flight[work.id] = work
        if self._reporter is not None:
            self._reporter.call_started(work)
        started = time.time()
        outcome = await self._performer.perform(work)
        del self._in_flight[work.id]
        if self._reporter is not None:
            self._reporter.call_ended(work, outcome, time.time() - started)
        self._admission.release(work)
        self._inbox.append((work, outcome, started))

    async def _idle(self, wait: Callable[[_C], Awaitable[None]], command: _C) -> None:
        with anyio.CancelScope() as scope:
            self._idle_scopes.add(scope)
            try:
                if not self._stopping:
                    await wait(command)
            finally:
                self._idle_scopes.discard(scope)
        await self._work()

    async def _back_off(self, command: CallTool) -> None:
        await anyio.sleep(command.delay)
        self._admission.add(command)

    async def _ask(self, question: AskPerson) -> None:
        try:
            if decision := await self._questions.ask_approver(question):
                self._inbox.append((question, decision, None))
        except Exception as error:
            self._abort(error)

    async def _keep_time(self, timeout: float, *, task_status: anyio.abc.TaskStatus[None]) -> None:
        deadline = anyio.current_time() + timeout - self._seconds_used
        spent = Outcome("spent", message=f"The run's time limit of {timeout:g} seconds is spent.")
        self._timed_out = spent if self._seconds_used >= timeout else None
        task_status.started()
        while (left := deadline + self._questions.seconds_asking() - anyio.current_time()) > 0:
            await anyio.sleep(max(left, 0.01))
        if self._timed_out is None:
            self._timed_out = spent
            if self._in_stretch and not any(map(_is_cleanup, self._in_flight.values())):
                self._workers.cancel_scope.cancel()
        # A plan that computes without making a call has nothing for that to fail.
        await anyio.sleep(_SECONDS_TO_WIND_UP)
        while not self._machine.busy:
            await anyio.sleep(_SECONDS_TO_WIND_UP)
        self.stop()

    def _abort(self, error: Exception) -> None:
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
            log.append(Entry("closed", time.time(), value=result.status))
            try:
                log.commit()
            except JournalError as error:
                self._error = self._error or error
        if self._timed_out is not None and self._machine.busy:
            return attrs.evolve(
                result, status="failed", errors=(*result.errors, Fault("budget", self._timed_out.message))
            )
        return result


def _is_cleanup(work: Work) -> bool:
    return isinstance(work, CallTool | CheckGuardrail) and work.cleanup
