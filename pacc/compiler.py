"""The passes in order: check a plan that has been read, check its untrusted flow, and lower it."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import attrs

from pacc.checker.checked import CheckedPlan
from pacc.checker.plans import check_plan
from pacc.diagnostics import Diagnostic, Report
from pacc.lowering.steps import Options, lower_plan
from pacc.model import Plan, walk_steps
from pacc_runtime.collector import collector_paused
from pacc_runtime.ir.nodes import Ir
from pacc_runtime.options import OnUntrusted
from pacc_runtime.text.places import Source
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Schema

if TYPE_CHECKING:
    from pacc.checker.flow import Flow


@attrs.frozen(kw_only=True, eq=False)
class Compiled:
    plan: Plan
    ir: Ir
    checked: CheckedPlan
    warnings: tuple[Diagnostic, ...]
    source: Source | None
    on_untrusted: OnUntrusted = "reject"
    # Its untrusted flow was checked by the rule of the first format.
    is_coarse: bool = False

    @property
    def output_type(self) -> Schema:
        return self.checked.output_type


@collector_paused()
def compile_read(
    plan: Plan,
    report: Report,
    tools: Mapping[str, ToolSpec],
    *,
    kept: Mapping[str, Schema] | None = None,
    untrusted: Collection[str] = (),
    options: Options | None = None,
    on_untrusted: OnUntrusted = "reject",
) -> Compiled:
    """`kept` are values from an agent's earlier plans, and `untrusted` names those that may hold untrusted text."""
    options = options or Options()
    checked = check_plan(plan, tools, report, kept, judged=options.judge_step is not None)
    if any(step.wait is not None for _, step in walk_steps(plan.steps)):
        from pacc.lowering.rival_waits import check_waits

        check_waits(checked.block, report)
    if any(tool.guarded for tool in tools.values()):
        from pacc.checker.flow import Flow

        flow = Flow(checked, untrusted, coarse=report.is_first_language)
        checked = flow.plan
        flow.check(report, ask=on_untrusted == "ask")
        options = attrs.evolve(options, exposed_tasks=flow.exposed_tasks())
        if not report.is_first_language:
            options = _with_questions(options, flow, on_untrusted)
    report.raise_errors()
    ir = lower_plan(checked, {**tools, **options.own_tools}, report.source, options)
    warnings = tuple(report.warnings)
    return Compiled(
        plan=plan,
        ir=ir,
        checked=checked,
        warnings=warnings,
        source=report.source,
        on_untrusted=on_untrusted,
        is_coarse=report.is_first_language,
    )


def _with_questions(options: Options, flow: "Flow", on_untrusted: OnUntrusted) -> Options:
    """Each flow that the check let through is put to a person."""
    concerns: dict[str, str] = {}
    for found in flow.untrusted_arguments():
        told = f"Strangers can steer the argument `{found.name}` of `{found.tool.name}`: {found.path}."
        concerns[found.node_id] = f"{concerns.get(found.node_id, '')} {told}".lstrip()
    paths = {task: flow.path_to_task(task) for task in options.exposed_tasks}
    return attrs.evolve(options, concerns=concerns, task_paths=paths, asks=on_untrusted == "ask")
