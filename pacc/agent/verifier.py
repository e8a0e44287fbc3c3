"""Asks the verifier about a plan, a step or a result. A verdict that cannot be read is a failing one."""

from typing import Literal

import attrs

from pacc.agent.context import AgentContext
from pacc.agent.prompt_files import abridged
from pacc_runtime.events import VerdictGiven
from pacc_runtime.machine.calls import call_model
from pacc_runtime.machine.commands import Routine
from pacc_runtime.machine.conversations import assistant_message, read_generated
from pacc_runtime.machine.machine import Announce
from pacc_runtime.models.protocol import ModelRequest
from pacc_runtime.values import Json, Schema, as_text

Subject = Literal["plan", "step", "result"]

_ATTEMPTS = 2
_STEP_LENGTH = 1_000
_VALUE_LENGTH = 12_000
_MAX_STEPS_SHOWN = 40
_TEXTS: Schema = {"type": "array", "items": {"type": "string"}}
# The reasoning comes first, so that a constrained model thinks before it scores.
_ASKED_FOR: Schema = {
    "type": "object",
    "properties": {
        "reasoning": {"type": "string"},
        "issues": _TEXTS,
        "suggestions": _TEXTS,
        "is_valid": {"type": "boolean"},
        "score": {"type": "number", "minimum": 0, "maximum": 1},
        "should_replan": {"type": ["boolean", "null"]},
    },
    "required": ["reasoning", "issues", "suggestions", "is_valid", "score"],
}
# Only what decides has to be exact. The commentary may have any shape.
_ACCEPTED = _ASKED_FOR | {
    "properties": _ASKED_FOR["properties"] | {"reasoning": {}, "issues": {}, "suggestions": {}},
    "required": ["is_valid", "score"],
}


@attrs.frozen
class Verdict:
    version: int
    subject: Subject
    step: str | None
    passed: bool
    is_valid: bool
    score: float
    issues: list[str]
    suggestions: list[str]
    reasoning: str
    should_replan: bool | None

    def complaint(self) -> str:
        what = f"the step `{self.step}`" if self.subject == "step" else f"the {self.subject}"
        reasons = "; ".join(self.issues) or self.reasoning or "it gave no reason"
        advice = f" It suggests: {'; '.join(self.suggestions)}" if self.suggestions else ""
        return f"The verifier failed {what}, with a score of {self.score:g}: {reasons.rstrip('.')}.{advice}"

    def to_dict(self) -> dict[str, Json]:
        return attrs.asdict(self)


@attrs.define
class Verifier:
    context: AgentContext
    _given: list[tuple[tuple[int, ...], Verdict]] = attrs.Factory(list)

    @property
    def verdicts(self) -> list[Verdict]:
        """In written order, whenever each was given."""
        return [verdict for _, verdict in sorted(self._given, key=lambda entry: entry[0])]

    def judge(
        self,
        call_id: str,
        version: int,
        subject: Subject,
        *,
        plan: str | None = None,
        steps: dict[str, Json] | None = None,
        step: str | None = None,
        value: Json = None,
        order: tuple[int, ...] = (),
    ) -> Routine[Verdict]:
        latest = list((steps or {}).items())[-_MAX_STEPS_SHOWN:]
        prompt = self.context.compiler.prompt(
            "verifier",
            subject=subject,
            goal=self.context.compiler.goal,
            conversation=self.context.conversation,
            plan=plan and abridged(plan, _VALUE_LENGTH),
            steps=[{"name": name, "shown": abridged(known, _STEP_LENGTH)} for name, known in latest],
            step=step,
            value=abridged(value, _VALUE_LENGTH),
        )
        said = yield from self._ask(call_id, prompt)
        verdict = Verdict(
            version=version,
            subject=subject,
            step=step,
            passed=said["is_valid"] and said["score"] >= self.context.compiler.settings.threshold,
            is_valid=said["is_valid"],
            score=said["score"],
            issues=_texts(said.get("issues")),
            suggestions=_texts(said.get("suggestions")),
            reasoning=" ".join(_texts(said.get("reasoning"))),
            should_replan=said.get("should_replan"),
        )
        self._given.append(((version, ("plan", "step", "result").index(subject), *order), verdict))
        yield Announce(VerdictGiven(version, verdict.to_dict()))
        return verdict

    def _ask(self, call_id: str, prompt: str) -> Routine[Json]:
        messages = [{"role": "user", "content": prompt}]
        for attempt in range(1, _ATTEMPTS + 1):
            request = ModelRequest(
                messages=messages,
                model=self.context.compiler.settings.roles["verifier"],
                schema=_ASKED_FOR,
                temperature=0,
            )
            reply = yield from call_model(call_id if attempt == 1 else f"{call_id}~{attempt}", request)
            reading = read_generated(reply, [_ACCEPTED], [])
            if reading["ok"]:
                return reading["value"]
            messages = [
                *messages,
                assistant_message(abridged(reply["text"], _STEP_LENGTH) or "(nothing)", reply),
                {
                    "role": "user",
                    "content": f"That reply cannot be used. {reading['error']} Reply with the JSON alone.",
                },
            ]
        return {
            "is_valid": False,
            "score": 0,
            "issues": [f"Its verdict could not be read. {reading['error']}"],
        }


def _texts(said: Json) -> list[str]:
    return [as_text(each) for each in (said if isinstance(said, list) else [said]) if each]
