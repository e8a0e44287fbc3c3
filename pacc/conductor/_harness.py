"""Makes a pacc agent of a PLAN_EXECUTE harness.

| In the harness              | In the agent                                                                   |
|-----------------------------|--------------------------------------------------------------------------------|
| its `tools`                 | What plans may call. All other tools are reserved for the role that lists them. |
| the planner                 | The planner, which repairs a plan that does not compile, but never replans.    |
| the fallback                | The fallback, with its own tools.                                              |
| an `agent_tool`             | A plan of one step that serves as a tool, so its calls are part of the run.    |
| `max_calls`                 | The run's policy.                                                              |
"""

from collections.abc import Iterable, Mapping
from typing import Any, cast

import attrs

from pacc.agent.api import tool_of
from pacc.agent.options import AgentOptions, Definition
from pacc.agent.references import Reference
from pacc.compiler import compile_read
from pacc.conductor._errors import ConfigurationError
from pacc.conductor.agent import Agent, Strategy
from pacc.conductor.plans import Context
from pacc.engine.models import Models, ModelSource
from pacc.lowering.steps import Options
from pacc.model import Generate, Op, Plan, Ref, Step
from pacc.program import Program
from pacc.syntax.sources import read_plan
from pacc.toolsources.catalogue import AnyTool
from pacc.toolsources.conductor import (
    conductor_guardrails,
    conductor_tool,
    is_conductors,
    safety_options,
    tool_def_of,
)
from pacc.toolsources.loader import load_tools
from pacc_runtime.values import Json

_REQUEST = {"request": {"type": "string", "description": "What the agent is asked, in words."}}


class Harness:
    """`model` takes the place of every model that the agents and guardrails name; `models`, of some."""

    def __init__(self, agent: Agent, model: ModelSource | None, models: Mapping[str, ModelSource]) -> None:
        if not isinstance(agent, Agent):
            raise ConfigurationError(
                f"The runtime runs a `pacc.conductor.Agent`, and not a `{type(agent).__module__}."
                f"{type(agent).__name__}`. An agent's name would need Conductor's server."
            )
        if agent.strategy != Strategy.PLAN_EXECUTE:
            raise ConfigurationError(
                f"The agent `{agent.name}` has the strategy {agent.strategy.name}, and pacc runs only PLAN_EXECUTE. "
                "Make a harness with `plan_execute`."
            )
        self._override = model
        self._root = agent
        # By the id of its declaration, so that a tool which several roles list is one tool.
        self._made: dict[int, list[AnyTool]] = {}
        self._max_calls: dict[str, int] = {}
        self._given = {_without_provider(name): source for name, source in models.items()}
        # With those that tools and guardrails name.
        self.models = dict(self._given)
        self.definition = self._definition(agent, agent.name)
        self.policy = {"max_calls": self._max_calls, "max_model_calls": None} if self._max_calls else None

    def _definition(self, harness: Agent, name: str) -> Definition:
        planner, fallback = cast(Agent, harness.planner), harness.fallback
        _refuse_parts(planner, "a planner", "guardrails")
        if fallback:
            _refuse_parts(fallback, "a fallback", "guardrails", "prefill_tools")
        prefill = [*harness.prefill_tools, *planner.prefill_tools]
        calls = list(map(_call, prefill))
        own, planners = self._tools(harness.tools, harness), self._tools(planner.tools, harness)
        fallbacks = self._tools(fallback.tools if fallback else (), harness)
        listed = [*own, *planners, *fallbacks]
        unlisted = (call.tool_def for call in prefill if call.tool_name not in _names(listed))
        listed += self._tools(filter(None, unlisted), harness)
        self._add_judges(harness.guardrails)
        options: AgentOptions = {
            "model": self._model(harness) or self._model(planner),
            "planner_model": self._model(planner),
            "instructions": _instructions(planner),
            "context": list(map(_reference, harness.planner_context)),
            "prefill": calls,
            "plan_source": harness.plan_source,
            "max_plan_tokens": planner.max_tokens,
            "goal_guardrails": conductor_guardrails(filter(_is_on_input, harness.guardrails)),
            "answer_guardrails": conductor_guardrails(g for g in harness.guardrails if not _is_on_input(g)),
            # Instructions that were written for Conductor speak of JSON plans.
            "form": "json",
            "max_replans": 0,
            "verify": "off",
            "memory": False,
        }
        if fallback:
            options["fallback"] = True
            options["fallback_model"] = self._model(fallback)
            options["fallback_instructions"] = _instructions(fallback)
            options["fallback_max_turns"] = harness.fallback_max_turns or fallback.max_turns
        definition = Definition.of(name, listed, options)
        plannable = set(_names(own))
        settings = attrs.evolve(
            definition.settings,
            reserved_tools=[each for each in _names(listed) if each not in plannable],
            fallback_tools=_names(fallbacks),
            planner_tools=_names(planners),
            planner_max_turns=planner.max_turns,
        )
        return attrs.evolve(definition, settings=settings)

    def _tools(self, sources: Iterable[Any], owner: Agent) -> list[AnyTool]:
        tools = []
        for source in sources:
            key = id(source)
            if key not in self._made:
                self._made[key] = self._load(source, owner)
            tools += self._made[key]
        return tools

    def _load(self, source: Any, owner: Agent) -> list[AnyTool]:
        if not is_conductors(source):
            return list(load_tools([source]).tools.values())
        declared, is_counted = tool_def_of(source), owner is self._root
        self._add_judges(declared.guardrails or ())
        if declared.max_calls is not None:
            self._max_calls[declared.name] = declared.max_calls
        if declared.tool_type != "agent_tool":
            return [conductor_tool(source, counts_calls=is_counted)]
        made = self._agent_tool(declared.config["agent"], declared.name, declared.description)
        return [made.with_options(**safety_options(declared, counts_calls=is_counted))]

    def _agent_tool(self, agent: Agent, name: str, description: str) -> AnyTool:
        if not isinstance(agent, Agent):
            raise ConfigurationError(f"The tool `{name}` must be made of a `pacc.conductor.Agent`.")
        guardrails, options = [], Options()
        if agent.strategy == Strategy.PLAN_EXECUTE:
            inner = f"{name}_harness"
            tools = [tool_of(self._definition(agent, inner), description)]
            steps = [Step("answer", [Op(inner, {"goal": Ref("request")})])]
        else:
            _refuse_parts(agent, "a tool", "prefill_tools")
            self._add_judges(agent.guardrails)
            guardrails = conductor_guardrails(agent.guardrails, "request")
            tools, model = self._tools(agent.tools, agent), self._name_model(f":{name}", self._model(agent))
            steps = _steps(agent, _names(tools), model)
            options = Options(task_turns=agent.max_turns, task_model=model)
        plan = Plan(steps, name=name, description=description, inputs=_REQUEST)
        catalogue = load_tools(tools)
        compiled = compile_read(*read_plan(plan), catalogue.specs, options=options, on_untrusted="ask")
        made = load_tools([Program(compiled, catalogue)]).tools[name]
        return made.with_options(guardrails=guardrails) if guardrails else made

    def _model(self, agent: Agent) -> ModelSource | None:
        if self._override or not isinstance(agent.model, str):
            return self._override or agent.model
        if (name := _without_provider(agent.model)) in self._given:
            return self._given[name]
        return Models(None, None, agent.base_url).resolve(name) if name and agent.base_url else name or None

    def _name_model(self, private_name: str, source: ModelSource | None) -> str | None:
        if source is None:
            return None
        name = source if isinstance(source, str) else private_name
        self.models[name] = source
        return name

    def _add_judges(self, guardrails: Iterable[Any]) -> None:
        for name in (_without_provider(each._model) for each in guardrails if hasattr(each, "_policy")):
            self.models[name] = self._override or self._given.get(name, name)


def _without_provider(model: str) -> str:
    return model.partition("/")[2] or model


def _steps(agent: Agent, tools: list[str], model: str | None) -> list[Step]:
    instructions = _instructions(agent) or "Answer the request."
    if tools:
        # A task is shown the steps above it, and not the inputs.
        return [
            Step("the_request", value=Ref("request")),
            Step("answer", description=instructions, tools=tools),
        ]
    generate = Generate(
        instructions, None, agent.max_tokens, Ref("request"), model=model, temperature=agent.temperature
    )
    return [Step("answer", [Op(generate=generate)])]


def _names(tools: Iterable[AnyTool]) -> list[str]:
    return list(dict.fromkeys(tool.spec.name for tool in tools))


def _instructions(agent: Agent) -> str:
    instructions = agent.instructions() if callable(agent.instructions) else agent.instructions
    if not isinstance(instructions, str):
        raise ConfigurationError(
            f"The `instructions` of `{agent.name}` must be text, and not a `{type(instructions).__name__}`."
        )
    return instructions


def _is_on_input(guardrail: object) -> bool:
    return getattr(guardrail, "position", None) == "input"


def _call(prefill: Any) -> dict[str, Json]:
    if not hasattr(prefill, "tool_def"):
        raise ConfigurationError("`prefill_tools` lists calls, such as `read_file.call(path=...)`.")
    return {"tool": prefill.tool_name, "args": prefill.arguments}


def _reference(entry: Any) -> Reference:
    """A string is text here, even if it is a URL."""
    if isinstance(entry, Mapping):
        entry = Context(**{"max_bytes" if key == "maxBytes" else key: value for key, value in entry.items()})
    return cast(Reference, Context(entry) if isinstance(entry, str) else entry)


def _refuse_parts(agent: Agent, role: str, *parts: str) -> None:
    for part in parts:
        if getattr(agent, part):
            raise ConfigurationError(
                f"As {role}, `{agent.name}` cannot have `{part}`. Put them on the harness."
            )
