"""Reads what the first release stored, and compares it with today's."""

import json
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "fixtures/release_1"
# These hold a plan's own values, which may not gain a key.
_VALUES = ("output", "constant", "arguments", "args", "fixed")


def load(name):
    return json.loads((FOLDER / name).read_text(encoding="utf-8"))


def differences(stored, today, where="$", exact=False):
    """Where `today` departs from `stored`. A key that an object has gained is no departure."""
    if isinstance(stored, dict) and isinstance(today, dict) and not (exact and list(stored) != list(today)):
        found = [f"{where}.{key} is gone" for key in stored if key not in today]
        for key in filter(today.__contains__, stored):
            found += differences(stored[key], today[key], f"{where}.{key}", exact or key in _VALUES)
        return found
    if isinstance(stored, list) and isinstance(today, list | tuple) and len(stored) == len(today):
        pairs = enumerate(zip(stored, today, strict=True))
        return [found for n, pair in pairs for found in differences(*pair, f"{where}[{n}]", exact)]
    # As text, so that the order of keys and the difference between 1 and 1.0 count.
    return [] if json.dumps(stored) == json.dumps(today) else [f"{where} was {stored!r}, and is {today!r}"]
