"""An agent as data. With its tools' specs, this decides everything that it does with the outcomes of its calls."""

from typing import Literal, TypeAlias

import attrs

from pacc_runtime.options import OnUntrusted
from pacc_runtime.values import Json

Role: TypeAlias = Literal["planner", "executor", "verifier", "fallback"]
Verify: TypeAlias = Literal["off", "final", "steps"]
# JSON under a schema made for the catalogue, JSON with no schema, or the `.plan` spelling.
# "auto" is "plan", and then "constrained" for a model that cannot write that.
PlanForm: TypeAlias = Literal["auto", "constrained", "json", "plan"]


@attrs.frozen(kw_only=True)
class Settings:
    """Every field is JSON, as a journal stores it."""

    name: str
    # What each role's model is called in the run. None is the run's default model.
    roles: dict[str, str | None]
    # The names that a plan may use, with None if it may use the executor.
    usable_models: list[str | None]
    form: PlanForm
    instructions: str
    # Each has `name`, `text` and `untrusted`.
    context: list[Json]
    # Past plans for similar goals: `goal`, `plan`, `status`, `findings` and the `tools` that it called.
    memory: list[Json]
    # By the name of a tool that declares no result type: how its results looked in earlier runs.
    result_shapes: dict[str, str] = attrs.Factory(dict)
    # Calls, as `tool` and `args`.
    prefill: list[Json]
    plan_source: Json
    # The user's own plan, which replaces the first planner call, and its `name` and `text` if it came as text.
    plan: Json
    plan_text: Json
    max_repairs: int
    max_replans: int
    max_plan_tokens: int | None
    verify: Verify
    threshold: float
    fallback: bool
    fallback_instructions: str
    fallback_max_turns: int
    task_max_turns: int
    dry_run: bool
    confirm: bool
    # `max_calls` by tool, and `max_model_calls`, for each version of the plan.
    policy: Json
    # The text of each template.
    prompts: dict[str, str]
    # The tools that carry the guardrails on the goal and on the answer. No plan can call them.
    guards: dict[str, str]
    # How many plans may end with `continue`. A stored run that lacks it knew no such plans.
    max_rounds: int = 0
    # None leaves it to the run, which fixes it as it begins. A stored run that lacks it rejected such plans.
    on_untrusted: OnUntrusted | None = "reject"
    # Whether the run is kept somewhere, so that a plan may `wait`, or `sleep` for long.
    can_wait: bool = False
    # The runs that this one follows on from, oldest first: `goal`, `status`, `answer` and `untrusted`.
    conversation: list[Json] = attrs.Factory(list)
    # The run's. Its plans are stored under it.
    scope: str | None = None
    # The rest is for `pacc.conductor`, where each role has tools of its own. No plan can call the reserved ones.
    reserved_tools: list[str] = attrs.Factory(list)
    # None gives the fallback the tools of the plans.
    fallback_tools: list[str] | None = None
    # The planner may call these before it writes its first plan.
    planner_tools: list[str] = attrs.Factory(list)
    planner_max_turns: int = 1
