"""Gathers tools from their sources: objects, standard packs, Python files and modules."""

import importlib
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import attrs

from pacc.tool_files import import_failure, import_file
from pacc_runtime import Tool, tool
from pacc_runtime.errors import UsageError
from pacc_runtime.suggest import suggestion
from pacc_runtime.tools.signatures import innermost, needs_instance
from pacc_runtime.tools.spec import ToolSpec

DEFAULT_PACKS = ("files", "text", "math")
# Each is a module of `pacc_tools`, imported when it is asked for.
PACKS = DEFAULT_PACKS

AnyTool: TypeAlias = Tool[..., Any]
ToolSource: TypeAlias = AnyTool | Callable[..., Any] | str | Path | ModuleType


@attrs.frozen(kw_only=True)
class Catalogue:
    tools: dict[str, AnyTool]
    specs: dict[str, ToolSpec]
    # The Python files that the tools came from, which a plan must not reach.
    files: tuple[Path, ...]
    # The sources that have a name, from which a resumed run loads its tools again. Files are absolute.
    sources: tuple[str, ...]


@attrs.frozen
class _Loaded:
    tools: list[AnyTool]
    source: str | None = None
    files: tuple[Path, ...] = ()


def load_tools(sources: Iterable[ToolSource]) -> Catalogue:
    """Raises `UsageError` for a source that cannot be loaded, and for two tools with one name."""
    if isinstance(sources, str) or not isinstance(sources, Iterable):
        sources = [sources]
    loaded = [_load(source) for source in sources]
    tools: dict[str, AnyTool] = {}
    for each in loaded:
        for found in each.tools:
            _add(tools, found)
    files = [file for each in loaded for file in each.files]
    return Catalogue(
        tools=tools,
        specs={name: found.spec for name, found in tools.items()},
        files=tuple(dict.fromkeys(files)),
        sources=tuple(dict.fromkeys(each.source for each in loaded if each.source)),
    )


def _load(source: object) -> _Loaded:
    if isinstance(source, str):
        return _load_named(source)
    if isinstance(source, os.PathLike):
        return _load_file(Path(source))
    if isinstance(source, ModuleType):
        return _load_module(source, None)
    if isinstance(source, Tool):
        return _Loaded([source], files=_files_of([source]))
    if callable(source) and not isinstance(source, type):
        return _load(tool(source))
    raise UsageError(
        "Tools come from a function, a module, a Python file or a standard pack's name, "
        f"and not from a value of the type `{type(source).__name__}`."
    )


def _load_named(name: str) -> _Loaded:
    if name in PACKS:
        return _Loaded(_tools_in(importlib.import_module(f"pacc_tools.{name}"), name), name)
    is_module_name = all(part.isidentifier() for part in name.split("."))
    if name.endswith(".py") or not is_module_name or ("." in name and os.path.isfile(name)):
        return _load_file(Path(name))
    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if not (isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}.")):
            raise import_failure(name, error) from error
        # The `pacc` command, unlike `python -m`, does not search the current folder.
        stem = Path(*name.split("."))
        for file in (stem.with_suffix(".py"), stem / "__init__.py"):
            if os.path.isfile(file):
                return _load_file(file)
        hint = suggestion(name, PACKS, "standard packs")
        raise UsageError(f"There is no standard pack, module or file named `{name}`.{hint}") from None
    return _load_module(module, name)


def _load_file(path: Path) -> _Loaded:
    module, files = import_file(path)
    tools = _tools_in(module, str(path))
    return _Loaded(tools, str(files[0]), files + _files_of(tools))


def _load_module(module: ModuleType, source: str | None) -> _Loaded:
    tools = _tools_in(module, module.__name__)
    return _Loaded(tools, source, _file_of(module) + _files_of(tools))


def _tools_in(module: ModuleType, label: str) -> list[AnyTool]:
    """The tools that a module names, alone or in a list. `__all__` narrows them."""
    exported = getattr(module, "__all__", None)
    names = list(vars(module)) if exported is None else exported
    values: list[Any] = [getattr(module, name, None) for name in names]
    members = [item for value in values for item in (value if type(value) in (list, tuple) else [value])]
    tools = [member for member in members if issubclass(type(member), Tool)]
    if not tools:
        advice = "Mark its functions with `@tool`." if exported is None else "Its `__all__` names none."
        raise UsageError(f"There are no tools in `{label}`. {advice}")
    return tools


def _files_of(tools: list[AnyTool]) -> tuple[Path, ...]:
    homes = dict.fromkeys(getattr(innermost(each.function), "__module__", "") for each in tools)
    return tuple(file for home in homes for file in _file_of(sys.modules.get(home)))


def _file_of(module: ModuleType | None) -> tuple[Path, ...]:
    file = getattr(module, "__file__", None)
    return (Path(os.path.abspath(file)),) if file else ()


def _add(tools: dict[str, AnyTool], new: AnyTool) -> None:
    name = new.spec.name
    if needs_instance(new.function):
        raise UsageError(f"The tool `{name}` is a method: take it from an instance, not from its class.")
    old = tools.setdefault(name, new)
    if old is not new and not (
        old.function == new.function and old.spec == new.spec and old.checks == new.checks
    ):
        raise UsageError(
            f"Two different tools are named `{name}`: one from {_origin(old)}, and one from {_origin(new)}. "
            "Give one of them another `name`."
        )


def _origin(found: AnyTool) -> str:
    source = innermost(found.function)
    home = getattr(source, "__module__", None) or ""
    if home.startswith("pacc_tools."):
        return f"the pack `{home.split('.')[1]}`"
    code = getattr(source, "__code__", None)
    return f"`{code.co_filename}`, line {code.co_firstlineno}" if code else f"`{home}`"
