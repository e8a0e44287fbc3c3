"""What can be written at the cursor.

The word at the cursor is replaced by a hole, and the text is mended. The hole's place in the tree says which names
fit, and the parser's state before it says which keywords do. The editor filters them by what has been typed.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

import attrs
from lsprotocol import types
from lsprotocol.types import CompletionItem as Item
from lsprotocol.types import CompletionItemKind as Kind

from pacc.checker.types import field_names, forms, member
from pacc.checker.types.reader import read_type
from pacc.checker.values.inference import has_method
from pacc.expressions import subset
from pacc.expressions.lalr import Parse, Token, end_of
from pacc.expressions.literals import CONSTANTS, is_identifier, quote, spell_key, spell_scalar
from pacc.lsp import cursor as sites
from pacc.lsp import hover
from pacc.lsp.cursor import word_around
from pacc.lsp.documents import Document
from pacc.lsp.repair import HOLE, mend
from pacc.lsp.scopes import Name, Outline, Trail, called
from pacc_runtime.schemas import describe_type
from pacc_runtime.tools.spec import ToolSpec, signature_text
from pacc_runtime.values import Schema

# By the terminal of plan.lark that reads them.
KEYWORDS = {
    **{word.upper(): (word,) for word in ("step", "input", "output", "plan", "validate", "expect", "after")},
    **{word.upper(): (word,) for word in ("if", "else", "for", "in", "repeat", "until", "do", "try")},
    **{word.upper(): (word,) for word in ("require", "task", "using", "generate", "as")},
    "ACTION": ("on_success", "on_failure"),
    "OPERATIONS": ("parallel", "sequence"),
    "BOUND": ("max", "concurrency"),
    "OPTION": ("context", "model", "temperature", "max_tokens", "output_schema"),
}
TYPE_WORDS = ("string", "integer", "number", "boolean", "any", "null", "object", "array", "schema")

_BUILT_INS = sorted({name.partition(".")[0] for name in subset.FUNCTIONS})
_DETAIL_WIDTH = 80
_ENDS_OPERAND = re.compile(r"""(?:["'`)\]}]|(?<!\.)\.)\Z""")


def complete(document: Document, offset: int, tools: Mapping[str, ToolSpec]) -> list[Item]:
    text = document.readable_text
    start, end = word_around(text, offset)
    mended = None if text[start:end][:1].isdigit() else mend(text[:start] + HOLE + text[end:])
    if mended is None:
        return []
    outline, hole = Outline(mended, tools), mended.from_original(start)
    trail = outline.trail_to(hole)
    site = sites.site_of(outline, trail, hole)
    opener = trail[-1][0] if isinstance(trail[-1], str) else ""
    if opener in ('"', "'", "`"):
        items = _between_quotes(site, trail, tools)
        start, end = mended.to_original(trail[-1].start), end + text.startswith(opener, end)
    elif _ENDS_OPERAND.search(text[max(start - 3, 0) : start]) and not isinstance(site, sites.MemberSite):
        return []
    else:
        items = [*_for_site(site, trail, tools), *_keywords(outline, trail, hole)]
    place = document.range(start, end)
    return [_placed(item, rank, place) for rank, item in enumerate(items)]


def _placed(item: Item, rank: int, place: types.Range) -> Item:
    edit = types.TextEdit(place, item.insert_text or item.label)
    return attrs.evolve(item, insert_text=None, text_edit=edit, sort_text=f"{rank:06}")


def _for_site(site: sites.Site | None, trail: Trail, tools: Mapping[str, ToolSpec]) -> Iterator[Item]:
    match site:
        case sites.ToolSite():
            yield from map(_tool, tools.values())
        case sites.KeySite():
            yield from _keys(site)
        case sites.MemberSite():
            yield from _members(site)
        case sites.DependencySite(names):
            yield from _names((name for name in names.values() if name.kind == "step"), trail)
            yield from _words(["none"], Kind.Keyword)
        case sites.TypeSite():
            yield from _words(TYPE_WORDS, Kind.TypeParameter)
        case sites.ValueSite(names, in_template=True):
            yield from _names((name for name in names.values() if is_identifier(name.name)), trail)
        case sites.ValueSite(names, expected):
            options = _options(expected)
            yield from _words(options, Kind.EnumMember)
            yield from _names(names.values(), trail)
            yield from map(_tool, tools.values() if site.may_be_tool else ())
            yield from _words((word for word in CONSTANTS if word not in options), Kind.Constant)
            yield from _words((word for word in _BUILT_INS if word not in names), Kind.Module)


def _between_quotes(site: sites.Site | None, trail: Trail, tools: Mapping[str, ToolSpec]) -> list[Item]:
    """Each item replaces the quotes too, and is matched against the text from the opening one."""
    mark = trail[-1][0]
    if mark == "`":
        named = (Kind.Function, Kind.Variable, Kind.Field)
        items = [item for item in _for_site(site, trail, tools) if item.kind in named]
    elif isinstance(site, sites.ValueSite):
        items = _words((option for option in _options(site.expected) if option[0] == '"'), Kind.EnumMember)
    elif isinstance(site, sites.MemberSite):
        items = _words(map(quote, field_names(site.owner)), Kind.Field)
    else:
        items = list(_keys(site)) if isinstance(site, sites.KeySite) else []
    return [attrs.evolve(item, filter_text=mark + item.label.strip('"`') + mark) for item in items]


def _keywords(outline: Outline, trail: Trail, hole: int) -> list[Item]:
    if isinstance(trail[-1], Token) and (trail[-1].start != hole or called(trail[-2])):
        return []
    text = outline.mended.text
    statements = (part.start for part in outline.mended.tree.children if part.start < hole)
    # The backslash stops the parser at the hole, even after a whole plan.
    parse = Parse("plan", text[:hole] + "\\", max(statements, default=0))
    parse.run()
    gap = text[end_of(parse.tokens[-1]) if parse.tokens else 0 : hole]
    if "#" in re.split(r"[\r\n]", gap)[-1]:
        return []
    accepted = (words for terminal, words in KEYWORDS.items() if parse.accepts(terminal))
    return _words((word for words in accepted for word in words), Kind.Keyword)


def _words(words: Iterable[str], kind: Kind) -> list[Item]:
    return [Item(word, kind=kind) for word in words]


def _tool(tool: ToolSpec) -> Item:
    name = hover.spell_name(tool.name)
    detail, documentation = signature_text(tool), hover.about_tool(tool)
    return Item(name, kind=Kind.Function, detail=detail, documentation=documentation, filter_text=tool.name)


def _names(names: Iterable[Name], trail: Trail) -> Iterator[Item]:
    """The nearest first, and those written below last. A step cannot read itself, or one that holds it."""
    here = trail[-1].start
    headings = (node.children[0] for node in trail if node.kind == "step")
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


def _keys(site: sites.KeySite) -> Iterator[Item]:
    for key in sorted(site.types, key=lambda key: key not in site.required):
        if key not in site.given:
            optional, schema = key not in site.required, site.types[key]
            yield Item(
                key,
                kind=Kind.Property,
                detail=describe_type(schema, _DETAIL_WIDTH) + (" (optional)" if optional else ""),
                documentation=hover.about_field(key, schema, optional=optional),
                insert_text=spell_key(key) + ("" if site.has_colon else ": "),
            )


def _members(site: sites.MemberSite) -> Iterator[Item]:
    if site.namespace in subset.NAMESPACES:
        for names, kind in ((subset.FUNCTIONS, Kind.Function), (subset.CONSTANTS, Kind.Constant)):
            parts = (name.partition(".") for name in sorted(names))
            yield from _words((name for owner, _, name in parts if owner == site.namespace and name), kind)
        return
    owner = read_type(site.owner)
    if not owner:
        return
    has_length = bool(forms.kinds(owner) & {"array", "string"})
    for key in dict.fromkeys([*field_names(owner), *(["length"] if has_length else [])]):
        if is_identifier(key):
            yield Item(key, kind=Kind.Field, detail=describe_type(member(owner, key) or {}, _DETAIL_WIDTH))
    if not site.in_template:
        methods = sorted(subset.METHODS - subset.OBJECT_METHODS)
        yield from _words((method for method in methods if has_method(owner, method)), Kind.Method)


def _options(expected: Schema) -> list[str]:
    """The values of an enum or a boolean, as they are written."""
    return [
        spell_scalar(option)
        for branch in forms.branches(read_type(expected))
        for option in branch.get("enum", (True, False) if branch["type"] == "boolean" else ())
    ]
