"""Makes pacc's tools and guardrails of Conductor's: those of its SDK, and their namesakes in `pacc.conductor`.

They are known by their attributes, so the SDK is never imported. What a tool declares for its safety is kept, or the
tool is refused. Its retries are kept only once it is declared safe to repeat: Conductor retries writes too.
"""

import inspect
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast, get_args, get_type_hints

import attrs

from pacc.toolsources.catalogue import AnyTool
from pacc_runtime import Guardrail, GuardrailResult, ModelGuardrail, ToolContext, tool
from pacc_runtime.errors import UsageError
from pacc_runtime.tools.guardrails import GuardrailLike
from pacc_runtime.tools.options import ToolOptions
from pacc_runtime.tools.signatures import innermost, is_async
from pacc_runtime.values import Json, as_text


def is_conductors(source: object) -> bool:
    definition = tool_def_of(source)
    return hasattr(definition, "tool_type") and hasattr(definition, "approval_required")


def tool_def_of(source: object) -> Any:
    """The `ToolDef` of a decorated function, or else the source itself."""
    return getattr(source, "_tool_def", source)


def conductor_tool(source: object, *, counts_calls: bool = False) -> AnyTool:
    """`counts_calls` says that the caller holds the tool to its `max_calls`."""
    definition = tool_def_of(source)
    options = safety_options(definition, counts_calls=counts_calls)
    if definition.tool_type == "mcp" and "max_tools" not in definition.config:
        return _mcp_tool(definition).with_options(**options)
    if definition.tool_type != "worker":
        raise _refusal(definition, f"its type `{definition.tool_type}` needs Conductor's server")
    if definition.func is None:
        raise _refusal(definition, "it is `external`, and only Conductor's server can reach its worker")
    function: Any = source
    if not callable(function):
        function = definition.func
    if _takes_servers_context(function):
        raise _refusal(definition, "Conductor's server fills its `ToolContext`. Take a `pacc.ToolContext`")
    if function is not source:
        # One that was built by hand says what the function's hints and docstring may not.
        for option in ("description", "input_schema"):
            if value := getattr(definition, option):
                options = cast(ToolOptions, {option: value, **options})
    made = tool(function, **options)
    if "retries" not in options and (made.spec.effect != "write" or made.spec.idempotent):
        return made.with_options(retries=definition.retry_count)
    return made


def safety_options(definition: Any, *, counts_calls: bool = False) -> ToolOptions:
    """The options of `pacc.tool` for what a `ToolDef` of any type declares."""
    if definition.credentials:
        raise _refusal(definition, "its `credentials` are kept by Conductor's server. Use the environment")
    if definition.max_calls is not None and not counts_calls:
        raise _refusal(
            definition, "only a harness of `pacc.conductor` counts `max_calls`, and only for its own tools"
        )
    options: ToolOptions = {"name": definition.name}
    if definition.approval_required:
        options["approval"] = True
    if definition.timeout_seconds:
        options["timeout"] = definition.timeout_seconds
    if definition.guardrails:
        options["guardrails"] = conductor_guardrails(definition.guardrails)
    own: ToolOptions = getattr(definition, "pacc_options", ToolOptions())
    return own | options


def conductor_guardrails(given: Iterable[Any], argument: str | None = None) -> list[GuardrailLike]:
    """With `argument`, those on the input are shown that argument's text, and not the JSON of all of them."""
    guardrails: list[GuardrailLike] = []
    names: set[str] = set()
    for each in given:
        # A function under `@guardrail` stands for a guardrail with the default settings.
        declared = getattr(each, "_guardrail_def", each)
        if not (hasattr(declared, "func") and hasattr(declared, "name")):
            raise UsageError(
                "A guardrail of Conductor's is a `Guardrail`, a `RegexGuardrail` or an `LLMGuardrail`, "
                f"and this one is of the type `{type(each).__name__}`."
            )
        name, number = declared.name, 1
        while name in names:
            number += 1
            name = f"{declared.name}-{number}"
        names.add(name)
        guardrails.append(_guardrail(declared, name, argument))
    return guardrails


def _guardrail(declared: Any, name: str, argument: str | None) -> GuardrailLike:
    is_input = getattr(declared, "position", "output") == "input"
    on_fail = getattr(declared, "on_fail", "raise")
    settings: dict[str, Any] = {
        "name": name,
        "on": "arguments" if is_input else "result",
        "on_fail": getattr(on_fail, "value", on_fail),
        "retries": declared.max_retries if on_fail == "retry" else None,
    }
    if hasattr(declared, "_policy"):
        return ModelGuardrail(declared._policy, declared._model, **settings)
    if declared.func is None:
        raise UsageError(f"The guardrail `{name}` is external, and only Conductor's server can run it.")
    check = _AsyncTextCheck if is_async(innermost(declared.func)) else _TextCheck
    return Guardrail(check(declared.func, argument if is_input else None), **settings)


@attrs.frozen
class _TextCheck:
    """Conductor's guardrails read and fix text: a string as it is, and any other value as JSON."""

    function: Callable[[str], Any]
    argument: str | None

    def __call__(self, subject: Json) -> Any:
        return self._result(self._ask(subject), subject)

    def _ask(self, subject: Json) -> Any:
        return self.function(as_text(subject[self.argument] if self.argument else subject))

    def _result(self, returned: Any, subject: Json) -> object:
        if not hasattr(returned, "fixed_output"):
            return returned
        result = GuardrailResult(returned.passed, returned.message or "")
        if (fixed := returned.fixed_output) is None:
            return result
        if self.argument:
            fixed = subject | {self.argument: fixed}
        elif isinstance(fixed, str) and not isinstance(subject, str):
            # Otherwise it stays text, which must fit the tool's types as any replacement must.
            with suppress(ValueError):
                fixed = json.loads(fixed)
        return attrs.evolve(result, replacement=fixed)


class _AsyncTextCheck(_TextCheck):
    async def __call__(self, subject: Json) -> Any:
        return self._result(await self._ask(subject), subject)


def _mcp_tool(definition: Any) -> AnyTool:
    from pacc.config.servers import ServerEntry
    from pacc.toolsources.mcp import server_tools
    from pacc_runtime.mcp.address import Address

    config = definition.config
    if not config.get("server_url"):
        raise _refusal(definition, "its `config` has no `server_url`")
    headers = tuple((config.get("headers") or {}).items())
    address = Address(name=definition.name, folder=os.getcwd(), url=config["server_url"], headers=headers)
    entry = ServerEntry(address=address, file=Path("ToolDef"), allow=(definition.name,))
    ((found, _),) = server_tools([entry], {})
    return found


def _takes_servers_context(function: Callable[..., Any]) -> bool:
    """A plan would otherwise supply it, and so could forge a session's identity."""
    if (parameter := inspect.signature(function).parameters.get("context")) is None:
        return False
    try:
        hint = get_type_hints(innermost(function)).get("context", parameter.empty)
    except NameError:
        hint = parameter.annotation
    hints = get_args(hint) or (hint,)
    return hint is parameter.empty or ("ToolContext" in str(hint) and ToolContext not in hints)


def _refusal(definition: Any, reason: str) -> UsageError:
    return UsageError(f"Conductor's tool `{definition.name}` cannot run here: {reason}.")
