"""The events that a run gives to its `on_event` callback."""

from pacc_runtime.events import (
    CallEnded,
    CallStarted,
    CallWaiting,
    Event,
    LoopAdvanced,
    ModelInfo,
    PlanAdopted,
    RunEnded,
    RunStarted,
    StepEnded,
    StepStarted,
    TextDelta,
    VerdictGiven,
    with_text,
)

__all__ = [
    "CallEnded",
    "CallStarted",
    "CallWaiting",
    "Event",
    "LoopAdvanced",
    "ModelInfo",
    "PlanAdopted",
    "RunEnded",
    "RunStarted",
    "StepEnded",
    "StepStarted",
    "TextDelta",
    "VerdictGiven",
    "with_text",
]
