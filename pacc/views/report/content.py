"""What a report shows of a run, as JSON.

The working folder, where the tools came from, and the run's `values` are left out.
"""

import shlex
from collections.abc import Sequence

from pacc.engine.runs import CallRecord, RunRecord
from pacc.runnable import RunnablePlan, real_tools
from pacc.views.commands import choices_for
from pacc.views.report.excerpts import LEAST_ROOM, MOST_ROOM, Budget, excerpt
from pacc.views.report.plans import versions_of
from pacc.views.report.rows import Rows
from pacc.views.report.timeline import timeline_of
from pacc.views.report.trace import trace_of
from pacc_runtime.result import Fault, Waiting
from pacc_runtime.values import Json, preview, shorten

_MOST_QUESTIONS = 1_000
_MOST_NOTICES = 100
_LONGEST_NOTICE = 20_000
_LONGEST_DESCRIPTION = 300

# In characters. Questions and an agent's own calls have room apart, so that many large results cannot crowd them out.
_ROOM, _RESERVED_ROOM = 6_000_000, 1_000_000

ON_TEMPORAL = "--engine=temporal"


def content_of(record: RunRecord, flags: Sequence[str] = ()) -> dict[str, Json]:
    """`flags` tell the commands that it suggests where the run is kept."""
    result, summary, header = record.result, record.summary, record.header
    trace = trace_of(record)
    limits = {
        name: spec.concurrency for name, spec in real_tools(header.runnable).items() if spec.concurrency
    }
    resumes = [entry.at for entry in record.history.stored if entry.kind == "opened"][1:]
    timeline = timeline_of(record.calls, trace.causes, limits, summary.created.timestamp(), resumes)
    versions = versions_of(record, trace, timeline.critical)
    drawn = {version["prefix"] + step["id"] for version in versions for step in version["steps"]}
    budget, reserved = Budget(_ROOM), Budget(_RESERVED_ROOM)
    rows = Rows(record, trace, timeline, drawn, budget, reserved)
    calls, failed_steps = rows.listed()
    # An undo's error is no step's, and leads to the call that failed at its path.
    leads = {row["path"]: row["id"] for row in calls if row["state"] == "failed"}
    leads |= {error: row for row, error in rows.errors.items()}
    if isinstance(header.runnable, RunnablePlan):
        description, inputs = header.runnable.ir.description, header.inputs
    else:
        # An agent's goal is the page's title.
        description, inputs = None, header.inputs.get("inputs", {})
    plain = result.to_dict()
    content = {
        "run": summary.run_id,
        "title": summary.title,
        "description": shorten(description or "", _LONGEST_DESCRIPTION),
        "status": summary.status,
        "scope": summary.scope,
        "began": summary.created.isoformat(),
        "seconds": timeline.seconds,
        "pauses": timeline.pauses,
        "usage": plain["usage"],
        "inputs": excerpt(inputs, MOST_ROOM) if inputs else None,
        "output": excerpt(result.output, MOST_ROOM) if result.status == "completed" else None,
        "values": [
            [name, budget.value(step.output)]
            for name, step in result.steps.items()
            if step.status == "completed" and drawn
        ],
        "questions": [
            _question(waiting, summary.run_id, flags, reserved)
            for waiting in result.waiting[:_MOST_QUESTIONS]
        ],
        "waiting": len(result.waiting),
        "next": _next_step(record, flags),
        "errors": _notices("error", result.errors, leads),
        "warnings": _notices("warning", result.warnings, leads),
        "decisions": _decisions(rows.calls),
        "versions": versions,
        "verdicts": plain.get("verdicts", []),
        "unlisted": len(record.calls) - len(rows.calls),
        "calls": calls,
        "failed_steps": failed_steps,
    }
    reserved.fill(extra=budget.fill())
    return content


def _question(waiting: Waiting, run_id: str, flags: Sequence[str], budget: Budget) -> dict[str, Json]:
    return {
        "call": waiting.call,
        "reason": waiting.reason,
        "tool": waiting.tool,
        "message": budget.prose(waiting.message),
        "arguments": None if waiting.reason in ("event", "timer") else budget.value(waiting.args),
        "until": waiting.wakes_at and waiting.wakes_at.isoformat(),
        "choices": [[each.label, each.line, each.remark] for each in choices_for(waiting, run_id, flags)],
    }


def _next_step(record: RunRecord, flags: Sequence[str]) -> list[str] | None:
    """A sentence, and the command that takes the run on. Temporal's workers need no command."""
    summary, waiting = record.summary, record.result.waiting
    if summary.status not in ("waiting", "interrupted") or ON_TEMPORAL in flags:
        return None
    if record.is_cancelling and not waiting:
        sentence = "It was told to cancel. Let it end with"
    elif summary.status == "interrupted":
        sentence = "Its process stopped before the end. Continue it with"
    elif summary.ready or not waiting:
        sentence = "It is ready to go on. Continue it with"
    elif all(each.reason == "timer" for each in waiting):
        sentence = "When the time is up, continue it with"
    else:
        sentence = "After answering, continue it with"
    return [sentence, shlex.join(["pacc", "resume", summary.run_id, *flags])]


def _notices(
    kind: str, faults: Sequence[Fault], leads: dict[Fault | str | None, str]
) -> list[dict[str, Json]]:
    """`leads` has the row for an error, or for a path."""
    notices: list[dict[str, Json]] = [
        {
            "kind": kind,
            "code": fault.code,
            "where": ", ".join(
                filter(None, (fault.path or fault.step, f"line {fault.line}" if fault.line else None))
            ),
            "message": shorten(fault.message, _LONGEST_NOTICE),
            "row": leads.get(fault) or leads.get(fault.path),
        }
        for fault in faults[:_MOST_NOTICES]
    ]
    if (hidden := len(faults) - _MOST_NOTICES) > 0:
        notices.append(
            {"kind": kind, "message": f"There are {hidden:,} more, which `pacc show --json` lists."}
        )
    return notices


def _decisions(calls: Sequence[CallRecord]) -> list[dict[str, Json]]:
    made = {call.id: call.decision for call in calls if call.decision}
    room = max(_RESERVED_ROOM // max(len(made), 1), LEAST_ROOM)
    return [
        decision.to_dict()
        | {
            "call": call,
            "note": decision.note and shorten(decision.note, room),
            "args": decision.args and preview(decision.args, room),
        }
        for call, decision in made.items()
    ]
