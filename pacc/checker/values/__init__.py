"""Checks a plan's values against the names and types around them, and turns them into operands.

Only what is surely wrong is reported; the rest is checked when the plan runs. After a fault a value's type
is unknown, so that one mistake gives one error.
"""

from collections.abc import Collection

import attrs

from pacc.checker.checked import Scope
from pacc.checker.types.forms import BOOLEAN, UNKNOWN
from pacc.checker.values.binder import Binder, mentions
from pacc.checker.values.fitter import ArgumentFitter, Fitter, is_plainly_right
from pacc.diagnostics import Report
from pacc.model import Value
from pacc_runtime.ir.operands import Constant, Operand
from pacc_runtime.text.places import Place
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Schema

__all__ = ["Bound", "bind_arguments", "bind_condition", "bind_value", "mentions"]


@attrs.frozen
class Bound:
    operand: Operand
    type: Schema


def bind_value(
    value: Value, at: Place, scope: Scope, report: Report, expected: Schema | None = None, what: str = ""
) -> Bound:
    """`what` starts a sentence about the value, as in "The list of `for`"."""
    term = Binder(scope, report).value(value, at)
    if expected:
        fitter = Fitter(report, what or "The value")
        fitter.fit(term, expected, ())
        if fitter.faults:
            return Bound(term.operand, UNKNOWN)
    return Bound(term.operand, term.type)


def bind_condition(
    value: Value, at: Place, scope: Scope, report: Report, *, what: str, boolean: bool
) -> Operand:
    """Without `boolean` the condition is judged by truthiness, and its operand is a Script or a Constant."""
    if boolean:
        return bind_value(value, at, scope, report, BOOLEAN, what).operand
    return Binder(scope, report).truthiness(value, at, what)


def bind_arguments(
    args: Value | None,
    at: Place,
    spec: ToolSpec,
    scope: Scope,
    report: Report,
    *,
    supplied: Collection[str] = (),
) -> Operand:
    """`at` is the place of the whole operation. A model will write the parameters that are `supplied`."""
    if is_plainly_right(args, spec):
        return Constant(args)
    term = Binder(scope, report).value({} if args is None else args, at.child("args"))
    return ArgumentFitter(report, spec, at.child("tool"), supplied).fit_call(term)
