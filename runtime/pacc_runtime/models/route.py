"""Which API a request goes to. As with a dialect, a refusal is the hint, and only success is remembered."""

import enum
import re

import attrs

from pacc_runtime.models import responses_format
from pacc_runtime.models.endpoint import CHAT_PATH, RESPONSES_PATH
from pacc_runtime.models.failures import Cause, RequestFailure
from pacc_runtime.models.protocol import ModelReply, ModelRequest
from pacc_runtime.values import Json

_NEEDS_RESPONSES = re.compile(r"/responses\b|responses (api|endpoint)|not a chat model")
# A key may be allowed one API and not the other.
_PATH_MISSING = (401, 403, 404, 405, 501)


class Way(enum.Enum):
    CHAT = enum.auto()
    RESPONSES = enum.auto()
    CHAT_WITHOUT_REASONING = enum.auto()


@attrs.define
class Routes:
    """What a model was told to use, and what has worked for it."""

    api: str
    origin: str
    # By whether the request has tools, since some models need another way only for those.
    worked: dict[bool, Way] = attrs.Factory(dict)
    has_encrypted_reasoning: bool = True


class Route:
    """One request's way to its server. Bodies come in, and completions go out, as Chat Completions has them."""

    def __init__(self, routes: Routes, request: ModelRequest) -> None:
        self._routes = routes
        self._has_tools = bool(request.tools)
        first = Way.RESPONSES if routes.api == "responses" else Way.CHAT
        self._way = routes.worked.get(self._has_tools, first)
        self._tried = {self._way}
        # Why Chat Completions would not do.
        self._refusal: RequestFailure | None = None
        self._asks_for_reasoning = routes.has_encrypted_reasoning
        self._outputs = [self._output(it) for it in request.messages if it.get("role") == "assistant"]
        self._kept: list[Json] | None = None
        self._lost_effort: Json = None
        self._limit: int | None = None

    @property
    def path(self) -> str:
        return RESPONSES_PATH if self._way is Way.RESPONSES else CHAT_PATH

    def body(self, chat: dict[str, Json]) -> dict[str, Json]:
        if self._way is Way.CHAT:
            return chat
        if self._way is Way.CHAT_WITHOUT_REASONING:
            self._lost_effort = chat.get("reasoning_effort")
            return chat | {"reasoning_effort": "none"}
        body = responses_format.request_of(chat, self._outputs)
        self._limit = body.get("max_output_tokens")
        if not self._asks_for_reasoning:
            del body["include"]
        return body

    def completion(self, answer: dict[str, Json]) -> dict[str, Json]:
        if self._way is not Way.RESPONSES:
            return answer
        if not isinstance(answer.get("output"), list):
            raise RequestFailure(Cause.NO_RESPONSES_API, "Its reply has no `output`.")
        self._kept = responses_format.output_to_keep(answer)
        return responses_format.completion_of(answer, self._limit)

    def concede(self, failure: RequestFailure) -> bool:
        """Take another way if the failure points to one. If not, `failure` is left as the one to report."""
        if self._way is Way.RESPONSES:
            return self._concede_in_responses(failure)
        if failure.transient:
            return False
        if (
            self._routes.api == "auto"
            and _NEEDS_RESPONSES.search(failure.wording)
            and self._go(Way.RESPONSES)
        ):
            self._refusal = failure
            return True
        return self._stop_reasoning(failure)

    def settle(self, reply: ModelReply) -> ModelReply:
        """Remember what worked, and give the reply what only this way knows."""
        self._routes.worked[self._has_tools] = self._way
        self._routes.has_encrypted_reasoning &= self._asks_for_reasoning
        if self._way is Way.RESPONSES:
            state = self._kept and {"origin": self._routes.origin, "output": self._kept}
            return attrs.evolve(reply, state=state)
        if self._lost_effort not in (None, "none"):
            message = (
                "The server takes tools only without reasoning, so `reasoning_effort` was set to `none`."
            )
            warning = {"code": "reasoning-off", "message": message}
            return attrs.evolve(reply, warnings=[*reply.warnings, warning])
        return reply

    def _concede_in_responses(self, failure: RequestFailure) -> bool:
        is_missing = (
            failure.cause in (Cause.NO_RESPONSES_API, Cause.WEB_PAGE) or failure.status in _PATH_MISSING
        )
        if is_missing and self._refusal:
            if self._has_tools and self._go(Way.CHAT_WITHOUT_REASONING):
                return True
            failure.cause, failure.detail = Cause.NO_RESPONSES_API, self._refusal.detail
        elif failure.cause is Cause.NO_API:
            failure.cause = Cause.NO_RESPONSES_API
        elif failure.cause is Cause.REJECTED and "encrypted" in failure.wording:
            # Reasoning cannot be read under another organisation's key, and some models have none to give.
            if any(self._outputs):
                self._outputs = []
                return True
            if self._asks_for_reasoning:
                self._asks_for_reasoning = False
                return True
        # The dialect knows this option by its other name.
        failure.wording = failure.wording.replace("text.format", "response_format")
        return False

    def _stop_reasoning(self, failure: RequestFailure) -> bool:
        is_asked = "reasoning_effort" in failure.wording and "tools" in failure.wording
        return self._has_tools and is_asked and self._go(Way.CHAT_WITHOUT_REASONING)

    def _go(self, way: Way) -> bool:
        if way in self._tried:
            return False
        self._tried.add(way)
        self._way = way
        return True

    def _output(self, message: Json) -> Json:
        match message.get("state"):
            case {"origin": self._routes.origin, "output": list() as output}:
                return output
        return None
