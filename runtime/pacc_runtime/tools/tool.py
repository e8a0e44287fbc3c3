"""`@tool`, and the `Tool` that it makes of a function.

A definition is checked at once, unless a hint names a class that is not defined yet: then it is checked on
first use.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, Self, TypeVar, Unpack, overload

from pacc_runtime.errors import UsageError
from pacc_runtime.tools import signatures
from pacc_runtime.tools.guardrails import Check
from pacc_runtime.tools.options import ToolOptions, apply_options, check_options
from pacc_runtime.tools.records import Namespace, UndefinedName
from pacc_runtime.tools.spec import ToolContext, ToolSpec
from pacc_runtime.tools.user_functions import Adapted, with_arguments
from pacc_runtime.values import Json, copy_value

__all__ = ["Tool", "ToolContext", "tool"]

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
Instance = TypeVar("Instance")


class _Definition(NamedTuple):
    spec: ToolSpec
    checks: dict[str, Check]
    takes_context: bool
    call: Callable[[Callable[..., Any], dict[str, Json], ToolContext | None], object]
    validate: Callable[[Json], Json] = lambda arguments: {"ok": True, "error": ""}


class Tool(Generic[P, R]):
    """A function that plans may call, and that Python still can. `@tool` makes one.

    Attributes:
        function: What was decorated.
        is_async: Whether `invoke` returns an awaitable.
        may_block: Whether `start` needs a thread.
    """

    __name__: str

    def __init__(
        self,
        function: Callable[P, R],
        options: ToolOptions,
        namespace: Namespace,
        base: ToolSpec | None = None,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self._options, self._namespace, self._base = options, namespace, base
        self._name = options.get("name") or (base.name if base else signatures.own_name(function))
        self._unbound = signatures.needs_instance(function)
        self.is_async = signatures.is_async(function)
        # A plain wrapper around `async def` may hand the coroutine on, or may block to run it.
        self._hides_async = not self.is_async and signatures.is_async(signatures.innermost(function))
        self.may_block = not self.is_async
        self.is_async |= self._hides_async
        self._reconcile: Any = options.get("reconcile")
        check_options(self._name, options)
        if self._name == "<lambda>":
            raise UsageError('A lambda needs a name to be a tool: write `tool(function, name="...")`.')
        self._ready: _Definition | None
        try:
            self._ready = self._define(final=False)
        except UndefinedName:
            self._ready = None

    @staticmethod
    def from_spec(
        spec: ToolSpec, function: Callable[[dict[str, Json], ToolContext], R]
    ) -> "Tool[[dict[str, Json], ToolContext], R]":
        """A tool with no signature to read. Its function, sync or async, takes (arguments, context)."""
        schemas: ToolOptions = {"input_schema": spec.input_schema, "output_schema": spec.output_schema}
        return Tool(function, schemas, {}, spec)

    @property
    def spec(self) -> ToolSpec:
        return self._definition().spec

    @property
    def checks(self) -> dict[str, Check]:
        """The functions of the function guardrails, by their names in the spec."""
        return self._definition().checks

    @property
    def takes_context(self) -> bool:
        return (self._ready or self._definition()).takes_context

    def invoke(self, arguments: dict[str, Json], context: ToolContext | None) -> object:
        """Call the function with its own copy of the arguments, converted to the hinted types.

        Arguments that cannot be converted raise `ToolError`. No policy applies here: no guardrail, retry or
        timeout.
        """
        if self._hides_async:
            return _call_through_wrapper(functools.partial(self.start, arguments, context))
        return self.start(arguments, context)

    def start(self, arguments: dict[str, Json], context: ToolContext | None) -> object:
        """As `invoke`, but always on this thread. It may return an awaitable."""
        return (self._ready or self._definition()).call(self.function, arguments, context)

    def validate(self, arguments: dict[str, Json]) -> Json:
        """Whether the parameters' types accept the arguments, as `ok` and `error`. The function is not called."""
        return self._definition().validate(arguments)

    @property
    def can_reconcile(self) -> bool:
        return self._reconcile is not None

    def lookup(self) -> Adapted:
        """The tool's `reconcile`, sync or async, as a function of (arguments, context)."""
        return self._adapted_reconcile(self.spec)

    def with_options(self, **options: Unpack[ToolOptions]) -> "Tool[P, R]":
        """A copy in which these options of `@tool` replace the present ones."""
        return Tool(self.function, self._options | options, self._namespace, self._base)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Tool[Concatenate[Instance, Q], R]", instance: Instance, owner: type | None = None
    ) -> "Tool[Q, R]": ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        if not self._unbound or (function := self.function.__get__(instance, owner)) is self.function:
            return self
        bound = object.__new__(type(self))
        vars(bound).update(vars(self), function=function, __wrapped__=function, _unbound=False)
        if signatures.needs_instance(self._reconcile):
            bound._reconcile = self._reconcile.__get__(instance, owner)
            bound._options = self._options | {"reconcile": bound._reconcile}
        return bound

    def __repr__(self) -> str:
        return f"<tool {self._name}>"

    def _definition(self) -> _Definition:
        if self._ready is None:
            self._ready = self._define(final=True)
        return self._ready

    def _define(self, *, final: bool) -> _Definition:
        definition = self._read(final=final)
        if self.can_reconcile:
            try:
                self._adapted_reconcile(definition.spec)
            except UsageError as error:
                raise UsageError(f"In the tool `{self._name}`: {error}") from None
        return definition

    def _adapted_reconcile(self, spec: ToolSpec) -> Adapted:
        function = self._reconcile
        if spec.effect != "write":
            raise UsageError(f"`reconcile` looks up a write, and its `effect` is `{spec.effect}`.")
        if signatures.needs_instance(function):
            if self._unbound:
                # Only its signature is read until there is an instance.
                function = function.__get__(self)
            elif inspect.ismethod(self.function):
                function = function.__get__(self.function.__self__)
            else:
                raise UsageError("`reconcile` is a method, and the tool is not: take it from an instance.")
        return with_arguments("reconcile", function, spec.input_schema, offers_context=True)

    def _read(self, *, final: bool) -> _Definition:
        if self._base is not None:
            return _Definition(*apply_options(self._base, self._options), True, _call_with_json)
        lenient = "input_schema" in self._options
        signature = signatures.read_signature(self.function, self._namespace, lenient=lenient, final=final)
        spec, checks = apply_options(signature.spec, self._options)
        return _Definition(spec, checks, signature.context is not None, signature.call, signature.validate)


def _call_with_json(function: Callable[..., Any], arguments: Json, context: ToolContext | None) -> object:
    return function(copy_value(arguments), context)


async def _call_through_wrapper(call: Callable[[], object]) -> object:
    from pacc_runtime.threads import run_in_thread

    returned = await run_in_thread(call)
    return await returned if inspect.isawaitable(returned) else returned


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a function, sync or async, a tool. Its schemas come from its type hints and its docstring.

    `pacc.tool` also takes a tool of LangChain, pydantic-ai or Conductor, and gives it these options.

    Args:
        name: What plans call it: any text. By default, the function's name.
        description: What models read. By default, the docstring.
        input_schema: A JSON Schema of the arguments, instead of the hints'.
        output_schema: A JSON Schema of the result, instead of the hint's.
        effect: "pure", "read" or "write". A tool that declares none is treated as a write.
        idempotent: This write is safe to repeat.
        key: The arguments that identify a write, across versions of a plan and for `once`.
        once: One write for a `key` among all runs of a scope: for good, or for a duration such as "24h".
        approval: Each call waits for a person; or a function of the arguments says which calls do.
        editable: The arguments that a person may change while approving a call.
        reconcile: Looks up a call whose outcome is unknown, and returns `Done(result)` or `NotDone()`.
        retries: Extra attempts after an error.
        timeout: Seconds for each attempt.
        concurrency: The most calls at once.
        rate: The most calls in a span of time, such as "5/s", across the runs of a process.
        guardrails: Checks on the arguments or the result, in order.
        untrusted: Strangers can write the result, or its fields of these names, at any depth.
        guarded: The arguments that must not be derived from an untrusted result.
    """

    def decorate(function: Any) -> Tool[..., Any]:
        if isinstance(function, Tool):
            return function.with_options(**options)
        if not callable(function) and not isinstance(function, classmethod):
            raise UsageError(
                f"`@tool` decorates a function, and not a value of the type `{type(function).__name__}`. "
                'Options are keywords, as in `@tool(name="...")`.'
            )
        return Tool(function, options, _local_names(function, sys._getframe()))

    return decorate if function is None else decorate(function)


def _local_names(function: Any, frame: FrameType | None) -> Namespace:
    """The names in the functions and classes around a definition, for as long as those are still running."""
    source = signatures.innermost(function)
    qualified = getattr(source, "__qualname__", "")
    names: dict[str, Any] = {}
    while frame is not None and "." in qualified:
        if frame.f_globals is getattr(source, "__globals__", None) and qualified.startswith(
            frame.f_code.co_qualname + "."
        ):
            names = dict(frame.f_locals) | names
        frame = frame.f_back
    return names
