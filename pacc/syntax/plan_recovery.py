"""Parses a `.plan` text into statements. After a mistake, parsing resumes at the next statement."""

import re
from itertools import islice

from pacc.diagnostics import Report
from pacc.expressions.grammar import Parse, Syntax
from pacc.expressions.mistakes import found, refuse_surrogates
from pacc.expressions.tree import ExpressionError
from pacc.syntax.plan_mistakes import (
    FORMS,
    TOP_LEVEL_KEYWORDS,
    explain_in_plan,
    starts_line,
    swallowed_keyword,
)
from pacc_runtime.limits import MAX_STEPS
from pacc_runtime.text.places import Place

_STATEMENTS = frozenset({"header", "input", "validation", "action", "output", "step"})
_LINE_KEYWORDS = "|".join(["step", *TOP_LEVEL_KEYWORDS, *(form for form in FORMS if form != "generate")])
_STATEMENT = rf"""(?:{_LINE_KEYWORDS})[ \t]+[\w$`"'\[{{(!]|step[ \t]*="""
# Enough of the lexer to step over strings and comments, even in text that the real one refuses.
_SKIPPED = (
    r'"{3}(?:[^"\\]|\\[\s\S]|"(?!""))*+(?:"{3})?|"(?:[^"\\\r\n]|\\.)*+"?'
    r"|'(?:[^'\\\r\n]|\\.)*+'?|`[^`\r\n]*+`?|(?:#|//)[^\r\n]*"
)
_HEADING = re.compile(rf"{_SKIPPED}|(?P<heading>(?<!\S)step[ \t]++[\w$]*+[ \t]*+(?:=(?![=>])|after\b))")
_LANDMARK = re.compile(
    rf"{_SKIPPED}|(?P<bracket>[][(){{}}])"
    rf"|(?P<statement>[\r\n][^\S\r\n]*+(?={_STATEMENT})|[ \t;](?=step[ \t]++[\w$]++[ \t]*+=))"
    # Lines that can only be further mistakes, where no bracket is open: `x = `, `stpe x = `, `f(` and such.
    r"|(?P<near_miss>[\r\n][^\S\r\n]*+(?=(?:[\w$]++[ \t]*+){1,2}=(?![=>])|(?<=[\r\n])[\w$]++\(|//|```|\x1b))"
)
_STARTS_STATEMENT = re.compile(_STATEMENT)


def parse_statements(text: str, start: int, report: Report) -> tuple[list[Syntax], bool]:
    """The statements that could be read, and whether those are all."""
    statements: list[Syntax] = []
    whole = True
    # Braces that were open at a mistake. Parsing resumes outside them, so their `}` is expected.
    open_braces = 0
    try:
        refuse_surrogates(text, start)
        _refuse_too_many_steps(text, start)
        while True:
            parse = Parse("plan", text, start + text.startswith("\ufeff", start))
            if (plan := parse.run()) is not None:
                return statements + plan.children, whole
            whole = False
            expected_brace = open_braces > 0 and found(parse) == "}" and parse.accepts("$END")
            if not expected_brace:
                error = explain_in_plan(parse)
                report.error(error.code, str(error), Place(error.offset))
            statements += _complete_statements(parse)
            start, braces = _next_statement(parse)
            open_braces = max(0, open_braces + braces)
    except ExpressionError as error:
        report.error("limit" if error.code == "limit" else "syntax", str(error), Place(error.offset))
        return [], False


def _refuse_too_many_steps(text: str, start: int) -> None:
    """A rough count that never overstates, and takes far less time than parsing. The decoder's is exact."""
    if text.count("step", start) > MAX_STEPS:
        headings = (match for match in _HEADING.finditer(text, start) if match["heading"])
        if excess := next(islice(headings, MAX_STEPS, None), None):
            raise ExpressionError(f"The plan has more than {MAX_STEPS:,} steps.", excess.start(), "limit")


def _complete_statements(parse: Parse) -> list[Syntax]:
    plan = parse.finish() if starts_line(parse) else None
    parts = parse.fragments() if plan is None else plan.children
    return [part for part in parts if part.kind in _STATEMENTS]


def _next_statement(parse: Parse) -> tuple[int, int]:
    """Where to resume, and how many more braces are open there than where this parse began."""
    text = parse.text
    braces = sum(bracket == "{" for bracket in parse.open_brackets)
    if (keyword := swallowed_keyword(parse)) is not None:
        return keyword, braces
    if parse.tokens and _STARTS_STATEMENT.match(text, parse.stuck_at):
        is_brace_missing = parse.accepts("LBRACE") and not parse.accepts("NAME") and not parse.accepts("STEP")
        return parse.stuck_at, braces + is_brace_missing
    depth = len(parse.open_brackets)
    for match in _LANDMARK.finditer(text, parse.stuck_at):
        if match["statement"] or (match["near_miss"] and depth <= 0):
            return match.end(), braces
        if bracket := match["bracket"]:
            depth += 1 if bracket in "([{" else -1
            braces += (bracket == "{") - (bracket == "}")
    return len(text), braces
