"""A session that starts a run on Temporal, or attaches to one, and follows it. Stopping it only detaches."""

import asyncio
import inspect

from pacc.running.header import Header
from pacc.running.options import ResumeOptions
from pacc.temporal.connection import connect, parcels_of
from pacc.temporal.needs import needs_of
from pacc.temporal.settings import Temporal, task_queue_of
from pacc_runtime.drivers.reporting import notify
from pacc_runtime.drivers.temporal.following import Follower
from pacc_runtime.drivers.temporal.messages import Run
from pacc_runtime.drivers.temporal.mirror import Mirror
from pacc_runtime.drivers.temporal.parcels import MAX_PARCEL, Parcels, StoreError, TooLarge
from pacc_runtime.drivers.temporal.remote import RemoteRun
from pacc_runtime.errors import UsageError
from pacc_runtime.events import RunEnded
from pacc_runtime.machine.commands import AskPerson, Outcome
from pacc_runtime.result import Result
from pacc_runtime.threads import asyncio_task, run_in_thread

DEFAULT_GRACE = 10.0


class TemporalSession:
    # Of a run that exists, it is known once `drive` has found that run.
    header: Header

    def __init__(self, engine: Temporal, run: Header | str, options: ResumeOptions) -> None:
        self.options = options
        self.run_id = run if isinstance(run, str) else run.run_id
        self._engine = engine
        self._is_new = isinstance(run, Header)
        self._stopped = asyncio.Event()
        if isinstance(run, Header):
            self.header = run

    async def drive(self, *, owns_loop: bool = False) -> Result:
        need_asyncio()
        remote, parcels = RemoteRun(await connect(self._engine), self.run_id), parcels_of(self._engine)
        if self._is_new:
            run = self._definition(parcels)
            await remote.start(run, task_queue_of(self._engine), self.header.title)
        else:
            run = await remote.definition()
            self.header = Header.from_dict(self.run_id, parcels.unpack(run["header"]))
        follower = Follower(remote, Mirror(self.header.machine(), parcels))
        following = asyncio.create_task(self._follow(follower, run))
        stopping = asyncio.create_task(self._stopped.wait())
        try:
            await asyncio.wait([following, stopping], return_when=asyncio.FIRST_COMPLETED)
        except BaseException:
            notify(self.options.get("on_event"), RunEnded(Result(run_id=self.run_id, status="cancelled")))
            raise
        finally:
            following.cancel()
            stopping.cancel()
            await asyncio.wait([following, stopping])
        try:
            if not following.cancelled():
                following.result()
        except StoreError as error:
            raise StoreError(
                f"{error} The run itself is not affected, and `resume` follows it again."
            ) from None
        result = self.header.present(follower.result())
        notify(self.options.get("on_event"), RunEnded(result))
        return result

    def stop(self) -> None:
        self._stopped.set()

    def _definition(self, parcels: Parcels) -> Run:
        header, grace = self.header, self.options.get("grace")
        stored = header.to_dict()
        try:
            parcel = parcels.pack(stored, store_above=MAX_PARCEL // 4)
        except TooLarge as error:
            raise UsageError(f"The plan, with its inputs, {error}") from None
        needs = needs_of(header, stored)
        return Run(
            id=header.run_id,
            header=parcel,
            needs=needs,
            routes={tool: queue for tool, queue in self._engine.routes.items() if tool in needs["tools"]},
            timeout=header.budget.timeout,
            max_in_flight=header.max_in_flight,
            grace=DEFAULT_GRACE if grace is None else grace,
        )

    async def _follow(self, follower: Follower, run: Run) -> None:
        if not self._is_new:
            await follower.patiently(follower.catch_up)
        if observer := self.options.get("on_event"):
            notify(observer, self.header.started(resumed=not self._is_new))
            if follower.ending is None:
                follower.mirror.report_to(observer)
        if follower.ending is None:
            await follower.follow(self._ask, set(run["routes"].values()))

    async def _ask(self, question: AskPerson) -> Outcome | None:
        """A yes or a no does not say whether a write happened, so an unknown outcome is left to `resolve`."""
        if (approver := self.options.get("approver")) is None or question.reason == "unknown-outcome":
            return None
        is_async = inspect.iscoroutinefunction(approver)
        answer = (
            approver(question.waiting()) if is_async else await run_in_thread(approver, question.waiting())
        )
        if inspect.isawaitable(answer):
            answer = await answer
        if not isinstance(answer, bool | None):
            raise UsageError(f"The approver returned a {type(answer).__name__}, and not True, False or None.")
        return None if answer is None else Outcome("approved" if answer else "denied")


def need_asyncio() -> None:
    if asyncio_task() is None:
        raise UsageError("Temporal's client runs on asyncio only, so this cannot be awaited under trio.")
