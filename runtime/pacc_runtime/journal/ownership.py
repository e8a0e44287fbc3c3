"""A run has one owning process.

Ownership is an operating-system lock, so it ends the moment its process does, with no lease to wait out. SQLite
takes the lock, on an empty file: it does so on every platform, also between threads, and forked children do not
inherit it.
"""

import contextlib
import sqlite3
import time
from pathlib import Path

from pacc_runtime.journal.database import is_busy

# Someone who only looks holds the lock for an instant, and must not be taken for an owner.
_PATIENCE = 0.1


class RunLock:
    def __init__(self, journal: Path, run: int) -> None:
        self._path = locks_folder(journal) / str(run)
        self._connection: sqlite3.Connection | None = None

    def acquire(self) -> bool:
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        deadline = time.monotonic() + _PATIENCE
        while (connection := self._try("BEGIN EXCLUSIVE")) is None and time.monotonic() < deadline:
            time.sleep(0.01)
        self._connection = connection
        if connection is not None:
            with contextlib.suppress(OSError):
                self._path.chmod(0o600)
        return connection is not None

    def is_held(self) -> bool:
        if not self._path.exists():
            return False
        if connection := self._try("SELECT 1 FROM sqlite_master"):
            connection.close()
        return connection is None

    def release(self, *, for_good: bool = False) -> None:
        """Only a run that can never act again may lose its file: two processes could lock two different ones."""
        if self._connection is not None:
            self._connection.close()
            self._connection = None
            if for_good:
                with contextlib.suppress(OSError):
                    self._path.unlink()

    def _try(self, statement: str) -> sqlite3.Connection | None:
        connection = sqlite3.connect(self._path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            connection.execute("PRAGMA journal_mode = OFF")
            connection.execute(statement)
        except sqlite3.Error as error:
            connection.close()
            if is_busy(error):
                return None
            raise
        return connection


def locks_folder(journal: Path) -> Path:
    return journal.with_name(f"{journal.name}-locks")
