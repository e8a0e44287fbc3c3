"""What the plans of one agent's run share: a compiler, what is known, and the write ledger.

It also runs what belongs to no one plan: prefill calls, guardrails on the goal and the answer, and validations and
actions that outlive their plan. Each is compiled as a small side plan, so it is treated as it would be in any other.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import attrs

from pacc.agent.compiled import CompiledPlan, decode_ir, encode_ir
from pacc.agent.compiler import Compiler, side_plan
from pacc.agent.knowledge import Knowledge, shown_writes
from pacc.agent.prompt_files import abridged
from pacc.agent.shortlist import Shortlist
from pacc.agent.tool_search import ToolIndex
from pacc.agent.versions import Version
from pacc.agent.write_ledger import WriteLedger
from pacc.diagnostics import PlanError
from pacc.lowering.calls import Guarded, lower_gate
from pacc.lowering.chain import Chain
from pacc.lowering.steps import Options
from pacc_runtime import Tool
from pacc_runtime.ir.nodes import Block, Fork, Ir, input_source
from pacc_runtime.ir.operands import ObjectOf, Operand, Read
from pacc_runtime.machine.calls import ToolCall
from pacc_runtime.machine.commands import Cause, Failed, Routine
from pacc_runtime.machine.execution import Embedding, Execution
from pacc_runtime.result import Fault
from pacc_runtime.tools.guardrails import GuardrailLike
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json, dump

_PLAN_LENGTH = 8_000
_PREFILL_LENGTH = 20_000


class AgentContext:
    def __init__(self, compiler: Compiler, knowledge: Knowledge, embedding: Embedding) -> None:
        self.compiler = compiler
        self.knowledge = knowledge
        self.prefix = embedding.prefix
        self.versions: list[Version] = []
        self.warnings: list[Fault] = []
        # Of the validations and actions that failed outside their plan.
        self.causes: list[Cause] = []
        # The earlier goals and answers, as models are shown them.
        self.conversation = ""
        self._embedding = embedding
        self._searches: list[Json] = []
        self._ledger = WriteLedger(embedding.caller, (compiler.settings.policy or {}).get("max_calls", {}))

    def _embed(self, label: str) -> Embedding:
        return attrs.evolve(self._embedding, prefix=f"{self.prefix}{label}/")

    def version(
        self,
        label: str,
        compiled: CompiledPlan,
        *,
        exposed: bool,
        judge: Callable[[Version, ToolCall], Routine[Json]] | None = None,
    ) -> Version:
        version = Version(
            len(self.versions),
            compiled,
            self.knowledge.kept,
            self._ledger,
            self._embed(label),
            self.compiler.nested,
            exposed=exposed,
            judge=judge,
        )
        self.versions.append(version)
        return version

    def shortlist(self) -> Shortlist:
        """The tools to show to whoever plans next."""
        called = dict.fromkeys(
            name for version in reversed(self.versions) for name in version.compiled.ir.tools
        )
        return Shortlist(self.compiler, self.prefix, lambda: self._index, list(called), self._searches)

    @cached_property
    def _index(self) -> ToolIndex:
        return ToolIndex(self.compiler.tools.values())

    def progress(self, last: Json, validations: list[Json], *, last_round: bool = False) -> str:
        """What the planner of a later plan and the fallback are told."""
        text = last and self.compiler.plan_text(last)
        progress = self.compiler.prompt(
            "progress",
            plan=last and abridged(dump(last), _PLAN_LENGTH),
            plan_text=text and abridged(text, _PLAN_LENGTH),
            kept=self.knowledge.shown_values(self.compiler.printable),
            writes=shown_writes(self._ledger, self.compiler.printable),
            findings=self.knowledge.findings,
            validations=dump(validations) if validations else None,
        )
        if not (seen := self.knowledge.shown_rounds(self.compiler.printable)):
            return progress
        return f"{progress}\n\n{self.compiler.prompt('rounds', seen=seen, last=last_round)}"

    def read_conversation(self) -> None:
        if turns := self.compiler.settings.conversation:
            self.conversation = self.compiler.prompt("conversation", turns=turns)
            untrusted = any(turn["untrusted"] for turn in turns)
            self.knowledge.add_context("the conversation so far", self.conversation, untrusted=untrusted)

    def prefill(self) -> Routine[None]:
        for index, call in enumerate(self.compiler.settings.prefill):
            value, untrusted = yield from self._make_call(f"prefill{index + 1}", call)
            name = f"the result of {call['tool']} with {abridged(call.get('args') or {}, 200)}"
            self.knowledge.add_context(
                name, abridged(self.compiler.printable(value), _PREFILL_LENGTH), untrusted=untrusted
            )

    def ask_plan_source(self) -> Routine[Json]:
        value, untrusted = yield from self._make_call("source", self.compiler.settings.plan_source)
        self.knowledge.exposed |= untrusted
        return value

    def explore(self, prompt: str) -> Routine[Json]:
        """The planner's answer, after its calls of its own tools."""
        settings = self.compiler.settings
        step = {"id": "explore", "description": prompt, "tools": settings.planner_tools}
        options = Options(task_turns=settings.planner_max_turns, task_model=settings.roles["planner"])
        version = self._side_plan("explore", {"steps": [step]}, self.knowledge.exposed, options)
        answer, untrusted = yield from self._result_of(version)
        self.knowledge.exposed |= untrusted
        return answer

    def validate(self, validations: list[Json], *, exposed: bool) -> Routine[list[Fault]]:
        """Run validations that outlive their plan. One that cannot run has failed."""
        try:
            version = self._side_plan("validate", side_plan("validation", validations), exposed)
        except PlanError as rejection:
            reason = rejection.diagnostics[0].message
            return [Fault("validation-failed", f"The last plan's validations cannot run. {reason}")]
        yield from version.execution.run_steps()
        self.causes += version.execution.causes()
        return list(version.execution.result().errors)

    def act(self, label: str, action: Json, *, exposed: bool) -> Routine[list[Fault]]:
        """Run an `on_success` action that outlives its plan."""
        try:
            version = self._side_plan(label, side_plan("on_success", [action]), exposed)
        except PlanError as rejection:
            reason = rejection.diagnostics[0].message
            self.warnings.append(
                Fault("left-out", f"The `on_success` call of `{action['tool']}` was left out. {reason}")
            )
            return []
        yield from version.execution.routine()
        self.causes += version.execution.causes()
        return list(version.execution.result().errors)

    def pass_guardrails(self, label: str, spec: ToolSpec, noun: str, subject: Json) -> Routine[Json]:
        """The goal or answer, perhaps fixed. A guardrail that wants a retry fails with the grade `rejection`."""
        tools = {spec.name: spec}
        program = self.compiler.notes.recall(
            f"guardrails:{self.prefix}{noun}", lambda: encode_ir(_guardrail_program(spec, noun), tools)
        )
        execution = Execution(decode_ir(program, tools), {noun: subject}, self._embed(label))
        yield from execution.run_steps()
        for failure in execution.failures:
            raise Failed(failure.fault.code, failure.fault.message, failure.grade, failure.causes)
        return execution.result().output

    def _make_call(self, label: str, call: Json) -> Routine[tuple[Json, bool]]:
        return self._result_of(self._side_plan(label, call_plan(label, call), exposed=False))

    def _result_of(self, version: Version) -> Routine[tuple[Json, bool]]:
        """Its output, and whether that is untrusted."""
        yield from version.execution.run_steps()
        result = version.execution.result()
        for error in result.errors:
            raise Failed(error.code, error.message, causes=version.execution.causes())
        return result.output, version.trust.untrusted_output

    def _side_plan(
        self, label: str, plan: dict[str, Json], exposed: bool, options: Options | None = None
    ) -> Version:
        compiler, knowledge = self.compiler.with_reserved(), self.knowledge
        compiled = compiler.recall(
            self.prefix + label,
            plan,
            knowledge,
            lambda: compiler.compile(*compiler.read(plan), knowledge, options),
            explain=False,
        )
        return self.version(label, compiled, exposed=exposed)


def call_plan(label: str, call: Json) -> dict[str, Json]:
    return {"steps": [{"id": label, "operations": [call]}]}


def guardrail_tool(name: str, guardrails: Iterable[GuardrailLike]) -> Tool[..., Any]:
    """A tool that is never called. Drivers find a function guardrail by its tool, so an agent's own need one."""
    spec = ToolSpec(name=name, declared_effect="pure")
    return Tool.from_spec(spec, lambda arguments, context: None).with_options(guardrails=list(guardrails))


def _guardrail_program(spec: ToolSpec, noun: str) -> Ir:
    chain = Chain(noun)
    subject: Operand = Read(input_source(noun), (), noun)
    no_retry = "it is the user's, so there is nothing to generate again" if noun == "goal" else None
    for index, guardrail in enumerate(spec.guardrails):
        guarded = Guarded(spec.name, noun, ObjectOf({noun: subject}), no_retry)
        subject = lower_gate(chain, f"guard{index}", guardrail, subject, guarded)
    main = Block((Fork(id=noun, label=noun, body=chain.block(subject)),))
    return Ir(
        tools={spec.name: spec}, main=main, on_success=Block(), on_failure=Block(), output=noun, steps={}
    )
