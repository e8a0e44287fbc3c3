"""The `math` pack. Integers stay exact, a result that is no finite number is refused, and no call is slow."""

import math
import operator
from collections.abc import Callable
from typing import Any

from pacc_runtime import ToolError, tool

# The longest integer that a run can hold.
_MAX_DIGITS = 4_000
_INTEGER_BOUND = 10**_MAX_DIGITS
_TOO_LARGE = "The result, or a number on the way to it, is too large."


@tool(effect="pure")
def add(a: float, b: float) -> float:
    """a + b"""
    return _checked(operator.add, a, b)


@tool(effect="pure")
def subtract(a: float, b: float) -> float:
    """a - b"""
    return _checked(operator.sub, a, b)


@tool(effect="pure")
def multiply(a: float, b: float) -> float:
    """a * b"""
    return _checked(operator.mul, a, b)


@tool(effect="pure")
def divide(a: float, b: float) -> float:
    """a / b"""
    return _checked(_quotient, a, b)


@tool(effect="pure")
def remainder(a: float, b: float) -> float:
    """a modulo b, with the sign of b."""
    return _checked(operator.mod, a, b)


@tool(effect="pure")
def power(a: float, b: float) -> float:
    """a to the power of b."""
    if a < 0 and b % 1:
        raise ToolError("A negative number to a fractional power is not a real number.")
    if isinstance(a, int) and isinstance(b, int) and abs(a) > 1 and b > _MAX_DIGITS / math.log10(abs(a)):
        raise ToolError(_TOO_LARGE)
    return _checked(operator.pow, a, b)


@tool(effect="pure")
def sqrt(a: float) -> float:
    """The square root of a."""
    if a < 0:
        raise ToolError("A negative number has no real square root.")
    if isinstance(a, int) and (root := math.isqrt(a)) ** 2 == a:
        return root
    return _checked(math.sqrt, a)


@tool(name="round", effect="pure")
def round_number(a: float, digits: int = 0) -> float:
    """Round a to a number of decimal places. Halves round away from zero."""
    import decimal

    if abs(digits) > _MAX_DIGITS:
        raise ToolError(f"`digits` must be from -{_MAX_DIGITS:,} to {_MAX_DIGITS:,}.")
    # From the digits as written: the float nearest to 2.675 lies below it, and would round down.
    context = decimal.Context(prec=2 * _MAX_DIGITS + 2, rounding=decimal.ROUND_HALF_UP)
    rounded = context.quantize(decimal.Decimal(repr(a)), decimal.Decimal(f"1e{-digits}"))
    return _checked(int if digits <= 0 or isinstance(a, int) else float, rounded)


@tool(name="sum", effect="pure")
def total(values: list[float]) -> float:
    """The sum of a list of numbers."""
    return _checked(sum if all(isinstance(value, int) for value in values) else math.fsum, values)


@tool(effect="pure")
def mean(values: list[float]) -> float:
    """The average of a list of numbers."""
    return divide(total(_some(values)), len(values))


@tool(name="min", effect="pure")
def smallest(values: list[float]) -> float:
    """The smallest of a list of numbers."""
    return min(_some(values))


@tool(name="max", effect="pure")
def largest(values: list[float]) -> float:
    """The largest of a list of numbers."""
    return max(_some(values))


def _quotient(a: float, b: float) -> float:
    return a // b if isinstance(a, int) and isinstance(b, int) and a % b == 0 else a / b


def _some(values: list[float]) -> list[float]:
    if not values:
        raise ToolError("`values` is empty, and at least one number is needed.")
    return values


def _checked(operation: Callable[..., float], *operands: Any) -> float:
    try:
        result = operation(*operands)
    except ZeroDivisionError:
        raise ToolError("Cannot divide by zero.") from None
    except OverflowError:
        raise ToolError(_TOO_LARGE) from None
    if not (abs(result) < _INTEGER_BOUND if isinstance(result, int) else math.isfinite(result)):
        raise ToolError(_TOO_LARGE)
    return result
