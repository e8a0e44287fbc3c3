"""`pacc.Agent` and `pacc.plan_execute`."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack, cast

import anyio.to_thread

from pacc.agent.definition import AgentOptions, Definition
from pacc.agent.launching import agent_tool, prepare_agent
from pacc.agent.references import Reference
from pacc.agent.results import AgentResult
from pacc.catalogue import ToolSource
from pacc.program import Tools
from pacc.running import live
from pacc.running.blocking import refuse_running_loop, run_blocking
from pacc.running.models import ModelSource
from pacc.running.options import ResumeOptions, RunOptions, check_options
from pacc.running.session import begin
from pacc_runtime import Tool


class Agent:
    """Takes a goal to a verified result: it plans, runs the plan, and replans without repeating a side effect.

    Args:
        name: What it is called as a tool.
        tools: As for `pacc.run`.
        model: The executor, for `generate` and task steps, and the default of the other roles. By default, PACC_MODEL.
        planner_model: With `verifier_model` and `fallback_model`: a name, or a `Model` with a server of its own.
        instructions: Added to the planner's prompt.
        context: Shown to the planner: text, `Path`s of files, and URLs.
        prefill: Calls (`Op`s) that run first, and whose results the planner is shown.
        plan: Your own plan, in place of the first planner call. Its validations bind every later plan.
        plan_source: A call that supplies the plan when the planner's reply holds none.
        form: How plans are asked for: "constrained" (JSON under a schema), "json" or "plan".
        max_repairs: Further tries for a plan that does not compile. By default, 2.
        max_replans: By default, 3.
        verify: "off", "final" (the default) or "steps", which also judges each plan and each step.
        threshold: The least score that passes. By default, 0.7.
        fallback: When no plan works, let a model call tools for `fallback_max_turns` turns (5).
        memory: Show the planner past plans for similar goals, from the journal. On by default.
        prompts: A folder of `.jinja` files that replace the shipped prompts.
        goal_guardrails: With `answer_guardrails`: checks on the goal, and on the final answer.
        confirm: Each plan waits for approval before it runs.
        dry_run: Only plan. The output is the plan.
    """

    def __init__(self, name: str = "agent", *, tools: Tools = None, **options: Unpack[AgentOptions]) -> None:
        self._definition = Definition.of(name, tools, options)

    def run(
        self, goal: str, *, inputs: Mapping[str, object] | None = None, **options: Unpack[RunOptions]
    ) -> AgentResult:
        """Takes the options of `pacc.run`. One budget covers it all, and `timeout` is 600 seconds by default."""
        check_options(options, RunOptions.__annotations__)
        refuse_running_loop("Agent.run")
        return cast(
            AgentResult, run_blocking(begin(prepare_agent(self._definition, goal, inputs, options), options))
        )

    async def run_async(
        self, goal: str, *, inputs: Mapping[str, object] | None = None, **options: Unpack[RunOptions]
    ) -> AgentResult:
        """`run`, on asyncio or trio."""
        check_options(options, RunOptions.__annotations__)
        # It may fetch context and search the plan store.
        launch = await anyio.to_thread.run_sync(prepare_agent, self._definition, goal, inputs, options)
        with begin(launch, options) as session:
            return cast(AgentResult, await session.drive())

    def resume(self, run_id: str, **options: Unpack[ResumeOptions]) -> AgentResult:
        """`pacc.resume`, with this agent's tools, guardrails and models."""
        definition = self._definition
        return cast(
            AgentResult, live.resume(run_id, tools=definition.catalogue, **definition.with_models(options))
        )

    async def resume_async(self, run_id: str, **options: Unpack[ResumeOptions]) -> AgentResult:
        definition = self._definition
        resumed = live.resume_async(run_id, tools=definition.catalogue, **definition.with_models(options))
        return cast(AgentResult, await resumed)

    def as_tool(self, description: str | None = None) -> Tool[..., Any]:
        """A tool that takes a `goal`. Its calls are journaled, budgeted and approved within the calling run."""
        return agent_tool(self._definition, description)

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
