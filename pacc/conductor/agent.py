"""`Agent`: a PLAN_EXECUTE harness, or a model with instructions and tools that has a part in one."""

from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from typing import Any

from pacc.conductor._errors import ConfigurationError, refuse_options
from pacc.engine.models import ModelSource
from pacc_runtime.options import check_kinds, count
from pacc_runtime.suggest import suggestion

_SERVER_OPTIONS = (
    "router output_type memory dependencies reasoning_effort stop_when termination handoffs "
    "allowed_transitions introduction allowed_languages allowed_commands code_execution cli_allowed_commands "
    "cli_config callbacks before_agent_callback after_agent_callback before_model_callback "
    "after_model_callback include_contents thinking_budget_tokens required_tools gate credentials "
    "context_window_budget masked_fields"
)
_REFUSED: dict[str, object] = {
    **dict.fromkeys(_SERVER_OPTIONS.split()),
    **dict.fromkeys(("local_code_execution", "cli_commands", "enable_planning", "stateful"), False),
    "synthesize": True,
}
_KINDS = dict.fromkeys(("max_turns", "fallback_max_turns", "max_tokens"), count(1).or_none())


class Strategy(StrEnum):
    """Only PLAN_EXECUTE runs. HANDOFF is the default, and means nothing for an agent without `agents`."""

    HANDOFF = "handoff"
    SEQUENTIAL = "sequential"
    PARALLEL = "parallel"
    ROUTER = "router"
    ROUND_ROBIN = "round_robin"
    RANDOM = "random"
    SWARM = "swarm"
    MANUAL = "manual"
    PLAN_EXECUTE = "plan_execute"


class Agent:
    """With `Strategy.PLAN_EXECUTE`, a harness. Otherwise a planner, a fallback, or the subject of `agent_tool`.

    Args:
        model: `provider/model`, or a `pacc.Model`. By default, the harness's, and then PACC_MODEL.
        tools: A harness's are those that its plans may call. Any other agent's model calls its own.
        guardrails: Checks on the prompt (`Position.INPUT`) and on the answer.
        planner: Writes the plan.
        fallback: Takes over when there is no plan, or the plan fails, for at most `fallback_max_turns` turns.
        plan_source: `{"tool": ..., "args": ...}`, a call that supplies the plan when the planner's reply holds none.
        prefill_tools: Calls, from `tool.call(...)`, that run first and whose results the planner is shown.
        planner_context: Text and `Context`s that the planner is shown.
    """

    def __init__(
        self,
        name: str,
        model: ModelSource = "",
        instructions: str | Callable[[], str] = "",
        tools: Iterable[Any] | None = None,
        agents: Iterable[Any] | None = None,
        strategy: Strategy | str = Strategy.HANDOFF,
        *,
        guardrails: Iterable[Any] | None = None,
        max_turns: int = 25,
        max_tokens: int | None = None,
        timeout_seconds: float = 0,
        temperature: float | None = None,
        metadata: Mapping[str, Any] | None = None,
        base_url: str | None = None,
        prefill_tools: Iterable[Any] | None = None,
        fallback_max_turns: int | None = None,
        plan_source: dict[str, Any] | None = None,
        planner: "Agent | None" = None,
        fallback: "Agent | None" = None,
        planner_context: Iterable[Any] | None = None,
        **others: object,
    ) -> None:
        if not (isinstance(name, str) and name.replace("-", "_").isidentifier()):
            raise ConfigurationError(
                f"An agent's name is made of letters, digits, `_` and `-`: not {name!r}."
            )
        self.name = name
        self.model = model
        self.instructions = instructions
        self.tools = list(tools or ())
        self.strategy = _strategy(name, strategy, has_agents=bool(agents))
        self.guardrails = list(guardrails or ())
        self.max_turns = max_turns
        self.max_tokens = max_tokens
        self.timeout_seconds = timeout_seconds
        self.temperature = temperature
        self.metadata = dict(metadata or {})
        self.base_url = base_url
        self.prefill_tools = list(prefill_tools or ())
        self.fallback_max_turns = fallback_max_turns
        self.plan_source = plan_source
        self.planner = planner
        self.fallback = fallback
        self.planner_context = (
            [planner_context] if isinstance(planner_context, str) else list(planner_context or ())
        )
        for option in others.keys() - _REFUSED.keys():
            raise TypeError(
                f"An agent has no option `{option}`.{suggestion(option, [*vars(self), *_REFUSED])}"
            )
        refuse_options(f"The agent `{name}`", others, _REFUSED)
        check_kinds({option: getattr(self, option) for option in _KINDS}, _KINDS)
        self._check_parts()

    def _check_parts(self) -> None:
        if self.strategy != Strategy.PLAN_EXECUTE:
            for part in ("planner", "fallback", "plan_source", "planner_context"):
                if getattr(self, part):
                    raise ConfigurationError(f"`{part}` needs `strategy=Strategy.PLAN_EXECUTE`.")
            return
        for part in ("planner", "tools"):
            if not getattr(self, part):
                raise ConfigurationError(f"The PLAN_EXECUTE agent `{self.name}` needs `{part}`.")
        for part, agent in (("planner", self.planner), ("fallback", self.fallback)):
            if agent is not None and (
                not isinstance(agent, Agent) or agent.strategy == Strategy.PLAN_EXECUTE
            ):
                raise ConfigurationError(f"`{part}` must be a `pacc.conductor.Agent` with no `strategy`.")

    def __repr__(self) -> str:
        return f"<pacc.conductor.Agent {self.name}>"


def _strategy(name: str, given: Strategy | str, *, has_agents: bool) -> Strategy:
    try:
        strategy = Strategy(given)
    except ValueError:
        raise ConfigurationError(f"There is no strategy `{given}`. Use `Strategy.PLAN_EXECUTE`.") from None
    if strategy == Strategy.PLAN_EXECUTE and has_agents:
        raise ConfigurationError("PLAN_EXECUTE takes `planner` and `fallback`, and not `agents`.")
    if has_agents or strategy not in (Strategy.HANDOFF, Strategy.PLAN_EXECUTE):
        raise ConfigurationError(
            f"The agent `{name}` has the strategy {strategy.name} (`{strategy}`), and pacc runs only PLAN_EXECUTE. "
            "A plan can call other `agents`, in turn or side by side, through `agent_tool`."
        )
    return strategy
