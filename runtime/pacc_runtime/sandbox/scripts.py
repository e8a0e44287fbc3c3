"""Runs compiled expressions in QuickJS.

The prelude meters all work in steps, and inputs are paid for from the same budget, so an outcome depends on
the code and the values alone. The engine's time and memory limits are a backstop, for a regular expression
that backtracks above all; `machine/notes.py` makes what they decide repeatable.
Each thread has its own engine, in which no expression can change what another sees.

A run of the first journal format must fail again wherever it failed: it gets its inputs whole, and no steps for rows.
"""

import json
import threading
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pacc_runtime.errors import EvaluationError
from pacc_runtime.limits import MAX_INTEGER_DIGITS, MAX_VALUE_DEPTH
from pacc_runtime.machine.notes import CutOff, Notes
from pacc_runtime.sandbox.inputs import Inputs, Store, encode, small_texts
from pacc_runtime.values import Json, well_formed

MAX_STEPS = 15_000_000

_MEMORY = 512 << 20
# Well above what the steps take, so that a slow machine gives the same outcome.
_SECONDS = 5.0
# Only time stops a regular expression that backtracks.
_REGEX_SECONDS = 1.7
# Small inputs get this share of the steps and the time. Inputs that cost `_LARGE_INPUT` steps get all of it.
_LEAST_SHARE = 1 / 3
_LARGE_INPUT = 300_000
# Work on each row is linear, so rows bring steps of their own, and the time that those take.
_STEPS_PER_ROW = 1_000
_MAX_ROWS = 60_000
_REGEX_MARKS = ("$regex(", "$newRegExp(", ".$match", ".$search(")

_MAX_KEPT_SCRIPTS = 2_000
_MAX_KEPT_CODE = 4 << 20

_PRELUDE = (
    "core",
    "excerpts",
    "patterns",
    "sorting",
    "methods",
    "json",
    "containers",
    "dates",
    "locale",
    "functions",
    "statements",
    "entry",
)
_PASSED_ON = '"\\ud800"'
_decode = json.JSONDecoder().raw_decode
_local = threading.local()
_NO_RUN = Notes(enabled=True)


class _GaveUp(Exception):
    """The engine ran out of time, memory or stack."""


def evaluate_script(code: str, values: Sequence[Json], timed: bool = True, notes: Notes = _NO_RUN) -> Json:
    """The value of compiled code, given the values of its variables in order. `notes` stands for the run."""
    return _engine().run(code, values, False, timed, notes)


def script_is_truthy(code: str, values: Sequence[Json], timed: bool = True, notes: Notes = _NO_RUN) -> bool:
    """Whether JavaScript counts the code's value as true. The value need not be JSON."""
    return bool(_engine().run(code, values, True, timed, notes))


def regex_fault(pattern: str, flags: str) -> str | None:
    """Why the engine refuses a regular expression, if it does."""
    engine = _engine()
    engine.context.set_time_limit(-1)
    return str(engine.check_regex(encode([pattern, flags]))) or None


def locale_fault(method: str, locale: Json, options: dict[str, Json]) -> str | None:
    """Why a method such as `toLocaleString` refuses these arguments, on a number and on a date alike."""
    receivers = ["$newDate(0)"]
    if method == "toLocaleString":
        for_numbers = any(
            name in ("style", "currency", "notation") or name.endswith("Digits") for name in options
        )
        receivers.insert(0 if for_numbers else 1, "(0)")
    faults = []
    for receiver in receivers:
        try:
            evaluate_script(f"(v0,v1)=>{receiver}.${method}(v0,v1)", [locale, options], timed=False)
        except EvaluationError as error:
            faults.append(str(error))
    return faults[0] if len(faults) == len(receivers) else None


def _read_result(text: str, passed_on: Sequence[Json] = ()) -> Json:
    # JSON has no `NaN`, so the decoder can be told what stands in the place of each.
    if passed_on and text.count(_PASSED_ON) == len(passed_on):
        text = text.replace(_PASSED_ON, "NaN")
    # The engine escapes a surrogate only if it stands alone.
    if "\\ud" in text and "\\ud" in text.replace("\\\\", "  "):
        raise EvaluationError(
            "The expression's result holds half of a character (a lone surrogate), which is not JSON. "
            "To cut a text between whole characters, write `[...text].slice(0, n).join('')`."
        )
    if passed_on:
        return json.loads(text, parse_constant=partial(next, iter(passed_on)))
    return _decode(text)[0]


def _engine() -> "_Engine":
    engine: _Engine | None = getattr(_local, "engine", None)
    if engine is None:
        engine = _local.engine = _Engine()
    return engine


class _Engine:
    def __init__(self) -> None:
        # The `quickjs` wrapper starts a thread on import, and adds nothing that is needed here.
        import _quickjs

        self._errors = (_quickjs.JSException, _quickjs.StackOverflow, MemoryError)
        self.context = _quickjs.Context()
        self.context.set_memory_limit(_MEMORY)
        self.context.eval(f"const MAX_DEPTH = {MAX_VALUE_DEPTH}, MAX_DIGITS = {MAX_INTEGER_DIGITS};")
        folder = Path(__file__).with_name("prelude")
        self.context.eval("".join((folder / f"{name}.js").read_text("utf-8") for name in _PRELUDE))
        self._run, self.check_regex = map(self.context.get, ("run", "checkRegex"))
        self._scripts: dict[str, tuple[Any, bool]] = {}
        self._code_size = 0
        self._store = Store(partial(_load, self.context))

    def run(self, code: str, values: Sequence[Json], wants_truth: bool, timed: bool, notes: Notes) -> Json:
        try:
            return self._evaluate(code, values, wants_truth, timed, notes)
        except (*self._errors, _GaveUp):
            # An engine that was stopped halfway is not trusted again.
            _local.engine = None
            raise CutOff(
                "The expression takes too much time or memory. If it has a regular expression, "
                "look for a repeat that can match the same text in many ways, such as `(a+)+`."
            ) from None

    def _evaluate(
        self, code: str, values: Sequence[Json], wants_truth: bool, timed: bool, notes: Notes
    ) -> Json:
        script, has_regex = self._scripts.get(code) or self._compile(code, timed)
        is_first_format = not notes.enabled
        if small := small_texts(values):
            steps, seconds = _allowance(small[1], 0, has_regex)
            arguments = script, steps, wants_truth, is_first_format, "", *small[0]
            return _read_result(self._attempt(arguments, seconds if timed else None, time.thread_time()))
        inputs = Inputs(self._store, notes, code, values)
        used = 0.0
        while True:
            slots = inputs.prepare()
            steps, seconds = _allowance(inputs.cost, 0 if is_first_format else inputs.rows, has_regex)
            arguments = script, steps, wants_truth, is_first_format, slots, *inputs.arguments
            started = time.thread_time()
            reply = self._attempt(arguments, seconds - used if timed else None, started)
            if reply[0] == "?":
                inputs.widen(*json.loads(reply[1:]))
            elif reply[0] != "&":
                return _read_result(reply)
            else:
                passed, end = _decode(reply, 1)
                if (found := inputs.passed_on(*passed)) is not None:
                    return _read_result(reply[end:], found)
            used += time.thread_time() - started

    def _attempt(self, arguments: tuple[Any, ...], seconds: float | None, started: float) -> str:
        if seconds is not None and seconds <= 0:
            raise _GaveUp
        limit = seconds or -1
        while True:
            self.context.set_time_limit(limit)
            try:
                reply: str | None = self._run(*arguments)
            except self._errors as error:
                # The engine's clock counts the work of every thread, which must not fail this one.
                used = time.thread_time() - started
                if seconds is None or "interrupted" not in str(error) or used > seconds * 0.75:
                    raise
                limit *= seconds / max(used, seconds / 16)
                self.context.eval("reset()")
                started = time.thread_time()
                continue
            if reply is None:
                raise _GaveUp
            if reply[0] == "!":
                raise EvaluationError(well_formed(json.loads(reply[1:])))
            return reply

    def _compile(self, code: str, timed: bool) -> tuple[Any, bool]:
        if len(self._scripts) >= _MAX_KEPT_SCRIPTS or self._code_size > _MAX_KEPT_CODE:
            self._scripts.clear()
            self._code_size = 0
        self.context.set_time_limit(_SECONDS if timed else -1)
        script = self.context.eval(f'"use strict";{code}')
        compiled = self._scripts[code] = script, any(mark in code for mark in _REGEX_MARKS)
        self._code_size += len(code)
        return compiled


def _allowance(cost: int, rows: int, has_regex: bool) -> tuple[int, float]:
    """The steps and the seconds that an expression has left once its inputs are paid for."""
    share = _LEAST_SHARE + (1 - _LEAST_SHARE) * cost / _LARGE_INPUT if cost < _LARGE_INPUT else 1
    for_rows = rows and _STEPS_PER_ROW * min(rows, _MAX_ROWS)
    more = for_rows / MAX_STEPS
    seconds = _REGEX_SECONDS * (share + more) if has_regex else _SECONDS * (1 + more)
    return int(MAX_STEPS * share) + for_rows - cost, seconds


def _load(context: Any, text: str, is_table: bool, notes: Notes) -> Any:
    context.set_time_limit(-1)
    return context.get("loadKept")(text, is_table, not notes.enabled)
