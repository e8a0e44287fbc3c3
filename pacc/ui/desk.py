"""What the page can read and do, on either engine. Every method blocks, so the server calls it in a thread.

Looking never executes a run. A run that is acted on is passed to `go_on`, if this process executes any.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Unpack

from pacc.engine.local import LocalStore, can_retry
from pacc.engine.options import RunFilters, check_options
from pacc.engine.runs import RunRecord, load_record
from pacc.engine.store import RunStore, open_store
from pacc.engine.temporal.settings import Temporal
from pacc.ui.questions import Answer, Question, questions_of, why_gone
from pacc.views.report.content import content_of
from pacc_runtime.errors import AlreadyDecided, PaccError, RunNotFound, UsageError
from pacc_runtime.journal.journal import RunStatus, RunSummary
from pacc_runtime.values import Json

RUNS_PER_PAGE = 50
QUESTIONS_PER_PAGE = 50

_QUESTIONS_ABOVE_A_REPORT = 6
_MOST_PROBLEMS = 8
# On Temporal each is a query to a worker, and with no worker each takes seconds to fail.
_READ_AT_ONCE = 8


class Place(NamedTuple):
    """Of a question in the inbox. Answering others does not change it."""

    began: float
    run_id: str
    position: int


class Desk:
    def __init__(
        self, journal: Path, engine: Temporal | None, go_on: Callable[[str], None] | None = None
    ) -> None:
        self._journal = journal
        self._engine = engine
        self._executes = go_on is not None
        self._go_on = go_on or (lambda run_id: None)
        # By run, why this process could not take it up.
        self.troubles: dict[str, str] = {}
        # A run that only sleeps can ask nothing until its summary changes, so it is read once.
        self._asleep: set[RunSummary] = set()

    def runs(self, page: int, **filters: Unpack[RunFilters]) -> dict[str, Json]:
        filters |= {"limit": RUNS_PER_PAGE + 1, "offset": (page - 1) * RUNS_PER_PAGE}
        check_options(filters, RunFilters.__annotations__)
        with open_store(self._journal, self._engine) as store:
            found = store.runs(**filters)
        return {"runs": list(map(self._standing, found[:RUNS_PER_PAGE])), "more": len(found) > RUNS_PER_PAGE}

    def run(self, run_id: str) -> dict[str, Json]:
        record = load_record(run_id, self._journal, self._engine)
        with open_store(self._journal, self._engine) as store:
            questions = questions_of(record, store)
        return {
            "report": content_of(record),
            "standing": self._standing(record.summary) | {"is_cancelling": record.is_cancelling},
            "actions": self._actions(record),
            "questions": [question.to_dict() for question in questions[:_QUESTIONS_ABOVE_A_REPORT]],
            "count": len(questions),
        }

    def inbox(
        self, start: Place | None = None, run_id: str | None = None, **filters: Unpack[RunFilters]
    ) -> dict[str, Json]:
        """The oldest run's questions come first, so that new ones move nothing on the screen."""
        with open_store(self._journal, self._engine) as store:
            runs = [store.summary(run_id)] if run_id else self._unfinished(store, filters)
        stuck = ((run.run_id, self._trouble(run)) for run in runs)
        problems = [{"run": each, "message": trouble} for each, trouble in stuck if trouble]
        unreadable: list[dict[str, Json]] = []
        found = list(islice(self._questions_from(start, runs, unreadable), QUESTIONS_PER_PAGE + 1))
        return {
            "questions": [question.to_dict() for _, question in found[:QUESTIONS_PER_PAGE]],
            "next": list(found[-1][0]) if len(found) > QUESTIONS_PER_PAGE else None,
            "problems": unreadable + problems[:_MOST_PROBLEMS],
        }

    def fates(self, run_id: str, shown: dict[str, str]) -> dict[str, str]:
        """What has become of the questions that no longer wait. Both `shown`'s calls and these are by fingerprint."""
        try:
            record = load_record(run_id, self._journal, self._engine)
        except RunNotFound:
            return dict.fromkeys(shown, "The run has been deleted.")
        with open_store(self._journal, self._engine) as store:
            waiting = {question.fingerprint for question in questions_of(record, store)}
            return {key: why_gone(record, store, call) for key, call in shown.items() if key not in waiting}

    def answer(self, answers: Sequence[Answer], by: str) -> list[dict[str, Json]]:
        """Each is `stored`, `gone` or `refused` by itself, so that one stale answer does not cost the others."""
        asked: dict[str, dict[str, Question]] = {}
        outcomes: list[dict[str, Json]] = []
        with open_store(self._journal, self._engine) as store:
            for answer in answers:
                try:
                    if answer.run not in asked:
                        record = load_record(answer.run, self._journal, self._engine)
                        asked[answer.run] = {each.fingerprint: each for each in questions_of(record, store)}
                    if (question := asked[answer.run].get(answer.fingerprint)) is None:
                        raise AlreadyDecided("Already answered.")
                    question.store_answer(store, answer, by)
                except PaccError as error:
                    outcomes.append(self._not_stored(answer, error))
                else:
                    self._go_on(answer.run)
                    outcomes.append({"status": "stored"})
        return outcomes

    def act(self, run_id: str, action: str) -> None:
        record = load_record(run_id, self._journal, self._engine)
        if action not in self._actions(record):
            raise UsageError(
                f"The run cannot take `{action}` as it now stands. It is `{record.summary.status}`."
            )
        if action == "retry":
            with closing(LocalStore(self._journal)) as local:
                local.request_retry(run_id)
        elif action in ("cancel", "undo"):
            with open_store(self._journal, self._engine) as store:
                store.cancel(run_id, action == "undo")
        self._go_on(run_id)

    def _actions(self, record: RunRecord) -> list[str]:
        summary, is_local = record.summary, self._engine is None
        if summary.status in ("completed", "failed", "cancelled"):
            return ["retry"] if is_local and can_retry(record.header, record.history) else []
        actions = ["resume"] if summary.ready and self._executes else []
        return actions if record.is_cancelling else [*actions, "cancel", "undo"]

    def _standing(self, run: RunSummary) -> dict[str, Json]:
        return {
            "run": run.run_id,
            "title": run.title,
            "scope": run.scope,
            "status": run.status,
            "ready": run.ready,
            "began": run.created.isoformat(),
            "wakes_at": run.wakes_at and run.wakes_at.isoformat(),
            "trouble": self._trouble(run),
        }

    def _trouble(self, run: RunSummary) -> str | None:
        return self.troubles.get(run.run_id) if run.ready else None

    def _not_stored(self, answer: Answer, error: PaccError) -> dict[str, Json]:
        try:
            fate = self.fates(answer.run, {answer.fingerprint: answer.call}).get(answer.fingerprint)
        except PaccError:
            fate = None
        return {"status": "gone" if fate else "refused", "message": fate or str(error)}

    def _unfinished(self, store: RunStore, filters: RunFilters) -> list[RunSummary]:
        # A run can ask while its other steps go on. On Temporal, an interrupted one has been ended from outside.
        statuses: list[RunStatus] = (
            ["running", "waiting"] if self._engine else ["running", "interrupted", "waiting"]
        )
        runs = {run.run_id: run for status in statuses for run in store.runs(**filters | {"status": status})}
        if not any(filters.values()):
            self._asleep = self._asleep.intersection(runs.values())
        return sorted(runs.values(), key=lambda run: (run.created, run.run_id))

    def _questions_from(
        self, start: Place | None, runs: list[RunSummary], unreadable: list[dict[str, Json]]
    ) -> Iterator[tuple[Place, Question]]:
        """A run that cannot be read goes into `unreadable`, and does not hide the others."""
        later = (run for run in runs if start is None or (run.created.timestamp(), run.run_id) >= start[:2])
        with open_store(self._journal, self._engine) as store, ThreadPoolExecutor(_READ_AT_ONCE) as pool:
            asking = (run for run in later if self._may_ask(store, run))
            while len(unreadable) < _MOST_PROBLEMS and (batch := list(islice(asking, _READ_AT_ONCE))):
                for run, found in zip(
                    batch, (pool.map if self._engine else map)(self._read, batch), strict=True
                ):
                    if isinstance(found, str):
                        unreadable.append({"run": run.run_id, "message": found})
                        continue
                    for question in found:
                        place = Place(run.created.timestamp(), run.run_id, question.position)
                        if start is None or place >= start:
                            yield place, question

    def _may_ask(self, store: RunStore, run: RunSummary) -> bool:
        """A journal can say no without a replay."""
        if run in self._asleep:
            return False
        if self._engine is not None:
            return True
        try:
            reasons = {question["reason"] for question in store.history(run.run_id).open_questions().values()}
        except PaccError:
            return True
        self._note_sleep(run, reasons)
        return bool(reasons - {"timer"})

    def _note_sleep(self, run: RunSummary, reasons: set[str]) -> None:
        if reasons == {"timer"} and run.status == "waiting" and not run.ready:
            self._asleep.add(run)

    def _read(self, run: RunSummary) -> list[Question] | str:
        """Its questions, or why it cannot be read."""
        try:
            record = load_record(run.run_id, self._journal, self._engine)
            self._note_sleep(run, {each.reason for each in record.result.waiting})
            with open_store(self._journal, self._engine) as store:
                return questions_of(record, store)
        except RunNotFound:
            return []
        except PaccError as error:
            return str(error)
