"""Decides which tools a document gets.

Only the server's command line can allow tool code. Nothing that the editor sends and nothing in a folder can, and a
`pacc.toml` is not even read unless its own folder is trusted.
"""

import asyncio
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import attrs

from pacc.config.sources import DEFAULT_PACKS, is_module_name
from pacc.lsp.tools import Toolbox, load_apart
from pacc.toolsources.loader import load_tools

_NOT_ALLOWED = (
    "This folder's own tools are not loaded, since that runs their code. To allow it, start `pacc lsp` with "
    "`--trust FOLDER` or `--tools FILE`. In VS Code, add the folder to the user setting `pacc.trustedFolders`."
)
_NOT_LOADED = "It may be among the tools that could not be loaded."

_Stamps = dict[Path, tuple[int, int] | None]


class Toolboxes:
    """A folder's tools are loaded when a document first needs them, and again when their files have changed."""

    def __init__(
        self, sources: Sequence[str], trusted: Sequence[Path], on_loaded: Callable[[Toolbox], None]
    ) -> None:
        self._sources = [_anchored(source) for source in sources]
        self._trusted = sorted((folder.resolve() for folder in trusted), key=lambda f: -len(f.parts))
        self._on_loaded = on_loaded
        self._loaded: dict[Path | None, tuple[Toolbox, _Stamps]] = {}
        self._locks = {folder: asyncio.Lock() for folder in (None, *self._trusted)}

    async def for_file(self, path: Path | None) -> Toolbox:
        parents = Path(os.path.realpath(path)).parents if path else ()
        folder = next((folder for folder in self._trusted if folder in parents), None)
        # A request that is cancelled must not end a load that others wait for.
        return await asyncio.shield(self._for_folder(folder))

    def forget_failures(self) -> None:
        """The cause of a failure may lie in any file, such as that of a package that was missing."""
        self._loaded = {folder: kept for folder, kept in self._loaded.items() if not kept[0].problems}

    async def _for_folder(self, folder: Path | None) -> Toolbox:
        async with self._locks[folder]:
            toolbox, stamps = self._loaded.get(folder, (None, {}))
            if toolbox is None or stamps != _stamps(stamps):
                toolbox, stamps = self._loaded[folder] = await self._load(folder)
                self._on_loaded(toolbox)
            return toolbox

    async def _load(self, folder: Path | None) -> tuple[Toolbox, _Stamps]:
        configurations = [folder / "pacc.toml"] if folder else []
        sources = [*(str(file) for file in configurations if os.path.exists(file)), *self._sources]
        # Taken first, so that an edit made during the load is noticed.
        stamps = _stamps([*configurations, *(Path(source) for source in sources if os.path.isabs(source))])
        toolbox = await load_apart(sources, folder) if sources else Toolbox()
        if not toolbox.specs:
            toolbox = toolbox.joined(_standard_packs())
        caveat = _NOT_LOADED if toolbox.problems else "" if folder or sources else _NOT_ALLOWED
        return attrs.evolve(toolbox, caveat=caveat), _stamps(toolbox.files) | stamps


@functools.cache
def _standard_packs() -> Toolbox:
    return Toolbox.of(load_tools(DEFAULT_PACKS))


def _anchored(source: str) -> str:
    """A path starts from the current folder. A module's name never does, for the folder could supply it."""
    return source if is_module_name(source) else os.path.abspath(os.path.expanduser(source))


def _stamps(files: Iterable[Path]) -> _Stamps:
    return {file: _stamp(file) for file in files}


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size
