"""Follows types through a template, to find the reads, calls and loops that cannot work.

Such a fault is an error where every rendering meets it, or every round of a loop. Behind a condition it is a warning,
since the condition may know more than the types do. A field that the template asks about is taken to be possible.
"""

from collections import ChainMap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from jinja2 import nodes

from pacc.checker.checked import Scope
from pacc.checker.types import forms, item_type, member
from pacc.checker.types.forms import BOOLEAN, INTEGER, LIST, NUMBER, OBJECT, STRING, UNKNOWN, Type, either
from pacc.checker.types.reader import read_type
from pacc.checker.values import messages
from pacc.diagnostics import Report
from pacc_runtime.sandbox.jinja.calls import LOOP_FIELDS, METHODS_OF_TYPE, method_advice
from pacc_runtime.sandbox.jinja.filters import FILTERS, unknown
from pacc_runtime.sandbox.jinja.operators import TESTS
from pacc_runtime.sandbox.jinja.template import spelled
from pacc_runtime.schemas import describe_type
from pacc_runtime.text.places import Place

_NUMERIC = frozenset({"integer", "number", "boolean"})
_ITERABLE = frozenset({"array", "object", "string"})
_WANTED = {_NUMERIC: "a number", _ITERABLE: "a list, an object or a text", frozenset({"object"}): "an object"}
_FORGIVING = frozenset({"default", "d", "defined", "undefined"})
_SELECTING = frozenset({"select", "reject", "selectattr", "rejectattr"})
_LOOP = forms.exact_object(dict.fromkeys(LOOP_FIELDS, UNKNOWN))
_NODE_RESULTS: dict[type, Type] = {nodes.Concat: STRING, nodes.Not: BOOLEAN, nodes.Dict: OBJECT}

# The kinds of value that a filter or a test takes. The others take any.
_TAKES = (
    dict.fromkeys(("abs", "round", "filesizeformat", "odd", "even", "divisibleby"), _NUMERIC)
    | dict.fromkeys(("items", "dictsort"), frozenset({"object"}))
    | dict.fromkeys(("batch", "count", "first", "groupby", "join", "last", "length", "list"), _ITERABLE)
    | dict.fromkeys(
        ("map", "max", "min", "reverse", "slice", "sort", "sum", "unique", *_SELECTING), _ITERABLE
    )
)
# Which of a filter's arguments names a field of the items, if that is not given as `attribute=`.
_ATTRIBUTE_POSITIONS = {"selectattr": 0, "rejectattr": 0, "groupby": 0, "sum": 0, "join": 1}
_TEXT_FILTERS = """capitalize center e escape filesizeformat forceescape format indent join lower pprint replace string
    striptags title tojson trim truncate upper urlencode wordwrap"""
_FILTER_RESULTS = (
    dict.fromkeys(_TEXT_FILTERS.split(), STRING)
    | dict.fromkeys(("count", "length", "wordcount"), INTEGER)
    | dict.fromkeys(("abs", "round"), NUMBER)
    | dict.fromkeys(("batch", "slice", "map"), LIST)
)
_TEXT_METHODS = """capitalize casefold center format join ljust lower lstrip removeprefix removesuffix replace rjust
    rstrip strip title upper zfill"""
_METHOD_RESULTS = (
    dict.fromkeys(_TEXT_METHODS.split(), STRING)
    | dict.fromkeys(("keys", "rsplit", "split", "splitlines"), forms.array(rest=STRING))
    | dict.fromkeys(("count", "find", "index", "rfind"), INTEGER)
)


class TemplateInference:
    """For one template that has no other fault. `at` is the place of its text."""

    def __init__(self, scope: Scope, report: Report, at: Place) -> None:
        self._scope = scope
        self._report = report
        self._at = at
        self._locals: ChainMap[str, Type] = ChainMap()
        self._tested_keys: set[str | int] = set()
        self._is_conditional = False
        # Under `default` and `is defined`, which take a missing field as an answer.
        self._is_forgiven = False
        self._tests_kinds = False
        self._has_jumped = False

    def check(self, body: Iterable[nodes.Node]) -> None:
        for node in body:
            self._statement(node)

    @contextmanager
    def _conditional(self, applies: bool = True) -> Iterator[None]:
        outer = self._is_conditional
        self._is_conditional |= applies
        yield
        self._is_conditional = outer

    @contextmanager
    def _scoped(self) -> Iterator[None]:
        self._locals = self._locals.new_child()
        yield
        self._locals = self._locals.parents

    def _fault(self, code: str, message: str, node: nodes.Node) -> Type:
        at = self._at.inside(node.lineno or 0)
        if not (self._is_conditional or self._has_jumped):
            self._report.error(code, message, at)
        elif not self._tests_kinds:
            self._report.warning("may-fail", f"{message} The template fails if it gets here.", at)
        return UNKNOWN

    def _statement(self, node: nodes.Node) -> None:
        match node:
            case nodes.Output():
                for part in node.nodes:
                    self._type(part)
            case nodes.If():
                self._branches(node)
            case nodes.For():
                self._loop(node)
            case nodes.Assign():
                self._bind(node.target, self._type(node.node))
            case nodes.AssignBlock() | nodes.FilterBlock():
                with self._scoped():
                    self.check(node.body)
                    captured = self._type(node.filter) if node.filter else STRING
                if isinstance(node, nodes.AssignBlock):
                    self._bind(node.target, captured)
            case nodes.With():
                with self._scoped():
                    for target, value in zip(node.targets, node.values, strict=True):
                        self._bind(target, self._type(value))
                    self.check(node.body)
            case nodes.Break() | nodes.Continue():
                self._has_jumped = True

    def _branches(self, node: nodes.If) -> None:
        test = self._type(node.test)
        set_names: list[str] = []
        # `{% if rows %}` asks only whether there are any, as a loop does.
        only_counts = forms.kinds(test) - {"null"} == {"array"} and not _is_empty(test)
        branches: list[Iterable[nodes.Node]] = [node.body, *([case] for case in node.elif_), node.else_]
        for branch in branches:
            with self._scoped(), self._conditional(branch is not node.body or not only_counts):
                self.check(branch)
                set_names += self._locals.maps[0]
        self._locals.update(dict.fromkeys(set_names, UNKNOWN))

    def _loop(self, node: nodes.For) -> None:
        source = self._taken("`for`", node.iter, _ITERABLE)
        has_jumped = self._has_jumped
        selects = isinstance(node.iter, nodes.Filter) and node.iter.name in _SELECTING
        with self._scoped(), self._conditional(selects or _is_empty(source)):
            self._bind(node.target, _items(source))
            if node.test:
                self._type(node.test)
            self._locals["loop"] = _LOOP
            with self._conditional(node.test is not None):
                self.check(node.body)
        self._has_jumped = has_jumped
        with self._scoped(), self._conditional():
            self.check(node.else_)

    def _bind(self, target: nodes.Node, type_: Type) -> None:
        if isinstance(target, nodes.Name):
            self._locals[target.name] = type_
        elif isinstance(target, nodes.Tuple):
            if "array" not in forms.kinds(type_):
                advice = " To loop over an object's pairs, use `.items()`." if type_ == STRING else ""
                message = f"Only a list can be unpacked into names, and this is `{describe_type(type_)}`."
                type_ = self._fault("type-mismatch", message + advice, target)
            for index, item in enumerate(target.items):
                self._bind(item, member(type_, index) or UNKNOWN)

    def _type(self, node: nodes.Node) -> Type:
        match node:
            case nodes.Const():
                return forms.type_of(node.value)
            case nodes.Name():
                return self._locals[node.name] if node.name in self._locals else self._declared(node.name)
            case nodes.Getattr():
                return self._field(node, self._type(node.node), _spelled(node.node), node.attr)
            case nodes.Getitem():
                return self._item(node)
            case nodes.List() | nodes.Tuple():
                return forms.exact_list([self._type(item) for item in node.items])
            case nodes.CondExpr():
                self._type(node.test)
                with self._conditional():
                    return either([self._type(node.expr1), self._type(node.expr2) if node.expr2 else STRING])
            case nodes.And() | nodes.Or():
                left = self._type(node.left)
                with self._conditional():
                    return either([left, self._type(node.right)])
            case nodes.BinExpr():
                return self._arithmetic(node)
            case nodes.Neg() | nodes.Pos():
                self._taken(f"`{node.operator}`", node.node, _NUMERIC)
                return NUMBER
            case nodes.Compare():
                return self._comparison(node)
            case nodes.Filter() | nodes.Test():
                return self._applied(node)
            case nodes.Call():
                return self._call(node)
        for part in node.iter_child_nodes():
            self._type(part)
        return _NODE_RESULTS.get(type(node), UNKNOWN)

    def _declared(self, name: str) -> Type:
        binding = self._scope.lookup(name)
        return UNKNOWN if binding is None else read_type(binding.type)

    def _field(self, node: nodes.Node, target: Type, owner: str, key: str | int) -> Type:
        found = member(target, key)
        if self._is_forgiven:
            self._tested_keys.add(key)
        if found is not None or key in self._tested_keys or (target == forms.NULL and self._is_conditional):
            return found or UNKNOWN
        return self._fault("unknown-field", messages.unknown_field(owner, target, key), node)

    def _item(self, node: nodes.Getitem) -> Type:
        target = self._type(node.node)
        if isinstance(node.arg, nodes.Const) and type(node.arg.value) in (str, int):
            return self._field(node, target, _spelled(node.node), node.arg.value)
        index, kinds = self._type(node.arg), forms.kinds(target)
        if not isinstance(node.arg, nodes.Slice):
            return item_type(target) if kinds == {"array"} and forms.kinds(index) <= _NUMERIC else UNKNOWN
        if not kinds & {"array", "string"}:
            message = f"Only a list or a text can be sliced, and this is `{describe_type(target)}`."
            return self._fault("type-mismatch", message, node)
        return _same_items(target)

    def _taken(self, taker: str, node: nodes.Node, wanted: frozenset[str]) -> Type:
        type_ = self._type(node)
        if forms.kinds(type_) & wanted or (type_ == forms.NULL and self._is_conditional):
            return type_
        advice = (
            " Convert it with `| float`." if wanted == _NUMERIC and "string" in forms.kinds(type_) else ""
        )
        message = f"{taker} needs {_WANTED[wanted]}, but `{_spelled(node)}` is `{describe_type(type_)}`."
        return self._fault("type-mismatch", message + advice, node)

    def _arithmetic(self, node: nodes.BinExpr) -> Type:
        left, right, symbol = self._type(node.left), self._type(node.right), node.operator
        if symbol == "%" and isinstance(node.right, nodes.Tuple):
            return STRING
        pairs = [(one, other) for one in sorted(forms.kinds(left)) for other in sorted(forms.kinds(right))]
        if results := [result for pair in pairs if (result := _calculated(symbol, *pair)) is not None]:
            return either(results)
        return self._clash(symbol, left, right, node, " Join texts with `~`." if symbol == "+" else "")

    def _comparison(self, node: nodes.Compare) -> Type:
        left = self._type(node.expr)
        for position, link in enumerate(node.ops):
            with self._conditional(position > 0):
                right = self._type(link.expr)
                kinds = forms.kinds(left), forms.kinds(right)
                if link.op in ("in", "notin"):
                    self._note_tested(node.expr)
                    if not (kinds[1] & {"array", "object"} or "string" in kinds[0] & kinds[1]):
                        self._clash("in", left, right, node)
                elif link.op not in ("eq", "ne"):
                    are_numbers = kinds[0] & _NUMERIC and kinds[1] & _NUMERIC
                    if not (are_numbers or kinds[0] & kinds[1] & {"array", "string"}):
                        symbol = {"lt": "<", "lteq": "<=", "gt": ">", "gteq": ">="}[link.op]
                        self._clash(symbol, left, right, node)
            left = right
        return BOOLEAN

    def _clash(self, symbol: str, left: Type, right: Type, node: nodes.Node, advice: str = "") -> Type:
        message = f"A template cannot use `{symbol}` on `{describe_type(left)}` and `{describe_type(right)}`."
        return self._fault("type-mismatch", message + advice, node)

    def _note_tested(self, key: nodes.Node) -> None:
        if isinstance(key, nodes.Const) and isinstance(key.value, str):
            self._tested_keys.add(key.value)

    def _applied(self, node: nodes.Filter | nodes.Test) -> Type:
        name, was_forgiven = node.name, self._is_forgiven
        self._is_forgiven |= name in _FORGIVING
        if node.node is None:
            operand = UNKNOWN
        elif name in _TAKES:
            operand = self._taken(f"`{name}`", node.node, _TAKES[name])
        else:
            operand = self._type(node.node)
        self._is_forgiven = was_forgiven
        with self._conditional(name in _FORGIVING):
            self._arguments(node)
        if isinstance(node, nodes.Test):
            self._tests_kinds |= name not in _FORGIVING
            return BOOLEAN
        self._check_applied_name(node)
        column = self._column(node, _items(operand))
        if name == "map" and not node.args:
            return forms.array(rest=column)
        if name in ("first", "last", "max", "min"):
            return _items(operand)
        if name in ("list", "sort", "unique") or name in _SELECTING:
            return forms.array(rest=_items(operand))
        if name in ("items", "dictsort"):
            return _pairs(operand)
        return _same_items(operand) if name == "reverse" else _FILTER_RESULTS.get(name, UNKNOWN)

    def _check_applied_name(self, node: nodes.Filter) -> None:
        """`map` is given a filter by its name, and `select` and its kin a test."""
        if node.name != "map" and node.name not in _SELECTING:
            return
        kind, table = ("filter", FILTERS) if node.name == "map" else ("test", TESTS)
        for name in node.args[node.name.endswith("attr") :][:1]:
            if isinstance(name, nodes.Const) and isinstance(name.value, str) and name.value not in table:
                advice = " For a field, write `map(attribute='field')`." if node.name == "map" else ""
                self._fault("bad-expression", unknown(kind, name.value, table) + advice, name)

    def _column(self, node: nodes.Filter, item: Type) -> Type:
        """The type of the items' field that a filter names."""
        named = {str(keyword.key): keyword.value for keyword in node.kwargs}
        position = _ATTRIBUTE_POSITIONS.get(node.name, len(node.args))
        path = node.args[position] if position < len(node.args) else named.get("attribute")
        if node.name not in _TAKES or not isinstance(path, nodes.Const) or not isinstance(path.value, str):
            return UNKNOWN
        if "default" in named or (node.name == "map" and node.args):
            return UNKNOWN
        following = node.args[1:2]
        if node.name == "groupby" and following:
            return UNKNOWN
        if any(isinstance(test, nodes.Const) and test.value in _FORGIVING for test in following):
            self._tested_keys.update(path.value.split("."))
        found = item
        for dotted in path.value.split(",") if node.name == "sort" else [path.value]:
            found, owner = item, "item"
            for key in dotted.split("."):
                found, owner = self._field(path, found, owner, key), spelled(owner, key)
        return found

    def _arguments(self, node: nodes.Filter | nodes.Test | nodes.Call) -> None:
        for argument in (*node.args, *node.kwargs):
            self._type(argument)

    def _call(self, node: nodes.Call) -> Type:
        callee = node.node
        target = self._type(callee.node) if isinstance(callee, nodes.Getattr) else UNKNOWN
        self._arguments(node)
        if not isinstance(callee, nodes.Getattr):
            is_range = isinstance(callee, nodes.Name) and callee.name == "range"
            return forms.array(rest=INTEGER) if is_range else UNKNOWN
        name = callee.attr
        owners = {forms.KINDS.get(kind) for kind, methods in METHODS_OF_TYPE.items() if name in methods}
        if target and name != "cycle" and not owners & forms.kinds(target):
            message = f"`{_spelled(callee.node)}` has no method `{name}`: it is `{describe_type(target)}`."
            return self._fault("type-mismatch", message + method_advice(name), callee)
        if name == "get" and node.args:
            self._note_tested(node.args[0])
        return _pairs(target) if name == "items" else _METHOD_RESULTS.get(name, UNKNOWN)


def _spelled(node: nodes.Node) -> str:
    match node:
        case nodes.Name():
            return node.name
        case nodes.Getattr():
            return spelled(_spelled(node.node), node.attr)
        case nodes.Getitem(arg=nodes.Const(value=str() | int() as key)):
            return spelled(_spelled(node.node), key)
    return "(...)"


def _is_empty(type_: Type) -> bool:
    return type_.get("maxItems") == 0


def _items(type_: Type) -> Type:
    """What a loop goes over: a list's items, an object's keys or a text's characters."""
    kinds = forms.kinds(type_)
    return either([item_type(type_)] * ("array" in kinds) + [STRING] * bool(kinds & {"object", "string"}))


def _same_items(type_: Type) -> Type:
    return STRING if forms.kinds(type_) == {"string"} else either([forms.array(rest=_items(type_)), type_])


def _pairs(type_: Type) -> Type:
    # An object may hold more fields than it declares, so only a map's values are known.
    values = type_.get("additionalProperties") if "properties" not in type_ else None
    return forms.array(rest=forms.exact_list([STRING, values or UNKNOWN]))


def _calculated(symbol: str, left: str, right: str) -> Type | None:
    """The result for two kinds of value. None if the operator does not take them."""
    if left in _NUMERIC and right in _NUMERIC:
        return NUMBER
    if symbol == "%" and left == "string":
        return STRING
    if symbol == "*" and left in _NUMERIC:
        left, right = right, left
    fits = right in _NUMERIC if symbol == "*" else symbol == "+" and left == right
    return forms.BARE[left] if fits and left in ("array", "string") else None
