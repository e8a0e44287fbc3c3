"""An index to a few results of each tool that declares no result type. Events do not name their tool.

No run depends on it. Its rows are among the run's blobs, so that any version of pacc deletes them with the run.
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from pacc_runtime.journal.sqlite import Database
from pacc_runtime.schemas import describe_type
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json, dump

# Of one tool: how many results a session lists, and how many are read back.
_LISTED = 3
_READ = 5
# Bounds on one reading: the latest runs, and the characters of one value and of all.
_MAX_RUNS = 1_000
_MAX_LENGTH = 1 << 20
_MAX_TOTAL_LENGTH = 8 << 20
_LATEST = """SELECT run, json FROM blobs
    WHERE run IN (SELECT run FROM runs WHERE {scope} IS ? ORDER BY run DESC LIMIT ?)
        AND digest BETWEEN 'sample:' AND 'sample;'
    ORDER BY run DESC, digest"""
# A value may follow its call's digest and a space, and may be the digest of a blob (see `sqlite.py`).
_VALUE = """SELECT CASE WHEN length(coalesce(json, text)) <= ?3 THEN coalesce(json, text) END
    FROM (
        SELECT CASE WHEN value LIKE '@%' THEN substr(value, instr(value, ' ') + 1) ELSE value END AS text
        FROM events WHERE run = ?1 AND seq = ?2 AND kind = 'returned'
    ) LEFT JOIN blobs ON run = ?1 AND digest = text"""


class SampleRow(NamedTuple):
    seq: int
    tool: str
    untrusted: bool


class Sample(NamedTuple):
    value: Json
    # A stranger may have shaped it.
    untrusted: bool


def is_sampled(tool: ToolSpec) -> bool:
    """A journal has a result from before its guardrails, which may have been meant for no model to see."""
    if any(guardrail.on == "result" for guardrail in tool.guardrails):
        return False
    return describe_type(tool.output_schema, 30).removesuffix(" | null").strip("[]") in ("any", "object")


class Sampler:
    """Picks the results of one session. A resumed one cannot tell whether the run has read untrusted data."""

    def __init__(self, *, resumed: bool) -> None:
        self._seen: Counter[str] = Counter()
        # Any tool may hand on what an untrusted one gave.
        self._untrusted = resumed

    def pick(self, tool: ToolSpec, seq: int) -> SampleRow | None:
        if self._seen[tool.name] >= _LISTED:
            return None
        self._seen[tool.name] += 1
        self._untrusted |= bool(tool.untrusted)
        return SampleRow(seq, tool.name, self._untrusted) if is_sampled(tool) else None


def insert_samples(connection: sqlite3.Connection, run: int, rows: list[SampleRow]) -> None:
    for row in rows:
        connection.execute(
            "INSERT INTO blobs VALUES (?, ?, ?)", (run, f"sample:{row.seq}", dump(list(row)).encode())
        )


def select_samples(
    database: Database, is_wanted: Callable[[str], bool], scope: str | None
) -> dict[str, list[Sample]]:
    """By tool, from the newest runs of the scope. One that is too long or cannot be read is left out."""
    samples: dict[str, list[Sample]] = {}
    tried: Counter[str] = Counter()
    room = _MAX_TOTAL_LENGTH
    connection, latest = database.connection, _LATEST.format(scope=database.scope_column())
    for run, row in connection.execute(latest, (scope, _MAX_RUNS)).fetchall():
        with suppress(ValueError, TypeError):
            seq, tool, untrusted = json.loads(row)
            tried[tool] += 1
            if tried[tool] <= _READ and is_wanted(tool):
                (text,) = connection.execute(_VALUE, (run, seq, min(room, _MAX_LENGTH))).fetchone()
                room -= len(text)
                sample = Sample(json.loads(text), bool(untrusted))
                samples.setdefault(tool, []).append(sample)
    return samples
