"""The nearest valid name, for messages."""

import difflib
from collections.abc import Iterable
from itertools import islice

# Comparing costs time per candidate and per character, and a plan chooses both.
_MAX_CANDIDATES = 2_000
_MAX_LENGTH = 100
_MAX_LISTED = 12


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    by_folded = {_fold(candidate): candidate for candidate in islice(candidates, _MAX_CANDIDATES)}
    matches = difflib.get_close_matches(_fold(name), by_folded, n=1, cutoff=0.6)
    return by_folded[matches[0]] if matches else None


def suggestion(name: str, candidates: Iterable[str], plural: str | None = None) -> str:
    """A sentence to append to a message: the nearest candidate, or else the `plural` that there are."""
    names = list(islice(candidates, _MAX_CANDIDATES))
    if match := nearest(name, names):
        return f" Did you mean `{match}`?"
    if plural is None:
        return ""
    return f" The {plural} are {listed(names)}." if names else f" There are no {plural}."


def listed(names: Iterable[str]) -> str:
    names = list(names)
    shown = ", ".join(f"`{name[:_MAX_LENGTH]}`" for name in names[:_MAX_LISTED])
    return shown if len(names) <= _MAX_LISTED else f"{shown} and {len(names) - _MAX_LISTED} more"


def _fold(name: str) -> str:
    return name[:_MAX_LENGTH].casefold().replace("-", "_")
