"""`pacc.Runner`."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypedDict, TypeVar, Unpack, cast

import anyio
import attrs

from pacc.agent.api import Agent, definition_of, prepare_agent
from pacc.engine import decisions, signals
from pacc.engine.header import Header
from pacc.engine.options import DEFAULT_JOURNAL, ResumeOptions, RunFilters, RunOptions, check_options
from pacc.engine.prepare import Launch, prepare_plan
from pacc.engine.runs import runs
from pacc.model import ABSENT
from pacc.program import PlanSource, Program, Tools, compile
from pacc.runnable import RunnablePlan, with_defaults
from pacc.runner.equipment import Equipment, Owner, with_models_of
from pacc.runner.handle import RunHandle
from pacc.runner.host import Host, has_stopped
from pacc.runner.local import DEFAULT_MAX_RUNS, LocalHost
from pacc.toolsources.catalogue import parts_of
from pacc_runtime.errors import OptionError, RunExists, UsageError
from pacc_runtime.ir import codec
from pacc_runtime.journal.journal import RunSummary
from pacc_runtime.options import TEXT, OnUntrusted, check_kinds, count
from pacc_runtime.threads import run_in_thread
from pacc_runtime.values import Json

_THREADS = 8

_T = TypeVar("_T")


class _Limits(TypedDict, total=False):
    timeout: float | None
    max_tool_calls: int | None
    max_model_calls: int | None
    max_tokens: int | None
    on_untrusted: OnUntrusted | None


class RunnerOptions(ResumeOptions, _Limits, total=False):
    pass


class StartOptions(_Limits, total=False):
    run_id: str | None
    values: Mapping[str, object] | None
    scope: str | None


class Runner:
    """Hosts runs inside a service, for as long as its `async with` lasts.

    It takes up interrupted runs, fires timers, and acts on events and decisions from any process. On leaving, calls in
    flight get `grace` seconds to finish, and the next runner goes on from there.

    Args:
        tools: As for `pacc.run`. Without them, a stored run gets the tools that it names.
        agents: The agents whose runs it may have to take up. A stored run finds its agent by name.
        journal: The file that any number of runners may share. By default, `.pacc/runs.db`.
        engine: A `Temporal`, for which the runner is then both a worker and a client.
        max_runs: The most local runs that execute at once. Others wait their turn. By default, 64.

    The other options are those of `pacc.run`, and apply to every run. `start` can override the limits.
    """

    def __init__(
        self,
        *,
        tools: Tools = None,
        agents: Iterable[Agent] = (),
        max_runs: int | None = None,
        **options: Unpack[RunnerOptions],
    ) -> None:
        check_options(options, RunnerOptions.__annotations__)
        check_kinds({"max_runs": max_runs}, {"max_runs": count(1).or_none()})
        engine, journal = options.get("engine"), options.get("journal")
        if journal is not None or engine is None:
            # The service may change its folder later.
            options["journal"] = journal = Path(os.path.abspath(journal or DEFAULT_JOURNAL))
        self._equipment = equipment = Equipment(tools, agents, cast(RunOptions, options))
        self._new_host: Callable[[], Host]
        if engine is None:
            self._new_host = partial(LocalHost, Path(journal or ""), equipment, max_runs or DEFAULT_MAX_RUNS)
        else:
            from pacc.runner.temporal import TemporalHost

            if max_runs is not None:
                raise OptionError(["max_runs"], "is for local runs. On Temporal, limit `max_in_flight`.")
            self._new_host = partial(TemporalHost, engine, equipment)
        self._serving: AbstractAsyncContextManager[None] | None = None
        self._active: Host | None = None

    async def __aenter__(self) -> Self:
        if self._serving is not None:
            raise UsageError("The runner is running already.")
        host = self._new_host()
        self._preparing, self._storing = anyio.Semaphore(_THREADS), anyio.Semaphore(_THREADS)
        serving = host.serving()
        await serving.__aenter__()
        self._serving, self._active = serving, host
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        assert self._serving is not None
        try:
            await self._serving.__aexit__(kind, error, traceback)
        finally:
            self._serving = self._active = None

    async def start(
        self,
        plan: PlanSource | Program | Agent,
        goal: str | None = None,
        *,
        inputs: Mapping[str, object] | None = None,
        after: str | None = None,
        **options: Unpack[StartOptions],
    ) -> RunHandle:
        """Begin a run of a plan, or of an agent with a `goal`. It returns once the run is stored.

        If `run_id` is taken, it attaches to that run, provided that the plan or goal, `inputs`, `scope` and `values`
        are the same. Otherwise it raises RunExists. `after` is as for `Agent.run`, and the rest as for `pacc.run`.
        """
        check_options(options, StartOptions.__annotations__)
        host, given = self._host, {name: value for name, value in options.items() if value is not None}
        settings = cast(RunOptions, {**self._equipment.options, **given, "engine": host.engine})
        async with self._preparing:
            launch, settings, owner = await run_in_thread(self._prepare, plan, goal, inputs, after, settings)
        run_id = launch.header.run_id
        try:
            await host.start(launch, settings, owner)
        except RunExists:
            existing = await host.header(run_id)
            ours, theirs = _request(launch.header), _request(existing)
            if other := [part for part in ours if _canonical(ours[part]) != _canonical(theirs.get(part))]:
                raise RunExists(
                    f"There is already a run `{run_id}`, and it differs from this one in its {' and '.join(other)}. "
                    "Choose another id."
                ) from None
            host.attach(existing, owner)
            return RunHandle(host, run_id)
        return RunHandle(host, run_id, is_new=True)

    async def get(self, run_id: str) -> RunHandle:
        """The handle of a stored run, whoever began it. An unknown id raises RunNotFound."""
        check_kinds({"run_id": run_id}, {"run_id": TEXT})
        await self._host.header(run_id)
        return RunHandle(self._host, run_id)

    async def runs(self, **filters: Unpack[RunFilters]) -> list[RunSummary]:
        """As `pacc.runs`."""
        return await self._on_store(runs, **filters)

    async def signal(self, run_id: str, name: str, value: object = None, *, id: str | None = None) -> bool:
        """As `pacc.signal`. Here and after each decision, the run goes on by itself."""
        return await self._tell(signals.signal, run_id, name, value, id=id)

    async def cancel(self, run_id: str, *, undo: bool = False) -> None:
        """As `pacc.cancel`. The handle's `result` says when it is done."""
        await self._tell(signals.cancel, run_id, undo=undo)

    async def approve(
        self,
        run_id: str,
        call: str | None = None,
        *,
        all: bool = False,
        tool: str | None = None,
        args: Mapping[str, object] | None = None,
        by: str | None = None,
        note: str | None = None,
    ) -> list[str]:
        """As `pacc.approve`."""
        return await self._tell(
            decisions.approve, run_id, call, all=all, tool=tool, args=args, by=by, note=note
        )

    async def deny(
        self,
        run_id: str,
        call: str | None = None,
        *,
        reason: str = "",
        all: bool = False,
        tool: str | None = None,
        by: str | None = None,
        note: str | None = None,
    ) -> list[str]:
        """As `pacc.deny`."""
        return await self._tell(
            decisions.deny, run_id, call, reason=reason, all=all, tool=tool, by=by, note=note
        )

    async def resolve(
        self,
        run_id: str,
        call: str | None = None,
        *,
        result: object = ABSENT,
        retry: bool = False,
        fail: bool = False,
        all: bool = False,
        tool: str | None = None,
        by: str | None = None,
        note: str | None = None,
    ) -> list[str]:
        """As `pacc.resolve`."""
        answer = {"result": result, "retry": retry, "fail": fail}
        return await self._tell(
            decisions.resolve, run_id, call, all=all, tool=tool, by=by, note=note, **answer
        )

    @property
    def _host(self) -> Host:
        if self._active is None:
            raise has_stopped()
        return self._active

    def _prepare(
        self,
        plan: PlanSource | Program | Agent,
        goal: str | None,
        inputs: Mapping[str, object] | None,
        after: str | None,
        options: RunOptions,
    ) -> tuple[Launch, RunOptions, Owner]:
        if isinstance(plan, Agent):
            agent = definition_of(plan)
            options = with_models_of(agent, options)
            return prepare_agent(agent, goal or "", inputs, options, after=after), options, agent
        if goal is not None or after is not None:
            raise UsageError("A goal and `after` are for an agent. A plan takes `inputs=`.")
        tools = None if isinstance(plan, Program) else self._equipment.catalogue
        program = compile(plan, tools=tools, on_untrusted=options.get("on_untrusted"))
        return prepare_plan(program, inputs, options), options, parts_of(program)[1]

    async def _tell(self, operation: Callable[..., _T], run_id: str, *arguments: Any, **options: Any) -> _T:
        check_kinds({"run_id": run_id}, {"run_id": TEXT})
        host = self._host
        answer = await self._on_store(operation, run_id, *arguments, **options)
        host.wake(run_id)
        return answer

    async def _on_store(self, operation: Callable[..., _T], *arguments: Any, **options: Any) -> _T:
        host = self._host
        call = partial(operation, *arguments, journal=host.journal, engine=host.engine, **options)
        async with self._storing:
            answer: _T = await run_in_thread(call)
        return answer


def _request(header: Header) -> dict[str, Json]:
    """What a caller asked for, without what a deploy or the passing of time can change."""
    if isinstance(header.runnable, RunnablePlan):
        ir = header.runnable.ir
        plan = codec.encode(attrs.evolve(ir, tools={}), places=False)
        work = {"plan": plan, "inputs": with_defaults(ir.inputs, header.inputs)}
    else:
        work = {"goal": header.inputs["goal"], "inputs": header.inputs["inputs"]}
    return work | {"scope": header.scope, "values": header.values}


def _canonical(value: Json) -> str:
    """As text, since Python takes `True` for 1."""
    return json.dumps(value, sort_keys=True)
