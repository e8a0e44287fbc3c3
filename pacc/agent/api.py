"""`pacc.Agent` and `pacc.plan_execute`, and the checks and set-up before an agent runs, alone or as a tool."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Unpack, cast

import attrs

from pacc.agent.compiler import Compiler
from pacc.agent.conversation import turns_after
from pacc.agent.knowledge import Kept, Knowledge
from pacc.agent.loop import RunnableAgent
from pacc.agent.memory import recall, recall_shapes
from pacc.agent.options import AgentOptions, Definition
from pacc.agent.references import Reference, read_reference
from pacc.agent.results import AgentResult
from pacc.agent.settings import Settings
from pacc.diagnostics import Diagnostic, PlanError, Report
from pacc.engine import api
from pacc.engine.api import refuse_running_loop, run_blocking, run_on_hosts_loop
from pacc.engine.models import Models, ModelSource
from pacc.engine.options import ResumeOptions, RunOptions, can_ask, check_options, is_stored
from pacc.engine.prepare import Launch, check_inputs, models_of, prepare, unmet_needs
from pacc.engine.store import begin, open_store
from pacc.program import PlanSource, Program, Tools
from pacc.runnable import with_defaults
from pacc.toolsources.catalogue import nested_in, runnable_tool
from pacc.toolsources.loader import ToolSource
from pacc_runtime import Tool
from pacc_runtime.errors import UsageError
from pacc_runtime.threads import run_in_thread
from pacc_runtime.tools.spec import EFFECTS, ToolSpec
from pacc_runtime.values import Json, shorten, well_formed

_DEFAULT_TIMEOUT = 600.0
_MAX_GOAL_LENGTH = 200_000


class Agent:
    """Takes a goal to a verified result: it plans, runs the plan, and replans without repeating a side effect.

    Args:
        name: What it is called as a tool.
        tools: As for `pacc.run`.
        model: The executor, for `generate` and task steps, and the default of the other roles. By default, PACC_MODEL.
        planner_model: With `verifier_model` and `fallback_model`: a name, or a `Model` with a server of its own.
        instructions: Added to the planner's prompt.
        context: Shown to the planner: text, `Path`s of files, URLs, and Conductor's `Context`s.
        prefill: Calls (`Op`s) that run first, and whose results the planner is shown.
        plan: Your own plan, in place of the first planner call. Its validations bind every later plan.
        plan_source: A call that supplies the plan when the planner's reply holds none.
        form: How plans are asked for: "plan", "json", "constrained" (JSON under a schema), or by default
            "auto", which is "plan" and then "constrained" if that yields none.
        max_repairs: Further tries for a plan that does not compile. By default, 2.
        max_replans: By default, 3.
        max_rounds: How many plans may end with `continue`, to show the planner a value. By default, 8.
        verify: "off", "final" (the default) or "steps", which also judges each plan and each step.
        threshold: The least score that passes. By default, 0.7.
        fallback: When no plan works, let a model call tools for `fallback_max_turns` turns (5).
        memory: Show the planner past plans for similar goals, and the shapes of untyped results, from the journal.
            On by default.
        prompts: A folder of `.jinja` files that replace the shipped prompts.
        goal_guardrails: With `answer_guardrails`: checks on the goal, and on the final answer.
        on_untrusted: For a plan in which strangers can steer a guarded argument: "ask" a person before each such
            call, or "reject" it. By default, "ask" in a run that has a journal, an approver or an engine.
        confirm: Each plan waits for approval before it runs.
        dry_run: Only plan. The output is the plan.
    """

    def __init__(self, name: str = "agent", *, tools: Tools = None, **options: Unpack[AgentOptions]) -> None:
        self._definition = Definition.of(name, tools, options)

    def run(
        self,
        goal: str,
        *,
        inputs: Mapping[str, object] | None = None,
        plan: PlanSource | Program | None = None,
        after: str | None = None,
        **options: Unpack[RunOptions],
    ) -> AgentResult:
        """Takes the options of `pacc.run`. One budget covers it all, and `timeout` is 600 seconds by default.

        `plan` is your own plan for this run, as `Agent(plan=...)` is for all of them. `after` names an earlier run of
        the same scope, whose conversation the planner is shown.
        """
        check_options(options, RunOptions.__annotations__)
        refuse_running_loop("Agent.run")
        launch = prepare_agent(self._definition.with_plan(plan), goal, inputs, options, after=after)
        return cast(AgentResult, run_blocking(begin(launch, options)))

    async def run_async(
        self,
        goal: str,
        *,
        inputs: Mapping[str, object] | None = None,
        plan: PlanSource | Program | None = None,
        after: str | None = None,
        **options: Unpack[RunOptions],
    ) -> AgentResult:
        """`run`, on asyncio or trio."""
        check_options(options, RunOptions.__annotations__)
        # It may fetch context and search the plan store.
        launch = await run_in_thread(
            partial(prepare_agent, self._definition.with_plan(plan), goal, inputs, options, after=after)
        )
        return cast(AgentResult, await run_on_hosts_loop(begin(launch, options)))

    def resume(
        self, run_id: str, *, retry_failed: bool = False, **options: Unpack[ResumeOptions]
    ) -> AgentResult:
        """`pacc.resume`, with this agent's tools, guardrails and models."""
        definition = self._definition
        return cast(
            AgentResult,
            api.resume(
                run_id,
                tools=definition.catalogue,
                retry_failed=retry_failed,
                **definition.with_models(options),
            ),
        )

    async def resume_async(
        self, run_id: str, *, retry_failed: bool = False, **options: Unpack[ResumeOptions]
    ) -> AgentResult:
        definition = self._definition
        resumed = api.resume_async(
            run_id, tools=definition.catalogue, retry_failed=retry_failed, **definition.with_models(options)
        )
        return cast(AgentResult, await resumed)

    def as_tool(self, description: str | None = None) -> Tool[..., Any]:
        """A tool that takes a `goal`. Its calls are journaled, budgeted and approved within the calling run."""
        return tool_of(self._definition, description)

    def __repr__(self) -> str:
        return f"<pacc.Agent {self._definition.name}>"


def plan_execute(
    name: str,
    *,
    tools: Iterable[ToolSource],
    planner_instructions: str = "",
    fallback_instructions: str | None = None,
    model: ModelSource | None = None,
    fallback_max_turns: int | None = None,
    planner_context: Iterable[Reference] = (),
    **options: Any,
) -> Agent:
    """An agent, from the arguments of Conductor's `plan_execute`. `options` are any others of `Agent`.

    As there, it plans once, has no verifier, and falls back only if given `fallback_instructions`. A model named
    `provider/model` is asked for as `model`.
    """
    defaults: AgentOptions = {
        "instructions": planner_instructions,
        "context": planner_context,
        "model": model.partition("/")[2] or model if isinstance(model, str) else model,
        "fallback": bool(fallback_instructions),
        "fallback_instructions": fallback_instructions,
        "fallback_max_turns": fallback_max_turns,
        "max_replans": 0,
        "verify": "off",
    }
    return Agent(name, tools=tools, **cast(AgentOptions, defaults | options))


def definition_of(agent: Agent) -> Definition:
    """For a host that starts and resumes an agent's runs itself."""
    return agent._definition


def prepare_agent(
    definition: Definition,
    goal: str,
    inputs: Mapping[str, object] | None,
    options: RunOptions,
    policy: Json = None,
    *,
    after: str | None = None,
) -> Launch:
    """A run that is ready for `begin`, of which nothing is stored yet. It blocks, to read context and the journal."""
    if not (isinstance(goal, str) and goal.strip()):
        raise UsageError("The goal is empty. Say in words what is to be achieved.")
    if len(goal) > _MAX_GOAL_LENGTH:
        raise UsageError(
            f"The goal is longer than {_MAX_GOAL_LENGTH:,} characters. Pass material as context."
        )
    if not (isinstance(inputs, Mapping | None) and all(isinstance(name, str) for name in inputs or ())):
        raise UsageError("`inputs` must map names to values.")
    goal, catalogue = well_formed(goal), definition.catalogue
    options = definition.with_models(options)
    options["timeout"] = options.get("timeout") or _DEFAULT_TIMEOUT
    models = models_of(options, catalogue)
    chosen = options.get("on_untrusted") or definition.settings.on_untrusted
    settings = attrs.evolve(
        definition.settings,
        roles=definition.roles(None),
        usable_models=models.names(),
        policy=policy,
        on_untrusted=chosen or ("ask" if can_ask(options) else "reject"),
        can_wait=is_stored(options),
        scope=options.get("scope"),
    )
    runnable = _runnable(definition, settings)
    checked_inputs = _check_users_plan(runnable, goal, inputs or {})
    if errors := unmet_needs(runnable, models, options):
        raise PlanError(errors)
    if settings.confirm and not can_ask(options):
        raise UsageError("`confirm` needs `journal=` or an `approver=` callback.")
    guards = any(spec.guarded for spec in catalogue.specs.values())
    if chosen == "ask" and guards and not (can_ask(options) or settings.dry_run):
        message = '`on_untrusted="ask"` needs `journal=` or an `approver=` callback.'
        raise PlanError([Diagnostic("no-approver", message)])
    if after is not None:
        settings = attrs.evolve(settings, conversation=turns_after(after, options))
    context = list(map(read_reference, definition.context))
    if definition.remembers:
        settings = _with_memory(settings, goal, catalogue.specs, options)
    runnable = _runnable(definition, attrs.evolve(settings, context=context))
    return prepare(
        runnable,
        {"goal": goal, "inputs": checked_inputs},
        catalogue,
        models,
        options,
        title=shorten(goal, 200),
    )


def tool_of(definition: Definition, description: str | None) -> Tool[..., Any]:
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
    runnable = _runnable(
        definition, attrs.evolve(definition.settings, roles=roles, usable_models=[None], context=context)
    )
    # Only the calling run will know whether it can wait.
    _check_users_plan(_runnable(definition, attrs.evolve(runnable.settings, can_wait=True)), "", {})
    tools = runnable.specs.values()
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
    return runnable_tool(spec, runnable, definition.catalogue, named)


def _runnable(definition: Definition, settings: Settings) -> RunnableAgent:
    catalogue = definition.catalogue
    return RunnableAgent(settings, catalogue.specs, nested_in(catalogue, catalogue.specs))


def _check_users_plan(runnable: RunnableAgent, goal: str, inputs: Mapping[str, object]) -> dict[str, Json]:
    """Refuse it now, as `pacc run` would. Returns the inputs, which stay in scope for later plans."""
    settings = runnable.settings
    if settings.plan is None:
        report = Report()
        checked = check_inputs({name: {} for name in inputs}, inputs, report)
        report.raise_errors()
        return checked
    compiler = Compiler.of(settings, runnable.specs, runnable.nested, goal)
    plan, report = compiler.read_users_plan()
    compiler.compile(plan, report, Knowledge())
    checked = with_defaults(plan.inputs, check_inputs(plan.inputs, inputs, report, plan.at.child("inputs")))
    report.raise_errors()
    compiler.compile_version(plan, report, Knowledge({name: Kept(value) for name, value in checked.items()}))
    return checked


def _with_memory(
    settings: Settings, goal: str, tools: Mapping[str, ToolSpec], options: RunOptions
) -> Settings:
    if (path := options.get("journal")) is None or not os.path.exists(path):
        return settings
    with open_store(path) as store:
        past = store.plan_store()
        return attrs.evolve(
            settings,
            memory=recall(past, goal, settings.scope),
            result_shapes=recall_shapes(past, tools, settings.scope),
        )
