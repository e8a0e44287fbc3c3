"""From the JSON form to the plan model. Every spelling of a plan passes through here.

Every fault of shape is reported, and as much of the plan is returned as can still be checked. Only a plan
that is too large or too deep ends decoding, with PlanError.

A step whose form is broken keeps its id and place, so that references to it still resolve. An operation,
validation or action that is too broken to check further is left out.
"""

from collections.abc import Collection
from typing import Any, assert_never

import attrs

from pacc.diagnostics import Report
from pacc.model import (
    ABSENT,
    FORMAT,
    Action,
    Expr,
    Form,
    Generate,
    Literal,
    Op,
    Plan,
    Ref,
    Step,
    Validation,
    Value,
    step_id,
)
from pacc.syntax.json_form import keys
from pacc.syntax.json_form.limits import to_wire
from pacc.syntax.json_form.members import Members, as_name, described
from pacc_runtime.limits import MAX_ROUNDS, MAX_STEPS
from pacc_runtime.suggest import listed
from pacc_runtime.text.places import Place
from pacc_runtime.values import Json, Schema

# Arguments of `Step`.
_Fields = dict[str, Any]
_STEP_KEYS = dict.fromkeys(keys.STEP)
_NO_ID = Step()
NO_STEPS = "A plan needs `steps`, a list of at least one step."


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
        members.error(NO_STEPS, members.at.child("steps"))
    continues = members.has("continue")
    if continues and members.has("output"):
        members.error(
            "A plan ends with `output` or with `continue`, not with both. Keep `output` if this is the result, "
            "or `continue` to see the value and then write the next plan.",
            members.at.key("continue"),
        )
    return Plan(
        _StepDecoder().block(members, "steps", None),
        filter(None, map(_validation, members.objects("validation"))),
        filter(None, map(_action, members.objects("on_success"))),
        filter(None, map(_action, members.objects("on_failure"))),
        name=members.text("name"),
        description=members.text("description"),
        inputs=_inputs(members),
        output=members.value("output") if "output" in members.wire and not continues else ABSENT,
        continue_=members.value("continue"),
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
        return _renamed(members, "plan", "steps")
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


class _StepDecoder:
    """Decodes the blocks of one plan, counting their steps together."""

    def __init__(self) -> None:
        self._count = 0

    def block(self, owner: Members, key: str, parent_id: str | None) -> tuple[Step, ...] | None:
        items = owner.items(key)
        if items is None:
            return None
        report = owner.report
        self._count += len(items)
        if self._count > MAX_STEPS:
            report.error("limit", f"The plan has more than {MAX_STEPS:,} steps.", owner.at.child(key))
            raise report.rejection()
        steps = []
        for index, (wire, at) in enumerate(owner.each(key)):
            default_id = step_id(_NO_ID, index, parent_id)
            if isinstance(wire, dict):
                report.step = as_name(wire.get("id")) or default_id
                steps.append(self._step(Members(wire, at, report)))
            else:
                report.step = default_id
                owner.error(f"A step must be an object, but this is {described(wire)}.", at)
                steps.append(Step(at=at))
        report.step = parent_id
        return tuple(steps)

    def _step(self, members: Members) -> Step:
        for alias, key in keys.STEP_ALIASES.items():
            if members.has(alias):
                members = _renamed(members, alias, key)
        clean = members.check_keys("A step", _STEP_KEYS, _ignored_keys(members))
        if members.report.is_first_language:
            wire = {key: value for key, value in members.wire.items() if key not in keys.ADDED}
            members = Members(wire, members.at, members.report)
        identifier = as_name(members.wire.get("id"))
        # As in Conductor, an empty id asks for the default one.
        if identifier is None and members.wire.get("id") not in (None, ""):
            members.wrong("id", "a name")
        forms = _forms(members)
        if not forms and clean and members.has("description") and not _dependent_keys(members):
            forms = ["tools"]
        is_whole = _check_form(members, forms, clean)
        # A broken form is decoded too, for the faults inside it.
        decoded = [self._form(keys.FORMS[key].form, members) for key in forms]
        fields = decoded[0] if is_whole and None not in _needed(forms[0], decoded[0]) else {}
        return Step(
            identifier,
            depends_on=members.names("depends_on"),
            description=members.text("description"),
            try_=members.flag("try"),
            at=members.at,
            **fields,
        )

    def _form(self, form: Form, members: Members) -> _Fields:
        own_id = members.report.step
        match form:
            case "operations":
                return _operations(members)
            case "value":
                return {"value": members.value("value")}
            case "require":
                return {"require": members.condition("require"), "message": members.value("message")}
            case "if":
                then, otherwise = self.block(members, "then", own_id), self.block(members, "else", own_id)
                return {"if_": members.condition("if"), "then": then, "else_": otherwise}
            case "for":
                return {
                    "for_": members.name("for"),
                    "in_": members.value("in"),
                    "max": members.count("max", MAX_ROUNDS),
                    "concurrency": members.count("concurrency", MAX_ROUNDS),
                    "steps": self.block(members, "steps", own_id),
                }
            case "repeat":
                return {
                    # A bad bound has been reported, and the block can be checked under any other.
                    "repeat": members.count("repeat", MAX_ROUNDS) or 1,
                    "until": members.condition("until"),
                    "collect": members.value("collect"),
                    # Beside `for` the block has been decoded, and doing so twice a level is exponential.
                    "steps": None if members.has("for") else self.block(members, "steps", own_id),
                }
            case "do":
                return {"steps": self.block(members, "steps", own_id)}
            case "task":
                tools = members.names("tools") if members.has("tools") else ()
                return {"tools": tools if isinstance(members.wire.get("description"), str) else None}
            case "wait":
                return {
                    "wait": members.value("wait"),
                    "as_": members.schema("as"),
                    "within": members.value("within"),
                }
            case "sleep":
                return {"sleep": members.value("sleep")}
            case _:
                assert_never(form)


def _renamed(members: Members, alias: str, key: str) -> Members:
    """The object as if `alias` had been spelled `key`, in its places too."""
    wire = dict(members.wire)
    value, at = wire.pop(alias), members.at
    if not members.has(key):
        wire[key] = value
        if isinstance(at.children, dict):
            at = attrs.evolve(at, children={**at.children, key: at.child(alias)})
    elif value != wire[key]:
        members.error(f"`{alias}` is another spelling of `{key}`. Keep only one of them.", at.key(alias))
    return Members(wire, at, members.report)


def _ignored_keys(members: Members) -> tuple[str, ...]:
    if not (members.has("index") and members.has("status") and members.has("description")):
        return keys.STEP_LABELS
    if members.wire["status"] != "pending":
        message = "A saved step's `status` and `result` are ignored: this step will run."
        members.report.warning("invalid-plan", message, members.at.key("status"))
    return keys.STEP_LABELS + keys.SAVED_STEP


def _forms(members: Members) -> list[str]:
    forms = [key for key, value in members.wire.items() if key in keys.FORMS and value is not None]
    if "steps" in forms and ("for" in forms or "repeat" in forms):
        forms.remove("steps")
    return forms or (["value"] if "value" in members.wire else [])


def _dependent_keys(members: Members) -> list[str]:
    """The keys that mean something only in one form. `"parallel": false` says nothing in any."""
    return [
        key
        for key, value in members.wire.items()
        if key in keys.OWNERS and value is not None and not (key == "parallel" and value is False)
    ]


def _check_form(members: Members, forms: list[str], clean: bool) -> bool:
    """Whether the step has one whole form. A misspelled key, already reported, explains a missing one."""
    if len(forms) > 1:
        hint = (
            "Put what depends on the condition under `then`." if "if" in forms else "Split it, or nest them."
        )
        message = f"A step has one form, but this one has {listed(forms)}. {hint}"
        members.error(message, members.at.key(forms[1]))
        return False
    strays = [key for key in _dependent_keys(members) if keys.OWNERS[key] not in forms]
    if clean:
        for key in strays:
            message = f"`{key}` belongs in a step with `{keys.OWNERS[key]}`."
            members.error(_misplaced_undo(forms) if key == "undo" else message, members.at.key(key))
        if not forms and not strays:
            members.error(f"This step does nothing. It needs one of {listed(members.known(keys.FORMS))}.")
    if not forms or (strays and forms == ["steps"]):
        return False
    missing = [key for key in keys.FORMS[forms[0]].needed if not members.has(key)]
    if missing and clean:
        members.error(f"A step with `{forms[0]}` needs {' and '.join(f'`{key}`' for key in missing)}.")
    return not missing


def _needed(form: str, fields: _Fields) -> list[object]:
    """The decoded members that the form cannot do without."""
    needed = () if form == "value" else (form, *keys.FORMS[form].needed)
    return [value for name, value in fields.items() if name.rstrip("_") in needed]


def _operations(members: Members) -> _Fields:
    if members.wire["operations"] == []:
        members.error("`operations` is empty. A step needs at least one.", members.at.child("operations"))
    operations = [op for op in map(_operation, members.objects("operations")) if op is not None]
    return {"operations": operations or None, "parallel": members.flag("parallel"), "undo": _undo(members)}


def _undo(step: Members) -> Op | None:
    members = step.nested("undo", 'a call, such as `{"tool": "unbook", "args": {...}}`')
    if members is None:
        return None
    call = _call(members, "`undo`", keys.ACTION)
    match step.items("operations"):
        case [_, _, *_]:
            # The earlier calls of a step that failed would be left as they are.
            message = (
                "`undo` takes back one call, but this step has several. Give each its own step and `undo`."
            )
        case [{"generate": _} as operation] if operation.get("tool") is None:
            message = _misplaced_undo(())
        case _:
            return call and Op(*call, at=members.at)
    step.error(message, step.at.key("undo"))
    return None


def _misplaced_undo(forms: Collection[str]) -> str:
    advice = "This one calls none, so there is nothing to take back."
    if "tools" in forms:
        advice = "A task's calls are not known beforehand. Make the write in a step of its own."
    elif any(form in forms for form in ("if", "for", "repeat", "steps")):
        advice = "Put it on each call inside the block."
    return f"`undo` belongs on a step that calls a tool. {advice}"


def _operation(members: Members) -> Op | None:
    clean = members.check_keys("An operation", keys.OPERATION)
    tool, args = members.name("tool"), _arguments(members)
    generate_members = members.nested("generate", 'an object, such as `{"instructions": "..."}`')
    generate = _generate(generate_members) if generate_members else None
    if not members.has("tool") and (args or not members.has("generate")):
        if clean:
            members.error(
                "An operation with `args` needs `tool`."
                if args
                else "An operation needs `tool` or `generate`."
            )
        return None
    if _lost(members, tool=tool, args=args, generate=generate):
        return None
    return Op(tool, args if tool else None, generate, at=members.at)


def _validation(members: Members) -> Validation | None:
    call = _call(members, "A validation", keys.VALIDATION)
    # As in Conductor, an empty condition is none.
    condition = (
        None if members.wire.get("success_condition") == "" else members.condition("success_condition")
    )
    return call and Validation(*call, condition, at=members.at)


def _action(members: Members) -> Action | None:
    call = _call(members, "An action", keys.ACTION)
    return call and Action(*call, at=members.at)


def _call(members: Members, owner: str, known: tuple[str, ...]) -> tuple[str, Value] | None:
    if members.check_keys(owner, known):
        members.need(owner, "tool")
    tool, args = members.name("tool"), _arguments(members)
    return None if tool is None or _lost(members, args=args) else (tool, args)


def _arguments(members: Members) -> Value:
    wire = members.wire.get("args")
    if wire is None:
        return None
    if isinstance(wire, dict):
        args = members.value("args")
        if args is None or isinstance(args.value if isinstance(args, Literal) else args, dict | Ref | Expr):
            return args
        members.error("`args` must give an object of arguments by name.", members.at.child("args"))
    else:
        members.wrong("args", "an object of arguments by name")
    return None


def _generate(members: Members) -> Generate | None:
    if members.check_keys("`generate`", keys.GENERATE):
        members.need("`generate`", "instructions")
    generate = Generate(
        members.value("instructions"),
        _example(members),
        members.count("max_tokens"),
        members.value("context"),
        schema=members.schema("schema"),
        model=members.name("model"),
        temperature=_temperature(members),
        at=members.at,
    )
    return None if generate.instructions is None or _lost(members, schema=generate.schema) else generate


def _example(members: Members) -> Value:
    example = members.wire.get("output_schema")
    if example is None or isinstance(example, str | dict):
        return example
    members.wrong("output_schema", "an example object, or a string that holds one")
    return None


def _temperature(members: Members) -> float | None:
    temperature: float | None = members.scalar("temperature")
    if temperature is None or (type(temperature) in (int, float) and temperature >= 0):
        return temperature
    members.wrong("temperature", "a number of at least 0")
    return None


def _lost(members: Members, **decoded: object) -> bool:
    """Whether a member was given but is unusable. Checking the call without it would report false faults."""
    return any(value is None and members.has(key) for key, value in decoded.items())
