"""A function's signature and docstring, read as a tool's spec, and how to call it with JSON arguments."""

import functools
import inspect
import re
import sys
import types
from collections.abc import Callable
from inspect import Parameter
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import attrs

from pacc_runtime.errors import ToolError, UsageError
from pacc_runtime.tools.converters import ConversionError, Converter, Shape, spell_path
from pacc_runtime.tools.hints import HintReader
from pacc_runtime.tools.records import NO_DEFAULT, Field, HintError, Namespace, UndefinedName, resolve
from pacc_runtime.tools.spec import ToolContext, ToolSpec
from pacc_runtime.values import Json, Schema, well_formed

_TITLES = "(?:Args|Arguments|Parameters|Params|Raises)"
_INDENTED_LINES = r"(?:\n+[ \t].*)"
_GOOGLE = rf"^{_TITLES}:[ \t]*{_INDENTED_LINES}+"
_NUMPY = rf"^{_TITLES}\n-{{3,}}(?:\n(?!.*\n-{{3,}}).*)*"
_SPHINX = rf"^:(?:param|parameter|arg|type|rtype|raises?)\b.*{_INDENTED_LINES}*"
_SECTION = re.compile(rf"(?:{_GOOGLE}|{_NUMPY}|{_SPHINX})\n*", re.MULTILINE)


@attrs.frozen(kw_only=True)
class Signature:
    # Before any option of `@tool` is applied.
    spec: ToolSpec
    convert: Converter
    context: str | None
    positional: tuple[Parameter, ...]
    # For parameters whose default is a pydantic `Field`, which the function must never receive.
    defaults: dict[str, Callable[[], Any]]
    # What `functools.partial` has set, and the context: `**kwargs` must not let a plan reach them.
    hidden: frozenset[str]

    def call(self, function: Callable[..., Any], arguments: Json, context: ToolContext | None) -> object:
        try:
            keywords = self.convert(arguments)
        except ConversionError as fault:
            raise ToolError(_objection(fault)) from None
        except RecursionError:
            raise ToolError("The arguments are nested too deeply.") from None
        if self.hidden and not self.hidden.isdisjoint(keywords):
            raise ToolError(f"The argument `{min(self.hidden.intersection(keywords))}` is not expected.")
        if self.context:
            keywords[self.context] = context
        if self.defaults:
            keywords |= {name: make() for name, make in self.defaults.items() if name not in keywords}
        if self.positional:
            return function(*[keywords.pop(each.name, each.default) for each in self.positional], **keywords)
        return function(**keywords)

    def validate(self, arguments: Json) -> Json:
        """The verdict of the parameters' types, with the `argument` that they refuse. The function is not called."""
        try:
            self.convert(arguments)
        except ConversionError as fault:
            return {
                "ok": False,
                "error": well_formed(_objection(fault)),
                "argument": next(iter(fault.path), None),
            }
        return {"ok": True, "error": ""}


def _objection(fault: ConversionError) -> str:
    stop = "" if fault.problem.endswith((".", "?")) else "."
    return f"The argument `{spell_path(fault.path)}` {fault.problem}{stop}"


def innermost(function: Any) -> Any:
    """The function that was written, under any decorators, partials, bindings and `__call__`."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return innermost(function.func)
    if inspect.ismethod(function):
        return innermost(function.__func__)
    if inspect.isroutine(function) or inspect.isclass(function):
        return function
    return innermost(type(function).__call__)


def is_async(function: Any) -> bool:
    """Whether the outermost callable is `async def`."""
    while isinstance(function, functools.partial | staticmethod | classmethod):
        function = function.func if isinstance(function, functools.partial) else function.__func__
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def needs_instance(function: Any) -> bool:
    """Whether this is a method as it stands in its class, before it is bound."""
    if isinstance(function, classmethod):
        return True
    if not inspect.isfunction(function) or function.__qualname__.rpartition(".")[0][-1:] in ("", ">"):
        return False
    return next(iter(inspect.signature(function).parameters), None) in ("self", "cls")


def own_name(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def read_signature(function: Any, namespace: Namespace, *, lenient: bool, final: bool) -> Signature:
    """Raises `UndefinedName` for a hint that may be defined later, unless this try is `final`.

    If `lenient`, the user gave a schema, so a hint that cannot be read counts as `Any`.
    """
    return _Reader(function, namespace, lenient, final).read()


def result_schema(function: Any) -> Schema:
    """The schema of the function's return hint, whatever its parameters are."""
    annotation = getattr(innermost(function), "__annotations__", {}).get("return", Parameter.empty)
    return _Reader(function, {}, lenient=True, final=True).result(annotation)


class _Reader:
    def __init__(self, function: Any, namespace: Namespace, lenient: bool, final: bool) -> None:
        self.function, self.lenient, self.final = function, lenient, final
        self.name = own_name(function)
        self.source = innermost(function)
        self.namespace = namespace
        self.defaults: dict[str, Callable[[], Any]] = {}

    def read(self) -> Signature:
        parameters, returns = self._parameters()
        docs = _read_docstring(self._docstring())
        hidden = set(self.function.keywords) if isinstance(self.function, functools.partial) else set()
        fields, other, context = [], None, None
        for parameter in parameters:
            if parameter.name in hidden:
                continue
            hint = self._hint(parameter)
            if _is_context(hint):
                if context:
                    raise self._refusal("takes two `ToolContext` parameters")
                context = parameter.name
                hidden.add(context)
            elif parameter.kind is Parameter.VAR_KEYWORD:
                other = hint
            else:
                fields.append(self._field(parameter, hint, docs.parameters.get(parameter.name, "")))
        reader = HintReader(self.namespace, output=False)
        schema, convert = self._arguments(reader, fields, other)
        spec = ToolSpec(
            name=self.name,
            description=docs.description,
            input_schema=schema,
            output_schema=self.result(returns),
            validates=reader.validates,
        )
        positional = tuple(each for each in parameters if each.kind is Parameter.POSITIONAL_ONLY)
        return Signature(
            spec=spec,
            convert=convert,
            context=context,
            positional=positional,
            defaults=self.defaults,
            hidden=frozenset(hidden),
        )

    def _parameters(self) -> tuple[list[Parameter], Any]:
        if inspect.isgeneratorfunction(self.source) or inspect.isasyncgenfunction(self.source):
            raise self._refusal("is a generator, and a tool has one result: return a list")
        function = self.function.__func__ if isinstance(self.function, classmethod) else self.function
        try:
            signature = inspect.signature(function)
        except (TypeError, ValueError):
            raise self._refusal("has no signature to read: wrap it in a function") from None
        parameters = list(signature.parameters.values())[needs_instance(self.function) :]
        for parameter in parameters:
            if parameter.kind is Parameter.VAR_POSITIONAL:
                raise self._refusal(f"takes `*{parameter.name}`, and a plan names each argument: take a list")
        return parameters, signature.return_annotation

    def _docstring(self) -> str:
        if inspect.isroutine(self.function):
            return inspect.getdoc(self.function) or ""
        if isinstance(self.function, functools.partial) or not self.function.__doc__:
            return inspect.cleandoc(self.source.__doc__ or "")
        return inspect.cleandoc(self.function.__doc__)

    def _hint(self, parameter: Parameter) -> Any:
        if parameter.annotation is Parameter.empty:
            return Any
        try:
            return resolve(parameter.annotation, self.source, self.namespace)
        except (UndefinedName, HintError) as error:
            self._tolerate(error)
            return Any

    def _field(self, parameter: Parameter, hint: Any, description: str) -> Field:
        default = NO_DEFAULT if parameter.default is Parameter.empty else parameter.default
        if (pydantic := sys.modules.get("pydantic.fields")) and isinstance(default, pydantic.FieldInfo):
            if not default.is_required():
                self.defaults[parameter.name] = functools.partial(
                    default.get_default, call_default_factory=True
                )
            return Field(
                parameter.name, Annotated[hint, default], default.is_required(), NO_DEFAULT, description
            )
        if default is None:
            hint = _optional(hint)
        return Field(parameter.name, hint, default is NO_DEFAULT, default, description)

    def _arguments(self, reader: HintReader, fields: list[Field], other: Any) -> Shape:
        if self.lenient:
            fields = [
                field if self._is_readable(field.hint) else field._replace(hint=Any) for field in fields
            ]
            other = other if other is None or self._is_readable(other) else Any
        try:
            schema, convert = reader.object_of(fields, None if other is None else reader.read(other))
        except (UndefinedName, HintError) as error:
            raise self._unreadable(error) from None
        return Shape(reader.document(schema), convert)

    def _is_readable(self, hint: Any) -> bool:
        try:
            HintReader(self.namespace, output=False).read(hint)
        except (UndefinedName, HintError) as error:
            self._tolerate(error)
            return False
        return True

    def result(self, annotation: Any) -> Schema:
        """A hint that cannot be read leaves the result untyped, as `to_result` checks the value itself."""
        if annotation is Parameter.empty or inspect.isclass(self.source):
            return {}
        reader = HintReader(self.namespace, output=True)
        try:
            return reader.document(reader.read(resolve(annotation, self.source, self.namespace)).schema)
        except UndefinedName:
            if not self.final:
                raise
        except HintError:
            pass
        return {}

    def _tolerate(self, error: UndefinedName | HintError) -> None:
        if not self.lenient or (isinstance(error, UndefinedName) and not self.final):
            raise self._unreadable(error) from None

    def _unreadable(self, error: UndefinedName | HintError) -> Exception:
        if isinstance(error, HintError):
            return self._refusal(f"has a parameter that a plan cannot fill: {error}")
        if not self.final:
            return error
        return self._refusal(
            f"has a hint that names `{error}`, which is not defined at run time: "
            "define or import it at the top of the module"
        )

    def _refusal(self, problem: str) -> UsageError:
        return UsageError(f"The tool `{self.name}` {problem}.")


def _is_context(hint: Any) -> bool:
    if get_origin(hint) in (Union, types.UnionType, Annotated):
        return any(map(_is_context, get_args(hint)))
    return hint is ToolContext


def _optional(hint: Any) -> Any:
    """`limit: int = None` means `int | None`."""
    if get_origin(hint) is Annotated:
        inner, *metadata = get_args(hint)
        if _optional(inner) == inner:
            return hint
        if all(isinstance(each, str) for each in metadata):
            return Annotated[_optional(inner), *metadata]
    return Union[hint, None]  # noqa: UP007 (`|` is not defined on every hint)


class _Docstring(NamedTuple):
    description: str
    parameters: dict[str, str]


def _read_docstring(text: str) -> _Docstring:
    """Reads a dedented docstring in Google's, NumPy's or Sphinx's style.

    The description is the text as written, less its sections on parameters and exceptions. The parser's own
    description would drop whatever it does not recognise, and that may be an instruction to the model.
    """
    sections = _SECTION.findall(text)
    parameters = _read_parameters("".join(sections)) if sections else {}
    return _Docstring((_SECTION.sub("", text) if parameters else text).strip(), parameters)


def _read_parameters(sections: str) -> dict[str, str]:
    import docstring_parser

    try:
        # The parser dedents again, and would flatten a section that starts on the first line.
        parsed = docstring_parser.parse("\n" + sections)
    except docstring_parser.ParseError:
        return {}
    return {
        name.strip(): " ".join(parameter.description.split())
        for parameter in parsed.params
        for name in parameter.arg_name.split(",")
        if parameter.description
    }
