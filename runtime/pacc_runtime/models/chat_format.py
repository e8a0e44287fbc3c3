"""Messages, tools and replies as Chat Completions spells them. No part of a reply is taken on trust."""

import json
import re
import zlib

from pacc_runtime.errors import ModelError
from pacc_runtime.models.endpoint import Endpoint
from pacc_runtime.models.protocol import ModelReply, ModelRequest
from pacc_runtime.values import Json, as_text, well_formed

_NAME_LENGTH = 64
_ALLOWED_NAME = re.compile(rf"[a-zA-Z0-9_-]{{1,{_NAME_LENGTH}}}")
_OUT_OF_ROOM = ("length", "max_tokens", "model_length")


class Conversation:
    """A request's messages and tools under names that the protocol allows. A reply gets the real names back."""

    def __init__(self, request: ModelRequest) -> None:
        earlier = [call for message in request.messages for call in message.get("tool_calls") or ()]
        names = [tool["name"] for tool in request.tools] + [call["function"]["name"] for call in earlier]
        self._aliases = _aliases(names)
        self._earlier_calls = len(earlier)
        self.messages = [self._message(message) for message in request.messages]
        self.tools = [{**tool, "name": self._aliases[tool["name"]]} for tool in request.tools]

    def _message(self, message: Json) -> Json:
        message = dict(message)
        # Some servers refuse an empty list of calls.
        if calls := message.pop("tool_calls", None):
            message["tool_calls"] = [self._earlier_call(call) for call in calls]
        if message.get("role") == "tool" and message.get("name") in self._aliases:
            message["name"] = self._aliases[message["name"]]
        return message

    def _earlier_call(self, call: Json) -> Json:
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        # Servers parse earlier calls, so one that a model garbled would fail every later turn.
        function = {"name": self._aliases[name], "arguments": arguments if _is_object(arguments) else "{}"}
        return {"type": "function", **call, "function": function}

    def read_reply(self, completion: dict[str, Json], model: str, endpoint: Endpoint) -> ModelReply:
        match completion:
            case {"choices": [{"finish_reason": "content_filter"}, *_]}:
                raise ModelError(f"A content filter blocked the reply of `{model}`.")
            case {"choices": [{"finish_reason": "error"}, *_]}:
                raise ModelError(f"The model server at {endpoint.public_url} failed partway through a reply.")
            case {"choices": [{"message": dict() as message} as choice, *_]}:
                finish = choice.get("finish_reason")
            case _:
                raise ModelError(
                    f"The model server at {endpoint.public_url} sent no message in `choices` for `{model}`."
                )
        refusal = _text(message.get("refusal")) or _parts(message.get("content"), "refusal")
        if refusal or finish == "refusal":
            raise ModelError(
                f"The model `{model}` refused: {endpoint.quote(refusal) or 'it gave no reason.'}"
            )
        return ModelReply(
            _text(message.get("content")),
            tool_calls=self._calls(message.get("tool_calls")),
            cut_off=finish in _OUT_OF_ROOM,
            tokens=_tokens(completion.get("usage")),
        )

    def _calls(self, written: Json) -> list[Json]:
        names = {alias: name for name, alias in self._aliases.items()}
        calls: dict[str, Json] = {}
        for number, call in enumerate(written if isinstance(written, list) else (), self._earlier_calls + 1):
            match call:
                case {"function": {"name": str() as name} as function}:
                    arguments = function.get("arguments")
                case _:
                    raise ModelError("The model server sent a tool call that names no tool.")
            call_id = _text(call.get("id"))
            if not call_id or call_id in calls:
                call_id = f"call{number:05}"
            while call_id in calls:
                call_id += "x"
            calls[call_id] = {
                "id": call_id,
                "name": names.get(name, well_formed(name)),
                "arguments": "{}" if arguments in (None, "") else well_formed(as_text(arguments)),
            }
        return list(calls.values())


def _aliases(names: list[str]) -> dict[str, str]:
    """A distinct allowed name for each. A name that is allowed already stays as it is."""
    aliases = {name: name for name in names if _ALLOWED_NAME.fullmatch(name)}
    taken = set(aliases)
    for name in names:
        if name in aliases:
            continue
        alias = plain = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
        checksum = 0
        while alias in taken or not _ALLOWED_NAME.fullmatch(alias):
            checksum = zlib.crc32(ascii(name).encode(), checksum)
            alias = f"{plain[: _NAME_LENGTH - 9]}_{checksum:08x}"
        aliases[name] = alias
        taken.add(alias)
    return aliases


def _is_object(text: Json) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (TypeError, ValueError, RecursionError):
        return False


def _text(content: Json) -> str:
    if isinstance(content, list):
        return _parts(content, "text")
    return "" if content is None or content is False else well_formed(as_text(content))


def _parts(content: Json, kind: str) -> str:
    """The joined parts of one kind. Others, such as a model's thinking, are left out."""
    pieces = []
    for part in content if isinstance(content, list) else ():
        if isinstance(part, str):
            part = {"type": "text", "text": part}
        if isinstance(part, dict) and part.get("type", "text") == kind and isinstance(part.get(kind), str):
            pieces.append(part[kind])
    return well_formed("".join(pieces))


def _tokens(usage: Json) -> int:
    def count(name: str) -> int:
        value = usage.get(name) if isinstance(usage, dict) else None
        return int(value) if isinstance(value, int | float) and 0 < value < 2**53 else 0

    return count("total_tokens") or count("prompt_tokens") + count("completion_tokens")
