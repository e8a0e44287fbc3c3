"""What can be written at the cursor.

The word at the cursor is replaced by a hole, and the text is repaired. The hole's place in the tree says which names
fit, and the parser's state before it says which keywords do. The editor filters them by what has been typed.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import assert_never

import attrs
from lsprotocol import types
from lsprotocol.types import CompletionItem as Item
from lsprotocol.types import CompletionItemKind as Kind

from pacc.checker.types import field_names, forms, member
from pacc.checker.types.reader import read_type
from pacc.checker.values.built_ins import has_method
from pacc.expressions import subset
from pacc.expressions.lalr import Parse, Token, end_of
from pacc.expressions.literals import CONSTANTS, is_identifier, quote, spell_key, spell_scalar
from pacc.lsp import cursor, hover
from pacc.lsp.cursor import word_around
from pacc.lsp.documents import Document
from pacc.lsp.repair import HOLE, repair
from pacc.lsp.scopes import Scopes, Symbol, Trail, called
from pacc.syntax import keywords
from pacc_runtime.schemas import describe_type
from pacc_runtime.tools.spec import ToolSpec, signature_text
from pacc_runtime.values import Schema

_TYPE_WORDS = ("string", "integer", "number", "boolean", "any", "null", "object", "array", "schema")

_BUILT_INS = sorted({name.partition(".")[0] for name in subset.FUNCTIONS})
_DETAIL_WIDTH = 80
_MEASURED = {"length": {"array", "string"}, "size": {"Set", "Map"}}
_ENDS_OPERAND = re.compile(r"""(?:["'`)\]}]|(?<!\.)\.)\Z""")


def complete(document: Document, offset: int, tools: Mapping[str, ToolSpec]) -> list[Item]:
    text = document.readable_text
    start, end = word_around(text, offset)
    repaired = None if text[start:end][:1].isdigit() else repair(text[:start] + HOLE + text[end:])
    if repaired is None:
        return []
    scopes, hole = Scopes(repaired, tools), repaired.from_original(start)
    trail = scopes.trail_to(hole)
    role = cursor.role_of(scopes, trail, hole)
    opener = trail[-1][0] if isinstance(trail[-1], str) else ""
    if opener in ('"', "'", "`"):
        items = _between_quotes(role, trail, tools)
        start, end = repaired.to_original(trail[-1].start), end + text.startswith(opener, end)
    elif _ENDS_OPERAND.search(text[max(start - 3, 0) : start]) and not isinstance(role, cursor.MemberRole):
        return []
    else:
        items = [*_for_role(role, trail, tools), *_keywords(scopes, trail, hole)]
    place = document.range(start, end)
    return [_placed(item, rank, place) for rank, item in enumerate(items)]


def _placed(item: Item, rank: int, place: types.Range) -> Item:
    edit = types.TextEdit(place, item.insert_text or item.label)
    return attrs.evolve(item, insert_text=None, text_edit=edit, sort_text=f"{rank:06}")


def _for_role(role: cursor.Role | None, trail: Trail, tools: Mapping[str, ToolSpec]) -> Iterator[Item]:
    match role:
        case cursor.ToolRole():
            yield from map(_tool, tools.values())
        case cursor.KeyRole():
            yield from _keys(role)
        case cursor.MemberRole():
            yield from _members(role)
        case cursor.DependencyRole(names):
            yield from _names((name for name in names.values() if name.kind == "step"), trail)
            yield from _words(["none"], Kind.Keyword)
        case cursor.TypeRole():
            yield from _words(_TYPE_WORDS, Kind.TypeParameter)
        case cursor.ValueRole(names, in_template=True):
            yield from _names((name for name in names.values() if is_identifier(name.name)), trail)
        case cursor.ValueRole(names, expected):
            options = _options(expected)
            yield from _words(options, Kind.EnumMember)
            yield from _names(names.values(), trail)
            yield from map(_tool, tools.values() if role.may_be_tool else ())
            yield from _words((word for word in CONSTANTS if word not in options), Kind.Constant)
            yield from _words((word for word in _BUILT_INS if word not in names), Kind.Module)
        case cursor.DeclarationRole() | None:
            pass
        case _:
            assert_never(role)


def _between_quotes(role: cursor.Role | None, trail: Trail, tools: Mapping[str, ToolSpec]) -> list[Item]:
    """Each item replaces the quotes too, and is matched against the text from the opening one."""
    mark = trail[-1][0]
    if mark == "`":
        named = (Kind.Function, Kind.Variable, Kind.Field)
        items = [item for item in _for_role(role, trail, tools) if item.kind in named]
    elif isinstance(role, cursor.ValueRole):
        items = _words((option for option in _options(role.expected) if option[0] == '"'), Kind.EnumMember)
    elif isinstance(role, cursor.MemberRole):
        items = _words(map(quote, field_names(role.owner)), Kind.Field)
    else:
        items = list(_keys(role)) if isinstance(role, cursor.KeyRole) else []
    return [attrs.evolve(item, filter_text=mark + item.label.strip('"`') + mark) for item in items]


def _keywords(scopes: Scopes, trail: Trail, hole: int) -> list[Item]:
    if isinstance(trail[-1], Token) and (trail[-1].start != hole or called(trail[-2])):
        return []
    text = scopes.repaired.text
    statements = (part.start for part in scopes.repaired.tree.children if part.start < hole)
    # The backslash stops the parser at the hole, even after a whole plan.
    parse = Parse("plan", text[:hole] + "\\", max(statements, default=0))
    parse.run()
    gap = text[end_of(parse.tokens[-1]) if parse.tokens else 0 : hole]
    if "#" in re.split(r"[\r\n]", gap)[-1]:
        return []
    accepted = (word for word, terminal in keywords.TERMINALS.items() if parse.accepts(terminal))
    return _words(accepted, Kind.Keyword)


def _words(words: Iterable[str], kind: Kind) -> list[Item]:
    return [Item(word, kind=kind) for word in words]


def _tool(tool: ToolSpec) -> Item:
    name = hover.spell_name(tool.name)
    detail, documentation = signature_text(tool), hover.about_tool(tool)
    return Item(name, kind=Kind.Function, detail=detail, documentation=documentation, filter_text=tool.name)


def _names(names: Iterable[Symbol], trail: Trail) -> Iterator[Item]:
    """The nearest first, and those written below last. No step reads one that holds it; only `undo` reads its own."""
    here = trail[-1].start
    headings = (n.children[0] for n, inner in pairwise(trail) if n.kind == "step" and inner.kind != "undo")
    own = {heading.children[1].start for heading in headings if heading.kind == "heading"}
    places = [(here if name.token is None else name.token.start, name) for name in names]
    for place, name in sorted(places, key=lambda pair: (pair[0] > here, abs(here - pair[0]))):
        if place not in own and HOLE not in name.name:
            yield Item(
                hover.spell_name(name.name),
                kind=Kind.Variable,
                detail=describe_type(name.type, _DETAIL_WIDTH),
                documentation=hover.about_name(name),
                filter_text=name.name,
            )


def _keys(role: cursor.KeyRole) -> Iterator[Item]:
    for key in sorted(role.types, key=lambda key: key not in role.required):
        if key not in role.given:
            optional, schema = key not in role.required, role.types[key]
            yield Item(
                key,
                kind=Kind.Property,
                detail=describe_type(schema, _DETAIL_WIDTH) + (" (optional)" if optional else ""),
                documentation=hover.about_field(key, schema, optional=optional),
                insert_text=spell_key(key) + ("" if role.has_colon else ": "),
            )


def _members(role: cursor.MemberRole) -> Iterator[Item]:
    if role.namespace in subset.NAMESPACES:
        for names, kind in ((subset.FUNCTIONS, Kind.Function), (subset.CONSTANTS, Kind.Constant)):
            parts = (name.partition(".") for name in sorted(names))
            yield from _words((name for owner, _, name in parts if owner == role.namespace and name), kind)
        return
    owner = read_type(role.owner)
    if not owner:
        return
    sizes = [key for key in ("length", "size") if forms.kinds(owner) & _MEASURED[key]]
    for key in dict.fromkeys([*field_names(owner), *sizes]):
        if is_identifier(key):
            yield Item(key, kind=Kind.Field, detail=describe_type(member(owner, key) or {}, _DETAIL_WIDTH))
    if not role.in_template:
        methods = sorted(subset.METHODS - subset.OBJECT_METHODS)
        yield from _words((method for method in methods if has_method(owner, method)), Kind.Method)


def _options(expected: Schema) -> list[str]:
    """The values of an enum or a boolean, as they are written."""
    return [
        spell_scalar(option)
        for branch in forms.branches(read_type(expected))
        for option in branch.get("enum", (True, False) if branch["type"] == "boolean" else ())
    ]
