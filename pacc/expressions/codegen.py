"""Checks an expression against the subset, and writes the code that the sandbox runs.

The code is one JavaScript function of the plan names that the expression uses. It is stored, so it depends on
the tree and on what is declared alone. It calls nothing but the prelude's `$` helpers and `$` methods, and a
function is never a value in it. Each function carries the steps that one call of it takes; `bodies.py` writes
what is inside.
"""

import json
import re
from collections.abc import Container, Sequence
from typing import assert_never

import attrs

from pacc.expressions import subset
from pacc.expressions.bodies import REORDERING, BodyWriter
from pacc.expressions.sort_keys import sort_keys
from pacc.expressions.syntax_errors import INSTEAD_IN_BODY
from pacc.expressions.tree import (
    ArrayLiteral,
    Arrow,
    Assignment,
    Binary,
    Block,
    Comma,
    Conditional,
    Declared,
    Default,
    ExpressionError,
    Hole,
    Index,
    Invocation,
    Member,
    Name,
    New,
    Node,
    ObjectLiteral,
    Property,
    Regex,
    Scalar,
    Spread,
    TemplateLiteral,
    Unary,
    Update,
    walk,
)
from pacc_runtime.sandbox.inputs import MAX_SAFE_INTEGER
from pacc_runtime.sandbox.scripts import locale_fault, regex_fault
from pacc_runtime.values import Json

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
    writer = _Writer(node, declared)
    body = writer.value(node)
    writer.refuse_recursion()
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


class _Writer(BodyWriter):
    """Every method returns code that can stand as an operand, and adds what running it costs to `steps`."""

    def __init__(self, root: Node, declared: Container[str]) -> None:
        super().__init__(root)
        self.declared = declared
        self.variables: dict[str, tuple[str, int]] = {}
        self.regexes = 0
        # The call whose result nothing reads, if one is being written.
        self.unread: Node | None = None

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
                self.function(node, self.value)
                return self.refuse(subset.STRAY_FUNCTION, node.offset)
            case Spread(operand):
                self.value(operand)
                return self.refuse("`...` can stand only in a list, an object or a call.", node.offset)
            case TemplateLiteral(texts, values):
                parts = [json.dumps(texts[0])]
                for inserted, text in zip(values, texts[1:], strict=True):
                    parts += [self.value(inserted), json.dumps(text)]
                return self.helper("$text", *(part for part in parts if part != '""'), steps=3 + len(parts))
            case New():
                return self.new(node)
            case Assignment():
                return self.assignment(node)
            case Update():
                return self.update(node)
            case Comma(items):
                return f"({','.join([*map(self.effect, items[:-1]), self.value(items[-1])])})"
            case Default() | Hole():
                return self.refuse("This can stand only in a pattern.", node.offset)
            case _:
                assert_never(node)

    def effect(self, node: Node) -> str:
        match node:
            case Binary("&&" | "||" | "??" as operator, left, right):
                self.nodes += 1
                return self.operate(operator, self.value(left), self.effect(right))
            case Conditional(test, then, otherwise):
                self.nodes += 1
                return f"({self.value(test)}?{self.effect(then)}:{self.effect(otherwise)})"
            case Comma(items):
                return f"({','.join(map(self.effect, items))})"
        outer, self.unread = self.unread, node
        code = self.value(node)
        self.unread = outer
        return code

    def new(self, node: New) -> str:
        if node.kind == "Date" and not node.arguments:
            self.refuse(f"`new Date()` is not allowed: {subset.NO_CLOCK}.", node.offset)
        match node:
            case New("RegExp", (Scalar(str(pattern)),)):
                self.regex(Regex(pattern, "", offset=node.offset))
            case New("RegExp", (Scalar(str(pattern)), Scalar(str(flags)))):
                self.regex(Regex(pattern, flags, offset=node.offset))
        return self.helper(f"$new{node.kind}", *map(self.item, node.arguments), steps=5)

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

    def operate(self, operator: str, left: str, right: str) -> str:
        if operator in _ARITHMETIC:
            return self.helper(_ARITHMETIC[operator], left, right)
        return f"({left}{operator}{right})"

    def binary(self, node: Binary) -> str:
        operator, left, right = node.operator, self.value(node.left), self.value(node.right)
        if operator in ("&&", "||", "??", *_ARITHMETIC):
            return self.operate(operator, left, right)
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
            case Name():
                return self.read(node)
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
        return isinstance(node, Name) and node.id not in self.locals and node.id not in self.declared

    def plan_name(self, node: Node) -> str | None:
        match node:
            case Declared(id):
                return id
            case Name(id) if id not in self.locals and self.built_in(node) is None:
                return id
            case Member(Name("steps") as target, key) | Index(Name("steps") as target, Scalar(str(key))):
                return key if self.is_free(target) else None
        return None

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
        function = (
            self.function(callee, self.value) if isinstance(callee, Arrow) else self.local_function(callee)
        )
        if function is not None:
            return self.helper(f"$paid({function})", self.arguments(node, ""), steps=2)
        name = self.built_in(callee)
        if name is not None and name in subset.FUNCTIONS:
            if (
                name == "Object.assign"
                and node.arguments
                and not isinstance(node.arguments[0], ObjectLiteral)
            ):
                if not self.is_given(node.arguments[0]):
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
                only_reads = method in subset.REMOVING and isinstance(callee.target, Invocation)
                fault = subset.method_refusal(
                    method, on_plan_value=self.is_given(callee.target) and not only_reads
                )
                if fault is None:
                    return self.method(node, callee.target, method, target)
                offset = callee.key_offset if isinstance(callee, Member) else callee.index.offset
                if self.built_in(callee.target) not in subset.REFUSED_GLOBALS:
                    self.refuse(fault, offset)
            case _ if name is not None:
                self.refuse(subset.built_in_refusal(name), callee.offset)
            case Name(id) if id in self.locals:
                self.refuse(f"`{id}` cannot be called. {subset.STRAY_FUNCTION}", callee.offset)
            case Name("while" | "switch" as keyword):
                self.refuse(INSTEAD_IN_BODY[keyword], callee.offset)
            case Name(id) | Declared(id):
                self.refuse(subset.function_refusal(id), callee.offset)
            case _:
                self.link(callee, guards)
                self.refuse("A function or a method can be called only by its name.", node.offset)
        for argument in node.arguments:
            self.callback(argument)
        return "null"

    def method(self, node: Invocation, owner: Node, name: str, target: str) -> str:
        is_read = node is not self.unread
        arguments = self.arguments(node, name, over_given=self.holds_given(owner))
        if name in REORDERING and self.is_variable(owner) and not self.is_given(owner):
            return self.helper(f"{target}.${name}InPlace", json.dumps(is_read), arguments, steps=12)
        if name in REORDERING and not is_read:
            self.refuse(
                f"`{name}` changes only a list that this expression made and keeps in a `const` or a `let`. "
                f"Here it gives a copy, so use its result: `const result = list.{name}(...)`.",
                node.offset,
            )
        # What a call gives may be a value of the plan, which `pop` and `shift` only read.
        if not isinstance(owner, Invocation | ArrayLiteral) or (
            self.may_change() and not self.is_given(owner)
        ):
            name = subset.REMOVING.get(name, name)
        if name in subset.LOCALE_METHODS and (fault := _written_locale_fault(name, node.arguments)):
            self.refuse(fault, node.arguments[0].offset)
        return self.helper(f"{target}.${name}", arguments, steps=7)

    def arguments(self, node: Invocation, name: str, over_given: bool = False) -> str:
        position = subset.CALLBACK_POSITIONS.get(name)
        self.steps += len(node.arguments) / 4
        given = (False, over_given) if name.startswith("reduce") else (over_given and position == 0,)
        return ",".join(
            self.callback(argument, name, given) if index == position else self.item(argument)
            for index, argument in enumerate(node.arguments)
        )

    def callback(self, node: Node, method: str = "", given: Sequence[bool] = ()) -> str:
        sorts = method in ("sort", "toSorted")
        if isinstance(node, Arrow):
            if sorts:
                return self.comparator(node)
            return self.function(node, self.effect if method == "forEach" else self.value, given)
        if (code := self.local_function(node)) is not None:
            return self.helper("$comparing", code, steps=6) if sorts else code
        if (name := self.built_in(node)) in subset.FUNCTIONS:
            call = f'$call("{name}",p)'
            return self.helper("$fn", "14", f"(...p)=>{f'$gap({call},0)' if sorts else call}", steps=5)
        return self.item(node)

    def comparator(self, node: Arrow) -> str:
        code = self.function(node, self.comparison)
        if isinstance(node.body, Block):
            code = self.helper("$comparing", code, steps=6)
        changes = any(isinstance(part, Assignment | Update) for part in walk(node))
        keys = [] if self.faults or changes else sort_keys(node)
        listed = ",".join(f'["{kind}",{way},{self.function(key, self.value)}]' for kind, way, key in keys)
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


def _written_locale_fault(method: str, arguments: Sequence[Node]) -> str | None:
    """Checks a locale and its options, as far as they are written out."""
    locale = arguments[0].value if arguments and isinstance(arguments[0], Scalar) else "en-US"
    options: dict[str, Json] = {}
    if len(arguments) > 1 and isinstance(arguments[1], ObjectLiteral):
        for entry in arguments[1].entries:
            match entry:
                case Property(str(key), Scalar(value)):
                    options[key] = value
                case _:
                    return locale_fault(method, locale, {})
    return locale_fault(method, locale, options)


def _is_small(node: Node, kinds: tuple[type, ...]) -> bool:
    """Whether a node is a literal of one of these kinds, small enough for the engine's own operators."""
    if not isinstance(node, Scalar) or type(node.value) not in kinds:
        return False
    value = node.value
    return len(value) <= 64 if isinstance(value, str) else abs(value or 0) <= MAX_SAFE_INTEGER
