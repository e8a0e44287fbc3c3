"""OpenAI's Responses API, translated to and from Chat Completions, so that the rest knows one form.

The server is asked to store nothing. A reply's reasoning comes back encrypted, and is sent again with the turn
that it belongs to.
"""

from collections.abc import Iterator

from pacc_runtime.values import Json, as_text

_LIMITS = ("max_tokens", "max_completion_tokens")
_FINISH_REASONS = {"completed": "stop", "max_output_tokens": "length", "failed": "error"}


def request_of(chat: dict[str, Json], outputs: list[Json]) -> dict[str, Json]:
    """`outputs` has, for each of the assistant's messages, what `output_to_keep` gave or None."""
    body = {"store": False, "include": ["reasoning.encrypted_content"], **chat}
    earlier = iter(outputs)
    body["input"] = [item for message in body.pop("messages") for item in _items(message, earlier)]
    if "tools" in body:
        # Here a tool is strict unless it says otherwise, which would make every optional argument required.
        body["tools"] = [{"type": "function", "strict": False, **tool["function"]} for tool in body["tools"]]
    for name in _LIMITS:
        if name in body:
            body["max_output_tokens"] = body.pop(name)
    if "reasoning_effort" in body:
        body["reasoning"] = {**_object(body.get("reasoning")), "effort": body.pop("reasoning_effort")}
    if wanted := _object(body.pop("response_format", None)):
        flat = {"type": wanted.get("type"), **_object(wanted.get("json_schema"))}
        body["text"] = {**_object(body.get("text")), "format": flat}
    return body


def completion_of(response: dict[str, Json], limit: int | None) -> dict[str, Json]:
    """`limit` is the request's `max_output_tokens`."""
    items = _objects(response.get("output"))
    messages = [item for item in items if item.get("type") == "message"]
    # Commentary is what a model says on the way to its answer.
    answers = [item for item in messages if item.get("phase") != "commentary"] or messages
    parts = [part for item in answers for part in _objects(item.get("content"))]
    calls = [
        {
            "id": item.get("call_id"),
            "type": "function",
            "function": {"name": item.get("name"), "arguments": item.get("arguments")},
        }
        for item in items
        if item.get("type") == "function_call"
    ]
    content = [part | {"type": "text"} if part.get("type") == "output_text" else part for part in parts]
    message = {"role": "assistant", "content": content, "tool_calls": calls}
    usage = _object(response.get("usage"))
    finish, written = _finish_reason(response, items), usage.get("output_tokens")
    # llama.cpp calls a reply completed even when it stopped at the limit.
    if finish == "stop" and isinstance(limit, int) and isinstance(written, int) and written >= limit:
        finish = "length"
    return {
        "model": response.get("model"),
        "choices": [{"message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": usage.get("input_tokens"),
            "prompt_tokens_details": usage.get("input_tokens_details"),
            "completion_tokens": written,
            "total_tokens": usage.get("total_tokens"),
        },
    }


def output_to_keep(response: dict[str, Json]) -> list[Json] | None:
    """The reply's items, if they hold more than its text and calls do. Of a call only its place is kept."""
    items = _objects(response.get("output"))
    reasoning = [item for item in items if item.get("type") == "reasoning"]
    if not reasoning and not any(item.get("phase") for item in items):
        return None
    # A server refuses reasoning that it would have to look up, or that nothing follows.
    if items[-1] in reasoning or not all(
        it.get("encrypted_content") or it.get("content") for it in reasoning
    ):
        return None
    return [
        {key: item[key] for key in ("type", "id") if key in item}
        if item.get("type") == "function_call"
        else {key: value for key, value in item.items() if value is not None}
        for item in items
    ]


def _finish_reason(response: dict[str, Json], items: list[dict[str, Json]]) -> str:
    status = response.get("status") or "completed"
    if status == "completed" and any(item.get("status") == "incomplete" for item in items):
        status = "incomplete"
    reason = as_text(_object(response.get("incomplete_details")).get("reason") or status)
    return _FINISH_REASONS.get(reason, reason)


def _items(message: Json, earlier: Iterator[Json]) -> list[Json]:
    role, content = message.get("role"), message.get("content") or ""
    if role == "assistant":
        return _assistant_items(message, next(earlier, None))
    if isinstance(content, list):
        content = [_part(part) for part in content]
    if role == "tool":
        return [{"type": "function_call_output", "call_id": message.get("tool_call_id"), "output": content}]
    return [{"type": "message", "role": role, "content": content}]


def _assistant_items(message: Json, output: list[Json] | None) -> list[Json]:
    calls = [
        {"type": "function_call", "call_id": call.get("id"), **call["function"]}
        for call in message.get("tool_calls") or ()
    ]
    if output and len(calls) == sum(item.get("type") == "function_call" for item in output):
        in_order = iter(calls)
        return [item | next(in_order) if item.get("type") == "function_call" else item for item in output]
    content = message.get("content")
    text = "".join(part.get("text", "") for part in content) if isinstance(content, list) else content
    return [{"type": "message", "role": "assistant", "content": text}, *calls] if text else calls


def _part(part: Json) -> Json:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "file", "file": dict() as file}:
            return {"type": "input_file", **file}
    return part


def _object(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}


def _objects(value: Json) -> list[dict[str, Json]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
