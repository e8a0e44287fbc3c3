"""A session's run as its record stands, whichever process has executed it: its result, its values and its writes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, TypeAlias

import attrs

from pacc.agent.knowledge import Kept
from pacc.agent.write_ledger import ExpectedWrite, Write
from pacc.engine.header import Header
from pacc.engine.remaining import remaining_of
from pacc.gateway.job import SessionPlan
from pacc.gateway.shared_writes import SharedWrites, encode_undo_calls, encode_write
from pacc.model import ABSENT
from pacc_runtime.drivers.replay import recorded_calls
from pacc_runtime.journal.entries import History
from pacc_runtime.machine.commands import CallTool
from pacc_runtime.machine.execution import Embedding
from pacc_runtime.machine.machine import Machine
from pacc_runtime.result import with_wake_times

WriteStatus: TypeAlias = Literal["made", "reused", "unknown", "undone"]


class ReplayedRun:
    def __init__(self, header: Header, plan: SessionPlan, history: History) -> None:
        self.run_id = header.run_id
        self.plan = plan
        self.length = 1 + len(history.stored)
        self.has_ended = history.has_finished()
        self.is_at_rest = history.has_come_to_rest()
        self._job = plan.job(header.inputs, Embedding())
        self.version = self._job.version
        self.machine = Machine(self._job, header.budget, header.format)
        # By call: the outcome of each attempt, or None for one that has none.
        self._attempts: defaultdict[str, list[str | None]] = defaultdict(list)
        for call in recorded_calls(self.machine, history):
            if isinstance(call.command, CallTool):
                self._attempts[call.command.call].append(call.entry.kind if call.entry else None)
        self.result = header.present(with_wake_times(self.machine.result(), history.wake_times()))

    @cached_property
    def steps(self) -> dict[str, Kept]:
        return self.version.completed_steps()

    @property
    def output(self) -> Kept:
        return Kept(self.result.output, self.version.trust.untrusted_output)

    @cached_property
    def writes(self) -> list[tuple[Write, WriteStatus]]:
        """Those that did or may have happened, in written order, and then the calls of its undos."""
        log = self._job.ledger.log
        steps = sorted(
            (each for each in log if not each.is_undo),
            key=lambda each: (each.order, each.call.site.order, each.call.id),
        )
        writes = (*steps, *(each for each in log if each.is_undo))
        return [(write, status) for write in writes if (status := self._status(write))]

    @cached_property
    def shared(self) -> SharedWrites:
        """What it adds to the session's record. A write that it reused stays there for as long as its own do."""
        ledger, before = self._job.ledger, self.plan.setting.shared
        writes = {}
        for write, status in self.writes:
            if status == "undone" or write.is_undo:
                continue
            name = self._id_of((write.original or write).call.id)
            writes[name] = before.writes.get(name) or encode_write(write.original or write)
        changes = [each.version for each, status in self.writes if status != "reused"]
        return SharedWrites(
            writes=writes,
            undone=[write.call.id for write in self._job.inherited if write not in ledger.writes],
            perhaps_undone=sorted(map(self._id_of, ledger.perhaps_undone)),
            undo_calls=encode_undo_calls(write for write in ledger.log if write.is_undo),
            expected=[attrs.asdict(each, recurse=False) for each in self._expected()],
            made=dict(ledger.made - Counter(before.made)),
            latest_writing_version=max(changes, default=-1),
        )

    def write_at(self, site: object) -> Write | None:
        """The one that waits there."""
        return next((write for write in reversed(self._job.ledger.log) if write.call.site is site), None)

    def _id_of(self, call_id: str) -> str:
        return call_id if call_id in self.plan.setting.shared.writes else f"{self.run_id}/{call_id}"

    def _status(self, write: Write) -> WriteStatus | None:
        source = write.original or write
        stands = source in self._job.ledger.writes
        if not source.returned:
            # One with no attempt waits for approval. A cancel takes one out of the ledger, even if it is in doubt.
            attempts = self._attempts.get(write.call.id)
            return "unknown" if attempts and (stands or "unknown" in attempts) else None
        if not (stands or source.is_undo):
            return "undone"
        return "reused" if write.original or write.call.is_borrowed else "made"

    def _expected(self) -> Iterator[ExpectedWrite]:
        for name, use in remaining_of(self.plan, self.machine).tools.items():
            for call in () if use.spec.repeatable or use.is_nested else use.calls:
                # A person may yet change an argument that is `editable`.
                known = {
                    argument: value
                    for argument, value in call.given.items()
                    if value is not ABSENT and argument not in use.spec.editable
                }
                yield ExpectedWrite(self.run_id, name, known)
