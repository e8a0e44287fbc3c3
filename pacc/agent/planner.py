"""Asks the planner for a plan, and hands its diagnostics back until one compiles or the repairs are spent."""

from collections.abc import Callable

import attrs

from pacc.agent.compiler import Compiler
from pacc.agent.knowledge import Knowledge
from pacc.agent.plan_schema import plan_schema
from pacc.agent.prompt_files import abridged, describe_tool, render
from pacc.compiler import Compiled
from pacc.diagnostics import Diagnostic, PlanError
from pacc.model import Validation
from pacc.syntax.sources import read_plan
from pacc_runtime.machine.calls import call_model
from pacc_runtime.machine.commands import Failed, Routine
from pacc_runtime.models.protocol import ModelRequest
from pacc_runtime.text.lenient import ReadError
from pacc_runtime.text.replies import read_reply
from pacc_runtime.values import Json, as_text, shorten

_ECHOED_LENGTH = 8_000
_MAX_DIAGNOSTICS = 20


@attrs.frozen
class Planner:
    compiler: Compiler
    knowledge: Knowledge
    # The validations of the user's plan.
    binding: tuple[Validation, ...]

    def plan(
        self, call_id: str, progress: str, ask_source: Callable[[], Routine[Json]] | None
    ) -> Routine[Compiled | PlanError]:
        """A plan, or the rejection of the last attempt. `ask_source` supplies one if a reply holds none."""
        opening = self._opening(progress)
        request = opening
        for attempt in range(1, self.compiler.settings.max_repairs + 2):
            reply = yield from call_model(call_id if attempt == 1 else f"{call_id}~{attempt}", request)
            outcome = self._compile_reply(reply)
            if ask_source and isinstance(outcome, PlanError) and outcome.diagnostics[0].code == "no-plan":
                supplied, ask_source = (yield from ask_source()), None
                reply = {"text": as_text(supplied), "cut_off": False}
                outcome = self._compile_reply(reply)
            if not isinstance(outcome, PlanError):
                break
            request = attrs.evolve(
                opening, messages=[*opening.messages, *self._repair(reply["text"], outcome)]
            )
        return outcome

    def _opening(self, progress: str) -> ModelRequest:
        compiler, settings = self.compiler, self.compiler.settings
        tools = list(map(describe_tool, compiler.tools.values()))
        briefing = render(
            settings.prompts, "planner", form=settings.form, tools=tools, instructions=settings.instructions
        )
        context = self.knowledge.context
        task = render(
            settings.prompts,
            "goal",
            goal=compiler.goal,
            context=context,
            memory=settings.memory,
            progress=progress,
        )
        schema = None
        if settings.form == "constrained" and compiler.tools:
            schema = plan_schema(
                compiler.tools, self.knowledge.kept, can_generate=None in settings.usable_models
            )
        return ModelRequest(
            messages=[{"role": "system", "content": briefing}, {"role": "user", "content": task}],
            model=settings.roles["planner"],
            schema=schema,
            temperature=0,
            max_tokens=settings.max_plan_tokens,
        )

    def _compile_reply(self, reply: Json) -> Compiled | PlanError:
        # Even if it reads as a whole plan: `.plan` text that is cut between two steps does.
        if reply["cut_off"]:
            return PlanError(
                [Diagnostic("truncated", "The reply was cut off at the token limit. Write a shorter plan.")]
            )
        if (reason := _refusal(reply["text"])) is not None:
            raise Failed(
                "impossible",
                f"The planner says that the tools cannot achieve the goal: {shorten(reason, 1000)}",
            )
        try:
            return self.compiler.compile_version(
                *read_plan(reply["text"], "<reply>"), self.knowledge, self.binding
            )
        except PlanError as rejection:
            return rejection

    def _repair(self, reply: str, rejection: PlanError) -> list[Json]:
        diagnostics = [diagnostic.to_dict() for diagnostic in rejection.diagnostics[:_MAX_DIAGNOSTICS]]
        return [
            {"role": "assistant", "content": abridged(reply, _ECHOED_LENGTH) or "(nothing)"},
            {
                "role": "user",
                "content": render(self.compiler.settings.prompts, "repair", diagnostics=diagnostics),
            },
        ]


def _refusal(reply: str) -> str | None:
    """The reason, if the reply is `{"impossible": ...}`, alone or wherever a plan or its only step could stand."""
    if "impossible" not in reply or _is_plan_with_the_word(reply):
        return None
    try:
        answer = read_reply(reply, "any")
    except ReadError:
        return None
    for wrapper in ("plan", "steps"):
        if isinstance(answer, dict) and answer.get(wrapper):
            answer = answer[wrapper]
    if isinstance(answer, list) and len(answer) == 1:
        answer = answer[0]
    reason = answer.get("impossible") if isinstance(answer, dict) else None
    return as_text(reason) if reason else None


def _is_plan_with_the_word(reply: str) -> bool:
    """In `.plan` text, an argument such as `{impossible: true}` would pass for the reply's JSON."""
    try:
        plan, report = read_plan(reply, "<reply>")
    except PlanError:
        return False
    return not report.errors and "impossible" in as_text(plan.to_dict())
