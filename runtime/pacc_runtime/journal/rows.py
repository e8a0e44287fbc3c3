"""Entries as rows. A long value is stored once per run, however many entries hold it."""

import hashlib
import json
import sqlite3
import zlib
from typing import Any

from pacc_runtime.journal.database import Database
from pacc_runtime.journal.entries import Entry
from pacc_runtime.values import Json, dump

_LONGEST_INLINE = 900
# No JSON text starts with this.
_BLOB = "#"


def insert_entries(connection: sqlite3.Connection, run: int, first: int, entries: list[Entry]) -> None:
    rows = []
    for seq, (kind, at, call, value, message, started) in enumerate(entries, first):
        text = "null" if value is None else dump(value)
        if len(text) > _LONGEST_INLINE:
            data = text.encode()
            text = _digest(data)
            connection.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", (run, text, data))
        rows.append(
            (run, seq, kind, at, call, text, message, started, _checksum(seq, kind, call, text, message))
        )
    connection.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)


def select_entries(database: Database, run: int) -> list[Entry]:
    """All of a run's entries, or an error: one that went missing could let a write repeat."""
    entries: list[Entry] = []
    blobs: dict[str, Json] = {}
    rows = database.connection.execute(
        "SELECT kind, at, call, value, message, started, checksum FROM events WHERE run = ? ORDER BY seq",
        (run,),
    )
    for seq, (kind, at, call, text, message, started, checksum) in enumerate(rows):
        if checksum != _checksum(seq, kind, call, text, message) or not isinstance(at, float):
            raise database.damaged(f"event {seq} of this run is missing or altered")
        if text.startswith(_BLOB):
            if text not in blobs:
                blobs[text] = _select_blob(database, run, text)
            value = blobs[text]
        else:
            value = None if text == "null" else json.loads(text)
        entries.append(Entry(kind, at, call, value, message, started))
    if not entries:
        raise database.damaged("this run has no events")
    return entries


def _select_blob(database: Database, run: int, digest: str) -> Json:
    row = database.connection.execute(
        "SELECT json FROM blobs WHERE run = ? AND digest = ?", (run, digest)
    ).fetchone()
    if row is None or not isinstance(row[0], bytes) or _digest(row[0]) != digest:
        raise database.damaged("a stored value is missing or altered")
    return json.loads(row[0])


def _digest(data: bytes) -> str:
    return _BLOB + hashlib.sha256(data).hexdigest()


def _checksum(seq: int, kind: Any, call: Any, text: Any, message: Any) -> int:
    return zlib.crc32(f"{seq}\n{kind}\n{call}\n{text}\n{message}".encode())
