"""How names, strings and numbers are written, in both directions. Reading what was written gives it back."""

import math
import re

from pacc.expressions.tree import ExpressionError
from pacc_runtime.limits import MAX_INTEGER_DIGITS
from pacc_runtime.values import shorten

CONSTANTS = {"true": True, "false": False, "null": None}

_UNESCAPED = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "v": "\v", "0": "\0"}
_UNESCAPED |= {mark: mark for mark in "\\'\"`/$"} | dict.fromkeys(("\n", "\r", "\r\n"), "")
_ESCAPED = {"\n": "\\n", "\r": "\\r", "\t": "\\t", "\\": "\\\\"}
_ESCAPE_OR_RETURN = re.compile(
    r"\\u(?P<high>[dD][89abAB][0-9a-fA-F]{2})\\u(?P<low>[dD][c-fC-F][0-9a-fA-F]{2})"
    r"|\\(?P<code>u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|u\{[0-9a-fA-F]{1,6}\})"
    r"|\\(?P<short>\r\n|0\d|.)|\r\n?",
    re.DOTALL,
)
_NEEDS_ESCAPE = re.compile(r"[\\\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff]")
_NAME_START = re.compile(r"(?!\d)[\w$]")
_INTEGER = re.compile(r"0[xXob].*|[0-9_]+")
_LARGEST_INTEGER = 10**MAX_INTEGER_DIGITS - 1


def is_identifier(text: str) -> bool:
    return text.replace("$", "_").isidentifier() and _NAME_START.match(text) is not None


def quote(text: str, mark: str = '"') -> str:
    return mark + _escape(text).replace(mark, "\\" + mark) + mark


def quote_lines(text: str) -> str:
    """The text between triple quotes, with its line breaks as they are."""
    # A space before a line break is escaped, since editors strip it.
    lines = [re.sub(r" \Z", r"\\x20", _escape(line)) for line in text.split("\n")]
    return '"""' + re.sub(r'"(?="|\Z)', r'\\"', "\n".join(lines)) + '"""'


def backquote(name: str) -> str:
    return quote(name, "`").replace("${", "\\${")


def spell_key(key: str) -> str:
    return key if is_identifier(key) else quote(key)


def spell_scalar(value: bool | int | float | str | None) -> str:
    if isinstance(value, str):
        return quote(value)
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else repr(value)


def read_string(written: str, offset: int) -> str:
    """The value of a string literal that starts at `offset`. Its line breaks become line feeds."""
    width = 3 if written.startswith('"""') else 1
    return unescape(written[width:-width], offset + width)


def unescape(body: str, offset: int) -> str:
    if "\\" not in body and "\r" not in body:
        return body
    return _ESCAPE_OR_RETURN.sub(lambda match: _unescape(match, offset + match.start()), body)


def read_name(written: str, offset: int) -> str:
    if not written.startswith("`"):
        return str(written)
    if "${" in re.sub(r"\\.", "_", written):
        raise ExpressionError(
            "A name is fixed, so `${...}` cannot stand in it. A computed key is written `[key]`.",
            offset,
        )
    return read_string(written, offset)


def read_number(written: str, offset: int) -> int | float:
    too_long = f"A number can have at most {MAX_INTEGER_DIGITS:,} digits."
    if len(written) > MAX_INTEGER_DIGITS:
        raise ExpressionError(too_long, offset, "limit")
    if written[0] == "0" and written[1:2].isdigit():
        raise ExpressionError(
            f"A number cannot start with a zero. Drop it, or put `{shorten(written)}` in quotes.", offset
        )
    try:
        number = int(written, 0) if _INTEGER.fullmatch(written) else float(written)
    except ValueError:
        raise ExpressionError(f"`{shorten(written)}` is not a number.", offset) from None
    if number == math.inf:
        raise ExpressionError(f"`{shorten(written)}` is too large for a number.", offset, "limit")
    if number > _LARGEST_INTEGER:
        raise ExpressionError(too_long, offset, "limit")
    return number


def _escape(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: _ESCAPED.get(match[0]) or f"\\u{ord(match[0]):04x}", text)


def _unescape(match: re.Match[str], offset: int) -> str:
    if match["high"]:
        return bytes.fromhex(match["high"] + match["low"]).decode("utf-16-be")
    if match["code"]:
        point = int(match["code"].strip("ux{}"), 16)
        if 0xD800 <= point <= 0xDFFF:
            raise ExpressionError(f"`{match[0]}` is half of a surrogate pair, and no character.", offset)
        if point > 0x10FFFF:
            raise ExpressionError(f"`{match[0]}` is beyond the last Unicode character.", offset)
        return chr(point)
    if match["short"] is None:
        return "\n"
    if match["short"] not in _UNESCAPED:
        # JavaScript would drop the backslash, which silently ruins a Windows path or a pattern.
        raise ExpressionError(f"`{match[0]}` is not an escape. For a backslash, write `\\\\`.", offset)
    return _UNESCAPED[match["short"]]
