"""Tools that are work: a saved plan or an agent, called as a tool of another plan."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn

import attrs

from pacc.engine.models import ModelSource
from pacc.runnable import Runnable
from pacc.toolsources.catalogue import AnyTool, Catalogue, InPlace
from pacc_runtime import Tool
from pacc_runtime.errors import UsageError
from pacc_runtime.tools.spec import ToolSpec


@attrs.frozen(eq=False)
class _Body(InPlace):
    """Stands where a tool has its function, so that `Tool.with_options` keeps it."""

    work: Runnable
    catalogue: Catalogue
    models: Mapping[str, ModelSource]

    def __call__(self, *arguments: object) -> NoReturn:
        raise UsageError("This tool runs only as a step of a plan.")


@attrs.define
class Resources:
    """What a driver needs for a catalogue: also the tools, models and files of the work nested in it."""

    tools: dict[str, AnyTool] = attrs.Factory(dict)
    models: dict[str, ModelSource] = attrs.Factory(dict)
    files: list[Path] = attrs.Factory(list)


def runnable_tool(
    spec: ToolSpec, work: Runnable, catalogue: Catalogue, models: Mapping[str, ModelSource] | None = None
) -> Tool[..., Any]:
    """`catalogue` and `models` are the work's own. The calling plan cannot reach those tools."""
    return Tool.from_spec(spec, _Body(work, catalogue, models or {}))


def nested_in(catalogue: Catalogue, names: Iterable[str]) -> dict[str, Runnable]:
    bodies = ((name, catalogue.tools[name].function) for name in names)
    return {name: body.work for name, body in bodies if isinstance(body, _Body)}


def resources_of(catalogue: Catalogue, found: Resources | None = None) -> Resources:
    """Work that several others share is visited once."""
    found = found or Resources()
    found.files += catalogue.files
    for name, tool in catalogue.tools.items():
        is_new = name not in found.tools
        other = found.tools.setdefault(name, tool)
        if other is not tool and (other.function != tool.function or other.spec != tool.spec):
            raise UsageError(
                f"A plan or agent that serves as a tool has its own tool `{name}`, and the run has a different one "
                "of that name. Give one of them another `name`."
            )
        if is_new and isinstance(body := tool.function, _Body):
            found.models |= body.models
            resources_of(body.catalogue, found)
    return found
