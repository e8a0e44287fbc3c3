"""The plans of a run: the one that it was given, or each that its agent wrote."""

import difflib

from pacc.running.records import RunRecord
from pacc.running.work import PlanWork
from pacc.syntax.printer import print_plan
from pacc.syntax.reading import read_plan
from pacc.views.graph import step_graph
from pacc.views.outline import all_parts, outline_of
from pacc.views.report.clipping import clipped
from pacc.views.report.layout import laid_out
from pacc.views.report.trace import Trace
from pacc_runtime.ir.program import Ir
from pacc_runtime.values import Json, shorten

_MOST_DRAWN_STEPS = 5_000
# Comparing takes quadratic time at worst.
_MOST_COMPARED_LINES = 3_000
_LONGEST_LINE = 2_000
_LONGEST_TEXT = 200_000


def versions_of(record: RunRecord, trace: Trace) -> list[dict[str, Json]]:
    """Each has `prefix` (of its ids), `steps` and `drawing`. An agent's also have what it made of them."""
    if isinstance(work := record.header.work, PlanWork):
        return [_drawn(work.ir, "", trace)]
    programs: tuple[Ir, ...] = getattr(record.result, "programs", ())
    versions = []
    before: str | None = None
    for entry, ir in zip(record.result.to_dict()["plans"], programs, strict=True):
        text = print_plan(read_plan(entry["plan"])[0])
        versions.append(
            _drawn(ir, f"v{entry['version']}/", trace)
            | {
                "version": entry["version"],
                "status": entry["status"],
                "findings": [shorten(finding, _LONGEST_LINE) for finding in entry["findings"]],
                "text": clipped(text, _LONGEST_TEXT),
                "changes": None if before is None else _changes(before, text),
            }
        )
        before = text
    return versions


def _drawn(ir: Ir, prefix: str, trace: Trace) -> dict[str, Json]:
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
    return {"prefix": prefix, "count": len(parts), "steps": steps, "drawing": laid_out(step_graph(ir))}


def _changes(before: str, after: str) -> list[str]:
    """The lines of a unified diff, without its file names."""
    old, new = before.splitlines(), after.splitlines()
    if max(len(old), len(new)) > _MOST_COMPARED_LINES:
        return [f"@@ Only the first {_MOST_COMPARED_LINES:,} lines are compared.", *_diff(old, new)]
    return _diff(old, new)


def _diff(old: list[str], new: list[str]) -> list[str]:
    lines = difflib.unified_diff(old[:_MOST_COMPARED_LINES], new[:_MOST_COMPARED_LINES], lineterm="")
    return [shorten(line, _LONGEST_LINE) for line in lines][2:]
