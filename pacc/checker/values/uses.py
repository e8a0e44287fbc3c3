"""The names that a value uses, for ordering steps before anything is typed."""

from collections.abc import Container, Iterator

from pacc.expressions.references import resolve_reference
from pacc.expressions.tree import ExpressionError
from pacc.model import Expr, Ref, Template, Value
from pacc_runtime.text.places import Place

_HOLDERS = frozenset({dict, list, Ref, Expr, Template})


def mentions(value: Value, visible: Container[str]) -> Iterator[tuple[str, Place]]:
    """Each visible name that the value uses, in written order. Faults are left for binding to report."""
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            if type(part) in _HOLDERS:
                yield from mentions(part, visible)
    elif isinstance(value, Ref | Expr | Template):
        try:
            names = _names(value, visible)
        except ExpressionError:
            return
        for name, offset in names:
            if name in visible:
                yield name, value.at.inside(offset)


def _names(value: Ref | Expr | Template, visible: Container[str]) -> list[tuple[str, int]]:
    if isinstance(value, Ref):
        return [(resolve_reference(value.step_id, visible)[0], 0)]
    if isinstance(value, Expr):
        from pacc.expressions.parsing import parse_expression
        from pacc.expressions.script import compile_expression

        return list(compile_expression(parse_expression(value.text), visible).variables)
    from pacc_runtime.sandbox.templates import inspect_template

    return [(use.name, use.offset) for use in inspect_template(value.text, visible).uses]
