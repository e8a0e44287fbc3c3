"""The `data` pack: JSON, JSON Lines and CSV files in the working folder."""

import json
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pacc_runtime import ToolContext, ToolError, parse_json, tool
from pacc_tools._csv import convert_numbers, read_table, table_lines
from pacc_tools._storage import FileText, check_size, lock_for, read_text, write_text
from pacc_tools._workspace import Workspace

_Encoding = Annotated[str | None, 'Only for a file that is not Unicode, such as "cp1252".']
_Delimiter = Literal[",", ";", "\t", "|"]
# Not `splitlines`, which also breaks at characters that a JSON string may hold.
_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_OPENING_FENCE = re.compile(r"(\s*+)```[a-z]*+[ \t]*+(?=[\r\n])", re.IGNORECASE)


@tool(effect="read")
def read_json(path: str, encoding: _Encoding = None, *, context: ToolContext) -> Any:
    """The value in a JSON file."""
    if not (text := _read(path, encoding, context)).strip():
        raise ToolError(f"`{path}` is empty.")
    try:
        return parse_json(text)
    except json.JSONDecodeError as error:
        lines = _LINE_BREAK.split(text[: error.pos])
        several = len(lines) > 1 and "has ended" in error.msg
        advice = " For a file with one value on each line, use `read_jsonl`." if several else ""
        raise _not_json(path, len(lines), len(lines[-1]) + 1, error.msg + advice) from None


@tool(effect="write", idempotent=True, key=["path"])
def write_json(path: str, value: Any, *, context: ToolContext) -> str:
    """Create or overwrite a JSON file. Returns its path."""
    encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, indent=2)
    return _write(path, _joined(encoder.iterencode(value), path) + "\n", context)


@tool(effect="read")
def read_jsonl(path: str, encoding: _Encoding = None, *, context: ToolContext) -> list[Any]:
    """The values in a JSON Lines file, which has one on each line."""
    values = []
    for number, line in enumerate(_LINE_BREAK.split(_read(path, encoding, context)), 1):
        # Files that were joined keep their byte order marks.
        line = line.lstrip("\ufeff")
        if line.strip() and not line.lstrip().startswith(("//", "#")):
            try:
                values.append(parse_json(line))
            except json.JSONDecodeError as error:
                advice = "" if values else " For one value that spans several lines, use `read_json`."
                raise _not_json(path, number, error.colno, error.msg + advice) from None
    return values


@tool(effect="write", idempotent=True, key=["path"])
def write_jsonl(path: str, values: list[Any], *, context: ToolContext) -> str:
    """Create or overwrite a JSON Lines file, with one value on each line. Returns its path."""
    text = _joined((json.dumps(value, ensure_ascii=False, allow_nan=False) + "\n" for value in values), path)
    # Other readers take these for line breaks.
    return _write(path, re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text), context)


@tool(effect="read")
def read_csv(
    path: str,
    numbers: Annotated[list[str] | None, "The columns to read as numbers. All others are text."] = None,
    decimal: Annotated[Literal[".", ","] | None, "The decimal mark, where the numbers leave it open."] = None,
    delimiter: Annotated[_Delimiter | None, "By default, it is detected."] = None,
    skip_lines: Annotated[int | None, "Lines above the header, such as a title."] = None,
    header: Annotated[bool, "If false, the columns are named column_1, column_2 and so on."] = True,
    extra_cells: Annotated[bool, "Keep cells beyond the header's, instead of failing."] = False,
    encoding: _Encoding = None,
    *,
    context: ToolContext,
) -> list[dict[str, Any]]:
    """The rows of a CSV or TSV file, as objects by column name."""
    text = _read(path, encoding, context)
    table = read_table(
        text, path, delimiter=delimiter, skip_lines=skip_lines, header=header, extra_cells=extra_cells
    )
    for column in dict.fromkeys(numbers or ()):
        convert_numbers(table, column, decimal, path)
    return table.rows


@tool(effect="write", idempotent=True, key=["path"])
def write_csv(
    path: str,
    rows: Annotated[list[dict[str, Any]] | list[list[Any]], "Objects by column name, or lists of cells."],
    columns: Annotated[list[str] | None, "The header, in order. By default, the objects' keys."] = None,
    delimiter: Annotated[_Delimiter | None, "By default a comma, or a tab in a .tsv file."] = None,
    bom: Annotated[bool, "Start with a byte order mark, which Excel needs for accents."] = False,
    protect_digits: Annotated[bool, "Write text such as 007 as '007, so that spreadsheets keep it."] = True,
    *,
    context: ToolContext,
) -> str:
    """Create or overwrite a CSV file. Text never becomes a formula in a spreadsheet. Returns its path."""
    separator = delimiter or ("\t" if path.lower().endswith(".tsv") else ",")
    text = _joined(table_lines(rows, columns, separator, protect_digits), path)
    return _write(path, "\ufeff" + text if bom else text, context)


def _read(path: str, encoding: str | None, context: ToolContext) -> str:
    # A file that was saved twice over can have two byte order marks.
    text = read_text(Workspace(context).file(path), path, encoding).content.lstrip("\ufeff")
    # What was copied from a chat may keep its code fence. The lines stay, so that messages count them rightly.
    if (fence := _OPENING_FENCE.match(text)) and text.rstrip().endswith(("\n```", "\r```")):
        return fence[1] + text[fence.end() :].rstrip().removesuffix("```")
    return text


def _write(path: str, content: str, context: ToolContext) -> str:
    workspace = Workspace(context)
    real = workspace.file(path)
    with lock_for(real):
        write_text(real, path, FileText(content))
    return workspace.name(real)


def _joined(pieces: Iterable[str], path: str) -> str:
    """Stops at the size limit: a small value that shares its parts can be a huge text."""
    kept, size = [], 0
    for piece in pieces:
        size += len(piece)
        check_size(size, path)
        kept.append(piece)
    return "".join(kept)


def _not_json(path: str, line: int, column: int, problem: str) -> ToolError:
    return ToolError(f"`{path}` cannot be read as JSON, at line {line}, column {column}. {problem}")
