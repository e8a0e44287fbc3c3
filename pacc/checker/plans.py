"""Checks a whole plan: its inputs, its steps, and what follows the steps."""

from collections.abc import Mapping

from pacc.checker.checked import VALIDATION_RESULT, Binding, CheckedPlan, Epilogue, Scope
from pacc.checker.names import Names
from pacc.checker.operations import check_operation
from pacc.checker.steps import StepChecker
from pacc.checker.types import list_of, mismatch, record, union
from pacc.checker.values import bind_condition, bind_value, mentions
from pacc.diagnostics import Report
from pacc.model import ABSENT, Action, Op, Plan, Validation
from pacc_runtime.ir.nodes import FAILURE_SOURCE, input_source
from pacc_runtime.schemas import normalise_schema, schema_faults, schema_problem
from pacc_runtime.text.places import Place
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Schema


def check_plan(
    plan: Plan,
    tools: Mapping[str, ToolSpec],
    report: Report,
    kept: Mapping[str, Schema] | None = None,
    *,
    judged: bool = False,
) -> CheckedPlan:
    """Every fault goes to `report`, and the result means something only if there was none.

    `kept` are values from outside the plan, which it can read unless it declares the name itself. `judged` says
    that each top-level step is to be lowered with a judge of its value.
    """
    names = Names(report, judged=judged)
    outside = Scope(
        None, {name: Binding(name, input_source(name), type_) for name, type_ in (kept or {}).items()}
    )
    names.implicit.update(outside.bindings.values())
    scope = Scope(outside)
    inputs = {name: normalise_schema(schema) for name, schema in plan.inputs.items()}
    _declare_inputs(inputs, plan.at.child("inputs"), scope, report)
    declared = names.declare_block(plan.steps, scope)
    for action in (*plan.on_success, *plan.on_failure):
        names.note_uses(action.args, scope)
    for validation in plan.validation:
        names.note_uses([validation.args, validation.success_condition], scope)
    output_key, result = plan.ending
    has_output = result is not ABSENT
    if has_output:
        names.note_uses(result, scope)

    block = StepChecker(tools, names, report).check_block(declared, last_is_used=not has_output)
    report.step = None
    output = bind_value(result, plan.at.child(output_key), scope, report) if has_output else None
    failing = Scope(scope, {"failure": Binding("failure", FAILURE_SOURCE, failure_type())})
    _warn_of_hidden_failure(plan, scope, report)
    return CheckedPlan(
        name=plan.name,
        description=plan.description,
        inputs=inputs,
        kept=kept or {},
        block=block,
        validations=_check_epilogues("validation", plan.validation, tools, scope, report),
        on_success=_check_epilogues("on_success", plan.on_success, tools, scope, report),
        on_failure=_check_epilogues("on_failure", plan.on_failure, tools, failing, report),
        output=output.operand if output else None,
        output_at=plan.at.child(output_key),
        output_key=output_key,
        output_type=output.type if output else declared.steps[-1].binding.type if declared.steps else {},
    )


def _declare_inputs(inputs: dict[str, Schema], inputs_at: Place, scope: Scope, report: Report) -> None:
    report.step = None
    for name, schema in inputs.items():
        at = inputs_at.child(name)
        if problem := schema_problem(schema):
            report.error("invalid-plan", f"The type of the input `{name}` cannot be used. {problem}", at)
            schema = {}
        elif schema.get("default") is None:
            # A null default marks an optional input, whatever its type.
            if "default" in schema:
                schema = union(schema, {"type": "null"})
        elif faults := schema_faults(schema, schema["default"]):
            message = f"The default of `{name}` does not fit its type. {' '.join(faults)}"
            report.error("type-mismatch", message, at.child("default"))
        scope.declare(Binding(name, input_source(name), schema))


def _check_epilogues(
    section: str,
    parts: tuple[Validation | Action, ...],
    tools: Mapping[str, ToolSpec],
    scope: Scope,
    report: Report,
) -> tuple[Epilogue, ...]:
    epilogues = []
    for index, part in enumerate(parts):
        node_id, condition = f".{section}.{index}", None
        operation, result_type = check_operation(Op(part.tool, part.args, at=part.at), tools, scope, report)
        if isinstance(part, Validation) and part.success_condition is not None:
            # Text is parsed if it is JSON, and may then be anything.
            may_be_text = mismatch(result_type, {"type": "string"}) is None
            result = Binding("$", node_id + VALIDATION_RESULT, {} if may_be_text else result_type)
            condition = bind_condition(
                part.success_condition,
                part.at.child("success_condition"),
                Scope(scope, {"$": result}),
                report,
                what="The validation's condition",
                boolean=False,
            )
        epilogues.append(Epilogue(node_id, f"{section}[{index}]", operation, condition))
    return tuple(epilogues)


def _warn_of_hidden_failure(plan: Plan, scope: Scope, report: Report) -> None:
    if "failure" not in scope:
        return
    for name, at in mentions([action.args for action in plan.on_failure], scope):
        if name == "failure":
            message = "In `on_failure`, `failure` is what went wrong, and not the plan's own `failure`."
            report.warning("duplicate-name", f"{message} Rename that to reach it.", at)


def failure_type() -> Schema:
    text: Schema = {"type": "string"}
    error = record({"code": text, "message": text, "step": {}, "path": {}, "line": {}, "column": {}})
    call = record({"step": text, "tool": text, "args": {"type": "object"}, "result": {}})
    return record({"errors": list_of(error), "calls": list_of(call)})
