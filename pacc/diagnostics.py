"""Faults found in a plan before it runs."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

import attrs

from pacc_runtime.errors import PaccError
from pacc_runtime.limits import MAX_DIAGNOSTICS
from pacc_runtime.text.places import NOWHERE, Place, Source
from pacc_runtime.values import Json, well_formed

_EXCERPT_WIDTH = 100
_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|`[^`]*`|[\w$]+')
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@attrs.frozen
class Diagnostic:
    """`line` and `column` count from 1. They are None for a plan that was not read from text."""

    code: str
    message: str
    line: int | None = None
    column: int | None = None
    step: str | None = None
    severity: Literal["error", "warning"] = "error"

    def to_dict(self) -> dict[str, Json]:
        return {name: getattr(self, name) for name in ("code", "message", "step", "line", "column")}

    def render(self, source: Source | None = None) -> str:
        """As a compiler shows it: the place, the code, the message, then the source line with a caret."""
        heading = f"{self.severity}[{self.code}]: {self.message}"
        if source is None or self.line is None or self.column is None:
            return printable(f"step {self.step}: {heading}" if self.step else heading)
        excerpt = _excerpt(source.line(self.line), self.line, self.column)
        return printable(f"{source.name}:{self.line}:{self.column}: {heading}\n{excerpt}")


class PlanError(PaccError):
    """A plan was rejected, and nothing ran. `diagnostics` lists its errors in source order."""

    def __init__(
        self,
        diagnostics: Iterable[Diagnostic],
        warnings: Iterable[Diagnostic] = (),
        source: Source | None = None,
    ) -> None:
        self.diagnostics = tuple(diagnostics)
        self.warnings = tuple(warnings)
        self.source = source
        super().__init__(self.diagnostics, self.warnings, source)

    def __str__(self) -> str:
        return "\n".join(diagnostic.render(self.source) for diagnostic in self.diagnostics)


class Report:
    """Collects the diagnostics of one plan. Past MAX_DIAGNOSTICS errors it gives up, by raising PlanError."""

    def __init__(self, source: Source | None = None, *, is_first_language: bool = False) -> None:
        self.source = source
        # For an agent's run of format 1: the plan is accepted or rejected as the first release did it.
        self.is_first_language = is_first_language
        # The step being examined, which new diagnostics are attributed to.
        self.step: str | None = None
        self._errors: dict[Diagnostic, None] = {}
        self._warnings: dict[Diagnostic, None] = {}

    def error(self, code: str, message: str, at: Place = NOWHERE) -> None:
        if len(self._errors) == MAX_DIAGNOSTICS:
            notice = self._locate("limit", f"Stopped after {MAX_DIAGNOSTICS} errors; there are more.", at)
            raise PlanError([*self.errors, notice], self.warnings, self.source)
        self._errors[self._locate(code, message, at)] = None

    def warning(self, code: str, message: str, at: Place = NOWHERE) -> None:
        if len(self._warnings) < MAX_DIAGNOSTICS:
            self._warnings[attrs.evolve(self._locate(code, message, at), severity="warning")] = None

    def withdraw(self, message: str) -> None:
        """Take back an error whose cause has been mended."""
        self._errors = {error: None for error in self._errors if error.message != message}

    @property
    def errors(self) -> list[Diagnostic]:
        return sorted(self._errors, key=_position)

    @property
    def warnings(self) -> list[Diagnostic]:
        return sorted(self._warnings, key=_position)

    def rejection(self) -> PlanError:
        return PlanError(self.errors, self.warnings, self.source)

    def raise_errors(self) -> None:
        if self._errors:
            raise self.rejection()

    def _locate(self, code: str, message: str, at: Place) -> Diagnostic:
        line, column = (self.source and self.source.locate(at)) or (None, None)
        return Diagnostic(code, well_formed(message), line, column, self.step)


def printable(text: str) -> str:
    """The text without the characters that steer a terminal."""
    return _CONTROL.sub("\ufffd", well_formed(text))


def _position(diagnostic: Diagnostic) -> tuple[int, int]:
    return diagnostic.line or 0, diagnostic.column or 0


def _excerpt(text: str, line: int, column: int) -> str:
    # A model's plan is often one very long line, so show a window around the fault.
    start = 0 if column <= _EXCERPT_WIDTH * 3 // 4 else column - _EXCERPT_WIDTH // 2
    before = ("..." if start else "") + text[start : column - 1]
    rest = text[column - 1 : start + _EXCERPT_WIDTH]
    word = _WORD.match(rest)
    shown = before + rest + ("..." if len(text) > start + _EXCERPT_WIDTH else "")
    carets = " " * _width(before) + "^" * (_width(word.group()) if word else 1)
    shown = shown.replace("\t", " ")
    return f" {line} | {shown}\n {' ' * len(str(line))} | {carets}"


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
