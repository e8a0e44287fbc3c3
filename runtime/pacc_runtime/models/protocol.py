"""What pacc asks of a model, and what it gets back."""

from typing import Protocol, Self, runtime_checkable

import attrs

from pacc_runtime.values import Json, Schema

_ALWAYS_STORED = ("text", "tool_calls", "cut_off", "tokens")


class TextStream(Protocol):
    """Takes a reply's text as it is written. Call it on the event loop, before `complete` returns."""

    def write(self, text: str) -> None: ...

    def restart(self) -> None:
        """What has been written is void, and the reply starts over."""


@attrs.frozen(kw_only=True)
class ModelRequest:
    # In the form of Chat Completions.
    messages: list[Json]
    # The name that the plan asked for; None for the run's default.
    model: str | None = None
    # The reply's text should be JSON that fits this. The caller validates it in any case.
    schema: Schema | None = None
    # Tools that the model may call: `name`, `description` and `parameters`.
    tools: list[Json] = attrs.Factory(list)
    temperature: float | None = None
    max_tokens: int | None = None

    @property
    def stream(self) -> TextStream | None:
        """Where to write the reply's text as it comes, if an observer has asked for it. A model need not."""
        return None


@attrs.frozen(kw_only=True)
class StreamedRequest(ModelRequest):
    """A class apart, since the fields of a ModelRequest are what is digested and stored."""

    _stream: TextStream

    @property
    def stream(self) -> TextStream:
        return self._stream


@attrs.frozen
class ModelReply:
    text: str = ""
    # Each has `id`, `name` and `arguments`, the last as the text that the model wrote.
    tool_calls: list[Json] = attrs.field(factory=list, kw_only=True)
    # The model ran out of room, or was interrupted, so the reply is incomplete.
    cut_off: bool = attrs.field(default=False, kw_only=True)
    # In all. Cached tokens are among the input tokens.
    tokens: int = attrs.field(default=0, kw_only=True)
    input_tokens: int = attrs.field(default=0, kw_only=True)
    cached_tokens: int = attrs.field(default=0, kw_only=True)
    output_tokens: int = attrs.field(default=0, kw_only=True)
    # What the server needs back on later turns, such as reasoning and signatures. pacc does not read it, and puts it
    # under `state` in the assistant's message of later requests.
    state: Json = attrs.field(default=None, kw_only=True)
    # Each has `code` and `message`, and becomes a warning of the run.
    warnings: list[Json] = attrs.field(factory=list, kw_only=True)
    # Who answered, for usage and telemetry. By default, the model's own `name` and `provider`, if it has them.
    model: str = attrs.field(default="", kw_only=True)
    provider: str = attrs.field(default="", kw_only=True)

    def to_dict(self) -> dict[str, Json]:
        fields = attrs.asdict(self, recurse=False)
        return {name: value for name, value in fields.items() if value or name in _ALWAYS_STORED}

    @classmethod
    def from_dict(cls, data: dict[str, Json]) -> Self:
        return cls(**data)


@runtime_checkable
class Model(Protocol):
    async def complete(self, request: ModelRequest) -> ModelReply:
        """Answer, or raise ModelError with a one-line message that names the cause."""
