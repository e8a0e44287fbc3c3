"""Explains broken JSON: its faults in plain words, and where it ends.

One mistake should give one error. After a fault nothing is reported until the next `,`, `:` or bracket; and
once the brackets or quotes are in doubt, only faults that hold whatever the nesting are reported.
No value is ever made from broken text.
"""

import re
from contextlib import suppress

from pacc_runtime.limits import MAX_DIAGNOSTICS
from pacc_runtime.text import tokens
from pacc_runtime.text.places import ReadError
from pacc_runtime.values import shorten

# Looking for further faults must not make a refusal slow.
_MAX_TOKENS_AFTER_FAULT = 100_000
_STRINGS = (tokens.PLAIN_STRING, tokens.STRING)
_BOUNDARY = re.compile(rf"(?<=[\r\n])(?:{tokens.FENCE})|{tokens.THINK_END}")
_CURLY = re.compile(f"[{tokens.CURLY_QUOTES}]")
_LINE_END = re.compile(r"[\r\n]|\Z")
_SENTENCE = re.compile(r"[^\W\d]\w*+(?:[,.!']| +\w|:[ \t]*+[\r\n])")
_WORD_FOLLOWS = re.compile(r" [^\W\d]\w*+(?!:)")
_TEXT_END = re.compile(r"\s*+\Z")
_CUT_COMMENT = re.compile(r"/\s*+\Z")
_KIND = {"{": "object", "[": "list"}


def diagnose(text: str, start: int, max_depth: int) -> tuple[list[ReadError], int]:
    """The faults of the broken value at `start`, and the offset of its end."""
    finder = _FaultFinder(text, max_depth)
    end = finder.run(start)
    return finder.faults, end


class _Finished(Exception):
    """The broken value ends at `position`."""


class _FaultFinder:
    def __init__(self, text: str, max_depth: int) -> None:
        self.text = text
        self.max_depth = max_depth
        self.faults: list[ReadError] = []
        self.position = 0
        self.open: list[str] = []
        # The last separator or opening bracket; empty when a value has just ended.
        self.after = ":"
        self.quiet = False
        self.nesting_known = True
        # Once text has been skipped, brackets cannot say where the value ends.
        self.depth_known = True
        self.saw_curly = False

    def run(self, start: int) -> int:
        self.position = start
        with suppress(_Finished):
            self._next()
            patience = _MAX_TOKENS_AFTER_FAULT
            while self._is_inside():
                self._next()
                patience -= bool(self.faults)
                if not patience:
                    return len(self.text)
        return self.position

    def _next(self) -> None:
        match = tokens.token_pattern().match(self.text, self.position)
        assert match is not None and match.lastindex is not None
        kind = match.lastindex
        token, offset = match[kind], match.start(kind)
        separator = self.text[match.end() - 1] if match.end() > match.end(kind) else ""
        self.position = match.end()
        if kind in (tokens.END, tokens.BOUNDARY) or _CUT_COMMENT.match(self.text, offset):
            self._cut_off(match.start(), offset if kind == tokens.BOUNDARY else len(self.text))
        elif token[0] == "'" and self.faults and self.text[offset - 1].isalnum():
            self.position = offset + 1  # An apostrophe, which opens no string.
        elif kind == tokens.OPEN_STRING:
            self._open_string(offset)
        elif kind == tokens.OTHER:
            self._stray(token, offset)
        elif kind == tokens.CLOSER:
            self._close(token, offset)
            self._separate(separator, is_key=False)
        elif kind == tokens.OPENER:
            self._enter(token, offset)
        elif kind == tokens.BARE and self._starts_prose(match.start(), offset):
            if self.nesting_known:
                self._report(f"{self._unclosed()} before the text that follows it.", offset)
            self._finish(offset)
        elif not (kind in _STRINGS and not separator and self._misquoted(token, offset)):
            self._scalar(kind, token, offset, separator)

    def _scalar(self, kind: int, token: str, offset: int, separator: str) -> None:
        is_key = self._wants_key() or (not self.nesting_known and separator == ":")
        if kind == tokens.BARE and self._is_inside() and self._ends_here() and not separator:
            # It may be the start of a longer word or number.
            self._cut_off(self.position, len(self.text))
        if kind == tokens.CURLY:
            self._curly(offset)
        elif not self.after:
            self._report(f"A comma is missing before `{_shown(token)}`.", offset)
            is_key = separator == ":"
            if kind == tokens.BARE and separator == "," and _WORD_FOLLOWS.match(self.text, self.position):
                return  # A comma of a sentence that lacks its quotes.
        elif not (is_key and kind == tokens.BARE):
            try:
                (tokens.string_value if kind in _STRINGS else tokens.bare_value)(token, offset)
            except ReadError as fault:
                self._add(fault)
        if is_key and separator != ":" and not self._ends_here():
            self._report(f"The key `{_shown(token)}` needs a `:` and a value after it.", offset)
            self.after = separator or ":"
        else:
            self._separate(separator, is_key)

    def _separate(self, separator: str, is_key: bool) -> None:
        if separator == ":" and not is_key and self.open and self.nesting_known:
            in_list = "A list holds no keys. Is a `]` or a `{` missing before this one?"
            in_object = "This `:` follows a value. Is a comma or a `{` missing?"
            self._report(in_list if self.open[-1] == "[" else in_object, self.position - 1)
            self.nesting_known = False
        self.after = separator
        if separator:
            self.quiet = False

    def _enter(self, opener: str, offset: int) -> None:
        if len(self.open) == self.max_depth:
            self.faults.append(
                ReadError(f"Brackets are nested more than {self.max_depth} deep.", offset, "limit")
            )
            self._finish(len(self.text))
        if not self.after:
            self._report(f"A comma is missing before `{opener}`.", offset)
        elif self._wants_key():
            self._report(f"Expected a key, but found `{opener}`. Is a `}}` missing before it?", offset)
            self.nesting_known = False
        self.open.append(opener)
        self.after, self.quiet = opener, False

    def _close(self, closer: str, offset: int) -> None:
        if self.after == ":":
            self._report(f"A value is missing before `{closer}`.", offset)
        if not self.open:
            return
        opener = self.open.pop()
        if tokens.CLOSER_OF[opener] != closer and self.nesting_known:
            self.quiet = self.nesting_known = False
            expected = tokens.CLOSER_OF[opener]
            self._report(f"Expected `{expected}` to close the {_KIND[opener]}, but found `{closer}`.", offset)

    def _stray(self, character: str, offset: int) -> None:
        if character in ",:":
            missing = "key" if self._wants_key() else "value"
            self._report(f"A {missing} is missing before `{character}`.", offset)
            self.after = character
            return
        shown = f"`{character}`" if character.isprintable() else f"the character U+{ord(character):04X}"
        expected = "a comma" if not self.after else "a key" if self._wants_key() else "a value"
        hint = " JSON cannot calculate." if character in "*/%(" else ""
        self._report(f"Expected {expected}, but found {shown}.{hint}", offset)
        self.after = ""

    def _misquoted(self, token: str, offset: int) -> bool:
        """A word that touches a closing quote means that the quotes have lost their pairing."""
        following = self.text[self.position : self.position + 1]
        if not (self._is_inside() and (following.isalnum() or following in ("_", "$"))):
            return False
        boundaries = [found.start() for found in _BOUNDARY.finditer(token)]
        if curly := _CURLY.search(token):
            self._curly(offset + curly.start())
        elif "\n" in token or "\r" in token:
            self._report(f"This string has no closing `{token[0]}`.", offset)
        else:
            self._report(
                f"The string ends at this `{token[0]}`, but text follows. Close the string before it, or "
                f"write `\\{token[0]}` for a quote inside it.",
                self.position - 1,
            )
        if boundaries:
            self._finish(offset + boundaries[-1])
        line_end = _LINE_END.search(self.text, self.position)
        assert line_end is not None
        self.position, self.after = line_end.start(), ","
        self.quiet = self.nesting_known = self.depth_known = False
        return True

    def _open_string(self, offset: int) -> None:
        if self.after and not self.faults:
            self.faults.append(ReadError("The text is cut off inside this string.", offset, "truncated"))
        elif not self.faults:
            self._report("This quote opens a string that is never closed.", offset)
        self._finish(len(self.text))

    def _curly(self, offset: int) -> None:
        # An editor that curls one quote curls them all.
        if not self.saw_curly:
            self._report(f'`{self.text[offset]}` is a curly quote. Write straight quotes: `"`.', offset)
        self.saw_curly = self.quiet = True

    def _cut_off(self, offset: int, end: int) -> None:
        if not self._is_inside():
            self._report("Expected a JSON value, but found none.", offset)
        elif self.nesting_known:
            doubt = ", or a bracket is missing" if self.text[offset - 1] in "]}" else ""
            self.faults.append(
                ReadError(f"The text is cut off{doubt}. {self._unclosed()}.", offset, "truncated")
            )
        self._finish(end)

    def _starts_prose(self, previous_end: int, offset: int) -> bool:
        if not self._is_inside() or self.after == ":" or offset == previous_end:
            return False
        return self.text[offset - 1] in "\r\n" and _SENTENCE.match(self.text, offset) is not None

    def _is_inside(self) -> bool:
        # After an extra closer, a comma shows that the value goes on.
        return bool(self.open) or not self.depth_known or (not self.nesting_known and self.after == ",")

    def _unclosed(self) -> str:
        closers = "".join(tokens.CLOSER_OF[opener] for opener in reversed(self.open))
        return f"The JSON lacks its closing `{closers}`"

    def _ends_here(self) -> bool:
        return _TEXT_END.match(self.text, self.position) is not None

    def _wants_key(self) -> bool:
        return self.after == "{" or (self.after == "," and self.nesting_known and self.open[-1:] == ["{"])

    def _report(self, message: str, offset: int) -> None:
        self._add(ReadError(message, offset))

    def _add(self, fault: ReadError) -> None:
        if not self.quiet:
            self.faults.append(fault)
        self.quiet = True
        if len(self.faults) > MAX_DIAGNOSTICS:
            self._finish(len(self.text))

    def _finish(self, end: int) -> None:
        self.position = end
        raise _Finished


def _shown(token: str) -> str:
    return shorten(token[:41].splitlines()[0], 40)
