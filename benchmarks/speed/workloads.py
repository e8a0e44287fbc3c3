"""What every engine has to compute, and the right answers.

| Workload   | Steps                                                                              |
|------------|------------------------------------------------------------------------------------|
| chain      | Each adds one to the value of the step before it.                                  |
| fan-out    | Each adds one to its own index, and the values are collected.                      |
| skew       | As many chains as each has steps. Each sleeps long at a position of its own.       |
| conditions | A chain in which a test of the last value picks one of two steps.                  |
| templates  | A chain in which each step is given a sentence about the last value, and reads it. |
| build      | Nothing runs: the time is that of building a chain.                                |

`durable-` before a name asks for every step to be synced to disk, and `sync-` for steps that are plain functions.
"""

from collections.abc import Callable
from typing import Any

Run = Callable[[], Any]
Way = Callable[[int], Run]

_LONG_SLEEP, _SHORT_SLEEP = 0.2, 0.01


def sleep_at(chain: int, position: int) -> float:
    return _LONG_SLEEP if chain == position else _SHORT_SLEEP


def critical_path(size: int) -> float:
    return _LONG_SLEEP + (size - 1) * _SHORT_SLEEP


def sentence(value: int) -> str:
    return f"Step of {value} items is DONE."


def number_after(text: str) -> int:
    return int(text.split()[2]) + 1


def is_right(workload: str, size: int, result: Any) -> bool:
    match workload.removeprefix("durable-").removeprefix("sync-"):
        case "fan-out":
            return sorted(result) == list(range(1, size + 1))
        case "skew":
            return list(result) == [size] * size
        case "conditions":
            # One is added to an even value, and three to an odd one.
            return bool(result == 2 * size - size % 2)
        case "build":
            return bool(result() == size)
        case _:
            return bool(result == size)
