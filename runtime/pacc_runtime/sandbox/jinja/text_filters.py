"""Filters on texts and numbers. Parameters have Jinja's names, since templates pass them by name."""

import html
import json
import math
import re
import textwrap
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, quote_plus

from jinja2 import filters
from markupsafe import escape

from pacc_runtime.errors import EvaluationError
from pacc_runtime.sandbox.jinja.meter import Meter
from pacc_runtime.sandbox.jinja.operators import checked, exact_float, format_percent, number, whole

_TAG = re.compile(r"<[^<>]*>")
_WORD = re.compile(r"\w+")
_MAX_NUMBER_TEXT = 4_000


def paid_text(meter: Meter, value: Any, steps_per_character: float) -> str:
    text = meter.text(value)
    meter.spend(1 + len(text) * steps_per_character)
    return text


def linear(convert: Callable[[str], Any], steps_per_character: float) -> Callable[[Meter, Any], Any]:
    return lambda meter, value: convert(paid_text(meter, value, steps_per_character))


def recased(convert: Callable[[str], str]) -> Callable[[Meter, Any], str]:
    def apply(meter: Meter, value: Any) -> str:
        text = meter.text(value)
        meter.spend(len(text) / (16 if text.isascii() else 4))
        return convert(text)

    return apply


def stripping(strip: Callable[[str, str | None], str]) -> Callable[..., str]:
    def apply(meter: Meter, value: Any, chars: str | None = None) -> str:
        return strip(paid_text(meter, value, (1 + len(chars or "") / 16) / 16), chars)

    return apply


def aligning(align: Callable[[str, int, str], str]) -> Callable[..., str]:
    def apply(meter: Meter, value: Any, width: int = 80, fillchar: str = " ") -> str:
        text = meter.text(value)
        meter.spend_on_text(max(whole(width), len(text)))
        return align(text, width, fillchar)

    return apply


def replace(meter: Meter, value: Any, old: Any, new: Any, count: int | None = None) -> str:
    text, old, new = meter.text(value), meter.text(old), meter.text(new)
    meter.spend_on_search(text, old)
    found = text.count(old) if count is None or whole(count) < 0 else min(count, text.count(old))
    meter.spend(3 + found / 8)
    meter.spend_on_text(len(text) + found * (len(new) - len(old)))
    return text.replace(old, new, found)


def _truncate(
    meter: Meter, value: Any, length: int = 255, killwords: bool = False, end: str = "...", leeway: int = 5
) -> str:
    text, end = meter.text(value), meter.text(end)
    if whole(length) < len(end):
        raise EvaluationError(f"`truncate` needs a length of at least {len(end)}, to fit its ending.")
    if len(text) <= length + whole(leeway):
        return text
    meter.spend_on_text(min(length, len(text)) + len(end))
    kept = text[: length - len(end)]
    return (kept if killwords else kept.rsplit(" ", 1)[0]) + end


def _indent(meter: Meter, value: Any, width: int | str = 4, first: bool = False, blank: bool = False) -> str:
    text = paid_text(meter, value, 1 / 8)
    lines = sum(map(text.count, "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029")) + 1
    meter.spend(10 + lines)
    meter.spend_on_text(len(text) + lines * (len(width) if isinstance(width, str) else whole(width)))
    return filters.do_indent(text, width, first, blank)


def _wordwrap(
    meter: Meter,
    value: Any,
    width: int = 79,
    break_long_words: bool = True,
    wrapstring: str = "\n",
    break_on_hyphens: bool = True,
) -> str:
    text = paid_text(meter, value, 2 + 16 / max(whole(width), 1))
    lines = text.splitlines()
    # textwrap is quadratic in the length of a word or a gap.
    meter.spend(
        20 + 30 * len(lines) + sum(len(run) ** 2 for run in re.findall(r"\S{100,}|\s{100,}", text)) / 50
    )
    wrapper = textwrap.TextWrapper(
        width,
        expand_tabs=False,
        replace_whitespace=False,
        break_long_words=break_long_words,
        break_on_hyphens=break_on_hyphens,
    )
    return meter.join(
        [piece for line in lines for piece in wrapper.wrap(line) or [""]], meter.text(wrapstring)
    )


def _format(meter: Meter, value: Any, /, *values: Any, **named: Any) -> str:
    return format_percent(meter, meter.text(value), list(values), named)


def _tojson(meter: Meter, value: Any, indent: int | None = None) -> str:
    if indent is None:
        return meter.json(value)
    before = meter.left
    depth = meter.weigh(value)
    meter.spend(40 + (before - meter.left) * (1 + depth / 4 + depth * max(whole(indent), 0) / 32))
    return json.dumps(value, ensure_ascii=False, indent=indent)


def _urlencode(meter: Meter, value: Any) -> str:
    def encoded(item: Any, convert: Callable[[str], str]) -> str:
        text = meter.text(item)
        meter.spend(12 + len(text) * (0.5 if text.isascii() else 2))
        return convert(text)

    if not isinstance(value, dict | list):
        return encoded(value, quote)
    pairs = value.items() if isinstance(value, dict) else value
    return "&".join(f"{encoded(key, quote_plus)}={encoded(item, quote_plus)}" for key, item in pairs)


def _striptags(meter: Meter, value: Any) -> str:
    text = paid_text(meter, value, 1 / 2)
    meter.spend(8 + text.count("&") * 40)
    return html.unescape(" ".join(_TAG.sub("", text).split()))


def _int(meter: Meter, value: Any, default: Any = 0, base: int = 10) -> Any:
    if isinstance(value, int | float):
        return int(value)
    if not isinstance(value, str):
        return default
    if len(value) > _MAX_NUMBER_TEXT:
        raise EvaluationError(f"`int` reads {_MAX_NUMBER_TEXT:,} characters at most.")
    meter.spend(4 + len(value) / 4)
    try:
        return checked(int(value, base))
    except ValueError:
        real = _float(meter, value, None)
        return default if real is None else int(real)


def _float(meter: Meter, value: Any, default: Any = 0.0) -> Any:
    if isinstance(value, int | float):
        return exact_float(value)
    if not isinstance(value, str):
        return default
    try:
        real = float(paid_text(meter, value, 1 / 4))
    except ValueError:
        meter.spend(8)
        return default
    return real if math.isfinite(real) else default


def _round(meter: Meter, value: Any, precision: int = 0, method: str = "common") -> Any:
    if abs(whole(precision)) > 100 or method not in ("common", "ceil", "floor"):
        raise EvaluationError("`round` takes up to 100 digits, and the method `common`, `ceil` or `floor`.")
    meter.spend(4 if abs(number(value)) < 1e20 else 200)
    if method == "common":
        return checked(round(value, precision))
    scale = 10**precision
    return checked((math.ceil if method == "ceil" else math.floor)(exact_float(value) * scale) / scale)


def _abs(meter: Meter, value: Any) -> int | float:
    meter.spend(value.bit_length() >> 7 if isinstance(value, int) else 0)
    return abs(number(value))


def _filesizeformat(meter: Meter, value: Any, binary: bool = False) -> str:
    meter.spend(20 if abs(number(value)) < 1e30 else 100)
    return filters.do_filesizeformat(value, binary)


TEXT_FILTERS: dict[str, Callable[..., Any]] = {
    "abs": _abs,
    "capitalize": recased(str.capitalize),
    "center": aligning(str.center),
    **dict.fromkeys(("e", "escape", "forceescape"), linear(lambda text: str(escape(text)), 1 / 3)),
    "filesizeformat": _filesizeformat,
    "float": _float,
    "format": _format,
    "indent": _indent,
    "int": _int,
    "lower": recased(str.lower),
    "pprint": lambda meter, value: _tojson(meter, value, 2),
    "replace": replace,
    "round": _round,
    "safe": lambda meter, value: value,
    "string": lambda meter, value: meter.text(value),
    "striptags": _striptags,
    "title": linear(filters.do_title, 2),
    "tojson": _tojson,
    "trim": stripping(str.strip),
    "truncate": _truncate,
    "upper": recased(str.upper),
    "urlencode": _urlencode,
    "wordcount": linear(lambda text: _WORD.subn("", text)[1], 1 / 2),
    "wordwrap": _wordwrap,
}
