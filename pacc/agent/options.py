"""An agent's options, checked into a Definition that is the same for every goal."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypedDict, TypeVar, cast, get_args

import attrs

from pacc.agent.context import call_plan, guardrail_tool
from pacc.agent.prompt_files import load_prompts
from pacc.agent.references import Reference
from pacc.agent.settings import PlanForm, Settings, Verify
from pacc.compiler import compile_read
from pacc.engine.models import ModelSource
from pacc.engine.options import ResumeOptions, StrPath
from pacc.lowering.tasks import DEFAULT_TURNS
from pacc.model import Op, to_json
from pacc.program import PlanSource, Program, Tools, catalogue_of
from pacc.syntax.sources import read_plan
from pacc.toolsources.catalogue import Catalogue
from pacc_runtime.errors import OptionError, UsageError
from pacc_runtime.options import (
    FLAG,
    LINE,
    ON_UNTRUSTED,
    Kind,
    OnUntrusted,
    check_kinds,
    count,
    number,
    one_of,
)
from pacc_runtime.suggest import suggestion
from pacc_runtime.tools.guardrails import GuardrailLike
from pacc_runtime.values import Json, well_formed

_MAX_COUNT = 1_000
_ROLES = ("planner", "verifier", "fallback")
_DEFAULTS: dict[str, Any] = {
    "form": "auto",
    "instructions": "",
    "max_repairs": 2,
    "max_replans": 3,
    "max_rounds": 8,
    "max_plan_tokens": None,
    "verify": "final",
    "threshold": 0.7,
    "fallback": False,
    "fallback_instructions": "",
    "fallback_max_turns": 5,
    "task_max_turns": DEFAULT_TURNS,
    "dry_run": False,
    "confirm": False,
    "on_untrusted": None,
}
_KINDS = {
    "form": one_of(*get_args(PlanForm)),
    "verify": one_of(*get_args(Verify)),
    "on_untrusted": ON_UNTRUSTED,
    "max_plan_tokens": count(1),
    "threshold": number("a number from 0 to 1", 0, 1),
    **dict.fromkeys(("max_repairs", "max_replans", "max_rounds"), count(0, _MAX_COUNT)),
    **dict.fromkeys(("fallback_max_turns", "task_max_turns"), count(1, _MAX_COUNT)),
    **dict.fromkeys(("fallback", "memory", "confirm", "dry_run"), FLAG),
    **dict.fromkeys(("instructions", "fallback_instructions"), Kind("text", lambda v: isinstance(v, str))),
}

_Options = TypeVar("_Options", bound=ResumeOptions)


class AgentOptions(TypedDict, total=False):
    model: ModelSource | None
    planner_model: ModelSource | None
    verifier_model: ModelSource | None
    fallback_model: ModelSource | None
    base_url: str | None
    instructions: str | None
    context: Iterable[Reference] | None
    prefill: Iterable[Op | dict[str, Json]] | None
    plan: PlanSource | Program | None
    plan_source: Op | dict[str, Json] | None
    form: PlanForm | None
    max_repairs: int | None
    max_replans: int | None
    max_rounds: int | None
    max_plan_tokens: int | None
    verify: Verify | None
    threshold: float | None
    fallback: bool | None
    fallback_instructions: str | None
    fallback_max_turns: int | None
    task_max_turns: int | None
    memory: bool | None
    prompts: StrPath | None
    goal_guardrails: Iterable[GuardrailLike] | None
    answer_guardrails: Iterable[GuardrailLike] | None
    confirm: bool | None
    dry_run: bool | None
    on_untrusted: OnUntrusted | None


@attrs.frozen(kw_only=True)
class Definition:
    name: str
    # With the tools that hold the guardrails on the goal and the answer.
    catalogue: Catalogue
    # Without what belongs to one run: the context as it is then, the memory, and the models.
    settings: Settings
    context: tuple[Reference, ...]
    remembers: bool
    executor: ModelSource | None
    role_models: dict[str, ModelSource]
    base_url: str | None

    @classmethod
    def of(cls, name: str, tools: Tools, options: AgentOptions) -> Self:
        given = _checked(name, options)
        catalogue = catalogue_of(tools, given.get("on_untrusted", "ask"))
        given.setdefault("on_untrusted", catalogue.config.on_untrusted)
        prefill = [_checked_call(call, catalogue) for call in _several(given.get("prefill"))]
        source = _checked_call(given["plan_source"], catalogue) if "plan_source" in given else None
        guardrails = {noun: _several(given.get(f"{noun}_guardrails")) for noun in ("goal", "answer")}
        guards = {noun: guardrail_tool(f"{name}:{noun}", each) for noun, each in guardrails.items() if each}
        added = {tool.spec.name: tool for tool in guards.values()}
        plan, plan_text = _users_plan(given.get("plan"))
        settings = Settings(
            name=name,
            roles={},
            usable_models=[],
            context=[],
            memory=[],
            prefill=prefill,
            plan_source=source,
            plan=plan,
            plan_text=plan_text,
            policy=None,
            prompts=load_prompts(given.get("prompts")),
            guards={noun: tool.spec.name for noun, tool in guards.items()},
            **{option: given.get(option, default) for option, default in _DEFAULTS.items()},
        )
        specs = catalogue.specs | {name: tool.spec for name, tool in added.items()}
        return cls(
            name=name,
            catalogue=attrs.evolve(catalogue, tools=catalogue.tools | added, specs=specs),
            settings=settings,
            context=tuple(_several(given.get("context"))),
            remembers=given.get("memory", True),
            executor=given.get("model"),
            role_models={role: given[f"{role}_model"] for role in _ROLES if f"{role}_model" in given},
            base_url=given.get("base_url"),
        )

    def with_plan(self, plan: PlanSource | Program | None) -> Self:
        """For one run, whose own plan takes the place of the agent's."""
        if plan is None:
            return self
        wire, text = _users_plan(plan)
        return attrs.evolve(self, settings=attrs.evolve(self.settings, plan=wire, plan_text=text))

    def model_name(self, role: str) -> str:
        source = self.role_models[role]
        return source if isinstance(source, str) else f":{self.name}:{role}"

    def roles(self, executor: str | None) -> dict[str, str | None]:
        named = {role: self.model_name(role) if role in self.role_models else executor for role in _ROLES}
        return named | {"executor": executor}

    def with_models(self, options: _Options) -> _Options:
        """A run's options, with this agent's models wherever they give none."""
        own = {self.model_name(role): source for role, source in self.role_models.items()}
        given: ResumeOptions = options
        models = {**own, **(given.get("models") or {})}
        chosen = {
            "model": options.get("model") or self.executor,
            "base_url": options.get("base_url") or self.base_url,
        }
        return cast(_Options, {**options, **chosen, "models": models})


def _checked(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are set."""
    if not LINE.holds(name):
        raise UsageError("An agent's first argument is its name, one line of text. Its tools are `tools=`.")
    for option in options:
        if option not in AgentOptions.__annotations__:
            raise TypeError(
                f"An agent has no option `{option}`.{suggestion(option, AgentOptions.__annotations__)}"
            )
    given = {option: value for option, value in options.items() if value is not None}
    check_kinds(given, _KINDS)
    return given | {option: well_formed(given[option]) for option in given if option.endswith("instructions")}


def _several(given: Any) -> list[Any]:
    is_one = isinstance(given, str | os.PathLike | Mapping) or not isinstance(given, Iterable)
    return [] if given is None else [given] if is_one else list(given)


def _checked_call(call: object, catalogue: Catalogue) -> Json:
    plan = compile_read(*read_plan(call_plan("call", to_json(call))), catalogue.specs).plan
    (operation,) = plan.steps[0].operations or ()
    if operation.generate is not None:
        raise OptionError(["prefill", "plan_source"], "take plain tool calls, without `generate`.")
    return operation.to_dict()


def _users_plan(plan: PlanSource | Program | None) -> tuple[Json, Json]:
    """As JSON, and as the text that it was read from, in which its faults are located."""
    if plan is None:
        return None, None
    read, report = read_plan(plan.plan if isinstance(plan, Program) else plan)
    if report.source is None:
        report.raise_errors()
        return read.to_dict(), None
    return read.to_dict(), {"name": well_formed(report.source.name), "text": well_formed(report.source.text)}
