"""The tree of an expression. `offset` is where a node starts in the parsed text."""

from typing import TypeAlias

import attrs


class ExpressionError(Exception):
    """An expression does not parse, or leaves the subset."""

    def __init__(self, message: str, offset: int, code: str = "bad-expression") -> None:
        super().__init__(message)
        self.offset = offset
        self.code = code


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
    """Parameters are parsed as expressions: a Name, or an array or object of them, which destructures."""

    parameters: tuple["Node", ...]
    body: "Node"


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
)
