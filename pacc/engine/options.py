"""The keyword options of the functions that run something, and their checks."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias, TypedDict

from pacc.engine.models import ModelSource
from pacc.engine.temporal.settings import Temporal
from pacc_runtime.drivers.policy import Approver
from pacc_runtime.events import Observer
from pacc_runtime.options import (
    FUNCTION,
    ON_UNTRUSTED,
    PATH,
    RUN_LIMITS,
    Kind,
    OnUntrusted,
    check_journal,
    check_kinds,
    number,
)
from pacc_runtime.suggest import suggestion

StrPath: TypeAlias = str | os.PathLike[str]

DEFAULT_JOURNAL = ".pacc/runs.db"

_MAX_RUN_ID_LENGTH = 200
_FILE = Kind(PATH.expected, lambda value: PATH.holds(value) and str(value) != ":memory:")
_KINDS = {
    **RUN_LIMITS,
    "grace": number("a number of seconds from 0 up", 0),
    "approver": FUNCTION,
    "on_event": FUNCTION,
    "on_untrusted": ON_UNTRUSTED,
    "engine": Kind("a `pacc.Temporal(...)`, or None for the local engine", lambda v: isinstance(v, Temporal)),
    "journal": _FILE,
    "workdir": _FILE,
    "run_id": Kind(
        f"one line of 1 to {_MAX_RUN_ID_LENGTH} characters",
        lambda value: isinstance(value, str) and value.isprintable() and 0 < len(value) <= _MAX_RUN_ID_LENGTH,
    ),
}


class WorkerOptions(TypedDict, total=False):
    model: ModelSource | None
    models: Mapping[str, ModelSource] | None
    base_url: str | None
    workdir: StrPath | None
    max_in_flight: int | None
    grace: float | None


class ResumeOptions(WorkerOptions, total=False):
    journal: StrPath | None
    engine: Temporal | None
    approver: Approver | None
    on_event: Observer | None


class RunOptions(ResumeOptions, total=False):
    run_id: str | None
    timeout: float | None
    max_tool_calls: int | None
    max_model_calls: int | None
    max_tokens: int | None
    on_untrusted: OnUntrusted | None


def can_ask(options: ResumeOptions) -> bool:
    """Whether a call can wait for a person."""
    return any(options.get(way_to_wait) is not None for way_to_wait in ("journal", "approver", "engine"))


def check_options(options: Mapping[str, Any], known: Mapping[str, object]) -> None:
    check_journal(options.get("journal"))
    for name, value in options.items():
        if name not in known:
            raise TypeError(f"There is no option `{name}`.{suggestion(name, known)}")
        if value is not None:
            check_kinds({name: value}, _KINDS)
