"""Checks an expression against the subset, and writes the code that the sandbox runs.

The code is one JavaScript function of the plan names that the expression uses. It is stored, so it depends on
the tree and on what is declared alone. It calls nothing but the prelude's `$` helpers and `$` methods, and a
function is never a value in it, so it cannot recurse. Each callback carries the steps that one call of it
takes.
"""

import json
import re
from collections.abc import Container, Iterator
from typing import Literal, NamedTuple, assert_never

import attrs

from pacc.expressions import subset
from pacc.expressions.tree import (
    ArrayLiteral,
    Arrow,
    Binary,
    Conditional,
    Declared,
    ExpressionError,
    Index,
    Invocation,
    Member,
    Name,
    Node,
    ObjectLiteral,
    Property,
    Regex,
    Scalar,
    Spread,
    Unary,
)
from pacc_runtime.sandbox.scripts import MAX_SAFE_INTEGER, regex_fault

_MAX_NODES = 50_000
_MAX_REGEXES = 50

_ARITHMETIC = {"+": "$add", "-": "$sub", "*": "$mul", "/": "$div", "%": "$mod", "**": "$pow", "in": "$in"}
_EQUALITY = {"===": "$same", "!==": "!$same", "==": "$alike", "!=": "!$alike"}
_PLAIN_KEY = re.compile(r"[A-Za-z_]\w{0,50}", re.ASCII)


@attrs.frozen
class CompiledExpression:
    code: str
    # Each plan name with the offset of its first use, in the order that the code takes their values.
    variables: tuple[tuple[str, int], ...]
    # If there are any, the code is not to be run.
    faults: tuple[ExpressionError, ...]


def compile_expression(node: Node, declared: Container[str]) -> CompiledExpression:
    writer = _Writer(declared)
    body = writer.value(node)
    if writer.nodes > _MAX_NODES or writer.regexes > _MAX_REGEXES:
        message = (
            f"An expression can have {_MAX_NODES:,} parts and {_MAX_REGEXES} regular expressions at most."
        )
        writer.faults.append(ExpressionError(message, node.offset, "limit"))
    return CompiledExpression(
        f"({','.join(code for code, _ in writer.variables.values())})=>{body}",
        tuple((name, offset) for name, (_, offset) in writer.variables.items()),
        tuple(sorted(writer.faults, key=lambda fault: fault.offset)),
    )


class _Writer:
    """Every method returns code that can stand as an operand, and adds what running it costs to `steps`."""

    def __init__(self, declared: Container[str]) -> None:
        self.declared = declared
        self.variables: dict[str, tuple[str, int]] = {}
        self.faults: list[ExpressionError] = []
        # An arrow's parameter, with the code that reads it and that code's steps.
        self.parameters: dict[str, tuple[str, float]] = {}
        self.slots = 0
        self.steps = 0.0
        self.nodes = 0
        self.regexes = 0

    def refuse(self, message: str, offset: int) -> str:
        self.faults.append(ExpressionError(message, offset))
        return "null"

    def helper(self, name: str, *arguments: str, steps: float = 1.5) -> str:
        self.steps += steps
        return f"{name}({','.join(arguments)})"

    def value(self, node: Node) -> str:
        self.nodes += 1
        self.steps += 0.2
        match node:
            case Scalar(value):
                return self.scalar(value)
            case Regex():
                return self.regex(node)
            case Name() | Declared() | Member() | Index() | Invocation():
                return self.chain(node)
            case Unary():
                return self.unary(node)
            case Binary():
                return self.binary(node)
            case Conditional(test, then, otherwise):
                return f"({self.value(test)}?{self.value(then)}:{self.value(otherwise)})"
            case ArrayLiteral(items):
                self.steps += 2 + len(items) / 2
                return f"[{','.join(self.item(item) for item in items)}]"
            case ObjectLiteral(entries):
                self.steps += 3 + len(entries)
                return f"({{{','.join(self.entry(entry) for entry in entries)}}})"
            case Arrow():
                self.arrow(node)
                return self.refuse(subset.STRAY_FUNCTION, node.offset)
            case Spread(operand):
                self.value(operand)
                return self.refuse("`...` can stand only in a list, an object or a call.", node.offset)
            case _:
                assert_never(node)

    def scalar(self, value: bool | int | float | str | None) -> str:
        if isinstance(value, bool | str | None):
            return json.dumps(value)
        if isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER:
            return self.helper("$big", f'"{value}"')
        return f"({json.dumps(value)})"

    def regex(self, node: Regex) -> str:
        self.regexes += 1
        if self.regexes <= _MAX_REGEXES and (fault := regex_fault(node.pattern, node.flags)):
            return self.refuse(fault, node.offset)
        return self.helper("$regex", json.dumps(node.pattern), json.dumps(node.flags))

    def item(self, node: Node) -> str:
        if isinstance(node, Spread):
            return "..." + self.helper("$items", self.value(node.operand), steps=4)
        return self.value(node)

    def entry(self, entry: Property | Spread) -> str:
        if isinstance(entry, Spread):
            return "..." + self.helper("$fields", self.value(entry.operand), steps=4)
        if not isinstance(entry.key, str):
            return f"[{self.helper('$key', self.value(entry.key))}]:{self.value(entry.value)}"
        # Unless it is computed, this key would set the prototype.
        key = '["__proto__"]' if entry.key == "__proto__" else json.dumps(entry.key)
        return f"{key}:{self.value(entry.value)}"

    def unary(self, node: Unary) -> str:
        if node.operator == "-" and _is_small(node.operand, (int, float)):
            return f"(-{self.value(node.operand)})"
        operand = self.value(node.operand)
        match node.operator:
            case "!":
                return f"(!{operand})"
            case "typeof":
                return self.helper("$typeof", operand)
            case "+":
                return self.helper("$number", operand)
            case "-":
                return f"(-{self.helper('$number', operand)})"
            case "~":
                return f"(~{self.helper('$bits', operand, steps=3)})"
        return self.refuse(f"The operator `{node.operator}` is not allowed.", node.offset)

    def binary(self, node: Binary) -> str:
        operator, left, right = node.operator, self.value(node.left), self.value(node.right)
        if operator in ("&&", "||", "??"):
            return f"({left}{operator}{right})"
        if operator in _ARITHMETIC:
            return self.helper(_ARITHMETIC[operator], left, right)
        if operator in _EQUALITY:
            kinds = (type(None), bool, int, str) if len(operator) == 3 else (type(None),)
            if _is_small(node.left, kinds) or _is_small(node.right, kinds):
                return f"({left}{operator}{right})"
            return f"({self.helper(_EQUALITY[operator], left, right, steps=2)})"
        if operator in ("<", "<=", ">", ">="):
            return f"({self.helper('$order', left, right, steps=2)}{operator}0)"
        if operator in ("&", "|", "^", "<<", ">>", ">>>"):
            return f"({self.helper('$bits', left, steps=3)}{operator}{self.helper('$bits', right, steps=3)})"
        return self.refuse(f"The operator `{operator}` is not allowed.", node.offset)

    def chain(self, node: Node) -> str:
        guards: list[str] = []
        code = self.link(node, guards)
        return f"({''.join(guards)}{code})" if guards else code

    def link(self, node: Node, guards: list[str]) -> str:
        """A part of a chain of reads and calls. Each `?.` adds a guard, which can end the whole chain."""
        if (name := self.plan_name(node)) is not None:
            return self.variables.setdefault(name, (f"v{len(self.variables)}", node.offset))[0]
        if (name := self.built_in(node)) is not None:
            if name in subset.CONSTANTS:
                return f"({name})"
            return self.refuse(subset.built_in_refusal(name), node.offset)
        match node:
            case Name(id):
                code, steps = self.parameters[id]
                self.steps += steps
                return code
            case Member(key="constructor" | "__proto__" as key):
                self.target(node, guards)
                return self.refuse(subset.field_refusal(key), node.key_offset)
            case Member(key=key) | Index(index=Scalar(str(key))):
                return self.field(self.target(node, guards), key)
            case Index(index=Scalar(int(index))) if type(index) is int and 0 <= index < 2**31:
                return f"{self.target(node, guards)}[{index}]"
            case Index(index=computed):
                return self.helper("$get", self.target(node, guards), self.value(computed), steps=4)
            case Invocation():
                return self.call(node, guards)
        return self.value(node)

    def target(self, node: Member | Index, guards: list[str]) -> str:
        self.nodes += 1
        self.steps += 0.2
        code = self.link(node.target, guards)
        if not node.optional:
            return code
        self.steps += 0.5
        guards.append(f"($t={code})==null?void 0:")
        return "$t"

    def field(self, target: str, key: str) -> str:
        if _PLAIN_KEY.fullmatch(key) and key not in subset.INHERITED:
            return f"{target}.{key}"
        return self.helper("$get", target, json.dumps(key), steps=3)

    def is_free(self, node: Node) -> bool:
        return isinstance(node, Name) and node.id not in self.parameters and node.id not in self.declared

    def plan_name(self, node: Node) -> str | None:
        match node:
            case Declared(id):
                return id
            case Name(id) if id not in self.parameters and self.built_in(node) is None:
                return id
            case Member(Name("steps") as target, key) | Index(Name("steps") as target, Scalar(str(key))):
                return key if self.is_free(target) else None
        return None

    def is_plan_value(self, node: Node) -> bool:
        """Whether a node is a plan's name, or a path into one."""
        while self.plan_name(node) is None:
            if not isinstance(node, Member | Index):
                return False
            node = node.target
        return True

    def built_in(self, node: Node) -> str | None:
        """The dotted name of the JavaScript global that a node means, allowed or not."""
        match node:
            case Name(id) if id in subset.GLOBALS and self.is_free(node):
                return id
            case Member(Name(id) as target, key) | Index(Name(id) as target, Scalar(str(key))):
                if id in subset.NAMESPACES and self.is_free(target):
                    return f"{id}.{key}"
        return None

    def call(self, node: Invocation, guards: list[str]) -> str:
        callee = node.callee
        name = self.built_in(callee)
        if name is not None and name in subset.FUNCTIONS:
            if (
                name == "Object.assign"
                and node.arguments
                and not isinstance(node.arguments[0], ObjectLiteral)
            ):
                if not self.is_plan_value(node.arguments[0]):
                    return self.helper("$assignAll", self.arguments(node, name), steps=7)
                self.refuse(
                    "`Object.assign` would change its first argument. Write `{...a, ...b}`.", node.offset
                )
            if name == "JSON.parse" and len(node.arguments) > 1:
                self.refuse("`JSON.parse` takes only the text here.", node.offset)
            return self.helper("$call", f'"{name}"', f"[{self.arguments(node, name)}]", steps=14)
        match callee:
            case Member(key=method) | Index(index=Scalar(str(method))) if name is None:
                target = self.target(callee, guards)
                fault = subset.method_refusal(method, on_plan_value=self.is_plan_value(callee.target))
                if fault is None:
                    if not isinstance(callee.target, Invocation | ArrayLiteral):
                        method = subset.REMOVING.get(method, method)
                    return self.helper(f"{target}.${method}", self.arguments(node, method), steps=7)
                offset = callee.key_offset if isinstance(callee, Member) else callee.index.offset
                if self.built_in(callee.target) not in subset.REFUSED_GLOBALS:
                    self.refuse(fault, offset)
            case _ if name is not None:
                self.refuse(subset.built_in_refusal(name), callee.offset)
            case Name(id) | Declared(id):
                self.refuse(subset.function_refusal(id), callee.offset)
            case _:
                self.arrow(callee) if isinstance(callee, Arrow) else self.link(callee, guards)
                self.refuse("Only a built-in function or method can be called, by its name.", node.offset)
        for argument in node.arguments:
            self.callback(argument, sorts=False)
        return "null"

    def arguments(self, node: Invocation, name: str) -> str:
        position = subset.CALLBACK_POSITIONS.get(name)
        self.steps += len(node.arguments) / 4
        return ",".join(
            self.callback(argument, sorts=name in ("sort", "toSorted"))
            if index == position
            else self.item(argument)
            for index, argument in enumerate(node.arguments)
        )

    def callback(self, node: Node, sorts: bool) -> str:
        if isinstance(node, Arrow):
            return self.comparator(node) if sorts else self.arrow(node)
        if (name := self.built_in(node)) in subset.FUNCTIONS:
            call = f'$call("{name}",p)'
            return self.helper("$fn", "14", f"(...p)=>{f'$gap({call},0)' if sorts else call}", steps=5)
        return self.item(node)

    def arrow(self, node: Arrow, sorts: bool = False) -> str:
        outer = self.parameters, self.slots, self.steps
        slots = [f"p{self.slots + index}" for index in range(len(node.parameters))]
        bound: dict[str, tuple[str, float]] = {}
        for slot, parameter in zip(slots, node.parameters, strict=True):
            self.bind(parameter, slot, 0, bound)
        self.parameters, self.slots, self.steps = self.parameters | bound, self.slots + len(slots), 1.2
        body = self.comparison(node.body) if sorts else self.value(node.body)
        cost = round(self.steps + len(slots) / 5)
        self.parameters, self.slots, self.steps = outer
        return self.helper("$fn", str(cost), f"({','.join(slots)})=>{body}", steps=5)

    def comparator(self, node: Arrow) -> str:
        code = self.arrow(node, sorts=True)
        keys = [] if self.faults else _sort_keys(node)
        listed = ",".join(f'["{kind}",{direction},{self.arrow(key)}]' for kind, direction, key in keys)
        return self.helper("$keyed", code, f"[{listed}]", steps=5 + 4 * len(keys)) if keys else code

    def comparison(self, node: Node) -> str:
        """A comparator's body, as a plain number, since the engine would convert anything else unmetered."""
        match node:
            case Binary("-", left, right):
                return self.helper("$gap", self.value(left), self.value(right))
            case Binary("||", Binary("-") | Invocation(Member(key="localeCompare")) as left, right):
                return f"({self.comparison(left)}||{self.comparison(right)})"
            case Conditional(test, then, otherwise):
                return f"({self.value(test)}?{self.comparison(then)}:{self.comparison(otherwise)})"
            case Invocation(Member(key="localeCompare")):
                return self.value(node)
        if _is_small(node.operand if isinstance(node, Unary) and node.operator == "-" else node, (int,)):
            return self.value(node)
        return self.helper("$gap", self.value(node), "0")

    def bind(self, pattern: Node, code: str, steps: float, bound: dict[str, tuple[str, float]]) -> None:
        """Destructuring becomes a read at each use."""
        self.nodes += 1
        match pattern:
            case Name(id):
                if id in bound and id != "_":
                    self.refuse(f"The parameter `{id}` is named twice.", pattern.offset)
                bound[id] = code, steps
            case ArrayLiteral(items):
                for index, item in enumerate(items):
                    if isinstance(item, Spread) and index == len(items) - 1:
                        self.bind(item.operand, f"{code}.$slice({index})", steps + 4, bound)
                    else:
                        self.bind(item, f"{code}[{index}]", steps + 0.2, bound)
            case ObjectLiteral(entries):
                keys = [
                    entry.key
                    for entry in entries
                    if isinstance(entry, Property) and isinstance(entry.key, str)
                ]
                for entry in entries:
                    if isinstance(entry, Spread) and entry is entries[-1]:
                        rest = f"$without({code},{json.dumps(keys)})"
                        self.bind(entry.operand, rest, steps + 10 + len(keys), bound)
                    elif isinstance(entry, Property) and isinstance(entry.key, str):
                        read = self.field(code, entry.key)
                        self.bind(entry.value, read, steps + (3 if read.endswith(")") else 0.2), bound)
                    else:
                        self.refuse(subset.BAD_PARAMETER, entry.offset)
            case _:
                self.refuse(subset.BAD_PARAMETER, pattern.offset)


def _is_small(node: Node, kinds: tuple[type, ...]) -> bool:
    """Whether a node is a literal of one of these kinds, small enough for the engine's own operators."""
    if not isinstance(node, Scalar) or type(node.value) not in kinds:
        return False
    value = node.value
    return len(value) <= 64 if isinstance(value, str) else abs(value or 0) <= MAX_SAFE_INTEGER


Kind = Literal["-", "<", "localeCompare"]


class _SortKey(NamedTuple):
    kind: Kind
    # 1 for ascending, -1 for descending.
    direction: int
    key: Arrow


def _sort_keys(comparator: Arrow) -> list[_SortKey]:
    """The keys of a comparator such as `(a, b) => b.score - a.score`. Empty if it does not compare by keys.

    A key is computed once for each item, where a comparator is called some 17 times for each of 100,000.
    """
    match comparator.parameters:
        case (Name() as first, Name() as second) if first != second:
            keys = [_sort_key(term, first, second) for term in _terms(comparator.body)]
            return [key for key in keys if key] if all(keys) else []
    return []


def _terms(node: Node) -> list[Node]:
    if isinstance(node, Binary) and node.operator == "||":
        return _terms(node.left) + _terms(node.right)
    return [node]


def _sort_key(term: Node, first: Name, second: Name) -> _SortKey | None:
    kind: Kind
    match term:
        case Binary("-", left, right):
            kind, sign = "-", 1
        case Invocation(Member(left, "localeCompare", False), (right,)):
            kind, sign = "localeCompare", 1
        case Conditional(Binary("<" | ">" as operator, left, right), then, otherwise):
            opposite = Binary("<" if operator == ">" else ">", left, right)
            match otherwise:
                case Conditional(test, last, Scalar(0)) if test == opposite:
                    otherwise = last
                case _:
                    return None
            if _sign(then) * _sign(otherwise) != -1:
                return None
            kind, sign = "<", _sign(then) if operator == ">" else -_sign(then)
        case _:
            return None
    parts = list(_parts(left))
    for own, other, direction in ((first, second, sign), (second, first, -sign)):
        mirrored = [other if part == own else part for part in parts]
        if other not in parts and Arrow not in parts and mirrored == list(_parts(right)):
            return _SortKey(kind, direction, Arrow((own,), left))
    return None


def _sign(node: Node) -> int:
    return 1 if node == Scalar(1) else -1 if node == Unary("-", Scalar(1)) else 0


def _parts(part: object) -> Iterator[object]:
    """A tree, flattened so that equal trees give equal parts. A name stays whole."""
    if isinstance(part, tuple):
        yield len(part)
        for item in part:
            yield from _parts(item)
    elif isinstance(part, Name):
        yield part
    elif attrs.has(kind := type(part)):
        yield kind
        for field in attrs.fields(kind):
            if field.eq:
                yield from _parts(getattr(part, field.name))
    else:
        yield repr(part)
