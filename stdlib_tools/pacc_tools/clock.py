"""The `clock` pack. The time is a tool's result, so it is journaled, and a resumed run sees the same one."""

from datetime import UTC, datetime

from pacc_runtime import tool


@tool(effect="read")
def now() -> str:
    """The current time in UTC, such as "2024-03-05T10:00:00.000Z". `new Date(text)` reads it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
