"""What a docstring says of a tool and its parameters, in Google's, NumPy's or Sphinx's style."""

import re
from typing import NamedTuple

# A heading, a heading's underline or a field. Plain prose needs no parser, which is slow to import.
_SECTION = re.compile(r"^(?:[A-Z][A-Za-z ]{2,20}:[ \t]*$|-{3,}|[:@]\w)", re.MULTILINE)


class Docs(NamedTuple):
    description: str
    parameters: dict[str, str]


def read_docstring(text: str) -> Docs:
    """`text` is a docstring with its indentation removed."""
    if not _SECTION.search(text):
        return Docs(text.strip(), {})
    import docstring_parser

    try:
        # The parser dedents again, and would flatten a section that starts on the first line.
        parsed = docstring_parser.parse("\n" + text)
    except docstring_parser.ParseError:
        return Docs(text.strip(), {})
    paragraphs = [(parsed.description or "").strip()]
    if parsed.returns and parsed.returns.description:
        paragraphs.append(f"Returns: {_one_line(parsed.returns.description)}")
    paragraphs += [
        f"{section.args[0].capitalize()}: {_one_line(section.description)}"
        for section in parsed.meta
        if section.description and section.args[0] in ("note", "notes", "warning", "warnings")
    ]
    parameters = {
        name.strip(): _one_line(parameter.description)
        for parameter in parsed.params
        for name in parameter.arg_name.split(",")
        if parameter.description
    }
    return Docs("\n\n".join(filter(None, paragraphs)), parameters)


def _one_line(text: str) -> str:
    return " ".join(text.split())
