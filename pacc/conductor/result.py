"""A run's result, in the shape of the SDK's."""

from enum import StrEnum
from typing import Any, Self

import attrs

from pacc.agent import results
from pacc.diagnostics import printable
from pacc_runtime.values import Json, as_text

_NOBODY_TO_ASK = (
    "That needs a person's decision: give `AgentRuntime` a `journal` or an `approver`. "
    'A tool that is safe to repeat can say so, with `@tool(effect="read")` or `@tool(idempotent=True)`.'
)


class Status(StrEnum):
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    TERMINATED = "TERMINATED"
    TIMED_OUT = "TIMED_OUT"
    # Not in the SDK, whose `run` blocks until a person has answered.
    WAITING = "WAITING"


class FinishReason(StrEnum):
    STOP = "stop"
    LENGTH = "LENGTH"
    TOOL_CALLS = "tool_calls"
    ERROR = "error"
    CANCELLED = "cancelled"
    TIMEOUT = "timeout"
    GUARDRAIL = "guardrail"
    REJECTED = "rejected"
    STOPPED = "stopped"


@attrs.frozen
class TokenUsage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    reasoning_tokens: int = 0


@attrs.frozen(kw_only=True)
class AgentResult:
    """What `AgentRuntime.run` returns.

    Attributes:
        output: `result` is the value of the plan's last step, or the fallback's answer. A failed run's has `error`.
        execution_id: The run's id in pacc.
        tool_calls: The `name` and `args` of the calls that this process made, as they started.
        run: pacc's own result, with each step's value, the plans, the warnings and what waits.
        messages: With `events`, `sub_results` and `metadata`: always empty.
    """

    output: dict[str, Json]
    execution_id: str
    status: Status
    finish_reason: FinishReason | None
    error: str | None
    tool_calls: list[dict[str, Json]]
    token_usage: TokenUsage | None
    run: results.AgentResult = attrs.field(repr=False)
    correlation_id: str | None = None
    messages: list[Any] = attrs.Factory(list)
    events: list[Any] = attrs.Factory(list)
    sub_results: dict[str, Any] = attrs.Factory(dict)
    metadata: dict[str, Any] = attrs.Factory(dict)

    @classmethod
    def of(cls, run: results.AgentResult, tool_calls: list[dict[str, Json]], *, is_stored: bool) -> Self:
        status, reason = _ending(run)
        error = "\n".join(fault.message for fault in run.errors) or None
        if status == Status.WAITING and is_stored:
            error = None
        elif status == Status.WAITING:
            status, reason = Status.FAILED, FinishReason.ERROR
            error = "\n".join([*(each.message for each in run.waiting), _NOBODY_TO_ASK])
        models = run.usage.models.values()
        read, written = sum(m.input_tokens for m in models), sum(m.output_tokens for m in models)
        return cls(
            output={"result": run.output} | ({"error": error, "status": status.value} if error else {}),
            execution_id=run.run_id or "",
            status=status,
            finish_reason=reason,
            error=error,
            tool_calls=tool_calls,
            token_usage=TokenUsage(read, written, run.usage.tokens) if run.usage.model_calls else None,
            run=run,
        )

    @property
    def is_success(self) -> bool:
        return self.status == Status.COMPLETED

    @property
    def is_failed(self) -> bool:
        return self.status not in (Status.COMPLETED, Status.WAITING)

    @property
    def is_rejected(self) -> bool:
        return self.finish_reason == FinishReason.REJECTED

    def print_result(self) -> None:
        waiting = "\n".join(each.message for each in self.run.waiting)
        print(printable(self.error or waiting or as_text(self.output["result"])))
        usage = self.run.usage
        print(
            f"\n{self.status}, run {self.execution_id}. Tool calls: {usage.tool_calls}. Tokens: {usage.tokens}."
        )


def _ending(run: results.AgentResult) -> tuple[Status, FinishReason | None]:
    if run.status == "completed":
        return Status.COMPLETED, FinishReason.STOP
    if run.status == "waiting":
        return Status.WAITING, None
    if run.status == "cancelled":
        return Status.TERMINATED, FinishReason.CANCELLED
    if any(fault.code == "budget" and "time limit" in fault.message for fault in run.errors):
        return Status.TIMED_OUT, FinishReason.TIMEOUT
    codes = {fault.code for fault in run.errors}
    if "denied" in codes:
        return Status.FAILED, FinishReason.REJECTED
    return Status.FAILED, FinishReason.GUARDRAIL if "guardrail" in codes else FinishReason.ERROR
