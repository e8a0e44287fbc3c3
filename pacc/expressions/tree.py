"""The tree of an expression. `offset` is where a node starts in the parsed text."""

from collections.abc import Iterator
from typing import TypeAlias

import attrs


class ExpressionError(Exception):
    """An expression does not parse, or leaves the subset."""

    def __init__(self, message: str, offset: int, code: str = "bad-expression") -> None:
        super().__init__(message)
        self.offset = offset
        self.code = code


class OutsideSubset(ExpressionError):
    """JavaScript that is well formed, so that a `.plan` does not report it as a fault of syntax."""


@attrs.frozen(init=False)
class _Located:
    offset: int = attrs.field(default=0, eq=False, kw_only=True)


@attrs.frozen
class Scalar(_Located):
    """A number is an int exactly when it was written without a fraction or an exponent."""

    value: bool | int | float | str | None


@attrs.frozen
class Regex(_Located):
    pattern: str
    flags: str


@attrs.frozen
class Name(_Located):
    """An identifier. `undefined`, `Math` and `steps` are names too."""

    id: str


@attrs.frozen
class Declared(_Located):
    """A backquoted name, which always means what the plan declares under it, as `steps["id"]` does."""

    id: str


@attrs.frozen
class Member(_Located):
    """`target.key`, or `target?.key`."""

    target: "Node"
    key: str
    optional: bool = False
    key_offset: int = attrs.field(default=0, eq=False, kw_only=True)


@attrs.frozen
class Index(_Located):
    """`target[index]`, or `target?.[index]`."""

    target: "Node"
    index: "Node"
    optional: bool = False


@attrs.frozen
class Invocation(_Located):
    callee: "Node"
    arguments: tuple["Node", ...]


@attrs.frozen
class Unary(_Located):
    operator: str
    operand: "Node"


@attrs.frozen
class Binary(_Located):
    """Arithmetic, comparison, `in`, `&&`, `||` and `??`."""

    operator: str
    left: "Node"
    right: "Node"


@attrs.frozen
class Conditional(_Located):
    test: "Node"
    then: "Node"
    otherwise: "Node"


@attrs.frozen
class Arrow(_Located):
    """An arrow function or a `function`. Without `this` and `arguments`, the two mean the same.

    A parameter is a pattern: a Name, or an array or object of patterns, with Default, Hole and Spread.
    """

    parameters: tuple["Node", ...]
    body: "Node | Block"


@attrs.frozen
class Default(_Located):
    """`target = value`, in a pattern only."""

    target: "Node"
    value: "Node"


@attrs.frozen
class Hole(_Located):
    """The item that `[, second]` skips, in a pattern only."""


@attrs.frozen
class TemplateLiteral(_Located):
    """`` `a${b}c` ``. There is a text before, between and after the values."""

    texts: tuple[str, ...]
    values: tuple["Node", ...]


@attrs.frozen
class New(_Located):
    """`new Set(...)`. The kind is Set, Map, Date or RegExp."""

    kind: str
    arguments: tuple["Node", ...]


@attrs.frozen
class Assignment(_Located):
    """`target = value`, or `+=`, `||=` and their kin. The target is a Name, Member or Index, or a pattern."""

    operator: str
    target: "Node"
    value: "Node"


@attrs.frozen
class Update(_Located):
    """`target++` or `--target`. The target is a Name, Member or Index."""

    operator: str
    target: "Node"
    prefix: bool = False


@attrs.frozen
class Comma(_Located):
    """`(a, b)`, whose value is the last."""

    items: tuple["Node", ...]


@attrs.frozen
class Spread(_Located):
    """`...operand`, among an array's items, an object's entries or a call's arguments."""

    operand: "Node"


@attrs.frozen
class ArrayLiteral(_Located):
    items: tuple["Node", ...]


@attrs.frozen
class Property(_Located):
    """`key: value`. A key that is a node was computed, as in `[key]: value`. `{a}` is read as `{a: a}`."""

    key: "str | Node"
    value: "Node"


@attrs.frozen
class ObjectLiteral(_Located):
    entries: tuple[Property | Spread, ...]


@attrs.frozen
class Block(_Located):
    """`{ ... }`, the scope of the names that its own statements declare."""

    statements: tuple["Statement", ...]


@attrs.frozen
class Declaration(_Located):
    """The keyword is `const`, `let` or `function`. Only `let` may have no value.

    `function f() {}` has a Name and an Arrow, and can be called from above, in its own block.
    """

    keyword: str
    pattern: "Node"
    value: "Node | None"


@attrs.frozen
class If(_Located):
    test: "Node"
    then: Block
    otherwise: Block | None = None


@attrs.frozen
class ForOf(_Located):
    """`for (const pattern of items) body`. The keyword is `const` or `let`."""

    keyword: str
    pattern: "Node"
    items: "Node"
    body: Block


@attrs.frozen
class Return(_Located):
    value: "Node | None"


@attrs.frozen
class Jump(_Located):
    """`break` or `continue`."""

    keyword: str


Node: TypeAlias = (
    Scalar
    | Regex
    | Name
    | Declared
    | Member
    | Index
    | Invocation
    | Unary
    | Binary
    | Conditional
    | Arrow
    | Spread
    | ArrayLiteral
    | ObjectLiteral
    | Default
    | Hole
    | TemplateLiteral
    | New
    | Assignment
    | Update
    | Comma
)

Statement: TypeAlias = Block | Declaration | If | ForOf | Return | Jump | Node


def children(node: Statement) -> Iterator[Statement]:
    """The nodes and statements directly inside. Those of a Property count as its object's."""
    for name in node.__match_args__:
        held = getattr(node, name)
        for part in held if isinstance(held, tuple) else (held,):
            if isinstance(part, Property):
                yield from (part.value,) if isinstance(part.key, str) else (part.key, part.value)
            elif isinstance(part, Statement):
                yield part


def walk(node: Statement) -> Iterator[Statement]:
    """The node, and everything inside it."""
    pending = [node]
    while pending:
        yield (part := pending.pop())
        pending.extend(children(part))


def bound_names(pattern: Node) -> Iterator[Name]:
    match pattern:
        case Name():
            yield pattern
        case Default(inner) | Spread(inner):
            yield from bound_names(inner)
        case ArrayLiteral(parts) | ObjectLiteral(parts):
            for part in parts:
                yield from bound_names(part.value if isinstance(part, Property) else part)
