"""Writes the code of functions: their parameters, statements and assignments, and the names in their scope.

A function is never a value. One that has a name can only be called or given as a callback, so the text shows who
calls whom, and recursion is refused here. A call pays for the whole body beforehand, and a loop for each round.
"""

import graphlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import attrs

from pacc.expressions import subset, tree
from pacc.expressions.printer import print_expression
from pacc.expressions.tree import ExpressionError, Node, Statement
from pacc_runtime.values import shorten

# These copy a list, unless it belongs to a `const` or a `let`.
REORDERING = frozenset({"sort", "reverse", "fill"})
_KEEP_ITEMS = frozenset({"filter", "reverse", "slice", "sort", "toReversed", "toSorted"})
_PICK_ITEM = frozenset({"at", "find", "findLast"})
_CHANGING_METHODS = frozenset({"push", "unshift", "splice", "forEach"})
_LATER_FORMS = (tree.Block, tree.Assignment, tree.Update, tree.Default, tree.Hole, tree.New)


@attrs.define(eq=False)
class Local:
    """A name that a function binds."""

    name: tree.Name
    # `parameter`, `const`, `let` or `function`.
    kind: str
    code: str
    # What reading it costs.
    steps: float = 0
    # Whether it is known to hold a value of the plan, or a part of one.
    is_given: bool = False
    # Until its declaration is reached: how many functions enclose that.
    awaited_in: int | None = None


class BodyWriter(ABC):
    """Every method that returns code adds what running it costs to `steps`."""

    def __init__(self, root: Node) -> None:
        self.faults: list[ExpressionError] = []
        self.locals: dict[str, Local] = {}
        self.steps = 0.0
        self.nodes = 0
        self._slots = 0
        self._variables = 0
        self._open_functions = 0
        self._in_loop = False
        self._caller: Local | None = None
        self._calls: dict[Local, list[Local]] = {}
        self._root = root
        self._may_change: bool | None = None

    @abstractmethod
    def value(self, node: Node) -> str: ...

    @abstractmethod
    def effect(self, node: Node) -> str:
        """The code of a value that nothing reads."""

    @abstractmethod
    def field(self, target: str, key: str) -> str: ...

    @abstractmethod
    def operate(self, operator: str, left: str, right: str) -> str: ...

    @abstractmethod
    def plan_name(self, node: Node) -> str | None: ...

    def refuse(self, message: str, offset: int) -> str:
        self.faults.append(ExpressionError(message, offset))
        return "null"

    def helper(self, name: str, *arguments: str, steps: float = 1.5) -> str:
        self.steps += steps
        return f"{name}({','.join(arguments)})"

    # Names

    def read(self, node: tree.Name) -> str:
        local = self.locals[node.id]
        if local.kind == "function":
            message = f"`{shorten(node.id)}` is a function. Call it, or give it to a method such as `map`."
            return self.refuse(message, node.offset)
        return self._reach(local, node)

    def local_function(self, node: Node) -> str | None:
        """The code of the named function that a node means, if it means one."""
        if not isinstance(node, tree.Name) or (local := self.locals.get(node.id)) is None:
            return None
        if local.kind != "function":
            return None
        if self._caller is not None:
            self._calls[self._caller].append(local)
        return self._reach(local, node)

    def _reach(self, local: Local, node: tree.Name) -> str:
        if local.awaited_in == self._open_functions:
            message = (
                f"`{shorten(node.id)}` is used before its declaration. Move that up, or give it another name."
            )
            self.refuse(message, node.offset)
        self.steps += local.steps
        return local.code

    def refuse_recursion(self) -> None:
        try:
            if self._calls:
                graphlib.TopologicalSorter(self._calls).prepare()
        except graphlib.CycleError as error:
            name = error.args[1][0].name
            self.refuse(
                f"`{shorten(name.id)}` calls itself, directly or through another function, which is not allowed. "
                "Use `flat`, or a `for (const item of list)` that pushes further items to its list.",
                name.offset,
            )

    def is_given(self, node: Node) -> bool:
        """Whether a node is seen to be a value of the plan, or a part of one. The sandbox finds the others."""
        if self.plan_name(node) is not None:
            return True
        match node:
            case tree.Name(id):
                return id in self.locals and self.locals[id].is_given
            case tree.Member(target):
                return self.is_given(target)
            case tree.Index(target):
                return self.holds_given(target)
            case tree.Invocation(tree.Member(target, method)) if method in _PICK_ITEM:
                return self.holds_given(target)
        return False

    def holds_given(self, node: Node) -> bool:
        """Whether each item of a list is given."""
        match node:
            case tree.Invocation(tree.Member(target, method)) if method in _KEEP_ITEMS:
                return self.holds_given(target)
            case tree.ArrayLiteral((tree.Spread(operand),)):
                return self.holds_given(operand)
        return self.is_given(node)

    def is_variable(self, node: Node) -> bool:
        """Whether a chain of reads and calls starts at a `const` or a `let`."""
        while isinstance(node, tree.Member | tree.Index | tree.Invocation):
            node = node.callee if isinstance(node, tree.Invocation) else node.target
        local = self.locals.get(node.id) if isinstance(node, tree.Name) else None
        return local is not None and local.kind in ("const", "let")

    def _variable(self, id: str = "") -> str:
        self._variables += 1
        return f"{id[:40] if id.isascii() else ''}${self._variables}"

    def _declare(self, pattern: Node, kind: str, scope: dict[str, Local]) -> None:
        for name in tree.bound_names(pattern):
            if name.id in scope and (name.id != "_" or kind != "parameter"):
                what = (
                    f"The parameter `{name.id}` is named"
                    if kind == "parameter"
                    else f"`{name.id}` is declared"
                )
                self.refuse(f"{what} twice.", name.offset)
            scope[name.id] = Local(name, kind, self._variable(name.id), awaited_in=self._open_functions)

    @contextmanager
    def _scope(self, scope: dict[str, Local]) -> Iterator[None]:
        hidden = {id: self.locals[id] for id in scope if id in self.locals}
        self.locals |= scope
        yield
        for id in scope:
            del self.locals[id]
        self.locals |= hidden

    # Functions

    def function(self, node: tree.Arrow, result: Callable[[Node], str], given: Sequence[bool] = ()) -> str:
        """`result` writes a body that is one value, and `given` tells which parameters are."""
        outer = self._slots, self._in_loop
        slots = [f"p{self._slots + index}" for index in range(len(node.parameters))]
        self._slots, self._in_loop = self._slots + len(slots), False
        self._open_functions += 1
        scope: dict[str, Local] = {}
        patterns = [parameter for parameter in node.parameters if not isinstance(parameter, tree.Name)]
        is_lazy = not patterns or (not self.may_change() and all(map(_is_simple, patterns)))
        for slot, parameter in zip(slots, node.parameters, strict=True):
            self._declare(parameter, "parameter", scope)
            if is_lazy or isinstance(parameter, tree.Name):
                self._alias(parameter, slot, 0, scope)
        outer_steps, self.steps = self.steps, 1.2
        with self._scope(scope):
            opening = "" if is_lazy else self._parameters(node.parameters, slots)
            for parameter, is_given in zip(node.parameters, given, strict=False):
                self._mark(parameter, is_given)
            if isinstance(node.body, tree.Block):
                body = "{" + opening + self._block(node.body) + "}"
            else:
                body = f"{{{opening}return {result(node.body)}}}" if opening else result(node.body)
        cost = round(self.steps + len(slots) / 5)
        self._open_functions -= 1
        (self._slots, self._in_loop), self.steps = outer, outer_steps
        return self.helper("$fn", str(cost), f"({','.join(slots)})=>{body}", steps=5)

    def may_change(self) -> bool:
        """If nothing in the expression changes anything, it does not matter when or how often a part is read."""
        if self._may_change is None:
            self._may_change = any(map(_may_change, tree.walk(self._root)))
        return self._may_change

    def _parameters(self, parameters: Sequence[Node], slots: list[str]) -> str:
        code = ""
        for index, parameter in enumerate(parameters):
            if isinstance(parameter, tree.Spread) and index == len(parameters) - 1:
                code += self._unpack(parameter.operand, slots[index], self._initialize)
                slots[index] = "..." + slots[index]
            elif not isinstance(parameter, tree.Name):
                code += self._unpack(parameter, slots[index], self._initialize)
        return code

    def _alias(self, pattern: Node, code: str, steps: float, scope: dict[str, Local]) -> None:
        """Destructuring becomes a read at each use."""
        self.nodes += 1
        match pattern:
            case tree.Name(id):
                scope[id] = Local(pattern, "parameter", code, steps)
            case tree.ArrayLiteral(items):
                for index, item in enumerate(items):
                    if isinstance(item, tree.Spread) and index == len(items) - 1:
                        self._alias(item.operand, f"{code}.$slice({index})", steps + 4, scope)
                    else:
                        self._alias(item, f"{code}[{index}]", steps + 0.2, scope)
            case tree.ObjectLiteral(entries):
                keys = [entry.key for entry in entries if isinstance(entry, tree.Property)]
                for entry in entries:
                    if isinstance(entry, tree.Property):
                        read = self.field(code, str(entry.key))
                        self._alias(entry.value, read, steps + (3 if read.endswith(")") else 0.2), scope)
                    elif entry is entries[-1]:
                        rest = f"$without({code},{json.dumps(keys)})"
                        self._alias(entry.operand, rest, steps + 10 + len(keys), scope)
                    else:
                        self._alias(entry, code, steps, scope)
            case _:
                self.refuse(subset.MISPLACED_REST, pattern.offset)

    def _mark(self, pattern: Node, is_given: bool) -> None:
        """A default or a rest may be the expression's own, even in a pattern over a value of the plan."""
        match pattern:
            case tree.Name(id):
                self.locals[id].is_given = is_given
            case tree.ArrayLiteral(parts) | tree.ObjectLiteral(parts):
                for part in parts:
                    self._mark(part.value if isinstance(part, tree.Property) else part, is_given)

    def _unpack(self, pattern: Node, code: str, store: Callable[[Node, str], str]) -> str:
        """Statements that evaluate `code` once, and `store` each part of it that the pattern names."""
        self.nodes += 1
        self.steps += 0.5
        if isinstance(pattern, tree.Hole):
            return ""
        if isinstance(pattern, tree.Spread):
            self.refuse(subset.MISPLACED_REST, pattern.offset)
            return self._unpack(pattern.operand, code, store)
        if not isinstance(pattern, tree.Default | tree.ArrayLiteral | tree.ObjectLiteral):
            return store(pattern, code)
        whole = self._variable()
        if isinstance(pattern, tree.Default):
            chosen = f"({whole}===void 0?{self.value(pattern.value)}:{whole})"
            return f"let {whole}={code};{self._unpack(pattern.target, chosen, store)}"
        if isinstance(pattern, tree.ArrayLiteral):
            lines = [f"let {whole}={self.helper('$each', code)};"]
            for index, item in enumerate(pattern.items):
                if isinstance(item, tree.Spread) and item is pattern.items[-1]:
                    rest = self.helper(f"{whole}.$slice", str(index), steps=4)
                    lines.append(self._unpack(item.operand, rest, store))
                else:
                    lines.append(self._unpack(item, f"{whole}[{index}]", store))
            return "".join(lines)
        lines = [f"let {whole}={code};"]
        keys: list[str] = []
        for entry in pattern.entries:
            if isinstance(entry, tree.Spread):
                rest = self.helper("$without", whole, f"[{','.join(keys)}]", steps=10 + len(keys))
                lines.append(
                    self._unpack(entry.operand if entry is pattern.entries[-1] else entry, rest, store)
                )
            elif isinstance(entry.key, str):
                keys.append(json.dumps(entry.key))
                lines.append(self._unpack(entry.value, self.field(whole, entry.key), store))
            else:
                keys.append(key := self._variable())
                lines.append(f"let {key}={self.helper('$text', self.value(entry.key), steps=4)};")
                lines.append(self._unpack(entry.value, self.helper("$get", whole, key, steps=4), store))
        return "".join(lines)

    def _initialize(self, name: Node, code: str) -> str:
        assert isinstance(name, tree.Name)
        local = self.locals[name.id]
        if local.name is not name:
            # One of several parameters that are called `_`.
            return ""
        local.awaited_in = None
        return f"let {local.code}={code};"

    # Statements

    def _block(self, block: tree.Block) -> str:
        scope: dict[str, Local] = {}
        hoisted: list[Statement] = []
        others: list[Statement] = []
        for statement in block.statements:
            if isinstance(statement, tree.Declaration):
                kind = "function" if _names_function(statement) else statement.keyword
                self._declare(statement.pattern, kind, scope)
            is_hoisted = isinstance(statement, tree.Declaration) and statement.keyword == "function"
            (hoisted if is_hoisted else others).append(statement)
        with self._scope(scope):
            return "".join([self._statement(statement) for statement in hoisted + others])

    def _statement(self, node: Statement) -> str:
        self.nodes += 1
        self.steps += 0.3
        match node:
            case tree.Block():
                return "{" + self._block(node) + "}"
            case tree.Declaration(_, tree.Name(id) as name, tree.Arrow() as function):
                caller, self._caller = self._caller, self.locals[id]
                self._calls[self._caller] = []
                code = self.function(function, self.value)
                self._caller = caller
                return self._initialize(name, code)
            case tree.Declaration(keyword, pattern, value):
                code = self._unpack(
                    pattern, "void 0" if value is None else self.value(value), self._initialize
                )
                self._mark(pattern, keyword == "const" and value is not None and self.is_given(value))
                return code
            case tree.If(test, then, otherwise):
                code = f"if({self.value(test)}){self._statement(then)}"
                return code if otherwise is None else f"{code}else{self._statement(otherwise)}"
            case tree.ForOf():
                return self._loop(node)
            case tree.Return(value):
                return "return;" if value is None else f"return {self.value(value)};"
            case tree.Jump(keyword):
                if not self._in_loop:
                    self.refuse(
                        f"`{keyword}` stands only in a `for`. To leave a callback, `return`.", node.offset
                    )
                return f"{keyword};"
            case tree.Unary("delete", tree.Member() | tree.Index() as place):
                return self.helper("$delete", *self._place(place), steps=6) + ";"
            case tree.Unary("delete"):
                return self.refuse("`delete` takes a field: `delete copy.key`.", node.offset)
        return self.effect(node) + ";"

    def _loop(self, node: tree.ForOf) -> str:
        items, is_given = self.helper("$loop", self.value(node.items), steps=8), self.holds_given(node.items)
        outer = self.steps, self._in_loop
        self.steps, self._in_loop = 2.5, True
        item = self._variable()
        scope: dict[str, Local] = {}
        self._declare(node.pattern, node.keyword, scope)
        with self._scope(scope):
            body = self._unpack(node.pattern, item, self._initialize)
            self._mark(node.pattern, is_given)
            body += self._block(node.body)
        cost = round(self.steps)
        self.steps, self._in_loop = outer
        return f"for(const {item} of {items}){{$round({cost});{body}}}"

    # Assignments

    def assignment(self, node: tree.Assignment) -> str:
        if node.operator != "=":
            return self._modify(node.target, node.operator[:-1], lambda: self.value(node.value))
        if not isinstance(node.target, tree.ArrayLiteral | tree.ObjectLiteral):
            return self._store(node.target, self.value(node.value))
        value = self.value(node.value)
        stores = self._unpack(node.target, "w", lambda target, code: self._store(target, code) + ";")
        return self.helper(f"(w=>{{{stores}return w}})", value, steps=6)

    def update(self, node: tree.Update) -> str:
        step = "-1" if node.operator == "++" else "1"
        # Subtracting makes a number of a text, where `+ 1` would join the two.
        code = self._modify(node.target, "-", lambda: step)
        return code if node.prefix else self.operate("+", code, step)

    def _store(self, target: Node, code: str) -> str:
        if isinstance(target, tree.Member | tree.Index):
            return self.helper("$store", *self._place(target), code, steps=6)
        return f"({self._assignable(target)}={code})"

    def _modify(self, target: Node, operator: str, operand: Callable[[], str]) -> str:
        """`target += operand` and its kin, in which the parts of the target are evaluated once."""
        short_circuits = operator in ("&&", "||", "??")
        if not isinstance(target, tree.Member | tree.Index):
            name = self._assignable(target)
            if short_circuits:
                return f"({name}{operator}={operand()})"
            return f"({name}={self.operate(operator, name, operand())})"
        place, old = self._place(target), self.helper("$get", "o", "k", steps=4)
        if short_circuits:
            code = self.operate(operator, old, self.helper("$store", "o", "k", operand(), steps=6))
        else:
            code = self.helper("$store", "o", "k", self.operate(operator, old, operand()), steps=6)
        return self.helper(f"((o,k)=>{code})", *place, steps=6)

    def _place(self, node: tree.Member | tree.Index) -> tuple[str, str]:
        """The code of the container and of the key."""
        if self.is_given(node.target):
            self.refuse(
                f"`{shorten(print_expression(node.target), 40)}` belongs to a value of the plan, which an expression "
                "cannot change. Make a copy with the change, as in `{...row, total: 1}` or `list.with(0, item)`.",
                node.offset,
            )
        container = self.value(node.target)
        return container, json.dumps(node.key) if isinstance(node, tree.Member) else self.value(node.index)

    def _assignable(self, node: Node) -> str:
        shown = shorten(print_expression(node), 40)
        if not isinstance(node, tree.Name) or (local := self.locals.get(node.id)) is None:
            message = f"`{shown}` is not a variable of this expression. Declare one with `let`, or compare with `===`."
            return self.refuse(message, node.offset)
        if local.kind == "function":
            return self.refuse(f"`{shown}` is a function, and cannot be assigned to.", node.offset)
        if local.kind == "const":
            return self.refuse(
                f"`{shown}` is a `const`. To assign to it, declare it with `let`.", node.offset
            )
        local.is_given = False
        return self._reach(local, node)


def _names_function(node: tree.Declaration) -> bool:
    return isinstance(node.pattern, tree.Name) and isinstance(node.value, tree.Arrow)


def _is_simple(parameter: Node) -> bool:
    return not isinstance(parameter, tree.Spread) and not any(
        isinstance(entry, tree.Property) and not isinstance(entry.key, str)
        for part in tree.walk(parameter)
        if isinstance(part, tree.ObjectLiteral)
        for entry in part.entries
    )


def _may_change(node: Statement) -> bool:
    match node:
        case tree.Invocation(tree.Member(tree.Name("Object"), "assign"), (target, *_)):
            return not isinstance(target, tree.ObjectLiteral)
        case tree.Invocation(tree.Member(target, method) | tree.Index(target, tree.Scalar(str(method)))):
            removes = method in subset.REMOVING and not isinstance(
                target, tree.Invocation | tree.ArrayLiteral
            )
            return removes or method in _CHANGING_METHODS
    return isinstance(node, _LATER_FORMS)
