"""The nearest valid name, for messages."""

import heapq
from collections.abc import Iterable
from itertools import islice, pairwise

# Comparing costs time per candidate and per character, and a plan chooses both.
_MAX_CANDIDATES = 2_000
_MAX_LENGTH = 100
_SHORTLIST = 60
_MAX_LISTED = 12


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    import difflib

    by_folded = {_fold(candidate): candidate for candidate in islice(candidates, _MAX_CANDIDATES)}
    folded = _fold(name)
    pairs = set(pairwise(folded))
    # difflib is slow, so it sees only those that share the most pairs of letters.
    shortlist = heapq.nsmallest(
        _SHORTLIST, by_folded, key=lambda each: len(pairs.symmetric_difference(pairwise(each)))
    )
    matches = difflib.get_close_matches(folded, shortlist, n=1, cutoff=0.6)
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
