"""The policy of a single call: approval, retries, and what to do when nobody knows whether a write happened.

| Outcome of an attempt | Pure or read     | Idempotent write         | Any other write  |
|-----------------------|------------------|--------------------------|------------------|
| returned              | done             | done                     | done             |
| refused               | retry, then fail | retry, then fail         | retry, then fail |
| raised                | retry, then fail | retry, then fail         | fail             |
| unknown               | retry, then fail | retry, then ask a person | ask a person     |
| spent                 | fail             | fail                     | fail             |

An idempotent write stays in doubt once an attempt was unknown or interrupted: it asks a person wherever it would fail.
A refusal may forbid a retry, or set its pause. A driver may answer the question by the tool's `reconcile`.
A call of a `once` tool holds its key from after its approval until its last attempt has ended (see once.py).

In format 1, an idempotent write fails as a read does, and every refusal is retried after the usual pause.
"""

from collections.abc import Callable
from typing import Protocol, assert_never

import attrs

from pacc_runtime.ir.nodes import Call, Grade
from pacc_runtime.machine.commands import (
    AskPerson,
    CallModel,
    CallTool,
    Cause,
    CheckGuardrail,
    Failed,
    Outcome,
    Routine,
)
from pacc_runtime.machine.edits import edited_arguments, recheck
from pacc_runtime.machine.frames import Activation
from pacc_runtime.machine.machine import FORMAT
from pacc_runtime.machine.once import Key
from pacc_runtime.models.protocol import ModelRequest
from pacc_runtime.result import Reason
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json

_FIRST_BACK_OFF = 0.1
_LONGEST_BACK_OFF = 30.0
# A tool that asks for more is not retried, so that no server can hold a run for days.
_LONGEST_PAUSE = 3600.0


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
    format: int = FORMAT
    # How strangers can steer a guarded argument, if they can.
    concern: str | None = None
    # Each takes the write out of a record of writes. They run once its undo has completed.
    on_undone: list[Callable[[], Routine[None]]] = attrs.field(factory=list, init=False)
    # Its result is that of an equal call of a `once` tool, so it has no write of its own to undo.
    is_borrowed: bool = attrs.field(default=False, init=False)

    def question(self, reason: Reason, message: str, about: str | None = None) -> AskPerson:
        suffix = "outcome" if reason == "unknown-outcome" else reason
        question_id = f"{about or self.id}:{suffix}"
        return AskPerson(question_id, reason, self.tool.name, self.arguments, message, self.site.order)


def call_tool(call: ToolCall) -> Routine[Json]:
    return (
        _with_consent(call) if call.tool.approval or call.concern or call.tool.once else _attempt_call(call)
    )


def approve_call(call: ToolCall) -> Routine[None]:
    """One question covers both a tool that needs approval and an untrusted argument."""
    if call.tool.approval:
        message = f"`{call.tool.name}` needs approval. {call.concern or ''}".rstrip()
        yield from seek_consent(call, call.question("approval", message))
    elif call.concern:
        yield from seek_consent(call, call.question("untrusted-flow", call.concern))


def seek_consent(call: ToolCall, question: AskPerson) -> Routine[None]:
    """An approval that may change the tool's `editable` arguments, which then replace the call's."""
    approval = yield from approve_arguments(question, call.tool)
    if approval["edited"]:
        arguments = approval["arguments"]
        if call.node.recheck is not None:
            assert isinstance(call.site, Activation)
            arguments = yield from recheck(call.tool, arguments, call.node.recheck, call.site)
        call.arguments = arguments


def approve_arguments(question: AskPerson, tool: ToolSpec) -> Routine[Json]:
    """Gives the `arguments` that were approved, and whether they were `edited`."""
    decision = yield from seek_approval(attrs.evolve(question, editable=tool.editable))
    edited = edited_arguments(tool, question.arguments, decision)
    return {"edited": edited is not None, "arguments": edited or question.arguments}


def _with_consent(call: ToolCall) -> Routine[Json]:
    yield from approve_call(call)
    if not call.tool.once:
        return (yield from _attempt_call(call))
    key = Key(
        CallTool(call.id, call.id, call.tool, call.arguments, cleanup=call.cleanup),
        lambda message, about: seek_approval(call.question("repeat", message, about)),
    )
    if (claim := (yield from key.claim())).kind == "returned":
        return _borrow(call, claim)
    result = yield from _attempt_call(call, key)
    if not call.is_borrowed:
        call.on_undone.append(key.free)
    return result


def _borrow(call: ToolCall, claim: Outcome) -> Json:
    call.is_borrowed = True
    if claim.message:
        call.site.warn("not-repeated", claim.message)
    return claim.value


def _attempt_call(call: ToolCall, key: Key | None = None) -> Routine[Json]:
    tool = call.tool
    attempt, retries, delay = 1, 0, 0.0
    # Why the write may have happened.
    doubt: str | None = None
    # A write that raised asks nobody, but it may have happened too.
    has_raised = False
    while True:
        attempt_id = call.id if attempt == 1 else f"{call.id}~{attempt}"
        command = CallTool(attempt_id, call.id, tool, call.arguments, attempt, delay, call.cleanup)
        outcome: Outcome = yield command
        if outcome.kind == "returned":
            return outcome.value
        attempt += 1
        if key is not None and outcome.detail("lost"):
            if (claim := (yield from key.claim())).kind == "returned":
                return _borrow(call, claim)
            continue
        has_raised |= outcome.kind == "raised"
        doubt = _doubt_after(call, outcome, doubt)
        pause, message = _pause_after(call, outcome, retries)
        if pause is not None:
            retries, delay = retries + 1, pause
        elif doubt is not None:
            if doubt != message:
                doubt = f"{doubt} Then: {message}"
            decision = yield from _settle_key(key, settle(call, command, doubt))
            if decision.kind == "returned":
                return decision.value
            doubt, has_raised, delay = None, False, 0.0
        else:
            if key is not None:
                yield from key.doubt() if has_raised else key.release()
            _fail_if_spent(outcome)
            tries = f" after {retries + 1} attempts" if retries else ""
            grade: Grade = "harmless" if outcome.kind == "refused" or tool.repeatable else "failure"
            raise Failed("tool-failed", f"`{tool.name}` failed{tries}: {message}", grade)


def _settle_key(key: Key | None, settling: Routine[Outcome]) -> Routine[Outcome]:
    """The key stays in doubt unless the write is found to have happened, or is made again."""
    if key is not None and (known := (yield from key.doubt())).kind == "returned":
        return known
    decision = yield from settling
    if key is not None and decision.kind == "returned":
        yield from key.record(decision.value)
    return decision


def _doubt_after(call: ToolCall, outcome: Outcome, doubt: str | None) -> str | None:
    if call.tool.effect != "write" or (call.tool.idempotent and call.format < 2):
        return None
    if outcome.kind == "unknown":
        return outcome.message
    if call.tool.idempotent and outcome.detail("interrupted"):
        return "An attempt was interrupted while it was in flight."
    return doubt


def _pause_after(call: ToolCall, outcome: Outcome, retries: int) -> tuple[float | None, str]:
    """The seconds before a retry, or None if there is none. Then what to say of the attempt."""
    tool, message = call.tool, outcome.message
    if (
        outcome.kind == "spent"
        or retries == tool.retries
        or not (outcome.kind == "refused" or tool.repeatable)
    ):
        return None, message
    if call.format >= 2:
        if outcome.detail("retry") is False:
            return None, message
        if isinstance(asked := outcome.detail("retry_after"), int | float):
            if asked > _LONGEST_PAUSE:
                return None, f"{message} It asks for a pause of more than an hour, so it is not retried."
            return max(asked, 0.0), message
    return min(_FIRST_BACK_OFF * 2 ** min(retries, 20), _LONGEST_BACK_OFF), message


def settle(call: ToolCall, write: CallTool, doubt: str) -> Routine[Outcome]:
    """Find out what became of a write. The answer has its result, or lets it be made again."""
    message = f"`{call.tool.name}` may or may not have happened: {doubt}"
    question = attrs.evolve(call.question("unknown-outcome", message, about=write.id), write=write)
    decision: Outcome = yield question
    while decision.kind == "unknown":
        # A lookup could not tell. The question stands, and now says why.
        decision = yield attrs.evolve(question, message=f"{message} {decision.message}")
    if decision.kind not in ("returned", "approved"):
        raise Failed("tool-failed", f"A person marked the call of `{call.tool.name}` as failed.")
    return decision


def seek_approval(question: AskPerson) -> Routine[Outcome]:
    decision: Outcome = yield question
    match decision.kind:
        case "approved" | "returned":
            return decision
        # Of these, drivers send only `denied`. None of the others may pass for an approval.
        case "denied" | "refused" | "raised" | "unknown" | "spent" | "elapsed":
            note = f" Their reason: {decision.message}" if decision.message else ""
            raise Failed("denied", f"A person denied the call of `{question.tool}`.{note}")
        case _:
            assert_never(decision.kind)


def call_model(call_id: str, request: ModelRequest) -> Routine[Json]:
    outcome: Outcome = yield CallModel(call_id, request)
    _fail_if_spent(outcome)
    if outcome.kind != "returned":
        raise Failed("model-failed", outcome.message, causes=[Cause("model-failed", call_id)])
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
