"""Between the cells of a CSV file and values: numbers on the way in, and text that stays text on the way out."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pacc_runtime import ToolError
from pacc_tools._settings import listed, suggestion

# A spreadsheet takes an apostrophe to mean text. Text that has some already gets one more, so reading can undo it.
_FORMULA = re.compile(r"'*+(?:[\t\r\n]|[\s\ufeff]*+(?!-[0-9]+(?:[.,][0-9]+)?\Z)[=+\-@＝＋－＠]|(?i:sep=))")
# Digits that a spreadsheet would change: it drops leading zeros, keeps 15 digits, and reads `1E5` as 100000.
_FRAGILE_DIGITS = re.compile(r"'*+(?:0[0-9]+|[0-9]{16,}|[0-9]+[eE][0-9]+)\Z")
# Any delimiter, since a spreadsheet splits at that of its own locale.
_NEEDS_QUOTES = re.compile(r'[,;\t|"\r\n]|\A\s|\s\Z')
_MAX_NUMBER_LENGTH = 4_000
_TO_ASCII = str.maketrans("０１２３４５６７８９．，＋－−’\u00a0\u202f", "0123456789.,+--'  ")
_ACCOUNTANTS_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")


def _number_pattern(mark: str, other: str) -> re.Pattern[str]:
    group = f"[{other}' ]"
    whole = (
        rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"
    )
    return re.compile(
        rf"(?P<sign>[-+]?)(?=[{mark}]?[0-9])(?P<whole>{whole})?(?:[{mark}](?P<part>[0-9]*))?(?P<power>[eE][-+]?[0-9]+)?"
    )


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


class Table(NamedTuple):
    columns: list[str]
    rows: list[dict[str, Any]]
    # Where each row starts in the file.
    lines: list[int]


def convert_numbers(table: Table, column: str, decimal: str | None, path: str) -> None:
    """Make a column's cells numbers, and its empty cells null. One decimal mark must fit them all."""
    if not table.columns:
        raise ToolError(f"`{path}` is empty, so it has no column `{column[:100]}`.")
    if column not in table.columns:
        hint = suggestion(column, table.columns) or f" The columns are {listed(table.columns)}."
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


def unguarded(cell: str) -> str:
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
