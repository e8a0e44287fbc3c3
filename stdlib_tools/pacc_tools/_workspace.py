"""The files that tools may reach, by path or by glob: those of the working folder, less what pacc depends on.

A path is judged by where it really leads, before anything is opened: closing a second handle on the journal
would drop SQLite's locks. Names are compared without case, as they are on macOS and Windows.
A listing's order does not depend on the file system.
"""

import contextlib
import fnmatch
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from pacc_runtime import ToolContext, ToolError

_RESERVED = (".pacc", "pacc.toml")
_MAX_PATH_LENGTH = 4096
_MAX_PATTERN_LENGTH = 256
_MAX_ENTRIES = 500_000


@contextlib.contextmanager
def refusing(action: str, path: str) -> Iterator[None]:
    """Turn the system's errors into refusals. Only for work that changes no file when it fails."""
    try:
        yield
    except OSError as error:
        raise ToolError(f"Cannot {action} `{path}`: {(error.strerror or str(error)).lower()}.") from None


class Workspace:
    def __init__(self, context: ToolContext) -> None:
        self.root = Path(os.path.realpath(context.workdir))
        protected = (*context.protected, *(self.root / name for name in _RESERVED))
        self._protected = [os.path.realpath(path) for path in protected]
        self._prefixes = tuple(map(_as_prefix, self._protected))
        self._identities: set[tuple[int, int]] | None = None

    def folder(self, path: str) -> Path:
        """Where a path really leads, if a tool may go there. Nothing need be there yet."""
        if len(path) > _MAX_PATH_LENGTH:
            raise ToolError(f"The path `{path[:60]}...` is longer than {_MAX_PATH_LENGTH:,} characters.")
        if any(character < " " for character in path):
            raise ToolError(f"The path {path!r} holds a control character.")
        with refusing("use", path):
            real = Path(os.path.realpath(self.root / path))
        if not real.is_relative_to(self.root) or path.partition("/")[0] == "~":
            raise ToolError(f"The path `{path}` leads outside the working folder.")
        # After a loop of links `realpath` stops resolving, and may leave a link in what it returns.
        if os.path.realpath(real) != str(real):
            raise ToolError(f"The path `{path}` goes through a loop of links.")
        if self.protects(real):
            raise ToolError(
                f"The path `{path}` is protected: a plan cannot reach the journal, the configuration, "
                "the logins or a loaded tool file."
            )
        return real

    def file(self, path: str) -> Path:
        """As `folder`, for a path that is a regular file or is not there yet."""
        if not path.strip():
            raise ToolError("The path is empty.")
        real = self.folder(path)
        with refusing("use", path):
            try:
                mode = real.stat().st_mode
            except FileNotFoundError:
                mode = stat.S_IFREG
        if stat.S_ISDIR(mode) or path.endswith(("/", os.sep)):
            raise ToolError(f"The path `{path}` names a folder, and a file is needed.")
        if not stat.S_ISREG(mode):
            raise ToolError(f"The path `{path}` is a pipe, a socket or a device, and not a regular file.")
        return real

    def name(self, real: Path) -> str:
        """A path as results give it: from the working folder, with forward slashes."""
        return real.relative_to(self.root).as_posix()

    def protects(self, real: Path) -> bool:
        inner_parts = real.parts[len(self.root.parts) :]
        if any(part.casefold() in _RESERVED for part in inner_parts):
            return True
        return _as_prefix(str(real)).startswith(self._prefixes) or self._is_protected_twin(real)

    def _is_protected_twin(self, real: Path) -> bool:
        """Whether the file is a hard link to a protected one."""
        try:
            status = real.stat()
        except OSError:
            return False
        if status.st_nlink < 2 or not stat.S_ISREG(status.st_mode):
            return False
        if self._identities is None:
            self._identities = {identity for path in self._protected for identity in _identities(path)}
        return (status.st_dev, status.st_ino) in self._identities


def _as_prefix(path: str) -> str:
    return os.path.join(path, "").casefold()


def _identities(path: str) -> Iterator[tuple[int, int]]:
    inside = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]
    for file in (path, *inside):
        with contextlib.suppress(OSError):
            status = os.stat(file)
            yield status.st_dev, status.st_ino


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
        self.start = self._past_wildcards({0})

    def after(self, state: set[int], name: str) -> set[int]:
        reached = set()
        for position in state - {self.end}:
            part = self.parts[position]
            if (part.startswith(".") or not name.startswith(".")) and fnmatch.fnmatchcase(name, part):
                reached.add(position if part == "**" else position + 1)
        return self._past_wildcards(reached)

    def _past_wildcards(self, state: set[int]) -> set[int]:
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
