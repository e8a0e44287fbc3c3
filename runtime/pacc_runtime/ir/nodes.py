"""The nodes of the IR, and `Ir`, the compiled plan that holds them.

A block is a graph: each node starts once the nodes in its `after` have ended, and is blocked if one of them did
not complete. `after` names nodes of the same block only, while operands also read from enclosing blocks. Nodes
stand in written order, which decides the order of errors and nothing else.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar, assert_never, get_args

import attrs

from pacc_runtime.ir.operands import NULL, Operand, Read
from pacc_runtime.ir.origins import Origins
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json, Schema

# How bad a failure is, from mildest to worst. Whoever catches one grade catches the milder ones too.
#   rejection  a guardrail asks for another attempt
#   harmless   nothing was changed, so a model may be told and carry on
#   failure    a write may have happened, or a person said no
#   fatal      a budget is spent, which nothing catches
Grade: TypeAlias = Literal["rejection", "harmless", "failure", "fatal"]
GRADES: tuple[Grade, ...] = ("rejection", "harmless", "failure", "fatal")

FAILURE_SOURCE = ":failure"


@attrs.frozen
class Edges:
    """A block's `after` lists by position, in the form that scheduling needs."""

    roots: list[int]
    waits: list[int]
    successors: list[list[int]]


@attrs.frozen
class Block:
    """It ends when all of its nodes have. If they all completed, `result` is its value."""

    nodes: tuple["Node", ...] = ()
    result: Operand = NULL

    @cached_property
    def edges(self) -> Edges:
        positions = {node.id: position for position, node in enumerate(self.nodes)}
        successors: list[list[int]] = [[] for _ in self.nodes]
        for position, node in enumerate(self.nodes):
            for awaited in node.after:
                successors[positions[awaited]].append(position)
        waits = [len(node.after) for node in self.nodes]
        return Edges([position for position, count in enumerate(waits) if not count], waits, successors)


@attrs.frozen(kw_only=True, init=False)
class _Node:
    kind: ClassVar[str]
    id: str
    after: tuple[str, ...] = ()
    # The step, validation or action that this node is the whole of.
    label: str | None = None


@attrs.frozen(kw_only=True)
class Fork(_Node):
    """Runs a block. With `catch`, its value is `{"ok", "value"}` or `{"ok", "error"}`."""

    kind = "FORK"
    body: Block
    catch: Grade | None = None
    # When one of these has no value, the block is left out with a warning.
    needs: tuple[Read, ...] = ()


@attrs.frozen(kw_only=True)
class Join(_Node):
    """Waits. `collect` gives the list of the awaited values, and `settle` completes even if they failed."""

    kind = "JOIN"
    mode: Literal["wait", "collect", "settle"] = "wait"


@attrs.frozen(kw_only=True)
class Inline(_Node):
    """Applies one of the machine's pure functions."""

    kind = "INLINE"
    function: str = "value"
    operands: tuple[Operand, ...]


@attrs.frozen(kw_only=True)
class Switch(_Node):
    """Runs one block. A `boolean` or `truthy` test picks "true" or "false", and a `key` test picks by text."""

    kind = "SWITCH"
    on: Operand
    test: Literal["boolean", "truthy", "key"] = "boolean"
    cases: dict[str, Block]
    default: Block = Block()


@attrs.frozen(kw_only=True)
class Terminate(_Node):
    """Fails its own branch."""

    kind = "TERMINATE"
    code: str
    message: Operand
    grade: Grade = "failure"


@attrs.frozen(kw_only=True)
class Call(_Node):
    """Calls a tool under its policy: approval, retries and unknown outcomes."""

    kind = "CALL"
    tool: str
    arguments: Operand
    # The arguments that a model wrote.
    generated: tuple[str, ...] = ()
    # `task`: a model chose to make the call.
    role: Literal["step", "task", "validation", "action", "undo"] = "step"
    # Text that says how strangers can steer a guarded argument. Unless it is null, the call waits for a person.
    concern: Operand = NULL
    # Checks arguments that a person has edited, which it reads as `edited_source(id)`. Its value is what is called.
    recheck: Block | None = None


@attrs.frozen(kw_only=True)
class Check(_Node):
    """Calls a tool's function guardrail. Its value is the verdict."""

    kind = "CALL"
    tool: str
    guardrail: str
    subject: Operand


@attrs.frozen(kw_only=True)
class Approval(_Node):
    """Calls on a person, and fails if they deny."""

    kind = "CALL"
    tool: str
    arguments: Operand
    message: Operand
    # The person may change the tool's `editable` arguments. Its value is then `{"edited", "arguments"}`.
    editable: bool = False


@attrs.frozen(kw_only=True)
class Generate(_Node):
    """Calls a model. Its value is the reply, unread."""

    kind = "GENERATE"
    messages: Operand
    schema: Schema | None = None
    tools: tuple[str, ...] = ()
    model: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None


@attrs.frozen(kw_only=True)
class ForEach(_Node):
    """Runs `body` for each item, which it reads as `item_source(id)`."""

    kind = "LOOP"
    items: Operand
    limit: int
    concurrency: int
    body: Block


@attrs.frozen(kw_only=True)
class Repeat(_Node):
    """Runs `body` until `until` holds. A round reads the `carry` of the one before as `previous_source(id)`."""

    kind = "LOOP"
    rounds: int
    body: Block
    until: Operand
    carry: Operand = NULL
    # Why running out of rounds is a failure. Without it, the last round's value stands.
    exhausted: str | None = None
    # With it, the value is the list of this from each round, and not the last round's.
    collect: Operand | None = None


@attrs.frozen(kw_only=True)
class Wait(_Node):
    """Takes the next event called `event`, and fails after `duration`. With no `event` it sleeps, and gives null."""

    kind = "WAIT"
    event: Operand = NULL
    schema: Schema | None = None
    duration: Operand = NULL


@attrs.frozen(kw_only=True)
class Undo(_Node):
    """Notes that `body` undoes the node `of`, which has completed, and itself completes at once.

    `body` reads this node's frame. It runs only if the run, or a block around the node, fails or is cancelled.
    """

    kind = "UNDO"
    of: str
    body: Block


Node: TypeAlias = (
    Fork
    | Join
    | Inline
    | Switch
    | Terminate
    | Call
    | Check
    | Approval
    | Generate
    | ForEach
    | Repeat
    | Wait
    | Undo
)

_N = TypeVar("_N", bound=_Node)


def input_source(name: str) -> str:
    return f":input:{name}"


def item_source(loop_id: str) -> str:
    return f"{loop_id}:item"


def previous_source(loop_id: str) -> str:
    return f"{loop_id}:previous"


def edited_source(call_id: str) -> str:
    return f"{call_id}:edited"


def blocks_of(node: Node) -> tuple[Block, ...]:
    if isinstance(node, Call):
        return () if node.recheck is None else (node.recheck,)
    if isinstance(node, (Inline, Join, Terminate, Check, Approval, Generate, Wait)):
        return ()
    if isinstance(node, (Fork, ForEach, Repeat, Undo)):
        return (node.body,)
    if isinstance(node, Switch):
        return (*node.cases.values(), node.default)
    assert_never(node)


def walk(block: Block) -> Iterator[Node]:
    """Every node, each before the nodes inside it."""
    unvisited = list(reversed(block.nodes))
    while unvisited:
        node = unvisited.pop()
        yield node
        if blocks := blocks_of(node):
            for inner in reversed(blocks):
                unvisited.extend(reversed(inner.nodes))


_DEFAULTS = {kind: [(field.name, field.default) for field in attrs.fields(kind)] for kind in get_args(Node)}


def fields_of(node: Node) -> dict[str, Json]:
    """The fields that differ from their defaults."""
    defaults = _DEFAULTS[type(node)]
    return {
        name: value
        for name, default in defaults
        if (value := getattr(node, name)) is not default and (default is attrs.NOTHING or value != default)
    }


# With slots, attrs keeps cached properties through `__getattr__`, which slows the reading of every attribute.
@attrs.frozen(kw_only=True, eq=False, slots=False)
class Ir:
    """Immutable, so any number of runs can share one."""

    name: str | None = None
    description: str | None = None
    inputs: dict[str, Schema] = attrs.Factory(dict)
    # Every tool that it can call.
    tools: dict[str, ToolSpec]
    # The steps and the validations.
    main: Block
    # The node of `main` whose value is the plan's output.
    output: str
    # These two also read the nodes of `main`.
    on_success: Block
    on_failure: Block
    # The node of each top-level step, in written order.
    steps: dict[str, str]
    # Whether `on_failure` reads `failure`, so that completed calls have to be remembered.
    reads_failure: bool = False
    # The line and column of nodes. A node that has none stands where the node around it does.
    places: dict[str, tuple[int, int]] = attrs.Factory(dict)
    origins: Origins = attrs.Factory(dict)

    def nodes(self) -> Iterator[Node]:
        return chain(walk(self.main), walk(self.on_success), walk(self.on_failure))

    def _all(self, node_class: type[_N]) -> list[_N]:
        return self._by_class.get(node_class, [])

    @cached_property
    def _by_class(self) -> dict[type, list[Any]]:
        """A run asks several questions of its program before it begins, and one walk answers them all."""
        found: dict[type, list[Any]] = defaultdict(list)
        for node in self.nodes():
            found[type(node)].append(node)
        return found

    @cached_property
    def models(self) -> dict[str | None, str]:
        """Each model that it can ask (None is the default one), with the first node that does."""
        found: dict[str | None, str] = {}
        for node in self._all(Generate):
            found.setdefault(node.model, node.id)
        return found

    @cached_property
    def approvals(self) -> dict[str, str]:
        """Each tool whose calls can wait for approval, with the first node that can."""
        found: dict[str, str] = {}
        for node in self.nodes():
            if isinstance(node, Approval) or (isinstance(node, Call) and self.tools[node.tool].approval):
                found.setdefault(node.tool, node.id)
        return found

    @property
    def waits(self) -> list[Wait]:
        return self._all(Wait)

    @cached_property
    def undoable(self) -> dict[str, Undo]:
        """Each UNDO, by the node that it undoes."""
        return {node.of: node for node in self._all(Undo)}

    @cached_property
    def undoing(self) -> frozenset[str]:
        """The nodes inside an UNDO."""
        return frozenset(node.id for undo in self.undoable.values() for node in walk(undo.body))

    @cached_property
    def untrusted_flows(self) -> list[Call]:
        """The calls that can wait for the reason `untrusted-flow`."""
        calls = (call for call in self._all(Call) if call.concern is not NULL and call.concern != NULL)
        return [call for call in calls if not self.tools[call.tool].approval]
