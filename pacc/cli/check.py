"""The commands that run nothing: `pacc check`, `compile`, `tools`, `explain` and `graph`."""

import os
from typing import Any

import click

from pacc.analysis.explanation import explanation_of, plain_words
from pacc.analysis.phrases import counted
from pacc.cli import options
from pacc.cli.output import Console, show_diagnostics
from pacc.engine.options import DEFAULT_JOURNAL
from pacc.engine.prepare import as_fault
from pacc.engine.temporal.settings import Temporal
from pacc.program import catalogue_of
from pacc.runnable import RunnablePlan
from pacc.toolsources.catalogue import nested_in, parts_of
from pacc_runtime.errors import UsageError
from pacc_runtime.options import OnUntrusted
from pacc_runtime.tools.spec import ToolSpec, signature_text


@options.command("check")
@click.argument("plan", required=False)
@click.option("--waiting", is_flag=True, help="Check the unfinished runs against the tools, and no plan.")
@options.tools_option
@options.untrusted_option
@options.journal_option
@options.engine_options
def check_command(
    console: Console,
    plan: str | None,
    waiting: bool,
    tools: tuple[str, ...],
    on_untrusted: OnUntrusted | None,
    journal: str,
    **given: Any,
) -> int:
    """Report a plan's faults, or the runs that the tools could not finish. Nothing is run."""
    if waiting == (plan is not None):
        raise UsageError("Give either a PLAN or `--waiting`.")
    if plan is None:
        return _check_waiting(console, tools, journal, options.take_engine(given))
    compiled, _ = parts_of(options.compile_argument(plan, tools, on_untrusted))
    if console.wants_json:
        console.answer_json({"errors": [], "warnings": [as_fault(w).to_dict() for w in compiled.warnings]})
    else:
        show_diagnostics(console, compiled.warnings, compiled.source)
        console.note(
            f"No errors, and {counted(len(compiled.warnings), 'warning')}."
            if compiled.warnings
            else "No errors."
        )
    return 0


def _check_waiting(console: Console, tools: tuple[str, ...], journal: str, engine: Temporal | None) -> int:
    from pacc.engine.waiting import check_waiting

    if engine is None and journal != DEFAULT_JOURNAL and not os.path.exists(journal):
        raise UsageError(f"There is no journal at `{journal}`.")
    checked = check_waiting(catalogue_of(tools) if tools else None, journal, engine)
    stranded = [each for each in checked if not each.fits]
    if console.wants_json:
        console.answer_json({"runs": [each.to_dict() for each in checked]})
    else:
        for each in stranded:
            reasons = [each.error] if each.error else map(str, each.differences)
            console.answer("\n  ".join([f"{each.run_id} ({each.status})", *reasons]))
        unfinished = counted(len(checked), "unfinished run")
        console.note(
            f"Of {unfinished}, the tools could not finish {len(stranded)}."
            if stranded
            else f"Checked {unfinished}. The tools fit."
        )
    return 1 if stranded else 0


@options.command("compile")
@click.argument("plan")
@options.tools_option
@options.untrusted_option
def compile_command(
    console: Console, plan: str, tools: tuple[str, ...], on_untrusted: OnUntrusted | None
) -> None:
    """Print a plan's IR."""
    program = options.compile_argument(plan, tools, on_untrusted)
    show_diagnostics(console, program.warnings, parts_of(program)[0].source)
    if console.wants_json:
        console.answer_json(program.to_dict())
    else:
        console.answer(program.listing())


@options.command("tools")
@options.tools_option
def tools_command(console: Console, tools: tuple[str, ...]) -> None:
    """List the tools that a plan can call."""
    specs = catalogue_of(tools or None).specs.values()
    if console.wants_json:
        console.answer_json({"tools": [spec.to_dict() | {"effect": spec.effect} for spec in specs]})
    else:
        console.answer("\n".join(map(_describe, specs)))


def _describe(spec: ToolSpec) -> str:
    flags = {"idempotent": spec.idempotent, "needs approval": spec.approval, "untrusted": spec.untrusted}
    traits = [
        spec.declared_effect or "write (undeclared)",
        *(name for name, is_set in flags.items() if is_set),
    ]
    if spec.editable:
        traits.append(f"editable: {' '.join(spec.editable)}")
    if spec.once:
        traits.append("once for a key" if spec.once is True else f"once for a key in {spec.once:,.10g} s")
    if spec.rate:
        traits.append(f"at most {spec.rate[0]:,} in {spec.rate[1]:,.10g} s")
    summary = " ".join(spec.description.partition("\n\n")[0].split())
    return f"{signature_text(spec)}\n    [{', '.join(traits)}] {summary}".rstrip()


@options.command("explain")
@click.argument("plan")
@options.tools_option
@options.untrusted_option
def explain_command(
    console: Console, plan: str, tools: tuple[str, ...], on_untrusted: OnUntrusted | None
) -> None:
    """Say what a plan can do, and run nothing."""
    compiled, catalogue = parts_of(options.compile_argument(plan, tools, on_untrusted))
    show_diagnostics(console, compiled.warnings, compiled.source)
    runnable = RunnablePlan(compiled.ir, nested_in(catalogue, compiled.ir.tools))
    explanation = explanation_of(runnable, compiled.plan)
    if console.wants_json:
        console.answer_json(explanation)
    else:
        console.answer(plain_words(explanation))


@options.command("graph", offers_json=False)
@click.argument("plan")
@click.option(
    "--format", "language", type=click.Choice(["mermaid", "dot"]), default="mermaid", show_default=True
)
@click.option("--ir", "of_ir", is_flag=True, help="Draw the IR's nodes in place of the steps.")
@options.tools_option
@options.untrusted_option
def graph_command(
    console: Console,
    plan: str,
    language: str,
    of_ir: bool,
    tools: tuple[str, ...],
    on_untrusted: OnUntrusted | None,
) -> None:
    """Print a plan's graph, for Mermaid or Graphviz."""
    from pacc.views.graph import as_dot, as_mermaid, ir_graph, step_graph

    compiled, _ = parts_of(options.compile_argument(plan, tools, on_untrusted))
    show_diagnostics(console, compiled.warnings, compiled.source)
    graph = ir_graph(compiled.ir) if of_ir else step_graph(compiled.ir)
    console.answer(as_dot(graph) if language == "dot" else as_mermaid(graph))
