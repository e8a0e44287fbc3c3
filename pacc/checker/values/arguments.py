"""Checks a call's arguments against its tool, mending the two slips that have one clear meaning.

A number or a boolean in quotes is converted where no string is taken, and a null is dropped where it is
neither taken nor required.
"""

import math
import re
from collections.abc import Collection, Iterable

from pacc.checker.types import forms
from pacc.checker.types.reading import read_type
from pacc.checker.values.binding import Term, may_look_like_reference
from pacc.checker.values.fitting import Fitter
from pacc.diagnostics import Report
from pacc.model import Value
from pacc_runtime.ir.operands import NULL, Constant, Operand
from pacc_runtime.limits import MAX_INTEGER_DIGITS
from pacc_runtime.schemas import describe_type, parameters
from pacc_runtime.schemas.structure import Path, spell_path
from pacc_runtime.schemas.validate import find_faults
from pacc_runtime.suggest import suggestion
from pacc_runtime.text.places import Place
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Schema, preview, shorten

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?P<inexact>(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,3})?)")
_BOOLEANS = {"true": True, "false": False}


def is_plainly_right(args: Value, spec: ToolSpec) -> bool:
    """A quick test for the commonest call: declared arguments, each a valid scalar that needs no warning."""
    return (
        type(args) is dict
        and args.keys() <= parameters(spec.input_schema).types.keys()
        and all(map(_is_plain_scalar, args.values()))
        and not find_faults(spec.input_schema, args)
    )


def _is_plain_scalar(value: Value) -> bool:
    return not may_look_like_reference(value) if type(value) is str else type(value) in (int, float, bool)


class ArgumentFitter(Fitter):
    def __init__(self, report: Report, spec: ToolSpec, tool_at: Place, supplied: Collection[str]) -> None:
        super().__init__(report, f"The argument object of `{spec.name}`")
        self._spec = spec
        self._tool_at = tool_at
        self._present = supplied

    def fit_call(self, term: Term) -> Operand:
        fields = term.parts
        if not isinstance(fields, dict):
            self._fit_computed(term)
            return term.operand
        operand = self.fit_fields(term, fields, parameters(self._spec.input_schema), ())
        if type(operand) is Constant and not self.faults and not self._present:
            self.validate(operand.value, term.at, self._spec.input_schema, ())
        return operand

    def _fit_computed(self, term: Term) -> None:
        """Arguments that are one value. Those of its fields that are sure to be there are checked."""
        self.fit_whole(term, forms.OBJECT, ())
        objects = [branch for branch in forms.branches(term.type) if branch["type"] == "object"]
        if len(objects) != 1:
            return
        expected = parameters(self._spec.input_schema)
        possible = [name for name in expected.required if forms.field(objects[0], name) is not None]
        self._present = {*self._present, *possible}
        sure = dict.fromkeys([*objects[0].get("required", ()), *possible])
        fields = {name: Term(term.operand, term.at, forms.field(objects[0], name)) for name in sure}
        self.fit_fields(term, fields, expected, ())

    def subject(self, path: Path) -> str:
        return f"The argument `{spell_path(path)}` of `{self._spec.name}`" if path else super().subject(path)

    def fit_whole(self, term: Term, schema: Schema, path: Path) -> Operand:
        operand = term.operand
        if type(operand) is Constant and type(operand.value) is str:
            taken = forms.kinds(read_type(schema))
            if "string" not in taken and (meant := _unquoted(operand.value, taken)) is not None:
                message = f"{self.subject(path)} takes no string, so {preview(operand.value)} is read as"
                self.report.warning("converted", f"{message} {preview(meant)}.", term.at)
                term = Term(Constant(meant), term.at)
        return super().fit_whole(term, schema, path)

    def counts_as_absent(self, field: Term, schema: Schema) -> bool:
        return field.operand == NULL and bool(find_faults(schema, None))

    def unknown(self, name: str, meant: str | None, declared: Iterable[str], at: Place, path: Path) -> None:
        if path:
            super().unknown(name, meant, declared, at, path)
            return
        hint = f" Did you mean `{meant}`?" if meant else suggestion(name, declared, "arguments")
        self.error("unknown-argument", f"`{self._spec.name}` has no argument `{shorten(name)}`.{hint}", at)

    def missing(self, name: str, schema: Schema, at: Place, path: Path) -> None:
        if path:
            super().missing(name, schema, at, path)
        elif name not in self._present:
            argument = f"`{shorten(name)}`, of type `{describe_type(schema)}`"
            self.error(
                "missing-argument", f"`{self._spec.name}` needs the argument {argument}.", self._tool_at
            )


def _unquoted(text: str, taken: set[str]) -> bool | int | float | None:
    """The number or boolean that the text spells as JSON does, if it is of a kind that is taken."""
    text = text.strip()
    if len(text) > MAX_INTEGER_DIGITS:
        return None
    if "boolean" in taken and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    match = _NUMBER.fullmatch(text)
    if match is None or taken.isdisjoint(("integer", "number")):
        return None
    if not match["inexact"]:
        return int(text)
    if not math.isfinite(float(text)):
        return None
    if "number" in taken:
        return float(text)
    from decimal import Decimal

    exact = Decimal(text)
    return int(exact) if exact == int(exact) else None
