"""The policy of a single call: approval, retries, and what to do when nobody knows whether a write happened.

| Outcome of an attempt | Repeatable tool  | Any other write            |
|-----------------------|------------------|----------------------------|
| returned              | done             | done                       |
| refused               | retry, then fail | retry, then fail           |
| raised                | retry, then fail | fail                       |
| unknown               | retry, then fail | wait for a person's answer |
"""

from typing import Protocol, assert_never

import attrs

from pacc_runtime.ir.nodes import Call
from pacc_runtime.machine.commands import (
    AskPerson,
    CallModel,
    CallTool,
    CheckGuardrail,
    Failed,
    Outcome,
    Routine,
)
from pacc_runtime.models.protocol import ModelRequest
from pacc_runtime.result import Reason
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json

_FIRST_BACK_OFF = 0.1
_LONGEST_BACK_OFF = 30.0


class CallSite(Protocol):
    """Where in a run a call is made."""

    @property
    def order(self) -> tuple[int, ...]: ...

    @property
    def path(self) -> str | None: ...

    @property
    def step_id(self) -> str | None: ...

    def warn(self, code: str, message: str) -> None: ...


@attrs.define
class ToolCall:
    id: str
    tool: ToolSpec
    arguments: Json
    node: Call
    site: CallSite
    cleanup: bool = False

    def question(self, reason: Reason, message: str, about: str | None = None) -> AskPerson:
        suffix = "outcome" if reason == "unknown-outcome" else reason
        question_id = f"{about or self.id}:{suffix}"
        return AskPerson(question_id, reason, self.tool.name, self.arguments, message, self.site.order)


def call_tool(call: ToolCall) -> Routine[Json]:
    return _once_approved(call) if call.tool.approval else _attempt_call(call)


def _once_approved(call: ToolCall) -> Routine[Json]:
    yield from seek_approval(call.question("approval", f"`{call.tool.name}` needs approval."))
    return (yield from _attempt_call(call))


def _attempt_call(call: ToolCall) -> Routine[Json]:
    tool = call.tool
    attempt, retries, delay = 1, 0, 0.0
    while True:
        attempt_id = call.id if attempt == 1 else f"{call.id}~{attempt}"
        outcome: Outcome = yield CallTool(
            attempt_id, call.id, tool, call.arguments, attempt, delay, call.cleanup
        )
        if outcome.kind == "returned":
            return outcome.value
        _fail_if_spent(outcome)
        if outcome.kind == "unknown" and not tool.repeatable:
            doubt = f"`{tool.name}` may or may not have happened: {outcome.message}"
            decision: Outcome = yield call.question("unknown-outcome", doubt, about=attempt_id)
            if decision.kind == "returned":
                return decision.value
            if decision.kind != "approved":
                raise Failed("tool-failed", f"A person marked the call of `{tool.name}` as failed.")
            delay = 0.0
        else:
            safe = outcome.kind == "refused" or tool.repeatable
            if not safe or retries == tool.retries:
                tries = f" after {retries + 1} attempts" if retries else ""
                message = f"`{tool.name}` failed{tries}: {outcome.message}"
                raise Failed("tool-failed", message, "harmless" if safe else "failure")
            delay = min(_FIRST_BACK_OFF * 2 ** min(retries, 20), _LONGEST_BACK_OFF)
            retries += 1
        attempt += 1


def seek_approval(question: AskPerson) -> Routine[Outcome]:
    decision: Outcome = yield question
    match decision.kind:
        case "approved" | "returned":
            return decision
        # Of these, drivers send only `denied`. None of the others may pass for an approval.
        case "denied" | "refused" | "raised" | "unknown" | "spent":
            note = f" Their reason: {decision.message}" if decision.message else ""
            raise Failed("denied", f"A person denied the call of `{question.tool}`.{note}")
        case _:
            assert_never(decision.kind)


def call_model(call_id: str, request: ModelRequest) -> Routine[Json]:
    outcome: Outcome = yield CallModel(call_id, request)
    _fail_if_spent(outcome)
    if outcome.kind != "returned":
        raise Failed("model-failed", outcome.message)
    return outcome.value


def check_guardrail(command: CheckGuardrail) -> Routine[Json]:
    outcome: Outcome = yield command
    _fail_if_spent(outcome)
    if outcome.kind != "returned":
        message = f"The guardrail `{command.guardrail}` of `{command.tool}` failed: {outcome.message}"
        raise Failed("guardrail", message)
    return outcome.value


def _fail_if_spent(outcome: Outcome) -> None:
    if outcome.kind == "spent":
        raise Failed("budget", outcome.message, "fatal")
