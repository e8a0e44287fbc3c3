"""The timeline's rows: one for each call, and one for each step that failed though no call of it did.

So every step's error has a row, to which its banner, its box and the filter lead.
"""

from collections.abc import Container

from pacc.engine.runs import CallRecord, RunRecord
from pacc.views.report.excerpts import LEAST_ROOM, Budget
from pacc.views.report.timeline import Timeline
from pacc.views.report.trace import RunTrace
from pacc_runtime.result import Fault
from pacc_runtime.values import Json

_MOST_ROWS = 20_000
_FEWEST_MESSAGES = 4


class Rows:
    """`drawn` has the steps that have a box. The calls of no step, such as a planner's, spend `reserved`."""

    def __init__(
        self,
        record: RunRecord,
        trace: RunTrace,
        timeline: Timeline,
        drawn: Container[str],
        budget: Budget,
        reserved: Budget,
    ) -> None:
        self._record, self._trace, self._timeline, self._drawn = record, trace, timeline, drawn
        self._budget, self._reserved = budget, reserved
        self._in_flight = record.history.unfinished_writes()
        self._asked = {waiting.call for waiting in record.result.waiting}
        self.calls = self._worth_listing()
        prompts = sum(call.kind == "model" for call in self.calls)
        self._most_messages = max(budget.characters // LEAST_ROOM // max(prompts, 1), _FEWEST_MESSAGES)
        # By row: the error of the step that failed there.
        self.errors: dict[str, Fault] = {}
        latest = {call.step: call for call in self.calls if not call.is_undo and call.kind != "key"}
        self._without_call = []
        for step, error in list(trace.errors.items())[:_MOST_ROWS]:
            if step in latest and self._state(latest[step]) == "failed":
                self.errors[latest[step].id] = error
            else:
                self.errors[_row_of(step)] = error
                self._without_call.append(step)

    def listed(self) -> tuple[list[dict[str, Json]], list[dict[str, Json]]]:
        """The calls by their starts, and the failed steps. Each of those stands `after` its loop item's last call."""
        spans = self._timeline.spans
        calls = [self._call(call) for call in sorted(self.calls, key=lambda call: spans[call.id][0])]
        last_of_item = {_item(row): row["id"] for row in calls}
        steps = map(self._failed_step, self._without_call)
        return calls, [row | {"after": last_of_item.get(_item(row))} for row in steps]

    def _worth_listing(self) -> list[CallRecord]:
        """When there are too many, keeps first those that went wrong, then the critical path, then the slowest."""
        calls, critical = self._record.calls, self._timeline.critical
        if len(calls) <= _MOST_ROWS:
            return calls
        ranked = sorted(
            calls,
            key=lambda call: (call.outcome == "returned", call.id not in critical, -(call.seconds or 0)),
        )
        kept = {call.id for call in ranked[:_MOST_ROWS]}
        return [call for call in calls if call.id in kept]

    def _state(self, call: CallRecord) -> str:
        if call.outcome is None:
            if not call.is_pending or (
                self._record.is_cancelling and call.is_wait and call.id not in self._asked
            ):
                return "abandoned"
            if call.is_wait:
                return "waiting"
            return "running" if self._record.summary.status == "running" else "interrupted"
        if call.is_cut_off:
            return "interrupted"
        is_fine = call.kind in ("timer", "key") or call.outcome in ("returned", "approved")
        return "" if is_fine else "failed"

    def _ending(self, call: CallRecord, state: str) -> str:
        if state == "interrupted":
            # Only a write leaves a sign that it began.
            return "cut off" if call.is_cut_off or call.id in self._in_flight else "no outcome"
        return "given up" if state == "abandoned" else call.ending or state

    def _place(self, row_id: str, step: str | None) -> dict[str, Json]:
        box = next((each for each in self._trace.around(step) if each in self._drawn), None)
        return {"id": row_id, "box": box, "path": self._trace.path(step) or row_id}

    def _failed_step(self, step: str) -> dict[str, Json]:
        error = self._trace.errors[step]
        return self._place(_row_of(step), step) | {
            "kind": "step",
            "name": error.code,
            "state": "failed",
            "ending": "failed",
            "step_failed": True,
            "sections": [["Error", self._budget.prose(error.message)]],
        }

    def _call(self, call: CallRecord) -> dict[str, Json]:
        budget, state = self._budget if call.step else self._reserved, self._state(call)
        row = self._place(call.id, call.step) | {
            "kind": call.kind,
            "name": call.name or (self._record.header.models.get("default") or {}).get("name") or "model",
            "outcome": call.outcome,
            "state": state,
            "ending": self._ending(call, state),
            "step_failed": call.id in self.errors,
            "undo": call.is_undo,
            "span": self._timeline.spans[call.id],
            "seconds": None if call.is_wait or call.seconds is None else round(max(call.seconds, 0), 6),
            "critical": call.id in self._timeline.critical,
        }
        sections: list[Json] = []
        error = self.errors.get(call.id)
        if error:
            sections.append(["Error", budget.prose(error.message)])
        if call.message and not (error and call.message in error.message):
            sections.append(
                ["Error" if state == "failed" and not error else "Note", budget.prose(call.message)]
            )
        if call.kind == "model":
            sections += self._prompt(call.arguments, budget)
        else:
            sections.append(
                ["Subject" if call.kind == "guardrail" else "Arguments", budget.value(call.arguments)]
            )
        if call.outcome == "returned" and call.kind == "model":
            row["tokens"] = call.result["tokens"]
            heading = "Reply, cut off by the model" if call.result["cut_off"] else "Reply"
            sections.append([heading, budget.prose(call.result["tool_calls"] or call.result["text"])])
        elif call.outcome == "returned":
            sections.append(["Result", budget.value(call.result)])
        return row | {"sections": sections}

    def _prompt(self, messages: list[Json], budget: Budget) -> list[Json]:
        """A conversation that is too long keeps its opening and its latest messages."""
        left_out = len(messages) - self._most_messages
        kept = messages if left_out <= 0 else [*messages[:2], *messages[2 + left_out :]]
        sections: list[Json] = [
            [f"Prompt: {message['role']}", budget.prose(message.get("tool_calls") or message["content"])]
            for message in kept
        ]
        if left_out > 0:
            sections.insert(2, [f"Prompt: {left_out:,} more messages", {"text": "", "cut": True}])
        return sections


def _row_of(step: str) -> str:
    """A step's first call has the step's own id."""
    return f"{step} failed"


def _item(row: dict[str, Json]) -> str:
    """The path of the innermost loop item that a row is in, or nothing."""
    path: str = row["path"]
    return path[: path.rfind("]") + 1]
