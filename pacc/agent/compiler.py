"""Compiles the plans of an agent: with its kept values in scope, and under the user's validations and policy."""

from collections.abc import Mapping

import attrs

from pacc.agent.knowledge import Knowledge
from pacc.agent.settings import Settings
from pacc.checker.checked import CheckedStep
from pacc.compiler import Compiled, compile_read
from pacc.diagnostics import Diagnostic, PlanError, Report
from pacc.engine.prepare import check_inputs
from pacc.lowering.chain import Chain, object_of
from pacc.lowering.steps import Options
from pacc.model import Plan, Validation
from pacc.runnable import Runnable, RunnablePlan
from pacc.syntax.sources import read_plan
from pacc_runtime.ir.nodes import Call
from pacc_runtime.ir.operands import Read
from pacc_runtime.ir.origins import JUDGE
from pacc_runtime.schemas import schema_faults
from pacc_runtime.suggest import suggestion
from pacc_runtime.tools.spec import ToolSpec


@attrs.frozen
class Compiler:
    settings: Settings
    tools: Mapping[str, ToolSpec]
    nested: Mapping[str, Runnable]
    goal: str

    def read_users_plan(self) -> tuple[Plan, Report]:
        written = self.settings.plan_text
        return read_plan(written["text"], written["name"]) if written else read_plan(self.settings.plan)

    def compile_version(
        self, plan: Plan, report: Report, knowledge: Knowledge, binding: tuple[Validation, ...] = ()
    ) -> Compiled:
        """Raises PlanError, also for a plan that could not start or that breaks the policy."""
        added = [validation for validation in binding if validation not in plan.validation]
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
            *self.policy_faults(compiled),
        ]
        if errors:
            raise PlanError(errors, compiled.warnings, compiled.source)
        return compiled

    def compile(
        self, plan: Plan, report: Report, knowledge: Knowledge, options: Options | None = None
    ) -> Compiled:
        options = attrs.evolve(options or Options(), goal=self.goal, all_tasks_exposed=knowledge.exposed)
        kept = {name: value.type for name, value in knowledge.kept.items()}
        untrusted = [name for name, value in knowledge.kept.items() if value.untrusted]
        return compile_read(plan, report, self.tools, kept=kept, untrusted=untrusted, options=options)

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

    def policy_faults(self, compiled: Compiled) -> list[Diagnostic]:
        if not (policy := self.settings.policy):
            return []
        from pacc.analysis.policy import policy_faults

        return policy_faults(self.as_runnable(compiled), policy["max_calls"], policy["max_model_calls"])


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
