"""Holds a plan to the limits on depth, size and steps, before the work of decoding it.

A plan made of Python objects becomes plain JSON that shares nothing with the caller's objects, is at most MAX_DEPTH
deep, and would fit in a file of MAX_SOURCE_BYTES. Whatever JSON cannot hold is reported. An object that appears many
times is converted once, so the cost is linear even where sharing describes a huge plan.

Only the top-level steps of a bare plan are counted here, so the count never overstates. The decoder's is exact.
"""

import enum
import json
import math
from collections.abc import Mapping
from typing import NoReturn

import attrs

from pacc import model
from pacc.diagnostics import Report
from pacc.model import Plan
from pacc.syntax.json_form import keys
from pacc_runtime.limits import MAX_DEPTH, MAX_INTEGER_DIGITS, MAX_SOURCE_BYTES, MAX_STEPS
from pacc_runtime.text.places import Place
from pacc_runtime.values import Json, shorten, well_formed

_VALUE_FORMS = (model.Ref, model.Expr, model.Template, model.Literal)
_PARTS = (model.Plan, model.Step, model.Op, model.Generate, model.Validation, model.Action)
_CONTAINERS = (dict, list, tuple, *_VALUE_FORMS, *_PARTS, Mapping)
# Where Conductor's builders are defined. Their fields have the names of the JSON form's keys.
_CONDUCTORS = ("conductor.ai.agents.plans", "pacc.conductor.plans")
_INTEGER_BOUND = 10**MAX_INTEGER_DIGITS

TOO_LARGE = f"The plan is larger than {MAX_SOURCE_BYTES >> 20} MB."


def to_wire(plan: object, at: Place, report: Report) -> Json:
    """A part that is not JSON is reported and becomes null. Past a limit, this raises PlanError."""
    return _Converter(at, report).convert(plan)


def refuse_too_deep(wire: Json, at: Place, report: Report) -> None:
    """For plain JSON that shares no parts. Only one that is too deep pays for finding the place."""
    level = [wire]
    for _ in range(MAX_DEPTH):
        parts = (part for whole in level for part in (whole.values() if type(whole) is dict else whole))
        if not (level := [part for part in parts if type(part) is dict or type(part) is list]):
            return
    to_wire(wire, at, report)


class _Converter:
    def __init__(self, at: Place, report: Report) -> None:
        self.at = at
        self.report = report
        self.path: list[str | int] = []
        self.size = 0
        self.deepest = 0
        # By id: the object (kept so that its id stays its own), its JSON, its size and its height.
        self.done: dict[int, tuple[object, Json, int, int]] = {}
        self.entered: set[int] = set()

    def convert(self, value: object) -> Json:
        self.size += 2
        if type(value) is str and value.isascii():
            self.size += len(value)
            return value
        if value is None or value is True or value is False:
            return value
        if type(value) is dict or (type(value) is not int and isinstance(value, _CONTAINERS)):
            return self._container(value)
        if not isinstance(value, int | float | str) and _is_conductors(value):
            return self._container(value)
        return self._scalar(value)

    def _container(self, value: object) -> Json:
        identity, depth, size_before = id(value), len(self.path), self.size
        if identity in self.entered:
            return self._refuse("contains itself")
        if identity in self.done:
            _, wire, size, height = self.done[identity]
            self.size += size
        elif depth < MAX_DEPTH:
            deepest_outside, self.deepest = self.deepest, depth + 1
            self.entered.add(identity)
            if isinstance(value, (list, tuple)):
                wire = self._items(value)
            else:
                wire = self._members(value if type(value) is dict else _mapping(value))
            self.entered.remove(identity)
            height, self.deepest = self.deepest - depth, deepest_outside
            self.done[identity] = value, wire, self.size - size_before, height
        else:
            height = 1
        if depth + height > self.deepest:
            self.deepest = depth + height
        if self.deepest > MAX_DEPTH:
            self._stop(
                f"The plan is nested more than {MAX_DEPTH} deep, counting the brackets of its JSON form."
            )
        if self.size > MAX_SOURCE_BYTES:
            self._stop(TOO_LARGE)
        return wire

    def _items(self, items: list[object] | tuple[object, ...]) -> list[Json]:
        wire = []
        self.path.append(0)
        for self.path[-1], item in enumerate(items):
            wire.append(self.convert(item))
        self.path.pop()
        return wire

    def _members(self, members: Mapping[object, object]) -> dict[str, Json]:
        wire = {}
        for key, item in members.items():
            if type(key) is str and type(item) is str and key.isascii() and item.isascii():
                self.size += 4 + len(key) + len(item)
                wire[key] = item
            elif not isinstance(key, str):
                self._refuse(f"has a key of type `{type(key).__name__}`, but JSON keys are text")
            elif (name := self.convert(key)) is not None:
                self.path.append(name)
                wire[name] = self.convert(item)
                self.path.pop()
        return wire

    def _scalar(self, value: object) -> Json:
        if isinstance(value, int):
            if abs(value) >= _INTEGER_BOUND:
                self._stop(f"{self._subject()} is an integer of more than {MAX_INTEGER_DIGITS:,} digits.")
            return int(value)
        if isinstance(value, float):
            return (
                float(value)
                if math.isfinite(value)
                else self._refuse(f"is `{value}`, which JSON cannot hold")
            )
        if isinstance(value, str):
            self.size += len(value)
            text = str.__str__(value)
            return text if well_formed(text) == text else self._refuse("holds half of a surrogate pair")
        if (
            isinstance(value, enum.Enum)
            and isinstance(value.value, str | float | int)
            and value is not model.ABSENT
        ):
            return self.convert(value.value)
        return self._refuse(f"is of type `{type(value).__name__}`, which is not JSON")

    def _refuse(self, predicate: str) -> Json:
        self.report.error("invalid-plan", f"{self._subject()} {predicate}.", self._place())
        return None

    def _stop(self, message: str) -> NoReturn:
        self.report.error("limit", message, self._place())
        raise self.report.rejection()

    def _subject(self) -> str:
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.path)
        return f"`{shorten(path.removeprefix('.'), 120)}`" if path else "The plan"

    def _place(self) -> Place:
        at = self.at
        for key in self.path:
            at = at.child(key)
        return at


def _mapping(value: object) -> Mapping[object, object]:
    """One level of a builder's JSON form. Its `to_dict()` would recurse, with no guard against cycles."""
    if isinstance(value, _PARTS):
        fields = (field for field in attrs.fields(type(value)) if field.name != "at")
        given = ((field, getattr(value, field.name)) for field in fields)
        return {field.name.rstrip("_"): item for field, item in given if item is not field.default}
    if _is_conductors(value):
        if "step_id" in (own := vars(value)):
            return {"$ref": own["step_id"]}
        # There, an empty `depends_on` keeps the written order.
        return {key: item for key, item in own.items() if item or key != "depends_on"}
    members = value.to_dict() if isinstance(value, _VALUE_FORMS) else value
    assert isinstance(members, Mapping)
    return members


def _is_conductors(value: object) -> bool:
    return any(cls.__module__ in _CONDUCTORS for cls in type(value).__mro__)


def refuse_too_many_steps(plan: object, at: Place, report: Report) -> None:
    steps = plan.steps if isinstance(plan, Plan) else plan.get("steps") if type(plan) is dict else plan
    if isinstance(steps, list | tuple) and len(steps) > MAX_STEPS:
        report.error("limit", f"The plan has more than {MAX_STEPS:,} steps.", at)
        raise report.rejection()


def refuse_too_many_json_steps(text: str, start: int, report: Report) -> None:
    """The standard library's reader keeps no places, and is many times as fast as ours."""
    if (
        len(text) < MAX_STEPS
        or sum(text.count(f'"{form}"') for form in keys.FORMS if form != "steps") <= MAX_STEPS
    ):
        return
    try:
        plan = json.loads(text[start:])
    except (ValueError, RecursionError):
        return
    refuse_too_many_steps(plan, Place(start), report)
