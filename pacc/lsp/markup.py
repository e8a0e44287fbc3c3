"""The Markdown that describes tools, names and fields. Descriptions stay text: they can hold no link or image."""

import re

from lsprotocol import types

from pacc.expressions.spelling import CONSTANTS, backquote, is_identifier, spell_key
from pacc.lsp.documents import LANGUAGE_ID
from pacc.lsp.outline import Name
from pacc_runtime.schemas import describe_type, parameters
from pacc_runtime.tools.signature_text import signature_text
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Schema, preview

_TYPE_WIDTH = 600
_KEYWORDS = frozenset({*CONSTANTS, "typeof", "try", "require", "if", "for", "generate"})
_CODE_OR_MARK = re.compile(r"(?P<code>(?<!`)`[\w .,:=/*$\"'-]+`(?!`))|[\\`*_\[\]<>#|~&]")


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
