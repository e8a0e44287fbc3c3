"""A value whose names are resolved: its operand, with the places and types of its parts."""

import attrs

from pacc.checker.types import forms
from pacc.checker.types.forms import Type
from pacc_runtime.ir.operands import Constant, ListOf, ObjectOf, Operand, Read
from pacc_runtime.text.places import Place


@attrs.define(eq=False)
class Term:
    operand: Operand
    at: Place
    # Given for what is computed. That of a constant, a list or an object is worked out if it is asked for.
    _type: Type | None = None
    _parts: "list[Term] | dict[str, Term] | None" = None

    @property
    def type(self) -> Type:
        if self._type is None:
            if isinstance(self._parts, list):
                self._type = forms.exact_list([item.type for item in self._parts])
            elif isinstance(self._parts, dict):
                self._type = forms.exact_object({name: field.type for name, field in self._parts.items()})
            else:
                assert isinstance(self.operand, Constant)
                self._type = forms.type_of(self.operand.value)
        return self._type

    @property
    def parts(self) -> "list[Term] | dict[str, Term] | None":
        """The items or fields, where the plan writes them out."""
        if self._parts is None and isinstance(self.operand, Constant):
            value, child = self.operand.value, self.at.child
            if isinstance(value, list):
                self._parts = [Term(Constant(item), child(index)) for index, item in enumerate(value)]
            elif isinstance(value, dict):
                self._parts = {name: Term(Constant(field), child(name)) for name, field in value.items()}
        return self._parts


def faulty(at: Place) -> Term:
    """Stands for a value whose fault has been reported. It fits anywhere, and is never run."""
    return Term(Read(""), at, forms.UNKNOWN)


def list_operand(items: list[Operand]) -> Operand:
    values = [item.value for item in items if type(item) is Constant]
    return Constant(values) if len(values) == len(items) else ListOf(tuple(items))


def object_operand(fields: dict[str, Operand]) -> Operand:
    values = {name: field.value for name, field in fields.items() if type(field) is Constant}
    return Constant(values) if len(values) == len(fields) else ObjectOf(fields)


def list_term(items: list[Term], at: Place) -> Term:
    return Term(list_operand([item.operand for item in items]), at, None, items)


def object_term(fields: dict[str, Term], at: Place) -> Term:
    return Term(object_operand({name: field.operand for name, field in fields.items()}), at, None, fields)
