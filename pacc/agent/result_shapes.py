"""Spells the shape of a tool's recorded results, for a planner: field names and kinds, and never a value.

A key can be a value too. An object that looks like a table by key is spelt `{...: kind}`. Where a stranger may have
written the keys, one may hold a word or two that is not already known, and they are sorted, so that they can spell
no instruction.
"""

import json
import re
from contextlib import suppress
from itertools import chain, islice

import attrs

from pacc.agent.tool_search import words_of
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json

_MAX_LENGTH = 600
_MAX_DEPTH = 5
# How many values are looked at in each place of a result.
_MAX_VALUES = 20
_MAX_FIELDS = 30
_MAX_KEYS = 200
_MAX_NEW_WORD_LENGTH = 13
# Words, with at most a short number at the end. Ids, dates, paths and addresses do not fit.
_FIELD_NAME = re.compile(r"(?=.{1,32}\Z)_{0,2}[A-Za-z]+(?:[_-][A-Za-z]+)*[0-9]{0,3}")
_COMMON_WORD = re.compile(
    "(?:address|amount|at|attachment|author|bcc|body|category|cc|channel|code|comment|content|count|created|currency|"
    "cursor|data|date|description|email|end|entries|error|event|file|filename|from|has|header|html|id|is|item|key|kind|"
    "label|link|location|message|metadata|more|name|next|number|ok|owner|page|path|price|rating|recipient|result|row|"
    "score|sender|size|snippet|source|start|state|status|subject|summary|tag|text|thread|time|timestamp|title|to|total|"
    "type|updated|url|user|value)s?"
)
_KINDS = {str: "string", bool: "boolean", int: "number", float: "number", type(None): "null"}


def describe_results(tool: ToolSpec, results: list[Json], *, untrusted: bool) -> str:
    """In the notation of types, such as `[{id: number, tags?: [string]}]`."""
    own_words = words_of(" ".join([tool.name, tool.description, *tool.input_schema.get("properties", ())]))
    spelling = _Spelling(frozenset(own_words) if untrusted else None)
    decoded = list(map(_as_container, results))
    is_text = all(each is not None for each in decoded)
    for depth in range(_MAX_DEPTH, -1, -1):
        text = spelling.spell(decoded if is_text else results, depth)
        if len(text) <= _MAX_LENGTH:
            break
    return f"string, the JSON text of {text}" if is_text else text


def _as_container(result: Json) -> Json:
    if isinstance(result, str) and result.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(result)
    return None


@attrs.frozen
class _Spelling:
    # The tool's own words, or None if no stranger wrote the keys.
    known_words: frozenset[str] | None

    def spell(self, values: list[Json], depth: int) -> str:
        """`values` were all found in one place."""
        kinds = []
        if objects := [value for value in values if isinstance(value, dict)]:
            kinds.append(self._object(objects, depth) if depth else "object")
        if lists := [value for value in values if isinstance(value, list)]:
            items = list(islice(chain.from_iterable(lists), _MAX_VALUES)) if depth else []
            kinds.append(f"[{self.spell(items, depth - 1)}]")
        kinds += dict.fromkeys(kind for each, kind in _KINDS.items() if each in map(type, values))
        return " | ".join(kinds) or "any"

    def _object(self, objects: list[dict[str, Json]], depth: int) -> str:
        fields: dict[str, list[Json]] = {}
        for each in objects:
            for key, value in islice(each.items(), _MAX_KEYS):
                fields.setdefault(key, []).append(value)
        if not fields:
            return "object"
        if _keys_are_data(objects, fields):
            values = list(islice(chain.from_iterable(fields.values()), _MAX_VALUES))
            return f"{{...: {self.spell(values, depth - 1)}}}"
        shown = [key for key, found in fields.items() if self._may_show(key, found)][:_MAX_FIELDS]
        parts = [
            (key if key.isidentifier() else f'"{key}"')
            + ("?: " if len(fields[key]) < len(objects) else ": ")
            + self.spell(fields[key], depth - 1)
            for key in (shown if self.known_words is None else sorted(shown))
        ]
        return "{" + ", ".join(parts if len(shown) == len(fields) else [*parts, "..."]) + "}"

    def _may_show(self, key: str, values: list[Json]) -> bool:
        if not _FIELD_NAME.fullmatch(key):
            return False
        if self.known_words is None:
            return True
        words = map(str.lower, re.findall(r"[A-Z]?[a-z]+|[A-Z]+", key))
        new = [word for word in words if not (word in self.known_words or _COMMON_WORD.fullmatch(word))]
        # A key that comes back with other values is likely to be the server's own.
        allowed = 2 if any(value != values[0] for value in values) else 1
        is_plain = not key.isupper() and all(len(word) <= _MAX_NEW_WORD_LENGTH for word in new)
        return not new or (len(new) <= allowed and is_plain)


def _keys_are_data(objects: list[dict[str, Json]], fields: dict[str, list[Json]]) -> bool:
    """A table's values are all of one kind. So are those of some records, so it takes a second sign."""
    values = [value for found in fields.values() for value in found if value is not None]
    if len({_KINDS.get(type(value), type(value)) for value in values}) > 1:
        return False
    filled = [each for each in objects if each]
    if len(fields) > _MAX_FIELDS or not all(map(_FIELD_NAME.fullmatch, fields)):
        return True
    if len(filled) > 1 and all(len(found) < len(filled) for found in fields.values()):
        return True
    rows = [value for value in values if isinstance(value, dict)]
    if len(fields) > 1 and rows and all(row.keys() == rows[0].keys() for row in rows):
        return True
    if any(key in row.values() for key, found in fields.items() for row in found if isinstance(row, dict)):
        return True
    # Names and codes, unless the rows of a list bear them out as fields.
    looks_like_names = any(key[0].isupper() or key[-1].isdigit() for key in fields)
    return looks_like_names and not (len(filled) > 1 and isinstance(values[0] if values else "", str))
