"""Recognises the tools of other frameworks, and has `pacc.tool`, which takes them as well as functions.

- No framework is imported. An object is known by its attributes, or by where its class comes from.
- Recognising runs none of the object's code, since every value of a tools file is looked at.
- What a tool declares for its safety is kept, or the tool is refused. So a tool that pacc cannot read must still
  be recognised: many are callable, and would otherwise run as plain functions, with no approval.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any, Literal, ParamSpec, Protocol, TypeGuard, TypeVar, Unpack, overload

import pacc_runtime
from pacc_runtime import Tool
from pacc_runtime.errors import UsageError
from pacc_runtime.tools.options import ToolOptions

P = ParamSpec("P")
R = TypeVar("R")
Kind = Literal["conductor", "langchain", "pydantic-ai", "collection", "unsupported"]

# `agents` alone is as likely to be a user's own package as OpenAI's.
_FRAMEWORKS = (
    "agent_framework.", "agents.tool.", "agno.", "anthropic.", "autogen.", "autogen_core.", "claude_agent_sdk.",
    "crewai.", "dspy.", "fastmcp.", "google.adk.", "haystack.", "langchain_core.", "llama_index.", "mcp.",
    "pydantic_ai.", "smolagents.", "strands.",
)  # fmt: skip
_SAFEGUARDS = (
    "approval_required", "needs_approval", "require_approval", "requires_approval", "require_confirmation",
    "requires_confirmation", "tool_input_guardrails", "tool_output_guardrails",
)  # fmt: skip
_AGENTS_APPROVALS = ("HumanInTheLoopMiddleware", "ApprovalRequiredToolset")


class ForeignTool(Protocol):
    """For type checkers: all that the frameworks' tool objects have in common."""

    @property
    def name(self) -> str: ...


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(function: ForeignTool, /, **options: Unpack[ToolOptions]) -> Tool[..., Any]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
@functools.wraps(pacc_runtime.tool, assigned=("__doc__",))
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    def decorate(given: Any) -> Tool[..., Any]:
        return _adopt(given, options) if is_foreign(given) else pacc_runtime.tool(given, **options)

    return decorate if function is None else decorate(function)


def is_foreign(value: object) -> TypeGuard[ForeignTool]:
    """Whether this is another framework's tool, a collection of them, or a wrapper around one."""
    if issubclass(type(value), Tool | type):
        return False
    return any(map(_kind, _layers(value)))


def approval_elsewhere(value: Any) -> str | None:
    """The name of this class, or of this object's, if a framework's agent keeps approvals in it, and not in tools."""
    cls = value if issubclass(type(value), type) else type(value)
    if name := next((each.__name__ for each in cls.__mro__ if each.__name__ in _AGENTS_APPROVALS), None):
        return name
    if _kind(value) != "collection":
        return None
    inside = [getattr(value, "wrapped", None), *getattr(value, "toolsets", ())]
    return next(filter(None, map(approval_elsewhere, inside)), None)


def _adopt(source: Any, options: ToolOptions) -> Tool[..., Any]:
    kind = _kind(source)
    if kind == "conductor":
        from pacc.toolsources import conductor

        definition = conductor.tool_def_of(source)
        _refuse_inner_tool(source, definition.func, but=definition)
        if "guardrails" in options and isinstance(added := options["guardrails"], list | tuple):
            own = conductor.conductor_guardrails(definition.guardrails)
            options = options | {"guardrails": [*own, *added]}
        made = conductor.conductor_tool(source)
    elif kind in ("langchain", "pydantic-ai"):
        from pacc.toolsources import frameworks

        made = (frameworks.langchain_tool if kind == "langchain" else frameworks.pydantic_ai_tool)(source)
        _refuse_inner_tool(source, vars(made.function)["__wrapped__"])
    else:
        raise _unreadable(source, kind)
    return made.with_options(**options) if options else made


def _unreadable(source: object, kind: Kind | None) -> UsageError:
    cls = f"{type(source).__module__}.{type(source).__qualname__}"
    if kind is None:
        return _wrapping(next(filter(_kind, _layers(source))), "It is inside a wrapper, such as a `partial`")
    if kind == "collection":
        return UsageError(
            f"A `{cls}` is a collection of tools, and may have rules of its own, which pacc cannot keep. "
            "Give its tools one by one, and declare any approval with `pacc.tool(the_tool, approval=True)`."
        )
    safeguard = _safeguard(source)
    return UsageError(
        f"The tool `{_name(source)}` is a `{cls}`, which pacc cannot run"
        f"{f', so its `{safeguard}` cannot be honoured' if safeguard else ''}. "
        "Mark its function with `@pacc.tool`, and declare any approval or guardrails there."
    )


def _refuse_inner_tool(source: object, function: object, but: object = None) -> None:
    for layer in _layers(function):
        is_same = but is not None and _held(layer, "_tool_def") is but
        if isinstance(layer, Tool) or (_kind(layer) and not is_same):
            raise _wrapping(source, "It is the tool of two frameworks at once")


def _wrapping(source: object, problem: str) -> UsageError:
    return UsageError(
        f"The tool `{_name(source)}` cannot be used. {problem}, which would hide an approval or a guardrail. "
        "Give the inner tool itself."
    )


def _kind(value: object) -> Kind | None:
    if issubclass(type(value), type) or (type(value).__module__ == "builtins" and not callable(value)):
        return None
    if _held(value, "_tool_def") is not None or _has(value, "tool_type", "approval_required"):
        return "conductor"
    if _has(value, "tool_call_schema", "invoke"):
        return "langchain"
    if _has(value, "function_schema", "function", "takes_ctx"):
        return "pydantic-ai"
    for cls in type(value).__mro__:
        if f"{cls.__module__}.".startswith(_FRAMEWORKS):
            if cls.__name__.endswith(("Toolset", "Toolkit", "ToolSpec")):
                return "collection"
            if cls.__name__.endswith(("Tool", "Function")):
                return "unsupported"
    return "unsupported" if (callable(value) or _has(value, "name")) and _safeguard(value) else None


def _safeguard(value: object) -> str | None:
    return next((name for name in _SAFEGUARDS if _held(value, name) not in (None, False, [], ())), None)


def _layers(value: Any) -> Iterator[object]:
    """The value, and what it calls in turn through partials, bindings and decorators."""
    seen = set()
    while value is not None and id(value) not in seen:
        seen.add(id(value))
        yield value
        value = value.func if issubclass(type(value), functools.partial) else _held(value, "__wrapped__")


def _name(value: Any) -> str:
    return str(getattr(value, "name", None) or getattr(value, "__name__", type(value).__name__))


def _has(value: object, *names: str) -> bool:
    return all(_held(value, name, ...) is not ... for name in names)


def _held(value: Any, name: str, default: object = None) -> Any:
    return inspect.getattr_static(value.__func__ if type(value) is MethodType else value, name, default)
