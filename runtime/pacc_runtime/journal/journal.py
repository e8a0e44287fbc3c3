"""A journal of runs, which any number of processes may share.

- Only a run's owner appends its entries, through a `RunLog`. An entry is durable once `commit` has returned.
- Anyone may read a run, decide one of its waiting calls, send it an event, or ask to cancel it (see `mail.py`).
"""

import json
import os
import threading
import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from pacc_runtime.decisions import check_decidable
from pacc_runtime.drivers.mailbox import Delivery, has_ended
from pacc_runtime.errors import RunExists, RunNotFound, RunOwned, UsageError
from pacc_runtime.journal import mail
from pacc_runtime.journal.entries import ENDINGS, Entry, History, RunStatus, StoredPlan
from pacc_runtime.journal.listing import ANY, AnyScope, Listing, RunSummary
from pacc_runtime.journal.mail import Mail
from pacc_runtime.journal.samples import (
    Sample,
    Sampler,
    SampleRow,
    insert_samples,
    select_samples,
)
from pacc_runtime.journal.sqlite import (
    Database,
    JsonText,
    RunLock,
    insert_decision,
    insert_entries,
    locks_folder,
    select_decisions,
    select_entries,
)
from pacc_runtime.machine.commands import Outcome
from pacc_runtime.suggest import suggestion
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json, dump, well_formed

__all__ = ["ANY", "AnyScope", "Journal", "PlanStore", "RunLog", "RunStatus", "RunSummary", "journal_files"]

_PLAN_COLUMNS = "run_id, version, parent, created, goal, status, plan, findings, untrusted"


class RunLog:
    """The owner's handle on a run: it appends entries, and commits them in groups."""

    def __init__(
        self, database: Database, run: int, lock: RunLock, stored: int, *, resumed: bool = False
    ) -> None:
        self._database = database
        self._run = run
        self._lock = lock
        # Counts of entries: those that are durable, and all of them.
        self.stored = self.appended = stored
        # Whether to undo, once someone has asked to cancel the run. Each commit and each look reads it anew.
        self.cancel_request: bool | None = None
        # The list of runs may still have it as waiting or ended.
        self._may_be_at_rest = resumed
        self._yields_to_cancel = False
        self._buffer: list[Entry] = []
        self._sampler = Sampler(resumed=resumed)
        self._samples: list[SampleRow] = []
        # One thread at a time uses the connection.
        self._connection_lock = threading.RLock()

    def append(self, entry: Entry) -> None:
        self._buffer.append(entry)
        self.appended += 1

    def append_close(self, entry: Entry, *, yields_to_cancel: bool) -> None:
        """An ending that yields is dropped if a cancel request was stored first, so that none is accepted in vain."""
        self._yields_to_cancel = yields_to_cancel
        self.append(entry)

    def sample(self, tool: ToolSpec) -> None:
        """Say that the next entry is a result of this tool."""
        if row := self._sampler.pick(tool, self.appended):
            self._samples.append(row)

    def commit(self) -> None:
        """Make the entries so far durable, or keep them for another try. A thread may do this while more arrive."""
        with self._connection_lock:
            if entries := self._buffer[:]:
                samples = [row for row in self._samples[:] if row.seq < self.stored + len(entries)]
                closed_as = entries[-1].value if entries[-1].kind == "closed" else None
                # Before the write lock, so that a long history does not hold up other runs.
                waiting = self._history_with(entries) if closed_as == "waiting" else None
                dropped = 0
                with self._database.transaction() as connection:
                    self.cancel_request = mail.select_cancel_request(self._database, self._run)
                    if self.cancel_request is not None and self._yields_to_cancel and closed_as in ENDINGS:
                        entries, closed_as, dropped = entries[:-1], None, 1
                    insert_entries(connection, self._run, self.stored, entries)
                    insert_samples(connection, self._run, samples)
                    if waiting is not None:
                        mail.note_waiting(self._database, self._run, waiting)
                    elif closed_as in ENDINGS:
                        mail.note_end(self._database, self._run)
                    elif self._may_be_at_rest:
                        mail.note_progress(self._database, self._run)
                self._may_be_at_rest = closed_as is not None
                del self._samples[: len(samples)]
                del self._buffer[: len(entries) + dropped]
                self.stored += len(entries)
                if dropped:
                    self.appended -= dropped

    def decisions(self) -> dict[str, Outcome]:
        """What people have answered, from this process or any other."""
        with self._connection_lock, self._database.explained():
            return select_decisions(self._database, self._run)

    def look(self, *, decisions: bool, events_after: float | None, taken: set[float], settle: bool) -> Mail:
        """Reads the cancel request, and the rest as far as it is asked for.

        With `settle` it waits for the write lock, so any event that it does not find is delivered later than now.
        """
        database, run = self._database, self._run
        with self._connection_lock, database.transaction(write=settle):
            self.cancel_request = mail.select_cancel_request(database, run)
            return Mail(
                select_decisions(database, run) if decisions else {},
                [] if events_after is None else mail.select_events(database, run, events_after, taken),
            )

    def decide(self, call: str, decision: Outcome) -> Outcome:
        """Answer a question here. Returns the answer that stands, which another process may have given first."""
        with self._connection_lock:
            # An answer must never outlive its question, or it could meet a call with other arguments.
            self.commit()
            with self._database.transaction():
                insert_decision(self._database, self._run, call, decision)
                return select_decisions(self._database, self._run, call)[call]

    def begin_retry(self, entry: Entry, questions: list[str]) -> None:
        """Store a retry, and with it free the ids of the questions that it takes back. Their answers stay as events."""
        with self._connection_lock:
            self.commit()
            with self._database.transaction() as connection:
                self._database.upgrade()
                insert_entries(connection, self._run, self.stored, [entry])
                delete = "DELETE FROM decisions WHERE run = ? AND call = ?"
                connection.executemany(delete, ((self._run, call) for call in questions))
                # A request that came as the run failed is not one to cancel its retry.
                connection.execute("UPDATE runs SET cancel_undo = NULL WHERE run = ?", (self._run,))
                mail.note_progress(self._database, self._run)
            self.stored = self.appended = self.stored + 1
            self.cancel_request = None

    def _history_with(self, entries: list[Entry]) -> History:
        with self._database.transaction(write=False):
            _, *stored = select_entries(self._database, self._run, results=False)
        return History.from_stored("", {}, stored + entries)

    def release(self, *, finished: bool) -> None:
        self._lock.release(for_good=finished and self.stored == self.appended)


class Journal:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.database = Database(path, create=create)
        self.plans = PlanStore(self.database)
        self._listing = Listing(self.database)
        self._version: tuple[int, int] | None = None

    def close(self) -> None:
        self.database.connection.close()

    def begin(self, run_id: str, title: str | None, header: str, scope: str | None = None) -> RunLog:
        """Store a new run, and own it. The header is JSON text, so that a long one does not hold up other runs."""
        now, lock = time.time(), None
        try:
            with self.database.transaction() as connection:
                if connection.execute("SELECT 1 FROM runs WHERE id = ?", (run_id,)).fetchone():
                    raise RunExists(f"There is already a run `{run_id}`. Resume it, or choose another id.")
                self.database.upgrade()
                insert = "INSERT INTO runs (id, created, title, scope) VALUES (?, ?, ?, ?)"
                run = connection.execute(insert, (run_id, now, title, scope)).lastrowid
                assert run is not None
                # Before the commit, so that nobody can find the run without an owner.
                lock = self._lock(run, run_id)
                entries = [Entry("header", now, value=JsonText(header)), Entry("opened", now)]
                insert_entries(connection, run, 0, entries)
        except BaseException:
            if lock is not None:
                lock.release()
            raise
        return RunLog(self.database, run, lock, stored=2)

    def take(self, run_id: str) -> tuple[RunLog, History]:
        """Own a stored run. Its history is read afterwards, when nobody else can add to it."""
        with self.database.explained():
            run = self._find(run_id)
            lock = self._lock(run, run_id)
        try:
            history = self.history(run_id)
            log = RunLog(self.database, run, lock, stored=1 + len(history.stored), resumed=True)
            log.cancel_request = self.cancel_request(run_id)
        except BaseException:
            lock.release()
            raise
        return log, history

    def history(self, run_id: str) -> History:
        with self.database.transaction(write=False):
            header, *entries = select_entries(self.database, self._find(run_id))
        return History.from_stored(run_id, header.value, entries)

    def entries_from(self, run_id: str, seq: int) -> list[Entry]:
        """As they are stored, with no retry applied. The header is entry 0."""
        with self.database.transaction(write=False):
            return select_entries(self.database, self._find(run_id), seq)

    def lengths(self, run_ids: Iterable[str]) -> dict[str, int]:
        """How many entries each of these runs has, with its header. An unknown id is left out."""
        select = "SELECT id, length FROM runs WHERE id IN (SELECT value FROM json_each(?))"
        with self.database.transaction(write=False) as connection:
            return dict(connection.execute(select, (dump(list(map(well_formed, run_ids))),)))

    def decide(
        self,
        run_id: str,
        decisions: Mapping[str, Outcome],
        reasons: tuple[str, ...],
        seen: Mapping[str, Json] | None = None,
    ) -> None:
        """Record answers to calls that wait for one of `reasons`: all of them, or none.

        `seen` has the arguments that calls were shown with. After a retry, the same id may ask about others.
        """
        with self._writing_to(run_id) as (run, history):
            questions = history.open_questions()
            waiting = {call: question["reason"] for call, question in questions.items()}
            decided = select_decisions(self.database, run)
            for call, decision in decisions.items():
                check_decidable(run_id, call, reasons, waiting, decided)
                if seen and dump(seen[call]) != dump(questions[call]["args"]):
                    raise UsageError(
                        f"`{call}` now has other arguments than were shown, so it was not decided."
                    )
                insert_decision(self.database, run, call, decision)
            if decisions:
                mail.make_due(self.database, run)

    def signal(
        self, run_id: str, name: str, value: Json, id: str | None = None, by: str | None = None
    ) -> bool:
        """Deliver an event. Returns False if the run has had one with this `id`, even if it has since ended."""
        with self._writing_to(run_id) as (run, history):
            if id is not None and mail.has_event(self.database, run, id):
                return False
            if ending := history.ending():
                raise has_ended(run_id, ending)
            self.database.upgrade()
            mail.deliver(self.database, run, history, name, value, id, by)
        return True

    def request_cancel(self, run_id: str, undo: bool) -> None:
        """The run's owner, or its next one, does the rest. It undoes if any request has asked for that by then."""
        with self._writing_to(run_id) as (run, history):
            if (cancellation := history.cancellation()) is not None:
                if undo and not cancellation.value["undo"]:
                    raise UsageError(
                        f"The run `{run_id}` has been cancelled without `undo`, and that stands."
                    )
                return
            if ending := history.ending():
                raise has_ended(run_id, ending, "it cannot be cancelled")
            self.database.upgrade()
            update = "UPDATE runs SET cancel_undo = max(coalesce(cancel_undo, 0), ?) WHERE run = ?"
            self.database.connection.execute(update, (undo, run))
            mail.make_due(self.database, run)

    def cancel_request(self, run_id: str) -> bool | None:
        """Whether to undo, or None if nobody has asked to cancel the run."""
        with self.database.transaction(write=False):
            return mail.select_cancel_request(self.database, self._find(run_id))

    def kept_events(self, run_id: str, history: History) -> list[Delivery]:
        """Those that no wait in `history` has taken or dropped."""
        with self.database.transaction(write=False):
            return mail.select_events(self.database, self._find(run_id), 0.0, history.events_taken())

    def decisions(self, run_id: str) -> dict[str, Outcome]:
        with self.database.transaction(write=False):
            return select_decisions(self.database, self._find(run_id))

    def runs(
        self,
        *,
        scope: str | AnyScope | None = ANY,
        status: RunStatus | None = None,
        search: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[RunSummary]:
        """Newest first. `search` is a part of the id or the title, in either case."""
        with self.database.explained():
            found = self._listing.newest(scope, status, search, time.time())
            return list(islice(found, offset, None if limit is None else offset + limit))

    def summary(self, run_id: str) -> RunSummary:
        with self.database.explained():
            summary = self._listing.summary(self._find(run_id), time.time())
            if summary is None:
                # If it has just been deleted, this says so.
                self._find(run_id)
                raise self.database.damaged(f"the run `{run_id}` is missing")
        return summary

    def due(self, now: float, skip: Container[str] = ()) -> list[str]:
        """The runs that are ready and have no owner, but for those to `skip`. Another may still be first to take one.

        An owner that dies, or lets go, changes nothing in the file. So ask now and then even if nothing has changed.
        """
        with self.database.explained():
            return self._listing.due(now, skip)

    def next_wake(self, after: float | None = None) -> float | None:
        """The next deadline of a waiting run. Pass the time that `due` was given, and none falls between the two."""
        with self.database.explained():
            return self._listing.next_wake(time.time() if after is None else after)

    def has_changed(self) -> bool:
        """Whether any connection has written to the file since this was last asked. The first answer is True."""
        with self.database.explained():
            connection, before = self.database.connection, self._version
            self._version = connection.execute("PRAGMA data_version").fetchone()[0], connection.total_changes
        return self._version != before

    def delete(self, run_id: str) -> None:
        with self.database.explained():
            run = self._find(run_id)
            lock = self._lock(run, run_id)
            # What is deleted should not linger in free pages.
            self.database.connection.execute("PRAGMA secure_delete = ON")
        deleted = False
        try:
            with self.database.transaction() as connection:
                added = ("signals",) if self.database.is_current() else ()
                for table in ("events", "blobs", "decisions", *added, "runs"):
                    connection.execute(f"DELETE FROM {table} WHERE run = ?", (run,))
                connection.execute("DELETE FROM plans WHERE run_id = ?", (run_id,))
            deleted = True
        finally:
            lock.release(for_good=deleted)

    def _find(self, run_id: str) -> int:
        connection = self.database.connection
        if row := connection.execute("SELECT run FROM runs WHERE id = ?", (well_formed(run_id),)).fetchone():
            if not isinstance(row[0], int):
                raise self.database.damaged("its list of runs is altered")
            return row[0]
        # A service may pass the message on, and one tenant must not learn the ids of another.
        unscoped = f"SELECT id FROM runs WHERE {self.database.scope_column()} IS NULL ORDER BY run DESC"
        known = (str(name) for (name,) in connection.execute(unscoped))
        raise RunNotFound(f"There is no run `{run_id}` in {self.database.path}.{suggestion(run_id, known)}")

    def _lock(self, run: int, run_id: str) -> RunLock:
        lock = RunLock(self.database.path, run)
        if not lock.acquire():
            raise RunOwned(f"The run `{run_id}` is still running, in a process that owns it until it ends.")
        return lock

    @contextmanager
    def _writing_to(self, run_id: str) -> Iterator[tuple[int, History]]:
        """Holds the write lock, and gives the run's history, without its header and results."""
        # Most of it is read first, so that a long history does not hold up other runs.
        with self.database.transaction(write=False):
            run = self._find(run_id)
            entries = select_entries(self.database, run, results=False)
        with self.database.transaction():
            if self._find(run_id) != run:
                raise UsageError(f"The run `{run_id}` has just been deleted, and another begun under its id.")
            entries += select_entries(self.database, run, len(entries), results=False)
            yield run, History.from_stored(run_id, {}, entries[1:])


class PlanStore:
    """What later planners learn from: every plan version that an agent compiled, and samples of results."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, plans: list[StoredPlan]) -> None:
        insert = f"INSERT OR REPLACE INTO plans ({_PLAN_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        scoped = [(plan.scope, plan.run_id, plan.version) for plan in plans if plan.scope is not None]
        with self._database.transaction() as connection:
            connection.executemany(insert, map(_plan_row, plans))
            if scoped:
                self._database.upgrade()
                connection.executemany("UPDATE plans SET scope = ? WHERE run_id = ? AND version = ?", scoped)

    def plans(self, run_id: str | None = None) -> list[StoredPlan]:
        """Newest first."""
        return self._select("WHERE ?1 IS NULL OR run_id = ?1 ORDER BY rowid DESC", run_id)

    def trusted_goals(self, status: str, limit: int, scope: str | None = None) -> list[tuple[int, str]]:
        """The row and goal of the latest such plans, so that a search need not read the plans themselves."""
        with self._database.transaction(write=False) as connection:
            condition = f"{self._database.scope_column()} IS ? AND status = ? AND NOT untrusted"
            select = f"SELECT rowid, goal FROM plans WHERE {condition} ORDER BY rowid DESC LIMIT ?"
            return connection.execute(select, (scope, status, limit)).fetchall()

    def samples(self, is_wanted: Callable[[str], bool], scope: str | None = None) -> dict[str, list[Sample]]:
        with self._database.transaction(write=False):
            return select_samples(self._database, is_wanted, scope)

    def at_row(self, row: int) -> list[StoredPlan]:
        """Empty if the plan has been deleted meanwhile."""
        return self._select("WHERE rowid = ?", row)

    def delete(self, plans: list[StoredPlan]) -> None:
        with self._database.transaction() as connection:
            keys = [(plan.run_id, plan.version) for plan in plans]
            connection.executemany("DELETE FROM plans WHERE run_id = ? AND version = ?", keys)

    def _select(self, condition: str, parameter: object) -> list[StoredPlan]:
        with self._database.transaction(write=False) as connection:
            select = f"SELECT {_PLAN_COLUMNS}, {self._database.scope_column()} FROM plans {condition}"
            rows = connection.execute(select, (parameter,)).fetchall()
        try:
            return list(map(_stored_plan, rows))
        except (ValueError, TypeError, OverflowError):
            raise self._database.damaged("a stored plan cannot be read") from None


def _plan_row(plan: StoredPlan) -> tuple[object, ...]:
    origin = plan.run_id, plan.version, plan.parent, plan.created.timestamp(), plan.goal
    return *origin, plan.status, dump(plan.plan), dump(plan.findings), plan.untrusted


def _stored_plan(row: tuple[Json, ...]) -> StoredPlan:
    run_id, version, parent, at, goal, status, plan, findings, untrusted, scope = row
    origin = run_id, version, parent, datetime.fromtimestamp(at, UTC), goal
    return StoredPlan(*origin, status, json.loads(plan), json.loads(findings), bool(untrusted), scope)


def journal_files(journal: Path) -> tuple[Path, ...]:
    """The database, its locks and SQLite's side files, whether or not they exist yet."""
    path = Path(os.path.realpath(journal))
    return path, locks_folder(path), *(path.with_name(path.name + s) for s in ("-wal", "-shm", "-journal"))
