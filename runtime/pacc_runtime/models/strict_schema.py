"""Derives, from any JSON Schema, one that a model server can enforce.

The strict form has an object at the root, closes every object and requires every field, with null standing
for an optional field that is left out. Where a schema has no strict form (open objects, `any`, tuples, deep
nesting), optional fields stay optional and the server is asked to do its best. Constraints that servers lack
are dropped, never tightened: the caller validates the restored reply against the original.

Restoring a reply only undoes the derivation. It repairs nothing, and text with nothing to undo is left as it is.
"""

import json
import re

import attrs

from pacc_runtime.schemas.structure import resolve
from pacc_runtime.values import Json, Schema, dump

ANY_OBJECT: Schema = {"type": "object", "properties": {}, "additionalProperties": True}

_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL)

# llama.cpp takes a property named `$ref` for a reference. No data has this name, so it can be changed back wherever
# it stands, even where a model has strayed from the schema.
_REF_ALIAS = "$reference"

_MAX_STRICT_DEPTH = 10
# Merging can multiply a schema's size. Past these, the remaining parts are left unconstrained.
_MAX_DEPTH = 60
_MAX_NODES = 20_000
_NULL = {"type": "null"}
_SHAPING = ("type", "properties", "required", "items", "enum", "const", "anyOf", "oneOf", "allOf")

# llama.cpp unrolls counts into grammar rules, and refuses a grammar with too many.
_MAX_COUNT = 1000
_MAX_BOUND = 2**31 - 1
_FORMATS = ("date", "time", "date-time", "uuid")
# llama.cpp refuses unanchored patterns, most escapes and lookarounds. It also matches against the JSON text,
# where `.` or a negated class would let an unescaped quote through.
_ATOM = r"[A-Za-z0-9 _@:/,=#-]|\\[.+]|\[(?:[a-z]-[a-z]|[A-Z]-[A-Z]|[0-9]-[0-9]|[A-Za-z0-9 _.@:/+])++-?\]"
_PLAIN_PATTERN = re.compile(rf"\^(?:(?:{_ATOM})(?:[?*+]|\{{[0-9]{{1,2}}(?:,[0-9]{{0,2}})?\}})?)+\$")
_PATTERN_LENGTH = 60

_TYPE_NAMES: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


@attrs.define
class _FieldChanges:
    """How a derived object's properties differ from the original's."""

    properties: dict[str, Schema] = attrs.Factory(dict)
    # Those for which null means "left out".
    optional: set[str] = attrs.Factory(set)


@attrs.frozen
class DerivedSchema:
    schema: Schema
    strict: bool
    # The root's only key, if the original's root is no object.
    wrapper: str | None
    # By the identity of an object's `properties`.
    fields: dict[int, _FieldChanges]
    # How properties named `$ref` are spelt, if there are any.
    ref_alias: str | None

    def restore(self, text: str) -> str:
        text = self._reshape(text)
        if self.ref_alias is None:
            return text
        # In the text, since the reply may be JSON that only a lenient reader can read, or stand amid prose.
        alias = re.escape(self.ref_alias)
        key = rf"""(?<!\\)(["']){alias}\1(?=\s*:)|\{{\s*{alias}(?=\s*:)"""
        return re.sub(key, lambda found: '"$ref"' if found[1] else "{$ref", text)

    def _reshape(self, text: str) -> str:
        try:
            reply = json.loads(_without_thinking_and_fence(text), object_pairs_hook=_without_duplicates)
            if self.wrapper and isinstance(reply, dict) and list(reply) == [self.wrapper]:
                schema = self.schema["properties"][self.wrapper]
                return dump(_Restorer(self).restore(reply[self.wrapper], schema)[0])
            schema = self.schema["properties"][self.wrapper] if self.wrapper else self.schema
            value, _ = _Restorer(self).restore(reply, schema)
            return text if value == reply else dump(value)
        except (ValueError, RecursionError):
            return text


def derive(schema: Schema, *, constraints: bool = True) -> DerivedSchema:
    """Without `constraints`, it keeps the shape alone: no bounds, lengths, patterns or formats."""
    try:
        return _Deriver(schema, strict=True, constraints=constraints).derive()
    except _NoStrictForm:
        return _Deriver(schema, strict=False, constraints=constraints).derive()


def simplify(parameters: Schema) -> Schema:
    """A tool's parameters without what servers refuse, in a form whose arguments need no restoring."""
    derived = _Deriver(parameters, strict=False).derive()
    if derived.wrapper or derived.ref_alias:
        return dict(ANY_OBJECT)
    return derived.schema


def with_items(schema: Json) -> Json:
    """The same schema with `items` in every array, which some servers insist on."""
    if isinstance(schema, list):
        return [with_items(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    filled = dict(schema)
    for key, part in schema.items():
        if key in ("properties", "patternProperties", "$defs", "definitions") and isinstance(part, dict):
            filled[key] = {name: with_items(member) for name, member in part.items()}
        elif key in ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"):
            filled[key] = with_items(part)
    if "array" in _declared_types(schema):
        filled.setdefault("items", {})
    return filled


class _NoStrictForm(Exception):
    pass


class _Deriver:
    def __init__(self, root: Schema, *, strict: bool, constraints: bool = True) -> None:
        self._root = root
        self._strict = strict
        self._constraints = constraints
        self._budget = _MAX_NODES
        self._names: dict[str, str] = {}
        self._pending: list[str] = []
        self._fields: dict[int, _FieldChanges] = {}
        self._ref_alias: str | None = None

    def derive(self) -> DerivedSchema:
        schema = self._node(self._flatten(self._root), 0, 1)
        wrapper = None
        if schema.get("type") != "object":
            # Where an object could be the answer itself, the key must not pass for one of its own.
            kinds = {branch.get("type", "object") for branch in schema.get("anyOf", [schema])}
            wrapper = "wrapped_value" if "object" in kinds else "value"
            schema = _closed({wrapper: schema}, [wrapper])
        definitions = {}
        while self._pending:
            pointer = self._pending.pop()
            definitions[self._names[pointer]] = self._node(self._flatten({"$ref": pointer}), 0, 1)
        if definitions:
            schema["$defs"] = definitions
        return DerivedSchema(schema, self._strict, wrapper, self._fields, self._ref_alias)

    def _spelling(self, name: str) -> str:
        if name != "$ref":
            return name
        if self._ref_alias is None:
            self._ref_alias, original = _REF_ALIAS, repr(self._root)
            while self._ref_alias in original:
                self._ref_alias += "_"
        return self._ref_alias

    def _loosen(self) -> None:
        if self._strict:
            raise _NoStrictForm

    def _node(self, schema: Json, depth: int, level: int) -> Schema:
        """`depth` counts every kind of nesting, and `level` only that of objects and lists."""
        self._budget -= 1
        if not isinstance(schema, dict) or depth > _MAX_DEPTH or self._budget < 0:
            self._loosen()
            return {}
        if self._target(schema) is not None and not any(key in schema for key in _SHAPING):
            return self._reference(schema["$ref"])
        schema = self._flatten(schema)
        node = _any_of(self._alternatives(schema, depth + 1, level))
        if not node:
            self._loosen()
        elif isinstance(schema.get("description"), str) and "$ref" not in node:
            node["description"] = schema["description"]
        return node

    def _alternatives(self, schema: Schema, depth: int, level: int) -> list[Schema]:
        if "const" in schema or isinstance(schema.get("enum"), list):
            return self._constants([schema["const"]] if "const" in schema else schema["enum"], depth, level)
        for keyword in ("anyOf", "oneOf"):
            if isinstance(branches := schema.get(keyword), list):
                shared = {key: part for key, part in schema.items() if key not in (keyword, "description")}
                if any(key in shared for key in _SHAPING):
                    branches = [{"allOf": [branch, shared]} for branch in branches if branch is not False]
                return [self._node(branch, depth, level) for branch in branches if branch is not False]
        return [self._typed(schema, kind, depth, level) for kind in _declared_types(schema)]

    def _constants(self, values: list[Json], depth: int, level: int) -> list[Schema]:
        scalars: dict[str, list[Json]] = {}
        nodes = []
        for value in values:
            if isinstance(value, dict):
                members = {name: {"const": item} for name, item in value.items()}
                nodes.append(self._node({"properties": members, "required": list(value)}, depth, level))
            elif isinstance(value, list):
                items = [{"const": item} for item in value]
                nodes.append(self._node({"prefixItems": items, "maxItems": len(items)}, depth, level))
            else:
                scalars.setdefault(_type_of(value), []).append(value)
        enums = [{"type": kind, "enum": group} for kind, group in scalars.items() if kind != "null"]
        return [*enums, *nodes, *([dict(_NULL)] if "null" in scalars else [])]

    def _typed(self, schema: Schema, kind: str, depth: int, level: int) -> Schema:
        if kind not in ("object", "array"):
            return {"type": kind, **(_enforceable(schema, kind) if self._constraints else {})}
        # One level is kept for the wrapper.
        if level >= _MAX_STRICT_DEPTH:
            self._loosen()
        return (self._object if kind == "object" else self._array)(schema, depth, level + 1)

    def _object(self, schema: Schema, depth: int, level: int) -> Schema:
        # As everywhere in a plan, an object that lists its properties is closed unless it says otherwise.
        others = schema.get("additionalProperties", "properties" not in schema)
        if "patternProperties" in schema:
            others = True
        required = dict.fromkeys(_required(schema))
        members = _properties(schema)
        members |= {name: others or True for name in required if name not in members}
        fields = _FieldChanges()
        properties, needed = fields.properties, []
        for name, member in members.items():
            if member is False:
                continue
            key = self._spelling(name)
            properties[key] = node = self._node(member, depth, level)
            if name not in required and not self._allows_null(member):
                fields.optional.add(key)
                if self._strict:
                    properties[key] = _any_of([node, dict(_NULL)])
            if name in required or self._strict:
                needed.append(key)
        node = _closed(properties, needed)
        if others is not False:
            self._loosen()
            node["additionalProperties"] = self._node(others, depth, level) or True
        self._fields[id(properties)] = fields
        return node

    def _array(self, schema: Schema, depth: int, level: int) -> Schema:
        first, rest = schema.get("prefixItems"), schema.get("items")
        if isinstance(rest, list):
            first, rest = rest, schema.get("additionalItems")
        node = {"type": "array", **(_enforceable(schema, "array") if self._constraints else {})}
        if not (isinstance(first, list) and first):
            if rest is False or schema.get("maxItems") == 0:
                return {"type": "array", "items": dict(_NULL), "maxItems": 0}
            return node | {"items": self._node(rest, depth, level)}
        self._loosen()
        items = [self._node(item, depth, level) for item in first[: node.get("maxItems")]]
        if rest and node.get("maxItems", len(items) + 1) > len(items):
            return node | {"items": _any_of([*items, self._node(rest, depth, level)])}
        # llama.cpp writes every item of a tuple, so each length that is allowed is a tuple of its own.
        lengths = range(min(node.get("minItems", len(items)), len(items)), len(items) + 1)
        self._budget -= sum(lengths)
        return _any_of([_tuple(items[:length]) for length in lengths]) if self._budget > 0 else {}

    def _reference(self, pointer: str) -> Schema:
        if pointer not in self._names:
            self._names[pointer] = f"shape{len(self._names) + 1}"
            self._pending.append(pointer)
        return {"$ref": f"#/$defs/{self._names[pointer]}"}

    def _target(self, schema: Schema) -> Schema | None:
        """What a `$ref` into the same document points at."""
        target = resolve(schema.get("$ref"), self._root)
        return target if isinstance(target, dict) else None

    def _flatten(self, schema: Json) -> Schema:
        """The schema with its `$ref` and `allOf` merged in."""
        merged: Schema = {}
        parts, seen = [schema], set()
        while parts:
            part = parts.pop()
            if isinstance(part, dict) and id(part) not in seen:
                seen.add(id(part))
                _merge(merged, part)
                parts.append(self._target(part))
                if isinstance(part.get("allOf"), list):
                    parts.extend(reversed(part["allOf"]))
        self._budget -= len(seen) - 1
        return merged

    def _allows_null(self, schema: Json) -> bool:
        pending, seen = [schema], set()
        while pending:
            part = pending.pop()
            if part is False or id(part) in seen:
                continue
            seen.add(id(part))
            part = self._flatten(part)
            values = [part["const"]] if "const" in part else part.get("enum")
            kinds = _declared_types(part)
            if (kinds and "null" not in kinds) or (isinstance(values, list) and None not in values):
                continue
            branches = part.get("anyOf", part.get("oneOf"))
            if not isinstance(branches, list):
                return True
            pending.extend(branches)
        return False


def _merge(merged: Schema, part: Schema) -> None:
    """Add a part of a conjunction. Where two give the same keyword, the first alone is no tighter."""
    for key, value in part.items():
        if key == "properties":
            members = _properties(merged)
            for name, member in _properties(part).items():
                members[name] = {"allOf": [members[name], member]} if name in members else member
            merged[key] = members
        elif key == "required":
            merged[key] = _required(merged) + _required(part)
        elif key not in ("$ref", "allOf"):
            merged.setdefault(key, value)


def _properties(schema: Schema) -> dict[str, Json]:
    properties = schema.get("properties")
    return dict(properties) if isinstance(properties, dict) else {}


def _required(schema: Schema) -> list[str]:
    names = schema.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _closed(properties: dict[str, Schema], required: list[str]) -> Schema:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _tuple(items: list[Schema]) -> Schema:
    members = {"prefixItems": items} if items else {"items": dict(_NULL)}
    return {"type": "array", **members, "minItems": len(items), "maxItems": len(items)}


def _any_of(nodes: list[Schema]) -> Schema:
    """An empty schema stands for any value, and so does a choice that includes it."""
    if not all(nodes):
        return {}
    branches = [branch for node in nodes for branch in (node["anyOf"] if list(node) == ["anyOf"] else [node])]
    return {"anyOf": branches} if len(branches) > 1 else branches[0] if branches else {}


def _type_of(value: Json) -> str:
    return _TYPE_NAMES[type(value)]


def _declared_types(schema: Schema) -> list[str]:
    """The types that a schema allows, where it says or implies any."""
    declared = schema.get("type")
    names: list[Json] = declared if isinstance(declared, list) else [declared]
    if all(name in _TYPE_NAMES.values() for name in names):
        return list(dict.fromkeys(names))
    if "properties" in schema:
        return ["object"]
    return ["array"] if "items" in schema or "prefixItems" in schema else []


def _enforceable(schema: Schema, kind: str) -> Schema:
    """The schema's constraints on a value of this type, other than those on its members."""
    if kind == "array":
        return _counts(schema, "minItems", "maxItems")
    if kind == "string":
        return _counts(schema, "minLength", "maxLength") | _text_shape(schema)
    if kind in ("integer", "number"):
        bounds = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
        usable = (int,) if kind == "integer" else (int, float)
        return {
            key: schema[key]
            for key in bounds
            if type(schema.get(key)) in usable and abs(schema[key]) <= _MAX_BOUND
        }
    return {}


def _counts(schema: Schema, *keys: str) -> Schema:
    return {key: schema[key] for key in keys if type(schema.get(key)) is int and schema[key] <= _MAX_COUNT}


def _text_shape(schema: Schema) -> Schema:
    pattern = schema.get("pattern")
    if isinstance(pattern, str) and len(pattern) <= _PATTERN_LENGTH:
        pattern = pattern.replace(r"\d", "[0-9]")
        if _PLAIN_PATTERN.fullmatch(pattern):
            return {"pattern": pattern}
    return {"format": schema["format"]} if schema.get("format") in _FORMATS else {}


def _without_thinking_and_fence(text: str) -> str:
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
        kind, wanted = _type_of(value), schema.get("type")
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
            restored[key] = item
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
