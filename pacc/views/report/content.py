"""All that the page says of a run, as JSON. It leaves out the working folder, and where the tools came from."""

from pacc.running.records import CallRecord, RunRecord
from pacc.running.work import PlanWork, real_tools
from pacc.views.report.clipping import clipped, room_for_each
from pacc.views.report.timeline import Timeline, timeline_of
from pacc.views.report.trace import Trace
from pacc.views.report.versions import versions_of
from pacc_runtime.result import Fault
from pacc_runtime.values import Json, shorten

_MOST_CALLS = 20_000
_MOST_NOTICES = 100
_MOST_MESSAGES = 40
_LONGEST_NOTICE = 20_000
_LONGEST_DESCRIPTION = 300


def content_of(record: RunRecord, trace: Trace) -> dict[str, Json]:
    result, summary, header = record.result, record.summary, record.header
    queued = {name for name, spec in real_tools(header.work).items() if spec.concurrency}
    timeline = timeline_of(record.calls, trace.causes, queued, summary.created.timestamp())
    versions = versions_of(record, trace)
    drawn = {version["prefix"] + step["id"] for version in versions for step in version["steps"]}
    calls = _worth_listing(record.calls, timeline)
    values = {
        name: step.output for name, step in result.steps.items() if step.status == "completed" and drawn
    }
    room = room_for_each(2 * len(calls) + len(values))
    if isinstance(header.work, PlanWork):
        description, inputs = header.work.ir.description, header.inputs
    else:
        # An agent's goal is the page's title.
        description, inputs = None, header.inputs.get("inputs", {})
    default_model = (header.models.get("default") or {}).get("name") or "model"
    return {
        "run": summary.run_id,
        "title": summary.title,
        "description": shorten(description or "", _LONGEST_DESCRIPTION),
        "status": summary.status,
        "began": summary.created.isoformat(),
        "seconds": timeline.seconds,
        "pauses": timeline.pauses,
        "usage": result.to_dict()["usage"],
        "inputs": clipped(inputs, room_for_each(1)) if inputs else None,
        "output": clipped(result.output, room_for_each(1)) if result.status == "completed" else None,
        "values": [[name, clipped(value, room)] for name, value in values.items()],
        "notices": _notices(record),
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
    """Of too many, first those that went wrong, then the critical path."""
    if len(calls) <= _MOST_CALLS:
        return calls
    return sorted(calls, key=lambda call: (call.outcome == "returned", call.id not in timeline.critical))[
        :_MOST_CALLS
    ]


def _path(call: CallRecord, trace: Trace) -> str:
    """With the steps around it, also where it is inside a plan that serves as a tool."""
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
        "span": timeline.spans[call.id],
        "critical": call.id in timeline.critical,
    }
    if call.kind == "model":
        sections = _prompt(call.arguments, room)
    else:
        sections = [["Subject" if call.kind == "guardrail" else "Arguments", clipped(call.arguments, room)]]
    if call.outcome == "returned" and call.kind == "model":
        shown["tokens"] = call.result["tokens"]
        reply = call.result["tool_calls"] or call.result["text"]
        sections.append(
            ["Reply, cut off by the model" if call.result["cut_off"] else "Reply", clipped(reply, room)]
        )
    elif call.outcome == "returned":
        sections.append(["Result", clipped(call.result, room)])
    if call.message:
        sections.insert(0, ["Note" if call.kind == "person" else "Error", clipped(call.message, room)])
    return shown | {"sections": sections}


def _prompt(messages: list[Json], room: int) -> list[Json]:
    """A long conversation keeps its opening and its latest messages."""
    most = min(_MOST_MESSAGES, max(room // 100, 4))
    left_out = len(messages) - most
    kept = messages if left_out <= 0 else [*messages[:2], *messages[2 + left_out :]]
    sections: list[Json] = [
        [
            f"Prompt: {message['role']}",
            clipped(message.get("tool_calls") or message["content"], room // len(kept)),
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
