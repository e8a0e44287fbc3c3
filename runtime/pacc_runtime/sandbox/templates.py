"""Inspects and renders Jinja templates, within a budget of steps and sizes and with no clock."""

from collections.abc import Container, Mapping, Sequence
from functools import lru_cache
from typing import Any

import attrs

from pacc_runtime.errors import EvaluationError
from pacc_runtime.sandbox.jinja.meter import Meter, Undefined
from pacc_runtime.sandbox.jinja.template import Template, TemplateFault, TemplateUse, read_plain
from pacc_runtime.values import Json, well_formed

__all__ = ["TemplateFault", "TemplateInfo", "TemplateUse", "inspect_template", "render_template"]

# Names that mean something in a template unless the plan declares them.
_SHADOWABLE = ("steps", "null")
_SHORT_TEMPLATE = 2_000


@attrs.frozen
class TemplateInfo:
    # Both are in the order of the text.
    uses: tuple[TemplateUse, ...]
    faults: tuple[TemplateFault, ...]
    # Jinja's nodes. There are none if the template only inserts paths.
    statements: Sequence[Any] = attrs.field(default=(), eq=False)


def inspect_template(text: str, declared: Container[str] = ()) -> TemplateInfo:
    """What a template reads from the plan, and why it cannot be rendered. Nothing is evaluated."""
    template = _template(text, declared)
    uses = [*template.uses, *(use for use in template.possible_uses if use.name in declared)]
    return TemplateInfo(tuple(sorted(uses, key=lambda use: use.offset)), template.faults, template.statements)


def render_template(text: str, variables: Mapping[str, Json], *, is_first_format: bool = False) -> str:
    """The template's text, given the value of each name that `inspect_template` found.

    In a run of the first format, a step that failed must fail again on replay. There a list has no `join`, rows bring
    no steps, and an integer beyond 2^53 is divided as a float.
    """
    template = _template(text, variables)
    if template.render is None:
        raise EvaluationError(template.faults[0].message)
    try:
        return template.render(Meter(variables, is_first_format))
    except Undefined as error:
        raise EvaluationError(well_formed(error.message())) from None
    except OverflowError:
        raise EvaluationError("The template computes a number that is too large.") from None


def _template(text: str, declared: Container[str]) -> Template:
    shadowed = frozenset([name for name in _SHADOWABLE if name in declared])
    return (_read_short if len(text) <= _SHORT_TEMPLATE else _read_long)(text, shadowed)


def _read(text: str, shadowed: frozenset[str]) -> Template:
    if template := read_plain(text):
        return template
    from pacc_runtime.sandbox.jinja.statements import read_template

    return read_template(text, shadowed)


_read_short = lru_cache(maxsize=1024)(_read)
_read_long = lru_cache(maxsize=16)(_read)
