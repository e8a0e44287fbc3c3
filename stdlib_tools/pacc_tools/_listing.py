"""Finds files by glob, in an order that does not depend on the file system."""

import fnmatch
import os
import re
from collections.abc import Iterator
from pathlib import Path

from pacc_runtime import ToolError
from pacc_tools._workspace import Workspace, refusing

_MAX_PATTERN_LENGTH = 256
_MAX_ENTRIES = 500_000


class _Glob:
    """Matches a path name by name, keeping the set of positions reached, so `**` never backtracks."""

    def __init__(self, pattern: str, recursive: bool) -> None:
        if len(pattern) > _MAX_PATTERN_LENGTH:
            raise ToolError(f"The pattern is longer than {_MAX_PATTERN_LENGTH} characters.")
        if pattern.startswith("/") or ".." in pattern.split("/"):
            raise ToolError(
                f"The pattern `{pattern}` must stay inside the folder. Name the folder in `path`."
            )
        if re.search(r"\{[^{}]*,[^{}]*\}", pattern):
            raise ToolError(
                f"The pattern `{pattern}` has braces, which are not supported. Make a call for each."
            )
        self.parts = [part for part in pattern.split("/") if part not in ("", ".")] or ["*"]
        if recursive and "/" not in pattern:
            self.parts.insert(0, "**")
        if self.parts[-1] == "**" or pattern.endswith("/"):
            self.parts.append("*")
        self.end = len(self.parts)
        self.start = self._skipping({0})

    def after(self, state: set[int], name: str) -> set[int]:
        reached = set()
        for position in state - {self.end}:
            part = self.parts[position]
            if (part.startswith(".") or not name.startswith(".")) and fnmatch.fnmatchcase(name, part):
                reached.add(position if part == "**" else position + 1)
        return self._skipping(reached)

    def _skipping(self, state: set[int]) -> set[int]:
        """`**` also matches no folder at all."""
        for position, part in enumerate(self.parts):
            if part == "**" and position in state:
                state.add(position + 1)
        return state


def find_files(workspace: Workspace, path: str, pattern: str, recursive: bool = True) -> list[str]:
    """The sorted names of the files under `path` that match, and that a tool may read."""
    top = workspace.folder(path)
    glob = _Glob(pattern, recursive)
    return sorted(workspace.name(file) for file in _walk(workspace, top, glob))


def _walk(workspace: Workspace, top: Path, glob: _Glob) -> Iterator[Path]:
    pending, seen = [(top, glob.start)], 0
    while pending:
        folder, state = pending.pop()
        with refusing("list", workspace.name(folder)), os.scandir(folder) as scan:
            entries = list(scan)
        seen += len(entries)
        if seen > _MAX_ENTRIES:
            raise ToolError(f"There are more than {_MAX_ENTRIES:,} files to look at. Name a smaller folder.")
        for entry in entries:
            reached = glob.after(state, entry.name)
            if not reached or not _is_nameable(entry.name):
                continue
            if entry.is_dir(follow_symlinks=False):
                if reached != {glob.end} and not workspace.protects(folder / entry.name):
                    pending.append((folder / entry.name, reached))
            elif glob.end in reached and _is_usable(workspace, folder / entry.name, entry):
                yield folder / entry.name


def _is_nameable(name: str) -> bool:
    """A name that is not text could not be given back to a tool."""
    return name.isprintable() or not any(each < " " or "\ud800" <= each <= "\udfff" for each in name)


def _is_usable(workspace: Workspace, file: Path, entry: os.DirEntry[str]) -> bool:
    if not entry.is_symlink():
        return entry.is_file() and not workspace.protects(file)
    try:
        return workspace.file(str(file)).exists()
    except ToolError:
        return False
