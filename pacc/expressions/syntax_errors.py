"""Says in plain words why a text does not fit the grammar, and what to write instead."""

import re
import unicodedata

from pacc.expressions.lalr import Parse, Token, end_of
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

_STATEMENT = (
    "An expression holds no statements outside a function. Write one value, with `test ? a : b` to choose, "
    "or call a function on the spot: `(() => { const n = 1; return n })()`."
)
CANNOT_ASSIGN = "An expression cannot assign outside a function. To compare, write `===`."
OBJECT_RESULT = "To give an object, put it in parentheses: `x => ({n: x.n})`."
ONLY_FOR_OF = (
    "The only loop is `for (const item of list)`, which `break` can end. "
    "To count, write `for (const i of Array(n).keys())`; for an object's keys, `for (const key of Object.keys(o))`."
)
# Statements that a body lacks.
INSTEAD_IN_BODY = {
    **dict.fromkeys(("while", "do"), ONLY_FOR_OF),
    "switch": "`switch` is not available. Write `if` and `else if`.",
    "throw": '`throw` is not available. To stop the plan, write a step `require condition else "message"`.',
    "try": "`try` is not available in a function. Put it before the step's value: `step a = try ...`.",
    "class": "`class` is not available. Write an object: `{a: 1}`.",
    **dict.fromkeys(("break", "continue"), "A loop has no label. Use `return`, or a `let` as a flag."),
}
_INSTEAD = {
    **dict.fromkeys(("const", "let", "var", "return", "while", "switch", "throw", "import"), _STATEMENT),
    "new": (
        "`new` is available only for `Set`, `Map`, `Date` and `RegExp`. "
        "Write a list as `[...]` or `Array(n)`, and an object as `{...}`."
    ),
    "function": "A function is written `function (x) { return x.n }`, or `x => x.n`.",
    "async": "`async` is not needed: a step waits for whatever it refers to.",
    "lambda": "Write a function as an arrow: `x => x.n`.",
    "delete": "`delete` is a statement of its own, in a function's body: `delete copy.key;`.",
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
    "OF": "`of`",
    "SEMICOLON": "`;`",
    "LPAR": "`(`",
    "BODY": "`{`",
    "COMMA": "`,`",
    "RPAR": "`)`",
    "RSQB": "`]`",
    "RBRACE": "`}`",
    "LBRACE": "`{`",
}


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
    if not parse.open_bodies and (found(parse) == ";" or parse.tokens[:1] in (["if"], ["for"])):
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
    if parse.accepts("OPERATOR") or parse.accepts("STEP"):
        options = [words for words in options if words not in ("`(`", "`=`")]
    if "`:`" in options and "`,`" in options:
        options.remove("`:`")
    return " or ".join(options)


def misspelling(parse: Parse) -> ExpressionError | None:
    """A fault in the characters themselves, whatever the grammar wanted there."""
    text, offset, word = parse.text, parse.stuck_at, found(parse)
    if parse.accepts("BACKQUOTE"):
        return ExpressionError(
            "The text ends inside a template literal. Close it with a backquote.", offset, "truncated"
        )
    if not word:
        return None
    if word == "\x1b":
        return ExpressionError("This is a terminal's colour code. Copy the text without colours.", offset)
    if word in _CURLY_QUOTES:
        return _curly_quote(word, offset)
    if (opening := _OPENING_QUOTE.match(text, offset)) and not _CLOSED[opening[1]].match(text, opening.end()):
        return _unclosed_quote(text, opening)
    if text.startswith("/*", offset) and parse.open_bodies:
        return ExpressionError("The text ends inside this comment.", offset, "truncated")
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
    if parse.open_bodies and (error := _foreign_statement(parse)) is not None:
        return error
    if last.kind == "NAME" and last in _INSTEAD and word[:1] not in ",)]}":
        return ExpressionError(_INSTEAD[last], last.start)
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
        return ExpressionError(CANNOT_ASSIGN, offset)
    return None


def _foreign_statement(parse: Parse) -> ExpressionError | None:
    opener, last = parse.open_brackets[-1], parse.tokens[-1]
    before = parse.tokens[_index_of(parse, opener) - 1]
    if before.kind == "FOR":
        return ExpressionError(ONLY_FOR_OF, before.start)
    if opener.kind != "BODY":
        return None
    if before == "=>" and (found(parse), opener.start) in (
        (":", parse.tokens[-2].start),
        ("...", last.start),
    ):
        return ExpressionError(f"After `=>`, a brace starts statements. {OBJECT_RESULT}", opener.start)
    keyword = _before_parentheses(parse) if last == ")" else last
    if keyword.kind == "NAME" and keyword in INSTEAD_IN_BODY:
        return ExpressionError(INSTEAD_IN_BODY[keyword], keyword.start)
    return None


def _index_of(parse: Parse, token: Token) -> int:
    return next(index for index in reversed(range(len(parse.tokens))) if parse.tokens[index] is token)


def _before_parentheses(parse: Parse) -> Token:
    """The token before the `(` that the last token closes."""
    tokens, depth = reversed(parse.tokens), 0
    for token in tokens:
        depth += (token.kind == "RPAR") - (token.kind == "LPAR")
        if not depth:
            break
    return next(tokens)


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
