"""A program as boxes and arrows, and those in Mermaid and in DOT.

An arrow joins two boxes of one block. Users' text stands only in labels, escaped: boxes get generated names.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, assert_never

import attrs

from pacc.analysis.outline import Part, followers_of, outline_of, without_redundancy
from pacc.analysis.phrases import one_line, spelled_wait
from pacc_runtime.ir import nodes
from pacc_runtime.ir.listing import operand_text
from pacc_runtime.ir.nodes import Block, Ir, Node

Look = Literal["plain", "write", "decision", "join", "wait"]

_MOST_ARROWS_TO_ACTIONS = 4

_LABEL_WIDTH = 60
# Mermaid reads HTML, Markdown, icons, maths and directives in a label, so only these stand for themselves.
_NOT_PLAIN_IN_MERMAID = re.compile(r"[^\w ,.()=?+/'-]|(?<![^\W_])_|_(?![^\W_])|^[-+]|(?<=\d)[.)](?= )")
_MERMAID_SHAPES = {
    "plain": '("{}")',
    "write": '["{}"]:::write',
    "decision": '{{{{"{}"}}}}',
    "join": '(("{}"))',
    "wait": '(["{}"])',
}
_DOT_SHAPES = {
    "plain": "",
    "write": ', style="filled,bold", fillcolor="#fff4e0", color="#b45309"',
    "decision": ", shape=hexagon, style=filled",
    "join": ", shape=point, width=0.1",
    "wait": ", shape=ellipse, style=filled",
}
_DOT_SETTINGS = """\
  graph [compound=true, ranksep=0.35, style=rounded, color="#94a3b8", labeljust=l, fontname=Helvetica, fontsize=11]
  node [shape=box, style="rounded,filled", fillcolor="#f1f5f9", color="#64748b", fontname=Helvetica, fontsize=11]
  edge [color="#64748b", arrowsize=0.7]"""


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
    followers = followers_of(waits)
    for join in (part.id for part in parts if part.form == "join"):
        following = followers[join]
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
    elif part.form in ("wait", "sleep"):
        look = "wait"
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
        case nodes.Join():
            return "" if node.mode == "wait" else node.mode
        case nodes.Wait():
            return spelled_wait(node)
        case nodes.Undo():
            return f"of {node.of}"
    assert_never(node)


def as_mermaid(graph: Sequence[Box]) -> str:
    names = _names(graph)

    def block(boxes: Sequence[Box], indent: str) -> Iterator[str]:
        for box in boxes:
            lines = [
                _NOT_PLAIN_IN_MERMAID.sub(lambda match: f"#{ord(match[0])};", line) for line in _label(box)
            ]
            if box.inside:
                # A subgraph has room for a title of one line.
                yield f'{indent}subgraph {names[box.id]} ["{" · ".join(lines)}"]'
                yield f"{indent}  direction TB"
                yield from block(box.inside, indent + "  ")
                yield f"{indent}end"
            else:
                yield indent + names[box.id] + _MERMAID_SHAPES[box.look].format("<br>".join(lines) or " ")
        for box in boxes:
            yield from (f"{indent}{names[awaited]} --> {names[box.id]}" for awaited in box.after)

    return "\n".join(
        ["flowchart TB", *block(graph, "  "), "  classDef write stroke:#b45309,stroke-width:2px"]
    )


def as_dot(graph: Sequence[Box]) -> str:
    names = _names(graph)

    def block(boxes: Sequence[Box], indent: str) -> Iterator[str]:
        for box in boxes:
            lines = [_dot_text(line) for line in _label(box)]
            label = "".join(f"{line}\\l" for line in lines) if box.inside else "\\n".join(lines)
            if box.inside:
                yield f"{indent}subgraph cluster_{names[box.id]} {{"
                yield f'{indent}  label="{label}"'
                yield from block(box.inside, indent + "  ")
                yield f"{indent}}}"
            else:
                yield f'{indent}{names[box.id]} [label="{label}"{_DOT_SHAPES[box.look]}]'
        by_id = {box.id: box for box in boxes}
        for box in boxes:
            yield from (indent + _dot_edge(by_id[awaited], box, names) for awaited in box.after)

    return "\n".join(["digraph plan {", _DOT_SETTINGS, *block(graph, "  "), "}"])


def _dot_edge(tail: Box, head: Box, names: dict[str, str]) -> str:
    """DOT joins nodes only. An arrow to a block goes to a node inside it, and is cut off at the block's edge."""
    cuts = [f"{end}=cluster_{names[box.id]}" for end, box in (("ltail", tail), ("lhead", head)) if box.inside]
    while tail.inside:
        awaited = {before for box in tail.inside for before in box.after}
        tail = next(box for box in reversed(tail.inside) if box.id not in awaited)
    while head.inside:
        head = next(box for box in head.inside if not box.after)
    return f"{names[tail.id]} -> {names[head.id]}" + (f" [{', '.join(cuts)}, minlen=2]" if cuts else "")


def _dot_text(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


def _label(box: Box) -> list[str]:
    return [one_line(text, _LABEL_WIDTH) for text in (box.title, box.detail) if text]


def _names(graph: Sequence[Box]) -> dict[str, str]:
    names: dict[str, str] = {}
    unvisited = list(reversed(graph))
    while unvisited:
        box = unvisited.pop()
        names[box.id] = f"n{len(names)}"
        unvisited += reversed(box.inside)
    return names
