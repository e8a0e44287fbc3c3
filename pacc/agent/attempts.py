"""An attempt runs one plan or the fallback, has its result checked, and says what may follow a failure.

| Failure                                    | Next     | Reason                                            |
|--------------------------------------------|----------|---------------------------------------------------|
| a person denied a call or the plan         | stop     | A new plan must not get around a person.          |
| the budget is spent, or the run cancelled  | stop     | A new plan could make no call either.             |
| a `require` of the user's own plan         | stop     | It is the user's condition for going on.          |
| no verifier's reply on a plan or a result  | stop     | What is unchecked cannot be accepted.             |
| an answer guardrail with no retry left     | stop     | The user set how often the answer may be redone.  |
| a verdict that advises against replanning  | fallback | The verifier expects no plan to do better.        |
| any other                                  | replan   | The planner is shown the errors, as findings.     |
"""

from typing import Literal

import attrs

from pacc.agent.compiled import CompiledPlan
from pacc.agent.compiler import FALLBACK_STEP
from pacc.agent.context import AgentContext
from pacc.agent.verifier import Verdict, Verifier
from pacc.agent.versions import Version
from pacc.compiler import Compiled
from pacc.lowering.steps import Options
from pacc.model import Plan, Step
from pacc_runtime.events import PlanAdopted
from pacc_runtime.machine.calls import ToolCall, seek_approval
from pacc_runtime.machine.commands import CANCELLED, AskPerson, Cause, Failed, Routine
from pacc_runtime.machine.machine import Announce
from pacc_runtime.result import Fault
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json, copy_value

_FALLBACK = "fallback"
_FINAL_CODES = ("denied", "budget", CANCELLED)


@attrs.define
class Attempt:
    number: int
    version: Version
    is_users: bool = False
    began: bool = False
    ended: bool = False
    output: Json = None
    errors: list[Fault] = attrs.Factory(list)
    # Of a failure outside its steps, such as the verifier's.
    causes: list[Cause] = attrs.Factory(list)
    # What is left to try, if it fails.
    recourse: Literal["replan", "fallback", "none"] = "replan"
    # Its author had read untrusted text, or its errors may quote some.
    untrusted: bool = False

    @property
    def compiled(self) -> CompiledPlan:
        return self.version.compiled

    @property
    def continued(self) -> bool:
        """It ran without errors, and leaves the rest to the next plan."""
        return self.began and self.ended and self.compiled.continues and not self.errors

    @property
    def status(self) -> Literal["continued", "completed", "failed", "waiting"]:
        if self.continued:
            return "continued"
        return "waiting" if not self.ended else "failed" if self.errors else "completed"

    @property
    def findings(self) -> list[str]:
        return [
            f"[{error.code}] " + (f"{error.path}: " if error.path else "") + error.message
            for error in self.errors
        ]

    def note_errors(self) -> None:
        """Take its errors from the steps and actions that have run."""
        self.errors = [failure.fault for failure in self.version.execution.failures]
        self.untrusted |= any(map(self.version.may_quote_untrusted, self.errors))


class Attempts:
    def __init__(self, context: AgentContext, answer_guard: ToolSpec | None) -> None:
        self.plans: list[Attempt] = []
        self.fallback: Attempt | None = None
        self.verifier = Verifier(context)
        self._context = context
        self._settings = context.compiler.settings
        self._answer_guard = answer_guard
        self._answers_rejected = 0

    @property
    def binding(self) -> list[Json]:
        """The validations of the user's plan, which bind every later one that does not continue."""
        if not self.plans or not self.plans[0].is_users:
            return []
        users = self.plans[0].compiled
        # One that continues was compiled without them.
        return (
            list(self._settings.plan.get("validation", ()))
            if users.continues
            else users.section("validation")
        )

    @property
    def begun(self) -> list[Attempt]:
        """The plans that ran. One that was turned down before it began contributes no validations or actions."""
        return [attempt for attempt in self.plans if attempt.began]

    def run_plan(self, compiled: CompiledPlan, *, is_users: bool) -> Routine[Attempt]:
        number = len(self.plans) + 1
        exposed = self._context.knowledge.exposed and not is_users
        version = self._context.version(f"v{number}", compiled, exposed=exposed, judge=self._judge_step)
        attempt = Attempt(number, version, is_users, untrusted=exposed)
        self.plans.append(attempt)
        if self._settings.dry_run:
            attempt.output = copy_value(compiled.plan)
            return attempt
        try:
            if self._settings.verify == "steps" and not is_users:
                review = self.verifier.judge(
                    self._id(f"v{number}:review"), number, "plan", plan=version.plan_json
                )
                self._apply_verdict(attempt, (yield from review))
            if not attempt.errors:
                yield from self._confirm(f"v{number}", compiled)
                continued = number > 1 and self.plans[-2].continued
                yield Announce(PlanAdopted(number, copy_value(compiled.plan), continued))
                yield from self._execute(attempt)
            if not compiled.continues:
                yield from self._check_result(attempt, f"v{number}")
        except Failed as failure:
            attempt.errors.append(Fault(failure.code, str(failure)))
            attempt.causes += failure.causes
            attempt.recourse = "none"
        self._record_findings(attempt)
        if attempt.continued:
            self._context.knowledge.add_seen(number, attempt.output, untrusted=version.trust.untrusted_output)
        return attempt

    def run_fallback(self) -> Routine[Attempt]:
        context, settings = self._context, self._settings
        last = next(reversed(self.begun), None)
        validations = last.compiled.section("validation") if last and not last.continued else []
        if last and last.compiled.continues:
            validations += [each for each in self.binding if each not in validations]
        briefing = context.compiler.prompt(
            _FALLBACK,
            instructions=settings.fallback_instructions,
            context=context.knowledge.context,
            progress=context.progress(last.compiled.plan if last else None, validations),
        )
        compiled = context.compiler.with_reserved().recall(
            self._id(_FALLBACK),
            briefing,
            context.knowledge,
            lambda: self._compile_fallback(briefing),
            explain=True,
        )
        version = context.version(_FALLBACK, compiled, exposed=context.knowledge.exposed)
        attempt = self.fallback = Attempt(len(self.plans) + 1, version)
        yield from self._confirm(_FALLBACK, compiled)
        yield from version.execution.run_steps()
        result = version.execution.result()
        attempt.output = result.output
        attempt.errors = [attrs.evolve(error, step=None, path=_FALLBACK) for error in result.errors]
        if last and validations and not attempt.errors:
            attempt.errors = yield from context.validate(validations, exposed=last.version.exposed)
        yield from self._check_result(attempt, _FALLBACK)
        return attempt

    def _compile_fallback(self, briefing: str) -> Compiled:
        compiler, settings = self._context.compiler.with_reserved(), self._settings
        own = settings.fallback_tools
        tools = self._context.shortlist().for_fallback() if own is None else own
        plan = Plan([Step(FALLBACK_STEP, description=briefing, tools=tools)])
        options = Options(task_turns=settings.fallback_max_turns, task_model=settings.roles[_FALLBACK])
        compiled = compiler.compile(*compiler.read(plan), self._context.knowledge, options)
        # Conductor's `max_calls` is counted as the calls are made.
        if own is None and (faults := compiler.policy_faults(compiled)):
            raise Failed("policy", f"The fallback did not run. {faults[0].message}")
        return compiled

    def _execute(self, attempt: Attempt) -> Routine[None]:
        version, kept = attempt.version, self._context.knowledge.kept
        attempt.began = True
        yield from version.execution.run_steps()
        result = version.execution.result()
        attempt.output = result.output
        attempt.note_errors()
        for name in result.steps:
            kept.pop(name, None)
        kept |= version.completed_steps()
        is_final = any(error.code in _FINAL_CODES for error in result.errors)
        if is_final or (attempt.is_users and version.failed_a_require()):
            attempt.recourse = "none"
        elif any(verdict.should_replan is False for verdict in self._failed_verdicts(attempt)):
            attempt.recourse = "fallback"

    def _check_result(self, attempt: Attempt, label: str) -> Routine[None]:
        """Have the result of an attempt that ran without errors judged, and then guarded."""
        version, printable = attempt.version, self._context.compiler.printable
        if self._settings.verify != "off" and not attempt.errors:
            verdict = yield from self.verifier.judge(
                self._id(f"{label}:verdict"),
                attempt.number,
                "result",
                plan=None if attempt is self.fallback else version.plan_json,
                steps={name: printable(kept.value) for name, kept in self._context.knowledge.kept.items()},
                value=printable(attempt.output),
            )
            self._apply_verdict(attempt, verdict)
            saw_untrusted = version.trust.handles_untrusted or any(
                k.untrusted for k in self._context.knowledge.kept.values()
            )
            attempt.untrusted |= not verdict.passed and saw_untrusted
        if self._answer_guard is not None and not attempt.errors:
            try:
                attempt.output = yield from self._context.pass_guardrails(
                    f"{label}:guard", self._answer_guard, "answer", attempt.output
                )
            except Failed as failure:
                attempt.errors.append(Fault(failure.code, str(failure)))
                attempt.causes += failure.causes
                attempt.untrusted |= version.trust.untrusted_output
                if failure.grade != "rejection" or not self._may_answer_again():
                    attempt.recourse = "none"

    def _may_answer_again(self) -> bool:
        assert self._answer_guard is not None
        allowed = max(guardrail.retries for guardrail in self._answer_guard.guardrails)
        self._answers_rejected += 1
        return self._answers_rejected <= allowed

    def _record_findings(self, attempt: Attempt) -> None:
        """Turn a failure into findings for the replanner. The latest come first, as their number is capped."""
        attempt.ended = True
        knowledge = self._context.knowledge
        earlier, knowledge.findings = knowledge.findings, []
        for finding in (*(f"Plan {attempt.number}: {finding}" for finding in attempt.findings), *earlier):
            knowledge.add_finding(finding, untrusted=attempt.untrusted)

    def _apply_verdict(self, attempt: Attempt, verdict: Verdict) -> None:
        if not verdict.passed:
            attempt.errors.append(Fault("verdict", verdict.complaint()))
            if verdict.should_replan is False:
                attempt.recourse = "fallback"

    def _failed_verdicts(self, attempt: Attempt) -> list[Verdict]:
        return [v for v in self.verifier.verdicts if v.version == attempt.number and not v.passed]

    def _judge_step(self, version: Version, call: ToolCall) -> Routine[Json]:
        step, value = call.arguments["step"], self._context.compiler.printable(call.arguments["value"])
        plan = version.plan_json
        verdict = yield from self.verifier.judge(
            call.id, len(self.plans), "step", plan=plan, step=step, value=value, order=call.site.order
        )
        if not verdict.passed:
            raise Failed("verdict", verdict.complaint())

    def _confirm(self, label: str, compiled: CompiledPlan) -> Routine[None]:
        if self._settings.confirm:
            opening = (
                "No plan has worked. The fallback would let a model choose its own calls.\n"
                if label == _FALLBACK
                else f"Plan {len(self.plans)} is ready to run.\n\n"
            )
            if compiled.continues:
                opening += "The planner will be shown the value after `continue`, and write another plan.\n\n"
            question = AskPerson(
                self._id(f"{label}:confirm"),
                "approval",
                "plan",
                compiled.plan,
                opening + compiled.explanation,
            )
            yield from seek_approval(question)

    def _id(self, name: str) -> str:
        return self._context.prefix + name
