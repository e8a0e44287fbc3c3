"""The `text` pack. A word is a run of characters between white space."""

from typing import Annotated, TypedDict

from pacc_runtime import ToolContext, ToolError, tool
from pacc_tools._storage import read_text
from pacc_tools._workspace import Workspace

_MAX_LENGTH = 32 << 20


class WordCount(TypedDict):
    passed: bool
    word_count: int
    min_words: int
    max_words: int | None


@tool(effect="read")
def check_word_count(
    path: str, min_words: int, max_words: int | None = None, *, context: ToolContext
) -> WordCount:
    """Check that a file has at least `min_words` words, and at most `max_words`. Suits a validation."""
    if max_words is not None and max_words < min_words:
        raise ToolError(f"`max_words` ({max_words}) is less than `min_words` ({min_words}).")
    count = count_words(read_text(Workspace(context).file(path), path).content)
    passed = min_words <= count and (max_words is None or count <= max_words)
    return {"passed": passed, "word_count": count, "min_words": min_words, "max_words": max_words}


@tool(effect="pure")
def count_words(text: str) -> int:
    """The number of words in a text."""
    return len(text.split())


@tool(effect="pure")
def split_text(text: str, separator: Annotated[str | None, "By default, line breaks."] = None) -> list[str]:
    """Split a text into parts."""
    if separator == "":
        raise ToolError("`separator` is empty. Leave it out to split into lines.")
    if separator is not None:
        return text.split(separator)
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return lines if lines[-1] else lines[:-1]


@tool(effect="pure")
def join_text(parts: list[str], separator: str = "\n") -> str:
    """Join texts into one."""
    _check_length(sum(map(len, parts)) + len(separator) * (len(parts) - 1))
    return separator.join(parts)


@tool(effect="pure")
def replace_text(text: str, old: str, new: str) -> str:
    """Replace every occurrence of `old`, which is exact text and no regex."""
    if not old:
        raise ToolError("`old` is empty.")
    _check_length(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def _check_length(length: int) -> None:
    if length > _MAX_LENGTH:
        raise ToolError(f"The result would be longer than the limit of {_MAX_LENGTH:,} characters.")
