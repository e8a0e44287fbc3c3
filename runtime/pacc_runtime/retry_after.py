"""The pause that a server asks for before the next attempt."""

import math
import time
from collections.abc import Mapping


class MayAskForPause(Exception):
    """An error of a call. If the call is retried, that is after `retry_after` seconds."""

    retry_after: float | None = None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a response's `Retry-After` asks for, as a number or a date. None if it asks for none."""
    from email.utils import mktime_tz, parsedate_tz

    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            seconds = float(headers.get(name, "")) * unit
        except ValueError:
            continue
        if math.isfinite(seconds) and seconds >= 0:
            return seconds
    try:
        date = parsedate_tz(headers.get("retry-after", ""))
        return max(0.0, mktime_tz(date) - time.time()) if date else None
    except (ValueError, OverflowError):
        return None
