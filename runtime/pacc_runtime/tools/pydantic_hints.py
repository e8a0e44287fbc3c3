"""Hints that pydantic reads for us, such as its models, constraints and dates. Import this on first use."""

from collections.abc import Callable
from typing import Annotated, Any, get_origin

import pydantic
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue
from pydantic_core import SchemaError

from pacc_runtime.schemas.structure import map_subschemas, without
from pacc_runtime.tools import converters
from pacc_runtime.tools.converters import ConversionError, Shape
from pacc_runtime.tools.records import HintError, HintScope, UndefinedName
from pacc_runtime.values import Schema, dump

# `discriminator` points into the `$defs` that are inlined here, and its members' constants say the same.
_NOISE = {"title", "$defs", "discriminator"}


class _SchemaGenerator(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        """pydantic 2.12 adds a pattern with a lookahead, which pacc's validator refuses."""
        generated = super().decimal_schema(schema)
        for choice in generated.get("anyOf", [generated]):
            choice.pop("pattern", None)
        return generated


def read(hint: Any, scope: HintScope) -> Shape:
    name = getattr(hint, "__name__", str(hint))
    try:
        adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(hint)
        adapter.rebuild(_types_namespace=dict(scope.namespace))
        mode: JsonSchemaMode = "serialization" if scope.output else "validation"
        schema = adapter.json_schema(mode=mode, schema_generator=_SchemaGenerator)
    except pydantic.PydanticUndefinedAnnotation as error:
        raise UndefinedName(error.name) from None
    except (pydantic.PydanticUserError, TypeError):
        raise HintError(f"the type `{name}` has no JSON form") from None
    except SchemaError as error:
        raise HintError(f"pydantic refuses its type ({' '.join(str(error).split())})") from None

    scope.validates = True

    def validate(text: str) -> Any:
        try:
            # As JSON, since a strict model takes a date or a tuple in no other way.
            return adapter.validate_json(text)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            fault = ConversionError(f"is not valid: {first['msg']}")
            fault.path = list(first["loc"])
            raise fault from None

    return Shape(_Inliner(schema, scope).tidy(schema), converters.building(dump, validate, name))


def constrained(
    hint: Any, constraints: list[Any], scope: HintScope, read_inner: Callable[[Any], Shape]
) -> Shape:
    try:
        return read(Annotated[hint, *constraints], scope)
    except (HintError, UndefinedName):
        inner = read_inner(hint)
    # Pydantic cannot read what is inside, such as an attrs class. It can still constrain the container.
    container = get_origin(hint) if get_origin(hint) in (list, dict) else Any
    outer = read(Annotated[container, *constraints], scope)
    return Shape(outer.schema | inner.schema, lambda value: inner.convert(outer.convert(value)))


class _Inliner:
    """Drops titles, closes objects, and replaces each reference by its target unless that contains itself."""

    def __init__(self, document: Schema, scope: HintScope) -> None:
        self._targets = {f"#/$defs/{name}": target for name, target in document.get("$defs", {}).items()}
        self._scope = scope
        self._open: set[str] = set()
        self._recursive: dict[str, str] = {}

    def tidy(self, schema: Schema) -> Schema:
        tidied = map_subschemas(without(schema, _NOISE), self.tidy)
        if "properties" in tidied and not self._scope.output:
            tidied.setdefault("additionalProperties", False)
        if tidied.get("$ref") in self._targets:
            return self._follow(tidied.pop("$ref")) | tidied
        return tidied

    def _follow(self, reference: str) -> Schema:
        if reference in self._open and reference not in self._recursive:
            self._recursive[reference] = self._scope.reserve(reference.rpartition("/")[2])
        if reference not in self._recursive:
            self._open.add(reference)
            target = self.tidy(self._targets[reference])
            self._open.remove(reference)
            if reference not in self._recursive:
                return target
            self._scope.definitions[self._recursive[reference]] = target
        return {"$ref": f"#/$defs/{self._recursive[reference]}"}
