"""YAML, read as the JSON that OpenAPI says it stands for.

PyYAML parses, but its own values are those of YAML 1.1, in which `on` is true, `1:30` is 90, a date is an object
and the key `200` is a number. So values are built here from its events: every key is text, and so is every scalar
that JSON would not take for something else. No tag makes an object. Nothing recurses, and aliases are counted as if
they were written out, since whoever walks the value pays for each use.
"""

import math
import re

import attrs
import yaml

from pacc_runtime.limits import MAX_VALUE_DEPTH
from pacc_runtime.values import Json, shorten

_MAX_ALIASED = 1_000_000
_CORE = "tag:yaml.org,2002:"
_TEXT_TAGS = ("!", *(_CORE + name for name in ("str", "timestamp", "binary")))
_TAGS = (None, *_TEXT_TAGS, *(_CORE + name for name in ("map", "seq", "null", "bool", "int", "float")))
_WORDS: dict[str, Json] = {
    spelling: value
    for word, value in (("", None), ("~", None), ("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,400})")
_FLOAT = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_SYNTAX_HINTS = (
    (r"^ *```", " Remove the code fence around it."),
    (r"^ *\t", " Indent with spaces, and not with tabs."),
    ("[\xa0\u2000-\u200b\u3000]", " There is a special space character there: use a plain space."),
)


@attrs.define
class _Node:
    value: Json
    # How a scalar is written, which is what it means as a key.
    text: str | None = None
    anchor: str | None = None
    size: int = 1
    # In a mapping, the key that waits for its value.
    key: str | None = None


def read_yaml(text: str) -> Json:
    """Raises ValueError, whose text continues "... is not valid YAML"."""
    builder = _Builder()
    try:
        for event in yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f", at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise ValueError(f"{place}: {error.problem}.{_hint(text, mark.line) if mark else ''}") from None
    except yaml.YAMLError as error:
        raise ValueError(f": {str(error).splitlines()[0]}.") from None
    return builder.result()


def _hint(text: str, line: int) -> str:
    """A mistake is often noticed a line after it was made."""
    near = "\n".join(text.split("\n")[max(0, line - 1) : line + 1])
    return next((hint for pattern, hint in _SYNTAX_HINTS if re.search(pattern, near, re.MULTILINE)), "")


class _Builder:
    def __init__(self) -> None:
        self._open = [_Node([])]
        self._anchors: dict[str | None, _Node] = {}
        self._aliased = 0

    def result(self) -> Json:
        documents = [each for each in self._open[0].value if each is not None]
        if len(documents) > 1:
            raise ValueError(" for this use: it holds several documents.")
        return documents[0] if documents else None

    def take(self, event: yaml.Event) -> None:
        if (tag := getattr(event, "tag", None)) not in _TAGS:
            raise _fault(event, f"the tag `{shorten(str(tag))}` stands for no JSON value")
        if isinstance(event, yaml.ScalarEvent):
            is_text = tag in _TEXT_TAGS or (tag is None and event.style)
            self._add(
                _Node(event.value if is_text else _plain(event.value), event.value, event.anchor), event
            )
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(self._open) > MAX_VALUE_DEPTH:
                raise _fault(event, f"it is nested more than {MAX_VALUE_DEPTH} levels deep")
            self._anchors.pop(event.anchor, None)
            self._open.append(
                _Node({} if isinstance(event, yaml.MappingStartEvent) else [], None, event.anchor)
            )
        elif isinstance(event, yaml.CollectionEndEvent):
            self._add(_merged(self._open.pop(), event), event)
        elif isinstance(event, yaml.AliasEvent):
            if (node := self._anchors.get(event.anchor)) is None:
                raise _fault(
                    event, f"`*{shorten(str(event.anchor))}` names no value that has ended before it"
                )
            self._aliased += node.size
            if self._aliased > _MAX_ALIASED:
                raise _fault(event, f"its aliases stand for more than {_MAX_ALIASED:,} values")
            self._add(node, event)

    def _add(self, node: _Node, event: yaml.Event) -> None:
        if node.anchor:
            self._anchors[node.anchor] = node
        parent = self._open[-1]
        parent.size += node.size
        if isinstance(parent.value, list):
            parent.value.append(node.value)
        elif parent.key is not None:
            parent.value[parent.key], parent.key = node.value, None
        elif node.text is None:
            raise _fault(event, "a key must be text. A value that starts with `{` may need quotes")
        elif node.text in parent.value:
            raise _fault(event, f"the key `{shorten(node.text)}` is repeated")
        else:
            parent.key = node.text


def _plain(text: str) -> Json:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) and math.isfinite(float(text)) else text


def _merged(node: _Node, event: yaml.Event) -> _Node:
    """`<<` lends a mapping the keys that it lacks."""
    if isinstance(node.value, dict) and "<<" in node.value:
        lent = node.value.pop("<<")
        for other in lent if isinstance(lent, list) else [lent]:
            if not isinstance(other, dict):
                raise _fault(event, "`<<` needs a mapping, or a list of them")
            for key, value in other.items():
                node.value.setdefault(key, value)
    return node


def _fault(event: yaml.Event, problem: str) -> ValueError:
    return ValueError(f", at line {event.start_mark.line + 1}: {problem}." if event.start_mark else problem)
