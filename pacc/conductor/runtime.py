"""`AgentRuntime`, which runs a harness in this process."""

import logging
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, Self, Unpack, cast

from pacc.agent import results
from pacc.agent.api import prepare_agent
from pacc.conductor._errors import ConfigurationError, refuse_options
from pacc.conductor._harness import Harness
from pacc.conductor.agent import Agent
from pacc.conductor.result import AgentResult
from pacc.engine import api
from pacc.engine.options import ResumeOptions, RunOptions, check_options, is_stored
from pacc.engine.prepare import Launch
from pacc.engine.store import begin
from pacc_runtime.errors import UsageError
from pacc_runtime.events import CallStarted, Event, TextObserver, with_text
from pacc_runtime.result import Result
from pacc_runtime.threads import run_in_thread
from pacc_runtime.values import Json, copy_value

_REFUSED_BY_RUNTIME = dict.fromkeys(("configuration", "settings", "server_url", "api_key", "api_secret"))
_REFUSED_BY_RUN = dict.fromkeys(
    [
        "version",
        "media",
        "session_id",
        "idempotency_key",
        "on_event",
        "credentials",
        "context",
        "run_settings",
    ]
)
_SERVER_METHODS = (
    "start stream deploy serve prepare plan client schedules_client get_status respond approve reject "
    "send_message pause cancel stop signal"
)


class _NoMethod(UsageError, AttributeError):
    pass


class AgentRuntime:
    """Takes the options of `pacc.run`, such as `journal` and `approver`, for all of its runs.

    `model` takes the place of every model that the agents name, and `models` of some, by their `provider/model`.
    """

    def __init__(self, configuration: None = None, **options: Unpack[RunOptions]) -> None:
        refuse_options("`AgentRuntime`", {"configuration": configuration, **options}, _REFUSED_BY_RUNTIME)
        self._options = _checked(
            {key: value for key, value in options.items() if key not in _REFUSED_BY_RUNTIME}
        )

    def run(self, agent: Agent, prompt: str = "", *, plan: Any = None, **options: Any) -> AgentResult:
        """`plan` takes the planner's place, and raises `pacc.PlanError` if it is rejected. `timeout` is in seconds."""
        api.refuse_running_loop("AgentRuntime.run")
        run = self._run_of(agent, options)
        return run.result(api.run_blocking(begin(run.prepare(prompt, plan), run.options)))

    async def run_async(
        self, agent: Agent, prompt: str = "", *, plan: Any = None, **options: Any
    ) -> AgentResult:
        run: _Run = await run_in_thread(partial(self._run_of, agent, options))
        launch = await run_in_thread(partial(run.prepare, prompt, plan))
        return run.result(await api.run_on_hosts_loop(begin(launch, run.options)))

    def resume(self, execution_id: str, agent: Agent) -> AgentResult:
        """Take on a run of the runtime's `journal` that waits or has crashed, and wait for its result."""
        run = self._run_of(agent, {})
        options = {key: value for key, value in run.options.items() if key in ResumeOptions.__annotations__}
        definition = run.harness.definition
        options = definition.with_models(cast(Any, options))
        return run.result(
            api.resume(execution_id, tools=definition.catalogue, **cast(ResumeOptions, options))
        )

    def shutdown(self) -> None:
        """There is nothing to stop: a run leaves no worker behind."""

    async def shutdown_async(self) -> None:
        self.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        self.shutdown()

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name.removesuffix("_async") not in _SERVER_METHODS.split():
                raise AttributeError(f"`AgentRuntime` has no `{name}`.")
            raise _NoMethod(
                f"`AgentRuntime.{name}` needs Conductor's server. Use `run`; `pacc.approve`, `pacc.deny` and "
                "`pacc.cancel` steer a run that has a journal, and `pacc.Runner` hosts many."
            )

    def _run_of(self, agent: Agent, given: dict[str, Any]) -> "_Run":
        refuse_options("`AgentRuntime.run`", given, _REFUSED_BY_RUN)
        own = {
            "workdir" if key == "cwd" else key: value
            for key, value in given.items()
            if key not in _REFUSED_BY_RUN and value is not None
        }
        return _Run(agent, self._options | _checked(own))


class _Run:
    def __init__(self, agent: Agent, options: RunOptions) -> None:
        self.harness = Harness(agent, options.get("model"), options.get("models") or {})
        self._calls: list[dict[str, Json]] = []
        self._observer = options.get("on_event")
        self.options: RunOptions = options | {
            "models": self.harness.models,
            "timeout": options.get("timeout") or agent.timeout_seconds or None,
            "on_event": with_text(self._observe)
            if isinstance(self._observer, TextObserver)
            else self._observe,
        }

    def prepare(self, prompt: str, plan: Any) -> Launch:
        definition = self.harness.definition.with_plan(plan)
        return prepare_agent(definition, prompt, None, self.options, self.harness.policy)

    def result(self, ended: Result) -> AgentResult:
        run = cast(results.AgentResult, ended)
        if not run.goal_passed and (faults := [each for each in run.errors if each.code == "guardrail"]):
            raise ConfigurationError(faults[0].message)
        # A ported program does not know to look at them.
        for warning in run.warnings:
            logging.getLogger("pacc").warning("%s", warning.message)
        return AgentResult.of(run, self._calls, is_stored=is_stored(self.options))

    def _observe(self, event: Event) -> object:
        if isinstance(event, CallStarted) and event.kind == "tool" and event.attempt == 1:
            self._calls.append({"name": event.name, "args": copy_value(event.arguments)})
        return self._observer(event) if self._observer else None


def _checked(options: dict[str, Any]) -> RunOptions:
    check_options(options, RunOptions.__annotations__)
    return cast(RunOptions, options)
