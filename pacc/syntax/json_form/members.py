"""Typed access to the members of one object of the JSON form.

Each accessor gives None for a member that is absent or null, and also for one of the wrong shape, which it
reports.
"""

import json
import re
from collections.abc import Collection, Iterator

from pacc.diagnostics import Report
from pacc.model import Expr, Literal, Ref, Template, Value
from pacc.syntax.json_form import keys
from pacc.syntax.json_form.keys import VALUE_FORMS
from pacc_runtime.suggest import suggestion
from pacc_runtime.text.places import Place
from pacc_runtime.values import Json, Schema, kind_of, preview, shorten

_TEXT_FORMS: dict[str, type[Ref | Expr | Template]] = {"$ref": Ref, "$expr": Expr, "$template": Template}
_QUOTED_SCALAR = re.compile(r"true|false|(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{1,15})?")


class Members:
    def __init__(self, wire: dict[str, Json], at: Place, report: Report) -> None:
        self.wire = wire
        self.at = at
        self.report = report

    def has(self, key: str) -> bool:
        return self.wire.get(key) is not None

    def error(self, message: str, at: Place | None = None) -> None:
        self.report.error("invalid-plan", message, at or self.at)

    def wrong(self, key: str, expected: str) -> None:
        self.error(f"`{key}` must be {expected}, but is {described(self.wire[key])}.", self.at.child(key))

    def known(self, names: Collection[str]) -> Collection[str]:
        """Those of the keys that the plan's language has."""
        return [key for key in names if key not in keys.ADDED] if self.report.is_first_language else names

    def check_keys(self, owner: str, known: Collection[str], ignored: Collection[str] = ()) -> bool:
        """Reports the unknown keys, and tells whether there were none."""
        clean, known = True, self.known(known)
        for key, value in self.wire.items():
            if key not in known and value is not None and key not in ignored and not keys.is_commentary(key):
                hint = self._hint_of_added_key(key, known) or _hint(key, known)
                self.error(f"{owner} has no key `{shorten(key)}`.{hint}", self.at.key(key))
                clean = False
        return clean

    def _hint_of_added_key(self, key: str, known: Collection[str]) -> str:
        if key == "undo" and "generate" in known and not self.report.is_first_language:
            return " Put it on the step, beside `operations`."
        if key in keys.WAIT_SYNONYMS and "wait" in known and self.has("wait"):
            return f" Did you mean `{keys.WAIT_SYNONYMS[key]}`?"
        return ""

    def need(self, owner: str, key: str) -> bool:
        if not self.has(key):
            self.error(f"{owner} needs `{key}`.")
        return self.has(key)

    def text(self, key: str) -> str | None:
        value = self.wire.get(key)
        if value is None or isinstance(value, str):
            return value
        self.wrong(key, "a string")
        return None

    def name(self, key: str) -> str | None:
        if self.wire.get(key) == "":
            self.error(f"`{key}` must not be empty.", self.at.child(key))
        return self.text(key) or None

    def names(self, key: str) -> tuple[str, ...] | None:
        """A list of names. One of the wrong shape is left out."""
        if self.items(key) is None:
            return None
        names = []
        for item, at in self.each(key):
            if (name := as_name(item)) is None:
                self.error(f"`{key}` must list names, but holds {described(item)}.", at)
            else:
                names.append(name)
        return tuple(names)

    def scalar(self, key: str) -> Json:
        """A member that takes no string, so that a quoted number or boolean has only one meaning."""
        value = self.wire.get(key)
        if not (isinstance(value, str) and _QUOTED_SCALAR.fullmatch(value)):
            return value
        self.report.warning(
            "converted", f'`{key}` takes no string, so `"{value}"` is read as `{value}`.', self.at.child(key)
        )
        return json.loads(value)

    def flag(self, key: str) -> bool:
        value = self.scalar(key)
        if value is not None and not isinstance(value, bool):
            self.wrong(key, "`true` or `false`")
        return value is True

    def count(self, key: str, limit: int | None = None) -> int | None:
        value = self.scalar(key)
        if value is None:
            return None
        if type(value) not in (int, float) or value < 1 or value != int(value):
            self.wrong(key, "a whole number of at least 1")
        elif limit is not None and value > limit:
            self.report.error("limit", f"`{key}` must be at most {limit:,}.", self.at.child(key))
        else:
            return int(value)
        return None

    def items(self, key: str) -> list[Json] | None:
        value = self.wire.get(key)
        if value is None or isinstance(value, list):
            return value
        self.wrong(key, "a list")
        return None

    def each(self, key: str) -> Iterator[tuple[Json, Place]]:
        at = self.at.child(key)
        return ((item, at.child(index)) for index, item in enumerate(self.items(key) or ()))

    def objects(self, key: str) -> Iterator["Members"]:
        for item, at in self.each(key):
            if isinstance(item, dict):
                yield Members(item, at, self.report)
            else:
                self.error(f"`{key}` must list objects, but holds {described(item)}.", at)

    def nested(self, key: str, expected: str = "an object") -> "Members | None":
        value = self.wire.get(key)
        if isinstance(value, dict):
            return Members(value, self.at.child(key), self.report)
        if value is not None:
            self.wrong(key, expected)
        return None

    def schema(self, key: str) -> Schema | None:
        if self.wire.get(key) is True:
            return {}
        schema = self.nested(key, 'a JSON Schema, such as `{"type": "string"}`')
        return None if schema is None else schema.wire

    def value(self, key: str) -> Value:
        return self._value(self.wire.get(key), self.at.child(key))

    def condition(self, key: str) -> Value:
        wire = self.wire.get(key)
        if isinstance(wire, str):
            return Expr(wire, at=self.at.child(key))
        if wire is None or isinstance(wire, bool):
            return wire
        if isinstance(wire, dict) and wire.keys() in ({"$ref"}, {"$expr"}):
            return self.value(key)
        self.wrong(key, 'a condition in JavaScript, such as `"rows.length > 0"`')
        return None

    def _value(self, wire: Json, at: Place) -> Value:
        if type(wire) is list:
            return [
                self._value(item, at.child(index)) if type(item) in (dict, list) else item
                for index, item in enumerate(wire)
            ]
        if type(wire) is not dict:
            return wire
        if not VALUE_FORMS.isdisjoint(wire):
            form = next(key for key in wire if key in VALUE_FORMS)
            if len(wire) == 1:
                return self._value_form(form, wire[form], at.child(form))
            self.report.warning(
                "invalid-plan",
                f"`{form}` has other keys beside it, so this object is plain data. Remove them, or put the "
                "object under `$literal` if that is meant.",
                at.key(form),
            )
        return {
            key: self._value(item, at.child(key)) if type(item) in (dict, list) else item
            for key, item in wire.items()
        }

    def _value_form(self, form: str, content: Json, at: Place) -> Value:
        if form == "$literal":
            return Literal(content, at=at)
        text = as_name(content) if form == "$ref" else content
        if isinstance(text, str):
            return _TEXT_FORMS[form](text, at=at)
        self.error(
            f"`{form}` must be {'a name' if form == '$ref' else 'a string'}, but is {described(content)}.", at
        )
        return None


def as_name(wire: Json) -> str | None:
    """Models number their steps, so an integer is taken as its digits."""
    if type(wire) is int:
        return str(wire)
    return wire if isinstance(wire, str) and wire else None


def described(wire: Json) -> str:
    return kind_of(wire) if wire is None or isinstance(wire, list | dict) else f"`{preview(wire, 40)}`"


def _hint(key: str, known: Collection[str]) -> str:
    if keys.SYNONYMS.get(key) in known:
        return f" Did you mean `{keys.SYNONYMS[key]}`?"
    if "operations" in known and key in keys.OPERATION:
        return ' A call goes inside `operations`: `"operations": [{"tool": ..., "args": {...}}]`.'
    if "if" in known and key in ("when", "unless", "condition"):
        return " To run steps on a condition, put them under `then` in an `if` step."
    return suggestion(key, known, "keys")
