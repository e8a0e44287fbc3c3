"""What a journal keeps of a gateway's sessions, beside their runs: a state for each, and the ids of its requests.

Each use has a connection of its own, so that it can run on any thread.
"""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pacc_runtime.journal.sqlite import Database, RunLock
from pacc_runtime.values import Json, dump

_TABLES = (
    "CREATE TABLE IF NOT EXISTS sessions (name TEXT PRIMARY KEY, state TEXT NOT NULL, checksum INTEGER NOT NULL)",
    # A row outlives its run, so that deleting the run does not let its request be carried out again.
    """CREATE TABLE IF NOT EXISTS requests (
        session TEXT NOT NULL, id TEXT NOT NULL, run_id TEXT NOT NULL, digest TEXT NOT NULL,
        PRIMARY KEY (session, id)
    ) WITHOUT ROWID""",
)


class SessionRecord:
    """One session's rows, within a transaction."""

    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self._name = name

    def state(self) -> Json:
        """None for a new session."""
        if not (row := self._execute("SELECT state, checksum FROM sessions WHERE name = ?").fetchone()):
            return None
        if row[1] != self._checksum(row[0]):
            raise self._database.damaged("the state of a session is altered")
        return json.loads(row[0])

    def store(self, state: Json) -> None:
        text = dump(state)
        self._execute("INSERT OR REPLACE INTO sessions VALUES (?, ?, ?)", text, self._checksum(text))

    def request(self, request_id: str) -> tuple[str, str] | None:
        """Its run's id, and the digest of what it asked for."""
        select = "SELECT run_id, digest FROM requests WHERE session = ? AND id = ?"
        row: tuple[str, str] | None = self._execute(select, request_id).fetchone()
        return row

    def add_request(self, request_id: str, run_id: str, digest: str) -> None:
        self._execute("INSERT OR IGNORE INTO requests VALUES (?, ?, ?, ?)", request_id, run_id, digest)

    def drop_requests(self, run_id: str) -> None:
        self._execute("DELETE FROM requests WHERE session = ? AND run_id = ?", run_id)

    def _execute(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._database.connection.execute(statement, (self._name, *values))

    def _checksum(self, text: object) -> int:
        return zlib.crc32(f"{self._name}\n{text}".encode())


@contextmanager
def session_record(journal: Path, name: str) -> Iterator[SessionRecord]:
    """Holds the journal's write lock, and commits on leaving."""
    database = Database(journal, create=False)
    with closing(database.connection), database.transaction() as connection:
        for table in _TABLES:
            connection.execute(table)
        yield SessionRecord(database, name)


def session_lock(journal: Path, name: str) -> RunLock:
    """Held from reading a session's runs until its next one is stored, which is too long for a transaction."""
    return RunLock(journal.resolve(), f"session-{hashlib.sha256(name.encode()).hexdigest()[:32]}")
