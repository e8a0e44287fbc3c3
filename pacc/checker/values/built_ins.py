"""The types that JavaScript's functions and methods take and give."""

from pacc.checker.types import forms, item_type, member
from pacc.checker.types.forms import (
    BOOLEAN,
    INTEGER,
    LIST,
    NULL,
    NUMBER,
    OBJECT,
    STRING,
    UNKNOWN,
    Type,
    either,
)
from pacc.expressions import subset

_STRINGS = forms.array(rest=STRING)
_KEEP_ITEMS = frozenset({"filter", "reverse", "sort", "splice", "toReversed", "toSorted"})
_PICK_ITEM = frozenset({"find", "findLast", "pop", "shift"})
_METHODS_OF_KIND = {
    "string": subset.STRING_METHODS,
    "array": subset.ARRAY_METHODS,
    "integer": subset.NUMBER_METHODS,
    "number": subset.NUMBER_METHODS,
    "Set": subset.SET_METHODS,
    "Map": subset.MAP_METHODS,
    "Date": subset.DATE_METHODS,
    "RegExp": subset.REGEX_METHODS,
}
COLLECTIONS = frozenset({"Set", "Map"})
ITERABLE = COLLECTIONS | {"array", "string"}


def _giving(type_: Type, names: str) -> dict[str, Type]:
    return dict.fromkeys(names.split(), type_)


FUNCTION_RESULTS = (
    {name: NUMBER for name in subset.FUNCTIONS if name.startswith("Math.")}
    | _giving(NUMBER, "Number parseFloat Number.parseFloat")
    | _giving(INTEGER, "parseInt Number.parseInt Math.ceil Math.floor Math.round Math.sign Math.trunc")
    | _giving(INTEGER, "Date.parse Date.UTC")
    | _giving(STRING, "String String.fromCharCode String.fromCodePoint JSON.stringify")
    | _giving(STRING, "decodeURI decodeURIComponent encodeURI encodeURIComponent")
    | _giving(BOOLEAN, "Boolean isFinite isNaN Array.isArray Object.hasOwn Object.is")
    | _giving(BOOLEAN, "Number.isFinite Number.isInteger Number.isNaN Number.isSafeInteger")
    | _giving(LIST, "Array Array.from Array.of Object.entries Object.values")
    | _giving(OBJECT, "Object.assign Object.fromEntries Object.groupBy")
    | _giving(_STRINGS, "Object.keys")
    | _giving(forms.instance("Map"), "Map.groupBy")
)

_METHOD_RESULTS = (
    {name: INTEGER if name[1:3] == "et" else STRING for name in subset.DATE_METHODS - {"toJSON", "valueOf"}}
    | _giving(BOOLEAN, "endsWith every hasOwnProperty includes some startsWith test")
    | _giving(BOOLEAN, "delete has isDisjointFrom isSubsetOf isSupersetOf")
    | _giving(INTEGER, "charCodeAt codePointAt findIndex findLastIndex indexOf lastIndexOf localeCompare")
    | _giving(INTEGER, "push search unshift")
    | _giving(STRING, "charAt join normalize padEnd padStart repeat replace replaceAll substr substring")
    | _giving(STRING, "toLocaleLowerCase toLocaleUpperCase toLowerCase toUpperCase")
    | _giving(STRING, "toExponential toFixed toPrecision trim trimEnd trimLeft trimRight trimStart")
    | _giving(LIST, "entries fill flat flatMap keys matchAll toSpliced values with")
    | _giving(_STRINGS, "split")
    | _giving(forms.instance("Set"), "add difference intersection symmetricDifference union")
    | _giving(forms.instance("Map"), "set")
)


def has_method(target: Type, method: str) -> bool:
    """Whether some value of the type has it."""
    if not target or method in subset.OBJECT_METHODS:
        return True
    return any(method in _METHODS_OF_KIND.get(kind, ()) for kind in forms.kinds(target))


def iterated(type_: Type) -> Type:
    """What `for…of` and `...` take from a value. A Map gives pairs."""
    return either(
        STRING if kind == "string" else item_type(branch) if kind == "array" else branch.get("items", UNKNOWN)
        for branch in forms.branches(type_)
        if (kind := branch["type"]) in ITERABLE
    )


def callback_parameters(method: str, target: Type) -> list[Type]:
    kinds, item = forms.kinds(target), item_type(target)
    if kinds == {"Map"}:
        return [_map_part(target, 1), _map_part(target, 0)]
    if kinds & COLLECTIONS:
        return [iterated(target)] if kinds == {"Set"} else []
    if method in ("reduce", "reduceRight"):
        return [UNKNOWN, item, INTEGER]
    if method in ("sort", "toSorted"):
        return [item, item]
    return [item, INTEGER] if subset.CALLBACK_POSITIONS.get(method) == 0 else []


def method_result(target: Type, method: str, callback_result: Type) -> Type:
    item, kinds = item_type(target), forms.kinds(target)
    if kinds == {"Map"} and method == "get":
        return either([_map_part(target, 1), NULL])
    if kinds == {"Map"} and method in ("keys", "values"):
        return forms.array(rest=_map_part(target, method == "values"))
    if (kinds == {"Map"} and method == "entries") or (kinds == {"Set"} and method in ("keys", "values")):
        return forms.array(rest=iterated(target))
    if method == "map":
        return forms.array(rest=callback_result)
    if method in _KEEP_ITEMS:
        return forms.array(rest=item)
    if method in _PICK_ITEM:
        return either([item, NULL])
    if method in ("at", "concat", "slice"):
        of_list = {"at": item, "concat": LIST, "slice": forms.array(rest=item)}[method]
        return either(result for kind, result in (("string", STRING), ("array", of_list)) if kind in kinds)
    return _METHOD_RESULTS.get(method, UNKNOWN)


def _map_part(map_: Type, index: int) -> Type:
    """The keys at 0, and the values at 1."""
    return member(iterated(map_), int(index)) or UNKNOWN
