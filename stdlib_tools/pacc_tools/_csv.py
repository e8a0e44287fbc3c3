"""Reads and writes CSV as spreadsheets and people save it.

Reading drops no text, and refuses what is ambiguous. Writing keeps text from becoming a formula or a number.
"""

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from pacc_runtime import ToolError
from pacc_runtime.suggest import listed, suggestion
from pacc_tools._storage import MAX_FILE_BYTES

# A spreadsheet takes an apostrophe to mean text. Text that has some already gets one more, so reading can undo it.
_FORMULA = re.compile(r"'*+(?:[\t\r\n]|[\s\ufeff]*+(?!-[0-9]+(?:[.,][0-9]+)?\Z)[=+\-@＝＋－＠]|(?i:sep=))")
# Digits that a spreadsheet would change: it drops leading zeros, keeps 15 digits, and reads `1E5` as 100000.
_FRAGILE_DIGITS = re.compile(r"'*+(?:0[0-9]+|[0-9]{16,}|[0-9]+[eE][0-9]+)\Z")
# Any delimiter, since a spreadsheet splits at that of its own locale.
_NEEDS_QUOTES = re.compile(r'[,;\t|"\r\n]|\A\s|\s\Z')
_MAX_NUMBER_LENGTH = 4_000
_TO_ASCII = str.maketrans("０１２３４５６７８９．，＋－−’\u00a0\u202f", "0123456789.,+--'  ")
_ACCOUNTANTS_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SEP_LINE = re.compile(r'("?)sep=([^\r\n"])\1[,;\t ]*(?:\r\n|\r|\n|\Z)', re.IGNORECASE)
_SAMPLE_ROWS = 200
# One wide row makes every short row as wide, so a small file can describe a huge table.
_MAX_CELLS = 10_000_000


def _number_pattern(mark: str, other: str) -> re.Pattern[str]:
    group = f"[{other}' ]"
    whole = (
        rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"
    )
    return re.compile(
        rf"(?P<sign>[-+]?)(?=[{mark}]?[0-9])(?P<whole>{whole})?(?:[{mark}](?P<part>[0-9]*))?(?P<power>[eE][-+]?[0-9]+)?"
    )


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


class CsvTable(NamedTuple):
    columns: list[str]
    rows: list[dict[str, Any]]
    # Where each row starts in the file.
    lines: list[int]


def convert_numbers(table: CsvTable, column: str, decimal: str | None, path: str) -> None:
    """Make a column's cells numbers, and its empty cells null. One decimal mark must fit them all."""
    if not table.columns:
        raise ToolError(f"`{path}` is empty, so it has no column `{column[:100]}`.")
    if column not in table.columns:
        hint = suggestion(column, table.columns, "columns")
        raise ToolError(f"`{path}` has no column `{column[:100]}`.{hint}")
    cells = [row[column].strip() for row in table.rows]

    def place(index: int) -> str:
        return (
            f"`{cells[index][:40]}`, in the column `{column[:100]}` on line {table.lines[index]} of `{path}`,"
        )

    attempts = [_numbers(cells, mark) for mark in decimal or _NUMBERS]
    readings = [values for values in attempts if len(values) == len(cells)]
    if not readings:
        index = max(map(len, attempts))
        raise ToolError(
            f"{place(index)} is not a number like the others. Leave the column out of `numbers` to read it as text."
        )
    for index, (row, value, other) in enumerate(zip(table.rows, readings[0], readings[-1], strict=True)):
        if value != other:
            raise ToolError(f'{place(index)} could be {value} or {other}. Set `decimal` to "." or ",".')
        row[column] = value


def _numbers(cells: list[str], mark: str) -> list[float | None]:
    """The cells' values, up to the first that is no number."""
    values: list[float | None] = []
    for cell in cells:
        value = _number(cell, mark) if cell else None
        if cell and value is None:
            break
        values.append(value)
    return values


def _number(cell: str, mark: str) -> float | None:
    cell = cell.translate(_TO_ASCII)
    if negative := _ACCOUNTANTS_NEGATIVE.fullmatch(cell):
        cell = f"-{negative[1] or negative[2]}"
    if len(cell) > _MAX_NUMBER_LENGTH or (match := _NUMBERS[mark].fullmatch(cell)) is None:
        return None
    whole = match["sign"] + re.sub(r"\D", "", match["whole"] or "0")
    if match["part"] is None and match["power"] is None:
        return int(whole)
    value = float(f"{whole}.{match['part'] or 0}{match['power'] or ''}")
    return value if math.isfinite(value) else None


def _unguarded(cell: str) -> str:
    """A cell without the apostrophe that kept it text."""
    if cell.startswith("'") and (_FORMULA.match(cell) or _FRAGILE_DIGITS.match(cell)):
        return cell[1:]
    return cell


def table_lines(
    rows: Sequence[Any], columns: list[str] | None, delimiter: str, digits: bool
) -> Iterator[str]:
    def line(values: Sequence[Any]) -> str:
        # An empty line would be no row.
        return (delimiter.join(_cell(value, digits) for value in values) or '""') + "\r\n"

    if columns is None and rows and isinstance(rows[0], dict):
        columns = list(dict.fromkeys(key for row in rows for key in row))
    if columns:
        yield line(columns)
    known = set(columns or ())
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            if columns is not None and len(row) != len(columns):
                raise ToolError(f"Row {number} has {len(row)} cells, and `columns` has {len(columns)}.")
            yield line(row)
        elif unknown := [key for key in row if key not in known]:
            raise ToolError(f"Row {number} has {listed(unknown)}, which `columns` lacks, and would lose it.")
        else:
            yield line([row.get(name) for name in columns or ()])


def _cell(value: Any, digits: bool) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        text = json.dumps(value, ensure_ascii=False)
    elif _FORMULA.match(value) or (_FRAGILE_DIGITS.match(value) and (digits or value.startswith("'"))):
        text = "'" + value
    else:
        text = value
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _Body(NamedTuple):
    """The text from the header on, and the number of lines above it."""

    text: str
    offset: int
    path: str

    def rows(self, delimiter: str, *, spaced: bool = False) -> Iterator[_Row]:
        """Those that hold anything. A lone `""` does: it is how an empty cell of a single column is written."""
        lines = io.StringIO(self.text, newline="")
        reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=spaced)
        line = self.offset + 1
        try:
            for cells in reader:
                if cells == [""] or any(map(str.strip, cells)):
                    yield _Row(line, cells)
                line = self.offset + reader.line_num + 1
        except csv.Error as error:
            problem = "is never closed" if "end of data" in str(error) else "has text after its closing quote"
            raise ToolError(
                f"A quoted cell in the row on line {line} of `{self.path}` {problem}. "
                "A quote inside a quoted cell must be doubled."
            ) from None


def read_table(
    text: str, path: str, *, delimiter: str | None, skip_lines: int | None, header: bool, extra_cells: bool
) -> CsvTable:
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    declared = _SEP_LINE.match(text)
    body = _skip(text, max(_checked(skip_lines), 1 if declared else 0), path)
    delimiter = delimiter or (declared[2] if declared else _detect_delimiter(body))
    rows = list(body.rows(delimiter, spaced=_is_spaced(body, delimiter)))
    if not rows:
        return CsvTable([], [], [])
    if len(rows[0].cells) > 1:
        rows = [row for row in rows if row.cells != [""]]
    if not header:
        return _table([], rows, path)
    if skip_lines is None:
        _check_no_title(rows, path)
    if not extra_cells:
        _check_widths(rows, path)
    return _table(rows[0].cells, rows[1:], path)


def _checked(skip_lines: int | None) -> int:
    if skip_lines is not None and skip_lines < 0:
        raise ToolError("`skip_lines` must be 0 or more.")
    return skip_lines or 0


def _skip(text: str, count: int, path: str) -> _Body:
    lines = io.StringIO(text, newline="")
    for number in range(count):
        if not lines.readline():
            raise ToolError(f"`skip_lines` is {count}, and `{path}` has only {number} lines.")
    # DOS ends a file with Ctrl-Z.
    return _Body(lines.read().removesuffix("\x1a"), count, path)


def _sample(body: _Body, delimiter: str, count: int, *, spaced: bool) -> list[_Row]:
    """The first rows, as far as they can be read with this delimiter."""
    rows: list[_Row] = []
    try:
        rows.extend(islice(body.rows(delimiter, spaced=spaced), count))
    except ToolError:
        return rows
    return rows


def _detect_delimiter(body: _Body) -> str:
    fits = {
        each: _fit(_sample(body, each, _SAMPLE_ROWS, spaced=True))
        for each in _DELIMITERS
        if each in body.text
    }
    best = max(fits.values(), default=0)
    winners = [each for each, fit in fits.items() if fit and fit == best]
    if body.path.lower().endswith(".tsv") and (not winners or "\t" in winners):
        return "\t"
    if len(winners) > 1:
        kinds = " or by ".join(_DELIMITERS[each] for each in winners)
        raise ToolError(f"The cells of `{body.path}` could be separated by {kinds}. Give the `delimiter`.")
    return winners[0] if winners else ","


def _fit(rows: list[_Row]) -> int:
    """How many rows a delimiter splits alike. 0 unless it splits the first row or most rows."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    alike = max(widths.values(), default=0)
    return alike if alike and (len(rows[0].cells) > 1 or alike * 2 > len(rows)) else 0


def _is_spaced(body: _Body, delimiter: str) -> bool:
    """Whether it was typed as `a, b, c`, so that a space after a delimiter is no part of a cell."""
    first = _sample(body, delimiter, 1, spaced=False)
    return bool(first and first[0].cells[1:]) and all(cell.startswith(" ") for cell in first[0].cells[1:])


def _extent(row: _Row) -> int:
    """The number of cells, up to the last that holds anything."""
    extent = len(row.cells)
    while extent and not row.cells[extent - 1].strip():
        extent -= 1
    return extent


def _check_no_title(rows: list[_Row], path: str) -> None:
    sample = rows[:_SAMPLE_ROWS]
    usual = Counter(map(_extent, sample[1:])).most_common(1)
    first = _extent(rows[0])
    if usual and (width := usual[0][0]) > first and (first == 1 or first * 2 <= width):
        below = next(row for row in sample if _extent(row) >= width)
        raise ToolError(
            f"Line {rows[0].line} of `{path}` looks like a title: it is narrower than the rows below. If the header "
            f"is on line {below.line}, set `skip_lines` to {below.line - 1}. If it is the header, set it to 0."
        )


def _check_widths(rows: list[_Row], path: str) -> None:
    width = len(rows[0].cells)
    for row in rows:
        if len(row.cells) > width and _extent(row) > width:
            raise ToolError(
                f"Line {row.line} of `{path}` has {_extent(row)} cells, and the header has {width}. A cell may hold "
                "the delimiter without quotes. Mend the line, give the `delimiter`, or set `extra_cells` to keep them."
            )


def _table(header: list[str], rows: list[_Row], path: str) -> CsvTable:
    filled = {index for row in rows for index, cell in enumerate(row.cells) if cell.strip()}
    names = _names([_unguarded(cell.strip()) for cell in header], filled)
    if len(names) * len(rows) > _MAX_CELLS:
        raise ToolError(f"`{path}` has more than the limit of {_MAX_CELLS:,} cells.")
    records = [
        {name: _unguarded(cells[index]) if index < len(cells) else "" for index, name in names.items()}
        for _, cells in rows
    ]
    return CsvTable(list(names.values()), records, [row.line for row in rows])


def _names(header: list[str], filled: set[int]) -> dict[int, str]:
    """A distinct name for each column, by its index. A column with neither a name nor any text is none."""
    names: dict[int, str] = {}
    written, taken, repeats = set(header), set[str](), Counter[str]()
    for index, given in zip_longest(range(max(len(header), max(filled, default=-1) + 1)), header):
        if not given and index not in filled:
            continue
        name = base = given or f"column_{index + 1}"
        # A name that we make must not take one that the header has further on.
        while name in taken or (name != given and name in written):
            repeats[base] += 1
            name = f"{base}_{repeats[base] + 1}"
        taken.add(name)
        names[index] = name
    return names
