"""The file's schemas, as schemas of arguments or of results that stand alone.

A schema is only ever loosened, since the server has the last word: what cannot be checked is left out. `oneOf`
becomes `anyOf`, because the alternatives of real files overlap.

Each referenced schema is translated once, and tools share it. A tool takes along those that it reaches, nearest
first, up to a limit, past which values have no type. In some files every schema reaches all the others, and without
the limit each tool would hold the whole file.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from pacc.toolsources.openapi.documents import Document, mapping, sequence
from pacc_runtime.mcp.tools import usable
from pacc_runtime.schemas import schema_problem
from pacc_runtime.schemas.structure import map_subschemas, subschemas, without
from pacc_runtime.values import Json, Schema, dump

_KEPT = frozenset(
    {"type", "enum", "const", "nullable", "format", "description", "default", "deprecated"}
    | {"allOf", "anyOf", "oneOf", "items", "prefixItems", "minItems", "maxItems", "uniqueItems"}
    | {"properties", "patternProperties", "additionalProperties", "required", "dependentRequired"}
    | {"minProperties", "maxProperties", "minLength", "maxLength", "pattern"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
)
# Version 3.0 ignores all that stands beside a `$ref`. Authors write these there anyway, and mean them.
_BESIDE_REFERENCE = frozenset({"nullable", "description", "default"})
_MAX_DEPTH = 40
# Of the schemas that one tool takes along, counted in subschemas.
_MAX_TAKEN = 1_000


class _Definition(NamedTuple):
    schema: Schema
    size: int
    uses: list[str]


class Schemas:
    def __init__(self, document: Document, hidden: Literal["readOnly", "writeOnly"]) -> None:
        """Fields that are marked `hidden` do not travel in this direction."""
        self._document, self._hidden = document, hidden
        self._names: dict[str, str] = {}
        self._references: dict[str, str] = {}
        self._definitions: dict[str, _Definition] = {}
        self._made: dict[str, Schema] = {}
        # The references that lead outside the file, or nowhere.
        self.unresolved: dict[str, None] = {}

    def translated(self, given: Json, depth: int = 0, hidden: frozenset[str] = frozenset()) -> Schema:
        """Its references hold once it is part of a schema that `standalone` is given."""
        if not isinstance(given, dict) or depth > _MAX_DEPTH:
            return {}
        kept = _BESIDE_REFERENCE if "$ref" in given and self._document.is_3_0 else _KEPT
        own = {key: value for key, value in given.items() if key in kept}
        if own.get("properties") == {}:
            # It stands for any object, where pacc would read an object with no fields.
            del own["properties"]
        if own.keys() & {"properties", "required", "allOf"}:
            hidden |= self.hidden_fields(given)
            _leave_out(own, hidden)
        together = sequence(own.pop("allOf", None))
        if "oneOf" in own:
            own.setdefault("anyOf", own.pop("oneOf"))
        schema = map_subschemas(own, lambda inner: self.translated(inner, depth + 1))
        if together:
            bases = together if depth else [self._base(part, given) for part in together]
            schema["allOf"] = [self.translated(part, depth + 1, hidden) for part in bases]
        if "discriminator" in given and "properties" in schema and "anyOf" not in schema:
            # The value is of a subtype, with fields of its own.
            schema.setdefault("additionalProperties", True)
        if schema.get("type") == "string" and isinstance(schema.get("enum"), list):
            _quote_choices(schema)
        if "$ref" in given and (name := self._name(given["$ref"])):
            schema["$ref"] = f"#/$defs/{name}"
        return schema

    def standalone(self, schema: Schema) -> Schema:
        """The schema with what it refers to. Many operations give the same result, so each is made once."""
        if (key := dump(schema)) not in self._made:
            root = _checked(schema)
            # Less is taken along where the whole would pass a limit of all schemas.
            wholes = (self._with_definitions(root, room) for room in (_MAX_TAKEN, _MAX_TAKEN // 4, 0))
            fitting = next((whole for whole in wholes if schema_problem(whole) is None), None)
            self._made[key] = _unlinked(root.schema) if fitting is None else fitting
        return self._made[key]

    def _with_definitions(self, root: _Definition, room: int) -> Schema:
        definitions: dict[str, Schema] = {}
        pending = list(root.uses)
        for name in pending:
            if name in definitions:
                continue
            found = self._definition(name)
            # The first may be the very body or result, however large.
            if found.size <= room or not definitions:
                room -= found.size
                definitions[name] = found.schema
                pending += found.uses
            else:
                definitions[name] = {}
        return root.schema | {"$defs": definitions} if definitions else root.schema

    def parts(self, given: Json) -> Iterator[Schema]:
        """A schema as the file has it, and all those that it includes by `$ref` and `allOf`."""
        pending, seen = [(given, 0)], set()
        for part, depth in pending:
            if isinstance(part, dict) and id(part) not in seen and depth <= _MAX_DEPTH:
                seen.add(id(part))
                yield part
                included = (self._document.target(part.get("$ref")), *sequence(part.get("allOf")))
                pending += ((each, depth + 1) for each in included)

    def hidden_fields(self, given: Json) -> frozenset[str]:
        return frozenset(
            name
            for part in self.parts(given)
            for name, field in mapping(part.get("properties")).items()
            if any(each.get(self._hidden) is True for each in self.parts(field))
        )

    def _base(self, part: Json, subtype: Schema) -> Json:
        """A base often lists its subtypes, each of which includes it. That loop is cut in the subtype."""
        base = mapping(self._document.target(mapping(part).get("$ref")))
        members = (*sequence(base.get("oneOf")), *sequence(base.get("anyOf")))
        if any(self._document.target(mapping(member).get("$ref")) is subtype for member in members):
            return without(base, ("oneOf", "anyOf", "discriminator"))
        return part

    def _name(self, reference: Json) -> str | None:
        if not isinstance(self._document.target(reference), dict | bool):
            self.unresolved[str(reference)] = None
            return None
        if reference not in self._names:
            name = re.sub(r"\W", "_", reference.rpartition("/")[2], flags=re.ASCII) or "part"
            while name in self._references:
                name += f"_{len(self._references)}"
            self._names[reference], self._references[name] = name, reference
        return self._names[reference]

    def _definition(self, name: str) -> _Definition:
        if name not in self._definitions:
            self._definitions[name] = _checked(self.translated(self._document.target(self._references[name])))
        return self._definitions[name]


def _leave_out(schema: Schema, names: frozenset[str]) -> None:
    if isinstance(fields := schema.get("properties"), dict):
        schema["properties"] = {name: field for name, field in fields.items() if name not in names}
    if isinstance(required := schema.get("required"), list):
        schema["required"] = [name for name in required if isinstance(name, str) and name not in names]


def _quote_choices(schema: Schema) -> None:
    """`enum: [1, true]` for a string means their text. What `1.10` was written as is lost, so it allows any."""
    if any(isinstance(choice, float) for choice in schema["enum"]):
        del schema["enum"]
    else:
        schema["enum"] = [dump(choice) if isinstance(choice, int) else choice for choice in schema["enum"]]


def _checked(schema: Schema) -> _Definition:
    """Without what cannot be checked in the schema itself, whatever it refers to."""
    stubs: Schema = {name: {} for name in _measured(schema).uses}
    return _measured(without(usable(schema | {"$defs": stubs}), ("$defs",)))


def _unlinked(schema: Schema) -> Schema:
    return map_subschemas(without(schema, ("$ref",)), _unlinked)


def _measured(schema: Schema) -> _Definition:
    parts = [schema]
    for part in parts:
        parts += (inner for _, inner in subschemas(part))
    return _Definition(
        schema, len(parts), [part["$ref"].rpartition("/")[2] for part in parts if "$ref" in part]
    )
