"""The journal's SQLite file: its tables, its rows and its locks.

- The file is private to its user, in WAL mode, and synced at each commit.
- Each entry and decision has a checksum, and each run a count of its entries. Damage is an error and is never
  skipped, since an entry that went missing could let a write repeat.
- A long value is stored once per run, however many entries hold it.
- Format 2 only adds to the tables of format 1, so an older process that has the file open can finish its runs. The file
  becomes format 2 when it first stores what an older version would misread, and those then no longer open it.
- A checkpoint never overlaps a write (see `Database._checkpoint`).
- A run has one owning process. Ownership is an operating-system lock, so it ends the moment its process does, with no
  lease to wait out. SQLite takes the lock, on an empty file: it does so on every platform, also between threads, and
  forked children do not inherit it.
"""

import errno
import hashlib
import json
import os
import sqlite3
import struct
import tempfile
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from pacc_runtime.collector import collector_paused
from pacc_runtime.errors import JournalError
from pacc_runtime.journal.entries import Entry, is_signed
from pacc_runtime.machine.commands import Attribution, Outcome
from pacc_runtime.values import Json, dump, preview

FORMAT = 2

_APPLICATION_ID = int.from_bytes(b"pacc")
_BUSY_SECONDS = 60.0
# The queue of writers only makes them fair. One that has stood in it this long waits for SQLite's lock by itself.
_QUEUE_SECONDS = 5.0
# A short log is soon written over, and syncing a file costs less when it has not grown.
_LOG_BYTES = 1 << 20
# More than a run needs for the journal, its side files and its lock, which a failed attempt has closed again.
_SPARE_DESCRIPTORS = 8
_EXPLAINED = (sqlite3.Error, UnicodeDecodeError, OSError)
_TABLES = (
    # `length` counts the run's events, so that the loss of the last ones is noticed too.
    """CREATE TABLE runs (
        run INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, created REAL NOT NULL, title TEXT,
        length INTEGER NOT NULL DEFAULT 0
    )""",
    # `value` is JSON, or the digest of a row of `blobs`. The call's digest and an attribution may come before either.
    # SQLite keeps no checksum of its own.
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
# What format 2 adds. The first release names no columns as it adds to `events` and `decisions`, so those cannot grow.
_ADDITIONS = (
    "ALTER TABLE runs ADD COLUMN scope TEXT",
    # Null until someone asks to cancel the run.
    "ALTER TABLE runs ADD COLUMN cancel_undo INTEGER",
    # These two follow from the other tables, and are kept so that a list need not read histories (see `mail.py`).
    "ALTER TABLE runs ADD COLUMN wakes_at REAL",
    "ALTER TABLE runs ADD COLUMN due_at REAL DEFAULT 0",
    """UPDATE runs SET due_at = NULL WHERE (
        SELECT kind = 'closed' AND (
            value IN ('"completed"', '"failed"')
            OR value = '"waiting"' AND NOT EXISTS (SELECT 1 FROM decisions WHERE decisions.run = runs.run)
        ) FROM events WHERE events.run = runs.run ORDER BY seq DESC LIMIT 1
    )""",
    "CREATE INDEX runs_by_scope ON runs (scope)",
    "CREATE INDEX runs_by_due_time ON runs (due_at) WHERE due_at IS NOT NULL",
    "ALTER TABLE plans ADD COLUMN scope TEXT",
    "CREATE INDEX plans_by_scope ON plans (scope, status)",
    # The events that `wait` takes. Anyone may add one, and none is ever changed.
    """CREATE TABLE signals (
        run INTEGER NOT NULL, at REAL NOT NULL, name TEXT NOT NULL, id TEXT, value TEXT NOT NULL,
        checksum INTEGER NOT NULL, UNIQUE (run, at), UNIQUE (run, id)
    )""",
)

_LONGEST_INLINE = 900
# No JSON text starts with these.
_BLOB, _CALL_DIGEST, _ATTRIBUTION = "#", "@", "&"
# A process that only checks for an owner holds the lock for an instant, and must not be taken for one.
_LOCK_WAIT_SECONDS = 0.1

# SQLite's waiting writers sleep and try again, so some starve and their runs pile up. Those of one process queue here.
_write_queues: WeakValueDictionary[Path, threading.Lock] = WeakValueDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_write_queues.clear)


class Database:
    def __init__(self, path: Path, *, create: bool) -> None:
        # Through links, so that every name of one journal leads to the same locks.
        self.path = Path(os.path.realpath(path))
        self._log_path = f"{self.path}-wal"
        self._is_current = False
        self._write_queue = _write_queues.setdefault(self.path, threading.Lock())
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
        """Its errors become JournalErrors too. It does not use `explained`, which would slow each durable write."""
        connection = self.connection
        has_turn = write and self._write_queue.acquire(timeout=_QUEUE_SECONDS)
        try:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                if write and self._log_is_long():
                    self._checkpoint()
                    # Only a transaction that begins after the checkpoint starts the log afresh.
                    connection.execute("ROLLBACK")
                    connection.execute("BEGIN IMMEDIATE")
                yield connection
                connection.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")
        except _EXPLAINED as error:
            raise self._explanation(error) from error
        finally:
            if has_turn:
                self._write_queue.release()

    def is_current(self) -> bool:
        """Whether the file has what format 2 adds. Another process may add that at any time."""
        select = "SELECT 1 FROM sqlite_master WHERE name = 'signals'"
        return self._is_current or bool(self.connection.execute(select).fetchone())

    def upgrade(self) -> None:
        """In the transaction that first stores what an older version would misread."""
        if not self.is_current():
            for statement in _ADDITIONS:
                self.connection.execute(statement)
            self.connection.execute(f"PRAGMA user_version = {FORMAT}")

    def scope_column(self) -> str:
        """For a query of `runs` or `plans`. Those of format 1 have no scope."""
        return "scope" if self.is_current() else "NULL"

    def damaged(self, detail: str) -> JournalError:
        return JournalError(_damaged(self.path, detail))

    def _log_is_long(self) -> bool:
        try:
            return os.stat(self._log_path).st_size > _LOG_BYTES
        except FileNotFoundError:
            return False

    def _checkpoint(self) -> None:
        """Copy the log into the file, while this connection holds the write lock.

        SQLite's automatic checkpoints run without that lock. Up to 3.51.2, one that overlaps another connection's
        commit can lose later commits: https://sqlite.org/wal.html#walresetbug. A connection cannot checkpoint inside
        a transaction, so a second one does. If it fails, nothing is lost, and the next write tries again.
        """
        with suppress(sqlite3.Error), closing(sqlite3.connect(self.path, timeout=0)) as second:
            second.execute("PRAGMA synchronous = FULL")
            second.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _explanation(self, error: sqlite3.Error | UnicodeDecodeError | OSError) -> JournalError:
        if _is_for_lack_of_descriptors(error):
            return JournalError(
                f"The journal {self.path} cannot be used, because there are too many open files: this process has "
                "run out of file descriptors. Raise the limit (`ulimit -n`), or have fewer runs going at once."
            )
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
        self.connection.execute("PRAGMA wal_autocheckpoint = 0")
        # The log is cut back to this when it starts afresh, so its size tells when a checkpoint is due.
        self.connection.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
        if not ready:
            with self.transaction() as connection:
                # Another process may have been quicker.
                if not self._has_tables():
                    for table in _TABLES:
                        connection.execute(table)
                    connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                    self.upgrade()
        self._is_current = self.is_current()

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
        # SQLite's busy timeout does not cover this pragma.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self.connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if not _is_busy(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)


def _is_busy(error: sqlite3.Error) -> bool:
    return _primary_code(error) == sqlite3.SQLITE_BUSY


def _is_for_lack_of_descriptors(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.EMFILE, errno.ENFILE)
    failures_to_open = sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR
    if not isinstance(error, sqlite3.Error) or _primary_code(error) not in failures_to_open:
        return False
    # SQLite does not pass on why it could not open a file.
    try:
        with ExitStack() as opened:
            for _ in range(_SPARE_DESCRIPTORS):
                opened.callback(os.close, os.open(os.devnull, os.O_RDONLY))
    except OSError as refusal:
        return _is_for_lack_of_descriptors(refusal)
    return False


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


class JsonText(str):
    """An entry's value that has been written out already."""


def insert_entries(connection: sqlite3.Connection, run: int, first: int, entries: list[Entry]) -> None:
    """Append to a run that has `first` entries. If it has not, the lock has failed, and this stops the old owner."""
    grow = "UPDATE runs SET length = ? WHERE run = ? AND length = ?"
    if not connection.execute(grow, (first + len(entries), run, first)).rowcount:
        raise JournalError("Another process has taken over or deleted this run, so this one has stopped.")
    rows = []
    for seq, (kind, at, call, value, message, started, digest, attribution) in enumerate(entries, first):
        text = "null" if value is None else value if type(value) is JsonText else dump(value)
        if len(text) > _LONGEST_INLINE:
            data = text.encode()
            text = _digest(data)
            connection.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", (run, text, data))
        if attribution is not None:
            text = with_attribution(attribution, text)
        if digest:
            text = f"{_CALL_DIGEST}{digest} {text}"
        crc = checksum(f"{seq}\n{kind}\n{call}\n{text}\n{message}", at, started)
        rows.append((run, seq, kind, at, call, text, message, started, crc))
    connection.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)


def with_attribution(attribution: Attribution, text: str) -> str:
    # Compact JSON has no line break.
    return f"{_ATTRIBUTION}{dump(list(attribution))}\n{text}"


def split_attribution(text: str) -> tuple[Attribution | None, str]:
    if not text.startswith(_ATTRIBUTION):
        return None, text
    attribution, _, text = text[1:].partition("\n")
    return Attribution(*json.loads(attribution)), text


@collector_paused()
def select_entries(database: Database, run: int, first: int = 0, *, results: bool = True) -> list[Entry]:
    """All of a run's entries from the `first`, or an error: one that went missing could let a write repeat.

    Without `results`, the entries whose values can be large have none. What the run waits for can still be told.
    """
    entries: list[Entry] = []
    blobs: dict[str, Json] = {}
    columns = "kind, at, call, value, message, started, checksum"
    select = f"SELECT {columns} FROM events WHERE run = ? AND seq >= ? ORDER BY seq"
    rows = database.connection.execute(select, (run, first))
    for seq, (kind, at, call, text, message, started, crc) in enumerate(rows, first):
        if crc != checksum(f"{seq}\n{kind}\n{call}\n{text}\n{message}", at, started):
            raise database.damaged(f"event {seq} of this run is missing or altered")
        digest = ""
        if text.startswith(_CALL_DIGEST):
            digest, _, text = text[1:].partition(" ")
        attribution, text = split_attribution(text)
        if text == "null" or (not results and kind in ("header", "returned", "note")):
            value = None
        elif text.startswith(_BLOB):
            if text not in blobs:
                blobs[text] = _select_blob(database, run, text)
            value = blobs[text]
        else:
            value = json.loads(text)
        entries.append(Entry(kind, at, call, value, message, started, digest, attribution))
    (length,) = database.connection.execute("SELECT length FROM runs WHERE run = ?", (run,)).fetchone() or (
        0,
    )
    if not (isinstance(length, int) and length > 0 and max(length - first, 0) == len(entries)):
        raise database.damaged(f"event {first + len(entries)} of this run is missing or altered")
    return entries


def insert_decision(database: Database, run: int, call: str, decision: Outcome) -> None:
    """The first answer to a question stands."""
    attribution = decision.attribution or Attribution(time.time())
    kind, at, text, message = decision.kind, attribution.at, dump(decision.value), decision.message
    if is_signed(attribution) or decision.detail("args") is not None:
        database.upgrade()
        text = with_attribution(attribution, text)
    row = run, call, kind, at, text, message, checksum(f"{call}\n{kind}\n{text}\n{message}", at)
    database.connection.execute("INSERT OR IGNORE INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def select_decisions(database: Database, run: int, call: str | None = None) -> dict[str, Outcome]:
    select = "SELECT call, kind, at, value, message, checksum FROM decisions WHERE run = ?"
    if call is None:
        rows = database.connection.execute(f"{select} ORDER BY rowid", (run,))
    else:
        rows = database.connection.execute(f"{select} AND call = ?", (run, call))
    decisions = {}
    for decided, kind, at, text, message, crc in rows:
        if crc != checksum(f"{decided}\n{kind}\n{text}\n{message}", at):
            raise database.damaged("a person's decision is altered")
        attribution, text = split_attribution(text)
        decisions[decided] = Outcome(
            kind, json.loads(text), message, attribution=attribution or Attribution(at)
        )
    return decisions


def _select_blob(database: Database, run: int, digest: str) -> Json:
    row = database.connection.execute(
        "SELECT json FROM blobs WHERE run = ? AND digest = ?", (run, digest)
    ).fetchone()
    if row is None or not isinstance(row[0], bytes) or _digest(row[0]) != digest:
        raise database.damaged("a stored value is missing or altered")
    return json.loads(row[0])


def _digest(data: bytes) -> str:
    return _BLOB + hashlib.sha256(data).hexdigest()


def checksum(text: str, at: float, started: float | None = None) -> int:
    try:
        return zlib.crc32(text.encode(), zlib.crc32(struct.pack("<dd", at, started or 0.0)))
    except struct.error:
        return -1  # Only a damaged row has something else for a time.


class RunLock:
    def __init__(self, journal: Path, run: int | str) -> None:
        self._path = locks_folder(journal) / str(run)
        self._connection: sqlite3.Connection | None = None

    def acquire(self) -> bool:
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while (connection := self._try("BEGIN EXCLUSIVE")) is None and time.monotonic() < deadline:
            time.sleep(0.01)
        self._connection = connection
        if connection is not None:
            with suppress(OSError):
                self._path.chmod(0o600)
        return connection is not None

    def is_held(self) -> bool:
        if not self._path.exists():
            return False
        if connection := self._try("SELECT 1 FROM sqlite_master"):
            connection.close()
        return connection is None

    def release(self, *, for_good: bool = False) -> None:
        """`for_good` removes the lock's file. Unless the run has ended, two processes could then lock two files."""
        if self._connection is not None:
            self._connection.close()
            self._connection = None
            if for_good:
                with suppress(OSError):
                    self._path.unlink()

    def _try(self, statement: str) -> sqlite3.Connection | None:
        connection = sqlite3.connect(self._path, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            connection.execute("PRAGMA journal_mode = OFF")
            connection.execute(statement)
        except sqlite3.Error as error:
            connection.close()
            if _is_busy(error):
                return None
            raise
        return connection


def locks_folder(journal: Path) -> Path:
    return journal.with_name(f"{journal.name}-locks")
