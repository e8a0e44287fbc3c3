"""Whether a value of one type can ever fit another.

If some value fits both, there is no mismatch, with one exception: lists whose items can never agree are a
mismatch although the empty list fits both, for a plan that works only on an empty list is a mistake.
"""

import attrs

from pacc.checker.types import forms
from pacc.checker.types.forms import UNKNOWN, Type, branches
from pacc.checker.types.reader import read_type
from pacc_runtime.schemas import describe_type
from pacc_runtime.schemas.structure import Path, spell_path
from pacc_runtime.suggest import suggestion
from pacc_runtime.values import Schema, shorten

# Of pairs of branches compared. Past it, the types are taken to overlap.
_MAX_COMPARISONS = 5_000


@attrs.frozen
class _Conflict:
    path: Path
    actual: Type
    expected: Type
    # Why an object or a list of the right kind does not fit, as the rest of a sentence.
    detail: str = ""


def mismatch(actual: Schema, expected: Schema, subject: str = "It") -> str | None:
    """None unless the value is surely wrong. Else whole sentences: "It must be `a`, but is `b`." """
    conflict = _Comparison().conflict(read_type(actual), read_type(expected), ())
    if conflict is None:
        return None
    text = f"{subject} must be `{describe_type(expected)}`, but is `{describe_type(actual)}`."
    part = f"Its `{spell_path(conflict.path)}`" if conflict.path else "It"
    if conflict.detail:
        return f"{text} {part} {conflict.detail}"
    if conflict.path:
        text += f" {part} is `{describe_type(conflict.actual)}`, not `{describe_type(conflict.expected)}`."
    return text + _nearest_option(conflict)


def may_fit(actual: Schema, expected: Schema) -> bool:
    return _Comparison().conflict(read_type(actual), read_type(expected), ()) is None


def _nearest_option(conflict: _Conflict) -> str:
    given = conflict.actual.get("enum", ())
    if len(given) != 1 or not isinstance(given[0], str):
        return ""
    strings = (branch for branch in branches(conflict.expected) if branch["type"] == "string")
    return suggestion(given[0], (option for branch in strings for option in branch.get("enum", ())))


class _Comparison:
    def __init__(self) -> None:
        self._comparisons = 0

    def conflict(self, actual: Type, expected: Type, path: Path) -> _Conflict | None:
        if not actual or not expected or actual is expected:
            return None
        inner = None
        for given in branches(actual):
            for wanted in branches(expected):
                self._comparisons += 1
                if self._comparisons > _MAX_COMPARISONS or _scalars_overlap(given, wanted):
                    return None
                if given["type"] == wanted["type"] and given["type"] in ("array", "object"):
                    compare = self._lists if given["type"] == "array" else self._objects
                    found = compare(given, wanted, path)
                    if found is None:
                        return None
                    inner = inner or found
        return inner or _Conflict(path, actual, expected)

    def _lists(self, actual: Type, expected: Type, path: Path) -> _Conflict | None:
        least = max(actual.get("minItems", 0), expected.get("minItems", 0))
        most = min((each["maxItems"] for each in (actual, expected) if "maxItems" in each), default=least + 1)
        if least > most:
            amount = "few" if least > actual.get("maxItems", least) else "many"
            return _Conflict(path, actual, expected, f"has too {amount} items.")
        distinct = 1 + max(len(each.get("prefixItems", ())) for each in (actual, expected))
        for index in range(min(max(least, 1), most, distinct)):
            given, wanted = forms.item(actual, index) or UNKNOWN, forms.item(expected, index) or UNKNOWN
            if found := self.conflict(given, wanted, (*path, index)):
                return found
        return None

    def _objects(self, actual: Type, expected: Type, path: Path) -> _Conflict | None:
        for name in dict.fromkeys([*expected.get("required", ()), *actual.get("required", ())]):
            given = forms.field(actual, name)
            # Validation refuses an undeclared field only where the schema says so.
            wanted = expected.get("properties", {}).get(name, expected.get("additionalProperties", UNKNOWN))
            if given is None:
                return _Conflict(path, actual, expected, f"lacks the field `{shorten(name)}`.")
            if wanted is False:
                return _Conflict(path, actual, expected, f"may not have the field `{shorten(name)}`.")
            if found := self.conflict(given, wanted, (*path, name)):
                return found
        return None


def _scalars_overlap(one: Type, other: Type) -> bool:
    kinds = {one["type"], other["type"]}
    if kinds == {"integer", "number"}:
        number = one if one["type"] == "number" else other
        if all(option % 1 for option in number.get("enum", (0,))):
            return False
    elif len(kinds) > 1 or kinds & {"array", "object"}:
        return False
    return "enum" not in one or "enum" not in other or not set(one["enum"]).isdisjoint(other["enum"])
