"""The builders of a plan, `Context`, and `plan_execute`.

`Plan` and `Step` differ from pacc's own as the SDK's do: their lists can be added to, and an empty `depends_on` keeps
the written order. The reader of plans knows them by this module's name.
"""

from collections.abc import Iterable
from typing import Any

import attrs

from pacc.conductor._errors import ConfigurationError
from pacc.conductor.agent import Agent, Strategy
from pacc.engine.models import ModelSource
from pacc.model import Action, Generate, Op, Ref, Validation, to_json
from pacc_runtime.options import count
from pacc_runtime.values import Json

__all__ = ["Action", "Context", "Generate", "Op", "Plan", "Ref", "Step", "Validation", "plan_execute"]


@attrs.define(slots=False)
class Step:
    id: str
    operations: list[Op] = attrs.Factory(list)
    depends_on: list[str] = attrs.Factory(list)
    parallel: bool = False

    def to_dict(self) -> dict[str, Json]:
        return {key: to_json(value) for key, value in vars(self).items() if value or key == "operations"}


@attrs.define(slots=False)
class Plan:
    steps: list[Step] = attrs.Factory(list)
    validation: list[Validation] = attrs.Factory(list)
    on_success: list[Action] = attrs.Factory(list)
    on_failure: list[Action] = attrs.Factory(list)

    def to_dict(self) -> dict[str, Json]:
        sections = {key: parts for key, parts in vars(self).items() if parts or key == "steps"}
        return {key: [part.to_dict() for part in parts] for key, parts in sections.items()}


@attrs.frozen
class Context:
    """A document for the planner: a `text`, or a `url` that is fetched before each run.

    Attributes:
        headers: Sent with the request. `${NAME}` in a value is filled from the environment.
        required: Whether a page that cannot be fetched stops the run.
        max_bytes: Where a longer page is cut off.
    """

    text: str | None = None
    url: str | None = None
    headers: dict[str, str] | None = attrs.field(default=None, repr=False)
    required: bool = True
    max_bytes: int = 16_384

    def __attrs_post_init__(self) -> None:
        given = [each for each in (self.text, self.url) if each is not None]
        if len(given) != 1 or not isinstance(given[0], str):
            raise ConfigurationError("A `Context` takes one string: its `text` or its `url`.")
        if not count(1).holds(self.max_bytes):
            raise ConfigurationError(f"A `Context`'s `max_bytes` must be {count(1).expected}.")


def plan_execute(
    name: str,
    *,
    tools: Iterable[Any],
    planner_instructions: str = "",
    fallback_instructions: str | None = None,
    model: ModelSource | None = None,
    fallback_max_turns: int | None = None,
    planner_context: Iterable[str | Context] | None = None,
) -> Agent:
    """A harness with a planner and, if it is given `fallback_instructions`, a fallback that has the same tools."""
    tools, model = list(tools), model or ""
    return Agent(
        name,
        model,
        tools=tools,
        strategy=Strategy.PLAN_EXECUTE,
        planner=Agent(f"{name}_planner", model, planner_instructions),
        fallback=Agent(f"{name}_fallback", model, fallback_instructions, tools)
        if fallback_instructions
        else None,
        fallback_max_turns=fallback_max_turns,
        planner_context=planner_context,
    )
