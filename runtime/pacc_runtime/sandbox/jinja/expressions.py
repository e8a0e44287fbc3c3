"""Turns Jinja's expression nodes into closures. A node without a case here is a fault."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeAlias

from jinja2 import nodes

from pacc_runtime.errors import EvaluationError
from pacc_runtime.sandbox.jinja import calls
from pacc_runtime.sandbox.jinja.filters import FILTERS, unknown
from pacc_runtime.sandbox.jinja.meter import Meter, Undefined, describe
from pacc_runtime.sandbox.jinja.operators import (
    COMPARISONS,
    TESTS,
    calculate,
    checked,
    format_percent,
    number,
    whole,
)
from pacc_runtime.sandbox.jinja.parser import MAX_LEVELS, TOO_DEEP, Unreadable
from pacc_runtime.sandbox.jinja.template import TemplateFault, TemplateUse, spelled
from pacc_runtime.values import shorten, well_formed

Scope: TypeAlias = dict[str, Any]
Evaluator: TypeAlias = Callable[[Meter, Scope], Any]

# Where the text of a `filter` or `set` block waits for its filters. No template can spell this name.
CAPTURED = ""
_MAX_FAULTS = 100
_signature = lru_cache(maxsize=256)(inspect.signature)


class ExpressionReader:
    """Each method adds what running its closure costs, apart from the size of the data, to `steps`."""

    def __init__(self, declared: frozenset[str]) -> None:
        self.declared = declared
        self.uses: list[TemplateUse] = []
        self.possible_uses: list[TemplateUse] = []
        self.faults: list[TemplateFault] = []
        # The template's own names, with whether each is surely set by now.
        self.locals: dict[str, bool] = {}
        self.is_guarded = False
        self.steps = 0.0
        self.depth = 0

    def refuse(self, message: str, node: nodes.Node) -> Evaluator:
        self.faults.append(TemplateFault(well_formed(message), node.lineno or 0))
        if len(self.faults) >= _MAX_FAULTS:
            raise Unreadable("The template has more faults than are shown.", node.lineno or 0)
        return lambda meter, scope: None

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Inside, a read may not happen, or may fail without harm."""
        outer, self.is_guarded = self.is_guarded, True
        yield
        self.is_guarded = outer

    def descend(self, node: nodes.Node) -> None:
        self.depth += 1
        self.steps += 1
        if self.depth > MAX_LEVELS:
            raise Unreadable(TOO_DEEP, node.lineno or 0)

    def value(self, node: nodes.Node) -> Evaluator:
        self.descend(node)
        evaluator = self._value(node)
        self.depth -= 1
        return evaluator

    def _value(self, node: nodes.Node) -> Evaluator:
        match node:
            case nodes.Const() | nodes.TemplateData():
                return self.constant(node)
            case nodes.Name() | nodes.Getattr() | nodes.Getitem():
                return self.path(node)
            case nodes.List() | nodes.Tuple():
                self.steps += 3
                items = [self.value(item) for item in node.items]
                return lambda meter, scope: [item(meter, scope) for item in items]
            case nodes.Dict():
                self.steps += 3 + 2 * len(node.items)
                pairs = [(self.value(pair.key), self.value(pair.value)) for pair in node.items]
                return lambda meter, scope: {
                    _key(meter, key(meter, scope)): item(meter, scope) for key, item in pairs
                }
            case nodes.Concat():
                self.steps += 6
                parts = [self.value(part) for part in node.nodes]
                return lambda meter, scope: meter.join([meter.text(part(meter, scope)) for part in parts])
            case nodes.CondExpr():
                return self.conditional(node)
            case nodes.BinExpr():
                return self.binary(node)
            case nodes.UnaryExpr():
                return self.unary(node)
            case nodes.Compare():
                return self.comparison(node)
            case nodes.Filter() | nodes.Test():
                return self.applied(node)
            case nodes.Call():
                return self.call(node)
        return self.refuse("This kind of expression is not allowed in a template.", node)

    def constant(self, node: nodes.Const | nodes.TemplateData) -> Evaluator:
        value = node.value if isinstance(node, nodes.Const) else node.data
        if isinstance(value, str) and well_formed(value) != value:
            return self.refuse("The text holds half of a character (a lone surrogate).", node)
        try:
            checked(value)
        except EvaluationError as error:
            return self.refuse(str(error), node)
        return lambda meter, scope: value

    def path(self, node: nodes.Node) -> Evaluator:
        """A name or any other value, and the constant keys that follow it."""
        keys: list[str | int] = []
        while isinstance(node, nodes.Getattr | nodes.Getitem) and (key := _constant_key(node)) is not None:
            if isinstance(node, nodes.Getattr) and node.attr.startswith("__") and node.attr.endswith("__"):
                advice = f'To read a field of that name in your data, write `["{shorten(node.attr)}"]`.'
                self.refuse(f"`.{shorten(node.attr)}` is not allowed. {advice}", node)
            keys.append(key)
            node = node.node
        keys.reverse()
        if isinstance(node, nodes.Name):
            owner = node.name
            if owner == "steps" and owner not in self.declared and owner not in self.locals:
                if not keys or not isinstance(keys[0], str):
                    return self.refuse('`steps` needs an id written out, as in `steps["my-id"]`.', node)
                owner = str(keys.pop(0))
                root = self.plan_name(owner, keys, node)
            else:
                root = self.name(node, keys)
        else:
            owner, root = "(...)", self.item(node) if isinstance(node, nodes.Getitem) else self.value(node)
        reads = []
        for key in keys:
            reads.append((key, f"`{owner}`"))
            owner = spelled(owner, key)
        self.steps += len(keys)

        def read(meter: Meter, scope: Scope) -> Any:
            value = root(meter, scope)
            for key, owner in reads:
                value = meter.lookup(value, key, owner)
            return value

        return read if reads else root

    def name(self, node: nodes.Name, keys: list[str | int]) -> Evaluator:
        name = node.name
        if name not in self.locals:
            if name == "null" and name not in self.declared:
                return lambda meter, scope: None
            return self.plan_name(name, keys, node)
        if not self.locals[name]:
            self.possible_uses.append(TemplateUse(name, (), node.lineno))
        return lambda meter, scope: scope[name] if name in scope else _variable(meter, name)

    def plan_name(self, name: str, keys: list[str | int], node: nodes.Node) -> Evaluator:
        self.uses.append(TemplateUse(name, () if self.is_guarded else tuple(keys), node.lineno))
        return lambda meter, scope: _variable(meter, name)

    def item(self, node: nodes.Getitem) -> Evaluator:
        target = self.value(node.node)
        self.steps += 2
        if not isinstance(node.arg, nodes.Slice):
            key = self.value(node.arg)
            owner = f"`{shorten(node.node.name)}`" if isinstance(node.node, nodes.Name) else "The value"
            return lambda meter, scope: meter.lookup(target(meter, scope), key(meter, scope), owner)
        self.steps += 8
        bounds = [
            self.value(bound or nodes.Const(None)) for bound in (node.arg.start, node.arg.stop, node.arg.step)
        ]
        return lambda meter, scope: _sliced(
            meter, target(meter, scope), [bound(meter, scope) for bound in bounds]
        )

    def conditional(self, node: nodes.CondExpr) -> Evaluator:
        test = self.value(node.test)
        with self.guarded():
            then, otherwise = self.value(node.expr1), self.value(node.expr2 or nodes.Const(""))
        return lambda meter, scope: then(meter, scope) if test(meter, scope) else otherwise(meter, scope)

    def binary(self, node: nodes.BinExpr) -> Evaluator:
        left, symbol = self.value(node.left), node.operator
        if symbol in ("and", "or"):
            with self.guarded():
                right = self.value(node.right)
            if symbol == "and":
                return lambda meter, scope: left(meter, scope) and right(meter, scope)
            return lambda meter, scope: left(meter, scope) or right(meter, scope)
        right = self.value(node.right)
        self.steps += 5
        if symbol == "%" and isinstance(node.right, nodes.Tuple):
            return lambda meter, scope: format_percent(
                meter, meter.text(left(meter, scope)), right(meter, scope), {}
            )
        return lambda meter, scope: calculate(meter, symbol, left(meter, scope), right(meter, scope))

    def unary(self, node: nodes.UnaryExpr) -> Evaluator:
        operand, symbol = self.value(node.node), node.operator
        if symbol == "not":
            return lambda meter, scope: not operand(meter, scope)
        self.steps += 6
        sign = -1 if symbol == "-" else 1
        return lambda meter, scope: calculate(meter, "*", sign, number(operand(meter, scope)))

    def comparison(self, node: nodes.Compare) -> Evaluator:
        first = self.value(node.expr)
        links = [(COMPARISONS[link.op], self.value(link.expr)) for link in node.ops]
        self.steps += 3 * len(links)

        def compare(meter: Meter, scope: Scope) -> bool:
            left = first(meter, scope)
            for holds, operand in links:
                right = operand(meter, scope)
                if not holds(meter, left, right):
                    return False
                left = right
            return True

        return compare

    def applied(self, node: nodes.Filter | nodes.Test) -> Evaluator:
        kind, table = ("filter", FILTERS) if isinstance(node, nodes.Filter) else ("test", TESTS)
        forgiving = node.name in ("default", "d", "defined", "undefined")
        outer, self.is_guarded = self.is_guarded, self.is_guarded or forgiving
        operand: Evaluator = self.value(node.node) if node.node else lambda meter, scope: scope[CAPTURED]
        if node.name not in table:
            advice = calls.method_advice(node.name) if kind == "filter" else ""
            self.refuse(unknown(kind, node.name, {} if advice else table) + advice, node)
        function = table.get(node.name, _anything)
        if not forgiving:
            self.is_guarded = outer
            return self.invocation(node, node.name, function, [operand])
        self.steps += 2
        if kind == "test":
            self.is_guarded = outer
            self.invocation(node, node.name, function, [operand])
            return _is_defined(operand, node.name == "defined")
        given = self.invocation(node, node.name, _default_arguments, [])
        self.is_guarded = outer
        return _with_default(operand, given)

    def call(self, node: nodes.Call) -> Evaluator:
        callee = node.node
        if isinstance(callee, nodes.Getattr):
            target = self.value(callee.node)
            if callee.attr not in calls.METHODS:
                advice = calls.method_advice(callee.attr)
                self.refuse(unknown("method", callee.attr, {} if advice else calls.METHODS) + advice, callee)
            self.steps += 3
            return self.invocation(node, callee.attr, calls.method(callee.attr), [target])
        if isinstance(callee, nodes.Name) and callee.name in calls.FUNCTIONS:
            return self.invocation(node, callee.name, calls.FUNCTIONS[callee.name], [])
        if isinstance(callee, nodes.Name):
            as_filter = {"len": "length", "str": "string", "sorted": "sort"}.get(callee.name, callee.name)
            advice = f" Write `value | {as_filter}`." if as_filter in FILTERS else ""
            self.refuse(unknown("function", callee.name, {} if advice else calls.FUNCTIONS) + advice, callee)
        else:
            self.refuse("Only a built-in function or method can be called, by its name.", node)
        return self.invocation(node, "", _anything, [])

    def invocation(
        self,
        node: nodes.Call | nodes.Filter | nodes.Test,
        name: str,
        function: Callable[..., Any],
        leading: list[Evaluator],
    ) -> Evaluator:
        if node.dyn_args or node.dyn_kwargs:
            self.refuse("`*` and `**` cannot spread arguments in a template.", node)
        arguments = leading + [self.value(argument) for argument in node.args]
        named = {str(keyword.key): self.value(keyword.value) for keyword in node.kwargs}
        self.steps += 9 + len(named)
        try:
            _signature(function).bind(None, *arguments, **named)
        except TypeError as error:
            return self.refuse(f"`{name}` cannot be called this way: {shorten(str(error))}.", node)

        def invoke(meter: Meter, scope: Scope) -> Any:
            values = [argument(meter, scope) for argument in arguments]
            keywords = {key: argument(meter, scope) for key, argument in named.items()} if named else {}
            try:
                return function(meter, *values, **keywords)
            except (TypeError, ValueError, ArithmeticError):
                given = ", ".join(describe(value) for value in (*values[:10], *keywords.values()))
                raise EvaluationError(
                    f"The template's `{name}` cannot use what it is given: {given}."
                ) from None

        return invoke


def _anything(*arguments: Any, **named: Any) -> None:
    """Stands for a function that was refused, so that its arguments are still read."""


def _constant_key(node: nodes.Getattr | nodes.Getitem) -> str | int | None:
    if isinstance(node, nodes.Getattr):
        return node.attr
    key = node.arg.value if isinstance(node.arg, nodes.Const) else None
    return key if isinstance(key, str) or (type(key) is int and key < 1 << 53) else None


def _variable(meter: Meter, name: str) -> Any:
    if name not in meter.variables:
        meter.spend(8)
        raise Undefined(meter.variables, name, "")
    return meter.variables[name]


def _key(meter: Meter, value: Any) -> str:
    if not isinstance(value, str | int):
        raise EvaluationError(
            f"A field's name is a text or an integer, and the template gave {describe(value)}."
        )
    key = meter.text(value)
    meter.spend(len(key) >> 5)
    return key


def _sliced(meter: Meter, value: Any, bounds: list[Any]) -> Any:
    if not isinstance(value, str | list):
        raise EvaluationError(
            f"The template slices {describe(value)}, and only a list or a text can be sliced."
        )
    if bounds[2] == 0:
        raise EvaluationError("The step of a slice cannot be zero.")
    part = value[slice(*(None if bound is None else whole(bound) for bound in bounds))]
    meter.spend(len(part) / (16 if isinstance(part, str) else 8))
    return part


def _is_defined(operand: Evaluator, wanted: bool) -> Evaluator:
    def test(meter: Meter, scope: Scope) -> bool:
        try:
            operand(meter, scope)
        except Undefined:
            meter.spend(8)
            return not wanted
        return wanted

    return test


def _default_arguments(meter: Meter, default_value: Any = "", boolean: bool = False) -> tuple[Any, bool]:
    return default_value, boolean


def _with_default(operand: Evaluator, arguments: Evaluator) -> Evaluator:
    def apply(meter: Meter, scope: Scope) -> Any:
        try:
            value = operand(meter, scope)
        except Undefined:
            meter.spend(8)
            return arguments(meter, scope)[0]
        if value:
            return value
        fallback, boolean = arguments(meter, scope)
        return fallback if boolean else value

    return apply
