"""The functions that run a plan, or continue a run."""

from collections.abc import Mapping
from typing import Unpack

from pacc.program import PlanSource, Program, Tools, compile
from pacc.running.blocking import refuse_running_loop, run_blocking
from pacc.running.launch import prepare_plan
from pacc.running.options import ResumeOptions, RunOptions, check_options
from pacc.running.session import begin, take_over
from pacc_runtime.result import Result


def run(
    plan: PlanSource | Program,
    *,
    tools: Tools = None,
    inputs: Mapping[str, object] | None = None,
    **options: Unpack[RunOptions],
) -> Result:
    """Compile a plan and run it. A rejected plan raises PlanError; a run that fails returns its result.

    Args:
        tools: Functions, modules, Python files or packs' names. By default, `files`, `text` and `math`.
        inputs: The values of the plan's inputs.
        model: The default model: a name, or a `Model`. By default, PACC_MODEL.
        models: The models that the plan may name.
        base_url: The server of models that are given by name. By default, OPENAI_BASE_URL.
        journal: The file that makes the run durable. Without one, the run stays in memory.
        engine: A `Temporal`, whose workers then execute the run. It needs no journal.
        run_id: By default, a new one. One that the journal already has is refused.
        workdir: The folder that file tools are confined to. By default, the current one.
        approver: Called with each call that waits for approval. True approves, False denies, None leaves it waiting.
        on_event: Called with each event of `pacc.events`.
        timeout: Seconds for the whole run, not counting waits for a person.
        max_tool_calls: With `max_model_calls` and `max_tokens`, the run's budget.
        max_in_flight: The most calls at once. By default, 256.
        grace: Seconds that calls in flight get to finish after Ctrl-C or SIGTERM. By default, 10.
    """
    check_options(options, RunOptions.__annotations__)
    refuse_running_loop("pacc.run")
    return run_blocking(begin(prepare_plan(compile(plan, tools=tools), inputs, options), options))


async def run_async(
    plan: PlanSource | Program,
    *,
    tools: Tools = None,
    inputs: Mapping[str, object] | None = None,
    **options: Unpack[RunOptions],
) -> Result:
    """`run`, on asyncio or trio. Cancelling it cancels the calls in flight, and leaves a journaled run resumable."""
    check_options(options, RunOptions.__annotations__)
    with begin(prepare_plan(compile(plan, tools=tools), inputs, options), options) as session:
        return await session.drive()


def resume(run_id: str, *, tools: Tools = None, **options: Unpack[ResumeOptions]) -> Result:
    """Continue a run from its journal, which is `.pacc/runs.db` by default. A finished run gives its result again.

    Tools that came from files, modules or packs are loaded again, and so are models that were given by name. Pass
    any others anew. A tool whose schemas, effect or guardrails have changed is refused.

    With `engine`, it follows the run, which has its workers' tools and models and goes on without it.
    """
    check_options(options, ResumeOptions.__annotations__)
    refuse_running_loop("pacc.resume")
    return run_blocking(take_over(run_id, tools, options))


async def resume_async(run_id: str, *, tools: Tools = None, **options: Unpack[ResumeOptions]) -> Result:
    """`resume`, on asyncio or trio."""
    check_options(options, ResumeOptions.__annotations__)
    with take_over(run_id, tools, options) as session:
        return await session.drive()
