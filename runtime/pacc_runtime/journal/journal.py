"""A journal of runs, which any number of processes may share."""

import time
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import Literal, Self

import attrs

from pacc_runtime.errors import UsageError
from pacc_runtime.journal.database import Database
from pacc_runtime.journal.entries import Entry, History
from pacc_runtime.journal.ownership import RunLock, locks_folder
from pacc_runtime.journal.rows import insert_entries, select_entries
from pacc_runtime.journal.run_log import RunLog
from pacc_runtime.machine.commands import Outcome
from pacc_runtime.suggest import suggestion
from pacc_runtime.values import Json, dump, well_formed


@attrs.frozen
class RunSummary:
    """A run is `interrupted` when its process died, or was stopped, before its end."""

    run_id: str
    status: Literal["completed", "failed", "waiting", "running", "interrupted"]
    created: datetime
    title: str | None


class Journal:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.database = Database(path, create=create)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.database.connection.close()

    @property
    def files(self) -> tuple[Path, ...]:
        path = self.database.path
        return (
            path,
            locks_folder(path),
            *(path.with_name(path.name + s) for s in ("-wal", "-shm", "-journal")),
        )

    def begin(self, run_id: str, title: str | None, header: dict[str, Json]) -> RunLog:
        """Store a new run, and own it."""
        now, lock = time.time(), None
        try:
            with self.database.transaction() as connection:
                if connection.execute("SELECT 1 FROM runs WHERE id = ?", (run_id,)).fetchone():
                    raise UsageError(f"There is already a run `{run_id}`. Resume it, or choose another id.")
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
        return RunLog(self.database, run, lock, stored=1 + len(history.entries)), history

    def history(self, run_id: str) -> History:
        with self.database.transaction(write=False):
            return self._history(run_id)

    def decide(self, run_id: str, call: str, decision: Outcome, reasons: tuple[str, ...]) -> None:
        """Record a person's answer to a call that waits for one of `reasons`. The first answer stands."""
        with self.database.transaction() as connection:
            run, questions = self._find(run_id), self._history(run_id).open_questions()
            if connection.execute(
                "SELECT 1 FROM decisions WHERE run = ? AND call = ?", (run, call)
            ).fetchone():
                raise UsageError(f"`{call}` of the run `{run_id}` has been decided already.")
            if call not in questions:
                hint = suggestion(call, questions, "waiting calls")
                raise UsageError(f"No call `{call}` waits in the run `{run_id}`.{hint}")
            if (reason := questions[call]["reason"]) not in reasons:
                needed = "`approve` or `deny`" if reason == "approval" else "`resolve`"
                raise UsageError(f"`{call}` waits for the reason `{reason}`, so it takes {needed}.")
            row = run, call, decision.kind, time.time(), dump(decision.value), decision.message
            connection.execute("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?)", row)

    def runs(self) -> list[RunSummary]:
        """Newest first."""
        with self.database.transaction(write=False) as connection:
            rows = connection.execute("SELECT run, id, created, title FROM runs ORDER BY run DESC").fetchall()
            return [self._summary(*row) for row in rows]

    def summary(self, run_id: str) -> RunSummary:
        with self.database.transaction(write=False) as connection:
            select = "SELECT run, id, created, title FROM runs WHERE run = ?"
            return self._summary(*connection.execute(select, (self._find(run_id),)).fetchone())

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
            deleted = True
        finally:
            lock.release(for_good=deleted)

    def _history(self, run_id: str) -> History:
        header, *entries = select_entries(self.database, self._find(run_id))
        return History(run_id, header.value, entries)

    def _find(self, run_id: str) -> int:
        connection = self.database.connection
        if row := connection.execute("SELECT run FROM runs WHERE id = ?", (well_formed(run_id),)).fetchone():
            return int(row[0])
        known = (name for (name,) in connection.execute("SELECT id FROM runs ORDER BY run DESC"))
        raise UsageError(f"There is no run `{run_id}` in {self.database.path}.{suggestion(run_id, known)}")

    def _lock(self, run: int, run_id: str) -> RunLock:
        lock = RunLock(self.database.path, run)
        if not lock.acquire():
            raise UsageError(f"The run `{run_id}` is still running, in a process that owns it until it ends.")
        return lock

    def _summary(self, run: int, run_id: str, created: float, title: str | None) -> RunSummary:
        last = "SELECT kind, value FROM events WHERE run = ? ORDER BY seq DESC LIMIT 1"
        kind, value = self.database.connection.execute(last, (run,)).fetchone() or ("", "")
        status: Json = value.strip('"') if kind == "closed" else None
        if status not in ("completed", "failed"):
            held = RunLock(self.database.path, run).is_held()
            status = "running" if held else "waiting" if status == "waiting" else "interrupted"
        return RunSummary(run_id, status, datetime.fromtimestamp(created, UTC), title)
