"""Answers the editor's requests, and sends it the diagnostics of `pacc check` with the ranges to underline.

pygls answers a request whose handler raises with an error, and goes on serving. The editor sends the whole text at
each change, and a document is checked once typing pauses.
"""

import asyncio
import importlib.metadata
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from pacc.compiler import compile_read
from pacc.diagnostics import Diagnostic, PlanError
from pacc.lsp.completion import complete
from pacc.lsp.documents import Document
from pacc.lsp.hover import Meaning, look_up
from pacc.lsp.tools import Toolbox
from pacc.lsp.trust import Toolboxes
from pacc.syntax.sources import read_plan
from pacc.syntax.text.formatter import format_source
from pacc_runtime.text.places import Source

# Completion, hover and definition read the whole text while the user waits.
_MAX_ASSISTED_LENGTH = 200_000
_PAUSE_SECONDS = 0.15

_logger = logging.getLogger(__name__)

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}
_STRING = r"""t?"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*+`"""
_NAME = r"(?:[\w$]++|`[^`]*+`)"
_TOKEN = re.compile(rf"step[ \t]++{_NAME}|{_STRING}|-?[\w$]++|[=!<>&|?*+-]++|\S")
# A path's fault is placed at its start, and may lie in any part.
_PATH = re.compile(rf"{_NAME}(?:\??\.{_NAME}|\[(?:\d++|{_STRING})\])*+")


class _Server(LanguageServer):
    def __init__(self, sources: Sequence[str], trusted: Sequence[Path]) -> None:
        super().__init__("pacc", importlib.metadata.version("pacc-lang"), types.TextDocumentSyncKind.Full)
        self.documents: dict[str, Document] = {}
        self.toolboxes = Toolboxes(sources, trusted, self._on_tools_loaded)
        self._checks: dict[str, asyncio.Task[None]] = {}
        self._shown_problems: tuple[str, ...] = ()

    def put(self, uri: str, text: str, language: str, version: int, pause: float) -> None:
        encoding = types.PositionEncodingKind(self.workspace.position_encoding).value
        self.documents[uri] = Document(uri, text, language, encoding, version)
        self.check_soon(uri, pause)

    def remove(self, uri: str) -> None:
        self.documents.pop(uri, None)
        self._cancel_check(uri)
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))

    def check_soon(self, uri: str, pause: float = 0) -> None:
        self._cancel_check(uri)
        self._checks[uri] = asyncio.create_task(self._check(self.documents[uri], pause))

    def check_all(self) -> None:
        for uri in self.documents:
            self.check_soon(uri)

    def assisted(self, uri: str) -> Document | None:
        document = self.documents.get(uri)
        is_assisted = document and document.is_plan_syntax and len(document.text) <= _MAX_ASSISTED_LENGTH
        return document if is_assisted else None

    async def meaning_at(self, uri: str, position: types.Position) -> Meaning | None:
        if (document := self.assisted(uri)) is None:
            return None
        return look_up(document, document.offset(position), await self.toolboxes.for_file(document.path))

    def _cancel_check(self, uri: str) -> None:
        if check := self._checks.pop(uri, None):
            check.cancel()

    async def _check(self, document: Document, pause: float) -> None:
        await asyncio.sleep(pause)
        try:
            found = diagnose(document, await self.toolboxes.for_file(document.path))
        except Exception:
            # Diagnostics of an older text would mislead, so they are cleared.
            _logger.exception("Cannot check %s", document.uri)
            found = []
        published = types.PublishDiagnosticsParams(document.uri, found, document.version)
        self.text_document_publish_diagnostics(published)

    def _on_tools_loaded(self, toolbox: Toolbox) -> None:
        for problem in toolbox.problems:
            if problem not in self._shown_problems:
                self.window_show_message(types.ShowMessageParams(types.MessageType.Warning, problem))
        self._shown_problems = toolbox.problems
        for uri, check in list(self._checks.items()):
            if check.done():
                self.check_soon(uri)


def serve(reader: BinaryIO, writer: BinaryIO, sources: Sequence[str], trusted: Sequence[Path]) -> None:
    """Returns when the editor says `exit`, or closes its end."""
    server = _Server(sources, trusted)
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(_opened)
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(_changed)
    server.feature(types.TEXT_DOCUMENT_DID_SAVE)(_saved)
    server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(_closed)
    triggers = types.CompletionOptions(trigger_characters=[".", "(", '"', "`"])
    server.feature(types.TEXT_DOCUMENT_COMPLETION, triggers)(_completion)
    server.feature(types.TEXT_DOCUMENT_HOVER)(_hover)
    server.feature(types.TEXT_DOCUMENT_DEFINITION)(_definition)
    server.feature(types.TEXT_DOCUMENT_FORMATTING)(_formatting)
    server.start_io(reader, writer)


def _opened(server: _Server, params: types.DidOpenTextDocumentParams) -> None:
    opened = params.text_document
    server.put(opened.uri, opened.text, opened.language_id, opened.version, pause=0)


def _changed(server: _Server, params: types.DidChangeTextDocumentParams) -> None:
    old = server.documents.get(params.text_document.uri)
    if old and params.content_changes:
        text = params.content_changes[-1].text
        server.put(old.uri, text, old.language, params.text_document.version, _PAUSE_SECONDS)


def _saved(server: _Server, _: types.DidSaveTextDocumentParams) -> None:
    server.toolboxes.forget_failures()
    server.check_all()


def _closed(server: _Server, params: types.DidCloseTextDocumentParams) -> None:
    server.remove(params.text_document.uri)


async def _completion(server: _Server, params: types.CompletionParams) -> list[types.CompletionItem]:
    if (document := server.assisted(params.text_document.uri)) is None:
        return []
    toolbox = await server.toolboxes.for_file(document.path)
    return complete(document, document.offset(params.position), toolbox.specs)


async def _hover(server: _Server, params: types.HoverParams) -> types.Hover | None:
    meaning = await server.meaning_at(params.text_document.uri, params.position)
    return types.Hover(meaning.description, meaning.range) if meaning else None


async def _definition(server: _Server, params: types.DefinitionParams) -> types.Location | None:
    meaning = await server.meaning_at(params.text_document.uri, params.position)
    return meaning.definition if meaning else None


def _formatting(server: _Server, params: types.DocumentFormattingParams) -> list[types.TextEdit] | None:
    document = server.documents.get(params.text_document.uri)
    if document is None or not document.is_plan_syntax:
        return None
    text = document.text[document.start :]
    try:
        formatted = format_source(Source(text))
    except PlanError:
        # Its diagnostics already say why.
        return None
    whole = document.range(document.start, len(document.text))
    return [] if formatted == text else [types.TextEdit(whole, formatted)]


def diagnose(document: Document, toolbox: Toolbox) -> list[types.Diagnostic]:
    try:
        plan, report = read_plan(document.text, "open.plan" if document.is_plan_syntax else None)
        found = compile_read(
            plan, report, toolbox.specs, on_untrusted=toolbox.on_untrusted or "reject"
        ).warnings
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
