"""Finds every syntax error of a `.plan` text, and says what to write instead.

After an error, parsing resumes at the next statement, so one reading reports them all. A text that merely ends
too early gets the code `truncated`, which tells a cut-off reply from a wrong one.
"""

import re
from itertools import islice

from pacc.diagnostics import Report
from pacc.expressions.lalr import Parse, Syntax, end_of
from pacc.expressions.syntax_errors import (
    expected,
    foreign_javascript,
    found,
    misspelling,
    refuse_surrogates,
    shown,
)
from pacc.expressions.tree import ExpressionError
from pacc.syntax import keywords
from pacc_runtime.limits import MAX_STEPS
from pacc_runtime.suggest import suggestion
from pacc_runtime.text.places import Place
from pacc_runtime.values import shorten

# `in` is left out of hints, since it is an operator too.
_KEYWORDS = tuple(word for word in keywords.TERMINALS if word != "in")
_ALWAYS_KEYWORDS = frozenset(keywords.TERMINALS[word] for word in (*keywords.RESERVED, "after"))
# Where one of these starts a line, the statement above it has ended.
_INTERRUPTERS = ("step", "require", *keywords.TOP_LEVEL)
_CLOSER = {"(": ")", "[": "]", "{": "}", "${": "}"}

_NAME_AND_MARK = re.compile(r"([\w$]+|`[^`\r\n]*`)[ \t]*(=(?![=>])|\()")
_STEP_BESIDE_ENDING = (["output", "step"], ["step", "output"], ["continue", "step"], ["step", "continue"])
_REST_OF_NAME = re.compile(r"(?:[-./:][\w$]+)+")
_STARTS_VALUE = re.compile(r"""[\w$"'`{]|\.\.\.""")
_NO_ARGUMENT_NAME = re.compile(r"[ \t]*:")

_LINE_KEYWORDS = "|".join([*keywords.STEP_STARTS, *keywords.TOP_LEVEL])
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
                error = _explain(parse)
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
    return [part for part in parts if part.kind in keywords.STATEMENT_RULES]


def _next_statement(parse: Parse) -> tuple[int, int]:
    """Where to resume, and how many more braces are open there than where this parse began."""
    text = parse.text
    braces = sum(bracket == "{" for bracket in parse.open_brackets)
    if (keyword := _swallowed_keyword(parse)) is not None:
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


def _explain(parse: Parse) -> ExpressionError:
    """The mistake at which a plan got stuck. Its code is the diagnostic's."""
    if not found(parse):
        return misspelling(parse) or _cut_off(parse)
    if _ends_inside_keyword(parse):
        return ExpressionError(
            f"The text ends in the middle of a word, {shown(parse)}.", parse.stuck_at, "truncated"
        )
    if parse.text.startswith("```", parse.stuck_at):
        return ExpressionError("This is a Markdown fence. Remove its line.", parse.stuck_at, "syntax")
    if parse.open_bodies and (foreign := misspelling(parse) or foreign_javascript(parse)) is not None:
        return foreign
    error = misspelling(parse) or _unfinished(parse) or _foreign_habit(parse)
    if error is None and (foreign := foreign_javascript(parse)) is not None:
        return foreign
    error = error or _keyword_mistake(parse) or _unexpected(parse)
    return ExpressionError(str(error), error.offset, "truncated" if error.code == "truncated" else "syntax")


def _swallowed_keyword(parse: Parse) -> int | None:
    """Where the next statement starts, if an unfinished one took its keyword for a name."""
    last = parse.tokens[-1] if parse.tokens else None
    if last is None or last.kind != "NAME" or last not in _INTERRUPTERS:
        return None
    starts_statement = _STARTS_VALUE.match(parse.text, parse.stuck_at) and not starts_line(parse)
    before = parse.text[end_of(parse.tokens[-2]) : last.start]
    return last.start if starts_statement and ("\n" in before or "\r" in before) else None


def starts_line(parse: Parse) -> bool:
    if not parse.tokens:
        return True
    gap = parse.text[end_of(parse.tokens[-1]) : parse.stuck_at]
    return "\n" in gap or "\r" in gap


def _ends_inside_keyword(parse: Parse) -> bool:
    word = found(parse)
    at_end = parse.stuck_at + len(word) == len(parse.text)
    return at_end and any(keyword.startswith(word) for keyword in _fitting_keywords(parse))


def _cut_off(parse: Parse) -> ExpressionError:
    if parse.open_brackets:
        opener = parse.open_brackets[-1]
        message = f"The text ends before this `{opener}` is closed with `{_CLOSER[opener]}`."
        return ExpressionError(message, opener.start, "truncated")
    last = parse.tokens[-1]
    message = f"The text ends after `{shorten(last, 40)}`, where {expected(parse) or 'more'} should follow."
    return ExpressionError(message, last.start, "truncated")


def _unfinished(parse: Parse) -> ExpressionError | None:
    """A statement that the next one interrupts."""
    word = found(parse)
    if _swallowed_keyword(parse) is not None:
        last = parse.tokens[-2]
        if last != "," or not parse.open_brackets:
            return ExpressionError(f"Something is missing after `{shorten(last, 40)}`.", last.start)
    elif (
        word not in _INTERRUPTERS
        or (word == "continue" and parse.accepts("STEP"))
        or not starts_line(parse)
        or _NO_ARGUMENT_NAME.match(parse.text, parse.stuck_at + len(word))
        or not parse.tokens
    ):
        return None
    elif parse.accepts("STEP"):
        return ExpressionError(
            f"`{word}` cannot stand inside a block. Is a `}}` missing above?", parse.stuck_at
        )
    elif not parse.accepts("COMMA") or not parse.open_brackets:
        last = parse.tokens[-1]
        return ExpressionError(f"Expected {expected(parse)} after `{shorten(last, 40)}`.", last.start)
    opener = parse.open_brackets[-1]
    return ExpressionError(f"This `{opener}` is never closed with `{_CLOSER[opener]}`.", opener.start)


def _foreign_habit(parse: Parse) -> ExpressionError | None:
    """The habits of other languages."""
    word, offset = found(parse), parse.stuck_at
    between_steps = parse.accepts("STEP")
    opens_block = bool(parse.tokens) and parse.tokens[-1] == "{"
    if (
        between_steps
        and (opens_block or starts_line(parse))
        and (match := _NAME_AND_MARK.match(parse.text, offset))
    ):
        name = shorten(match[1], 40)
        example = f"step {name} = ..." if match[2] == "=" else f"step result = {name}(...)"
        return ExpressionError(f"A step starts with the word `step`, as in `{example}`.", offset)
    if between_steps and word in (";", ","):
        return ExpressionError(f"Statements need nothing between them. Remove the `{word}`.", offset)
    if word in ("elif", "elseif") and parse.accepts("ELSE"):
        return ExpressionError(f"Write `else if` for `{word}`.", offset)
    if word == "continue" and between_steps and parse.open_brackets:
        message = "`continue` ends a whole plan, and cannot stand inside a block. To skip steps, put them in an `if`."
        return ExpressionError(message, offset)
    if word == "collect" and between_steps:
        message = (
            "`collect` follows the condition of a `repeat`: `repeat 9 { ... } until done collect value`."
        )
        return ExpressionError(f"{message} A `for` gives its list without it.", offset)
    if word in ("within", "timeout") and parse.accepts("WITHIN"):
        message = (
            'A time limit is `within`, and a string or a template: `within "3d"` or `within t"{{ n }}d"`.'
        )
        return ExpressionError(message, offset)
    if not parse.tokens:
        return None
    last = parse.tokens[-1]
    if (
        word[0] == "="
        and parse.open_brackets
        and len(parse.tokens) > 1
        and parse.tokens[-2] in ("(", "{", ",")
    ):
        example = f"{shorten(last, 40)}: value"
        return ExpressionError(f"Write `:` between a name and its value, not `=`: `{example}`.", offset)
    if (
        parse.tokens[-2:-1] == ["input"]
        and parse.accepts("COLON")
        and between_steps
        and not starts_line(parse)
    ):
        return ExpressionError(
            f"An input's type follows a `:`, as in `input {shorten(last, 40)}: string`.", offset
        )
    if last == "undo" and last.kind == "NAME" and between_steps and not starts_line(parse):
        message = "`undo` follows the call that it takes back: `step room = book() undo unbook(id: room)`."
        return ExpressionError(message, last.start)
    if last.kind in ("OUTPUT", "CONTINUE", "COLLECT") and word in ("=", ":"):
        return ExpressionError(f"`{last}` takes its value directly. Remove the `{word}`.", offset)
    if parse.tokens[-2:] in _STEP_BESIDE_ENDING and word[0].isalpha() and not starts_line(parse):
        ending = parse.tokens[-2] if last == "step" else last
        message = (
            f"`{ending}` takes its value directly. Remove the word `step`: `{ending} {shorten(word, 40)}`."
        )
        return ExpressionError(message, offset)
    if last.kind == "NAME" and end_of(last) == offset and (rest := _REST_OF_NAME.match(parse.text, offset)):
        return _needs_backquotes(last + rest[0], last.start)
    if word[0].isdigit() and last.kind in ("STEP", "INPUT", "AFTER", "PLAN"):
        return _needs_backquotes(word, offset)
    return None


def _needs_backquotes(name: str, offset: int) -> ExpressionError:
    return ExpressionError(f"This is not a plain name, so it needs backquotes: `{shorten(name)}`.", offset)


def _keyword_mistake(parse: Parse) -> ExpressionError | None:
    """A keyword that was meant as a name, or a form that is not written as it must be."""
    word = found(parse)
    if word in keywords.BODY_EXAMPLES and parse.accepts("STEP") and starts_line(parse):
        example = f"step name = {keywords.BODY_EXAMPLES[word]}"
        return ExpressionError(f"`{word}` is written like this: `{example}`.", parse.stuck_at)
    for token in parse.tokens[-1:]:
        if token.kind in _ALWAYS_KEYWORDS:
            return ExpressionError(
                f"Expected {expected(parse)} after the keyword `{token}`, but found {shown(parse)}. "
                f"If `{token}` is meant as a name, put it in backquotes.",
                token.start,
            )
        if (
            token.kind == "NAME"
            and token in keywords.BODY_EXAMPLES
            and parse.accepts("STEP")
            and not starts_line(parse)
        ):
            return ExpressionError(
                f"`{token}` is written like this: `{keywords.BODY_EXAMPLES[token]}`.", token.start
            )
    return None


def _unexpected(parse: Parse) -> ExpressionError:
    word, offset = found(parse), parse.stuck_at
    if word in _CLOSER.values() and not parse.open_brackets and parse.accepts("STEP"):
        return ExpressionError(f"This `{word}` closes nothing.", offset)
    hint = "" if word in _KEYWORDS or not word.isidentifier() else suggestion(word, _fitting_keywords(parse))
    if parse.accepts("STEP"):
        wanted = "a step or `}`" if parse.open_brackets else "a statement such as `step`, `input` or `output`"
        if not starts_line(parse):
            wanted = "the end of this statement"
        return ExpressionError(f"Expected {wanted}, but found {shown(parse)}.{hint}", offset)
    if parse.open_brackets and parse.accepts("COMMA") and _STARTS_VALUE.match(word):
        if (
            parse.tokens[-1].kind != "NAME"
            or parse.tokens[-2] not in ("(", "{", ",")
            or parse.open_brackets[-1] == "["
        ):
            return ExpressionError(f"A comma is missing before {shown(parse)}.{hint}", offset)
        return ExpressionError(f"Expected `:` or `,`, but found {shown(parse)}.", offset)
    return ExpressionError(
        f"Expected {expected(parse) or 'a string'}, but found {shown(parse)}.{hint}", offset
    )


def _fitting_keywords(parse: Parse) -> list[str]:
    return [word for word in _KEYWORDS if parse.accepts(keywords.TERMINALS[word])]
