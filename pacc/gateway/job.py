"""A session's plan as a run: one version of an agent whose planner is the caller.

Its header holds all that it knows of the session, so it replays and resumes alone, in any process.
"""

from collections.abc import Mapping
from typing import Self

import attrs

from pacc.agent.compiled import CompiledPlan, decode_compiled
from pacc.agent.knowledge import Kept
from pacc.agent.versions import Version
from pacc.agent.write_ledger import WriteLedger
from pacc.gateway.shared_writes import SharedWrites
from pacc.runnable import Runnable, RunnablePlan, real_tools
from pacc_runtime.machine.commands import Cause, Routine
from pacc_runtime.machine.execution import Embedding
from pacc_runtime.options import OnUntrusted
from pacc_runtime.result import Result
from pacc_runtime.values import Json


@attrs.frozen(kw_only=True)
class Setting:
    """Where a plan stands in its session."""

    session: str
    # Counts the session's runs. To the ledger, it is the plan's version.
    number: int
    # The values of earlier runs that it reads.
    kept: dict[str, Kept]
    shared: SharedWrites
    # The caller had been given untrusted text.
    exposed: bool
    max_calls: dict[str, int]

    @classmethod
    def from_dict(cls, data: dict[str, Json]) -> Self:
        kept = {name: Kept(**each) for name, each in data["kept"].items()}
        fields: dict[str, Json] = {**data, "kept": kept, "shared": SharedWrites(**data["shared"])}
        return cls(**fields)

    def to_dict(self) -> dict[str, Json]:
        kept = {name: attrs.asdict(each, recurse=False) for name, each in self.kept.items()}
        return attrs.asdict(self, recurse=False) | {
            "kept": kept,
            "shared": attrs.asdict(self.shared, recurse=False),
        }


@attrs.frozen(kw_only=True)
class SessionPlan(RunnablePlan):
    """To views and to the checks of a deploy, it is a plan like any other."""

    compiled: CompiledPlan
    # What `compiled` was decoded from.
    encoded: dict[str, Json]
    setting: Setting

    @classmethod
    def of(cls, encoded: dict[str, Json], nested: Mapping[str, Runnable], setting: Setting) -> Self:
        compiled = decode_compiled(encoded, {})
        return cls(ir=compiled.ir, nested=nested, compiled=compiled, encoded=encoded, setting=setting)

    @classmethod
    def from_dict(cls, data: dict[str, Json], nested: Mapping[str, Runnable]) -> Self:
        return cls.of(data["compiled"], nested, Setting.from_dict(data["setting"]))

    def to_dict(self) -> dict[str, Json]:
        return {
            "kind": "session plan",
            "compiled": self.encoded,
            "setting": self.setting.to_dict(),
            "nested": list(self.nested),
        }

    def begun(
        self, nested: Mapping[str, Runnable], on_untrusted: OnUntrusted, can_wait: bool = False
    ) -> Runnable:
        return attrs.evolve(self, nested=nested)

    def job(self, inputs: dict[str, Json], embedding: Embedding) -> "SessionJob":
        return SessionJob(self, inputs, embedding)


class SessionJob:
    def __init__(self, plan: SessionPlan, inputs: dict[str, Json], embedding: Embedding) -> None:
        setting = plan.setting
        self.ledger = WriteLedger(embedding.caller, setting.max_calls)
        self.inherited = setting.shared.fill(self.ledger, real_tools(plan))
        self.version = Version(
            setting.number,
            plan.compiled,
            setting.kept | {name: Kept(value) for name, value in inputs.items()},
            self.ledger,
            embedding,
            plan.nested,
            exposed=setting.exposed,
        )

    def routine(self) -> Routine[None]:
        execution = self.version.execution
        yield from execution.run_steps()
        if execution.failures:
            yield from execution.run_undos()
            yield from self.version.clean_up([failure.fault for failure in execution.failures], {})
        else:
            yield from execution.run_on_success()

    def result(self) -> Result:
        return self.version.execution.result()

    def causes(self) -> list[Cause]:
        return self.version.execution.causes()
