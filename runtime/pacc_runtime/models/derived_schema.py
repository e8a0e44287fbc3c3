"""A schema that was derived for a server, and the way from its replies back to the original shape.

Restoring only undoes the derivation. It repairs nothing, and text with nothing to undo is left as it is.
"""

import json
import re

import attrs

from pacc_runtime.models.schema_keywords import type_of
from pacc_runtime.values import Json, Schema, dump

_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


@attrs.define
class Fields:
    """How a derived object's properties differ from the original's."""

    properties: dict[str, Schema] = attrs.Factory(dict)
    # Those for which null means "left out".
    optional: set[str] = attrs.Factory(set)
    # The original names of those that had to be spelt otherwise.
    renamed: dict[str, str] = attrs.Factory(dict)


@attrs.frozen
class DerivedSchema:
    schema: Schema
    strict: bool
    # The root's only key, if the original's root is no object.
    wrapper: str | None
    # By the identity of an object's `properties`.
    fields: dict[int, Fields]

    def restore(self, text: str) -> str:
        try:
            reply = json.loads(_without_dressing(text), object_pairs_hook=_without_duplicates)
            if self.wrapper and isinstance(reply, dict) and list(reply) == [self.wrapper]:
                schema = self.schema["properties"][self.wrapper]
                return dump(_Restorer(self).restore(reply[self.wrapper], schema)[0])
            schema = self.schema["properties"][self.wrapper] if self.wrapper else self.schema
            value, _ = _Restorer(self).restore(reply, schema)
            return text if value == reply else dump(value)
        except (ValueError, RecursionError):
            return text


def _without_dressing(text: str) -> str:
    """A server that only shows the derived schema to its model lets thoughts and a fence through."""
    text = text.strip()
    if text.startswith("<think>"):
        text = text.partition("</think>")[2].strip()
    fenced = _FENCE.fullmatch(text)
    return fenced[1] if fenced else text


def _without_duplicates(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("Rewriting this object would hide that it repeats a key.")
    return members


class _Restorer:
    """Each method gives the restored value and how badly it fits, which picks a union's branch."""

    def __init__(self, derived: DerivedSchema) -> None:
        self._derived = derived
        # Without this, unions inside unions would take exponential time.
        self._choices: dict[tuple[int, int], tuple[Json, float]] = {}

    def restore(self, value: Json, schema: Schema) -> tuple[Json, float]:
        if "$ref" in schema:
            return self.restore(value, self._derived.schema["$defs"][schema["$ref"].rpartition("/")[2]])
        if "anyOf" in schema:
            return self._choose(value, schema["anyOf"])
        kind, wanted = type_of(value), schema.get("type")
        if wanted is None:
            return value, 0
        if kind != wanted and not {kind, wanted} <= {"integer", "number"}:
            return value, 1
        if kind == "object":
            return self._object(value, schema)
        if kind == "array":
            return self._array(value, schema)
        return value, "enum" in schema and value not in schema["enum"]

    def _choose(self, value: Json, branches: list[Schema]) -> tuple[Json, float]:
        key = id(value), id(branches)
        if key not in self._choices:
            self._choices[key] = min((self.restore(value, branch) for branch in branches), key=lambda r: r[1])
        return self._choices[key]

    def _object(self, value: dict[str, Json], schema: Schema) -> tuple[Json, float]:
        fields = self._derived.fields[id(schema["properties"])]
        others = schema["additionalProperties"]
        faults: float = sum(key not in value for key in schema["required"])
        restored = {}
        for key, item in value.items():
            if item is None and key in fields.optional:
                continue
            member = fields.properties.get(key, others)
            item, fault = self.restore(item, member) if isinstance(member, dict) else (item, not member)
            name = fields.renamed.get(key, key)
            restored[key if name in value else name] = item
            faults += fault
        return restored, _misfit(faults)

    def _array(self, value: list[Json], schema: Schema) -> tuple[Json, float]:
        first, rest = schema.get("prefixItems", ()), schema.get("items", {})
        items = [self.restore(item, first[i] if i < len(first) else rest) for i, item in enumerate(value)]
        wrong_length = not schema.get("minItems", 0) <= len(value) <= schema.get("maxItems", len(value))
        return [item for item, _ in items], _misfit(wrong_length + sum(fault for _, fault in items))


def _misfit(faults: float) -> float:
    """Below 1, since a value of the right type fits better than one of the wrong type, whatever is in it."""
    return faults / (faults + 1)
