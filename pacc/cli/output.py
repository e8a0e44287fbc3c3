"""What a command prints: results and refusals, for a person or as JSON.

Standard output holds the command's answer alone, so that it can be piped. All else goes to standard error.
"""

import contextlib
import json
import os
import sys
from collections.abc import Iterable
from datetime import datetime
from typing import TextIO

import click

from pacc.analysis.phrases import counted
from pacc.diagnostics import Diagnostic, PlanError, printable
from pacc.engine.prepare import as_fault
from pacc.views.commands import Choice, choices_for, command_line, journal_flags
from pacc_runtime.result import Fault, Result, Waiting
from pacc_runtime.text.places import Source
from pacc_runtime.values import Json, preview

REJECTED = 2
INTERRUPTED = 130
_EXIT_STATUS = {"completed": 0, "failed": 1, "rejected": REJECTED, "waiting": 3, "cancelled": INTERRUPTED}
_MAX_SHOWN = 20


class Console:
    """Given `out`, it leaves the process's own streams alone."""

    def __init__(self, out: TextIO | None = None) -> None:
        self.wants_json = False
        self._out = out

    def claim_stdout(self) -> TextIO:
        """From here on, what tools and their child processes print goes to standard error."""
        if self._out is None:
            sys.stdout.flush()
            self._out = open(os.dup(1), "w", encoding="utf-8", errors="backslashreplace", newline="")  # noqa: SIM115
            os.dup2(2, 1)
            sys.stdout = sys.stderr
        return self._out

    def answer(self, text: str) -> None:
        """A line of the command's answer. Piped, it is exact; on a terminal, control characters are made harmless."""
        out = self.claim_stdout()
        # A reader such as `head` may have seen enough.
        with contextlib.suppress(BrokenPipeError):
            out.write(printable(text.replace("\r\n", "\n")) if out.isatty() else text)
            if not text.endswith("\n"):
                out.write("\n")
            out.flush()

    def answer_json(self, value: Json) -> None:
        on_terminal = self.claim_stdout().isatty()
        self.answer(json.dumps(value, indent=2 if on_terminal else None))

    def note(self, text: str, color: str | None = None) -> None:
        """A line for the person who watches. Only its first line is coloured."""
        first, newline, rest = printable(text).partition("\n")
        styled = click.style(first, fg=color) if color and not os.environ.get("NO_COLOR") else first
        with contextlib.suppress(BrokenPipeError):
            click.echo(styled + newline + rest, err=True)


def table(rows: list[tuple[str, ...]]) -> str:
    """Aligned columns. Each cell is put on one line."""
    cells = [[" ".join(printable(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def show_refusal(console: Console, error: PlanError) -> None:
    if console.wants_json:
        errors, warnings = tuple(map(as_fault, error.diagnostics)), tuple(map(as_fault, error.warnings))
        console.answer_json(Result(status="rejected", errors=errors, warnings=warnings).to_dict())
    else:
        show_diagnostics(console, [*error.diagnostics, *error.warnings], error.source)


def show_diagnostics(console: Console, diagnostics: Iterable[Diagnostic], source: Source | None) -> None:
    for diagnostic in diagnostics:
        console.note(diagnostic.render(source), "red" if diagnostic.severity == "error" else "yellow")


def show_result(
    console: Console, result: Result, journal: str, source: Source | None = None, *, is_over: bool = False
) -> int:
    """Returns the exit status. `is_over` tells a run that was cancelled for good from one that was interrupted."""
    if console.wants_json:
        console.answer_json(result.to_dict())
    else:
        show_faults(console, result, source)
        for waiting in result.waiting[:_MAX_SHOWN]:
            console.note(describe_waiting(waiting, result.run_id or "", journal), "yellow")
        console.note(
            _closing_line(result, journal, is_over), "green" if result.status == "completed" else None
        )
        if result.status == "completed" and result.output is not None:
            output = result.output
            console.answer(
                output if isinstance(output, str) else json.dumps(output, indent=2, ensure_ascii=False)
            )
    return _EXIT_STATUS[result.status]


def show_faults(console: Console, result: Result, source: Source | None) -> None:
    show_diagnostics(
        console, (_located(fault, source, is_error=False) for fault in result.warnings[:_MAX_SHOWN]), source
    )
    show_diagnostics(
        console, (_located(fault, source, is_error=True) for fault in result.errors[:_MAX_SHOWN]), source
    )
    if hidden := sum(
        max(len(part) - _MAX_SHOWN, 0) for part in (result.warnings, result.errors, result.waiting)
    ):
        console.note(f"{hidden} more are not shown here. `--json` lists them all.")


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def describe_waiting(waiting: Waiting, run_id: str, journal: str) -> str:
    """What it waits for, and what to type."""
    describe = _time_and_event if waiting.reason in ("event", "timer") else _call_and_choices
    lines = describe(waiting, choices_for(waiting, run_id, journal_flags(journal)))
    return "\n  ".join([f"waiting[{waiting.reason}]: {waiting.message}", *lines])


def _time_and_event(waiting: Waiting, choices: list[Choice]) -> list[str]:
    deadline = [f"Its time is up at {local_time(waiting.wakes_at)}."] if waiting.wakes_at else []
    return deadline + [line for choice in choices for line in (choice.line, choice.remark) if line]


def _call_and_choices(waiting: Waiting, choices: list[Choice]) -> list[str]:
    if waiting.reason == "unknown-outcome":
        lines = [f"{choices[0].command} {' | '.join(choice.rest for choice in choices)}"]
    else:
        lines = [
            f"{choice.line}    # {choice.remark}" if choice.remark else choice.line for choice in choices
        ]
    # The message of `ask --confirm` explains the plan, which is its arguments.
    call = [] if waiting.call.endswith(":confirm") else [f"{waiting.tool} {preview(waiting.args, 1000)}"]
    return [*call, *lines]


def _closing_line(result: Result, journal: str, is_over: bool) -> str:
    usage, run_id = result.usage, result.run_id or ""
    spent = counted(usage.tool_calls, "tool call")
    if usage.model_calls:
        spent += f", {counted(usage.model_calls, 'model call')}, {counted(usage.tokens, 'token')}"
    stopped = "was cancelled" if is_over else "was interrupted"
    state = {"waiting": "is waiting", "cancelled": stopped}.get(result.status, result.status)
    line = f"Run {run_id} {state} ({spent})."
    if result.status in ("waiting", "cancelled") and not is_over:
        then = " then" if result.waiting and all(each.reason == "timer" for each in result.waiting) else ""
        line += f" Continue it{then} with: {command_line('resume', run_id, journal=journal)}"
    return line


def _located(fault: Fault, source: Source | None, *, is_error: bool) -> Diagnostic:
    # The source line shows the step, but not which item of a loop it was.
    needs_path = fault.path and (source is None or fault.line is None or "]." in fault.path)
    message = f"In `{fault.path}`: {fault.message}" if needs_path else fault.message
    return Diagnostic(fault.code, message, fault.line, fault.column, None, "error" if is_error else "warning")
