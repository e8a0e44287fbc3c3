"""Follows a run until it ends or waits for people. The run does not depend on being followed."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import attrs

from pacc_runtime.drivers.temporal.messages import Ending
from pacc_runtime.drivers.temporal.mirror import Mirror
from pacc_runtime.drivers.temporal.parcels import Parcels, TooLarge, spell_outcome
from pacc_runtime.drivers.temporal.remote import RemoteRun, Unanswered, no_worker
from pacc_runtime.errors import UsageError
from pacc_runtime.machine.commands import AskPerson, Outcome
from pacc_runtime.result import Fault, Result

# Between queries, each of which costs about as much as a step.
_FIRST_PAUSE, _PAUSE_WHILE_WATCHED, _LONGEST_PAUSE = 0.1, 0.5, 2.0
_SECONDS_PER_SLICE = 0.1
_SECONDS_FOR_A_BROKEN_LOG = 10.0

_T = TypeVar("_T")
_log = logging.getLogger("pacc")


class Follower:
    def __init__(self, remote: RemoteRun, mirror: Mirror) -> None:
        self.remote = remote
        self.mirror = mirror
        self.ending: Ending | None = None
        self._warned: set[str] = set()

    async def catch_up(self) -> None:
        """Bring the mirror to where the run is now. Only a run that has not ended, or a long one, needs a worker."""
        if (await self.remote.describe())[1]:
            await self._end(await self.remote.ending())
        else:
            await self._read()
            await self._feed()

    async def follow(
        self, ask: Callable[[AskPerson], Awaitable[Outcome | None]], routes: Iterable[str]
    ) -> None:
        """`ask` gets each question once. Silence from the server or the workers is reported, and waited out."""
        ending = asyncio.create_task(self.patiently(self.remote.ending))
        watching = asyncio.create_task(self._watch(ask, list(routes)))
        try:
            await asyncio.wait([ending, watching], return_when=asyncio.FIRST_COMPLETED)
        finally:
            ending.cancel()
            watching.cancel()
            await asyncio.wait([ending, watching])
        if not watching.cancelled():
            watching.result()
        if not ending.cancelled():
            await self.patiently(lambda: self._end(ending.result()))

    async def decide(self, call: str, decision: Outcome) -> None:
        try:
            parcel = Parcels().pack(spell_outcome(decision))
        except TooLarge:
            raise UsageError(
                "That is too large for a decision, which may take 1 MiB when compressed."
            ) from None
        await self.remote.decide(call, parcel)

    def result(self) -> Result:
        result = self.mirror.machine.result()
        if self.ending is None or self.ending["status"] == result.status:
            return result
        faults = [Fault(*fault)] if (fault := self.ending["fault"]) else []
        errors = (*result.errors, *faults)
        return attrs.evolve(result, status=self.ending["status"], output=None, errors=errors, waiting=())

    async def _watch(self, ask: Callable[[AskPerson], Awaitable[Outcome | None]], routes: list[str]) -> None:
        """Returns once the run waits for people who have not answered."""
        mirror, pause = self.mirror, _FIRST_PAUSE
        asked: set[str] = set()
        while True:
            length = mirror.length
            await asyncio.sleep(pause)
            await self.patiently(self._read)
            await self._feed()
            has_answered = False
            for question in mirror.questions().values():
                if question.id not in asked:
                    asked.add(question.id)
                    if decision := await ask(question):
                        await self.patiently(lambda: self.decide(question.id, decision))  # noqa: B023
                        has_answered = True
            if not has_answered and mirror.feeder.waits_for_people() and not mirror.machine.busy:
                return
            has_moved = mirror.length > length
            pause = min(
                pause * 1.5, _PAUSE_WHILE_WATCHED if has_moved and mirror.is_watched else _LONGEST_PAUSE
            )
            if has_answered:
                pause = _FIRST_PAUSE
            elif pause == _LONGEST_PAUSE and not has_moved:
                await self._look_for_workers(routes)

    async def _look_for_workers(self, task_queues: list[str]) -> None:
        with contextlib.suppress(Unanswered):
            for task_queue in task_queues:
                if not await self.remote.has_workers(task_queue):
                    self._warn(no_worker(task_queue))

    async def _end(self, ending: Ending) -> None:
        self.ending = ending
        self.mirror.feeder.expiry = ending.get("expiry")
        if ending["status"] == "rejected" and ending["fault"]:
            raise UsageError(f"{ending['fault'][1]} Nothing has run.")
        if (page := ending["log"]) is not None:
            self.mirror.add(page)
        if page is None or page["more"]:
            try:
                async with asyncio.timeout(_SECONDS_FOR_A_BROKEN_LOG if ending["fault"] else None):
                    await self._read()
            except (Unanswered, TimeoutError):
                # The run may have been ended for the size of its history, which a worker replays for each page.
                if ending["fault"] is None:
                    raise
        await self._feed(to_the_end=ending["fault"] is None and ending["status"] != "cancelled")

    async def _read(self) -> None:
        while True:
            page = await self.remote.read_log(self.mirror.length)
            self.mirror.add(page)
            if page["trouble"]:
                self._warn(page["trouble"])
            if not page["more"]:
                return

    async def _feed(self, *, to_the_end: bool = False) -> None:
        """Short of the end, a machine that has had every outcome may be left computing: it might never stop."""
        while not self.mirror.feed(_SECONDS_PER_SLICE) and (to_the_end or self.mirror.feeder.backlog):
            await asyncio.sleep(0)

    async def patiently(self, request: Callable[[], Awaitable[_T]]) -> _T:
        while True:
            try:
                return await request()
            except Unanswered as error:
                self._warn(str(error))
            await asyncio.sleep(1)

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _log.warning("%s The run is kept meanwhile.", message)
