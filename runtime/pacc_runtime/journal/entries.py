"""What a journal holds of a run.

It holds only what cannot be derived: the header, and each outcome in the order in which the machine was given it.
Arguments, prompts and the state of steps come from running the machine over them again.
"""

from collections import Counter
from datetime import datetime
from typing import Literal, NamedTuple, TypeAlias, get_args

import attrs

from pacc_runtime.machine.commands import Outcome, OutcomeKind
from pacc_runtime.values import Json

# header     all that is fixed when the run begins, in `value`
# opened     a process took the run
# intent     a write is about to start
# withdrawn  that write never started
# question   a call waits for a person; `value` has `reason`, `tool` and `args`
# expired    time ran out while the machine was computing; `value` is how many advances it had made
# closed     the process released the run; `value` is the status, and `at - started` the time that it used
Mark: TypeAlias = Literal["header", "opened", "intent", "withdrawn", "question", "expired", "closed"]
_MARKS = frozenset(get_args(Mark))
KINDS = _MARKS | frozenset(get_args(OutcomeKind))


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

    def outcome(self) -> Outcome | None:
        return None if self.kind in _MARKS else Outcome(self.kind, self.value, self.message)  # type: ignore[arg-type]


@attrs.frozen
class History:
    run_id: str
    header: dict[str, Json]
    # Without the header.
    entries: list[Entry]
    # A recording's results may have been edited, which changes the arguments of later calls. It is never resumed.
    is_recording: bool = False

    def has_finished(self) -> bool:
        last = self.entries[-1] if self.entries else None
        return last is not None and last.kind == "closed" and last.value in ("completed", "failed")

    def unfinished_writes(self) -> set[str]:
        """Those with an intent and no outcome."""
        intents: Counter[str] = Counter()
        for entry in self.entries:
            if entry.kind in ("intent", "withdrawn"):
                intents[entry.call] += 1 if entry.kind == "intent" else -1
            else:
                del intents[entry.call]
        return set(+intents)

    def open_questions(self) -> dict[str, Json]:
        questions: dict[str, Json] = {}
        for entry in self.entries:
            if entry.kind == "expired":
                return {}
            if entry.kind == "question":
                questions[entry.call] = entry.value
            else:
                questions.pop(entry.call, None)
        return questions

    def seconds_running(self) -> float:
        """The time during which some process was executing the run, and not waiting for a person's answer."""
        # A process that died could not say what it used, so that is estimated from its entries.
        total = estimate = last = 0.0
        for entry in self.entries:
            if entry.kind == "opened":
                total, estimate = total + estimate, 0.0
            elif entry.kind == "closed" and entry.started is not None:
                estimate = entry.at - entry.started
            elif entry.kind not in ("approved", "denied"):
                estimate += max(entry.at - last, 0.0)
            last = entry.at
        return total + estimate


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

    @property
    def id(self) -> str:
        return f"{self.run_id}/{self.version}"

    def to_dict(self) -> dict[str, Json]:
        return {"id": self.id} | attrs.asdict(self, recurse=False) | {"created": self.created.isoformat()}
