"""Graphs in Mermaid and in DOT. Users' text stands only in labels, escaped; boxes get names of ours."""

import re
from collections.abc import Iterator, Sequence

from pacc.views.graph import Box
from pacc.views.wording import one_line

_LABEL_WIDTH = 60
# Mermaid reads HTML, Markdown, icons, maths and directives in a label, so only these stand for themselves.
_NOT_PLAIN_IN_MERMAID = re.compile(r"[^\w ,.()=?+/'-]|(?<![^\W_])_|_(?![^\W_])|^[-+]|(?<=\d)[.)](?= )")
_MERMAID_SHAPES = {
    "plain": '("{}")',
    "write": '["{}"]:::write',
    "decision": '{{{{"{}"}}}}',
    "join": '(("{}"))',
}
_DOT_SHAPES = {
    "plain": "",
    "write": ', style="filled,bold", fillcolor="#fff4e0", color="#b45309"',
    "decision": ", shape=hexagon, style=filled",
    "join": ", shape=point, width=0.1",
}
_DOT_SETTINGS = """\
  graph [compound=true, ranksep=0.35, style=rounded, color="#94a3b8", labeljust=l, fontname=Helvetica, fontsize=11]
  node [shape=box, style="rounded,filled", fillcolor="#f1f5f9", color="#64748b", fontname=Helvetica, fontsize=11]
  edge [color="#64748b", arrowsize=0.7]"""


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
