"""Runs the text of an expression as a plan would."""

from pacc.expressions.codegen import compile_expression
from pacc.expressions.parser import parse_expression
from pacc_runtime.sandbox.scripts import evaluate_script


def compiled(text, *declared):
    return compile_expression(parse_expression(text), declared)


def evaluate(text, /, **values):
    expression = compiled(text, *values)
    assert not expression.faults
    return evaluate_script(expression.code, [values[name] for name, _ in expression.variables])
