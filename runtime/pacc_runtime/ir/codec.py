"""The IR as JSON: what `pacc compile --json` prints, and what a journal stores.

Nodes form one flat list, and a block names its nodes by id. Journals hold this form for ever, so a field may be
added, with a default, but never renamed, removed or given another default without a new version and a migration.
"""

from collections.abc import Callable
from typing import Any

from pacc_runtime.collector import collector_paused
from pacc_runtime.errors import JournalError
from pacc_runtime.ir import nodes
from pacc_runtime.ir.nodes import Block, Ir, Node, fields_of
from pacc_runtime.ir.operands import Constant, ListOf, ObjectOf, Operand, Read, Script, Text
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json

VERSION = 1

_SECTIONS = ("main", "on_success", "on_failure")
_OPERAND_FIELDS = {"on", "message", "arguments", "subject", "messages", "items", "until", "carry"}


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
    )


def _encode_node(node: Node) -> dict[str, Json]:
    fields = {
        name: value if name == "schema" else _encode_part(value) for name, value in fields_of(node).items()
    }
    return {"id": node.id, "kind": node.kind} | fields


def _encode_part(part: Any) -> Json:
    match part:
        case str():
            return part
        case Constant(value):
            return {"constant": value}
        case Read(source, path, name):
            return {"read": source, "path": list(path), "name": name}
        case ListOf(items):
            return {"list": _encode_part(items)}
        case ObjectOf(fields):
            return {"object": _encode_part(fields)}
        case Script(text, code, variables):
            return {"script": text, "code": code, "variables": _encode_part(variables)}
        case Text(template, variables):
            return {"template": template, "variables": _encode_part(variables)}
        case Block():
            return {"nodes": [node.id for node in part.nodes], "result": _encode_part(part.result)}
        case tuple():
            return [_encode_part(item) for item in part]
        case dict():
            return {key: _encode_part(item) for key, item in part.items()}
    return part


def _decode_node(data: dict[str, Json], block: Callable[[Json], Block]) -> Node:
    fields: dict[str, Any] = {}
    for name, value in data.items():
        if name in _OPERAND_FIELDS:
            fields[name] = _decode_operand(value)
        elif name in ("operands", "needs"):
            fields[name] = tuple(map(_decode_operand, value))
        elif name in ("body", "default"):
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
    return _PLAIN_KINDS[data["kind"]]


_PLAIN_KINDS: dict[str, Callable[..., Node]] = {
    "FORK": nodes.Fork,
    "JOIN": nodes.Join,
    "INLINE": nodes.Inline,
    "SWITCH": nodes.Switch,
    "TERMINATE": nodes.Terminate,
    "GENERATE": nodes.Generate,
}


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
    return (
        Script(data["script"], data["code"], variables)
        if "script" in data
        else Text(data["template"], variables)
    )


def _decode_read(data: dict[str, Json]) -> Read:
    return Read(data["read"], tuple(data["path"]), data["name"])
