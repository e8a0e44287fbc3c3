"""The result types of the functions and methods that an expression may call, where they are sure."""

from pacc.checker.types import forms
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
from pacc.checker.types.members import item_type
from pacc.expressions import subset

_STRINGS = forms.array(rest=STRING)


def _giving(type_: Type, names: str) -> dict[str, Type]:
    return dict.fromkeys(names.split(), type_)


FUNCTION_RESULTS = (
    {name: NUMBER for name in subset.FUNCTIONS if name.startswith("Math.")}
    | _giving(NUMBER, "Number parseFloat Number.parseFloat")
    | _giving(INTEGER, "parseInt Number.parseInt Math.ceil Math.floor Math.round Math.sign Math.trunc")
    | _giving(STRING, "String String.fromCharCode String.fromCodePoint JSON.stringify")
    | _giving(STRING, "decodeURI decodeURIComponent encodeURI encodeURIComponent")
    | _giving(BOOLEAN, "Boolean isFinite isNaN Array.isArray Object.hasOwn Object.is")
    | _giving(BOOLEAN, "Number.isFinite Number.isInteger Number.isNaN Number.isSafeInteger")
    | _giving(LIST, "Array Array.from Array.of Object.entries Object.values")
    | _giving(OBJECT, "Object.assign Object.fromEntries Object.groupBy")
    | _giving(_STRINGS, "Object.keys")
)

_METHOD_RESULTS = (
    _giving(BOOLEAN, "endsWith every hasOwnProperty includes some startsWith test")
    | _giving(
        INTEGER, "charCodeAt codePointAt findIndex findLastIndex indexOf lastIndexOf localeCompare search"
    )
    | _giving(
        STRING, "charAt join normalize padEnd padStart repeat replace replaceAll substr substring toString"
    )
    | _giving(STRING, "toLocaleLowerCase toLocaleUpperCase toLowerCase toUpperCase trim trimEnd trimStart")
    | _giving(STRING, "toExponential toFixed toPrecision")
    | _giving(LIST, "entries fill flat flatMap keys matchAll toSpliced values with")
    | _giving(_STRINGS, "split")
)
_KEEP_ITEMS = frozenset({"filter", "reverse", "sort", "toReversed", "toSorted"})
_PICK_ITEM = frozenset({"find", "findLast", "pop", "shift"})
_METHODS_OF_KIND = {
    "string": subset.STRING_METHODS,
    "array": subset.ARRAY_METHODS,
    "integer": subset.NUMBER_METHODS,
    "number": subset.NUMBER_METHODS,
}


def has_method(target: Type, method: str) -> bool:
    """Whether some value of the type has it."""
    if not target or method in subset.OBJECT_METHODS:
        return True
    return any(method in _METHODS_OF_KIND.get(kind, ()) for kind in forms.kinds(target))


def method_result(target: Type, method: str, callback_result: Type) -> Type:
    item = item_type(target)
    if method == "map":
        return forms.array(rest=callback_result)
    if method in _KEEP_ITEMS:
        return forms.array(rest=item)
    if method in _PICK_ITEM:
        return either([item, NULL])
    if method in ("at", "concat", "slice"):
        of_list = {"at": item, "concat": LIST, "slice": forms.array(rest=item)}[method]
        kinds = forms.kinds(target)
        return either(result for kind, result in (("string", STRING), ("array", of_list)) if kind in kinds)
    return _METHOD_RESULTS.get(method, UNKNOWN)
