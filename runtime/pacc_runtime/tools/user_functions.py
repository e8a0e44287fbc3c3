"""The functions that `approval` and `reconcile` are given, and how each gets a call's arguments."""

import inspect
import re
from collections.abc import Callable
from inspect import Parameter
from typing import Any, TypeAlias

import attrs

from pacc_runtime.errors import UsageError
from pacc_runtime.suggest import suggestion
from pacc_runtime.tools.signatures import is_async
from pacc_runtime.tools.spec import ToolContext
from pacc_runtime.values import Json, Schema, copy_value

Adapted: TypeAlias = Callable[[dict[str, Json], ToolContext | None], Any]


@attrs.frozen
class Done:
    """From a tool's `reconcile`: the call happened, and this is its result."""

    result: object = None


@attrs.frozen
class NotDone:
    """From a tool's `reconcile`: the call did not happen and never will, so it may be made again."""


def with_arguments(
    option: str, function: Callable[..., Any], input_schema: Schema, *, offers_context: bool = False
) -> Adapted:
    """Adapt a function of the arguments' dict, or one that names some of the tool's parameters."""
    properties = input_schema.get("properties", {})
    defaults = {
        name: each["default"]
        for name, each in properties.items()
        if isinstance(each, dict) and "default" in each
    }
    signature = inspect.signature(function)
    every = list(signature.parameters.values())
    contexts = [each.name for each in every if offers_context and _is_context(each, properties)]
    parameters = [each for each in every if each.name not in contexts]
    whole = _parameter_for_all(option, parameters, properties)
    named = [
        each for each in parameters if each.kind not in (Parameter.VAR_KEYWORD, Parameter.VAR_POSITIONAL)
    ]
    needed = [] if whole else [each.name for each in named if each.default is Parameter.empty]
    for name in needed:
        if name not in properties:
            hint = suggestion(name, properties, "parameters")
            raise UsageError(f"`{option}` takes `{name}`, which is not a parameter of the tool.{hint}")
    names = {each.name for each in named}
    takes_all = any(each.kind is Parameter.VAR_KEYWORD for each in parameters)
    positional = [each for each in every if each.kind is Parameter.POSITIONAL_ONLY or each.name == whole]
    # Whatever stands before the dict is passed by position too.
    positional = every[: every.index(positional[-1]) + 1] if positional else []

    def adapted(arguments: dict[str, Json], context: ToolContext | None) -> Any:
        arguments = copy_value(defaults | arguments)
        chosen = {name: value for name, value in arguments.items() if takes_all or name in names}
        given: dict[str, Any] = {whole: arguments} if whole else dict.fromkeys(needed) | chosen
        given |= dict.fromkeys(contexts, context)
        return function(*[given.pop(each.name, each.default) for each in positional], **given)

    async def adapted_async(arguments: dict[str, Json], context: ToolContext | None) -> Any:
        return await adapted(arguments, context)

    return adapted_async if is_async(function) else adapted


def _parameter_for_all(option: str, parameters: list[Parameter], properties: Schema) -> str | None:
    """The one that takes all the arguments as a dict, if the function has that form."""
    if len(parameters) != 1 or parameters[0].kind > Parameter.POSITIONAL_OR_KEYWORD:
        return None
    name = parameters[0].name
    if name not in properties or parameters[0].kind is Parameter.POSITIONAL_ONLY:
        return name
    if name in ("args", "arguments"):
        raise UsageError(
            f"`{option}` takes `{name}`, which may mean that parameter or all the arguments. "
            f"Write `lambda {name}, **_:` for the first, or `lambda {name}, /:` for the second."
        )
    return None


def _is_context(parameter: Parameter, properties: Schema) -> bool:
    # By the hint's text, which serves for a postponed hint too. A lambda has no hints, so a name counts as well.
    is_hinted = re.search(r"\bToolContext\b", str(parameter.annotation)) is not None
    return is_hinted or (parameter.name in ("context", "ctx") and parameter.name not in properties)
