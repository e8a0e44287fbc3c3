"""The public functions that run a plan, continue a run, or serve runs on Temporal.

Each blocking one makes an event loop of its own. Ctrl-C and SIGTERM first stop the run safely, and only then take
their usual course.
"""

import asyncio
import logging
import signal
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from typing import TYPE_CHECKING, Unpack

import anyio.lowlevel

from pacc.engine.options import ResumeOptions, RunOptions, WorkerOptions, check_options
from pacc.engine.prepare import prepare_plan
from pacc.engine.store import Session, begin, take_over
from pacc.engine.temporal.settings import Temporal
from pacc.program import PlanSource, Program, Tools, catalogue_of, compile
from pacc_runtime.errors import UsageError
from pacc_runtime.result import Result
from pacc_runtime.threads import finish_in_thread, handling_signals, use_daemon_threads

if TYPE_CHECKING:
    from pacc_runtime.drivers.reporter import EventQueue

_log = logging.getLogger("pacc")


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
        values: JSON that is stored with the run, and that tools get as `ToolContext.values`. No model is shown it.
        scope: Whose run it is, such as a tenant. Runs share recalled plans and `once` keys only within a scope.
        workdir: The folder that file tools are confined to. By default, the current one.
        approver: Called with each call that waits for approval. True approves, False denies, None leaves it waiting.
        on_untrusted: As for `compile`. "ask" needs a `journal`, an `approver` or an `engine`.
        on_event: Called with each event of `pacc.events`. An async one is awaited, in order.
        timeout: Seconds for the whole run, not counting waits for a person, an event or a timer.
        max_tool_calls: With `max_model_calls` and `max_tokens`, the run's budget.
        max_in_flight: The most calls at once. By default, 256.
        grace: Seconds that calls in flight get to finish after Ctrl-C or SIGTERM. By default, 10.
    """
    check_options(options, RunOptions.__annotations__)
    refuse_running_loop("pacc.run")
    program = compile(plan, tools=tools, on_untrusted=options.get("on_untrusted"))
    return run_blocking(begin(prepare_plan(program, inputs, options), options))


async def run_async(
    plan: PlanSource | Program,
    *,
    tools: Tools = None,
    inputs: Mapping[str, object] | None = None,
    **options: Unpack[RunOptions],
) -> Result:
    """`run`, on asyncio or trio. Cancelling it cancels the calls in flight, and leaves a journaled run resumable."""
    check_options(options, RunOptions.__annotations__)
    program = compile(plan, tools=tools, on_untrusted=options.get("on_untrusted"))
    launch = prepare_plan(program, inputs, options)
    return await run_on_hosts_loop(begin(launch, options), may_block=options.get("journal") is not None)


def resume(
    run_id: str, *, tools: Tools = None, retry_failed: bool = False, **options: Unpack[ResumeOptions]
) -> Result:
    """Continue a run from its journal, which is `.pacc/runs.db` by default. A finished run gives its result again.

    Tools that came from files, modules or packs are loaded again, and so are models that were given by name. Pass
    any others anew. A tool whose schemas, effect or guardrails have changed is refused.

    With `retry_failed`, a failed run goes on from the calls that failed it, and its completed calls stay. If that
    cannot help, or is not safe, a UsageError says why.

    With `engine`, it follows the run, which has its workers' tools and models and goes on without it.
    """
    check_options(options, ResumeOptions.__annotations__)
    refuse_running_loop("pacc.resume")
    return run_blocking(take_over(run_id, tools, options, retry_failed))


async def resume_async(
    run_id: str, *, tools: Tools = None, retry_failed: bool = False, **options: Unpack[ResumeOptions]
) -> Result:
    """`resume`, on asyncio or trio."""
    check_options(options, ResumeOptions.__annotations__)
    return await run_on_hosts_loop(take_over(run_id, tools, options, retry_failed))


def worker(engine: Temporal, *, tools: Tools = None, **options: Unpack[WorkerOptions]) -> None:
    """Serve runs on the engine's task queue, until Ctrl-C or SIGTERM.

    Args:
        tools: As for `run`. Each must have the schemas, effect and guardrails that a run was compiled with.
        model: The default model, for a run that names none, or names this one.
        models: They stand in for a run's models of the same names.
        base_url: The server of a run's default model, and the only one that gets OPENAI_API_KEY.
        workdir: The folder that file tools are confined to. By default, each run's own.
        max_in_flight: The most calls at once, of all runs. By default, 256.
        grace: Seconds that calls in flight get to finish when it stops. By default, 10.
    """
    check_options({"engine": engine, **options}, {"engine": Temporal, **WorkerOptions.__annotations__})
    refuse_running_loop("pacc.worker")
    from pacc.engine.temporal.worker import run_worker_blocking

    run_worker_blocking(engine, catalogue_of(tools), options, _log.info)


async def worker_async(engine: Temporal, *, tools: Tools = None, **options: Unpack[WorkerOptions]) -> None:
    """`worker`, on asyncio, until it is cancelled."""
    check_options({"engine": engine, **options}, {"engine": Temporal, **WorkerOptions.__annotations__})
    from pacc.engine.temporal.worker import run_worker

    await run_worker(engine, catalogue_of(tools), options, _log.info)


def refuse_running_loop(name: str) -> None:
    for find_loop in (asyncio.get_running_loop, anyio.lowlevel.current_token):
        with suppress(RuntimeError):
            find_loop()
            raise UsageError(
                f"`{name}` would block the event loop that is running. Use `await {name}_async(...)`."
            )


async def run_on_hosts_loop(
    session_manager: AbstractContextManager[Session], *, may_block: bool = True
) -> Result:
    """Opening and closing a session can wait for a busy journal, so a thread does both."""
    with ExitStack() as stack:
        try:
            if may_block:
                session = await finish_in_thread(stack.enter_context, session_manager)
            else:
                session = stack.enter_context(session_manager)
            return await _drive(session, _event_queue(session), owns_loop=False)
        finally:
            if may_block:
                await finish_in_thread(stack.close)


def _event_queue(session: Session) -> "EventQueue | None":
    if (observer := session.options.get("on_event")) is None:
        return None
    from pacc_runtime.drivers.reporter import EventQueue

    return EventQueue(observer, session.run_id)


async def _drive(session: Session, events: "EventQueue | None", *, owns_loop: bool) -> Result:
    async with nullcontext() if events is None else events.delivering():
        return await session.drive(events, owns_loop=owns_loop)


def drive_blocking(session: Session, on_stop: Callable[[], None] | None = None) -> tuple[Result, list[int]]:
    """The result, and the signals that stopped the run: Ctrl-C and SIGTERM give calls in flight a grace period."""
    received: list[int] = []

    # Not returned by the task: on closing, asyncio renders a task's result as text, however large it is.
    results: list[Result] = []

    async def drive() -> None:
        loop = asyncio.get_running_loop()
        use_daemon_threads(loop)
        events = _event_queue(session)

        def on_signal(number: int, frame: object) -> None:
            received.append(number)
            if len(received) > 2 and number == signal.SIGINT:
                # The second signal ends the run, unless an async tool blocks the loop. The third always does.
                raise KeyboardInterrupt
            loop.call_soon_threadsafe(session.stop)
            if events is not None:
                loop.call_soon_threadsafe(events.stop)
            if on_stop is not None and len(received) == 1:
                loop.call_soon_threadsafe(on_stop)

        with handling_signals(on_signal):
            results.append(await _drive(session, events, owns_loop=True))

    asyncio.run(drive())
    return results[0], received


def run_blocking(session_manager: AbstractContextManager[Session]) -> Result:
    """Once the run has stopped safely, the signal that stopped it is raised again for the host program."""
    with session_manager as session:
        result, received = drive_blocking(session)
    for number in received[:1]:
        signal.raise_signal(number)
    return result
