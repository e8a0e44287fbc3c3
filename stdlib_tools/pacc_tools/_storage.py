"""Reads and writes text files. Line endings are never translated, and a legacy encoding is never guessed.

A write is whole or absent, and is on the disk before it returns. `ToolError` means that no file changed.
In each function `real` has passed the workspace's checks, and `path` is the name to use in messages.
"""

import codecs
import contextlib
import json
import os
import re
import stat
import threading
from pathlib import Path
from typing import NamedTuple

from pacc_runtime import ToolError
from pacc_tools._workspace import refusing

MAX_FILE_BYTES = 32 << 20

# To write a file back in its own byte order. UTF-32's first mark starts with UTF-16's, so it comes before.
_MARKS = {
    "\ufeff".encode(name): name for name in ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
}
# Python has other codecs, which are no encodings of files, and some of which take quadratic time.
_FILE_ENCODING = re.compile(r"utf-(8|16-|32-)|ascii|cp\d|iso8859|mac-|koi8|shift_jis|euc_|gb|big5|tis")
_SAMPLE_BYTES = 1 << 16
# Whatever takes a file's place after the checks is neither followed nor waited for.
_CAUTIOUS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_LOCKS = [threading.Lock() for _ in range(64)]


class FileText(NamedTuple):
    content: str
    encoding: str = "utf-8"
    # The byte order mark, which is no part of the content.
    mark: bytes = b""


def lock_for(real: Path) -> threading.Lock:
    """Held around each change, so that parallel steps lose none of each other's."""
    return _LOCKS[hash(str(real).casefold()) % len(_LOCKS)]


def check_size(size: int, path: str, limit: int | None = None) -> None:
    limit = limit or MAX_FILE_BYTES
    if size > limit:
        raise ToolError(f"`{path}` is, or would be, larger than the limit of {limit >> 20} MiB.")


def read_bytes(real: Path, path: str, limit: int | None = None) -> bytes:
    with refusing("read", path), open(os.open(real, os.O_RDONLY | _CAUTIOUS), "rb") as file:
        check_size(os.fstat(file.fileno()).st_size, path, limit)
        return file.read()


def read_text(real: Path, path: str, encoding: str | None = None) -> FileText:
    return _decode(read_bytes(real, path), path, encoding, whole=True)


def write_text(real: Path, path: str, text: FileText) -> None:
    data = text.mark + _encode(text.content, text.encoding, path)
    check_size(len(data), path)
    with refusing("write", path):
        old = real.stat() if real.exists() else None
        if old:
            _check_writable(real, path)
        make_folders(real.parent)
        _replace(real, data, old)
    _sync_folder(real.parent)


def append_text(real: Path, path: str, content: str) -> None:
    """Add to a file in its own encoding, at a cost that does not grow with the file."""
    if not os.path.exists(real):
        write_text(real, path, FileText(content))
        return
    with refusing("write", path):
        _check_writable(real, path)
        descriptor = os.open(real, os.O_RDWR | os.O_APPEND | _CAUTIOUS)
    with open(descriptor, "rb", buffering=0) as file:
        size = os.fstat(descriptor).st_size
        encoding = _decode(file.read(_SAMPLE_BYTES), path, None, whole=size <= _SAMPLE_BYTES).encoding
        data = _encode(content, encoding, path)
        check_size(size + len(data), path)
        try:
            _write_all(descriptor, data)
        except OSError:
            os.ftruncate(descriptor, size)
            with refusing("write", path):
                raise


def make_folders(real: Path) -> None:
    for folder in reversed([folder for folder in (real, *real.parents) if not folder.is_dir()]):
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


def _check_writable(real: Path, path: str) -> None:
    # The system would let root, and anyone who renames over the file, ignore its mode.
    if not (real.stat().st_mode & 0o222 and os.access(real, os.W_OK)):
        raise ToolError(f"Cannot write `{path}`: the file is read-only.")


def _replace(real: Path, data: bytes, old: os.stat_result | None) -> None:
    temporary = real.with_name(f".pacc-{os.urandom(8).hex()}.tmp")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _CAUTIOUS, 0o600 if old else 0o666)
    try:
        try:
            if old and os.name == "posix":
                with contextlib.suppress(OSError):  # Only root may give a file away.
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(old.st_mode) & ~(stat.S_ISUID | stat.S_ISGID))
            _write_all(descriptor, data)
        finally:
            os.close(descriptor)
        os.replace(temporary, real)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]
    os.fsync(descriptor)


def _sync_folder(folder: Path) -> None:
    # Windows and some network file systems cannot sync a folder.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _decode(data: bytes, path: str, asked: str | None, *, whole: bool) -> FileText:
    encoding = file_encoding(asked) if asked else json.detect_encoding(data)
    try:
        # Incremental, since a sample may end in the middle of a character.
        content = codecs.getincrementaldecoder(encoding)().decode(data, whole)
    except UnicodeDecodeError as error:
        if encoding != "utf-8" or asked or b"\0" not in data:
            line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
            raise ToolError(
                f"`{path}` is not {encoding.upper().removesuffix('-SIG')} text, from line {line}. "
                'Read it with the `encoding` that it was saved in, such as "cp1252".'
            ) from None
        content = "\0"
    if "\0" in content:
        raise ToolError(
            f"`{path}` is a binary file, not text. For an image or a PDF, use `read_media`. "
            'If it is UTF-16 without a byte order mark, read it with the `encoding` "utf-16-le".'
        )
    for mark, name in _MARKS.items():
        if data.startswith(mark) and name.startswith(encoding.removesuffix("-sig")):
            # A codec that is told its byte order leaves the mark in the text.
            return FileText(content[1:] if name == encoding else content, name, mark)
    return FileText(content, encoding)


def file_encoding(asked: str) -> str:
    try:
        name = codecs.lookup(asked[:40]).name.removesuffix("-sig")
    except (LookupError, ValueError):
        name = ""
    if not _FILE_ENCODING.match(name):
        raise ToolError(
            f'`{asked[:40]}` is not a usable encoding. Some that are: "cp1252", "utf-16-le", "gbk".'
        )
    return name


def _encode(content: str, encoding: str, path: str) -> bytes:
    if "\0" in content:
        raise ToolError(f"Cannot write `{path}`: the text holds a NUL character, which makes a file binary.")
    try:
        return content.encode(encoding)
    except UnicodeEncodeError as error:
        character = f"U+{ord(content[error.start]):04X}"
        raise ToolError(f"Cannot write `{path}`: {encoding.upper()} has no character {character}.") from None
