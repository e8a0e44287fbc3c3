"""Resolves the names in a value, and gives it its canonical operand.

Every spelling of a value gives the same operand: lists and objects of constants are one constant, and an
expression that is only a path, a scalar, a list or an object is bound as that form.

`mentions` finds the names alone, since steps are put in order before anything is typed.
"""

import re
from collections.abc import Container, Iterator

import attrs

from pacc.checker.checked import Scope
from pacc.checker.types import forms, member
from pacc.checker.types.forms import STRING, UNKNOWN, Type
from pacc.checker.types.reader import read_type
from pacc.checker.values import messages
from pacc.diagnostics import Report
from pacc.expressions import tree
from pacc.expressions.literals import CONSTANTS, is_identifier
from pacc.expressions.references import Path, as_path, resolve_reference, spell_path
from pacc.expressions.tree import ExpressionError, Node
from pacc.model import Expr, Literal, Ref, Template, Value
from pacc_runtime.ir.operands import Constant, ListOf, ObjectOf, Operand, Read, Script, Text
from pacc_runtime.text.places import Place
from pacc_runtime.values import shorten

_INDEX = re.compile(r"0|[1-9][0-9]{0,8}")
_ATTEMPTED_REFERENCE = re.compile(
    r"(?:\$\{\{?|\{\{|\A\$|\A\{(?=[^\s{}]+\}\Z))\s{0,9}(?:steps\.|inputs?\.)?([\w-]+)"
)
_PLACEHOLDER = re.compile(r"\$\{ ?((\w{1,100}+)[^{}]{0,100}?) ?\}")

_HOLDERS = frozenset({dict, list, Ref, Expr, Template})


@attrs.define(eq=False)
class Term:
    """A value whose names are resolved: its operand, with the places and types of its parts."""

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


def _list_term(items: list[Term], at: Place) -> Term:
    return Term(list_operand([item.operand for item in items]), at, None, items)


def _object_term(fields: dict[str, Term], at: Place) -> Term:
    return Term(object_operand({name: field.operand for name, field in fields.items()}), at, None, fields)


class Binder:
    def __init__(self, scope: Scope, report: Report) -> None:
        self._scope = scope
        self._report = report

    def value(self, value: Value, at: Place) -> Term:
        kind = type(value)
        if kind is dict:
            return _object_term(
                {name: self.value(field, at.child(name)) for name, field in value.items()}, at
            )
        if kind is list:
            return _list_term([self.value(item, at.child(index)) for index, item in enumerate(value)], at)
        if kind is Ref:
            return self._reference(value)
        if kind is Expr:
            node = self._parse(value)
            return faulty(value.at) if node is None else self._node(node, value.at)
        if kind is Template:
            return self._template(value)
        if kind is Literal:
            return Term(Constant(value.value), value.at)
        if kind is str and may_look_like_reference(value):
            self._warn_of_reference(value, at)
        return Term(Constant(value), at)

    def truthiness(self, value: Value, at: Place, what: str) -> Operand:
        """A path becomes a script too, in which a missing field is falsy and no failure."""
        if isinstance(value, Expr) and (node := self._parse(value)) is not None:
            return (
                Constant(node.value)
                if isinstance(node, tree.Scalar)
                else self._script(node, value.at, is_kept=False).operand
            )
        operand = self.value(value, at).operand
        if isinstance(operand, Read) and operand.name:
            return self._script(_path_node(operand.name, operand.path), value.at).operand
        if not isinstance(operand, Constant | Read):
            message = (
                f"{what} must be an expression, such as `$.passed`, not a template, a list or an object."
            )
            self._report.error("type-mismatch", message, at)
        return operand if isinstance(operand, Constant) else Constant(False)

    def _reference(self, reference: Ref) -> Term:
        try:
            name, path = resolve_reference(reference.step_id, self._scope)
        except ExpressionError as error:
            self._refuse(error, reference.at)
            return faulty(reference.at)
        return self._read(name, path, reference.at.inside(0))

    def _read(self, name: str, path: Path, at: Place) -> Term:
        binding = self._scope.lookup(name)
        if binding is None:
            is_bare_word = not path and not at.quoted
            message = messages.unknown_name(name, path, self._scope, is_bare_word=is_bare_word)
            self._report.error("unknown-name", message, at)
            return faulty(at)
        # `rows.0` and `rows["0"]` are `rows[0]`, which also reads an object's field "0".
        path = tuple(int(key) if isinstance(key, str) and _INDEX.fullmatch(key) else key for key in path)
        return Term(
            Read(binding.source, path, name), at, self._follow(name, read_type(binding.type), path, at)
        )

    def _follow(self, name: str, type_: Type, path: Path, at: Place) -> Type:
        for taken, key in enumerate(path):
            found = member(type_, key)
            if found is None:
                message = messages.unknown_field(name + spell_path(path[:taken]), type_, key)
                self._report.error("unknown-field", message, at)
                return UNKNOWN
            type_ = found
        return type_

    def _parse(self, expression: Expr) -> Node | None:
        from pacc.expressions.parser import parse_expression

        try:
            node = parse_expression(expression.text)
            if self._report.is_first_language:
                from pacc.expressions.first_language import refuse_later_forms

                refuse_later_forms(node, self._scope)
            return node
        except ExpressionError as error:
            self._refuse(error, expression.at)
            return None

    def _node(self, node: Node, text_at: Place) -> Term:
        at = text_at.inside(node.offset)
        match node:
            case tree.Scalar(value):
                return self.value(value, at)
            case tree.Unary("-", tree.Scalar(int() | float() as number)) if not isinstance(number, bool):
                return Term(Constant(-number), at)
            case tree.ArrayLiteral(items) if not any(isinstance(item, tree.Spread) for item in items):
                return _list_term([self._node(item, text_at) for item in items], at)
            case tree.ObjectLiteral() if (fields := _plain_fields(node)) is not None:
                return _object_term({name: self._node(field, text_at) for name, field in fields.items()}, at)
        if (found := as_path(node, self._scope)) is not None:
            return self._read(*found, at)
        if _is_optional_chain(node):
            message = (
                "`?.` can make this `undefined`, which fails the step. Add a default, such as `?? null`."
            )
            self._report.warning("may-be-undefined", message, at)
        return self._script(node, text_at)

    def _script(self, node: Node, text_at: Place, *, is_kept: bool = True) -> Term:
        """Without `is_kept`, only the truthiness of the result is used, so it need not be JSON."""
        from pacc.checker.values.inference import infer
        from pacc.expressions.codegen import compile_expression
        from pacc.expressions.printer import print_expression

        at = text_at.inside(node.offset)
        compiled = compile_expression(node, self._scope)
        for fault in compiled.faults:
            self._refuse(fault, text_at)
        variables = {
            name: self._variable(name, (), text_at.inside(offset)) for name, offset in compiled.variables
        }
        reads = {name: read for name, read in variables.items() if read is not None}
        type_ = UNKNOWN if compiled.faults else infer(node, self._scope, self._report, text_at, is_kept)
        script = Script(print_expression(node), compiled.code, reads)
        return Term(script, at, type_ if len(reads) == len(variables) else UNKNOWN)

    def _template(self, template: Template) -> Term:
        from pacc_runtime.sandbox.templates import inspect_template

        found, errors = inspect_template(template.text, self._scope), len(self._report.errors)
        for fault in found.faults:
            self._report.error("bad-expression", fault.message, template.at.inside(fault.offset))
        variables: dict[str, Read | None] = {}
        for use in found.uses:
            at = template.at.inside(use.offset)
            if use.name not in variables:
                variables[use.name] = self._variable(use.name, use.path, at)
            if binding := self._scope.lookup(use.name):
                self._follow(use.name, read_type(binding.type), use.path, at)
        if not self._report.is_first_language and len(self._report.errors) == errors:
            self._warn_of_placeholder(template)
            if found.statements:
                from pacc.checker.values.template_inference import TemplateInference

                TemplateInference(self._scope, self._report, template.at).check(found.statements)
        reads = {name: read for name, read in variables.items() if read is not None}
        return Term(Text(template.text, reads), template.at, UNKNOWN if found.faults else STRING)

    def _warn_of_placeholder(self, template: Template) -> None:
        for match in _PLACEHOLDER.finditer(template.text):
            if match[2] in self._scope:
                message = (
                    f"A template prints `{match[0]}` as it is. For the value, write `{{{{ {match[1]} }}}}`."
                )
                self._report.warning("looks-like-reference", message, template.at.inside(match.start()))
                return

    def _variable(self, name: str, path: Path, at: Place) -> Read | None:
        binding = self._scope.lookup(name)
        if binding is None:
            self._report.error(
                "unknown-name", messages.unknown_name(name, path, self._scope, is_bare_word=not path), at
            )
            return None
        return Read(binding.source, (), name)

    def _refuse(self, error: ExpressionError, text_at: Place) -> None:
        self._report.error(error.code, str(error), text_at.inside(error.offset))

    def _warn_of_reference(self, text: str, at: Place) -> None:
        if "${" in text and (message := messages.conductors_reference(text, self._scope)):
            self._report.warning("looks-like-reference", message, at)
            return
        for match in _ATTEMPTED_REFERENCE.finditer(text):
            if match[1] in self._scope:
                name = shorten(match[1])
                message = (
                    f"This string looks as if it refers to `{name}`, but a plain string is passed as it is. "
                    f'For the value, write `{{"$ref": "{name}"}}`; for text around it, use a template: '
                    f'`{{"$template": "{{{{ {name} }}}}"}}`, or `t"{{{{ {name} }}}}"` in a `.plan`.'
                )
                self._report.warning("looks-like-reference", message, at)
                return


def may_look_like_reference(text: str) -> bool:
    return "{" in text or text.startswith("$")


def _is_optional_chain(node: Node) -> bool:
    while isinstance(node, tree.Member | tree.Index | tree.Invocation):
        if not isinstance(node, tree.Invocation) and node.optional:
            return True
        node = node.callee if isinstance(node, tree.Invocation) else node.target
    return False


def _plain_fields(node: tree.ObjectLiteral) -> dict[str, Node] | None:
    """None if a field is spread, computed or repeated."""
    entries = (entry for entry in node.entries if isinstance(entry, tree.Property))
    fields = {entry.key: entry.value for entry in entries if isinstance(entry.key, str)}
    return fields if len(fields) == len(node.entries) else None


def _path_node(name: str, path: Path) -> Node:
    node: Node = tree.Name(name) if is_identifier(name) and name not in CONSTANTS else tree.Declared(name)
    for key in path:
        is_plain = isinstance(key, str) and is_identifier(key)
        node = tree.Member(node, str(key)) if is_plain else tree.Index(node, tree.Scalar(key))
    return node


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
        from pacc.expressions.codegen import compile_expression
        from pacc.expressions.parser import parse_expression

        return list(compile_expression(parse_expression(value.text), visible).variables)
    from pacc_runtime.sandbox.templates import inspect_template

    return [(use.name, use.offset) for use in inspect_template(value.text, visible).uses]
