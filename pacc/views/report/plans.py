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
    # By each step that has calls, in itself or inside it.
    is_critical: dict[str, bool] = {}
    for call in record.calls:
        for step in trace.around(call.step):
            is_critical[step] = is_critical.get(step) or call.id in critical_calls
    if isinstance(runnable := record.header.runnable, RunnablePlan):
        return [_drawn(runnable.ir, "", trace, is_critical)]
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
            _drawn(ir, f"v{entry['version']}/", trace, is_critical)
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


def _drawn(ir: Ir, prefix: str, trace: RunTrace, is_critical: dict[str, bool]) -> dict[str, Json]:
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
    drawing["critical"] = _critical_boxes(drawing, prefix, is_critical)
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


def _critical_boxes(drawing: dict[str, Json], prefix: str, is_critical: dict[str, bool]) -> list[str]:
    """Those with a call on the critical path, and those without any call that lead from one such box to another."""
    boxes = [box["id"] for box in drawing["boxes"]]
    critical = {box for box in boxes if is_critical.get(prefix + box)}
    silent = {box for box in boxes if prefix + box not in is_critical}
    arrows = [arrow["ends"] for arrow in drawing["arrows"]]
    between = _reached(critical, arrows, silent) & _reached(critical, (ends[::-1] for ends in arrows), silent)
    return [box for box in boxes if box in critical or box in between]


def _reached(starts: set[str], arrows: Iterable[list[str]], through: Container[str]) -> set[str]:
    heads = defaultdict(list)
    for tail, head in arrows:
        heads[tail].append(head)
    reached, pending = set(), list(starts)
    while pending:
        for head in heads.pop(pending.pop(), ()):
            if head in through:
                reached.add(head)
                pending.append(head)
    return reached
