"""A fault somewhere inside a value. Its path is gathered on the way out, so sound values pay nothing."""

from typing import Self

from pacc_runtime.values import preview

_MAX_SHOWN = 10


class Fault(Exception):
    def __init__(self, problem: str) -> None:
        # The end of a sentence whose subject is the path.
        self.problem = problem
        self.path: list[str | int] = []

    def under(self, key: str | int) -> Self:
        self.path.insert(0, key)
        return self


def spell_path(path: list[str | int]) -> str:
    """As in `rows[0].id`."""
    text = "".join(
        f".{key}"
        if isinstance(key, str) and key.isidentifier() and len(key) < 60
        else f"[{preview(key, 40)}]"
        for key in path[:_MAX_SHOWN]
    )
    return text.removeprefix(".") + ("..." if len(path) > _MAX_SHOWN else "")
