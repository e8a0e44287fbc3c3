"""Hover and go to definition: what the word under the cursor means, and where it is declared.

Completion shows the same Markdown. A description in it stays text: it can hold no link or image.
"""

import functools
import re

import attrs
from lsprotocol import types

from pacc.checker.types import member
from pacc.expressions.lalr import end_of
from pacc.expressions.literals import CONSTANTS, backquote, is_identifier, spell_key
from pacc.lsp import cursor
from pacc.lsp.cursor import word_around
from pacc.lsp.documents import LANGUAGE_ID, Document
from pacc.lsp.repair import repair
from pacc.lsp.scopes import Scopes, Symbol, spelled
from pacc.lsp.tools import Toolbox
from pacc.syntax import keywords
from pacc_runtime.schemas import describe_type, parameters
from pacc_runtime.tools.spec import ToolSpec, signature_text
from pacc_runtime.values import Schema, preview

_TYPE_WIDTH = 600
_KEYWORDS = frozenset({*CONSTANTS, "typeof", *keywords.RESERVED})
_CODE_OR_MARK = re.compile(r"(?P<code>(?<!`)`[\w .,:=/*$\"'-]+`(?!`))|[\\`*_\[\]<>#|~&]")


@attrs.frozen
class Meaning:
    range: types.Range
    description: types.MarkupContent
    definition: types.Location | None = None


def look_up(document: Document, offset: int, toolbox: Toolbox) -> Meaning | None:
    scopes = _scopes(document, toolbox)
    if scopes is None:
        return None
    start, end = word_around(document.text, offset)
    word, inside = document.text[start:end], scopes.repaired.from_original(start)
    trail = scopes.trail_to(inside)
    role, token = cursor.role_of(scopes, trail, inside), trail[-1]
    if role is None:
        return None
    is_text = token.kind == "STRING"
    if token.kind != "TAGGED":
        word = spelled(token)
        start, end = map(scopes.repaired.to_original, (token.start, end_of(token)))
    here = document.range(start, end)
    match role:
        case cursor.DeclarationRole(name) if not is_text:
            return _of_name(name, here, document, scopes)
        case cursor.ValueRole(names) | cursor.DependencyRole(names) if word in names and not is_text:
            return _of_name(names[word], here, document, scopes)
        case cursor.ToolRole() | cursor.ValueRole(may_be_tool=True) if word in toolbox.specs and not is_text:
            return Meaning(here, about_tool(toolbox.specs[word]), _source_of(word, toolbox))
        case cursor.KeyRole(fields, required) if word in fields:
            return Meaning(here, about_field(word, fields[word], optional=word not in required))
        case cursor.MemberRole(owner) if found := member(owner, word):
            return Meaning(here, about_field(word, found))
    return None


# The pointer passes over many words of one text.
@functools.lru_cache(maxsize=1)
def _scopes(document: Document, toolbox: Toolbox) -> Scopes | None:
    repaired = repair(document.readable_text)
    return Scopes(repaired, toolbox.specs) if repaired else None


def _of_name(name: Symbol, here: types.Range, document: Document, scopes: Scopes) -> Meaning:
    if name.token is None:
        return Meaning(here, about_name(name))
    span = map(scopes.repaired.to_original, (name.token.start, end_of(name.token)))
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


def about_name(name: Symbol) -> types.MarkupContent:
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
