"""Turns an agent's definition into work: for a run of its own, or as a tool."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from pacc.agent.compiling import Compiler
from pacc.agent.definition import Definition
from pacc.agent.knowledge import Kept, Knowledge
from pacc.agent.references import read_reference
from pacc.agent.settings import Settings
from pacc.agent.store import PlanStore
from pacc.agent.work import AgentWork
from pacc.diagnostics import PlanError, Report
from pacc.running.inputs import check_inputs, with_defaults
from pacc.running.launch import Launch, models_of, prepare, unmet_needs
from pacc.running.models import Models, ModelSource
from pacc.running.options import RunOptions
from pacc.running.work_tools import nested_in, work_tool
from pacc_runtime import Tool
from pacc_runtime.errors import UsageError
from pacc_runtime.journal.journal import Journal
from pacc_runtime.tools.spec import EFFECTS, ToolSpec
from pacc_runtime.values import Json, shorten, well_formed

DEFAULT_TIMEOUT = 600.0
MAX_GOAL_LENGTH = 200_000


def prepare_agent(
    definition: Definition,
    goal: str,
    inputs: Mapping[str, object] | None,
    options: RunOptions,
    policy: Json = None,
) -> Launch:
    if not (isinstance(goal, str) and goal.strip()):
        raise UsageError("The goal is empty. Say in words what is to be achieved.")
    if len(goal) > MAX_GOAL_LENGTH:
        raise UsageError(f"The goal is longer than {MAX_GOAL_LENGTH:,} characters. Pass material as context.")
    if not (isinstance(inputs, Mapping | None) and all(isinstance(name, str) for name in inputs or ())):
        raise UsageError("`inputs` must map names to values.")
    goal, catalogue = well_formed(goal), definition.catalogue
    options = definition.with_models(options)
    options["timeout"] = options.get("timeout") or DEFAULT_TIMEOUT
    models = models_of(options, catalogue)
    settings = attrs.evolve(
        definition.settings, roles=definition.roles(None), usable_models=models.names(), policy=policy
    )
    work = _work(definition, settings)
    checked_inputs = _check_users_plan(work, goal, inputs or {})
    if errors := unmet_needs(work, models, options):
        raise PlanError(errors)
    if settings.confirm and not (options.get("journal") or options.get("approver") or options.get("engine")):
        raise UsageError("`confirm` needs `journal=` or an `approver=` callback.")
    context = list(map(read_reference, definition.context))
    memory = _recall(goal, options) if definition.remembers else []
    work = _work(definition, attrs.evolve(settings, context=context, memory=memory))
    return prepare(
        work, {"goal": goal, "inputs": checked_inputs}, catalogue, models, options, title=shorten(goal, 200)
    )


def agent_tool(definition: Definition, description: str | None) -> Tool[..., Any]:
    """Without a model of its own, it uses the calling run's."""
    own = Models(None, None, definition.base_url)
    named: dict[str, ModelSource] = {}
    for role, source in {**definition.role_models, "executor": definition.executor}.items():
        if source is not None:
            named[f":{definition.name}:{role}"] = own.resolve(source) if definition.base_url else source
    executor = f":{definition.name}:executor" if definition.executor else None
    roles = {
        role: f":{definition.name}:{role}" if role in definition.role_models else executor
        for role in definition.roles(None)
    }
    context = list(map(read_reference, definition.context))
    work = _work(
        definition, attrs.evolve(definition.settings, roles=roles, usable_models=[None], context=context)
    )
    _check_users_plan(work, "", {})
    tools = work.specs.values()
    goal = {"type": "string", "minLength": 1, "description": "What the agent is to achieve, in words."}
    spec = ToolSpec(
        name=definition.name,
        description=description or "Has an agent plan and carry out a goal, and gives its result.",
        input_schema={
            "type": "object",
            "properties": {"goal": goal},
            "required": ["goal"],
            "additionalProperties": False,
        },
        declared_effect=max((tool.effect for tool in tools), key=EFFECTS.index, default="pure"),
        untrusted=any(tool.untrusted for tool in tools) or any(document["untrusted"] for document in context),
        # Its planner takes the goal on trust.
        guarded=("goal",) if any(tool.guarded for tool in tools) else (),
    )
    return work_tool(spec, work, definition.catalogue, named)


def _work(definition: Definition, settings: Settings) -> AgentWork:
    catalogue = definition.catalogue
    return AgentWork(settings, catalogue.specs, nested_in(catalogue, catalogue.specs))


def _check_users_plan(work: AgentWork, goal: str, inputs: Mapping[str, object]) -> dict[str, Json]:
    """Refuse it now, as `pacc run` would. Returns the inputs, which stay in scope for later plans."""
    settings = work.settings
    if settings.plan is None:
        report = Report()
        checked = check_inputs({name: {} for name in inputs}, inputs, report)
        report.raise_errors()
        return checked
    tools = {name: spec for name, spec in work.specs.items() if name not in settings.guards.values()}
    compiler = Compiler(settings, tools, work.nested, goal)
    plan, report = compiler.read_users_plan()
    compiler.compile(plan, report, Knowledge())
    checked = with_defaults(plan.inputs, check_inputs(plan.inputs, inputs, report, plan.at.child("inputs")))
    report.raise_errors()
    compiler.compile_version(plan, report, Knowledge({name: Kept(value) for name, value in checked.items()}))
    return checked


def _recall(goal: str, options: RunOptions) -> list[Json]:
    if (path := options.get("journal")) is None or not os.path.exists(path):
        return []
    with Journal(Path(path)) as journal:
        return PlanStore(journal).recall(goal)
