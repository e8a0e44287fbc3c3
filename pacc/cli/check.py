"""The commands that run nothing: `pacc check`, `compile`, `tools`, `explain` and `graph`."""

import click

from pacc.analysis.explanation import explanation_of, plain_words
from pacc.analysis.phrases import counted
from pacc.cli import options
from pacc.cli.output import Console, show_diagnostics
from pacc.engine.prepare import as_fault
from pacc.program import catalogue_of
from pacc.runnable import RunnablePlan
from pacc.toolsources.catalogue import nested_in, parts_of
from pacc_runtime.tools.spec import ToolSpec, signature_text


@options.command("check")
@click.argument("plan")
@options.tools_option
def check_command(console: Console, plan: str, tools: tuple[str, ...]) -> None:
    """Report a plan's faults, and run nothing."""
    compiled, _ = parts_of(options.compile_argument(plan, tools))
    if console.wants_json:
        console.answer_json({"errors": [], "warnings": [as_fault(w).to_dict() for w in compiled.warnings]})
    else:
        show_diagnostics(console, compiled.warnings, compiled.source)
        console.note(
            f"No errors, and {counted(len(compiled.warnings), 'warning')}."
            if compiled.warnings
            else "No errors."
        )


@options.command("compile")
@click.argument("plan")
@options.tools_option
def compile_command(console: Console, plan: str, tools: tuple[str, ...]) -> None:
    """Print a plan's IR."""
    program = options.compile_argument(plan, tools)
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
    summary = " ".join(spec.description.partition("\n\n")[0].split())
    return f"{signature_text(spec)}\n    [{', '.join(traits)}] {summary}".rstrip()


@options.command("explain")
@click.argument("plan")
@options.tools_option
def explain_command(console: Console, plan: str, tools: tuple[str, ...]) -> None:
    """Say what a plan can do, and run nothing."""
    compiled, catalogue = parts_of(options.compile_argument(plan, tools))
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
def graph_command(console: Console, plan: str, language: str, of_ir: bool, tools: tuple[str, ...]) -> None:
    """Print a plan's graph, for Mermaid or Graphviz."""
    from pacc.views.graph import as_dot, as_mermaid, ir_graph, step_graph

    compiled, _ = parts_of(options.compile_argument(plan, tools))
    show_diagnostics(console, compiled.warnings, compiled.source)
    graph = ir_graph(compiled.ir) if of_ir else step_graph(compiled.ir)
    console.answer(as_dot(graph) if language == "dot" else as_mermaid(graph))
