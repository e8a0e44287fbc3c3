"""Writes a call's arguments into a request, in the styles that OpenAPI names.

Every name and value is escaped before it is joined to another, so an argument stays one value in its own place.
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import quote

import attrs

from pacc_runtime import ToolError
from pacc_runtime.values import Json, dump, preview

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")
# By place. The first is the default.
STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
    "cookie": ("form",),
}
_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}
# What `allowReserved` lets through: none of it ends a value.
_HARMLESS = ":/?@!$'()*,"


@attrs.frozen(kw_only=True)
class Field:
    """A parameter, or a field of a form."""

    name: str
    style: str = "form"
    explode: bool = True
    allow_reserved: bool = False
    # The type that the whole value is written in, instead of a style.
    media_type: str | None = None
    is_file: bool = False


class Content(NamedTuple):
    data: bytes
    media_type: str


def essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))


def filled_path(template: str, values: Mapping[str, tuple[Field, Json]]) -> str:
    """Raises ToolError for a value that would make it the path of something else."""

    def fill(segment: str) -> str:
        pieces = PLACEHOLDER.split(segment)
        pieces[::2] = [quote(literal, safe="%:@!$&'()*+,;=") for literal in pieces[::2]]
        names = pieces[1::2]
        pieces[1::2] = [_in_path(*values[name]) for name in names]
        text = "".join(pieces)
        # Some servers decode an escaped slash before they resolve dots.
        if names and ("" in pieces[1::2] or {".", ".."} & set(re.split("%2F|%5C", text))):
            name = names[pieces[1::2].index("") if "" in pieces[1::2] else 0]
            raise ToolError(
                f"`{name}` is part of the URL's path, so it cannot be empty or hold the segment `.` or `..`. "
                f"It is {preview(values[name][1])}.",
                retry=False,
            )
        return text

    return "/".join(map(fill, template.split("/")))


def _in_path(field: Field, value: Json) -> str:
    if value is None:
        return ""
    if field.style == "matrix":
        return "".join(f";{name}={text}" if text else f";{name}" for name, text in pairs(field, value))
    if field.style == "label":
        return "." + _joined(field, value, _escaped, "." if field.explode else ",")
    return _joined(field, value, _escaped, ",")


def header_value(field: Field, value: Json) -> str:
    return _joined(field, value, str, ",")


def pairs(field: Field, value: Json) -> Iterator[tuple[str, str]]:
    """The escaped names and values that stand for it in a query, a form or a cookie."""

    def escape(text: str) -> str:
        return quote(text, safe=_HARMLESS if field.allow_reserved else "")

    name, value = _escaped(field.name), _serialised(field, value)
    if value is None or value == [] or value == {}:
        return
    if field.style == "deepObject":
        yield from ((_escaped(key), escape(_text(item))) for key, item in _bracketed(field.name, value))
    elif field.explode and isinstance(value, dict):
        for key, item in value.items():
            yield from ((_escaped(key), escape(_text(each))) for each in _items(item))
    elif field.explode:
        yield from ((name, escape(_text(item))) for item in _items(value))
    else:
        yield (
            name,
            _joined(attrs.evolve(field, media_type=None), value, escape, _DELIMITERS.get(field.style, ",")),
        )


def _bracketed(name: str, value: Json) -> Iterator[tuple[str, Json]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", item)
    elif value is not None:
        yield name, value


def _joined(field: Field, value: Json, escape: Callable[[str], str], separator: str) -> str:
    value = _serialised(field, value)
    if not isinstance(value, dict):
        return separator.join(escape(_text(item)) for item in _items(value))
    between = "=" if field.explode else separator
    return separator.join(
        f"{escape(key)}{between}{escape(_text(item))}" for key, item in value.items() if item is not None
    )


def content(media_type: str, value: Json, fields: Mapping[str, Field]) -> Content:
    """`fields` are those of a form that the file says how to write."""
    kind = essence(media_type)
    if is_json(kind):
        return Content(dump(value).encode(), media_type)
    if kind not in (FORM, MULTIPART):
        lacks_charset = kind.startswith("text/") and ";" not in media_type
        return Content(_text(value).encode(), media_type + "; charset=utf-8" * lacks_charset)
    if not isinstance(value, dict):
        raise ToolError(f"The body is a form, so it must be an object. It is {preview(value)}.", retry=False)
    if kind == MULTIPART:
        return _multipart([(fields.get(name, Field(name=name)), item) for name, item in value.items()])
    written = (
        # An object with no style of its own is JSON.
        pairs(fields.get(name, Field(name=name, media_type=_type_of(item))), item)
        for name, item in value.items()
    )
    return Content("&".join(f"{name}={text}" for each in written for name, text in each).encode(), media_type)


def _multipart(values: list[tuple[Field, Json]]) -> Content:
    parts = []
    for field, value in values:
        name = quote(field.name, safe="[] ")
        for item in _items(value if field.is_file else _serialised(field, value)):
            head = f'Content-Disposition: form-data; name="{name}"' + f'; filename="{name}"' * field.is_file
            if media_type := field.media_type or _type_of(item):
                head += f"\r\nContent-Type: {media_type}"
            parts.append(f"{head}\r\n\r\n{_text(item)}\r\n")
    # No text holds its own hash, and a retry sends the same bytes.
    boundary = hashlib.sha256("".join(parts).encode()).hexdigest()
    data = "".join(f"--{boundary}\r\n{part}" for part in parts) + f"--{boundary}--\r\n"
    return Content(data.encode(), f"{MULTIPART}; boundary={boundary}")


def _type_of(value: Json) -> str | None:
    return "application/json" if isinstance(value, dict) else None


def _serialised(field: Field, value: Json) -> Json:
    return dump(value) if value is not None and field.media_type and is_json(field.media_type) else value


def _items(value: Json) -> list[Json]:
    return [item for item in (value if isinstance(value, list) else [value]) if item is not None]


def _text(value: Json) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else dump(value)


def _escaped(text: str) -> str:
    return quote(text, safe="")
