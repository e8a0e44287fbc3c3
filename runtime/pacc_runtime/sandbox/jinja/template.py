"""A template ready to render. One that only inserts paths is read here, without importing Jinja."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from pacc_runtime.sandbox.jinja.meter import Meter, Undefined
from pacc_runtime.values import shorten

_INSERTION = re.compile(
    r"\{\{ {0,9}([A-Za-z_]\w*)((?:\.[A-Za-z_]\w*|\[(?:0|[1-9]\d{0,8})\]){0,20}) {0,9}\}\}", re.ASCII
)
_OPENING = re.compile(r"\{[{%#]")
_PATH_PART = re.compile(r"\w+")
_NOT_PLAIN_NAMES = frozenset(["true", "false", "none", "True", "False", "None", "null", "not", "steps"])
_MAX_PLAIN_INSERTIONS = 20_000


@attrs.frozen
class TemplateUse:
    """A plan name that a template reads, at `offset` in its text."""

    name: str
    # The part of the value that is always read. It is empty where the template allows for a missing part.
    path: tuple[str | int, ...]
    offset: int


@attrs.frozen
class TemplateFault:
    message: str
    offset: int


@attrs.frozen
class Template:
    render: Callable[[Meter], str] | None
    uses: tuple[TemplateUse, ...] = ()
    faults: tuple[TemplateFault, ...] = ()
    # Reads of names that the template sets on some paths only. They are uses if the plan has such a name.
    possible_uses: tuple[TemplateUse, ...] = ()
    # Jinja's nodes, for the checker. There are none if the template only inserts paths.
    statements: Sequence[Any] = ()


def spelled(owner: str, key: str | int) -> str:
    return shorten(f"{owner}[{key}]" if isinstance(key, int) else f"{owner}.{key}")


def read_plain(text: str) -> Template | None:
    """A template of text and `{{ a.b[0] }}` alone. None for any other."""
    if text.count("{{") > _MAX_PLAIN_INSERTIONS:
        return None
    parts: list[tuple[str, str, list[tuple[str | int, str]]]] = []
    uses = []
    start = 0
    while opening := _OPENING.search(text, start):
        match = _INSERTION.match(text, opening.start())
        if match is None or match[1] in _NOT_PLAIN_NAMES or ".__" in match[2]:
            return None
        path = tuple(int(key) if key.isdigit() else key for key in _PATH_PART.findall(match[2]))
        owner, reads = match[1], []
        for key in path:
            reads.append((key, f"`{owner}`"))
            owner = spelled(owner, key)
        parts.append((text[start : match.start()], match[1], reads))
        uses.append(TemplateUse(match[1], path, match.start(1)))
        start = match.end()
    ending = text[start:]

    def render(meter: Meter) -> str:
        pieces: list[str] = []
        for before, name, reads in parts:
            if name not in meter.variables:
                raise Undefined(meter.variables, name, "")
            value = meter.variables[name]
            for key, owner in reads:
                value = meter.lookup(value, key, owner)
            pieces += before, meter.text(value)
        pieces.append(ending)
        return meter.join(pieces)

    return Template(render, tuple(uses))
