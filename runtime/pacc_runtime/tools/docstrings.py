"""What a docstring says of a tool and its parameters, in Google's, NumPy's or Sphinx's style.

The description is the docstring as written, less its sections on parameters and exceptions. The parser's own
description would drop whatever it does not recognise, and that may be an instruction to the model.
"""

import re
from typing import NamedTuple

_TITLES = "(?:Args|Arguments|Parameters|Params|Raises)"
_INDENTED_LINES = r"(?:\n+[ \t].*)"
_GOOGLE = rf"^{_TITLES}:[ \t]*{_INDENTED_LINES}+"
_NUMPY = rf"^{_TITLES}\n-{{3,}}(?:\n(?!.*\n-{{3,}}).*)*"
_SPHINX = rf"^:(?:param|parameter|arg|type|rtype|raises?)\b.*{_INDENTED_LINES}*"
_SECTION = re.compile(rf"(?:{_GOOGLE}|{_NUMPY}|{_SPHINX})\n*", re.MULTILINE)


class Docs(NamedTuple):
    description: str
    parameters: dict[str, str]


def read_docstring(text: str) -> Docs:
    """`text` is a docstring with its indentation removed."""
    sections = _SECTION.findall(text)
    parameters = _read_parameters("".join(sections)) if sections else {}
    return Docs((_SECTION.sub("", text) if parameters else text).strip(), parameters)


def _read_parameters(sections: str) -> dict[str, str]:
    import docstring_parser

    try:
        # The parser dedents again, and would flatten a section that starts on the first line.
        parsed = docstring_parser.parse("\n" + sections)
    except docstring_parser.ParseError:
        return {}
    return {
        name.strip(): " ".join(parameter.description.split())
        for parameter in parsed.params
        for name in parameter.arg_name.split(",")
        if parameter.description
    }
