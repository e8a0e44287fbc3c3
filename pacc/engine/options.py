"""The keyword options of the functions that run something, and their checks."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, get_args

from pacc.engine.models import ModelSource
from pacc.engine.temporal.settings import Temporal
from pacc_runtime.drivers.policy import Approver
from pacc_runtime.errors import UsageError
from pacc_runtime.journal.entries import RunStatus
from pacc_runtime.options import (
    FUNCTION,
    ON_UNTRUSTED,
    PATH,
    RUN_LIMITS,
    TEXT,
    Kind,
    OnUntrusted,
    check_journal,
    check_kinds,
    count,
    number,
    one_of,
)
from pacc_runtime.suggest import suggestion
from pacc_runtime.tools.results import ResultError, to_result
from pacc_runtime.values import Json

if TYPE_CHECKING:
    from pacc_runtime.events import Observer

StrPath: TypeAlias = str | os.PathLike[str]

DEFAULT_JOURNAL = ".pacc/runs.db"

_MAX_NAME_LENGTH = 200
_MAX_RUNS = 1_000_000_000
NAME = Kind(
    f"one line of 1 to {_MAX_NAME_LENGTH} characters",
    lambda value: isinstance(value, str) and value.isprintable() and 0 < len(value) <= _MAX_NAME_LENGTH,
)
BY_NAME = Kind(
    "a mapping from names to values",
    lambda value: isinstance(value, Mapping) and all(isinstance(name, str) for name in value),
)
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
    "run_id": NAME,
    "scope": NAME,
    "values": BY_NAME,
    "status": one_of(*get_args(RunStatus)),
    "search": TEXT,
    "limit": count(0, _MAX_RUNS),
    "offset": count(0, _MAX_RUNS),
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
    on_event: "Observer | None"


class RunOptions(ResumeOptions, total=False):
    run_id: str | None
    timeout: float | None
    max_tool_calls: int | None
    max_model_calls: int | None
    max_tokens: int | None
    on_untrusted: OnUntrusted | None
    values: Mapping[str, object] | None
    scope: str | None


class RunFilters(TypedDict, total=False):
    # Left out, it lists the runs of every scope. None lists those that have no scope.
    scope: str | None
    status: RunStatus | None
    # Text in the run's id or title.
    search: str | None
    limit: int | None
    offset: int


def is_stored(options: ResumeOptions) -> bool:
    """Whether the run outlives its process, so that it can wait for an event or for long."""
    return options.get("journal") is not None or options.get("engine") is not None


def can_ask(options: ResumeOptions) -> bool:
    """Whether a call can wait for a person."""
    return is_stored(options) or options.get("approver") is not None


def as_json(value: object, what: str) -> Json:
    """A copy of a caller's value. `what` is how an error begins."""
    try:
        return to_result(value)
    except ResultError as error:
        problem = str(error).replace("The result", "It", 1).replace(" in the result", "", 1)
        raise UsageError(f"{what} cannot be stored. {problem}") from None


def check_options(options: Mapping[str, Any], known: Mapping[str, object]) -> None:
    check_journal(options.get("journal"))
    for name, value in options.items():
        if name not in known:
            raise TypeError(f"There is no option `{name}`.{suggestion(name, known)}")
        if value is not None:
            check_kinds({name: value}, _KINDS)
