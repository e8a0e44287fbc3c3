"""A version: one compiled plan of an agent, and its execution against the record of effects."""

from collections.abc import Callable, Mapping
from functools import cached_property

import attrs

from pacc.agent.effects import Effects, Provenance, signature
from pacc.agent.knowledge import Kept
from pacc.flow import OUTPUT, Flow, Reached, Site
from pacc.lowering.tasks import exposure_message
from pacc.program import Compiled
from pacc.running.inputs import with_defaults
from pacc.running.work import Work, nesting
from pacc_runtime.ir.nodes import input_source
from pacc_runtime.machine.calls import ToolCall
from pacc_runtime.machine.commands import Routine
from pacc_runtime.machine.execution import Embedding, Execution
from pacc_runtime.result import Fault
from pacc_runtime.values import Json

# The tool that stands for the verifier under `--verify steps`.
JUDGE = ":judge"


class Version:
    """`exposed` says that its author had read untrusted text. `judge` answers the calls of JUDGE."""

    def __init__(
        self,
        number: int,
        compiled: Compiled,
        kept: dict[str, Kept],
        effects: Effects,
        embedding: Embedding,
        nested: Mapping[str, Work],
        *,
        exposed: bool,
        judge: Callable[["Version", ToolCall], Routine[Json]] | None = None,
    ) -> None:
        self.number = number
        self.compiled = compiled
        self.kept = dict(kept)
        self.exposed = exposed
        self.flow = Flow(compiled.checked, [name for name, value in kept.items() if value.untrusted])
        self._effects = effects
        self._turn = effects.turn(number)
        self._judge = judge
        self._prefix = embedding.prefix
        self._cleaned_up: dict[str, int] | None = None
        inputs = with_defaults(compiled.ir.inputs, {name: value.value for name, value in kept.items()})
        self.execution = Execution(
            compiled.ir, inputs, attrs.evolve(embedding, caller=nesting(nested, self._call, embedding.model))
        )

    def clean_up(self, errors: list[Fault], done: dict[str, int]) -> Routine[None]:
        """Run `on_failure`, without the calls that the clean-up of a newer version has `done`."""
        self._turn, self._cleaned_up = self._effects.turn(self.number, cleanup=True), done
        yield from self.execution.run_on_failure(errors)

    def completed_steps(self) -> dict[str, Kept]:
        steps = self.execution.result().steps
        return {
            name: Kept(step.output, self.flow.is_untrusted(self.compiled.ir.steps[name]))
            for name, step in steps.items()
            if step.status == "completed"
        }

    def may_quote_untrusted(self, fault: Fault) -> bool:
        if fault.step is not None:
            return self.flow.touches_untrusted(self.compiled.ir.steps[fault.step])
        checked = self.compiled.checked
        epilogues = (*checked.validations, *checked.on_success)
        node_id = next((each.node_id for each in epilogues if each.label == fault.path), OUTPUT)
        return self.flow.touches_untrusted(node_id)

    def standalone_plan(self) -> Json:
        """The plan, with the kept values that it reads as inputs. An untrusted one gets no default."""
        plan = self.compiled.plan.to_dict()
        read = {name: kept for name, kept in self.kept.items() if self.flow.reads(input_source(name))}
        inputs = {name: {} if kept.untrusted else {"default": kept.value} for name, kept in read.items()}
        return plan | {"inputs": inputs | plan.get("inputs", {})} if inputs else plan

    def _call(self, call: ToolCall) -> Routine[Json]:
        if call.tool.name == JUDGE and self._judge is not None:
            return (yield from self._judge(self, call))
        if (
            self._cleaned_up is not None
            and self._cleaned_up.setdefault(signature(call), self.number) != self.number
        ):
            return None
        # A task asks for itself, since its model may also be exposed as it goes.
        guarded = (
            call.tool.guarded
            and not call.tool.approval
            and (call.node.role != "task" or not self._is_own(call))
        )
        precaution = exposure_message(call.tool) if self.exposed and guarded else None
        return (yield from self._turn.call(call, self._provenance(call), precaution))

    def _provenance(self, call: ToolCall) -> Provenance:
        if site := self._site(call):
            generated = site.marked(self._generated) & call.arguments.keys()
            return Provenance(
                frozenset(generated | set(call.node.generated)), frozenset(site.marked(self.flow.untrusted))
            )
        # Inside a task or a nested plan, any argument may be made from anything that the plan handles.
        return Provenance(
            frozenset(call.node.generated), frozenset(call.arguments if self.flow.untrusted else ())
        )

    def _site(self, call: ToolCall) -> Site | None:
        if not self._is_own(call) or call.node.role == "task":
            return None
        node_id = call.node.id
        while node_id not in self.flow.sites and "." in node_id:
            node_id = node_id.rpartition(".")[0]
        return self.flow.sites.get(node_id)

    def _is_own(self, call: ToolCall) -> bool:
        """As opposed to a call of a plan or agent that serves as one of its tools."""
        # Only loop indices follow a node's id in the id of its call, while a nested call adds a `/`.
        own = self._prefix + call.node.id
        return call.id.startswith(own) and "/" not in call.id[len(own) :]

    @cached_property
    def _generated(self) -> Reached:
        return self.flow.generated()
