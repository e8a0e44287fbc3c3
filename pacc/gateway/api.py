"""`pacc.Gateway`."""

import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from difflib import get_close_matches
from pathlib import Path
from types import TracebackType
from typing import Any, Self, Unpack, cast
from weakref import WeakValueDictionary

from pacc.config import Policy
from pacc.engine.header import SESSION_VALUE
from pacc.engine.options import (
    BY_NAME,
    DEFAULT_JOURNAL,
    NAME,
    RunOptions,
    StrPath,
    WorkerOptions,
    as_json,
    check_options,
)
from pacc.engine.prepare import models_of, working_folder
from pacc.gateway.admission import Admission
from pacc.gateway.answers import DEFAULT_MAX_OUTPUT, Answer
from pacc.gateway.descriptions import describe, docstring
from pacc.gateway.finder import Finder
from pacc.gateway.runs import Runs, SessionEquipment
from pacc.gateway.session import Queue, Session
from pacc.program import Tools
from pacc.runner.local import DEFAULT_MAX_RUNS
from pacc.toolsources.catalogue import Catalogue, resources_of
from pacc_runtime.drivers.policy import Approver
from pacc_runtime.errors import OptionError, UsageError
from pacc_runtime.events import Observer
from pacc_runtime.options import OnUntrusted, check_kinds, count
from pacc_runtime.suggest import suggestion

_KINDS = {"max_runs": count(1).or_none(), "max_output": count(200).or_none(), "policy": BY_NAME.or_none()}
_POLICY = {"max_calls": BY_NAME, "max_model_calls": count(0).or_none()}


class GatewayOptions(WorkerOptions, total=False):
    journal: StrPath | None
    approver: Approver | None
    on_event: Observer | None
    timeout: float | None
    max_tool_calls: int | None
    max_model_calls: int | None
    max_tokens: int | None
    on_untrusted: OnUntrusted | None


class Gateway:
    """Runs the plans that another agent's model writes, for as long as its `async with` lasts.

    Args:
        tools: As for `pacc.run`.
        journal: Keeps the sessions and their runs. Any number of gateways may share it. By default, `.pacc/runs.db`.
        policy: `max_calls` by tool, and `max_model_calls`, as in `pacc.toml`. By default, that of a `Config` among
            the tools.
        max_output: About how many characters of a plan's output the caller is shown. By default, 16,000.
        max_runs: The most runs that execute at once. By default, 64.

    The other options are those of `pacc.run`, and apply to each plan.
    """

    def __init__(
        self,
        *,
        tools: Tools = None,
        policy: Mapping[str, Any] | None = None,
        max_output: int | None = None,
        max_runs: int | None = None,
        **options: Unpack[GatewayOptions],
    ) -> None:
        if cast(dict[str, object], options).pop("engine", None) is not None:
            raise OptionError(["engine"], "cannot serve a gateway, whose sessions are kept in a journal.")
        check_options(options, GatewayOptions.__annotations__)
        check_kinds({"max_runs": max_runs, "max_output": max_output, "policy": policy}, _KINDS)
        # The service may change its folder later.
        options["journal"] = self._journal = Path(os.path.abspath(options.get("journal") or DEFAULT_JOURNAL))
        self._equipment = SessionEquipment(tools, cast(RunOptions, options))
        self._catalogue = catalogue = self._equipment.catalogue
        self._options = cast(
            RunOptions,
            {
                **options,
                "workdir": working_folder(options.get("workdir") or "."),
                "on_untrusted": options.get("on_untrusted") or catalogue.config.on_untrusted or "ask",
            },
        )
        self._policy = catalogue.config.policy if policy is None else _checked_policy(policy, catalogue)
        self._max_output = max_output or DEFAULT_MAX_OUTPUT
        self._max_runs = max_runs or DEFAULT_MAX_RUNS
        self._finder = Finder(catalogue.specs)
        self.descriptions = describe(
            catalogue.specs,
            has_model=models_of(self._options, catalogue).find(None) is not None,
            asks=self._options["on_untrusted"] == "ask",
        )
        self._queues: WeakValueDictionary[str, Queue] = WeakValueDictionary()
        self._serving: AbstractAsyncContextManager[None] | None = None
        self._runs: Runs | None = None

    async def __aenter__(self) -> Self:
        if self._serving is not None:
            raise UsageError("The gateway is running already.")
        runs = Runs(self._journal, self._equipment, self._max_runs)
        serving = runs.serving()
        await serving.__aenter__()
        self._serving, self._runs = serving, runs
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        assert self._serving is not None
        serving, self._serving, self._runs = self._serving, None, None
        await serving.__aexit__(kind, error, traceback)

    def functions(
        self,
        session: str = "default",
        *,
        scope: str | None = None,
        values: Mapping[str, object] | None = None,
    ) -> list[Callable[..., Awaitable[dict[str, Any]]]]:
        """`find_tools`, `run_plan` and `get_run`, as plain async functions for a framework to take as tools.

        `session` names one conversation. `scope` and `values` are those of its runs.
        """
        _check_session(session, scope, values)

        async def find_tools(query: str) -> dict[str, Any]:
            return dict(await self.session(session).find_tools(query))

        async def run_plan(
            plan: str | dict[str, Any], inputs: dict[str, Any] | None = None, request_id: str | None = None
        ) -> dict[str, Any]:
            own = self.session(session, scope=scope, values=values)
            return await _handed_over(own, await own.run_plan(plan, inputs, request_id))

        async def get_run(run_id: str) -> dict[str, Any]:
            own = self.session(session)
            return await _handed_over(own, await own.get_run(run_id))

        functions: list[Callable[..., Awaitable[dict[str, Any]]]] = [find_tools, run_plan, get_run]
        for function in functions:
            function.__qualname__ = name = function.__name__
            function.__doc__ = docstring(name, self.descriptions[name])
        return functions

    def session(
        self, name: str, *, scope: str | None = None, values: Mapping[str, object] | None = None
    ) -> Session:
        """For a transport, which knows whether an answer arrived. It is not part of the public API."""
        _check_session(name, scope, values)
        if self._runs is None:
            raise UsageError("The gateway is not running. Use it inside `async with pacc.Gateway(...)`.")
        options: RunOptions = {
            **self._options,
            "scope": scope,
            "values": {**(values or {}), SESSION_VALUE: name},
        }
        admission = Admission(name, self._runs, self._catalogue, self._policy, options)
        return Session(admission, self._finder, self._max_output, self._queues.setdefault(name, Queue()))


async def _handed_over(session: Session, answer: Answer) -> dict[str, Any]:
    try:
        await session.delivered(answer)
    except BaseException:
        await session.lost(answer)
        raise
    return dict(answer)


def _check_session(name: str, scope: str | None, values: Mapping[str, object] | None) -> None:
    check_kinds({"session": name}, {"session": NAME})
    check_options({"scope": scope, "values": values}, RunOptions.__annotations__)
    as_json(values or {}, "`values`")


def _checked_policy(given: Mapping[str, Any], catalogue: Catalogue) -> Policy:
    for name in given.keys() - _POLICY.keys():
        raise OptionError(["policy"], f"has no `{name}`.{suggestion(name, _POLICY)}")
    check_kinds(given, _POLICY)
    policy = Policy(**given)
    check_kinds(policy.max_calls, dict.fromkeys(policy.max_calls, count(0)))
    known = resources_of(catalogue).tools
    for name in policy.max_calls:
        # A misspelt name would limit nothing. Any other may be that of a tool that was left out this time.
        if name not in known and (near := get_close_matches(name, known, 1, 0.8)):
            raise OptionError(["policy"], f"limits `{name}`, which is no tool. Did you mean `{near[0]}`?")
    return policy
