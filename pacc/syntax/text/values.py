"""Reads the values of a `.plan` into their JSON form.

Data stays data: an object that only looks like one of the special forms is wrapped in `$literal`.
"""

import re
from collections.abc import Callable, Iterable
from typing import TypeAlias

from pacc.diagnostics import Report
from pacc.expressions import tree
from pacc.expressions.lalr import Syntax, Tree, end_of, items_of, tokens_of
from pacc.expressions.literals import CONSTANTS, read_number, read_string
from pacc.expressions.parser import build_expression, key_and_value, plain_key, ungrouped
from pacc.expressions.references import BUILT_IN_NAMES, as_path, possible_names, spell_path
from pacc.expressions.tree import ExpressionError, Node
from pacc.syntax.json_form.keys import VALUE_FORMS
from pacc_runtime.text.places import Place
from pacc_runtime.values import Json, shorten

Located: TypeAlias = tuple[Json, Place]

_TAG = re.compile(r"[a-z]+")
_FORM_OF_TAG = {"t": "$template", "ref": "$ref", "expr": "$expr"}
_NOT_A_LINE_BREAK = re.compile(r"[^\r\n]")


class LocatedObject:
    """An object and its places, built together."""

    def __init__(self, offset: int) -> None:
        self.wire: dict[str, Json] = {}
        self.offset = offset
        self.places: dict[str, Place] = {}

    def put(self, key: str, member: Located, key_offset: int | None = None) -> None:
        self.wire[key], self.places[key] = member
        member[1].key_offset = key_offset

    def put_once(self, key: str, member: Located, key_offset: int, report: Report) -> None:
        if key in self.wire:
            report.error("invalid-plan", f"`{shorten(key)}` is given twice. Keep one.", Place(key_offset))
        else:
            self.put(key, member, key_offset)

    def located(self) -> Located:
        return self.wire, Place(self.offset, children=self.places)


def located_list(items: Iterable[Located], offset: int) -> Located:
    pairs = list(items)
    return [wire for wire, _ in pairs], Place(offset, children=[place for _, place in pairs])


def located_string(token: Syntax) -> Located:
    return read_string(token, token.start), Place(token.start, quoted=True)


def called_name(syntax: Syntax) -> Syntax | None:
    """The name, if a value starts with `name(...)`."""
    if syntax.kind != "chain":
        return None
    name, link = syntax.children[:2]
    return name if name.kind == "NAME" and link.kind == "parentheses" else None


class ValueReader:
    def __init__(self, text: str, report: Report) -> None:
        self._text = text
        self._report = report
        self._paths: list[tuple[dict[str, Json], Node]] = []
        self._computed_values = 0

    def value(self, syntax: Syntax) -> Located:
        syntax = ungrouped(syntax)
        kind = syntax.kind
        if (scalar := _scalar(syntax)) is not None:
            return scalar
        if kind == "brackets" and _is_plain_list(syntax):
            return located_list([self.value(item) for item in items_of(syntax)], syntax.start)
        if kind == "braces":
            return self.object(syntax)
        self._computed_values += 1
        if kind == "TAGGED":
            return _tagged(syntax)
        if kind == "NAME" and _is_plain_name(syntax):
            return {"$ref": str(syntax)}, Place(syntax.start)
        node = self._expression(syntax)
        wire = {"$expr": self._source(syntax)}
        if isinstance(node, tree.Name | tree.Declared | tree.Member | tree.Index):
            self._paths.append((wire, node))
        return wire, Place(syntax.start)

    def object(self, brackets: Syntax) -> Located:
        """An object, or a tool's arguments."""
        offset = brackets.start
        if _is_plain_object(brackets):
            computed_before = self._computed_values
            wire, place = self._members(brackets, self.value)
            if VALUE_FORMS.isdisjoint(wire):
                return wire, place
            if self._computed_values == computed_before:
                wire, place = self._members(brackets, self.constant)
                return {"$literal": wire}, Place(offset, children={"$literal": place})
            if len(wire) > 1:
                return wire, place
        self._computed_values += 1
        self._expression(Tree("braces", brackets.children))
        return {"$expr": "{" + self._source(brackets)[1:-1] + "}"}, Place(offset)

    def condition(self, syntax: Syntax) -> Located:
        if syntax.kind == "TAGGED":
            wire, place = _tagged(syntax)
            return (wire["$expr"], place.child("$expr")) if "$expr" in wire else (wire, place)
        self._expression(syntax)
        return self._source(syntax), Place(syntax.start)

    def constant(self, syntax: Syntax) -> Located:
        """Plain JSON, in which nothing is a special form."""
        syntax = ungrouped(syntax)
        if (scalar := _scalar(syntax)) is not None:
            return scalar
        if syntax.kind == "brackets" and _is_plain_list(syntax):
            return located_list([self.constant(item) for item in items_of(syntax)], syntax.start)
        if syntax.kind == "braces":
            return self.constant_object(syntax)
        raise _not_constant(syntax)

    def constant_object(self, brackets: Syntax) -> Located:
        if not _is_plain_object(brackets):
            raise _not_constant(brackets)
        return self._members(brackets, self.constant)

    def settle_references(self, declared: set[str]) -> None:
        """Turns each path into a `$ref`, unless some name in the plan could change its meaning."""
        for wire, node in self._paths:
            if (reference := _reference(node, declared)) is not None:
                del wire["$expr"]
                wire["$ref"] = reference

    def _members(self, brackets: Syntax, read: Callable[[Syntax], Located]) -> Located:
        members = LocatedObject(brackets.start)
        for item in items_of(brackets):
            key, value = key_and_value(item)
            members.put_once(plain_key(key) or "", read(value), key.start, self._report)
        return members.located()

    def _expression(self, syntax: Syntax) -> Node:
        _refuse_tool_calls(syntax)
        return build_expression(syntax)

    def _source(self, syntax: Syntax) -> str:
        """The text as written, with spaces for its comments, so that every character keeps its offset."""
        position = syntax.start
        written = self._text[position : end_of(syntax)]
        if "#" not in written:
            return written
        pieces = []
        for token in tokens_of(syntax):
            pieces += [_NOT_A_LINE_BREAK.sub(" ", self._text[position : token.start]), token]
            position = end_of(token)
        return "".join(pieces)


def _scalar(syntax: Syntax) -> Located | None:
    kind = syntax.kind
    if kind == "STRING":
        return located_string(syntax)
    if kind == "NUMBER":
        return read_number(syntax, syntax.start), Place(syntax.start)
    if kind == "NAME" and syntax in CONSTANTS:
        return CONSTANTS[str(syntax)], Place(syntax.start)
    if kind == "unary" and syntax.children[0] == "-" and (number := syntax.children[1]).kind == "NUMBER":
        return -read_number(number, number.start), Place(syntax.start)
    return None


def _tagged(token: Syntax) -> Located:
    tag = _TAG.findall(token[:5])[0]
    key, quote = _FORM_OF_TAG[tag], token.start + len(tag)
    inner = Place(quote, quoted=True)
    return {key: read_string(token[len(tag) :], quote)}, Place(quote, children={key: inner}, quoted=True)


def _is_plain_name(token: Syntax) -> bool:
    """Whether it means the same whatever the plan declares."""
    return bool(token.isascii() and token.isidentifier()) and str(token) not in BUILT_IN_NAMES


def _is_plain_list(brackets: Syntax) -> bool:
    return all(item.kind not in ("spread", "entry") for item in items_of(brackets))


def _is_plain_object(brackets: Syntax) -> bool:
    return all(
        item.kind != "spread" and plain_key(key_and_value(item)[0]) is not None for item in items_of(brackets)
    )


def _not_constant(syntax: Syntax) -> ExpressionError:
    return ExpressionError(
        "This is fixed before the plan runs, so it must be written out: a number, a string in quotes, "
        "`true`, `false`, `null`, or a list or object of those.",
        syntax.start,
    )


def _refuse_tool_calls(syntax: Syntax) -> None:
    pending = [syntax]
    # In a body, `name()` may call a function that the body declares.
    body_end = 0
    while pending:
        part = pending.pop()
        if isinstance(part, str):
            continue
        if part.kind == "body":
            body_end = max(body_end, end_of(part))
        pending.extend(reversed(part.children))
        if (name := called_name(part)) is None:
            continue
        kinds = {item.kind for item in items_of(part.children[1])}
        if "entry" in kinds or (not kinds and name not in BUILT_IN_NAMES and name.start >= body_end):
            raise ExpressionError(
                "A tool call cannot stand inside a value. Give it a step of its own, "
                f"`step result = {shorten(name, 40)}(...)`, and use `result` here.",
                name.start,
            )


def _reference(node: Node, declared: set[str]) -> str | None:
    reading = as_path(node, ())
    if reading is None or reading != as_path(node, declared):
        return None
    name, path = reading
    text = name + spell_path(path)
    names = list(possible_names(text))
    if name in ("", "steps") or name not in names or (name != names[0] and name not in declared):
        return None
    return text if all(other == name or other not in declared for other in names) else None
