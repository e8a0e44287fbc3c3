"""`pacc.RunHandle`. It holds only a run's id, so it works alike whichever process executes the run."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from pacc.engine.store import open_store
from pacc.runner.host import Host
from pacc_runtime.errors import UsageError
from pacc_runtime.events import Event
from pacc_runtime.journal.journal import RunSummary
from pacc_runtime.result import Result
from pacc_runtime.threads import run_in_thread


class RunHandle:
    """A run, as `Runner.start` and `Runner.get` give it. Dropping it, or cancelling a wait on it, leaves the run alone.

    Attributes:
        is_new: The call that gave this handle began the run, and did not attach to one.
    """

    def __init__(self, host: Host, run_id: str, *, is_new: bool = False) -> None:
        self._host = host
        self.run_id = run_id
        self.is_new = is_new

    async def result(self) -> Result:
        """The result, once the run has completed, failed or been cancelled. That may take days."""
        return await self._host.result(self.run_id)

    async def settled(self) -> Result:
        """The result once the run has ended, or has nothing to do but wait: what `pacc.run` would return."""
        return await self._host.settled(self.run_id)

    async def summary(self) -> RunSummary:
        """How the run stands now."""

        def read() -> RunSummary:
            with open_store(self._host.journal, self._host.engine) as store:
                return store.summary(self.run_id)

        summary: RunSummary = await run_in_thread(read)
        return summary

    async def events(self, after: Event | int | None = None) -> AsyncGenerator[Event, None]:
        """The run's events from its start, and then as they happen, up to its one `RunEnded`.

        Each has a `position`, which is the same for every reader. `after` is the last event that you have, or its
        position.
        """
        seen = self._position(after)
        position = 0
        async with aclosing(self._host.events(self.run_id)) as events:
            async for event in events:
                position += 1
                if position > seen:
                    # Nobody else has the event.
                    object.__setattr__(event, "position", position)
                    yield event

    def _position(self, after: Event | int | None) -> int:
        if after is None:
            return 0
        if type(after) is int and after >= 0:
            return after
        if not isinstance(after, Event):
            raise UsageError(f"`after` must be an event, or its `position`, not {after!r}.")
        if after.position is None or after.run_id != self.run_id:
            raise UsageError(f"`after` must be an event that `events()` gave for the run `{self.run_id}`.")
        return after.position

    def __repr__(self) -> str:
        return f"<pacc.RunHandle {self.run_id}>"
