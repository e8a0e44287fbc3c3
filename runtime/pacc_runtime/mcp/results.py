"""What the result of an MCP call is worth to a plan."""

import json

from pacc_runtime.mcp.address import Secrets
from pacc_runtime.tools.results import ResultError, to_result
from pacc_runtime.values import Json, as_text


class ServerError(Exception):
    """The server says that the call failed. It does not say that nothing changed, so this is no ToolError."""


def value_of(result: dict[str, Json], secrets: Secrets) -> Json:
    blocks, structured = result.get("content") or [], result.get("structuredContent")
    if result.get("isError"):
        text = " ".join(block["text"] for block in blocks if "text" in block).strip()
        raise ServerError(secrets.hide(text or as_text(structured or "The server gave no reason.")))
    if structured is not None:
        return secrets.hide_in(structured)
    values = [_parsed(block["text"]) if block.get("type") == "text" else block for block in blocks]
    return secrets.hide_in(values[0] if len(values) == 1 else values or None)


def _parsed(text: str) -> Json:
    """Only strict JSON counts, since a lenient reading would take prose and code for data."""
    try:
        return to_result(json.loads(text, object_pairs_hook=_without_repeats))
    except (ValueError, RecursionError, ResultError):
        return text


def _without_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("A repeated key would lose a value.")
    return members
