"""What a run asks of a person, and the storing of their answer.

- A question goes to the browser with a fingerprint of all that it shows, and an answer comes back with that. A call's
  id is not enough: after a retry, or in a new run of the same id, it can ask about other arguments.
- An event goes to the first wait of its name, whichever form it was typed into. So only that wait is asked,
  and only while its time lasts.
"""

import hashlib
import time
from collections.abc import Mapping
from functools import cached_property
from typing import Literal, TypeAlias

import attrs
from pydantic import BaseModel

from pacc.engine.decisions import attributed, check_edits, resolution, resolve_each
from pacc.engine.options import as_json
from pacc.engine.runs import CallRecord, RunRecord
from pacc.engine.store import RunStore
from pacc.model import ABSENT
from pacc.runnable import real_tools
from pacc.ui.forms import Field, argument_fields, fields_of, read_form, shown, visible
from pacc_runtime.decisions import APPROVABLE, RESOLVABLE
from pacc_runtime.errors import AlreadyDecided, UsageError
from pacc_runtime.machine.commands import Outcome
from pacc_runtime.result import Waiting
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json, dump, well_formed

Verb: TypeAlias = Literal["approve", "deny", "result", "retry", "fail", "send"]

_VERBS: dict[str, tuple[Verb, ...]] = {
    "approval": ("approve", "deny"),
    "untrusted-flow": ("approve", "deny"),
    "repeat": ("approve", "deny", "result"),
    "unknown-outcome": ("result", "retry", "fail"),
    "event": ("send",),
}


class Answer(BaseModel):
    run: str
    call: str
    fingerprint: str
    verb: Verb
    # What was typed, by the key of its field. For an approval, only what was changed.
    texts: dict[str, str] = {}
    reason: str = ""


@attrs.frozen
class Question:
    record: RunRecord
    waiting: Waiting
    tool: ToolSpec | None
    # Its place among the run's calls, which later calls do not change.
    position: int
    # How often the run has been retried. Each time, it can ask again in the same words.
    retries: int

    @cached_property
    def fingerprint(self) -> str:
        waiting = self.waiting
        parts = (
            self.record.header.nonce,
            waiting.call,
            waiting.reason,
            waiting.tool,
            waiting.args,
            self.retries,
        )
        return hashlib.sha256(dump(parts).encode()).hexdigest()[:32]

    def to_dict(self) -> dict[str, Json]:
        waiting, summary = self.waiting, self.record.summary
        is_event = waiting.reason == "event"
        arguments = waiting.args if isinstance(waiting.args, dict) else {"value": waiting.args}
        return {
            "run": summary.run_id,
            "title": summary.title,
            "scope": summary.scope,
            "began": summary.created.isoformat(),
            "call": waiting.call,
            "is_undo": self.record.calls[self.position].is_undo,
            "fingerprint": self.fingerprint,
            "reason": waiting.reason,
            "name": visible(arguments["name"] if is_event else waiting.tool),
            "description": self.tool.description.strip().partition("\n")[0] if self.tool else "",
            "message": visible(waiting.message),
            "deadline": waiting.wakes_at and waiting.wakes_at.isoformat(),
            "arguments": []
            if is_event
            else [[visible(name), shown(each)] for name, each in arguments.items()],
            "verbs": list(_VERBS[waiting.reason]),
            "edits": [field.to_dict(arguments.get(field.path[0], ABSENT)) for field in self._edits()],
            "fields": [field.to_dict() for field in self._fields()],
        }

    def store_answer(self, store: RunStore, answer: Answer, by: str) -> None:
        """Raises AlreadyDecided if someone was quicker."""
        waiting, run_id, verb = self.waiting, self.record.summary.run_id, answer.verb
        call, attribution = waiting.call, attributed(by, None)
        if verb not in _VERBS[waiting.reason]:
            raise UsageError(f"`{call}` waits for the reason `{waiting.reason}`, so it takes no `{verb}`.")
        if verb == "send":
            value = as_json(read_form(self._fields(), answer.texts), "The answer")
            if not store.signal(run_id, waiting.args["name"], value, f"ui-{self.fingerprint}", by):
                raise AlreadyDecided(f"`{call}` has been answered already.")
            return
        seen = {call: waiting.args}
        if verb == "approve":
            edits = self._read_edits(answer.texts)
            if edits:
                check_edits(store, run_id, [call], edits)
            approval = Outcome("approved", {"args": edits} if edits else None, attribution=attribution)
            store.decide(run_id, {call: approval}, APPROVABLE, seen)
        elif verb == "deny":
            denial = Outcome("denied", message=well_formed(answer.reason.strip()), attribution=attribution)
            store.decide(run_id, {call: denial}, APPROVABLE, seen)
        else:
            result = read_form(self._fields(), answer.texts) if verb == "result" else ABSENT
            settled = resolution(result, verb == "retry", verb == "fail")
            resolve_each(store, run_id, {call: settled}, by, answer.reason.strip(), seen)

    def _edits(self) -> list[Field]:
        return argument_fields(self.tool.input_schema, self.waiting.editable) if self.tool else []

    def _fields(self) -> list[Field]:
        if self.waiting.reason == "event":
            return fields_of(self.waiting.args["type"] or {})
        return fields_of(self.tool.output_schema) if self.tool and self.waiting.reason in RESOLVABLE else []

    def _read_edits(self, texts: Mapping[str, str]) -> dict[str, Json]:
        changed = [field for field in self._edits() if dump(field.path) in texts]
        if len(changed) < len(texts):
            raise UsageError(f"Only the `editable` arguments of `{self.waiting.tool}` can be changed.")
        edits: dict[str, Json] = as_json(read_form(changed, texts), "The change")
        return edits


def questions_of(record: RunRecord, store: RunStore) -> list[Question]:
    """Those that can be answered now, in the order in which they were asked."""
    history = record.history
    stored = history.open_questions()
    waiting = [each for each in record.result.waiting if each.reason != "timer" and each.call in stored]
    if not waiting:
        return []
    tools = real_tools(record.header.runnable)
    positions = {call.id: position for position, call in enumerate(record.calls)}
    retries = sum(entry.kind == "retry" for entry in history.stored)
    has_waits = any(each.reason == "event" for each in waiting)
    taken = {event.name for event in store.kept_events(history.run_id, history)} if has_waits else set()
    late, questions = _late_waits(record), []
    for each in waiting:
        if each.reason == "event":
            if each.args["name"] in taken or each.call in late:
                continue
            taken.add(each.args["name"])
        tool = None if each.reason == "event" else tools.get(each.tool)
        questions.append(Question(record, each, tool, positions[each.call], retries))
    return sorted(questions, key=lambda question: question.position)


def why_gone(record: RunRecord, store: RunStore, call_id: str) -> str:
    """For a question that was shown, and is no longer among the run's."""
    call = next((each for each in record.calls if each.id == call_id), None)
    if call is not None and call.kind == "event" and call.is_pending:
        kept = store.kept_events(record.history.run_id, record.history)
        for event in kept:
            if isinstance(call.arguments, dict) and event.name == call.arguments["name"]:
                return f"Already answered{_by(event.by)}."
        if call_id in _late_waits(record):
            return "Its time ran out."
    if call is not None and call.outcome is not None:
        return _how_it_ended(call)
    if record.is_cancelling or record.summary.status == "cancelled":
        return "The run has been cancelled."
    if call is not None and call.is_pending:
        return "This question has changed since it was shown. Read the new one."
    return "The run no longer waits for this."


def _late_waits(record: RunRecord) -> set[str]:
    """The run itself finds that out only when it is next taken up."""
    return {call for call, deadline in record.history.wake_times().items() if deadline < time.time()}


def _how_it_ended(call: CallRecord) -> str:
    if call.decision is not None:
        return f"Already {call.decision.verb}{_by(call.decision.by)}."
    return "Its time ran out." if call.outcome == "elapsed" else "Already answered."


def _by(name: str | None) -> str:
    return f" by {name}" if name else ""
