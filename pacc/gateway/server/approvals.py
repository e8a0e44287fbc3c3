"""Asks the person at the client about waiting calls, by elicitation.

Their replies travel outside a tool's arguments, which are all that the calling model writes. Before the protocol of
2026-07-28 the server sends each question as a request. Since then it answers a call with the questions, and the client
repeats the call with the replies.
"""

import json
from collections.abc import Mapping

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from pacc.gateway.answers import Answer
from pacc.gateway.session import Session
from pacc_runtime.result import Waiting

# The SDKs' clients fail a call after ten rounds. The run is left waiting before that, and `get_run` goes on asking.
_MAX_ROUNDS = 8
_QUESTIONS_PER_ROUND = 25
_UNANSWERED_KEPT = 10_000
_SHOWN_PER_ARGUMENT = 2_000
# It has a field because a client may accept an empty form without showing it.
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Make this call", "default": True}},
}


def can_ask(context: ServerRequestContext) -> bool:
    capabilities = context.session.client_capabilities
    offered = capabilities.elicitation if capabilities else None
    # A client that names no mode has forms.
    return offered is not None and (offered.form is not None or offered.url is None)


def asks_in_rounds(context: ServerRequestContext) -> bool:
    return context.protocol_version in MODERN_PROTOCOL_VERSIONS


async def open_questions(session: Session, answer: Answer) -> dict[str, types.ElicitRequestFormParams]:
    """By call."""
    if answer["status"] != "waiting" or (run_id := answer["run_id"]) is None:
        return {}
    return {
        waiting.call: types.ElicitRequestFormParams(message=_message(run_id, waiting), requested_schema=_FORM)
        for waiting in (await session.questions(run_id))[:_QUESTIONS_PER_ROUND]
    }


async def ask_now(
    context: ServerRequestContext,
    session: Session,
    run_id: str,
    questions: Mapping[str, types.ElicitRequestFormParams],
) -> bool:
    """False once a question gets no decision: whoever dismissed it does not want the next."""
    for call, question in questions.items():
        try:
            reply = await context.session.elicit_form(question.message, _FORM, context.request_id)
        except (MCPError, ValidationError):
            return False
        if not await _record(session, run_id, call, reply):
            return False
    return True


class Rounds:
    """Questions and replies in the protocol of 2026-07-28. The SDK seals the state that passes between them.

    LangChain's client pauses at a question, and later makes the call afresh with the replies that it has so far. It
    fails if the rounds then differ, as they do once a reply has moved the run on. So a call that begins with a
    question that was never answered gets only that round.
    """

    def __init__(self) -> None:
        # Runs and calls, oldest first.
        self._unanswered: dict[tuple[str, str], None] = {}

    def next(
        self, state: str | None, run_id: str, questions: Mapping[str, types.ElicitRequestFormParams]
    ) -> types.InputRequiredResult | None:
        """None if the call has had all its rounds."""
        asked = dict.fromkeys((run_id, call) for call in questions)
        if state is not None:
            left = json.loads(state)["left"]
        else:
            left = _MAX_ROUNDS if self._unanswered.keys().isdisjoint(asked) else 1
        if left == 0:
            return None
        self._unanswered |= asked
        while len(self._unanswered) > _UNANSWERED_KEPT:
            del self._unanswered[next(iter(self._unanswered))]
        return types.InputRequiredResult(
            input_requests={call: types.ElicitRequest(params=each) for call, each in questions.items()},
            request_state=json.dumps({"run_id": run_id, "calls": list(questions), "left": left - 1}),
        )

    async def take_replies(
        self, session: Session, state: str, replies: Mapping[str, object]
    ) -> tuple[str, bool]:
        """The run that was asked about, and whether every question got a decision."""
        asked, has_decided = json.loads(state), True
        for call in asked["calls"]:
            self._unanswered.pop((asked["run_id"], call), None)
            has_decided &= await _record(session, asked["run_id"], call, replies.get(call))
        return asked["run_id"], has_decided


async def _record(session: Session, run_id: str, call: str, reply: object) -> bool:
    if not isinstance(reply, types.ElicitResult) or reply.action == "cancel":
        return False
    approved = reply.action == "accept" and (reply.content or {}).get("approve", True)
    if not isinstance(approved, bool):
        return False
    await session.decide(run_id, call, approved)
    return True


def _message(run_id: str, waiting: Waiting) -> str:
    """Each argument is cut by itself, so that a long one cannot push another out of sight."""
    lines = [f"Allow this call of `{waiting.tool}`? {waiting.message}", ""]
    shown = waiting.args if isinstance(waiting.args, dict) else {"value": waiting.args}
    for name, value in shown.items():
        text = json.dumps(value, ensure_ascii=False)
        if (hidden := len(text) - _SHOWN_PER_ARGUMENT) > 0:
            text = f"{text[:_SHOWN_PER_ARGUMENT]}... ({hidden:,} more characters)"
        lines.append(f"{name}: {text}")
    lines += ["", f"It is the call {waiting.call} of the run {run_id}."]
    return "\n".join(map(_visible, lines))


def _visible(line: str) -> str:
    """Spells out what would break the line, hide text or reverse it."""
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in line)
