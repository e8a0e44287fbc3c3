"""What a run's replies used and warned of. None of it depends on the order in which they arrive."""

import re
from typing import NamedTuple, Protocol, runtime_checkable

import attrs

from pacc_runtime.machine.commands import CallModel
from pacc_runtime.models.usage import estimate, estimate_input
from pacc_runtime.result import Fault, ModelUsage
from pacc_runtime.values import Json, as_text, shorten

ESTIMATED = "tokens-estimated"
_LONGEST_MESSAGE = 2_000
_LOOP_INDEX = re.compile(r"\[\d+\]")


@runtime_checkable
class Place(Protocol):
    """Where in a plan a call is made. An agent's planner and verifier have no place."""

    @property
    def order(self) -> tuple[int, ...]: ...

    def fault(self, code: str, message: str) -> Fault: ...

    def outermost(self) -> "Place": ...


class _Warned(NamedTuple):
    order: tuple[int, ...]
    call: str
    fault: Fault
    times: int


class ReplyTally:
    def __init__(self, *, has_budget: bool, may_estimate: bool) -> None:
        self.tokens = 0
        self._has_budget = has_budget
        self._may_estimate = may_estimate
        self._models: dict[str, ModelUsage] = {}
        # The first in written order for each code and step, so that a loop warns once.
        self._warned: dict[tuple[str, str], _Warned] = {}

    def add(self, call: CallModel, reply: dict[str, Json], caller: object) -> None:
        # An agent's roles have names that start with a colon.
        name = as_text(reply.get("model") or call.request.model or "default").lstrip(":")
        used, warnings = usage_of(reply), warnings_of(reply)
        if not used.tokens and self._has_budget and self._may_estimate:
            read = estimate_input(call.request)
            written = estimate(reply["text"], reply["tool_calls"], reply.get("state"))
            used = ModelUsage(calls=1, tokens=read + written, input_tokens=read, output_tokens=written)
            message = f"The model `{name}` counts no tokens, so the token budget goes by an estimate."
            warnings.setdefault(ESTIMATED, message)
        self.tokens += used.tokens
        self._models[name] = self._models.get(name, ModelUsage()) + used
        for code, message in warnings.items():
            if code != ESTIMATED or self._has_budget:
                self._warn(call.id, name, code, shorten(message, _LONGEST_MESSAGE), caller)

    def models(self) -> dict[str, ModelUsage]:
        return dict(sorted(self._models.items()))

    def warnings(self) -> list[Fault]:
        faults = []
        for _, _, fault, times in sorted(
            self._warned.values(), key=lambda w: (w.order, w.call, w.fault.code)
        ):
            repeats = f" ({times} replies had this warning.)" if times > 1 else ""
            faults.append(attrs.evolve(fault, message=fault.message + repeats))
        return faults

    def _warn(self, call: str, model: str, code: str, message: str, caller: object) -> None:
        place = caller.outermost() if isinstance(caller, Place) else None
        fault = place.fault(code, message) if place else Fault(code, message)
        key = code, model if code == ESTIMATED else _LOOP_INDEX.sub("", fault.path or "")
        new = _Warned(place.order if place else (), call, fault, 1)
        if old := self._warned.get(key):
            new = min(old, new, key=lambda each: (each.order, each.call))._replace(times=old.times + 1)
        self._warned[key] = new


def usage_of(reply: dict[str, Json]) -> ModelUsage:
    names = ("tokens", "input_tokens", "cached_tokens", "output_tokens")
    return ModelUsage(calls=1, **{name: reply[name] for name in names if type(reply.get(name)) is int})


def warnings_of(reply: dict[str, Json]) -> dict[str, str]:
    """The first message for each code."""
    found: dict[str, str] = {}
    for warning in warnings if isinstance(warnings := reply.get("warnings"), list) else ():
        match warning:
            case {"code": str() as code, "message": str() as message}:
                found.setdefault(code, message)
    return found
