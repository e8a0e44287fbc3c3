"""Arithmetic, comparison, formatting and Jinja's tests, with Python's meaning and a price."""

import math
import operator
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from pacc_runtime.errors import EvaluationError
from pacc_runtime.limits import MAX_INTEGER_DIGITS
from pacc_runtime.sandbox.jinja.meter import Meter, describe

_MAX_BITS = int(MAX_INTEGER_DIGITS * math.log2(10))
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
}
_PERCENT_FIELD = re.compile(r"%(?:\((\w{1,100})\))?([-+ #0]{0,5}\d{0,3}(?:\.\d{0,3})?)(.?)", re.DOTALL)
_BRACE_FIELD = re.compile(r"\{\{|\}\}|\{(\w{0,100})(?::([^{}]{0,20}))?\}|[{}]")


def number(value: Any) -> int | float:
    if not isinstance(value, int | float):
        raise EvaluationError(f"The template needs a number, and got {describe(value)}.")
    return value


def whole(value: Any) -> int:
    if not isinstance(value, int):
        raise EvaluationError(f"The template needs an integer, and got {describe(value)}.")
    return value


def exact_float(value: int | float) -> float:
    if float(value) != value:
        raise EvaluationError("The template would round an integer beyond 2^53.")
    return float(value)


def checked(value: Any) -> Any:
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        raise EvaluationError("The template computes a number that is not finite.")
    if isinstance(value, int) and value.bit_length() > _MAX_BITS:
        raise _too_many_digits()
    return value


def _too_many_digits() -> EvaluationError:
    return EvaluationError(f"The template makes an integer of more than {MAX_INTEGER_DIGITS:,} digits.")


def calculate(meter: Meter, symbol: str, left: Any, right: Any) -> Any:
    if not (isinstance(left, int | float) and isinstance(right, int | float)):
        return _combine(meter, symbol, left, right)
    if symbol != "/" and isinstance(left, int) and isinstance(right, int):
        bits = left.bit_length() + right.bit_length()
        if symbol == "**" and right > 0:
            bits = max(left.bit_length() - 1, 0) * right + right.bit_length()
            if bits > _MAX_BITS + 64:
                raise _too_many_digits()
        meter.spend(bits >> 4)
    elif not meter.is_first_format and (scaled := _scaled_down(meter, symbol, left, right)) is not None:
        return scaled
    else:
        left, right = exact_float(left), exact_float(right)
    try:
        return checked(_ARITHMETIC[symbol](left, right))
    except ZeroDivisionError:
        raise EvaluationError("The template divides by zero.") from None


def _scaled_down(meter: Meter, symbol: str, left: int | float, right: int | float) -> float | None:
    """A quotient or a product of an integer beyond 2^53, such as nanoseconds as milliseconds, if a float can hold it.

    It is on the same side of every integer and every half as the true value, so rounding it gives the true result.
    """
    is_big = (type(left) is int and abs(left) > 2**53) or (type(right) is int and abs(right) > 2**53)
    if not (is_big and symbol in ("/", "//", "*") and left and right):
        return None
    from fractions import Fraction

    # A float counts as it is written: `1e-6` is a millionth.
    a, b = (Fraction(repr(each) if type(each) is float else each) for each in (left, right))
    meter.spend(80 + (a.numerator.bit_length() + b.numerator.bit_length()) // 2)
    exact = _ARITHMETIC[symbol](a, b)
    if exact.denominator == 1 and abs(exact) <= 2**53:
        return float(exact)
    if abs(exact) >= 2**51:
        if symbol == "/" and type(left) is type(right) and (exact.denominator > 1 or float(exact) != exact):
            raise EvaluationError(
                "The template would round the quotient of an integer beyond 2^53. "
                "`a // b` gives its whole part exactly."
            )
        return None
    nearest = float(exact)
    if nearest != exact and (2 * nearest).is_integer():
        return math.nextafter(nearest, math.inf if exact > nearest else -math.inf)
    return nearest


def _combine(meter: Meter, symbol: str, left: Any, right: Any) -> Any:
    if symbol == "%" and isinstance(left, str):
        return format_percent(meter, left, [right], right if isinstance(right, dict) else {})
    if symbol == "*" and isinstance(left, int):
        left, right = right, left
    if symbol == "*" and isinstance(left, str | list) and isinstance(right, int):
        length = len(left) * max(right, 0)
    elif symbol == "+" and any(isinstance(left, kind) and isinstance(right, kind) for kind in (str, list)):
        length = len(left) + len(right)
    else:
        advice = " Join texts with `~`." if symbol == "+" else ""
        raise EvaluationError(
            f"The template cannot use `{symbol}` on {describe(left)} and {describe(right)}.{advice}"
        )
    meter.spend_on_text(length if isinstance(left, str) else length * 2)
    meter.spend(5)
    return _ARITHMETIC[symbol](left, right)


def _compare(test: Callable[[Any, Any], bool], meter: Meter, value: Any, other: Any) -> bool:
    if isinstance(value, str):
        meter.spend(min(len(value), len(other)) >> 6 if isinstance(other, str) else 0)
    elif isinstance(value, list | dict) and isinstance(other, list | dict) and value and other:
        before = meter.left
        depth = meter.weigh(min(value, other, key=len))
        # Ordering goes over nested lists once for each level.
        meter.spend(0 if test in (operator.eq, operator.ne) else (before - meter.left) * depth / 8)
    try:
        return test(value, other)
    except TypeError:
        raise EvaluationError(f"The template cannot order {describe(value)} and {describe(other)}.") from None


def contains(meter: Meter, value: Any, seq: Any) -> bool:
    if isinstance(seq, dict):
        meter.spend(len(value) >> 5 if isinstance(value, str) else 0)
        return (meter.text(value) if type(value) is int else value if isinstance(value, str) else None) in seq
    if isinstance(seq, str) and isinstance(value, str):
        meter.spend_on_search(seq, value)
        return value in seq
    if not isinstance(seq, list):
        raise EvaluationError(f"The template cannot look for {describe(value)} in {describe(seq)}.")
    spend_on_finding(meter, value, seq)
    return value in seq


def spend_on_finding(meter: Meter, value: Any, items: list[Any]) -> None:
    if isinstance(value, str) and len(value) <= 100:
        meter.spend(len(items) / 8)
        return
    before = meter.left
    meter.weigh(value)
    meter.spend(len(items) * (before - meter.left) / 16)


COMPARISONS: dict[str, Callable[..., bool]] = {
    "eq": partial(_compare, operator.eq),
    "ne": partial(_compare, operator.ne),
    "lt": partial(_compare, operator.lt),
    "lteq": partial(_compare, operator.le),
    "gt": partial(_compare, operator.gt),
    "gteq": partial(_compare, operator.ge),
    "in": contains,
    "notin": lambda meter, value, seq: not contains(meter, value, seq),
}


def _is(*kinds: type) -> Callable[[Meter, Any], bool]:
    return lambda meter, value: isinstance(value, kinds)


def _has_case(meter: Meter, value: Any, test: Callable[[str], bool]) -> bool:
    text = meter.text(value)
    meter.spend(len(text) / 16)
    return test(text)


TESTS: dict[str, Callable[..., bool]] = {
    # Whoever calls these two catches `Undefined` first.
    "defined": lambda meter, value: True,
    "undefined": lambda meter, value: False,
    "none": _is(type(None)),
    "null": _is(type(None)),
    "boolean": _is(bool),
    "true": lambda meter, value: value is True,
    "false": lambda meter, value: value is False,
    "integer": lambda meter, value: type(value) is int,
    "float": _is(float),
    "number": _is(int, float),
    "string": _is(str),
    "mapping": _is(dict),
    "sequence": _is(str, list, dict),
    "iterable": _is(str, list, dict),
    "odd": lambda meter, value: calculate(meter, "%", number(value), 2) == 1,
    "even": lambda meter, value: calculate(meter, "%", number(value), 2) == 0,
    "divisibleby": lambda meter, value, num: calculate(meter, "%", number(value), num) == 0,
    "lower": lambda meter, value: _has_case(meter, value, str.islower),
    "upper": lambda meter, value: _has_case(meter, value, str.isupper),
    "sameas": lambda meter, value, other: (
        type(value) is type(other) and COMPARISONS["eq"](meter, value, other)
    ),
    "in": contains,
    **dict.fromkeys(("eq", "equalto", "=="), COMPARISONS["eq"]),
    **dict.fromkeys(("ne", "!="), COMPARISONS["ne"]),
    **dict.fromkeys(("lt", "lessthan", "<"), COMPARISONS["lt"]),
    **dict.fromkeys(("le", "<="), COMPARISONS["lteq"]),
    **dict.fromkeys(("gt", "greaterthan", ">"), COMPARISONS["gt"]),
    **dict.fromkeys(("ge", ">="), COMPARISONS["gteq"]),
}


def format_percent(meter: Meter, text: str, values: list[Any], named: dict[str, Any]) -> str:
    """`"%.2f" % x`, with widths below 1000."""
    meter.spend(8 + len(text) / 16 + text.count("%") * 12)
    pending = values[::-1]

    def fill(match: re.Match[str]) -> str:
        name, layout, kind = match.groups()
        if kind == "%":
            return "%"
        if not kind or kind not in "sdiouxXeEfFgG":
            raise EvaluationError(f"The template's format `{match[0]}` is not supported.")
        if name is None and not pending:
            raise EvaluationError("The template's format has more fields than values.")
        value = pending.pop() if name is None else meter.lookup(named, name, "The format's object")
        return _formatted(
            meter, f"%{layout}{kind}".__mod__, meter.text(value) if kind == "s" else number(value), kind
        )

    result = _PERCENT_FIELD.sub(fill, text)
    if pending and not named:
        raise EvaluationError("The template's format has more values than fields.")
    return result


def format_braces(meter: Meter, text: str, /, *values: Any, **named: Any) -> str:
    """`"{:,.2f}".format(x)`, with widths below 1000 and no attribute in a field."""
    meter.spend(8 + len(text) / 16 + (text.count("{") + text.count("}")) * 8)
    positions = iter(range(len(text)))

    def fill(match: re.Match[str]) -> str:
        name, layout = match[1], match[2] or ""
        if match[0] in ("{{", "}}"):
            return match[0][0]
        if name is None or re.search(r"\d{4}", layout) or layout.endswith(("n", "c")):
            raise EvaluationError(
                "A field of `format` is a position or a name, then a layout such as `:>8.2f`."
            )
        key = int(name) if name.isdecimal() else name or next(positions)
        value = meter.lookup(named if isinstance(key, str) else list(values), key, "What `format` is given")
        shown = value if layout and type(value) in (int, float) else meter.text(value)
        return _formatted(meter, lambda item: format(item, layout), shown, layout[-1:])

    return _BRACE_FIELD.sub(fill, text)


def _formatted(meter: Meter, convert: Callable[[Any], str], value: Any, kind: str) -> str:
    if isinstance(value, int) and kind in tuple("eEfFgG%"):
        value = exact_float(value)
    result = convert(value)
    meter.spend(len(result) / (16 if isinstance(value, str) else 2))
    return result
