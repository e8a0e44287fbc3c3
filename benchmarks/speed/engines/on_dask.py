"""dask, on raw task graphs, which cost less than `delayed`. Its steps are plain functions."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.local
import dask.threaded
from dask.task_spec import Task, TaskRef

from speed.workloads import Run, sleep_at


def _add_one(x: int) -> int:
    return x + 1


def _nap(x: int, seconds: float) -> int:
    time.sleep(seconds)
    return x + 1


def _graph(tasks: list[Task]) -> dict[Any, Task]:
    return {task.key: task for task in tasks}


def _chain(get: Callable[..., Any], size: int) -> Run:
    graph = _graph([Task(f"s{i}", _add_one, TaskRef(f"s{i - 1}") if i else 0) for i in range(size)])
    return lambda: get(graph, f"s{size - 1}")


def _fan_out(size: int) -> Run:
    graph = _graph([Task(f"s{i}", _add_one, i) for i in range(size)])
    return lambda: dask.threaded.get(graph, list(graph))


def _skew(size: int) -> Run:
    graph = _graph(
        [
            Task(f"s{c}-{p}", _nap, TaskRef(f"s{c}-{p - 1}") if p else 0, sleep_at(c, p))
            for c in range(size)
            for p in range(size)
        ]
    )
    return lambda: dask.threaded.get(graph, [f"s{c}-{size - 1}" for c in range(size)], num_workers=size)


_CHAINS = {"no threads": partial(_chain, dask.local.get_sync), "threads": partial(_chain, dask.threaded.get)}

FORMULATIONS = {
    "chain": _CHAINS,
    "fan-out": {"threads": _fan_out},
    "skew": {"threads": _skew},
}
