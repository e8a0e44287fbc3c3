"""The `files` pack: text files, images and PDFs in the working folder."""

import base64
import json
import os
import re
from collections.abc import Iterator
from typing import Annotated, Literal, TypedDict

from pacc_runtime import ToolContext, ToolError, tool
from pacc_tools._storage import (
    FileText,
    append_text,
    check_size,
    lock_for,
    make_folders,
    read_bytes,
    read_text,
    write_text,
)
from pacc_tools._workspace import Workspace, find_files, refusing

_MAX_LISTED = 100_000
_MAX_MATCHES = 10_000
_EXCERPT_LENGTH = 300
_MAX_MEDIA_BYTES = 20 << 20
# The kinds that models take, by how their files begin.
_MEDIA = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"(?:\xef\xbb\xbf)?\s{0,1024}%PDF-",
}

_Encoding = Annotated[str | None, 'Only for a file that is not Unicode, such as "cp1252".']
_Pattern = Annotated[str, 'A glob, such as "*.md" or "src/**/test_*.py".']


class Edit(TypedDict):
    path: str
    replacements: int


class Media(TypedDict):
    type: Literal["image", "document"]
    path: str
    mimeType: str
    data: Annotated[str, "Base64."]


class Match(TypedDict):
    path: str
    line: int
    text: str


class Search(TypedDict):
    matches: list[Match]
    truncated: bool
    skipped: Annotated[list[str], "Files that could not be read as text."]


@tool(effect="read")
def read_file(path: str, encoding: _Encoding = None, *, context: ToolContext) -> str:
    """Return the whole text of a file. Paths start from the working folder."""
    return read_text(Workspace(context).file(path), path, encoding).content


@tool(effect="read")
def read_media(path: str, *, context: ToolContext) -> Media:
    """Read an image or a PDF. A model sees it when the whole result is in a `context`."""
    workspace = Workspace(context)
    real = workspace.file(path)
    data = read_bytes(real, path, _MAX_MEDIA_BYTES)
    mime_type = next((name for name, start in _MEDIA.items() if re.match(start, data, re.DOTALL)), None)
    if mime_type is None:
        raise ToolError(f"`{path}` is not a PNG, JPEG, GIF, WebP or PDF file. For text, use `read_file`.")
    return {
        "type": "image" if mime_type.startswith("image/") else "document",
        "path": workspace.name(real),
        "mimeType": mime_type,
        "data": base64.b64encode(data).decode(),
    }


@tool(effect="write", idempotent=True, key=["path"])
def write_file(path: str, content: str, *, context: ToolContext) -> str:
    """Create or overwrite a text file, creating missing folders. Returns its path."""
    workspace = Workspace(context)
    real = workspace.file(path)
    with lock_for(real):
        write_text(real, path, FileText(content))
    return workspace.name(real)


@tool(effect="write")
def append_file(path: str, content: str, *, context: ToolContext) -> str:
    """Add text to the end of a file, creating it if needed. No newline is added. Returns its path."""
    workspace = Workspace(context)
    real = workspace.file(path)
    with lock_for(real):
        append_text(real, path, content)
    return workspace.name(real)


@tool(effect="write")
def edit_file(
    path: str,
    old_string: str,
    new_string: str,
    replace_all: bool = False,
    encoding: _Encoding = None,
    *,
    context: ToolContext,
) -> Edit:
    """Replace exact text in a file. `old_string` must occur exactly once, unless `replace_all` is true."""
    if not old_string:
        raise ToolError("`old_string` is empty. To add text, use `append_file` or `write_file`.")
    workspace = Workspace(context)
    real = workspace.file(path)
    with lock_for(real):
        text = read_text(real, path, encoding)
        old, new = _with_line_endings_of(text.content, old_string, new_string)
        count = _count_places(text.content, old, path, replace_all)
        check_size(len(text.content) + count * (len(new) - len(old)), path)
        write_text(real, path, text._replace(content=text.content.replace(old, new)))
    return {"path": workspace.name(real), "replacements": count}


@tool(effect="write", idempotent=True, key=["output_path"])
def assemble_files(
    output_path: str, input_paths: list[str] | str, separator: str = "\n\n", *, context: ToolContext
) -> str:
    """Join a list of text files, in order, into one file. Returns its path."""
    workspace = Workspace(context)
    output = workspace.file(output_path)
    parts, size = [], -len(separator)
    for path in _as_paths(input_paths):
        real = workspace.file(path)
        if real == output:
            raise ToolError(f"`{output_path}` is both the output and an input. Choose another `output_path`.")
        parts.append(read_text(real, path).content)
        size += len(separator) + len(parts[-1])
        check_size(size, output_path)
    with lock_for(output):
        write_text(output, output_path, FileText(separator.join(parts)))
    return workspace.name(output)


@tool(effect="write", idempotent=True)
def create_directory(path: str, *, context: ToolContext) -> str:
    """Create a folder and its parents, unless it exists. Returns its path."""
    workspace = Workspace(context)
    real = workspace.folder(path)
    with refusing("create the folder", path):
        make_folders(real)
    return workspace.name(real)


@tool(effect="read")
def file_exists(path: str, *, context: ToolContext) -> bool:
    """Whether a file or a folder exists."""
    return os.path.exists(Workspace(context).folder(path))


@tool(effect="read")
def list_files(
    path: str = ".", pattern: _Pattern = "*", recursive: bool = True, *, context: ToolContext
) -> list[str]:
    """The sorted paths of the files under a folder, ready for `read_file`. Hidden files are left out."""
    names = find_files(Workspace(context), path, pattern, recursive)
    if len(names) > _MAX_LISTED:
        raise ToolError(f"More than {_MAX_LISTED:,} files match. Give a narrower `path` or `pattern`.")
    return names


@tool(effect="read")
def search_files(
    query: str,
    path: str = ".",
    pattern: _Pattern = "*",
    ignore_case: bool = False,
    max_results: int = 100,
    *,
    context: ToolContext,
) -> Search:
    """Find the lines that hold `query`, which is exact text and no regex, in a file or under a folder."""
    if not query or "\n" in query or "\r" in query:
        raise ToolError("`query` must be some text on one line.")
    if not 1 <= max_results <= _MAX_MATCHES:
        raise ToolError(f"`max_results` must be from 1 to {_MAX_MATCHES:,}.")
    workspace = Workspace(context)
    is_folder = os.path.isdir(workspace.folder(path))
    found: Search = {"matches": [], "truncated": False, "skipped": []}
    for name in find_files(workspace, path, pattern) if is_folder else [workspace.name(workspace.file(path))]:
        try:
            content = read_text(workspace.file(name), name).content
        except ToolError:
            if not is_folder:
                raise
            found["skipped"].append(name)
            continue
        for line, text in _matching_lines(content, query, ignore_case):
            if len(found["matches"]) == max_results:
                found["truncated"] = True
                return found
            found["matches"].append({"path": name, "line": line, "text": text})
    return found


def _with_line_endings_of(content: str, old: str, new: str) -> tuple[str, str]:
    """People and models write "\\n", whatever the file uses."""
    for ending in ("\r\n", "\r"):
        only = ending in content and content.count("\n") == content.count(ending) * (len(ending) - 1)
        if only or (old not in content and _ending_lines(old, ending) in content):
            return _ending_lines(old, ending), _ending_lines(new, ending)
    return old, new


def _ending_lines(text: str, ending: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", ending)


def _count_places(content: str, old: str, path: str, replace_all: bool) -> int:
    first = content.find(old)
    if first < 0:
        raise ToolError(f"`old_string` does not occur in `{path}`. It must match exactly, spaces included.")
    # `count` misses occurrences that overlap.
    if not replace_all and content.find(old, first + 1) >= 0:
        raise ToolError(
            f"`old_string` occurs {max(content.count(old), 2)} times in `{path}`. "
            "Include more of the text around it, or set `replace_all`."
        )
    return content.count(old)


def _as_paths(given: list[str] | str) -> list[str]:
    """Plans written for Conductor pass the list as JSON text."""
    try:
        paths = json.loads(given) if isinstance(given, str) else given
    except (ValueError, RecursionError):
        paths = None
    if not (isinstance(paths, list) and paths and all(isinstance(path, str) for path in paths)):
        raise ToolError("`input_paths` must be a list of one path or more.")
    return paths


def _matching_lines(content: str, query: str, ignore_case: bool) -> Iterator[tuple[int, str]]:
    fold = str.casefold if ignore_case else str
    query = fold(query)
    if query not in fold(content):
        return
    # Not `splitlines`, which also breaks where no editor does.
    for number, line in enumerate(re.split(r"\r\n|\r|\n", content), 1):
        if (at := fold(line).find(query)) >= 0:
            start = max(0, min(at - _EXCERPT_LENGTH // 3, len(line) - _EXCERPT_LENGTH))
            yield number, line[start : start + _EXCERPT_LENGTH]
