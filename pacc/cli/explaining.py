"""`pacc explain` and `pacc graph`."""

import click

from pacc.cli import options
from pacc.cli.console import Console
from pacc.cli.results import show_diagnostics
from pacc.program import parts_of
from pacc.running.work import PlanWork
from pacc.running.work_tools import nested_in
from pacc.views.explanation import explanation_of
from pacc.views.plain_words import plain_words


@options.command("explain")
@click.argument("plan")
@options.tools_option
def explain_command(console: Console, plan: str, tools: tuple[str, ...]) -> None:
    """Say what a plan can do, and run nothing."""
    compiled, catalogue = parts_of(options.compile_argument(plan, tools))
    show_diagnostics(console, compiled.warnings, compiled.source)
    work = PlanWork(compiled.ir, nested_in(catalogue, compiled.ir.tools))
    explanation = explanation_of(work, compiled.plan)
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
    from pacc.views.graph import ir_graph, step_graph
    from pacc.views.graph_text import as_dot, as_mermaid

    compiled, _ = parts_of(options.compile_argument(plan, tools))
    show_diagnostics(console, compiled.warnings, compiled.source)
    graph = ir_graph(compiled.ir) if of_ir else step_graph(compiled.ir)
    console.answer(as_dot(graph) if language == "dot" else as_mermaid(graph))
