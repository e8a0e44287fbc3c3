"""What a run executes, as data: a compiled plan, or an agent. With the outcomes, it is all that a replay needs.

A runnable can also serve as a tool. It then runs inside its caller's machine, so that its calls are journaled,
budgeted and approved as part of the caller's run.
"""

from collections.abc import Mapping
from typing import Protocol

import attrs

from pacc_runtime.errors import JournalError
from pacc_runtime.ir import codec
from pacc_runtime.ir.nodes import Ir
from pacc_runtime.journal.entries import StoredPlan
from pacc_runtime.machine.calls import ToolCall, approve_call
from pacc_runtime.machine.commands import UNDO_FAILED, Failed, Routine
from pacc_runtime.machine.execution import Caller, Embedding, Execution
from pacc_runtime.machine.frames import Activation, NodeFailure
from pacc_runtime.machine.machine import Job
from pacc_runtime.options import OnUntrusted
from pacc_runtime.result import Result
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json, Schema


class Runnable(Protocol):
    @property
    def specs(self) -> Mapping[str, ToolSpec]:
        """The tools that it can call itself."""

    @property
    def nested(self) -> Mapping[str, "Runnable"]:
        """Those of its tools that are plans or agents."""

    @property
    def models(self) -> tuple[str | None, ...]:
        """The models that it needs itself. None is the default one."""

    def begun(
        self, nested: Mapping[str, "Runnable"], on_untrusted: OnUntrusted, can_wait: bool = False
    ) -> "Runnable":
        """As a run stores it: with these as its `nested`, and with the run's `on_untrusted` if it left that open.

        `can_wait` says that the run is kept somewhere, and so can outlive its process.
        """

    def job(self, inputs: dict[str, Json], embedding: Embedding) -> Job: ...

    def plans_to_store(self, result: Result) -> list[StoredPlan]:
        """What a run of it adds to the plan store."""

    def to_dict(self) -> dict[str, Json]:
        """With its `kind`, and the names of its `nested` runnables."""


@attrs.frozen
class RunnablePlan:
    ir: Ir
    nested: Mapping[str, Runnable] = attrs.Factory(dict)

    @property
    def specs(self) -> Mapping[str, ToolSpec]:
        return self.ir.tools

    @property
    def models(self) -> tuple[str | None, ...]:
        return tuple(self.ir.models)

    def begun(
        self, nested: Mapping[str, Runnable], on_untrusted: OnUntrusted, can_wait: bool = False
    ) -> Runnable:
        return RunnablePlan(self.ir, nested)

    def job(self, inputs: dict[str, Json], embedding: Embedding) -> Job:
        if self.nested:
            embedding = attrs.evolve(
                embedding, caller=nesting(self.nested, embedding.caller, embedding.model)
            )
        return Execution(self.ir, with_defaults(self.ir.inputs, inputs), embedding)

    def plans_to_store(self, result: Result) -> list[StoredPlan]:
        return []

    def to_dict(self) -> dict[str, Json]:
        return {"kind": "plan", "ir": codec.encode(self.ir), "nested": list(self.nested)}


def dump_runnable(runnable: Runnable) -> dict[str, Json]:
    """A nested runnable is stored once under its tool's name, however many others call it."""
    return runnable.to_dict() | {
        "library": {name: inner.to_dict() for name, inner in _library(runnable, {}).items()}
    }


def load_runnable(data: dict[str, Json]) -> Runnable:
    library: dict[str, Runnable] = {}
    for name, inner in data["library"].items():
        library[name] = _load(inner, library)
    return _load(data, library)


def all_runnables(runnable: Runnable) -> list[Runnable]:
    """The runnable, and all that is nested in it."""
    return [runnable, *_library(runnable, {}).values()]


def real_tools(runnable: Runnable) -> dict[str, ToolSpec]:
    """The tools that a driver can be asked to call, or whose guardrails it can be asked to run."""
    return {name: spec for each in all_runnables(runnable) for name, spec in each.specs.items()}


def involves_models(runnable: Runnable) -> bool:
    """If not, equal inputs and results make it ask for equal calls."""
    return any(not isinstance(each, RunnablePlan) or each.models for each in all_runnables(runnable))


def nesting(nested: Mapping[str, Runnable], outer: Caller, model: str | None) -> Caller:
    """A caller that runs these tools in place, and leaves all others to `outer`."""

    def call_nested(call: ToolCall) -> Routine[Json]:
        name = call.tool.name
        yield from approve_call(call)
        embedding = Embedding(f"{call.id}/", outer, call.site.step_id, call.cleanup, model, site=call.site)
        job = nested[name].job(call.arguments, embedding)
        yield from job.routine()
        result, site = job.result(), call.site
        assert isinstance(site, Activation)
        if undos := site.frame.execution.machine.undos:
            undos.hand_on(site)
        for warning in result.warnings:
            call.site.warn(warning.code, f"In `{name}`: {warning.message}")
        if not result.errors:
            return result.output
        errors = [error for error in result.errors if error.code != UNDO_FAILED]
        # These stay errors of their own, after the call's, since each names a write that someone must see to.
        site.frame.failures += (
            NodeFailure(site.fault(error.code, f"In `{name}`: {error.message}"), "failure", (*site.order, 0))
            for error in result.errors
            if error.code == UNDO_FAILED
        )
        codes = {error.code for error in errors}
        code = "budget" if "budget" in codes else "denied" if "denied" in codes else "tool-failed"
        reasons = " ".join((f"In `{e.path}`: " if e.path else "") + e.message for e in errors[:3])
        raise Failed(
            code, f"`{name}` failed: {reasons}", "fatal" if code == "budget" else "failure", job.causes()
        )

    return lambda call: call_nested(call) if call.tool.name in nested else outer(call)


def _library(runnable: Runnable, found: dict[str, Runnable]) -> dict[str, Runnable]:
    """All that is nested in it, by tool name. Each comes after those that it calls, so they load in order."""
    for name, inner in runnable.nested.items():
        if name not in found:
            _library(inner, found)[name] = inner
    return found


def _load(data: dict[str, Json], library: Mapping[str, Runnable]) -> Runnable:
    nested = {name: library[name] for name in data["nested"]}
    if data["kind"] == "plan":
        return RunnablePlan(codec.decode(data["ir"]), nested)
    if data["kind"] == "agent":
        # The agent is built on this module, and a plain run should not pay for importing it.
        from pacc.agent.loop import RunnableAgent

        return RunnableAgent.from_dict(data, nested)
    if data["kind"] == "session plan":
        from pacc.gateway.job import SessionPlan

        return SessionPlan.from_dict(data, nested)
    raise JournalError(f"This run is of a kind that this pacc does not know: `{data['kind']}`. Upgrade pacc.")


def with_defaults(declared: Mapping[str, Schema], inputs: dict[str, Json]) -> dict[str, Json]:
    return {name: schema["default"] for name, schema in declared.items() if "default" in schema} | inputs
