"""Which runs there are, how they stand, and which of them are due. No query reads a run's history.

A run's status is not stored. It follows from its last entry, and from whether a process holds its lock.
"""

import enum
from collections.abc import Container, Iterator
from datetime import UTC, datetime
from typing import Final, NamedTuple

import attrs

from pacc_runtime.errors import PaccError
from pacc_runtime.journal.entries import CANCELLED_FOR_GOOD, History, RunStatus
from pacc_runtime.journal.sqlite import Database, RunLock, select_decisions, select_entries
from pacc_runtime.values import well_formed


class AnyScope(enum.Enum):
    """For a filter, where None means the runs that have no scope."""

    ANY = "any"

    def __repr__(self) -> str:
        return "ANY"


ANY: Final = AnyScope.ANY

_ENDED = ("completed", "failed", "cancelled")
_LATEST_TIMESTAMP = 1e11
_ROWS_PER_READ = 500
_RECORDED_STATUS = f"""coalesce((
    SELECT CASE WHEN kind = 'closed' THEN CASE value
        WHEN '"completed"' THEN 'completed' WHEN '"failed"' THEN 'failed' WHEN '"waiting"' THEN 'waiting'
        WHEN '"{CANCELLED_FOR_GOOD}"' THEN 'cancelled'
    END END
    FROM events WHERE events.run = listed.run ORDER BY seq DESC LIMIT 1
), 'interrupted')"""
_FIRST_FORMAT_RUNS = "(SELECT *, NULL AS scope, NULL AS wakes_at, 0 AS due_at FROM runs)"


@attrs.frozen
class RunSummary:
    """A run is `interrupted` when its process died, or was stopped, before its end. A `cancelled` one has ended.

    It is `ready` when a resume would make progress: it was interrupted, a call that it waits for has been decided, an
    event that it waits for has come, a timer is due, or someone has asked to cancel it. `wakes_at` is the next
    deadline of a run that is `waiting`.
    """

    run_id: str
    status: RunStatus
    created: datetime
    title: str | None
    ready: bool = False
    scope: str | None = attrs.field(default=None, kw_only=True)
    wakes_at: datetime | None = attrs.field(default=None, kw_only=True)


class _Row(NamedTuple):
    run: int
    run_id: str
    created: float
    title: str | None
    scope: str | None
    wakes_at: float | None
    due_at: float | None
    status: RunStatus


class Listing:
    """It reads outside any transaction, since an owner may end between a look at its row and a look at its lock."""

    def __init__(self, database: Database) -> None:
        self._database = database
        # SQLite's own folding knows only ASCII.
        database.connection.create_function("casefold", 1, _casefold, deterministic=True)

    def summary(self, run: int, now: float) -> RunSummary | None:
        rows = self._select("run = :run", run=run)
        return self._summary(rows[0], now, is_thorough=True) if rows else None

    def newest(
        self, scope: str | AnyScope | None, status: RunStatus | None, search: str | None, now: float
    ) -> Iterator[RunSummary]:
        conditions = ["run < :before"]
        values: dict[str, object] = {"before": float("inf")}
        if scope is not ANY:
            conditions.append("scope IS :scope")
            values["scope"] = scope and well_formed(scope)
        if search:
            conditions.append("(instr(casefold(id), :search) OR instr(casefold(title), :search))")
            values["search"] = well_formed(search).casefold()
        if status == "running":
            conditions.append("status = 'interrupted'")
        elif status is not None:
            conditions.append("status = :status")
            values["status"] = status
        query = f"{' AND '.join(conditions)} ORDER BY run DESC LIMIT {_ROWS_PER_READ}"
        while rows := self._select(query, **values):
            for row in rows:
                summary = self._summary(row, now)
                if summary is not None and status in (None, summary.status):
                    yield summary
            values["before"] = rows[-1].run

    def due(self, now: float, skip: Container[str]) -> list[str]:
        rows = self._select("due_at <= :now ORDER BY due_at, run", now=now)
        summaries = (self._summary(row, now) for row in rows if row.run_id not in skip)
        return [summary.run_id for summary in summaries if summary is not None and summary.ready]

    def next_wake(self, after: float) -> float | None:
        select = f"SELECT min(due_at) FROM {self._runs()} WHERE due_at > ?"
        (wake,) = self._database.connection.execute(select, (after,)).fetchone()
        return wake if isinstance(wake, float) else None

    def _runs(self) -> str:
        return "runs" if self._database.is_current() else _FIRST_FORMAT_RUNS

    def _select(self, condition: str, **values: object) -> list[_Row]:
        columns = f"run, id, created, title, scope, wakes_at, due_at, {_RECORDED_STATUS} AS status"
        select = f"SELECT {columns} FROM {self._runs()} AS listed WHERE {condition}"
        rows = list(map(_Row._make, self._database.connection.execute(select, values).fetchall()))
        if not all(map(_is_sound, rows)):
            raise self._database.damaged("its list of runs is altered")
        return rows

    def _summary(self, row: _Row, now: float, *, is_thorough: bool = False) -> RunSummary | None:
        """None if the run has been deleted meanwhile.

        A run that is stored as waiting has an owner only just after its close, or until a resume's first commit. A
        look at a lock costs thirty times what a row does, so only a thorough summary takes one for that.
        """
        status = row.status
        if status not in _ENDED and (is_thorough or status == "interrupted"):
            if RunLock(self._database.path, row.run).is_held():
                status = "running"
            elif again := self._select("run = :run", run=row.run):
                row, status = again[0], again[0].status
            else:
                return None
        ready, wakes_at = status == "interrupted", None
        if status == "waiting":
            # The first release does not say when a run is due.
            ready = self._has_new_decision(row) if row.due_at == 0 else _is_due(row, now)
            wakes_at = None if row.wakes_at is None else datetime.fromtimestamp(row.wakes_at, UTC)
        created = datetime.fromtimestamp(row.created, UTC)
        return RunSummary(row.run_id, status, created, row.title, ready, scope=row.scope, wakes_at=wakes_at)

    def _has_new_decision(self, row: _Row) -> bool:
        # One run that is damaged, or was deleted meanwhile, must not keep the others from being listed.
        try:
            with self._database.transaction(write=False):
                if not (decided := select_decisions(self._database, row.run)):
                    return False
                _, *entries = select_entries(self._database, row.run, results=False)
        except PaccError:
            return False
        return not decided.keys().isdisjoint(History.from_stored(row.run_id, {}, entries).open_questions())


def _is_due(row: _Row, now: float) -> bool:
    return row.due_at is not None and row.due_at <= now


def _is_sound(row: _Row) -> bool:
    times = row.created, row.wakes_at or 0, row.due_at or 0
    has_times = all(isinstance(at, int | float) and 0 <= at < _LATEST_TIMESTAMP for at in times)
    has_texts = isinstance(row.title, str | None) and isinstance(row.scope, str | None)
    return has_times and has_texts and isinstance(row.run_id, str)


def _casefold(text: object) -> str:
    return text.casefold() if isinstance(text, str) else ""
