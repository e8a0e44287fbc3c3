"""`pacc check`, `pacc compile` and `pacc tools`."""

import click

from pacc.cli import options
from pacc.cli.console import Console
from pacc.cli.results import show_diagnostics
from pacc.program import catalogue_of, parts_of
from pacc.running.launch import as_fault
from pacc.views.wording import counted
from pacc_runtime.tools.signature_text import signature_text
from pacc_runtime.tools.spec import ToolSpec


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
