"""JSON values as they travel through a run.

Whatever enters a run is checked first, so inside it a value is made of exactly None, bool, int, float,
str, list and dict, with text keys, finite numbers and no lone surrogates.
Values are shared, and never changed.
"""

import json
from itertools import chain, repeat
from typing import Any, TypeAlias

Json: TypeAlias = Any
Schema: TypeAlias = dict[str, Any]

# From this many values on, going through them with built-ins repays the setting up.
MANY = 16

_CONTAINERS = frozenset({dict, list})
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def dump(value: Json) -> str:
    """Compact JSON text."""
    return str(value) if type(value) is int else _ENCODER.encode(value)


def _holds_flat_objects(items: list[Json]) -> bool:
    """Whether a list is a table that `dict.copy` copies in full."""
    return (
        len(items) >= MANY
        and all(map(isinstance, items, repeat(dict)))
        and _CONTAINERS.isdisjoint(map(type, chain.from_iterable(map(dict.values, items))))
    )


def copy_value(value: Json) -> Json:
    kind = type(value)
    if kind is dict:
        copied = value.copy()
        for key, item in value.items():
            if type(item) in _CONTAINERS:
                copied[key] = copy_value(item)
        return copied
    if kind is not list:
        return value
    if _holds_flat_objects(value):
        return list(map(dict.copy, value))
    return [copy_value(item) if type(item) in _CONTAINERS else item for item in value]


def detach(value: Json, copies: dict[int, Json]) -> Json:
    """A copy for the caller to keep. What was shared stays shared, through `copies`, so the size stays the same."""
    kind = type(value)
    if kind is not dict and kind is not list:
        return value
    if id(value) in copies:
        return copies[id(value)]
    if kind is list and _holds_flat_objects(value):
        copied: Json = list(map(copies.setdefault, map(id, value), map(dict.copy, value)))
    else:
        copied = value.copy()
        for key, item in value.items() if kind is dict else enumerate(value):
            if type(item) in _CONTAINERS:
                copied[key] = detach(item, copies)
    copies[id(value)] = copied
    return copied


def as_text(value: Json) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def shorten(text: str, width: int = 80) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def preview(value: Json, width: int = 80) -> str:
    """The start of a value's JSON, for a message. It costs the same whatever the value's size."""
    text = ""
    for piece in json.JSONEncoder(ensure_ascii=False, default=repr).iterencode(value):
        text += piece[: width + 1]
        if len(text) > width:
            break
    return well_formed(shorten(text, width))


def well_formed(text: str) -> str:
    """The text with lone surrogates escaped, so that it can be printed and stored."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def kind_of(value: Json) -> str:
    """A value's kind with its article, as in "got a list"."""
    return _KINDS.get(type(value), f"a {type(value).__name__}")


_KINDS: dict[type, str] = {
    type(None): "null",
    bool: "a boolean",
    int: "an integer",
    float: "a number",
    str: "a string",
    list: "a list",
    dict: "an object",
}
