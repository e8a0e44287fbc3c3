"""From a type hint to its JSON Schema and its converter, made together so that they agree.

Containers and records are read by hand: pydantic adds 170 ms to a start, and takes neither attrs classes nor, on
Python 3.11, `typing.TypedDict`. Any other type goes to `pydantic_hints.py`, which is imported on first use.
Schemas are inline: only a type that contains itself gets an entry in `$defs`.
"""

import collections
import contextlib
import enum
import types
import typing
from collections import abc
from pathlib import PurePath
from typing import Annotated, Any, Final, Literal, TypeVar, get_args, get_origin

from pacc_runtime.tools import converters
from pacc_runtime.tools.converters import Converter, Shape
from pacc_runtime.tools.records import Field, HintError, HintScope, Namespace, is_record, read_record, resolve
from pacc_runtime.tools.results import ResultError, to_result
from pacc_runtime.values import Json, Schema, copy_value

ANYTHING = Shape({}, copy_value)
_SCALARS: dict[object, Shape] = {
    str: Shape({"type": "string"}, converters.exactly("a string", str)),
    int: Shape({"type": "integer"}, converters.integer),
    # An integer stays one, as Python's typing allows: converting would round it past 2^53.
    float: Shape({"type": "number"}, converters.exactly("a number", int, float)),
    bool: Shape({"type": "boolean"}, converters.exactly("a boolean", bool)),
    types.NoneType: Shape({"type": "null"}, converters.exactly("null", types.NoneType)),
}
_LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
_COLLECTIONS: dict[object, type] = {
    set: set,
    frozenset: frozenset,
    abc.Set: frozenset,
    abc.MutableSet: set,
    collections.deque: collections.deque,
}
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)


class HintReader(HintScope):
    """Reads the hints of one schema: a tool's arguments, or its result."""

    def __init__(self, namespace: Namespace, *, output: bool) -> None:
        super().__init__(namespace, output=output)
        self._variables: dict[object, Shape] = {}
        self._open: set[object] = set()
        self._recursive: dict[object, str] = {}
        self._converters: dict[object, Converter] = {}

    def document(self, schema: Schema) -> Schema:
        """The schema, standing alone."""
        whole: Schema = copy_value(schema | {"$defs": self.definitions} if self.definitions else schema)
        return whole

    def read(self, hint: Any) -> Shape:
        if hint is Any or hint is object:
            return ANYTHING
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if origin is Annotated:
            return self._annotated(arguments[0], arguments[1:])
        if origin is Final:
            return self.read(arguments[0] if arguments else Any)
        if origin is Literal:
            return _choice(arguments)
        if origin is typing.Union or origin is types.UnionType:
            return self._union(arguments)
        if isinstance(origin, type):
            return self._class(hint, origin, arguments)
        if hint is None:
            return _SCALARS[types.NoneType]
        if isinstance(hint, TypeVar):
            return self._variables.get(hint, ANYTHING)
        if isinstance(hint, typing.NewType):
            return self.read(hint.__supertype__)
        if type(origin).__name__ == "TypeAliasType":
            return self._named(hint, lambda: self.read(resolve(origin.__value__, origin, self.namespace)))
        return self._by_pydantic(hint)

    def object_of(self, fields: abc.Iterable[Field], other: Shape | None = None) -> Shape:
        """An object with these fields. `other` is the shape of any further ones."""
        properties, known, required = {}, {}, []
        for field in fields:
            try:
                schema, known[field.name] = self.read(field.hint)
            except HintError as error:
                raise HintError(f"`{field.name}`: {error}") from None
            properties[field.name] = schema | self._notes(field, schema)
            if field.required:
                required.append(field.name)
        schema = {"type": "object", "properties": properties} | ({"required": required} if required else {})
        if other is not None:
            schema["additionalProperties"] = other.schema or True
        elif not self.output:
            schema["additionalProperties"] = False
        return Shape(schema, converters.fields(known, required, other.convert if other else None))

    def _notes(self, field: Field, schema: Schema) -> Schema:
        notes: Schema = {}
        if field.description and "description" not in schema:
            notes["description"] = field.description
        if not field.required and not self.output:
            # A sentinel or a factory leaves the field optional, with no default to show.
            with contextlib.suppress(ResultError):
                notes["default"] = to_result(field.default)
        return notes

    def _class(self, hint: Any, origin: type, arguments: tuple[Any, ...]) -> Shape:
        if origin in _SCALARS:
            return _SCALARS[origin]
        if origin in _LISTS:
            return self._list(arguments)
        if origin in _COLLECTIONS:
            return _built(self._list(arguments), _COLLECTIONS[origin])
        if origin in _MAPPINGS:
            return self._mapping(*(arguments or (str, Any)))
        if origin is tuple:
            if not arguments or arguments[-1] is ...:
                return _built(self._list(arguments), tuple)
            return self._positions(arguments, len(arguments))
        if issubclass(origin, enum.Flag):
            return _built(_SCALARS[int], origin)
        if issubclass(origin, enum.Enum):
            return _choice(list(origin))
        if issubclass(origin, PurePath):
            return _built(_SCALARS[str], origin)
        if is_record(origin):
            return self._named(hint, lambda: self._record(origin))
        if issubclass(origin, bytes | bytearray):
            raise HintError("bytes are not JSON, so use `str`")
        return self._by_pydantic(hint)

    def _list(self, arguments: tuple[Any, ...]) -> Shape:
        item = self.read(arguments[0]) if arguments else ANYTHING
        schema = {"type": "array"} | ({"items": item.schema} if item.schema else {})
        return Shape(schema, converters.items(item.convert))

    def _positions(self, hints: abc.Sequence[Any], required: int) -> Shape:
        members = [self.read(hint) for hint in hints]
        schema = {"type": "array", "prefixItems": [member.schema for member in members]}
        bounds = {"minItems": required, "maxItems": len(members)}
        return Shape(schema | bounds, converters.positions([member.convert for member in members], required))

    def _mapping(self, key_hint: Any, item_hint: Any) -> Shape:
        key, item = self.read(key_hint), self.read(item_hint)
        schema = {"type": "object"} | ({"additionalProperties": item.schema} if item.schema else {})
        convert = converters.fields({}, (), item.convert)
        if key is ANYTHING or key is _SCALARS[str]:
            return Shape(schema, convert)
        if key.schema.get("type") == "string" and "enum" in key.schema:
            schema["propertyNames"] = {"enum": key.schema["enum"]}
        return Shape(schema, converters.keys(convert, key.convert))

    def _union(self, hints: tuple[Any, ...]) -> Shape:
        if float in hints:
            hints = tuple(hint for hint in hints if hint is not int)
        members = [self.read(hint) for hint in hints if hint is not types.NoneType]
        if any(not member.schema for member in members):
            return ANYTHING
        schemas = [member.schema for member in members]
        convert = members[0].convert
        if len(members) > 1:
            convert = converters.first_of([member.convert for member in members])
        if types.NoneType in hints:
            schemas.append({"type": "null"})
            convert = converters.nullable(convert)
        return Shape(schemas[0] if len(schemas) == 1 else {"anyOf": schemas}, convert)

    def _annotated(self, hint: Any, metadata: tuple[Any, ...]) -> Shape:
        constraints = [each for each in metadata if _is_for_pydantic(each)]
        if constraints:
            from pacc_runtime.tools import pydantic_hints

            shape = pydantic_hints.constrained(hint, constraints, self, self.read)
        else:
            shape = self.read(hint)
        texts = [getattr(each, "documentation", each) for each in metadata]
        description = " ".join(text for text in texts if isinstance(text, str))
        return Shape(shape.schema | {"description": description}, shape.convert) if description else shape

    def _record(self, cls: type) -> Shape:
        record = read_record(cls, self.namespace, output=self.output)
        self.validates |= not issubclass(cls, dict | tuple)
        if issubclass(cls, tuple):
            required = sum(field.required for field in record)
            shape = self._positions([field.hint for field in record], required)
            return Shape(
                shape.schema, converters.building(shape.convert, lambda row: cls(*row), cls.__name__)
            )
        schema, convert = self.object_of(record)
        return Shape(schema, converters.building(convert, lambda values: cls(**values), cls.__name__))

    def _named(self, hint: Any, read: abc.Callable[[], Shape]) -> Shape:
        """The shape of a class or an alias, which may be generic and may mention itself."""
        origin = get_origin(hint) or hint
        key = (origin, repr(get_args(hint)))
        if key in self._open and key not in self._recursive:
            self._recursive[key] = self.reserve(origin.__name__)
        if key not in self._recursive:
            outer = self._variables
            bound = zip(getattr(origin, "__parameters__", ()), map(self.read, get_args(hint)), strict=False)
            self._variables = dict(bound)
            self._open.add(key)
            try:
                shape = read()
            finally:
                self._open.remove(key)
                self._variables = outer
            if key not in self._recursive:
                return shape
            self.definitions[self._recursive[key]], self._converters[key] = shape
        late = self._converters
        return Shape({"$ref": f"#/$defs/{self._recursive[key]}"}, lambda value: late[key](value))

    def _by_pydantic(self, hint: Any) -> Shape:
        from pacc_runtime.tools import pydantic_hints

        return pydantic_hints.read(hint, self)


def _built(shape: Shape, cls: type) -> Shape:
    return Shape(shape.schema, converters.building(shape.convert, cls, cls.__name__))


def _choice(meanings: abc.Sequence[object]) -> Shape:
    try:
        spellings: list[Json] = [to_result(meaning) for meaning in meanings]
    except ResultError:
        raise HintError("one of its choices is not JSON") from None
    kinds = {type(spelling) for spelling in spellings}
    typed = _SCALARS.get(kinds.pop(), ANYTHING).schema if len(kinds) == 1 else {}
    return Shape(typed | {"enum": spellings}, converters.choice(list(zip(spellings, meanings, strict=True))))


def _is_for_pydantic(metadata: object) -> bool:
    homes = {base.__module__.partition(".")[0] for base in type(metadata).__mro__}
    return bool(homes & {"pydantic", "annotated_types"}) or hasattr(metadata, "__get_pydantic_core_schema__")
