"""The live driver: it runs a machine in this process, on anyio, and carries out what `policy` says.

Outcomes wait in an inbox, and reach the journal and the machine in the same order, so a replay can repeat the run.
A call starts only once the journal has what must outlive a crash during it (see `write_ahead`).

There is no task for each call, since a task costs more than a step does. A worker task feeds the machine, makes a
call or commits the journal, whichever is next, and starts a spare worker only when it leaves something to do.

Nor has each call a cancel scope. Workers share a task group, which is cancelled whole when the run's time or its grace
period is up. If the run goes on, a new group dispatches afresh whatever the machine still waits for, and the calls that
were in flight count as interrupted, as after a crash. Clean-up must outlive the time limit, so while any is in flight,
the cancellation is put off and nothing else starts.

The clock is paused while the approver is asked, even if calls are in flight: a prompt on a terminal cannot be taken
back. Decisions, events and cancel requests from other processes are polled for. With only questions left, the run sits
out a short sleep, with the clock paused, and otherwise ends as `waiting`. Before that, the observer gets to hear of
all the questions, and the journal is read once more.

Each commit also reads the cancel request, so no write starts whose intent would be stored after one. The run then
winds down as if it were stopped, the machine is cancelled (see `cancelling`), and a new group runs what it still has.
"""

from __future__ import annotations

import contextlib
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar, assert_never

import anyio
import anyio.abc
import anyio.lowlevel
import attrs

from pacc_runtime.decisions import TIMED
from pacc_runtime.drivers import policy
from pacc_runtime.drivers.mailbox import LONGEST_SLEEP
from pacc_runtime.drivers.performer import Performer
from pacc_runtime.drivers.policy import Answer, Approver, Ask, CallCommand, Dispatcher, RunClock, Wait
from pacc_runtime.drivers.questions import Questions
from pacc_runtime.drivers.rates import wait_for_turn
from pacc_runtime.drivers.write_ahead import WriteAhead, is_write
from pacc_runtime.errors import JournalError
from pacc_runtime.journal.entries import CANCELLED_FOR_GOOD, UNDELIVERED, Entry, History
from pacc_runtime.machine.commands import AskPerson, CallTool, Command, Outcome, UseKey
from pacc_runtime.machine.machine import Machine
from pacc_runtime.result import Result, with_wake_times

if TYPE_CHECKING:
    from pacc_runtime.drivers.reporter import EventQueue, Reporter
    from pacc_runtime.drivers.retry import KeptOutcomes
    from pacc_runtime.journal.journal import RunLog

# Calls that never wait would otherwise keep signals and other tasks from being served.
_CALLS_PER_CHECKPOINT = 64
_SECONDS_PER_CHECKPOINT = 0.001
# While the clock is paused just short of its limit, or a deadline cannot be acted on yet.
_SHORTEST_SLEEP = 0.01
# For decisions, events and cancel requests from other processes.
_SECONDS_PER_POLL = 0.2

_T = TypeVar("_T")


@attrs.frozen(kw_only=True)
class LiveOptions:
    timeout: float | None = None
    max_in_flight: int = policy.DEFAULT_MAX_IN_FLIGHT
    grace: float = policy.DEFAULT_GRACE
    # The most seconds of a sleep that a run with nothing else to do sits out.
    longest_sleep: float = LONGEST_SLEEP
    approver: Approver | None = None
    observer: EventQueue | None = None
    # Nothing else runs on the event loop, so a commit may block it.
    owns_loop: bool = False


class LiveDriver:
    _workers: anyio.abc.TaskGroup
    _watchers: anyio.abc.TaskGroup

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
        self._reporter: Reporter | None = None
        if options.observer:
            from pacc_runtime.drivers import reporter

            self._reporter = reporter.Reporter(options.observer, machine, performer.model_info)
        self._ahead = WriteAhead(log, machine.format)
        self._seconds_before = history.seconds_running() if history else 0.0
        self._clock = RunClock(options.timeout, self._seconds_before)
        self._clock.set_running(True, anyio.current_time())
        self._questions = Questions(options.approver, self._clock, log, history, self._reporter)
        # Each outcome with its command, and the time at which its call began.
        self._inbox: deque[tuple[Command, Outcome, float | None]] = deque()
        self._in_flight: dict[str, CallCommand] = {}
        # Calls that started, and whose outcome was never seen.
        self._interrupted = history.unfinished_writes() if history else set()
        # Questions that a tool's `reconcile` has had its turn at. A resume gives it another.
        self._looked_up: set[str] = set()
        self._kept: KeptOutcomes | None = None
        if history and history.kept:
            from pacc_runtime.drivers import retry

            self._kept = retry.KeptOutcomes(history)
        self._dispatcher = self._new_dispatcher()
        # The scopes of back-offs, turns, claims and questions. They have nothing in flight, so they get no grace.
        self._idle_scopes: set[anyio.CancelScope] = set()
        self._seconds_past_limit = 0.0
        # The time is up, and the workers are yet to be cancelled.
        self._is_overdue = False
        self._stopping = self._has_workers = False
        # Workers that will look for something to do as soon as the event loop gets to them.
        self._spares = 0
        # A cancel request has been noticed and not yet acted on; and one has been acted on.
        self._is_cancelling, self._is_cancelled = False, bool(history and history.cancellation())
        # It is stopping or cancelling, and so starts no call.
        self._is_winding_down = self._watches_mail = False
        self._stopped, self._poked = anyio.Event(), anyio.Event()
        self._woken: anyio.Event | None = None
        self._looking: anyio.Lock | None = None
        self._error: BaseException | None = None

    async def run(self) -> Result:
        """Drive the machine until it finishes, waits for answers, or is stopped."""
        while True:
            try:
                await self._drive()
            finally:
                result = await self._close()
            if self._error is not None:
                raise self._error
            if not (self._machine.finished and self._must_cancel()):
                return result
            # The request came as the run ended, and kept the ending from being stored.
            if self._stopping:
                return attrs.evolve(result, status="cancelled", output=None)

    async def _drive(self) -> None:
        await self._questions.load_decisions()
        async with anyio.create_task_group() as self._watchers:
            self._watchers.start_soon(self._watch_grace)
            if self._options.timeout is not None:
                self._watchers.start_soon(self._watch_time)
            self._watches_mail = False
            if self._ahead.log is not None:
                self._start_watching_mail()
            while not self._stopping:
                if self._must_cancel():
                    await self._cancel()
                elif self._machine.finished or not await self._run_workers():
                    break
            self._watchers.cancel_scope.cancel()

    def poke(self) -> None:
        """Look for decisions, events and a cancel request now. Call it on the event loop's thread."""
        self._poked.set()

    def stop(self) -> None:
        """Start no more calls, and give those in flight a grace period. Asked again, it ends that period.

        It may be called from a callback of the event loop, where there is no task and so no anyio clock.
        """
        if self._stopping:
            self._cancel_workers()
        self._stopping = True
        self._stopped.set()
        self._wind_down()

    def _wind_down(self) -> None:
        self._is_winding_down = True
        self._ahead.withdraw(keep_keys=True)
        self._end_idling()
        self._end_sleep()

    def _cancel_workers(self) -> None:
        if self._has_workers:
            self._workers.cancel_scope.cancel()

    def _new_dispatcher(self) -> Dispatcher:
        return Dispatcher(self._options.max_in_flight, self._clock.spent, self._interrupted)

    async def _run_workers(self) -> bool:
        """Until nothing is left to do, or they are cancelled. Returns whether a new group is needed."""
        self._dispatcher, self._spares = self._new_dispatcher(), 0
        self._check_time()
        answered = {command.id for command, _, _ in self._inbox}
        try:
            async with anyio.create_task_group() as self._workers:
                self._has_workers = True
                for command in self._machine.pending():
                    if command.id not in answered:
                        self._dispatch(command)
                # Never in the caller's own task, which asyncio can cancel through any shield.
                self._workers.start_soon(self._work)
        finally:
            self._has_workers = False
        self._ahead.withdraw()
        self._interrupted.update(self._in_flight)
        self._in_flight.clear()
        was_cut_short = self._workers.cancel_scope.cancel_called
        if self._machine.finished or self._is_winding_down:
            return self._is_cancelling
        if self._questions.open and not (self._inbox or was_cut_short):
            await self._questions.let_observer_answer()
            await self._look()
            await self._sit_out_sleep()
        return bool(self._inbox) or was_cut_short or self._is_cancelling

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
                call = ahead.ready.popleft()
                if not self._spares and (ahead.ready or ahead.owes_commit or self._machine.agenda):
                    self._spares += 1
                    self._workers.start_soon(self._work_as_spare)
                seconds = await self._perform(call)
                calls += 1
                if seconds > _SECONDS_PER_CHECKPOINT or not calls % _CALLS_PER_CHECKPOINT:
                    self._spares += 1
                    await backend.checkpoint()
                    self._spares -= 1
            elif self._machine.finished and not self._stopping:
                # The rest is stored with the ending, in one commit. A run that expired may still have keys to settle.
                return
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
        self._spares -= 1
        await self._work()

    def _feed(self) -> None:
        """Give the machine what has arrived, in the order in which the journal gets it."""
        machine = self._machine
        if self._options.timeout is not None:
            self._check_time()
        if machine.agenda:
            self._advance()
        while self._inbox and not machine.agenda:
            answered, outcome, started = self._inbox.popleft()
            if self._ahead.log is not None:
                self._ahead.record(answered, outcome, started)
            for command in machine.deliver(answered.id, outcome):
                self._dispatch(command)
        if self._reporter is not None:
            self._reporter.pass_on_machine_events()
            self._questions.announce()
        while not self._is_overdue and (call := self._dispatcher.take()) is not None:
            if self._is_winding_down and not policy.settles_key(call):
                continue
            if type(call) is not CallTool or call.tool.rate is None:
                self._ahead.add(call)
            elif self._dispatcher.is_first_in_line(call):
                self._workers.start_soon(self._idle, self._start_in_turn, call)
        if self._ahead.log is not None:
            # In this order, since a commit may end in its thread between the two.
            self._ahead.release()
            self._notice_cancel_request()
        if machine.finished:
            self._end_idling()

    def _advance(self) -> None:
        began = time.monotonic()
        for command in self._machine.advance():
            self._dispatch(command)
        if (spent := self._clock.spent) is not None:
            # Only computing counts, so that slow clean-up calls do not use up the time to wind up.
            self._seconds_past_limit += time.monotonic() - began
            if policy.must_expire(self._seconds_past_limit) and self._machine.busy:
                self._expire(spent)

    def _dispatch(self, command: Command) -> None:
        if self._is_cancelling and not (type(command) is UseKey and policy.settles_key(command)):
            return
        if self._kept is not None and (outcome := self._kept.take(command)):
            self._inbox.append((command, outcome, None))
            return
        match action := self._dispatcher.dispatch(command):
            case None:
                pass
            case Ask(question):
                lookup = self._lookup_for(question)
                if decision := self._questions.register(question, announce=lookup is None):
                    self._inbox.append((question, decision, None))
                elif lookup is not None:
                    self._dispatcher.enqueue(lookup)
                elif self._questions.is_for_approver(question):
                    self._workers.start_soon(self._idle, self._ask, question)
                elif question.reason in TIMED:
                    self._start_watching_mail()
                    self.poke()
            case Answer(call, outcome):
                self._inbox.append((call, outcome, None))
            case Wait():
                self._workers.start_soon(self._idle, self._back_off, action)
            case _:
                assert_never(action)

    def _lookup_for(self, question: AskPerson) -> CallTool | None:
        if question.id in self._looked_up or not self._performer.can_look_up(question.tool):
            return None
        return policy.lookup_for(question)

    async def _look_up(self, lookup: CallTool) -> float:
        started = time.time()
        try:
            found = await self._performer.look_up(lookup)
            self._looked_up.add(lookup.id)
            if answered := await self._questions.answer(lookup.id, found):
                self._inbox.append((*answered, started))
        except (JournalError, KeyboardInterrupt) as error:
            self._abort(error)
        self._dispatcher.release(lookup)
        return time.time() - started

    async def _perform(self, call: CallCommand) -> float:
        """Returns the seconds that it took."""
        if type(call) is CallTool and call.is_lookup:
            return await self._look_up(call)
        if type(call) is UseKey and call.action == "claim":
            self._workers.start_soon(self._idle, self._claim, call)
            return 0.0
        self._in_flight[call.id] = call
        reporter = None if type(call) is UseKey else self._reporter
        performed = call if reporter is None else reporter.call_started(call)
        started = time.time()
        try:
            outcome = await self._performer.perform(performed)
        except KeyboardInterrupt as interrupt:
            self._abort(interrupt)
            self.stop()
            return 0.0
        except JournalError as error:
            self._abort(error)
            return 0.0
        seconds = time.time() - started
        del self._in_flight[call.id]
        if reporter is not None:
            reporter.call_ended(call, outcome, seconds)
        self._dispatcher.release(call)
        if self._interrupted:
            outcome = self._dispatcher.noting_interruption(call, outcome)
        self._inbox.append((call, outcome, started))
        return seconds

    async def _claim(self, claim: UseKey) -> None:
        """It may wait for another run's write."""
        started = time.time()
        try:
            self._inbox.append((claim, await self._performer.perform(claim), started))
        except JournalError as error:
            self._abort(error)

    async def _idle(self, wait: Callable[[_T], Awaitable[None]], subject: _T) -> None:
        with anyio.CancelScope() as scope:
            self._idle_scopes.add(scope)
            try:
                if not self._is_winding_down:
                    await wait(subject)
            finally:
                self._idle_scopes.discard(scope)
        await self._work()

    def _end_idling(self) -> None:
        for scope in self._idle_scopes:
            scope.cancel()

    async def _back_off(self, wait: Wait) -> None:
        await anyio.sleep(wait.seconds)
        self._dispatcher.enqueue(wait.call)

    async def _ask(self, question: AskPerson) -> None:
        try:
            if decision := await self._questions.ask_approver(question):
                self._inbox.append((question, decision, None))
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            self._abort(error)

    async def _start_in_turn(self, call: CallTool) -> None:
        await wait_for_turn(call.tool)
        self._dispatcher.had_turn(call)
        if not (self._is_winding_down or self._is_overdue):
            self._ahead.add(call)

    def _start_watching_mail(self) -> None:
        if not self._watches_mail:
            self._watches_mail = True
            self._watchers.start_soon(self._watch_mail)

    async def _watch_mail(self) -> None:
        while True:
            deadline = self._questions.mailbox.next_deadline()
            left = _SECONDS_PER_POLL if deadline is None else max(deadline - time.time(), _SHORTEST_SLEEP)
            with anyio.move_on_after(min(left, _SECONDS_PER_POLL)):
                await self._poked.wait()
            self._poked = anyio.Event()
            await self._look()
            if self._inbox and self._has_workers:
                # If the last worker has just left, the next group finds the answers.
                with contextlib.suppress(RuntimeError):
                    self._workers.start_soon(self._work)

    async def _look(self) -> None:
        self._looking = self._looking or anyio.Lock()
        async with self._looking:
            try:
                await self._questions.read_mail()
            except JournalError as error:
                self._abort(error)
                return
            self._notice_cancel_request()
            # A busy machine may be about to open a wait that comes first in written order.
            if not (self._is_cancelling or self._machine.busy):
                self._inbox.extend((*answered, None) for answered in self._questions.take_answers())
        if self._inbox:
            self._end_sleep()

    async def _sit_out_sleep(self) -> None:
        is_idle = not (self._inbox or self._is_winding_down)
        if is_idle and self._questions.mailbox.sits_out(time.time(), self._options.longest_sleep):
            self._woken = anyio.Event()
            with self._questions.clock_paused():
                await self._woken.wait()

    def _end_sleep(self) -> None:
        if self._woken is not None:
            self._woken.set()

    def _must_cancel(self) -> bool:
        log = self._ahead.log
        return log is not None and log.cancel_request is not None and not self._is_cancelled

    def _notice_cancel_request(self) -> None:
        if self._must_cancel() and not self._is_cancelling:
            self._is_cancelling = True
            self._wind_down()
            if self._has_workers:
                self._workers.cancel_scope.deadline = anyio.current_time() + self._options.grace

    async def _cancel(self) -> None:
        """Between two groups of workers."""
        self._notice_cancel_request()
        # A write may have been resolved just before the request, and the request may since have asked for more.
        await self._look()
        while (self._inbox or self._machine.busy) and not self._stopping:
            self._feed()
            await anyio.lowlevel.checkpoint()
        if not self._stopping:
            from pacc_runtime.drivers.cancelling import cancel

            self._ahead.withdraw()
            cancel(self._machine, self._ahead, self._interrupted, self._questions.decisions)
            self._questions.forget()
            self._is_cancelled, self._is_cancelling, self._is_winding_down = True, False, False
            if self._reporter is not None:
                self._reporter.pass_on_machine_events()

    async def _watch_grace(self) -> None:
        await self._stopped.wait()
        await anyio.sleep(self._options.grace)
        self._cancel_workers()

    async def _watch_time(self) -> None:
        while (left := self._clock.seconds_left(anyio.current_time())) > 0:
            await anyio.sleep(max(left, _SHORTEST_SLEEP))
        self._check_time()

    def _check_time(self) -> None:
        if self._clock.check(anyio.current_time()):
            self._dispatcher.spent, self._is_overdue = self._clock.spent, True
        if self._is_overdue and not any(map(policy.is_cleanup, self._in_flight.values())):
            self._is_overdue = False
            self._cancel_workers()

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

    async def _close(self) -> Result:
        self._ahead.withdraw()
        # Results that arrived while the machine was busy. A replay drains it before each, as the driver would have.
        is_at_rest = not self._inbox
        if self._inbox and self._ahead.log is not None and self._machine.notes.enabled:
            self._ahead.log.append(Entry("note", time.time(), message=UNDELIVERED))
        while self._inbox:
            self._ahead.record(*self._inbox.popleft())
        result = with_wake_times(self._machine.result(), self._questions.wake_times())
        if (log := self._ahead.log) is not None:
            now, used = time.time(), self._clock.seconds_used(anyio.current_time()) - self._seconds_before
            closed = Entry("closed", now, value=self._closed_as(result, is_at_rest), started=now - used)
            log.append_close(closed, yields_to_cancel=not self._is_cancelled)
            try:
                await self._ahead.commit(may_block=self._options.owns_loop)
            except JournalError as error:
                self._error = self._error or error
        self._questions.announce()
        stopped_at_a_question = self._stopping and result.status == "waiting"
        return attrs.evolve(result, status="cancelled") if stopped_at_a_question else result

    def _closed_as(self, result: Result, is_at_rest: bool) -> str:
        if result.status == "cancelled" and self._machine.finished:
            return CANCELLED_FOR_GOOD
        # Only the stored questions wake a waiting run, so it must have nothing else to go on with.
        if result.status == "waiting" and not (
            is_at_rest and all(self._questions.is_stored(each.call) for each in result.waiting)
        ):
            return "cancelled"
        return result.status
