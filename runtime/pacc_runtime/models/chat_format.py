"""Messages, tools and replies as Chat Completions spells them. No part of a reply is taken on trust.

Whatever else a server attaches to a reply and its calls, such as reasoning and signatures, becomes the reply's
`state`. A later request hands it back in the same places, but only to the server and model that wrote it.
"""

import json
import re
import zlib
from collections.abc import Collection

from pacc_runtime.errors import ModelError
from pacc_runtime.models.endpoint import Endpoint
from pacc_runtime.models.failures import Ending, ending
from pacc_runtime.models.protocol import ModelReply, ModelRequest
from pacc_runtime.models.usage import with_usage
from pacc_runtime.values import Json, as_text, well_formed

_NAME_LENGTH = 64
_ALLOWED_NAME = re.compile(rf"[a-zA-Z0-9_-]{{1,{_NAME_LENGTH}}}")
# The protocol's own fields. Any other is an attachment.
_MESSAGE_FIELDS = (
    "role",
    "content",
    "tool_calls",
    "refusal",
    "annotations",
    "audio",
    "function_call",
    "state",
)
_CALL_FIELDS = ("id", "type", "function", "index")
_FUNCTION_FIELDS = ("name", "arguments")


class Conversation:
    """A request's messages and tools under names that the protocol allows. A reply gets the real names back."""

    def __init__(self, request: ModelRequest, model: str, endpoint: Endpoint) -> None:
        self._request = request
        self._model = model
        self._endpoint = endpoint
        self._origin = endpoint.origin_of(model)
        earlier = [call for message in request.messages for call in message.get("tool_calls") or ()]
        names = [tool["name"] for tool in request.tools] + [call["function"]["name"] for call in earlier]
        self._aliases = _aliases(names)
        self._earlier_calls = len(earlier)
        self.tools = [{**tool, "name": self._aliases[tool["name"]]} for tool in request.tools]

    def messages(self, without: Collection[str] = ()) -> list[Json]:
        """The messages as they are sent, `without` the attachments of these names."""
        return [self._message(message, without) for message in self._request.messages]

    def attachment_names(self) -> set[str]:
        places = (fields for message in self._request.messages for fields in self._attached(message).values())
        return {name for fields in places for name in fields}

    def _attached(self, message: Json) -> dict[str, dict[str, Json]]:
        """A message's attachments, by their place: `message`, `call ID` or `function ID`."""
        match message.get("state"):
            case {"origin": self._origin, "attached": dict() as attached}:
                return attached
        return {}

    def _message(self, message: Json, without: Collection[str]) -> Json:
        attached = {
            place: {name: value for name, value in fields.items() if name not in without}
            for place, fields in self._attached(message).items()
        }
        message = {**message, **attached.get("message", {})}
        message.pop("state", None)
        # Some servers refuse an empty list of calls.
        if calls := message.pop("tool_calls", None):
            message["tool_calls"] = [self._earlier_call(call, attached) for call in calls]
        if message.get("role") == "tool" and message.get("name") in self._aliases:
            message["name"] = self._aliases[message["name"]]
        return message

    def _earlier_call(self, call: Json, attached: dict[str, dict[str, Json]]) -> Json:
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        # Servers parse earlier calls, so one that a model garbled would fail every later turn.
        function = {"name": self._aliases[name], "arguments": arguments if _is_object(arguments) else "{}"}
        function |= attached.get(f"function {call.get('id')}", {})
        return {
            "type": "function",
            **call,
            **attached.get(f"call {call.get('id')}", {}),
            "function": function,
        }

    def read_reply(self, completion: dict[str, Json]) -> ModelReply:
        model, endpoint = self._model, self._endpoint
        end, reason = ending(completion)
        if end is Ending.FILTERED:
            raise ModelError(f"A content filter blocked the reply of `{model}` ({endpoint.quote(reason)}).")
        if end is Ending.FAILED:
            raise ModelError(f"The model server at {endpoint.public_url} failed partway through a reply.")
        match completion:
            case {"choices": [{"message": dict() as message}, *_]}:
                refusal = _text(message.get("refusal")) or _parts(message.get("content"), "refusal")
            case _:
                raise ModelError(
                    f"The model server at {endpoint.public_url} sent no message in `choices` for `{model}`."
                )
        if refusal or end is Ending.REFUSED:
            raise ModelError(
                f"The model `{model}` refused: {endpoint.quote(refusal) or 'it gave no reason.'}"
            )
        warnings: list[Json] = []
        if end is Ending.OTHER:
            explanation = (
                f"A reply of `{model}` ended with `{endpoint.quote(reason)}`, so it counts as cut off."
            )
            warnings.append({"code": "reply-unfinished", "message": explanation})
        calls = self._calls(message.get("tool_calls"))
        reply = ModelReply(
            _text(message.get("content")),
            tool_calls=calls,
            cut_off=end is not Ending.WHOLE,
            # Only a conversation with tools goes on, and reasoning is too long to journal for nothing.
            state=self._state(message, calls) if calls or self.tools else None,
            warnings=warnings,
        )
        return with_usage(reply, completion.get("usage"), self._request, model)

    def _state(self, message: dict[str, Json], calls: list[Json]) -> Json:
        attached = {"message": _beyond(_MESSAGE_FIELDS, message)}
        # Some servers put signed thinking among the parts of the content.
        content = message.get("content")
        if isinstance(content, list) and any(
            isinstance(part, dict) and "text" not in part for part in content
        ):
            attached["message"]["content"] = content
        for call, written in zip(calls, message["tool_calls"] if calls else (), strict=True):
            attached[f"call {call['id']}"] = _beyond(_CALL_FIELDS, written)
            attached[f"function {call['id']}"] = _beyond(_FUNCTION_FIELDS, written["function"])
        if not (attached := {place: fields for place, fields in attached.items() if fields}):
            return None
        # A lone surrogate or a NaN could be neither journaled nor sent.
        stored = json.dumps({"origin": self._origin, "attached": attached}, ensure_ascii=False)
        return json.loads(stored.encode(errors="replace"), parse_constant=lambda _: None)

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


def _beyond(known: tuple[str, ...], fields: dict[str, Json]) -> dict[str, Json]:
    return {name: value for name, value in fields.items() if name not in known and value is not None}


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
