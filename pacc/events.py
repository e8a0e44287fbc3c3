"""The events that a run gives to its `on_event` callback."""

from pacc_runtime.events import (
    CallEnded,
    CallStarted,
    CallWaiting,
    Event,
    LoopAdvanced,
    PlanAdopted,
    RunEnded,
    RunStarted,
    StepEnded,
    StepStarted,
    VerdictGiven,
)

__all__ = [
    "CallEnded",
    "CallStarted",
    "CallWaiting",
    "Event",
    "LoopAdvanced",
    "PlanAdopted",
    "RunEnded",
    "RunStarted",
    "StepEnded",
    "StepStarted",
    "VerdictGiven",
]
