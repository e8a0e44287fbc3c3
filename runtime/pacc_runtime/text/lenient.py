"""JSON as people and models write it, read with the place of every part.

Beyond JSON it takes comments, trailing commas, unquoted keys, Python's literals and quotes, and line breaks
inside strings. Whatever it accepts has one meaning: cut-off text is never completed. Reading is iterative and
linear. The loop here only builds; when it gets stuck, `recovery` says why.

It is written by hand because json-repair completed a cut-off payment, and json5 was 59 times slower.
"""

import json
import re

import attrs

from pacc_runtime.limits import MAX_DIAGNOSTICS, MAX_INTEGER_DIGITS, MAX_VALUE_DEPTH
from pacc_runtime.text import tokens
from pacc_runtime.text.places import NOWHERE, Place, ReadError
from pacc_runtime.text.tokens import BARE, CLOSER, INTEGER, OPENER, PLAIN_STRING, STRING
from pacc_runtime.values import Json, dump, shorten

__all__ = ["ReadError", "Reading", "read_json", "read_located", "read_value", "skip_trivia"]

# What may come next.
_KEY, _MEMBER, _ITEM, _CLOSER = range(4)
_OPENING_FENCE = re.compile(r"(`{3,}+|~{3,}+)(?:json[c5]?)?[ \t]*+[\r\n]", re.IGNORECASE)


@attrs.define
class Reading:
    """One value in a text. With `faults` there is no value; with `duplicates` each key has its last one."""

    start: int
    end: int
    value: Json = None
    place: Place = NOWHERE
    faults: list[ReadError] = attrs.Factory(list)
    duplicates: list[ReadError] = attrs.Factory(list)

    def checked_value(self) -> Json:
        if errors := self.faults or self.duplicates:
            raise errors[0]
        return self.value


def read_json(text: str) -> Json:
    """The value that is the whole of `text`."""
    try:
        return _read_strict(text)
    except (ValueError, RecursionError):
        pass  # Lenient or broken, and in either case for the slower reader.
    return read_located(text)[0]


def read_located(text: str) -> tuple[Json, Place]:
    """As `read_json`, with places. JSON copied from a chat may keep the code fence around it."""
    start = skip_trivia(text, 0)
    fence = _OPENING_FENCE.match(text, start)
    reading = read_value(text, skip_trivia(text, fence.end()) if fence else start)
    value = reading.checked_value()
    rest = skip_trivia(text, reading.end)
    if fence and text.startswith(fence[1], rest):
        rest = skip_trivia(text, rest + len(fence[1]))
    if rest < len(text):
        shown = shorten(text[rest : rest + 21].splitlines()[0], 20)
        raise ReadError(f"The JSON value has ended, but `{shown}` follows it.", rest)
    return value, reading.place


def skip_trivia(text: str, offset: int) -> int:
    """The offset after any spaces and comments."""
    trivia = tokens.TRIVIA.match(text, offset)
    assert trivia is not None
    return trivia.end()


def read_value(text: str, start: int, max_depth: int = MAX_VALUE_DEPTH) -> Reading:
    """Reads the one value at `start`, whatever follows it."""
    try:
        if reading := _build(text, start, max_depth):
            return reading
    except ReadError:
        pass  # A bad scalar, which is reported along with the other faults.
    from pacc_runtime.text.recovery import diagnose

    faults, end = diagnose(text, start, max_depth)
    return Reading(start, end, faults=faults)


def _read_strict(text: str) -> Json:
    """The standard library's much faster reader. Raises ValueError unless ours would give the same value."""
    value = _STRICT.decode(text)
    dump(value).encode()  # Fails on NaN, infinities and lone surrogates.
    level = [value]
    for _ in range(MAX_VALUE_DEPTH + 1):
        containers = [item for item in level if type(item) is dict or type(item) is list]
        if not containers:
            return value
        level = [item for outer in containers for item in (outer.values() if type(outer) is dict else outer)]
    raise ValueError


def _unique_members(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError
    return members


def _bounded_integer(digits: str) -> int:
    if len(digits) > MAX_INTEGER_DIGITS:
        raise ValueError
    return int(digits)


_STRICT = json.JSONDecoder(object_pairs_hook=_unique_members, parse_int=_bounded_integer)


def _build(text: str, start: int, max_depth: int) -> Reading | None:
    # One function, with its state in locals, since this runs once per token of the largest plans.
    duplicates: list[ReadError] = []
    outer: list[tuple[Json, Json]] = []
    values: Json = []
    places: Json = []
    key, key_offset, expected = "", 0, _ITEM
    for match in tokens.token_pattern().finditer(text, start):
        kind = match.lastindex or 0
        token, offset, last = match[kind], match.start(kind), match[0][-1:]
        if kind == CLOSER:
            if expected == _MEMBER or not outer or (token == "}") != (type(values) is dict):
                return None
            values, places = outer.pop()
        elif expected == _KEY:
            if last != ":" or kind not in (PLAIN_STRING, STRING, BARE, INTEGER):
                return None
            key = token[1:-1] if kind == PLAIN_STRING else _key(kind, token, offset)
            if key in values and len(duplicates) <= MAX_DIAGNOSTICS:
                duplicates.append(_duplicate(key, offset))
            key_offset, expected = offset, _MEMBER
            continue
        elif expected == _CLOSER:
            return None
        else:
            value: Json
            if kind == PLAIN_STRING:
                value, place = token[1:-1], Place(offset, None, None, True)
            elif kind == OPENER and len(outer) < max_depth:
                value, place = (
                    ({}, Place(offset, None, {})) if token == "{" else ([], Place(offset, None, []))
                )
            elif kind == INTEGER:
                value, place = int(token), Place(offset)
            elif kind == STRING:
                value, place = tokens.string_value(token, offset), Place(offset, None, None, True)
            elif kind == BARE:
                value, place = tokens.bare_value(token, offset), Place(offset)
            else:
                return None
            if expected == _MEMBER:
                values[key], places[key], place.key_offset = value, place, key_offset
            else:
                values.append(value)
                places.append(place)
            if kind == OPENER:
                outer.append((values, places))
                values, places, expected = value, place.children, _KEY if token == "{" else _ITEM
                continue
        if not outer:
            return Reading(start, match.end(kind), values[0], places[0], duplicates=duplicates)
        if last == ":":
            return None
        expected = _CLOSER if last != "," else _KEY if type(values) is dict else _ITEM
    return None


def _key(kind: int, token: str, offset: int) -> str:
    return tokens.string_value(token, offset) if kind == STRING else token


def _duplicate(key: str, offset: int) -> ReadError:
    return ReadError(f"The key `{shorten(key)}` appears twice in this object.", offset, "invalid-plan")
