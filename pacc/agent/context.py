"""What all the programs of one agent's run share: a compiler, what is known, and the record of effects."""

from collections.abc import Callable

import attrs

from pacc.agent.compiler import Compiler
from pacc.agent.knowledge import Knowledge, shown_writes
from pacc.agent.prompt_files import abridged, render
from pacc.agent.versions import Version
from pacc.agent.write_ledger import Effects
from pacc.analysis.flow import OUTPUT
from pacc.compiler import Compiled
from pacc.diagnostics import PlanError
from pacc.model import Action, Plan, Step, Validation
from pacc.syntax.sources import read_plan
from pacc_runtime.machine.calls import ToolCall
from pacc_runtime.machine.commands import Failed, Routine
from pacc_runtime.machine.execution import Embedding
from pacc_runtime.result import Fault
from pacc_runtime.values import Json, dump

_PLAN_LENGTH = 8_000
_PREFILL_LENGTH = 20_000
# A plan needs a step, and this one hides no kept value.
_NO_STEP = Step(":none", value=None)


class AgentContext:
    def __init__(self, compiler: Compiler, knowledge: Knowledge, embedding: Embedding) -> None:
        self.compiler = compiler
        self.knowledge = knowledge
        self.prefix = embedding.prefix
        self.versions: list[Version] = []
        self.warnings: list[Fault] = []
        self._embedding = embedding
        self._effects = Effects(embedding.caller, (compiler.settings.policy or {}).get("max_calls", {}))

    def embedding(self, label: str) -> Embedding:
        return attrs.evolve(self._embedding, prefix=f"{self.prefix}{label}/")

    def version(
        self,
        label: str,
        compiled: Compiled,
        *,
        exposed: bool,
        judge: Callable[[Version, ToolCall], Routine[Json]] | None = None,
    ) -> Version:
        version = Version(
            len(self.versions),
            compiled,
            self.knowledge.kept,
            self._effects,
            self.embedding(label),
            self.compiler.nested,
            exposed=exposed,
            judge=judge,
        )
        self.versions.append(version)
        return version

    def progress(self, last: Plan | None, validations: tuple[Validation, ...]) -> str:
        """What the replanner and the fallback are told."""
        return render(
            self.compiler.settings.prompts,
            "progress",
            plan=last and abridged(dump(last.to_dict()), _PLAN_LENGTH),
            kept=self.knowledge.shown_values(),
            writes=shown_writes(self._effects),
            findings=self.knowledge.findings,
            validations=dump([validation.to_dict() for validation in validations]) if validations else None,
        )

    def prefill(self) -> Routine[None]:
        for index, call in enumerate(self.compiler.settings.prefill):
            value, untrusted = yield from self._make_call(f"prefill{index + 1}", call)
            name = f"the result of {call['tool']} with {abridged(call.get('args') or {}, 200)}"
            self.knowledge.add_context(name, abridged(value, _PREFILL_LENGTH), untrusted=untrusted)

    def ask_plan_source(self) -> Routine[Json]:
        value, untrusted = yield from self._make_call("source", self.compiler.settings.plan_source)
        self.knowledge.exposed |= untrusted
        return value

    def validate(self, validations: tuple[Validation, ...], *, exposed: bool) -> Routine[list[Fault]]:
        """Run validations that outlive their plan. One that cannot run has failed."""
        try:
            version = self._errand("validate", Plan([_NO_STEP], validation=validations), exposed)
        except PlanError as rejection:
            reason = rejection.diagnostics[0].message
            return [Fault("validation-failed", f"The last plan's validations cannot run. {reason}")]
        yield from version.execution.run_steps()
        return list(version.execution.result().errors)

    def act(self, label: str, action: Action, *, exposed: bool) -> Routine[list[Fault]]:
        """Run an `on_success` action that outlives its plan."""
        try:
            version = self._errand(label, Plan([_NO_STEP], on_success=[action]), exposed)
        except PlanError as rejection:
            reason = rejection.diagnostics[0].message
            self.warnings.append(
                Fault("left-out", f"The `on_success` call of `{action.tool}` was left out. {reason}")
            )
            return []
        yield from version.execution.routine()
        return list(version.execution.result().errors)

    def _make_call(self, label: str, call: Json) -> Routine[tuple[Json, bool]]:
        """Its result, and whether that is untrusted."""
        version = self._errand(label, call_plan(label, call), exposed=False)
        yield from version.execution.run_steps()
        result = version.execution.result()
        for error in result.errors:
            raise Failed(error.code, error.message)
        return result.output, version.flow.is_untrusted(OUTPUT)

    def _errand(self, label: str, plan: Plan | dict[str, Json], exposed: bool) -> Version:
        return self.version(label, self.compiler.compile(*read_plan(plan), self.knowledge), exposed=exposed)


def call_plan(label: str, call: Json) -> dict[str, Json]:
    return {"steps": [{"id": label, "operations": [call]}]}
