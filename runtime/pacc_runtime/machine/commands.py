"""What the machine asks a driver to do, and what the driver answers.

A command's id comes from its node, its loop indices and its attempt, so it is the same under any timing.
Commands and outcomes are never changed. Those that every step makes are not frozen, as that is slower to create.
"""

from collections.abc import Generator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import attrs

from pacc_runtime.ir.nodes import Grade
from pacc_runtime.models.protocol import ModelRequest
from pacc_runtime.result import Reason, Waiting
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json, copy_value


@attrs.define
class CallTool:
    """One attempt at a call."""

    id: str
    # The same on every attempt.
    call: str
    tool: ToolSpec
    arguments: Json
    attempt: int = 1
    # Seconds to back off first.
    delay: float = 0.0
    # Part of `on_failure` or of an undo, which still run when a budget is spent.
    cleanup: bool = False
    # It only asks the tool's `reconcile` about this attempt. Drivers make these, and the machine never does.
    is_lookup: bool = False

    @property
    def identity(self) -> str:
        """What its idempotency key derives from. A write that a guardrail has called again is the same write."""
        if self.tool.effect == "write" and result_retries(self.tool):
            # The innermost loop around the call is that of the guardrail's retries.
            return self.call.rpartition("@")[0]
        return self.call


def result_retries(tool: ToolSpec) -> int:
    """How often a guardrail may have the tool called again."""
    retrying = (g.retries for g in tool.guardrails if g.on == "result" and g.on_fail == "retry")
    return max(retrying, default=0) if tool.repeatable else 0


@attrs.frozen
class CallModel:
    """Answered with a ModelReply, as JSON."""

    id: str
    request: ModelRequest


@attrs.frozen
class CheckGuardrail:
    """Answered with a verdict: `ok`, `error` and perhaps `replacement`."""

    id: str
    tool: str
    guardrail: str
    subject: Json
    cleanup: bool = False


@attrs.frozen
class UseKey:
    """Reads and changes what all runs of a scope know of one key of a `once` tool. Doing so twice does no harm."""

    id: str
    # The call that holds the key, or wants to.
    call: str
    tool: ToolSpec
    arguments: Json
    # `release` gives up a claim that wrote nothing, and `free` forgets a write that was undone.
    action: Literal["claim", "seize", "record", "doubt", "release", "free"]
    # For `record`, the write's result. For `seize`, the attempts in doubt that a person was asked about.
    result: Json = None
    # Its call is part of `on_failure` or of an undo.
    cleanup: bool = False


@attrs.frozen
class AskPerson:
    """A question that a run can wait on with no process. For a `wait` or a `sleep`, the answer is an event or time."""

    id: str
    reason: Reason
    tool: str
    arguments: Json
    message: str
    # Sorts the open questions into written order.
    order: tuple[int, ...] = ()
    # The latest attempt at a write whose outcome is unknown.
    write: CallTool | None = attrs.field(default=None, eq=False)
    editable: tuple[str, ...] = ()

    def subject(self) -> dict[str, Json]:
        """What an answer is bound to."""
        return {"reason": self.reason, "tool": self.tool, "args": self.arguments}

    def waiting(self) -> Waiting:
        arguments = copy_value(self.arguments)
        return Waiting(self.id, self.reason, self.tool, arguments, self.message, editable=self.editable)


Command: TypeAlias = CallTool | CallModel | CheckGuardrail | UseKey | AskPerson

# returned   it gave `value`; from a person, the result that they found out
# refused    the tool raised ToolError, and changed nothing
# raised     any other error
# unknown    it started and never answered: a timeout, a crash, a dead server; from a lookup, it could not tell
# spent      it was given up, or never started, because the run's time or budget is spent
# approved   a person lets the call run, or run again
# denied     a person fails the call
# elapsed    the time of a `wait` or a `sleep` is over
OutcomeKind: TypeAlias = Literal[
    "returned", "refused", "raised", "unknown", "spent", "approved", "denied", "elapsed"
]

# A call that did not return may have these in its outcome's `value`:
# retry        False if the tool says that its refusal is final
# retry_after  the seconds of pause that the tool asks for
# interrupted  True if this same attempt may have begun before, and was cut short
# found        on Temporal, the answer of the lookup that the worker made next
# args         of an approval: the arguments that the person changed
# in_doubt     of a key that was refused: the equal attempts that may have happened
# lost         True if it never started, because another call has taken its `once` key
Detail: TypeAlias = Literal["retry", "retry_after", "interrupted", "found", "args", "in_doubt", "lost"]


class Attribution(NamedTuple):
    """Who gave an answer, and when, in seconds since the epoch. The machine never reads it."""

    at: float
    by: str | None = None
    note: str | None = None


@attrs.define
class Outcome:
    kind: OutcomeKind
    value: Json = None
    message: str = ""
    attribution: Attribution | None = attrs.field(default=None, kw_only=True, eq=False)

    def detail(self, name: Detail) -> Json:
        return self.value.get(name) if isinstance(self.value, dict) and self.kind != "returned" else None

    def with_detail(self, name: Detail, value: Json) -> "Outcome":
        """A result is left as it is."""
        if self.kind == "returned":
            return self
        return Outcome(self.kind, {**(self.value or {}), name: value}, self.message)


_T = TypeVar("_T")

# Sequential logic inside the machine. It yields a Command and is sent its Outcome, or yields an Activity and is
# sent its value.
Routine: TypeAlias = Generator[Any, Any, _T]


class Cause(NamedTuple):
    """Where a failure began: its code, and the id of its activation or command."""

    code: str
    at: str


# In place of a code, for an `on_failure` action that a failure has led to.
CLEANUP = "cleanup"
# In the same way, for an UNDO that was run.
UNDO = "undo"

UNDO_FAILED = "undo-failed"
# What a question fails with once its run is cancelled. No result shows it.
CANCELLED = "cancelled"


class Failed(Exception):
    """Raised by a routine to fail the node that it serves. Without `causes`, that node is the cause."""

    def __init__(
        self, code: str, message: str, grade: Grade = "failure", causes: Sequence[Cause] = ()
    ) -> None:
        super().__init__(message)
        self.code = code
        self.grade = grade
        self.causes = causes
