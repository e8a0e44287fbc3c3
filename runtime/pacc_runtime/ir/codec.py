"""The IR as JSON: what `pacc compile --json` prints, and what a journal stores.

Nodes form one flat list, and a block names its nodes by id. Journals hold this form for ever, so a field may be
added, with a default, but never renamed, removed or given another default without a new version and a migration.
"""

from collections.abc import Callable, Mapping
from typing import Any, assert_never, get_args

from pacc_runtime.collector import collector_paused
from pacc_runtime.errors import JournalError
from pacc_runtime.ir import nodes
from pacc_runtime.ir.nodes import Block, Ir, Node, fields_of
from pacc_runtime.ir.operands import NULL, Constant, ListOf, ObjectOf, Operand, Read, Script, Text
from pacc_runtime.ir.origins import ORIGINS, Form, Origin, Origins
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json

VERSION = 1

_SECTIONS = ("main", "on_success", "on_failure")
_OPERAND_FIELDS = {
    "on",
    "message",
    "arguments",
    "subject",
    "messages",
    "items",
    "until",
    "carry",
    "collect",
    "concern",
    "event",
    "duration",
}
_CLASSES: dict[str, Callable[..., Node]] = {node_class.kind: node_class for node_class in get_args(Node)}


@collector_paused()
def encode(ir: Ir, *, places: bool = True) -> dict[str, Json]:
    data = {
        "version": VERSION,
        "name": ir.name,
        "description": ir.description,
        "inputs": ir.inputs,
        "tools": [spec.to_dict() for spec in ir.tools.values()],
        "steps": ir.steps,
        "output": ir.output,
        "reads_failure": ir.reads_failure,
        **{section: _encode_part(getattr(ir, section)) for section in _SECTIONS},
        "nodes": [_encode_node(node) for node in ir.nodes()],
        "origins": ir.origins,
    }
    if places:
        data["places"] = {node_id: list(place) for node_id, place in ir.places.items()}
    return data


@collector_paused()
def decode(data: dict[str, Json]) -> Ir:
    if data["version"] > VERSION:
        raise JournalError(
            f"This program has IR version {data['version']}, and this pacc reads up to {VERSION}. Upgrade pacc."
        )
    decoded: dict[str, Node] = {}

    def block(part: Json) -> Block:
        return Block(tuple(decoded[node_id] for node_id in part["nodes"]), _decode_operand(part["result"]))

    # Backwards, since a node precedes the nodes inside it.
    for node in reversed(data["nodes"]):
        decoded[node["id"]] = _decode_node(node, block)
    origins = data.get("origins")
    if origins is None or not ORIGINS.issuperset(origins.values()):
        origins = _inferred_origins(decoded)
    return Ir(
        name=data["name"],
        description=data["description"],
        inputs=data["inputs"],
        tools={spec["name"]: ToolSpec.from_dict(spec) for spec in data["tools"]},
        main=block(data["main"]),
        on_success=block(data["on_success"]),
        on_failure=block(data["on_failure"]),
        steps=data["steps"],
        output=data["output"],
        reads_failure=data["reads_failure"],
        places={node_id: (line, column) for node_id, (line, column) in data.get("places", {}).items()},
        origins=origins,
    )


def _encode_node(node: Node) -> dict[str, Json]:
    data: dict[str, Json] = {"id": node.id, "kind": node.kind}
    for name, value in fields_of(node).items():
        data[name] = value if type(value) is str or name == "schema" else _encode_part(value)
    return data


def _encode_part(part: Any) -> Json:
    if part is None or isinstance(part, (str, int, float)):
        return part
    if isinstance(part, tuple):
        return list(map(_encode_part, part))
    if isinstance(part, dict):
        return {key: _encode_part(item) for key, item in part.items()}
    if isinstance(part, Block):
        return {"nodes": [node.id for node in part.nodes], "result": _encode_operand(part.result)}
    return _encode_operand(part)


def _encode_operand(operand: Operand) -> Json:
    if type(operand) is Constant:
        return {"constant": operand.value}
    if type(operand) is Read:
        return {"read": operand.source, "path": list(operand.path), "name": operand.name}
    if type(operand) is ListOf:
        return {"list": list(map(_encode_operand, operand.items))}
    if type(operand) is ObjectOf:
        return {"object": {key: _encode_operand(item) for key, item in operand.fields.items()}}
    if type(operand) is Script:
        return {"script": operand.text, "code": operand.code, "variables": _encode_part(operand.variables)}
    if type(operand) is Text:
        return {"template": operand.template, "variables": _encode_part(operand.variables)}
    assert_never(operand)


def _decode_node(data: dict[str, Json], block: Callable[[Json], Block]) -> Node:
    fields: dict[str, Any] = {}
    for name, value in data.items():
        if name in _OPERAND_FIELDS:
            fields[name] = _decode_operand(value)
        elif name in ("operands", "needs"):
            fields[name] = tuple(map(_decode_operand, value))
        elif name in ("body", "default", "recheck"):
            fields[name] = block(value)
        elif name == "cases":
            fields[name] = {key: block(case) for key, case in value.items()}
        elif name != "kind":
            fields[name] = tuple(value) if isinstance(value, list) else value
    return _node_class(data)(**fields)


def _node_class(data: dict[str, Json]) -> Callable[..., Node]:
    if data["kind"] == "CALL":
        return nodes.Check if "guardrail" in data else nodes.Approval if "message" in data else nodes.Call
    if data["kind"] == "LOOP":
        return nodes.ForEach if "items" in data else nodes.Repeat
    return _CLASSES[data["kind"]]


def _decode_operand(data: dict[str, Json]) -> Operand:
    if "constant" in data:
        return Constant(data["constant"])
    if "read" in data:
        return _decode_read(data)
    if "list" in data:
        return ListOf(tuple(map(_decode_operand, data["list"])))
    if "object" in data:
        return ObjectOf({key: _decode_operand(item) for key, item in data["object"].items()})
    variables = {name: _decode_read(read) for name, read in data["variables"].items()}
    if "script" in data:
        return Script(data["script"], data["code"], variables)
    return Text(data["template"], variables)


def _decode_read(data: dict[str, Json]) -> Read:
    return Read(data["read"], tuple(data["path"]), data["name"])


def _inferred_origins(by_id: Mapping[str, Node]) -> Origins:
    """For IR stored without the table, or with origins of a later release.

    The rules go by the nodes' shapes and ids.
    """
    origins: Origins = {}
    for node_id, node in by_id.items():
        if f"{node_id}.try" in by_id:
            origins[node_id] = "wrapper"
        elif node.label is not None or node_id.endswith(".try"):
            if not isinstance(node, nodes.Call | nodes.Inline):
                origins[node_id] = _inferred_form(node)
        elif sugar := _inferred_sugar(node, by_id):
            origins[node_id] = sugar
    return origins


def _inferred_form(node: Node) -> Form:
    match node:
        case nodes.Switch():
            fails = any(isinstance(inner, nodes.Terminate) for inner in node.cases["false"].nodes)
            return "require" if fails else "if"
        case nodes.ForEach():
            return "for"
        case nodes.Wait(event=event):
            return "sleep" if event == NULL else "wait"
        case nodes.Repeat(body=body):
            return "task" if any(isinstance(inner, nodes.Generate) for inner in body.nodes) else "repeat"
        case nodes.Fork(body=body) if not body.nodes or body.nodes[-1].label is not None:
            return "do"
        case nodes.Fork(body=body) if isinstance(body.nodes[-1], nodes.Join):
            return "parallel"
    return "call"


def _inferred_sugar(node: Node, by_id: Mapping[str, Node]) -> Origin | None:
    stem, _, suffix = node.id.rpartition(".")
    if isinstance(node, nodes.ForEach):
        return "task-calls"
    if isinstance(node, nodes.Repeat):
        return "generate" if suffix == "generate" else "judge" if suffix == "judge" else "retry"
    if suffix == "fixed" or (suffix == "arguments" and f"{stem}.fixed" not in by_id):
        return "arguments"
    return None
