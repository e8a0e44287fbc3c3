"""Performs one command: it calls a tool, a guardrail or a model, and turns whatever happens into an outcome."""

import hashlib
import inspect
import logging
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

import anyio
import anyio.to_thread
import attrs

from pacc_runtime.errors import ModelError, OutcomeUnknown, ToolError
from pacc_runtime.machine.commands import CallModel, CallTool, CheckGuardrail, Outcome
from pacc_runtime.models.protocol import Model
from pacc_runtime.tools.guardrails import function_verdict
from pacc_runtime.tools.results import ResultError, to_result
from pacc_runtime.tools.tool import Tool, ToolContext
from pacc_runtime.values import Json, copy_value, shorten, well_formed

_LONGEST_MESSAGE = 4_000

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


class Performer:
    def __init__(
        self, tools: Mapping[str, Tool[..., Any]], models: ModelTable, surroundings: Surroundings
    ) -> None:
        self._tools = tools
        self._models = models
        self._surroundings = surroundings
        self._threads: anyio.CapacityLimiter | None = None

    async def perform(self, command: CallTool | CallModel | CheckGuardrail) -> Outcome:
        try:
            if isinstance(command, CallModel):
                reply = await self._models[command.request.model].complete(command.request)
                return Outcome("returned", to_result(reply.to_dict()))
            if isinstance(command, CheckGuardrail):
                return Outcome("returned", await self._check(command))
            if (timeout := command.tool.timeout) is None:
                return await self._call_tool(command)
            with anyio.move_on_after(timeout):
                return await self._call_tool(command)
            return Outcome("unknown", message=f"It timed out after {timeout:g} seconds.")
        except (Exception, SystemExit) as error:
            _log.debug("The call %s raised.", command.id, exc_info=True)
            return _outcome_of(error)
        except anyio.get_cancelled_exc_class():
            if anyio.current_effective_deadline() == -math.inf:
                raise
            # Not our cancellation: the tool awaited something that someone else cancelled.
            return Outcome("raised", message="Something that it waited for was cancelled.")

    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a user's function, sync or async."""
        if inspect.iscoroutinefunction(function):
            return await function(*arguments)
        if self._threads is None:
            # The driver limits the calls in flight, and anyio's own limit of 40 threads would undercut that.
            self._threads = anyio.CapacityLimiter(math.inf)
        # In a list, since trio refuses a thread's function that returns a coroutine.
        [returned] = await anyio.to_thread.run_sync(
            lambda: [function(*arguments)], abandon_on_cancel=True, limiter=self._threads
        )
        return await returned if inspect.isawaitable(returned) else returned

    async def _call_tool(self, command: CallTool) -> Outcome:
        tool = self._tools[command.tool.name]
        context = self._context(command) if tool.takes_context else None
        if tool.is_async:
            running: Any = tool.invoke(command.arguments, context)
            return Outcome("returned", to_result(await running))
        return Outcome("returned", to_result(await self.call(tool.invoke, command.arguments, context)))

    async def _check(self, command: CheckGuardrail) -> Json:
        tool = self._tools[command.tool]
        (guardrail,) = (each for each in tool.spec.guardrails if each.name == command.guardrail)
        returned = await self.call(tool.checks[guardrail.name], copy_value(command.subject))
        return function_verdict(returned, guardrail.options["message"])

    def _context(self, command: CallTool) -> ToolContext:
        around = self._surroundings
        return ToolContext(
            workdir=around.workdir,
            idempotency_key=hashlib.sha256(f"{around.nonce}/{command.call}".encode()).hexdigest()[:32],
            run_id=around.run_id,
            attempt=command.attempt,
            protected=around.protected,
        )


def _outcome_of(error: BaseException) -> Outcome:
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    try:
        text = str(error)
    except Exception:
        text = ""
    if not text or not isinstance(error, ToolError | OutcomeUnknown | ModelError | ResultError):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    kind: Json = (
        "refused"
        if isinstance(error, ToolError)
        else "unknown"
        if isinstance(error, OutcomeUnknown)
        else "raised"
    )
    return Outcome(kind, message=well_formed(shorten(text, _LONGEST_MESSAGE)))
