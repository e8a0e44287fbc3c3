"""Guardrails as users declare them, and the verdicts that the machine works on.

- A verdict is `{"ok": bool, "error": str}`, with `"replacement"` only when there is one.
- Whatever cannot be read as a pass is a failure.
- A regex sees strings as they are, never as escaped JSON. Its verdict never quotes a match, which is often a secret.
- An approval that depends on the arguments is a guardrail that hands the call to a person. Only a plain `False`
  lets a call through unseen.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, TypeAlias, get_args

import attrs

from pacc_runtime.errors import UsageError
from pacc_runtime.options import count
from pacc_runtime.suggest import listed, suggestion
from pacc_runtime.tools.converters import spell_path
from pacc_runtime.tools.results import ResultError, to_result
from pacc_runtime.tools.signatures import is_async
from pacc_runtime.tools.spec import GuardrailSpec, OnFail
from pacc_runtime.tools.user_functions import with_arguments
from pacc_runtime.values import Json, Schema, dump, well_formed

Check: TypeAlias = Callable[[Any], object]
Subject: TypeAlias = Literal["arguments", "result"]
Pattern: TypeAlias = str | re.Pattern[str]

_DEFAULT_RETRIES = 2
_INLINE_FLAGS = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
_APPROVAL_MESSAGE = "A call with these arguments needs approval."


@attrs.frozen
class GuardrailResult:
    """What a guardrail's function may return instead of a bool.

    Attributes:
        message: Why it failed, for the person or the model that must put it right.
        replacement: The whole arguments or result to use instead, under `on_fail="fix"`. It may be `None`.
    """

    passed: bool
    message: str = ""
    replacement: object = attrs.field(factory=lambda: attrs.NOTHING)


@attrs.frozen(kw_only=True)
class _Guardrail:
    on: Subject = "arguments"
    on_fail: OnFail = "raise"
    retries: int | None = None
    name: str | None = None
    message: str = ""

    def __attrs_post_init__(self) -> None:
        _check_choice("on", self.on, get_args(Subject))
        _check_choice("on_fail", self.on_fail, get_args(OnFail))
        if self.retries is not None:
            _require(count(0).holds(self.retries), f"`retries` must be {count(0).expected}")
            _require(self.on_fail == "retry" or not self.retries, '`retries` needs `on_fail="retry"`')
        _require(self.name is None or _is_text(self.name), "`name` must be text")
        _require(isinstance(self.message, str), "`message` must be text")
        self._validate()

    def _validate(self) -> None:
        raise NotImplementedError

    def _spec(self, kind: Literal["regex", "function", "model"], name: str, **options: Json) -> GuardrailSpec:
        default_retries = _DEFAULT_RETRIES if self.on_fail == "retry" else 0
        return GuardrailSpec(
            name=self.name or name,
            kind=kind,
            on=self.on,
            on_fail=self.on_fail,
            retries=default_retries if self.retries is None else self.retries,
            options=options | {"message": self.message},
        )


@attrs.frozen
class RegexGuardrail(_Guardrail):
    """Searches every string in the arguments or the result.

    Attributes:
        patterns: One pattern of Python's `re`, or several.
        mode: "block" fails if any string matches a pattern; "allow" fails if any string matches none.
        fields: Look only inside these arguments, or these fields of the result.
        replacement: The text that takes the place of each blocked match, under `on_fail="fix"`.
    """

    patterns: Pattern | list[str] | list[Pattern] | tuple[Pattern, ...]
    mode: Literal["block", "allow"] = "block"
    fields: str | list[str] | tuple[str, ...] = attrs.field(default=(), kw_only=True)
    replacement: str | None = attrs.field(default=None, kw_only=True)

    def _validate(self) -> None:
        _check_choice("mode", self.mode, ("block", "allow"))
        _require(bool(self.to_spec().options["patterns"]), "`patterns` must hold at least one pattern")
        _require(all(map(_is_text, _several(self.fields))), "`fields` must be a list of names")
        if self.on_fail == "fix":
            _require(self.mode == "block", '`on_fail="fix"` needs `mode="block"`, as it replaces the matches')
            _require(isinstance(self.replacement, str), '`on_fail="fix"` needs a `replacement` text')
        else:
            _require(self.replacement is None, '`replacement` needs `on_fail="fix"`')

    def to_spec(self) -> GuardrailSpec:
        return self._spec(
            "regex",
            "regex",
            patterns=[_pattern_text(pattern) for pattern in _several(self.patterns)],
            mode=self.mode,
            fields=_several(self.fields),
            replacement=self.replacement,
            on=self.on,
        )


@attrs.frozen
class Guardrail(_Guardrail):
    """Asks a function, sync or async, which gets a copy of the arguments (a dict) or of the result.

    It returns `True` to pass, `False`, or a `GuardrailResult`. Anything else, and any error, is a failure.
    """

    function: Check

    def _validate(self) -> None:
        _require(callable(self.function), "`function` must be a function")
        subject = "the arguments as a dict" if self.on == "arguments" else "the result"
        _require(_takes_one(self.function), f"function must take one parameter, {subject}")

    def to_spec(self) -> GuardrailSpec:
        name = getattr(self.function, "__name__", "")
        return self._spec("function", name if name.isidentifier() else "function")


@attrs.frozen
class ModelGuardrail(_Guardrail):
    """Asks a model whether the arguments or the result keep to a policy.

    Attributes:
        policy: The rule, in plain words.
        model: The judge. By default, the run's model.
    """

    policy: str
    model: str | None = None

    def _validate(self) -> None:
        _require(_is_text(self.policy), "`policy` must be text")
        _require(self.model is None or _is_text(self.model), "`model` must be a model's name")

    def to_spec(self) -> GuardrailSpec:
        return self._spec("model", "model", policy=self.policy, model=self.model)


_Declared: TypeAlias = RegexGuardrail | Guardrail | ModelGuardrail
GuardrailLike: TypeAlias = _Declared | Check | Mapping[str, Any]


def read_guardrails(given: Iterable[GuardrailLike]) -> tuple[tuple[GuardrailSpec, ...], dict[str, Check]]:
    """The guardrails' specs, each with a name of its own, and the functions among them by those names."""
    guardrails = [_declared(each) for each in given]
    chosen = [guardrail.name for guardrail in guardrails if guardrail.name]
    for name in chosen:
        if chosen.count(name) > 1:
            raise UsageError(f"Two guardrails are named `{name}`.")
    taken = set(chosen)
    specs, checks = [], {}
    for guardrail in guardrails:
        spec = guardrail.to_spec()
        name, number = spec.name, 1
        while not guardrail.name and name in taken:
            number += 1
            name = f"{spec.name}-{number}"
        taken.add(name)
        specs.append(attrs.evolve(spec, name=name))
        if isinstance(guardrail, Guardrail):
            checks[name] = guardrail.function
    return tuple(specs), checks


def function_verdict(returned: object, message: str = "") -> Json:
    """The verdict for what a function returned. `message` explains a failure that gives no reason."""
    result = GuardrailResult(returned) if type(returned) is bool else returned
    if not isinstance(result, GuardrailResult):
        got = "`None`" if returned is None else f"a value of the type `{type(returned).__name__}`"
        raise ResultError(
            f"A guardrail must return `True`, `False` or a `GuardrailResult`, and returned {got}."
        )
    if type(result.passed) is not bool or not isinstance(result.message, str):
        raise ResultError("A `GuardrailResult` needs a bool for `passed` and text for `message`.")
    if result.passed:
        return {"ok": True, "error": ""}
    verdict = {"ok": False, "error": well_formed(result.message or message or "The check did not pass.")}
    if result.replacement is not attrs.NOTHING:
        verdict["replacement"] = to_result(result.replacement)
    return verdict


def _declared(given: object) -> _Declared:
    if isinstance(given, RegexGuardrail | Guardrail | ModelGuardrail):
        return given
    if isinstance(given, Mapping):
        return _from_settings(dict(given))
    if callable(given) and not isinstance(given, type):
        return Guardrail(given)
    raise UsageError(
        "A guardrail is a `RegexGuardrail`, a `ModelGuardrail`, a `Guardrail` or a function, "
        f"and this one is of the type `{type(given).__name__}`."
    )


def _from_settings(settings: dict[str, Any]) -> _Declared:
    kind = settings.pop("kind", "model" if "policy" in settings else "regex")
    _check_choice("kind", kind, ("regex", "model"))
    cls, needed = (RegexGuardrail, "patterns") if kind == "regex" else (ModelGuardrail, "policy")
    known = attrs.fields_dict(cls)
    for key in settings:
        if key not in known:
            raise UsageError(f"A {kind} guardrail has no `{key}`.{suggestion(str(key), known, 'settings')}")
    _require(needed in settings, f"`{needed}` is missing")
    return cls(**settings)


def _pattern_text(pattern: object) -> str:
    """A stored pattern is text, so a compiled one's flags move into it."""
    if isinstance(pattern, re.Pattern) and isinstance(pattern.pattern, str):
        flags = "".join(letter for letter, flag in _INLINE_FLAGS.items() if pattern.flags & flag)
        return f"(?{flags}){pattern.pattern}" if flags else pattern.pattern
    if not isinstance(pattern, str):
        raise UsageError("A guardrail's `patterns` must be text.")
    try:
        re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise UsageError(f"A guardrail's pattern `{pattern}` is not valid: {error}.") from None
    return pattern


def _takes_one(function: Check) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    except ValueError:
        pass  # Some built-in functions have no signature.
    return True


def _several(given: object) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _check_choice(option: str, value: object, choices: tuple[str, ...]) -> None:
    _require(value in choices, f"`{option}` must be one of {listed(choices)}, and is `{value}`")


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise UsageError(f"A guardrail's {rule}.")


def regex_verdict(options: dict[str, Json], subject: Json) -> Json:
    """Judge the arguments or the result by a regex guardrail's `options`."""
    matcher = _Matcher(options)
    error = matcher.first_fault(subject)
    if error is None:
        return {"ok": True, "error": ""}
    verdict = {"ok": False, "error": options.get("message") or error}
    replacement = options.get("replacement")
    if replacement is not None and matcher.blocks:
        fixed = matcher.fix(subject, replacement)
        # Cutting a match out can join its neighbours into a new one. A stand-in may itself match.
        if not matcher.lost_a_key and (matcher.match(replacement) or matcher.first_fault(fixed) is None):
            verdict["replacement"] = fixed
    return verdict


class _Matcher:
    def __init__(self, options: dict[str, Json]) -> None:
        self.patterns = [re.compile(pattern) for pattern in options["patterns"]]
        self.blocks = options.get("mode", "block") == "block"
        self.fields = options.get("fields")
        # Outer keys are data in a result, but among arguments they are the tool's own parameter names.
        self.outer_keys_are_names = bool(self.fields) or options.get("on") == "arguments"
        self.lost_a_key = False

    def match(self, text: str) -> re.Pattern[str] | None:
        return next((pattern for pattern in self.patterns if pattern.search(text)), None)

    def first_fault(self, subject: Json) -> str | None:
        path: list[str | int] = []
        for text in self._outer_texts(subject, path):
            pattern = self.match(text)
            if (pattern is not None) == self.blocks:
                where = f"`{spell_path(path)}`" if path else "The value"
                if pattern:
                    return f"{where} holds text that matches the blocked pattern `{pattern.pattern}`."
                allowed = ", ".join(f"`{each.pattern}`" for each in self.patterns)
                return f"{where} matches none of the allowed patterns: {allowed}."
        return None

    def fix(self, subject: Json, replacement: str) -> Json:
        if type(subject) is dict and self.outer_keys_are_names:
            return subject | {name: self._fix(subject[name], replacement) for name in self._names(subject)}
        return self._fix(subject, replacement)

    def _names(self, subject: dict[str, Json]) -> list[str]:
        return [name for name in self.fields or subject if name in subject]

    def _text(self, value: Json) -> str | None:
        if type(value) is str:
            return value
        # Whoever names a field means all of it, so a card number cannot slip by as an integer.
        return dump(value) if self.fields and type(value) in (int, float) else None

    def _outer_texts(self, subject: Json, path: list[str | int]) -> Iterator[str]:
        if type(subject) is dict and self.outer_keys_are_names:
            for name in self._names(subject):
                path[:] = [name]
                yield from self._texts(subject[name], path)
        else:
            yield from self._texts(subject, path)

    def _texts(self, value: Json, path: list[str | int]) -> Iterator[str]:
        """Each text in the value. While one is out, `path` leads to it."""
        if type(value) is dict or type(value) is list:
            if type(value) is dict and self.blocks:
                yield from value
            for key, item in value.items() if type(value) is dict else enumerate(value):
                path.append(key)
                yield from self._texts(item, path)
                path.pop()
        elif (text := self._text(value)) is not None:
            yield text

    def _fix(self, value: Json, replacement: str) -> Json:
        if type(value) is list:
            return [self._fix(item, replacement) for item in value]
        if type(value) is dict:
            fixed = {self._fix(key, replacement): self._fix(item, replacement) for key, item in value.items()}
            self.lost_a_key |= len(fixed) < len(value)
            return fixed
        text = self._text(value)
        if text is None or not self.match(text):
            return value
        for pattern in self.patterns:
            text = pattern.sub(lambda _: replacement, text)
        return text


def approval_guardrail(needs_approval: Callable[..., Any], input_schema: Schema) -> Guardrail:
    ask = with_arguments("approval", needs_approval, input_schema)

    def check(arguments: dict[str, Json]) -> GuardrailResult:
        return GuardrailResult(ask(arguments, None) is False, _APPROVAL_MESSAGE)

    async def check_async(arguments: dict[str, Json]) -> GuardrailResult:
        return GuardrailResult(await ask(arguments, None) is False, _APPROVAL_MESSAGE)

    return Guardrail(check_async if is_async(needs_approval) else check, name="approval", on_fail="human")
