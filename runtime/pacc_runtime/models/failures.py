"""Why a server gave no completion, and what to tell the user.

Compatible servers agree on little beyond status codes, so most causes are told by their wording.
"""

import enum
import json
import re
from collections.abc import Mapping

import attrs

from pacc_runtime.models.endpoint import Endpoint
from pacc_runtime.models.transport import RawResponse
from pacc_runtime.retry_after import retry_after
from pacc_runtime.values import Json, as_text


class Cause(enum.Enum):
    """Each value is the message's first sentence, without its end."""

    UNREACHABLE = "The model server at {url} cannot be reached"
    DROPPED = "The model server at {url} dropped the connection"
    NO_KEY = "The model server at {url} needs an API key: set {key}"
    WRONG_KEY = "The model server at {url} rejected the API key in {key}"
    FORBIDDEN = "The model server at {url} denied access to `{model}`; check the API key in {key}"
    QUOTA = "The quota or credit for `{model}` at {url} is spent"
    RATE_LIMIT = "The model server at {url} is rate limiting `{model}`"
    CONTEXT = "The request is too long for the context window of `{model}`"
    TOO_LARGE = "The request is larger than the rate limit of `{model}` at {url} ever allows"
    TOO_MANY_TOOLS = (
        "The model `{model}` cannot take this many tools at once; name fewer in the task's `using`"
    )
    MEDIA = "The model `{model}` at {url} did not take an image or a file in the request; use a model that reads it"
    INTERRUPTED = "The model server at {url} broke off its reply"
    FILTER = "A content filter blocked the request to `{model}`"
    UNKNOWN_MODEL = "The server at {url} does not know the model `{model}`"
    NO_API = "There is no Chat Completions API at {url}; check the base URL, which usually ends in `/v1`"
    NO_RESPONSES_API = "There is no Responses API for `{model}` at {url}"
    WEB_PAGE = "The server at {url} sent an HTML page instead of a completion; check the base URL"
    NOT_JSON = "The server at {url} sent something other than a JSON completion"
    SERVER = "The model server at {url} failed"
    REJECTED = "The model server at {url} rejected the request to `{model}`"


class Ending(enum.Enum):
    """How a reply ended. Each value matches the finish reasons that say so, in lower case."""

    WHOLE = r"|stop|stop_sequence|eos|eos_token|end|end_turn|completed?|tool_calls?|tool_use|function_call"
    OUT_OF_ROOM = r"length|max_(output_)?tokens|model_length|model_context_window_exceeded"
    FILTERED = r"content_filter.*|(image_)?safety|recitation|blocklist|prohibited_content|spii|sensitive"
    REFUSED = r"refusal"
    FAILED = r"error"
    # By the server's own trouble, so another attempt may do.
    INTERRUPTED = r"insufficient_system_resource|abort(ed)?|network_error"
    OTHER = r"(?s:.*)"


_TRANSIENT = {Cause.DROPPED, Cause.INTERRUPTED, Cause.RATE_LIMIT, Cause.SERVER}
_QUOTA = re.compile(r"insufficient[_ ](quota|credit|balance|funds)|billing_hard_limit|credit balance")
_BAD_KEY = re.compile(r"(invalid|incorrect)[_ ]api[_ ]key|api[_ ]key[_ ](is )?(not valid|invalid)")
_CONTEXT = re.compile(
    r"context[_ ](length|size|window)|(prompt|input) is too long|input token count|maximum model length"
)
_TOO_MANY_TOOLS = re.compile(
    r"(tools|functions)\W{1,4}(array too long|is too long|maximum number of items)|too many (tools|functions)|"
    r"(maximum( of| number of)?|at most|more than) (\d+ )?(tools|functions|function declarations)"
)
_FILTER = re.compile(r"content[_ ](filter|policy|management)")
_UNKNOWN_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|no such|not a valid) model|model.{0,100}(not found|not exist)"
)
_HTML = re.compile(r"\s*<(!doctype|html|head|body|title|h1|\?xml|!--)", re.IGNORECASE)
# The Responses API gives these in a reply whose own status is 200.
_STATUS_OF_CODE = {"server_error": 500, "rate_limit_exceeded": 429}
# No cause is named further into an error's text than this.
_WORDING_LENGTH = 4000


@attrs.define
class RequestFailure(Exception):
    cause: Cause
    # The server's or the system's own explanation. It may hold secrets.
    detail: str = attrs.field(default="", repr=False)
    status: int | None = None
    # The explanation with the error's code and parameter, in lower case.
    wording: str = attrs.field(default="", repr=False)
    retry_after: float | None = None

    @property
    def transient(self) -> bool:
        return self.cause in _TRANSIENT and self.status != 501

    def explain(self, model: str, endpoint: Endpoint, *notes: str) -> str:
        cause = Cause.NO_KEY if self.cause is Cause.WRONG_KEY and not endpoint.has_key else self.cause
        text = cause.value.format(url=endpoint.public_url, model=model, key=endpoint.key_source)
        if facts := [f"HTTP {self.status}", *notes] if self.status else notes:
            text += f" ({', '.join(facts)})"
        # What a server says of a wrong key adds nothing but pieces of the key.
        if self.cause is not Cause.WRONG_KEY and (detail := endpoint.quote(self.detail)):
            text += f": {detail}"
        return text if text.endswith((".", "?", "!")) else text + "."


def read_completion(response: RawResponse) -> dict[str, Json]:
    """The JSON object of a successful response. Raises RequestFailure for any other."""
    try:
        body = json.loads(response.text)
    except (ValueError, RecursionError):
        body = None
    is_page = bool(_HTML.match(response.text))
    if response.status >= 300:
        error = body if body is not None else "" if is_page else response.text
        raise _failure(response.status, error, response.headers, is_page)
    if not isinstance(body, dict):
        raise RequestFailure(Cause.WEB_PAGE) if is_page else RequestFailure(Cause.NOT_JSON, response.text)
    match body:
        # Routers commit to a 200 before the provider behind them has answered.
        case {"error": error} | {"choices": [{"error": error}, *_]} if error:
            code = error.get("code") if isinstance(error, dict) else None
            status = code if isinstance(code, int) and 400 <= code < 600 else _STATUS_OF_CODE.get(str(code))
            raise _failure(status, error, response.headers, is_page)
    end, reason = ending(body)
    if end is Ending.INTERRUPTED:
        raise RequestFailure(Cause.INTERRUPTED, reason)
    return body


def ending(completion: dict[str, Json]) -> tuple[Ending, str]:
    """How a completion ended, and the server's word for it. No word at all counts as whole."""

    def read(written: Json) -> tuple[Ending, str]:
        reason = "" if written is None else as_text(written)
        return next(end for end in Ending if re.fullmatch(end.value, reason.lower())), reason

    match completion:
        case {"choices": [dict() as choice, *_]}:
            stated, native = read(choice.get("finish_reason")), read(choice.get("native_finish_reason"))
            # A router may report `stop` or `tool_calls` where its provider reported a bad end.
            return native if stated[0] is Ending.WHOLE and native[0] is not Ending.OTHER else stated
    return Ending.WHOLE, ""


def _failure(status: int | None, error: Json, headers: Mapping[str, str], is_page: bool) -> RequestFailure:
    wording = as_text(error)[:_WORDING_LENGTH].lower()
    cause = _cause(status or 400, wording)
    if is_page and cause in (Cause.REJECTED, Cause.NO_API, Cause.FORBIDDEN):
        cause = Cause.WEB_PAGE
    return RequestFailure(cause, _detail(error), status, wording, retry_after(headers))


def _cause(status: int, wording: str) -> Cause:
    if status == 402 or _QUOTA.search(wording):
        return Cause.QUOTA
    if status == 429:
        return Cause.TOO_LARGE if "request too large" in wording else Cause.RATE_LIMIT
    if status == 401 or _BAD_KEY.search(wording):
        return Cause.WRONG_KEY
    if status == 413 or _CONTEXT.search(wording):
        return Cause.CONTEXT
    if _TOO_MANY_TOOLS.search(wording):
        return Cause.TOO_MANY_TOOLS
    if _FILTER.search(wording):
        return Cause.FILTER
    if status >= 500 or status in (408, 409):
        return Cause.SERVER
    if status == 403:
        return Cause.FORBIDDEN
    if _UNKNOWN_MODEL.search(wording) or (status == 404 and "model" in wording):
        return Cause.UNKNOWN_MODEL
    return Cause.NO_API if status in (404, 405) else Cause.REJECTED


def _detail(error: Json) -> str:
    while True:
        match error:
            case (
                [inner]
                # OpenRouter's own message says only that the provider failed.
                | {"metadata": {"raw": str() as inner}}
                | {"error": dict() as inner}
                | {"message": inner}
                | {"error": inner}
                | {"detail": inner}
            ):
                error = inner
            case _:
                return as_text(error) if error else ""
