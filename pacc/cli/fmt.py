"""`pacc convert` and `pacc fmt`. Neither loads tools."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import click

from pacc.cli import options
from pacc.cli.output import REJECTED, Console, show_diagnostics
from pacc.diagnostics import Diagnostic, PlanError
from pacc.syntax.sources import read_plan
from pacc.syntax.text.formatter import format_source
from pacc.syntax.text.printer import print_plan
from pacc_runtime.errors import UsageError
from pacc_runtime.text.lenient import skip_trivia


@options.command("convert", offers_json=False)
@click.argument("plan")
@click.option(
    "--to", "spelling", type=click.Choice(["plan", "json"]), required=True, help="The spelling to print."
)
def convert_command(console: Console, plan: str, spelling: str) -> None:
    """Print a plan in the other spelling."""
    read, report = read_plan(*options.plan_source(plan))
    report.raise_errors()
    show_diagnostics(console, report.warnings, report.source)
    try:
        text = (
            print_plan(read)
            if spelling == "plan"
            else json.dumps(read.to_dict(), indent=2, ensure_ascii=False)
        )
    except PlanError as error:
        raise PlanError(error.diagnostics, source=report.source) from None
    console.answer(text)


@options.command("fmt", offers_json=False)
@click.argument("files", nargs=-1, required=True)
@click.option("--check", is_flag=True, help="Change nothing, and exit with 1 if a file would change.")
def fmt_command(console: Console, files: tuple[str, ...], check: bool) -> int:
    """Format .plan files in place, keeping their comments.

    A folder stands for the .plan files in it. `-` formats standard input to standard output.
    """
    status = 0
    for file in (found for name in files for found in _plans_in(name)):
        try:
            changed = _format(console, file, check)
        except (PlanError, UsageError) as error:
            refusal = error if isinstance(error, PlanError) else PlanError([Diagnostic("usage", str(error))])
            show_diagnostics(console, refusal.diagnostics, refusal.source)
            status = REJECTED
            continue
        if changed and (check or file != "-"):
            console.note(f"{'Would format' if check else 'Formatted'} {file}")
            status = status or int(check)
    return status


def _plans_in(name: str) -> list[str]:
    if not os.path.isdir(name):
        return [name]
    found = (path for path in Path(name).rglob("*.plan") if path.is_file())
    return sorted(
        str(path) for path in found if not any(part.startswith(".") for part in path.relative_to(name).parts)
    )


def _format(console: Console, file: str, check: bool) -> bool:
    """Returns whether the text changes."""
    content, name = options.plan_source(file)
    _, report = read_plan(content, name)
    assert report.source is not None
    text = report.source.text
    if (file != "-" and not file.lower().endswith(".plan")) or text.startswith(
        ("{", "["), skip_trivia(text, 0)
    ):
        raise UsageError(
            f"`{name}` is not in the `.plan` spelling. `pacc convert {file} --to plan` prints it so."
        )
    formatted = format_source(report.source)
    if "\r\n" in text:
        formatted = formatted.replace("\r\n", "\n").replace("\n", "\r\n")
    if file == "-" and not check:
        console.answer(formatted)
    elif formatted != text and not check:
        _replace(Path(os.path.realpath(file)), formatted)
    return formatted != text


def _replace(path: Path, text: str) -> None:
    """In one step, so that a full disk cannot leave half a plan."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(text.encode())
            shutil.copymode(path, draft)
            draft.replace(path)
    except OSError as error:
        raise UsageError(f"Cannot write `{path}`: {error.strerror}.") from None
