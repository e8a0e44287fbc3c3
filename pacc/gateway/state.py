"""What a session knows that its runs' records do not: what its caller has been told, and what follows from that."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import attrs

from pacc_runtime.journal.sessions import SessionRecord, session_record
from pacc_runtime.values import dump

_MAX_KEPT = 500


@attrs.define(kw_only=True)
class Sent:
    """A run that a plan may still attach to, or whose writes are still shared."""

    # Of its plan and inputs.
    digest: str
    request_id: str | None
    # Those that it must not call while another run does: they are unsafe to repeat, or the policy counts them.
    tools: list[str]
    # The runs that had ended, and whose writes it was given. Its completion ends their sharing, with its own.
    follows: list[str]
    shares: bool = True
    # The run is known to have been stored.
    has_begun: bool = False
    # Of the answer that tells of its end: whether it ends the sharing, which gateway has it on its way to the caller,
    # and whether it got there.
    concludes: bool = False
    handed_by: str | None = None
    delivered: bool = False

    def is_told(self, gateway: str) -> bool:
        """A caller can send its next plan before the gateway has recorded that its answer went out."""
        return self.delivered or self.handed_by == gateway


@attrs.define(kw_only=True)
class State:
    # How many runs it has begun.
    count: int = 0
    exposed: bool = False
    # By id, oldest first.
    runs: dict[str, Sent] = attrs.Factory(dict)
    # The shared writes that were taken back. The run that did so may stop sharing before the one that made them.
    undone: list[str] = attrs.Factory(list)
    # By name: the run that has the value, and its step, or None for its output.
    kept: dict[str, list[str | None]] = attrs.Factory(dict)

    def conclude(self, gateway: str) -> None:
        """End the sharing that completed runs have ended, and forget the runs that no longer matter."""
        for run_id, sent in self.runs.items():
            if sent.concludes and sent.is_told(gateway):
                for each in self.runs.keys() & {run_id, *sent.follows}:
                    self.runs[each].shares = False
        self.runs = {run_id: sent for run_id, sent in self.runs.items() if sent.shares or not sent.delivered}
        if not any(sent.shares for sent in self.runs.values()):
            self.undone = []

    def keep(self, name: str, run_id: str, step: str | None) -> None:
        self.kept.pop(name, None)
        self.kept[name] = [run_id, step]
        if len(self.kept) > _MAX_KEPT:
            del self.kept[next(iter(self.kept))]


@contextmanager
def stored_state(journal: Path, session: str) -> Iterator[tuple[State, SessionRecord]]:
    """A transaction, which stores any change to the state."""
    with session_record(journal, session) as record:
        data = record.state() or attrs.asdict(State())
        before = dump(data)
        state = State(**data | {"runs": {run_id: Sent(**sent) for run_id, sent in data["runs"].items()}})
        yield state, record
        if dump(after := attrs.asdict(state)) != before:
            record.store(after)
