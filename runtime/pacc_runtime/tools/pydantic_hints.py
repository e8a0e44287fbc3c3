"""Hints that pydantic reads for us, such as its models, constraints and dates. Import this on first use."""

from typing import Annotated, Any, get_origin

import pydantic
from pydantic_core import SchemaError

from pacc_runtime.tools import converters
from pacc_runtime.tools.converters import Fault
from pacc_runtime.tools.hints import HintReader, Shape
from pacc_runtime.tools.records import HintError, UndefinedName
from pacc_runtime.values import Json, Schema, dump

_HOLD_A_SCHEMA = {"items", "additionalProperties", "propertyNames", "not", "contains", "contentSchema"}
_HOLD_A_LIST = {"anyOf", "oneOf", "allOf", "prefixItems"}
_HOLD_A_MAP = {"properties", "patternProperties"}
# `discriminator` points into the `$defs` that are inlined here, and its members' constants say the same.
_NOISE = {"title", "$defs", "discriminator"}


def read(hint: Any, reader: HintReader) -> Shape:
    name = getattr(hint, "__name__", str(hint))
    try:
        adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(hint)
        adapter.rebuild(_types_namespace=dict(reader.namespace))
        schema = adapter.json_schema(mode="serialization" if reader.output else "validation")
    except pydantic.PydanticUndefinedAnnotation as error:
        raise UndefinedName(error.name) from None
    except (pydantic.PydanticUserError, TypeError):
        raise HintError(f"the type `{name}` has no JSON form") from None
    except SchemaError as error:
        raise HintError(f"pydantic refuses its type ({' '.join(str(error).split())})") from None

    def validate(text: str) -> Any:
        try:
            # As JSON, since a strict model takes a date or a tuple in no other way.
            return adapter.validate_json(text)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            fault = Fault(f"is not valid: {first['msg']}")
            fault.path = list(first["loc"])
            raise fault from None

    return Shape(_Inliner(schema, reader).tidy(schema), converters.building(dump, validate, name))


def constrained(hint: Any, constraints: list[Any], reader: HintReader) -> Shape:
    try:
        return read(Annotated[hint, *constraints], reader)
    except (HintError, UndefinedName):
        inner = reader.read(hint)
    # Pydantic cannot read what is inside, such as an attrs class. It can still constrain the container.
    container = get_origin(hint) if get_origin(hint) in (list, dict) else Any
    outer = read(Annotated[container, *constraints], reader)
    return Shape(outer.schema | inner.schema, lambda value: inner.convert(outer.convert(value)))


class _Inliner:
    """Drops titles, closes objects, and replaces each reference by its target unless that contains itself."""

    def __init__(self, document: Schema, reader: HintReader) -> None:
        self._targets = {f"#/$defs/{name}": target for name, target in document.get("$defs", {}).items()}
        self._reader = reader
        self._open: set[str] = set()
        self._recursive: dict[str, str] = {}

    def tidy(self, schema: Json) -> Json:
        if not isinstance(schema, dict):
            return schema
        tidied = {key: self._keyword(key, value) for key, value in schema.items() if key not in _NOISE}
        if "properties" in tidied and not self._reader.output:
            tidied.setdefault("additionalProperties", False)
        if tidied.get("$ref") in self._targets:
            return self._follow(tidied.pop("$ref")) | tidied
        return tidied

    def _keyword(self, key: str, value: Json) -> Json:
        if key in _HOLD_A_SCHEMA:
            return self.tidy(value)
        if key in _HOLD_A_LIST:
            return [self.tidy(each) for each in value]
        if key in _HOLD_A_MAP:
            return {name: self.tidy(each) for name, each in value.items()}
        return value

    def _follow(self, reference: str) -> Schema:
        if reference in self._open and reference not in self._recursive:
            self._recursive[reference] = self._reader.reserve(reference.rpartition("/")[2])
        if reference not in self._recursive:
            self._open.add(reference)
            target: Schema = self.tidy(self._targets[reference])
            self._open.remove(reference)
            if reference not in self._recursive:
                return target
            self._reader.definitions[self._recursive[reference]] = target
        return {"$ref": f"#/$defs/{self._recursive[reference]}"}
