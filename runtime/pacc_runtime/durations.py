"""Lengths of time as people write them: `200ms`, `1.5h`, `1d 12h`. And rates: `5/s`.

There are no months or years, whose length varies. A day is 24 hours.
"""

import re
from contextlib import suppress

from pacc_runtime.values import preview

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = r"([0-9]{1,12}(?:\.[0-9]{1,12})?) *(ms|[smhdw]) *"
_LONGEST_DAYS = 3650
_UNIT_WORDS = {"sec": "s", "second": "s", "min": "m", "minute": "m", "hour": "h", "day": "d", "week": "w"}


def parse_duration(text: str) -> float:
    """In seconds. The text of its ValueError is a complete message."""
    if not re.fullmatch(f"(?:{_PART}){{1,{len(_SECONDS)}}}", text.strip()):
        raise ValueError(
            f"{preview(text)} is not a duration. Write a number and one of the units "
            f'{", ".join(_SECONDS)}, as in "90s" or "1d 12h".'
        )
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
    if seconds > _LONGEST_DAYS * _SECONDS["d"]:
        raise ValueError(f"{preview(text)} is longer than the limit of {_LONGEST_DAYS} days.")
    return seconds


def parse_rate(text: str) -> tuple[int, float]:
    """So many calls in so many seconds. The text of its ValueError is a complete message."""
    if found := re.fullmatch(r"([0-9]{1,9}) */ *(.+)", text.strip()):
        calls, span = int(found[1]), _UNIT_WORDS.get(found[2], found[2])
        with suppress(ValueError):
            if calls and (seconds := _SECONDS.get(span) or parse_duration(span)):
                return calls, float(seconds)
    raise ValueError(
        f"{preview(text)} is not a rate. Write a whole number of calls, a slash, and a unit or a duration, "
        'as in "5/s", "100/m" or "1/10s".'
    )
