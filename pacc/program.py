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
from pacc_runtime.options import ON_UNTRUSTED, OnUntrusted, check_kinds
from pacc_runtime.values import Json, copy_value, dump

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
        from pacc_runtime.ir.listing import listing

        return listing(self._compiled.ir)

    def to_dict(self) -> dict[str, Json]:
        """The IR as JSON, without positions. Beyond `version`, and each node's `id` and `kind`, it may change."""
        encoded: dict[str, Json] = copy_value(codec.encode(self._compiled.ir, places=False))
        return encoded

    def __repr__(self) -> str:
        ir = self._compiled.ir
        return f"<pacc.Program {ir.name or 'unnamed'}, {len(ir.steps)} steps>"


def compile(
    plan: PlanSource | Program, *, tools: Tools = None, on_untrusted: OnUntrusted | None = None
) -> Program:
    """Check a plan against its tools, and lower it. A rejected plan raises PlanError.

    Without `tools`, it gets the `files`, `text` and `math` packs.

    `on_untrusted` is for a call whose guarded argument strangers can steer: "reject" the plan, which is the default,
    or "ask" a person before each such call. A Program keeps the choice that it was compiled with.

    A Program is compiled again only if that choice, or the tools' names, schemas or options, have changed.
    """
    if on_untrusted is not None:
        check_kinds({"on_untrusted": on_untrusted}, {"on_untrusted": ON_UNTRUSTED})
    if not isinstance(plan, Program):
        return compile_named(plan, None, tools, on_untrusted)
    compiled, own = parts_of(plan)
    on_untrusted = on_untrusted or compiled.on_untrusted
    catalogue = own if tools is None else catalogue_of(tools, on_untrusted)
    if on_untrusted == compiled.on_untrusted:
        if catalogue is own:
            return plan
        # Compiling reads nothing of a tool but its spec. The run gets the functions that are given now.
        if _have_same_specs(catalogue, own):
            return Program(compiled, catalogue)
    return _program(compiled.plan, Report(compiled.source), catalogue, on_untrusted)


def _have_same_specs(one: Catalogue, other: Catalogue) -> bool:
    """They are compared as JSON, since to Python `1` and `true` are equal."""
    return len(one.specs) == len(other.specs) and all(
        mine is theirs or dump(mine.to_dict()) == dump(theirs.to_dict())
        for mine, theirs in zip(one.specs.values(), other.specs.values(), strict=True)
    )


def compile_named(
    plan: PlanSource, name: str | None, tools: Tools, on_untrusted: OnUntrusted | None = None
) -> Program:
    if isinstance(plan, str) and len(plan.split()) == 1 and plan.endswith((".plan", ".json")):
        raise UsageError(f"A string is a plan's text. To name a file, pass `pathlib.Path({plan!r})`.")
    return _program(*read_plan(plan, name), tools, on_untrusted)


def _program(plan: Plan, report: Report, tools: Tools, on_untrusted: OnUntrusted | None) -> Program:
    catalogue = catalogue_of(tools, on_untrusted)
    on_untrusted = on_untrusted or catalogue.config.on_untrusted or "reject"
    return Program(compile_read(plan, report, catalogue.specs, on_untrusted=on_untrusted), catalogue)


def catalogue_of(tools: Tools, on_untrusted: OnUntrusted | None = "ask") -> Catalogue:
    """`on_untrusted` is for the saved plans among them. The default refuses none, as a run that has begun needs."""
    if isinstance(tools, Catalogue):
        return tools
    return load_tools(DEFAULT_PACKS if tools is None else tools, on_untrusted=on_untrusted)
