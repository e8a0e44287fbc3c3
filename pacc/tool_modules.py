"""Tools that are Python: those of a file, a module or a standard pack."""

import importlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import attrs

from pacc.tool_files import import_failure, import_file
from pacc.tool_sources import PACKS, PACKS_WITH_SETTINGS
from pacc_runtime import Tool
from pacc_runtime.errors import UsageError
from pacc_runtime.suggest import suggestion
from pacc_runtime.tools.signatures import innermost

AnyTool: TypeAlias = Tool[..., Any]


@attrs.frozen
class Loaded:
    tools: list[AnyTool]
    source: str | None = None
    files: tuple[Path, ...] = ()


def load_pack(name: str, settings: Mapping[str, Any]) -> Loaded:
    module = importlib.import_module(f"pacc_tools.{name}")
    if name not in PACKS_WITH_SETTINGS:
        return Loaded(_tools_in(module, name), name)
    try:
        return Loaded(module.tools(settings), name)
    except ValueError as error:
        raise UsageError(f"Cannot load the `{name}` pack. {error}") from None


def load_named_module(name: str) -> Loaded:
    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if not (isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}.")):
            raise import_failure(name, error) from error
        # The `pacc` command, unlike `python -m`, does not search the current folder.
        stem = Path(*name.split("."))
        for file in (stem.with_suffix(".py"), stem / "__init__.py"):
            if os.path.isfile(file):
                return load_file(file)
        hint = suggestion(name, PACKS, "standard packs")
        raise UsageError(f"There is no standard pack, module or file named `{name}`.{hint}") from None
    return load_module(module, name)


def load_file(path: Path) -> Loaded:
    module, files = import_file(path)
    tools = _tools_in(module, str(path))
    return Loaded(tools, str(files[0]), files + files_of(tools))


def load_module(module: ModuleType, source: str | None) -> Loaded:
    tools = _tools_in(module, module.__name__)
    return Loaded(tools, source, _file_of(module) + files_of(tools))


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


def files_of(tools: list[AnyTool]) -> tuple[Path, ...]:
    homes = dict.fromkeys(getattr(innermost(each.function), "__module__", "") for each in tools)
    return tuple(file for home in homes for file in _file_of(sys.modules.get(home)))


def _file_of(module: ModuleType | None) -> tuple[Path, ...]:
    file = getattr(module, "__file__", None)
    return (Path(os.path.abspath(file)),) if file else ()


def origin_of(found: AnyTool) -> str:
    source = innermost(found.function)
    home = getattr(source, "__module__", None) or ""
    if home.startswith("pacc_tools."):
        return f"the pack `{home.split('.')[1]}`"
    code = getattr(source, "__code__", None)
    return f"`{code.co_filename}`, line {code.co_firstlineno}" if code else f"`{home}`"
