"""Runs the text of an expression as a plan would."""

from unittest import mock

from pacc.expressions.codegen import compile_expression
from pacc.expressions.parser import parse_expression
from pacc_runtime.sandbox import scripts
from pacc_runtime.sandbox.scripts import evaluate_script


def compiled(text, *declared):
    return compile_expression(parse_expression(text), declared)


def evaluate(text, /, **values):
    expression = compiled(text, *values)
    assert not expression.faults
    return evaluate_script(expression.code, [values[name] for name, _ in expression.variables])


def cutting_off(is_slow, *, even_untimed=False):
    """Has the engine give up on each expression whose values `is_slow` picks, as if its time or memory had run out."""
    attempt = scripts._Engine._evaluate

    def attempt_or_give_up(engine, code, values, wants_truth, timed, notes):
        if (timed or even_untimed) and is_slow(values):
            raise MemoryError
        return attempt(engine, code, values, wants_truth, timed, notes)

    return mock.patch.object(scripts._Engine, "_evaluate", attempt_or_give_up)
