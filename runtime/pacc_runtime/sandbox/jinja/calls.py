"""What a template can call: a few functions, and methods that change nothing."""

from collections.abc import Callable
from typing import Any

from pacc_runtime.errors import EvaluationError
from pacc_runtime.sandbox.jinja.filters import FILTERS, aligning, linear, pairs, recased, replace, stripping
from pacc_runtime.sandbox.jinja.meter import Meter, Record, Undefined, describe
from pacc_runtime.sandbox.jinja.operators import format_braces, spend_on_finding, whole


class Namespace(Record):
    """The only thing that a template can change. It lives for one rendering."""

    __slots__ = ("values",)
    description = "a namespace"

    def __init__(self, values: dict[str, Any]) -> None:
        self.values = values

    def fields(self) -> dict[str, Any]:
        return self.values


class Loop(Record):
    __slots__ = ("index", "items")
    description = "`loop`"

    def __init__(self, items: list[Any]) -> None:
        self.items = items
        self.index = 0

    def fields(self) -> dict[str, Any]:
        return dict.fromkeys(name for name, (applies, _) in LOOP_FIELDS.items() if applies(self))

    def field(self, name: str) -> Any:
        applies, read = LOOP_FIELDS[name]
        if not applies(self):
            raise KeyError(name)
        return read(self)


def _always(loop: Loop) -> bool:
    return True


LOOP_FIELDS: dict[str, tuple[Callable[[Loop], bool], Callable[[Loop], Any]]] = {
    "index": (_always, lambda loop: loop.index + 1),
    "index0": (_always, lambda loop: loop.index),
    "revindex": (_always, lambda loop: len(loop.items) - loop.index),
    "revindex0": (_always, lambda loop: len(loop.items) - loop.index - 1),
    "first": (_always, lambda loop: loop.index == 0),
    "last": (_always, lambda loop: loop.index == len(loop.items) - 1),
    "length": (_always, lambda loop: len(loop.items)),
    "previtem": (lambda loop: loop.index > 0, lambda loop: loop.items[loop.index - 1]),
    "nextitem": (lambda loop: loop.index < len(loop.items) - 1, lambda loop: loop.items[loop.index + 1]),
}


def _range(meter: Meter, start: int, stop: int | None = None, step: int = 1, /) -> list[int]:
    bounds = (0, start, step) if stop is None else (start, stop, step)
    if any(abs(whole(bound)) > 1 << 53 for bound in bounds):
        raise EvaluationError("`range` takes integers up to 2^53.")
    meter.spend(6 + len(range(*bounds)) / 2)
    return list(range(*bounds))


def _zip(meter: Meter, /, *values: Any) -> list[list[Any]]:
    return [list(row) for row in zip(*(meter.items(value, 3) for value in values), strict=False)]


def _enumerate(meter: Meter, value: Any, start: int = 0) -> list[list[Any]]:
    items = meter.items(value)
    return _zip(meter, _range(meter, start, whole(start) + len(items)), items)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "dict": lambda meter, /, **fields: fields,
    "enumerate": _enumerate,
    "namespace": lambda meter, /, **fields: Namespace(fields),
    "range": _range,
    "zip": _zip,
}


def _searching(search: Callable[..., Any]) -> Callable[..., Any]:
    def apply(meter: Meter, text: str, needle: str, /, *bounds: int) -> Any:
        meter.spend_on_search(text, needle)
        return search(text, needle, *bounds)

    return apply


def _splitting(split: Callable[[str, str | None, int], list[str]]) -> Callable[..., list[str]]:
    def apply(meter: Meter, text: str, sep: str | None = None, maxsplit: int = -1) -> list[str]:
        meter.spend_on_search(text, sep or "")
        meter.spend(len(text) / 4)
        return split(text, sep, maxsplit)

    return apply


def _affix(test: Callable[[str, str], Any]) -> Callable[[Meter, str, Any], bool]:
    def apply(meter: Meter, text: str, affix: Any) -> bool:
        choices = meter.items(affix) if isinstance(affix, list) else [affix]
        meter.spend(3 + sum(map(len, choices)) / 32)
        return any(test(text, choice) for choice in choices)

    return apply


def _zfill(meter: Meter, text: str, width: int) -> str:
    meter.spend_on_text(max(whole(width), len(text)))
    return text.zfill(width)


def _get(meter: Meter, target: dict[str, Any], key: Any, default: Any = None) -> Any:
    try:
        return default if key is None else meter.lookup(target, key, "The object")
    except Undefined:
        return default


def _join(meter: Meter, items: list[Any], separator: Any = ",") -> Any:
    return FILTERS["join"](meter, items, separator)


def _finding(find: Callable[[list[Any], Any], int]) -> Callable[[Meter, list[Any], Any], int]:
    def apply(meter: Meter, items: list[Any], value: Any) -> int:
        spend_on_finding(meter, value, items)
        if value not in items and find is list.index:
            raise EvaluationError("`index` did not find its value in the list.")
        return find(items, value)

    return apply


METHODS_OF_TYPE: dict[type, dict[str, Callable[..., Any]]] = {
    str: {
        **{
            name: recased(getattr(str, name))
            for name in ("capitalize", "casefold", "lower", "title", "upper")
        },
        **{name: stripping(getattr(str, name)) for name in ("lstrip", "rstrip", "strip")},
        **{name: aligning(getattr(str, name)) for name in ("center", "ljust", "rjust")},
        **{name: _searching(getattr(str, name)) for name in ("count", "find", "index", "rfind")},
        **{name: _searching(getattr(str, name)) for name in ("removeprefix", "removesuffix")},
        **{name: _splitting(getattr(str, name)) for name in ("rsplit", "split")},
        **{name: _affix(getattr(str, name)) for name in ("endswith", "startswith")},
        **{
            name: linear(getattr(str, name), 1 / 16)
            for name in ("isalnum", "isalpha", "isdigit", "islower", "isnumeric", "isspace", "isupper")
        },
        "format": format_braces,
        "join": lambda meter, text, items: meter.join(
            [meter.text(item) for item in meter.items(items)], text
        ),
        "replace": replace,
        "splitlines": linear(str.splitlines, 1 / 4),
        "zfill": _zfill,
    },
    dict: {
        "get": _get,
        "items": pairs,
        "keys": lambda meter, target: meter.items(target, 1 / 4),
        "values": lambda meter, target: [target[key] for key in meter.items(target)],
    },
    list: {
        "count": _finding(list.count),
        "index": _finding(list.index),
        # JavaScript's, because it cannot be told from a text's `join` where the type is unknown.
        "join": _join,
    },
    Loop: {"cycle": lambda meter, loop, *values: values[loop.index % len(values)]},
}
METHODS = {name: None for methods in METHODS_OF_TYPE.values() for name in methods}

# How a template says what these methods of JavaScript do.
_SPELLINGS = {
    "at": "list[-1]",
    "concat": "list + other",
    "endsWith": "text.endswith(end)",
    "entries": "object.items()",
    "filter": "list | selectattr('field')",
    "forEach": "{% for item in list %}",
    "includes": "item in list",
    "indexOf": "list.index(item)",
    "map": "list | map(attribute='field')",
    "padEnd": "text.ljust(width)",
    "padStart": "text.rjust(width)",
    "replaceAll": "text.replace(old, new)",
    "size": "value | length",
    "slice": "value[start:end]",
    "startsWith": "text.startswith(start)",
    "stringify": "value | tojson",
    "substring": "text[start:end]",
    "toFixed": "'%.2f' | format(number)",
    "toLocaleString": "'{:,}'.format(number)",
    "toLowerCase": "text | lower",
    "toString": "value | string",
    "toUpperCase": "text | upper",
    "trimEnd": "text.rstrip()",
    "trimStart": "text.lstrip()",
}


def method_advice(name: str) -> str:
    """A sentence on what to write for a method that a value lacks, or an empty text."""
    spelling = _SPELLINGS.get(name, f"value | {name}" if name in FILTERS else None)
    return f" A template is Jinja: write `{spelling}`." if spelling else ""


def method(name: str) -> Callable[..., Any]:
    def apply(meter: Meter, target: Any, /, *arguments: Any, **named: Any) -> Any:
        found = METHODS_OF_TYPE.get(type(target), {}).get(name)
        if found is None or (found is _join and meter.is_first_format):
            raise EvaluationError(f"There is no method `{name}` on {describe(target)}.")
        return found(meter, target, *arguments, **named)

    return apply
