"""Jinja's filters, metered. None gives a generator. Parameters have Jinja's names, as templates pass them by name."""

import html
import itertools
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
from pacc_runtime.sandbox.jinja.meter import GroupbyPair, Meter, Undefined, describe
from pacc_runtime.sandbox.jinja.operators import (
    TESTS,
    calculate,
    checked,
    exact_float,
    format_percent,
    number,
    whole,
)
from pacc_runtime.suggest import suggestion
from pacc_runtime.values import shorten

_TAG = re.compile(r"<[^<>]*>")
_WORD = re.compile(r"\w+")
_MAX_NUMBER_TEXT = 4_000
_ABSENT: Any = object()


# Texts and numbers.


def _paid_text(meter: Meter, value: Any, steps_per_character: float) -> str:
    text = meter.text(value)
    meter.spend(1 + len(text) * steps_per_character)
    return text


def linear(convert: Callable[[str], Any], steps_per_character: float) -> Callable[[Meter, Any], Any]:
    return lambda meter, value: convert(_paid_text(meter, value, steps_per_character))


def recased(convert: Callable[[str], str]) -> Callable[[Meter, Any], str]:
    def apply(meter: Meter, value: Any) -> str:
        text = meter.text(value)
        meter.spend(len(text) / (16 if text.isascii() else 4))
        return convert(text)

    return apply


def stripping(strip: Callable[[str, str | None], str]) -> Callable[..., str]:
    def apply(meter: Meter, value: Any, chars: str | None = None) -> str:
        return strip(_paid_text(meter, value, (1 + len(chars or "") / 16) / 16), chars)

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
    text = _paid_text(meter, value, 1 / 8)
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
    text = _paid_text(meter, value, 2 + 16 / max(whole(width), 1))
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
    text = _paid_text(meter, value, 1 / 2)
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
        real = float(_paid_text(meter, value, 1 / 4))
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


# Lists and objects.


def unknown(kind: str, name: str, known: dict[str, Any]) -> str:
    return f"There is no {kind} `{shorten(name)}` in templates.{suggestion(name, known)}"


def _named(kind: str, name: Any, known: dict[str, Callable[..., Any]]) -> Callable[..., Any]:
    if not isinstance(name, str):
        raise EvaluationError(f"The name of a {kind} is a text, and the template gave {describe(name)}.")
    if name not in known:
        raise EvaluationError(unknown(kind, name, known))
    return known[name]


def _column(meter: Meter, items: list[Any], attribute: Any, default: Any = _ABSENT) -> list[Any]:
    """What each item holds at a dotted path. Without a path, the items."""
    if attribute is None:
        return items
    text = meter.text(attribute)
    meter.spend(6 + len(text) + len(items) * (2 + text.count(".")))
    path = [int(part) if part.isdecimal() and len(part) < 20 else part for part in text.split(".")]

    def read(item: Any) -> Any:
        try:
            for key in path:
                item = meter.lookup(item, key, "An item")
        except Undefined:
            if default is _ABSENT:
                raise
            return default
        return item

    return [read(item) for item in items]


def _keys(meter: Meter, values: list[Any], case_sensitive: bool, rounds: float = 1) -> list[Any]:
    """Values to order by, paid for `rounds` comparisons each."""
    before = meter.left
    depth = meter.weigh(values)
    meter.spend((before - meter.left) * (0.5 + rounds * (depth - 1) / 8))
    return (
        values if case_sensitive else [value.lower() if isinstance(value, str) else value for value in values]
    )


def _order(meter: Meter, columns: list[list[Any]], case_sensitive: bool, reverse: bool) -> list[int]:
    order = list(range(len(columns[0])))
    for column in reversed(columns):
        keys = _keys(meter, column, case_sensitive, math.log2(len(order) + 1))
        try:
            order.sort(key=keys.__getitem__, reverse=bool(reverse))
        except TypeError:
            kinds = " and ".join(sorted({describe(key) for key in keys}))
            raise EvaluationError(f"The template cannot order these values: {kinds}.") from None
    return order


def _sort(
    meter: Meter, value: Any, reverse: bool = False, case_sensitive: bool = False, attribute: Any = None
) -> list[Any]:
    items = meter.items(value)
    meter.spend(12 + (len(attribute) if isinstance(attribute, str) else 0))
    paths = attribute.split(",") if isinstance(attribute, str) else [attribute]
    columns = [_column(meter, items, path) for path in paths]
    return [items[index] for index in _order(meter, columns, case_sensitive, reverse)]


def pairs(meter: Meter, value: Any) -> list[list[Any]]:
    if not isinstance(value, dict):
        raise EvaluationError(f"The template needs an object, and got {describe(value)}.")
    meter.spend(2 + len(value) * 3)
    return [[key, item] for key, item in value.items()]


def _dictsort(
    meter: Meter, value: Any, case_sensitive: bool = False, by: str = "key", reverse: bool = False
) -> list[Any]:
    if by not in ("key", "value"):
        raise EvaluationError("`dictsort` sorts by `key` or by `value`.")
    return _sort(meter, pairs(meter, value), reverse, case_sensitive, int(by == "value"))


def _groupby(
    meter: Meter, value: Any, attribute: Any, default: Any = _ABSENT, case_sensitive: bool = False
) -> list[GroupbyPair]:
    items = meter.items(value, 6)
    column = _column(meter, items, attribute, default)
    keys = _keys(meter, column, case_sensitive)
    runs = itertools.groupby(_order(meter, [keys], True, False), keys.__getitem__)
    groups = [list(run) for _, run in runs]
    return [GroupbyPair([column[group[0]], [items[index] for index in group]]) for group in groups]


def _unique(meter: Meter, value: Any, case_sensitive: bool = False, attribute: Any = None) -> list[Any]:
    items = meter.items(value, 2)
    firsts: dict[Any, Any] = {}
    for key, item in zip(_keys(meter, _column(meter, items, attribute), case_sensitive), items, strict=True):
        # Texts have a salted hash, so no list of numbers can be made to collide.
        plain = int(key) if isinstance(key, float) and key.is_integer() else key
        firsts.setdefault((isinstance(key, str), meter.text(plain)), item)
    return list(firsts.values())


def _extreme(pick: Callable[..., int]) -> Callable[..., Any]:
    def apply(meter: Meter, value: Any, case_sensitive: bool = False, attribute: Any = None) -> Any:
        items = meter.items(value)
        if not items:
            raise Undefined(items, 0, "The list")
        keys = _keys(meter, _column(meter, items, attribute), case_sensitive)
        return items[pick(range(len(items)), key=keys.__getitem__)]

    return apply


def _sum(meter: Meter, value: Any, attribute: Any = None, start: Any = 0) -> Any:
    total = start
    for item in _column(meter, meter.items(value, 6), attribute):
        total = calculate(meter, "+", total, item if isinstance(total, list) else number(item))
    return total


def _join(meter: Meter, value: Any, d: Any = "", attribute: Any = None) -> str:
    return meter.join(
        [meter.text(item) for item in _column(meter, meter.items(value), attribute)], meter.text(d)
    )


def _map(meter: Meter, value: Any, /, *arguments: Any, **named: Any) -> list[Any]:
    if not arguments:
        if "attribute" not in named or not named.keys() <= {"attribute", "default"}:
            raise EvaluationError(
                '`map` takes the name of a filter, or `attribute="name"` and perhaps `default`.'
            )
        return _column(meter, meter.items(value), named["attribute"], named.get("default", _ABSENT))
    name, *rest = arguments
    if name == "map":
        raise EvaluationError("`map` cannot apply `map`. Use a loop.")
    apply = _named("filter", name, FILTERS)
    return [apply(meter, item, *rest, **named) for item in meter.items(value, 6 + len(rest) + len(named))]


def _selecting(keep: bool, by_attribute: bool) -> Callable[..., list[Any]]:
    def apply(meter: Meter, value: Any, /, *arguments: Any) -> list[Any]:
        if by_attribute and not arguments:
            raise EvaluationError("`selectattr` and `rejectattr` need the name of a field.")
        attribute, *rest = arguments if by_attribute else (None, *arguments)
        items = meter.items(value, 6 + len(rest))
        if not rest:
            verdicts = [bool(item) for item in _column(meter, items, attribute)]
        elif rest[0] in ("defined", "undefined"):
            missing = object()
            column = _column(meter, items, attribute, missing)
            verdicts = [(item is missing) == (rest[0] == "undefined") for item in column]
        else:
            test, given = _named("test", rest[0], TESTS), rest[1:]
            verdicts = [test(meter, item, *given) for item in _column(meter, items, attribute)]
        return [item for item, verdict in zip(items, verdicts, strict=True) if verdict == keep]

    return apply


def _length(meter: Meter, value: Any) -> int:
    if not isinstance(value, str | list | dict):
        raise EvaluationError(f"The template asks for the length of {describe(value)}.")
    return len(value)


def _end(index: int) -> Callable[[Meter, Any], Any]:
    return lambda meter, value: meter.lookup(
        value if isinstance(value, str | list) else meter.items(value), index, "The list"
    )


def _reverse(meter: Meter, value: Any) -> Any:
    if isinstance(value, str):
        meter.spend_on_text(len(value))
        return value[::-1]
    return meter.items(value, 1 / 4)[::-1]


def _batch(meter: Meter, value: Any, linecount: int, fill_with: Any = None) -> list[list[Any]]:
    items, size = meter.items(value, 4), max(whole(linecount), 1)
    rows = [items[start : start + size] for start in range(0, len(items), size)]
    if rows and fill_with is not None:
        meter.spend_on_text(size * 2)
        rows[-1] += [fill_with] * (size - len(rows[-1]))
    return rows


def _slice(meter: Meter, value: Any, slices: int, fill_with: Any = None) -> list[list[Any]]:
    items = meter.items(value)
    meter.spend(max(whole(slices), 0) * 6)
    size, longer = divmod(len(items), slices)
    starts = [index * size + min(index, longer) for index in range(slices + 1)]
    filler = [] if fill_with is None else [fill_with]
    return [items[starts[index] : starts[index + 1]] + filler * (index >= longer) for index in range(slices)]


def _default(meter: Meter, value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    """For a value that is there. The evaluator handles one that is not."""
    return default_value if boolean and not value else value


FILTERS: dict[str, Callable[..., Any]] = {
    "abs": _abs,
    "batch": _batch,
    "capitalize": recased(str.capitalize),
    "center": aligning(str.center),
    "count": _length,
    "d": _default,
    "default": _default,
    "dictsort": _dictsort,
    **dict.fromkeys(("e", "escape", "forceescape"), linear(lambda text: str(escape(text)), 1 / 3)),
    "filesizeformat": _filesizeformat,
    "first": _end(0),
    "float": _float,
    "format": _format,
    "groupby": _groupby,
    "indent": _indent,
    "int": _int,
    "items": pairs,
    "join": _join,
    "last": _end(-1),
    "length": _length,
    "list": lambda meter, value: meter.items(value, 1 / 2),
    "lower": recased(str.lower),
    "map": _map,
    "max": _extreme(max),
    "min": _extreme(min),
    "pprint": lambda meter, value: _tojson(meter, value, 2),
    "reject": _selecting(keep=False, by_attribute=False),
    "rejectattr": _selecting(keep=False, by_attribute=True),
    "replace": replace,
    "reverse": _reverse,
    "round": _round,
    "safe": lambda meter, value: value,
    "select": _selecting(keep=True, by_attribute=False),
    "selectattr": _selecting(keep=True, by_attribute=True),
    "slice": _slice,
    "sort": _sort,
    "string": lambda meter, value: meter.text(value),
    "striptags": _striptags,
    "sum": _sum,
    "title": linear(filters.do_title, 2),
    "tojson": _tojson,
    "trim": stripping(str.strip),
    "truncate": _truncate,
    "unique": _unique,
    "upper": recased(str.upper),
    "urlencode": _urlencode,
    "wordcount": linear(lambda text: _WORD.subn("", text)[1], 1 / 2),
    "wordwrap": _wordwrap,
}
