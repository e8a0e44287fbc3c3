"""An agent as Work, so that it is journaled, resumed, replayed and nested as a plan is."""

from collections.abc import Mapping
from typing import Self

import attrs

from pacc.agent.job import AgentJob
from pacc.agent.settings import Settings
from pacc.running.work import Work
from pacc_runtime.machine.execution import Embedding
from pacc_runtime.machine.machine import Job
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json


@attrs.frozen(eq=False)
class AgentWork:
    """Its inputs are the `goal` and, for the user's plan, `inputs`."""

    settings: Settings
    specs: Mapping[str, ToolSpec]
    nested: Mapping[str, Work]

    @property
    def models(self) -> tuple[str | None, ...]:
        """Those that it is sure to need. After the user's own plan, it may never need a planner."""
        settings, runs = self.settings, not self.settings.dry_run
        needed = {
            "planner": settings.plan is None,
            "verifier": runs and settings.verify != "off",
            "fallback": runs and settings.fallback,
        }
        return tuple(dict.fromkeys(settings.roles[role] for role, is_needed in needed.items() if is_needed))

    def job(self, inputs: dict[str, Json], embedding: Embedding) -> Job:
        return AgentJob(
            self.settings, self.specs, self.nested, inputs["goal"], inputs.get("inputs", {}), embedding
        )

    def to_dict(self) -> dict[str, Json]:
        return {
            "kind": "agent",
            "settings": attrs.asdict(self.settings, recurse=False),
            "tools": [spec.to_dict() for spec in self.specs.values()],
            "nested": list(self.nested),
        }

    @classmethod
    def from_dict(cls, data: dict[str, Json], nested: Mapping[str, Work]) -> Self:
        specs = {spec["name"]: ToolSpec.from_dict(spec) for spec in data["tools"]}
        return cls(Settings(**data["settings"]), specs, nested)
