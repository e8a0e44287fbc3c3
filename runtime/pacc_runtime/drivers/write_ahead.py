"""Holds a call back until the journal has what must outlive a crash during it.

A write waits for its own intent, and any call for the outcomes of earlier writes. The use of a `once` key tells other
runs of this one, so it waits for every entry. Entries are stored in order, so all that a call depends on is stored with
them. Whatever is waiting shares one commit.
"""

from __future__ import annotations

import time
from collections import deque
from typing import TYPE_CHECKING, assert_never

from pacc_runtime.drivers.policy import CallCommand, settles_key
from pacc_runtime.journal.digests import CallDigests
from pacc_runtime.journal.entries import Entry, is_signed
from pacc_runtime.machine.commands import (
    AskPerson,
    CallModel,
    CallTool,
    CheckGuardrail,
    Command,
    Outcome,
    UseKey,
)
from pacc_runtime.machine.machine import Machine
from pacc_runtime.threads import finish_in_thread

if TYPE_CHECKING:
    from pacc_runtime.journal.journal import RunLog


def store_notes(machine: Machine, log: RunLog) -> None:
    """Append the notes that a machine has made, and each later one before whatever follows from it."""
    machine.notes.store_with(
        lambda key, value: log.append(Entry("note", time.time(), value=value, message=key))
    )


class WriteAhead:
    """With no log, nothing is held back."""

    def __init__(self, log: RunLog | None, format: int) -> None:
        self.ready: deque[CallCommand] = deque()
        self.log = log
        self._digests = CallDigests(format)
        # A run of the first format stores only what that format has.
        self._is_second_format = format >= 2
        # Each with the number of entries that have to be durable first.
        self._held: deque[tuple[int, CallCommand]] = deque()
        self._needed = 0
        # By call: the digest of its intent, which its outcome has too.
        self._intended: dict[str, str] = {}
        self._committing = False

    def add(self, call: CallCommand) -> None:
        log = self.log
        if log is not None and is_write(call):
            digest = self._intended[call.id] = self._digests.of(call)
            log.append(Entry("intent", time.time(), call.id, digest=digest))
            self._needed = log.appended
        elif log is not None and type(call) is UseKey:
            self._needed = log.appended
        if log is None or log.stored >= self._needed:
            self.ready.append(call)
        else:
            self._held.append((self._needed, call))

    def record(self, command: Command, outcome: Outcome, started: float | None) -> None:
        if (log := self.log) is not None:
            at, digest = time.time(), self._intended.pop(command.id, None) or self._digests.of(command)
            if self._is_second_format and type(command) is CallTool and outcome.kind == "returned":
                log.sample(command.tool)
            attribution = outcome.attribution
            if not (self._is_second_format or is_signed(attribution)):
                attribution = None
            kind, value, message = outcome.kind, outcome.value, outcome.message
            log.append(Entry(kind, at, command.id, value, message, started, digest, attribution))
            if is_write(command) or type(command) is AskPerson:
                self._needed = log.appended

    def withdraw(self, *, keep_keys: bool = False) -> None:
        """Give up the calls that have not started, so that a resume does not take them for lost."""
        unstarted = [*((0, call) for call in self.ready), *self._held]
        self.ready.clear()
        self._held.clear()
        for needed, call in unstarted:
            if self.log is not None and is_write(call):
                self.log.append(Entry("withdrawn", time.time(), call.id))
            elif keep_keys and settles_key(call):
                self._held.append((needed, call))
        self.release()

    @property
    def owes_commit(self) -> bool:
        log = self.log
        return log is not None and log.stored < log.appended and not self._committing

    async def commit(self, *, may_block: bool) -> None:
        """A thread costs more than a commit does, so one is used only when something else has to go on."""
        log = self.log
        assert log is not None
        self._committing = True
        try:
            if may_block:
                log.commit()
            else:
                await finish_in_thread(log.commit)
        finally:
            self._committing = False

    def release(self) -> None:
        """Make ready the calls whose entries have been stored."""
        while self._held and self.log is not None and self._held[0][0] <= self.log.stored:
            self.ready.append(self._held.popleft()[1])


def is_write(command: Command) -> bool:
    if isinstance(command, CallTool):
        return command.tool.effect == "write"
    if isinstance(command, CallModel | CheckGuardrail | UseKey | AskPerson):
        return False
    assert_never(command)
