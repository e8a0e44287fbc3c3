"""What every engine has to compute, and the right answers.

| Workload   | Steps                                                                              |
|------------|------------------------------------------------------------------------------------|
| chain      | Each adds one to the value of the step before it.                                  |
| fan-out    | Each adds one to its own index, and the values are collected.                      |
| skew       | As many chains as each has steps. Each sleeps long at a position of its own.       |
| repeat     | A chain that is written as a loop, and run from its source.                        |
| records    | One step gives orders. The paid ones are grouped by region, and summed.            |
| build      | Nothing runs: the time is that of building a chain.                                |

`durable-` before a name asks for every step to be synced to disk, and `sync-` for steps that are plain functions.
"""

from collections.abc import Callable
from typing import Any, TypedDict

Run = Callable[[], Any]
Way = Callable[[int], Run]

_LONG_SLEEP, _SHORT_SLEEP = 0.2, 0.01


def sleep_at(chain: int, position: int) -> float:
    return _LONG_SLEEP if chain == position else _SHORT_SLEEP


def critical_path(size: int) -> float:
    return _LONG_SLEEP + (size - 1) * _SHORT_SLEEP


class Order(TypedDict):
    id: int
    customer: str
    region: str
    status: str
    amount: int
    weight: float
    is_gift: bool
    note: str


def orders(size: int) -> list[Order]:
    return [
        {
            "id": i,
            "customer": f"customer{i % 5000}@example.com",
            "region": f"region {i % 20}",
            "status": ("paid", "paid", "open")[i % 3],
            "amount": i * 37 % 1000,
            "weight": i % 80 / 8,
            "is_gift": i % 7 == 0,
            "note": f"Please leave parcel {i} at the back door",
        }
        for i in range(size)
    ]


def _paid_by_region(size: int) -> dict[str, int]:
    totals: dict[str, int] = {}
    for order in orders(size):
        if order["status"] == "paid":
            totals[order["region"]] = totals.get(order["region"], 0) + order["amount"]
    return totals


def is_right(workload: str, size: int, result: Any) -> bool:
    match workload.removeprefix("durable-").removeprefix("sync-"):
        case "fan-out":
            return sorted(result) == list(range(1, size + 1))
        case "skew":
            return list(result) == [size] * size
        case "records":
            return bool(result == _paid_by_region(size))
        case "build":
            return bool(result() == size)
        case _:
            return bool(result == size)
