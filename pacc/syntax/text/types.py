"""Reads the types of a `.plan` into JSON Schema. Keywords come in the order in which they are written."""

from pacc.diagnostics import Report
from pacc.expressions.lalr import Syntax, items_of
from pacc.expressions.literals import CONSTANTS, read_number, read_string
from pacc.expressions.parser import plain_key
from pacc.expressions.tree import ExpressionError
from pacc.syntax.text.values import ValueReader
from pacc_runtime.suggest import suggestion
from pacc_runtime.text.places import Place
from pacc_runtime.values import Json, Schema, shorten

TYPE_NAMES = ("string", "integer", "number", "boolean", "null", "object", "array")

_TYPE_OF_VALUE = {str: "string", int: "integer", float: "number", bool: "boolean"}
_OTHER_SPELLINGS = {"text": "string", "float": "number", "list": "array", "dict": "object"}
_OTHER_SPELLINGS |= {"str": "string", "int": "integer", "bool": "boolean"}


def enumeration(values: list[Json]) -> Schema:
    """The schema of `"a" | "b"`. It names the type too where there is one, since strict models need that."""
    kinds = {type(value) for value in values}
    name = _TYPE_OF_VALUE.get(kinds.pop()) if len(kinds) == 1 else None
    return {"enum": values} if name is None else {"type": name, "enum": values}


def union(options: list[Schema]) -> Schema:
    """The schema of `string | null`, or of any other union that is not only of values."""
    names = [
        option["type"] for option in options if list(option) == ["type"] and option["type"] in TYPE_NAMES
    ]
    return {"type": names} if len(set(names)) == len(options) else {"anyOf": options}


class TypeReader:
    def __init__(self, values: ValueReader, report: Report) -> None:
        self._values = values
        self._report = report

    def annotation(self, syntax: Syntax) -> Schema:
        """`: type "description"`"""
        schema = self.type(syntax.children[1])
        for description in syntax.children[2:]:
            self.extend(schema, "description", read_string(description, description.start), description)
        return schema

    def type(self, syntax: Syntax) -> Schema:
        kind = syntax.kind
        if _is_value(syntax) and syntax != "null":
            return enumeration([_value(syntax)])
        if kind == "NAME":
            return _named(syntax)
        parts = syntax.children
        if kind == "list_type":
            return {"type": "array", "items": self.type(parts[1])}
        if kind == "object_type":
            return self._object(items_of(syntax))
        if kind == "raw_schema":
            return self._raw(parts[0], parts[1])
        if kind == "constrained":
            schema = self.type(parts[0])
            for keyword, value in self._values.constant_object(parts[1])[0].items():
                self.extend(schema, keyword, value, parts[1])
            return schema
        if all(_is_value(option) for option in parts[::2]):
            return enumeration([_value(option) for option in parts[::2]])
        return union([self.type(option) for option in parts[::2]])

    def extend(self, schema: Schema, keyword: str, value: Json, at: Syntax) -> None:
        if keyword in schema:
            message = f"This type already has `{shorten(keyword)}`. Give it once."
            self._report.error("invalid-plan", message, Place(at.start))
        schema[keyword] = value

    def _raw(self, name: Syntax, braces: Syntax) -> Schema:
        if name != "schema":
            raise ExpressionError(
                "An object type is written `{a: string}`, and a JSON Schema `schema {...}`.", name.start
            )
        schema: Schema = self._values.constant_object(braces)[0]
        return schema

    def _object(self, fields: list[Syntax]) -> Schema:
        properties: dict[str, Schema] = {}
        required = []
        for field in fields:
            key = plain_key(field.children[0]) or ""
            if key in properties:
                message = f"The field `{shorten(key)}` is given twice. Keep one."
                self._report.error("invalid-plan", message, Place(field.start))
                continue
            properties[key] = self.annotation(field.children[-1])
            if field.children[1] != "?":
                required.append(key)
        schema = {"type": "object", "properties": properties, "required": required}
        return {keyword: value for keyword, value in schema.items() if value}


def _is_value(syntax: Syntax) -> bool:
    return syntax.kind in ("STRING", "NUMBER") or (syntax.kind == "NAME" and syntax in CONSTANTS)


def _value(token: Syntax) -> Json:
    if token.kind == "NAME":
        return CONSTANTS[str(token)]
    return (read_string if token.kind == "STRING" else read_number)(token, token.start)


def _named(name: Syntax) -> Schema:
    if name == "any":
        return {}
    if name in TYPE_NAMES:
        return {"type": str(name)}
    hint = suggestion(_OTHER_SPELLINGS.get(name.lower(), str(name)), (*TYPE_NAMES, "any"), "types")
    raise ExpressionError(f"`{shorten(name)}` is not a type.{hint}", name.start)
