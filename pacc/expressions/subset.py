"""What an expression may call, and the reasons given for refusing the rest.

The sandbox's prelude has a metered version of each function and method that is listed here.
"""

from collections.abc import Iterable
from types import MappingProxyType

from pacc_runtime.suggest import listed
from pacc_runtime.values import shorten


def _names(text: str, prefix: str = "") -> frozenset[str]:
    return frozenset(prefix + name for name in text.split())


STRING_METHODS = _names(
    """at charAt charCodeAt codePointAt concat endsWith includes indexOf lastIndexOf localeCompare match
    matchAll normalize padEnd padStart repeat replace replaceAll search slice split startsWith substr
    substring toLocaleLowerCase toLocaleUpperCase toLowerCase toString toUpperCase trim trimEnd
    trimLeft trimRight trimStart"""
)
ARRAY_METHODS = _names(
    """at concat entries every fill filter find findIndex findLast findLastIndex flat flatMap forEach
    includes indexOf join keys lastIndexOf map pop push reduce reduceRight reverse shift slice some sort
    splice toReversed toSorted toSpliced toString unshift values with"""
)
NUMBER_METHODS = _names("toExponential toFixed toLocaleString toPrecision toString")
REGEX_METHODS = _names("exec test toString")
OBJECT_METHODS = _names("hasOwnProperty toString valueOf")
SET_METHODS = _names(
    """add clear delete difference entries forEach has intersection isDisjointFrom isSubsetOf isSupersetOf
    keys symmetricDifference union values"""
)
MAP_METHODS = _names("clear delete entries forEach get has keys set values")
_DATE_PARTS = "Date FullYear Hours Milliseconds Minutes Month Seconds"
DATE_METHODS = _names(
    """getDay getTime getTimezoneOffset getUTCDay setTime toDateString toISOString toJSON toLocaleDateString
    toLocaleString toLocaleTimeString toString toTimeString toUTCString valueOf"""
).union(*(_names(_DATE_PARTS, prefix) for prefix in ("get", "getUTC", "set", "setUTC")))
METHODS = STRING_METHODS.union(
    ARRAY_METHODS, NUMBER_METHODS, REGEX_METHODS, OBJECT_METHODS, SET_METHODS, MAP_METHODS, DATE_METHODS
)
# What is left on the engine's prototypes, so that only `$get` may read a field of that name.
INHERITED = STRING_METHODS.union(
    ARRAY_METHODS, NUMBER_METHODS, REGEX_METHODS, OBJECT_METHODS, {"toJSON"}
) - _names("forEach splice toLocaleString trimLeft trimRight unshift valueOf")
# The sandbox's `$pop` and `$shift` only read. These take the item out.
REMOVING = MappingProxyType({"pop": "removeLast", "shift": "removeFirst"})
LOCALE_METHODS = _names("toLocaleDateString toLocaleString toLocaleTimeString")
# What may follow `new`.
CONSTRUCTORS = _names("Date Map RegExp Set")

FUNCTIONS = (
    _names(
        """Array Boolean Number String decodeURI decodeURIComponent encodeURI encodeURIComponent isFinite isNaN
        parseFloat parseInt"""
    )
    | _names("from isArray of", "Array.")
    | _names("UTC parse", "Date.")
    | _names("parse stringify", "JSON.")
    | _names("groupBy", "Map.")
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
    | dict.fromkeys(_names("forEach sort toSorted"), 0)
    | dict.fromkeys(_names("replace replaceAll Array.from Map.groupBy Object.groupBy"), 1)
)
_SAME_EVERY_TIME = "an expression gives the same value every time"
NO_CLOCK = (
    f"{_SAME_EVERY_TIME}. Take the time from an input, or from the `clock` pack: "
    "`step time = now()`, then `new Date(time)`"
)
# Globals that JavaScript has and the subset lacks, with the reason.
REFUSED_GLOBALS = MappingProxyType(
    dict.fromkeys(_names("Date.now performance"), NO_CLOCK)
    | dict.fromkeys(
        _names("Math.random crypto"), f"{_SAME_EVERY_TIME}. Take a random value from a tool or an input"
    )
    | dict.fromkeys(_names("eval Function import require"), "an expression cannot run other code")
    | dict.fromkeys(
        _names("console fetch global globalThis process setInterval setTimeout this window"),
        "an expression sees only the plan's values",
    )
    | dict.fromkeys(_names("WeakMap WeakSet"), "use `Map` or `Set`")
    | dict.fromkeys(_names("Error Promise Proxy Reflect Symbol"), "it is not in the subset")
    | {
        "Intl": 'a number or a date has `toLocaleString("en-US", options)`',
        "Temporal": "a date is made with `new Date(text)`",
        "BigInt": "large integers are exact as they are",
    }
)

# The names that mean something of JavaScript's, or `steps`, unless the plan declares them.
GLOBALS = frozenset(
    name.partition(".")[0] for name in (*FUNCTIONS, *CONSTANTS, *CONSTRUCTORS, *REFUSED_GLOBALS, "steps")
)

# Methods that change a list, with what to write when the list is a value of the plan.
_MUTATORS = MappingProxyType(
    {
        "push": "`[...list, item]`",
        "unshift": "`[item, ...list]`",
        "pop": "`list.at(-1)`",
        "shift": "`list[0]`",
        "splice": "`toSpliced` for what remains, or `slice` for what is taken out",
    }
)

# What to write for a method of another language, or of JavaScript outside the subset. Each key is a list of names.
_METHOD_ADVICE = {
    "append": "`[...list, item]`",
    "extend addAll": "`concat`",
    "insert": "`toSpliced(index, 0, item)`",
    "remove discard reject": "`filter`",
    "contains include": "`includes`",
    "containsKey has_key hasKey": "`key in object`",
    "index": "`indexOf`",
    "rfind rindex": "`lastIndexOf`",
    "lower downcase casefold": "`toLowerCase`",
    "upper upcase": "`toUpperCase`",
    "capitalize": "`text[0].toUpperCase() + text.slice(1)`",
    "strip": "`trim`",
    "lstrip": "`trimStart`",
    "rstrip": "`trimEnd`",
    "ljust padRight": "`padEnd`",
    "rjust padLeft zfill": "`padStart`",
    "splitlines lines": '`split("\\n")`',
    "findall": "`match` with the `g` flag",
    "any": "`some`",
    "all": "`every`",
    "each": "`forEach`",
    "where": "`filter`",
    "sum": "`reduce((a, b) => a + b, 0)`",
    "max": "`Math.max(...list)`",
    "min": "`Math.min(...list)`",
    "round": "`Math.round(number)` or `toFixed`",
    "count": "`filter(...).length`",
    "first head": "`list[0]`",
    "last": "`at(-1)`",
    "take limit copy clone copyWithin": "`slice`",
    "unique uniq distinct": "`[...new Set(list)]`",
    "flatten": "`flat`",
    "sorted sortBy orderBy": "`toSorted((a, b) => ...)`",
    "reversed": "`toReversed`",
    "group groupBy": "`Object.groupBy(list, callback)`",
    "items": "`Object.entries(object)`",
    "isEmpty": "`.length === 0`",
    "toArray toList tolist": "`[...value]`",
    "toInt toInteger": "`parseInt(value)`",
    "toFloat toNumber": "`Number(value)`",
    "next": "`[0]`, since `keys`, `values` and `entries` give lists",
    "getYear": "`getFullYear`",
    "setYear": "`setFullYear`",
    "setDay addDays": "`setDate`",
    "isoformat": "`toISOString`",
    "toGMTString": "`toUTCString`",
    "strftime": "`toISOString` or `toLocaleDateString`",
    "format": "a template literal, or `toLocaleString` for a number or a date",
}
_ADVICE_BY_METHOD = MappingProxyType(
    {name: advice for names, advice in _METHOD_ADVICE.items() for name in names.split()}
)
_ADVICE_BY_FUNCTION = MappingProxyType(
    {
        "len": "`value.length`",
        "str": "`String`",
        "int": "`parseInt`",
        "float": "`Number`",
        "bool": "`Boolean`",
        "list": "`[...value]`",
        "set": "`new Set(list)`",
        "range": "`[...Array(n).keys()]`",
        "sum": "`list.reduce((a, b) => a + b, 0)`",
        "sorted": "`list.toSorted()`",
        "max": "`Math.max`",
        "min": "`Math.min`",
        "parse": "`JSON.parse` or `Date.parse`",
        "structuredClone": "`JSON.parse(JSON.stringify(value))`",
    }
)

STRAY_FUNCTION = (
    "A function is no value. It can be the callback of a method such as `map`, be called on the spot, "
    "or get a name in a body: `const f = x => x.n`."
)
MISPLACED_REST = "`...` comes last in a pattern."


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
    if name in CONSTRUCTORS:
        return f"`{name}` needs `new` in front and brackets after it, as in `new {name}(value)`."
    if name in NAMESPACES:
        return f"`{name}` is not a value. Use one of its functions."
    prefix = name.partition(".")[0] + "."
    members = sorted(
        known.removeprefix(prefix) for known in FUNCTIONS | CONSTANTS if known.startswith(prefix)
    )
    # The functions come first, since a long list is cut short.
    members.sort(key=lambda member: prefix + member in CONSTANTS)
    advice = (
        _respelling(name.removeprefix(prefix), members)
        or f" The members of `{prefix[:-1]}` are {listed(members)}."
    )
    return f"`{shorten(name)}` is not available.{advice}"


def field_refusal(key: str) -> str:
    return f'`.{key}` is not allowed. To read a field of that name in your data, write `["{key}"]`.'


def method_refusal(name: str, on_plan_value: bool) -> str | None:
    if on_plan_value and name in _MUTATORS:
        return f"`{name}` would change a value of the plan, which an expression cannot do. Use {_MUTATORS[name]}."
    if name in METHODS:
        return None
    if name in ("length", "size", "len"):
        return (
            f"There is no method `{name}`. A list or a text has `.length`, and a Set or a Map has `.size`, "
            "without brackets."
        )
    advice = f" Use {_ADVICE_BY_METHOD[name]}." if name in _ADVICE_BY_METHOD else _respelling(name, METHODS)
    return f"There is no method `{shorten(name)}` in expressions.{advice}"


def _respelling(name: str, known: Iterable[str]) -> str:
    """Advice for a slip of the keys only. A built-in whose name is merely alike does something else."""
    typed = name.lower().replace("_", "")
    by_spelling = {each.rpartition(".")[2].lower(): each for each in sorted(known, reverse=True)}
    matches = [typed] if typed in by_spelling else [each for each in by_spelling if _is_slip(typed, each)]
    return f" Did you mean `{by_spelling[matches[0]]}`?" if len(matches) == 1 else ""


def _is_slip(typed: str, meant: str) -> bool:
    """Whether a letter after the first is missing, extra, or swapped with the next."""
    # A letter more at the end makes another name, as in `asinh`.
    if len(meant) < 4 or abs(len(typed) - len(meant)) > 1 or typed[:-1] == meant:
        return False
    short, long = sorted((typed, meant), key=len)
    return any(
        short in (long[:at] + long[at + 1 :], long[:at] + long[at : at + 2][::-1] + long[at + 2 :])
        for at in range(1, len(long))
    )


def function_refusal(name: str) -> str:
    known = _ADVICE_BY_FUNCTION.get(name)
    advice = f" Use {known}." if known else _respelling(name, FUNCTIONS)
    shown = shorten(name)
    return (
        f"`{shown}` is not a built-in function.{advice} "
        "A tool takes named arguments and is a step of its own, "
        f"as in `step result = {shown}(name: value)`."
    )
