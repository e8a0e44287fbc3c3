"""What an expression may call, and the reasons given for refusing the rest.

The sandbox's prelude has a metered version of each function and method that is listed here.
"""

from types import MappingProxyType

from pacc_runtime.suggest import nearest, suggestion
from pacc_runtime.values import shorten


def _names(text: str, prefix: str = "") -> frozenset[str]:
    return frozenset(prefix + name for name in text.split())


STRING_METHODS = _names(
    """at charAt charCodeAt codePointAt concat endsWith includes indexOf lastIndexOf localeCompare match
    matchAll normalize padEnd padStart repeat replace replaceAll search slice split startsWith substr
    substring toLocaleLowerCase toLocaleUpperCase toLowerCase toString toUpperCase trim trimEnd trimStart"""
)
ARRAY_METHODS = _names(
    """at concat entries every fill filter find findIndex findLast findLastIndex flat flatMap includes
    indexOf join keys lastIndexOf map pop reduce reduceRight reverse shift slice some sort toReversed
    toSorted toSpliced toString values with"""
)
NUMBER_METHODS = _names("toExponential toFixed toPrecision toString")
REGEX_METHODS = _names("exec test toString")
OBJECT_METHODS = _names("hasOwnProperty toString")
METHODS = STRING_METHODS | ARRAY_METHODS | NUMBER_METHODS | REGEX_METHODS | OBJECT_METHODS

FUNCTIONS = (
    _names(
        """Array Boolean Number String decodeURI decodeURIComponent encodeURI encodeURIComponent isFinite isNaN
        parseFloat parseInt"""
    )
    | _names("from isArray of", "Array.")
    | _names("parse stringify", "JSON.")
    | _names(
        """abs acos asin atan atan2 cbrt ceil cos cosh exp expm1 floor hypot log log10 log1p log2 max min pow
        round sign sin sinh sqrt tan tanh trunc""",
        "Math.",
    )
    | _names("isFinite isInteger isNaN isSafeInteger parseFloat parseInt", "Number.")
    | _names("assign entries fromEntries groupBy hasOwn is keys values", "Object.")
    | _names("fromCharCode fromCodePoint", "String.")
)
CONSTANTS = (
    _names("Infinity NaN undefined")
    | _names("E LN10 LN2 LOG10E LOG2E PI SQRT1_2 SQRT2", "Math.")
    | _names(
        """EPSILON MAX_SAFE_INTEGER MAX_VALUE MIN_SAFE_INTEGER MIN_VALUE NEGATIVE_INFINITY NaN
        POSITIVE_INFINITY""",
        "Number.",
    )
)
NAMESPACES = frozenset(name.partition(".")[0] for name in FUNCTIONS | CONSTANTS if "." in name)

# Which argument of a method or function may be a function.
CALLBACK_POSITIONS = MappingProxyType(
    dict.fromkeys(
        _names("every filter find findIndex findLast findLastIndex flatMap map reduce reduceRight some"), 0
    )
    | dict.fromkeys(_names("sort toSorted"), 0)
    | dict.fromkeys(_names("replace replaceAll Array.from Object.groupBy"), 1)
)
_SAME_EVERY_TIME = "an expression gives the same value every time. Take {} from a tool or an input"
# Globals that JavaScript has and the subset lacks, with the reason.
REFUSED_GLOBALS = MappingProxyType(
    dict.fromkeys(_names("Date Temporal performance"), _SAME_EVERY_TIME.format("the time"))
    | dict.fromkeys(_names("Math.random crypto"), _SAME_EVERY_TIME.format("a random value"))
    | dict.fromkeys(_names("eval Function import require"), "an expression cannot run other code")
    | dict.fromkeys(
        _names("console fetch global globalThis process setInterval setTimeout this window"),
        "an expression sees only the plan's values",
    )
    | dict.fromkeys(_names("Map Set WeakMap WeakSet"), "an expression works on lists and objects")
    | dict.fromkeys(_names("Error Intl Promise Proxy Reflect Symbol"), "it is not in the subset")
    | {
        "RegExp": "a regular expression is written as `/pattern/`",
        "BigInt": "large integers are exact as they are",
    }
)

# The names that mean something of JavaScript's, or `steps`, unless the plan declares them.
GLOBALS = frozenset(name.partition(".")[0] for name in (*FUNCTIONS, *CONSTANTS, *REFUSED_GLOBALS, "steps"))

# Methods that would change a named list, with what to write instead. `pop` and `shift` may read a new one.
_MUTATORS = MappingProxyType(
    {
        "push": "`[...list, item]`",
        "unshift": "`[item, ...list]`",
        "pop": "`list.at(-1)`",
        "shift": "`list[0]`",
        "splice": "`toSpliced` or `slice`",
        "copyWithin": "`slice`",
        "forEach": "`map`, `filter` or `reduce`",
    }
)


# What other languages call a method.
_METHOD_HINTS = MappingProxyType(
    {
        "append": "concat",
        "contains": "includes",
        "lower": "toLowerCase",
        "upper": "toUpperCase",
        "strip": "trim",
        "lstrip": "trimStart",
        "rstrip": "trimEnd",
        "any": "some",
        "all": "every",
        "sum": "reduce",
        "items": "Object.entries",
        "toLocaleString": "toFixed",
    }
)

STRAY_FUNCTION = (
    "An arrow function can stand only as the callback of a method such as `map`, `filter` or `sort`."
)
BAD_PARAMETER = "An arrow function's parameter is a name, or a list or an object of names."


def built_in_refusal(name: str) -> str:
    """For a global that is refused, or that is used in a way that it cannot be."""
    if name == "steps":
        return '`steps` needs an id written out, as in `steps["my-id"]`.'
    if name in REFUSED_GLOBALS:
        return f"`{name}` is not allowed: {REFUSED_GLOBALS[name]}."
    if name in CONSTANTS:
        return f"`{name}` is not a function."
    if name in FUNCTIONS:
        return f"`{name}` is a function. Call it, or give it to a method such as `map`."
    if name in NAMESPACES:
        return f"`{name}` is not a value. Use one of its functions."
    prefix = name.partition(".")[0] + "."
    members = sorted(
        known.removeprefix(prefix) for known in FUNCTIONS | CONSTANTS if known.startswith(prefix)
    )
    advice = suggestion(name.removeprefix(prefix), members, f"members of `{prefix[:-1]}`")
    return f"`{shorten(name)}` is not available.{advice}"


def field_refusal(key: str) -> str:
    return f'`.{key}` is not allowed. To read a field of that name in your data, write `["{key}"]`.'


def method_refusal(name: str, on_new_value: bool) -> str | None:
    if name in _MUTATORS and not (on_new_value and name in METHODS):
        return f"`{name}` is not allowed, since an expression changes nothing. Use {_MUTATORS[name]}."
    if name in METHODS:
        return None
    if name in ("length", "size", "len", "count"):
        return f"There is no method `{name}`. The length of a list or a text is `.length`, without brackets."
    hint = _METHOD_HINTS.get(name)
    advice = f" Did you mean `{hint}`?" if hint else suggestion(name, sorted(METHODS))
    return f"There is no method `{shorten(name)}` in expressions.{advice}"


def function_refusal(name: str) -> str:
    by_last_part = {known.rpartition(".")[2]: known for known in sorted(FUNCTIONS, reverse=True)}
    by_last_part |= {"len": "x.length", "str": "String", "int": "parseInt", "float": "Number"}
    match = nearest(name, by_last_part)
    close = match is not None and abs(len(match) - len(name)) <= 1 and match[0].lower() == name[:1].lower()
    advice = f" Did you mean `{by_last_part[match]}`?" if match and close else ""
    shown = shorten(name)
    return (
        f"`{shown}` is not a built-in function.{advice} "
        "A tool takes named arguments and is a step of its own, "
        f"as in `step result = {shown}(name: value)`."
    )
