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
back. Decisions from other processes are polled for. With only questions left, the run ends as `waiting`.

A question is announced once the journal has it, so that whoever hears of it can answer. Before the run ends as
`waiting`, the observer gets to hear of them all, and the journal is read once more.
"""

import contextlib
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeVar, assert_never

import anyio
import anyio.abc
import anyio.lowlevel
import attrs

from pacc_runtime.drivers import policy
from pacc_runtime.drivers.performer import Performer, ask_approver
from pacc_runtime.drivers.policy import Answer, Approver, Ask, CallCommand, Dispatcher, RunClock, Wait
from pacc_runtime.drivers.reporter import EventQueue, Reporter
from pacc_runtime.drivers.retry import KeptOutcomes
from pacc_runtime.drivers.write_ahead import WriteAhead, is_write
from pacc_runtime.errors import JournalError
from pacc_runtime.events import CallWaiting
from pacc_runtime.journal.entries import UNDELIVERED, Entry, History
from pacc_runtime.journal.journal import RunLog
from pacc_runtime.machine.commands import AskPerson, CallTool, Command, Outcome
from pacc_runtime.machine.machine import Machine
from pacc_runtime.result import Result
from pacc_runtime.threads import finish_in_thread

# Calls that never wait would otherwise keep signals and other tasks from being served.
_CALLS_PER_CHECKPOINT = 64
_SECONDS_PER_CHECKPOINT = 0.001
# While the clock is paused just short of its limit.
_SHORTEST_SLEEP = 0.01
# For decisions from other processes, while a question is open.
_SECONDS_PER_POLL = 0.2

_T = TypeVar("_T")


@attrs.frozen(kw_only=True)
class LiveOptions:
    timeout: float | None = None
    max_in_flight: int = policy.DEFAULT_MAX_IN_FLIGHT
    grace: float = policy.DEFAULT_GRACE
    longest_sleep: float = 60.0
    approver: Approver | None = None
    observer: EventQueue | None = None
    # Nothing else runs on the event loop, so a commit may block it.
    owns_loop: bool = False


class LiveDriver:
    _workers: anyio.abc.TaskGroup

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
        self._reporter = (
            Reporter(options.observer, machine, performer.model_info) if options.observer else None
        )
        self._ahead = WriteAhead(log, machine.format)
        self._seconds_before = history.seconds_running() if history else 0.0
        self._clock = RunClock(options.timeout, self._seconds_before)
        self._clock.set_running(True, anyio.current_time())
        self._questions = _Questions(options.approver, self._clock, log, history, self._reporter)
        # Each outcome with its command, and the time at which its call began.
        self._inbox: deque[tuple[Command, Outcome, float | None]] = deque()
        self._in_flight: dict[str, CallCommand] = {}
        # Calls that started, and whose outcome was never seen.
        self._interrupted = history.unfinished_writes() if history else set()
        # Questions that a tool's `reconcile` has had its turn at. A resume gives it another.
        self._looked_up: set[str] = set()
        self._kept = KeptOutcomes(history) if history and history.kept else None
        self._dispatcher = self._new_dispatcher()
        # The scopes of back-offs and questions. They have nothing in flight, so they get no grace.
        self._idle_scopes: set[anyio.CancelScope] = set()
        self._seconds_past_limit = 0.0
        # The time is up, and the workers are yet to be cancelled.
        self._is_overdue = False
        self._stopping = self._has_spare = self._has_workers = False
        self._stopped = anyio.Event()
        self._error: BaseException | None = None

    async def run(self) -> Result:
        """Drive the machine until it finishes, waits for people, or is stopped."""
        try:
            await self._questions.load_decisions()
            async with anyio.create_task_group() as watchers:
                watchers.start_soon(self._watch_grace)
                if self._options.timeout is not None:
                    watchers.start_soon(self._watch_time)
                if self._ahead.log is not None:
                    watchers.start_soon(self._watch_decisions)
                while not (self._stopping or self._machine.finished) and await self._run_workers():
                    pass
                watchers.cancel_scope.cancel()
        finally:
            result = await self._close()
        if self._error is not None:
            raise self._error
        return result

    def stop(self) -> None:
        """Start no more calls, and give those in flight a grace period. Asked again, it ends that period.

        It may be called from a callback of the event loop, where there is no task and so no anyio clock.
        """
        if self._stopping:
            self._cancel_workers()
        self._stopping = True
        self._stopped.set()
        self._ahead.withdraw()
        self._end_idling()

    def _cancel_workers(self) -> None:
        if self._has_workers:
            self._workers.cancel_scope.cancel()

    def _new_dispatcher(self) -> Dispatcher:
        return Dispatcher(self._options.max_in_flight, self._clock.spent, self._interrupted)

    async def _run_workers(self) -> bool:
        """Until nothing is left to do, or they are cancelled. Returns whether a new group is needed."""
        self._dispatcher, self._has_spare = self._new_dispatcher(), False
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
        if self._machine.finished or self._stopping:
            return False
        if not (self._inbox or self._workers.cancel_scope.cancel_called):
            await self._questions.let_observer_answer()
        await self._collect_decisions()
        return bool(self._inbox) or self._workers.cancel_scope.cancel_called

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
                if not self._has_spare and (ahead.ready or ahead.owes_commit or self._machine.busy):
                    self._has_spare = True
                    self._workers.start_soon(self._work_as_spare)
                seconds = await self._perform(call)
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
            self._questions.announce()
        while not (self._stopping or self._is_overdue) and (call := self._dispatcher.take()) is not None:
            self._ahead.add(call)
        self._ahead.release()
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
        self._in_flight[call.id] = call
        performed = call if self._reporter is None else self._reporter.call_started(call)
        started = time.time()
        try:
            outcome = await self._performer.perform(performed)
        except KeyboardInterrupt as interrupt:
            self._abort(interrupt)
            self.stop()
            return 0.0
        seconds = time.time() - started
        del self._in_flight[call.id]
        if self._reporter is not None:
            self._reporter.call_ended(call, outcome, seconds)
        self._dispatcher.release(call)
        if self._interrupted:
            outcome = self._dispatcher.noting_interruption(call, outcome)
        self._inbox.append((call, outcome, started))
        return seconds

    async def _idle(self, wait: Callable[[_T], Awaitable[None]], subject: _T) -> None:
        with anyio.CancelScope() as scope:
            self._idle_scopes.add(scope)
            try:
                if not self._stopping:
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

    async def _watch_decisions(self) -> None:
        while True:
            await anyio.sleep(_SECONDS_PER_POLL)
            await self._collect_decisions()
            if self._inbox and self._has_workers:
                # If the last worker has just left, the next group finds the answers.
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
        if self._inbox and self._ahead.log is not None and self._machine.notes.enabled:
            self._ahead.log.append(Entry("note", time.time(), message=UNDELIVERED))
        while self._inbox:
            self._ahead.record(*self._inbox.popleft())
        result = self._machine.result()
        if (log := self._ahead.log) is not None:
            now, used = time.time(), self._clock.seconds_used(anyio.current_time()) - self._seconds_before
            log.append(Entry("closed", now, value=result.status, started=now - used))
            try:
                await self._ahead.commit(may_block=self._options.owns_loop)
            except JournalError as error:
                self._error = self._error or error
        self._questions.announce()
        stopped_at_a_question = self._stopping and result.status == "waiting"
        return attrs.evolve(result, status="cancelled") if stopped_at_a_question else result


class _Questions:
    """Decisions from the journal, the approver or a lookup. Each is handed out once, and the first stored stands."""

    def __init__(
        self,
        approver: Approver | None,
        clock: RunClock,
        log: RunLog | None,
        history: History | None,
        reporter: Reporter | None,
    ) -> None:
        self._approver = approver
        self._clock = clock
        self._log = log
        self._reporter = reporter
        self._stored = set(history.open_questions() if history else ())
        self._decisions: dict[str, Outcome] = {}
        # Each with the number of entries that have to be durable first.
        self._unannounced: deque[tuple[int, AskPerson]] = deque()
        self._open: dict[str, AskPerson] = {}
        self._left_waiting: set[str] = set()
        self._one_at_a_time = anyio.Lock() if approver else None

    async def load_decisions(self) -> None:
        if self._log is not None and self._stored:
            self._decisions = await finish_in_thread(self._log.decisions)

    def register(self, question: AskPerson, *, announce: bool) -> Outcome | None:
        """Make the question known, and return its answer if it has one."""
        if question.id not in self._stored:
            self._stored.add(question.id)
            if self._log is not None:
                self._log.append(
                    Entry("question", time.time(), question.id, question.subject(), question.message)
                )
        decision = self._decisions.get(question.id)
        if decision is None and question.id not in self._open:
            self._open[question.id] = question
            if announce and self._reporter is not None:
                self._unannounced.append((self._log.appended if self._log else 0, question))
        return decision

    def announce(self) -> None:
        while self._unannounced and self._unannounced[0][0] <= (self._log.stored if self._log else 0):
            assert self._reporter is not None
            self._reporter.emit(CallWaiting(self._unannounced.popleft()[1].waiting()))

    async def let_observer_answer(self) -> None:
        if self._log is not None and self._reporter is not None and self._open:
            self._clock.set_running(False, anyio.current_time())
            try:
                await self._reporter.caught_up()
            finally:
                self._clock.set_running(True, anyio.current_time())

    async def answers_from_elsewhere(self) -> list[tuple[AskPerson, Outcome]]:
        if self._log is None or not self._open:
            return []
        decisions = await finish_in_thread(self._log.decisions)
        return [
            (self._open.pop(call), decision) for call, decision in decisions.items() if call in self._open
        ]

    def is_for_approver(self, question: AskPerson) -> bool:
        return (
            self._approver is not None
            and policy.suits_approver(question)
            and question.id not in self._left_waiting
        )

    async def ask_approver(self, question: AskPerson) -> Outcome | None:
        assert self._one_at_a_time is not None
        async with self._one_at_a_time:
            # The observer hears of a question before the approver does.
            if self._unannounced and self._log is not None:
                await finish_in_thread(self._log.commit)
            self.announce()
            if question.id not in self._open:
                return None
            self._clock.set_running(False, anyio.current_time())
            try:
                decision = await ask_approver(self._approver, question)
            finally:
                self._clock.set_running(True, anyio.current_time())
        if decision is None:
            self._left_waiting.add(question.id)
            return None
        answered = await self.answer(question.id, decision)
        return answered[1] if answered else None

    async def answer(self, question_id: str, decision: Outcome) -> tuple[AskPerson, Outcome] | None:
        """The question with the answer that stands. None if that has been handed out already."""
        if question_id not in self._open:
            return None
        if decision.kind == "unknown":
            # It decides nothing, and the machine will ask again.
            self._stored.discard(question_id)
        elif self._log is not None:
            decision = await finish_in_thread(self._log.decide, question_id, decision)
        question = self._open.pop(question_id, None)
        return (question, decision) if question else None
