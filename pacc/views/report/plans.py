"""The plans on a report: each one's drawing, how its steps ended, and what an agent's version changed."""

import difflib
import re
from collections import defaultdict
from collections.abc import Container, Iterable

from pacc.analysis.outline import all_parts, outline_of
from pacc.engine.runs import RunRecord
from pacc.runnable import RunnablePlan
from pacc.syntax.sources import read_plan
from pacc.syntax.text.printer import print_plan
from pacc.views.graph import step_graph
from pacc.views.report.excerpts import excerpt
from pacc.views.report.layout import laid_out
from pacc.views.report.trace import RunTrace
from pacc_runtime.ir.nodes import Ir
from pacc_runtime.values import Json, shorten

_MOST_DRAWN_STEPS = 5_000
# Comparing takes quadratic time at worst.
_MOST_COMPARED_LINES = 3_000
_LONGEST_LINE = 2_000
_LONGEST_TEXT = 200_000

# The ids of a planner's calls. It explores only before its first plan.
_PLANNER = re.compile(r"plan(\d+)\b|explore\b")


def versions_of(record: RunRecord, trace: RunTrace, critical_calls: Container[str]) -> list[dict[str, Json]]:
    """The plan that the run was given, or each that its agent wrote, with its outcome and its changes."""
    # By each step that has calls, in itself or inside it: their places along the critical path.
    places: dict[str, set[int]] = {step: set() for call in record.calls for step in trace.around(call.step)}
    for place, call in enumerate(call for call in record.calls if call.id in critical_calls):
        for step in trace.around(call.step):
            places[step].add(place)
    if isinstance(runnable := record.header.runnable, RunnablePlan):
        return [_drawn(runnable.ir, "", trace, places)]
    programs: tuple[Ir, ...] = getattr(record.result, "programs", ())
    planner_calls = defaultdict(list)
    for call in record.calls:
        if call.kind == "model" and (match := _PLANNER.match(call.id)):
            planner_calls[int(match[1] or 1)].append(call.id)
    versions = []
    before: str | None = None
    for entry, ir in zip(record.result.to_dict()["plans"], programs, strict=True):
        text = print_plan(read_plan(entry["plan"])[0])
        versions.append(
            _drawn(ir, f"v{entry['version']}/", trace, places)
            | {
                "version": entry["version"],
                "status": entry["status"],
                "findings": [shorten(finding, _LONGEST_LINE) for finding in entry["findings"]],
                "planner": planner_calls[entry["version"]],
                "text": excerpt(text, _LONGEST_TEXT, is_prose=True),
                "changes": None if before is None else _changes(before, text),
            }
        )
        before = text
    return versions


def _drawn(ir: Ir, prefix: str, trace: RunTrace, places: dict[str, set[int]]) -> dict[str, Json]:
    outline = outline_of(ir)
    parts = [
        part for part in all_parts([*outline.main, *outline.on_success, *outline.on_failure]) if part.label
    ]
    if len(parts) > _MOST_DRAWN_STEPS:
        return {"prefix": prefix, "count": len(parts), "steps": [], "drawing": None}
    steps = [
        {
            "id": part.id,
            "path": part.path,
            "does": part.summary,
            "effect": part.effect,
            "line": ir.places[part.id][0] if part.id in ir.places else None,
            "endings": dict(trace.endings.get(prefix + part.id, {})),
        }
        for part in parts
    ]
    drawing = laid_out(step_graph(ir))
    drawing["critical"] = _critical_boxes(drawing, prefix, places)
    return {"prefix": prefix, "count": len(parts), "steps": steps, "drawing": drawing}


def _changes(before: str, after: str) -> list[str]:
    """The lines of a unified diff, without its file names."""
    old, new = before.splitlines(), after.splitlines()
    if max(len(old), len(new)) > _MOST_COMPARED_LINES:
        return [f"@@ Only the first {_MOST_COMPARED_LINES:,} lines are compared.", *_diff(old, new)]
    return _diff(old, new)


def _diff(old: list[str], new: list[str]) -> list[str]:
    lines = difflib.unified_diff(old[:_MOST_COMPARED_LINES], new[:_MOST_COMPARED_LINES], lineterm="")
    return [shorten(line, _LONGEST_LINE) for line in lines][2:]


def _critical_boxes(drawing: dict[str, Json], prefix: str, places: dict[str, set[int]]) -> list[str]:
    """Those with a call on the critical path, and those with no call that lead from one of its calls to the next."""
    boxes = [box["id"] for box in drawing["boxes"]]
    critical = {box: places[prefix + box] for box in boxes if places.get(prefix + box)}
    silent = {box for box in boxes if prefix + box not in places}
    arrows = [arrow["ends"] for arrow in drawing["arrows"]]
    last = {box: max(critical[box]) for box in critical}
    in_order = sorted(critical, key=last.__getitem__)
    before = _reached(reversed(in_order), arrows, silent)
    after = _reached(in_order, (ends[::-1] for ends in arrows), silent)
    between = {box for box in before.keys() & after.keys() if last[before[box]] + 1 in critical[after[box]]}
    return [box for box in boxes if box in critical or box in between]


def _reached(starts: Iterable[str], arrows: Iterable[list[str]], through: Container[str]) -> dict[str, str]:
    """For each box of `through`, the first of the starts that leads to it by way of such boxes alone."""
    heads = defaultdict(list)
    for tail, head in arrows:
        heads[tail].append(head)
    reached: dict[str, str] = {}
    for start in starts:
        pending = [start]
        while pending:
            found = [head for head in heads.pop(pending.pop(), ()) if head in through and head not in reached]
            reached |= dict.fromkeys(found, start)
            pending += found
    return reached
