"""A program as boxes and arrows, in no one drawing language. An arrow joins two boxes of one block."""

from collections.abc import Sequence
from typing import Literal

import attrs

from pacc.views.outline import Part, outline_of
from pacc.views.precedence import without_redundancy
from pacc_runtime.ir import nodes
from pacc_runtime.ir.listing import operand_text
from pacc_runtime.ir.nodes import Block, Node
from pacc_runtime.ir.program import Ir

Look = Literal["plain", "write", "decision", "join"]

_MOST_ARROWS_TO_ACTIONS = 4


@attrs.frozen(kw_only=True, eq=False)
class Box:
    """`title` and `detail` are the user's text. A box with others `inside` is a block."""

    id: str
    title: str
    detail: str = ""
    look: Look = "plain"
    after: Sequence[str] = ()
    inside: Sequence["Box"] = ()


def step_graph(ir: Ir) -> list[Box]:
    """Without the arrows that others imply."""
    outline = outline_of(ir)
    main = _steps(outline.main)
    actions = {"on_success": outline.on_success, "on_failure": outline.on_failure}
    awaited = {before for box in main for before in box.after}
    ends = [box.id for box in main if box.id not in awaited]
    # When actions run is in their title. Arrows from many last steps would only hide the rest.
    after = ends if len(ends) <= _MOST_ARROWS_TO_ACTIONS else []
    return main + [
        Box(id=f":{title}", title=title, after=after, inside=_steps(parts))
        for title, parts in actions.items()
        if parts
    ]


def ir_graph(ir: Ir) -> list[Box]:
    """With every edge that the machine has."""
    actions = {"on_success": ir.on_success, "on_failure": ir.on_failure}
    blocks = (Box(id=f":{title}", title=title, inside=_nodes(block)) for title, block in actions.items())
    return _nodes(ir.main) + [box for box in blocks if box.inside]


def _steps(parts: list[Part]) -> list[Box]:
    waits = without_redundancy({part.id: part.waits for part in parts})
    # A meeting point is worth drawing only between several and several.
    followers: dict[str, list[str]] = {part.id: [] for part in parts if part.form == "join"}
    for member, all_awaited in waits.items():
        for awaited in all_awaited:
            if awaited in followers:
                followers[awaited].append(member)
    for join, following in followers.items():
        if len(following) <= 1 or len(waits[join]) <= 1:
            awaited_by_join = waits.pop(join)
            for member in following:
                waits[member] = [*(other for other in waits[member] if other != join), *awaited_by_join]
    return [_step(part, waits[part.id]) for part in parts if part.id in waits]


def _step(part: Part, after: list[str]) -> Box:
    inside = [
        box
        for title, block in part.blocks.items()
        for box in (
            [Box(id=f"{part.id}:{title}", title=title, inside=_steps(block))] if title else _steps(block)
        )
    ]
    look: Look = "write" if part.effect == "write" and not inside else "plain"
    if part.form in ("join", "require"):
        look = "join" if part.form == "join" else "decision"
    return Box(id=part.id, title=part.label, detail=part.summary, look=look, after=after, inside=inside)


def _nodes(block: Block) -> list[Box]:
    return [
        Box(
            id=node.id,
            title=f"{node.kind} {node.id}",
            detail=_detail(node),
            look="decision" if isinstance(node, nodes.Switch | nodes.Terminate) else "plain",
            after=node.after,
            inside=_inside(node),
        )
        for node in block.nodes
    ]


def _inside(node: Node) -> list[Box]:
    if not isinstance(node, nodes.Switch):
        return [box for block in nodes.blocks_of(node) for box in _nodes(block)]
    cases = [*((f"case {key}", block) for key, block in node.cases.items()), ("default", node.default)]
    return [
        Box(id=f"{node.id}:{title}", title=title, inside=_nodes(case)) for title, case in cases if case.nodes
    ]


def _detail(node: Node) -> str:
    match node:
        case nodes.Call():
            return node.tool
        case nodes.Check():
            return f"guardrail {node.guardrail}"
        case nodes.Approval():
            return "a person"
        case nodes.Inline():
            return node.function
        case nodes.Switch():
            return operand_text(node.on)
        case nodes.Terminate():
            return node.code
        case nodes.Generate():
            return node.model or ""
        case nodes.ForEach():
            return f"max {node.limit}"
        case nodes.Repeat():
            return f"{node.rounds} rounds"
        case nodes.Fork():
            return f"catch {node.catch}" if node.catch else ""
    return "" if node.mode == "wait" else node.mode
