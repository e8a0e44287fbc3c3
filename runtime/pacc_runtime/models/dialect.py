"""What a server accepts, learnt from what it refuses.

A request starts with everything that the server is not known to refuse, and gives up one option per refusal.
A guess is remembered only once a request has succeeded with it, so an unrelated error teaches nothing.
"""

import re
from collections.abc import Hashable

import attrs

from pacc_runtime.models.chat_format import Conversation
from pacc_runtime.models.failures import Cause, RequestFailure
from pacc_runtime.models.protocol import ModelRequest
from pacc_runtime.models.strict_schema import ANY_OBJECT, DerivedSchema, derive, simplify, with_items
from pacc_runtime.models.usage import has_media
from pacc_runtime.values import Json, dump

_FORMAT = re.compile(r"response.?format|json.?(schema|object|mode)|structured.output")
_ANY_SCHEMA = re.compile(rf"{_FORMAT.pattern}|schema|grammar")
_UNSUPPORTED = re.compile(
    r"unsupported|n[o']t support|unavailable|not (available|implemented|permitted|allowed)|unknown|"
    r"unrecognized|unexpected|must be|should be|one of|invalid value"
)
_THIS_SCHEMA = re.compile(
    r"invalid (json.)?schema|schema conversion|grammar|context=|keyword|pattern|propert|\$ref|features|"
    r"(this|the|provided) (json )?schema|too (many|deep|large|complex)|[ .]schema[:.]|strict\b|recursi|"
    r"(min|max)(imum|items|length)|(any|one|all)of|items|enum\b|type['`] key|\$defs"
)
# The option, and not a schema's field of that name.
_TEMPERATURE = re.compile(r"(?!.*(schema|grammar|properties)).*temperature", re.DOTALL)
_NO_SYSTEM_ROLE = re.compile(
    r"system\W{1,3}(role|message|prompt|instruction)|roles must alternate|"
    # Not the `"role": "system"` of a request that the error repeats.
    r"""role(?!['"\\]+:).{0,60}system|"""
    r"only user and assistant roles|developer instruction"
)
_CONSTRAINT = re.compile(r"(min|max)(imum|items|length)")
_NO_ITEMS = re.compile(r"missing\W{1,3}items|items\W{1,3}(is )?(missing|required)|must have\W{1,3}items")
_NO_MEDIA = re.compile(
    r"image|multi.?modal|\svision\b|mmproj|pdf|\bfile(_data)?\b|content.{0,40}(string|type)"
)
_UNWANTED = re.compile(
    r"unsupported|n[o']t (support|permitted|allowed)|unknown|unrecognized|unexpected|extra.(input|forbid)"
)
_OTHER_LIMIT = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}

# What a server may refuse in any request.
_SYSTEM_ROLE = "the system role"
_BARE_ARRAYS = "arrays without items"
_LOOSE_SCHEMAS = "schemas that are not strict"
# The forms of a tool's parameters that come before the last resort, ANY_OBJECT.
_WHOLE, _SIMPLIFIED = "whole", "simplified"


@attrs.define
class Dialect:
    # The older name goes first elsewhere: a server that wants the newer one says so, whereas one that does
    # not know the newer one ignores it, and the limit with it.
    limit_name: str
    # Formats and features that the server lacks, and pairs of an option and a value that it refused.
    refused: set[Hashable] = attrs.Factory(set)
    # Formats that have worked, so that a later refusal is the fault of that request's schema.
    accepted: set[str] = attrs.Factory(set)


class Negotiation:
    """One request, in ever plainer forms."""

    def __init__(self, dialect: Dialect, request: ModelRequest, conversation: Conversation) -> None:
        self._dialect = dialect
        self._request = request
        self._conversation = conversation
        self._schema_key = hash(repr(request.schema))
        self._constraints_key = ("constraints", self._schema_key)
        self._tools_key = ("tools", hash(repr(request.tools)))
        self._limit_name = dialect.limit_name
        self._limit_renamed = False
        self._given_up: set[Hashable] = set()
        # Not remembered, since the same schema may fit beside a shorter prompt.
        self._schema_overflows = False
        # As of the last `body`. Other requests may teach the dialect more in the meantime.
        self._derived: DerivedSchema | None = None
        self._format: str | None = None
        self._sent: set[Hashable] = set()

    def body(self) -> dict[str, Json]:
        request = self._request
        self._sent = set()
        if request.schema is not None:
            self._derived = derive(request.schema, constraints=self._send(self._constraints_key))
        self._format = self._best_format()
        body: dict[str, Json] = {"messages": self._messages()}
        if request.tools:
            body["tools"] = [self._tool(tool) for tool in self._conversation.tools]
        if request.temperature is not None and self._send(self._temperature_key):
            body["temperature"] = request.temperature
        if request.max_tokens is not None:
            body[self._limit_name] = request.max_tokens
        if self._format:
            body["response_format"] = {"type": self._format}
        if self._format == "json_schema" and self._derived:
            schema = self._with_items_if_needed(self._derived.schema)
            body["response_format"]["json_schema"] = {
                "name": "reply",
                "strict": self._derived.strict,
                "schema": schema,
            }
        return body

    def concede(self, failure: RequestFailure) -> bool:
        """Give up what the server seems to have refused. False if nothing is left that could be the cause.

        If that is a media part, which cannot be given up, it becomes the failure's cause.
        """
        wording = failure.wording
        if failure.cause in (Cause.CONTEXT, Cause.TOO_LARGE) and self._format == "json_schema":
            # A server may show the schema to its model, or count it as if it did.
            self._schema_overflows = True
            return True
        # Routers answer 404 when none of their providers reads media.
        if failure.status in (None, 400, 404, 415, 422, 500, 501) and self._refuses_media(failure):
            failure.cause = Cause.MEDIA
            return False
        # Some servers report a request that they cannot handle as their own failure.
        if failure.cause is not Cause.REJECTED and failure.status not in (500, 501):
            return False
        if self._request.max_tokens is not None and self._limit_name in wording and not self._limit_renamed:
            self._limit_name, self._limit_renamed = _OTHER_LIMIT[self._limit_name], True
        elif self._temperature_key in self._sent and _TEMPERATURE.match(wording):
            # Outside the protocol's range it is the plan's mistake, which the user should hear of.
            if not 0 <= (self._request.temperature or 0) <= 2:
                return False
            self._given_up.add(self._temperature_key)
        elif named := self._named_features(wording):
            self._given_up |= named
        elif failure.cause is not Cause.REJECTED and not _ANY_SCHEMA.search(wording):
            return False
        elif self._format:
            self._give_up_format(self._format, wording)
        else:
            return self._give_up_parameters(wording)
        return True

    def settle(self, text: str) -> str:
        """Remember what worked, and give the reply's text in the shape of the request's own schema."""
        self._dialect.refused |= self._given_up
        if self._limit_renamed:
            self._dialect.limit_name = self._limit_name
        if self._format:
            self._dialect.accepted.add(self._format)
        return self._derived.restore(text) if self._derived and self._format == "json_schema" else text

    @property
    def _temperature_key(self) -> Hashable:
        return ("temperature", self._request.temperature)

    def _may_send(self, *keys: Hashable) -> bool:
        return not any(key in self._given_up or key in self._dialect.refused for key in keys)

    def _send(self, key: Hashable) -> bool:
        """Whether the body may have this, in which case it is noted as sent."""
        if allowed := self._may_send(key):
            self._sent.add(key)
        return allowed

    def _messages(self) -> list[Json]:
        unwanted = [name for name in self._conversation.attachment_names() if not self._send(("field", name))]
        messages = self._conversation.messages(without=unwanted)
        if any(message.get("role") == "system" for message in messages) and not self._send(_SYSTEM_ROLE):
            return _without_system_role(messages)
        return messages

    def _with_items_if_needed(self, schema: Json) -> Json:
        # Not unasked: beside `items`, llama.cpp ignores `prefixItems`.
        return schema if self._send(_BARE_ARRAYS) else with_items(schema)

    def _refuses_media(self, failure: RequestFailure) -> bool:
        vague = (Cause.REJECTED, Cause.SERVER, Cause.UNKNOWN_MODEL, Cause.NO_API)
        return failure.cause in vague and bool(_NO_MEDIA.search(failure.wording)) and has_media(self._request)

    def _named_features(self, wording: str) -> set[Hashable]:
        """What was sent, and is named by the refusal."""
        named: set[Hashable] = set()
        if _NO_SYSTEM_ROLE.search(wording):
            named.add(_SYSTEM_ROLE)
        if _NO_ITEMS.search(wording):
            named.add(_BARE_ARRAYS)
        if _UNWANTED.search(wording):
            if self._format == "json_schema" and _CONSTRAINT.search(wording):
                named.add(self._constraints_key)
            names = self._conversation.attachment_names()
            named |= {("field", name) for name in names if _mentions(wording, name)}
        return named & self._sent

    def _best_format(self) -> str | None:
        if self._derived is None:
            return None
        formats = []
        if not self._schema_overflows and (self._derived.strict or self._may_send(_LOOSE_SCHEMAS)):
            formats.append("json_schema")
        # JSON mode forces an object, and the prompt asks for the original shape.
        if not self._derived.wrapper:
            formats.append("json_object")
        return next((name for name in formats if self._may_send(name, (name, self._schema_key))), None)

    def _give_up_format(self, name: str, wording: str) -> None:
        if (
            name == "json_schema"
            and self._derived
            and not self._derived.strict
            and _mentions(wording, "strict")
        ):
            self._given_up.add(_LOOSE_SCHEMAS)
            return
        lacks_it = (
            _FORMAT.search(wording) and _UNSUPPORTED.search(wording) and not _THIS_SCHEMA.search(wording)
        )
        everywhere = lacks_it and name not in self._dialect.accepted
        self._given_up.add(name if everywhere else (name, self._schema_key))

    def _give_up_parameters(self, wording: str) -> bool:
        """Make the parameters of the tools that the refusal names plainer, or else those of all tools."""
        tools = self._conversation.tools
        positions = re.findall(r"(?:tools|function_declarations)[\[./](\d{1,6})\b", wording)
        quoted = re.findall(r"""(?:function|tool) \W{1,2}([\w-]+)""", wording)
        named = [tool for tool in tools if tool["name"].lower() in quoted]
        # Gemini lists every declaration under `tools[0]`, so the last position is the telling one.
        named = named or [tools[int(position)] for position in positions[-1:] if int(position) < len(tools)]
        keys = {_parameters_key(form, tool) for form in (_WHOLE, _SIMPLIFIED) for tool in named}
        refused = (keys or {self._tools_key}) & self._sent
        self._given_up |= refused
        return bool(refused)

    def _tool(self, tool: Json) -> Json:
        parameters = {"type": "object", "properties": {}, **(tool.get("parameters") or {})}
        description = tool.get("description") or ""
        if self._send(self._tools_key) and self._send(_parameters_key(_WHOLE, tool)):
            parameters = self._with_items_if_needed(parameters)
        elif self._send(_parameters_key(_SIMPLIFIED, tool)):
            parameters = self._with_items_if_needed(simplify(parameters))
        else:
            description = f"{description}\nIts arguments fit this JSON Schema: {dump(parameters)}".strip()
            parameters = ANY_OBJECT
        function = {"name": tool["name"], "description": description, "parameters": parameters}
        return {"type": "function", "function": function}


def _parameters_key(form: str, tool: Json) -> Hashable:
    return (form, tool["name"], hash(repr(tool.get("parameters"))))


def _mentions(wording: str, name: str) -> bool:
    return bool(re.search(rf"\b{re.escape(name.lower())}\b", wording))


def _without_system_role(messages: list[Json]) -> list[Json]:
    """System messages as the user's. Templates without that role also insist that the roles take turns."""
    merged: list[Json] = []
    for message in messages:
        if message.get("role") == "system":
            message = {**message, "role": "user"}
        if merged and merged[-1].get("role") == message.get("role") == "user":
            message = {**message, "content": _joined(merged.pop()["content"], message["content"])}
        merged.append(message)
    return merged


def _joined(*contents: Json) -> Json:
    if all(isinstance(content, str) for content in contents):
        return "\n\n".join(contents)
    lists = ([{"type": "text", "text": each}] if isinstance(each, str) else each for each in contents)
    return [part for parts in lists for part in parts]
