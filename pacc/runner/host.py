"""What a runner needs of an engine. All else is written once, above it."""

from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from pacc.engine.header import Header
from pacc.engine.options import RunOptions, StrPath
from pacc.engine.prepare import Launch
from pacc.engine.temporal.settings import Temporal
from pacc.runner.equipment import Owner
from pacc_runtime.errors import UsageError
from pacc_runtime.events import Event
from pacc_runtime.result import Result

ENDED = ("completed", "failed", "cancelled")


class Host(Protocol):
    @property
    def journal(self) -> StrPath: ...

    @property
    def engine(self) -> Temporal | None: ...

    def serving(self) -> AbstractAsyncContextManager[None]:
        """Executes runs meanwhile. On leaving, calls in flight get their grace period."""

    async def start(self, launch: Launch, options: RunOptions, owner: Owner) -> None:
        """Returns once the run is stored. Raises RunExists."""

    def attach(self, header: Header, owner: Owner) -> None:
        """An equal `start` has found the run, and brings tools and models that can finish it."""

    def wake(self, run_id: str) -> None:
        """This process has just stored an event, a decision or a request for the run."""

    async def header(self, run_id: str) -> Header: ...

    def events(self, run_id: str) -> AsyncGenerator[Event, None]:
        """From the run's start to its end, the same for every reader. Each is the reader's own."""

    async def result(self, run_id: str) -> Result:
        """Once the run has ended."""

    async def settled(self, run_id: str) -> Result:
        """Once the run has ended, or has nothing to do but wait."""


def has_stopped() -> UsageError:
    return UsageError("The runner is not running. Use it inside `async with pacc.Runner(...) as runner:`.")


def left_unfinished(run_id: str) -> UsageError:
    return UsageError(
        f"The runner has stopped, and the run `{run_id}` has not ended. The next runner takes it up."
    )
