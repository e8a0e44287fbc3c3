"""Says in plain words why a text does not fit the grammar, and what to write instead."""

import re
import unicodedata

from pacc.expressions.lalr import Parse, end_of
from pacc.expressions.tree import ExpressionError
from pacc_runtime.values import shorten

_FOUND = re.compile(r"""[\w$]+|"[^"\r\n]*"|'[^'\r\n]*'|`[^`\r\n]*`|[-+*/%&|^<>=!?]+|\.\.\.|.""", re.DOTALL)
_OPENING_QUOTE = re.compile(r"""(?:t|ref|expr)?("{3}|["'`])""")
_CLOSED = {mark: re.compile(rf"(?:[^{mark}\\\r\n]|\\.)*+{mark}") for mark in "\"'`"}
_CLOSED['"""'] = re.compile(r'(?:[^"\\]|\\.|"(?!""))*+"""', re.DOTALL)
_LATER_LINE = re.compile(r"[\r\n]\s*\S")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_CURLY_QUOTES = "“”„‟‘’‚‛«»"
_ASSIGNMENT = re.compile(r"(?:[-+*/%]|\*\*|&&|\|\||\?\?)?=(?![=>])|\+\+|--")

_STATEMENT = "An expression holds no statements. Write one value, with `test ? a : b` to choose."
_INSTEAD = {
    **dict.fromkeys(("const", "let", "var", "return", "while", "switch", "throw", "import"), _STATEMENT),
    "new": "`new` is not available. Write a list `[...]`, an object `{...}` or a pattern `/.../` directly.",
    "function": "Write a function as an arrow: `x => x.n`.",
    "lambda": "Write a function as an arrow: `x => x.n`.",
    "delete": "`delete` is not available, since an expression changes nothing.",
    "await": "`await` is not needed: a step waits for whatever it refers to.",
    "not": "Write `!` for `not`.",
}
_OPERATOR_INSTEAD = {
    "and": "Write `&&` for `and`.",
    "or": "Write `||` for `or`.",
    "not": "Write `!list.includes(x)` for `not in`.",
    "is": "Write `===` for `is`.",
    "instanceof": "`instanceof` is not available. Use `typeof x` or `Array.isArray(x)`.",
    "&": "Bitwise operators are not available. For `and`, write `&&`.",
    "|": "Bitwise operators are not available. For `or`, write `||`.",
    "^": "Bitwise operators are not available. For a power, write `**`.",
}
_EXPECTED = {
    "COLON": "`:`",
    "EQUAL": "`=`",
    "IN": "`in`",
    "COMMA": "`,`",
    "RPAR": "`)`",
    "RSQB": "`]`",
    "RBRACE": "`}`",
    "LBRACE": "`{`",
}
FUNCTION_BODY = (
    "An arrow function gives one expression, without statements: `x => x.n`. "
    "To give an object, put it in parentheses: `x => ({n: x.n})`."
)


def refuse_surrogates(text: str, start: int = 0) -> None:
    if not text.isascii() and (match := _SURROGATE.search(text, start)):
        message = (
            f"U+{ord(match[0]):04X} is half of a surrogate pair, and no character. Save the text as UTF-8."
        )
        raise ExpressionError(message, match.start())


def explain(parse: Parse) -> ExpressionError:
    """The mistake at which a lone expression got stuck."""
    error = misspelling(parse) or foreign_javascript(parse)
    if error is not None:
        return ExpressionError(str(error), error.offset)
    if not parse.tokens and not found(parse):
        return ExpressionError("The expression is empty.", 0)
    if found(parse) == ";" or (parse.tokens and parse.tokens[0] in ("if", "for")):
        return ExpressionError(_STATEMENT, parse.stuck_at)
    wanted = expected(parse) or "an operator or the end of the expression"
    if not found(parse):
        return ExpressionError(f"The expression ends too early: expected {wanted}.", len(parse.text.rstrip()))
    return ExpressionError(f"Expected {wanted}, but found {shown(parse)}.", parse.stuck_at)


def found(parse: Parse) -> str:
    """The word, string or mark at which the parse got stuck; nothing at the end of the text."""
    match = _FOUND.match(parse.text, parse.stuck_at)
    return match[0] if match else ""


def shown(parse: Parse) -> str:
    text = shorten(found(parse), 40)
    return text if text.startswith("`") else f"`{text}`"


def expected(parse: Parse) -> str:
    """What could come next, leaving out the operators and clauses that could merely continue a value."""
    if parse.accepts("REGEX"):
        return "a value"
    if parse.accepts("NUMBER") and parse.accepts("NAME"):
        return "a type"
    options = ["a name"] if parse.accepts("NAME") else []
    options += [words for terminal, words in _EXPECTED.items() if parse.accepts(terminal)]
    if "`:`" in options and "`,`" in options:
        options.remove("`:`")
    return " or ".join(options)


def misspelling(parse: Parse) -> ExpressionError | None:
    """A fault in the characters themselves, whatever the grammar wanted there."""
    text, offset, word = parse.text, parse.stuck_at, found(parse)
    if not word:
        return None
    if word == "\x1b":
        return ExpressionError("This is a terminal's colour code. Copy the text without colours.", offset)
    if word in _CURLY_QUOTES:
        return _curly_quote(word, offset)
    if (opening := _OPENING_QUOTE.match(text, offset)) and not _CLOSED[opening[1]].match(text, opening.end()):
        return _unclosed_quote(text, opening)
    if text.startswith(("//", "/*"), offset):
        return ExpressionError(f"A comment starts with `#`, not `{text[offset : offset + 2]}`.", offset)
    if word.startswith("/") and parse.accepts("REGEX"):
        return ExpressionError("This `/` starts a pattern that is never closed. A path needs quotes.", offset)
    if word[0].isdigit() and parse.accepts("NUMBER"):
        return ExpressionError(f"{shown(parse)} is not a number. Text needs quotes.", offset)
    if not word[0].isprintable() or not (word.isascii() or word.replace("$", "_").isidentifier()):
        name = unicodedata.name(word[0], "a control character").lower()
        return ExpressionError(f"U+{ord(word[0]):04X} ({name}) cannot stand outside a string.", offset)
    return None


def foreign_javascript(parse: Parse) -> ExpressionError | None:
    """JavaScript that is outside the subset, or another language's spelling of what is inside it."""
    if not parse.tokens:
        return None
    word, offset, last = found(parse), parse.stuck_at, parse.tokens[-1]
    if _in_function_body(parse):
        return ExpressionError(FUNCTION_BODY, parse.open_brackets[-1].start)
    if last.kind == "NAME" and last in _INSTEAD and word[:1] not in ",)]}":
        return ExpressionError(_INSTEAD[last], last.start)
    if word == "{" and (keyword := _function_keyword(parse)) is not None:
        return ExpressionError(_INSTEAD["function"], keyword)
    if parse.accepts("OPERATOR") and word in _OPERATOR_INSTEAD:
        return ExpressionError(_OPERATOR_INSTEAD[word], offset)
    touching = end_of(last) == offset
    if touching and last == "f" and word.startswith(("'", '"')):
        return ExpressionError(
            'A template is written `t"Hi {{ name }}"`, or `$template` in JSON.', offset - 1
        )
    if last == "?." and word == "(":
        return ExpressionError("`?.()` is not available. Call the function with `()`.", last.start)
    if last == "." and word.isdigit():
        return ExpressionError(f"An index stands in brackets: `[{shorten(word)}]`.", last.start)
    if word.startswith(("++", "--")) or (
        _ASSIGNMENT.match(parse.text, offset) and (parse.accepts("OPERATOR") or last.kind == "OPERATOR")
    ):
        return ExpressionError("An expression cannot assign. To compare, write `===`.", offset)
    return None


def _in_function_body(parse: Parse) -> bool:
    if not parse.open_brackets or parse.open_brackets[-1] != "{":
        return False
    tokens = reversed(parse.tokens)
    next(token for token in tokens if token is parse.open_brackets[-1])
    return next(tokens, None) == "=>"


def _function_keyword(parse: Parse) -> int | None:
    """Where `function` stands, if the tokens end with `function (a, b)`."""
    tokens = reversed(parse.tokens)
    if next(tokens) == ")":
        next(token for token in tokens if token == "(")
        if (before := next(tokens, None)) == "function":
            return before.start
    return None


def _curly_quote(mark: str, offset: int) -> ExpressionError:
    return ExpressionError(f'`{mark}` is a curly quote. Write a straight one: `"`.', offset)


def _unclosed_quote(text: str, opening: re.Match[str]) -> ExpressionError:
    mark, offset = opening[1], opening.start(1)
    later_line = _LATER_LINE.search(text, offset)
    line = text[offset : later_line.start() if later_line else len(text)]
    if curly := re.search(f"[{_CURLY_QUOTES}](?!\\w)", line):
        return _curly_quote(curly[0], offset + curly.start())
    what = "backquoted name" if mark == "`" else "string"
    if mark == '"""' or not (later_line or line.rstrip().endswith((")", "]", "}"))):
        return ExpressionError(f"The text ends inside this {what}.", offset, "truncated")
    advice = 'Text of several lines stands between triple quotes: `"""..."""`.'
    return ExpressionError(f"This {what} is not closed on its line. {advice}", offset)
