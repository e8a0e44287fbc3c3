"""A call as an activity.

The activity fails in one of two ways. `UNFIT` says that the call has not begun. Any other failure, like the death
of the worker, leaves it open whether it has. Whatever the tool or model itself does is an outcome, and no failure.
"""

import asyncio
import contextvars
import time
from typing import Protocol

import attrs
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from pacc_runtime.drivers.admission import Work
from pacc_runtime.drivers.performer import Performer
from pacc_runtime.drivers.temporal.messages import UNFIT, Needs, Parcel
from pacc_runtime.drivers.temporal.parcels import (
    Parcels,
    StoreError,
    TooLarge,
    is_stored,
    plain,
    spell_outcome,
    without_value,
)
from pacc_runtime.errors import PaccError
from pacc_runtime.machine.commands import CallModel, CallTool, CheckGuardrail, Outcome
from pacc_runtime.machine.machine import Machine
from pacc_runtime.models.protocol import ModelRequest
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json

SECONDS_BETWEEN_HEARTBEATS = 1.0
_STORE_BACK_OFFS = (0.5, 2.0, 8.0)


class Host(Protocol):
    """What a worker has, and what it knows of runs."""

    def machine(self, run_id: str, header: Json) -> Machine: ...

    def performer(self, needs: Needs) -> Performer:
        """Raises PaccError, with the reason, if this worker lacks something."""


def spell_command(work: Work) -> dict[str, Json]:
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


def _read_command(call_id: str, tool: str | None, data: dict[str, Json]) -> Work:
    if tool is None:
        return CallModel(call_id, ModelRequest(**data["request"]))
    if "guardrail" in data:
        return CheckGuardrail(call_id, tool, data["guardrail"], data["subject"])
    # The rest of a tool's policy is the machine's business.
    spec = ToolSpec(name=tool, timeout=data["timeout"])
    return CallTool(call_id, data["call"], spec, data["arguments"], data["attempt"])


class Calls:
    def __init__(self, host: Host, parcels: Parcels) -> None:
        self._host = host
        self._parcels = parcels
        # The context of each activity that is running.
        self._running: dict[int, contextvars.Context] = {}

    def check(self, needs: Needs) -> Performer:
        try:
            return self._host.performer(needs)
        except PaccError as error:
            raise _unfit(error) from None

    async def perform(self, request: Json) -> tuple[Parcel, float]:
        """The outcome, and when the call began."""
        self._running[id(request)] = contextvars.copy_context()
        try:
            work = _read_command(request["id"], request["tool"], await self._unpack(request["command"]))
            models = [work.request.model] if isinstance(work, CallModel) else []
            performer = self.check(Needs(context=request["context"], tools=request["tools"], models=models))
            started = time.time()
            outcome = await performer.perform(work)
            # A tool that is cut short may raise anything, which does not say whether its write happened.
            if outcome.kind == "raised" and activity.is_cancelled():
                raise asyncio.CancelledError
            return await self._pack(outcome), round(started, 3)
        except asyncio.CancelledError:
            # As a failure that the SDK expects, so that the worker's log gets no traceback.
            raise ApplicationError(
                "The call was cut short.", category=ApplicationErrorCategory.BENIGN
            ) from None
        finally:
            del self._running[id(request)]

    async def keep_beating(self) -> None:
        """One task beats for all calls, so that a short call costs no heartbeat."""
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_HEARTBEATS)
            for context in self._running.values():
                context.run(activity.heartbeat)

    async def _unpack(self, parcel: Parcel) -> Json:
        if not is_stored(parcel):
            return self._parcels.unpack(parcel)
        try:
            return await asyncio.to_thread(self._parcels.unpack, parcel)
        except StoreError as error:
            raise _unfit(error) from None

    async def _pack(self, outcome: Outcome) -> Parcel:
        spelled = spell_outcome(outcome)
        if parcel := plain(spelled):
            return parcel
        back_offs = iter(_STORE_BACK_OFFS)
        while True:
            try:
                return await asyncio.to_thread(self._parcels.compress, spelled)
            except TooLarge as error:
                return without_value("raised", f"Its result {error}")
            except StoreError as error:
                if (seconds := next(back_offs, None)) is None:
                    return without_value("unknown", f"Its result was lost. {error}")
            await asyncio.sleep(seconds)


def _unfit(error: PaccError) -> ApplicationError:
    return ApplicationError(
        str(error), type=UNFIT, non_retryable=True, category=ApplicationErrorCategory.BENIGN
    )
