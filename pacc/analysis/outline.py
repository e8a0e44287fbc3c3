"""A program's steps as a tree, with what each does and why it waits; and the order that those waits imply.

It is read from the IR and its origins, so a stored run has one too. The IR does not say whether a step has a
`depends_on`: without the plan itself, a wait that may come from one has the reason `order`.

A chain of waits can be as long as the plan, so the functions on `Waits` do not recurse.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Literal, NamedTuple, TypeAlias, assert_never

import attrs

from pacc.analysis.bounds import most_rounds
from pacc.analysis.phrases import counted, spelled, spelled_wait
from pacc.model import Plan, Step, step_id, walk_steps
from pacc_runtime.ir import nodes
from pacc_runtime.ir.nodes import Block, Ir, Node, blocks_of, walk
from pacc_runtime.ir.operands import Operand, reads
from pacc_runtime.ir.origins import JUDGE, Form
from pacc_runtime.tools.spec import EFFECTS, Effect

Reason = Literal["reference", "depends_on", "require", "earlier-write", "earlier-step", "order"]

# For each member of a block, those that it waits for.
Waits: TypeAlias = Mapping[str, Collection[str]]

_PartForm: TypeAlias = Form | Literal["join"]
# The nodes that have no entry among the origins.
_PLAIN_FORMS: dict[type, _PartForm] = {nodes.Call: "call", nodes.Inline: "value", nodes.Join: "join"}


@attrs.frozen(kw_only=True, eq=False)
class Part:
    """A step, validation or action; or, with an empty label, a point where several of them meet."""

    id: str
    label: str
    path: str
    form: _PartForm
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
    reader = _PartReader(ir)
    main = reader.parts(ir.main, "", _by_id(plan.steps, None) if plan else {})
    return Outline(main, reader.parts(ir.on_success, "", {}), reader.parts(ir.on_failure, "", {}))


def all_parts(parts: Sequence[Part]) -> Iterator[Part]:
    """Each before those inside it."""
    for part in parts:
        yield part
        for block in part.blocks.values():
            yield from all_parts(block)


class _Shape(NamedTuple):
    """What depends on a step's form. A block comes with its title, and its steps as the plan wrote them."""

    summary: str
    width: int = 1
    blocks: Sequence[tuple[str, Block, Sequence[Step] | None]] = ()


class _PartReader:
    def __init__(self, ir: Ir) -> None:
        self._ir = ir

    def parts(self, block: Block, outer_path: str, written: dict[str, Step]) -> list[Part]:
        undos = {node.of: node for node in block.nodes if isinstance(node, nodes.Undo)}
        members = [node for node in block.nodes if not isinstance(node, nodes.Undo)]
        guards = {node.id for node in members if self._guards(node)}
        labels = {node.id: node.label for node in members}
        return [
            self._part(node, undos.get(node.id), outer_path, written.get(node.label or ""), guards, labels)
            for node in members
        ]

    def _part(
        self,
        node: Node,
        undo: nodes.Undo | None,
        outer_path: str,
        step: Step | None,
        guards: set[str],
        labels: dict[str, str | None],
    ) -> Part:
        label, core = node.label or "", self._core(node)
        path = f"{outer_path}.{label}" if outer_path else label
        inside = list(walk(Block((node, undo) if undo else (node,))))
        effect: Effect = max(map(self._effect, inside), key=EFFECTS.index)
        form = self._form(core)
        shape = self._shape(core, form, inside, step or Step())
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
            summary=tried + shape.summary,
            effect=effect,
            waits={awaited: reason(awaited) for awaited in node.after},
            blocks={
                title: self.parts(block, path, _by_id(steps, label))
                for title, block, steps in shape.blocks
                if block.nodes
            },
            width=shape.width,
            description=step.description if step else None,
        )

    def _effect(self, node: Node) -> Effect:
        if isinstance(node, nodes.Call):
            return self._ir.tools[node.tool].effect
        return "write" if isinstance(node, nodes.Wait | nodes.Undo) else "pure"

    def _core(self, node: Node) -> Node:
        """The step itself, without the `try` or the agent's verdict around it."""
        return blocks_of(node)[0].nodes[0] if self._ir.origins.get(node.id) == "wrapper" else node

    def _form(self, core: Node) -> _PartForm:
        if (form := _PLAIN_FORMS.get(type(core))) is not None:
            return form
        match origin := self._ir.origins[core.id]:
            case "wrapper" | "generate" | "judge" | "retry" | "task-calls" | "arguments":
                raise AssertionError(f"`{origin}` is not a step.")
            case _:
                return origin

    def _guards(self, node: Node) -> bool:
        """Whether it is a `require`, or holds one that it does not catch."""
        core = self._core(node)
        if self._form(core) == "require":
            return True
        if _is_tried(node):
            return False
        inner = (inner for block in blocks_of(core) for inner in block.nodes if inner.label is not None)
        return any(not _is_tried(step) and self._guards(step) for step in inner)

    def _shape(self, core: Node, form: _PartForm, inside: list[Node], step: Step) -> _Shape:
        match form:
            case "join":
                return _Shape("")
            case "call":
                return _Shape(self._callees(inside))
            case "parallel":
                return _Shape(f"parallel {self._callees(inside)}", len(blocks_of(core)[0].nodes) - 1)
            case "task":
                return _Shape(f"task using {names}" if (names := self._callees(inside)) else "task")
            case "value":
                assert isinstance(core, nodes.Inline)
                return _Shape(f"= {spelled(core.operands[0])}")
            case "require" | "if":
                assert isinstance(core, nodes.Switch)
                branches = [
                    ("then", core.cases["true"], step.then),
                    ("else", core.cases["false"], step.else_),
                ]
                return _Shape(f"{form} {spelled(core.on)}", 1, branches if form == "if" else ())
            case "for":
                assert isinstance(core, nodes.ForEach)
                summary = f"for each of {spelled(core.items, 60)}, at most {most_rounds(core):,}"
                return _Shape(
                    summary, min(core.concurrency, most_rounds(core)), [("", core.body, step.steps)]
                )
            case "repeat":
                assert isinstance(core, nodes.Repeat)
                summary = f"at most {counted(core.rounds, 'round')}, until {spelled(core.until)}"
                if core.collect is not None:
                    summary += f", collecting {spelled(core.collect)}"
                return _Shape(summary, 1, [("", core.body, step.steps)])
            case "do":
                return _Shape("do", 1, [("", blocks_of(core)[0], step.steps)])
            case "wait" | "sleep":
                assert isinstance(core, nodes.Wait)
                return _Shape(spelled_wait(core))
        assert_never(form)

    def _callees(self, inside: list[Node]) -> str:
        names, undo = [], ""
        for node in inside:
            if isinstance(node, nodes.Call) and node.role == "undo":
                undo = f" undo {node.tool}()"
            elif isinstance(node, nodes.Call) and node.tool != JUDGE:
                names.append(f"{node.tool}()")
            elif self._ir.origins.get(node.id) == "generate":
                names.append("generate")
        return ", ".join(dict.fromkeys(names)) + undo


def _by_id(steps: Sequence[Step] | None, parent: str | None) -> dict[str, Step]:
    return {step_id(step, index, parent): step for index, step in enumerate(steps or ())}


def _named(step: Step) -> Iterator[str]:
    """Also what the steps inside it depend on, since a block waits for those."""
    for _, inner in walk_steps([step]):
        yield from inner.depends_on or ()


def _is_tried(node: Node) -> bool:
    return isinstance(node, nodes.Fork) and node.catch is not None


def _operands(node: Node) -> Iterator[Operand]:
    for field in attrs.fields(type(node)):
        if isinstance(value := getattr(node, field.name), Operand):
            yield value
    if isinstance(node, nodes.Inline):
        yield from node.operands
    for block in blocks_of(node):
        yield block.result


def depths(waits: Waits) -> dict[str, int]:
    """The longest chain in front of each member. Members of one depth never wait for each other."""
    depth: dict[str, int] = {}
    for member in TopologicalSorter(waits).static_order():
        depth[member] = max((depth[awaited] + 1 for awaited in waits[member]), default=0)
    return depth


def without_redundancy(waits: Waits) -> dict[str, list[str]]:
    """Leaves out each wait that a longer chain of waits implies."""
    order, followers = list(TopologicalSorter(waits).static_order()), followers_of(waits)
    rank = {member: position for position, member in enumerate(order)}
    # Sets of ranks, as bits. Each is dropped once its member is reached, to save memory.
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


def followers_of(waits: Waits) -> dict[str, list[str]]:
    followers: dict[str, list[str]] = {member: [] for member in waits}
    for member, all_awaited in waits.items():
        for awaited in all_awaited:
            followers[awaited].append(member)
    return followers
