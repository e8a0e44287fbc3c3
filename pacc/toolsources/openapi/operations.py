"""Finds a file's operations, names them, and says which of them the settings choose.

A name never depends on the order of the file or on what is chosen. Where several operations want one name, none
gets it by coming first, so a stored plan cannot come to call another operation than it did.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

import attrs

from pacc.syntax.keywords import RESERVED
from pacc.toolsources.openapi.documents import Document, Unusable, mapping, sequence
from pacc.toolsources.openapi.encoding import PLACEHOLDER

READS = ("GET", "HEAD", "OPTIONS")
# Without TRACE, whose whole purpose is to echo the credentials.
_METHODS = (*READS, "POST", "PUT", "PATCH", "DELETE")


@attrs.frozen(kw_only=True, eq=False)
class Operation:
    method: str
    path: str
    own: dict[str, Any]
    # What all the operations of its path have.
    shared: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def id(self) -> str:
        given = self.own.get("operationId")
        return str(given) if isinstance(given, str | int) else ""

    def labels(self, name: str) -> list[str]:
        """What `allow` and `deny` may call it."""
        tags = (f"tag:{tag}" for tag in sequence(self.own.get("tags")))
        return [name, self.id or name, str(self), *tags]


def operations_of(document: Document, left_out: dict[str, str]) -> dict[str, Operation]:
    """By name. The paths that cannot be read are added to `left_out`, with the reason."""
    found = []
    for path, item in mapping(document.content.get("paths")).items():
        if path.startswith("x-"):
            continue
        try:
            shared = document.followed(item)
        except Unusable as error:
            left_out[path] = str(error)
            continue
        found += [
            Operation(method=key.upper(), path=path, own=own, shared=shared)
            for key, own in shared.items()
            if key.upper() in _METHODS and isinstance(own, dict)
        ]
    names = {each: _own_name(each) for each in found}
    _tell_apart(names, _route_name)
    _tell_apart(names, lambda each: hashlib.sha256(ascii(str(each)).encode()).hexdigest()[:8])
    return {name: each for each, name in names.items()}


def matches(pattern: str, labels: list[str]) -> bool:
    return pattern in labels or ("*" in pattern and any(fnmatchcase(label, pattern) for label in labels))


def identifier(text: str) -> str:
    """Empty if the text has no letter or digit."""
    if text.isidentifier():
        return text
    name = "_".join(re.findall(r"\w+", text))
    return name if not name or name.isidentifier() else f"_{name}"


def _own_name(operation: Operation) -> str:
    name = identifier(operation.id) or _route_name(operation)
    return f"{name}_" if name in RESERVED else name


def _route_name(operation: Operation) -> str:
    return identifier(f"{operation.method.lower()} " + PLACEHOLDER.sub(r" by \1 ", operation.path))


def _tell_apart(names: dict[Operation, str], suffix: Callable[[Operation], str]) -> None:
    uses = Counter(names.values())
    for operation, name in names.items():
        if uses[name] > 1 and name != suffix(operation):
            names[operation] = f"{name}_{suffix(operation)}"
