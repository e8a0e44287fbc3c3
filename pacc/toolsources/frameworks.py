"""Makes pacc's tools of LangChain's and pydantic-ai's, without importing either.

A tool that needs its framework's agent is refused when it is loaded. One that shows this only as it runs fails
its call. Neither framework's errors promise that nothing changed, so only refused arguments are a `ToolError`.
"""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import CodeType
from typing import Any, get_args, get_origin

from pacc.toolsources.catalogue import AnyTool
from pacc_runtime import Tool, ToolContext, ToolError
from pacc_runtime.errors import UsageError
from pacc_runtime.mcp.tools import usable
from pacc_runtime.tools import signatures
from pacc_runtime.tools.converters import spell_path
from pacc_runtime.tools.options import ToolOptions
from pacc_runtime.tools.records import HintError, UndefinedName, resolve
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json, Schema, dump

_ASK_HERE = "Take that out, and declare the approval with `pacc.tool(the_tool, approval=...)`"
# By package and name.
_NEEDS_ITS_AGENT = {
    ("langgraph", "interrupt"): f"it asks a person with LangGraph's `interrupt`. {_ASK_HERE}",
    ("langgraph", "GraphInterrupt"): f"it asks a person with LangGraph's `interrupt`. {_ASK_HERE}",
    ("langgraph", "Command"): "it returns a `Command`, which only a LangGraph graph can carry out",
    ("pydantic_ai", "ApprovalRequired"): f"it asks a person by raising `ApprovalRequired`. {_ASK_HERE}",
    ("pydantic_ai", "CallDeferred"): "it raises `CallDeferred`, and only pydantic-ai can deliver its result",
}
_INJECTED = ("InjectedToolArg", "_DirectlyInjectedToolArg", "ToolRuntime")


class NeedsItsAgent(Exception):
    """The tool may have done something before it asked for its agent, so this is no `ToolError`."""


class _Call:
    """Stands for a tool's function. Two are equal if they call the same object, which may be loaded twice."""

    def __init__(
        self, source: Any, function: Any, start: Callable[[dict[str, Json], ToolContext], Any]
    ) -> None:
        self._source, self._start = source, start
        # So that the user's file is protected from plans, and is what messages point to.
        self.__wrapped__ = function

    def __call__(self, arguments: dict[str, Json], context: ToolContext) -> Any:
        with _explained():
            returned = self._start(arguments, context)
        return _awaited(returned) if inspect.isawaitable(returned) else _result(returned)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Call) and other._source is self._source

    def __hash__(self) -> int:
        return id(self._source)


class _AsyncCall(_Call):
    async def __call__(self, arguments: dict[str, Json], context: ToolContext) -> Any:
        return await _awaited(self._start(arguments, context))


def langchain_tool(source: Any) -> AnyTool:
    function, is_async = _langchain_function(source)
    model: Any = source.args_schema if isinstance(source.args_schema, type) else None
    if name := next(_injected(function, model), None):
        raise _refusal(
            source, f"LangChain's agent injects its argument `{name}`, and no plan may supply that"
        )
    called = source
    if source.handle_tool_error or source.handle_validation_error:
        # A handler turns a failure into a result, on which the plan would go on.
        called = source.model_copy(update={"handle_tool_error": False, "handle_validation_error": False})

    def start(arguments: dict[str, Json], context: ToolContext) -> Any:
        if arguments.get("type") == "tool_call":
            # It would run with the `args` inside, which no approval or guard has seen as its arguments.
            raise ToolError(
                'LangChain reads `type: "tool_call"` as a whole call, not as an argument.', retry=False
            )
        if model is not None:
            _validated(getattr(model, "model_validate", None) or model.parse_obj, arguments)
        config = {"configurable": dict(context.values) if context else {}}
        return (called.ainvoke if is_async else called.invoke)(arguments, config)

    metadata = source.metadata or {}
    hints = metadata
    if isinstance(mcp := metadata.get("mcp"), Mapping):
        hints = {"open_world": True} | mcp.get("tool", {}).get("annotations", {})
    options = _hinted(hints)
    if source.response_format != "content":
        options["output_schema"] = {}
    call = (_AsyncCall if is_async else _Call)(source, function, start)
    return _tool(source, call, _langchain_arguments(source), options)


def pydantic_ai_tool(source: Any) -> AnyTool:
    if source.takes_ctx:
        raise _refusal(source, "it takes a `RunContext`, which only pydantic-ai's agent has")
    for hook in ("prepare", "args_validator"):
        if getattr(source, hook, None) is not None:
            raise _refusal(source, f"its `{hook}` needs a `RunContext`, which only pydantic-ai's agent has")
    if sum("prepare_tool_def" in vars(cls) for cls in type(source).__mro__) > 1:
        raise _refusal(
            source, "its `prepare_tool_def` needs a `RunContext`, which only pydantic-ai's agent has"
        )
    annotations = getattr(source, "annotations", None)
    if getattr(annotations, "model_facing", None) is True:
        raise _refusal(source, "it is `model_facing`, so a model must call it, and not a plan")
    schema = source.function_schema

    def start(arguments: dict[str, Json], context: ToolContext) -> Any:
        keywords = _validated(schema.validator.validate_json, dump(arguments))
        positional = [keywords.pop(name) for name in schema.positional_fields]
        return source.function(*positional, *keywords.pop(schema.var_positional_field, ()), **keywords)

    options = _hinted(vars(annotations) if annotations else {})
    if getattr(source, "requires_approval", False) or source.tool_def.kind == "unapproved":
        options["approval"] = True
    if timeout := getattr(source, "timeout", None):
        options["timeout"] = timeout
    if getattr(source, "sequential", False):
        # A write keeps its place among the other steps.
        options |= {"effect": "write", "concurrency": 1}
    call = (_AsyncCall if signatures.is_async(source.function) else _Call)(source, source.function, start)
    return _tool(source, call, schema.json_schema, options)


def _tool(source: Any, call: _Call, arguments: Schema, options: ToolOptions) -> AnyTool:
    function = signatures.innermost(call)
    returns = getattr(function, "__annotations__", {}).get("return")
    for used in (returns, *_globals_used(function)):
        if reason := _needs_its_agent(used):
            raise _refusal(source, reason)
    is_wrapped = re.search(r"\b(ToolReturn|ToolMessage)\b", str(returns))
    spec = ToolSpec(
        name=source.name,
        description=source.description or "",
        input_schema=usable(arguments) | {"type": "object"},
        output_schema={} if is_wrapped else signatures.result_schema(function),
    )
    return Tool.from_spec(spec, call).with_options(**options)


def _hinted(given: Mapping[str, Any]) -> ToolOptions:
    """The options for MCP's hints, which are spelt `readOnlyHint`, `read_only_hint` or `read_only`."""
    hints = {str(key).replace("_", "").lower().removesuffix("hint"): value for key, value in given.items()}
    options: ToolOptions = {"untrusted": hints.get("openworld") is True}
    if hints.get("readonly") is True:
        options["effect"] = "read"
    elif hints.get("idempotent") is True:
        options |= {"effect": "write", "idempotent": True}
    return options


def _langchain_function(source: Any) -> tuple[Any, bool]:
    """What the tool runs, and whether that is async. The sync one is preferred, as it needs no asyncio."""
    if hasattr(source, "func") and hasattr(source, "coroutine"):
        if not (source.func or source.coroutine):
            raise _refusal(source, "it has no function")
        return source.func or source.coroutine, source.func is None
    # A subclass must define `_run`, so one that is only async makes it raise.
    is_stub = "NotImplementedError" in signatures.innermost(source._run).__code__.co_names
    is_async = is_stub and source._arun.__qualname__ != "BaseTool._arun"
    return source._arun if is_async else source._run, is_async


def _langchain_arguments(source: Any) -> Schema:
    schema = source.tool_call_schema
    if isinstance(schema, dict):
        return schema
    if source.args_schema is None and hasattr(source, "func"):
        # LangChain's oldest kind of tool takes one text.
        return {"properties": source.args, "required": list(source.args), "additionalProperties": False}
    described: Schema = (getattr(schema, "model_json_schema", None) or schema.schema)()
    return {"additionalProperties": False} | described


def _injected(function: Any, model: type | None) -> Iterator[str]:
    """The function is read too, since a schema that was given by hand may leave out what it injects."""
    written = signatures.innermost(function)
    for owner in (written, *(model.__mro__ if model else ())):
        for name, annotation in inspect.get_annotations(owner).items():
            try:
                hint = resolve(annotation, owner, {})
            except (UndefinedName, HintError):
                if re.search(r"\b(Injected[A-Z]|ToolRuntime\b)", str(annotation)):
                    yield name
            else:
                if _is_injected(hint):
                    yield name


def _is_injected(hint: Any) -> bool:
    cls = get_origin(hint) or hint
    bases = (cls if isinstance(cls, type) else type(cls)).__mro__
    return any(base.__name__ in _INJECTED for base in bases) or any(map(_is_injected, get_args(hint)))


def _globals_used(function: Any) -> Iterator[object]:
    codes = [function.__code__] if hasattr(function, "__code__") else []
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        yield from map(function.__globals__.get, code.co_names)


def _needs_its_agent(value: Any) -> str | None:
    value = get_origin(value) or value
    named = value.__mro__ if isinstance(value, type) else [value] if inspect.isfunction(value) else []
    keys = ((str(each.__module__).partition(".")[0], each.__name__) for each in named)
    return next(filter(None, map(_NEEDS_ITS_AGENT.get, keys)), None)


def _validated(validate: Callable[[Any], Any], arguments: Json) -> Any:
    try:
        return validate(arguments)
    except ValueError as error:
        if not hasattr(error, "errors"):
            raise
        first = error.errors()[0]
        subject = (
            f"The argument `{spell_path(list(first['loc']))}` is" if first["loc"] else "The arguments are"
        )
        raise ToolError(f"{subject} not valid: {first['msg'].rstrip('.')}.", retry=False) from None


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = _needs_its_agent(type(error))
        # Outside a graph, `interrupt` fails as it looks for the graph's state.
        if isinstance(error, KeyError) and error.args == ("__pregel_scratchpad",):
            reason = _NEEDS_ITS_AGENT["langgraph", "interrupt"]
        if reason is None:
            raise
        raise NeedsItsAgent(f"The tool cannot go on here: {reason}.") from error


async def _awaited(pending: Any) -> Any:
    with _explained():
        return _result(await pending)


def _result(returned: Any) -> Any:
    if reason := _needs_its_agent(type(returned)):
        raise NeedsItsAgent(f"The tool cannot go on here: {reason}.")
    if type(returned).__name__ == "ToolReturn":
        return returned.return_value
    if type(returned).__name__ == "ToolMessage":
        if returned.status == "error":
            raise RuntimeError(returned.content)
        return returned.content
    return returned


def _refusal(source: Any, reason: str) -> UsageError:
    return UsageError(f"The tool `{source.name}` cannot run here: {reason}.")
