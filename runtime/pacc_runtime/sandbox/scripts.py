"""Runs compiled expressions in QuickJS.

The prelude meters all work in steps, and inputs are paid for from the same budget, so an outcome depends on
the code and the values alone. The engine's time and memory limits are a backstop, for a regular expression
that backtracks above all; `machine/notes.py` makes what they decide repeatable.
Each thread has its own engine, in which no expression can change what another sees.
"""

import json
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pacc_runtime.errors import EvaluationError
from pacc_runtime.limits import MAX_INTEGER_DIGITS, MAX_VALUE_DEPTH
from pacc_runtime.machine.notes import CutOff
from pacc_runtime.values import Json, well_formed

MAX_STEPS = 15_000_000
MAX_SAFE_INTEGER = 2**53 - 1

_MEMORY = 512 << 20
# Well above what the steps take, so that a slow machine gives the same outcome.
_SECONDS = 5.0
# Only time stops a regular expression that backtracks.
_REGEX_SECONDS = 1.7
# Small inputs get this share of the steps and the time. Inputs that cost `_LARGE_INPUT` steps get all of it.
_LEAST_SHARE = 1 / 3
_LARGE_INPUT = 300_000
_REGEX_MARKS = ("$regex(", "$newRegExp(", ".$match", ".$search(")

# An input that costs this many steps stays in the engine for the next expression.
_KEPT_INPUT = 500
_MAX_KEPT_INPUTS = 16
_MAX_KEPT_SCRIPTS = 2_000
_MAX_KEPT_CODE = 4 << 20

_PRELUDE = (
    "core",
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
# ASCII, since the binding cuts a text at NUL and is slower on wide ones.
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_decode = json.JSONDecoder().raw_decode
_local = threading.local()


def evaluate_script(code: str, values: Sequence[Json], timed: bool = True) -> Json:
    """The value of compiled code, given the values of its variables in order."""
    reply = _run(code, values, wants_truth=False, timed=timed)
    # The engine escapes a surrogate only if it stands alone.
    if "\\ud" in reply and "\\ud" in reply.replace("\\\\", "  "):
        raise EvaluationError(
            "The expression's result holds half of a character (a lone surrogate), which is not JSON. "
            "To cut a text between whole characters, write `[...text].slice(0, n).join('')`."
        )
    return _decode(reply)[0]


def script_is_truthy(code: str, values: Sequence[Json], timed: bool = True) -> bool:
    """Whether JavaScript counts the code's value as true. The value need not be JSON."""
    return _run(code, values, wants_truth=True, timed=timed) == "true"


def regex_fault(pattern: str, flags: str) -> str | None:
    """Why the engine refuses a regular expression, if it does."""
    engine = _engine()
    engine.context.set_time_limit(-1)
    return str(engine.check_regex(_encode([pattern, flags]))) or None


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


def _run(code: str, values: Sequence[Json], wants_truth: bool, timed: bool) -> str:
    reply = _engine().run(code, values, wants_truth, timed)
    if reply[0] == "!":
        raise EvaluationError(well_formed(json.loads(reply[1:])))
    return reply


def _engine() -> "_Engine":
    engine: _Engine | None = getattr(_local, "engine", None)
    if engine is None:
        engine = _local.engine = _Engine()
    return engine


class _Input(NamedTuple):
    # Held so that its id stays its own.
    value: Json
    cost: int
    # JSON text, or the engine's copy of it.
    argument: Any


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
        self._run, self._load, self.check_regex = map(self.context.get, ("run", "load", "checkRegex"))
        self._scripts: dict[str, tuple[Any, bool]] = {}
        self._code_size = 0
        self._inputs: dict[tuple[int, int], _Input] = {}

    def run(self, code: str, values: Sequence[Json], wants_truth: bool, timed: bool) -> str:
        try:
            reply = self._attempt(code, values, wants_truth, timed)
        except self._errors:
            reply = None
        if reply is None:
            # An engine that was stopped halfway is not trusted again.
            _local.engine = None
            raise CutOff(
                "The expression takes too much time or memory. If it has a regular expression, "
                "look for a repeat that can match the same text in many ways, such as `(a+)+`."
            )
        return reply

    def _attempt(self, code: str, values: Sequence[Json], wants_truth: bool, timed: bool) -> str | None:
        script, has_regex = self._scripts.get(code) or self._compile(code, timed)
        started = time.thread_time()
        arguments, cost = self._arguments(values)
        share = min(_LEAST_SHARE + (1 - _LEAST_SHARE) * cost / _LARGE_INPUT, 1)
        steps = int(MAX_STEPS * share) - cost
        allowed = _REGEX_SECONDS * share if has_regex else _SECONDS
        seconds = max(allowed - (time.thread_time() - started), allowed / 3)
        limit = seconds
        while True:
            self.context.set_time_limit(limit if timed else -1)
            started = time.thread_time()
            try:
                reply: str | None = self._run(script, steps, wants_truth, *arguments)
                return reply
            except self._errors as error:
                # The engine's clock counts the work of every thread, which must not fail this one.
                used = time.thread_time() - started
                if "interrupted" not in str(error) or used > seconds * 0.75:
                    raise
                limit *= seconds / max(used, seconds / 16)
                self.context.eval("reset()")

    def _compile(self, code: str, timed: bool) -> tuple[Any, bool]:
        if len(self._scripts) >= _MAX_KEPT_SCRIPTS or self._code_size > _MAX_KEPT_CODE:
            self._scripts.clear()
            self._code_size = 0
        self.context.set_time_limit(_SECONDS if timed else -1)
        script = self.context.eval(f'"use strict";{code}')
        compiled = self._scripts[code] = script, any(mark in code for mark in _REGEX_MARKS)
        self._code_size += len(code)
        return compiled

    def _arguments(self, values: Sequence[Json]) -> tuple[list[Any], int]:
        arguments = []
        spent = 0
        # Two variables with one value get a copy each, so that `===` cannot tell what was kept.
        seen: dict[int, int] = {}
        for value in values:
            occurrence = seen[id(value)] = seen.get(id(value), 0) + 1
            key = id(value), occurrence
            given = self._inputs.pop(key, None) or self._marshal(value, MAX_STEPS - spent)
            if given.cost >= _KEPT_INPUT:
                self._inputs[key] = given
            spent += given.cost
            if spent > MAX_STEPS:
                raise _too_much_data()
            arguments.append(given.argument)
        return arguments, spent

    def _marshal(self, value: Json, budget: int) -> _Input:
        cost, has_big_integer = _weigh(value, budget)
        text = "!" + _encode(value) if has_big_integer else _encode(value)
        # Escapes can make the text six times as long as the characters that were counted.
        cost = max(cost, len(text) // 6)
        if cost < _KEPT_INPUT:
            return _Input(value, cost, text)
        if cost > budget:
            raise _too_much_data()
        inputs = self._inputs
        while (
            len(inputs) >= _MAX_KEPT_INPUTS or cost + sum(kept.cost for kept in inputs.values()) > MAX_STEPS
        ):
            del inputs[next(iter(inputs))]
        self.context.set_time_limit(-1)
        return _Input(value, cost, self._load(text))


def _weigh(value: Json, budget: int) -> tuple[int, bool]:
    """The steps that handing a value to the engine takes, and whether it holds an integer beyond 2^53."""
    steps = characters = big_steps = 0
    pending: list[Any] = [(value,)]
    while pending:
        items = pending.pop()
        steps += 4 + 3 * len(items)
        if steps > budget:
            raise _too_much_data()
        if type(items) is dict:
            characters += sum(map(len, items)) + 4 * len(items)
            items = items.values()
        for item in items:
            kind = type(item)
            if kind is str:
                characters += len(item) if item.isascii() else 3 * len(item)
            elif kind is int:
                if not -MAX_SAFE_INTEGER <= item <= MAX_SAFE_INTEGER:
                    big_steps += item.bit_length() // 2
            elif kind is float:
                steps += 6 if 1e-20 < abs(item) < 1e20 else 30
            elif kind is dict or kind is list:
                pending.append(item)
    cost = (steps * 2 if big_steps else steps) + big_steps + characters // 6
    if cost > budget:
        raise _too_much_data()
    return cost, big_steps > 0


def _too_much_data() -> EvaluationError:
    return EvaluationError(
        "The expression is given too much data. Give it less, or move the work into a tool."
    )
