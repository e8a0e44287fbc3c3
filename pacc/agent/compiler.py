"""Compiles the plans of an agent: with its kept values in scope, and under the user's validations and policy.

A run compiles only through `Compiler.recall`, which notes the plan or its rejection. A replay reads the note, so a
later release's reader, checker and lowering cannot change what a recorded run did.
"""

import hashlib
import json
from collections.abc import Callable, Container, Mapping, Sequence
from itertools import count
from typing import Self

import attrs

from pacc.agent.compiled import CompiledPlan, decode_compiled, encode_compiled
from pacc.agent.knowledge import Knowledge
from pacc.agent.prompt_files import render
from pacc.agent.settings import Settings
from pacc.checker.checked import CheckedStep
from pacc.compiler import Compiled, compile_read
from pacc.diagnostics import Diagnostic, PlanError, Report
from pacc.engine.prepare import check_inputs, why_it_needs_journal
from pacc.lowering.chain import Chain, object_of
from pacc.lowering.steps import Options
from pacc.model import ABSENT, Plan, Ref, Step
from pacc.runnable import Runnable, RunnablePlan
from pacc.syntax.json_form.decoder import NO_STEPS
from pacc.syntax.sources import read_plan
from pacc_runtime.errors import JournalError
from pacc_runtime.ir.nodes import Call
from pacc_runtime.ir.operands import Read
from pacc_runtime.ir.origins import JUDGE
from pacc_runtime.machine.commands import Failed
from pacc_runtime.machine.notes import Notes
from pacc_runtime.media import with_placeholders
from pacc_runtime.schemas import schema_faults
from pacc_runtime.suggest import suggestion
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json

FALLBACK_STEP = ":fallback"
# A plan needs at least one step. This one's id cannot clash with that of a kept value.
NO_STEP = Step(":none", value=None)


@attrs.frozen
class Compiler:
    settings: Settings
    tools: Mapping[str, ToolSpec]
    nested: Mapping[str, Runnable]
    goal: str
    notes: Notes = attrs.Factory(lambda: Notes(enabled=True))
    # The tools that only prefill calls, the planner or the fallback may call.
    reserved: Mapping[str, ToolSpec] = attrs.Factory(dict)

    @classmethod
    def of(
        cls, settings: Settings, specs: Mapping[str, ToolSpec], nested: Mapping[str, Runnable], goal: str
    ) -> Self:
        hidden = {*settings.guards.values(), *settings.reserved_tools}
        tools = {name: spec for name, spec in specs.items() if name not in hidden}
        reserved = {name: specs[name] for name in settings.reserved_tools}
        return cls(settings, tools, nested, goal, reserved=reserved)

    def with_reserved(self) -> Self:
        """For the plans that the agent writes itself."""
        return attrs.evolve(self, tools={**self.tools, **self.reserved}) if self.reserved else self

    @property
    def is_first_format(self) -> bool:
        """Such a run compiles and prompts again on replay, and must come to what it did then."""
        return not self.notes.enabled

    def printable(self, value: Json) -> Json:
        """A value for a prompt, which describes media and does not spell them out."""
        return value if self.is_first_format else with_placeholders(value)

    def prompt(self, name: str, /, **variables: Json) -> str:
        return render(self.settings.prompts, name, variables, is_first_format=self.is_first_format)

    def recall(
        self,
        label: str,
        source: Json,
        knowledge: Knowledge,
        compile: Callable[[], Compiled],
        *,
        explain: bool,
    ) -> CompiledPlan:
        """What `compile` gives or raises, now or when the run was recorded. `label` is its place in the run.

        A note is bound to its `source`, since a retry or an edited recording can bring another under the same label.
        """
        kept = {name: value.untrusted for name, value in knowledge.kept.items()}

        def find_out() -> Json:
            try:
                compiled = compile()
            except PlanError as rejection:
                return {"rejected": [attrs.asdict(diagnostic) for diagnostic in rejection.diagnostics]}
            except Failed as failure:
                return {"failed": [failure.code, str(failure)]}
            explanation = self._explain(compiled) if explain and self.settings.confirm else ""
            return encode_compiled(compiled, kept, self.tools, explanation)

        given = json.dumps([source, self.goal, kept, knowledge.exposed], sort_keys=True)
        note = self.notes.recall(f"plan:{label}:{hashlib.sha256(given.encode()).hexdigest()[:16]}", find_out)
        try:
            if "rejected" in note:
                raise PlanError([Diagnostic(**diagnostic) for diagnostic in note["rejected"]])
            if "failed" in note:
                raise Failed(*note["failed"])
            return decode_compiled(note, self.tools)
        except (KeyError, TypeError, ValueError) as error:
            raise JournalError(f"The run's record of the compiled plan `{label}` is damaged.") from error

    def plan_text(self, plan: dict[str, Json]) -> str | None:
        """An earlier plan as `.plan` text, if that is what the planner writes."""
        from pacc.syntax.text.printer import print_plan

        if self.is_first_format or self.settings.form not in ("auto", "plan"):
            return None
        # Noted, since a later release may print it differently.
        key = f"plan-text:{hashlib.sha256(json.dumps(plan, sort_keys=True).encode()).hexdigest()[:16]}"
        text: str = self.notes.recall(key, lambda: print_plan(read_plan(plan)[0]).strip())
        return text

    def _explain(self, compiled: Compiled) -> str:
        from pacc.analysis.explanation import explain_text
        from pacc.syntax.text.printer import print_plan

        # Drop the line numbers: they are those of the planner's reply, and not of the plan as it is shown.
        runnable = self.as_runnable(attrs.evolve(compiled, ir=attrs.evolve(compiled.ir, places={})))
        is_fallback = compiled.plan.steps[0].id == FALLBACK_STEP
        return f"{'' if is_fallback else print_plan(compiled.plan)}\n{explain_text(runnable, compiled.plan)}"

    def read(self, plan: Plan | dict[str, Json] | str, name: str | None = None) -> tuple[Plan, Report]:
        """In the language that the run began with."""
        return read_plan(plan, name, first_language=self.is_first_format)

    def read_users_plan(self) -> tuple[Plan, Report]:
        written = self.settings.plan_text
        return self.read(written["text"], written["name"]) if written else self.read(self.settings.plan)

    def compile_users_plan(self, knowledge: Knowledge) -> Compiled:
        """If it continues, its validations are checked now, and run with the plan that finishes the work."""
        compiled = self.compile_version(*self.read_users_plan(), knowledge)
        if compiled.plan.continue_ is None or not compiled.plan.validation:
            return compiled
        plan, report = self.read_users_plan()
        return self.compile_version(attrs.evolve(plan, validation=()), report, knowledge)

    def compile_version(
        self, plan: Plan, report: Report, knowledge: Knowledge, binding: Sequence[Json] = ()
    ) -> Compiled:
        """Raises PlanError, also for a plan that could not start or that breaks the policy."""
        if knowledge.seen and not plan.steps:
            plan = with_answer_as_step(plan, report, knowledge.kept)
        continues = plan.continue_ is not None
        if continues and len(knowledge.seen) >= self.settings.max_rounds:
            message = f"No round is left for `continue`: `max_rounds` is {self.settings.max_rounds}."
            report.step = None
            report.error(
                "out-of-rounds", f"{message} Finish the work, and end with `output`.", plan.at.key("continue")
            )
        bound = read_plan(side_plan("validation", binding))[0].validation if binding and not continues else ()
        added = [validation for validation in bound if validation not in plan.validation]
        plan = attrs.evolve(plan, validation=(*plan.validation, *added))
        options = Options(task_turns=self.settings.task_max_turns)
        if self.settings.verify == "steps":
            judge = ToolSpec(name=JUDGE, declared_effect="pure")
            options = attrs.evolve(options, judge_step=_add_judge, own_tools={JUDGE: judge})
        compiled = self.compile(plan, report, knowledge, options)
        _check_kept_inputs(compiled, knowledge, report)
        errors = [
            *report.errors,
            *self._replaced_inputs(compiled),
            *self._missing_models(compiled),
            *self._unkept_waits(compiled),
            *self.policy_faults(compiled),
        ]
        if errors:
            raise PlanError(errors, compiled.warnings, compiled.source)
        if continues:
            # The next plan may use any top-level step.
            warnings = (
                w for w in compiled.warnings if w.code != "unused-step" or w.step not in compiled.ir.steps
            )
            return attrs.evolve(compiled, warnings=tuple(warnings))
        return compiled

    def compile(
        self, plan: Plan, report: Report, knowledge: Knowledge, options: Options | None = None
    ) -> Compiled:
        options = attrs.evolve(options or Options(), goal=self.goal, all_tasks_exposed=knowledge.exposed)
        kept = {name: value.type for name, value in knowledge.kept.items()}
        untrusted = [name for name, value in knowledge.kept.items() if value.untrusted]
        report.is_first_language = self.is_first_format
        return compile_read(
            plan,
            report,
            self.tools,
            kept=kept,
            untrusted=untrusted,
            options=options,
            on_untrusted=self.settings.on_untrusted or "ask",
        )

    def as_runnable(self, compiled: Compiled) -> RunnablePlan:
        return RunnablePlan(
            compiled.ir,
            {name: runnable for name, runnable in self.nested.items() if name in compiled.ir.tools},
        )

    def _replaced_inputs(self, compiled: Compiled) -> list[Diagnostic]:
        """The user's validations and actions read the user's inputs, so no later plan may give them other values."""
        return [
            Diagnostic(
                "duplicate-name", f"`{name}` is an input of the user's. Give this step another id.", step=name
            )
            for name in (self.settings.plan or {}).get("inputs", ())
            if name in compiled.ir.steps
        ]

    def _missing_models(self, compiled: Compiled) -> list[Diagnostic]:
        usable = self.settings.usable_models
        errors = []
        for name in compiled.ir.models:
            if name is None and None not in usable:
                errors.append(
                    "No model is set for `generate` and task steps. Pass `--model`, or do without them."
                )
            elif name is not None and name not in usable and name.partition("/")[2] not in usable:
                hint = suggestion(name, filter(None, usable), "configured models")
                errors.append(f"The model `{name}` is not configured.{hint}")
        return [Diagnostic("no-model", message) for message in errors]

    def _unkept_waits(self, compiled: Compiled) -> list[Diagnostic]:
        waits = () if self.settings.can_wait else compiled.ir.waits
        return [
            Diagnostic("no-journal", message, *compiled.ir.places.get(wait.id, (None, None)))
            for wait in waits
            if (message := why_it_needs_journal(wait))
        ]

    def policy_faults(self, compiled: Compiled) -> list[Diagnostic]:
        if not (policy := self.settings.policy):
            return []
        from pacc.analysis.policy import policy_faults

        return policy_faults(self.as_runnable(compiled), policy["max_calls"], policy["max_model_calls"])


def side_plan(section: str, calls: Sequence[Json]) -> dict[str, Json]:
    """A plan of nothing but validations, or actions."""
    return {"steps": [NO_STEP.to_dict()], section: list(calls)}


def with_answer_as_step(plan: Plan, report: Report, kept: Container[str]) -> Plan:
    """After a round, a planner may have nothing left to write but `output` or `continue`. A plan needs a step."""
    key, value = plan.ending
    if value is ABSENT:
        return plan
    report.withdraw(NO_STEPS)
    name = next(name for number in count(1) if (name := f"answer{number}") not in kept)
    step = Step(name, value=value, at=plan.at.child(key))
    return attrs.evolve(plan, steps=[step], output=ABSENT, continue_=Ref(name) if key == "continue" else None)


def _check_kept_inputs(compiled: Compiled, knowledge: Knowledge, report: Report) -> None:
    """An untrusted value gets a message of its own: the usual one quotes the value, and the planner reads it."""
    declared, given, at = dict(compiled.ir.inputs), {}, compiled.plan.at.child("inputs")
    for name in compiled.ir.inputs:
        if (kept := knowledge.kept.get(name)) is None:
            continue
        if not kept.untrusted:
            given[name] = kept.value
        elif schema_faults(declared.pop(name), kept.value):
            report.error("bad-input", f"The value of `{name}` does not fit its type.", at.key(name))
    check_inputs(declared, given, report, at)


def _add_judge(chain: Chain, step: CheckedStep, value: Read) -> None:
    chain.add(Call(id=chain.id("judge"), tool=JUDGE, arguments=object_of(step=step.id, value=value)))
