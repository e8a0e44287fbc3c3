"""Lengths of time as people write them: `200ms`, `1.5h`, `1d 12h`.

There are no months or years, whose length varies. A day is 24 hours.
"""

import re

from pacc_runtime.values import preview

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = r"([0-9]{1,12}(?:\.[0-9]{1,12})?) *(ms|[smhdw]) *"
_LONGEST_DAYS = 3650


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
