"""A journal of runs, which any number of processes may share.

- Only a run's owner appends its entries, through a `RunLog`. An entry is durable once `commit` has returned.
- Anyone may read a run, or decide one of its waiting calls. The first decision stands.
- A run's status is not stored. It follows from its last entry, and from whether a process holds its lock.
"""

import json
import os
import threading
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypeAlias

import attrs

from pacc_runtime.decisions import check_decidable
from pacc_runtime.errors import PaccError, RunExists, RunOwned, UsageError
from pacc_runtime.journal.entries import Entry, History, StoredPlan
from pacc_runtime.journal.samples import (
    Sample,
    Sampler,
    SampleRow,
    insert_samples,
    select_samples,
)
from pacc_runtime.journal.sqlite import (
    Database,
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

RunStatus: TypeAlias = Literal["completed", "failed", "waiting", "running", "interrupted"]

_CLOSED_AS: dict[str, RunStatus] = {'"completed"': "completed", '"failed"': "failed", '"waiting"': "waiting"}
_LATEST_TIMESTAMP = 1e11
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
        self._buffer: list[Entry] = []
        self._sampler = Sampler(resumed=resumed)
        self._samples: list[SampleRow] = []
        # One thread at a time uses the connection.
        self._connection_lock = threading.RLock()

    def append(self, entry: Entry) -> None:
        self._buffer.append(entry)
        self.appended += 1

    def sample(self, tool: ToolSpec) -> None:
        """Say that the next entry is a result of this tool."""
        if row := self._sampler.pick(tool, self.appended):
            self._samples.append(row)

    def commit(self) -> None:
        """Make the entries so far durable, or keep them for another try. A thread may do this while more arrive."""
        with self._connection_lock:
            if entries := self._buffer[:]:
                samples = [row for row in self._samples[:] if row.seq < self.stored + len(entries)]
                with self._database.transaction() as connection:
                    insert_entries(connection, self._run, self.stored, entries)
                    insert_samples(connection, self._run, samples)
                del self._samples[: len(samples)]
                del self._buffer[: len(entries)]
                self.stored += len(entries)

    def decisions(self) -> dict[str, Outcome]:
        """What people have answered, from this process or any other."""
        with self._connection_lock, self._database.explained():
            return select_decisions(self._database, self._run)

    def decide(self, call: str, decision: Outcome) -> Outcome:
        """Answer a question here. Returns the answer that stands, which another process may have given first."""
        with self._connection_lock:
            # An answer must never outlive its question, or it could meet a call with other arguments.
            self.commit()
            with self._database.transaction() as connection:
                insert_decision(connection, self._run, call, decision)
                return select_decisions(self._database, self._run, call)[call]

    def begin_retry(self, entry: Entry, questions: list[str]) -> None:
        """Store a retry, and with it free the ids of the questions that it takes back. Their answers stay as events."""
        with self._connection_lock:
            self.commit()
            with self._database.transaction() as connection:
                insert_entries(connection, self._run, self.stored, [entry])
                delete = "DELETE FROM decisions WHERE run = ? AND call = ?"
                connection.executemany(delete, ((self._run, call) for call in questions))
            self.stored = self.appended = self.stored + 1

    def release(self, *, finished: bool) -> None:
        self._lock.release(for_good=finished and self.stored == self.appended)


@attrs.frozen
class RunSummary:
    """A run is `interrupted` when its process died, or was stopped, before its end.

    It is `ready` when a resume would make progress: it was interrupted, or a call that it waits for has been decided.
    """

    run_id: str
    status: RunStatus
    created: datetime
    title: str | None
    ready: bool = False


class Journal:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.database = Database(path, create=create)
        self.plans = PlanStore(self.database)

    def close(self) -> None:
        self.database.connection.close()

    def begin(self, run_id: str, title: str | None, header: dict[str, Json]) -> RunLog:
        """Store a new run, and own it."""
        now, lock = time.time(), None
        try:
            with self.database.transaction() as connection:
                if connection.execute("SELECT 1 FROM runs WHERE id = ?", (run_id,)).fetchone():
                    raise RunExists(f"There is already a run `{run_id}`. Resume it, or choose another id.")
                insert = "INSERT INTO runs (id, created, title) VALUES (?, ?, ?)"
                run = connection.execute(insert, (run_id, now, title)).lastrowid
                assert run is not None
                # Before the commit, so that nobody can find the run without an owner.
                lock = self._lock(run, run_id)
                insert_entries(connection, run, 0, [Entry("header", now, value=header), Entry("opened", now)])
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
        except BaseException:
            lock.release()
            raise
        return RunLog(self.database, run, lock, stored=1 + len(history.stored), resumed=True), history

    def history(self, run_id: str) -> History:
        with self.database.transaction(write=False):
            header, *entries = select_entries(self.database, self._find(run_id))
        return History.from_stored(run_id, header.value, entries)

    def decide(self, run_id: str, decisions: Mapping[str, Outcome], reasons: tuple[str, ...]) -> None:
        """Record answers to calls that wait for one of `reasons`: all of them, or none."""
        # Read first, so that a long history does not hold up other runs. Only a decision can end a question.
        with self.database.explained():
            run = self._find(run_id)
        questions = self.history(run_id).open_questions()
        with self.database.transaction() as connection:
            # The run may have been deleted meanwhile, and its id taken by another.
            waiting = (
                {each: q["reason"] for each, q in questions.items()} if self._find(run_id) == run else {}
            )
            decided = select_decisions(self.database, run)
            for call, decision in decisions.items():
                check_decidable(run_id, call, reasons, waiting, decided)
                insert_decision(connection, run, call, decision)

    def decisions(self, run_id: str) -> dict[str, Outcome]:
        with self.database.transaction(write=False):
            return select_decisions(self.database, self._find(run_id))

    def runs(self) -> list[RunSummary]:
        """Newest first."""
        with self.database.explained():
            select = "SELECT run, id, created, title FROM runs ORDER BY run DESC"
            return [self._summary(*row) for row in self.database.connection.execute(select).fetchall()]

    def summary(self, run_id: str) -> RunSummary:
        with self.database.transaction(write=False) as connection:
            select = "SELECT run, id, created, title FROM runs WHERE run = ?"
            row = connection.execute(select, (self._find(run_id),)).fetchone()
        if row is None:
            raise self.database.damaged(f"the run `{run_id}` is missing")
        with self.database.explained():
            return self._summary(*row)

    def delete(self, run_id: str) -> None:
        with self.database.explained():
            run = self._find(run_id)
            lock = self._lock(run, run_id)
            # What is deleted should not linger in free pages.
            self.database.connection.execute("PRAGMA secure_delete = ON")
        deleted = False
        try:
            with self.database.transaction() as connection:
                for table in ("events", "blobs", "decisions", "runs"):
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
        known = (str(name) for (name,) in connection.execute("SELECT id FROM runs ORDER BY run DESC"))
        raise UsageError(f"There is no run `{run_id}` in {self.database.path}.{suggestion(run_id, known)}")

    def _lock(self, run: int, run_id: str) -> RunLock:
        lock = RunLock(self.database.path, run)
        if not lock.acquire():
            raise RunOwned(f"The run `{run_id}` is still running, in a process that owns it until it ends.")
        return lock

    def _summary(self, run: int, run_id: str, created: float, title: str | None) -> RunSummary:
        """Outside a transaction: the owner may end between the look at the events and the look at the lock."""
        is_time = isinstance(created, float) and 0 <= created < _LATEST_TIMESTAMP
        if not (is_time and isinstance(run_id, str) and isinstance(title, str | None)):
            raise self.database.damaged("its list of runs is altered")
        status = self._recorded_status(run)
        if status not in ("completed", "failed"):
            status = "running" if RunLock(self.database.path, run).is_held() else self._recorded_status(run)
        ready = status == "interrupted" or (status == "waiting" and self._has_new_decision(run, run_id))
        return RunSummary(run_id, status, datetime.fromtimestamp(created, UTC), title, ready)

    def _has_new_decision(self, run: int, run_id: str) -> bool:
        # One run that is damaged, or was deleted meanwhile, must not keep the others from being listed.
        try:
            decided = select_decisions(self.database, run).keys()
            return bool(decided) and not decided.isdisjoint(self.history(run_id).open_questions())
        except PaccError:
            return False

    def _recorded_status(self, run: int) -> RunStatus:
        last = "SELECT kind, value FROM events WHERE run = ? ORDER BY seq DESC LIMIT 1"
        kind, value = self.database.connection.execute(last, (run,)).fetchone() or ("", "")
        return _CLOSED_AS.get(value, "interrupted") if kind == "closed" else "interrupted"


class PlanStore:
    """What later planners learn from: every plan version that an agent compiled, and samples of results."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, plans: list[StoredPlan]) -> None:
        insert = f"INSERT OR REPLACE INTO plans ({_PLAN_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        with self._database.transaction() as connection:
            connection.executemany(insert, map(_plan_row, plans))

    def plans(self, run_id: str | None = None) -> list[StoredPlan]:
        """Newest first."""
        return self._select("WHERE ?1 IS NULL OR run_id = ?1 ORDER BY rowid DESC", run_id)

    def trusted_goals(self, status: str, limit: int) -> list[tuple[int, str]]:
        """The row and goal of the latest such plans, so that a search need not read the plans themselves."""
        select = (
            "SELECT rowid, goal FROM plans WHERE status = ? AND NOT untrusted ORDER BY rowid DESC LIMIT ?"
        )
        with self._database.transaction(write=False) as connection:
            return connection.execute(select, (status, limit)).fetchall()

    def samples(self, is_wanted: Callable[[str], bool]) -> dict[str, list[Sample]]:
        with self._database.transaction(write=False) as connection:
            return select_samples(connection, is_wanted)

    def at_row(self, row: int) -> list[StoredPlan]:
        """Empty if the plan has been deleted meanwhile."""
        return self._select("WHERE rowid = ?", row)

    def delete(self, plans: list[StoredPlan]) -> None:
        with self._database.transaction() as connection:
            keys = [(plan.run_id, plan.version) for plan in plans]
            connection.executemany("DELETE FROM plans WHERE run_id = ? AND version = ?", keys)

    def _select(self, condition: str, parameter: object) -> list[StoredPlan]:
        with self._database.transaction(write=False) as connection:
            rows = connection.execute(
                f"SELECT {_PLAN_COLUMNS} FROM plans {condition}", (parameter,)
            ).fetchall()
        try:
            return list(map(_stored_plan, rows))
        except (ValueError, TypeError, OverflowError):
            raise self._database.damaged("a stored plan cannot be read") from None


def _plan_row(plan: StoredPlan) -> tuple[object, ...]:
    origin = plan.run_id, plan.version, plan.parent, plan.created.timestamp(), plan.goal
    return *origin, plan.status, dump(plan.plan), dump(plan.findings), plan.untrusted


def _stored_plan(row: tuple[Json, ...]) -> StoredPlan:
    run_id, version, parent, at, goal, status, plan, findings, untrusted = row
    origin = run_id, version, parent, datetime.fromtimestamp(at, UTC), goal
    return StoredPlan(*origin, status, json.loads(plan), json.loads(findings), bool(untrusted))


def journal_files(journal: Path) -> tuple[Path, ...]:
    """The database, its locks and SQLite's side files, whether or not they exist yet."""
    path = Path(os.path.realpath(journal))
    return path, locks_folder(path), *(path.with_name(path.name + s) for s in ("-wal", "-shm", "-journal"))
