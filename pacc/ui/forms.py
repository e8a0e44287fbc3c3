"""Values as a person reads them, and forms made from types.

The browser only shows and returns text. It is read here, since JavaScript would round a large integer.
"""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Literal, TypeAlias

import attrs

from pacc.model import ABSENT
from pacc_runtime.errors import UsageError
from pacc_runtime.schemas import describe_type
from pacc_runtime.schemas.structure import as_schema, resolve, self_contained, spell_path, without
from pacc_runtime.text.lenient import ReadError, read_json
from pacc_runtime.values import Json, Schema, as_text, dump, preview

_Kind: TypeAlias = Literal["text", "number", "choice", "json"]

_LONGEST_SHOWN = 100_000
# A type may refer to itself.
_DEEPEST = 4
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
# In some countries this is a thousand, and in others it is one.
_MAY_BE_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}\.\d00")
_UNUSUAL = re.compile(r"[^ -~\n\t]")


@attrs.frozen(kw_only=True)
class Field:
    path: tuple[str, ...]
    kind: _Kind
    type: str
    description: str = ""
    choices: tuple[Json, ...] = ()
    # What leaving it empty does.
    if_empty: Literal["refuse", "omit", "null"] = "refuse"

    @property
    def name(self) -> str:
        return spell_path(self.path)

    def to_dict(self, value: object = ABSENT) -> dict[str, Json]:
        return {
            "key": dump(self.path),
            "name": self.name,
            "kind": self.kind,
            "type": self.type,
            "description": self.description,
            "choices": [[dump(choice), _label(choice)] for choice in self.choices],
            "optional": self.if_empty != "refuse",
            "text": self._text(value),
        }

    def _text(self, value: object) -> str:
        if value is ABSENT or value is None:
            return ""
        if self.kind == "text":
            return as_text(value)
        return json.dumps(value, ensure_ascii=False, indent=2) if self.kind == "json" else dump(value)

    def read(self, text: str) -> Json:
        """ABSENT if the field is to be left out."""
        subject = f"`{self.name}`" if self.path else "The value"
        if self.kind == "text" and (text or self.if_empty == "refuse"):
            return text
        if not (text := text.strip()):
            if self.if_empty == "refuse":
                raise UsageError(f"{subject} is missing.")
            return ABSENT if self.if_empty == "omit" else None
        if self.kind == "number":
            return self._number(text, subject)
        try:
            return read_json(text)
        except ReadError as error:
            raise UsageError(f"{subject} takes JSON, in which text has quotes. {error}") from None

    def _number(self, text: str, subject: str) -> float:
        if not _NUMBER.fullmatch(text) or len(text) > 100:
            raise UsageError(f"{subject} takes a number such as 1250 or 12.5, and not {preview(text)}.")
        if _MAY_BE_GROUPED.fullmatch(text):
            raise UsageError(f"{subject} is unclear. Write {text.replace('.', '')} or {float(text):g}.")
        return int(text) if text.lstrip("+-").isdigit() else float(text)


def fields_of(schema: Schema) -> list[Field]:
    """An object has a field for each property. What no simple control can hold is typed as JSON."""
    return list(_fields(schema, schema, (), is_required=True))


def argument_fields(schema: Schema, names: tuple[str, ...]) -> list[Field]:
    """One for each of these arguments, since an edit replaces an argument whole."""
    properties = _followed(schema, schema).get("properties", {})
    return [_field(as_schema(properties.get(name, {})), schema, (name,), is_required=True) for name in names]


def read_form(fields: list[Field], texts: Mapping[str, str]) -> Json:
    """`texts` are by the fields' keys."""
    whole: Json = {}
    for field in fields:
        value = field.read(texts.get(dump(field.path), ""))
        if not field.path:
            return value
        holder = whole
        for key in field.path[:-1]:
            holder = holder.setdefault(key, {})
        if value is not ABSENT:
            holder[field.path[-1]] = value
    return whole


def shown(value: Json) -> dict[str, Json]:
    """`hidden` counts the characters that did not fit."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    return {
        "text": visible(text[:_LONGEST_SHOWN]),
        "is_text": isinstance(value, str),
        "hidden": max(len(text) - _LONGEST_SHOWN, 0),
    }


def visible(text: str) -> str:
    """Spells out what has no shape, or would turn the text around it, so that one value cannot pass for another."""

    def spelled(match: re.Match[str]) -> str:
        is_unseen = unicodedata.category(match[0]) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        return f"⟨U+{ord(match[0]):04X}⟩" if is_unseen else match[0]

    return _UNUSUAL.sub(spelled, text.replace("\r\n", "\n"))


def _fields(schema: Schema, root: Schema, path: tuple[str, ...], *, is_required: bool) -> Iterator[Field]:
    whole = _followed(schema, root)
    properties, required = whole.get("properties"), whole.get("required", ())
    is_record = whole.get("type") == "object" and properties and set(required) <= properties.keys()
    if is_record and is_required and len(path) < _DEEPEST:
        for name, part in whole["properties"].items():
            yield from _fields(as_schema(part), root, (*path, name), is_required=name in required)
    else:
        yield _field(schema, root, path, is_required=is_required)


def _field(schema: Schema, root: Schema, path: tuple[str, ...], *, is_required: bool) -> Field:
    whole = _followed(schema, root)
    options = [_followed(as_schema(each), root) for each in whole.get("anyOf", [whole])]
    types: set[str] = set()
    values: list[Json] = []
    for option in options:
        if "enum" in option or "const" in option:
            values += option["enum"] if "enum" in option else [option["const"]]
        else:
            named = option.get("type", ["any", "null"])
            types.update([named] if isinstance(named, str) else named)
    is_nullable = "null" in types or None in values
    values = [each for each in values if each is not None] + ([True, False] if "boolean" in types else [])
    types -= {"null", "boolean"}
    kind: _Kind = "json"
    if values and not types:
        kind = "choice"
    elif types and not values:
        kind = "text" if types == {"string"} else "number" if types <= {"integer", "number"} else "json"
    return Field(
        path=path,
        kind=kind,
        type=describe_type(self_contained(whole, root)),
        description=str(whole.get("description", "")),
        choices=tuple(values) if kind == "choice" else (),
        if_empty="omit" if not is_required else "null" if is_nullable else "refuse",
    )


def _followed(schema: Schema, root: Schema) -> Schema:
    target = resolve(schema.get("$ref"), root)
    return schema if target is None else as_schema(target) | without(schema, ["$ref"])


def _label(choice: Json) -> str:
    return ("Yes" if choice else "No") if isinstance(choice, bool) else visible(as_text(choice))
