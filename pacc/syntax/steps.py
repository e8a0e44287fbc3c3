"""Decodes steps. One whose form is broken keeps its id and place, so that references to it still resolve."""

from typing import Any

import attrs

from pacc.model import Step, step_id
from pacc.syntax import keys
from pacc.syntax.calls import decode_operation
from pacc.syntax.members import Members, as_name, described
from pacc_runtime.limits import MAX_ROUNDS, MAX_STEPS
from pacc_runtime.suggest import listed

# Arguments of `Step`.
_Fields = dict[str, Any]
_STEP_KEYS = dict.fromkeys(keys.STEP)
_NO_ID = Step()


class StepDecoder:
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
                members = renamed(members, alias, key)
        clean = members.check_keys("A step", _STEP_KEYS, _ignored_keys(members))
        identifier = as_name(members.wire.get("id"))
        # As in Conductor, an empty id asks for the default one.
        if identifier is None and members.wire.get("id") not in (None, ""):
            members.wrong("id", "a name")
        forms = _forms(members)
        if not forms and clean and members.has("description") and not _dependent_keys(members):
            forms = ["tools"]
        is_whole = _check_form(members, forms, clean)
        # A broken form is decoded too, for the faults inside it.
        decoded = [self._form(form, members) for form in forms]
        fields = decoded[0] if is_whole and None not in _needed(forms[0], decoded[0]) else {}
        return Step(
            identifier,
            depends_on=members.names("depends_on"),
            description=members.text("description"),
            try_=members.flag("try"),
            at=members.at,
            **fields,
        )

    def _form(self, form: str, members: Members) -> _Fields:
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
                    # Beside `for` the block has been decoded, and doing so twice a level is exponential.
                    "steps": None if members.has("for") else self.block(members, "steps", own_id),
                }
            case "steps":
                return {"steps": self.block(members, "steps", own_id)}
            case _:
                tools = members.names("tools") if members.has("tools") else ()
                return {"tools": tools if isinstance(members.wire.get("description"), str) else None}


def renamed(members: Members, alias: str, key: str) -> Members:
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
            members.error(f"`{key}` belongs in a step with `{keys.OWNERS[key]}`.", members.at.key(key))
        if not forms and not strays:
            members.error(f"This step does nothing. It needs one of {listed(keys.FORMS)}.")
    if not forms or (strays and forms == ["steps"]):
        return False
    missing = [key for key in keys.FORMS[forms[0]][0] if not members.has(key)]
    if missing and clean:
        members.error(f"A step with `{forms[0]}` needs {' and '.join(f'`{key}`' for key in missing)}.")
    return not missing


def _needed(form: str, fields: _Fields) -> list[object]:
    """The decoded members that the form cannot do without."""
    needed = () if form == "value" else (form, *keys.FORMS[form][0])
    return [value for name, value in fields.items() if name.rstrip("_") in needed]


def _operations(members: Members) -> _Fields:
    if members.wire["operations"] == []:
        members.error("`operations` is empty. A step needs at least one.", members.at.child("operations"))
    operations = [op for op in map(decode_operation, members.objects("operations")) if op is not None]
    return {"operations": operations or None, "parallel": members.flag("parallel")}
