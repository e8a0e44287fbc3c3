"""What a journal holds of a run.

It holds only what cannot be derived: the header, and each outcome in the order in which the machine was given it.
Arguments, prompts and the state of steps come from running the machine over them again.
"""

from collections import Counter
from datetime import datetime
from typing import Literal, NamedTuple, TypeAlias, get_args

import attrs

from pacc_runtime.decisions import TIMED
from pacc_runtime.machine.commands import Attribution, Outcome, OutcomeKind
from pacc_runtime.values import Json

RunStatus: TypeAlias = Literal["completed", "failed", "cancelled", "waiting", "running", "interrupted"]

# header     all that is fixed when the run begins, in `value`
# opened     a process took the run
# intent     a write is about to start
# withdrawn  that write never started
# question   a call waits for a person, an event or a timer; `value` has `reason`, `tool` and `args`
# expired    time ran out while the machine was computing; `value` is how many advances it had made
# retry      a failed run is taken on: `value` says which entries are set aside (see `History.from_stored`)
# note       what the machine found out for itself (see `machine/notes.py`); `message` is its key
# cancel     the machine was cancelled here; `value` has `undo`
# closed     the process released the run; `value` is the status, and `at - started` the time that it used
Mark: TypeAlias = Literal[
    "header", "opened", "intent", "withdrawn", "question", "expired", "note", "retry", "cancel", "closed"
]
_MARKS = frozenset(get_args(Mark))
# Those that a history can hold. Its retries have been applied.
KINDS = (_MARKS - {"retry"}) | frozenset(get_args(OutcomeKind))
_AFTER_WAITING = ("approved", "denied", "elapsed", "retry", "cancel")
# The key of a driver's own note: the outcomes between it and `closed` never reached the machine.
UNDELIVERED = "undelivered"
# The `value` of `closed` when a cancel request has ended the run. Plain "cancelled" is for one that was only stopped.
CANCELLED_FOR_GOOD = "cancelled for good"
ENDINGS = {"completed": "completed", "failed": "failed", CANCELLED_FOR_GOOD: "cancelled"}


class Entry(NamedTuple):
    kind: Mark | OutcomeKind
    # Seconds since the epoch. For an outcome, `started` is when its call began.
    at: float
    call: str = ""
    value: Json = None
    message: str = ""
    started: float | None = None
    # Of the call, on an intent or an outcome (see `digests`).
    digest: str = ""
    # Of a decision: who made it, and when. Of an event: when it was delivered.
    attribution: Attribution | None = None

    def outcome(self) -> Outcome | None:
        if self.kind in _MARKS:
            return None
        return Outcome(self.kind, self.value, self.message, attribution=self.attribution)  # type: ignore[arg-type]


def is_signed(attribution: Attribution | None) -> bool:
    """Whether it says more than a time, which is all that format 1 can keep."""
    return attribution is not None and (attribution.by is not None or attribution.note is not None)


class Kept(NamedTuple):
    """An outcome from before a retry, which waits for its call to be issued again. `digest` is of that call."""

    entry: Entry
    digest: str


@attrs.frozen
class History:
    run_id: str
    header: dict[str, Json]
    # Without the header.
    entries: list[Entry]
    # A recording's results may have been edited, which changes the arguments of later calls. It is never resumed.
    is_recording: bool = False
    # All that the journal has, with the entries that retries have set aside.
    stored: list[Entry] = attrs.field(
        default=attrs.Factory(lambda self: self.entries, takes_self=True), kw_only=True
    )
    kept: dict[str, Kept] = attrs.field(factory=dict, kw_only=True)

    @classmethod
    def from_stored(cls, run_id: str, header: dict[str, Json], stored: list[Entry]) -> "History":
        """The run as it stands. A retry takes back the entries `from` an index, and names the outcomes to be `kept`."""
        entries: list[Entry] = []
        kept: dict[str, Kept] = {}
        for entry in stored:
            if entry.kind == "retry":
                outcomes = {call: each.entry for call, each in kept.items()}
                outcomes |= {each.call: each for each in entries[entry.value["from"] :] if each.outcome()}
                for call in entry.value["unknown"]:
                    outcomes[call] = outcomes[call]._replace(kind="unknown", value=None)
                kept = {call: Kept(outcomes[call], digest) for call, digest in entry.value["kept"].items()}
                # Notes stay, so that the work that is done again ends as it did.
                start = entry.value["from"]
                entries[start:] = [each for each in entries[start:] if each.kind == "note"]
                entries += (kept.pop(call).entry for call in entry.value["restored"])
            elif entry.call in kept and entry.outcome():
                first = kept.pop(entry.call).entry
                # A call that was not made again keeps its times.
                is_same = entry.started is None and entry.kind == first.kind
                entries.append(entry._replace(at=first.at, started=first.started) if is_same else entry)
            else:
                entries.append(entry)
        return cls(run_id, header, entries, stored=stored, kept=kept)

    def after(self, retry: Entry) -> "History":
        """As it will stand once a process has stored the retry, and opened the run."""
        return self.from_stored(self.run_id, self.header, [*self.stored, retry, Entry("opened", retry.at)])

    def has_failed(self) -> bool:
        return self.ending() == "failed"

    def has_finished(self) -> bool:
        return self.ending() is not None

    def ending(self) -> str | None:
        """`completed`, `failed` or `cancelled`, or None for a run that can go on."""
        last = self.entries[-1] if self.entries else None
        return ENDINGS.get(str(last.value)) if last is not None and last.kind == "closed" else None

    def cancellation(self) -> Entry | None:
        return next((entry for entry in self.entries if entry.kind == "cancel"), None)

    def has_come_to_rest(self) -> bool:
        """Whether its last process left the machine with nothing to compute."""
        last = self.entries[-1] if self.entries else None
        return last is not None and last.kind == "closed" and last.value != "cancelled"

    def proven_length(self) -> int:
        """How many entries were made by a machine that had done all the work before them."""
        length = 0
        is_delivering = True
        for index, entry in enumerate(self.entries):
            # A process replays every entry, and stores the notes that this makes, before it opens the run.
            is_delivering |= entry.kind == "opened"
            if entry.kind == "note" and entry.message == UNDELIVERED:
                length, is_delivering = index + 1, False
            elif entry.kind != "note" and is_delivering:
                length = index + 1
        return length

    def unfinished_writes(self) -> set[str]:
        """Those with an intent and no outcome."""
        intents: Counter[str] = Counter()
        for entry in self.entries:
            if entry.kind == "cancel":
                intents.clear()
            elif entry.kind in ("intent", "withdrawn"):
                intents[entry.call] += 1 if entry.kind == "intent" else -1
            else:
                del intents[entry.call]
        return set(+intents)

    def open_questions(self) -> dict[str, Json]:
        questions: dict[str, Json] = {}
        for entry in self.entries:
            if entry.kind == "expired":
                return {}
            if entry.kind == "cancel":
                questions.clear()
            elif entry.kind == "question":
                questions[entry.call] = entry.value
            else:
                questions.pop(entry.call, None)
        return questions

    def asked_times(self) -> dict[str, float]:
        """When each wait and sleep was first asked. One that has dropped an event is asked again."""
        return {entry.call: entry.at for entry in reversed(self.entries) if _is_timed(entry)}

    def wake_times(self) -> dict[str, float]:
        """The deadline of each open wait or sleep that has one, in seconds since the epoch."""
        asked = self.asked_times()
        return {
            call: asked[call] + question["args"]["seconds"]
            for call, question in self.open_questions().items()
            if call in asked and question["args"].get("seconds") is not None
        }

    def events_taken(self) -> set[float]:
        """The delivery times of the events that waits have taken or dropped. A retry gives none back."""
        waits = {entry.call for entry in self.stored if _is_timed(entry)}
        return {entry.attribution.at for entry in self.stored if entry.attribution and entry.call in waits}

    def seconds_running(self) -> float:
        """The time during which some process was executing the run, and not waiting for an answer or sleeping."""
        # A process that died could not say what it used, so that is estimated from its entries.
        total = estimate = last = 0.0
        # A resume may make notes before it opens the run.
        for entry in (each for each in self.stored if each.kind != "note"):
            if entry.kind == "opened":
                total, estimate = total + estimate, 0.0
            elif entry.kind == "closed" and entry.started is not None:
                estimate = entry.at - entry.started
            elif entry.kind not in _AFTER_WAITING and entry.attribution is None:
                estimate += max(entry.at - last, 0.0)
            last = entry.at
        return total + estimate


def _is_timed(entry: Entry) -> bool:
    return entry.kind == "question" and entry.value["reason"] in TIMED


@attrs.frozen
class StoredPlan:
    """A version of an agent's plan, kept for later planners and for people. No run depends on it."""

    run_id: str
    version: int
    parent: int | None
    created: datetime
    goal: str
    status: str
    plan: Json
    findings: list[str]
    untrusted: bool
    scope: str | None = None

    @property
    def id(self) -> str:
        return f"{self.run_id}/{self.version}"

    def to_dict(self) -> dict[str, Json]:
        fields = attrs.asdict(self, recurse=False) | {"created": self.created.isoformat()}
        if self.scope is None:
            del fields["scope"]
        return {"id": self.id} | fields
