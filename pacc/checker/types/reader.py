"""Reads any schema into the simple form. What that form cannot say, such as a range, is widened."""

from functools import reduce

from pacc.checker.types import forms
from pacc.checker.types.forms import BARE, UNKNOWN, Type, branches, either
from pacc_runtime.schemas.structure import cached_by_identity, resolve
from pacc_runtime.values import Json, Schema

_MAX_DEPTH = 40
# Of pairs of branches intersected for one schema.
_MAX_INTERSECTIONS = 5_000
# How many times a recursive definition is entered on one path.
_UNROLLINGS = 2
_STRUCTURAL = frozenset({"properties", "required", "additionalProperties", "items", "prefixItems"})


def read_type(schema: Schema) -> Type:
    if type(schema) is Type:
        return schema
    if not schema:
        return UNKNOWN
    if len(schema) == 1 and type(kind := schema.get("type")) is str:
        return BARE.get(kind, UNKNOWN)
    return _read(schema)


@cached_by_identity
def _read(schema: Schema) -> Type:
    return _Reader(schema).read(schema, 0)


class _Reader:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._entered: list[str] = []
        self._definitions: dict[str, Type] = {}
        self._intersections = 0

    def read(self, schema: Json, depth: int) -> Type:
        if type(schema) is Type:
            return schema
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            return UNKNOWN
        depth += 1
        parts = [self._own(schema, depth), *(self.read(part, depth) for part in schema.get("allOf", ()))]
        if "$ref" in schema:
            parts.append(self._definition(schema["$ref"], depth))
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema:
                parts.append(either([self.read(part, depth) for part in schema[keyword]]))
        if "const" in schema or "enum" in schema:
            options = [schema["const"]] if "const" in schema else schema["enum"]
            parts.append(either([_option(option) for option in options]))
        common = reduce(self._both, parts)
        # A part that was not understood may declare more fields.
        return common if all(parts[1:]) else either(_opened(branch) for branch in branches(common))

    def _definition(self, reference: str, depth: int) -> Type:
        if reference in self._definitions:
            return self._definitions[reference]
        if self._entered.count(reference) == _UNROLLINGS:
            return UNKNOWN
        self._entered.append(reference)
        self._definitions[reference] = self.read(resolve(reference, self._root), depth)
        self._entered.pop()
        return self._definitions[reference]

    def _own(self, schema: Schema, depth: int) -> Type:
        declared = schema.get("type", () if _STRUCTURAL.isdisjoint(schema) else list(BARE))
        names = [declared] if isinstance(declared, str) else declared
        readers = {"array": self._list, "object": self._object}
        return either(
            [readers[name](schema, depth) if name in readers else BARE.get(name, UNKNOWN) for name in names]
        )

    def _list(self, schema: Schema, depth: int) -> Type:
        prefix = [self.read(item, depth) for item in schema.get("prefixItems", ())]
        limits = [schema["maxItems"]] if "maxItems" in schema else []
        limits += [len(prefix)] if schema.get("items") is False else []
        most = int(min(limits)) if limits else None
        return forms.array(
            prefix, self.read(schema.get("items"), depth), int(schema.get("minItems", 0)), most
        )

    def _object(self, schema: Schema, depth: int) -> Type:
        fields = {name: self.read(field, depth) for name, field in schema.get("properties", {}).items()}
        stated = schema.get("additionalProperties")
        extra: Type | bool | None = stated if stated is None or stated is False else self.read(stated, depth)
        # These can bring fields that `properties` does not list.
        widening = ("patternProperties", "then", "else", "dependentSchemas", "dependencies")
        if "patternProperties" in schema or (
            extra is None
            and (
                any(key in schema for key in widening)
                or schema.get("unevaluatedProperties", False) is not False
            )
        ):
            extra = UNKNOWN
        return forms.object_(fields, schema.get("required", ()), extra)

    def _both(self, one: Type, other: Type) -> Type:
        if not one or not other:
            return one or other
        self._intersections += len(branches(one)) * len(branches(other))
        if self._intersections > _MAX_INTERSECTIONS:
            return UNKNOWN
        common = [self._common(left, right) for left in branches(one) for right in branches(other)]
        return either(branch for branch in common if branch is not None)

    def _common(self, one: Type, other: Type) -> Type | None:
        """None if no value fits both branches."""
        kind = one["type"]
        if kind != other["type"]:
            if {kind, other["type"]} != {"integer", "number"}:
                return None
            kind = "integer"
        if kind == "array":
            return self._common_list(one, other)
        if kind == "object":
            return self._common_object(one, other)
        if "enum" not in one and "enum" not in other:
            return BARE[kind]
        options = [each for each in one.get("enum") or other["enum"] if each in other.get("enum", (each,))]
        return forms.scalar(kind, options) if options else None

    def _common_list(self, one: Type, other: Type) -> Type:
        length = max(len(branch.get("prefixItems", ())) for branch in (one, other))
        *prefix, rest = (
            self._both(forms.item(one, index) or UNKNOWN, forms.item(other, index) or UNKNOWN)
            for index in range(length + 1)
        )
        least = max(branch.get("minItems", 0) for branch in (one, other))
        most = min((branch["maxItems"] for branch in (one, other) if "maxItems" in branch), default=None)
        return forms.array(prefix, rest, least, most)

    def _common_object(self, one: Type, other: Type) -> Type:
        left, right = one.get("properties", {}), other.get("properties", {})
        fields = {
            name: self._both(left.get(name, UNKNOWN), right.get(name, UNKNOWN)) for name in left | right
        }
        stated = [
            branch["additionalProperties"] for branch in (one, other) if "additionalProperties" in branch
        ]
        extra = False if any(each is False for each in stated) else next(iter(stated), None)
        return forms.object_(
            fields, dict.fromkeys([*one.get("required", ()), *other.get("required", ())]), extra
        )


def _opened(branch: Type) -> Type:
    if "properties" not in branch or "additionalProperties" in branch:
        return branch
    return forms.object_(branch["properties"], branch.get("required", ()), UNKNOWN)


def _option(value: Json) -> Type:
    return forms.type_of(value) if type(value) in forms.KINDS else UNKNOWN
