"""A tool's spec, which is all that is known of it without its code, and the context that each call is given.

A program stores the spec of each tool that it can call.
"""

import json
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Literal, Self, TypeAlias

import attrs

from pacc_runtime.schemas import describe_type, parameters
from pacc_runtime.values import Json, Schema

Effect: TypeAlias = Literal["pure", "read", "write"]
EFFECTS: tuple[Effect, ...] = ("pure", "read", "write")

OnFail: TypeAlias = Literal["raise", "retry", "fix", "human"]

# In the place of a guardrail's name: the check that the parameters' own types make.
VALIDATORS = ":validators"

# The first release refuses a spec with a field that it does not know.
_STORED_IF_SET = ("validates", "joins_guarded", "editable", "once", "rate")


@attrs.frozen(kw_only=True)
class GuardrailSpec:
    name: str
    kind: Literal["regex", "function", "model"]
    on: Literal["arguments", "result"]
    on_fail: OnFail
    # Extra attempts under `retry`.
    retries: int = 0
    # For a regex: `patterns`, `mode`, `message` and `replacement`. For a model: `policy` and `model`.
    options: dict[str, Json] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class ToolSpec:
    name: str
    description: str = ""
    input_schema: Schema = attrs.Factory(lambda: {"type": "object"})
    # Empty when the result is untyped.
    output_schema: Schema = attrs.Factory(dict)
    declared_effect: Effect | None = None
    idempotent: bool = False
    key: tuple[str, ...] = ()
    # Every call waits for a person. An approval that depends on the arguments is a `human` guardrail.
    approval: bool = False
    retries: int = 0
    timeout: float | None = None
    concurrency: int | None = None
    guardrails: tuple[GuardrailSpec, ...] = ()
    # Strangers can write the whole result, or the fields of these names, at any depth.
    untrusted: bool | tuple[str, ...] = False
    guarded: tuple[str, ...] = ()
    # A saved plan that builds a guarded argument from its own: strangers may not even choose these.
    joins_guarded: bool = False
    # A parameter's type has code of its own, which may refuse a value that fits the schema.
    validates: bool = False
    # The arguments that a person may change as they approve a call.
    editable: tuple[str, ...] = ()
    # Across the runs of a scope, one write for a `key`: for good, or for so many seconds.
    once: bool | float = False
    # At most so many calls in so many seconds, across the runs of a process.
    rate: tuple[int, float] | None = None

    @property
    def effect(self) -> Effect:
        return self.declared_effect or "write"

    @property
    def repeatable(self) -> bool:
        """Whether a call may run again when it may already have run."""
        return self.idempotent or self.effect != "write"

    def to_dict(self) -> dict[str, Json]:
        guardrails = [attrs.asdict(guardrail, recurse=False) for guardrail in self.guardrails]
        lists = {"key": list(self.key), "guarded": list(self.guarded), "guardrails": guardrails}
        fields = attrs.asdict(self, recurse=False) | lists
        if isinstance(self.untrusted, tuple):
            fields["untrusted"] = list(self.untrusted)
        fields |= {"editable": list(self.editable), "rate": list(self.rate or ())}
        return {name: value for name, value in fields.items() if value or name not in _STORED_IF_SET}

    @classmethod
    def from_dict(cls, data: dict[str, Json]) -> Self:
        guardrails = tuple(GuardrailSpec(**guardrail) for guardrail in data["guardrails"])
        tuples = {"key": tuple(data["key"]), "guarded": tuple(data["guarded"]), "guardrails": guardrails}
        fields: dict[str, Json] = {**data, **tuples}
        for name in ("untrusted", "editable", "rate"):
            if isinstance(data.get(name), list):
                fields[name] = tuple(data[name])
        return cls(**fields)


def call_signature(
    tool: ToolSpec, arguments: Json, *, only: Collection[str] | None = None, without: Collection[str] = ()
) -> str:
    """Equal for calls that mean the same to their tool."""
    properties = tool.input_schema.get("properties", {}).items()
    defaults = {name: of["default"] for name, of in properties if isinstance(of, dict) and "default" in of}
    given = defaults | arguments
    names = (name for name in (given if only is None else only) if name not in without)
    chosen = {name: _plain(given[name]) for name in names if given.get(name) is not None}
    return json.dumps([tool.name, chosen], sort_keys=True)


def _plain(value: Json) -> Json:
    """Whole floats as integers, since 20.0 and 20 are the same JSON number."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def signature_text(spec: ToolSpec, describe: Callable[[Schema], str] = describe_type) -> str:
    """In the `.plan` spelling, for people and for prompts."""
    accepted = parameters(spec.input_schema)
    arguments = [
        f"{name}{'' if name in accepted.required else '?'}: {describe(schema)}"
        for name, schema in accepted.types.items()
    ]
    if accepted.extra is not None:
        arguments.append("...")
    return f"{spelled_name(spec)}({', '.join(arguments)}) -> {describe(spec.output_schema)}"


def spelled_name(spec: ToolSpec) -> str:
    return spec.name if spec.name.isidentifier() else f"`{spec.name}`"


@attrs.frozen(kw_only=True)
class ToolContext:
    """Passed to a tool's parameter of this type, which plans neither see nor set.

    Attributes:
        workdir: The run's working folder.
        idempotency_key: The same on every attempt at this call, and after a resume.
        run_id: The run that makes the call.
        attempt: Counts from 1.
        protected: Files and folders that a tool must neither read nor change: the journal and its sidecar
            files, the configuration and the loaded tool files.
        values: What the run was started with as `values`, such as who asked. No model is shown them.
    """

    workdir: Path
    idempotency_key: str = ""
    run_id: str = ""
    attempt: int = 1
    protected: tuple[Path, ...] = ()
    values: Mapping[str, Json] = attrs.field(factory=dict, hash=False)
