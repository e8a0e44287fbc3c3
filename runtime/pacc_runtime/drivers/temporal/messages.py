"""What the client, the workflow and its activities say to each other.

It is all stored in workflow histories, so a change to it must keep old ones replaying. The workflow never looks
inside an encoded value (see `codec`).
"""

from typing import Literal, NamedTuple, NotRequired, TypeAlias, TypedDict, assert_never

import attrs

from pacc_runtime.drivers.policy import CallCommand
from pacc_runtime.machine.commands import CallModel, CallTool, CheckGuardrail, UseKey
from pacc_runtime.models.protocol import ModelRequest
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json

# The workflow's type for runs of each format. A worker knows only the types of the formats that it can execute.
WORKFLOWS = {1: "pacc.run", 2: "pacc.run.2"}
AWAIT_FIT, PACE = "pacc.await_fit", "pacc.pace"
CHECK, TURN, SEAL, CALL = "pacc.check", "pacc.turn", "pacc.seal", "pacc.call"
DECIDE, SEND_EVENT, UNDO, READ_LOG = "pacc.decide", "pacc.event", "pacc.undo", "pacc.read_log"
# The type of the failure by which a worker says that it cannot make a call, and has not begun to.
UNFIT = "pacc.Unfit"

# In the place of a call's id, for the log's entries that are no outcomes. Their `outcome` holds:
# EVENT    the name, the value, the event's id and a token of the sender's, encoded
# ASKED    the id of a wait or a sleep, whose time runs from the entry's
# UNDOING  nothing: the run was cancelled here, and its undos follow
EVENT, ASKED, UNDOING = ":event", ":asked", ":undoing"

Encoded: TypeAlias = str


# running    it waits for calls
# waiting    it waits only for people, events and timers
# more       it has more to do without any news
# computing  the same, and it has had every outcome
State: TypeAlias = Literal["running", "waiting", "more", "computing", "completed", "failed", "cancelled"]


class LogEntry(NamedTuple):
    """An entry of the log. Times are seconds since the epoch."""

    call: str
    # From format 2, with its call's digest (see `with_digest`).
    outcome: Encoded
    at: float
    started: float | None = None
    # It came by a signal, which anybody can send at any time. So a decision counts only if its question is open.
    is_decision: bool = False

    @property
    def is_note(self) -> bool:
        """One of the machine's notes. Its `outcome` is the key and the value."""
        return not self.call and not self.is_decision


class Segment(NamedTuple):
    """The entries of an earlier execution of the workflow."""

    length: int
    entries: Encoded


class Needs(TypedDict):
    """What a worker must have. Only workers of the first release read the marks in `tools`, as fingerprints."""

    # The run's id and settings, in the form that the worker's `Host` reads.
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
    entries: list[LogEntry]
    seconds_used: float
    ticket: str | None
    advances: NotRequired[int]
    undo: NotRequired[Literal["asked", "begun"] | None]


class Start(TypedDict):
    run: Run
    carried: NotRequired[Carried]


class CallStart(NamedTuple):
    id: str
    # None for a model.
    tool: str | None
    repeatable: bool
    cleanup: bool
    command: Encoded


class Rebuild(TypedDict):
    """What a new machine needs, besides the entries of this execution."""

    header: Encoded
    segments: list[Segment]
    in_flight: list[str]
    # Of the calls in flight, as they were started.
    digests: NotRequired[dict[str, str]]
    max_in_flight: int
    # How far the turns so far have got. The log has every note up to there.
    advances: NotRequired[int]


class TurnRequest(TypedDict):
    run_id: str
    # The cache key of the machine that the last turn left on its worker. Without one, there is `past`.
    ticket: str | None
    past: NotRequired[Rebuild]
    entries: list[LogEntry]
    # Calls whose back-off is over.
    due: list[str]
    may_start: bool
    # Why no more calls are made, once the run's time is up.
    spent: str | None
    now: float


class Turn(TypedDict):
    """What the workflow is to do next."""

    ticket: str
    state: State
    calls: list[CallStart]
    # Of those calls, by id. Format 1 has none.
    digests: NotRequired[dict[str, str]]
    # Seconds, by call.
    back_offs: dict[str, float]
    # Of calls that are not made, and of waits.
    outcomes: dict[str, Encoded]
    # How far the machine has got. The first release says so only while it is computing.
    advances: NotRequired[int]
    notes: NotRequired[list[Encoded]]
    # The waits and sleeps whose time begins now.
    asked: NotRequired[list[str]]
    # The earliest deadline of those that are open.
    wakes_at: NotRequired[float]
    # By call: the rates of the writes that cannot be repeated.
    rates: NotRequired[dict[str, tuple[int, float]]]


class Page(TypedDict):
    """A part of the log, from its entry `first`."""

    first: int
    segments: list[Encoded]
    entries: list[LogEntry]
    more: bool
    # Why the run cannot go on for now.
    trouble: str | None
    # As in `Rebuild`.
    advances: NotRequired[int]


class Listed(TypedDict):
    """In the workflow's memo: what a list of runs shows, and Temporal's own status does not say."""

    status: Literal["running", "waiting", "cancelled"]
    wakes_at: float | None


class RunEnd(TypedDict):
    """`fault` is the code and message of an error that the machine does not know of."""

    status: Literal["completed", "failed", "rejected", "cancelled"]
    fault: tuple[str, str] | None
    log: Page | None
    # Where and why the machine was stopped, if time ran out while it was computing.
    expiry: NotRequired[tuple[int, str]]


def with_digest(digest: str, outcome: Encoded) -> Encoded:
    """In front of the outcome, as in a journal, so that an entry has the same fields in every format."""
    return f"@{digest} {outcome}" if digest else outcome


def split_digest(logged: Encoded) -> tuple[str, Encoded]:
    # A signal can hold anything.
    if not (isinstance(logged, str) and logged.startswith("@")):
        return "", logged
    digest, _, outcome = logged[1:].partition(" ")
    return digest, outcome


def command_to_json(call: CallCommand) -> dict[str, Json]:
    match call:
        case CallTool(arguments=arguments, attempt=attempt):
            return {
                "arguments": arguments,
                "call": call.identity,
                "attempt": attempt,
                "timeout": call.tool.timeout,
                **({"rate": list(call.tool.rate)} if call.tool.rate else {}),
                # Whether an unknown outcome would become a question, and not a retry.
                "is_last": call.tool.effect == "write"
                and (not call.tool.idempotent or attempt > call.tool.retries),
            }
        case CallModel():
            return {"request": attrs.asdict(call.request, recurse=False)}
        case CheckGuardrail():
            return {"guardrail": call.guardrail, "subject": call.subject}
        case UseKey():
            raise AssertionError("A run with a `once` tool is refused before it reaches Temporal.")
        case _:
            assert_never(call)


def command_from_json(call_id: str, tool: str | None, data: dict[str, Json]) -> CallCommand:
    if tool is None:
        return CallModel(call_id, ModelRequest(**data["request"]))
    if "guardrail" in data:
        return CheckGuardrail(call_id, tool, data["guardrail"], data["subject"])
    # Retries, approvals and the rest of a tool's spec are applied by the machine.
    spec = ToolSpec(name=tool, timeout=data["timeout"], rate=tuple(data.get("rate", ())) or None)
    return CallTool(call_id, data["call"], spec, data["arguments"], data["attempt"])
