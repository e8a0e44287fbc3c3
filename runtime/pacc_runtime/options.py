"""The kinds of value that options take: in Python's keywords, in `pacc.toml` and in a pack's settings.

Whoever has options keeps a table from their names to these kinds, so a rule is written once and each front door
words only its own error. Numbers are checked by exact type, since Python takes `True` for an integer.
"""

import os
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from pacc_runtime.errors import OptionError, UsageError
from pacc_runtime.suggest import listed
from pacc_runtime.values import well_formed


class Kind(NamedTuple):
    # Continues "must be".
    expected: str
    holds: Callable[[Any], bool]

    def worded(self, expected: str) -> "Kind":
        return Kind(expected, self.holds)

    def or_none(self) -> "Kind":
        return Kind(self.expected, lambda value: value is None or self.holds(value))


def count(least: int, most: int | None = None) -> Kind:
    return Kind(
        f"a whole number from {least} {'up' if most is None else f'to {most}'}",
        lambda value: type(value) is int and value >= least and (most is None or value <= most),
    )


def one_of(*choices: str) -> Kind:
    return Kind(f"one of {listed(choices)}", lambda value: value in choices)


def number(expected: str, least: float, most: float = sys.float_info.max) -> Kind:
    return Kind(expected, lambda value: type(value) in (int, float) and least <= value <= most)


ANYTHING = Kind("anything", lambda value: True)
FLAG = Kind("`True` or `False`", lambda value: type(value) is bool)
FUNCTION = Kind("a function", callable)
TEXT = Kind("text", lambda value: isinstance(value, str) and well_formed(value) == value)
LINE = Kind(
    "one line of text", lambda value: isinstance(value, str) and value.isprintable() and bool(value.strip())
)
PATH = Kind("a path", lambda value: isinstance(value, str | os.PathLike) and value != "")
SECONDS = number("a number of seconds above 0", sys.float_info.min)

RUN_LIMITS = {
    "timeout": SECONDS,
    "max_tool_calls": count(0),
    "max_model_calls": count(0),
    "max_tokens": count(0),
    "max_in_flight": count(1),
}
MODEL_LIMITS = {"timeout": SECONDS, "retries": count(0), "concurrency": count(1)}


# A `Path` keeps one slash of the two. A scheme of one letter is a drive.
_URL = re.compile(r"(?i)\s*(file:|sqlite:|[a-z][\w+.:-]+:/)|.{2,}://")
# Continues "`journal`". It does not quote the URL, which may hold a password.
NOT_A_URL = "must be the path of an SQLite file, not a URL. To keep runs on a server, use Temporal."


def is_url(value: object) -> bool:
    return (
        _URL.match(os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)) is not None
    )


def check_journal(journal: object) -> None:
    if is_url(journal):
        raise OptionError(["journal"], NOT_A_URL)


def refuse_inside_gateway() -> None:
    """The shell pack sets this variable for the programs that a gateway's plan runs."""
    if os.environ.get("PACC_IN_GATEWAY"):
        raise UsageError(
            "A program that a gateway's plan has started cannot use pacc. Ask a person to do this."
        )


def check_kinds(options: Mapping[str, Any], kinds: Mapping[str, Kind], engine: str | None = None) -> None:
    """Raises `OptionError` for the first option that is not of its kind. One that has no kind passes."""
    for name, value in options.items():
        if name in kinds and not kinds[name].holds(value):
            raise OptionError([name], f"must be {kinds[name].expected}, not {value!r}.", engine)


# What becomes of a plan in which strangers can steer a guarded argument.
OnUntrusted: TypeAlias = Literal["reject", "ask"]
ON_UNTRUSTED = one_of(*get_args(OnUntrusted))
