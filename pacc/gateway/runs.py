"""The runs of a gateway, whatever their session. A runner's host executes them, and their records are read here."""

import logging
import math
import os
import threading
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import TypeVar

import anyio
import anyio.abc

from pacc.engine.header import Header
from pacc.engine.options import RunOptions
from pacc.gateway.job import SessionPlan
from pacc.gateway.replayed import ReplayedRun
from pacc.program import Tools
from pacc.runner.equipment import Equipment, Owner
from pacc.runner.local import LocalHost
from pacc_runtime.errors import PaccError, UsageError
from pacc_runtime.journal.journal import Journal, RunSummary
from pacc_runtime.threads import finish_in_thread

_MAX_REPLAYED = 64
# How long another process may work on a run that this one cannot take up, before it is looked at again.
_SECONDS_TO_LOOK_AGAIN = 5.0

_T = TypeVar("_T")
_log = logging.getLogger("pacc")


class _NoSessionsRun(UsageError):
    pass


class SessionEquipment(Equipment):
    """A journal also has the runs of other commands. One that a person has stopped is not a gateway's to resume."""

    def __init__(self, tools: Tools, options: RunOptions) -> None:
        super().__init__(tools, (), options)

    def find_again(self, read_header: Callable[[], Header]) -> Owner:
        if not isinstance(read_header().runnable, SessionPlan):
            raise _NoSessionsRun
        return self.catalogue


class Runs:
    _tasks: anyio.abc.TaskGroup

    def __init__(self, journal: Path, equipment: Equipment, max_runs: int) -> None:
        self.journal = journal
        self.host = LocalHost(
            journal,
            equipment,
            max_runs,
            on_result=lambda result, _: self._troubles.pop(result.run_id or "", None),
            on_trouble=self._note_trouble,
        )
        # Tells this gateway's answers from those of one that has died.
        self.token = os.urandom(8).hex()
        # The requests that will be answered about each run.
        self.awaited: Counter[str] = Counter()
        # Those whose last answer was lost. The next plan may come before the journal says so.
        self.lost: set[str] = set()
        self._troubles: dict[str, str] = {}
        self._watchers: dict[anyio.CancelScope, str] = {}
        self._replayed: dict[str, ReplayedRun] = {}
        self._replayed_lock = threading.Lock()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        async with self.host.serving():
            # Raised outside the task group, which would wrap it.
            error: BaseException | None = None
            async with anyio.create_task_group() as self._tasks:
                try:
                    yield
                except BaseException as interruption:
                    error = interruption
            if error is not None:
                raise error

    async def to_its_end(self, work: Callable[[], Awaitable[_T]]) -> _T:
        """In a task of the gateway's, since asyncio's own cancellation gets through a shield."""
        results, errors, ended = list[_T](), list[Exception](), anyio.Event()

        async def do() -> None:
            with anyio.CancelScope(shield=True):
                try:
                    results.append(await work())
                except Exception as error:
                    errors.append(error)
                ended.set()

        self._tasks.start_soon(do)
        await ended.wait()
        if errors:
            raise errors[0]
        return results[0]

    @contextmanager
    def awaiting(self, run_id: str) -> Iterator[None]:
        self.awaited[run_id] += 1
        try:
            yield
        finally:
            self.awaited[run_id] -= 1
            if not self.awaited[run_id]:
                del self.awaited[run_id]

    def is_under_way(self, summary: RunSummary) -> bool:
        return summary.status == "running" or (summary.ready and summary.run_id not in self._troubles)

    async def settle(self, run_id: str) -> str | None:
        """Waits until the run has ended, or only waits. If it cannot go on here, this says why."""

        def is_ready() -> bool:
            with closing(Journal(self.journal)) as journal:
                return journal.summary(run_id).ready

        while True:
            trouble = self._troubles.get(run_id)
            if trouble is not None and await finish_in_thread(is_ready):
                return trouble
            with anyio.move_on_after(_SECONDS_TO_LOOK_AGAIN if trouble else math.inf) as watcher:
                self._watchers[watcher] = run_id
                try:
                    await self.host.settled(run_id)
                    return None
                finally:
                    del self._watchers[watcher]

    def replay(self, journal: Journal, run_id: str, session: str) -> ReplayedRun | None:
        """None unless the session has such a run. It blocks."""
        if (length := journal.lengths([run_id]).get(run_id)) is None:
            return None
        run = self._replayed.get(run_id)
        if run is None or run.length != length:
            history = journal.history(run_id)
            header = Header.of(history)
            if not isinstance(plan := header.runnable, SessionPlan) or plan.setting.session != session:
                return None
            run = ReplayedRun(header, plan, history)
            with self._replayed_lock:
                self._replayed[run_id] = run
                if len(self._replayed) > _MAX_REPLAYED:
                    del self._replayed[next(iter(self._replayed))]
        return run if run.plan.setting.session == session else None

    def _note_trouble(self, run_id: str | None, error: Exception) -> None:
        if isinstance(error, _NoSessionsRun):
            return
        what = "No run can be taken up" if run_id is None else f"The run `{run_id}` cannot go on here"
        _log.error("%s for now. %s", what, error, exc_info=None if isinstance(error, PaccError) else error)
        if run_id is not None:
            # The error itself may quote a call's arguments.
            self._troubles[run_id] = (
                f"This gateway cannot take the run on ({type(error).__name__}). "
                f"A person can see why with `pacc resume {run_id}`."
            )
        for watcher, watched in self._watchers.items():
            if watched == run_id:
                watcher.cancel()
