"""Puts a streamed reply together as the body that the server would have sent whole, so that one reader serves both.

The SDK reads the events. Its own joining is not used: it joins an id or a role that a server repeats, and raises for
a tool call with no `index`.
"""

from typing import Protocol

from pacc_runtime.values import Json

# These arrive in pieces. Any other text, such as an id or a signature, arrives whole, and perhaps more than once.
_IN_PIECES = {
    "content",
    "refusal",
    "arguments",
    "reasoning",
    "reasoning_content",
    "thinking",
    "text",
    "summary",
}


class Assembly(Protocol):
    def add(self, event: dict[str, Json]) -> str:
        """Returns the text that the event adds to the answer."""

    def body(self, *, saw_done: bool) -> dict[str, Json] | None:
        """None if the stream broke off. `saw_done` is whether it ended with `[DONE]`."""


class ChatAssembly:
    def __init__(self) -> None:
        self._completion: dict[str, Json] = {}
        self._choice: dict[str, Json] = {}
        self._message: dict[str, Json] = {}

    def add(self, event: dict[str, Json]) -> str:
        self._completion |= {key: value for key, value in event.items() if value and key != "choices"}
        choices = event.get("choices")
        text = ""
        for choice in choices if isinstance(choices, list) else ():
            if not isinstance(choice, dict) or choice.get("index"):
                continue
            self._choice |= {key: value for key, value in choice.items() if value and key != "delta"}
            if isinstance(delta := choice.get("delta"), dict):
                text += content if isinstance(content := delta.get("content"), str) else ""
                _merge(self._message, delta)
        return text

    def body(self, *, saw_done: bool) -> dict[str, Json] | None:
        if not (saw_done or self._choice.get("finish_reason") or self._choice.get("error")):
            return None
        if isinstance(calls := self._message.get("tool_calls"), list):
            for call in calls:
                if isinstance(call, dict):
                    call.pop("index", None)
        choices = [{**self._choice, "message": self._message}] if self._message or self._choice else []
        return {**self._completion, "choices": choices}


class ResponsesAssembly:
    """The last event holds the whole response."""

    def __init__(self) -> None:
        self._response: dict[str, Json] | None = None
        self._items: list[Json] = []

    def add(self, event: dict[str, Json]) -> str:
        match event:
            case {"type": "response.output_text.delta", "delta": str() as text}:
                return text
            case {"type": "response.output_item.done", "item": item}:
                self._items.append(item)
            case {
                "type": "response.completed" | "response.incomplete" | "response.failed",
                "response": dict() as response,
            }:
                self._response = {**response, "output": response.get("output") or self._items}
        return ""

    def body(self, *, saw_done: bool) -> dict[str, Json] | None:
        return self._response


def _merge(whole: dict[str, Json], delta: dict[str, Json]) -> None:
    for key, piece in delta.items():
        match whole.get(key), piece:
            case str() as start, str() if key in _IN_PIECES or (key == "name" and piece != start):
                whole[key] = start + piece
            case dict() as inner, dict():
                _merge(inner, piece)
            case list() as parts, str() if key == "content":
                parts.append({"type": "text", "text": piece})
            case start, list():
                if not isinstance(start, list):
                    whole[key] = [{"type": "text", "text": start}] if start and key == "content" else []
                for item in piece:
                    _add_item(whole[key], item, is_call=key == "tool_calls")
            case start, _ if piece or start is None:
                whole[key] = piece


def _add_item(items: list[Json], item: Json, *, is_call: bool) -> None:
    if isinstance(item, dict) and (is_call or "index" in item):
        index = item.get("index")
        alike = (each for each in reversed(items) if isinstance(each, dict))
        earlier = next((each for each in alike if index is None or each.get("index") == index), None)
        if earlier is not None and _continues(earlier, item):
            _merge(earlier, item)
            return
    items.append(item)


def _continues(earlier: dict[str, Json], item: dict[str, Json]) -> bool:
    """Some servers give every item the same index, or none."""
    if any(earlier.get(key) and item.get(key) and earlier[key] != item[key] for key in ("id", "type")):
        return False
    match earlier, item:
        case {"function": {"arguments": str() as written}}, {"function": {"name": name}} if name and written:
            return bool(item.get("id")) or not written.rstrip().endswith("}")
    return True
