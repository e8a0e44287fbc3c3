"""Guardrails that read text. They have the attributes of the SDK's, so that one translation serves both."""

import re
from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Any

import attrs

from pacc.conductor._errors import ConfigurationError


class OnFail(StrEnum):
    RETRY = "retry"
    RAISE = "raise"
    FIX = "fix"
    HUMAN = "human"


class Position(StrEnum):
    INPUT = "input"
    OUTPUT = "output"


@attrs.define
class GuardrailResult:
    """`fixed_output` takes the place of the text, under `OnFail.FIX`."""

    passed: bool
    message: str = ""
    fixed_output: str | None = None


class Guardrail:
    """Asks a function of the text: a prompt, an answer, a tool's result, or the JSON of its arguments."""

    def __init__(
        self,
        func: Callable[[str], Any] | None = None,
        position: Position | str = Position.OUTPUT,
        on_fail: OnFail | str = OnFail.RAISE,
        name: str | None = None,
        max_retries: int = 3,
    ) -> None:
        if func is None:
            raise ConfigurationError(
                f"The guardrail `{name}` has no `func`, so it is external, and only Conductor's server can run it."
            )
        _check_choice("position", position, Position)
        _check_choice("on_fail", on_fail, OnFail)
        self.func = func
        self.position = Position(position)
        self.on_fail = OnFail(on_fail)
        declared = getattr(func, "_guardrail_def", None)
        self.name: str = name or (declared.name if declared else getattr(func, "__name__", "guardrail"))
        self.max_retries = max_retries

    def check(self, content: str) -> Any:
        return self.func(content)


class RegexGuardrail(Guardrail):
    """In the mode "block" it fails if any pattern is found, and in the mode "allow" if none is."""

    def __init__(
        self,
        patterns: str | Iterable[str],
        *,
        mode: str = "block",
        position: Position | str = Position.OUTPUT,
        on_fail: OnFail | str = OnFail.RAISE,
        name: str | None = None,
        message: str | None = None,
        max_retries: int = 3,
    ) -> None:
        _check_choice("mode", mode, ("block", "allow"))
        try:
            compiled = [re.compile(each) for each in ([patterns] if isinstance(patterns, str) else patterns)]
        except re.error as error:
            raise ConfigurationError(
                f"A guardrail's pattern {error.pattern!r} is not valid: {error}."
            ) from None
        fault = "The text has a blocked pattern." if mode == "block" else "The text has no allowed pattern."

        def search(text: str) -> GuardrailResult:
            passed = any(pattern.search(text) for pattern in compiled) == (mode == "allow")
            return GuardrailResult(passed, "" if passed else message or fault)

        super().__init__(search, position, on_fail, name or "regex_guardrail", max_retries)


class LLMGuardrail(Guardrail):
    """Has a model judge the text by a policy, as a `pacc.ModelGuardrail`. That sets the verdict's length itself."""

    def __init__(
        self,
        model: str,
        policy: str,
        *,
        position: Position | str = Position.OUTPUT,
        on_fail: OnFail | str = OnFail.RAISE,
        name: str | None = None,
        max_retries: int = 3,
        max_tokens: int | None = None,
    ) -> None:
        self._model = model
        self._policy = policy
        super().__init__(self._outside_a_run, position, on_fail, name or "llm_guardrail", max_retries)

    def _outside_a_run(self, content: str) -> Any:
        raise ConfigurationError("An `LLMGuardrail` judges only within a run, which supplies its model.")


def guardrail(func: Any = None, *, name: str | None = None) -> Any:
    """Mark a function from text to a `GuardrailResult` as a guardrail, and optionally name it."""

    def mark(function: Any) -> Any:
        function._guardrail_def = Guardrail(function, name=name)
        return function

    return mark if func is None else mark(func)


def _check_choice(option: str, value: str, choices: Iterable[str]) -> None:
    if value not in list(choices):
        raise ConfigurationError(f"A guardrail's `{option}` is one of {', '.join(choices)}: not `{value}`.")
