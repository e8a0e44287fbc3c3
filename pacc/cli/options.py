"""The options that several commands share."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import click

from pacc.catalogue import DEFAULT_PACKS, load_tools
from pacc.cli.configuring import (
    CONFIG_OPTION,
    ToolsOption,
    configure,
    current_policy,
    in_users_words,
    is_configurable,
)
from pacc.cli.console import Console
from pacc.diagnostics import Diagnostic, PlanError
from pacc.program import Program, compile_named, parts_of
from pacc.running.options import DEFAULT_JOURNAL
from pacc_runtime.errors import OptionError, UsageError
from pacc_runtime.limits import MAX_SOURCE_BYTES

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def command(name: str, *, offers_json: bool = True) -> Callable[[Callable[..., int | None]], click.Command]:
    """A command whose function takes the Console first, and returns its exit status.

    Parameters that the user did not give are filled from `pacc.toml`: see `configuring`.
    """

    def decorate(function: Callable[..., int | None]) -> click.Command:
        @functools.wraps(function)
        def with_console(as_json: bool = False, **arguments: Any) -> int | None:
            console: Console = click.get_current_context().obj
            console.wants_json = as_json
            console.claim_stdout()
            try:
                return function(console, **configure(function, arguments))
            except OptionError as error:
                raise UsageError(in_users_words(error)) from None

        made = click.command(name)(with_console)
        if is_configurable(made):
            made.params.append(CONFIG_OPTION)
        if offers_json:
            made.params.append(
                click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object.")
            )
        return made

    return decorate


def together(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(
        lambda done, decorate: decorate(done), reversed(decorators), function
    )


tools_option = click.option(
    "--tools",
    cls=ToolsOption,
    multiple=True,
    metavar="SOURCE",
    help="A Python file, a module, a standard pack, a saved plan or a JSON file of MCP servers. Repeatable. "
    "Default: those of pacc.toml, or else files, text and math.",
)
journal_option = click.option(
    "--journal", default=DEFAULT_JOURNAL, show_default=True, metavar="FILE", help="Where runs are recorded."
)
model_options = together(
    click.option("--model", metavar="NAME", help="The model that generates. Also PACC_MODEL."),
    click.option("--base-url", metavar="URL", help="Its Chat Completions server. Also OPENAI_BASE_URL."),
)
session_options = together(
    journal_option,
    click.option("--workdir", metavar="DIR", help="The folder that file tools are confined to."),
    click.option("--max-in-flight", type=int, metavar="N", help="The most calls at once. Default: 256."),
    click.option(
        "--grace", type=float, metavar="SECONDS", help="For calls in flight, after Ctrl-C. Default: 10."
    ),
    click.option("--quiet", "-q", is_flag=True, help="Show no progress."),
)
new_run_options = together(
    click.option("--run-id", metavar="ID", help="Default: a new one. One that exists is refused."),
    click.option("--timeout", type=float, metavar="SECONDS", help="For the whole run."),
    click.option("--max-tool-calls", type=int, metavar="N", help="For the whole run."),
    click.option("--max-model-calls", type=int, metavar="N", help="For the whole run."),
    click.option("--max-tokens", type=int, metavar="N", help="For the whole run."),
)


def plan_source(plan: str) -> tuple[Path | bytes, str]:
    """What a PLAN argument stands for, and its name in diagnostics."""
    return (sys.stdin.buffer.read(MAX_SOURCE_BYTES + 1), "<stdin>") if plan == "-" else (Path(plan), plan)


def compile_argument(plan: str, tools: tuple[str, ...]) -> Program:
    """A plan that could exceed the policy of `pacc.toml` is rejected too."""
    try:
        program = compile_named(*plan_source(plan), tools or None)
    except PlanError as error:
        raise PlanError(map(_naming_pack, error.diagnostics), error.warnings, error.source) from None
    compiled, catalogue = parts_of(program)
    if policy := current_policy(catalogue):
        from pacc.running.work import PlanWork
        from pacc.running.work_tools import nested_in
        from pacc.views.policy import policy_faults

        work = PlanWork(compiled.ir, nested_in(catalogue, compiled.ir.tools))
        if faults := policy_faults(work, policy.max_calls, policy.max_model_calls):
            raise PlanError(faults, compiled.warnings, compiled.source)
    return program


def _naming_pack(diagnostic: Diagnostic) -> Diagnostic:
    """Naming any tools drops the default packs, which is easy to forget."""
    if diagnostic.code == "unknown-tool":
        for pack in (*DEFAULT_PACKS, "data"):
            if any(f"no tool `{name}`." in diagnostic.message for name in load_tools([pack]).specs):
                return attrs.evolve(diagnostic, message=f"{diagnostic.message} `--tools {pack}` adds it.")
    return diagnostic
