"""Monty, from source, in its fastest way: the sync API, a warm pool and no type check."""

import atexit
import functools
from typing import Any

from pydantic_monty import Monty

from speed.clocks import WORKERS
from speed.workloads import Run, orders

# A call to the host is a suspension, and the default allows too few.
_LIMITS = {"max_suspensions": 1_000_000}

_REPEAT = """
x = 0
for _ in range({size}):
    x = add_one(x=x)
x
"""

_RECORDS = """
groups = {}
for order in list_orders():
    if order["status"] == "paid":
        groups.setdefault(order["region"], []).append(order)
{region: sum([order["amount"] for order in group]) for region, group in groups.items()}
"""


@functools.cache
def _pool() -> Monty:
    """It has one worker, whose CPU time is counted with this process's."""
    pool = Monty(max_processes=1).__enter__()
    atexit.register(pool.__exit__, None, None, None)
    with pool.checkout() as session:
        WORKERS.append(session.worker_pid)
    return pool


def _running(code: str, functions: dict[str, Any]) -> Run:
    pool = _pool()

    def run() -> Any:
        with pool.checkout(limits=_LIMITS) as session:
            assert session.worker_pid in WORKERS
            return session.feed_run(code, external_lookup=functions)

    return run


def _repeat(size: int) -> Run:
    return _running(_REPEAT.format(size=size), {"add_one": lambda x: x + 1})


def _records(size: int) -> Run:
    records = orders(size)
    return _running(_RECORDS, {"list_orders": lambda: records})


FORMULATIONS = {"repeat": {"sync API": _repeat}, "records": {"sync API": _records}}
