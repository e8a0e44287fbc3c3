"""Performs one command: it calls a tool, a guardrail or a model, and turns whatever happens into an outcome."""

from __future__ import annotations

import functools
import hashlib
import inspect
import logging
import math
import sys
from collections.abc import Callable, Coroutine, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, assert_never

import anyio
import anyio.lowlevel
import attrs

from pacc_runtime.drivers import lookups, rates
from pacc_runtime.drivers.policy import Approver, CallCommand, approver_decision, suits_approver
from pacc_runtime.errors import JournalError, ModelError, OutcomeUnknown, ToolError
from pacc_runtime.machine.commands import AskPerson, CallModel, CallTool, CheckGuardrail, Outcome, UseKey
from pacc_runtime.models.protocol import Model, ModelReply
from pacc_runtime.retry_after import MayAskForPause
from pacc_runtime.threads import asyncio_task, run_in_thread
from pacc_runtime.tools.guardrails import function_verdict
from pacc_runtime.tools.results import ResultError, to_result
from pacc_runtime.tools.spec import VALIDATORS
from pacc_runtime.tools.tool import Tool, ToolContext
from pacc_runtime.user_folder import logins_folder
from pacc_runtime.values import Json, copy_value, shorten, well_formed

if TYPE_CHECKING:
    from pacc_runtime.events import ModelInfo
    from pacc_runtime.journal.keys import Keys

_LONGEST_MESSAGE = 4_000
_MAX_ERRORS_SHOWN = 5

_log = logging.getLogger("pacc")


class ModelTable(Protocol):
    def __getitem__(self, name: str | None) -> Model:
        """The model that a plan means by this name. Raises ModelError if there is none."""


@attrs.frozen(kw_only=True)
class Surroundings:
    """What a tool's context is made of."""

    run_id: str
    # Unique to the run, which its id is only within one journal. Idempotency keys derive from it.
    nonce: str
    workdir: Path
    protected: tuple[Path, ...] = ()
    values: Mapping[str, Json] = attrs.Factory(dict)
    scope: str | None = None
    # None without a journal, where a run with a `once` tool is refused.
    keys: Keys | None = None


class Performer:
    def __init__(
        self, tools: Mapping[str, Tool[..., Any]], models: ModelTable, surroundings: Surroundings
    ) -> None:
        self._tools = tools
        self._models = models
        self._surroundings = surroundings
        self._protected = (*surroundings.protected, logins_folder())

    def perform(self, command: CallCommand) -> Coroutine[Any, Any, Outcome]:
        """It may raise JournalError for a `once` tool, whose keys are in the journal."""
        if isinstance(command, CallTool):
            if command.tool.once:
                return self._under_key(command)
            is_limited = command.tool.rate or command.tool.timeout is not None
            return self._paced(command) if is_limited else self._attempt(command)
        return self._under_key(command) if isinstance(command, UseKey) else self._attempt(command)

    def model_info(self, name: str | None) -> ModelInfo:
        try:
            return _info(self._models[name])
        except ModelError:
            return _info(None)

    def can_look_up(self, tool: str) -> bool:
        return tool in self._tools and self._tools[tool].can_reconcile

    async def look_up(self, call: CallTool) -> Outcome:
        """The answer to the question of whether this write happened."""
        tool = self._tools[call.tool.name]
        ask = functools.partial(_call, tool.lookup(), call.arguments, self._context(call))
        try:
            return await lookups.look_up(call, tool.spec, self._write_id(call), ask)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if isinstance(error, anyio.get_cancelled_exc_class()) and _is_cancelled():
                raise
            _log.debug("The lookup of %s raised.", call.id, exc_info=True)
            return lookups.undecided(f"failed: {_outcome_of(error).message}")

    async def _under_key(self, command: CallTool | UseKey) -> Outcome:
        from pacc_runtime.drivers.once import attempt_under_key, use_key
        from pacc_runtime.journal.keys import KeyedWrite

        around = self._surroundings
        if around.keys is None:
            raise JournalError(f"The tool `{command.tool.name}` has `once`, which needs a journal.")
        call = command.identity if isinstance(command, CallTool) else command.call
        write = KeyedWrite(
            scope=around.scope,
            run_id=around.run_id,
            holder=f"{around.nonce}/{call}",
            tool=command.tool,
            arguments=command.arguments,
        )
        if isinstance(command, UseKey):
            return await use_key(around.keys, write, command)
        return await attempt_under_key(around.keys, write, functools.partial(self._paced, command))

    async def _paced(self, command: CallTool) -> Outcome:
        await rates.wait_to_start(command.tool)
        if (timeout := command.tool.timeout) is None:
            return await self._attempt(command)
        with anyio.move_on_after(timeout):
            return await self._attempt(command)
        return Outcome("unknown", message=f"It timed out after {timeout:g} seconds.")

    async def _attempt(self, command: CallTool | CallModel | CheckGuardrail) -> Outcome:
        try:
            if isinstance(command, CallTool):
                return Outcome("returned", to_result(await self._start_tool(command)))
            if isinstance(command, CheckGuardrail):
                return Outcome("returned", await self._check(command))
            if isinstance(command, CallModel):
                model = self._models[command.request.model]
                return Outcome("returned", _stored(await model.complete(command.request), _info(model)))
            assert_never(command)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if isinstance(error, anyio.get_cancelled_exc_class()) and _is_cancelled():
                raise
            if not isinstance(error, ToolError):
                # A tool that is cut short may raise anything, which does not say whether its write happened.
                await anyio.lowlevel.checkpoint_if_cancelled()
            _log.debug("The call %s raised.", command.id, exc_info=True)
            return _outcome_of(error)

    def _start_tool(self, command: CallTool) -> Any:
        """Returns what to await."""
        tool = self._tools[command.tool.name]
        context = self._context(command) if tool.takes_context else None
        if not tool.may_block:
            return tool.start(command.arguments, context)
        if command.tool.effect != "write":
            return _call(tool.start, command.arguments, context)
        return _call(lookups.counted(self._write_id(command), tool.start), command.arguments, context)

    def _write_id(self, command: CallTool) -> tuple[str, str]:
        return self._surroundings.nonce, command.identity

    async def _check(self, command: CheckGuardrail) -> Json:
        tool = self._tools[command.tool]
        if command.guardrail == VALIDATORS:
            return await _call(tool.validate, command.subject)
        (guardrail,) = (each for each in tool.spec.guardrails if each.name == command.guardrail)
        returned = await _call(tool.checks[guardrail.name], copy_value(command.subject))
        return function_verdict(returned, guardrail.options["message"])

    def _context(self, command: CallTool) -> ToolContext:
        around = self._surroundings
        return ToolContext(
            workdir=around.workdir,
            idempotency_key=hashlib.sha256(f"{around.nonce}/{command.identity}".encode()).hexdigest()[:32],
            run_id=around.run_id,
            attempt=command.attempt,
            protected=self._protected,
            values=copy_value(dict(around.values)),
        )


def _info(model: Model | None) -> ModelInfo:
    from pacc_runtime.events import ModelInfo

    facts = (getattr(model, name, None) for name in ("name", "provider", "base_url"))
    return ModelInfo(*(fact if isinstance(fact, str) else None for fact in facts))


def _stored(reply: ModelReply, model: ModelInfo) -> Json:
    """It names its model, since a replay has no models to ask."""
    for warning in reply.warnings:
        match warning:
            case {"code": str(), "message": str()}:
                pass
            case _:
                raise ModelError(f"A reply's warning needs a `code` and a `message`, but it is {warning!r}.")
    named = attrs.evolve(
        reply,
        tokens=reply.tokens or reply.input_tokens + reply.output_tokens,
        model=reply.model or model.name or "",
        provider=reply.provider or model.provider or "",
    )
    return to_result(named.to_dict())


async def ask_approver(approver: Approver | None, question: AskPerson) -> Outcome | None:
    """None leaves the call waiting."""
    if approver is None or not suits_approver(question):
        return None
    return approver_decision(await _call(approver, question.waiting()))


async def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a user's function, sync or async."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    returned = await run_in_thread(function, *arguments)
    return await returned if inspect.isawaitable(returned) else returned


def _is_cancelled() -> bool:
    """Whether this task is cancelled. If not, the tool only awaited something that someone else cancelled."""
    task = asyncio_task()
    return anyio.current_effective_deadline() == -math.inf or (task is not None and task.cancelling() > 0)


def _outcome_of(error: BaseException) -> Outcome:
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    message = well_formed(shorten(_describe(error), _LONGEST_MESSAGE))
    if isinstance(error, ToolError):
        outcome = Outcome("refused", None if error.retry else {"retry": False}, message)
    else:
        outcome = Outcome("unknown" if isinstance(error, OutcomeUnknown) else "raised", message=message)
    pause = error.retry_after if isinstance(error, MayAskForPause) else None
    if isinstance(pause, int | float) and pause >= 0:
        # JSON has no infinity.
        return outcome.with_detail("retry_after", float(min(pause, sys.maxsize)))
    return outcome


def _describe(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(_describe, error.exceptions[:_MAX_ERRORS_SHOWN]))
    try:
        text = str(error)
    except Exception:
        text = ""
    if text and isinstance(error, ToolError | OutcomeUnknown | ModelError | ResultError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
