"""Prepares a run. Missing models, bad inputs and all else that can be refused are refused before anything is stored."""

import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

import attrs

from pacc.compiler import Compiled
from pacc.diagnostics import Diagnostic, PlanError, Report
from pacc.engine.header import Header
from pacc.engine.models import Models
from pacc.engine.options import ResumeOptions, RunOptions, StrPath, as_json, can_ask, is_stored
from pacc.program import Program, Tools, catalogue_of
from pacc.runnable import Runnable, RunnablePlan, all_runnables, real_tools
from pacc.toolsources.catalogue import Catalogue, nested_in, parts_of, resources_of
from pacc_runtime.drivers.mailbox import LONGEST_SLEEP
from pacc_runtime.drivers.policy import DEFAULT_MAX_IN_FLIGHT
from pacc_runtime.durations import parse_duration
from pacc_runtime.errors import UsageError
from pacc_runtime.ir.nodes import Ir, Wait
from pacc_runtime.ir.operands import NULL, Constant
from pacc_runtime.journal.entries import History
from pacc_runtime.machine.commands import Outcome
from pacc_runtime.machine.machine import Budget
from pacc_runtime.result import Fault
from pacc_runtime.schemas import describe_type, schema_faults, with_integers
from pacc_runtime.suggest import suggestion
from pacc_runtime.text.places import NOWHERE, Place
from pacc_runtime.tools.results import ResultError, to_result
from pacc_runtime.values import Json, Schema


@attrs.frozen
class Launch:
    """A run that is ready to start: its header, and the tools and models that a header cannot hold."""

    header: Header
    catalogue: Catalogue
    models: Models


def prepare_plan(program: Program, inputs: Mapping[str, object] | None, options: RunOptions) -> Launch:
    compiled, catalogue = parts_of(program)
    if not isinstance(inputs, Mapping | None):
        raise UsageError(f"`inputs` must map names to values, but it is a {type(inputs).__name__}.")
    runnable = RunnablePlan(compiled.ir, nested_in(catalogue, compiled.ir.tools))
    models = models_of(options, catalogue)
    report = Report(compiled.source)
    checked_inputs = check_inputs(compiled.ir.inputs, inputs or {}, report, compiled.plan.at.child("inputs"))
    errors = [*report.errors, *unmet_needs(runnable, models, options, compiled)]
    if errors:
        raise PlanError(errors, compiled.warnings, compiled.source)
    warnings = tuple(map(as_fault, compiled.warnings))
    return prepare(
        runnable, checked_inputs, catalogue, models, options, title=compiled.ir.name, warnings=warnings
    )


def prepare(
    runnable: Runnable,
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
        runnable=_with_defaults_fixed(runnable, options, {}),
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
        values=as_json(options.get("values") or {}, "`values`"),
        scope=options.get("scope"),
    )
    return Launch(header, catalogue, models)


def _with_defaults_fixed(runnable: Runnable, options: RunOptions, done: dict[str, Runnable]) -> Runnable:
    """An agent that serves as a tool learns only now whether anyone can be asked. A resume must not change that."""
    for name, inner in runnable.nested.items():
        if name not in done:
            done[name] = _with_defaults_fixed(inner, options, done)
    on_untrusted = options.get("on_untrusted") or ("ask" if can_ask(options) else "reject")
    return runnable.begun({name: done[name] for name in runnable.nested}, on_untrusted, is_stored(options))


def prepare_resume(
    header: Header,
    history: History,
    decisions: Mapping[str, Outcome],
    cancel: bool | None,
    tools: Tools,
    options: ResumeOptions,
) -> Launch:
    """A run needs only the tools, models and folder that it can still use. `cancel` is a request's `undo`."""
    from pacc.engine.deploys import differences, fits_from_start, folder_user, refusal, remaining_after

    if workdir := options.get("workdir"):
        header = attrs.evolve(header, workdir=working_folder(workdir))
    catalogue = catalogue_of(header.tool_sources if tools is None else tools)
    available, models = resources_of(catalogue).tools, models_of(options, catalogue)
    models.restore(header.models, catalogue.config.restored)
    has_folder = header.workdir.is_dir()
    # Finding out what is left takes another replay, which a run that has all that it began with is spared.
    if not has_folder or missing_models(header.runnable, models) or not fits_from_start(header, available):
        remaining = remaining_after(header, history, decisions, cancel=cancel)
        if found := differences(remaining, available):
            raise refusal(
                f"These tools cannot finish the run `{header.run_id}`.",
                found,
                "The run is as it was: resume it with tools that fit, such as those that it began with.",
            )
        if missing := [name for name in remaining.models if models.find(name) is None]:
            raise PlanError(Diagnostic("no-model", models.absence(name)) for name in missing)
        if not has_folder and (name := folder_user(remaining, available)):
            raise UsageError(
                f"The run's working folder `{header.workdir}` does not exist, and the tool `{name}` is given it. "
                "Name another with `--workdir` (in Python, `workdir=`)."
            )
    return Launch(header, catalogue, models)


def models_of(options: ResumeOptions, catalogue: Catalogue) -> Models:
    named = {**resources_of(catalogue).models, **(options.get("models") or {})}
    return Models(options.get("model"), named, options.get("base_url"))


def unmet_needs(
    runnable: Runnable, models: Models, options: RunOptions, compiled: Compiled | None = None
) -> list[Diagnostic]:
    """The models that the run lacks, the approvals that nobody could give, and what it has nowhere to keep."""

    def diagnostic(code: str, message: str, node_id: str | None) -> Diagnostic:
        line, column = _place(compiled.ir, node_id) if compiled and node_id else (None, None)
        return Diagnostic(code, message, line, column)

    ir = compiled and compiled.ir
    errors = [
        diagnostic("no-model", models.absence(name), ir.models.get(name) if ir else None)
        for name in missing_models(runnable, models)
    ]
    if not can_ask(options):
        for name, spec in real_tools(runnable).items():
            if spec.approval or any(guardrail.on_fail == "human" for guardrail in spec.guardrails):
                message = (
                    f"`{name}` can wait for approval, which needs `journal=` or an `approver=` callback."
                )
                errors.append(diagnostic("no-approver", message, ir.approvals.get(name) if ir else None))
        for each in all_runnables(runnable):
            for call in each.ir.untrusted_flows if isinstance(each, RunnablePlan) else ():
                # Nobody chose "ask" for an agent's saved plans, and their tasks may never come to a question.
                if ir or call.role != "task":
                    message = (
                        f"`{call.tool}` can wait for approval of an untrusted argument, "
                        "which needs `journal=` or an `approver=` callback."
                    )
                    errors.append(diagnostic("no-approver", message, call.id if each is runnable else None))
    if not is_stored(options):
        for each in all_runnables(runnable):
            for wait in each.ir.waits if isinstance(each, RunnablePlan) else ():
                if why := why_it_needs_journal(wait):
                    errors.append(diagnostic("no-journal", why, wait.id if each is runnable else None))
    if options.get("engine") is not None or options.get("journal") is None:
        once = [name for name, spec in real_tools(runnable).items() if spec.once]
        errors += (_unkept_keys(name, on_temporal=is_stored(options)) for name in once)
    return list(dict.fromkeys(errors))


def why_it_needs_journal(wait: Wait) -> str | None:
    if wait.event != NULL:
        return "A `wait` needs `journal=`, since events are delivered to a stored run."
    if isinstance(wait.duration, Constant) and parse_duration(wait.duration.value) > LONGEST_SLEEP:
        return (
            "A `sleep` of more than a minute needs `journal=`, since the run leaves its process until then."
        )
    return None


def _unkept_keys(tool: str, *, on_temporal: bool) -> Diagnostic:
    if not on_temporal:
        return Diagnostic("no-journal", f"`{tool}` has `once`, which needs `journal=` to keep its keys.")
    return Diagnostic(
        "unsupported",
        f"`{tool}` has `once`, whose keys are kept in a journal, and Temporal's workers share none. "
        "Use the local engine. Or drop `once`, and give the run an id that is made from the key.",
    )


def missing_models(runnable: Runnable, models: Models) -> Iterable[str | None]:
    return dict.fromkeys(
        name for each in all_runnables(runnable) for name in each.models if models.find(name) is None
    )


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
    """The place of the node, or else of the nearest one around it, whose id is a prefix of its own."""
    places = ir.places
    while node_id and node_id not in places:
        node_id = node_id[: max(node_id.rfind("."), node_id.rfind("/"), 0)]
    return places.get(node_id, (None, None))


def check_inputs(
    declared: Mapping[str, Schema], given: Mapping[str, object], report: Report, at: Place = NOWHERE
) -> dict[str, Json]:
    """The run's own copy of the inputs. `at` is the place of their declarations."""
    inputs = {}
    for name, value in given.items():
        if name not in declared:
            hint = suggestion(str(name), declared, "inputs")
            report.error("bad-input", f"The plan has no input `{name}`.{hint}", at)
            continue
        try:
            inputs[name] = to_result(value)
        except ResultError as error:
            report.error("bad-input", f"The input `{name}` is not JSON. {error}", at.key(name))
            continue
        if faults := input_faults(declared[name], inputs[name]):
            report.error(
                "bad-input", f"The input `{name}` does not fit its type. {' '.join(faults)}", at.key(name)
            )
        else:
            inputs[name] = with_integers(inputs[name], declared[name])
    for name, schema in declared.items():
        if name not in given and "default" not in schema:
            message = f"The input `{name}` is missing. Its type is `{describe_type(schema)}`."
            report.error("bad-input", message, at.key(name))
    return inputs


def input_faults(schema: Schema, value: Json) -> list[str]:
    """A default of null also allows null."""
    return [] if value is None and schema.get("default", True) is None else schema_faults(schema, value)
