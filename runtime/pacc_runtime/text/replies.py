"""Finds the JSON in a model's reply.

One pass visits each landmark, that is, each think tag, fence and opening bracket. A value is read where it
starts and then stepped over, so tags and fences inside its strings are only text, and a part of a broken
value is never taken for the answer.
"""

import re

from pacc_runtime.limits import MAX_VALUE_DEPTH
from pacc_runtime.text.lenient import Reading, read_value, skip_trivia
from pacc_runtime.text.places import ReadError
from pacc_runtime.text.tokens import CURLY_QUOTES, THINK_END, THINK_NAMES
from pacc_runtime.values import Json

_MAX_LANDMARKS = 10_000

_COMMENT = r"//|/\*|\#\s"
# Prose has brackets too, so one counts only if what follows could be JSON.
_KEY = rf"""["'{CURLY_QUOTES}](?:[\w$]|[^"'\n]{{0,80}}+["']\s*+:|\Z)|[\w$]++\s*+(?::|\Z)"""
_OBJECT = rf"\{{\s*+(?:\}}|{_KEY}|{_COMMENT}|\Z)"
_NUMBER_NOT_INTERVAL = r"-?[0-9](?![^\[\]{}()\n]{0,40}+\))"
_SCALAR = rf"""["{CURLY_QUOTES}]|'[^'\n]*+(?:'|\Z)|{_NUMBER_NOT_INTERVAL}|(?i:true|false|null|none)\b"""
_LIST = rf"\[\s*+(?:[\[\]{{]|{_SCALAR}|{_COMMENT}|\Z)"
# A tag in backquotes is being talked about.
_TAG = rf"(?:(?P<think><{THINK_NAMES}>)|(?P<think_end>{THINK_END}))(?!`(?!`))"
LANDMARKS = (
    rf"(?P<value>{_OBJECT}|{_LIST})|{_TAG}"
    r"|(?P<fence>(?:`{3,}+|~{3,}+)(?P<language>[\w.+-]++(?=[ \t]*+[\r\n])|json)?)"
)

# Plain text may be asked to hold a <reasoning> element, so fewer tags count as thinking there.
_THINK_START = re.compile(r"[\s\ufeff]*+<(think|thinking)>", re.IGNORECASE)
_UNOPENED_THINKING = re.compile(r"(?:(?!</?think>|```).)*+</think>[ \t]*+[\r\n]\s*+", re.DOTALL)
_THINK_END = re.compile(THINK_END)
_CLOSED_EARLY = re.compile(r"""\s*+(?:([\]}])|(,)\s*+[\[{]|(,?)\s*+["'][\w$]++["']\s*+:\s*+[\[{"'\dtfn])""")
_JSON_PUNCTUATION = re.compile(r"""(?:[\]}"'][,:]|\[|\A,)\Z""")
_LIKE_PROSE = re.compile(r"\[[\d\s,-]{0,12}\]|\{\s*\}")
_QUOTED_START = re.compile(rf"""[\[{{\s]*+["{CURLY_QUOTES}]|[\[\s]*+\{{\s*+'""")
_SKETCH_LENGTH = 60
_EXPECTED = {"object": ("{", "a JSON object"), "array": ("[", "a JSON list"), "any": ("{[", "a JSON value")}


class ReplyScanner:
    """Collects the bracketed values of a reply, whole or broken, that stand outside its thinking."""

    landmarks = re.compile(LANDMARKS)

    def __init__(self, text: str, max_depth: int = MAX_VALUE_DEPTH) -> None:
        self.text = text
        self.max_depth = max_depth
        self.readings: list[Reading] = []
        # Where the text after the thinking starts.
        self.answer_start = 0
        # Where the content of the open fence starts, and the spans of the closed ones.
        self.fence_start: int | None = None
        self.fenced: list[tuple[int, int]] = []
        self._count = 0
        self._looked_ahead = 0

    def scan(self) -> None:
        position = self.first_position()
        while landmark := self.landmarks.search(self.text, position):
            self._count += 1
            if self._count > _MAX_LANDMARKS:
                message = f"The text holds more than {_MAX_LANDMARKS:,} separate values, fences and tags."
                raise ReadError(message, landmark.start(), "limit")
            position = self.visit(landmark)

    def first_position(self) -> int:
        """Reads a text that starts as JSON. Comments before and after it are its own, whatever they quote."""
        first = skip_trivia(self.text, 0)
        landmark = self.landmarks.match(self.text, first)
        if not (self.text.startswith("{", first) or (landmark and landmark.lastgroup == "value")):
            return 0
        end = self._value(first)
        return len(self.text) if skip_trivia(self.text, end) == len(self.text) else end

    def visit(self, landmark: re.Match[str]) -> int:
        """Takes note of a landmark, and returns the offset to go on from."""
        if landmark.lastgroup == "value":
            return self._value(landmark.start())
        if landmark.lastgroup == "think":
            return self._think(landmark)
        if landmark.lastgroup == "think_end":
            # Some servers put the opening tag in the prompt, so all that came before was thinking.
            self.restart(landmark.end())
        else:
            self._fence(landmark)
        return landmark.end()

    def restart(self, offset: int) -> None:
        self.readings.clear()
        self.fenced.clear()
        self.answer_start, self.fence_start = offset, None

    def _fence(self, fence: re.Match[str]) -> None:
        closes = self.fence_start is not None
        if self.fence_start is not None:
            self.fenced.append((self.fence_start, fence.start()))
        at_edge = _starts_line(self.text, fence.start()) or self.text.startswith(("\r", "\n"), fence.end())
        self.fence_start = fence.end() if fence["language"] or (at_edge and not closes) else None

    def _think(self, tag: re.Match[str]) -> int:
        end = _THINK_END.search(self.text, tag.end())
        if end is None:
            raise _cut_off_thinking(tag.start())
        if not self.readings and not self.fenced:
            self.answer_start = end.end()
        return end.end()

    def _value(self, start: int) -> int:
        reading = read_value(self.text, start, self.max_depth)
        if not reading.faults and (rest := _CLOSED_EARLY.match(self.text, reading.end)):
            reading.faults.append(_closed_early(rest))
        if self._continues_broken_value(start):
            self.readings[-1].end = reading.end
        else:
            self.readings.append(reading)
        # The reader looks past comments for a comma. What seems one may be a Markdown heading, so it is
        # scanned again, but only so often that the whole stays linear.
        after_comments = skip_trivia(self.text, reading.end)
        self._looked_ahead += after_comments - reading.end
        return reading.end if self._looked_ahead <= 2 * len(self.text) else after_comments

    def _continues_broken_value(self, start: int) -> bool:
        if not self.readings or not self.readings[-1].faults:
            return False
        between = self.text[self.readings[-1].end : start].strip()
        return _JSON_PUNCTUATION.search(between[-2:]) is not None


def read_reply(text: str, expect: str) -> Json:
    """The last JSON value in a reply. `expect` is "object", "array" or "any", which takes a scalar too."""
    openers, wanted = _EXPECTED[expect]
    if expect == "any" and (whole := _whole_scalar(text, 0, len(text))):
        return whole.checked_value()
    scanner = ReplyScanner(text)
    scanner.scan()
    readings = [found for found in scanner.readings if text[found.start] in openers or is_fatal(found)]
    if expect == "any":
        if whole := _whole_scalar(text, scanner.answer_start, len(text)):
            return whole.checked_value()
        spans = scanner.fenced + ([] if scanner.fence_start is None else [(scanner.fence_start, len(text))])
        readings += filter(None, (_whole_scalar(text, start, end) for start, end in spans))
    if not readings:
        raise ReadError(
            f"The reply holds no JSON where {wanted} was expected.", scanner.answer_start, "no-plan"
        )
    return max(readings, key=lambda found: (not _may_be_prose(text, found), found.start)).checked_value()


def reply_text(text: str) -> str:
    """A plain-text reply without its leading think block."""
    # Some servers put the opening tag in the prompt.
    unopened = _UNOPENED_THINKING.match(text) if "</think>" in text else None
    position = unopened.end() if unopened else 0
    while tag := _THINK_START.match(text, position):
        end = re.compile(rf"</{tag[1]}>\s*", re.IGNORECASE).search(text, tag.end())
        if end is None:
            raise _cut_off_thinking(tag.start(1) - 1)
        position = end.end()
    return text[position:]


def is_fatal(reading: Reading) -> bool:
    """Whether reading stopped early, so that what the value would have been is unknown."""
    return any(fault.code != "syntax" for fault in reading.faults)


def _whole_scalar(text: str, start: int, end: int) -> Reading | None:
    part = text[start:end]
    first = skip_trivia(part, 0)
    if part.startswith(("{", "["), first):
        return None
    reading = read_value(part, first)
    if reading.faults:
        if not (is_fatal(reading) and part[first] != "'"):
            return None
    elif skip_trivia(part, reading.end) < len(part):
        return None
    faults = [ReadError(fault.message, start + fault.offset, fault.code) for fault in reading.faults]
    return Reading(start + first, start + reading.end, reading.value, faults=faults)


def is_sketch(text: str, reading: Reading) -> bool:
    """A mention such as `{"steps": [...]}` in the middle of a line."""
    if not reading.faults or reading.end - reading.start > _SKETCH_LENGTH or is_fatal(reading):
        return False
    return text.startswith(("...", "…"), reading.faults[0].offset) and not _starts_line(text, reading.start)


def _may_be_prose(text: str, reading: Reading) -> bool:
    """A sketch, a citation such as `[1]` or a `{name: your name}`, in the middle of a line."""
    starts_line = _starts_line(text, reading.start)
    if reading.faults:
        is_meant = starts_line or is_fatal(reading) or _QUOTED_START.match(text, reading.start)
        return is_sketch(text, reading) or not is_meant
    is_alone = starts_line and text[reading.end : reading.end + 1] in "\r\n`"
    return not is_alone and _LIKE_PROSE.fullmatch(text, reading.start, reading.end) is not None


def _starts_line(text: str, offset: int) -> bool:
    while offset and text[offset - 1] in " \t\ufeff":
        offset -= 1
    return offset == 0 or text[offset - 1] in "\r\n"


def _closed_early(rest: re.Match[str]) -> ReadError:
    offset = rest.start(rest.lastindex or 0)
    if rest[1]:
        return ReadError(
            f"This `{rest[1]}` closes nothing: the JSON has already ended, so a bracket closed it too early "
            "or this one is extra.",
            offset,
        )
    return ReadError(
        "The JSON has already ended, but more of it follows: a bracket closed it too early.", offset
    )


def _cut_off_thinking(offset: int) -> ReadError:
    return ReadError("The reply is cut off inside its thinking, before any answer.", offset, "truncated")
