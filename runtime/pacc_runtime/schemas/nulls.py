"""Many models spell an argument that they leave out as null."""

from pacc_runtime.limits import MAX_DEPTH
from pacc_runtime.schemas.structure import resolve, self_contained
from pacc_runtime.schemas.validate import schema_faults
from pacc_runtime.values import Json, Schema


def without_refused_nulls(value: Json, schema: Schema) -> Json:
    """The value less each null, at any depth, that stands for an optional property which may not be null."""
    return _Cleaner(schema).clean(value, schema, 0) if _holds_null(value) else value


def _holds_null(value: Json) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is None or any(map(_holds_null, items))


class _Cleaner:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._alone: dict[int, Schema] = {}
        # A union that holds itself would otherwise try every member at every level.
        self._done: dict[tuple[int, int], tuple[Json, Json]] = {}

    def clean(self, value: Json, part: Json, depth: int) -> Json:
        if not isinstance(value, dict | list) or not isinstance(part, dict) or depth > MAX_DEPTH:
            return value
        key = id(value), id(part)
        if key not in self._done:
            self._done[key] = value, value
            self._done[key] = value, self._cleaned(value, part, depth + 1)
        return self._done[key][1]

    def _cleaned(self, value: Json, part: Schema, depth: int) -> Json:
        for inner in (resolve(part.get("$ref"), self._root), *part.get("allOf", ())):
            value = self.clean(value, inner, depth)
        members = (*part.get("anyOf", ()), *part.get("oneOf", ()))
        if not any(self._fits(value, member) for member in members):
            tried = ((self.clean(value, member, depth), member) for member in members)
            value = next((cleaned for cleaned, member in tried if self._fits(cleaned, member)), value)
        if isinstance(value, list):
            first, rest = part.get("prefixItems", ()), part.get("items")
            return [
                self.clean(item, first[i] if i < len(first) else rest, depth) for i, item in enumerate(value)
            ]
        properties, required = part.get("properties", {}), part.get("required", ())
        return {
            name: self.clean(item, properties.get(name, part.get("additionalProperties")), depth)
            for name, item in value.items()
            if item is not None or name in required or self._fits(None, properties.get(name, True))
        }

    def _fits(self, value: Json, part: Schema | bool) -> bool:
        if isinstance(part, bool):
            return part
        if id(part) not in self._alone:
            self._alone[id(part)] = self_contained(part, self._root)
        return not schema_faults(self._alone[id(part)], value)
