"""Turns Jinja's statement nodes into closures. A node without a case here is a fault.

As in Jinja, each round of a loop has a scope of its own, and `if` has none.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from jinja2 import nodes

from pacc_runtime.errors import EvaluationError
from pacc_runtime.sandbox.jinja.calls import Loop, Namespace
from pacc_runtime.sandbox.jinja.expressions import CAPTURED, Evaluator, ExpressionReader, Scope
from pacc_runtime.sandbox.jinja.meter import Meter, describe
from pacc_runtime.sandbox.jinja.parser import Unreadable, parse
from pacc_runtime.sandbox.jinja.template import Template, TemplateFault
from pacc_runtime.values import well_formed

# Appends to the output. It returns `break` or `continue` to leave a loop's round.
Runner: TypeAlias = Callable[[Meter, Scope, list[str]], str | None]
Binder: TypeAlias = Callable[[Meter, Scope, Any], None]

_MAX_LOCALS = 100
_TAGS = {
    "FromImport": "from",
    "CallBlock": "call",
    "ScopedEvalContextModifier": "autoescape",
    "Scope": "autoescape",
}


def read_template(text: str, declared: frozenset[str]) -> Template:
    reader = _Reader(declared)
    try:
        statements = parse(text).body
        body = reader.captured(statements, None)
    except Unreadable as error:
        return Template(None, faults=(*reader.faults, TemplateFault(well_formed(str(error)), error.offset)))
    return Template(
        None if reader.faults else lambda meter: body(meter, {}),
        tuple(sorted(reader.uses, key=lambda use: use.offset)),
        tuple(sorted(reader.faults, key=lambda fault: fault.offset)),
        tuple(reader.possible_uses),
        statements,
    )


class _Reader(ExpressionReader):
    is_in_loop = False

    @contextmanager
    def scoped(self, is_in_loop: bool) -> Iterator[None]:
        outer = self.locals, self.is_in_loop
        self.locals, self.is_in_loop = dict(self.locals), is_in_loop
        yield
        self.locals, self.is_in_loop = outer

    def block(self, body: list[nodes.Node], entry_steps: float = 0) -> Runner:
        """A block pays for its own statements when it starts."""
        outer, self.steps = self.steps, 2 + entry_steps
        runners = [self.statement(node) for node in body]
        steps, self.steps = self.steps, outer

        def run(meter: Meter, scope: Scope, output: list[str]) -> str | None:
            meter.spend(steps)
            for runner in runners:
                if leaving := runner(meter, scope, output):
                    return leaving
            return None

        return run

    def statement(self, node: nodes.Node) -> Runner:
        self.descend(node)
        runner = self._statement(node)
        self.depth -= 1
        return runner

    def _statement(self, node: nodes.Node) -> Runner:
        match node:
            case nodes.Output():
                return _printing([self.value(part) for part in node.nodes])
            case nodes.If():
                return self.branches(node)
            case nodes.For():
                return self.loop(node)
            case nodes.Assign():
                return _assigning(self.value(node.node), self.binder(node.target))
            case nodes.AssignBlock():
                return _assigning(self.captured(node.body, node.filter), self.binder(node.target))
            case nodes.FilterBlock():
                return _printing([self.captured(node.body, node.filter)])
            case nodes.With():
                return self.with_block(node)
            case nodes.Break() | nodes.Continue():
                word = type(node).__name__.lower()
                if not self.is_in_loop:
                    self.refuse(f"`{word}` can stand only in a `for`.", node)
                return lambda meter, scope, output: word
        tag = _TAGS.get(type(node).__name__, type(node).__name__.lower())
        self.refuse(
            f"The tag `{tag}` is not allowed. A template has `for`, `if`, `set`, `with` and `filter`.", node
        )
        return lambda meter, scope, output: None

    def captured(self, body: list[nodes.Node], filters: nodes.Filter | None) -> Evaluator:
        with self.scoped(is_in_loop=False):
            run = self.block(body, entry_steps=8 + len(self.locals) / 8)
            finish = self.value(filters) if filters else None

        def capture(meter: Meter, scope: Scope) -> Any:
            inner = dict(scope)
            output: list[str] = []
            run(meter, inner, output)
            text = inner[CAPTURED] = meter.join(output)
            return finish(meter, inner) if finish else text

        return capture

    def branches(self, node: nodes.If) -> Runner:
        before, outer_guard = self.locals, self.is_guarded
        cases = []
        outcomes = []
        for test, body in [
            *((case.test, case.body) for case in (node, *node.elif_)),
            (nodes.Const(True), node.else_),
        ]:
            self.locals = dict(before)
            condition = self.value(test)
            self.is_guarded = True
            cases.append((condition, self.block(body)))
            outcomes.append(self.locals)
        self.is_guarded = outer_guard
        names = {name for outcome in outcomes for name in outcome}
        self.locals = {name: all(outcome.get(name) for outcome in outcomes) for name in names}

        def run(meter: Meter, scope: Scope, output: list[str]) -> str | None:
            for condition, block in cases:
                if condition(meter, scope):
                    return block(meter, scope, output)
            return None

        return run

    def loop(self, node: nodes.For) -> Runner:
        if node.recursive:
            self.refuse("A loop cannot be `recursive`.", node)
        source = self.value(node.iter)
        outer, self.steps = self.steps, 2 + len(self.locals) / 8
        with self.scoped(is_in_loop=True):
            bind = self.binder(node.target)
            entry_steps = self.steps
            keep = self.value(node.test) if node.test else None
            filter_steps, self.steps = self.steps, outer + 10 + len(self.locals) / 8
            self.locals["loop"] = True
            body = self.block(node.body, entry_steps)
        with self.scoped(self.is_in_loop), self.guarded():
            otherwise = self.block(node.else_)

        def is_kept(meter: Meter, scope: Scope, item: Any, keep: Evaluator) -> Any:
            inner = dict(scope)
            bind(meter, inner, item)
            return keep(meter, inner)

        def run(meter: Meter, scope: Scope, output: list[str]) -> str | None:
            items = meter.items(source(meter, scope), filter_steps if keep else 1 / 4)
            if keep:
                items = [item for item in items if is_kept(meter, scope, item, keep)]
            loop = Loop(items)
            for index, item in enumerate(items):
                loop.index = index
                inner = {**scope, "loop": loop}
                bind(meter, inner, item)
                if body(meter, inner, output) == "break":
                    break
            return None if items else otherwise(meter, dict(scope), output)

        return run

    def with_block(self, node: nodes.With) -> Runner:
        values = [self.value(value) for value in node.values]
        with self.scoped(self.is_in_loop):
            binders = [self.binder(target) for target in node.targets]
            body = self.block(node.body, entry_steps=4 + len(self.locals) / 8)

        def run(meter: Meter, scope: Scope, output: list[str]) -> str | None:
            inner = dict(scope)
            for bind, value in zip(binders, values, strict=True):
                bind(meter, inner, value(meter, scope))
            return body(meter, inner, output)

        return run

    def binder(self, target: nodes.Node) -> Binder:
        self.steps += 1
        if isinstance(target, nodes.Tuple):
            self.steps += 4
            return _unpacking([self.binder(item) for item in target.items])
        if isinstance(target, nodes.NSRef):
            return _setting_field(target.name, target.attr)
        assert isinstance(target, nodes.Name)
        name = target.name
        self.locals[name] = True
        if len(self.locals) > _MAX_LOCALS:
            raise Unreadable(f"A template can set {_MAX_LOCALS} names at most.", target.lineno)
        return lambda meter, scope, value: scope.__setitem__(name, value)


def _printing(parts: list[Evaluator]) -> Runner:
    def run(meter: Meter, scope: Scope, output: list[str]) -> None:
        for part in parts:
            value = part(meter, scope)
            output.append(value if type(value) is str else meter.text(value))

    return run


def _assigning(value: Evaluator, bind: Binder) -> Runner:
    return lambda meter, scope, output: bind(meter, scope, value(meter, scope))


def _unpacking(binders: list[Binder]) -> Binder:
    def bind(meter: Meter, scope: Scope, value: Any) -> None:
        if not isinstance(value, list) or len(value) != len(binders):
            given = f"a list of {len(value)}" if isinstance(value, list) else describe(value)
            advice = " To loop over an object's pairs, use `.items()`." if isinstance(value, str) else ""
            raise EvaluationError(f"The template unpacks {given} into {len(binders)} names.{advice}")
        for binder, item in zip(binders, value, strict=True):
            binder(meter, scope, item)

    return bind


def _setting_field(name: str, field: str) -> Binder:
    def bind(meter: Meter, scope: Scope, value: Any) -> None:
        target = scope.get(name)
        if not isinstance(target, Namespace):
            raise EvaluationError(f"The template sets a field of `{name}`, which is not a `namespace()`.")
        target.values[field] = value

    return bind
