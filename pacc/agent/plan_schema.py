"""The schema of a plan over one catalogue, for servers that can constrain what a model writes.

Each position fixes its step's id and offers references to earlier steps only, so a plan that fits has no unknown
name, no duplicate and no cycle. The price is that it covers part of the language: calls, generated text, and loops
of one call. A server that takes the schema as a hint leaves its model free to use the rest.
"""

from collections.abc import Collection, Mapping
from itertools import islice

from pacc.checker.types import mismatch
from pacc_runtime.schemas import parameters
from pacc_runtime.schemas.structure import rebased
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Schema

MAX_STEPS = 10

_MAX_FIELDS = 12
_TEXT: Schema = {"type": "string"}


def plan_schema(tools: Mapping[str, ToolSpec], kept: Collection[str], *, can_generate: bool) -> Schema:
    return _Builder(list(tools.values()), list(kept), can_generate).build()


class _Builder:
    def __init__(self, tools: list[ToolSpec], kept: list[str], can_generate: bool) -> None:
        self._tools = tools
        self._kept = kept
        self._definitions: dict[str, Schema] = {}
        results = [tool.output_schema for tool in tools]
        arguments = [schema for tool in tools for schema in parameters(tool.input_schema).types.values()]
        self._generates = can_generate and (
            not tools or any(not mismatch(_TEXT, schema) for schema in arguments)
        )
        self._loops = any(result.get("type") == "array" for result in results)
        fields = dict.fromkeys(name for result in results for name in result.get("properties", ()))
        self._fields = list(islice(filter(str.isidentifier, fields), _MAX_FIELDS))

    def build(self) -> Schema:
        unused = (f"s{number}" for number in range(1, MAX_STEPS + len(self._kept) + 1))
        ids = list(islice((name for name in unused if name not in self._kept), MAX_STEPS))
        steps = [
            self._define(name, self._step(name, [*self._kept, *ids[:index]]))
            for index, name in enumerate(ids)
        ]
        plans = {"type": "array", "prefixItems": steps, "minItems": 1, "maxItems": len(steps)}
        refusal = _one(_closed(impossible=_TEXT))
        return _closed(steps={"anyOf": [plans, refusal]}) | {"$defs": self._definitions}

    def _step(self, name: str, visible: list[str]) -> Schema:
        reference = self._reference(name, visible)
        forms = [_closed(id={"const": name}, operations=self._operations(name, reference))]
        if self._loops and reference and "item" not in visible:
            inner = self._operations(f"{name}_each", self._reference(f"{name}_each", ["item", *visible]))
            loop = {"for": {"const": "item"}, "in": reference, "steps": _one(_closed(operations=inner))}
            forms.append(_closed(id={"const": name}, **loop))
        return {"anyOf": forms}

    def _operations(self, name: str, reference: Schema | None) -> Schema:
        choices = [
            _closed(tool={"const": tool.name}, args=self._arguments(index, tool, reference))
            for index, tool in enumerate(self._tools)
        ]
        if self._generates:
            context = (
                {"context": {"anyOf": [reference, {"type": "array", "items": reference}]}}
                if reference
                else {}
            )
            choices.append(_closed(generate=_closed(instructions=_TEXT, **context)))
        return _one({"anyOf": choices})

    def _arguments(self, index: int, tool: ToolSpec, reference: Schema | None) -> Schema:
        accepted = parameters(tool.input_schema)
        properties = {}
        for position, (name, schema) in enumerate(accepted.types.items()):
            choices = [self._define(f"argument{index}_{position}", schema)]
            if reference and schema.get("type") == "array":
                choices.append({"type": "array", "items": reference, "minItems": 1})
            properties[name] = {"anyOf": [*choices, reference]} if reference else choices[0]
        is_open = accepted.extra is not None
        return _closed(**properties) | {"required": list(accepted.required), "additionalProperties": is_open}

    def _reference(self, name: str, visible: list[str]) -> Schema | None:
        if not visible:
            return None
        targets = [*visible, *(f"{each}.{field}" for each in visible for field in self._fields)]
        return self._define(f"{name}_reference", _closed(**{"$ref": {"enum": targets}}))

    def _define(self, name: str, schema: Schema) -> Schema:
        pointer = f"#/$defs/{name}"
        if name not in self._definitions:
            self._definitions[name] = rebased(schema, pointer) if name.startswith("argument") else schema
        return {"$ref": pointer}


def _closed(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _one(item: Schema) -> Schema:
    return {"type": "array", "items": item, "minItems": 1, "maxItems": 1}
