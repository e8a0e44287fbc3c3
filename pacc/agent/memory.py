"""The plan store: every plan version that an agent compiled, in the journal's database. It is the agent's memory."""

import json
import logging
import re
import time
from datetime import UTC, datetime

import attrs

from pacc.agent.prompt_files import abridged
from pacc.agent.results import AgentResult, PlanVersion
from pacc_runtime.errors import JournalError
from pacc_runtime.journal.journal import Journal
from pacc_runtime.result import Result
from pacc_runtime.values import Json, dump

# Of each kind, good and bad, from among the latest plans.
_RECALLED = 2
_SEARCHED = 2_000
_LEAST_SIMILARITY = 0.3
_RECALLED_LENGTH = 2_000
_WORD = re.compile(r"[^\W\d_]+")
_COLUMNS = "run_id, version, parent, created, goal, status, plan, findings, untrusted"


@attrs.frozen
class StoredPlan:
    run_id: str
    version: int
    parent: int | None
    created: datetime
    goal: str
    status: str
    plan: Json
    findings: list[str]
    untrusted: bool

    @property
    def id(self) -> str:
        return f"{self.run_id}/{self.version}"

    def to_dict(self) -> dict[str, Json]:
        return {"id": self.id} | attrs.asdict(self, recurse=False) | {"created": self.created.isoformat()}


class PlanStore:
    def __init__(self, journal: Journal) -> None:
        self._database = journal.database

    def save(self, result: AgentResult) -> None:
        rows = [_row(result, version) for version in result.plans]
        with self._database.transaction() as connection:
            connection.executemany(
                f"INSERT OR REPLACE INTO plans ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows
            )

    def plans(self, run_id: str | None = None) -> list[StoredPlan]:
        """Newest first."""
        return self._select("WHERE ?1 IS NULL OR run_id = ?1 ORDER BY rowid DESC", run_id)

    def delete(self, plans: list[StoredPlan]) -> None:
        with self._database.transaction() as connection:
            keys = [(plan.run_id, plan.version) for plan in plans]
            connection.executemany("DELETE FROM plans WHERE run_id = ? AND version = ?", keys)

    def recall(self, goal: str) -> list[Json]:
        """The successes and failures whose goals share the most words with this one.

        A plan that untrusted text could have shaped is never recalled, or that text would outlive its run.
        """
        words = _words(goal)
        recalled: list[Json] = []
        for status in ("completed", "failed"):
            with self._database.transaction(write=False) as connection:
                latest = connection.execute(
                    "SELECT rowid, goal FROM plans WHERE status = ? AND NOT untrusted ORDER BY rowid DESC LIMIT ?",
                    (status, _SEARCHED),
                ).fetchall()
            ranked = sorted(((_similarity(words, _words(other)), row) for row, other in latest), reverse=True)
            for similarity, row in ranked[:_RECALLED]:
                if similarity >= _LEAST_SIMILARITY:
                    recalled += map(_memory, self._select("WHERE rowid = ?", row))
        return recalled

    def _select(self, condition: str, parameter: object) -> list[StoredPlan]:
        with self._database.transaction(write=False) as connection:
            rows = connection.execute(f"SELECT {_COLUMNS} FROM plans {condition}", (parameter,)).fetchall()
        try:
            return [
                StoredPlan(
                    run,
                    version,
                    parent,
                    datetime.fromtimestamp(at, UTC),
                    goal,
                    status,
                    json.loads(plan),
                    json.loads(findings),
                    bool(untrusted),
                )
                for run, version, parent, at, goal, status, plan, findings, untrusted in rows
            ]
        except (ValueError, TypeError, OverflowError):
            raise self._database.damaged("a stored plan cannot be read") from None


def remember(journal: Journal, result: Result) -> None:
    if isinstance(result, AgentResult) and result.plans:
        # The run is safely recorded, and its result must not be lost over this.
        try:
            PlanStore(journal).save(result)
        except JournalError as error:
            logging.getLogger("pacc").warning("The run's plans were not stored. %s", error)


def _row(result: AgentResult, each: PlanVersion) -> tuple[object, ...]:
    origin = result.run_id, each.version, each.version - 1 or None, time.time(), result.goal
    return *origin, each.status, dump(each.plan), dump(list(each.findings)), each.untrusted


def _memory(stored: StoredPlan) -> Json:
    return {
        "goal": abridged(stored.goal, 300),
        "plan": abridged(stored.plan, _RECALLED_LENGTH),
        "status": stored.status,
        "findings": [abridged(finding, 300) for finding in stored.findings[:3]],
    }


def _words(text: str) -> set[str]:
    """Scripts that are written without spaces give long runs, which are compared by their pairs of characters."""
    words = set()
    for word in _WORD.findall(text[:_RECALLED_LENGTH].casefold()):
        words |= {word} if word < "\u0e00" else {word[i : i + 2] for i in range(len(word))}
    return words


def _similarity(first: set[str], second: set[str]) -> float:
    return len(first & second) / (len(first | second) or 1)
