"""Checks a `wait` or a `sleep`: the event's name and type, and the duration."""

from pacc.checker.checked import Scope, Sleep, Wait
from pacc.checker.values import bind_value
from pacc.diagnostics import Report
from pacc.model import Step, Value
from pacc_runtime.durations import parse_duration
from pacc_runtime.ir.operands import NULL, Constant, Operand
from pacc_runtime.schemas import normalise_schema, schema_problem
from pacc_runtime.text.places import Place
from pacc_runtime.values import Schema, preview

_TEXT: Schema = {"type": "string"}


def check_wait(step: Step, scope: Scope, report: Report) -> Wait:
    at = step.at.child("wait")
    event = bind_value(step.wait, at, scope, report, _TEXT, "The event's name").operand
    if event == Constant(""):
        report.error("invalid-plan", "The event's name must not be empty.", at)
    schema = normalise_schema(step.as_) if step.as_ else None
    if schema is not None and (problem := schema_problem(schema)):
        report.error("invalid-plan", f"The event's type cannot be used. {problem}", step.at.child("as"))
        schema = None
    if step.within is None:
        return Wait(event, schema, NULL)
    return Wait(event, schema, _duration(step.within, step.at.child("within"), scope, report))


def check_sleep(step: Step, scope: Scope, report: Report) -> Sleep:
    return Sleep(_duration(step.sleep, step.at.child("sleep"), scope, report))


def _duration(value: Value, at: Place, scope: Scope, report: Report) -> Operand:
    if type(value) in (int, float):
        message = f'A duration is text with a unit, as in "{preview(value)}s" or "{preview(value)}m".'
        report.error("type-mismatch", message, at)
        return NULL
    duration = bind_value(value, at, scope, report, _TEXT, "The duration").operand
    if isinstance(duration, Constant) and isinstance(duration.value, str):
        try:
            parse_duration(duration.value)
        except ValueError as error:
            report.error("invalid-plan", str(error), at)
    return duration
