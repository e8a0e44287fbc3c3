"""A program's steps as a tree, with what each does and why it waits.

It is read from the IR, so a stored run has one too. The IR does not say whether a step has a `depends_on`: without
the plan itself, a wait that may come from one has the reason `order`.

The order among the members of one block, given what each waits for. Nothing here recurses.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal, TypeAlias

import attrs

from pacc.analysis.bounds import VERDICT_HOOK, is_task, most_rounds
from pacc.analysis.phrases import counted, spelled
from pacc.model import Plan, Step, step_id
from pacc_runtime.ir import nodes
from pacc_runtime.ir.nodes import Block, Ir, Node, blocks_of, walk
from pacc_runtime.ir.operands import Operand, reads
from pacc_runtime.tools.spec import EFFECTS, Effect

Form = Literal["call", "parallel", "value", "require", "if", "for", "repeat", "do", "task", "join"]
Reason = Literal["reference", "depends_on", "require", "earlier-write", "earlier-step", "order"]

Waits: TypeAlias = Mapping[str, Collection[str]]


@attrs.frozen(kw_only=True, eq=False)
class Part:
    """A step, validation or action; or, with an empty label, a point where several of them meet."""

    id: str
    label: str
    path: str
    form: Form
    # What it does, in a line.
    summary: str
    effect: Effect
    # By the id of a part of the same block.
    waits: dict[str, Reason]
    # By title, which is empty where a step has only one.
    blocks: dict[str, list["Part"]]
    # How many of its items or operations can run at a time.
    width: int
    description: str | None


@attrs.frozen
class Outline:
    main: list[Part]
    on_success: list[Part]
    on_failure: list[Part]


def outline_of(ir: Ir, plan: Plan | None = None) -> Outline:
    reader = _Reader(ir)
    main = reader.parts(ir.main, "", _by_id(plan.steps, None) if plan else {})
    return Outline(main, reader.parts(ir.on_success, "", {}), reader.parts(ir.on_failure, "", {}))


def all_parts(parts: Sequence[Part]) -> Iterator[Part]:
    """Each before those inside it."""
    for part in parts:
        yield part
        for block in part.blocks.values():
            yield from all_parts(block)


class _Reader:
    def __init__(self, ir: Ir) -> None:
        self._ir = ir

    def parts(self, block: Block, outer_path: str, written: dict[str, Step]) -> list[Part]:
        guards = {node.id for node in block.nodes if _guards(node)}
        labels = {node.id: node.label for node in block.nodes}
        return [
            self._part(node, outer_path, written.get(node.label or ""), guards, labels)
            for node in block.nodes
        ]

    def _part(
        self, node: Node, outer_path: str, step: Step | None, guards: set[str], labels: dict[str, str | None]
    ) -> Part:
        label, core = node.label or "", _core(node)
        path = f"{outer_path}.{label}" if outer_path else label
        inside = [node, *(inner for block in blocks_of(node) for inner in walk(block))]
        calls = (self._ir.tools[inner.tool].effect for inner in inside if isinstance(inner, nodes.Call))
        effect: Effect = max(calls, key=EFFECTS.index, default="pure")
        form = _form(core)
        sources = {read.source for inner in inside for operand in _operands(inner) for read in reads(operand)}
        named = set(_named(step)) if step else set()

        def reason(awaited: str) -> Reason:
            if labels[awaited] in named:
                return "depends_on"
            if awaited in sources:
                return "reference"
            if awaited in guards:
                return "require"
            if step is None:
                return "order"
            return "earlier-step" if effect == "write" or form == "task" else "earlier-write"

        tried = "try " if _is_tried(node) else ""
        return Part(
            id=node.id,
            label=label,
            path=path,
            form=form,
            summary=tried + _summary(core, form, inside),
            effect=effect,
            waits={awaited: reason(awaited) for awaited in node.after},
            blocks={
                title: self.parts(block, path, _by_id(steps, label))
                for title, block, steps in _blocks(core, form, step)
                if block.nodes
            },
            width=_width(core, form),
            description=step.description if step else None,
        )


def _by_id(steps: Sequence[Step] | None, parent: str | None) -> dict[str, Step]:
    return {step_id(step, index, parent): step for index, step in enumerate(steps or ())}


def _named(step: Step) -> Iterator[str]:
    """What a step inside a block depends on, the block waits for."""
    yield from step.depends_on or ()
    for block in (step.steps, step.then, step.else_):
        for inner in block or ():
            yield from _named(inner)


def _core(node: Node) -> Node:
    """The node that does a step's work, inside a `try` or in front of an agent's verdict on it."""
    inside = node.body.nodes if isinstance(node, nodes.Fork) else ()
    return inside[0] if inside and inside[0].id == f"{node.id}.try" else node


def _is_tried(node: Node) -> bool:
    return isinstance(node, nodes.Fork) and node.catch is not None


def _form(core: Node) -> Form:
    match core:
        case nodes.Join():
            return "join"
        case nodes.Inline():
            return "value"
        case nodes.Switch():
            failing = any(isinstance(node, nodes.Terminate) for node in core.cases["false"].nodes)
            return "require" if failing else "if"
        case nodes.ForEach():
            return "for"
        case nodes.Repeat():
            return "task" if is_task(core) else "repeat"
        case nodes.Fork(body=body) if not body.nodes or body.nodes[-1].label is not None:
            return "do"
        case nodes.Fork(body=body) if isinstance(body.nodes[-1], nodes.Join):
            return "parallel"
    return "call"


def _guards(node: Node) -> bool:
    """Whether it is a `require`, or holds one that it does not catch."""
    core = _core(node)
    if _form(core) == "require":
        return True
    if _is_tried(node):
        return False
    inner = (inner for block in blocks_of(core) for inner in block.nodes if inner.label is not None)
    return any(not _is_tried(step) and _guards(step) for step in inner)


def _blocks(core: Node, form: Form, step: Step | None) -> list[tuple[str, Block, Sequence[Step] | None]]:
    written = step or Step()
    if form == "if":
        assert isinstance(core, nodes.Switch)
        return [
            ("then", core.cases["true"], written.then),
            ("else", core.cases["false"], written.else_),
        ]
    return [("", blocks_of(core)[0], written.steps)] if form in ("for", "repeat", "do") else []


def _width(core: Node, form: Form) -> int:
    if isinstance(core, nodes.ForEach):
        return min(core.concurrency, most_rounds(core))
    return len(blocks_of(core)[0].nodes) - 1 if form == "parallel" else 1


def _summary(core: Node, form: Form, inside: list[Node]) -> str:
    match core:
        case nodes.Inline():
            return f"= {spelled(core.operands[0])}"
        case nodes.Switch():
            return f"{form} {spelled(core.on)}"
        case nodes.ForEach():
            return f"for each of {spelled(core.items, 60)}, at most {most_rounds(core):,}"
        case nodes.Repeat() if form == "repeat":
            return f"at most {counted(core.rounds, 'round')}, until {spelled(core.until)}"
    if form in ("join", "do"):
        return "do" if form == "do" else ""
    names = ", ".join(dict.fromkeys(filter(None, map(_callee, inside))))
    if form == "task":
        return f"task using {names}" if names else "task"
    return f"parallel {names}" if form == "parallel" else names


def _callee(node: Node) -> str | None:
    if isinstance(node, nodes.Generate):
        return "generate" if node.id.endswith(".generate.ask") else None
    return f"{node.tool}()" if isinstance(node, nodes.Call) and node.tool != VERDICT_HOOK else None


def _operands(node: Node) -> Iterator[Operand]:
    for field in attrs.fields(type(node)):
        if isinstance(value := getattr(node, field.name), Operand):
            yield value
    if isinstance(node, nodes.Inline):
        yield from node.operands
    for block in blocks_of(node):
        yield block.result


def in_order(waits: Waits) -> list[str]:
    """Each member after all that it waits for."""
    followers = _followers(waits)
    left = {member: len(awaited) for member, awaited in waits.items()}
    order = [member for member, count in left.items() if not count]
    for member in order:
        for follower in followers[member]:
            left[follower] -= 1
            if not left[follower]:
                order.append(follower)
    return order


def depths(waits: Waits) -> dict[str, int]:
    """The longest chain in front of each member. Members of one depth never wait for each other."""
    depth: dict[str, int] = {}
    for member in in_order(waits):
        depth[member] = max((depth[awaited] + 1 for awaited in waits[member]), default=0)
    return depth


def without_redundancy(waits: Waits) -> dict[str, list[str]]:
    """Leaves out each wait that a longer chain of waits implies."""
    order, followers = in_order(waits), _followers(waits)
    rank = {member: position for position, member in enumerate(order)}
    # Sets of ranks, as bits. One is held only from its member's first wait to its turn.
    implied: dict[str, int] = {}
    needed: dict[str, list[str]] = {}
    for member in order:
        ahead = implied.pop(member, 0)
        needed[member] = [awaited for awaited in waits[member] if not ahead >> rank[awaited] & 1]
        for awaited in needed[member]:
            ahead |= 1 << rank[awaited]
        for follower in followers[member]:
            implied[follower] = implied[follower] | ahead if follower in implied else ahead
    return {member: needed[member] for member in waits}


def _followers(waits: Waits) -> dict[str, list[str]]:
    followers: dict[str, list[str]] = {member: [] for member in waits}
    for member, all_awaited in waits.items():
        for awaited in all_awaited:
            followers[awaited].append(member)
    return followers
