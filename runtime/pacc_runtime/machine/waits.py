"""A WAIT is a question that an event or the passing of time answers. The driver keeps the clock and the events."""

from pacc_runtime.durations import parse_duration
from pacc_runtime.errors import EvaluationError
from pacc_runtime.ir.nodes import Wait
from pacc_runtime.ir.operands import NULL, Operand
from pacc_runtime.machine.commands import AskPerson, Failed, Outcome, Routine
from pacc_runtime.machine.evaluation import evaluate
from pacc_runtime.machine.frames import Activation
from pacc_runtime.values import Json, kind_of, preview


def wait(activation: Activation, node: Wait) -> Routine[Json]:
    """Its operands are evaluated at once, and an EvaluationError fails the node."""
    name = None if node.event == NULL else _text(node.event, activation, "An event's name")
    duration = None if node.duration == NULL else _text(node.duration, activation, "A duration")
    try:
        seconds = None if duration is None else parse_duration(duration)
    except ValueError as error:
        raise EvaluationError(str(error), "bad-duration") from None
    order = tuple(number for call in activation.calls_down_to_it() for number in call.order)
    if name is None:
        message = f"It sleeps for {duration}."
        return _sleep(AskPerson(activation.id, "timer", "sleep", {"seconds": seconds}, message, order))
    event = f"event {preview(name)}"
    message = f"It waits for the {event}" + (f", for at most {duration}." if duration else ".")
    arguments = {"name": name, "type": node.schema, "seconds": seconds}
    question = AskPerson(activation.id, "event", "wait", arguments, message, order)
    return _next_event(activation, question, f"No {event} came within {duration}.")


def _sleep(question: AskPerson) -> Routine[None]:
    yield question


def _next_event(activation: Activation, question: AskPerson, if_late: str) -> Routine[Json]:
    outcome: Outcome = yield question
    while outcome.kind == "refused":
        activation.warn("event-dropped", outcome.message)
        outcome = yield question
    if outcome.kind != "returned":
        raise Failed("timed-out", if_late, "harmless")
    return outcome.value


def _text(operand: Operand, activation: Activation, noun: str) -> str:
    value = evaluate(operand, activation.frame)
    if not isinstance(value, str):
        message = f"{noun} must be text, but it is {kind_of(value)}: {preview(value)}."
        raise EvaluationError(message, "type-mismatch")
    if not value.strip():
        raise EvaluationError(f"{noun} cannot be empty.", "type-mismatch")
    return value
