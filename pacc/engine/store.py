"""Where runs are kept: in a journal file, or on Temporal.

`open_store` is the one place that chooses between the two. A store offers only what each engine has to do in its own
way. Whatever can be built from that is written once, above the store, in `runs.py`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TYPE_CHECKING, Protocol, Unpack

from pacc.engine.local import LocalStore
from pacc.engine.options import ResumeOptions, RunFilters, StrPath
from pacc.engine.prepare import Launch
from pacc.engine.temporal.settings import Temporal
from pacc.program import Tools
from pacc_runtime.drivers.mailbox import Delivery
from pacc_runtime.errors import UsageError
from pacc_runtime.journal.entries import History
from pacc_runtime.machine.commands import Outcome
from pacc_runtime.result import Result
from pacc_runtime.values import Json

if TYPE_CHECKING:
    from pacc_runtime.drivers.reporter import EventQueue
    from pacc_runtime.journal.journal import PlanStore, RunSummary


class Session(Protocol):
    """One process's part in a run, from the run's start or from where its record ends."""

    @property
    def run_id(self) -> str: ...

    @property
    def options(self) -> ResumeOptions: ...

    async def drive(self, observer: EventQueue | None = None, *, owns_loop: bool = False) -> Result:
        """Returns once the run has ended, has nothing to do but wait, or was stopped."""

    def stop(self) -> None:
        """A local run stops and can be resumed. One on Temporal goes on without this process."""

    def poke(self) -> None:
        """Look now for events, decisions and a request to cancel, and not at the next poll. Call it on the loop."""


class RunStore(Protocol):
    """An unknown run, and an operation that the engine lacks, raise UsageError."""

    def begin(self, launch: Launch, options: ResumeOptions) -> AbstractContextManager[Session]: ...

    def take_over(
        self, run_id: str, tools: Tools, options: ResumeOptions, retry_failed: bool
    ) -> AbstractContextManager[Session]: ...

    def runs(self, **filters: Unpack[RunFilters]) -> list[RunSummary]:
        """Newest first."""

    def summary(self, run_id: str) -> RunSummary: ...

    def history(self, run_id: str) -> History: ...

    def snapshot(self, run_id: str) -> tuple[RunSummary, History, Result | None]:
        """The result is None if replaying the history gives it. Temporal can end a run from outside its history."""

    def decide(
        self,
        run_id: str,
        decisions: Mapping[str, Outcome],
        reasons: tuple[str, ...],
        seen: Mapping[str, Json] | None = None,
    ) -> None:
        """Answer calls that wait for one of `reasons`, once all are seen to. A call's first answer stands.

        With `seen`, each call must still have these arguments.
        """

    def decisions(self, run_id: str) -> dict[str, Outcome]:
        """The answers that the run's history may not have yet."""

    def kept_events(self, run_id: str, history: History) -> list[Delivery]:
        """The delivered events that no wait has taken or dropped, oldest first."""

    def signal(self, run_id: str, name: str, value: Json, id: str | None, by: str | None = None) -> bool:
        """False if the run has had that `id`. It refuses a value that its `wait` would, and a run that has ended."""

    def cancel(self, run_id: str, undo: bool) -> None:
        """It refuses a run that has ended, and does not wait for this one to."""

    def cancel_request(self, run_id: str) -> bool | None:
        """The `undo` of a request to cancel that the run's history may not have yet. None if there is none."""

    def delete(self, run_id: str) -> None: ...

    def plan_store(self) -> PlanStore:
        """On either engine it is in the journal file, which has to exist."""


@contextmanager
def open_store(journal: StrPath | None, engine: Temporal | None = None) -> Iterator[RunStore]:
    """Nothing is opened until it is needed. With neither a journal nor an engine, a new run stays in memory."""
    if not isinstance(engine, Temporal | None):
        raise UsageError(f"`engine` must be a `pacc.Temporal(...)`, not {engine!r}.")
    with closing(LocalStore(journal)) as local:
        if engine is None:
            yield local
        else:
            from pacc.engine.temporal.client import TemporalStore

            yield TemporalStore(engine, local)


@contextmanager
def begin(launch: Launch, options: ResumeOptions) -> Iterator[Session]:
    journal, engine = options.get("journal"), options.get("engine")
    with open_store(journal, engine) as store, store.begin(launch, options) as session:
        yield session


@contextmanager
def take_over(
    run_id: str, tools: Tools, options: ResumeOptions, retry_failed: bool = False
) -> Iterator[Session]:
    if not isinstance(retry_failed, bool):
        raise UsageError(f"`retry_failed` must be True or False, not {retry_failed!r}.")
    journal, engine = options.get("journal"), options.get("engine")
    with (
        open_store(journal, engine) as store,
        store.take_over(run_id, tools, options, retry_failed) as session,
    ):
        yield session
