"""The diagnostics of `pacc check`, with the ranges that an editor underlines."""

import re

from lsprotocol import types

from pacc.diagnostics import Diagnostic, PlanError
from pacc.lsp.documents import Document
from pacc.lsp.toolbox import Toolbox
from pacc.program import compile_read
from pacc.syntax.reading import read_plan

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}
_STRING = r"""t?"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*+`"""
_NAME = r"(?:[\w$]++|`[^`]*+`)"
_TOKEN = re.compile(rf"step[ \t]++{_NAME}|{_STRING}|-?[\w$]++|[=!<>&|?*+-]++|\S")
# A path's fault is placed at its start, and may lie in any part.
_PATH = re.compile(rf"{_NAME}(?:\??\.{_NAME}|\[(?:\d++|{_STRING})\])*+")


def diagnose(document: Document, toolbox: Toolbox) -> list[types.Diagnostic]:
    try:
        plan, report = read_plan(document.text, "open.plan" if document.is_plan_syntax else None)
        found = compile_read(plan, report, toolbox.specs).warnings
    except PlanError as error:
        found = (*error.diagnostics, *error.warnings)
    return [_for_editor(diagnostic, document, toolbox) for diagnostic in found]


def _for_editor(diagnostic: Diagnostic, document: Document, toolbox: Toolbox) -> types.Diagnostic:
    message, severity = diagnostic.message, _SEVERITIES[diagnostic.severity]
    if diagnostic.code == "unknown-tool" and toolbox.caveat:
        message, severity = f"{message} {toolbox.caveat}", types.DiagnosticSeverity.Hint
    return types.Diagnostic(
        document.range(*_span(diagnostic, document)),
        message,
        severity=severity,
        code=diagnostic.code,
        source="pacc",
        tags=[types.DiagnosticTag.Unnecessary] if diagnostic.code == "unused-step" else None,
    )


def _span(diagnostic: Diagnostic, document: Document) -> tuple[int, int]:
    """The token at the diagnostic's place or, where there is none, the last character before that."""
    text = document.text
    line_start, line_end = document.line_span((diagnostic.line or 1) - 1)
    start = min(max(line_start, document.start) + (diagnostic.column or 1) - 1, line_end)
    is_of_path = diagnostic.code in ("unknown-field", "type-mismatch") and not text.startswith('t"', start)
    token = (is_of_path and _PATH.match(text, start, line_end)) or _TOKEN.match(text, start, line_end)
    if token:
        return token.span()
    end = len(text[:start].rstrip())
    return max(end - 1, 0), end
