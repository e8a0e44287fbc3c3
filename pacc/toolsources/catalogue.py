"""The catalogue: the tools that a plan may call.

A tool may itself be a plan or an agent. That one has a catalogue of its own, which its caller cannot reach.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import attrs

from pacc.compiler import Compiled
from pacc.config.config import Config
from pacc.runnable import Runnable
from pacc_runtime import Tool
from pacc_runtime.errors import UsageError
from pacc_runtime.models.protocol import Model
from pacc_runtime.tools.spec import ToolSpec

AnyTool: TypeAlias = Tool[..., Any]


@attrs.frozen(kw_only=True)
class Catalogue:
    tools: dict[str, AnyTool]
    specs: dict[str, ToolSpec]
    # The files that the tools and their settings came from, which a plan must not reach.
    files: tuple[Path, ...]
    # The sources that have a name, from which a resumed run loads its tools again. Files are absolute.
    sources: tuple[str, ...]
    config: Config = attrs.field(factory=Config, repr=False)


@attrs.frozen(eq=False, repr=False)
class BoundPlan:
    """A compiled plan with its tools. `Program` is its public face, so its fields are private."""

    _compiled: Compiled
    _catalogue: Catalogue


def parts_of(bound: BoundPlan) -> tuple[Compiled, Catalogue]:
    return bound._compiled, bound._catalogue


@attrs.frozen(eq=False)
class RunnableFunction:
    """A plan or agent that serves as a tool. It stands where the function would, so `Tool.with_options` keeps it."""

    runnable: Runnable
    catalogue: Catalogue
    models: Mapping[str, str | Model]

    def __call__(self, *arguments: object) -> NoReturn:
        raise UsageError("This tool runs only as a step of a plan.")


@attrs.define
class Resources:
    """What a driver needs for a catalogue: its tools and files, and those of the plans and agents among them."""

    tools: dict[str, AnyTool] = attrs.Factory(dict)
    models: dict[str, str | Model] = attrs.Factory(dict)
    files: list[Path] = attrs.Factory(list)


def runnable_tool(
    spec: ToolSpec, runnable: Runnable, catalogue: Catalogue, models: Mapping[str, str | Model] | None = None
) -> Tool[..., Any]:
    """`catalogue` and `models` are the runnable's own. The calling plan cannot reach those tools."""
    return Tool.from_spec(spec, RunnableFunction(runnable, catalogue, models or {}))


def nested_in(catalogue: Catalogue, names: Iterable[str]) -> dict[str, Runnable]:
    bodies = ((name, catalogue.tools[name].function) for name in names)
    return {name: body.runnable for name, body in bodies if isinstance(body, RunnableFunction)}


def resources_of(catalogue: Catalogue, found: Resources | None = None) -> Resources:
    """A plan or agent that several others call is visited once."""
    found = found or Resources()
    found.files += catalogue.files
    for name, tool in catalogue.tools.items():
        is_new = name not in found.tools
        other = found.tools.setdefault(name, tool)
        if not _are_alike(other, tool):
            raise UsageError(
                f"A plan or agent that serves as a tool has its own tool `{name}`, and the run has a different one "
                "of that name. Give one of them another `name`."
            )
        if is_new and isinstance(body := tool.function, RunnableFunction):
            found.models |= body.models
            resources_of(body.catalogue, found)
    return found


def _are_alike(one: AnyTool, other: AnyTool) -> bool:
    """Each catalogue that is given a program makes its own tool of it, around the same runnable and tools."""

    def body(tool: AnyTool) -> object:
        if isinstance(function := tool.function, RunnableFunction):
            return function.runnable, function.catalogue.tools, function.models
        return function

    return one is other or (body(one) == body(other) and one.spec == other.spec)
