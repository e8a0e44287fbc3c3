"""Models for tests: one that follows a script, and replies that fit whatever is asked."""

import re
import zlib
from collections.abc import Callable, Iterable, Mapping

from pacc_runtime.errors import ModelError, UsageError
from pacc_runtime.models.protocol import ModelReply, ModelRequest
from pacc_runtime.schemas.structure import as_schema, resolve
from pacc_runtime.values import Json, Schema, as_text, dump

_DEEPEST_SAMPLE = 8


class ScriptedModel:
    """A `pacc.Model` that gives prepared replies: a list in order, or a function of the request.

    A reply is text, any other JSON value (sent as its text), a `ModelReply`, or an exception to raise. Steps that
    run side by side ask in no fixed order, so give those a function. Text is streamed word by word.

    Attributes:
        requests: What it has been asked, in order.
    """

    def __init__(self, replies: Iterable[object] | Callable[[ModelRequest], object]) -> None:
        if isinstance(replies, str | Mapping | ModelReply):
            raise UsageError(
                "`ScriptedModel` takes a list of replies, or a function. Put one reply in a list."
            )
        self.requests: list[ModelRequest] = []
        self._script = replies if callable(replies) else iter(replies)

    async def complete(self, request: ModelRequest) -> ModelReply:
        self.requests.append(request)
        if callable(self._script):
            reply = self._script(request)
        else:
            reply = next(
                self._script, ModelError(f"The script has no reply for request {len(self.requests)}.")
            )
        if isinstance(reply, BaseException):
            raise reply
        whole = reply if isinstance(reply, ModelReply) else ModelReply(as_text(reply))
        if request.stream is not None:
            for word in re.findall(r"\S+\s*|\s+", whole.text):
                request.stream.write(word)
        return whole

    @staticmethod
    def calling(*calls: tuple[str, Json]) -> ModelReply:
        """A reply that calls tools, each given as (name, arguments)."""
        return ModelReply(
            tool_calls=[
                {"id": f"call_{index}", "name": name, "arguments": as_text(arguments)}
                for index, (name, arguments) in enumerate(calls)
            ]
        )


def sample_reply(request: ModelRequest) -> ModelReply:
    """A script for any plan, which depends on the request alone: `ScriptedModel(sample_reply)`.

    It writes a simple value of the type that is asked for, calls one tool in a task, and is cut off now and then.
    """
    seed = zlib.crc32(dump(request.messages).encode())
    if seed % 11 == 0:
        return ModelReply("It was a dark and", cut_off=True, tokens=5)
    if request.tools and request.messages[-1]["role"] != "tool":
        chosen = request.tools[seed % len(request.tools)]
        return ScriptedModel.calling(
            (chosen["name"], _sample(chosen["parameters"], chosen["parameters"], seed))
        )
    if request.schema is None:
        return ModelReply(f"reply {seed % 100}", tokens=2)
    return ModelReply(dump(_sample(request.schema, request.schema, seed)), tokens=3)


def _sample(schema: Schema, root: Schema, seed: int, depth: int = 0) -> Json:
    """It goes by types, choices and lower bounds. Other rules may refuse it, as they may a real model's reply."""

    def inner(part: Json) -> Json:
        return _sample(as_schema(part), root, seed // 3, depth + 1) if depth < _DEEPEST_SAMPLE else None

    if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
        return choices[seed % len(choices)]
    if "$ref" in schema:
        return inner(resolve(schema["$ref"], root))
    kind = schema.get("type")
    if kind is None and (branches := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")):
        return inner(branches[0])
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            fields = schema.get("properties", {})
            return {name: inner(fields.get(name)) for name in schema.get("required", ())}
        case "array" if "prefixItems" in schema:
            return list(map(inner, schema["prefixItems"]))
        case "array":
            return [inner(schema.get("items")) for _ in range(schema.get("minItems", 1))]
        case "string":
            return f"word {seed % 10}".ljust(schema.get("minLength", 0), ".")[: schema.get("maxLength")]
        case "boolean":
            return seed % 2 == 0
        case "null":
            return None
    return schema.get("minimum", schema.get("maximum", seed % 10))
