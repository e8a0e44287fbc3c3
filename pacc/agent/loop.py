"""The agent's loop, as a routine of the machine.

    goal -> plan -> compile -> run -> verify -> done
             ^  repair  |       |       |
             +----------+       +-------+-> replan (bounded) -> fallback (bounded) -> failed

A plan that ends with `continue` is a round: it skips `verify`, and leads back to `plan` under a bound of its own.

| Rule                                                  | Reason                                             |
|-------------------------------------------------------|----------------------------------------------------|
| It depends only on its settings and calls' outcomes.  | It is journaled, resumed and nested as a plan is.  |
| A plan that equals a failed one ends replanning.      | No round has changed anything since it failed.     |
| `on_success` runs only once the result is accepted.   | The verifier or a guardrail may still reject it.   |
| Undos, then `on_failure`, run only on giving up.      | Until then, a later plan may build on the writes.  |
"""

import json
from collections.abc import Mapping
from itertools import count
from typing import Self

import attrs

from pacc.agent.attempts import Attempt, Attempts
from pacc.agent.compiled import CompiledPlan
from pacc.agent.compiler import Compiler
from pacc.agent.context import AgentContext
from pacc.agent.knowledge import Kept, Knowledge
from pacc.agent.memory import plans_to_store
from pacc.agent.planner import Planner
from pacc.agent.results import AgentResult, PlanVersion
from pacc.agent.settings import Settings
from pacc.agent.versions import CleanedUp
from pacc.diagnostics import PlanError
from pacc.engine.prepare import as_fault
from pacc.runnable import Runnable
from pacc_runtime.ir import codec
from pacc_runtime.journal.entries import StoredPlan
from pacc_runtime.machine.commands import Cause, Failed, Routine
from pacc_runtime.machine.execution import Embedding
from pacc_runtime.machine.machine import GetNotes, Job
from pacc_runtime.options import OnUntrusted
from pacc_runtime.result import Fault, Result
from pacc_runtime.schemas.structure import is_marked_untrusted
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json, as_text, copy_value, shorten

_REUSED = "not-repeated"
_MAX_REUSES_LISTED = 10


class _AgentJob:
    def __init__(
        self,
        settings: Settings,
        specs: Mapping[str, ToolSpec],
        nested: Mapping[str, Runnable],
        goal: str,
        inputs: dict[str, Json],
        embedding: Embedding,
    ) -> None:
        self._settings = settings
        self._goal = goal
        self._guards = {noun: specs[name] for noun, name in settings.guards.items()}
        declared = (settings.plan or {}).get("inputs", {})
        knowledge = Knowledge(
            {name: Kept(value, is_marked_untrusted(declared.get(name, {}))) for name, value in inputs.items()}
        )
        for document in settings.context:
            knowledge.add_context(document["name"], document["text"], untrusted=document["untrusted"])
        embedding = attrs.evolve(embedding, model=settings.roles["executor"] or embedding.model)
        self._context = AgentContext(Compiler.of(settings, specs, nested, goal), knowledge, embedding)
        self._attempts = Attempts(self._context, self._guards.get("answer"))
        self._goal_passed = "goal" not in self._guards
        self._output: Json = None
        self._is_untrusted = False
        self._errors: list[Fault] = []
        # Of a failure outside any attempt, such as the planner's.
        self._causes: list[Cause] = []
        # The number of each plan since the last round, by its `_meaning`.
        self._tried: dict[str, int] = {}

    def routine(self) -> Routine[None]:
        self._context.compiler = attrs.evolve(self._context.compiler, notes=(yield GetNotes))
        try:
            winner = yield from self._try_plans()
        except Failed as failure:
            winner = None
            self._errors.append(Fault(failure.code, str(failure)))
            self._causes = list(failure.causes)
        if winner is None:
            yield from self._give_up()
        else:
            self._output = winner.output
            self._is_untrusted = winner.version.exposed or winner.version.trust.untrusted_output
            self._errors = [] if self._settings.dry_run else (yield from self._run_on_success(winner))

    def result(self) -> AgentResult:
        context, attempts = self._context, self._attempts.plans
        last = next((a.version.execution.result() for a in reversed(attempts) if a.began), None)
        under_way = last.errors if last and not attempts[-1].ended else ()
        compiled = _compilers_warnings(attempts)
        running = [warning for version in context.versions for warning in version.execution.result().warnings]
        return AgentResult(
            status="failed" if self._errors else "completed",
            output=None if self._errors else self._output,
            steps=last.steps if last else {},
            errors=under_way or tuple(self._errors),
            warnings=(
                *self._earlier_failures(),
                *compiled,
                *_with_reuses_counted(running),
                *context.warnings,
            ),
            goal=context.compiler.goal,
            goal_passed=self._goal_passed,
            untrusted=self._is_untrusted,
            plans=tuple(map(self._describe, attempts)),
            verdicts=tuple(verdict.to_dict() for verdict in self._attempts.verifier.verdicts),
            final_plan=copy_value(attempts[-1].version.standalone_plan()) if attempts else None,
            programs=tuple(attempt.version.compiled.ir for attempt in attempts),
        )

    def causes(self) -> list[Cause]:
        """Only the last thing that it tried counts: it went on from the others."""
        if not self._errors:
            return []
        attempts = self._attempts
        last = None if self._causes else attempts.fallback or next(reversed(attempts.plans), None)
        causes = [*self._causes, *self._context.causes]
        if last is not None:
            causes += (*last.causes, *last.version.execution.causes())
        for version in self._context.versions:
            if last is None or version is not last.version:
                causes += version.execution.causes(only_cleanup=True)
        return causes

    def _try_plans(self) -> Routine[Attempt | None]:
        """The attempt that achieved the goal, or None with the reasons in `_errors`."""
        settings, context = self._settings, self._context
        if guard := self._guards.get("goal"):
            goal = yield from context.pass_guardrails("guard", guard, "goal", self._goal)
            context.compiler = attrs.evolve(context.compiler, goal=as_text(goal))
            self._goal_passed = True
        context.read_conversation()
        yield from context.prefill()
        for number in count(1):
            is_users = number == 1 and settings.plan is not None
            compiled = self._compile_users_plan() if is_users else (yield from self._ask_planner(number))
            if compiled is None:
                break
            if (same := self._tried.setdefault(_meaning(compiled), number)) != number:
                self._errors.append(
                    Fault("no-progress", f"The planner wrote plan {same} again, which has failed.")
                )
                break
            self._errors = []
            attempt = yield from self._attempts.run_plan(compiled, is_users=is_users)
            self._errors += attempt.errors
            if attempt.continued:
                self._tried.clear()
                continue
            if not attempt.errors:
                return attempt
            if attempt.recourse == "none":
                return None
            if attempt.recourse == "fallback" or number - len(context.knowledge.seen) > settings.max_replans:
                break
        if not settings.fallback or settings.dry_run:
            return None
        self._causes = []
        attempt = yield from self._attempts.run_fallback()
        self._errors += attempt.errors
        return None if attempt.errors else attempt

    def _compile_users_plan(self) -> CompiledPlan:
        compiler, knowledge = self._context.compiler, self._context.knowledge
        try:
            return compiler.recall(
                f"{self._context.prefix}v1",
                self._settings.plan,
                knowledge,
                lambda: compiler.compile_users_plan(knowledge),
                explain=True,
            )
        except PlanError as rejection:
            # A run is refused for this before it begins, but an agent that serves as a tool finds out here.
            raise Failed(rejection.diagnostics[0].code, rejection.diagnostics[0].message) from None

    def _ask_planner(self, number: int) -> Routine[CompiledPlan | None]:
        context, attempts = self._context, self._attempts
        progress = context.progress(
            attempts.plans[-1].compiled.plan if attempts.plans else None,
            attempts.binding,
            last_round=len(context.knowledge.seen) >= self._settings.max_rounds,
        )
        source = context.ask_plan_source if self._settings.plan_source and number == 1 else None
        explore = context.explore if self._settings.planner_tools and number == 1 else None
        planner = Planner(
            context.compiler, context.knowledge, attempts.binding, context.warnings, context.shortlist()
        )
        outcome = yield from planner.plan(f"{context.prefix}plan{number}", progress, source, explore)
        if isinstance(outcome, PlanError):
            self._causes = [Cause("no-valid-plan", f"{context.prefix}plan{number}")]
            if any(each.code == "out-of-rounds" for each in outcome.diagnostics):
                limit = self._settings.max_rounds
                message = f"The planner still wants to `continue`, and has used its rounds: `max_rounds` is {limit}."
                self._errors.append(Fault("out-of-rounds", message))
                return None
            self._errors.append(
                Fault(
                    "no-valid-plan", "The planner wrote no plan that compiles. Its last one had these faults."
                )
            )
            self._errors += (
                attrs.evolve(as_fault(each), line=None, column=None) for each in outcome.diagnostics
            )
            return None
        return outcome

    def _run_on_success(self, winner: Attempt) -> Routine[list[Fault]]:
        """The last plan's actions, then those of the rounds and of the user's plan that it did not take over."""
        plans = self._attempts.begun
        done: list[Json] = []
        if winner is not self._attempts.fallback:
            yield from winner.version.execution.run_on_success()
            winner.note_errors()
            if winner.errors:
                return winner.errors
            done = winner.compiled.section("on_success")
        for attempt in plans:
            actions = attempt.compiled.section("on_success")
            if attempt.continued and any(action not in done for action in actions):
                yield from attempt.version.follow_up()
                attempt.note_errors()
                if attempt.errors:
                    self._context.causes += attempt.version.execution.causes()
                    return attempt.errors
                done += actions
        # The last plan may have written the values that the user's actions read.
        exposed = any(attempt.version.exposed for attempt in plans)
        for owner in (*plans[-1:], *(attempt for attempt in plans[:1] if attempt.is_users)):
            for index, action in enumerate(owner.compiled.section("on_success")):
                label = f"v{owner.number}:on_success{index}"
                if action not in done and (
                    errors := (yield from self._context.act(label, action, exposed=exposed))
                ):
                    return errors
            done += owner.compiled.section("on_success")
        return []

    def _give_up(self) -> Routine[None]:
        """Run the undos and then the `on_failure` actions of every plan that began, newest first."""
        undo_errors: list[Fault] = []
        for version in reversed(self._context.versions):
            undo_errors += yield from version.execution.run_undos()
        self._errors += undo_errors
        done: CleanedUp = {}
        for attempt in reversed(self._attempts.begun):
            execution = attempt.version.execution
            before = len(execution.failures)
            yield from attempt.version.clean_up([*attempt.errors, *undo_errors], done)
            self._errors += (failure.fault for failure in execution.failures[before:])

    def _earlier_failures(self) -> list[Fault]:
        """A failed run's errors are those of its last plan, so these say how the other failures went."""
        return [
            Fault("replanned", f"Plan {attempt.number} failed too: {shorten(attempt.findings[0], 300)}")
            for attempt in (self._attempts.plans[:-1] if self._errors else ())
            if attempt.errors and attempt.errors is not self._errors
        ]

    def _describe(self, attempt: Attempt) -> PlanVersion:
        return PlanVersion(
            version=attempt.number,
            plan=copy_value(attempt.compiled.plan),
            status="planned" if self._settings.dry_run else attempt.status,
            findings=tuple(attempt.findings),
            untrusted=attempt.untrusted,
        )


def _compilers_warnings(attempts: list[Attempt]) -> list[Fault]:
    """A replan is mostly the plan before it, so what several plans were warned of is told once, of the last."""
    last = {
        (warning.code, warning.message, warning.step): attempt
        for attempt in attempts
        for warning in attempt.compiled.warnings
    }
    return [
        as_fault(warning)
        for attempt in attempts
        for warning in attempt.compiled.warnings
        if last[warning.code, warning.message, warning.step] is attempt
    ]


def _with_reuses_counted(warnings: list[Fault]) -> list[Fault]:
    """Each replan may reuse every write so far. That is as it should be, so only the last few are listed."""
    reuses = [index for index, warning in enumerate(warnings) if warning.code == _REUSED]
    if len(reuses) <= _MAX_REUSES_LISTED:
        return warnings
    left_out = set(reuses[:-_MAX_REUSES_LISTED])
    message = (
        f"{len(reuses):,} calls got the result of an earlier write, and were not repeated. "
        f"Only the last {_MAX_REUSES_LISTED} are listed."
    )
    return [Fault(_REUSED, message), *(each for index, each in enumerate(warnings) if index not in left_out)]


def _meaning(compiled: CompiledPlan) -> str:
    """Equal for plans that differ only in their spelling, name or commentary."""
    encoded = codec.encode(compiled.ir, places=False)
    return json.dumps([encoded["nodes"], encoded["output"]], sort_keys=True)


@attrs.frozen(eq=False)
class RunnableAgent:
    """An agent as a Runnable. Its inputs are the `goal` and, for the user's plan, `inputs`."""

    settings: Settings
    specs: Mapping[str, ToolSpec]
    nested: Mapping[str, Runnable]

    @property
    def models(self) -> tuple[str | None, ...]:
        """The models that it is sure to need. After the user's own plan, it may never need a planner."""
        settings, runs = self.settings, not self.settings.dry_run
        needed = {
            "planner": settings.plan is None or (runs and "continue" in settings.plan),
            "verifier": runs and settings.verify != "off",
            "fallback": runs and settings.fallback,
        }
        return tuple(dict.fromkeys(settings.roles[role] for role, is_needed in needed.items() if is_needed))

    def begun(
        self, nested: Mapping[str, Runnable], on_untrusted: OnUntrusted, can_wait: bool = False
    ) -> Runnable:
        settings = attrs.evolve(
            self.settings,
            on_untrusted=self.settings.on_untrusted or on_untrusted,
            can_wait=self.settings.can_wait or can_wait,
        )
        return RunnableAgent(settings, self.specs, nested)

    def job(self, inputs: dict[str, Json], embedding: Embedding) -> Job:
        return _AgentJob(
            self.settings, self.specs, self.nested, inputs["goal"], inputs.get("inputs", {}), embedding
        )

    def plans_to_store(self, result: Result) -> list[StoredPlan]:
        return plans_to_store(result, self.settings.scope)

    def to_dict(self) -> dict[str, Json]:
        return {
            "kind": "agent",
            "settings": attrs.asdict(self.settings, recurse=False),
            "tools": [spec.to_dict() for spec in self.specs.values()],
            "nested": list(self.nested),
        }

    @classmethod
    def from_dict(cls, data: dict[str, Json], nested: Mapping[str, Runnable]) -> Self:
        specs = {spec["name"]: ToolSpec.from_dict(spec) for spec in data["tools"]}
        return cls(Settings(**data["settings"]), specs, nested)
