"""The `http` pack: JSON and text over HTTP, to the hosts that the settings allow."""

import json as json_module
from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias

from pacc_runtime import Tool, ToolContext, ToolError, tool
from pacc_tools.http._policy import HttpPolicy
from pacc_tools.http._requests import Response, request

__all__ = ["tools"]

_Scalar: TypeAlias = str | float | bool
_Fields: TypeAlias = dict[str, _Scalar | list[_Scalar] | None]
_Query = Annotated[_Fields | None, "Parameters to add to the URL. They are escaped for you."]
_Accepted = Annotated[list[int] | None, "Statuses besides 2xx that do not fail the step, such as [404]."]


def tools(settings: Mapping[str, Any]) -> list[Tool[..., Any]]:
    """The pack's tools, for the `[http]` table of pacc.toml. Raises ValueError for a bad or missing setting."""
    policy = HttpPolicy(settings)
    return [_reader(policy), *(_writer(policy, method) for method in ("POST", "PUT", "PATCH", "DELETE"))]


def _reader(policy: HttpPolicy) -> Tool[..., Any]:
    @tool(effect="read", untrusted=True, description=f"Fetch JSON or text from a URL. {_reach(policy)}")
    async def http_get(
        url: str, query: _Query = None, headers: dict[str, str] | None = None, accept_status: _Accepted = None
    ) -> Response:
        return await request(policy, "GET", url, query=query, headers=headers, accepted=accept_status or ())

    return http_get


def _writer(policy: HttpPolicy, method: str) -> Tool[..., Any]:
    @tool(
        name=f"http_{method.lower()}",
        description=f"Send a {method} request. Its body is one of `json`, `text` and `form`. {_reach(policy)}",
        effect="write",
        untrusted=True,
        guarded=["url"],
    )
    async def write(
        url: str,
        json: Any = None,
        text: str | None = None,
        form: _Fields | None = None,
        query: _Query = None,
        headers: dict[str, str] | None = None,
        accept_status: _Accepted = None,
        *,
        context: ToolContext,
    ) -> Response:
        content, usual = _body(json, text, form)
        return await request(
            policy,
            method,
            url,
            query=query,
            headers=headers,
            content=content,
            usual=usual,
            accepted=accept_status or (),
            write=context,
        )

    return write


def _reach(policy: HttpPolicy) -> str:
    return f"Allowed hosts: {', '.join(policy.hosts)}. Configured credentials are added for you."


def _body(value: Any, text: str | None, form: _Fields | None) -> tuple[bytes | None, dict[str, str]]:
    from pacc_tools.http._exchange import encode_fields

    if sum(body is not None for body in (value, text, form)) > 1:
        raise ToolError("Give only one of `json`, `text` and `form`.")
    if value is not None:
        return json_module.dumps(value, ensure_ascii=False).encode(), {"content-type": "application/json"}
    if text is not None:
        return text.encode(), {"content-type": "text/plain; charset=utf-8"}
    if form is not None:
        return encode_fields(form), {"content-type": "application/x-www-form-urlencoded"}
    return None, {}
