"""The result of an agent's run."""

from typing import Literal

import attrs

from pacc_runtime.ir.nodes import Ir
from pacc_runtime.result import Result
from pacc_runtime.values import Json


@attrs.frozen(kw_only=True)
class PlanVersion:
    """A plan that compiled. `findings` are why it failed, and `planned` is a plan that has not run.

    One that is `continued` ran without errors and ended with `continue`.
    """

    version: int
    plan: Json
    status: Literal["planned", "continued", "completed", "failed", "waiting", "cancelled"]
    findings: tuple[str, ...] = ()
    # Its author had read untrusted text, or its findings may quote some.
    untrusted: bool = False

    def to_dict(self) -> dict[str, Json]:
        return attrs.asdict(self, recurse=False) | {"findings": list(self.findings)}


@attrs.frozen(kw_only=True)
class AgentResult(Result):
    """`steps` are those of the last plan that ran."""

    goal: str = ""
    plans: tuple[PlanVersion, ...] = ()
    # Each has `version`, `subject`, `step`, `passed` and what the verifier said.
    verdicts: tuple[Json, ...] = ()
    # The last plan, with what it takes from earlier ones as inputs, so that it runs alone.
    final_plan: Json = None
    # Strangers' text may be in the output, or may have shaped it.
    untrusted: bool = False
    # The goal's guardrails, if it has any, have let it through.
    goal_passed: bool = attrs.field(default=True, repr=False)
    # Each version's IR, for pacc's own views.
    programs: tuple[Ir, ...] = attrs.field(default=(), repr=False, eq=False)

    def __attrs_post_init__(self) -> None:
        # Only the machine knows why a run stopped short, and it says so in `status`.
        if self.status in ("cancelled", "failed") and self.plans and self.plans[-1].status == "waiting":
            plans = (*self.plans[:-1], attrs.evolve(self.plans[-1], status=self.status))
            object.__setattr__(self, "plans", plans)

    def to_dict(self) -> dict[str, Json]:
        return super().to_dict() | {
            "plans": [plan.to_dict() for plan in self.plans],
            "verdicts": list(self.verdicts),
        }
