"""What a report shows of a run, as JSON.

Values are cut, so that the page stays small whatever the run held. They become text here, since a browser would round
big integers. The working folder, where the tools came from, and the run's `values` are left out.
"""

import difflib
import json

from pacc.analysis.outline import all_parts, outline_of
from pacc.engine.runs import CallRecord, Decision, RunRecord
from pacc.runnable import RunnablePlan, real_tools
from pacc.syntax.sources import read_plan
from pacc.syntax.text.printer import print_plan
from pacc.views.graph import step_graph
from pacc.views.report.layout import laid_out
from pacc.views.report.timeline import RunTrace, Timeline, timeline_of, trace_of
from pacc_runtime.ir.nodes import Ir
from pacc_runtime.result import Fault
from pacc_runtime.values import Json, preview, shorten, well_formed

_MOST_CALLS = 20_000
_MOST_NOTICES = 100
_MOST_MESSAGES = 40
_LONGEST_NOTICE = 20_000
_LONGEST_DESCRIPTION = 300

# In characters: of all the calls' values together, and the least and the most that one of them gets.
_ROOM = 6_000_000
_LEAST_ROOM, _MOST_ROOM = 150, 100_000

_ENCODER = json.JSONEncoder(ensure_ascii=False, indent=2)

_MOST_DRAWN_STEPS = 5_000
# Comparing takes quadratic time at worst.
_MOST_COMPARED_LINES = 3_000
_LONGEST_LINE = 2_000
_LONGEST_TEXT = 200_000


def content_of(record: RunRecord) -> dict[str, Json]:
    trace = trace_of(record.header, record.history)
    result, summary, header = record.result, record.summary, record.header
    queued = {name for name, spec in real_tools(header.runnable).items() if spec.concurrency}
    timeline = timeline_of(record.calls, trace.causes, queued, summary.created.timestamp())
    versions = _versions(record, trace)
    drawn = {version["prefix"] + step["id"] for version in versions for step in version["steps"]}
    calls = _worth_listing(record.calls, timeline)
    values = {
        name: step.output for name, step in result.steps.items() if step.status == "completed" and drawn
    }
    room = _room_for_each(2 * len(calls) + len(values))
    if isinstance(header.runnable, RunnablePlan):
        description, inputs = header.runnable.ir.description, header.inputs
    else:
        # An agent's goal is the page's title.
        description, inputs = None, header.inputs.get("inputs", {})
    default_model = (header.models.get("default") or {}).get("name") or "model"
    return {
        "run": summary.run_id,
        "title": summary.title,
        "description": shorten(description or "", _LONGEST_DESCRIPTION),
        "status": summary.status,
        "scope": summary.scope,
        "began": summary.created.isoformat(),
        "seconds": timeline.seconds,
        "pauses": timeline.pauses,
        "usage": result.to_dict()["usage"],
        "inputs": _clipped(inputs, _room_for_each(1)) if inputs else None,
        "output": _clipped(result.output, _room_for_each(1)) if result.status == "completed" else None,
        "values": [[name, _clipped(value, room)] for name, value in values.items()],
        "notices": _notices(record),
        "decisions": [_decision(call.id, call.decision, room) for call in calls if call.decision],
        "versions": versions,
        "verdicts": result.to_dict().get("verdicts", []),
        "unlisted": len(record.calls) - len(calls),
        "calls": [
            _call(call, timeline, room, default_model)
            | {"box": trace.nearest(call.step, drawn), "path": _path(call, trace)}
            for call in sorted(calls, key=lambda call: timeline.spans[call.id][0])
        ],
    }


def _worth_listing(calls: list[CallRecord], timeline: Timeline) -> list[CallRecord]:
    """When there are too many, keeps first those that went wrong, then the critical path."""
    if len(calls) <= _MOST_CALLS:
        return calls
    return sorted(calls, key=lambda call: (call.outcome == "returned", call.id not in timeline.critical))[
        :_MOST_CALLS
    ]


def _path(call: CallRecord, trace: RunTrace) -> str:
    """The path of its step, also where it is inside a plan that serves as a tool."""
    step = trace.steps.get(call.step or "")
    if step is None:
        return call.id
    path = step.path
    while step.parent is not None and (outer := trace.steps.get(step.parent)):
        if not step.path.startswith((f"{outer.path}.", f"{outer.path}[")):
            path = f"{outer.path}.{path}"
        step = outer
    return path


def _call(call: CallRecord, timeline: Timeline, room: int, default_model: str) -> dict[str, Json]:
    shown = {
        "id": call.id,
        "kind": call.kind,
        "name": call.name or default_model,
        "outcome": call.outcome,
        "ending": call.ending,
        "waits": call.is_wait,
        "undo": call.is_undo,
        "span": timeline.spans[call.id],
        "critical": call.id in timeline.critical,
    }
    if call.kind == "model":
        sections = _prompt(call.arguments, room)
    else:
        sections = [["Subject" if call.kind == "guardrail" else "Arguments", _clipped(call.arguments, room)]]
    if call.outcome == "returned" and call.kind == "model":
        shown["tokens"] = call.result["tokens"]
        reply = call.result["tool_calls"] or call.result["text"]
        sections.append(
            ["Reply, cut off by the model" if call.result["cut_off"] else "Reply", _clipped(reply, room)]
        )
    elif call.outcome == "returned":
        sections.append(["Result", _clipped(call.result, room)])
    if call.message:
        sections.insert(
            0,
            [
                "Note" if call.is_wait or call.kind in ("lookup", "key") else "Error",
                _clipped(call.message, room),
            ],
        )
    return shown | {"sections": sections}


def _decision(call_id: str, decision: Decision, room: int) -> dict[str, Json]:
    return decision.to_dict() | {
        "call": call_id,
        "note": decision.note and shorten(decision.note, room),
        "args": decision.args and preview(decision.args, room),
    }


def _prompt(messages: list[Json], room: int) -> list[Json]:
    """A long conversation keeps its opening and its latest messages."""
    most = min(_MOST_MESSAGES, max(room // 100, 4))
    left_out = len(messages) - most
    kept = messages if left_out <= 0 else [*messages[:2], *messages[2 + left_out :]]
    sections: list[Json] = [
        [
            f"Prompt: {message['role']}",
            _clipped(message.get("tool_calls") or message["content"], room // len(kept)),
        ]
        for message in kept
    ]
    if left_out > 0:
        sections.insert(2, [f"Prompt: {left_out:,} more messages", {"text": "", "cut": True}])
    return sections


def _notices(record: RunRecord) -> list[dict[str, Json]]:
    result = record.result
    notices: list[dict[str, Json]] = []
    waiting = [
        {
            "kind": "waiting",
            "code": each.reason,
            "where": each.call,
            "message": shorten(each.message, _LONGEST_NOTICE),
            **({"until": each.wakes_at.isoformat()} if each.wakes_at else {}),
        }
        for each in result.waiting
    ]
    errors = [_notice("error", fault) for fault in result.errors]
    for group in (waiting, errors, [_notice("warning", fault) for fault in result.warnings]):
        notices += group[:_MOST_NOTICES]
        if (hidden := len(group) - _MOST_NOTICES) > 0:
            message = f"There are {hidden:,} more, which `pacc show --json` lists."
            notices.append({"kind": group[0]["kind"], "code": "", "where": "", "message": message})
    return notices


def _notice(kind: str, fault: Fault) -> dict[str, Json]:
    where = ", ".join(filter(None, (fault.path or fault.step, f"line {fault.line}" if fault.line else None)))
    return {
        "kind": kind,
        "code": fault.code,
        "where": where,
        "message": shorten(fault.message, _LONGEST_NOTICE),
    }


def _room_for_each(values: int) -> int:
    return min(max(_ROOM // max(values, 1), _LEAST_ROOM), _MOST_ROOM)


def _clipped(value: Json, room: int) -> dict[str, Json]:
    """`text`, and `cut` if there was more. Text stands as it is, and anything else as JSON."""
    pieces, length = [], 0
    for piece in [value] if isinstance(value, str) and value else _ENCODER.iterencode(value):
        pieces.append(piece[: room + 1])
        length += len(piece)
        if length > room:
            return {"text": well_formed("".join(pieces)[:room]), "cut": True}
    return {"text": well_formed("".join(pieces))}


def _versions(record: RunRecord, trace: RunTrace) -> list[dict[str, Json]]:
    """The plan that the run was given, or each that its agent wrote, with its outcome and its changes."""
    if isinstance(runnable := record.header.runnable, RunnablePlan):
        return [_drawn(runnable.ir, "", trace)]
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
                "text": _clipped(text, _LONGEST_TEXT),
                "changes": None if before is None else _changes(before, text),
            }
        )
        before = text
    return versions


def _drawn(ir: Ir, prefix: str, trace: RunTrace) -> dict[str, Json]:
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
