"""The keyword options of the functions that run something, and their checks."""

import math
import os
from collections.abc import Mapping
from typing import Any, TypeAlias, TypedDict

from pacc.engine.models import ModelSource
from pacc.engine.temporal.settings import Temporal
from pacc_runtime.drivers.policy import Approver
from pacc_runtime.errors import OptionError
from pacc_runtime.events import Observer
from pacc_runtime.suggest import suggestion

StrPath: TypeAlias = str | os.PathLike[str]

DEFAULT_JOURNAL = ".pacc/runs.db"

_MAX_RUN_ID_LENGTH = 200
# The least that each may be.
_COUNTS = {"max_tool_calls": 0, "max_model_calls": 0, "max_tokens": 0, "max_in_flight": 1}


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


def check_options(options: Mapping[str, Any], known: Mapping[str, object]) -> None:
    for name, value in options.items():
        if name not in known:
            raise TypeError(f"There is no option `{name}`.{suggestion(name, known)}")
        if value is not None and (expected := _expected(name, value)):
            raise OptionError([name], f"must be {expected}, not {value!r}.")


def _expected(name: str, value: Any) -> str | None:
    """What the value should have been, if it is not."""
    is_number = type(value) in (int, float) and math.isfinite(value)
    if name in _COUNTS and not (type(value) is int and value >= _COUNTS[name]):
        return f"a whole number from {_COUNTS[name]} up"
    if name == "timeout" and not (is_number and value > 0):
        return "a positive number of seconds"
    if name == "grace" and not (is_number and value >= 0):
        return "a number of seconds from 0 up"
    if name in ("approver", "on_event") and not callable(value):
        return "a function"
    if name == "engine" and not isinstance(value, Temporal):
        return "a `pacc.Temporal(...)`, or None for the local engine"
    if name in ("journal", "workdir") and not (
        isinstance(value, str | os.PathLike) and str(value) not in ("", ":memory:")
    ):
        return "a path"
    if name == "run_id" and not (
        isinstance(value, str) and value.isprintable() and 0 < len(value) <= _MAX_RUN_ID_LENGTH
    ):
        return f"one line of 1 to {_MAX_RUN_ID_LENGTH} characters"
    return None
