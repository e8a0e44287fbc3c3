"""Bounds the values that a plan assembles.

Values are shared, so thirty steps of `[a, a]` take no memory until something copies or prints the last one.
"""

from pacc_runtime.errors import EvaluationError
from pacc_runtime.limits import MAX_VALUE_DEPTH, MAX_VALUE_SIZE
from pacc_runtime.values import Json

_SCALAR_SIZE = 16
_CONTAINER_SIZE = 80
# Smaller values are quicker to measure again than to remember.
_REMEMBERED_SIZE = 1024
_MAX_REMEMBERED = 4096
_MAX_REMEMBERED_SIZE = 4 * MAX_VALUE_SIZE


def too_large() -> EvaluationError:
    return EvaluationError(f"The value would be larger than {MAX_VALUE_SIZE >> 20} MB.", "limit")


class Sizes:
    def __init__(self) -> None:
        # Each entry holds its value, so that no other object can take its id.
        self._known: dict[int, tuple[int, int, Json]] = {}
        self._known_size = 0

    def bounded(self, container: Json) -> Json:
        if self._known:
            self._trim()
        size, depth = self._measure(container)
        if size > MAX_VALUE_SIZE:
            raise too_large()
        if depth > MAX_VALUE_DEPTH:
            raise EvaluationError(f"The value would be nested more than {MAX_VALUE_DEPTH} deep.", "limit")
        return container

    def as_item(self, value: Json) -> int:
        """What a value adds to the size of a list."""
        self._trim()
        return self._measure([value])[0] - _CONTAINER_SIZE

    def _trim(self) -> None:
        """Entries keep their values alive, so they are dropped once they could amount to much."""
        if len(self._known) > _MAX_REMEMBERED or self._known_size > _MAX_REMEMBERED_SIZE:
            self._known.clear()
            self._known_size = 0

    def _measure(self, container: Json) -> tuple[int, int]:
        if self._known and (known := self._known.get(id(container))):
            return known[0], known[1]
        size, depth = _CONTAINER_SIZE + _SCALAR_SIZE * len(container), 0
        items = container
        if type(container) is dict:
            for key in container:
                size += len(key)
            items = container.values()
        for item in items:
            kind = type(item)
            if kind is str:
                size += len(item)
            elif kind is dict or kind is list:
                item_size, item_depth = self._measure(item)
                size += item_size
                depth = max(depth, item_depth)
            elif kind is int:
                size += item.bit_length() >> 2
        if size >= _REMEMBERED_SIZE:
            self._known[id(container)] = size, depth + 1, container
            self._known_size += size
        return size, depth + 1
