"""Keeps file tools inside the working folder, and away from what pacc itself depends on.

A path is judged by where it really leads, before anything is opened: closing a second handle on the journal
would drop SQLite's locks. Names are compared without case, as they are on macOS and Windows.
"""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from pacc_runtime import ToolContext, ToolError

_RESERVED = (".pacc", "pacc.toml")
_MAX_PATH_LENGTH = 4096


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
                f"The path `{path}` is protected: a plan cannot reach the journal, the configuration "
                "or a loaded tool file."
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
