"""What the runs of a journal know of the writes of `once` tools.

A key has a row for each write that was made under it: one, unless a person allowed another. A row outlives its run.

    claimed   no attempt can have taken effect   it counts only while its run has a process
    writing   an attempt may have                once its run has no process, it is in doubt
    doubt     nobody knows whether it happened
    done      it returned, and the row has the result

For a call that claims a key, the first line that fits decides:

    Another row is             So the call
    done, with equal arguments   gets that result
    in flight                    waits
    in doubt, or done            asks a person, whose approval lets it seize the key
    not there                    holds the key

An approval covers the equal attempts that were in doubt when its question was asked. A later one is asked about anew.

A claim can be days old when its attempt starts, since its run may have been stopped in between. So each attempt checks
that its row is still the newest, in the transaction that marks it as `writing`.

Each use has a connection of its own, so that it can run on any thread and a run holds no descriptor for it.
"""

import hashlib
import json
import secrets
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, TypeAlias

import attrs

from pacc_runtime.journal.sqlite import Database, RunLock
from pacc_runtime.machine.commands import Outcome
from pacc_runtime.tools.spec import ToolSpec, call_signature
from pacc_runtime.values import Json, dump, preview

State: TypeAlias = Literal["claimed", "writing", "doubt", "done"]

# Made on first use. `record` is a `_Record` as JSON.
_TABLES = (
    """CREATE TABLE IF NOT EXISTS keys (
        row INTEGER PRIMARY KEY, key TEXT NOT NULL, expires REAL, record TEXT NOT NULL, checksum INTEGER NOT NULL
    )""",
    "CREATE INDEX IF NOT EXISTS keys_by_key ON keys (key)",
    "CREATE INDEX IF NOT EXISTS keys_by_expiry ON keys (expires) WHERE expires IS NOT NULL",
)
_UNDER_WAY = ("claimed", "writing")
_LOST = Outcome("refused", {"lost": True}, "Another call has taken its key.")


@attrs.frozen(kw_only=True)
class KeyedWrite:
    """One call of a `once` tool."""

    scope: str | None
    run_id: str
    # Unique to the call among all runs, and the same on each attempt.
    holder: str
    tool: ToolSpec
    arguments: Json


@attrs.define
class _Record:
    state: State
    holder: str
    run: int
    run_id: str
    arguments: Json
    result: Json = None
    # Tells its latest attempt from any other.
    attempt: str = ""


@attrs.define
class _Row:
    number: int
    record: _Record


class Keys:
    """Each method is one transaction, and does no harm if it is repeated."""

    def __init__(self, journal: Path) -> None:
        self._journal = journal

    def claim(self, write: KeyedWrite, *, despite: list[str] | None = None) -> Outcome | None:
        """`approved` if it holds the key, `returned` with an equal call's result, or `refused`. None is to wait.

        A refusal lists the equal attempts that are `in_doubt`. To seize the key, give them as `despite`.
        """
        with self._key(write) as key:
            if key.is_held():
                return Outcome("approved")
            # If it has lost the key, no other call may wait for it.
            key.let_go()
            others = list(key.others())
            for other in others:
                if other.state == "done" and key.is_equal(other):
                    made = f"The run `{other.run_id}` made this call of `{write.tool.name}`"
                    return Outcome("returned", other.result, f"{made}, so its result stands.")
            if any(other.state in _UNDER_WAY for other in others):
                return None
            in_doubt = {each.attempt: each for each in others if key.is_equal(each)}
            unapproved = others if despite is None else [in_doubt[a] for a in in_doubt if a not in despite]
            if unapproved:
                return Outcome("refused", {"in_doubt": list(in_doubt)}, key.objection(unapproved[0]))
            key.take()
            return Outcome("approved")

    def begin(self, write: KeyedWrite) -> Outcome | State:
        """Just before an attempt. Returns the state that it had, or an outcome if the attempt must not be made."""
        with self._key(write) as key:
            if key.own is None or not key.is_held():
                return _LOST
            before = key.own.record
            if before.state == "done":
                # A result's guardrail may have an idempotent write made again.
                return "done" if write.tool.idempotent else Outcome("returned", before.result)
            before.attempt = secrets.token_hex(8)
            key.change("writing")
            return before.state

    def take_back(self, write: KeyedWrite) -> None:
        """The only attempt that could have taken effect was refused."""
        with self._key(write) as key:
            key.change("claimed")

    def record(self, write: KeyedWrite, result: Json) -> None:
        with self._key(write) as key:
            if key.own is None:
                # A person has given the result: that of a twin in doubt, or of a write that has no row.
                key.own = key.twin_in_doubt() or key.take()
            key.change("done", result)

    def doubt(self, write: KeyedWrite) -> Outcome:
        """`returned` if the write is done after all: its process may have died before its run had the result."""
        with self._key(write) as key:
            if key.own is not None and key.own.record.state == "done":
                return Outcome("returned", key.own.record.result)
            key.let_go()
            return Outcome("approved")

    def free(self, write: KeyedWrite, *, is_undone: bool) -> None:
        """A write that is done stays, unless it has been undone."""
        with self._key(write) as key:
            if key.own is not None and (is_undone or key.own.record.state != "done"):
                key.remove()

    @contextmanager
    def _key(self, write: KeyedWrite) -> Iterator["_Key"]:
        database = Database(self._journal, create=False)
        with closing(database.connection), database.transaction() as connection:
            for table in _TABLES:
                connection.execute(table)
            yield _Key(database, write)


class _Key:
    """The rows of one key, newest first, within a transaction. No owner can change a row and end meanwhile."""

    def __init__(self, database: Database, write: KeyedWrite) -> None:
        self._database = database
        self._connection: sqlite3.Connection = database.connection
        self._write = write
        self._signature = call_signature(write.tool, write.arguments)
        named = [write.scope, call_signature(write.tool, write.arguments, only=write.tool.key)]
        self._key = hashlib.sha256(json.dumps(named).encode()).hexdigest()
        self._connection.execute("DELETE FROM keys WHERE expires <= ?", (time.time(),))
        select = "SELECT row, record, checksum FROM keys WHERE key = ? ORDER BY row DESC"
        self._rows = [self._read(*row) for row in self._connection.execute(select, (self._key,)).fetchall()]
        own = (row for row in self._rows if row.record.holder == write.holder and self.is_equal(row.record))
        self.own = next(own, None)

    def is_equal(self, record: _Record) -> bool:
        return call_signature(self._write.tool, record.arguments) == self._signature

    def is_held(self) -> bool:
        return self.own is not None and (self.own is self._rows[0] or self.own.record.state == "done")

    def others(self) -> Iterator[_Record]:
        """Those of other calls, brought up to date where their runs have no process."""
        for row in self._rows:
            record = row.record
            if row is self.own:
                continue
            if record.state in _UNDER_WAY and not RunLock(self._database.path, record.run).is_held():
                if record.state == "claimed":
                    self._delete(row)
                    continue
                record.state = "doubt"
                self._store(row)
            yield record

    def objection(self, other: _Record) -> str:
        opening = f"The run `{other.run_id}` called `{self._write.tool.name}` with the same key"
        if not self.is_equal(other):
            opening += f", and {preview(other.arguments, 300)}"
        return opening + ("." if other.state == "done" else ". That call may or may not have happened.")

    def twin_in_doubt(self) -> _Row | None:
        return next(
            (row for row in self._rows if row.record.state == "doubt" and self.is_equal(row.record)), None
        )

    def take(self) -> _Row:
        write = self._write
        # A new claim must not forget that an earlier attempt of this call is in doubt.
        state: State = "claimed" if self.own is None else "writing"
        attempt = "" if self.own is None else self.own.record.attempt
        self.remove()
        found = self._connection.execute("SELECT run FROM runs WHERE id = ?", (write.run_id,)).fetchone()
        if found is None:
            raise self._database.damaged(f"the run `{write.run_id}` is missing")
        (number,) = self._connection.execute("SELECT coalesce(max(row), 0) + 1 FROM keys").fetchone()
        row = _Row(
            number, _Record(state, write.holder, found[0], write.run_id, write.arguments, attempt=attempt)
        )
        self._store(row)
        return row

    def change(self, state: State, result: Json = None) -> None:
        if self.own is not None:
            self._store(_Row(self.own.number, attrs.evolve(self.own.record, state=state, result=result)))

    def let_go(self) -> None:
        """Its write is in doubt if an attempt has begun."""
        if self.own is not None and self.own.record.state == "claimed":
            self.remove()
        elif self.own is not None and self.own.record.state == "writing":
            self.change("doubt")

    def remove(self) -> None:
        if self.own is not None:
            self._delete(self.own)
            self._rows.remove(self.own)
            self.own = None

    def _delete(self, row: _Row) -> None:
        self._connection.execute("DELETE FROM keys WHERE row = ?", (row.number,))

    def _store(self, row: _Row) -> None:
        """The time runs from when a write is found to be done or in doubt, so one in flight never expires."""
        once, text = self._write.tool.once, dump(attrs.asdict(row.record, recurse=False))
        expires = None if once is True or row.record.state in _UNDER_WAY else time.time() + once
        values = row.number, self._key, expires, text, zlib.crc32(text.encode())
        self._connection.execute("INSERT OR REPLACE INTO keys VALUES (?, ?, ?, ?, ?)", values)

    def _read(self, number: int, text: object, checksum: int) -> _Row:
        if not isinstance(text, str) or checksum != zlib.crc32(text.encode()):
            raise self._database.damaged(f"a key of `{self._write.tool.name}` is altered")
        return _Row(number, _Record(**json.loads(text)))
