"""Loads a catalogue from its sources: Python, standard packs, MCP servers, OpenAPI files, plans, configurations.

Overrides apply before any saved plan is compiled, so a tool is the same inside such a plan as outside it. The
modules for MCP, OpenAPI and saved plans are imported on first use, since most runs have none.
"""

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import attrs

from pacc.config import Config, load_config
from pacc.config.sources import (
    DEFAULT_PACKS,
    JSON_SUFFIXES,
    PACKS,
    SETTINGS_OF,
    TOOLS_OF,
    YAML_SUFFIXES,
    is_module_name,
)
from pacc.config.tables import absolute
from pacc.model import Plan
from pacc.toolsources.catalogue import AnyTool, BoundPlan, Catalogue, RunnableFunction
from pacc.toolsources.foreign import ForeignTool, is_foreign, tool
from pacc.toolsources.python import (
    Loaded,
    files_of,
    load_file,
    load_module,
    load_named_module,
    load_pack,
    origin_of,
)
from pacc_runtime import Tool
from pacc_runtime.errors import UsageError
from pacc_runtime.options import OnUntrusted
from pacc_runtime.suggest import suggestion
from pacc_runtime.tools.signatures import needs_instance
from pacc_runtime.tools.spec import ToolSpec

if TYPE_CHECKING:
    from pacc.config.servers import ServerEntry
    from pacc.toolsources.plans import SavedPlan

ToolSource: TypeAlias = (
    AnyTool | ForeignTool | Callable[..., Any] | str | Path | ModuleType | Config | Plan | BoundPlan
)

_LOOKS_MISSPELT = 0.85


def load_tools(sources: Iterable[ToolSource], *, on_untrusted: OnUntrusted | None = None) -> Catalogue:
    """Raises `UsageError` for a source that cannot be loaded, and for two tools with one name.

    Saved plans are compiled with `on_untrusted`, or else the configuration's. One that is rejected raises `PlanError`.
    """
    if isinstance(sources, str) or not isinstance(sources, Iterable) or is_foreign(sources):
        sources = [cast(ToolSource, sources)]
    config, others = _take_config(list(sources))
    loader = _Loader(config)
    for source in config.tools or ():
        loader.load(source)
    loader.add_servers(config.servers)
    # Its own tools are loaded again through the configuration.
    loader.sources = (
        [f"{SETTINGS_OF if config.tools is None else TOOLS_OF}{config.path}"] if config.path else []
    )
    for other in others:
        loader.load(other)
    return loader.finish(on_untrusted or config.on_untrusted or "reject")


def server_entries(sources: Sequence[str]) -> list["ServerEntry"]:
    """The MCP servers that these sources name. Nothing is started or imported."""
    from pacc.config.servers import read_server_file
    from pacc.toolsources.openapi.documents import read_document

    config, others = _take_config(list(sources))
    files = [Path(each) for each in (*(config.tools or ()), *others) if isinstance(each, str)]
    json_files = (file for file in files if file.suffix.lower() in JSON_SUFFIXES)
    read = (read_server_file(file) for file in json_files if read_document(file) is None)
    return [*config.servers, *(entry for entries in read for entry in entries or ())]


def _take_config(sources: list[ToolSource]) -> tuple[Config, list[ToolSource]]:
    read = [(source, _as_config(source)) for source in sources]
    configs = {config.path: config for _, config in read if config is not None}
    others = [source for source, config in read if config is None]
    if len(configs) > 1:
        first, second, *_ = configs
        raise UsageError(
            f"A run has one configuration, and there are two: `{first}` and `{second}`. "
            "On the command line, choose one with `--config`."
        )
    if not configs:
        return Config(), others
    (config,) = configs.values()
    declaring = next((each for _, each in read if each is not None and each.tools is not None), None)
    return declaring or config, others or ([] if declaring else list(DEFAULT_PACKS))


def _as_config(source: object) -> Config | None:
    if isinstance(source, Config):
        return source
    if isinstance(source, str) and source.startswith(SETTINGS_OF):
        return attrs.evolve(load_config(source.removeprefix(SETTINGS_OF)), tools=None, servers=())
    if isinstance(source, str) and source.startswith(TOOLS_OF):
        return load_config(source.removeprefix(TOOLS_OF))
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".toml":
        return load_config(source)
    return None


class _Loader:
    def __init__(self, config: Config) -> None:
        self.sources: list[str] = []
        self._config = config
        self._files = [config.path] if config.path else []
        self._tools: dict[str, AnyTool] = {}
        self._origins: dict[str, str | None] = {}
        self._packs: set[str] = set()
        self._plans: list[SavedPlan] = []
        self._overridden: set[str] = set()

    def load(self, source: object) -> None:
        if isinstance(source, str) and source in PACKS:
            if source not in self._packs:
                self._packs.add(source)
                self._take(load_pack(source, self._config.packs.get(source, {})))
        elif (
            isinstance(source, str)
            and is_module_name(source)
            and not ("." in source and os.path.isfile(source))
        ):
            self._take(load_named_module(source))
        elif isinstance(source, str | os.PathLike):
            self._load_path(Path(source))
        elif isinstance(source, ModuleType):
            self._take(load_module(source, None))
        elif isinstance(source, Tool):
            self._take(Loaded([source], files=files_of([source])))
        elif is_foreign(source) or (callable(source) and not isinstance(source, type)):
            self.load(tool(source))
        else:
            from pacc.toolsources.plans import given_plan

            self._plans.append(given_plan(source))

    def add_servers(self, entries: Sequence["ServerEntry"]) -> None:
        if entries:
            from pacc.toolsources.mcp import server_files, server_tools

            for found, origin in server_tools(entries, self._config.overrides):
                self._add(found, origin)
            self._files += server_files(entries)

    def finish(self, on_untrusted: OnUntrusted) -> Catalogue:
        if self._plans:
            from pacc.toolsources.plans import plan_tools

            renames = {name: each["name"] for name, each in self._config.overrides.items() if "name" in each}
            for found, origin in plan_tools(self._plans, self._tools, renames, on_untrusted):
                self._add(found, origin)
        self._check_overrides()
        return Catalogue(
            tools=self._tools,
            specs={name: found.spec for name, found in self._tools.items()},
            files=tuple(dict.fromkeys(self._files)),
            sources=tuple(dict.fromkeys(self.sources)),
            config=self._config,
        )

    def _load_path(self, path: Path) -> None:
        file, suffix = absolute(path), path.suffix.lower()
        is_api = suffix in YAML_SUFFIXES or any(api.file == file for api in self._config.apis)
        if not is_api and suffix not in (".plan", *JSON_SUFFIXES):
            self._take(load_file(path))
            return
        from pacc.config.servers import read_server_file
        from pacc.toolsources.openapi.documents import read_document
        from pacc.toolsources.plans import saved_plan

        if file in self._files:
            self._take(Loaded([], str(file)))
            return
        if suffix != ".plan" and (document := read_document(path, is_expected=is_api)) is not None:
            from pacc.toolsources.openapi.tools import api_tools

            for found, origin in api_tools(document, self._config):
                self._add(found, origin)
        elif suffix != ".plan" and (entries := read_server_file(path)) is not None:
            self.add_servers(entries)
        else:
            self._plans.append(saved_plan(path))
        self._take(Loaded([], str(file), (file,)))

    def _take(self, loaded: Loaded) -> None:
        for found in loaded.tools:
            self._add(found)
        self._files += loaded.files
        self.sources += [loaded.source] if loaded.source else []

    def _add(self, given: AnyTool, origin: str | None = None) -> None:
        if needs_instance(given.function):
            raise UsageError(
                f"The tool `{given.spec.name}` is a method: take it from an instance, not from its class."
            )
        new = self._with_overrides(given)
        name = new.spec.name
        if isinstance(new.function, RunnableFunction):
            _check_runnable_tool(new.spec)
        old = self._tools.setdefault(name, new)
        old_origin = self._origins.setdefault(name, origin)
        if old is not new and not (
            old.function == new.function and old.spec == new.spec and old.checks == new.checks
        ):
            is_remote = any(kind in f"{old_origin}{origin}" for kind in ("MCP", "OpenAPI"))
            advice = (
                "Give the server a `prefix`, or `deny` its tool."
                if is_remote
                else "Give one of them another `name`."
            )
            raise UsageError(
                f"Two different tools are named `{name}`: one from {old_origin or origin_of(old)}, "
                f"and one from {origin or origin_of(new)}. {advice}"
            )

    def _with_overrides(self, found: AnyTool) -> AnyTool:
        options: Mapping[str, Any] | None = self._config.overrides.get(found.spec.name)
        if options is None:
            return found
        self._overridden.add(found.spec.name)
        try:
            return found.with_options(**options)
        except UsageError as error:
            raise UsageError(f"The `overrides` in `{self._config.path}` cannot be used. {error}") from None

    def _check_overrides(self) -> None:
        """When the tools come from elsewhere, an override may well be for one that is not loaded this time."""
        plain = [name for name in self._tools if name not in self._overridden]
        for name in self._config.overrides:
            if name in self._overridden:
                continue
            message = f"In `{self._config.path}`, `overrides` names `{name}`, which is not a loaded tool."
            if self._config.tools is not None:
                raise UsageError(message + suggestion(name, plain, "tools"))
            import difflib

            for near in difflib.get_close_matches(name, plain, n=1, cutoff=_LOOKS_MISSPELT):
                logging.getLogger("pacc").warning("%s Did you mean `%s`?", message, near)


def _check_runnable_tool(spec: ToolSpec) -> None:
    for option in ("retries", "timeout", "concurrency", "once", "rate"):
        if getattr(spec, option):
            raise UsageError(
                f"The tool `{spec.name}` is a plan or an agent, whose steps run as part of the caller's run, so "
                f"`{option}` cannot apply to it. Set `{option}` on the tools that it calls."
            )
