"""The type of an expression, and the fields that it reads but that cannot exist.

`undefined` is typed as null. In JavaScript it is fine to ask for a missing field in order to test it, as
`a.b ?? 1`, `!a.b` and `a.b === undefined` do. That is only a warning, and later reads of the field pass.
"""

from typing import assert_never

from pacc.checker.checked import Scope
from pacc.checker.types import forms, item_type, member
from pacc.checker.types.forms import (
    BOOLEAN,
    INTEGER,
    LIST,
    NULL,
    NUMBER,
    OBJECT,
    STRING,
    UNKNOWN,
    Type,
    either,
)
from pacc.checker.types.reader import read_type
from pacc.checker.values import messages
from pacc.diagnostics import Report
from pacc.expressions import subset, tree
from pacc.expressions.printer import print_expression
from pacc.expressions.tree import Node
from pacc_runtime.schemas import describe_type
from pacc_runtime.text.places import Place
from pacc_runtime.values import shorten

_EQUALITIES = frozenset({"==", "!=", "===", "!=="})
_COMPARISONS = _EQUALITIES | {"<", "<=", ">", ">=", "in"}
_NUMERIC = frozenset({"integer", "number"})
# Functions that accept a missing field like any other value.
_TESTS = frozenset(
    {"Boolean", "Array.isArray", "Number.isFinite", "Number.isInteger", "Number.isSafeInteger"}
)

_STRINGS = forms.array(rest=STRING)
_KEEP_ITEMS = frozenset({"filter", "reverse", "sort", "toReversed", "toSorted"})
_PICK_ITEM = frozenset({"find", "findLast", "pop", "shift"})
_METHODS_OF_KIND = {
    "string": subset.STRING_METHODS,
    "array": subset.ARRAY_METHODS,
    "integer": subset.NUMBER_METHODS,
    "number": subset.NUMBER_METHODS,
}


class Inference:
    """For one expression that is within the subset. `at` is the place of its text."""

    def __init__(self, scope: Scope, report: Report, at: Place) -> None:
        self._scope = scope
        self._report = report
        self._at = at
        self._parameters: dict[str, Type] = {}
        self._tested_keys: set[str | int] = set()
        # Once the expression asks what kind a value is, any later part may be meant for another kind.
        self._tests_kinds = False
        self._has_fault = False

    def result(self, node: Node) -> Type:
        type_ = self._type(node)
        return UNKNOWN if self._has_fault else type_

    def _type(self, node: Node, tested: bool = False) -> Type:
        match node:
            case tree.Scalar(value):
                return forms.type_of(value)
            case tree.Name(id) if id in self._parameters:
                return self._parameters[id]
            case tree.Name(id) | tree.Declared(id):
                return self._declared(id)
            case tree.Member() | tree.Index():
                return self._member(node, tested)
            case tree.Invocation():
                return self._call(node)
            case tree.Unary(operator, operand):
                self._type(operand, tested=operator in ("!", "typeof"))
                self._tests_kinds |= operator == "typeof"
                return {"!": BOOLEAN, "typeof": STRING}.get(operator, NUMBER)
            case tree.Binary():
                return self._binary(node, tested)
            case tree.Conditional(test, then, otherwise):
                self._type(test, tested=True)
                return either([self._type(then, tested), self._type(otherwise, tested)])
            case tree.ArrayLiteral():
                return self._list(node)
            case tree.ObjectLiteral():
                return self._object(node)
            case tree.Spread(operand):
                self._type(operand)
                return UNKNOWN
            case tree.Regex() | tree.Arrow() | tree.Default() | tree.Hole() | tree.TemplateLiteral():
                return UNKNOWN
            case tree.New() | tree.Assignment() | tree.Update() | tree.Comma():
                return UNKNOWN
            case _:
                assert_never(node)

    def _declared(self, name: str) -> Type:
        binding = self._scope.lookup(name)
        return UNKNOWN if binding is None else read_type(binding.type)

    def _built_in(self, node: Node) -> str | None:
        """The name of a node that the plan does not declare, such as `Math` or `steps`."""
        is_free = (
            isinstance(node, tree.Name) and node.id not in self._parameters and node.id not in self._scope
        )
        return node.id if isinstance(node, tree.Name) and is_free else None

    def _member(self, node: tree.Member | tree.Index, tested: bool) -> Type:
        key = _key(node)
        if isinstance(key, str) and self._built_in(node.target) == "steps":
            return self._declared(key)
        target = self._type(node.target, tested=node.optional)
        if key is None:
            assert isinstance(node, tree.Index)
            is_position = forms.kinds(self._type(node.index)) <= _NUMERIC
            return item_type(target) if is_position and forms.kinds(target) == {"array"} else UNKNOWN
        if node.optional and target == NULL:
            return NULL
        offset = node.key_offset if isinstance(node, tree.Member) else node.index.offset
        found = self._field(node.target, target, key, offset, tested)
        return either([found, NULL]) if node.optional and "null" in forms.kinds(target) else found

    def _field(self, owner: Node, target: Type, key: str | int, offset: int, tested: bool) -> Type:
        found = member(target, key)
        if found is not None:
            return found
        if key in self._tested_keys:
            return UNKNOWN
        message = messages.unknown_field(print_expression(owner), target, key)
        # The fields of `previous` are the plan's own steps, so there is nothing to find out by testing one.
        if (tested or self._tests_kinds) and owner != tree.Name("previous"):
            self._tested_keys.add(key)
            self._report.warning("unknown-field", message, self._at.inside(offset))
        else:
            self._error("unknown-field", message, offset)
        return UNKNOWN

    def _error(self, code: str, message: str, offset: int) -> None:
        self._has_fault = True
        self._report.error(code, message, self._at.inside(offset))

    def _binary(self, node: tree.Binary, tested: bool) -> Type:
        operator = node.operator
        if operator in ("&&", "||", "??"):
            left = self._type(node.left, tested=True)
            right = self._type(node.right, tested or operator != "&&")
            passed_over = ("array", "object") if operator == "&&" else ("null",)
            kept = [branch for branch in forms.branches(left) if branch["type"] not in passed_over]
            return either([*kept, right]) if left else UNKNOWN
        is_test = operator in _EQUALITIES and (_is_nothing(node.left) or _is_nothing(node.right))
        left, right = self._type(node.left, is_test), self._type(node.right, is_test)
        if operator == "in":
            self._note_tested(node.left)
        if operator in _COMPARISONS:
            return BOOLEAN
        kinds = forms.kinds(left), forms.kinds(right)
        if operator == "+" and not kinds[0] | kinds[1] <= _NUMERIC | {"boolean", "null"}:
            return STRING if {"string"} in kinds else either([STRING, NUMBER])
        return INTEGER if kinds[0] | kinds[1] == {"integer"} and operator not in ("/", "**") else NUMBER

    def _note_tested(self, key: Node) -> None:
        if isinstance(key, tree.Scalar) and isinstance(key.value, str):
            self._tested_keys.add(key.value)

    def _list(self, node: tree.ArrayLiteral) -> Type:
        items = [self._type(item) for item in node.items]
        return LIST if any(isinstance(item, tree.Spread) for item in node.items) else forms.exact_list(items)

    def _object(self, node: tree.ObjectLiteral) -> Type:
        fields: dict[str, Type] = {}
        is_exact = True
        for entry in node.entries:
            if isinstance(entry, tree.Spread):
                spread = self._type(entry.operand, tested=True)
                declared = spread.get("properties", {})
                is_known = spread.get("type") == "object" and forms.other_fields(spread) is None
                is_exact &= is_known and set(declared) == set(spread.get("required", ()))
                fields |= declared
            elif isinstance(entry.key, str):
                fields[entry.key] = self._type(entry.value)
            else:
                self._type(entry.key)
                self._type(entry.value)
                is_exact = False
        return forms.exact_object(fields) if is_exact else OBJECT

    def _call(self, node: tree.Invocation) -> Type:
        callee = node.callee
        if not isinstance(callee, tree.Member | tree.Index):
            return self._function(self._built_in(callee) or "", node)
        method = str(_key(callee))
        if (namespace := self._built_in(callee.target)) in subset.NAMESPACES:
            return self._function(f"{namespace}.{method}", node)
        target = self._type(callee.target, tested=callee.optional)
        if not (has_method(target, method) or self._tests_kinds or (callee.optional and target == NULL)):
            owner = shorten(print_expression(callee.target))
            offset = callee.key_offset if isinstance(callee, tree.Member) else callee.offset
            self._error(
                "type-mismatch",
                f"`{owner}` has no method `{method}`: it is `{describe_type(target)}`.",
                offset,
            )
        result = _method_result(target, method, self._arguments(node, method, item_type(target)))
        return either([result, NULL]) if callee.optional and "null" in forms.kinds(target) else result

    def _function(self, name: str, node: tree.Invocation) -> Type:
        self._arguments(node, name, UNKNOWN)
        self._tests_kinds |= name == "Array.isArray"
        return _FUNCTION_RESULTS.get(name, UNKNOWN)

    def _arguments(self, node: tree.Invocation, name: str, item: Type) -> Type:
        """Checks a call's arguments, and gives the result type of the arrow function among them."""
        result = UNKNOWN
        for argument in node.arguments:
            if isinstance(argument, tree.Arrow):
                result = self._arrow(argument, _callback_parameters(name, item))
            else:
                self._type(argument, tested=name in _TESTS)
            if name in ("hasOwnProperty", "Object.hasOwn"):
                self._note_tested(argument)
        return result

    def _arrow(self, node: tree.Arrow, types: list[Type]) -> Type:
        outer = self._parameters
        self._parameters = dict(outer)
        for index, parameter in enumerate(node.parameters):
            self._bind(parameter, types[index] if index < len(types) else UNKNOWN)
        result = UNKNOWN if isinstance(node.body, tree.Block) else self._type(node.body)
        self._parameters = outer
        return result

    def _bind(self, pattern: Node, type_: Type) -> None:
        match pattern:
            case tree.Name(id):
                self._parameters[id] = type_
            case tree.Spread(operand):
                self._bind(operand, UNKNOWN)
            case tree.ArrayLiteral(items):
                for index, item in enumerate(items):
                    self._bind(item, member(type_, index) or UNKNOWN)
            case tree.ObjectLiteral(entries):
                for entry in entries:
                    if isinstance(entry, tree.Spread):
                        self._bind(entry, UNKNOWN)
                    else:
                        found = self._field(
                            tree.Name("item"), type_, str(entry.key), entry.offset, tested=True
                        )
                        self._bind(entry.value, found)


def _key(node: tree.Member | tree.Index) -> str | int | None:
    """None for a key that is computed."""
    if isinstance(node, tree.Member):
        return node.key
    match node.index:
        case tree.Scalar(str() | int() as key) if not isinstance(key, bool):
            return key
        case tree.Unary("-", tree.Scalar(int(index))):
            return -index
    return None


def _is_nothing(node: Node) -> bool:
    return node in (tree.Name("undefined"), tree.Scalar(None))


def _callback_parameters(method: str, item: Type) -> list[Type]:
    if method in ("reduce", "reduceRight"):
        return [UNKNOWN, item, INTEGER]
    if method in ("sort", "toSorted"):
        return [item, item]
    return [item, INTEGER] if subset.CALLBACK_POSITIONS.get(method) == 0 else []


def _giving(type_: Type, names: str) -> dict[str, Type]:
    return dict.fromkeys(names.split(), type_)


_FUNCTION_RESULTS = (
    {name: NUMBER for name in subset.FUNCTIONS if name.startswith("Math.")}
    | _giving(NUMBER, "Number parseFloat Number.parseFloat")
    | _giving(INTEGER, "parseInt Number.parseInt Math.ceil Math.floor Math.round Math.sign Math.trunc")
    | _giving(STRING, "String String.fromCharCode String.fromCodePoint JSON.stringify")
    | _giving(STRING, "decodeURI decodeURIComponent encodeURI encodeURIComponent")
    | _giving(BOOLEAN, "Boolean isFinite isNaN Array.isArray Object.hasOwn Object.is")
    | _giving(BOOLEAN, "Number.isFinite Number.isInteger Number.isNaN Number.isSafeInteger")
    | _giving(LIST, "Array Array.from Array.of Object.entries Object.values")
    | _giving(OBJECT, "Object.assign Object.fromEntries Object.groupBy")
    | _giving(_STRINGS, "Object.keys")
)

_METHOD_RESULTS = (
    _giving(BOOLEAN, "endsWith every hasOwnProperty includes some startsWith test")
    | _giving(
        INTEGER, "charCodeAt codePointAt findIndex findLastIndex indexOf lastIndexOf localeCompare search"
    )
    | _giving(
        STRING, "charAt join normalize padEnd padStart repeat replace replaceAll substr substring toString"
    )
    | _giving(STRING, "toLocaleLowerCase toLocaleUpperCase toLowerCase toUpperCase trim trimEnd trimStart")
    | _giving(STRING, "toExponential toFixed toPrecision")
    | _giving(LIST, "entries fill flat flatMap keys matchAll toSpliced values with")
    | _giving(_STRINGS, "split")
)


def has_method(target: Type, method: str) -> bool:
    """Whether some value of the type has it."""
    if not target or method in subset.OBJECT_METHODS:
        return True
    return any(method in _METHODS_OF_KIND.get(kind, ()) for kind in forms.kinds(target))


def _method_result(target: Type, method: str, callback_result: Type) -> Type:
    item = item_type(target)
    if method == "map":
        return forms.array(rest=callback_result)
    if method in _KEEP_ITEMS:
        return forms.array(rest=item)
    if method in _PICK_ITEM:
        return either([item, NULL])
    if method in ("at", "concat", "slice"):
        of_list = {"at": item, "concat": LIST, "slice": forms.array(rest=item)}[method]
        kinds = forms.kinds(target)
        return either(result for kind, result in (("string", STRING), ("array", of_list)) if kind in kinds)
    return _METHOD_RESULTS.get(method, UNKNOWN)
