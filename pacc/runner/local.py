"""Executes the runs of a journal, alongside any other processes that do.

- The journal is the only schedule. A run that waits has no task, descriptor or object here. One loop asks the journal
  which runs are due: when the file has changed, when a timer is, and once a second, for owners that have died.
- A run's lock decides who executes it. Losing that race is no error.
- Whatever this process stores for a run also wakes it at once. That only saves time: the loop would find it too.
- At most `max_runs` execute at once. A new run beyond that is stored without an owner, and so is due like any other.
- A run that cannot be taken up is reported once for each reason, and tried again now and then.
- Only the loop starts a stored run, so that none inherits the context variables of another's request.
"""

import logging
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Container
from contextlib import ExitStack, asynccontextmanager, closing, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import anyio
import anyio.abc
import attrs

from pacc.engine.header import Header
from pacc.engine.local import LocalSession, LocalStore
from pacc.engine.options import ResumeOptions
from pacc.engine.prepare import Launch
from pacc.engine.runs import replay
from pacc.runner.equipment import Equipment, Owner
from pacc.runner.host import ENDED, has_stopped, left_unfinished
from pacc.runner.narrator import Narrator
from pacc_runtime.drivers.reporter import EventQueue
from pacc_runtime.errors import JournalError, PaccError, RunOwned, UsageError
from pacc_runtime.events import Event, RunEnded
from pacc_runtime.journal.journal import Journal
from pacc_runtime.result import Result
from pacc_runtime.threads import finish_in_thread, run_in_thread

# Each takes three descriptors.
DEFAULT_MAX_RUNS = 64

_SECONDS_PER_POLL = 0.05
_SECONDS_PER_SEARCH = 1.0
_SECONDS_TO_LET_GO = 0.25
_SECONDS_TO_TRY_AGAIN = 30.0
# A run parks for a longer sleep, and leaves its place to another. A shorter one would not be worth a replay.
_LONGEST_SLEEP = 1.0
# Each has a connection, and SQLite has one writer anyway.
_THREADS = 4
_FEWEST_OWNERS_TO_PRUNE = 256

_T = TypeVar("_T")
_log = logging.getLogger("pacc")


@attrs.define
class _Turn:
    """From before this process opens a run until it has released it."""

    session: LocalSession | None = None
    events: EventQueue | None = None
    # Set if the run has ended.
    result: Result | None = None
    # Something was stored for the run meanwhile, perhaps after its last look.
    is_woken: bool = False
    ended: anyio.Event = attrs.Factory(anyio.Event)


class _Trouble(NamedTuple):
    message: str
    next_try: float


@attrs.frozen
class _LeftOut:
    skip: Container[str]
    only: Container[str]

    def __contains__(self, run_id: object) -> bool:
        return run_id in self.skip or run_id not in self.only


def _log_trouble(run_id: str | None, error: Exception) -> None:
    what = "No run can be taken up" if run_id is None else f"The run `{run_id}` cannot go on here"
    _log.error("%s for now. %s", what, error, exc_info=None if isinstance(error, PaccError) else error)


class LocalHost:
    """A `Host`. `on_result` hears how each turn has ended, and `on_trouble` of a run, or a journal, that fails.

    A host that is only a stand-in takes up just the runs in `only`, which may change, and gives any other runner a
    `head_start` of so many seconds at each.
    """

    engine = None
    _tasks: anyio.abc.TaskGroup

    def __init__(
        self,
        journal: Path,
        equipment: Equipment,
        max_runs: int = DEFAULT_MAX_RUNS,
        *,
        on_result: Callable[[Result, bool], object] = lambda result, has_ended: None,
        on_trouble: Callable[[str | None, Exception], object] = _log_trouble,
        only: Container[str] | None = None,
        head_start: float = 0.0,
    ) -> None:
        self.journal = journal
        self._equipment = equipment
        self._max_runs = max_runs
        self._on_result = on_result
        self._on_trouble = on_trouble
        self._only = only
        self._head_start = head_start
        self._turns: dict[str, _Turn] = {}
        # In the order in which they get a turn.
        self._due: dict[str, None] = {}
        self._troubles: dict[str, _Trouble] = {}
        # Only of runs whose header does not lead to their tools.
        self._owners: dict[str, Owner] = {}
        self._owners_to_prune = _FEWEST_OWNERS_TO_PRUNE
        # Each waits for a run to have another number of entries than this.
        self._readers: dict[anyio.Event, tuple[str, int]] = {}
        self._has_new_readers = self._must_search = self._is_stopping = self._has_stopped = False
        self._next_search = 0.0
        self._next_timer = math.inf
        # Apart, so that a flood of new runs holds up no reader.
        self._starting, self._reading = anyio.Semaphore(_THREADS), anyio.Semaphore(_THREADS)
        self._nudged = anyio.Event()
        self._idle = anyio.Event()

    @asynccontextmanager
    async def serving(self, *, create: bool = True) -> AsyncIterator[None]:
        journal = await finish_in_thread(lambda: Journal(self.journal, create=create))
        # Raised outside the task group, which would wrap it.
        error: BaseException | None = None
        try:
            async with anyio.create_task_group() as self._tasks:
                self._tasks.start_soon(self._schedule, journal)
                try:
                    yield
                except BaseException as interruption:
                    error = interruption
                if not self._is_stopping:
                    self.stop()
        finally:
            self._has_stopped = True
            for reader in self._readers:
                reader.set()
            await finish_in_thread(journal.close)
        if error is not None:
            raise error

    def stop(self) -> None:
        """Start no more calls, and give those in flight their grace period. Asked again, it ends that period."""
        self._is_stopping = True
        self._nudged.set()
        self._idle.set()
        for turn in self._turns.values():
            if turn.session is not None:
                turn.session.stop()
            if turn.events is not None:
                turn.events.stop()

    async def idle(self) -> None:
        """Returns when a search first finds nothing to do, or once it is stopping."""
        await self._idle.wait()

    async def start(self, launch: Launch, options: ResumeOptions, owner: Owner) -> None:
        async with self._starting:
            if self._is_stopping:
                raise has_stopped()
            # In a task of the runner's, so that a caller who is cancelled leaves no run half begun.
            stored, errors = anyio.Event(), list[Exception]()
            self._tasks.start_soon(self._begin, launch, options, owner, stored, errors)
            await stored.wait()
        if errors:
            raise errors[0]

    def attach(self, header: Header, owner: Owner) -> None:
        run_id = header.run_id
        if not self._equipment.is_found_again(owner):
            self._owners.setdefault(run_id, owner)
            if run_id in self._troubles:
                self.wake(run_id)

    def wake(self, run_id: str) -> None:
        if (turn := self._turns.get(run_id)) is None:
            self._due[run_id] = None
            self._nudged.set()
            return
        turn.is_woken = True
        if turn.session is not None:
            turn.session.poke()

    async def header(self, run_id: str) -> Header:
        return await self._read(lambda journal: Header.of(journal.history(run_id)))

    async def events(self, run_id: str) -> AsyncGenerator[Event, None]:
        history = await self._read(lambda journal: journal.history(run_id))
        narrator = Narrator(await run_in_thread(Header.of, history))
        entries, length = history.entries, 1 + len(history.stored)
        del history
        while True:
            for event in await run_in_thread(narrator.tell, entries):
                yield event
            if (result := narrator.result) is not None:
                break
            await self._growth(run_id, length)
            entries = await self._read(partial(Journal.entries_from, run_id=run_id, seq=length))
            length += len(entries)
        if (turn := self._turns.get(run_id)) is not None:
            await turn.ended.wait()
        yield RunEnded(result)

    async def result(self, run_id: str) -> Result:
        return await self._result(run_id, ENDED)

    async def settled(self, run_id: str) -> Result:
        return await self._result(run_id, (*ENDED, "waiting"))

    async def _result(self, run_id: str, statuses: Container[str]) -> Result:
        def look(journal: Journal) -> tuple[int, str, Result | None]:
            length, summary = _length(journal, run_id), journal.summary(run_id)
            if summary.status not in statuses or summary.ready:
                return length, summary.status, None
            result = replay(run_id, journal=self.journal)
            return length, summary.status, result if _length(journal, run_id) == length else None

        while True:
            # The end of a turn also stores an agent's plans, which the caller's next run should find.
            if (turn := self._turns.get(run_id)) is not None:
                await turn.ended.wait()
                if turn.result is not None:
                    return turn.result
            length, status, result = await self._read(look)
            if result is not None and run_id not in self._turns:
                return result
            if result is None:
                # An owner lets go of a waiting run just after its last entry.
                may_let_go = status == "running" and "waiting" in statuses
                with anyio.move_on_after(_SECONDS_TO_LET_GO if may_let_go else None):
                    await self._growth(run_id, length)

    async def _growth(self, run_id: str, length: int) -> None:
        """Returns once the run has another number of entries."""
        if self._has_stopped:
            if await self._read(partial(_length, run_id=run_id)) == length:
                raise left_unfinished(run_id)
            return
        grown = anyio.Event()
        self._readers[grown], self._has_new_readers = (run_id, length), True
        try:
            await grown.wait()
        finally:
            del self._readers[grown]

    async def _read(self, read: Callable[[Journal], _T]) -> _T:
        def connected() -> _T:
            with closing(Journal(self.journal)) as journal:
                return read(journal)

        async with self._reading:
            return await finish_in_thread(connected)

    async def _schedule(self, journal: Journal) -> None:
        complaint = None
        with anyio.CancelScope(shield=True):
            while not self._is_stopping:
                self._nudged = anyio.Event()
                self._give_turns()
                try:
                    await self._look(journal)
                    complaint = None
                except JournalError as error:
                    if complaint != (complaint := str(error)):
                        self._on_trouble(None, error)
                    self._idle.set()
                self._give_turns()
                with anyio.move_on_after(min(_SECONDS_PER_POLL, max(self._next_timer - time.time(), 0.001))):
                    await self._nudged.wait()

    async def _look(self, journal: Journal) -> None:
        has_changed = await finish_in_thread(journal.has_changed)
        if self._readers and (has_changed or self._has_new_readers):
            self._has_new_readers, readers = False, dict(self._readers)
            lengths = await finish_in_thread(journal.lengths, {run_id for run_id, _ in readers.values()})
            for reader, (run_id, length) in readers.items():
                if lengths.get(run_id) != length:
                    reader.set()
        if self._next_timer <= time.time():
            self._must_search, self._next_timer = True, math.inf
        self._must_search |= has_changed
        # While runs are queued, there is no place for more, and each search would read them all again.
        if (self._must_search and not self._due) or time.monotonic() >= self._next_search:
            await self._search(journal)
        if len(self._owners) >= self._owners_to_prune:
            await self._prune_owners(journal)

    async def _search(self, journal: Journal) -> None:
        now, tick = time.time(), time.monotonic()
        self._must_search, self._next_search = False, tick + _SECONDS_PER_SEARCH
        resting = {run_id for run_id, trouble in self._troubles.items() if tick < trouble.next_try}
        skip = {*self._turns, *self._due, *resting}
        left_out = skip if self._only is None else _LeftOut(skip, self._only)
        due, wake = await finish_in_thread(lambda: (journal.due(now, left_out), journal.next_wake(now)))
        self._next_timer = math.inf if wake is None else wake
        self._due |= dict.fromkeys(due)
        for run_id in self._troubles.keys() - skip - self._due.keys() - self._turns.keys():
            del self._troubles[run_id]
        if not (self._due or self._turns or self._must_search):
            self._idle.set()

    async def _prune_owners(self, journal: Journal) -> None:
        """Of runs that another process has ended, or deleted."""

        def is_over(run_id: str) -> bool:
            return run_id not in stored or journal.summary(run_id).status in ENDED

        owners = dict(self._owners)
        self._owners_to_prune = 2 * len(owners)
        stored = await finish_in_thread(journal.lengths, owners)
        with suppress(UsageError):
            for run_id in await finish_in_thread(lambda: list(filter(is_over, owners))):
                self._owners.pop(run_id, None)
        self._owners_to_prune = max(2 * len(self._owners), _FEWEST_OWNERS_TO_PRUNE)

    def _give_turns(self) -> None:
        while self._due and len(self._turns) < self._max_runs and not self._is_stopping:
            del self._due[run_id := next(iter(self._due))]
            if run_id not in self._turns:
                self._turns[run_id] = turn = _Turn()
                self._tasks.start_soon(self._take_turn, run_id, turn, ExitStack())

    async def _begin(
        self,
        launch: Launch,
        options: ResumeOptions,
        owner: Owner,
        stored: anyio.Event,
        errors: list[Exception],
    ) -> None:
        run_id, stack = launch.header.run_id, ExitStack()
        store = stack.enter_context(closing(LocalStore(self.journal)))
        turn = None
        with anyio.CancelScope(shield=True):
            try:
                session = await finish_in_thread(stack.enter_context, store.begin(launch, options))
                self._owners.pop(run_id, None)
                self.attach(launch.header, owner)
                if len(self._turns) < self._max_runs:
                    # Any other turn at this id is about to find the run owned.
                    self._turns[run_id] = turn = _Turn(session)
            except Exception as error:
                errors.append(error)
            if turn is None:
                await finish_in_thread(stack.close)
                if not errors:
                    self.wake(run_id)
            stored.set()
        if turn is not None:
            await self._take_turn(run_id, turn, stack)

    async def _take_turn(self, run_id: str, turn: _Turn, stack: ExitStack) -> None:
        with anyio.CancelScope(shield=True):
            try:
                try:
                    if self._head_start:
                        await anyio.sleep(self._head_start)
                    turn.session = turn.session or await finish_in_thread(self._take_up, run_id, stack)
                    if turn.session is not None and not self._is_stopping:
                        await self._drive(turn.session, turn)
                finally:
                    await finish_in_thread(stack.close)
                self._troubles.pop(run_id, None)
            except RunOwned:
                pass
            except Exception as error:
                self._note_trouble(run_id, error)
            finally:
                if self._turns.get(run_id) is turn:
                    del self._turns[run_id]
                if turn.result is not None:
                    self._owners.pop(run_id, None)
                elif turn.is_woken:
                    self.wake(run_id)
                self._must_search = True
                self._nudged.set()
                turn.ended.set()

    def _take_up(self, run_id: str, stack: ExitStack) -> LocalSession | None:
        """None if there is nothing to do, as when another process was quicker."""
        store = stack.enter_context(closing(LocalStore(self.journal)))
        if not store.summary(run_id).ready:
            return None
        owner = self._owners.get(run_id) or self._equipment.find_again(
            lambda: Header.of(store.history(run_id))
        )
        tools, options = self._equipment.of(owner)
        return stack.enter_context(store.take_over(run_id, tools, options, False))

    async def _drive(self, session: LocalSession, turn: _Turn) -> None:
        observer = session.options.get("on_event")
        events = None if observer is None else EventQueue(observer, session.run_id)
        session.longest_sleep = _LONGEST_SLEEP
        turn.events = events
        async with nullcontext() if events is None else events.delivering():
            result = await session.drive(events)
        if session.machine.finished:
            turn.result = result
        # With no launch, another process had just ended the run.
        if session.launch is not None:
            self._on_result(result, session.machine.finished)

    def _note_trouble(self, run_id: str, error: Exception) -> None:
        known = self._troubles.get(run_id)
        self._troubles[run_id] = _Trouble(str(error), time.monotonic() + _SECONDS_TO_TRY_AGAIN)
        if known is None or known.message != str(error):
            self._on_trouble(run_id, error)


def _length(journal: Journal, run_id: str) -> int:
    return journal.lengths([run_id]).get(run_id, 0)
