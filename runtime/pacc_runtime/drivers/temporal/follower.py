"""Follows a run from a client, until it ends or only waits. The run does not depend on being followed.

The client polls the workflow for its log, and feeds that to a machine of its own: the mirror.
"""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime
from typing import TypeVar

import attrs

from pacc_runtime.drivers.mailbox import Mailbox, has_ended
from pacc_runtime.drivers.performer import ask_approver
from pacc_runtime.drivers.policy import Approver
from pacc_runtime.drivers.reporter import EventQueue, Reporter
from pacc_runtime.drivers.temporal.codec import Codec, in_thread, outcome_to_json, pack_signal
from pacc_runtime.drivers.temporal.machines import LogReader
from pacc_runtime.drivers.temporal.messages import (
    ASKED,
    UNDOING,
    LogEntry,
    Page,
    RunEnd,
    split_digest,
    with_digest,
)
from pacc_runtime.drivers.temporal.remote import RemoteRun, Unanswered, no_worker
from pacc_runtime.drivers.temporal.waits import is_timed
from pacc_runtime.errors import UsageError
from pacc_runtime.events import CallWaiting
from pacc_runtime.journal.entries import Entry
from pacc_runtime.machine.commands import AskPerson, Command, Outcome
from pacc_runtime.machine.machine import Machine
from pacc_runtime.result import Fault, Result, with_wake_times
from pacc_runtime.values import Json

# Between queries, each of which costs about as much as a step.
_FIRST_PAUSE, _PAUSE_WHILE_WATCHED, _LONGEST_PAUSE = 0.1, 0.5, 2.0
_SECONDS_PER_SLICE = 0.1
_SECONDS_FOR_A_BROKEN_LOG = 10.0
_SECONDS_FOR_A_TURN = 10.0
_SECONDS_TO_CHECK_AN_EVENT = 10.0

_T = TypeVar("_T")
_log = logging.getLogger("pacc")


class Mirror:
    """It gives the run's events, its result and its record."""

    def __init__(self, machine: Machine, codec: Codec) -> None:
        self.machine = machine
        self._codec = codec
        self.reader = LogReader(machine, codec, self._on_issue, self._on_outcome, self._on_mark)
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
            if not is_timed(command) or command.id in self.reader.waits.asked:
                self._report(command)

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
        if entry.is_decision or entry.call == ASKED:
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

    def mailbox(self) -> Mailbox:
        return self.reader.waits.mailbox(self.questions().values(), time.time())

    def is_parked(self) -> bool:
        """Whether the run has nothing to do but wait, and that for longer than a local run would stay."""
        reader, now = self.reader, time.time()
        if not reader.only_waits() or self.machine.busy or reader.backlog:
            return False
        if any(is_timed(each) and each.id not in reader.waits.asked for each in self.machine.pending()):
            return False
        mailbox = self.mailbox()
        return not (mailbox.answers(now) or mailbox.sits_out(now))

    def cancel(self) -> None:
        """For a run that was cancelled without its undos. That takes no turn, so its log does not say so."""
        machine = self.machine
        if machine.format >= 2 and not (machine.busy or machine.cancellation):
            self._entries.append(Entry("cancel", self._latest_time(), value={"undo": False}))
            self.reader.cancel(undo=False)

    def result(self) -> Result:
        times = {call: self.reader.waits.wake_time(question) for call, question in self.questions().items()}
        return with_wake_times(self.machine.result(), {call: at for call, at in times.items() if at})

    def journal_entries(self) -> list[Entry]:
        """What a journal would hold of the run."""
        at = self._latest_time()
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
        questions = [each for each in self.questions().values() if not is_timed(each)]
        return [
            *self._entries,
            *notes,
            *(Entry("question", at, q.id, q.subject(), q.message) for q in questions),
        ]

    def _latest_time(self) -> float:
        return self._entries[-1].at if self._entries else 0.0

    def _record(self, entry: Entry) -> None:
        self._entries.append(entry)
        self._before_expiry += not self.machine.finished

    def _on_issue(self, command: Command) -> None:
        if is_timed(command):
            # A new one is made known once the log says when its time began.
            if command.id in self.reader.waits.asked:
                self._on_wait(command, self._latest_time())
        else:
            self._report(command)

    def _on_wait(self, wait: AskPerson, at: float) -> None:
        self._record(Entry("question", at, wait.id, wait.subject(), wait.message))
        self._report(wait)

    def _report(self, command: Command) -> None:
        if (reporter := self._reporter) is not None:
            reporter.pass_on_machine_events()
            if isinstance(command, AskPerson):
                at = self.reader.waits.wake_time(command)
                wakes_at = None if at is None else datetime.fromtimestamp(at, UTC)
                reporter.emit(CallWaiting(attrs.evolve(command.waiting(), wakes_at=wakes_at)))
            else:
                reporter.call_started(command)

    def _on_mark(self, logged: LogEntry) -> None:
        if logged.call == UNDOING:
            self._record(Entry("cancel", logged.at, value={"undo": True}))
        elif is_timed(wait := self.machine.command(logged.outcome)):
            self._on_wait(wait, logged.at)

    def _on_outcome(self, command: Command, outcome: Outcome, logged: LogEntry) -> None:
        entry = Entry(outcome.kind, logged.at, command.id, outcome.value, outcome.message, logged.started)
        self._record(entry._replace(attribution=outcome.attribution))
        if isinstance(command, AskPerson):
            if outcome.kind != "unknown" and not is_timed(command):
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

    async def follow_to_the_end(self) -> None:
        """However long the run waits. It asks a worker only when the run has moved."""
        has_moved = asyncio.Event()

        async def watch() -> None:
            try:
                while True:
                    await self.patiently(lambda: self.remote.watch(has_moved.set))
                    has_moved.set()
                    await asyncio.sleep(_FIRST_PAUSE)
            finally:
                has_moved.set()

        watching = asyncio.create_task(watch())
        try:
            await self.patiently(self.catch_up)
            while self.ending is None:
                await has_moved.wait()
                await asyncio.sleep(_FIRST_PAUSE)
                if watching.done():
                    watching.result()
                has_moved.clear()
                await self.patiently(self.catch_up)
        finally:
            watching.cancel()
            await asyncio.gather(watching, return_exceptions=True)

    async def send_event(self, name: str, value: Json, event_id: str | None, by: str | None = None) -> bool:
        """False if the run has had that id. Only a worker can say so, but an event is not lost for want of one."""
        waits, token = self.mirror.reader.waits, os.urandom(8).hex()
        encoded = pack_signal([name, value, event_id, token, by], "an event")
        is_checked = await self._in_time(self.catch_up)
        if event_id in waits.senders:
            return False
        if self.ending is None:
            if is_checked:
                self.mirror.mailbox().would_answer(waits.next_event(name, value, time.time()))
            if await self.remote.send_event(encoded):
                # Of two senders at once, the log says who was first.
                if not is_checked or (event_id is not None and not await self._in_time(self._read)):
                    _log.warning(
                        "No worker has answered for the run `%s`. The event is kept.", self.remote.id
                    )
                return event_id is None or waits.senders.get(event_id, token) == token
            await self.catch_up()
            if event_id in waits.senders:
                return False
        raise has_ended(self.remote.id, (self.ending or await self.remote.ending())["status"])

    async def _in_time(self, request: Callable[[], Awaitable[None]]) -> bool:
        try:
            async with asyncio.timeout(_SECONDS_TO_CHECK_AN_EVENT):
                await request()
        except (Unanswered, TimeoutError):
            return False
        return True

    async def decide(self, call: str, decision: Outcome) -> None:
        if decision.attribution is not None and not (decision.attribution.by or decision.attribution.note):
            # The log has the time, and a worker of the first release ignores a decision that says more.
            decision = attrs.evolve(decision, attribution=None)
        encoded = pack_signal(outcome_to_json(decision), "a decision")
        if (question := self.mirror.machine.command(call)) is not None:
            encoded = with_digest(self.mirror.reader.digests.of(question), encoded)
        await self.remote.decide(call, encoded)

    def result(self) -> Result:
        result = self.mirror.result()
        if self.ending is None or self.ending["status"] == result.status:
            return result
        faults = [Fault(*fault)] if (fault := self.ending["fault"]) else []
        errors = (*result.errors, *faults)
        return attrs.evolve(result, status=self.ending["status"], output=None, errors=errors, waiting=())

    async def _watch(self, approver: Approver | None, routes: list[str]) -> None:
        """Returns once the run only waits, and nobody here has an answer."""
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
            if not has_answered and mirror.is_parked():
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
        if ending["status"] == "cancelled":
            self.mirror.cancel()
            await self._feed(to_the_end=self.mirror.machine.cancellation is not None)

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
