"""What an expression may call, as data. The sandbox's prelude has a metered version of each."""

from types import MappingProxyType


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

# Methods that would change a named list, with what to write instead. `pop` and `shift` may read a new one.
MUTATORS = MappingProxyType(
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

# What other languages call a method.
METHOD_HINTS = MappingProxyType(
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
