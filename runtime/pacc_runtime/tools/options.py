"""The options of `@tool`: each is checked, then overrides what was read from the function."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

import attrs

from pacc_runtime.durations import parse_duration, parse_rate
from pacc_runtime.errors import UsageError
from pacc_runtime.options import FLAG, LINE, SECONDS, TEXT, Kind, count, one_of
from pacc_runtime.suggest import suggestion
from pacc_runtime.tools.guardrails import Check, GuardrailLike, approval_guardrail, read_guardrails
from pacc_runtime.tools.results import ResultError, to_result
from pacc_runtime.tools.spec import EFFECTS, Effect, ToolSpec
from pacc_runtime.values import Schema, shorten


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    input_schema: Schema
    output_schema: Schema
    effect: Effect | None
    idempotent: bool
    key: Sequence[str]
    approval: bool | Callable[..., object]
    reconcile: Callable[..., object] | None
    retries: int
    timeout: float | None
    concurrency: int | None
    guardrails: Sequence[GuardrailLike]
    untrusted: bool | Sequence[str]
    guarded: Sequence[str]
    editable: Sequence[str]
    once: bool | str
    rate: str | None


_NAMES = Kind(
    "a list of parameter names",
    lambda value: isinstance(value, str) or (isinstance(value, list | tuple) and all(map(TEXT.holds, value))),
)
_SCHEMA = Kind("a JSON Schema, as a dict", lambda value: isinstance(value, Mapping))
_KINDS = {
    "name": LINE,
    "description": TEXT,
    "input_schema": _SCHEMA,
    "output_schema": _SCHEMA,
    "effect": one_of(*EFFECTS).or_none(),
    "idempotent": FLAG,
    "key": _NAMES,
    "approval": Kind("`True`, `False` or a function", lambda value: FLAG.holds(value) or callable(value)),
    "reconcile": Kind("a function", callable).or_none(),
    "retries": count(0),
    "timeout": SECONDS.or_none(),
    "concurrency": count(1).or_none(),
    "guardrails": Kind("a list", lambda value: isinstance(value, list | tuple)),
    "untrusted": Kind(
        "`True`, `False` or a list of field names",
        # Not a lone name, since "false" would then leave the result trusted.
        lambda value: FLAG.holds(value) or (not isinstance(value, str) and _NAMES.holds(value)),
    ),
    "guarded": _NAMES,
    "editable": _NAMES,
    # Not a number, since a 1 that means `True` would hold for one second.
    "once": Kind('`True`, `False` or a duration, such as "24h"', lambda v: FLAG.holds(v) or TEXT.holds(v)),
    "rate": TEXT.worded('text, such as "5/s"').or_none(),
}


def check_options(name: str, options: Mapping[str, Any]) -> None:
    """Check what can be checked without the function's hints."""
    for option, value in options.items():
        if option not in _KINDS:
            hint = suggestion(option, _KINDS, "options")
            raise UsageError(f"The tool `{name}` is given `{option}`, which is not an option.{hint}")
        expected, holds = _KINDS[option]
        if not holds(value):
            raise UsageError(
                f"The `{option}` of the tool `{name}` must be {expected}, and is {shorten(repr(value))}."
            )


def apply_options(base: ToolSpec, options: Mapping[str, Any]) -> tuple[ToolSpec, dict[str, Check]]:
    """The tool's spec, and its function guardrails by name."""
    try:
        return _apply(base, dict(options))
    except UsageError as error:
        raise UsageError(f"In the tool `{options.get('name', base.name)}`: {error}") from None


def _apply(base: ToolSpec, changes: dict[str, Any]) -> tuple[ToolSpec, dict[str, Check]]:
    # No part of the spec, so that a tool may gain one while its runs wait.
    changes.pop("reconcile", None)
    if "effect" in changes:
        changes["declared_effect"] = changes.pop("effect")
    for option in ("input_schema", "output_schema"):
        if option in changes:
            changes[option] = _schema(option, changes[option])
    if "input_schema" in changes:
        _check_fit(changes["input_schema"], base.input_schema)
    for option in ("key", "guarded", "editable"):
        if option in changes:
            names = changes[option]
            changes[option] = (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))
    if isinstance(changes.get("untrusted"), list | tuple):
        changes["untrusted"] = tuple(dict.fromkeys(changes["untrusted"])) or False
    for option, parse in (("once", _parse_once), ("rate", parse_rate)):
        if isinstance(changes.get(option), str):
            try:
                changes[option] = parse(changes[option])
            except ValueError as error:
                raise UsageError(f"`{option}` cannot be used. {error}") from None
    guardrails = list(changes.get("guardrails", ()))
    if callable(changes.get("approval")):
        input_schema = changes.get("input_schema", base.input_schema)
        guardrails.append(approval_guardrail(changes["approval"], input_schema))
        changes["approval"] = False
    specs, checks = read_guardrails(guardrails)
    changes["guardrails"] = specs if "guardrails" in changes else base.guardrails + specs
    spec = attrs.evolve(base, **changes)
    _check_references(spec)
    if spec.once and spec.effect != "write":
        raise UsageError(f"`once` keeps a write from being repeated, and its `effect` is `{spec.effect}`.")
    if spec.once and not spec.key:
        raise UsageError(
            '`once` needs a `key`: the arguments that tell two writes apart, as in `key=["order"]`.'
        )
    return spec, checks


def _parse_once(text: str) -> float:
    if not (seconds := parse_duration(text)):
        raise ValueError("Its duration must be longer than zero.")
    return seconds


def _schema(option: str, given: Mapping[str, Any]) -> Schema:
    from pacc_runtime.schemas import normalise_schema, schema_problem

    try:
        schema: Schema = normalise_schema(to_result(given))
    except ResultError:
        raise UsageError(f"`{option}` must be made of JSON values.") from None
    if problem := schema_problem(schema):
        raise UsageError(f"`{option}` cannot be used. {problem}")
    if option == "output_schema":
        return schema
    if schema.get("type", "object") != "object":
        raise UsageError("`input_schema` must describe an object, whose properties are the arguments.")
    return {"type": "object"} | schema


def _check_fit(given: Schema, own: Schema) -> None:
    """A schema that the function cannot serve would fail only when a plan calls it."""
    if own.get("additionalProperties") is False:
        _check_names("`input_schema`", list(given.get("properties", ())), own)
    if "properties" in given:
        for name in own.get("required", ()):
            if name not in given["properties"]:
                raise UsageError(f"`input_schema` leaves out the parameter `{name}`, which has no default.")


def _check_references(spec: ToolSpec) -> None:
    _check_names("`key`", spec.key, spec.input_schema)
    _check_names("`guarded`", spec.guarded, spec.input_schema)
    _check_names("`editable`", spec.editable, spec.input_schema)
    if isinstance(spec.untrusted, tuple):
        _check_marks(spec.untrusted, spec.output_schema)
    for guardrail in spec.guardrails:
        owner, fields = f"The guardrail `{guardrail.name}`", guardrail.options.get("fields", ())
        if guardrail.on == "arguments":
            _check_names(owner, fields, spec.input_schema)
        else:
            _check_names(owner, fields, spec.output_schema, "field")


def _check_marks(names: Sequence[str], schema: Schema) -> None:
    """A misspelt mark would leave its field trusted. Only a schema that leaves all field names open is not asked."""
    from pacc_runtime.schemas.structure import field_names

    fields = field_names(schema)
    for name in names:
        if fields is not None and name not in fields:
            hint = suggestion(name, fields, "fields") if fields else " It has none: write `untrusted=True`."
            raise UsageError(f"`untrusted` names `{name}`, which is not a field of the result.{hint}")


def _check_names(owner: str, names: Sequence[str], schema: Schema, noun: str = "parameter") -> None:
    if "properties" not in schema or schema.get("additionalProperties", False) is not False:
        return
    for name in names:
        if name not in schema["properties"]:
            hint = suggestion(name, schema["properties"], f"{noun}s")
            raise UsageError(f"{owner} names `{name}`, which is not a {noun}.{hint}")
