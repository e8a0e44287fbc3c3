"""An editor: pygls's client, talking to a real `pacc lsp` over its standard streams."""

import asyncio
import contextlib
import os
import sys
from collections import defaultdict
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient

_DEADLINE_SECONDS = 120


class Editor:
    def __init__(self, folder):
        self.folder = folder
        self.client = LanguageClient("editor", "1")
        self.messages = []
        self._published = defaultdict(asyncio.Queue)
        self._version = 0

        @self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def published(params):
            self._published[params.uri].put_nowait(params)

        @self.client.feature(types.WINDOW_SHOW_MESSAGE)
        def shown(params):
            self.messages.append(params.message)

    def document(self, name):
        return types.TextDocumentIdentifier((self.folder / name).as_uri())

    async def open(self, name, text, language="pacc"):
        """Like `change`, it gives the diagnostics of that text."""
        self._version += 1
        item = types.TextDocumentItem(self.document(name).uri, language, self._version, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return await self.diagnostics(name, self._version)

    async def change(self, name, text):
        self._version += 1
        document = types.VersionedTextDocumentIdentifier(self._version, self.document(name).uri)
        changes = [types.TextDocumentContentChangeWholeDocument(text)]
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, changes))
        return await self.diagnostics(name, self._version)

    async def close(self, name):
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.document(name)))
        return await self.diagnostics(name, None)

    async def diagnostics(self, name, version):
        while (published := await self._published[self.document(name).uri].get()).version != version:
            pass
        return list(published.diagnostics)

    async def complete(self, name, line, column):
        params = types.CompletionParams(self.document(name), types.Position(line, column))
        return [item.label for item in await self.client.text_document_completion_async(params)]

    async def hover(self, name, line, column):
        params = types.HoverParams(self.document(name), types.Position(line, column))
        return await self.client.text_document_hover_async(params)

    async def definition(self, name, line, column):
        params = types.DefinitionParams(self.document(name), types.Position(line, column))
        return await self.client.text_document_definition_async(params)

    async def format(self, name):
        params = types.DocumentFormattingParams(self.document(name), types.FormattingOptions(2, True))
        return await self.client.text_document_formatting_async(params)


@contextlib.asynccontextmanager
async def editing(folder, *arguments, environment=None, options=None):
    """The server starts in the folder, as most editors start it."""
    editor = Editor(folder)
    client, command = editor.client, str(Path(sys.executable).with_name("pacc"))
    await client.start_io(command, "lsp", *arguments, cwd=folder, env=os.environ | (environment or {}))
    try:
        async with asyncio.timeout(_DEADLINE_SECONDS):
            await client.initialize_async(
                types.InitializeParams(
                    types.ClientCapabilities(), root_uri=folder.as_uri(), initialization_options=options
                )
            )
            client.initialized(types.InitializedParams())
            yield editor
            await client.shutdown_async(None)
            client.exit(None)
            assert await client._server.wait() == 0
    finally:
        with contextlib.suppress(ProcessLookupError):
            client._server.kill()
        await client.stop()
