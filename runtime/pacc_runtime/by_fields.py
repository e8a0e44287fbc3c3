"""Equality, hashing and `repr`, shared by the families of attrs classes that every start-up defines.

attrs compiles these methods anew for each class, which is over half of what defining one costs. A class opts out of
that with `eq=False, repr=False`, and inherits these.
"""

from typing import Any


class ByFields:
    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return _compared(self) == _compared(other)

    def __hash__(self) -> int:
        return hash((type(self), *_compared(self)))

    def __repr__(self) -> str:
        shown = [f"{field.name}={getattr(self, field.name)!r}" for field in _fields(self) if field.repr]
        return f"{type(self).__name__}({', '.join(shown)})"


def _fields(instance: Any) -> Any:
    return instance.__attrs_attrs__


def _compared(instance: object) -> list[object]:
    return [getattr(instance, field.name) for field in _fields(instance) if field.eq]
