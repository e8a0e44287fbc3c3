"""What is known of a tool without its code. A program stores this for each tool that it can call."""

from typing import Literal, Self, TypeAlias

import attrs

from pacc_runtime.values import Json, Schema

Effect: TypeAlias = Literal["pure", "read", "write"]
EFFECTS: tuple[Effect, ...] = ("pure", "read", "write")

OnFail: TypeAlias = Literal["raise", "retry", "fix", "human"]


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
    untrusted: bool = False
    guarded: tuple[str, ...] = ()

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
        return attrs.asdict(self, recurse=False) | lists

    @classmethod
    def from_dict(cls, data: dict[str, Json]) -> Self:
        guardrails = tuple(GuardrailSpec(**guardrail) for guardrail in data["guardrails"])
        tuples = {"key": tuple(data["key"]), "guarded": tuple(data["guarded"]), "guardrails": guardrails}
        fields: dict[str, Json] = {**data, **tuples}
        return cls(**fields)
