"""Shows results and refusals, to a person or as JSON."""

import json
import shlex
from collections.abc import Iterable

from pacc.cli.console import Console
from pacc.diagnostics import Diagnostic, PlanError
from pacc.running.launch import as_fault
from pacc.running.options import DEFAULT_JOURNAL
from pacc.views.wording import counted
from pacc_runtime.result import Fault, Result, Waiting
from pacc_runtime.text.places import Source
from pacc_runtime.values import preview

REJECTED = 2
INTERRUPTED = 130
_EXIT_STATUS = {"completed": 0, "failed": 1, "rejected": REJECTED, "waiting": 3, "cancelled": INTERRUPTED}
_MAX_SHOWN = 20


def show_refusal(console: Console, error: PlanError) -> None:
    if console.wants_json:
        errors, warnings = tuple(map(as_fault, error.diagnostics)), tuple(map(as_fault, error.warnings))
        console.answer_json(Result(status="rejected", errors=errors, warnings=warnings).to_dict())
    else:
        show_diagnostics(console, [*error.diagnostics, *error.warnings], error.source)


def show_diagnostics(console: Console, diagnostics: Iterable[Diagnostic], source: Source | None) -> None:
    for diagnostic in diagnostics:
        console.note(diagnostic.render(source), "red" if diagnostic.severity == "error" else "yellow")


def show_result(console: Console, result: Result, journal: str, source: Source | None = None) -> int:
    """Returns the exit status."""
    if console.wants_json:
        console.answer_json(result.to_dict())
    else:
        show_faults(console, result, source)
        for waiting in result.waiting[:_MAX_SHOWN]:
            console.note(describe_waiting(waiting, result.run_id or "", journal), "yellow")
        console.note(_closing_line(result, journal), "green" if result.status == "completed" else None)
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


def describe_waiting(waiting: Waiting, run_id: str, journal: str) -> str:
    def command(verb: str) -> str:
        return command_line(verb, run_id, waiting.call, journal=journal)

    if waiting.reason == "unknown-outcome":
        choices = [f"{command('resolve')} --result JSON | --retry | --fail"]
    else:
        choices = [command("approve"), command("deny")]
    # The message of `ask --confirm` explains the plan, which is its arguments.
    call = [] if waiting.call.endswith(":confirm") else [f"{waiting.tool} {preview(waiting.args, 1000)}"]
    return "\n  ".join([f"waiting[{waiting.reason}]: {waiting.message}", *call, *choices])


def command_line(*words: str, journal: str) -> str:
    return shlex.join(["pacc", *words, *(() if journal == DEFAULT_JOURNAL else ("--journal", journal))])


def _closing_line(result: Result, journal: str) -> str:
    usage, run_id = result.usage, result.run_id or ""
    spent = counted(usage.tool_calls, "tool call")
    if usage.model_calls:
        spent += f", {counted(usage.model_calls, 'model call')}, {counted(usage.tokens, 'token')}"
    state = {"waiting": "is waiting", "cancelled": "was interrupted"}.get(result.status, result.status)
    line = f"Run {run_id} {state} ({spent})."
    if result.status in ("waiting", "cancelled"):
        line += f" Continue it with: {command_line('resume', run_id, journal=journal)}"
    return line


def _located(fault: Fault, source: Source | None, *, is_error: bool) -> Diagnostic:
    # The source line shows the step, but not which item of a loop it was.
    needs_path = fault.path and (source is None or fault.line is None or "]." in fault.path)
    message = f"In `{fault.path}`: {fault.message}" if needs_path else fault.message
    return Diagnostic(fault.code, message, fault.line, fault.column, None, "error" if is_error else "warning")
