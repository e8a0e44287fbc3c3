"""Builds the small graphs that sugar lowers to."""

import attrs

from pacc_runtime.ir.nodes import Block, Grade, Inline, Node, Switch, Terminate
from pacc_runtime.ir.operands import Constant, ObjectOf, Operand, Read
from pacc_runtime.ir.origins import Origins
from pacc_runtime.values import Json


class Chain:
    """Nodes that run one after another, with ids under a common stem. A plan's chains share its `origins`."""

    def __init__(self, stem: str, origins: Origins | None = None) -> None:
        self.stem = stem
        self.origins = {} if origins is None else origins
        self._nodes: list[Node] = []

    def id(self, name: str) -> str:
        return f"{self.stem}.{name}"

    def inner(self, stem: str) -> "Chain":
        """A chain for a block inside one of this chain's nodes."""
        return Chain(stem, self.origins)

    def add(self, node: Node) -> Read:
        self._nodes.append(attrs.evolve(node, after=(self._nodes[-1].id,)) if self._nodes else node)
        return Read(node.id)

    def inline(self, name: str, function: str, *operands: Operand) -> Read:
        return self.add(Inline(id=self.id(name), function=function, operands=operands))

    def gate(self, name: str, condition: Operand, passed: Operand, otherwise: Block) -> Read:
        cases = {"true": Block((), passed), "false": otherwise}
        return self.add(Switch(id=self.id(name), on=condition, cases=cases))

    def block(self, result: Operand) -> Block:
        return Block(tuple(self._nodes), result)


def failing(stem: str, code: str, *message: Operand | str, grade: Grade = "failure") -> Block:
    """A block that fails, with a message joined from parts."""
    chain = Chain(stem)
    parts = [Constant(part) if isinstance(part, str) else part for part in message]
    text = parts[0] if len(parts) == 1 else chain.inline("message", "concat", *parts)
    return chain.block(chain.add(Terminate(id=chain.id("fail"), code=code, message=text, grade=grade)))


def field(read: Read, key: str) -> Read:
    return Read(read.source, (*read.path, key))


def object_of(**fields: Operand | Json) -> ObjectOf:
    """An object of operands and constants, without the fields that are None."""
    return ObjectOf({key: _operand(value) for key, value in fields.items() if value is not None})


def _operand(value: Operand | Json) -> Operand:
    return value if isinstance(value, Operand) else Constant(value)
