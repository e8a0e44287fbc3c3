"""Recognises two slips that leave a model's reply readable but wrong: a tool call as text, and unescaped LaTeX."""

import re
from collections.abc import Collection

from pacc_runtime.values import Json

# What chat templates put around a call. One in backquotes is being talked about.
_CALL_MARK = re.compile(
    r"(?<!`)(?:<\|?(?:\w{1,20}:)?(?:tool_?calls?|function_?calls?|tool_use)(?:_section)?(?:_begin|_start)?\|?>"
    r"|<function(?:=|\s+name=)|<invoke\s+name=|\[TOOL_(?:CALLS|REQUEST)\]|<\|python_tag\|>"
    r"|<\uff5ctool\u2581calls?\u2581begin|<\uff5cDSML\uff5c|\bto=functions\.|```tool_(?:code|call)|\bfunctools\[)",
    re.IGNORECASE,
)
_NAME_KEY = r"""["'](?:name|tool|tool_name|function|function_name|action|recipient_name)["']\s*+:\s*+["']"""
_ARGUMENTS_KEY = r"""["'](?:arguments|args|parameters|params|input|tool_input|action_input)["']\s*+:"""
_PLAN_KEY = re.compile(r'"operations"\s*+:\s*+\[')
_OPENING = r"\A\s*+(?:```\w*+\s*+)?+\[?\s*+"
_CLOSING = r"\s*+\]?\s*+(?:```\s*+)?\Z"
# Whatever it names: a model also invents tools.
_BARE_CALL = re.compile(rf"""{_OPENING}\{{\s*+"name"\s*+:\s*+"[\w.-]++"\s*+,\s*+"arguments"\s*+:\s*+"?\{{""")

# JSON reads the `\f` of `\frac` as a form feed. Tabs and line ends are common in text, so after those only a
# command that is no word counts.
_LATEX = re.compile(
    r"\f[a-z]{2,20}|\x08[a-z]{2,20}"
    r"|\t(?:(?:imes|heta|ilde|frac|riangle|herefore)(?![a-z])|ext[a-z]{0,6}\{|(?:au|anh?)[_^({\\$])"
    r"|\r(?:ight[a-z]{0,10}|ho|angle|floor|ceil)(?![a-z])"
    r"|\n(?:abla|eq|otin|onumber)(?![a-z])(?! ?=)"
)
_ESCAPES = {"\f": "f", "\b": "b", "\t": "t", "\r": "r", "\n": "n"}


def is_written_call(text: str, tools: Collection[str]) -> bool:
    """Whether a reply's text is an attempt to call a tool, which the server did not take for one."""
    if _CALL_MARK.search(text):
        return True
    if tools and _BARE_CALL.match(text):
        return True
    if not (mentioned := [re.escape(name) for name in tools if name in text]):
        return False
    name = rf"(?:functions\.|default_api\.)?(?:{'|'.join(mentioned)})"
    if re.search(rf"""{_NAME_KEY}{name}["']""", text) and re.search(_ARGUMENTS_KEY, text):
        # A plan lists calls for later, and may well be the answer.
        return not _PLAN_KEY.search(text)
    spellings = (
        rf"""{_OPENING}\{{\s*+{_NAME_KEY}{name}["']\s*+\}}{_CLOSING}""",
        rf"{_OPENING}(?:print\()?{name}(?:\((?s:.*)\)|\s*+\{{(?s:.*)\}}){_CLOSING}",
        rf"(?m)^Action: *+{name}\s*+^Action Input:",
    )
    return any(re.search(spelling, text) for spelling in spellings)


def unescaped_latex(value: Json) -> str | None:
    """The first LaTeX command in a value's strings whose backslash was read as a JSON escape, as it was written."""
    if isinstance(value, str):
        found = _LATEX.search(value)
        return f"\\{_ESCAPES[found[0][0]]}{found[0][1:]}" if found else None
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return next(filter(None, map(unescaped_latex, items)), None)
