"""`@tool` and `agent_tool`. A `ToolDef` has the attributes of the SDK's, so that one translation serves both."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

import attrs

from pacc.conductor._errors import ConfigurationError, refuse_import
from pacc.conductor.agent import Agent
from pacc_runtime.suggest import suggestion
from pacc_runtime.tools.options import ToolOptions


@attrs.define(eq=False)
class ToolDef:
    """A tool's declaration. One of the type "mcp" is the tool of its name at `config["server_url"]`."""

    name: str
    description: str = ""
    input_schema: dict[str, Any] = attrs.Factory(dict)
    output_schema: dict[str, Any] = attrs.Factory(dict)
    func: Callable[..., Any] | None = attrs.field(default=None, repr=False)
    approval_required: bool = False
    timeout_seconds: float | None = None
    tool_type: str = "worker"
    config: dict[str, Any] = attrs.Factory(dict)
    guardrails: Sequence[Any] | None = None
    credentials: Sequence[Any] | None = None
    stateful: bool = False
    max_calls: int | None = None
    retry_count: int = 2
    retry_delay_seconds: float = 2
    retry_policy: str = "linear_backoff"
    pacc_options: ToolOptions = attrs.field(factory=ToolOptions, kw_only=True)

    def call(self, /, **arguments: Any) -> "PrefillToolCall":
        """A call for an agent's `prefill_tools`."""
        return PrefillToolCall(self.name, arguments, self)


@attrs.frozen
class PrefillToolCall:
    tool_name: str
    arguments: dict[str, Any]
    tool_def: ToolDef | None = None


_SDK_OPTIONS = (
    "approval_required timeout_seconds guardrails credentials stateful max_calls retry_count "
    "retry_delay_seconds retry_policy"
)


def tool(func: Any = None, *, name: str | None = None, external: bool = False, **options: Any) -> Any:
    """Make a function a tool, with the options of Conductor's `@tool` and those of `pacc.tool`, such as `effect`."""
    known = [*_SDK_OPTIONS.split(), *ToolOptions.__annotations__]
    for option in options.keys() - set(known):
        raise TypeError(f"`@tool` has no option `{option}`.{suggestion(option, known)}")
    theirs = {option: value for option, value in options.items() if option in _SDK_OPTIONS.split()}
    ours = cast(ToolOptions, {option: value for option, value in options.items() if option not in theirs})

    def decorate(function: Callable[..., Any]) -> Any:
        if external:
            raise ConfigurationError(
                f"The tool `{name or function.__name__}` is `external`, and only Conductor's server can reach it."
            )

        # A copy, so that one function can be declared twice with different options.
        @functools.wraps(function)
        def declared(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        description = inspect.getdoc(function) or ""
        definition = ToolDef(
            name or function.__name__, description, func=function, pacc_options=ours, **theirs
        )
        vars(declared).update(_tool_def=definition, call=definition.call)
        return declared

    return decorate if func is None else decorate(func)


def agent_tool(
    agent: Agent,
    name: str | None = None,
    description: str | None = None,
    retry_count: int | None = None,
    retry_delay_seconds: float | None = None,
    optional: bool | None = None,
) -> ToolDef:
    """A tool that gives a `request` to the agent. It is never run again as a whole, as that could repeat its writes."""
    if not isinstance(agent, Agent):
        raise ConfigurationError(
            f"`agent_tool` takes a `pacc.conductor.Agent`, and not a {type(agent).__name__}."
        )
    if optional:
        raise ConfigurationError("`agent_tool` cannot be `optional`. Let the plan's step fail, with `try`.")
    description = description or f"Gives a request to the agent {agent.name}, and returns its answer."
    return ToolDef(name or agent.name, description, tool_type="agent_tool", config={"agent": agent})


if not TYPE_CHECKING:
    __getattr__ = refuse_import
