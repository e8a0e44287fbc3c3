"""Work is what a run is of, as data: a compiled plan, or an agent. It is all that a replay needs besides outcomes.

Work can also serve as a tool. It then runs inside its caller's machine, so that its calls are journaled, budgeted
and approved as part of the caller's run.
"""

from collections.abc import Mapping
from typing import Protocol, Self

import attrs

from pacc.running.inputs import with_defaults
from pacc_runtime.errors import JournalError
from pacc_runtime.ir import codec
from pacc_runtime.ir.program import Ir
from pacc_runtime.machine.calls import ToolCall, seek_approval
from pacc_runtime.machine.commands import Failed, Routine
from pacc_runtime.machine.execution import Caller, Embedding, Execution
from pacc_runtime.machine.machine import Job
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json


class Work(Protocol):
    @property
    def specs(self) -> Mapping[str, ToolSpec]:
        """The tools that it can call itself."""

    @property
    def nested(self) -> Mapping[str, "Work"]:
        """Those of its tools that are work."""

    @property
    def models(self) -> tuple[str | None, ...]:
        """The models that it needs itself. None is the default one."""

    def job(self, inputs: dict[str, Json], embedding: Embedding) -> Job: ...

    def to_dict(self) -> dict[str, Json]: ...


@attrs.frozen
class PlanWork:
    ir: Ir
    nested: Mapping[str, Work] = attrs.Factory(dict)

    @property
    def specs(self) -> Mapping[str, ToolSpec]:
        return self.ir.tools

    @property
    def models(self) -> tuple[str | None, ...]:
        return tuple(self.ir.models)

    def job(self, inputs: dict[str, Json], embedding: Embedding) -> Job:
        if self.nested:
            embedding = attrs.evolve(embedding, caller=nesting(self.nested, embedding.caller))
        return Execution(self.ir, with_defaults(self.ir.inputs, inputs), embedding)

    def to_dict(self) -> dict[str, Json]:
        nested = {name: work.to_dict() for name, work in self.nested.items()}
        return {"kind": "plan", "ir": codec.encode(self.ir), "nested": nested}

    @classmethod
    def from_dict(cls, data: dict[str, Json]) -> Self:
        return cls(codec.decode(data["ir"]), {name: load_work(work) for name, work in data["nested"].items()})


def load_work(data: dict[str, Json]) -> Work:
    if data["kind"] == "plan":
        return PlanWork.from_dict(data)
    raise JournalError(f"This run is of a kind that this pacc does not know: `{data['kind']}`. Upgrade pacc.")


def all_work(work: Work) -> list[Work]:
    """The work, and all that is nested in it."""
    return [work, *(inner for nested in work.nested.values() for inner in all_work(nested))]


def real_tools(work: Work) -> dict[str, ToolSpec]:
    """The tools that a driver can be asked to call, or whose guardrails it can be asked to run."""
    return {name: spec for each in all_work(work) for name, spec in each.specs.items()}


def nesting(nested: Mapping[str, Work], outer: Caller) -> Caller:
    """A caller that runs these tools in place, and leaves all others to `outer`."""

    def call_nested(call: ToolCall) -> Routine[Json]:
        name = call.tool.name
        if call.tool.approval:
            yield from seek_approval(call.question("approval", f"`{name}` needs approval."))
        job = nested[name].job(
            call.arguments, Embedding(f"{call.id}/", outer, call.site.step_id, call.cleanup)
        )
        yield from job.routine()
        result = job.result()
        for warning in result.warnings:
            call.site.warn(warning.code, f"In `{name}`: {warning.message}")
        if not result.errors:
            return result.output
        codes = {error.code for error in result.errors}
        code = "budget" if "budget" in codes else "denied" if "denied" in codes else "tool-failed"
        reasons = " ".join(error.message for error in result.errors[:3])
        raise Failed(code, f"`{name}` failed: {reasons}", "fatal" if code == "budget" else "failure")

    return lambda call: call_nested(call) if call.tool.name in nested else outer(call)
