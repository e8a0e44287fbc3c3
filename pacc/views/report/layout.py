"""Places a graph's boxes, in pixels, from the top down: a row for each depth, and a block's boxes inside it.

Labels are set in a fixed-width font, so their size is known here. An arrow that skips rows gets a lane in each, and a
row that is too wide wraps. The work is linear: past a budget, arrows get no lanes, and are drawn faint.
"""

import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import attrs

from pacc.analysis.outline import depths
from pacc.analysis.phrases import one_line
from pacc.views.graph import Box
from pacc_runtime.values import Json

_CHARACTER = 7.3
_LABEL_COLUMNS = 24
_BLOCK_LABEL_COLUMNS = 40
_PADDING = 12
# For the mark of a step's state, after its title.
_MARK = 20
_TITLE_HEIGHT, _DETAIL_HEIGHT = 30, 16
_JOIN_SIZE = 10
_GAP_ACROSS, _GAP_DOWN, _GAP_WRAPPED = 14, 26, 10
_WIDEST_ROW = 760
_MOST_LANES = 2_000


@attrs.define(eq=False)
class _Cell:
    """A box or, without one, a lane. Its place is relative to its block."""

    box: Box | None
    width: float = 0
    height: float = 0
    x: float = 0
    y: float = 0
    lines: tuple[str, str] = ("", "")
    above: list["_Cell"] = attrs.Factory(list)
    inside: "_Block | None" = None
    wrapped: bool = False

    @property
    def middle(self) -> float:
        return self.x + self.width / 2


@attrs.frozen
class _Block:
    cells: list[_Cell]
    # The cells that each arrow passes, and whether it has a clear way.
    arrows: list[tuple[list[_Cell], bool]]
    width: float
    height: float


def laid_out(graph: Sequence[Box]) -> dict[str, Json]:
    """`width`, `height`, `boxes` (each before those inside it) and `arrows`."""
    block = _arrange(graph)
    drawing = {"width": round(block.width), "height": round(block.height), "boxes": [], "arrows": []}
    _flatten(block, 0, 0, drawing)
    return drawing


def _arrange(boxes: Sequence[Box]) -> _Block:
    depth, cells = depths({box.id: box.after for box in boxes}), {box.id: _cell(box) for box in boxes}
    rows: dict[int, list[_Cell]] = defaultdict(list)
    for box in boxes:
        rows[depth[box.id]].append(cells[box.id])
    routes, lanes_left = [], _MOST_LANES
    for box in boxes:
        for awaited in box.after:
            skipped = range(depth[awaited] + 1, depth[box.id])
            lanes = [_Cell(None) for _ in skipped] if len(skipped) <= lanes_left else []
            lanes_left -= len(lanes)
            for row, lane in zip(skipped, lanes, strict=False):
                rows[row].append(lane)
            route = [cells[awaited], *lanes, cells[box.id]]
            for upper, lower in itertools.pairwise(route):
                lower.above.append(upper)
            routes.append((route, len(lanes) == len(skipped)))
    top = 0.0
    for row in sorted(rows):
        top = _place_row(rows[row], top) + _GAP_DOWN
    everything = [cell for row in rows.values() for cell in row]
    left = min(cell.x for cell in everything)
    for cell in everything:
        cell.x -= left
    arrows = [(route, clear and not any(cell.wrapped for cell in route)) for route, clear in routes]
    width = max(cell.x + cell.width for cell in everything)
    return _Block(list(cells.values()), arrows, width, top - _GAP_DOWN)


def _cell(box: Box) -> _Cell:
    if box.look == "join":
        return _Cell(box, _JOIN_SIZE, _JOIN_SIZE)
    inside = _arrange(box.inside) if box.inside else None
    columns = max(_BLOCK_LABEL_COLUMNS, int(inside.width / _CHARACTER) - 3) if inside else _LABEL_COLUMNS
    (title, title_width), (detail, detail_width) = _fitted(box.title, columns), _fitted(box.detail, columns)
    width = max(title_width + _MARK, detail_width, inside.width if inside else 0) + 2 * _PADDING
    height = _TITLE_HEIGHT + (_DETAIL_HEIGHT if detail else 0) + (inside.height + _PADDING if inside else 0)
    return _Cell(box, width, height, lines=(title, detail), inside=inside)


def _fitted(text: str, columns: int) -> tuple[str, float]:
    """The text, cut to fit, and its width."""
    text, used = one_line(text, columns * 2), 0
    for position, character in enumerate(text):
        used += 1 + (unicodedata.east_asian_width(character) in "WF")
        if used > columns:
            return text[: position - 1] + "…", columns * _CHARACTER
    return text, used * _CHARACTER


def _place_row(row: list[_Cell], top: float) -> float:
    """Each cell as nearly as may be under those that it waits for. Returns the row's bottom."""
    wanted = {cell: fmean(upper.middle for upper in cell.above) if cell.above else 0.0 for cell in row}
    row.sort(key=wanted.__getitem__)
    lines = _wrapped(row)
    for line in lines:
        right, height = float("-inf"), max(cell.height for cell in line)
        for cell in line:
            cell.wrapped = len(lines) > 1
            cell.x, cell.y = max((0 if cell.wrapped else wanted[cell]) - cell.width / 2, right), top
            right = cell.x + cell.width + _GAP_ACROSS
            if cell.box is None:
                cell.height = height
        if len(lines) > 1:
            shift = (line[0].x + right - _GAP_ACROSS) / 2
        else:
            shift = fmean(cell.middle - wanted[cell] for cell in line)
        for cell in line:
            cell.x -= shift
        top += height + _GAP_WRAPPED
    return top - _GAP_WRAPPED


def _wrapped(row: list[_Cell]) -> list[list[_Cell]]:
    lines: list[list[_Cell]] = [[]]
    used = 0.0
    for cell in row:
        if lines[-1] and used + cell.width > _WIDEST_ROW:
            lines.append([])
            used = 0.0
        lines[-1].append(cell)
        used += cell.width + _GAP_ACROSS
    return lines


def _flatten(block: _Block, left: float, top: float, drawing: dict[str, Json]) -> None:
    for cell in block.cells:
        assert cell.box is not None
        x, y = left + cell.x, top + cell.y
        drawing["boxes"].append(
            {
                "id": cell.box.id,
                "lines": cell.lines,
                "look": "block" if cell.inside else cell.box.look,
                "rect": [round(number) for number in (x, y, cell.width, cell.height)],
            }
        )
        if inside := cell.inside:
            _flatten(
                inside,
                x + (cell.width - inside.width) / 2,
                y + cell.height - inside.height - _PADDING,
                drawing,
            )
    for route, clear in block.arrows:
        tail, head = route[0].box, route[-1].box
        assert tail is not None and head is not None
        drawing["arrows"].append(
            {"ends": [tail.id, head.id], "path": _path(route, left, top), "clear": clear}
        )


def _path(route: list[_Cell], left: float, top: float) -> str:
    """In SVG: straight down a lane, and in a curve across the gap above each cell."""
    parts = [f"M{left + route[0].middle:.0f} {top + route[0].y + route[0].height:.0f}"]
    for upper, lower in itertools.pairwise(route):
        x, y = left + lower.middle, top + lower.y
        start = max(y - _GAP_DOWN, top + upper.y + upper.height)
        bend = (start + y) / 2 - 3
        parts.append(
            f"V{start:.0f}C{left + upper.middle:.0f} {bend:.0f} {x:.0f} {bend - 3:.0f} {x:.0f} {y - 6:.0f}"
        )
    return "".join(parts)
