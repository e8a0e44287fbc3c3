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
from pacc_runtime.models.strict_schema import derive, simplify
from pacc_runtime.values import Json

_FORMAT = re.compile(r"response.?format|json.?(schema|object|mode)|structured.output")
_ANY_SCHEMA = re.compile(rf"{_FORMAT.pattern}|schema|grammar")
_UNSUPPORTED = re.compile(
    r"unsupported|n[o']t support|unavailable|not (available|implemented|permitted|allowed)|unknown|"
    r"unrecognized|unexpected|must be|should be|one of|invalid value"
)
_THIS_SCHEMA = re.compile(
    r"invalid (json.)?schema|schema conversion|grammar|context=|keyword|pattern|propert|\$ref|features|"
    r"(this|the|provided) (json )?schema|too (many|deep|large|complex)"
)
_OTHER_LIMIT = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


@attrs.define
class Dialect:
    # The older name goes first elsewhere: a server that wants the newer one says so, whereas one that does
    # not know the newer one ignores it, and the limit with it.
    limit_name: str
    # Formats that the server lacks, and pairs of an option and a value that it refused.
    refused: set[Hashable] = attrs.Factory(set)
    # Formats that have worked, so that a later refusal is the fault of that request's schema.
    accepted: set[str] = attrs.Factory(set)


class Negotiation:
    """One request, in ever plainer forms."""

    def __init__(self, dialect: Dialect, request: ModelRequest, conversation: Conversation) -> None:
        self._dialect = dialect
        self._request = request
        self._conversation = conversation
        self._derived = None if request.schema is None else derive(request.schema)
        self._schema_key = hash(repr(request.schema))
        self._tools_key = ("tools", hash(repr(request.tools)))
        self._limit_name = dialect.limit_name
        self._limit_renamed = False
        self._given_up: set[Hashable] = set()
        # As of the last `body`. Other requests may teach the dialect more in the meantime.
        self._format: str | None = None
        self._sent_temperature = self._sent_whole_tools = False

    def body(self) -> dict[str, Json]:
        request = self._request
        self._format = self._best_format()
        self._sent_temperature = request.temperature is not None and self._may_send(self._temperature_key)
        self._sent_whole_tools = bool(request.tools) and self._may_send(self._tools_key)
        body: dict[str, Json] = {"messages": self._conversation.messages}
        if request.tools:
            body["tools"] = [self._tool(tool) for tool in self._conversation.tools]
        if self._sent_temperature:
            body["temperature"] = request.temperature
        if request.max_tokens is not None:
            body[self._limit_name] = request.max_tokens
        if self._format:
            body["response_format"] = {"type": self._format}
        if self._format == "json_schema" and self._derived:
            schema = {"name": "reply", "strict": self._derived.strict, "schema": self._derived.schema}
            body["response_format"]["json_schema"] = schema
        return body

    def concede(self, failure: RequestFailure) -> bool:
        """Give up what the server seems to have refused. False if nothing is left that could be the cause."""
        # Some servers report a request that they cannot handle as their own failure.
        if failure.cause is not Cause.REJECTED and failure.status not in (500, 501):
            return False
        wording = failure.wording
        if self._request.max_tokens is not None and self._limit_name in wording and not self._limit_renamed:
            self._limit_name, self._limit_renamed = _OTHER_LIMIT[self._limit_name], True
        elif self._sent_temperature and "temperature" in wording and not _THIS_SCHEMA.search(wording):
            # Outside the protocol's range it is the plan's mistake, which the user should hear of.
            if not 0 <= (self._request.temperature or 0) <= 2:
                return False
            self._given_up.add(self._temperature_key)
        elif failure.cause is not Cause.REJECTED and not _ANY_SCHEMA.search(wording):
            return False
        elif self._format:
            self._give_up_format(self._format, wording)
        elif self._sent_whole_tools:
            self._given_up.add(self._tools_key)
        else:
            return False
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

    def _best_format(self) -> str | None:
        if self._derived is None:
            return None
        # JSON mode forces an object, and the prompt asks for the original shape.
        formats = ("json_schema",) if self._derived.wrapper else ("json_schema", "json_object")
        return next((name for name in formats if self._may_send(name, (name, self._schema_key))), None)

    def _give_up_format(self, name: str, wording: str) -> None:
        lacks_it = (
            _FORMAT.search(wording) and _UNSUPPORTED.search(wording) and not _THIS_SCHEMA.search(wording)
        )
        everywhere = lacks_it and name not in self._dialect.accepted
        self._given_up.add(name if everywhere else (name, self._schema_key))

    def _tool(self, tool: Json) -> Json:
        parameters = {"type": "object", "properties": {}, **(tool.get("parameters") or {})}
        if not self._sent_whole_tools:
            parameters = simplify(parameters)
        function = {
            "name": tool["name"],
            "description": tool.get("description") or "",
            "parameters": parameters,
        }
        return {"type": "function", "function": function}
