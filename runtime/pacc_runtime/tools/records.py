"""Evaluates annotations, and reads the fields of TypedDicts, dataclasses, attrs classes and named tuples."""

import dataclasses
import sys
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeAlias, get_args, get_origin

import attrs

from pacc_runtime.tools.spec import ToolContext
from pacc_runtime.values import Schema

# The local names around a tool's definition, which postponed annotations may mention.
Namespace: TypeAlias = Mapping[str, Any]
NO_DEFAULT: Any = object()
# Linters move these imports under `if TYPE_CHECKING`.
_USUAL = {cls.__name__: cls for cls in (Iterable, Mapping, Sequence, Path, ToolContext)}


class HintError(Exception):
    """A hint has no JSON form. Its text is the end of a sentence."""


class UndefinedName(Exception):
    """A postponed annotation mentions a name that is not defined, or not yet."""


class HintScope:
    """What the hints of one schema share: the names that they may mention, and the schema's `$defs`."""

    def __init__(self, namespace: Namespace, *, output: bool) -> None:
        self.namespace = namespace
        self.output = output
        self.definitions: dict[str, Schema] = {}
        # Whether converting a value runs a constructor or a validator.
        self.validates = False

    def reserve(self, name: str) -> str:
        """A free name in `$defs`."""
        while name in self.definitions:
            name += "_"
        self.definitions[name] = {}
        return name


class Field(NamedTuple):
    name: str
    hint: Any
    required: bool
    default: Any = NO_DEFAULT
    description: str = ""


def resolve(annotation: Any, owner: Any, namespace: Namespace) -> Any:
    """Evaluate an annotation of a function, a class or an alias, and the forward references inside it."""
    if type(annotation) is type:
        return annotation
    module = sys.modules.get(getattr(owner, "__module__", ""))
    scope = getattr(owner, "__globals__", None) or getattr(module, "__dict__", {})
    # Local names outrank the module's only for what was itself defined among them.
    local = dict(namespace) if "." in getattr(owner, "__qualname__", "") else {}
    local = {name: value for name, value in {**_USUAL, **namespace}.items() if name not in scope} | local
    local |= {each.__name__: each for each in getattr(owner, "__type_params__", ())}
    if isinstance(owner, type):
        local |= {name: value for name, value in vars(owner).items() if isinstance(value, type)}
        local[owner.__name__] = owner
    holder = type("Holder", (), {"__annotations__": {"hint": annotation}})
    try:
        return typing.get_type_hints(holder, scope, local, include_extras=True)["hint"]
    except NameError as error:
        raise UndefinedName(error.name) from None
    except Exception as error:
        raise HintError(f"the annotation `{annotation}` cannot be evaluated ({error})") from None


def is_record(cls: type) -> bool:
    if hasattr(cls, "__pydantic_validator__") or hasattr(cls, "__get_pydantic_core_schema__"):
        return False
    return _is_typed_dict(cls) or _is_named_tuple(cls) or dataclasses.is_dataclass(cls) or attrs.has(cls)


def read_record(cls: type, namespace: Namespace, *, output: bool) -> list[Field]:
    """The fields that an instance is written with if `output`, and otherwise those that it is built from."""
    hints = _Hints(cls, namespace)
    if _is_typed_dict(cls):
        return list(_typed_dict_fields(cls, hints))
    if _is_named_tuple(cls):
        names, optional = cls._fields, cls._field_defaults  # type: ignore[attr-defined]
        return [Field(name, hints[name], output or name not in optional) for name in names]
    if attrs.has(cls):
        return list(_attrs_fields(cls, hints, output))
    return list(_dataclass_fields(cls, hints, output))


class _Hints:
    """Evaluates only the annotations that are asked for, each where it was written."""

    def __init__(self, cls: type, namespace: Namespace) -> None:
        self._namespace = namespace
        self.written = {
            name: (annotation, base)
            for base in reversed(cls.__mro__)
            for name, annotation in getattr(base, "__annotations__", {}).items()
        }

    def __getitem__(self, name: str) -> Any:
        return resolve(*self.written[name], self._namespace) if name in self.written else Any


def _is_typed_dict(cls: type) -> bool:
    # `typing.is_typeddict` does not know the TypedDict of `typing_extensions`.
    return issubclass(cls, dict) and hasattr(cls, "__required_keys__")


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def _typed_dict_fields(cls: Any, hints: _Hints) -> Iterator[Field]:
    for name in hints.written:
        # Under postponed annotations `__required_keys__` is blind to `NotRequired`.
        hint, qualifiers = _unqualified(hints[name])
        required = "Required" in qualifiers or (
            name in cls.__required_keys__ and "NotRequired" not in qualifiers
        )
        yield Field(name, hint, required)


def _unqualified(hint: Any) -> tuple[Any, set[str]]:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        inner, qualifiers = _unqualified(arguments[0])
        return Annotated[inner, *arguments[1:]], qualifiers
    if (name := getattr(origin, "_name", None)) in ("Required", "NotRequired", "ReadOnly"):
        inner, qualifiers = _unqualified(arguments[0])
        return inner, qualifiers | {name}
    return hint, set()


def _attrs_fields(cls: type[attrs.AttrsInstance], hints: _Hints, output: bool) -> Iterator[Field]:
    for field in attrs.fields(cls):
        if output or field.init:
            hint = hints[field.name] if field.name in hints.written else field.type or Any
            default = NO_DEFAULT if type(field.default) is attrs.Factory else field.default
            yield Field(field.alias, hint, output or field.default is attrs.NOTHING, default)


def _dataclass_fields(cls: Any, hints: _Hints, output: bool) -> Iterator[Field]:
    stored = {field.name for field in dataclasses.fields(cls)}
    for name, field in cls.__dataclass_fields__.items():
        if name in stored and (output or field.init):
            hint = hints[name]
        elif not output and "InitVar" in str(field.type):
            hint = getattr(hints[name], "type", Any)
        else:
            continue
        required = field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
        yield Field(name, hint, output or required, field.default)
