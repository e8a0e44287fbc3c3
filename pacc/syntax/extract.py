"""Finds the plan in a text that may be JSON, `.plan` text, or a model's reply that holds either.

The last plan wins, whole or not: falling back to an earlier draft would run what its author withdrew.
"""

import re

from pacc.diagnostics import PlanError, Report
from pacc.syntax.json_form import keys
from pacc_runtime.limits import MAX_DEPTH
from pacc_runtime.text.lenient import Reading, skip_trivia
from pacc_runtime.text.places import ReadError
from pacc_runtime.text.replies import LANDMARKS, ReplyScanner, is_fatal, is_sketch
from pacc_runtime.text.tokens import CURLY_QUOTES, FENCE, THINK_END
from pacc_runtime.values import Json

_NAME = r"(?:[^\W\d][\w$-]*+|`[^`\r\n]*+`)"
# Prose hardly ever starts a line like this.
_STEP = rf"""step[ \t]++{_NAME}[ \t]*+(?:=|after[ \t]|"[^"\r\n]*+"\s*+(?:=|after\s))"""
# These count only at the top of the text or of a fence.
_OPENINGS = (
    _STEP,
    rf"""step\s*+(?:=\s*+{_NAME}\([\w\s]*+[:)]|after\s++none|"[^"\r\n]*+"\s*+=)""",
    rf"""plan[ \t]++(?:{_NAME}\s++)?(?:["']|(?:step|input|require)\s)""",
    rf"""input\s++{_NAME}\s*+:\s*+(?:[\[{{"]|(?:string|integer|number|boolean|any)\b)""",
    rf"(?:validate|on_success|on_failure|try)\s++{_NAME}\(",
    r"""require\s(?:[^\r\n]*?\selse\s++t?["']|[\w$.]++\s*+[<>=!])""",
    rf"""for\s++{_NAME}\s++in\s[^\r\n{{]*+\{{|repeat\s++\d++\s*+\{{|task\s++["']""",
)
_OPENING = re.compile(rf"(?:\s|\#[^\r\n]*+)*+(?:{'|'.join(_OPENINGS)})")
# Prose can start like this too, so these count only where the whole text then parses.
_LOOSE_OPENING = re.compile(
    r"(?:\s|\#[^\r\n]*+)*+"
    r"(?:plan|input|step|require|if|for|do|parallel|sequence|generate|wait|sleep|output|try(?!\s*+[\[{]))\b"
)
# A planner that has seen a value may write no step, but only the plan's end.
_ENDING = re.compile(r"(?:\s|\#[^\r\n]*+)*+(?:output|continue)\b")
# How far into a fence its first statement is looked for.
_OPENING_LENGTH = 4096
# Steps over strings and comments, where a fence or a tag is only text.
_PLAN_TEXT_END = re.compile(
    rf"""(?P<end>{FENCE}|{THINK_END})|"{{3}}(?:[^"\\]++|\\.|"(?!""))*+(?:"{{3}})?"""
    r"""|"(?:[^"\\\r\n]++|\\.)*+"?|'(?:[^'\\\r\n]++|\\.)*+'|`[^`\r\n]++`(?!`)|\\.|\#[^\r\n]*+""",
    re.DOTALL,
)
_LIKE_STATEMENT = re.compile(
    r"=|(?<![^\r\n])[ \t]*+(?:\#[ \t][^\r\n]*+\Z|(?:plan|input|require|validate|on_\w++|output|if|for|try)\b)"
)
_LIKE_CONTINUE = re.compile(r"(?<![^\r\n])[ \t]*+continue\b")
_PLAN_KEY = re.compile(rf"""\b(?:steps|plan|operations|tools)["'{CURLY_QUOTES}]?\s*+[:\[]""")
_SURE_STEP_KEYS = frozenset({"operations", "depends_on", "dependencies"})
_STEP_KEYS = frozenset(keys.STEP)
_TELLING_KEYS = frozenset({*keys.PLAN, "step", "tasks", "id", "tool"})


def find_plans(text: str, first_language: bool = False) -> list[Reading | range]:
    """The plans in written order: JSON as read, and `.plan` text as its range of offsets.

    Raises ReadError if there is none, or the last is cut off.
    """
    scanner = _PlanScanner(text, first_language)
    scanner.scan()
    plans: list[Reading | range] = [*scanner.plan_texts]
    plans += (reading for reading in scanner.readings if _is_plan(text, reading))
    plans.sort(key=lambda plan: plan.start)
    if scanner.fence_start is not None and plans and scanner.is_cut_off(plans[-1]):
        message = "The text is cut off: its last code fence is never closed."
        raise ReadError(message, len(text.rstrip()), "truncated")
    if not plans and not first_language:
        plans = _lone_ending(scanner)
    return plans or [_likeliest_attempt(scanner)]


class _PlanScanner(ReplyScanner):
    landmarks = re.compile(rf"{LANDMARKS}|(?P<step>(?<![^\r\n>{{])[ \t]*+{_STEP})")

    def __init__(self, text: str, first_language: bool) -> None:
        super().__init__(text, MAX_DEPTH)
        self.first_language = first_language
        self.plan_texts: list[range] = []

    def first_position(self) -> int:
        if _OPENING.match(self.text) or (_LOOSE_OPENING.match(self.text) and _parses_with("step", self.text)):
            return self._plan_text(0, 0)
        return super().first_position()

    def visit(self, landmark: re.Match[str]) -> int:
        if landmark.lastgroup != "step":
            position = super().visit(landmark)
            is_top = position in (self.fence_start, self.answer_start)
            if is_top and _OPENING.match(self.text, position, position + _OPENING_LENGTH):
                return self._plan_text(position, position)
            return position
        start = self.fence_start
        if start is None:
            start = self._bare_start(landmark.start())
        return self._plan_text(start, landmark.start())

    def restart(self, offset: int) -> None:
        super().restart(offset)
        self.plan_texts.clear()

    def is_cut_off(self, last: Reading | range) -> bool:
        """With a fence open. JSON shows its own end, but `.plan` text can be cut between two steps."""
        assert self.fence_start is not None
        if last.start >= self.fence_start:
            return isinstance(last, range)
        # A bare fence after a plan is a stray closing one; one that names a language starts something new.
        names_language = self.text.endswith(("json", "plan"), 0, self.fence_start)
        return names_language and not self.text[self.fence_start :].strip()

    def _bare_start(self, step: int) -> int:
        """Only an introduction that ends in a colon is passed over: other lines may be misspelled steps."""
        ends = [self.answer_start, *(end + 3 for _, end in self.fenced[-1:])]
        start = max(ends + [plan.stop for plan in self.plan_texts[-1:]])
        before = self.text[start:step]
        introduction = max(before.rfind(":\n"), before.rfind(":\r"))
        if introduction < 0 or _LIKE_STATEMENT.search(before, 0, introduction):
            return start
        if not self.first_language and _LIKE_CONTINUE.search(before, 0, introduction):
            return start
        return start + introduction + 1

    def _plan_text(self, start: int, position: int) -> int:
        ends = (found for found in _PLAN_TEXT_END.finditer(self.text, position) if found.lastgroup)
        end = next((found.start() for found in ends), len(self.text))
        while self.readings and self.readings[-1].start >= start:
            self.readings.pop()
        self.plan_texts.append(range(start, end))
        return end


def _lone_ending(scanner: _PlanScanner) -> list[Reading | range]:
    """The last fence, or else the whole answer, if it is an `output` or a `continue`."""
    start, end = scanner.fenced[-1] if scanner.fenced else (scanner.answer_start, len(scanner.text))
    text = scanner.text[start:end]
    is_ending = _ENDING.match(text) and (_parses_with("output", text) or _parses_with("continue", text))
    return [range(start, end)] if is_ending else []


def _parses_with(kind: str, text: str) -> bool:
    from pacc.syntax.text.errors import parse_statements

    try:
        statements, whole = parse_statements(text, 0, Report())
    except PlanError:
        return False
    return whole and any(statement.kind == kind for statement in statements)


def _is_plan(text: str, reading: Reading) -> bool:
    if reading.faults:
        return is_fatal(reading) or (_mentions_steps(text, reading) and not is_sketch(text, reading))
    wire = reading.value
    while isinstance(wire, dict) and "steps" not in wire and isinstance(wire.get("plan"), dict):
        wire = wire["plan"]
    if isinstance(wire, dict):
        return isinstance(wire.get("steps"), list | dict) or any(map(_lists_steps, wire.values()))
    return _lists_steps(wire)


def _mentions_steps(text: str, reading: Reading) -> bool:
    return _PLAN_KEY.search(text, reading.start, reading.end) is not None


def _lists_steps(wire: Json) -> bool:
    return isinstance(wire, list) and any(isinstance(item, dict) and _is_step(item) for item in wire)


def _is_step(wire: dict[str, Json]) -> bool:
    if not _SURE_STEP_KEYS.isdisjoint(wire):
        return True
    return _STEP_KEYS.issuperset(wire) and not keys.FORMS.keys().isdisjoint(wire)


def _likeliest_attempt(scanner: _PlanScanner) -> Reading:
    """With no sure plan, whatever was most likely meant as one, so that its faults can be named."""
    text = scanner.text
    first = skip_trivia(text, scanner.answer_start)
    for reading in reversed(scanner.readings):
        is_document = reading.start == first and skip_trivia(text, reading.end) == len(text)
        if is_document and (reading.faults or not reading.value):
            return reading
        if _mentions_steps(text, reading) or _has_plan_keys(reading.value, scanner.first_language):
            return reading
    message = "The text holds no plan." if text.strip() else "The text is empty."
    hint = ' A plan is a JSON object with `"steps"`, or lines such as `step a = tool(key: 1)`.'
    raise ReadError(message + hint, first if first < len(text) else 0, "no-plan")


def _has_plan_keys(wire: Json, first_language: bool) -> bool:
    telling = _TELLING_KEYS - keys.ADDED if first_language else _TELLING_KEYS
    first = wire[0] if isinstance(wire, list) and wire else wire
    return isinstance(first, dict) and not telling.isdisjoint(key.lower() for key in first)
