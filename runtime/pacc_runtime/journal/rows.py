"""Entries and decisions as rows, each with a checksum.

A long value is stored once per run, however many entries hold it.
"""

import hashlib
import json
import sqlite3
import struct
import time
import zlib

from pacc_runtime.collector import collector_paused
from pacc_runtime.errors import JournalError
from pacc_runtime.journal.database import Database
from pacc_runtime.journal.entries import Entry
from pacc_runtime.machine.commands import Outcome
from pacc_runtime.values import Json, dump

_LONGEST_INLINE = 900
# No JSON text starts with this.
_BLOB = "#"


def insert_entries(connection: sqlite3.Connection, run: int, first: int, entries: list[Entry]) -> None:
    """Append to a run that has `first` entries. If it has not, the lock has failed, and this stops the old owner."""
    grow = "UPDATE runs SET length = ? WHERE run = ? AND length = ?"
    if not connection.execute(grow, (first + len(entries), run, first)).rowcount:
        raise JournalError("Another process has taken over or deleted this run, so this one has stopped.")
    rows = []
    for seq, (kind, at, call, value, message, started) in enumerate(entries, first):
        text = "null" if value is None else dump(value)
        if len(text) > _LONGEST_INLINE:
            data = text.encode()
            text = _digest(data)
            connection.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", (run, text, data))
        checksum = _checksum(f"{seq}\n{kind}\n{call}\n{text}\n{message}", at, started)
        rows.append((run, seq, kind, at, call, text, message, started, checksum))
    connection.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)


@collector_paused()
def select_entries(database: Database, run: int) -> list[Entry]:
    """All of a run's entries, or an error: one that went missing could let a write repeat."""
    entries: list[Entry] = []
    blobs: dict[str, Json] = {}
    rows = database.connection.execute(
        "SELECT kind, at, call, value, message, started, checksum FROM events WHERE run = ? ORDER BY seq",
        (run,),
    )
    for seq, (kind, at, call, text, message, started, checksum) in enumerate(rows):
        if checksum != _checksum(f"{seq}\n{kind}\n{call}\n{text}\n{message}", at, started):
            raise database.damaged(f"event {seq} of this run is missing or altered")
        if text.startswith(_BLOB):
            if text not in blobs:
                blobs[text] = _select_blob(database, run, text)
            value = blobs[text]
        else:
            value = None if text == "null" else json.loads(text)
        entries.append(Entry(kind, at, call, value, message, started))
    length = database.connection.execute("SELECT length FROM runs WHERE run = ?", (run,)).fetchone()
    if not entries or length != (len(entries),):
        raise database.damaged(f"event {len(entries)} of this run is missing or altered")
    return entries


def insert_decision(connection: sqlite3.Connection, run: int, call: str, decision: Outcome) -> None:
    """The first answer to a question stands."""
    kind, at, text, message = decision.kind, time.time(), dump(decision.value), decision.message
    row = run, call, kind, at, text, message, _checksum(f"{call}\n{kind}\n{text}\n{message}", at)
    connection.execute("INSERT OR IGNORE INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def select_decisions(database: Database, run: int, call: str | None = None) -> dict[str, Outcome]:
    select = "SELECT call, kind, at, value, message, checksum FROM decisions WHERE run = ?"
    if call is None:
        rows = database.connection.execute(f"{select} ORDER BY rowid", (run,))
    else:
        rows = database.connection.execute(f"{select} AND call = ?", (run, call))
    decisions = {}
    for decided, kind, at, text, message, checksum in rows:
        if checksum != _checksum(f"{decided}\n{kind}\n{text}\n{message}", at):
            raise database.damaged("a person's decision is altered")
        decisions[decided] = Outcome(kind, json.loads(text), message)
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


def _checksum(text: str, at: float, started: float | None = None) -> int:
    try:
        return zlib.crc32(text.encode(), zlib.crc32(struct.pack("<dd", at, started or 0.0)))
    except struct.error:
        return -1  # Only a damaged row has something else for a time.
