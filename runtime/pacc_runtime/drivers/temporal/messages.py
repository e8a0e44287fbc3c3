"""What the client, the workflow and its activities say to each other.

It is all stored in workflow histories, so a change to it must keep old ones replaying. The workflow never looks
inside a encoded (see `codec`).
"""

from typing import Literal, NamedTuple, NotRequired, TypeAlias, TypedDict

import attrs

from pacc_runtime.drivers.policy import CallCommand
from pacc_runtime.machine.commands import CallModel, CheckGuardrail
from pacc_runtime.values import Json

WORKFLOW = "pacc.run"
CHECK, TURN, SEAL, CALL = "pacc.check", "pacc.turn", "pacc.seal", "pacc.call"
DECIDE, READ_LOG = "pacc.decide", "pacc.read_log"
# The type of the failure by which a worker says that it cannot make a call, and has not begun to.
UNFIT = "pacc.Unfit"

Encoded: TypeAlias = str


# running    it waits for calls
# waiting    it waits for people alone
# more       it has more to do without any news
# computing  the same, and it has had every outcome
State: TypeAlias = Literal["running", "waiting", "more", "computing", "completed", "failed"]


class Logged(NamedTuple):
    """An entry of the log. Times are seconds since the epoch."""

    call: str
    outcome: Encoded
    at: float
    started: float | None = None
    # Anybody can send a decision at any time, so one counts only if its question is open.
    is_decision: bool = False


class Segment(NamedTuple):
    """The entries of an earlier execution of the workflow."""

    length: int
    entries: Encoded


class Needs(TypedDict):
    """What a worker must have. `tools` has the fingerprint of each."""

    # The run's id and settings, as its host spells them.
    context: Json
    tools: dict[str, str]
    models: list[str | None]


class Run(TypedDict):
    id: str
    header: Encoded
    needs: Needs
    # The task queue of each tool that has its own.
    routes: dict[str, str]
    timeout: float | None
    max_in_flight: int
    # Seconds that calls in flight get to finish, once the run is cancelled.
    grace: float


class Carried(TypedDict):
    """What continue-as-new hands on."""

    segments: list[Segment]
    entries: list[Logged]
    seconds_used: float
    ticket: str | None


class Start(TypedDict):
    run: Run
    carried: NotRequired[Carried]


class Call(NamedTuple):
    id: str
    # None for a model.
    tool: str | None
    repeatable: bool
    cleanup: bool
    command: Encoded


class Past(TypedDict):
    """What a new machine needs, besides the entries of this execution."""

    header: Encoded
    segments: list[Segment]
    in_flight: list[str]
    max_in_flight: int


class TurnRequest(TypedDict):
    run_id: str
    # Names the machine that the last turn left behind. Without one, there is `past`.
    ticket: str | None
    past: NotRequired[Past]
    entries: list[Logged]
    # Calls whose back-off is over.
    due: list[str]
    may_start: bool
    # Why no more calls are made, once the run's time is up.
    spent: str | None


class Turn(TypedDict):
    ticket: str
    state: State
    calls: list[Call]
    # Seconds, by call.
    back_offs: dict[str, float]
    # Of calls that are not made.
    outcomes: dict[str, Encoded]
    # How far the machine has got, while it is computing.
    advances: NotRequired[int]


class Page(TypedDict):
    """A part of the log, from its entry `first`."""

    first: int
    segments: list[Encoded]
    entries: list[Logged]
    more: bool
    # Why the run cannot go on for now.
    trouble: str | None


class Ending(TypedDict):
    """`fault` is the code and message of an error that the machine does not know of."""

    status: Literal["completed", "failed", "rejected", "cancelled"]
    fault: tuple[str, str] | None
    log: Page | None
    # Where and why the machine was stopped, if time ran out while it was computing.
    expiry: NotRequired[tuple[int, str]]


def spell_command(work: CallCommand) -> dict[str, Json]:
    if isinstance(work, CallModel):
        return {"request": attrs.asdict(work.request, recurse=False)}
    if isinstance(work, CheckGuardrail):
        return {"guardrail": work.guardrail, "subject": work.subject}
    return {
        "arguments": work.arguments,
        "call": work.identity,
        "attempt": work.attempt,
        "timeout": work.tool.timeout,
    }
