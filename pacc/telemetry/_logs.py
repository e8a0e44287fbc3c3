"""Events as log records. A record is one line of printable text, whatever a plan, a tool or a model wrote."""

import json
import logging
import re
from typing import TypeAlias

from pacc.telemetry._runs import judgement, plan_size
from pacc_runtime import events
from pacc_runtime.events import Event, Observer
from pacc_runtime.result import Result
from pacc_runtime.values import Json, preview, shorten

_Entry: TypeAlias = tuple[int, str, dict[str, Json]]

_LONGEST_VALUE = 1_000
_BARE = re.compile(r"[\w./:#@\[\]-]+")
_STEP_LEVELS = {"completed": logging.INFO, "blocked": logging.INFO, "failed": logging.WARNING}
_RUN_LEVELS = {"completed": logging.INFO, "waiting": logging.INFO, "cancelled": logging.WARNING}


def log_events(logger: logging.Logger | None = None, *, values: bool = False) -> Observer:
    """An observer that logs each event. A record's `pacc` attribute holds its fields as a dict.

    Args:
        logger: By default, the logger `pacc`.
        values: Also log the run's title, the calls' arguments and the run's output, which may be private.
    """
    target = logger or logging.getLogger("pacc")

    def observe(event: Event) -> None:
        level, what, given = _entry(event)
        if target.isEnabledFor(level):
            given = {"run": event.run_id or None, **given, **(_values(event) if values else {})}
            fields = {name: value for name, value in given.items() if value is not None}
            text = " ".join(f"{name}={_spell(value)}" for name, value in fields.items())
            target.log(level, "%s %s", what, text, extra={"pacc": {"event": what, **fields}})

    return observe


def _entry(event: Event) -> _Entry:
    match event:
        case events.RunStarted():
            return logging.INFO, "run resumed" if event.resumed else "run started", {"steps": event.steps}
        case events.StepStarted():
            return logging.DEBUG, "step started", {"step": event.path}
        case events.StepEnded():
            return _STEP_LEVELS[event.status], f"step {event.status}", {"step": event.path}
        case events.LoopAdvanced():
            fields: dict[str, Json] = {"loop": event.id, "done": event.done, "total": event.total}
            return logging.DEBUG, "loop advanced", fields
        case events.CallStarted():
            return logging.DEBUG, "call started", {**_call(event), "attempt": event.attempt}
        case events.TextDelta():
            fields = {"call": event.id, "attempt": event.attempt, "characters": len(event.text)}
            return logging.DEBUG, "text arrived", fields
        case events.CallEnded():
            fields = {**_call(event), "seconds": round(event.seconds, 3), "tokens": event.tokens or None}
            if event.error is None:
                return logging.INFO, "call returned", fields
            return logging.WARNING, "call failed", {**fields, "error": event.error}
        case events.CallWaiting(waiting):
            fields = {"call": waiting.call, "tool": waiting.tool, "reason": waiting.reason}
            fields["wakes_at"] = waiting.wakes_at and waiting.wakes_at.isoformat()
            return logging.INFO, "call waiting", fields
        case events.PlanAdopted():
            return logging.INFO, "plan adopted", {"version": event.version, "steps": plan_size(event)}
        case events.VerdictGiven():
            score, valid = judgement(event)
            fields = {"version": event.version, "score": score, "is_valid": valid}
            return logging.INFO, "verdict given", fields
        case events.RunEnded(result):
            return _RUN_LEVELS.get(result.status, logging.ERROR), f"run {result.status}", _summary(result)


def _call(event: events.CallStarted | events.CallEnded) -> dict[str, Json]:
    return {"call": event.id, event.kind: event.name or "default"}


def _summary(result: Result) -> dict[str, Json]:
    usage = result.usage
    # Not the errors' messages, which quote the values that a step failed on.
    codes = ",".join(dict.fromkeys(error.code for error in result.errors)) or None
    return {
        "tool_calls": usage.tool_calls,
        "model_calls": usage.model_calls,
        "tokens": usage.tokens,
        "errors": codes,
    }


def _values(event: Event) -> dict[str, Json]:
    match event:
        case events.RunStarted():
            return {"title": event.title}
        case events.CallStarted():
            return {"arguments": preview(event.arguments, _LONGEST_VALUE)}
        case events.CallWaiting(waiting):
            return {"arguments": preview(waiting.args, _LONGEST_VALUE)}
        case events.RunEnded(result):
            return {"output": preview(result.output, _LONGEST_VALUE)}
    return {}


def _spell(value: Json) -> str:
    if not isinstance(value, str):
        return json.dumps(value)
    text = shorten(value, _LONGEST_VALUE)
    return text if _BARE.fullmatch(text) else json.dumps(text, ensure_ascii=not text.isprintable())
