"""The events that a run reports to its observers, as they happen. Their order depends on timing; results do not."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import attrs

from pacc_runtime.result import Result, Waiting
from pacc_runtime.values import Json

CallKind: TypeAlias = Literal["tool", "model", "guardrail"]


@attrs.frozen
class RunStarted:
    run_id: str
    # The plan's name, or the agent's goal.
    title: str | None
    resumed: bool
    # The plan's top-level steps. None for an agent, which has no plan yet.
    steps: int | None = None


@attrs.frozen
class StepStarted:
    """A step, validation or action, at any depth. `id` is unique in the run, and `parent` is the step around it."""

    id: str
    path: str
    parent: str | None


@attrs.frozen
class StepEnded:
    """A blocked step ends without having started."""

    id: str
    path: str
    parent: str | None
    status: Literal["completed", "failed", "blocked"]


@attrs.frozen
class LoopAdvanced:
    """`done` of a step's items have ended; for a `repeat`, `done` of at most `total` rounds."""

    id: str
    done: int
    total: int


@attrs.frozen
class CallStarted:
    """One attempt. `step` is the id of the step that makes it, and `name` the tool's or the model's."""

    id: str
    step: str | None
    kind: CallKind
    name: str | None
    attempt: int
    # Shared with the run: read it, and do not change it.
    arguments: Json


@attrs.frozen
class CallEnded:
    """`error` is None when the call returned."""

    id: str
    step: str | None
    kind: CallKind
    name: str | None
    seconds: float
    error: str | None
    tokens: int


@attrs.frozen
class CallWaiting:
    waiting: Waiting


@attrs.frozen
class PlanAdopted:
    """An agent is about to run a version of its plan."""

    version: int
    plan: Json


@attrs.frozen
class VerdictGiven:
    version: int
    verdict: Json


@attrs.frozen
class RunEnded:
    result: Result


Event: TypeAlias = (
    RunStarted
    | StepStarted
    | StepEnded
    | LoopAdvanced
    | CallStarted
    | CallEnded
    | CallWaiting
    | PlanAdopted
    | VerdictGiven
    | RunEnded
)
Observer: TypeAlias = Callable[[Event], None]
