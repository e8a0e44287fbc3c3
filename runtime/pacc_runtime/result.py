"""The result of a run."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeAlias

import attrs

from pacc_runtime.values import Json, detach

Status: TypeAlias = Literal["completed", "failed", "rejected", "waiting", "cancelled"]
StepStatus: TypeAlias = Literal["completed", "failed", "blocked", "waiting"]
Reason: TypeAlias = Literal["approval", "untrusted-flow", "unknown-outcome", "repeat", "event", "timer"]


@attrs.frozen
class Fault:
    """An error or a warning. `step` is the top-level step, and `path` the place inside it: `rows[2].found`."""

    code: str
    message: str
    step: str | None = None
    path: str | None = None
    line: int | None = None
    column: int | None = None

    def to_dict(self) -> dict[str, Json]:
        return attrs.asdict(self, recurse=False)


class _LateOutput:
    """Python calls `__getattr__` for a slot that is empty, so an output can be made when it is first read."""

    __slots__ = ("_make_output",)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name == "output":
                output = self._make_output()
                object.__setattr__(self, name, output)
                # This lets the original go.
                object.__setattr__(self, "_make_output", lambda: output)
            return object.__getattribute__(self, name)


@attrs.frozen
class StepResult(_LateOutput):
    status: StepStatus
    output: Json = None


def copied_when_read(step: StepResult, copies: dict[int, Json]) -> StepResult:
    """The step with a detached output. Most callers read none of the steps, whose values can be large."""
    late = object.__new__(StepResult)
    object.__setattr__(late, "status", step.status)
    object.__setattr__(late, "_make_output", partial(detach, step.output, copies))
    return late


@attrs.frozen
class Waiting:
    """A call that waits for a person, or a step that waits for an event or a timer.

    Attributes:
        call: What `approve`, `deny` and `resolve` take.
        tool: For the reasons `event` and `timer`, it is `wait` or `sleep`.
        args: For an event, its `name` and `type`. `seconds` is how long a `wait` or `sleep` lasts at most.
        wakes_at: When those seconds are over, in UTC.
        editable: The arguments that `approve` may change.
    """

    call: str
    reason: Reason
    tool: str
    args: Json
    message: str
    wakes_at: datetime | None = attrs.field(default=None, kw_only=True)
    editable: tuple[str, ...] = attrs.field(default=(), kw_only=True)

    def to_dict(self) -> dict[str, Json]:
        fields = attrs.asdict(self, recurse=False, filter=lambda field, _: not field.kw_only)
        if self.wakes_at is not None:
            fields["wakes_at"] = self.wakes_at.isoformat()
        if self.editable:
            fields["editable"] = list(self.editable)
        return fields


@attrs.frozen(kw_only=True)
class ModelUsage:
    """One model's replies. Cached tokens are among the input tokens. A model may give `tokens` alone."""

    calls: int = 0
    tokens: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "ModelUsage") -> "ModelUsage":
        return ModelUsage(**{name: n + getattr(other, name) for name, n in attrs.asdict(self).items()})


@attrs.frozen
class Usage:
    tool_calls: int = 0
    model_calls: int = 0
    tokens: int = 0
    # By the model's name. It has no part in equality, so that a result's usage equals `Usage(1, 2, 30)`.
    models: dict[str, ModelUsage] = attrs.field(factory=dict, kw_only=True, eq=False)

    def to_dict(self) -> dict[str, Json]:
        return attrs.asdict(self, filter=lambda field, value: field.name != "models" or bool(value))


@attrs.frozen(kw_only=True)
class Result:
    """`status`, `output`, `steps` and `errors` depend on the results of calls, and never on their timing."""

    run_id: str | None = None
    status: Status
    output: Json = None
    steps: dict[str, StepResult] = attrs.Factory(dict)
    errors: tuple[Fault, ...] = ()
    warnings: tuple[Fault, ...] = ()
    waiting: tuple[Waiting, ...] = ()
    usage: Usage = Usage()

    def to_dict(self) -> dict[str, Json]:
        return {
            "run_id": self.run_id,
            "status": self.status,
            "output": self.output,
            "steps": {
                name: {"status": step.status, "output": step.output} for name, step in self.steps.items()
            },
            "errors": [error.to_dict() for error in self.errors],
            "warnings": [warning.to_dict() for warning in self.warnings],
            "waiting": [waiting.to_dict() for waiting in self.waiting],
            "usage": self.usage.to_dict(),
        }


def with_wake_times(result: Result, times: Mapping[str, float]) -> Result:
    """`times` are in seconds since the epoch, by call. The machine has no clock to give them."""
    waiting = (
        attrs.evolve(each, wakes_at=datetime.fromtimestamp(times[each.call], UTC))
        if each.call in times
        else each
        for each in result.waiting
    )
    return attrs.evolve(result, waiting=tuple(waiting)) if times else result


def cut_short(so_far: Result, journal_error: Exception) -> Result:
    """No call is listed as waiting, since the journal may not have its question."""
    errors = (Fault("journal", str(journal_error)), *so_far.errors)
    return attrs.evolve(so_far, status="failed", output=None, errors=errors, waiting=())
