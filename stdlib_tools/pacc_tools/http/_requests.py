"""The one way to make a request. All that leaves it, result or error, has passed the scrubber."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypedDict

from pacc_runtime import OutcomeUnknown, ToolContext, ToolError
from pacc_tools.http._policy import HttpPolicy


class Response(TypedDict):
    status: int
    url: Annotated[str, "After redirects."]
    headers: Annotated[dict[str, str], "By lower-case name."]
    body: Annotated[Any, "The value of a JSON answer, and the text of any other."]


async def request(
    policy: HttpPolicy,
    method: str,
    url: str,
    *,
    query: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    content: bytes | None = None,
    usual: Mapping[str, str] | None = None,
    accepted: Sequence[int] = (),
    write: ToolContext | None = None,
) -> Response:
    """`write` is the context of a call that may change something, and None for a read."""
    from pacc_tools.http._answers import HttpError, result_of
    from pacc_tools.http._exchange import Exchange

    writes, usual = write is not None, dict(usual or {})
    if write is not None and write.idempotency_key:
        usual["idempotency-key"] = write.idempotency_key
    try:
        answer = await Exchange(policy, method, content, usual, writes).run(url, query, headers or {})
        response: Response = result_of(method, writes, answer, accepted, policy.scrubber)
        return response
    except (ToolError, OutcomeUnknown, HttpError) as error:
        scrubbed = type(error)(policy.scrubber.text(str(error)))
        scrubbed.retry_after = error.retry_after
    # Outside the handler, so that the original is not even its context.
    raise scrubbed
