"""Checks a value against the schema that it has to fit, and a call's arguments against its tool.

A constant is validated in full, a computed value by its type, and a written list or object part by part, so
that each fault is reported at its own place.

Two slips in arguments have one clear meaning, and are corrected. A number or a boolean in quotes is converted
where no string is taken, and a null is dropped where it is neither taken nor required.
"""

import math
import re
from collections.abc import Collection, Iterable

from pacc.checker.types import forms
from pacc.checker.types.forms import BOOLEAN, LIST, OBJECT, STRING, UNKNOWN, exact_list
from pacc.checker.types.overlap import may_fit, mismatch
from pacc.checker.types.reader import read_type
from pacc.checker.values.binder import Term, list_operand, may_look_like_reference, object_operand
from pacc.diagnostics import Report
from pacc.model import Value
from pacc_runtime.ir.operands import NULL, Constant, Operand, Text
from pacc_runtime.limits import MAX_INTEGER_DIGITS
from pacc_runtime.schemas import Parameters, describe_type, parameters
from pacc_runtime.schemas.structure import (
    Path,
    as_schema,
    cached_by_identity,
    resolve,
    self_contained,
    spell_path,
)
from pacc_runtime.schemas.validate import find_faults
from pacc_runtime.suggest import nearest, suggestion
from pacc_runtime.text.places import Place
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json, Schema, preview, shorten

_OWN_SHAPE = frozenset({"properties", "items", "prefixItems"})
# Unions and references around one value. A vetted schema has fewer.
_MAX_UNWRAPPED = 32


class Fitter:
    def __init__(self, report: Report, what: str) -> None:
        self.report = report
        self.faults = 0
        self._what = what

    def subject(self, path: Path) -> str:
        """How a sentence about the part at `path` starts."""
        return f"{self._what}, at `{spell_path(path)}`," if path else self._what

    def error(self, code: str, message: str, at: Place) -> None:
        self.faults += 1
        self.report.error(code, message, at)

    def fit(self, term: Term, schema: Schema, path: Path) -> Operand:
        if not schema:
            return term.operand
        parts = term.parts
        shape = None if parts is None else _shape(term, schema)
        if parts is None or shape is None:
            return self.fit_whole(term, schema, path)
        faults = self.faults
        if isinstance(parts, dict):
            operand = self.fit_fields(term, parts, _fields(shape), path)
        else:
            prefix, rest = _items(shape)
            schemas = (prefix[index] if index < len(prefix) else rest for index in range(len(parts)))
            operand = list_operand([self.fit(parts[i], each, (*path, i)) for i, each in enumerate(schemas)])
        if self.faults == faults:
            self.fit_remainder(term, operand, schema, path)
        return operand

    def fit_whole(self, term: Term, schema: Schema, path: Path) -> Operand:
        if isinstance(term.operand, Constant):
            self.validate(term.operand.value, term.at, schema, path)
        elif not may_fit(term.type, schema):
            message = f"{mismatch(term.type, schema, self.subject(path))}{_advice(term, schema)}"
            self.error("type-mismatch", message, term.at)
        return term.operand

    def fit_remainder(self, term: Term, operand: Operand, schema: Schema, path: Path) -> None:
        """Checks the rules about a list or an object as a whole, once its parts fit."""
        if isinstance(operand, Constant):
            self.validate(operand.value, term.at, schema, path)
        elif isinstance(term.parts, list):
            self.fit_whole(Term(operand, term.at, exact_list([UNKNOWN] * len(term.parts))), schema, path)

    def validate(self, value: Json, at: Place, schema: Schema, path: Path) -> None:
        for fault in find_faults(schema, value):
            place = at
            for key in fault.path:
                place = place.child(key)
            self.error("type-mismatch", f"{self.subject((*path, *fault.path))} {fault.complaint}", place)

    def fit_fields(self, term: Term, fields: dict[str, Term], expected: Parameters, path: Path) -> Operand:
        missing = [name for name in expected.required if name not in fields]
        operands = {}
        for name, field in fields.items():
            schema = expected.types.get(name, expected.extra)
            if schema is None:
                meant = nearest(name, (other for other in expected.types if other not in fields))
                missing = [other for other in missing if other != meant]
                self.unknown(name, meant, expected.types, term.at.key(name), path)
            elif name in expected.required or not self.counts_as_absent(field, schema):
                operands[name] = self.fit(field, schema, (*path, name))
        for name in missing:
            self.missing(name, expected.types[name], term.at, path)
        return object_operand(operands)

    def counts_as_absent(self, field: Term, schema: Schema) -> bool:
        return False

    def unknown(self, name: str, meant: str | None, declared: Iterable[str], at: Place, path: Path) -> None:
        hint = f" Did you mean `{meant}`?" if meant else suggestion(name, declared, "fields")
        self.error(
            "type-mismatch", f"{self.subject(path)} has the unknown field `{shorten(name)}`.{hint}", at
        )

    def missing(self, name: str, schema: Schema, at: Place, path: Path) -> None:
        self.error("type-mismatch", f"{self.subject(path)} lacks the required field `{shorten(name)}`.", at)


def _advice(term: Term, schema: Schema) -> str:
    if isinstance(term.operand, Text):
        return " A template always gives a string."
    wanted = read_type(schema)
    if wanted == BOOLEAN:
        return " Write a comparison, such as `x.length > 0` or `x !== null`."
    if wanted == STRING:
        return " A template turns any value into text."
    return ""


def _shape(term: Term, schema: Schema) -> Schema | None:
    """The one alternative that a written list or object can be meant for. None if that is not clear."""
    kind = LIST if isinstance(term.parts, list) else OBJECT
    for _ in range(_MAX_UNWRAPPED):
        alternatives = _alternatives(schema)
        if not alternatives:
            return schema if may_fit(kind, schema) else None
        possible = [each for each in alternatives if may_fit(kind, each)]
        if len(possible) > 1:
            possible = [each for each in possible if may_fit(term.type, each)]
        if len(possible) != 1:
            return None
        schema = possible[0]
    return None


@cached_by_identity
def _alternatives(schema: Schema) -> list[Schema]:
    """What a union or a reference stands for. Empty for a schema with a shape of its own."""
    if not _OWN_SHAPE.isdisjoint(schema) or "additionalProperties" in schema:
        return []
    parts = schema.get("anyOf") or schema.get("oneOf") or []
    if not parts and "$ref" in schema:
        parts = [resolve(schema["$ref"], schema)]
    elif not parts and len(schema.get("allOf", ())) == 1:
        parts = schema["allOf"]
    return [self_contained(as_schema(part), schema) for part in parts]


@cached_by_identity
def _items(schema: Schema) -> tuple[list[Schema], Schema]:
    """The schemas of a list's first items, and of the rest."""
    parts = [*schema.get("prefixItems", ()), schema.get("items")]
    *prefix, rest = (self_contained(as_schema(part), schema) for part in parts)
    return prefix, rest


@cached_by_identity
def _fields(schema: Schema) -> Parameters:
    found = parameters(schema)
    # Catalogues write `properties: {}` for an object of any fields.
    if not found.types and found.extra is None and "additionalProperties" not in schema:
        return Parameters({}, (), {})
    return found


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
