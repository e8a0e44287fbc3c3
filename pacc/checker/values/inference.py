"""The type of an expression, and the fields that it reads but that cannot exist.

`undefined` is typed as null. In JavaScript it is fine to ask for a missing field in order to test it, as
`a.b ?? 1`, `!a.b` and `a.b === undefined` do. That is only a warning, and later reads of the field pass.

A local has one type for its whole life. Where that depends on later code, as for a `let`, a list that grows or a named
function's parameters, a silent first pass takes it as unknown and collects what it is given. So no node is visited
more than twice.
"""

from collections import ChainMap, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias, assert_never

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
from pacc.checker.values import built_ins, messages
from pacc.checker.values.changes import Changes, targets
from pacc.diagnostics import Report
from pacc.expressions import subset, tree
from pacc.expressions.printer import print_expression
from pacc.expressions.tree import Node
from pacc_runtime.text.places import Place
from pacc_runtime.values import shorten

# A local's name, and how it is given a value: `=`, `push`, or as the argument at a position.
_Slot: TypeAlias = tuple[str, str | int]

_EQUALITIES = frozenset({"==", "!=", "===", "!=="})
_COMPARISONS = _EQUALITIES | {"<", "<=", ">", ">=", "in"}
_NUMERIC = frozenset({"integer", "number"})
# Functions that accept a missing field like any other value.
_TESTS = frozenset(
    {"Boolean", "Array.isArray", "Number.isFinite", "Number.isInteger", "Number.isSafeInteger"}
)


def infer(node: Node, scope: Scope, report: Report, at: Place, must_be_json: bool) -> Type:
    """For an expression that is within the subset. `at` is the place of its text.

    Without `must_be_json`, the type can hold instances.
    """
    changes = Changes(node)
    learnt: dict[_Slot, Type] = {}
    if changes.reassigned or changes.grown or changes.has_named_function:
        first = _Inference(scope, None, at, changes, {})
        first.result(node, must_be_json=False)
        learnt = {slot: either(types) for slot, types in first.given.items()}
    return _Inference(scope, report, at, changes, learnt).result(node, must_be_json)


class _Inference:
    def __init__(
        self, scope: Scope, report: Report | None, at: Place, changes: Changes, learnt: dict[_Slot, Type]
    ) -> None:
        self._scope = scope
        self._report = report
        self._at = at
        self._is_first_language = report is not None and report.is_first_language
        self._changes = changes
        self._learnt = learnt
        self.given: defaultdict[_Slot, list[Type]] = defaultdict(list)
        self._locals: ChainMap[str, Type] = ChainMap()
        # What the function being read returns.
        self._returns: list[Type] = []
        self._tested_keys: set[str | int] = set()
        # Once the expression asks what kind a value is, any later part may be meant for another kind.
        self._tests_kinds = False
        self._has_fault = False
        self._has_instances = False

    def result(self, node: Node, must_be_json: bool) -> Type:
        type_ = self._type(node)
        if must_be_json and self._has_instances:
            if not self._has_fault and (kind := _sure_instance(type_)):
                self._error("type-mismatch", messages.not_json(kind), node.offset)
            type_ = forms.as_json(type_)
        return UNKNOWN if self._has_fault else type_

    def _type(self, node: Node, tested: bool = False) -> Type:
        match node:
            case tree.Scalar(value):
                return forms.type_of(value)
            case tree.Name(id) if id in self._locals:
                return self._locals[id]
            case tree.Name(id) | tree.Declared(id):
                return self._declared(id)
            case tree.Member() | tree.Index():
                return self._member(node, tested)
            case tree.Invocation():
                return self._call(node)
            case tree.Unary(operator, operand):
                self._type(operand, tested=operator in ("!", "delete", "typeof"))
                self._tests_kinds |= operator == "typeof"
                return {"!": BOOLEAN, "delete": BOOLEAN, "typeof": STRING}.get(operator, NUMBER)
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
                self._iterated(operand)
                return UNKNOWN
            case tree.TemplateLiteral(_, values):
                for part in values:
                    self._type(part)
                return STRING
            case tree.Regex():
                return UNKNOWN if self._is_first_language else self._instance("RegExp")
            case tree.New():
                return self._new(node)
            case tree.Arrow():
                return self._instance("function", self._arrow(node, []))
            case tree.Assignment():
                return self._assignment(node)
            case tree.Update(_, target):
                self._assign(target, NUMBER)
                return NUMBER
            case tree.Comma(items):
                return [self._type(item, tested) for item in items][-1]
            case tree.Default() | tree.Hole():
                return UNKNOWN
            case _:
                assert_never(node)

    def _declared(self, name: str) -> Type:
        binding = self._scope.lookup(name)
        return UNKNOWN if binding is None else read_type(binding.type)

    def _built_in(self, node: Node) -> str | None:
        """The name of a node that the plan does not declare, such as `Math` or `steps`."""
        is_free = isinstance(node, tree.Name) and node.id not in self._locals and node.id not in self._scope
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
        if self._report is None:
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
        if self._report is not None:
            self._report.error(code, message, self._at.inside(offset))

    def _binary(self, node: tree.Binary, tested: bool) -> Type:
        operator = node.operator
        if operator in ("&&", "||", "??"):
            left = self._type(node.left, tested=True)
            right = self._type(node.right, tested or operator != "&&")
            passed_over = ("array", "object", *forms.INSTANCES) if operator == "&&" else ("null",)
            kept = [branch for branch in forms.branches(left) if branch["type"] not in passed_over]
            return either([*kept, right]) if left else UNKNOWN
        is_test = operator in _EQUALITIES and (_is_nothing(node.left) or _is_nothing(node.right))
        left, right = self._type(node.left, is_test), self._type(node.right, is_test)
        if operator == "in":
            self._note_tested(node.left)
        if operator in _COMPARISONS:
            return BOOLEAN
        return _arithmetic(operator, left, right)

    def _note_tested(self, key: Node) -> None:
        if isinstance(key, tree.Scalar) and isinstance(key.value, str):
            self._tested_keys.add(key.value)

    def _instance(self, kind: str, held: Type = UNKNOWN) -> Type:
        self._has_instances = True
        return forms.instance(kind, held)

    def _new(self, node: tree.New) -> Type:
        given = [
            self._type(argument, tested=node.kind in built_ins.COLLECTIONS) for argument in node.arguments
        ]
        is_fixed = node.kind in built_ins.COLLECTIONS and given and not self._changes.fills_collections
        return self._instance(node.kind, built_ins.iterated(given[0]) if is_fixed else UNKNOWN)

    def _iterated(self, node: Node) -> Type:
        type_ = self._type(node)
        if self._is_first_language:
            return UNKNOWN
        kinds = forms.kinds(type_)
        if not (kinds & built_ins.ITERABLE or self._tests_kinds or type_ == NULL):
            owner = shorten(print_expression(node))
            advice = f" For its fields, use `Object.entries({owner})`." if "object" in kinds else ""
            message = f"`{owner}` has no items to go through: it is `{messages.described(type_)}`.{advice}"
            self._error("type-mismatch", message, node.offset)
        return built_ins.iterated(type_)

    def _stored(self, type_: Type) -> Type:
        """The type of a value that is put where other code can reach it, and so perhaps fill it."""
        if not self._changes.fills_any_list:
            return type_
        return either(LIST if branch["type"] == "array" else branch for branch in forms.branches(type_))

    def _items(self, nodes: Sequence[Node]) -> list[Type]:
        return [
            self._stored(self._iterated(node.operand) if isinstance(node, tree.Spread) else self._type(node))
            for node in nodes
        ]

    def _list(self, node: tree.ArrayLiteral) -> Type:
        items = self._items(node.items)
        if any(isinstance(item, tree.Spread) for item in node.items):
            # A plan of the first release, which has no body or `new`, may read any field of these items.
            is_typed = self._changes.has_body or self._changes.has_constructor
            return forms.array(rest=either(items)) if is_typed else LIST
        return forms.array(rest=either(items)) if self._changes.moves_items else forms.exact_list(items)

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
                fields[entry.key] = self._stored(self._type(entry.value))
            else:
                self._type(entry.key)
                self._type(entry.value)
                is_exact = False
        if not is_exact or self._changes.writes_any_key:
            return OBJECT
        return forms.object_(
            fields | dict.fromkeys(sorted(self._changes.written_keys), UNKNOWN), fields, False
        )

    def _call(self, node: tree.Invocation) -> Type:
        callee = node.callee
        if not isinstance(callee, tree.Member | tree.Index):
            name = self._built_in(callee)
            return self._own_call(node) if name is None else self._function(name, node)
        method = str(_key(callee))
        if (namespace := self._built_in(callee.target)) in subset.NAMESPACES:
            return self._function(f"{namespace}.{method}", node)
        target = self._type(callee.target, tested=callee.optional)
        if not (
            built_ins.has_method(target, method) or self._tests_kinds or (callee.optional and target == NULL)
        ):
            offset = callee.key_offset if isinstance(callee, tree.Member) else callee.offset
            self._error(
                "type-mismatch",
                messages.unknown_method(print_expression(callee.target), target, method),
                offset,
            )
        if method in ("push", "unshift") and isinstance(callee.target, tree.Name):
            self.given[callee.target.id, "push"] += self._items(node.arguments)
            return INTEGER
        returned = self._arguments(node, method, built_ins.callback_parameters(method, target))
        result = built_ins.method_result(target, method, self._stored(returned))
        self._has_instances |= result.get("type") in forms.INSTANCES
        return either([result, NULL]) if callee.optional and "null" in forms.kinds(target) else result

    def _function(self, name: str, node: tree.Invocation) -> Type:
        self._arguments(node, name, [])
        self._tests_kinds |= name == "Array.isArray"
        self._has_instances |= name == "Map.groupBy"
        return built_ins.FUNCTION_RESULTS.get(name, UNKNOWN)

    def _own_call(self, node: tree.Invocation) -> Type:
        """A call of a function that the expression holds."""
        types = [self._type(argument) for argument in node.arguments]
        is_spread = any(isinstance(argument, tree.Spread) for argument in node.arguments)
        return self._apply(node.callee, [] if is_spread else types)

    def _apply(self, function: Node, types: list[Type]) -> Type:
        if isinstance(function, tree.Arrow):
            return self._arrow(function, types)
        if isinstance(function, tree.Name):
            # A callback may be given more than `types` tells of.
            for position, type_ in enumerate([*types, *[UNKNOWN] * (4 - len(types))]):
                self.given[function.id, position].append(type_)
        type_ = self._type(function)
        result: Type = type_.get("items", UNKNOWN) if type_.get("type") == "function" else UNKNOWN
        return result

    def _arguments(self, node: tree.Invocation, name: str, parameters: list[Type]) -> Type:
        """Checks a call's arguments, and gives the result type of the callback among them."""
        result = UNKNOWN
        for position, argument in enumerate(node.arguments):
            if isinstance(argument, tree.Arrow) or position == subset.CALLBACK_POSITIONS.get(name):
                result = self._apply(argument, parameters)
            else:
                self._type(argument, tested=name in _TESTS)
            if name in ("hasOwnProperty", "Object.hasOwn"):
                self._note_tested(argument)
        return result

    @contextmanager
    def _scoped(self) -> Iterator[None]:
        self._locals = self._locals.new_child()
        yield
        self._locals = self._locals.parents

    def _arrow(self, node: tree.Arrow, types: list[Type]) -> Type:
        with self._scoped():
            for index, parameter in enumerate(node.parameters):
                self._bind(parameter, types[index] if index < len(types) else UNKNOWN, tested=True)
            if not isinstance(node.body, tree.Block):
                return self._type(node.body)
            outer, self._returns = self._returns, []
            always_returns = self._run(node.body)
            returns, self._returns = self._returns, outer
            return either(returns if always_returns else [*returns, NULL])

    def _run(self, node: tree.Statement) -> bool:
        """Checks a statement, and tells whether it always returns."""
        match node:
            case tree.Block(statements):
                with self._scoped():
                    # A function may use a name that is declared below it.
                    patterns = (each.pattern for each in statements if isinstance(each, tree.Declaration))
                    names = (name.id for pattern in patterns for name in tree.bound_names(pattern))
                    self._locals.update(dict.fromkeys(names, UNKNOWN))
                    endings = [self._run(statement) for statement in statements]
                return any(endings)
            case tree.Declaration(_, tree.Name(name) as pattern, tree.Arrow() as function):
                slots = [] if name in self._changes.shared else range(len(function.parameters))
                types = [self._learnt.get((name, position), UNKNOWN) for position in slots]
                self._bind(pattern, self._instance("function", self._arrow(function, types)))
            case tree.Declaration(_, pattern, value):
                self._bind(pattern, NULL if value is None else self._type(value), owner=value)
            case tree.If(test, then, otherwise):
                self._type(test, tested=True)
                endings = [self._run(then), otherwise is not None and self._run(otherwise)]
                return all(endings)
            case tree.ForOf(_, pattern, items, body):
                item = self._iterated(items)
                with self._scoped():
                    self._bind(pattern, item)
                    self._run(body)
            case tree.Return(value):
                self._returns.append(NULL if value is None else self._type(value))
                return True
            case tree.Jump():
                pass
            case _:
                self._type(node)
        return False

    def _assignment(self, node: tree.Assignment) -> Type:
        operator, value = node.operator[:-1], self._type(node.value)
        if operator and operator not in ("&&", "||", "??"):
            value = _arithmetic(
                operator, self._type(node.target) if isinstance(node.target, tree.Name) else UNKNOWN, value
            )
        self._assign(node.target, value)
        return UNKNOWN if operator in ("&&", "||", "??") else self._stored(value)

    def _assign(self, target: Node, type_: Type) -> None:
        for part in targets(target):
            if isinstance(part, tree.Name):
                self.given[part.id, "="].append(type_ if part is target else UNKNOWN)
            elif isinstance(part, tree.Member | tree.Index):
                self._type(part.target)
                if isinstance(part, tree.Index):
                    self._type(part.index)

    def _local(self, name: str, first: Type) -> Type:
        """The type of a local for its whole life, given that of its first value."""
        changes, type_ = self._changes, first
        if name in changes.reassigned:
            type_ = either([first, self._learnt.get((name, "="), UNKNOWN)])
        if changes.fills_any_list and (name in changes.shared or name in changes.grown):
            return self._stored(type_)
        if name in changes.grown:
            held = [item for branch in forms.branches(type_) for item in forms.items(branch)]
            return forms.array(rest=either([*held, self._learnt.get((name, "push"), UNKNOWN)]))
        # Code is often written for more than the null or the empty value that it is given this time.
        if (
            type_.get("type") == "object"
            and "properties" not in type_
            and not type_.get("additionalProperties")
        ):
            return OBJECT
        return UNKNOWN if type_ == NULL else LIST if type_.get("maxItems") == 0 else type_

    def _bind(self, pattern: Node, type_: Type, tested: bool = False, owner: Node | None = None) -> None:
        match pattern:
            case tree.Name(id):
                self._locals[id] = type_ if self._is_first_language else self._local(id, type_)
            case tree.Spread(operand):
                self._bind(operand, UNKNOWN)
            case tree.Default(target, value):
                self._bind(target, either([type_, self._type(value)]), tested=True)
            case tree.ArrayLiteral(items):
                for index, item in enumerate(items):
                    self._bind(item, member(type_, index) or UNKNOWN, tested)
            case tree.ObjectLiteral(entries):
                for entry in entries:
                    if isinstance(entry, tree.Spread):
                        self._bind(entry, UNKNOWN)
                    elif not isinstance(entry.key, str):
                        self._type(entry.key)
                        self._bind(entry.value, UNKNOWN)
                    else:
                        may_lack = tested or isinstance(entry.value, tree.Default)
                        found = self._field(
                            owner or tree.Name("item"), type_, entry.key, entry.offset, may_lack
                        )
                        self._bind(entry.value, found, tested)


def _arithmetic(operator: str, left: Type, right: Type) -> Type:
    kinds = forms.kinds(left), forms.kinds(right)
    if operator == "+" and not kinds[0] | kinds[1] <= _NUMERIC | {"boolean", "null"}:
        return STRING if {"string"} in kinds else either([STRING, NUMBER])
    return INTEGER if kinds[0] | kinds[1] == {"integer"} and operator not in ("/", "**") else NUMBER


def _sure_instance(type_: Type) -> str | None:
    """The kind of an instance that every value of the type is or holds. A Date is written as its text."""
    found = [_held_instance(branch) for branch in forms.branches(type_)]
    return found[0] if found and all(found) else None


def _held_instance(branch: Type) -> str | None:
    kind: str = branch["type"]
    if kind == "array":
        parts = forms.items(branch)
    elif kind == "object":
        parts = [forms.field(branch, name) or UNKNOWN for name in branch.get("required", ())]
    else:
        return kind if kind in forms.INSTANCES and kind != "Date" else None
    return next(filter(None, map(_sure_instance, parts)), None)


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
