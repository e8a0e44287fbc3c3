"""`compile` and the `Program` that it returns: a plan in any spelling, with tools from any source."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

import attrs

from pacc.compiler import compile_read
from pacc.config.sources import DEFAULT_PACKS
from pacc.diagnostics import Diagnostic, Report
from pacc.model import Plan
from pacc.syntax.sources import read_plan
from pacc.toolsources.catalogue import BoundPlan, Catalogue, parts_of
from pacc.toolsources.loader import ToolSource, load_tools
from pacc_runtime.errors import UsageError
from pacc_runtime.ir import codec
from pacc_runtime.ir.listing import listing
from pacc_runtime.values import Json, copy_value

PlanSource: TypeAlias = Plan | dict[str, Json] | list[Json] | str | bytes | Path
Tools: TypeAlias = Iterable[ToolSource] | Catalogue | None


@attrs.frozen(eq=False, repr=False)
class Program(BoundPlan):
    """A compiled plan with its tools. It never changes, so any number of runs can share it."""

    @property
    def plan(self) -> Plan:
        return self._compiled.plan

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return self._compiled.warnings

    def listing(self) -> str:
        """The IR, for people."""
        return listing(self._compiled.ir)

    def to_dict(self) -> dict[str, Json]:
        """The IR as JSON, without positions. Beyond `version`, and each node's `id` and `kind`, it may change."""
        encoded: dict[str, Json] = copy_value(codec.encode(self._compiled.ir, places=False))
        return encoded

    def __repr__(self) -> str:
        ir = self._compiled.ir
        return f"<pacc.Program {ir.name or 'unnamed'}, {len(ir.steps)} steps>"


def compile(plan: PlanSource | Program, *, tools: Tools = None) -> Program:
    """Check a plan against its tools, and lower it. A rejected plan raises PlanError.

    Without `tools`, it gets the `files`, `text` and `math` packs.
    """
    if not isinstance(plan, Program):
        return compile_named(plan, None, tools)
    if tools is None:
        return plan
    compiled, _ = parts_of(plan)
    catalogue = catalogue_of(tools)
    return Program(compile_read(compiled.plan, Report(compiled.source), catalogue.specs), catalogue)


def compile_named(plan: PlanSource, name: str | None, tools: Tools) -> Program:
    if isinstance(plan, str) and len(plan.split()) == 1 and plan.endswith((".plan", ".json")):
        raise UsageError(f"A string is a plan's text. To name a file, pass `pathlib.Path({plan!r})`.")
    read, report = read_plan(plan, name)
    catalogue = catalogue_of(tools)
    return Program(compile_read(read, report, catalogue.specs), catalogue)


def catalogue_of(tools: Tools) -> Catalogue:
    return tools if isinstance(tools, Catalogue) else load_tools(DEFAULT_PACKS if tools is None else tools)
