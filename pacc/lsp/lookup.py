"""What the word under the cursor means, and where it is declared: hover, and go to definition."""

import functools

import attrs
from lsprotocol import types

from pacc.checker.types import member
from pacc.expressions.grammar import end_of
from pacc.lsp import markup, sites
from pacc.lsp.completion import word_around
from pacc.lsp.documents import Document
from pacc.lsp.mending import mend
from pacc.lsp.outline import Name, Outline, spelled
from pacc.lsp.toolbox import Toolbox


@attrs.frozen
class Meaning:
    range: types.Range
    description: types.MarkupContent
    definition: types.Location | None = None


def look_up(document: Document, offset: int, toolbox: Toolbox) -> Meaning | None:
    outline = _outline(document, toolbox)
    if outline is None:
        return None
    start, end = word_around(document.text, offset)
    word, inside = document.text[start:end], outline.mended.from_original(start)
    trail = outline.trail_to(inside)
    site, token = sites.site_of(outline, trail, inside), trail[-1]
    if site is None:
        return None
    is_text = token.kind == "STRING"
    if token.kind != "TAGGED":
        word = spelled(token)
        start, end = map(outline.mended.to_original, (token.start, end_of(token)))
    here = document.range(start, end)
    match site:
        case sites.DeclarationSite(name) if not is_text:
            return _of_name(name, here, document, outline)
        case sites.ValueSite(names) | sites.DependencySite(names) if word in names and not is_text:
            return _of_name(names[word], here, document, outline)
        case sites.ToolSite() | sites.ValueSite(may_be_tool=True) if word in toolbox.specs and not is_text:
            return Meaning(here, markup.about_tool(toolbox.specs[word]), _source_of(word, toolbox))
        case sites.KeySite(fields, required) if word in fields:
            return Meaning(here, markup.about_field(word, fields[word], optional=word not in required))
        case sites.MemberSite(owner) if found := member(owner, word):
            return Meaning(here, markup.about_field(word, found))
    return None


# The pointer passes over many words of one text.
@functools.lru_cache(maxsize=1)
def _outline(document: Document, toolbox: Toolbox) -> Outline | None:
    mended = mend(document.readable_text)
    return Outline(mended, toolbox.specs) if mended else None


def _of_name(name: Name, here: types.Range, document: Document, outline: Outline) -> Meaning:
    if name.token is None:
        return Meaning(here, markup.about_name(name))
    span = map(outline.mended.to_original, (name.token.start, end_of(name.token)))
    return Meaning(here, markup.about_name(name), types.Location(document.uri, document.range(*span)))


def _source_of(tool: str, toolbox: Toolbox) -> types.Location | None:
    if tool not in toolbox.definitions:
        return None
    file, line = toolbox.definitions[tool]
    start = types.Position(line - 1, 0)
    return types.Location(file.as_uri(), types.Range(start, start))
