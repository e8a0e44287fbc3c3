"""Marks the value of an expression, given the marks of the plan's names.

Only what is listed here keeps marks apart. The value of anything else is computed from all that it mentions.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from pacc.checker import marks, types
from pacc.checker.marks import TRUSTED, Mark, any_part, chosen, computed, either, list_of, member
from pacc.checker.types import forms
from pacc.checker.types.reader import read_type
from pacc.expressions import tree
from pacc.expressions.parser import parse_expression
from pacc.expressions.references import Path, as_path
from pacc.expressions.tree import ExpressionError, Node
from pacc_runtime.values import Schema

_Locals: TypeAlias = Mapping[str, Mark]

_COMPARISONS = frozenset({"===", "!==", "==", "!=", "<", "<=", ">", ">=", "in"})
_TESTS = frozenset({"includes", "startsWith", "endsWith", "test", "has", "hasOwnProperty"})
# Each gives one text for each choice.
_RESPELLINGS = frozenset({"toLowerCase", "toUpperCase", "trim"})
_SORTS = frozenset({"sort", "toSorted"})
_REVERSALS = frozenset({"reverse", "toReversed"})
_ITERATIONS = frozenset({"map", "flatMap", "filter", "find", "findLast", "some", "every"})
_LIST_MAKERS = (
    _SORTS | _REVERSALS | {"map", "flatMap", "filter", "flat", "split", "keys", "values", "entries"}
)
_CHANGES = frozenset(
    {"push", "unshift", "splice", "pop", "shift", "fill", "assign", "add", "delete", "clear"}
)


class Fact(NamedTuple):
    """What holds for a part of a name's value whenever a condition is true."""

    name: str
    path: Path
    mark: Mark


def mark_expression(
    text: str, variables: Mapping[str, Mark], schemas: Mapping[str, Schema]
) -> tuple[Mark, Sequence[Fact]]:
    unknown = computed(*variables.values())
    if not unknown.level:
        return TRUSTED, ()
    try:
        node = parse_expression(text)
    except ExpressionError:
        return unknown, ()
    if _may_change_something(node):
        return unknown, ()
    marker = _Marker(variables, schemas, unknown)
    return marker.mark(node, {}), marker.facts(node)


def _may_change_something(node: Node) -> bool:
    """A change reaches every alias of a container, and aliases are not followed."""
    has_body = sorts = False
    for part in tree.walk(node):
        match part:
            case tree.Assignment() | tree.Update() | tree.Unary("delete") | tree.Invocation(tree.Index()):
                return True
            case tree.Invocation(tree.Member(_, method)):
                if method in _CHANGES or method.startswith("set"):
                    return True
                sorts |= method in ("sort", "reverse")
            case tree.Block():
                has_body = True
    return has_body and sorts


class _Marker:
    """Visits each node once. `local` holds the parameters of the callbacks around it."""

    def __init__(self, variables: Mapping[str, Mark], schemas: Mapping[str, Schema], unknown: Mark) -> None:
        self._variables = variables
        self._schemas = schemas
        self._unknown = unknown
        self._facts: dict[int, list[Fact]] = {}

    def facts(self, node: tree.Statement) -> list[Fact]:
        return self._facts.get(id(node), [])

    def mark(self, node: tree.Statement, local: _Locals) -> Mark:
        match node:
            case tree.Member(target, key) | tree.Index(target, tree.Scalar(str() as key)):
                if target == tree.Name("steps") and "steps" not in local and "steps" not in self._variables:
                    return self._variables.get(key, self._unknown)
                return member(self.mark(target, local), key)
            case tree.Index(target, tree.Scalar(position)) if type(position) is int:
                return member(self.mark(target, local), position)
            case tree.Index(target, index):
                return self._pick(target, self.mark(target, local), self.mark(index, local), local)
            case tree.Name(name) if name in local:
                return local[name]
            case tree.Name(name) | tree.Declared(name):
                return self._variables.get(name, self._unknown if name == "steps" else TRUSTED)
            case tree.Conditional(test, then, otherwise):
                chooser = self.mark(test, local)
                return chosen(either(self.mark(then, local), self.mark(otherwise, local)), chooser)
            case tree.Unary("!" | "typeof", operand):
                return chosen(TRUSTED, self.mark(operand, local))
            case tree.Binary():
                return self._binary(node, local)
            case tree.ArrayLiteral(items):
                return self._list(items, local)
            case tree.ObjectLiteral():
                return self._object(node, local)
            case tree.Invocation(tree.Member(target, method), arguments):
                return self._call(node, target, method, arguments, local)
            case tree.Arrow() | tree.Block():
                return self._mentioned(node, local)
        return computed(*(self.mark(child, local) for child in tree.children(node)))

    def _mentioned(self, node: tree.Statement, local: _Locals) -> Mark:
        names = (part for part in tree.walk(node) if isinstance(part, tree.Name | tree.Declared))
        return computed(*(self.mark(name, local) for name in names))

    def _binary(self, node: tree.Binary, local: _Locals) -> Mark:
        left, right = self.mark(node.left, local), self.mark(node.right, local)
        if node.operator == "&&":
            self._facts[id(node)] = self.facts(node.left) + self.facts(node.right)
            # The left side is the value only if it is empty, zero, false or null.
            return chosen(right, left.own)
        if node.operator in ("||", "??"):
            return chosen(either(left, right), left.own)
        if node.operator == "===":
            self._note_equal(node, node.left, right, local)
            self._note_equal(node, node.right, left, local)
        return chosen(TRUSTED, left, right) if node.operator in _COMPARISONS else computed(left, right)

    def _list(self, items: Sequence[Node], local: _Locals) -> Mark:
        if not any(isinstance(item, tree.Spread) for item in items):
            return marks.tuple_of([self.mark(item, local) for item in items])
        return _concatenated(
            [
                self.mark(item.operand, local) if isinstance(item, tree.Spread) else self._list([item], local)
                for item in items
            ]
        )

    def _object(self, node: tree.ObjectLiteral, local: _Locals) -> Mark:
        earlier = TRUSTED
        fields: dict[str, Mark] = {}
        for entry in node.entries:
            if isinstance(entry, tree.Spread):
                # It may lack any field, so what came before it stays possible.
                earlier, fields = either(_overlaid(earlier, fields), self.mark(entry.operand, local)), {}
            elif isinstance(entry.key, str):
                fields[entry.key] = self.mark(entry.value, local)
            else:
                added = computed(self.mark(entry.key, local), self.mark(entry.value, local))
                earlier, fields = either(_overlaid(earlier, fields), added), {}
        return _overlaid(earlier, fields)

    def _pick(self, target: Node, held: Mark, index: Mark, local: _Locals) -> Mark:
        if index.whole.level and not held.is_list and not self._is_surely(target, local, "array", "object"):
            # It may be a text, which this would cut.
            return computed(held, index)
        return chosen(any_part(held), index)

    def _call(self, node: Node, target: Node, method: str, arguments: Sequence[Node], local: _Locals) -> Mark:
        held = self.mark(target, local)
        if method in _ITERATIONS and len(arguments) == 1:
            return self._iterate(node, target, held, method, arguments[0], local)
        item = any_part(held)
        if method in _SORTS and len(arguments) <= 1:
            order = self._apply(arguments[0], (item, item), local) if arguments else item
            return list_of(item, held.own, order)
        if method in _REVERSALS:
            return list_of(item, held.own)
        given = [self.mark(argument, local) for argument in arguments]
        is_list = held.is_list or self._is_surely(target, local, "array")
        if method in _TESTS:
            if method == "includes" and is_list and arguments:
                self._note_equal(node, arguments[0], item, local)
            return chosen(TRUSTED, held, *given)
        if method == "at" and len(given) == 1:
            return self._pick(target, held, given[0], local)
        if method == "slice" and is_list:
            return list_of(item, held.own, *given)
        if method == "concat" and is_list:
            return _concatenated([held, *map(_as_list, given)])
        if method in _RESPELLINGS and not given:
            return held.whole
        return computed(held, *given)

    def _iterate(
        self, node: Node, target: Node, held: Mark, method: str, callback: Node, local: _Locals
    ) -> Mark:
        item = any_part(held)
        result = self._apply(callback, (item, marks.length(held), held), local)
        if method == "map":
            return list_of(result, held.own)
        if method == "flatMap":
            return list_of(any_part(_as_list(result)), held.own, result.own)
        outer_facts = []
        if isinstance(callback, tree.Arrow):
            bound = [name.id for pattern in callback.parameters for name in tree.bound_names(pattern)]
            for fact in self.facts(callback.body):
                if fact.name not in bound:
                    outer_facts.append(fact)
                elif callback.parameters[0] == tree.Name(fact.name) and bound.count(fact.name) == 1:
                    item = marks.vouched(item, fact.path, fact.mark)
        if method == "filter":
            return list_of(item, held.own, result)
        if method == "some":
            self._facts[id(node)] = outer_facts
        elif method == "every":
            if path := self._path(target, local):
                self._facts[id(node)] = [Fact(*path, list_of(item, held.own))]
        else:
            return chosen(item, held.own, result)
        return chosen(TRUSTED, held.own, result)

    def _apply(self, callback: Node, given: Sequence[Mark], local: _Locals) -> Mark:
        if not isinstance(callback, tree.Arrow):
            return computed(self.mark(callback, local), *given)
        inner = dict(local)
        if not self._bind(tree.ArrayLiteral(callback.parameters), marks.tuple_of(given), inner):
            return computed(self._mentioned(callback, local), *given)
        return self.mark(callback.body, inner)

    def _bind(self, pattern: Node, value: Mark, local: dict[str, Mark]) -> bool:
        """False if the pattern has a default, a rest or a computed key."""
        match pattern:
            case tree.Name(name):
                local[name] = value
                return True
            case tree.ArrayLiteral(items):
                return all(self._bind(item, member(value, index), local) for index, item in enumerate(items))
            case tree.ObjectLiteral(entries):
                return all(
                    isinstance(entry, tree.Property)
                    and isinstance(entry.key, str)
                    and self._bind(entry.value, member(value, entry.key), local)
                    for entry in entries
                )
        return isinstance(pattern, tree.Hole)

    def _note_equal(self, condition: Node, subject: Node, other: Mark, local: _Locals) -> None:
        if not other.is_untrusted and (path := self._path(subject, local)):
            known = chosen(other.whole, self._unknown)
            self._facts.setdefault(id(condition), []).append(Fact(*path, known))

    def _path(self, node: Node, local: _Locals) -> tuple[str, Path] | None:
        """None also for a plan's name that is reached past a parameter of the same name."""
        found, root = as_path(node, self._variables), node
        while isinstance(root, tree.Member | tree.Index):
            root = root.target
        if found is None or root == tree.Name(found[0]):
            return found
        return None if found[0] in local or "steps" in local else found

    def _is_surely(self, node: Node, local: _Locals, *kinds: str) -> bool:
        match node:
            case tree.ArrayLiteral():
                return "array" in kinds
            case tree.ObjectLiteral():
                return "object" in kinds
            case tree.Invocation(tree.Member(target, "slice" | "concat")):
                return self._is_surely(target, local, "array")
            case tree.Invocation(tree.Member(_, method)):
                return method in _LIST_MAKERS
        found = self._path(node, local)
        if found is None or found[0] in local:
            return False
        type_ = read_type(self._schemas.get(found[0], {}))
        for key in found[1]:
            type_ = types.member(type_, key) or forms.UNKNOWN
        return bool(type_) and all(branch.get("type") in (*kinds, "null") for branch in forms.branches(type_))


def _as_list(mark: Mark) -> Mark:
    """`concat` and `flatMap` take a list's items, and any other value as one item."""
    return mark if mark.is_list else list_of(either(mark, any_part(mark)), mark.own)


def _concatenated(lists: Sequence[Mark]) -> Mark:
    return list_of(either(*map(any_part, lists)), *(each.own for each in lists))


def _overlaid(base: Mark, fields: Mapping[str, Mark]) -> Mark:
    return marks.container({**base.fields, **fields}, base.rest or base, base.own)
