"""The tokens of lenient JSON, and the values of its scalars.

The token pattern matches at every offset and never backtracks into a run, so a scan is linear. A token takes the `,` or
`:` that follows it, which halves the matches; its last character tells which.
"""

import functools
import math
import re

from pacc_runtime.limits import MAX_INTEGER_DIGITS
from pacc_runtime.text.places import ReadError
from pacc_runtime.values import Json, shorten

CURLY_QUOTES = "“”„‟‘’‚«»"
FENCE = r"```|~~~"
THINK_NAMES = r"(?i:think|thinking|thought|reasoning)"
THINK_END = rf"</{THINK_NAMES}>"

# Pasted text brings no-break spaces, zero-width spaces and BOMs; DOS editors end a file with ^Z.
_SPACE = r"[\s\ufeff\u200b\x1a]*+"
_TRIVIA = rf"{_SPACE}(?:(?://[^\r\n]*+|\#[^\r\n]*+|/\*(?:.*?\*/|.*+)){_SPACE})*+"
TRIVIA = re.compile(_TRIVIA, re.DOTALL)

PLAIN_STRING, CLOSER, INTEGER, STRING, BARE, CURLY, OPENER, BOUNDARY, OPEN_STRING, OTHER, END = range(1, 12)
_TOKEN = rf"""{_TRIVIA}(?:
        (?:
            ("(?!"")[^"\\\r\ud800-\udfff]*+")
          | ([\]}}])
          | ((?:0|-?[1-9][0-9]{{0,17}}+)(?![\w$.+-]))
          | ( "{{3}}(?:[^"\\]++|\\.|"(?!""))*+"{{3}} | "(?!"")(?:[^"\\]++|\\.)*+"
            | '{{3}}(?:[^'\\]++|\\.|'(?!''))*+'{{3}} | '(?!'')(?:[^'\\]++|\\.)*+' )
          | ([\w$.+-]++)
          | ([{CURLY_QUOTES}][^{CURLY_QUOTES}"\r\n]*+[{CURLY_QUOTES}"]?)
        )(?:{_TRIVIA}[,:])?
      | ([\[{{]) | ({FENCE}|{THINK_END}) | (["'].*+) | (.) | (\Z)
    )"""
CLOSER_OF = {"[": "]", "{": "}"}
_LITERALS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}

_NUMBER = re.compile(r"[+-]?(?=\.?[0-9])(0|[1-9][0-9]*+)?(\.[0-9]*+)?([eE][+-]?[0-9]++)?")
_NOT_FINITE = re.compile(r"[+-]?(?:nan|inf|infinity)", re.IGNORECASE)
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_HEX = "[0-9a-fA-F]"
_ESCAPE = re.compile(
    rf"\r\n?|\\(?:u([dD][89abAB]{_HEX}{{2}})\\u([dD][c-fC-F]{_HEX}{{2}})"
    rf"|(u{_HEX}{{4}}|x{_HEX}{{2}}|U00(?:0{_HEX}|10){_HEX}{{4}})|.)",
    re.DOTALL,
)
_ESCAPED = dict(zip("\"'\\/bfnrt", "\"'\\/\b\f\n\r\t", strict=True))
_HALF_CHARACTER = "This string holds half of a surrogate pair, which is no character. Write both halves."


@functools.cache
def token_pattern() -> re.Pattern[str]:
    """Compiled on first use: that takes milliseconds, and a `.plan` has no need of it."""
    return re.compile(_TOKEN, re.DOTALL | re.VERBOSE)


def string_value(token: str, offset: int) -> str:
    width = 3 if token.startswith(('"""', "'''")) else 1
    body = token[width:-width]
    if not body.isascii() and (half := _SURROGATE.search(body)):
        raise ReadError(_HALF_CHARACTER, offset + width + half.start())
    return _ESCAPE.sub(lambda escape: _unescape(escape, offset + width), body)


def _unescape(escape: re.Match[str], offset: int) -> str:
    high, low, code = escape.groups()
    if high:
        return chr(0x10000 + ((int(high, 16) - 0xD800) << 10) + int(low, 16) - 0xDC00)
    if code:
        character = chr(int(code[1:], 16))
        if _SURROGATE.match(character):
            raise ReadError(_HALF_CHARACTER, offset + escape.start())
        return character
    if escape[0][0] == "\r":
        # A raw line break means the same however the file was saved.
        return "\n"
    letter = escape[0][1]
    if letter not in _ESCAPED:
        # Keeping the backslash would read `C:\dir\new` with a line break in it.
        shown = f"`{escape[0]}`" if letter.isprintable() else "A backslash before a control character"
        raise ReadError(
            f"{shown} is not a valid escape. Write `\\\\` for a backslash.", offset + escape.start()
        )
    return _ESCAPED[letter]


def bare_value(token: str, offset: int) -> Json:
    """The value of a number or a word."""
    if token in _LITERALS:
        return _LITERALS[token]
    number = _NUMBER.fullmatch(token)
    if number is None:
        raise ReadError(_why_no_value(token), offset)
    if number.lastindex == 1:
        if len(number[1]) > MAX_INTEGER_DIGITS:
            raise ReadError(f"This integer has more than {MAX_INTEGER_DIGITS:,} digits.", offset, "limit")
        return int(token)
    value = float(token)
    if math.isinf(value):
        raise ReadError(f"`{shorten(token, 40)}` is too large for a JSON number.", offset)
    return value


def _why_no_value(token: str) -> str:
    shown = f"`{shorten(token, 40)}`"
    if _NOT_FINITE.fullmatch(token):
        return f"{shown} is not a number that JSON can hold. Write a finite number, or `null`."
    if token.startswith(".."):
        return f"{shown} stands for something left out. Write it in full."
    if token.lower() in _LITERALS:
        return f"{shown} is not a value. Did you mean `{token.lower()}`?"
    if token[0] in "0123456789+-.":
        return (
            f"{shown} is not a JSON number, such as `12`, `-0.5` or `1e6`. If it is text, put it in quotes."
        )
    return f"{shown} is not a value. If it is text, put it in double quotes."
