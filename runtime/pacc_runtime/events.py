"""The events that a run reports to its observers, as they happen. Their order depends on timing; results do not."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import attrs

from pacc_runtime.result import Fault, ModelUsage, Result, Waiting
from pacc_runtime.values import Json

CallKind: TypeAlias = Literal["tool", "model", "guardrail"]


@attrs.frozen
class _Event:
    # Counts from 1 among the events of a `RunHandle`. An observer's events have none, as their order depends on timing.
    position: int | None = attrs.field(default=None, kw_only=True, eq=False, repr=False)


@attrs.frozen
class RunEvent(_Event):
    # Set on the way to the observer, since a machine does not know its run. It has no part in patterns or equality.
    run_id: str = attrs.field(default="", kw_only=True, eq=False, repr=False)


@attrs.frozen
class RunStarted(_Event):
    run_id: str
    # The plan's name, or the agent's goal.
    title: str | None
    resumed: bool
    # The plan's top-level steps. None for an agent, which has no plan yet.
    steps: int | None = None


@attrs.frozen
class StepStarted(RunEvent):
    """A step, validation or action, at any depth. `id` is unique in the run, and `parent` is the step around it."""

    id: str
    path: str
    parent: str | None


@attrs.frozen
class StepEnded(RunEvent):
    """A blocked step ends without having started."""

    id: str
    path: str
    parent: str | None
    status: Literal["completed", "failed", "blocked"]
    # Why it failed, unless that was only because a step inside it did.
    error: Fault | None = attrs.field(default=None, kw_only=True, eq=False, repr=False)


@attrs.frozen
class LoopAdvanced(RunEvent):
    """`done` of a step's items have ended; for a `repeat`, `done` of at most `total` rounds."""

    id: str
    done: int
    total: int


@attrs.frozen
class ModelInfo:
    """Which model a call goes to, as far as that is known."""

    name: str | None = None
    # As OpenTelemetry names them: `openai`, `anthropic`.
    provider: str | None = None
    base_url: str | None = None


@attrs.frozen
class CallStarted(RunEvent):
    """One attempt. `step` is the id of the step that makes it, and `name` the tool's or the model's."""

    id: str
    step: str | None
    kind: CallKind
    name: str | None
    attempt: int
    # Shared with the run: read it, and do not change it.
    arguments: Json
    model: ModelInfo | None = attrs.field(default=None, kw_only=True, eq=False)


@attrs.frozen
class TextDelta(RunEvent):
    """More of a model's reply. A higher `attempt` voids the text before it. Only `CallEnded` says that it is whole."""

    id: str
    step: str | None
    text: str
    attempt: int


@attrs.frozen
class CallEnded(RunEvent):
    """`error` is None when the call returned."""

    id: str
    step: str | None
    kind: CallKind
    name: str | None
    seconds: float
    error: str | None
    tokens: int
    model: ModelInfo | None = attrs.field(default=None, kw_only=True, eq=False)
    # A reply's tokens as its model counted them. None for an estimate.
    usage: ModelUsage | None = attrs.field(default=None, kw_only=True, eq=False)


@attrs.frozen
class CallWaiting(RunEvent):
    waiting: Waiting


@attrs.frozen
class PlanAdopted(RunEvent):
    """An agent is about to run a version of its plan."""

    version: int
    plan: Json
    # The version before it ended with `continue`, so this one is no replan.
    continued: bool = False


@attrs.frozen
class VerdictGiven(RunEvent):
    version: int
    verdict: Json


@attrs.frozen
class RunEnded(_Event):
    result: Result

    @property
    def run_id(self) -> str:
        return self.result.run_id or ""


Event: TypeAlias = (
    RunStarted
    | StepStarted
    | StepEnded
    | LoopAdvanced
    | CallStarted
    | TextDelta
    | CallEnded
    | CallWaiting
    | PlanAdopted
    | VerdictGiven
    | RunEnded
)
# Sync or async.
Observer: TypeAlias = Callable[[Event], object]


@attrs.frozen
class TextObserver:
    observer: Observer

    def __call__(self, event: Event) -> object:
        return self.observer(event)


def with_text(observer: Observer) -> Observer:
    """The same observer, which also gets `TextDelta` events. Replies are streamed only for such a one."""
    return TextObserver(observer)
