"""A version is one compiled plan of an agent, with its execution. Its calls go through the write ledger.

| Call                                 | Handling                      | Reason                                     |
|--------------------------------------|-------------------------------|--------------------------------------------|
| of a plan or agent used as a tool    | its inner calls are recorded  | It may fail midway, with some writes made. |
| guarded, and the author was exposed  | waits for a person            | Untrusted text may have steered the plan.  |
| in `on_failure`                      | made once across all versions | Each version may carry the same clean-up.  |
| of an undo                           | has a scope of its own        | Later versions may have run by then.       |
| of JUDGE                             | answered by the verifier      | It is no tool, and writes nothing.         |

An author is "exposed" once it has read untrusted text.
"""

import re
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import TypeAlias

import attrs

from pacc.agent.call_order import CallOrder, CallPosition
from pacc.agent.compiled import CompiledPlan, marked
from pacc.agent.knowledge import Kept
from pacc.agent.write_ledger import Provenance, WriteLedger, WriteScope, approve_guarded, signature
from pacc.runnable import Runnable, RunnablePlan, all_runnables, involves_models, nesting, with_defaults
from pacc_runtime.ir.origins import JUDGE
from pacc_runtime.machine.calls import ToolCall
from pacc_runtime.machine.commands import Routine
from pacc_runtime.machine.execution import Embedding, Execution
from pacc_runtime.machine.undos import undos_around
from pacc_runtime.result import Fault
from pacc_runtime.schemas.structure import without
from pacc_runtime.values import Json, Schema, dump

# The `on_failure` calls that have been made, by signature: the version that made each, and its result.
CleanedUp: TypeAlias = dict[str, tuple[int, Json]]

_ANY_TASK = "task"
_LOOP_INDEX = re.compile(r"\[\d+\]")


class Version:
    """`kept` are the values of earlier versions that it may read. `judge` answers the calls of JUDGE."""

    def __init__(
        self,
        number: int,
        compiled: CompiledPlan,
        kept: dict[str, Kept],
        ledger: WriteLedger,
        embedding: Embedding,
        nested: Mapping[str, Runnable],
        *,
        exposed: bool,
        judge: Callable[["Version", ToolCall], Routine[Json]] | None = None,
    ) -> None:
        self.number = number
        self.compiled = compiled
        self.kept = dict(kept)
        self.exposed = exposed
        self.trust = compiled.trust
        self._ledger = ledger
        self._scope = ledger.open_scope(number, may_undo=_has_undos(compiled, nested))
        # The agent itself may serve as an undo, and its calls are then ordinary ones to its own ledger.
        self._outer_undos = len(undos_around(embedding.site))
        self._judge = judge
        self._nested = nested
        self._model = embedding.model
        self._cleaned_up: CleanedUp | None = None
        inputs = with_defaults(compiled.ir.inputs, {name: value.value for name, value in kept.items()})
        self._order = CallOrder()
        self.execution = Execution(
            compiled.ir, inputs, attrs.evolve(embedding, caller=self._call), self._order
        )

    @cached_property
    def plan_json(self) -> str:
        return dump(self.compiled.plan)

    def clean_up(self, errors: list[Fault], done: CleanedUp) -> Routine[None]:
        """Run `on_failure`, without the calls that the clean-up of a newer version has `done`."""
        self._scope, self._cleaned_up = self._ledger.open_scope(self.number, cleanup=True), done
        yield from self.execution.run_on_failure(errors)

    def follow_up(self) -> Routine[None]:
        """Run `on_success` after later versions have run, in a scope that knows their writes."""
        self._scope = self._ledger.open_scope(self.number, cleanup=True)
        yield from self.execution.run_on_success()

    def completed_steps(self) -> dict[str, Kept]:
        steps, untrusted = self.execution.result().steps, set(self.trust.untrusted_steps)
        return {
            name: Kept(step.output, name in untrusted)
            for name, step in steps.items()
            if step.status == "completed"
        }

    def may_quote_untrusted(self, fault: Fault) -> bool:
        if fault.step is not None:
            return fault.step in self.trust.quoting_steps
        return self.trust.quoting_epilogues.get(fault.path or "", self.trust.quoting_output)

    def failed_a_require(self) -> bool:
        """Whether a `require` step failed, because its condition was false or threw."""
        paths = {_LOOP_INDEX.sub("", path) for path in self.compiled.require_paths}
        faults = (failure.fault for failure in self.execution.failures)
        return any(_LOOP_INDEX.sub("", fault.path or "") in paths for fault in faults)

    def standalone_plan(self) -> Json:
        """The plan, with the kept values that it names as inputs. An untrusted one is marked, and gets no default."""
        plan = self.compiled.plan
        awaited = {name for step in plan["steps"] for name in step.get("depends_on", ())} - set(
            self.compiled.ir.steps
        )
        inputs: dict[str, Json] = {}
        for name, kept in self.kept.items():
            if name in self.compiled.reads:
                inputs[name] = {} if kept.untrusted else {"default": kept.value}
            elif name in awaited:
                inputs[name] = {"default": None}
        inputs |= plan.get("inputs", {})
        for name, schema in inputs.items():
            if name in self.compiled.reads and self.kept[name].untrusted:
                inputs[name] = _marked_untrusted(schema)
        return plan | {"inputs": inputs} if inputs else plan

    def _call(self, call: ToolCall) -> Routine[Json]:
        if call.tool.name == JUDGE and self._judge is not None:
            return self._judge(self, call)
        if self._cleaned_up is None or self._is_undo(call):
            return self._make(call)
        return self._make_once(call, self._cleaned_up)

    def _is_undo(self, call: ToolCall) -> bool:
        return len(undos_around(call.site)) > self._outer_undos

    def _place(self, call: ToolCall, position: CallPosition) -> tuple[WriteScope, CallPosition]:
        if self._is_undo(call):
            return self._ledger.undo_scope(self.number), position.without_waiting()
        return self._scope, position

    def _make_once(self, call: ToolCall, done: CleanedUp) -> Routine[Json]:
        exact = signature(call)
        number, result = done.setdefault(exact, (self.number, None))
        if number == self.number:
            result = yield from self._make(call)
            done[exact] = number, result
        return result

    def _make(self, call: ToolCall) -> Routine[Json]:
        # A task's own graph asks for approval, since its model may also become exposed while it runs.
        exposed = self.exposed and call.node.role != "task"
        provenance = self._provenance(call)
        scope, position = self._place(call, self._order.position_of(call))
        if call.tool.name not in self._nested:
            return (yield from scope.call(call, provenance, position, exposed=exposed))
        yield from scope.spend(call, position)
        inner = partial(self._make_inner, self._requester_of(call, provenance), position)
        if exposed:
            yield from approve_guarded(call)
        return (yield from nesting(self._nested, inner, self._model)(call))

    def _make_inner(self, requester: str | None, position: CallPosition, call: ToolCall) -> Routine[Json]:
        """A call made inside a plan or agent that is used as a tool."""
        scope, position = self._place(call, position)
        return scope.call(call, self._untraced(call, requester), position)

    def _requester_of(self, call: ToolCall, provenance: Provenance) -> str | None:
        """Identifies a call of a nested plan or agent, if calling it again could lead to different writes."""
        generated = call.arguments.keys() if call.node.role == "task" else provenance.generated
        if generated or call.tool.key or involves_models(self._nested[call.tool.name]):
            return signature(call, only=call.tool.key or None, without=generated)
        return None

    def _provenance(self, call: ToolCall) -> Provenance:
        if (site := self._site(call)) is None:
            return self._untraced(call, None)
        generated = marked(call.arguments, site["generated"]) | set(call.node.generated)
        return Provenance(generated, marked(call.arguments, site["untrusted"]))

    def _untraced(self, call: ToolCall, requester: str | None) -> Provenance:
        """Inside a task or a nested run, any argument may be made from anything that the plan handles."""
        return Provenance(
            frozenset(call.node.generated),
            frozenset(call.arguments if self.trust.handles_untrusted else ()),
            _ANY_TASK if call.node.role == "task" else requester,
        )

    def _site(self, call: ToolCall) -> Json:
        if call.node.role == "task":
            return None
        node_id = call.node.id
        while node_id not in self.trust.operations and "." in node_id:
            node_id = node_id.rpartition(".")[0]
        return self.trust.operations.get(node_id)


def _has_undos(compiled: CompiledPlan, nested: Mapping[str, Runnable]) -> bool:
    called = (each for name in compiled.ir.tools if name in nested for each in all_runnables(nested[name]))
    return bool(compiled.ir.undoable) or any(
        isinstance(each, RunnablePlan) and each.ir.undoable for each in called
    )


def _marked_untrusted(schema: Schema) -> Schema:
    """The description and the default stay last, where `.plan` text has a spelling for them."""
    notes = {key: schema[key] for key in ("description", "default") if key in schema}
    return without(schema, notes) | {"untrusted": True} | notes
