"""Tools that are Python: those of a file, a module or a standard pack.

A file runs once for as long as its text stays the same, whether it is named as a source or imported by
another. Its folder is importable, but never hides the standard library: `calendar.py` and `email.py` are
natural names for tools.
"""

import importlib
import importlib.machinery
import importlib.util
import logging
import os
import re
import sys
import traceback
import zlib
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import attrs

import pacc_runtime
from pacc.config.sources import PACKS, PACKS_WITH_SETTINGS
from pacc.toolsources.catalogue import AnyTool
from pacc.toolsources.foreign import approval_elsewhere, is_foreign, tool
from pacc_runtime import Tool
from pacc_runtime.errors import UsageError
from pacc_runtime.suggest import suggestion
from pacc_runtime.tools.signatures import innermost
from pacc_runtime.values import shorten, well_formed

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_RUNTIME = os.path.dirname(pacc_runtime.__file__)
_RELATIVE_IMPORT = re.compile(rb"^[ \t]*from +\.", re.MULTILINE)

_imported: dict[Path, tuple[bytes, ModuleType]] = {}
_folders: set[Path] = set()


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
            raise _import_failure(name, error) from error
        # The `pacc` command, unlike `python -m`, does not search the current folder.
        stem = Path(*name.split("."))
        for file in (stem.with_suffix(".py"), stem / "__init__.py"):
            if os.path.isfile(file):
                return load_file(file)
        hint = suggestion(name, PACKS, "standard packs")
        raise UsageError(f"There is no standard pack, module or file named `{name}`.{hint}") from None
    return load_module(module, name)


def load_file(path: Path) -> Loaded:
    module, files = _import_file(path)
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
    adopted, refusals = _foreign_tools(module, members, tools)
    if refusals and (exported is not None or not (tools or adopted)):
        raise UsageError(f"Cannot load tools from `{label}`. {refusals[0]}")
    for refusal in refusals:
        logging.getLogger("pacc").warning("A tool of `%s` is left out. %s", label, refusal)
    if not (tools or adopted):
        advice = "Mark its functions with `@tool`." if exported is None else "Its `__all__` names none."
        raise UsageError(f"There are no tools in `{label}`. {advice}")
    return tools + adopted


def _foreign_tools(
    module: ModuleType, members: list[Any], own: list[AnyTool]
) -> tuple[list[AnyTool], list[str]]:
    """Other frameworks' tools among the members, and why each of the rest of them cannot be used."""
    # Conductor marks both the function that it is given and the one that it returns.
    foreign = {id(getattr(member, "_tool_def", member)): member for member in members if is_foreign(member)}
    if not foreign:
        return [], []
    keeper = next(filter(None, map(approval_elsewhere, [*vars(module).values(), *members])), None)
    adopted, refusals = [], []
    for member in foreign.values():
        try:
            made = tool(member)
        except UsageError as error:
            refusals.append(str(error))
            continue
        name = made.spec.name
        if any(made.function == each.function for each in own):
            continue  # The module has given it to `pacc.tool`, with options.
        if any(name == each.spec.name for each in own):
            refusals.append(f"Another framework's tool `{name}` has the name of one of pacc's.")
        elif keeper and not made.spec.approval:
            refusals.append(
                f"The tool `{name}` may need an approval that is kept in a `{keeper}`, which pacc cannot read. "
                "Say whether it does, with `pacc.tool(the_tool, approval=...)`."
            )
        else:
            adopted.append(made)
    return adopted, refusals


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


def _import_file(given: Path) -> tuple[ModuleType, tuple[Path, ...]]:
    """The module, and its files: its own, absolute, and then those that were imported from its folder."""
    path, text = _read(given)
    folder = _folder_of(path)
    known_text, module = _imported.get(path, (None, None))
    if module is None or known_text != text:
        _make_importable(folder)
        try:
            module = (None if module else _already_imported(path)) or _execute(path, text)
        except (Exception, SystemExit) as error:
            raise _import_failure(str(given), error) from error
        finally:
            _demote(folder)
        _imported[path] = text, module
    return module, (path, *_neighbours(folder).values())


def _import_failure(label: str, error: BaseException) -> UsageError:
    """One line that says what went wrong, and where in the user's code."""
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_code.co_filename.startswith(("<", _RUNTIME, _STANDARD_LIBRARY + os.sep))
        and frame.f_globals.get("__package__") != __package__
        and "site-packages" not in frame.f_code.co_filename
    ]
    reason = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places.append((error.filename, error.lineno))
        reason = f"{type(error).__name__}: {error.msg}"
    elif isinstance(error, SystemExit):
        reason = "It exits when it is imported."
    where = " (`{}`, line {})".format(*places[-1]) if places else ""
    return UsageError(
        well_formed(f"Cannot load tools from `{label}`{where}: {shorten(' '.join(reason.split()), 500)}")
    )


def _read(given: Path) -> tuple[Path, bytes]:
    try:
        path = Path(os.path.realpath(os.path.expanduser(given)))
        if (path / "__init__.py").is_file():
            path /= "__init__.py"
        if not path.exists():
            hint = suggestion(path.name, sorted(each.name for each in path.parent.glob("*.py")))
            raise UsageError(f"The tool file `{given}` does not exist.{hint}")
        if not path.is_file() or path.suffix not in (".py", ""):
            raise UsageError(f"Cannot load tools from `{given}`, which is not a Python file.")
        return path, path.read_bytes()
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Cannot read the tool file `{given}`: {getattr(error, 'strerror', error)}."
        ) from None


def _make_importable(folder: Path) -> None:
    """Put the folder on the path, right after the standard library."""
    # Two folders may each have a `helpers.py`, and each file must get its own.
    for other in _folders - {folder}:
        for name in _neighbours(other):
            top = name.partition(".")[0]
            if (folder / f"{top}.py").is_file() or (folder / top / "__init__.py").is_file():
                del sys.modules[name]
    if str(folder) not in sys.path:
        _folders.add(folder)
    standard = [
        n
        for n, entry in enumerate(sys.path)
        if entry.startswith(_STANDARD_LIBRARY) and "-packages" not in entry
    ]
    sys.path.insert(max(standard, default=-1) + 1, str(folder))
    importlib.invalidate_caches()


def _demote(folder: Path) -> None:
    """Once the file has run, its folder must not hide a package that pacc imports on first use."""
    if str(folder) in sys.path:
        sys.path.remove(str(folder))
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _neighbours(folder: Path) -> dict[str, Path]:
    """The files of the modules that were imported from the folder, by module name."""
    found = {}
    prefix = os.path.join(folder, "")
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if isinstance(file, str) and file.startswith(prefix + name.replace(".", os.sep)):
            found[name] = Path(file)
    return found


def _folder_of(path: Path) -> Path:
    return path.parent.parent if path.name == "__init__.py" else path.parent


def _own_name(path: Path) -> str:
    return path.parent.name if path.name == "__init__.py" else path.stem


def _already_imported(path: Path) -> ModuleType | None:
    module = sys.modules.get(_own_name(path))
    file = getattr(module, "__file__", None)
    return module if file and Path(file).resolve() == path else None


def _execute(path: Path, text: bytes) -> ModuleType:
    name = _module_name(path)
    package = _folder_of(path) / "__init__.py"
    if package.is_file():
        # A member of a package may import the others by the package's name, or with a dot.
        top = next(folder for folder in path.parents if not (folder / "__init__.py").is_file())
        if str(top) not in sys.path:
            sys.path.append(str(top))
        if _RELATIVE_IMPORT.search(text):
            name = f"{_import_file(package)[0].__name__}.{_own_name(path)}"
            if name in sys.modules and path not in _imported:
                return sys.modules[name]
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    # Dataclasses and postponed annotations look their module up while it is still running.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # From the text, since cached bytecode can miss an edit made within the same second.
        exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        sys.modules.pop(name, None)
        raise
    return module


def _module_name(path: Path) -> str:
    """The name that `import` would find the file under, or else one that nothing else has."""
    name = _own_name(path)
    # `importlib` finds `my-tools` too, which is how a child that `multiprocessing` spawns gets it.
    if name.replace("-", "_").isidentifier() and name not in sys.stdlib_module_names:
        if name in sys.modules:
            is_free = _already_imported(path) is not None
        else:
            elsewhere = [entry for entry in sys.path if Path(entry).resolve() not in path.parents[:2]]
            is_free = importlib.machinery.PathFinder.find_spec(name, elsewhere) is None
        if is_free:
            return name
    return f"_pacc_tools_{zlib.crc32(os.fsencode(path)):08x}"
