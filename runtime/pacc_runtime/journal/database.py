"""Opens the journal's SQLite file: private, in WAL mode, and synced at each commit."""

import os
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pacc_runtime.errors import JournalError
from pacc_runtime.values import preview

FORMAT = 1

_APPLICATION_ID = int.from_bytes(b"pacc")
_BUSY_SECONDS = 60.0
_EXPLAINED = (sqlite3.Error, UnicodeDecodeError, OSError)
_TABLES = (
    # `length` counts the run's events, so that the loss of the last ones is noticed too.
    """CREATE TABLE runs (
        run INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, created REAL NOT NULL, title TEXT,
        length INTEGER NOT NULL DEFAULT 0
    )""",
    # `value` is JSON, or the digest of a row of `blobs`. SQLite keeps no checksum of its own.
    """CREATE TABLE events (
        run INTEGER NOT NULL, seq INTEGER NOT NULL, kind TEXT NOT NULL, at REAL NOT NULL, call TEXT NOT NULL,
        value TEXT NOT NULL, message TEXT NOT NULL, started REAL, checksum INTEGER NOT NULL,
        PRIMARY KEY (run, seq)
    ) WITHOUT ROWID""",
    "CREATE TABLE blobs (run INTEGER NOT NULL, digest TEXT NOT NULL, json BLOB NOT NULL, UNIQUE (run, digest))",
    # Apart from `events`, which only a run's owner appends to.
    """CREATE TABLE decisions (
        run INTEGER NOT NULL, call TEXT NOT NULL, kind TEXT NOT NULL, at REAL NOT NULL, value TEXT NOT NULL,
        message TEXT NOT NULL, checksum INTEGER NOT NULL, UNIQUE (run, call)
    )""",
    """CREATE TABLE plans (
        run_id TEXT NOT NULL, version INTEGER NOT NULL, parent INTEGER, created REAL NOT NULL, goal TEXT NOT NULL,
        status TEXT NOT NULL, plan TEXT NOT NULL, findings TEXT NOT NULL, untrusted INTEGER NOT NULL,
        UNIQUE (run_id, version)
    )""",
)


class Database:
    def __init__(self, path: Path, *, create: bool) -> None:
        # Through links, so that every name of one journal leads to the same locks.
        self.path = Path(os.path.realpath(path))
        with self.explained():
            if not self.path.exists():
                if not create:
                    raise JournalError(
                        f"There is no journal at {path}. Is this the folder that the run began in?"
                    )
                _create_privately(self.path)
            if not self.path.is_file():
                raise JournalError(f"The journal has to be a file, and {path} is not one.")
            # Commits may happen in a worker thread, one at a time.
            self.connection = sqlite3.connect(
                self.path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                self._prepare()
            except BaseException:
                self.connection.close()
                raise

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the errors of SQLite and of the file system into a JournalError that names the cause."""
        try:
            yield
        except _EXPLAINED as error:
            raise self._explanation(error) from error

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[sqlite3.Connection]:
        """Its errors are explained too. A chain of writes makes one per step, so it nests no other context."""
        connection = self.connection
        try:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield connection
                connection.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")
        except _EXPLAINED as error:
            raise self._explanation(error) from error

    def damaged(self, detail: str) -> JournalError:
        return JournalError(_damaged(self.path, detail))

    def _explanation(self, error: sqlite3.Error | UnicodeDecodeError | OSError) -> JournalError:
        if isinstance(error, sqlite3.Error):
            return JournalError(_explain(error, self.path))
        if isinstance(error, UnicodeDecodeError):
            # SQLite's own message quotes the damaged text.
            return self.damaged("its list of tables cannot be read")
        return JournalError(f"The journal {self.path} cannot be used: {error.strerror or error}.")

    def _prepare(self) -> None:
        with self.transaction(write=False):
            ready = self._has_tables()
        if not ready:
            # The user may have made the empty file, or may be sharing someone else's.
            with suppress(PermissionError):
                self.path.chmod(0o600)
        self._enter_wal_mode()
        self.connection.execute("PRAGMA synchronous = FULL")
        # A short log is soon written over, and syncing a file costs less when it has not grown.
        self.connection.execute("PRAGMA wal_autocheckpoint = 200")
        if not ready:
            with self.transaction() as connection:
                # Another process may have been quicker.
                if not self._has_tables():
                    for table in _TABLES:
                        connection.execute(table)
                    connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                    connection.execute(f"PRAGMA user_version = {FORMAT}")

    def _has_tables(self) -> bool:
        (owner,) = self.connection.execute("PRAGMA application_id").fetchone()
        (version,) = self.connection.execute("PRAGMA user_version").fetchone()
        if owner != _APPLICATION_ID:
            if owner or self.connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise JournalError(f"{self.path} is some other SQLite database, and not a journal.")
            return False
        if version > FORMAT:
            raise JournalError(
                f"The journal {self.path} has format {version}, which is newer than this pacc's {FORMAT}. Upgrade pacc."
            )
        return True

    def _enter_wal_mode(self) -> None:
        # SQLite does not wait for the lock that this one needs.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self.connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if not is_busy(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)


def is_busy(error: sqlite3.Error) -> bool:
    return _primary_code(error) == sqlite3.SQLITE_BUSY


def _create_privately(path: Path) -> None:
    """Results can be sensitive. SQLite gives its side files the permissions of this one."""
    if not path.parent.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if path.parent.name == ".pacc":
            (path.parent / ".gitignore").write_text("*\n")
    # Linked into place: closing a descriptor of the real file would drop this process's SQLite locks on it.
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=path.name)
    os.close(descriptor)
    try:
        os.link(draft, path)
    except FileExistsError:
        pass
    except OSError:
        path.touch(mode=0o600)  # A file system without hard links.
    finally:
        os.unlink(draft)


def _primary_code(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _explain(error: sqlite3.Error, path: Path) -> str:
    match _primary_code(error):
        case sqlite3.SQLITE_FULL:
            return f"The disk that holds the journal {path} is full. Make room, then resume the run."
        case sqlite3.SQLITE_IOERR:
            return f"The journal {path} cannot be written or read ({error}). The disk may be full or failing."
        case sqlite3.SQLITE_TOOBIG:
            return f"A value of this run is too large for the journal {path}, which takes up to 1 GB each."
        case sqlite3.SQLITE_NOTADB:
            return f"{path} is not a journal, or it is damaged."
        case sqlite3.SQLITE_BUSY:
            return f"Another process has kept the journal {path} locked for {_BUSY_SECONDS:g} seconds."
        case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
            return (
                f"The journal {path} cannot be opened for writing. It has to be a file in a folder of yours."
            )
    return _damaged(path, preview(str(error), 200).strip('"'))


def _damaged(path: Path, detail: str) -> str:
    return f"The journal {path} is damaged ({detail}). Restore a copy of it, or name another journal."
