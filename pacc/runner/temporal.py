"""Hosts runs on Temporal, as a worker and a client at once. Timers, wake-ups and recovery are Temporal's own.

A plain worker has one set of tools and models. Here each agent has its own, so each gets a `WorkerHost`, and a call
goes to that of its run.

A run is followed in the background only if something here needs its events or its end.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Coroutine
from contextlib import aclosing, asynccontextmanager, closing
from typing import Any, TypeVar

import anyio
import attrs
from temporalio.client import Client

from pacc.agent.options import Definition
from pacc.engine.api import resume_async
from pacc.engine.header import Header
from pacc.engine.local import LocalStore
from pacc.engine.options import DEFAULT_JOURNAL, RunOptions
from pacc.engine.prepare import Launch
from pacc.engine.temporal.client import TemporalSession, codec_of, connect, need_asyncio
from pacc.engine.temporal.settings import Temporal
from pacc.engine.temporal.worker import WorkerHost, serve_host, worker_host
from pacc.runner.equipment import Equipment, Owner
from pacc.runner.host import has_stopped, left_unfinished
from pacc_runtime.drivers.performer import Performer
from pacc_runtime.drivers.reporter import EventQueue
from pacc_runtime.drivers.temporal.codec import in_thread
from pacc_runtime.drivers.temporal.follower import Follower, Mirror
from pacc_runtime.drivers.temporal.messages import Needs
from pacc_runtime.drivers.temporal.remote import RemoteRun
from pacc_runtime.errors import OptionError, PaccError
from pacc_runtime.events import Event, RunEnded
from pacc_runtime.machine.machine import Machine
from pacc_runtime.result import Result
from pacc_runtime.values import Json

_MAX_KEPT_RUNS = 1_000

_T = TypeVar("_T")
_log = logging.getLogger("pacc")


class TemporalHost:
    """A runner's `Host`, and its worker's."""

    _client: Client
    _plain: WorkerHost
    _worker: asyncio.Task[None]

    def __init__(self, engine: Temporal, equipment: Equipment) -> None:
        if equipment.options.get("approver") is not None:
            raise OptionError(["approver"], "cannot be asked by a runner on Temporal. Call its `approve`.")
        self.engine = engine
        self.journal = equipment.options.get("journal") or DEFAULT_JOURNAL
        self._equipment = equipment
        self._agents: dict[str, WorkerHost] = {}
        # By nonce: the runs whose header does not lead to their tools, and the latest of the others.
        self._own: dict[str, WorkerHost] = {}
        self._chosen: dict[str, WorkerHost] = {}
        self._following: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        need_asyncio()
        self._client = await connect(self.engine)
        self.engine = attrs.evolve(self.engine, client=self._client)
        self._plain = self._host_for(self._equipment.catalogue)
        self._agents = {name: self._host_for(agent) for name, agent in self._equipment.agents.items()}
        ready = asyncio.Event()
        self._worker = asyncio.create_task(
            serve_host(self.engine, self._client, self, self._equipment.options, ready.set)
        )
        try:
            await self._while_serving(ready.wait(), has_stopped())
            yield
        finally:
            with anyio.CancelScope(shield=True):
                tasks = [self._worker, *self._following]
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
                for host in (self._plain, *self._agents.values(), *self._own.values()):
                    await host.aclose()

    def machine(self, run_id: str, header: Json) -> Machine:
        return self._plain.machine(run_id, header)

    async def admit(self, needs: Needs, *, is_new: bool) -> Performer:
        run_id, nonce = needs["context"]["run_id"], needs["context"]["nonce"]
        host = self._own.get(nonce) or self._chosen.get(nonce) or self._plain
        if self._agents and nonce not in self._own and nonce not in self._chosen:
            agent = self._equipment.agent_of(await self.header(run_id))
            host = self._chosen[nonce] = self._agents[agent.name] if agent else self._plain
            if len(self._chosen) > _MAX_KEPT_RUNS:
                del self._chosen[next(iter(self._chosen))]
        return await host.admit(needs, is_new=is_new)

    async def start(self, launch: Launch, options: RunOptions, owner: Owner) -> None:
        header = launch.header
        if self._worker.done():
            raise self._worker_error(has_stopped())
        # First, since the worker may be asked before the start has returned.
        is_own = self._adopt(header, owner)
        try:
            await TemporalSession(self.engine, LocalStore(None), header, options).start()
        except Exception:
            await self._forget(header)
            raise
        finally:
            await launch.models.aclose()
        has_plans = isinstance(owner, Definition) and options.get("journal") is not None
        if is_own or has_plans or options.get("on_event") is not None:
            self._in_background(self._see_out(header, options))

    def attach(self, header: Header, owner: Owner) -> None:
        if self._adopt(header, owner):
            self._in_background(self._see_out(header, {}))

    def wake(self, run_id: str) -> None:
        """Temporal does."""

    async def header(self, run_id: str) -> Header:
        stored = (await RemoteRun(self._client, run_id).definition())["header"]
        codec = codec_of(self.engine)
        return await in_thread(lambda: Header.from_dict(run_id, codec.unpack(stored)))

    async def events(self, run_id: str) -> AsyncGenerator[Event, None]:
        header, told = await self.header(run_id), asyncio.Queue[Event | None]()
        follower = self._follower(header)
        yield header.started(resumed=False)
        follower.mirror.report_to(EventQueue(told.put_nowait, run_id))
        following = asyncio.create_task(self._to_the_end(follower, run_id))
        following.add_done_callback(lambda _: told.put_nowait(None))
        try:
            while (event := await told.get()) is not None:
                yield event
            following.result()
        finally:
            following.cancel()
        yield RunEnded(await self._present(header, follower))

    async def result(self, run_id: str) -> Result:
        header = await self.header(run_id)
        follower = self._follower(header)
        if not (await follower.patiently(follower.remote.describe))[1]:
            await self._while_serving(follower.patiently(follower.remote.ending), left_unfinished(run_id))
        await follower.patiently(follower.catch_up)
        return await self._present(header, follower)

    async def settled(self, run_id: str) -> Result:
        if self._worker.done():
            return await self.result(run_id)
        following = resume_async(run_id, engine=self.engine, journal=self._equipment.options.get("journal"))
        return await self._while_serving(following, left_unfinished(run_id))

    def _host_for(self, owner: Owner) -> WorkerHost:
        return worker_host(self.engine, self._client, *self._equipment.of(owner))

    def _adopt(self, header: Header, owner: Owner) -> bool:
        if header.nonce in self._own or self._equipment.is_found_again(owner):
            return False
        self._own[header.nonce] = self._host_for(owner)
        return True

    async def _forget(self, header: Header) -> None:
        if (host := self._own.pop(header.nonce, None)) is not None:
            await host.aclose()

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        self._following.add(task := asyncio.create_task(work))
        task.add_done_callback(self._following.discard)

    async def _see_out(self, header: Header, options: RunOptions) -> None:
        try:
            if (observer := options.get("on_event")) is None:
                await self.result(header.run_id)
            else:
                queue = EventQueue(observer, header.run_id)
                async with queue.delivering(), aclosing(self.events(header.run_id)) as events:
                    async for event in events:
                        queue(event)
        except PaccError as error:
            _log.error("The run `%s` is no longer followed here. %s", header.run_id, error)
        else:
            await self._forget(header)

    def _follower(self, header: Header) -> Follower:
        mirror = Mirror(header.machine(), codec_of(self.engine))
        return Follower(RemoteRun(self._client, header.run_id), mirror, will_follow=True)

    async def _to_the_end(self, follower: Follower, run_id: str) -> None:
        if (await follower.patiently(follower.remote.describe))[1]:
            await follower.patiently(follower.catch_up)
        else:
            await self._while_serving(follower.follow_to_the_end(), left_unfinished(run_id))

    async def _present(self, header: Header, follower: Follower) -> Result:
        result = header.present(follower.result())
        with closing(LocalStore(self._equipment.options.get("journal"))) as local:
            await local.save_plans(header, result)
        return result

    async def _while_serving(self, work: Awaitable[_T], otherwise: Exception) -> _T:
        task = asyncio.ensure_future(work)
        try:
            await asyncio.wait([task, self._worker], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                raise self._worker_error(otherwise)
            return task.result()
        finally:
            task.cancel()

    def _worker_error(self, otherwise: Exception) -> BaseException:
        return otherwise if self._worker.cancelled() else self._worker.exception() or otherwise
