"""Prepares a run. Whatever can be refused is refused here, before anything runs or is stored."""

import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

import attrs

from pacc.catalogue import Catalogue
from pacc.diagnostics import Diagnostic, PlanError, Report
from pacc.program import Compiled, Program, parts_of
from pacc.running.header import Header
from pacc.running.inputs import check_inputs
from pacc.running.models import Models
from pacc.running.options import ResumeOptions, RunOptions, StrPath
from pacc.running.work import PlanWork, Work, all_work, real_tools
from pacc.running.work_tools import nested_in, runnable
from pacc_runtime.drivers.admission import DEFAULT_MAX_IN_FLIGHT
from pacc_runtime.errors import UsageError
from pacc_runtime.ir.program import Ir
from pacc_runtime.machine.machine import Budget
from pacc_runtime.result import Fault
from pacc_runtime.values import Json


@attrs.frozen
class Launch:
    header: Header
    catalogue: Catalogue
    models: Models


def prepare_plan(program: Program, inputs: Mapping[str, object] | None, options: RunOptions) -> Launch:
    compiled, catalogue = parts_of(program)
    if not isinstance(inputs, Mapping | None):
        raise UsageError(f"`inputs` must map names to values, but it is a {type(inputs).__name__}.")
    work = PlanWork(compiled.ir, nested_in(catalogue, compiled.ir.tools))
    models = models_of(options, catalogue)
    report = Report(compiled.source)
    checked_inputs = check_inputs(compiled.ir.inputs, inputs or {}, report, compiled.plan.at.child("inputs"))
    errors = [*report.errors, *unmet_needs(work, models, options, compiled)]
    if errors:
        raise PlanError(errors, compiled.warnings, compiled.source)
    warnings = tuple(map(as_fault, compiled.warnings))
    return prepare(
        work, checked_inputs, catalogue, models, options, title=compiled.ir.name, warnings=warnings
    )


def prepare(
    work: Work,
    inputs: dict[str, Json],
    catalogue: Catalogue,
    models: Models,
    options: RunOptions,
    *,
    title: str | None,
    warnings: tuple[Fault, ...] = (),
) -> Launch:
    nonce = os.urandom(16).hex()
    header = Header(
        run_id=options.get("run_id") or f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{nonce[:8]}",
        nonce=nonce,
        title=title,
        work=work,
        inputs=inputs,
        warnings=warnings,
        budget=Budget(
            timeout=options.get("timeout"),
            max_tool_calls=options.get("max_tool_calls"),
            max_model_calls=options.get("max_model_calls"),
            max_tokens=options.get("max_tokens"),
        ),
        max_in_flight=options.get("max_in_flight") or DEFAULT_MAX_IN_FLIGHT,
        workdir=working_folder(options.get("workdir") or "."),
        tool_sources=catalogue.sources,
        catalogue=tuple(catalogue.specs.values()),
        models=models.settings(),
    )
    return Launch(header, catalogue, models)


def models_of(options: ResumeOptions, catalogue: Catalogue) -> Models:
    named = {**runnable(catalogue).models, **(options.get("models") or {})}
    return Models(options.get("model"), named, options.get("base_url"))


def unmet_needs(
    work: Work, models: Models, options: RunOptions, compiled: Compiled | None = None
) -> list[Diagnostic]:
    """The models that the work lacks, and the approvals that nobody could give."""

    def diagnostic(code: str, message: str, node_id: str | None) -> Diagnostic:
        line, column = _place(compiled.ir, node_id) if compiled and node_id else (None, None)
        return Diagnostic(code, message, line, column)

    ir = compiled and compiled.ir
    errors = [
        diagnostic("no-model", models.absence(name), ir.models.get(name) if ir else None)
        for name in missing_models(work, models)
    ]
    if all(options.get(way_to_wait) is None for way_to_wait in ("journal", "approver", "engine")):
        for name, spec in real_tools(work).items():
            if spec.approval or any(guardrail.on_fail == "human" for guardrail in spec.guardrails):
                message = (
                    f"`{name}` can wait for approval, which needs `journal=` or an `approver=` callback."
                )
                errors.append(diagnostic("no-approver", message, ir.approvals.get(name) if ir else None))
    return errors


def missing_models(work: Work, models: Models) -> Iterable[str | None]:
    return dict.fromkeys(name for each in all_work(work) for name in each.models if models.find(name) is None)


def working_folder(path: StrPath) -> Path:
    folder = Path(os.path.realpath(path))
    if not folder.is_dir():
        raise UsageError(f"The working folder `{os.fspath(path)}` does not exist, or is not a folder.")
    return folder


def as_fault(diagnostic: Diagnostic) -> Fault:
    return Fault(
        diagnostic.code, diagnostic.message, diagnostic.step, None, diagnostic.line, diagnostic.column
    )


def _place(ir: Ir, node_id: str) -> tuple[int, int] | tuple[None, None]:
    """A node's id extends that of the node around it."""
    places = ir.places
    while node_id and node_id not in places:
        node_id = node_id[: max(node_id.rfind("."), node_id.rfind("/"), 0)]
    return places.get(node_id, (None, None))
