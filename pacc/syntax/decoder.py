"""From the JSON form to the plan model. Every spelling of a plan passes through here.

Every fault of shape is reported, and as much of the plan is returned as can still be checked. Only a plan
that is too large or too deep ends decoding, with PlanError.
"""

from pacc.diagnostics import Report
from pacc.model import ABSENT, FORMAT, Plan
from pacc.syntax import keys
from pacc.syntax.calls import decode_action, decode_validation
from pacc.syntax.members import Members, described
from pacc.syntax.steps import StepDecoder, renamed
from pacc.syntax.wire import to_wire
from pacc_runtime.text.places import Place
from pacc_runtime.values import Json, Schema


def decode_plan(wire: Json, at: Place, report: Report) -> Plan:
    """`wire` may be made of any Python objects, builders included."""
    return decode_json_plan(to_wire(wire, at, report), at, report)


def decode_json_plan(wire: Json, at: Place, report: Report) -> Plan:
    """`wire` is known to be plain JSON, no deeper than MAX_DEPTH."""
    members = _unwrap(wire, at, report)
    if members is None:
        return Plan(at=at)
    if members.has("operations") and not members.has("steps"):
        members.error('This is one step, not a plan. Put it in a list: `{"steps": [...]}`.')
        return Plan(at=at)
    _check_format(members)
    # Beside `steps`, a `plan` that is text is the model's summary of it.
    summary = ("plan",) if isinstance(members.wire.get("plan"), str) else ()
    members.check_keys("A plan", keys.PLAN, keys.PLAN_LABELS + summary)
    if members.wire.get("steps") in (None, []):
        members.error("A plan needs `steps`, a list of at least one step.", members.at.child("steps"))
    return Plan(
        StepDecoder().block(members, "steps", None),
        filter(None, map(decode_validation, members.objects("validation"))),
        filter(None, map(decode_action, members.objects("on_success"))),
        filter(None, map(decode_action, members.objects("on_failure"))),
        name=members.text("name"),
        description=members.text("description"),
        inputs=_inputs(members),
        output=members.value("output") if "output" in members.wire else ABSENT,
        at=members.at,
    )


def _unwrap(wire: Json, at: Place, report: Report) -> Members | None:
    if isinstance(wire, list):
        return Members({"steps": wire}, Place(at.offset, children={"steps": at}), report)
    if not isinstance(wire, dict):
        report.error("invalid-plan", f"A plan is an object with `steps`, but this is {described(wire)}.", at)
        return None
    members = Members(wire, at, report)
    if members.has("steps") or not isinstance(wire.get("plan"), list | dict):
        return members
    if isinstance(wire["plan"], list):
        return renamed(members, "plan", "steps")
    members.check_keys("The object around `plan`", ("plan",), (*keys.PLAN_LABELS, "name"))
    return _unwrap(wire["plan"], at.child("plan"), report)


def _check_format(members: Members) -> None:
    version = members.count("format")
    if version is not None and version > FORMAT:
        members.error(
            f"This plan's `format` is {described(version)}, but this version of pacc reads format {FORMAT}. "
            "Upgrade pacc to run it.",
            members.at.child("format"),
        )


def _inputs(plan: Members) -> dict[str, Schema]:
    inputs = plan.nested("inputs", "an object that gives each input's JSON Schema")
    if inputs is None:
        return {}
    if "" in inputs.wire:
        inputs.error("An input's name must not be empty.", inputs.at.key(""))
    # One with a broken schema is still declared, so that its uses are not reported too.
    return {name: inputs.schema(name) or {} for name in inputs.wire if name and inputs.has(name)}
