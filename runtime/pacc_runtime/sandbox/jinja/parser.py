"""Jinja's tree of a template, in which each node's `lineno` is its offset in the text.

Parsing evaluates nothing. Jinja tracks lines only, so its parser is given tokens that carry offsets instead.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.lexer import Token, TokenStream
from jinja2.parser import Parser

from pacc_runtime.limits import MAX_INTEGER_DIGITS

MAX_CHARACTERS = 1_000_000
MAX_TOKENS = 30_000
# Jinja's parser takes over a dozen stack frames for each.
MAX_BRACKETS = 20
# Of the tree. Reading and running one level takes up to five stack frames.
MAX_LEVELS = 60
TOO_DEEP = "The template is nested too deeply."

_JAVASCRIPT = {
    **dict.fromkeys(("===", "!=="), "Compare with `==` and `!=`."),
    **dict.fromkeys(("&", "||", "!"), "Write `and`, `or` and `not` as words."),
    **dict.fromkeys(("??", "?."), "For what may be missing, write `a.b | default(other, true)`."),
    "?": "Write `a if condition else b`.",
    "=>": "A template has no functions. Use `{% for %}`, or compute the value in a step.",
    **dict.fromkeys(("`", "$"), "A template is Jinja: join texts with `~`."),
}

_ENVIRONMENT = Environment(keep_trailing_newline=True, extensions=["jinja2.ext.loopcontrols"])


class Unreadable(Exception):
    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.offset = offset


def parse(text: str) -> nodes.Template:
    if len(text) > MAX_CHARACTERS:
        raise Unreadable(
            f"A template with tags or filters can have {MAX_CHARACTERS:,} characters at most.", 0
        )
    try:
        return _parse(text)
    except RecursionError:
        pass
    # How deep the caller's stack is must not decide, so the second try has a new one.
    with ThreadPoolExecutor(1) as thread:
        reading = thread.submit(_parse, text)
    if isinstance(reading.exception(), RecursionError):
        raise Unreadable(TOO_DEEP, 0)
    return reading.result()


def _parse(text: str) -> nodes.Template:
    parser = Parser(_ENVIRONMENT, "")
    try:
        parser.stream = TokenStream(_tokens(text), None, None)
        return parser.parse()
    except TemplateSyntaxError as error:
        raise _syntax_fault(error, text, error.lineno) from None


def _syntax_fault(error: TemplateSyntaxError, text: str, offset: int) -> Unreadable:
    reason = (
        (error.message or "").replace("end of print statement", "}}").replace("end of statement block", "%}")
    )
    return Unreadable(
        f"The template does not parse: {reason[:1].lower()}{reason[1:300].rstrip('.')}.{_advice(text, offset)}",
        offset,
    )


def _advice(text: str, offset: int) -> str:
    """For JavaScript's operators, of which Jinja may have read a part before it stopped at `offset`."""
    for operator, advice in _JAVASCRIPT.items():
        if operator in text[max(offset - len(operator) + 1, 0) : offset + len(operator)]:
            return f" {advice}"
    return ""


def _tokens(text: str) -> Iterator[Token]:
    for offset, kind, source in _located(text):
        if kind == "data":
            # Kept as written, where Jinja would change its line endings.
            yield Token(offset, kind, source)
        elif kind in ("integer", "float") and len(source) > MAX_INTEGER_DIGITS:
            raise Unreadable(f"A number can have {MAX_INTEGER_DIGITS:,} digits at most.", offset)
        elif kind in ("integer", "float") and not source.isascii():
            raise Unreadable("A number is written with the digits 0 to 9.", offset)
        else:
            yield from _ENVIRONMENT.lexer.wrap([(offset, kind, source)])


def _located(text: str) -> Iterator[tuple[int, str, str]]:
    # The lexer drops carriage returns, which would shift the offsets.
    lexed = text.replace("\r", " ")
    end = brackets = 0
    try:
        for count, (_, kind, value) in enumerate(_ENVIRONMENT.lexer.tokeniter(lexed, None)):
            start = lexed.index(value, end)
            end = start + len(value)
            if kind == "operator":
                brackets += (value in "([{") - (value in ")]}")
            if brackets > MAX_BRACKETS:
                raise Unreadable(TOO_DEEP, start)
            if count > MAX_TOKENS:
                raise Unreadable(f"A template can have {MAX_TOKENS:,} tokens at most.", start)
            yield start, kind, text[start:end]
    except TemplateSyntaxError as error:
        if "unexpected char" in str(error):
            advice = _advice(text, end)
            raise Unreadable(f"The template does not parse: unexpected `{text[end]}`.{advice}", end) from None
        raise _syntax_fault(error, text, end) from None
