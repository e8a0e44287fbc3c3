"""Looks at runs on Temporal, decides their waiting calls, and cancels them."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

import attrs

from pacc.running.header import Header
from pacc.running.records import RunRecord, call_record
from pacc.temporal.connection import connect, parcels_of
from pacc.temporal.settings import Temporal
from pacc_runtime.drivers.replay import recorded_calls
from pacc_runtime.drivers.temporal.following import Follower
from pacc_runtime.drivers.temporal.mirror import Mirror
from pacc_runtime.drivers.temporal.remote import RemoteRun, list_runs
from pacc_runtime.errors import UsageError
from pacc_runtime.journal.entries import History
from pacc_runtime.journal.journal import RunStatus, RunSummary
from pacc_runtime.machine.commands import Outcome
from pacc_runtime.suggest import suggestion
from pacc_runtime.threads import DaemonExecutor
from pacc_runtime.values import Json

_T = TypeVar("_T")


@attrs.frozen
class _Found:
    header: Header
    stored_header: Json
    follower: Follower

    def history(self) -> History:
        return History(self.header.run_id, self.stored_header, self.follower.mirror.journal_entries())


def runs(engine: Temporal) -> list[RunSummary]:
    async def listed() -> list[RunSummary]:
        return await list_runs(await connect(engine))

    return _blocking(listed())


def history(engine: Temporal, run_id: str) -> History:
    return _blocking(_find(engine, run_id)).history()


def inspect_run(engine: Temporal, run_id: str) -> RunRecord:
    async def inspect() -> RunRecord:
        found = await _find(engine, run_id)
        header, follower = found.header, found.follower
        result = header.present(follower.result())
        stopped: RunStatus = "running" if follower.ending is None else "interrupted"
        status = stopped if result.status == "cancelled" or result.status == "rejected" else result.status
        summary = RunSummary(run_id, status, (await follower.remote.describe())[0], header.title)
        return RunRecord(
            summary, header, result, list(map(call_record, recorded_calls(header.machine(), found.history())))
        )

    return _blocking(inspect())


def decide(engine: Temporal, run_id: str, call: str, decision: Outcome, reasons: tuple[str, ...]) -> None:
    """Answer a call that waits for one of `reasons`. The first answer stands."""

    async def send() -> None:
        found = await _find(engine, run_id)
        follower, mirror = found.follower, found.follower.mirror
        decided = UsageError(f"`{call}` of the run `{run_id}` has been decided already.")
        questions = {} if follower.ending else mirror.questions()
        if call in mirror.decisions:
            raise decided
        if call not in questions:
            hint = suggestion(call, questions, "waiting calls")
            raise UsageError(f"No call `{call}` waits in the run `{run_id}`.{hint}")
        if (reason := questions[call].reason) not in reasons:
            needed = "`approve` or `deny`" if reason == "approval" else "`resolve`"
            raise UsageError(f"`{call}` waits for the reason `{reason}`, so it takes {needed}.")
        await follower.decide(call, decision)
        await follower.patiently(follower.catch_up)
        if call not in mirror.decisions:
            raise UsageError(f"The run `{run_id}` ended before the decision reached it.")
        if mirror.decisions[call] != decision:
            raise decided

    _blocking(send())


def cancel(engine: Temporal, run_id: str) -> None:
    async def send() -> None:
        remote = RemoteRun(await connect(engine), run_id)
        await remote.definition()
        if (await remote.describe())[1]:
            raise UsageError(f"The run `{run_id}` has ended already.")
        await remote.cancel()

    _blocking(send())


async def _find(engine: Temporal, run_id: str) -> _Found:
    remote, parcels = RemoteRun(await connect(engine), run_id), parcels_of(engine)
    stored = parcels.unpack((await remote.definition())["header"])
    header = Header.from_dict(run_id, stored)
    follower = Follower(remote, Mirror(header.machine(), parcels))
    await follower.catch_up()
    return _Found(header, stored, follower)


def _blocking(request: Coroutine[Any, Any, _T]) -> _T:
    """On a thread, since the caller's own may have an event loop."""
    answer: _T = DaemonExecutor().submit(asyncio.run, request).result()
    return answer
