"""Follows a run from a client, until it ends or waits for people. The run does not depend on being followed.

The client polls the workflow for its log, and feeds that to a machine of its own: the mirror.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import attrs

from pacc_runtime.drivers.performer import ask_approver
from pacc_runtime.drivers.policy import Approver
from pacc_runtime.drivers.reporter import EventQueue, Reporter
from pacc_runtime.drivers.temporal.codec import Codec, TooLarge, in_thread, outcome_to_json
from pacc_runtime.drivers.temporal.machines import LogReader
from pacc_runtime.drivers.temporal.messages import LogEntry, Page, RunEnd, split_digest, with_digest
from pacc_runtime.drivers.temporal.remote import RemoteRun, Unanswered, no_worker
from pacc_runtime.errors import UsageError
from pacc_runtime.events import CallWaiting
from pacc_runtime.journal.entries import Entry
from pacc_runtime.machine.commands import AskPerson, Command, Outcome
from pacc_runtime.machine.machine import Machine
from pacc_runtime.result import Fault, Result

# Between queries, each of which costs about as much as a step.
_FIRST_PAUSE, _PAUSE_WHILE_WATCHED, _LONGEST_PAUSE = 0.1, 0.5, 2.0
_SECONDS_PER_SLICE = 0.1
_SECONDS_FOR_A_BROKEN_LOG = 10.0
_SECONDS_FOR_A_TURN = 10.0

_T = TypeVar("_T")
_log = logging.getLogger("pacc")


class Mirror:
    """It gives the run's events, its result and its record."""

    def __init__(self, machine: Machine, codec: Codec) -> None:
        self.machine = machine
        self._codec = codec
        self.reader = LogReader(machine, codec, self._on_issue, self._on_outcome)
        self.reader.stays_behind = machine.notes.enabled
        # How many entries of the log it has been given.
        self.length = 0
        # By call. The first one counts.
        self.decisions: dict[str, Outcome] = {}
        self._entries: list[Entry] = []
        self._before_expiry = 0
        self._reporter: Reporter | None = None

    @property
    def is_watched(self) -> bool:
        return self._reporter is not None

    def report_to(self, observer: EventQueue) -> None:
        """From now on. A call counts as started once it is issued, since only its worker knows more."""
        self._reporter = Reporter(observer, self.machine)
        for command in self.machine.pending():
            self._on_issue(command)

    async def let_observer_answer(self) -> None:
        if self._reporter is not None:
            await self._reporter.caught_up()

    async def fetch(self, page: Page) -> Page:
        """With stored values in place if they need a payload codec, which `feed` cannot wait for on the loop."""
        if self._codec.store is None or self._codec.store.users_codec is None:
            return page
        entries = await in_thread(lambda: list(map(self._fetched, self._new_entries(page))))
        return {**page, "first": self.length, "segments": [], "entries": entries}

    def _fetched(self, entry: LogEntry) -> LogEntry:
        if entry.is_decision:
            return entry
        digest, encoded = split_digest(entry.outcome)
        return entry._replace(outcome=with_digest(digest, self._codec.fetch(encoded)))

    def _new_entries(self, page: Page) -> list[LogEntry]:
        entries = [*self.reader.unseal(page["segments"]), *map(LogEntry._make, page["entries"])]
        return entries[self.length - page["first"] :]

    def add(self, page: Page) -> None:
        new = self._new_entries(page)
        self.reader.add(new)
        if not page["more"]:
            self.reader.proven_advances = max(self.reader.proven_advances, page.get("advances", 0))
        self.length += len(new)

    def feed(self, seconds: float) -> bool:
        is_at_rest = self.reader.feed(seconds)
        if self._reporter is not None:
            self._reporter.pass_on_machine_events()
        return is_at_rest

    def questions(self) -> dict[str, AskPerson]:
        return {command.id: command for command in self.machine.pending() if isinstance(command, AskPerson)}

    def journal_entries(self) -> list[Entry]:
        """What a journal would hold of the run."""
        at = self._entries[-1].at if self._entries else 0.0
        notes = [
            Entry("note", at, value=value, message=key) for key, value in self.machine.notes.known.items()
        ]
        if (expiry := self.reader.expiry) is not None:
            expired = Entry("expired", at, value=expiry[0], message=expiry[1])
            return [
                *self._entries[: self._before_expiry],
                *notes,
                expired,
                *self._entries[self._before_expiry :],
            ]
        questions = self.questions().values()
        return [
            *self._entries,
            *notes,
            *(Entry("question", at, q.id, q.subject(), q.message) for q in questions),
        ]

    def _on_issue(self, command: Command) -> None:
        if (reporter := self._reporter) is not None:
            reporter.pass_on_machine_events()
            if isinstance(command, AskPerson):
                reporter.emit(CallWaiting(command.waiting()))
            else:
                reporter.call_started(command)

    def _on_outcome(self, command: Command, outcome: Outcome, logged: LogEntry) -> None:
        self._before_expiry += not self.machine.finished
        self._entries.append(
            Entry(outcome.kind, logged.at, command.id, outcome.value, outcome.message, logged.started)
        )
        if isinstance(command, AskPerson):
            if outcome.kind != "unknown":
                self.decisions[command.id] = outcome
        elif self._reporter is not None:
            self._reporter.pass_on_machine_events()
            self._reporter.call_ended(command, outcome, max(logged.at - (logged.started or logged.at), 0))


class Follower:
    def __init__(self, remote: RemoteRun, mirror: Mirror, *, will_follow: bool = False) -> None:
        self._will_follow = will_follow
        self.remote = remote
        self.mirror = mirror
        self.ending: RunEnd | None = None
        # Why the run cannot go on for now.
        self.trouble: str | None = None
        self._warned: set[str] = set()

    async def catch_up(self) -> None:
        """Bring the mirror to where the run is now. Only a run that has not ended, or a long one, needs a worker."""
        if (await self.remote.describe())[1]:
            await self._end(await self.remote.ending())
            return
        reader = self.mirror.reader
        await self._read()
        await self._feed()
        deadline = time.monotonic() + _SECONDS_FOR_A_TURN
        # Only for the entries that the log has now, since a busy run always has more.
        length = self.mirror.length
        while reader.is_held and (
            not reader.machine.advances or len(reader.backlog) > self.mirror.length - length
        ):
            if self.trouble or time.monotonic() > deadline:
                # One look at a run may go ahead of its workers, since nothing is built on it.
                reader.stays_behind = self._will_follow
                await self._feed()
                return
            await asyncio.sleep(_FIRST_PAUSE)
            await self._read()
            await self._feed()

    async def follow(self, approver: Approver | None, routes: Iterable[str]) -> None:
        """The approver gets each question once. Silence from the server or the workers is reported, and waited out."""
        ending = asyncio.create_task(self.patiently(self.remote.ending))
        watching = asyncio.create_task(self._watch(approver, list(routes)))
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
            encoded = Codec().pack(outcome_to_json(decision))
        except TooLarge:
            raise UsageError(
                "That is too large for a decision, which may take 1 MiB when compressed."
            ) from None
        if (question := self.mirror.machine.command(call)) is not None:
            encoded = with_digest(self.mirror.reader.digests.of(question), encoded)
        await self.remote.decide(call, encoded)

    def result(self) -> Result:
        result = self.mirror.machine.result()
        if self.ending is None or self.ending["status"] == result.status:
            return result
        faults = [Fault(*fault)] if (fault := self.ending["fault"]) else []
        errors = (*result.errors, *faults)
        return attrs.evolve(result, status=self.ending["status"], output=None, errors=errors, waiting=())

    async def _watch(self, approver: Approver | None, routes: list[str]) -> None:
        """Returns once the run waits for people who have not answered."""
        mirror, pause = self.mirror, _FIRST_PAUSE
        asked: set[str] = set()
        # How many of those the observer has had time to answer.
        heard = 0
        while True:
            length = mirror.length
            await asyncio.sleep(pause)
            await self.patiently(self._read)
            await self._feed()
            has_answered = False
            for question in mirror.questions().values():
                if question.id not in asked:
                    asked.add(question.id)
                    if decision := await ask_approver(approver, question):
                        await self.patiently(lambda: self.decide(question.id, decision))  # noqa: B023
                        has_answered = True
            if (
                not has_answered
                and mirror.reader.waits_for_people()
                and not (mirror.machine.busy or mirror.reader.backlog)
            ):
                if heard == len(asked) or not mirror.is_watched:
                    return
                await mirror.let_observer_answer()
                heard, has_answered = len(asked), True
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

    async def _end(self, ending: RunEnd) -> None:
        self.ending = ending
        self.mirror.reader.stays_behind = False
        self.mirror.reader.expiry = ending.get("expiry")
        if ending["status"] == "rejected" and ending["fault"]:
            raise UsageError(f"{ending['fault'][1]} Nothing has run.")
        if (page := ending["log"]) is not None:
            self.mirror.add(await self.mirror.fetch(page))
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
            self.mirror.add(await self.mirror.fetch(page))
            self.trouble = page["trouble"]
            if page["trouble"]:
                self._warn(page["trouble"])
            if not page["more"]:
                return

    async def _feed(self, *, to_the_end: bool = False) -> None:
        """Unless `to_the_end`, a machine that has had every outcome is left computing, since it might never stop."""
        reader = self.mirror.reader
        while not (self.mirror.feed(_SECONDS_PER_SLICE) or reader.is_held) and (to_the_end or reader.backlog):
            await asyncio.sleep(0)

    async def patiently(self, request: Callable[[], Awaitable[_T]]) -> _T:
        """Repeat a request until it is answered."""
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
