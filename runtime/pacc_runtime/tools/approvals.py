"""An approval that depends on the arguments, as a guardrail that hands the call to a person.

Only a plain `False` lets a call through unseen.
"""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from pacc_runtime.errors import UsageError
from pacc_runtime.suggest import suggestion
from pacc_runtime.tools.guardrails import Guardrail, GuardrailResult
from pacc_runtime.tools.signatures import is_async
from pacc_runtime.values import Json, Schema, copy_value

_MESSAGE = "A call with these arguments needs approval."


def approval_guardrail(needs_approval: Callable[..., Any], input_schema: Schema) -> Guardrail:
    properties = input_schema.get("properties", {})
    defaults = {
        name: each["default"]
        for name, each in properties.items()
        if isinstance(each, dict) and "default" in each
    }
    ask = _with_arguments(needs_approval, properties)

    def check(arguments: dict[str, Json]) -> GuardrailResult:
        return GuardrailResult(ask(copy_value(defaults) | arguments) is False, _MESSAGE)

    async def check_async(arguments: dict[str, Json]) -> GuardrailResult:
        return GuardrailResult(await ask(copy_value(defaults) | arguments) is False, _MESSAGE)

    return Guardrail(check_async if is_async(needs_approval) else check, name="approval", on_fail="human")


def _with_arguments(function: Callable[..., Any], properties: Schema) -> Callable[[dict[str, Json]], Any]:
    """Adapt a function of the arguments' dict, or one that names some of the tool's parameters."""
    parameters = list(inspect.signature(function).parameters.values())
    if len(parameters) == 1 and parameters[0].kind <= Parameter.POSITIONAL_OR_KEYWORD:
        name = parameters[0].name
        if name not in properties or parameters[0].kind is Parameter.POSITIONAL_ONLY:
            return function
        if name in ("args", "arguments"):
            raise UsageError(
                f"`approval` takes `{name}`, which may mean that parameter or all the arguments. "
                f"Write `lambda {name}, **_:` for the first, or `lambda {name}, /:` for the second."
            )
    named = [
        each for each in parameters if each.kind not in (Parameter.VAR_KEYWORD, Parameter.VAR_POSITIONAL)
    ]
    needed = [each.name for each in named if each.default is Parameter.empty]
    for name in needed:
        if name not in properties:
            hint = suggestion(name, properties, "parameters")
            raise UsageError(f"`approval` takes `{name}`, which is not a parameter of the tool.{hint}")
    names = {each.name for each in named}
    takes_all = any(each.kind is Parameter.VAR_KEYWORD for each in parameters)

    def ask(arguments: dict[str, Json]) -> Any:
        given = {name: value for name, value in arguments.items() if takes_all or name in names}
        return function(**dict.fromkeys(needed) | given)

    return ask
