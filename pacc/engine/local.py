"""The local engine: a run executes in this process, and a journal file keeps it."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import anyio
import attrs

from pacc.analysis.phrases import counted
from pacc.engine.header import SESSION_VALUE, Header
from pacc.engine.options import DEFAULT_JOURNAL, ResumeOptions, RunFilters, StrPath
from pacc.engine.prepare import Launch, prepare_resume
from pacc.program import Tools
from pacc.toolsources.catalogue import resources_of
from pacc_runtime.collector import collector_paused
from pacc_runtime.drivers.live import LiveDriver, LiveOptions
from pacc_runtime.drivers.mailbox import LONGEST_SLEEP, Delivery
from pacc_runtime.drivers.performer import Performer, Surroundings
from pacc_runtime.drivers.write_ahead import store_notes
from pacc_runtime.errors import JournalError, RunOwned
from pacc_runtime.journal.entries import Entry, History
from pacc_runtime.machine.commands import Outcome
from pacc_runtime.machine.machine import Machine
from pacc_runtime.options import check_journal
from pacc_runtime.result import Result, cut_short
from pacc_runtime.threads import finish_in_thread
from pacc_runtime.values import Json

if TYPE_CHECKING:
    from pacc_runtime.drivers.reporter import EventQueue
    from pacc_runtime.drivers.retry import Retry
    from pacc_runtime.journal.journal import Journal, PlanStore, RunLog, RunSummary
    from pacc_runtime.journal.keys import Keys

_log = logging.getLogger("pacc")


class LocalStore:
    """A `RunStore`. With no path, new runs stay in memory, and stored ones are looked for in the default journal."""

    def __init__(self, path: StrPath | None) -> None:
        check_journal(path)
        self._path = path
        self._journal: Journal | None = None

    def close(self) -> None:
        if self._journal is not None:
            self._journal.close()

    @property
    def files(self) -> tuple[Path, ...]:
        if self._journal is None:
            return ()
        from pacc_runtime.journal.journal import journal_files

        return journal_files(self._journal.database.path)

    @property
    def keys(self) -> Keys | None:
        if self._journal is None:
            return None
        from pacc_runtime.journal.keys import Keys

        return Keys(self._journal.database.path)

    @contextmanager
    def begin(self, launch: Launch, options: ResumeOptions) -> Iterator[LocalSession]:
        header = launch.header
        session = LocalSession(self, header, header.machine(), options, launch)
        if self._path is not None:
            journal = self._open(create=True)
            session.log = journal.begin(header.run_id, header.title, header.to_json(), header.scope)
            store_notes(session.machine, session.log)
        try:
            yield session
        finally:
            if session.log is not None:
                session.log.release(finished=_is_over(session.machine))

    @contextmanager
    def take_over(
        self, run_id: str, tools: Tools, options: ResumeOptions, retry_failed: bool
    ) -> Iterator[LocalSession]:
        from pacc_runtime.drivers.replay import drain, restore

        with ExitStack() as stack:
            journal, machine = self._open(), None
            # The header's JSON is larger than its program. It is gone again before the collector could walk it.
            with collector_paused():
                log, history = journal.take(run_id)
                stack.callback(lambda: log.release(finished=machine is not None and _is_over(machine)))
                header, history = Header.of(history), attrs.evolve(history, header={})
            retry = _retry_of(header, history) if retry_failed and history.has_failed() else None
            if retry is not None:
                history = history.after(retry.entry)
                header = attrs.evolve(header, warnings=(*header.warnings, *retry.warnings))
            machine = header.machine()
            restore(machine, history)
            if retry is None and history.has_finished():
                drain(machine)
                yield LocalSession(self, header, machine, options, None)
                return
            # A retry asks its questions afresh.
            decisions = log.decisions() if retry is None else {}
            launch = prepare_resume(header, history, decisions, log.cancel_request, tools, options)
            if retry is not None:
                log.begin_retry(retry.entry, retry.questions)
            store_notes(machine, log)
            log.append(Entry("opened", time.time()))
            yield LocalSession(self, launch.header, machine, options, launch, log, history)

    def runs(self, **filters: Unpack[RunFilters]) -> list[RunSummary]:
        return self._open().runs(**filters) if os.path.exists(self._path or DEFAULT_JOURNAL) else []

    def summary(self, run_id: str) -> RunSummary:
        return self._open().summary(run_id)

    def history(self, run_id: str) -> History:
        return self._open().history(run_id)

    def snapshot(self, run_id: str) -> tuple[RunSummary, History, None]:
        return self.summary(run_id), self.history(run_id), None

    def decide(
        self,
        run_id: str,
        decisions: Mapping[str, Outcome],
        reasons: tuple[str, ...],
        seen: Mapping[str, Json] | None = None,
    ) -> None:
        self._open().decide(run_id, decisions, reasons, seen)

    def decisions(self, run_id: str) -> dict[str, Outcome]:
        return self._open().decisions(run_id)

    def cancel_request(self, run_id: str) -> bool | None:
        return self._open().cancel_request(run_id)

    def kept_events(self, run_id: str, history: History) -> list[Delivery]:
        return self._open().kept_events(run_id, history)

    def signal(self, run_id: str, name: str, value: Json, id: str | None, by: str | None = None) -> bool:
        return self._open().signal(run_id, name, value, id, by)

    def cancel(self, run_id: str, undo: bool) -> None:
        """An owner acts on the request. With none, this does so itself if that takes no tool."""
        from pacc_runtime.drivers.cancelling import cancel_at_once
        from pacc_runtime.drivers.replay import restore

        journal = self._open()
        journal.request_cancel(run_id, undo)
        try:
            log, history = journal.take(run_id)
        except RunOwned:
            return
        is_over = False
        try:
            machine = Header.of(history).machine()
            restore(machine, history)
            is_over = history.has_finished() or cancel_at_once(machine, log, history)
        finally:
            log.release(finished=is_over)

    def request_retry(self, run_id: str) -> None:
        """Store the retry of a failed run, which takes no tool. The run is then ready, for whoever has its tools."""
        from pacc_runtime.drivers.retry import NotRetried

        log, history = self._open().take(run_id)
        try:
            if not history.has_failed():
                raise NotRetried(f"The run `{run_id}` has not failed, or has been retried already.")
            retry = _retry_of(Header.of(history), history)
            log.begin_retry(retry.entry, retry.questions)
        finally:
            log.release(finished=False)

    def delete(self, run_id: str) -> None:
        self._open().delete(run_id)

    def plan_store(self) -> PlanStore:
        return self._open().plans

    async def save_plans(self, header: Header, result: Result) -> None:
        """A failure is only logged: the run is safely recorded, and its result must not be lost over this."""
        if (self._path or self._journal) and (plans := header.runnable.plans_to_store(result)):
            try:
                await finish_in_thread(lambda: self._open(create=True).plans.save(plans))
            except JournalError as error:
                _log.warning("The run's plans were not stored. %s", error)

    def _open(self, *, create: bool = False) -> Journal:
        if self._journal is None:
            from pacc_runtime.journal.journal import Journal

            path = DEFAULT_JOURNAL if self._path is None else self._path
            self._journal = Journal(Path(path), create=create)
        return self._journal


def can_retry(header: Header, history: History) -> bool:
    """Whether the run has failed in a way that `retry_failed` takes on."""
    from pacc_runtime.drivers.retry import NotRetried

    try:
        return history.has_failed() and bool(_retry_of(header, history))
    except (NotRetried, JournalError):
        return False


def _retry_of(header: Header, history: History) -> Retry:
    from pacc_runtime.drivers.retry import NotRetried, plan_retry

    if SESSION_VALUE in header.values:
        raise NotRetried(
            f"The run `{header.run_id}` cannot be retried: it is a gateway's, and a later plan of its session may have "
            "made the writes that it has left. Send its plan again, which repeats no write."
        )
    return plan_retry(header.machine, history)


def _report_end(observer: EventQueue | None, result: Result) -> None:
    if observer is not None:
        from pacc_runtime.events import RunEnded

        observer(RunEnded(result))


def _is_over(machine: Machine) -> bool:
    """A failed run can be retried, so its lock's file has to stay."""
    return machine.finished and not machine.causes()


@attrs.define
class LocalSession:
    store: LocalStore
    header: Header
    machine: Machine
    options: ResumeOptions
    # None for a run that has finished, and so needs neither tools nor models.
    launch: Launch | None
    log: RunLog | None = None
    history: History | None = None
    # A runner parks every sleep, since it wakes runs itself.
    longest_sleep: float = LONGEST_SLEEP
    _driver: LiveDriver | None = attrs.field(default=None, init=False)

    @property
    def run_id(self) -> str:
        return self.header.run_id

    async def drive(self, observer: EventQueue | None = None, *, owns_loop: bool = False) -> Result:
        if (launch := self.launch) is None:
            return self.header.present(self.machine.result())
        header, options, available = self.header, self.options, resources_of(launch.catalogue)
        protected = (*available.files, *self.store.files)
        around = Surroundings(
            run_id=header.run_id,
            nonce=header.nonce,
            workdir=header.workdir,
            protected=protected,
            values=header.values,
            scope=header.scope,
            keys=self.store.keys,
        )
        live = LiveOptions(
            timeout=header.budget.timeout,
            max_in_flight=options.get("max_in_flight") or header.max_in_flight,
            approver=options.get("approver"),
            observer=observer,
            owns_loop=owns_loop,
            longest_sleep=self.longest_sleep,
        )
        if (grace := options.get("grace")) is not None:
            live = attrs.evolve(live, grace=grace)
        performer = Performer(available.tools, launch.models, around)
        self._driver = LiveDriver(self.machine, performer, live, self.log, self.history)
        if observer is not None:
            observer(header.started(resumed=self.history is not None))
        try:
            result = header.present(await self._driver.run())
        except JournalError as error:
            so_far = header.present(self.machine.result())
            error.result = cut_short(so_far, error)
            journal, calls = os.fspath(options.get("journal") or DEFAULT_JOURNAL), so_far.usage.tool_calls
            error.args = (
                f"{error} The run stopped after {counted(calls, 'tool call')}. "
                f"Continue it with `pacc.resume({header.run_id!r}, journal={journal!r})`.",
            )
            _report_end(observer, error.result)
            raise
        except BaseException:
            _report_end(observer, Result(run_id=header.run_id, status="cancelled"))
            if self.machine.finished:
                # Cancelled as it closed. A resume only gives the result again, and stores no plans.
                await self.store.save_plans(header, header.present(self.machine.result()))
            raise
        else:
            try:
                await self.store.save_plans(header, result)
            finally:
                _report_end(observer, result)
            return result
        finally:
            with anyio.CancelScope(shield=True):
                await launch.models.aclose()

    def can_retry(self) -> bool:
        """Whether the run has failed in a way that `retry_failed` takes on."""
        if not self.machine.causes():
            return False
        try:
            return can_retry(self.header, self.store.history(self.run_id))
        except JournalError:
            return False

    def stop(self) -> None:
        if self._driver is not None:
            self._driver.stop()

    def poke(self) -> None:
        if self._driver is not None:
            self._driver.poke()
