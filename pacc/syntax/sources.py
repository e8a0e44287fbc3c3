"""Reads a plan from any source, in any spelling, into the model and a report of the faults found so far."""

import os
from pathlib import Path
from typing import NoReturn

from pacc.diagnostics import Report
from pacc.model import Plan
from pacc.syntax.json_form.decoder import decode_json_plan, decode_plan
from pacc.syntax.json_form.limits import (
    TOO_LARGE,
    refuse_too_deep,
    refuse_too_many_json_steps,
    refuse_too_many_steps,
)
from pacc_runtime.collector import collector_paused
from pacc_runtime.errors import UsageError
from pacc_runtime.limits import MAX_DEPTH, MAX_SOURCE_BYTES
from pacc_runtime.text.lenient import ReadError, Reading, read_value, skip_trivia
from pacc_runtime.text.places import NOWHERE, EncodingError, Place, Source, decode_bytes
from pacc_runtime.values import Json

_UNNAMED = "<plan>"
# Of a text that is too large, enough to show its first line.
_SHOWN = 200
# Up to this length, reading a text twice costs about as much as loading the search for plans.
_SHORT = 50_000


def read_plan(
    plan: Plan | dict[str, Json] | list[Json] | str | bytes | Path,
    name: str | None = None,
    *,
    first_language: bool = False,
) -> tuple[Plan, Report]:
    """Faults of shape stay in the report, so that the checker can add its own.

    Raises PlanError when nothing could be read, and UsageError for a file that cannot be opened.
    """
    if isinstance(plan, os.PathLike):
        name = name or os.fsdecode(plan)
        plan = _read_file(Path(plan))
    with collector_paused():
        return _read(plan, name, first_language)


def _read(
    plan: Plan | dict[str, Json] | list[Json] | str | bytes, name: str | None, first_language: bool
) -> tuple[Plan, Report]:
    if not isinstance(plan, str | bytes):
        report = Report(is_first_language=first_language)
        refuse_too_many_steps(plan, NOWHERE, report)
        return decode_plan(plan, NOWHERE, report), report
    source = _source(plan, name or _UNNAMED)
    report = Report(source, is_first_language=first_language)
    found = _choose(source, report)
    if isinstance(found, range):
        from pacc.syntax.text.reader import read_plan_syntax

        wire, at = read_plan_syntax(source, report, found.start, found.stop)
        refuse_too_deep(wire, at, report)
        return decode_json_plan(wire, at, report), report
    if found.faults:
        _reject(report, *found.faults)
    for duplicate in found.duplicates:
        report.error(duplicate.code, duplicate.message, Place(duplicate.offset))
    return decode_json_plan(found.value, found.place, report), report


def _read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_SOURCE_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"Cannot read the plan `{path}`: {reason}.") from None


def _source(content: str | bytes, name: str) -> Source:
    if _is_too_large(content):
        start = content[:_SHOWN]
        shown = start if isinstance(start, str) else start.decode(errors="replace")
        _reject(Report(Source(shown, name)), ReadError(TOO_LARGE, 0, "limit"))
    try:
        return Source(content.lstrip("\ufeff") if isinstance(content, str) else decode_bytes(content), name)
    except EncodingError as error:
        _reject(Report(Source(error.text, name)), error)


def _is_too_large(content: str | bytes) -> bool:
    if isinstance(content, str) and len(content) <= MAX_SOURCE_BYTES and not content.isascii():
        content = content.encode(errors="surrogatepass")
    return len(content) > MAX_SOURCE_BYTES


def _choose(source: Source, report: Report) -> Reading | range:
    text = source.text
    first = skip_trivia(text, 0)
    refuse_too_many_json_steps(text, first, report)
    if not text.startswith(("{", "["), first):
        if source.name.lower().endswith(".plan"):
            return range(len(text))
    elif len(text) <= _SHORT:
        whole = read_value(text, first, MAX_DEPTH)
        if isinstance(whole.value, dict) and "steps" in whole.value and not text[whole.end :].strip():
            return whole
    from pacc.syntax.extract import find_plans

    try:
        plans = find_plans(text, report.is_first_language)
    except ReadError as error:
        _reject(report, error)
    if len(plans) > 1:
        message = f"The text holds {len(plans)} plans. Only the last one is used."
        report.warning("several-plans", message, Place(skip_trivia(text, plans[-1].start)))
    return plans[-1]


def _reject(report: Report, *faults: ReadError) -> NoReturn:
    for fault in faults:
        report.error(fault.code, fault.message, Place(fault.offset))
    raise report.rejection() from None
