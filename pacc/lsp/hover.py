"""What the word under the cursor means, and where it is declared: hover, and go to definition.

The Markdown that describes tools, names and fields. Descriptions stay text: they can hold no link or image.
"""

import functools
import re

import attrs
from lsprotocol import types

from pacc.checker.types import member
from pacc.expressions.lalr import end_of
from pacc.expressions.literals import CONSTANTS, backquote, is_identifier, spell_key
from pacc.lsp import cursor as sites
from pacc.lsp.cursor import word_around
from pacc.lsp.documents import LANGUAGE_ID, Document
from pacc.lsp.repair import mend
from pacc.lsp.scopes import Name, Outline, spelled
from pacc.lsp.tools import Toolbox
from pacc_runtime.schemas import describe_type, parameters
from pacc_runtime.tools.spec import ToolSpec, signature_text
from pacc_runtime.values import Schema, preview

_TYPE_WIDTH = 600
_KEYWORDS = frozenset({*CONSTANTS, "typeof", "try", "require", "if", "for", "generate"})
_CODE_OR_MARK = re.compile(r"(?P<code>(?<!`)`[\w .,:=/*$\"'-]+`(?!`))|[\\`*_\[\]<>#|~&]")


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
            return Meaning(here, about_tool(toolbox.specs[word]), _source_of(word, toolbox))
        case sites.KeySite(fields, required) if word in fields:
            return Meaning(here, about_field(word, fields[word], optional=word not in required))
        case sites.MemberSite(owner) if found := member(owner, word):
            return Meaning(here, about_field(word, found))
    return None


# The pointer passes over many words of one text.
@functools.lru_cache(maxsize=1)
def _outline(document: Document, toolbox: Toolbox) -> Outline | None:
    mended = mend(document.readable_text)
    return Outline(mended, toolbox.specs) if mended else None


def _of_name(name: Name, here: types.Range, document: Document, outline: Outline) -> Meaning:
    if name.token is None:
        return Meaning(here, about_name(name))
    span = map(outline.mended.to_original, (name.token.start, end_of(name.token)))
    return Meaning(here, about_name(name), types.Location(document.uri, document.range(*span)))


def _source_of(tool: str, toolbox: Toolbox) -> types.Location | None:
    if tool not in toolbox.definitions:
        return None
    file, line = toolbox.definitions[tool]
    start = types.Position(line - 1, 0)
    return types.Location(file.as_uri(), types.Range(start, start))


def spell_name(name: str) -> str:
    return name if is_identifier(name) and name not in _KEYWORDS else backquote(name)


def about_tool(tool: ToolSpec) -> types.MarkupContent:
    traits = {
        "idempotent": tool.idempotent,
        "needs approval": tool.approval,
        "its result is untrusted": tool.untrusted,
    }
    effect = ", ".join([f"Effect: **{tool.effect}**", *(trait for trait, holds in traits.items() if holds)])
    arguments = [
        f"- {_text(name)}: {_text(' '.join(note.split()))}"
        for name, schema in parameters(tool.input_schema).types.items()
        if (note := _note(schema))
    ]
    return _markdown(signature_text(tool), f"{effect}.", _text(tool.description), "\n".join(arguments))


def about_name(name: Name) -> types.MarkupContent:
    kind = name.kind if name.kind in ("input", "step") else f"({name.kind})"
    heading = f"{kind} {spell_name(name.name)}: {describe_type(name.type, _TYPE_WIDTH)}"
    return _markdown(heading, _text(_note(name.type) if name.kind == "input" else name.description))


def about_field(key: str, schema: Schema, *, optional: bool = False) -> types.MarkupContent:
    heading = f"{spell_key(key)}{'?' if optional else ''}: {describe_type(schema, _TYPE_WIDTH)}"
    return _markdown(heading, _text(_note(schema)))


def _note(schema: Schema) -> str:
    default = f"Default: {preview(schema['default'], 60)}." if "default" in schema else ""
    return f"{schema.get('description', '')} {default}".strip()


def _text(text: str) -> str:
    return _CODE_OR_MARK.sub(lambda match: match["code"] or f"\\{match[0]}", text)


def _markdown(code: str, *paragraphs: str) -> types.MarkupContent:
    # On one line, the code cannot close its fence.
    block = f"```{LANGUAGE_ID}\n{' '.join(code.split())}\n```"
    return types.MarkupContent(types.MarkupKind.Markdown, "\n\n".join(filter(None, [block, *paragraphs])))
